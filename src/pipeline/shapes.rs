//! Conditions and lengths of time.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::expr::{self, Context, ExprError};

/// An expression, `true` or `false`.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected an expression in quotes, `true` or `false`")]
pub enum Condition {
    Fixed(bool),
    Expression(String),
}

impl Condition {
    pub fn source(&self) -> Option<&str> {
        match self {
            Self::Fixed(_) => None,
            Self::Expression(source) => Some(source),
        }
    }

    /// Judges a condition that a file may leave out.
    pub fn holds(condition: &Option<Self>, otherwise: bool, context: &Context) -> Result<bool, ExprError> {
        match condition {
            None => Ok(otherwise),
            Some(Self::Fixed(value)) => Ok(*value),
            Some(Self::Expression(source)) => expr::condition(source, context),
        }
    }

    pub fn is_off(condition: &Option<Self>) -> bool {
        *condition == Some(Self::Fixed(false))
    }
}

#[derive(Debug, thiserror::Error)]
#[error("`{0}` is not a length of time such as `90s` or `2m`")]
pub struct NoDuration(String);

/// `90s`, `2m` or a number of seconds, from a millisecond up to a year.
pub fn parse_duration(text: &str) -> Result<Duration, NoDuration> {
    let seconds = text.trim().parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    let sensible = Duration::from_millis(1)..=Duration::from_secs(365 * 24 * 3600);
    (seconds.or_else(|| humantime::parse_duration(text).ok()).filter(|time| sensible.contains(time)))
        .ok_or_else(|| NoDuration(text.to_owned()))
}
