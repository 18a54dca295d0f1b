//! Jobs and hooks: what a CI job or a git hook says, in gate's own words.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::{Condition, Many, ServiceUse, Step};
use crate::shapes::Short;

/// For each name, the values that `{{ matrix.NAME }}` takes. Every combination runs.
pub type Matrix = IndexMap<String, Vec<Value>>;

/// Steps that run in order and share one sandbox.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Job {
    /// What the job is for.
    pub description: Option<String>,
    /// Where it was imported from, as `FILE:LINE`.
    pub origin: Option<String>,
    /// Marks it as a job of the repository's CI, and names the `[runners]` table that it runs under.
    pub runner: Option<String>,
    /// Why gate cannot run it. It is listed as not checked.
    pub left_to_ci: Option<String>,
    /// Whether it applies. `false` turns it off.
    pub when: Option<Condition>,
    /// Globs. The job is skipped when no changed file matches. In the `full` scope it always runs.
    pub files: Many<String>,
    /// Steps, jobs or stages that must not have failed or gone unverified.
    pub needs: Many<String>,
    /// Steps, jobs or stages to wait for.
    pub after: Many<String>,
    /// Jobs that it needs, and whose files in `$GATE_ARTIFACTS` it finds in its own.
    pub receives: Many<String>,
    /// One job runs for each combination of these values.
    pub matrix: Matrix,
    /// Globs for the names of CI's jobs. This job gets the toolchain, servers, variables and setup steps
    /// of the matching job that tests `dir`.
    pub like: Many<String>,
    /// Globs for the names of variables that its sandbox gets from your own environment.
    pub pass_env: Many<String>,
    /// The versions to run with, such as `{ python = "3.12" }`.
    pub toolchain: IndexMap<String, String>,
    /// Throwaway servers that last as long as the job.
    pub services: Vec<Short<ServiceUse>>,
    /// Variables for all its steps.
    pub env: IndexMap<String, Value>,
    /// The folder for its steps that name none, relative to the root.
    pub dir: Option<String>,
    /// The stage for its steps that name none.
    pub stage: Option<String>,
    /// For each of its steps that has none, as `90s` or `2m`.
    pub timeout: Option<String>,
    /// Its failures are reported and never block.
    pub advisory: bool,
    /// An end-to-end suite, which runs where `vars.all_suites` is true.
    pub suite: bool,
    /// It runs only if one of its steps is a known check. CI runs such a job after a merge, often to deploy.
    pub only_if_checks: bool,
    /// `false` runs its steps in the working tree, with your own environment.
    pub sandbox: Option<bool>,
    /// Its steps, in order.
    pub steps: Vec<Step>,
}

/// What a CI system gives each of its jobs in the sandbox.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct CiRunner {
    /// The `shell` of the steps that name none.
    pub shell: Vec<String>,
    /// Variables that the system sets.
    pub env: IndexMap<String, String>,
}

/// A command that a git hook runs on the changed files.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Hook {
    /// Where it was imported from, as `FILE:LINE`.
    pub origin: Option<String>,
    /// Why gate cannot run it. It is listed as not checked.
    pub left_to_ci: Option<String>,
    /// Whether it applies. `false` turns it off.
    pub when: Option<Condition>,
    /// The command. `{{ files }}` stands for the files that it is given.
    pub run: Option<String>,
    /// The folder to run in, relative to the root.
    pub dir: Option<String>,
    /// Variables for its command.
    pub env: IndexMap<String, Value>,
    /// The packages that the command comes from, each as `NAME@VERSION` or as its registry spells it.
    /// If its program is no known tool, the first names its registry, as in `pip:pyupgrade@3.19`.
    pub packages: Many<String>,
    /// Globs, one of which a file must match. With none, every file does.
    pub files: Many<String>,
    /// Regular expressions that must all match a file's path from the root.
    pub include: Many<String>,
    /// Regular expressions, none of which may match that path.
    pub exclude: Many<String>,
    /// Tags of the pre-commit framework, such as `python` or `executable`, all of which a file must have.
    pub types: Many<String>,
    /// Tags of which a file must have one.
    pub types_or: Many<String>,
    /// Tags of which a file may have none.
    pub exclude_types: Many<String>,
    /// Runs even if no changed file matches.
    pub always: bool,
    /// CI runs it too, so all its findings block. Otherwise only new ones do.
    pub in_ci: bool,
}
