//! What a check gives.

use serde_json::Value;

use crate::formats::Parsed;
use crate::record::{Finding, Metric};
use crate::unverified::Unverified;

#[derive(Default)]
pub struct Measured {
    pub found: Parsed,
    pub output: Value,
    /// What it could not check, beside what it did.
    pub unverified: Option<Unverified>,
    /// Why there was nothing to check.
    pub skipped: Option<String>,
    /// Lines for the run's notes.
    pub notes: Vec<String>,
}

impl Measured {
    pub(super) fn of(findings: Vec<Finding>) -> Self {
        Self { found: Parsed { findings, ..Parsed::default() }, ..Self::default() }
    }

    pub(super) fn metric(mut self, name: &str, value: f64) -> Self {
        self.found.metrics.insert(name.to_owned(), Metric(value));
        self
    }

    pub(super) fn count(self, name: &str, count: usize) -> Self {
        self.metric(name, count as f64)
    }

    pub(super) fn output(self, output: impl serde::Serialize) -> Self {
        Self { output: serde_json::json!(output), ..self }
    }

    pub(super) fn unverified(self, unverified: Option<Unverified>) -> Self {
        Self { unverified, ..self }
    }

    pub(super) fn skip(self, why: impl Into<String>) -> Self {
        Self { skipped: Some(why.into()), ..self }
    }
}

pub(super) type Checked = Result<Measured, Unverified>;

pub(super) fn percent(part: usize, whole: usize) -> f64 {
    100.0 * part as f64 / whole as f64
}
