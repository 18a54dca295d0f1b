//! What came of running a step's command once.

use std::collections::BTreeSet;

use crate::expr::Context;
use crate::formats::Parsed;
use crate::process::OUTPUT_BYTES;
use crate::record::{Category, Finding, Fix, Level, Outcome, Severity, TestFiles};
use crate::text;
use crate::tools::Call;
use crate::unverified::Unverified;

/// What was read for one stage.
#[derive(Default, serde::Serialize, serde::Deserialize)]
pub struct Reading {
    pub parsed: Parsed,
    /// Why it is not the whole truth.
    pub unverified: Option<String>,
    /// What would let it be verified.
    pub fix: Option<Fix>,
    /// How many entries of `parse` applied.
    pub asked: usize,
    pub about_tests: bool,
}

impl Reading {
    pub fn has_errors(&self) -> bool {
        self.parsed.findings.iter().any(|finding| finding.level == Level::Error)
    }

    pub fn absorb(&mut self, other: Self) {
        self.parsed.absorb(other.parsed);
        self.unverified = self.unverified.take().or(other.unverified);
        self.fix = self.fix.take().or(other.fix);
        self.asked += other.asked;
    }

    pub fn fill(mut self, outcome: &mut Outcome) {
        self.parsed.drop_repeats();
        self.unverified.into_iter().for_each(|why| outcome.mark_unverified(why));
        outcome.step.fix = self.fix.or(outcome.step.fix.take());
        outcome.findings = self.parsed.findings;
        outcome.step.tests = self.parsed.tests.unwrap_or_default();
        outcome.step.metrics = self.parsed.metrics;
        if let Some(coverage) = self.parsed.coverage {
            let metrics = coverage.metrics();
            if metrics.is_empty() {
                outcome.mark_unverified("the coverage report has no lines");
            }
            outcome.step.metrics.extend(metrics);
            outcome.coverage = coverage;
        }
    }
}

/// What came of an invocation, over all its batches.
#[derive(Default, serde::Serialize, serde::Deserialize)]
pub struct Attempt {
    #[serde(skip)]
    pub cached: bool,
    #[serde(skip)]
    pub context: Context,
    /// What the report says about how it ran.
    #[serde(skip)]
    pub notes: Vec<String>,
    pub command: Option<String>,
    pub exit_code: Option<i32>,
    /// Whether every batch ran to its own end.
    pub completed: bool,
    pub reading: Reading,
    /// What was read for other stages.
    pub parts: indexmap::IndexMap<String, Reading>,
    /// A crash to report if the tool's errors are all excused: it exited as it does when it breaks down.
    pub odd_exit: Option<Finding>,
    /// Failed exits that no parsed error accounts for.
    pub unexplained: Vec<(i32, String)>,
    pub stdout: String,
    pub cut: bool,
    pub log: Option<String>,
    pub fix: Option<Fix>,
    /// What kept a sandboxed command from showing anything about the change.
    #[serde(skip)]
    pub obstacle: Option<Unverified>,
    /// Why only CI can run a sandboxed command that failed.
    #[serde(skip)]
    pub left_to_ci: Option<String>,
    /// All its failed tests found no container engine.
    #[serde(skip)]
    pub lacks_engine: bool,
    /// The test runners that a sandboxed command was seen to start.
    #[serde(skip)]
    pub runners: Vec<Call>,
    #[serde(skip)]
    pub was_retried: bool,
    /// Test files were left out after a failure.
    #[serde(skip)]
    pub has_stopped: bool,
    pub reused_tests: u64,
    pub test_files: TestFiles,
    /// The test files that it was seen to read.
    pub reached: Option<BTreeSet<String>>,
}

pub fn crash(rule: &str, what: String, output: &str) -> Finding {
    let message =
        if output.is_empty() { format!("{what}, and printed nothing") } else { format!("{what}:\n{output}") };
    Finding {
        severity: Severity::Critical,
        ..Finding::new(Level::Error, message).category(Category::Crash).rule(Some(rule)).detail(output)
    }
}

impl Attempt {
    pub fn reused(self, context: Context, log: String) -> Self {
        Self { cached: true, context, log: Some(log), ..self }
    }

    pub fn is_clean(&self) -> bool {
        self.completed && self.exit_code == Some(0)
    }

    pub fn is_reusable(&self) -> bool {
        self.is_clean() && !self.was_retried
    }

    pub fn findings(&self) -> &[Finding] {
        &self.reading.parsed.findings
    }

    pub fn has_errors(&self) -> bool {
        self.reading.has_errors()
    }

    /// For a command that passed without checking anything.
    pub fn mark_unverified(&mut self, reason: &str, fix: &str) {
        (self.reading.unverified, self.fix) = (Some(reason.to_owned()), Some(fix.into()));
    }

    /// Adds a finding that says why the command failed.
    pub fn explain(&mut self, finding: Finding) {
        self.unexplained.clear();
        self.reading.parsed.findings.push(finding);
    }

    pub fn fill(&mut self, outcome: &mut Outcome) {
        let step = &mut outcome.step;
        (step.cached, step.reused_tests, step.stopped_early) =
            (self.cached, self.reused_tests, self.has_stopped);
        step.whole &= !self.has_stopped;
        (outcome.test_files, outcome.reached) = (self.test_files.clone(), self.reached.clone());
        (step.command, step.exit_code, step.log, step.fix) =
            (self.command.clone(), self.exit_code, self.log.clone(), self.fix.clone());
        if self.log.is_some() {
            (step.output, step.output_cut) = (text::clip(self.stdout.trim(), OUTPUT_BYTES).into(), self.cut);
        }
        let passed = std::mem::take(&mut self.reading.parsed.passed);
        let tests = self.reading.parsed.tests;
        std::mem::take(&mut self.reading).fill(outcome);
        (self.reading.parsed.passed, self.reading.parsed.tests) = (passed, tests);
    }
}
