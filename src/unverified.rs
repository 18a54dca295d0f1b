//! Why a step is unverified.

use crate::expr::ExprError;
use crate::record::{Fix, Outcome};

/// Why something could not be checked.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{reason}")]
pub struct Unverified {
    pub reason: String,
    pub fix: Option<Fix>,
}

impl Unverified {
    pub fn new(reason: impl Into<String>, fix: impl Into<Fix>) -> Self {
        Self { reason: reason.into(), fix: Some(fix.into()) }
    }

    /// For a key of the step whose template cannot be evaluated.
    pub fn of_key(key: &str, mistake: ExprError) -> Self {
        format!("`{key}` cannot be evaluated: {mistake}").into()
    }

    pub fn mark(self, outcome: &mut Outcome) {
        outcome.mark_unverified(self.reason);
        outcome.step.fix = self.fix.or(outcome.step.fix.take());
    }
}

macro_rules! unverified_from {
    ($($kind:ty),*) => {$(
        impl From<$kind> for Unverified {
            fn from(cause: $kind) -> Self {
                Self { reason: cause.to_string(), fix: None }
            }
        }
    )*};
}
unverified_from!(
    String,
    &str,
    std::io::Error,
    ExprError,
    crate::repo::RepoError,
    crate::http::AddressError,
    crate::repo::globs::GlobError
);
