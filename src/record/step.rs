use std::collections::{BTreeMap, BTreeSet};
use std::ops::AddAssign;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize, Serializer};

use super::{Coverage, Finding, Fix, FlakyTest};

/// Ordered from the mildest to the worst.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    #[default]
    Skipped,
    Passed,
    Unverified,
    Failed,
}

impl Status {
    pub const NAMES: &[&str] = &["skipped", "passed", "unverified", "failed"];

    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize]
    }

    /// Whether the check was carried out.
    pub fn ran(self) -> bool {
        matches!(self, Self::Passed | Self::Failed)
    }
}

/// Why a step was skipped. Of several, the last named here says most about a stage.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum SkipKind {
    NotApplicable,
    Disabled,
    OutOfScope,
    Upstream,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct TestCounts {
    pub passed: u64,
    pub failed: u64,
    pub skipped: u64,
}

impl AddAssign for TestCounts {
    fn add_assign(&mut self, other: Self) {
        self.passed = self.passed.saturating_add(other.passed);
        self.failed = self.failed.saturating_add(other.failed);
        self.skipped = self.skipped.saturating_add(other.skipped);
    }
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct TestFile {
    pub duration_ms: u64,
    /// How many of its tests passed.
    pub passes: u64,
}

/// The test files of a suite that gate can split.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct TestFiles {
    /// Those with a result, which may be from an earlier run.
    pub ran: BTreeMap<String, TestFile>,
    /// Those that the runner found and did not run.
    pub left_out: BTreeSet<String>,
}

/// A finite number. A whole one is written without a fraction.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
pub struct Metric(pub f64);

impl Serialize for Metric {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0.fract() == 0.0 && self.0.abs() < 1e15 {
            true => serializer.serialize_i64(self.0 as i64),
            false => serializer.serialize_f64(self.0),
        }
    }
}

pub type Metrics = IndexMap<String, Metric>;

/// What became of one step.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct StepResult {
    pub id: String,
    /// The step's name in the pipeline, without its project or index.
    pub name: String,
    pub stage: Option<String>,
    /// The folder of its project.
    pub project: Option<String>,
    /// Where the repository declares it, as `FILE:LINE`, or the file that turns it on.
    pub origin: Option<String>,
    /// A further way of checking its project, beside the step that measures coverage.
    pub extra: bool,
    pub status: Status,
    /// Why it was skipped or unverified.
    pub reason: Option<String>,
    /// What would let an unverified step run.
    #[schemars(with = "Option<String>")]
    pub fix: Option<Fix>,
    pub skip_kind: Option<SkipKind>,
    /// False for a `value` step, which checks nothing.
    pub check: bool,
    /// A step of a preset that the project has no use for. Reports for people leave it out.
    pub quiet: bool,
    /// Whether being unverified only warns.
    pub optional: bool,
    /// Left out by `--only` or `--skip`.
    pub left_out: bool,
    /// False when the step looked only at what changed.
    pub whole: bool,
    pub cached: bool,
    /// How many instances a `for_each` step had.
    pub instances: usize,
    /// For an instance that did not pass, its item in short.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub item: Option<String>,
    pub command: Option<String>,
    pub exit_code: Option<i32>,
    /// From the start of the run.
    pub started_ms: u64,
    pub duration_ms: u64,
    /// Relative to the repository's root.
    pub log: Option<String>,
    /// All zero when the step ran no tests.
    pub tests: TestCounts,
    /// How many more tests did not run, since they passed before and the change cannot affect them.
    #[serde(skip_serializing_if = "is_zero")]
    pub reused_tests: u64,
    /// The remaining test files did not run after one had failed.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub stopped_early: bool,
    pub metrics: Metrics,
    pub output: serde_json::Value,
    /// Whether `output` holds only the start of what the command printed.
    pub output_cut: bool,
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}

impl StepResult {
    /// Its id for people, with the item of an instance that did not pass.
    pub fn title(&self) -> String {
        self.item.as_ref().map_or_else(|| self.id.clone(), |item| format!("{} ({item})", self.id))
    }

    /// Its log, if it printed anything.
    pub fn written_log(&self) -> Option<&String> {
        self.log.as_ref().filter(|log| !log.ends_with(super::store::EMPTY_LOG))
    }

    /// Whether a report for people has a line for it.
    pub fn is_listed(&self) -> bool {
        let is_idle_instance = self.status == Status::Skipped
            && self.skip_kind == Some(SkipKind::NotApplicable)
            && self.project.is_none()
            && self.id != self.name;
        !self.quiet
            && !self.left_out
            && self.instances == 0
            && !is_idle_instance
            && (self.check || self.status > Status::Passed)
    }
}

/// A step's result with all that it found.
#[derive(Clone, Debug, Default)]
pub struct Outcome {
    pub step: StepResult,
    pub findings: Vec<Finding>,
    pub coverage: Coverage,
    pub test_files: TestFiles,
    /// The test files that it was seen to read. `None` if it was not observed.
    pub reached: Option<BTreeSet<String>>,
    pub flaky: Vec<FlakyTest>,
    /// Lines for the run's notes.
    pub notes: Vec<String>,
    /// For a step of a CI job that turned out not to be reproducible here: why.
    pub left_to_ci: Option<String>,
}

impl Outcome {
    pub fn skip(mut self, kind: SkipKind, reason: impl Into<String>) -> Self {
        self.step.status = Status::Skipped;
        self.step.skip_kind = Some(kind);
        self.step.reason = Some(reason.into());
        self
    }

    /// Marks the step as not fully checked. The first reason given stays.
    pub fn mark_unverified(&mut self, reason: impl Into<String>) {
        self.step.status = Status::Unverified;
        self.step.reason.get_or_insert_with(|| reason.into());
    }

    pub fn unverified(mut self, reason: impl Into<String>) -> Self {
        self.mark_unverified(reason);
        self
    }

    /// Whether steps that need this one must not run.
    pub fn blocks(&self) -> bool {
        self.step.status > Status::Passed || self.step.skip_kind == Some(SkipKind::Upstream)
    }
}
