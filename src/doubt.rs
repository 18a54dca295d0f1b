//! Why a step is unverified.

use std::time::Duration;

use crate::record::Outcome;

/// Why something could not be checked.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{reason}")]
pub struct Doubt {
    pub reason: String,
    pub fix: Option<String>,
}

impl Doubt {
    pub fn new(reason: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { reason: reason.into(), fix: Some(fix.into()) }
    }

    pub fn timed_out(after: Duration) -> Self {
        Self::new(
            format!("it timed out after {}", humantime::format_duration(after)),
            "find what makes it slow, or allow it more time with `timeout`",
        )
    }

    pub fn cast_on(self, outcome: &mut Outcome) {
        outcome.doubt(self.reason);
        outcome.step.fix = self.fix.or(outcome.step.fix.take());
    }
}

macro_rules! doubt_from {
    ($($kind:ty),*) => {$(
        impl From<$kind> for Doubt {
            fn from(cause: $kind) -> Self {
                Self { reason: cause.to_string(), fix: None }
            }
        }
    )*};
}
doubt_from!(String, &str, std::io::Error, crate::repo::RepoError, crate::http::AddressError);
