//! What a format read.

use std::collections::HashSet;

use super::error::Unreadable;
use crate::record::{Category, Coverage, Finding, Level, Metrics, TestCounts, TestKey};

#[derive(Debug, Default, serde::Serialize, serde::Deserialize)]
pub struct Parsed {
    pub findings: Vec<Finding>,
    /// `None` from a format that is not about tests.
    pub tests: Option<TestCounts>,
    /// The tests that passed, where the output names them.
    pub passed: Vec<TestKey>,
    pub coverage: Option<Coverage>,
    pub metrics: Metrics,
}

pub type Reading = Result<Parsed, Unreadable>;

impl Parsed {
    pub(super) fn of(findings: Vec<Finding>) -> Reading {
        Ok(Self { findings, ..Self::default() })
    }

    pub(super) fn counts(&mut self) -> &mut TestCounts {
        self.tests.get_or_insert_default()
    }

    pub fn absorb(&mut self, other: Self) {
        self.findings.extend(other.findings);
        self.passed.extend(other.passed);
        self.metrics.extend(other.metrics);
        other.tests.into_iter().for_each(|tests| *self.counts() += tests);
        other.coverage.into_iter().for_each(|coverage| self.coverage.get_or_insert_default().merge(coverage));
    }

    /// For a tool that passed in spite of what it found, as one with a threshold does.
    pub(super) fn tolerated(mut self) -> Self {
        for finding in self.findings.iter_mut().filter(|finding| finding.level == Level::Error) {
            (finding.level, finding.severity) = (Level::Warning, Level::Warning.severity());
        }
        self
    }

    /// Drops repeats of a diagnostic, as when one file is compiled for two targets.
    pub fn drop_repeats(&mut self) {
        let mut seen = HashSet::new();
        self.findings.retain(|f| {
            f.test.is_some()
                || f.line.is_none()
                || seen.insert((f.file.clone(), f.line, f.column, f.rule.clone(), f.message.clone()))
        });
    }

    /// Holds a report's own total against the failures that it names. A report that disagrees with
    /// itself about failure gets a finding that no rule can lower.
    pub(super) fn claims_failures(&mut self, claimed: u64) {
        let named = self.findings.iter().filter(|finding| finding.level == Level::Error).count() as u64;
        if claimed > named {
            let message = format!(
                "the tool reported {}, and gate could read {named}",
                crate::text::count(claimed as usize, "failure")
            );
            self.findings.push(
                Finding::new(Level::Error, message)
                    .category(Category::Crash)
                    .rule(Some(Finding::UNNAMED_FAILURES)),
            );
        }
    }
}
