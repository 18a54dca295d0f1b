//! One step of a plan: a declared step, or its instance for one project.

use std::ffi::OsString;
use std::sync::Arc;

use super::command::{Command, Commands};
use super::model::{Enforcement, Reads, Unit};
use super::{Gate, Plan, Project, Selection};
use crate::expr::inspect::{self, Uses};
use crate::expr::{self, results};
use crate::pipeline::{Condition, Diagnostics, Loaded, Pipeline, Site, Step, Tool, parse_duration};
use crate::record::{Category, Outcome, SkipKind, StepResult};
use crate::repo::paths;
use crate::tools::Call;

impl Reads {
    pub fn of<'a>(sites: impl IntoIterator<Item = &'a Site<'a>>) -> Self {
        sites.into_iter().map(|site| inspect::inspect(site.source, site.form)).collect()
    }

    pub fn of_condition(condition: &Option<Condition>) -> Self {
        let source = condition.as_ref().and_then(Condition::source);
        source.into_iter().map(|source| inspect::inspect(source, inspect::Form::Expression)).collect()
    }

    /// Whether it can be told only once earlier steps have run.
    pub fn waits_for_steps(&self) -> bool {
        self.results() || self.has("job")
    }

    pub fn has(&self, name: &str) -> bool {
        self.names.contains(name)
    }

    pub fn results(&self) -> bool {
        self.all_results || !self.steps.is_empty()
    }

    pub fn repository(&self) -> bool {
        inspect::REPO_FUNCTIONS.iter().any(|name| self.has(name))
    }
}

impl FromIterator<Uses> for Reads {
    fn from_iter<I: IntoIterator<Item = Uses>>(all: I) -> Self {
        let mut reads = Self::default();
        for mut path in all.into_iter().flat_map(|uses| uses.references).map(|reference| reference.path) {
            match (path[0].as_str(), path.get(1)) {
                ("steps", Some(name)) => _ = reads.steps.insert(name.clone()),
                (root, _) => reads.all_results |= results::NAMES.contains(&root),
            }
            reads.names.insert(path.swap_remove(0));
        }
        reads
    }
}

impl Unit {
    /// One that a gate keeps from running, so that nothing else about it is worked out.
    pub(super) fn idle(
        plan: &Plan,
        name: &str,
        id: String,
        step: &Arc<Step>,
        project: Option<Arc<Project>>,
        gate: Gate,
    ) -> Self {
        let stage = step.stage.as_ref().map(|name| &plan.pipeline.stages[name]);
        let policy = step
            .unverified
            .as_ref()
            .or(stage.and_then(|stage| stage.unverified.as_ref()))
            .unwrap_or(&plan.pipeline.unverified);
        Self {
            id,
            name: name.to_owned(),
            stage: step.stage.clone(),
            step: step.clone(),
            tool: None,
            commands: Commands::of(step),
            context: project.as_ref().map_or(&plan.context, |project| &project.context).clone(),
            project,
            part_of: None,
            reads: Arc::default(),
            gate,
            selection: Selection::default(),
            timeout: None,
            locks: Vec::new(),
            category: step.category.or(stage.and_then(|stage| stage.category)),
            optional: policy.warns(&plan.context) && !plan.request.strict,
            absent: false,
            stands_in: name == super::check::SCRIPT || name == super::check::LOCK_FILE,
            left_out: false,
            origin: None,
            check: None,
            placement: None,
            in_job: None,
            guest: None,
            toolchain: Default::default(),
            reaches: None,
            extra: false,
            enforcement: Enforcement::Blocking,
            exit_decides: false,
            may_be_empty: false,
            supply: None,
            on_demand: false,
            needs: Vec::new(),
            after: Vec::new(),
            is_early: false,
            is_split: false,
        }
    }

    /// Whether a plan shows it. A tool that has nothing to do with the repository is never shown.
    pub fn is_listed(&self, verbose: bool) -> bool {
        if self.stands_in && matches!(self.gate, Gate::Skip(SkipKind::NotApplicable, _)) {
            return false;
        }
        !self.absent || verbose && self.tool.is_none() && !self.step.is_composed(None)
    }

    pub(super) fn new(
        loaded: &Loaded,
        plan: &Plan,
        name: &str,
        id: String,
        step: Arc<Step>,
        project: Option<Arc<Project>>,
    ) -> Result<Self, Diagnostics> {
        let mut unit =
            Self::idle(plan, name, id, &with_shared_env(&plan.pipeline, step), project, Gate::Open);
        unit.stands_in |= unit.project.is_none() && loaded.is_built_in(&["steps", name, "replaces"]);
        unit.resolve(loaded, plan)?;
        Ok(unit)
    }

    /// Works out what depends on its step and its context.
    pub(super) fn resolve(&mut self, loaded: &Loaded, plan: &Plan) -> Result<(), Diagnostics> {
        let (step, name) = (self.step.clone(), self.name.clone());
        self.reads = Arc::new(Reads::of(&step.sites()));
        if step.advisory {
            self.enforce(Enforcement::Advisory("the step is advisory"));
        }
        if self.project.as_ref().is_some_and(|project| project.fault.is_some()) {
            return Ok(());
        }
        let table = if self.in_job.is_some() { "jobs" } else { "steps" };
        let own = step.timeout.as_ref().map(|text| ([table, &name, "timeout"], text));
        let of_stage = || {
            let stage = step.stage.as_ref()?;
            Some((["stages", stage, "timeout"], plan.pipeline.stages[stage].timeout.as_ref()?))
        };
        if let Some((path, text)) = own.or_else(of_stage) {
            let time = expr::text(text, &self.context).map_err(|mistake| loaded.fault(&path, mistake))?;
            self.timeout =
                Some(parse_duration(&time).map_err(|mistake| loaded.fault(&path, mistake.to_string()))?);
        }
        let locks = expr::words(&step.lock, &self.context);
        self.locks = locks.map_err(|mistake| loaded.fault(&[table, &name, "lock"], mistake))?;
        self.locks.dedup();
        Ok(())
    }

    /// Makes it a use of a tool. A command that its step spells out wins over the tool's.
    pub(super) fn use_tool(&mut self, tool: &Arc<Tool>, commands: Commands) {
        let own = std::mem::take(&mut self.commands);
        let (run, rerun, fix) =
            (own.run.or(commands.run), own.rerun.or(commands.rerun), own.fix.or(commands.fix));
        self.commands = Commands { run, rerun, fix, ..commands };
        self.tool = Some(tool.clone());
        let of_step = self.step.sites().into_iter().map(|site| inspect::inspect(site.source, site.form));
        self.reads = Arc::new(of_step.chain(self.commands.all().flat_map(Command::uses)).collect());
    }

    /// Makes it block no more than this. A step that CI does not require only warns when it cannot run.
    pub fn enforce(&mut self, enforcement: Enforcement) {
        self.enforcement = self.enforcement.min(enforcement);
        self.optional |= self.enforcement != Enforcement::Blocking;
    }

    pub fn is_advisory(&self) -> bool {
        matches!(self.enforcement, Enforcement::Advisory(_))
    }

    pub fn blocks_only_new(&self) -> bool {
        matches!(self.enforcement, Enforcement::NewOnly(_))
    }

    /// Whether its command is confined to a sandbox.
    pub fn is_sandboxed(&self) -> bool {
        self.placement.is_some_and(|placement| placement.is_confined)
    }

    /// Whether it is a job's step that installs packages and checks nothing.
    pub fn only_installs(&self) -> bool {
        self.in_job.as_ref().is_some_and(|step| step.only_installs)
    }

    /// Whether later steps may need what it writes.
    pub fn is_build(&self) -> bool {
        self.category == Some(Category::Build) || self.step.first == Some(true)
    }

    /// Whether it is there to check something, so that doing nothing is no pass.
    pub fn needs_work(&self) -> bool {
        self.stage.is_some() && self.step.is_check() && !self.is_build()
    }

    pub fn call(&self) -> Option<&Call> {
        self.check.as_ref()?.call()
    }

    /// The name of the tool that it runs, else its own.
    pub fn tool_name(&self) -> &str {
        self.call().map_or(&self.name, |call| &call.tool)
    }

    /// PATH with its project's tools, its toolchain and its own pinned tool first, if that differs from gate's.
    pub fn path(&self, plan: &Plan, folder: &str) -> Option<OsString> {
        let mut path = match &self.project {
            Some(project) => project.path.clone(),
            None => super::projects::tool_path(&plan.pipeline, &plan.repo, folder, None),
        };
        if !self.toolchain.bins.is_empty() {
            let whole = path.or_else(|| std::env::var_os("PATH")).unwrap_or_default();
            let mut folders: Vec<_> = std::env::split_paths(&whole).collect();
            let own = folders.iter().take_while(|folder| folder.starts_with(&plan.repo.root)).count();
            folders.splice(own..own, self.toolchain.bins.iter().cloned());
            path = std::env::join_paths(folders).ok();
        }
        match &self.supply {
            Some(supply) => supply.onto(path),
            None => path,
        }
    }

    /// The folder of its project, else the root.
    pub fn folder(&self) -> &str {
        self.project.as_ref().map_or("", |project| &project.dir)
    }

    /// Its context, with the files in scope.
    pub fn context_with_files(&self) -> expr::Context {
        self.context.with(self.selection.names(self.folder())).sized_for(self.selection.files.len())
    }

    /// A result that says nothing yet.
    pub fn blank(&self) -> Outcome {
        let step = StepResult {
            id: self.id.clone(),
            name: self.name.clone(),
            stage: self.stage.clone(),
            project: self.project.as_ref().map(|project| paths::shown(&project.dir).to_owned()),
            origin: self.origin.clone(),
            extra: self.extra || self.step.suite,
            check: self.step.is_check(),
            optional: self.optional,
            left_out: self.left_out,
            whole: self.selection.whole,
            ..StepResult::default()
        };
        Outcome { step, ..Outcome::default() }
    }
}

/// The step with the variables of the pipeline and of its stage beneath its own.
pub(super) fn with_shared_env(pipeline: &Pipeline, step: Arc<Step>) -> Arc<Step> {
    let mut env = pipeline.env.clone();
    if let Some(stage) = &step.stage {
        env.extend(pipeline.stages[stage].env.clone());
    }
    if env.is_empty() {
        return step;
    }
    env.extend(step.env.clone());
    Arc::new(Step { env, ..(*step).clone() })
}

/// Adds a unit for the results that each step gives to another stage.
pub(super) fn add_parts(plan: &Plan, units: &mut Vec<Unit>) {
    let pipeline = &plan.pipeline;
    for index in 0..units.len() {
        let step = units[index].step.clone();
        let is_live = |stage: &&str| pipeline.stages.get(*stage).is_some_and(|stage| !stage.dropped);
        // A tool that runs has in its `parse` what it measures.
        let idle_tool = units[index].tool.clone().filter(|_| !units[index].gate.may_run());
        for stage in step.part_stages(idle_tool.as_deref()).into_iter().filter(is_live) {
            let whole = &units[index];
            let policy = pipeline.stages[stage].unverified.as_ref().unwrap_or(&pipeline.unverified);
            units.push(Unit {
                stage: Some(stage.to_owned()),
                part_of: Some(index),
                tool: whole.tool.clone(),
                category: pipeline.stages[stage].category,
                optional: policy.warns(&plan.context) && !plan.request.strict,
                absent: whole.absent,
                is_early: whole.in_job.is_some(),
                ..Unit::idle(
                    plan,
                    &whole.name,
                    format!("{}:{stage}", whole.id),
                    &step,
                    whole.project.clone(),
                    Gate::Open,
                )
            });
        }
    }
}
