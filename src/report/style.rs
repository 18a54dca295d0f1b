//! How statuses and severities look in a terminal.

use std::fmt::Display;
use std::time::Duration;

use anstyle::{AnsiColor, Style};

use crate::record::{Severity, Status, StepResult};
use crate::text;

pub const BOLD: Style = Style::new().bold();

pub const DIM: Style = Style::new().dimmed();

pub const RED: Style = AnsiColor::Red.on_default().bold();

pub const GREEN: Style = AnsiColor::Green.on_default().bold();

pub const YELLOW: Style = AnsiColor::Yellow.on_default().bold();

pub const CYAN: Style = AnsiColor::Cyan.on_default();

/// The text, made harmless, in a style.
pub fn paint(style: Style, content: impl Display) -> String {
    format!("{style}{}{style:#}", text::inert(&content.to_string()))
}

pub fn of_severity(severity: Severity) -> Style {
    match severity {
        Severity::Critical | Severity::High => RED,
        Severity::Medium | Severity::Low => YELLOW,
        Severity::Info => CYAN,
    }
}

pub fn of_status(status: Status) -> (Style, &'static str) {
    match status {
        Status::Passed => (GREEN, "✓"),
        Status::Failed => (RED, "✗"),
        Status::Unverified => (YELLOW, "?"),
        Status::Skipped => (DIM, "-"),
    }
}

/// A sign for a person, and a word for a log.
pub fn mark(status: Status, audience: super::Audience) -> String {
    let (colour, sign) = of_status(status);
    paint(
        colour,
        if audience == super::Audience::Terminal { sign.to_owned() } else { format!("{:10}", status.name()) },
    )
}

/// What there is to say of a step besides its status.
pub fn remarks(step: &StepResult) -> String {
    let tests = step.tests;
    let counts = [
        (tests.failed, "failed"),
        (tests.passed, "passed"),
        (tests.skipped, "skipped"),
        (step.reused_tests, "reused"),
    ];
    let counts: Vec<String> = counts
        .iter()
        .filter(|(count, _)| *count > 0)
        .map(|(count, word)| format!("{count} {word}"))
        .collect();
    let time = step.log.as_ref().map(|_| {
        if step.cached { "cached".into() } else { text::duration(Duration::from_millis(step.duration_ms)) }
    });
    let stop = step.stopped_early.then(|| "stopped after the first test file that failed".to_owned());
    let parts = [time, (!counts.is_empty()).then(|| counts.join(", ")), stop, step.reason.clone()];
    parts.into_iter().flatten().collect::<Vec<_>>().join("  ")
}

/// Whether a report is for a person at a terminal, who gets more layout.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Audience {
    Terminal,
    Log,
}
