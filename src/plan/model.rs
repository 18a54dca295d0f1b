//! The data of a plan.

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsString;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use indexmap::IndexMap;

use super::accounting::CiJob;
use super::check::Check;
use super::groups::{Group, JobStep, Placement};
use super::settings::Facts;
use crate::ecosystem::Manifest;
use crate::expr::Context;
use crate::pipeline;
use crate::pipeline::dag::Dag;
use crate::pipeline::{Diagnostics, Library, Loaded, Pipeline, Step};
use crate::record::{Category, NotChecked, PackVersion, Scope, ScopeKind, SkipKind, Waiver};
use crate::repo::{Change, ChangedLines, Repo, RepoError};

/// What the command line asks for.
#[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize)]
#[serde(default)]
pub struct Request {
    /// The pipeline as it was named.
    pub pipeline: String,
    /// Further words, which are mistakes.
    pub stray: Vec<String>,
    pub scope: Option<ScopeKind>,
    pub base: Option<String>,
    /// Judged in place of the working tree.
    pub commit: Option<String>,
    pub only: Vec<String>,
    pub skip: Vec<String>,
    /// `NAME=VALUE`, or `NAME` for a switch.
    pub set: Vec<String>,
    pub strict: bool,
    pub new_only: bool,
    /// The process exits with 0 whatever the verdict.
    pub warn_only: bool,
    /// Files that are merged last.
    pub policy: Vec<String>,
    /// The commit whose `.gate/` holds.
    pub policy_from: Option<String>,
    /// No failure stops a step that does not need it, whatever the pipeline's mode.
    pub keep_going: bool,
    /// The integrity preset lies beneath the pipeline.
    pub integrity: bool,
    /// What the plan is for.
    #[serde(skip)]
    pub purpose: Purpose,
    /// What `gate fix` did before this run, as lines for its notes.
    #[serde(skip)]
    pub fix_notes: Option<Vec<String>>,
    /// Which one from 1, and of how many.
    #[serde(skip)]
    pub shard: Option<(usize, usize)>,
    #[serde(skip)]
    pub no_cache: bool,
    #[serde(skip)]
    pub cache_read_only: bool,
    #[serde(skip)]
    pub speculate: bool,
    /// `commit` is the base of another run, and is measured by that run's pipeline.
    #[serde(skip)]
    pub measures_base: bool,
    /// Globs for the reports that `--report` writes into the tree.
    #[serde(skip)]
    pub written: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Purpose {
    #[default]
    Judging,
    /// Every tool that the project configures counts, also where a job runs it out of gate's sight.
    Fixing,
    /// Every step that any change could need counts.
    Installing,
}

impl Request {
    /// As a record may hold it.
    pub fn without_credentials(&self) -> Self {
        Self {
            policy: self.policy.iter().map(|policy| crate::packs::without_credentials(policy)).collect(),
            ..self.clone()
        }
    }

    pub fn load(&self, repo: &Repo) -> Result<Loaded, Diagnostics> {
        let library = self
            .policy_from
            .as_ref()
            .map_or_else(|| Ok(Library::of(repo)), |commit| Library::of_commit(repo, commit))?;
        let mut library = if self.integrity { library.beneath("gate:integrity") } else { library };
        library.reports_broken_lock = self.warn_only;
        let translate = |pipeline: &Pipeline| Some(crate::import::translate(repo, pipeline));
        let mut loaded = pipeline::load_importing(&self.pipeline, &library, &self.policy, Some(&translate))?;
        if let Some(pipeline) = Arc::get_mut(&mut loaded.pipeline).filter(|_| self.keep_going) {
            pipeline.mode = pipeline::Mode::RunAll;
        }
        Ok(loaded)
    }
}

#[derive(Debug)]
pub struct Plan {
    pub name: String,
    pub pipeline: Arc<Pipeline>,
    pub request: Request,
    pub repo: Arc<Repo>,
    pub scope: Scope,
    /// The change is empty, and the pipeline has a verdict for that.
    pub no_change: bool,
    /// The branch that the change is to go into, if CI or the base names one.
    pub target: Option<String>,
    /// What every expression sees.
    pub context: Context,
    pub inputs: IndexMap<String, serde_json::Value>,
    pub vars: IndexMap<String, serde_json::Value>,
    pub projects: Vec<Arc<Project>>,
    /// For each project, those that it depends on directly.
    pub(super) upstream: Vec<Vec<usize>>,
    /// All that is known not to be checked before anything runs.
    pub not_checked: Vec<NotChecked>,
    /// Those of them that are no jobs: hooks, scripts and files.
    pub(super) unchecked: Vec<NotChecked>,
    /// The versions of toolchains that are asked for and not installed, each with its tool.
    pub missing_toolchains: Vec<(String, String)>,
    /// The jobs of the repository's CI that concern this change.
    pub ci_jobs: Vec<CiJob>,
    /// The commands by which CI installs packages, each with its folder.
    pub installs: Vec<(String, Vec<String>)>,
    /// The steps that share a sandbox or a job.
    pub groups: Vec<Group>,
    /// Whether each stage applies, in the pipeline's order.
    pub stages: Vec<Gate>,
    pub units: Vec<Unit>,
    pub dag: Dag,
    pub policy: crate::record::Policy,
    /// What a file does against a lock, in a run that only warns.
    pub broken_lock: Option<String>,
    /// Whether `paths.reports` is set by a file that is not gate's.
    pub names_own_reports: bool,
    /// The folder whose `.gate/` holds.
    pub policy_root: std::path::PathBuf,
    /// The steps and stages that are locked, by name.
    pub locked: [Vec<String>; 2],
    /// The exceptions to locks that are in force, and the rules and steps that still only warn.
    pub exceptions: Vec<Waiver>,
    pub packs: Vec<PackVersion>,
    /// Lines for the run's notes.
    pub notes: Vec<String>,
    /// The pipeline's own files, by their labels.
    pub sources: Vec<String>,
    /// In a merge: what came of the steps that the shards ran, by id, and the tree that they judged.
    pub given: HashMap<String, crate::record::Outcome>,
    pub tree: Option<String>,
    pub(super) change: OnceLock<Result<Change, RepoError>>,
    pub(super) lines: OnceLock<Result<ChangedLines, RepoError>>,
}

/// What a step's expressions read.
#[derive(Debug, Default)]
pub struct Reads {
    pub(super) names: BTreeSet<String>,
    /// The steps that it names.
    pub steps: BTreeSet<String>,
    /// Whether it reads results other than those of named steps.
    pub all_results: bool,
}

#[derive(Clone, Debug)]
pub struct Unit {
    pub id: String,
    pub name: String,
    pub step: Arc<Step>,
    /// The known tool that it runs.
    pub tool: Option<Arc<crate::pipeline::Tool>>,
    pub commands: super::command::Commands,
    pub stage: Option<String>,
    pub project: Option<Arc<Project>>,
    /// For the results that a step gives to another stage: that step.
    pub part_of: Option<usize>,
    pub context: Context,
    pub reads: Arc<Reads>,
    pub gate: Gate,
    pub selection: Selection,
    pub timeout: Option<Duration>,
    pub locks: Vec<String>,
    pub category: Option<Category>,
    /// Whether being unverified only warns.
    pub optional: bool,
    /// It stands in for a kind of project that the repository lacks, and shows only if it is required.
    pub absent: bool,
    /// It is gate's own, and takes the place of others in the few repositories where it applies.
    pub(super) stands_in: bool,
    pub left_out: bool,
    /// Where the repository declares it, or the file that turns it on.
    pub origin: Option<String>,
    /// What the repository declares that it runs.
    pub check: Option<Arc<Check>>,
    /// The group whose workspace it runs in. `None` for the working tree.
    pub placement: Option<Placement>,
    pub in_job: Option<JobStep>,
    /// Set where it runs `inside` a job.
    pub guest: Option<super::inside::Guest>,
    pub toolchain: super::toolchains::Picked,
    /// The nested projects that a declared command takes in. `None` where gate chooses its files.
    pub(super) reaches: Option<Vec<String>>,
    /// It stands beside the unit that has its step's plain id.
    pub extra: bool,
    pub enforcement: Enforcement,
    /// CI goes by the command's exit code, so nothing that it prints blocks when that is 0.
    pub exit_decides: bool,
    /// It is one of several runs of tests, so it may pass with none, as `cargo test --doc` does.
    pub may_be_empty: bool,
    pub supply: Option<Supply>,
    /// The pipeline leaves out its stage, so it runs only where another step needs it.
    pub(super) on_demand: bool,
    /// The units that must pass before it, and those that it only waits for.
    pub needs: Vec<usize>,
    pub after: Vec<usize>,
    /// It counts for its stage, and does not wait for that to start.
    pub is_early: bool,
    /// Every shard runs a part of its test files.
    pub is_split: bool,
}

/// How much of what a step finds blocks, and why not all of it. Of two, the stricter is the greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Enforcement {
    Advisory(&'static str),
    NewOnly(&'static str),
    Blocking,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Gate {
    Open,
    /// Its `when` is judged when its turn comes.
    Later,
    Skip(SkipKind, String),
    /// It should run and cannot.
    Unverified(String),
}

#[derive(Clone, Debug)]
pub struct Selection {
    /// The matching files that exist, relative to the root.
    pub files: Vec<String>,
    pub whole: bool,
    /// The tests that reach `files`.
    pub related: Vec<String>,
    /// Folders of nested projects that are not this step's to check.
    pub nested: Vec<String>,
}

#[derive(Debug)]
pub struct Project {
    pub kind: String,
    /// Relative to the root, which is the empty path.
    pub dir: String,
    pub context: Context,
    /// PATH with the project's own tools first, if it has any.
    pub path: Option<OsString>,
    /// Folders of the projects of its kind that lie within it, at any depth.
    pub nested: Vec<String>,
    /// Why its facts could not be worked out, as with a broken manifest.
    pub fault: Option<String>,
    pub manifest: Arc<Manifest>,
    pub(super) facts: Facts,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Supply {
    /// The program that must be on PATH.
    pub program: String,
    /// Its own registry and package, where it has one that gate can install.
    pub package: Option<(String, String)>,
    /// The packages that a hook or workflow names for it, each as `NAME@VERSION` or as its registry spells it.
    pub pins: Vec<String>,
    /// For such packages from PyPI: the versions of Python that the project is written for, whose syntax it must read.
    pub python: Option<String>,
    /// Whether its project depends on it, or has packages that are not installed.
    pub comes_with_project: bool,
}
