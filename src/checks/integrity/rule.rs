//! The kinds of finding.

use crate::record::{Finding, Level};
use crate::text;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Rule {
    DeletedTest,
    SkippedTest,
    FocusedTest,
    LostAssertion,
    ChangedAssertion,
    ToolSettings,
    GateConfiguration,
    DeclaredCheck,
    CoverageExclusion,
}

impl Rule {
    pub fn finding(self, file: &str, line: Option<u32>, message: &str) -> Finding {
        const REVIEW: &str = "have its owners review this";
        let (name, fix) = match self {
            Self::DeletedTest => ("deleted-test", "keep it, or say why it may go"),
            Self::SkippedTest => ("skipped-test", "make it pass"),
            Self::FocusedTest => ("focused-test", "take the focus off"),
            Self::LostAssertion => ("lost-assertion", "keep it, or say why it may go"),
            Self::ChangedAssertion => ("changed-assertion", "make sure that the new behaviour is meant"),
            Self::ToolSettings => ("tool-settings", REVIEW),
            Self::GateConfiguration => ("gate-configuration", REVIEW),
            Self::DeclaredCheck => ("declared-check", REVIEW),
            Self::CoverageExclusion => ("coverage-exclusion", "test those lines"),
        };
        // Every change of behaviour changes what a test expects.
        let level = if self == Self::ChangedAssertion { Level::Note } else { Level::Warning };
        Finding::new(level, text::clip(message, 400))
            .at(file, line, None)
            .rule(Some(name))
            .suggestion(Some(fix))
    }
}
