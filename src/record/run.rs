use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Finding, Metrics, Provenance, SkipKind, Status, StepResult, Waiver};

pub const SCHEMA_VERSION: u32 = 1;

/// The record of one run of a pipeline.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Run {
    pub schema_version: u32,
    pub id: String,
    pub pipeline: String,
    /// True after `--only`, `--skip` or `--shard`.
    pub partial: bool,
    pub started_at: String,
    pub completed_at: String,
    pub duration_ms: u64,
    /// The folder with this record and its logs, relative to the repository's root.
    pub folder: String,
    pub digests: Digests,
    pub provenance: Provenance,
    pub policy: super::Policy,
    pub scope: Scope,
    pub verdict: Verdict,
    pub stages: Vec<StageResult>,
    pub steps: Vec<StepResult>,
    /// Worst first.
    pub findings: Vec<Finding>,
    /// How many of them a report for people shows.
    pub findings_shown: usize,
    pub metrics: Metrics,
    /// What the repository declares, or the change touches, that no step checked.
    pub not_checked: Vec<NotChecked>,
    /// What became of each job of the repository's CI.
    pub ci_jobs: Vec<CiJobResult>,
    /// Those in force.
    pub waivers: Vec<Waiver>,
    /// What the reader should know besides the verdict.
    pub notes: Vec<String>,
    /// Quarantined tests, and those that this run found unsteady.
    pub flaky: Vec<FlakyTest>,
    /// How the findings differ from those of this pipeline's last run.
    pub since: Option<Since>,
    /// The command that runs again just what failed or could not be verified.
    pub rerun: Option<String>,
    pub projects: Vec<ProjectInfo>,
    pub inputs: IndexMap<String, Value>,
    pub vars: IndexMap<String, Value>,
    /// The merged pipeline, with its templates inlined.
    pub definition: Value,
    /// What `gate merge` needs of a run with `--shard`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shard: Option<Shard>,
    /// Where its logs and images are looked for.
    #[serde(skip)]
    pub root: std::path::PathBuf,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Shard {
    /// From 1.
    pub number: usize,
    pub count: usize,
    /// The flags that decide what runs.
    pub request: Value,
    /// The lines that ran, by step.
    pub coverage: IndexMap<String, super::Coverage>,
    /// The steps of which each shard runs a part.
    #[serde(default)]
    pub split: IndexMap<String, super::TestFiles>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum ScopeKind {
    /// What differs from the merge base: committed, staged, unstaged and untracked
    Changed,
    /// What is staged for the next commit
    Staged,
    /// Every file
    #[default]
    Full,
}

/// Names what a run judged.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Digests {
    /// Of the name, mode and content of each file that git does not ignore, as the run found them. Null without git.
    pub tree: Option<String>,
    /// Of the merged pipeline and its inputs.
    pub pipeline: String,
}

/// Which files the run was about.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Scope {
    pub kind: ScopeKind,
    pub base: Option<String>,
    /// The changed paths, deleted ones included. Empty in the `full` scope.
    pub files: Vec<String>,
    /// Why the scope is wider than the one asked for.
    pub widened: Option<String>,
    /// The commit that was judged in place of the working tree.
    pub commit: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Verdict {
    pub name: String,
    pub exit: u8,
    pub reasons: Vec<Reason>,
    /// What the pipeline counts, where that is not its steps.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub summary: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct CiJobResult {
    pub name: String,
    /// As `FILE:LINE`.
    pub origin: String,
    pub state: CiJobState,
    /// What gate left out, and why.
    pub reason: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum CiJobState {
    Reproduced,
    PartlyReproduced,
    LeftToCi,
}

/// Something that a verdict says nothing about.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct NotChecked {
    /// A job, a hook, a script or a file.
    pub what: String,
    /// Where it is declared, as `FILE:LINE`, or the file itself.
    pub origin: String,
    pub reason: String,
    /// How to have it checked, or to waive it.
    pub fix: String,
    /// Whether it keeps the run from passing.
    pub blocks: bool,
}

/// A rule that tripped.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Reason {
    /// The rule's name. Those of the built-in rules start with `floor.`.
    pub rule: String,
    pub verdict: String,
    pub because: String,
    pub fix: Option<String>,
    pub stage: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct StageResult {
    pub id: String,
    pub title: String,
    pub phase: Option<String>,
    pub status: Status,
    /// Set by a rule that tripped.
    pub label: Option<String>,
    pub reason: Option<String>,
    pub skip_kind: Option<SkipKind>,
    /// From the start of its first step to the end of its last.
    pub duration_ms: u64,
    pub tests: super::TestCounts,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ProjectInfo {
    pub kind: String,
    pub dir: String,
    /// The values that `[projects.KIND] show` names.
    pub facts: IndexMap<String, Value>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Since {
    /// The id of the run compared with.
    pub run: String,
    /// Findings of that run that were checked again and are gone.
    pub fixed: Vec<Finding>,
    /// Fingerprints of findings that it did not have.
    pub new: Vec<String>,
    /// Fingerprints of findings that both runs have.
    pub still: Vec<String>,
    /// How many of its findings this run did not check again.
    pub unchecked: usize,
    /// Those of them that a later run may find again. The next run compares with these too.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub carried: Vec<Finding>,
    /// Steps that this run and all before it left out, so that what they find next is not called new.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unseen: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum FlakyState {
    /// In the registry: its failure does not block.
    Quarantined,
    /// Flaky, but this run may not quarantine it.
    Flaky,
    /// Passed on just one rerun: the decision `test.flaky_judgement` is open.
    Undecided,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct FlakyTest {
    pub state: FlakyState,
    /// What happened and what to do.
    pub message: String,
    /// The test's entry in the registry, or the one that it would get.
    pub entry: FlakyEntry,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum FlakyStatus {
    Quarantined,
    Cleared,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Evidence {
    pub reruns: u32,
    pub passes: u32,
    pub failures: u32,
}

/// One test in the flaky registry.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct FlakyEntry {
    pub test_id: String,
    /// The step that runs it.
    pub suite: String,
    pub status: FlakyStatus,
    #[serde(default)]
    pub first_seen: String,
    #[serde(default)]
    pub updated_at: String,
    #[serde(default)]
    pub evidence: Evidence,
    #[serde(default)]
    pub suspected_causes: Vec<String>,
    /// The test's own file and the project files that it imports.
    #[serde(default)]
    pub modules: Vec<String>,
    /// The pipeline that found it, which `gate flaky clear` runs it with.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pipeline: Option<String>,
    /// What `rerun` needs to name it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub test: Option<TestKey>,
    /// Keys that other tools or later releases wrote.
    #[serde(flatten)]
    pub other: IndexMap<String, Value>,
}

/// What tells one test from another.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct TestKey {
    pub name: String,
    pub suite: Option<String>,
    pub file: Option<String>,
}

impl TestKey {
    /// The test's name, led by its suite where the name alone could be any suite's.
    pub fn id(&self) -> String {
        match &self.suite {
            Some(suite) if !self.name.starts_with(suite) => format!("{suite}::{}", self.name),
            _ => self.name.clone(),
        }
    }
}

impl From<&super::TestInfo> for TestKey {
    fn from(test: &super::TestInfo) -> Self {
        Self { name: test.name.clone(), suite: test.suite.clone(), file: test.file.clone() }
    }
}

/// The present moment in ISO 8601, to the millisecond.
pub fn now() -> String {
    format!("{:.3}", jiff::Timestamp::now())
}
