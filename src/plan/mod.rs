//! Turns a pipeline and the facts of a repository into the steps that will run.

pub mod accounting;
mod applies;
pub mod approval;
mod beyond;
mod check;
mod ci;
mod command;
mod compared;
mod compose;
mod decision;
mod declared;
mod dependencies;
mod divide;
mod evidence;
mod first;
mod further_tests;
mod gather;
mod groups;
mod inside;
mod jobs;
mod kinds;
mod labels;
mod like;
mod locate;
mod locked;
mod matrix;
mod model;
mod outdated;
mod own_packages;
mod partial;
mod pins;
mod policy;
mod policy_change;
mod projects;
mod recalled;
mod repeats;
mod scope;
mod script_variables;
mod selection;
mod settings;
mod shards;
mod supply;
mod target;
mod templates;
mod testing;
mod toolchains;
mod unchecked;
mod unit;
mod units;

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use petgraph::graph::NodeIndex;

pub use applies::judge_when;
pub use check::{Action, Source};
pub use command::Command;
pub use groups::Group;
pub use model::{Enforcement, Gate, Plan, Project, Purpose, Reads, Request, Selection, Supply, Unit};
pub use units::observed_unit;

use crate::expr::{self, Place};
use crate::pipeline::dag::{Dag, Edge, Member};
use crate::pipeline::{self, Diagnostics, Loaded, Tool};
use crate::record::Category;
use crate::repo::{Change, ChangedLines, Repo, RepoError, paths};
use crate::text::any_wildcard;
use crate::tools::CommandReader;

impl Plan {
    pub fn new(loaded: &Loaded, repo: Arc<Repo>, request: Request) -> Result<Self, Diagnostics> {
        let mut plan = Self::with_settings(loaded, repo, request)?;
        plan.find_projects(loaded)?;
        let unrun = plan.make_units(loaded)?;
        plan.order(loaded)?;
        applies::decide(&mut plan);
        testing::describe(&plan);
        applies::decide_rest(&mut plan);
        selection::select(loaded, &mut plan)?;
        first::align(&mut plan);
        groups::follow_builds(&mut plan);
        inside::skip_unused(&mut plan);
        approval::require(&mut plan);
        plan.unchecked = unrun.iter().map(|unrun| accounting::of_unrun(&plan, unrun)).collect();
        plan.unchecked.extend(unchecked::list(&plan)?);
        plan.not_checked = accounting::tally(&plan, &[]).not_checked;
        plan.context = plan.context.with([("not_checked", expr::value_of(&plan.not_checked))]);
        settings::limit_time(&mut plan);
        partial::leave_out(&mut plan)?;
        locked::check(loaded, &plan)?;
        plan.policy = policy::describe(loaded, &plan);
        shards::leave_out(&mut plan);
        Ok(plan)
    }

    /// With its inputs, scope and vars, and nothing to run yet.
    fn with_settings(loaded: &Loaded, repo: Arc<Repo>, request: Request) -> Result<Self, Diagnostics> {
        let pipeline = loaded.pipeline.clone();
        let context = settings::surroundings(&repo, &pipeline, request.no_cache).with([
            ("folders", expr::Value::from_pairs(loaded.folders())),
            ("locked", expr::value_of(&loaded.locks.names())),
        ]);
        let context =
            Place { repo: repo.clone(), folder: String::new(), path: None, nested: vec![] }.enter(&context);
        let target = target::find(&repo, &pipeline, request.base_in(&pipeline), &context)?;
        let context = context.with(target.iter().map(|name| ("target_branch", name.as_str().into())));
        let inputs = settings::inputs(loaded, &request.set, &context)?;
        if let Some(word) = request.stray.first() {
            let help = "an input is written as `--NAME=VALUE`".to_owned();
            return Err(pipeline::Diagnostic::new(format!("unexpected argument `{word}`")).help(help).into());
        }
        let decided = scope::decide(&repo, &pipeline, &request)?;
        let listed =
            if pipeline.projects.is_empty() { decided.scope.files.len() } else { repo.files()?.len() };
        let context = context
            .with([("inputs", expr::value_of(&inputs)), ("scope", expr::value_of(&decided.scope))])
            .sized_for(listed);
        let vars = settings::vars(loaded, &context)?;
        let context = context.with([("vars", expr::value_of(&vars))]);

        Ok(Self {
            name: loaded.name.clone(),
            dag: Dag::build(&pipeline, &[]),
            projects: Vec::new(),
            upstream: Vec::new(),
            not_checked: Vec::new(),
            unchecked: Vec::new(),
            ci_jobs: Vec::new(),
            installs: Vec::new(),
            groups: Vec::new(),
            missing_toolchains: Vec::new(),
            change: decided.change.map_or_else(OnceLock::new, |change| Ok(change).into()),
            lines: OnceLock::new(),
            policy: Default::default(),
            broken_lock: loaded.broken_lock.clone(),
            names_own_reports: !loaded.is_built_in(&["paths", "reports"]),
            policy_root: loaded.root.clone(),
            locked: [&loaded.locks.steps, &loaded.locks.stages].map(|locks| locks.keys().cloned().collect()),
            exceptions: loaded.exceptions.in_force.clone(),
            packs: loaded.packs.clone(),
            notes: [&loaded.overridden[..], &loaded.exceptions.ended].concat(),
            sources: loaded.files().map(str::to_owned).collect(),
            given: HashMap::new(),
            tree: None,
            stages: Vec::new(),
            units: Vec::new(),
            scope: decided.scope,
            no_change: decided.no_change,
            target,
            pipeline,
            request,
            repo,
            context,
            inputs,
            vars,
        })
    }

    fn finder<'a>(&'a self, loaded: &'a Loaded) -> projects::Finder<'a> {
        projects::Finder { loaded, repo: &self.repo, context: &self.context }
    }

    fn find_projects(&mut self, loaded: &Loaded) -> Result<(), Diagnostics> {
        self.projects = self.finder(loaded).all()?;
        self.upstream = dependencies::direct(loaded, &self.projects)?;
        Ok(())
    }

    /// Gives the hooks and scripts that have no unit.
    fn make_units(&mut self, loaded: &Loaded) -> Result<Vec<gather::Unrun>, Diagnostics> {
        let made = declared::make(loaded, self)?;
        (self.units, self.groups, self.ci_jobs) = (made.units, made.groups, made.ci_jobs);
        (self.installs, self.missing_toolchains) = (made.installs, made.missing_toolchains);
        self.notes.extend(made.notes);
        if crate::import::has_changed(&self.repo, &self.pipeline) {
            let file = crate::import::KEPT_FILE;
            self.notes.push(format!(
                "the CI or hook files have changed since {file} was imported; compare it with `gate import`"
            ));
        }
        Ok(made.unrun)
    }

    fn order(&mut self, loaded: &Loaded) -> Result<(), Diagnostics> {
        fn member(unit: &Unit) -> Member<'_> {
            Member {
                id: unit.id.clone(),
                name: &unit.name,
                step: &unit.step,
                stage: unit.stage.as_deref(),
                part_of: unit.part_of,
                is_early: unit.is_early,
                job: unit.in_job.as_ref().map(|step| step.job_id.as_str()),
            }
        }
        self.dag = Dag::build(&self.pipeline, &self.units.iter().map(member).collect::<Vec<_>>());
        for (index, unit) in self.units.iter().enumerate() {
            for (earlier, edge) in [(&unit.needs, Edge::Needs), (&unit.after, Edge::After)] {
                for other in earlier {
                    self.dag.graph.add_edge(NodeIndex::new(*other), NodeIndex::new(index), edge);
                }
            }
        }
        dependencies::order(self);
        first::order_own_stages(loaded, self);
        let Some(ring) = self.dag.cycle() else { return Ok(()) };
        let ids: Vec<&str> = ring
            .iter()
            .rev()
            .filter_map(|node| self.units.get(node.index()))
            .map(|unit| unit.id.as_str())
            .collect();
        let help =
            "a build that others need first cannot wait for them; set `first = false` on it".to_owned();
        let name = pipeline::step_name(ids.first().copied().unwrap_or_default());
        Err(loaded
            .fault(&["steps", name], format!("these form a cycle: {}", ids.join(" → ")))
            .help(help)
            .into())
    }

    fn is_on(&self, var: &str) -> bool {
        self.vars.get(var).is_some_and(|value| *value == true)
    }

    pub fn measures_coverage(&self) -> bool {
        self.is_on(Tool::COVERAGE) && self.pipeline.live_stages().any(|(name, _)| name == Tool::COVERAGE)
    }

    /// Whether tests that the change cannot affect may be left out.
    pub fn selects_tests(&self) -> bool {
        let is_release = self.measures_coverage() || self.is_on("all_suites");
        self.scope.kind != crate::record::ScopeKind::Full && !self.request.no_cache && !is_release
    }

    /// Whether the pipeline keeps a stage. A step with no stage is always kept.
    fn is_live(&self, stage: Option<&str>) -> bool {
        !stage.and_then(|stage| self.pipeline.stages.get(stage)).is_some_and(|stage| stage.dropped)
    }

    /// The kind of fault that a stage's steps find.
    fn category(&self, stage: Option<&str>) -> Option<Category> {
        self.pipeline.stages.get(stage?)?.category
    }

    pub fn runs_tests(&self, stage: Option<&str>) -> bool {
        self.category(stage) == Some(Category::Test)
    }

    fn is_waived(&self, what: &str) -> bool {
        self.pipeline.waivers.values().any(|waiver| any_wildcard(&waiver.what, what))
    }

    /// Whether there is no change at all, so that no finding can be new.
    fn has_nothing_new(&self) -> bool {
        let is_empty =
            |change: &Change| change.no_base.is_none() && (change.files.is_empty() || change.is_merged);
        self.request.purpose == Purpose::Judging && self.change().is_ok_and(is_empty)
    }

    /// A folder that a job or a hook names, from the root.
    fn folder_of(&self, dir: &str) -> String {
        let (whole, root) = (paths::join("", dir), self.repo.root.to_string_lossy());
        if whole == root { String::new() } else { paths::within(&root, &whole).unwrap_or(&whole).to_owned() }
    }

    /// Tells which known tool a process is, by its arguments.
    pub fn reader(&self) -> CommandReader<'_> {
        CommandReader::new(&self.pipeline, &[])
    }

    pub fn is_partial(&self) -> bool {
        !self.request.only.is_empty() || !self.request.skip.is_empty() || self.request.shard.is_some()
    }

    /// The change, which some rules need even in the `full` scope.
    pub fn change(&self) -> Result<&Change, RepoError> {
        let base = self.request.base_in(&self.pipeline);
        self.change.get_or_init(|| self.repo.change(base, false)).as_ref().map_err(Clone::clone)
    }

    pub fn changed_lines(&self) -> Result<&ChangedLines, RepoError> {
        self.lines.get_or_init(|| self.repo.changed_lines(self.change()?)).as_ref().map_err(Clone::clone)
    }

    /// The units of each kind of project, by folder and then by index.
    fn units_by_project(&self) -> HashMap<(&str, &str), Vec<usize>> {
        let mut groups: HashMap<_, Vec<usize>> = HashMap::new();
        for (index, unit) in self.units.iter().enumerate().filter(|(_, unit)| unit.part_of.is_none()) {
            unit.project.iter().for_each(|project| {
                groups.entry((project.kind.as_str(), project.dir.as_str())).or_default().push(index)
            });
        }
        groups
    }
}
