//! What a pipeline file may say. The doc comments here become the schema that editors show.

use std::sync::Arc;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::{Asking, Condition, Declaring, FileKind, Input, Many, Step, WaivedCheck};
use crate::ecosystem::Ecosystem;
use crate::expr::{self, Context};
use crate::formats::LineFormat;
use crate::impact::ImportRules;
use crate::model::Model;
use crate::record::{Category, Level, ScopeKind, Severity};
use crate::repo::Paths;

/// The newest pipeline format that this gate reads.
pub const FORMAT_VERSION: u32 = 1;
/// The verdict of a run that could not be verified. Every pipeline has it.
pub const BLOCKED: &str = "BLOCKED";

/// A gate pipeline.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(title = "gate pipeline")]
pub struct Pipeline {
    /// The pipeline format that the file is written in. Without it, 1.
    pub version: Option<u32>,
    /// One line on what the pipeline is for.
    pub description: String,
    /// Pipelines that this one builds on. Later ones win, and this file wins over all.
    pub extends: Many<String>,
    /// Whether a failure stops the other steps.
    pub mode: Mode,
    /// Worst first. The last is given when no rule triggers.
    pub verdicts: Vec<VerdictSpec>,
    /// Which files the run is about, unless `--scope` says otherwise.
    pub scope: ScopeKind,
    /// What the change is measured against, unless `--base` says otherwise.
    pub base: Option<String>,
    /// The least severity that fails a step.
    pub fail_on: Severity,
    /// What a step that could not run does to the verdict.
    pub unverified: UnverifiedPolicy,
    /// Fails the run if a file changes while it lasts, and reports that file.
    pub read_only: bool,
    /// Verdicts for runs in which no step runs.
    pub verdict_on: VerdictOn,
    /// How many findings the text report shows: a number or an expression. The record has them all.
    pub show_findings: Option<Value>,
    /// A template that is shown next to the verdict, instead of the count of steps.
    pub summary: Option<String>,
    /// Keeps only these inherited stages.
    pub use_stages: Option<Vec<String>>,
    /// What no later file or flag may change or switch off, such as `inputs.floor` or `steps.audit`. It accumulates.
    pub locked: Many<String>,
    /// Exceptions to the locks of this file, each for one repository and for a time.
    pub exceptions: IndexMap<String, super::Exception>,
    /// Named expressions, known before anything runs. A value that is not a string is used as it is.
    pub vars: IndexMap<String, Value>,
    /// Values that `--set NAME=VALUE` or `--NAME=VALUE` may change.
    pub inputs: IndexMap<String, Input>,
    /// Kinds of project, found by their marker files.
    pub projects: IndexMap<String, ProjectKind>,
    /// Named groups of steps.
    pub stages: IndexMap<String, Stage>,
    /// A name such as `"eslint[apps/web]"` changes a step for one project.
    pub steps: IndexMap<String, Arc<Step>>,
    /// What gate knows of each program. The step of the same name has the settings with which it runs.
    #[schemars(skip)]
    pub tools: IndexMap<String, Arc<super::Tool>>,
    /// Lists of steps that run in order and share one sandbox.
    pub jobs: IndexMap<String, super::Job>,
    /// Commands of git hooks, each with the files that it is given.
    pub hooks: IndexMap<String, super::Hook>,
    /// What each CI system gives its jobs.
    pub runners: IndexMap<String, super::CiRunner>,
    /// The servers that jobs can ask for.
    pub services: IndexMap<String, crate::sandbox::services::ServiceSpec>,
    /// Variables for every step. A stage's win over these, and a step's over both.
    pub env: IndexMap<String, Value>,
    /// What the sandbox lets through, beyond its defaults.
    pub sandbox: crate::sandbox::SandboxSettings,
    /// How actions and pre-commit hooks are translated.
    pub import: super::Importing,
    /// Steps that went with a stage that `use_stages` left out. One still runs where another needs it first.
    #[serde(skip)]
    pub dropped_steps: IndexMap<String, Arc<Step>>,
    /// Kinds of file, which `files` and `widen` name as `@NAME`.
    pub kinds: IndexMap<String, FileKind>,
    /// Which of the repository's own checks gate reads.
    pub declared: Declaring,
    /// Waivers: what the team has agreed to leave unchecked, each with a reason.
    #[serde(rename = "settled")]
    pub waivers: IndexMap<String, WaivedCheck>,
    /// How a metric combines when several steps give it.
    pub metrics: IndexMap<String, MetricSpec>,
    /// Rules that set the severity of findings. The last that matches wins.
    pub severity: IndexMap<String, SeverityRule>,
    /// Rules that name a verdict.
    pub rules: IndexMap<String, Rule>,
    /// Reports of your own.
    pub reports: IndexMap<String, Report>,
    /// Formats in which each line that matches a regular expression is a finding.
    pub formats: IndexMap<String, LineFormat>,
    /// How each language imports files, for related tests and a flaky test's modules.
    pub imports: IndexMap<String, ImportRules>,
    /// Globs that tell sources, tests, documents and other kinds of file apart.
    pub paths: Paths,
    /// How failed tests are rerun and quarantined.
    pub flaky: Flaky,
    /// What `gate ship` commits.
    pub ship: Option<Ship>,
    /// The model for each tier. One that is not set uses `default`.
    pub models: IndexMap<String, Model>,
    /// Settings for every `ask` step.
    pub asking: Asking,
    /// What every cached result depends on.
    pub cache: super::Dependencies,
    /// What a workspace takes from the working tree.
    pub checkout: crate::sandbox::Carrying,
}

/// What `gate ship` does after a run that may go on.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Ship {
    /// An expression over the record: a list of `{message, files}`, one for each commit.
    pub commits: Option<String>,
    /// The message of the last commit, which takes what belongs to no other.
    pub rest: String,
    /// The report that describes the pull request.
    pub body: String,
    /// Where that is written.
    pub body_path: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Mode {
    /// No failure stops a step that does not need it.
    #[default]
    RunAll,
    /// Nothing new starts after a failure. Running steps finish.
    FailFast,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum UnverifiedPolicy {
    /// The run is BLOCKED.
    #[default]
    Block,
    /// It is a `medium` finding, as long as some step did run.
    Warn,
    /// As `warn` where this expression holds, else as `block`.
    WarnIf(String),
}

impl UnverifiedPolicy {
    pub fn source(&self) -> Option<&str> {
        match self {
            Self::WarnIf(source) => Some(source),
            Self::Block | Self::Warn => None,
        }
    }

    /// A condition that cannot be evaluated blocks.
    pub fn warns(&self, context: &Context) -> bool {
        self.source().map_or(*self == Self::Warn, |source| expr::condition(source, context).unwrap_or(false))
    }
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct VerdictSpec {
    /// The word that reports show, such as `PASS`.
    pub name: String,
    /// 0 may go on, 1 may not, 2 is a bad invocation and 3 could not verify.
    pub exit: u8,
    /// `false` turns the verdict off. A run that would have had it gets the next worse one.
    pub when: Option<Condition>,
}

/// Verdicts for runs in which no step runs.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct VerdictOn {
    /// For a bad argument. The exit code is still 2.
    pub invalid: Option<String>,
    /// For an empty change, in place of widening the scope.
    pub no_change: Option<String>,
    /// When no step applies, in place of BLOCKED.
    pub no_steps: Option<String>,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ProjectKind {
    /// Names of files, or globs for them, that make their folder a project.
    pub marker: Many<String>,
    /// The manifests that gate reads for it, which gives `project.name`, `project.packages` and more.
    pub ecosystem: Option<Ecosystem>,
    /// Globs for its source files. A changed one blocks where no step knows this kind of project.
    pub sources: Many<String>,
    /// Globs for the files that say what is installed. A change to one puts every tool on the whole project.
    pub manifests: Many<String>,
    /// Globs for folders that hold no project.
    pub exclude: Many<String>,
    /// Whether a folder with a marker is a project. Otherwise its files belong to the one around it.
    pub when: Option<Condition>,
    /// Folders of the project's own tools, looked for in its folder and each one above, before PATH.
    pub path: Many<String>,
    /// A regular expression for what is printed when a tool, or a package that a script needs, is not installed.
    pub missing: Option<String>,
    /// Folders that git ignores and the tools need, to be linked into a copy of the base.
    pub installed: Many<String>,
    /// Environment variables for its steps.
    pub env: IndexMap<String, String>,
    /// Named expressions, which steps read as `project.NAME`. One called `name` is what others depend on.
    pub vars: IndexMap<String, Value>,
    /// An expression or list that gives the names or folders of the projects that this one is built from.
    pub depends_on: Option<Value>,
    /// What the cached results of its steps depend on.
    pub cache: super::Dependencies,
    /// The `vars` that go into the record.
    pub show: Many<String>,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Stage {
    /// Its name in reports.
    pub title: Option<String>,
    /// Its number in reports. Stages that share one count as one phase.
    pub phase: Option<String>,
    /// Its label when it does not apply.
    pub skip_label: Option<String>,
    /// Steps or stages that must not have failed or gone unverified.
    pub needs: Many<String>,
    /// Steps or stages to wait for. `"*"` is every step and stage that does not follow this one.
    pub after: Many<String>,
    /// Whether the stage applies. `false` turns it off.
    pub when: Option<Condition>,
    /// What to tell the user when it does not apply.
    pub skip_reason: Option<String>,
    /// When true, the stage is unverified if it does not apply.
    pub required: Option<Condition>,
    /// For each of its steps that has none, as `90s` or `2m`.
    pub timeout: Option<String>,
    /// For each of its steps that does not set this.
    pub unverified: Option<UnverifiedPolicy>,
    /// Variables for its steps.
    pub env: IndexMap<String, Value>,
    /// What its steps check, such as `lint`, `type`, `test` or `build`. Their findings get this category where their format would say `lint`.
    pub category: Option<Category>,
    /// Left out by `use_stages`. It stays, empty, so that order holds through it.
    #[serde(skip)]
    pub dropped: bool,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct MetricSpec {
    /// How the steps' values become one.
    pub combine: Combine,
    /// For `ratio`: the metric whose sum is divided.
    pub numerator: Option<String>,
    /// For `ratio`: the metric whose sum divides it.
    pub denominator: Option<String>,
    /// For `ratio`: a factor, such as 100 for a percentage.
    pub scale: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Combine {
    Sum,
    Max,
    Min,
    Mean,
    Ratio,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct SeverityRule {
    /// Every key given must match. A list matches if any of its items does.
    #[serde(rename = "match")]
    pub matcher: Matcher,
    /// The severity that matching findings get.
    pub set: Option<Severity>,
    /// Whether the rule applies. `false` turns it off.
    pub when: Option<Condition>,
    /// Why, shown with each finding that it changes.
    pub reason: Option<String>,
    /// The last day, in UTC, on which it applies, as `2027-03-31`.
    pub until: Option<String>,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Matcher {
    /// Names of stages.
    pub stage: Many<String>,
    /// Names or ids of steps.
    pub step: Many<String>,
    /// The tool's own level.
    pub level: Many<Level>,
    /// The kind of fault.
    pub category: Many<Category>,
    /// Globs for the tool's rule.
    pub rule: Many<String>,
    /// Globs for the file.
    pub file: Many<String>,
    /// Fingerprints, which `--format json` shows.
    pub fingerprint: Many<String>,
    /// Whether the finding is new with the change.
    pub new: Option<bool>,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Rule {
    /// The stage that it judges. The rule is off when that stage was skipped.
    pub stage: Option<String>,
    /// The condition that triggers it. `false` turns it off.
    pub when: Option<Condition>,
    /// The verdict to give when it triggers.
    pub verdict: Option<String>,
    /// A template that says what is wrong.
    pub because: Option<String>,
    /// A template that says what to do.
    pub fix: Option<String>,
    /// The last day, in UTC, on which it only warns, as `2027-03-31`.
    pub warn_until: Option<String>,
    /// A label for its stage when it triggers.
    pub label: Option<String>,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Report {
    /// A file's path, or the template itself if it holds `{{`, `{%` or a line break.
    pub template: Option<String>,
    /// An expression, or a table of templates, to write as JSON or YAML.
    pub value: Option<Value>,
    /// How values are escaped. By default it follows the extension of the template's name or of `path`.
    pub format: Option<ReportFormat>,
    /// Where it is written on every run, relative to the root.
    pub path: Option<String>,
    /// Whether it is written to `path`.
    pub when: Option<Condition>,
    /// The file is a JSON object that keeps its other keys. `value` sees it as `existing`.
    pub update: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ReportFormat {
    Text,
    Markdown,
    Html,
    Json,
    Yaml,
}

/// How steps with `rerun` treat a test that fails.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Flaky {
    /// A template for the registry's path.
    pub registry: Option<String>,
    /// An expression: how often failed tests are run again.
    pub reruns: Option<String>,
    /// With more failed tests than this, nothing is rerun.
    pub most_failures: usize,
    /// Whether a run may add to the registry.
    pub quarantine: Option<Condition>,
    /// Whether a change to a quarantined test's modules fails.
    pub guard: Option<Condition>,
    /// How many runs of the whole command a test must pass for `gate flaky clear`.
    pub clear_after: u32,
    /// Globs for files that any test of their project may load without importing them.
    pub shared: Vec<String>,
    /// For each likely cause, a regular expression for a test's source and failure.
    pub causes: IndexMap<String, String>,
}

/// Whether a list is all there is, or more may turn up in a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Completeness {
    All,
    Some,
}

impl Pipeline {
    /// The steps as declared, without the overrides for single projects.
    pub fn declared_steps(&self) -> impl Iterator<Item = (&String, &Arc<Step>)> {
        self.steps.iter().filter(|(name, _)| !name.contains('['))
    }

    /// The folders, within a project, that hold its installed tools.
    pub fn tool_folders(&self) -> Vec<&str> {
        const USUAL: [&str; 2] = [".venv/bin", "node_modules/.bin"];
        let of_kinds = self.projects.values().flat_map(|kind| kind.path.iter().map(String::as_str));
        of_kinds.chain(USUAL).collect::<indexmap::IndexSet<_>>().into_iter().collect()
    }

    pub fn tool(&self, name: &str) -> Option<&super::Tool> {
        self.tools.get(name).map(Arc::as_ref)
    }

    /// A step, even if its stage is left out.
    pub fn any_step(&self, name: &str) -> Option<&Arc<Step>> {
        self.steps.get(name).or_else(|| self.dropped_steps.get(name))
    }

    /// The steps as declared, and then those whose stage is left out.
    pub fn all_steps(&self) -> impl Iterator<Item = (&String, &Arc<Step>)> {
        self.steps.iter().chain(&self.dropped_steps).filter(|(name, _)| !name.contains('['))
    }

    pub fn live_stages(&self) -> impl Iterator<Item = (&String, &Stage)> {
        self.stages.iter().filter(|(_, stage)| !stage.dropped)
    }

    /// Whether several steps may give this metric.
    pub fn combines(&self, metric: &str) -> bool {
        let is_term = |spec: &MetricSpec| {
            [&spec.numerator, &spec.denominator].iter().any(|term| term.as_deref() == Some(metric))
        };
        self.metrics.contains_key(metric) || self.metrics.values().any(is_term)
    }

    /// Whether some step runs `inside` this job.
    pub fn hosts_steps(&self, job: &str) -> bool {
        let mut named = self.steps.values().filter_map(|step| step.inside.as_deref());
        named.any(|name| name == job || crate::expr::is_template(name) && name.contains(job))
    }

    /// The steps, with those of the jobs.
    pub fn steps_with_jobs(&self) -> impl Iterator<Item = &Step> {
        self.steps.values().map(|step| &**step).chain(self.jobs.values().flat_map(|job| &job.steps))
    }

    /// The metrics that the steps are written to give, beside those of coverage.
    pub fn metric_names(&self) -> (Vec<&str>, Completeness) {
        let ratios = self.metrics.iter().filter(|(_, spec)| spec.combine == Combine::Ratio);
        let mut names: Vec<&str> = ratios.map(|(name, _)| name.as_str()).collect();
        let mut completeness = Completeness::All;
        for step in self.steps_with_jobs() {
            let table = step.metrics.as_ref().and_then(Value::as_object);
            names.extend(table.into_iter().flat_map(|table| table.keys().map(String::as_str)));
            let is_computed = step.metrics.is_some() && table.is_none();
            if is_computed || step.uses.is_some() || step.ask.is_some() || !step.parse.is_empty() {
                completeness = Completeness::Some;
            }
        }
        (names, completeness)
    }

    pub fn exit_of(&self, verdict: &str) -> u8 {
        self.verdicts.iter().find(|spec| spec.name == verdict).map_or(3, |spec| spec.exit)
    }
}

/// `eslint` for `eslint[apps/web]`, and `pytest` for `pytest:coverage`.
pub fn step_name(id: &str) -> &str {
    id.split(['[', ':']).next().unwrap_or(id)
}
