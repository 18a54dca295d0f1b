//! Makes the units of a plan: one for each declared check, and one for each step in each project that it applies to.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use super::calls::{self, Assigned, Calls, Owner, SCRIPT};
use super::compose::{self, Use};
use super::evidence::{self, Evidence};
use super::kinds::{self, Kinds};
use super::supply::Supply;
use super::{Gate, Plan, Project, Unit};
use crate::declared::{Action, Declared, Leftover, Rank};
use crate::ecosystem::config::Configs;
use crate::expr;
use crate::pipeline::{Condition, Diagnostics, Loaded, MOST_STEPS, Step, Tool, step_name};
use crate::record::{ScopeKind, SkipKind};
use crate::repo::paths;
use crate::text;

pub const TESTS: &str = "tests";
pub const BUILD: &str = "build";
const SUITES_ELSEWHERE: &str = "it is an end-to-end suite, which runs in `release`";

pub struct Maker<'a> {
    pub loaded: &'a Loaded,
    pub plan: &'a Plan,
    pub declared: &'a Declared,
    pub calls: &'a Calls<'a>,
    pub owners: &'a [Owner],
    configs: Configs<'a>,
    kinds: Kinds<'a>,
    /// The steps that a file of the team's says something about.
    touched: HashSet<String>,
    /// By a project's folder, the declared checks that take it in.
    reaching: HashMap<&'a str, Vec<&'a Assigned<'a>>>,
}

#[derive(Default)]
pub struct Made {
    pub units: Vec<Unit>,
    pub left: Vec<Leftover>,
}

fn id_in(name: &str, folder: &str) -> String {
    if folder.is_empty() { name.to_owned() } else { format!("{name}[{folder}]") }
}

fn not_applicable(why: String) -> Gate {
    Gate::Skip(SkipKind::NotApplicable, why)
}

impl<'a> Maker<'a> {
    pub fn new(
        loaded: &'a Loaded,
        plan: &'a Plan,
        declared: &'a Declared,
        calls: &'a Calls<'a>,
        owners: &'a [Owner],
    ) -> Self {
        let mut reaching: HashMap<&str, Vec<&Assigned>> = HashMap::new();
        for one in &calls.assigned {
            let folders: BTreeSet<&str> = one
                .tools()
                .map(|(_, folder)| folder)
                .chain([one.folder()])
                .chain(one.reaches.iter().map(String::as_str))
                .collect();
            folders.into_iter().for_each(|folder| reaching.entry(folder).or_default().push(one));
        }
        let (configs, kinds) = (Configs::new(&plan.repo), Kinds::new(&plan.pipeline, &plan.repo));
        Self {
            loaded,
            plan,
            declared,
            calls,
            owners,
            configs,
            kinds,
            touched: loaded.touched_steps(),
            reaching,
        }
    }

    fn is_on(&self, var: &str) -> bool {
        self.plan.vars.get(var).is_some_and(|value| *value == true)
    }

    fn measures(&self) -> bool {
        self.is_on(Tool::COVERAGE) && self.plan.pipeline.live_stages().any(|(name, _)| name == Tool::COVERAGE)
    }

    fn is_dropped(&self, stage: Option<&String>) -> bool {
        stage.and_then(|stage| self.plan.pipeline.stages.get(stage)).is_some_and(|stage| stage.dropped)
    }

    /// Whether the team has asked for a step, so that no declaration can weaken it.
    fn is_wanted(&self, name: &str, step: &Step) -> bool {
        self.touched.contains(name) || self.is_locked(name, step)
    }

    fn is_locked(&self, name: &str, step: &Step) -> bool {
        let locks = &self.loaded.locks;
        locks.steps.contains_key(name)
            || step.stage.as_ref().is_some_and(|stage| locks.stages.contains_key(stage))
    }

    pub fn all(&self) -> Result<Made, Diagnostics> {
        let mut made = Made::default();
        let mut by_name: HashMap<&str, Vec<&Assigned>> = HashMap::new();
        self.calls.assigned.iter().for_each(|one| by_name.entry(self.name_of(one)).or_default().push(one));
        for (name, step) in self.plan.pipeline.all_steps() {
            let start = made.units.len();
            let mut own = by_name.remove(name.as_str()).unwrap_or_default();
            own.sort_by_key(|one| one.folder());
            for group in own.chunk_by(|one, other| one.folder() == other.folder()) {
                self.declared_units(name, group, &mut made)?;
            }
            // A build that the pipeline leaves out may still be needed first.
            if !self.is_dropped(step.stage.as_ref()) || step.stage.as_deref() == Some(BUILD) {
                self.detected_units(name, step, start, &mut made)?;
            }
            made.units[start..].sort_by(|one, other| one.folder().cmp(other.folder()));
            if made.units.len() > MOST_STEPS {
                let message =
                    format!("with one for each project, the run is over the limit of {MOST_STEPS} steps");
                return Err(self.loaded.fault(&["steps", name], message).into());
            }
        }
        self.unmatched_override()?;
        Ok(made)
    }

    fn name_of(&self, one: &'a Assigned) -> &'a str {
        let is_alone = |owner: &Owner| {
            let mut others = self.reaching[one.folder()].iter().filter(|other| other.index != one.index);
            !others.any(|other| {
                other
                    .owner
                    .as_ref()
                    .is_some_and(|its| its.name == owner.name && its.project.dir == owner.project.dir)
            })
        };
        match (&one.owner, &one.check.action) {
            (Some(owner), Action::Tool(call))
                if call.is_bare
                    && call.wrap.is_none()
                    && owner.step.as_tool.contains(&call.tool)
                    && is_alone(owner) =>
            {
                &call.tool
            }
            (Some(owner), _) => &owner.name,
            (None, Action::Tool(call)) => &call.tool,
            (None, Action::Command { .. }) => SCRIPT,
        }
    }

    /// The units of one name in one project. One has the plain id, and the others say after a colon what they are.
    fn declared_units(&self, name: &str, group: &[&Assigned], made: &mut Made) -> Result<(), Diagnostics> {
        let pipeline = &self.plan.pipeline;
        let own_stage = pipeline.any_step(name).and_then(|step| step.stage.as_ref());
        let is_its_kind = |one: &&&Assigned| {
            one.tool().is_some_and(|tool| {
                pipeline.any_step(tool).is_some_and(|step| step.stage.as_ref() == own_stage)
            })
        };
        let is_no_setup =
            |one: &&&Assigned| !matches!(one.check.action, Action::Command { is_setup: true, .. });
        let main = group
            .iter()
            .find(is_its_kind)
            .or_else(|| group.iter().rfind(is_no_setup))
            .filter(|_| name != SCRIPT);
        let mut labels: HashSet<String> = HashSet::from([Tool::COVERAGE.to_owned()]);
        for one in group {
            let is_main = main.is_some_and(|main| main.index == one.index);
            let written = match &one.check.action {
                Action::Tool(call) if call.tool == name => "",
                Action::Tool(call) => &call.tool,
                Action::Command { label, .. } => label,
            };
            let plain: String = written
                .chars()
                .map(|c| if c.is_alphanumeric() || "._/".contains(c) { c } else { '-' })
                .take(40)
                .collect();
            let mut candidates = (1..).map(|number| match (number, plain.is_empty()) {
                (1, false) => plain.clone(),
                (_, false) => format!("{plain}-{number}"),
                (_, true) => (number + 1).to_string(),
            });
            let label = if is_main { None } else { candidates.find(|label| labels.insert(label.clone())) };
            let id = id_in(name, one.folder()) + &label.map(|label| format!(":{label}")).unwrap_or_default();
            let mut unit = self.declared_unit(name, id, one, is_main, group.len())?;

            let leftover = |reason: String| Leftover {
                what: one.check.shown(),
                origin: one.check.frame.origin.to_string(),
                reason,
                tool: None,
            };
            if unit.step.suite && !self.is_on("all_suites") {
                made.left.extend(
                    (!self.is_dropped(unit.stage.as_ref())).then(|| leftover(SUITES_ELSEWHERE.into())),
                );
                continue;
            }
            if self.is_dropped(unit.stage.as_ref()) {
                let stage = unit.stage.clone().unwrap_or_default();
                let reason = format!("this pipeline leaves out the stage `{stage}`");
                unit.spare = Some((one.check.frame.rank == Rank::Ci).then(|| leftover(reason)));
            }
            made.units.push(unit);
        }
        Ok(())
    }

    fn declared_unit(
        &self,
        name: &str,
        id: String,
        one: &Assigned,
        is_main: bool,
        among: usize,
    ) -> Result<Unit, Diagnostics> {
        let (pipeline, project, frame) = (&self.plan.pipeline, one.project.as_ref(), &one.check.frame);
        let owner = one.owner.as_ref().filter(|owner| owner.name == name);
        let (mut step, mut supply, mut reaches) = (Step::default(), None, Some(one.reaches.clone()));
        match &one.check.action {
            Action::Tool(call) => {
                let base = calls::step_for(pipeline, &call.tool, project.map(|project| &**project));
                if let Some((base, tool)) = base.and_then(|base| Some((base, base.tool.as_deref()?))) {
                    let args = [&base.args[..], owner.map_or(&[], |owner| &owner.step.args)].concat();
                    let base = Step { args, ..(**base).clone() };
                    supply = Some(Supply::of(self.plan, &base, project, &frame.pins));
                    let measures = self.measures() && !one.check.is_suite && !frame.may_fail;
                    let usage = Use {
                        call: Some((call, frame)),
                        operands: &one.operands,
                        measures,
                        ..self.usage(&base, tool, project, supply.as_ref())
                    };
                    let narrows = usage.is_plain()
                        && (tool.is_given_files(&base)
                            || !tool.related.is_empty()
                            || !tool.leave_out.is_empty());
                    reaches = reaches.filter(|_| !narrows || frame.files.is_some());
                    step = usage.compose();
                    let named = one.operands.iter().map(|word| paths::join(&frame.folder, &word.text));
                    let named = named
                        .filter(|path| self.plan.repo.root.join(path).is_file() && !step.files.is_empty())
                        .collect::<Vec<_>>();
                    step.files.0.extend(
                        named.iter().filter_map(|path| paths::within(one.folder(), path)).map(kinds::exactly),
                    );
                    step.widen.0.extend(self.included(tool, one.folder()));
                    owner.into_iter().for_each(|owner| compose::under(&owner.step, &mut step));
                }
            }
            Action::Command { words, is_setup, .. } => {
                let is_like = |step: &&Arc<Step>| {
                    !step.script.is_empty()
                        && !step.suite
                        && step.stage.as_ref() == Some(&one.check.stage)
                        && step.project.as_ref() == project.map(|project| &project.kind)
                };
                let like = pipeline.all_steps().map(|(_, step)| step).find(is_like);
                let usual = pipeline.any_step(SCRIPT).cloned().unwrap_or_default();
                let base = match (owner, like) {
                    (Some(owner), _) if is_main => (*owner.step).clone(),
                    (Some(owner), _) => Step {
                        parse: usual.parse.clone(),
                        requires: Default::default(),
                        args: Vec::new(),
                        ..(*owner.step).clone()
                    },
                    (None, Some(like)) => Step {
                        lock: like.lock.clone(),
                        cache: like.cache.clone(),
                        ordered: like.ordered,
                        ..(*usual).clone()
                    },
                    (None, None) => (*usual).clone(),
                };
                step = compose::command(&base, words, project.map(|project| &**project), frame, pipeline);
                step.check = if *is_setup { Some(false) } else { step.check };
                step.stops_early = Some(Condition::Fixed(one.check.stops_early))
                    .filter(|_| one.check.stops_early)
                    .or(step.stops_early);
                reaches = reaches.filter(|_| owner.is_none());
            }
        }
        step.stage = match (owner, &one.check.action) {
            (Some(owner), Action::Command { .. }) => owner.step.stage.clone(),
            _ => Some(one.check.stage.clone())
                .filter(|stage| pipeline.stages.contains_key(stage))
                .or(step.stage),
        };
        step.suite =
            owner.map_or(one.check.is_suite, |owner| owner.step.suite || one.check.is_suite && step.suite);
        step.replaces = Default::default();
        // Of several runs of one runner, some may rightly find nothing, as `cargo test --doc` does.
        if among > 1 && owner.is_none() && frame.rank == Rank::Ci {
            step.allow_empty = Some(Condition::Fixed(true));
        }

        let mut unit = self.unit(name, id, step, project)?;
        unit.origin = Some(frame.origin.to_string());
        (unit.check, unit.extra, unit.supply, unit.reaches) =
            (Some(one.check.clone()), !is_main, supply, reaches);
        unit.place = Some(one.index);
        unit.operands.clone_from(&one.operands);
        let only_fixes =
            matches!(&one.check.action, Action::Tool(call) if call.writes) && frame.rank == Rank::Task;
        let sees_old_files = frame.rank == Rank::Hook && self.plan.scope.kind == ScopeKind::Full;
        if frame.may_fail {
            unit.advise("the repository lets it fail");
        } else if frame.judges_new {
            unit.excuses_old = Some("the repository's CI judges only what a change brings");
        } else if self.declared.is_ci_known
            && (only_fixes || sees_old_files)
            && !self.is_wanted(name, &unit.step)
        {
            unit.advise("the repository's CI does not run it");
        }
        Ok(unit)
    }

    fn usage<'u>(
        &'u self,
        step: &'u Step,
        tool: &'u Tool,
        project: Option<&'u Arc<Project>>,
        supply: Option<&Supply>,
    ) -> Use<'u> {
        let pipeline = &self.plan.pipeline;
        let own = project.filter(|_| step.project.is_some());
        let supplier = own.or_else(|| evidence::supplier(tool, pipeline, None, &self.plan.projects));
        Use {
            pipeline,
            step,
            tool,
            project: project.map(|project| &**project),
            call: None,
            operands: &[],
            items: Vec::new(),
            measures: self.measures(),
            launcher: supplier.map_or(&[], |project| &project.manifest.launcher),
            install: supply.and_then(Supply::hint).or(tool.install.clone()),
        }
    }

    /// Globs for the files that a tool's configuration takes in. They matter only where the scope is narrow.
    fn included(&self, tool: &Tool, folder: &str) -> Vec<String> {
        let entries = if self.plan.scope.kind == ScopeKind::Full { &[] } else { &tool.config[..] };
        let included = self.configs.included(folder, entries);
        included
            .iter()
            .map(|file| {
                paths::within(folder, file).map_or_else(|| paths::name(file).to_owned(), kinds::exactly)
            })
            .collect()
    }

    fn unit(
        &self,
        name: &str,
        id: String,
        mut step: Step,
        project: Option<&Arc<Project>>,
    ) -> Result<Unit, Diagnostics> {
        let folder = project.map_or("", |project| &project.dir);
        (step.files, step.widen) =
            (self.kinds.resolved(&step.files, folder), self.kinds.resolved(&step.widen, folder));
        Unit::new(self.loaded, self.plan, name, id, Arc::new(step), project.cloned())
    }

    /// A step as it stands, in each project that it applies to. Where that is none, one unit says why.
    fn detected_units(
        &self,
        name: &str,
        base: &Arc<Step>,
        start: usize,
        made: &mut Made,
    ) -> Result<(), Diagnostics> {
        let pipeline = &self.plan.pipeline;
        let projects: Vec<Option<&Arc<Project>>> = match &base.project {
            Some(kind) => {
                self.plan.projects.iter().filter(|project| project.kind == *kind).map(Some).collect()
            }
            None => vec![None],
        };
        let mut idle = None;
        for project in projects
            .iter()
            .copied()
            .filter(|_| name != SCRIPT || !self.loaded.is_built_in(&["steps", name, "run"]))
        {
            let step = calls::step_for(pipeline, name, project.map(|project| &**project)).unwrap_or(base);
            let folder = project.map_or("", |project| &project.dir);
            let mut id = id_in(name, folder);
            let is_declared = made.units[start..].iter().any(|unit| unit.id == id);
            if is_declared && !self.loaded.locks.steps.contains_key(name)
                || is_declared && step.tool.is_none()
            {
                continue;
            }
            id += if is_declared { ":locked" } else { "" };
            match self.detected_unit(name, id.clone(), step, project, made)? {
                Ok(unit) => made.units.push(unit),
                Err(why) if step.required.is_some() || !Arc::ptr_eq(step, base) => {
                    made.units.push(Unit::idle(self.plan, name, id, step, project.cloned(), why));
                }
                Err(why) => _ = idle.get_or_insert((id, project, why)),
            }
        }
        if made.units.len() == start && !self.is_dropped(base.stage.as_ref()) {
            let (id, project, why) = idle.unwrap_or_else(|| {
                let missing = base.project.as_ref().map(|kind| {
                    format!("no {kind} project was found ({})", pipeline.projects[kind].marker.join(", "))
                });
                (
                    name.to_owned(),
                    None,
                    not_applicable(
                        missing.unwrap_or_else(|| "the repository declares no other script".into()),
                    ),
                )
            });
            let mut unit = Unit::idle(self.plan, name, id, base, project.cloned(), why);
            unit.absent = project.is_none() && !Condition::is_off(&base.when) || projects.is_empty();
            unit.stands_in |= unit.absent && self.loaded.is_built_in(&["steps", name, "project"]);
            made.units.push(unit);
        }
        for unit in made.units[start..]
            .iter_mut()
            .filter(|unit| unit.check.is_none() && self.is_dropped(unit.stage.as_ref()))
        {
            unit.spare = Some(None);
        }
        Ok(())
    }

    /// The unit, or why the step does not apply.
    fn detected_unit(
        &self,
        name: &str,
        id: String,
        step: &Arc<Step>,
        project: Option<&Arc<Project>>,
        made: &mut Made,
    ) -> Result<Result<Unit, Gate>, Diagnostics> {
        if step.tool.is_none() && step.script.is_empty() {
            let is_plain = !Kinds::are_named_in(&step.files) && !Kinds::are_named_in(&step.widen);
            return match is_plain {
                true => Unit::new(self.loaded, self.plan, name, id, step.clone(), project.cloned()).map(Ok),
                false => self.unit(name, id, (**step).clone(), project).map(Ok),
            };
        }
        if Condition::is_off(&step.when) {
            return Ok(Err(Gate::Skip(SkipKind::Disabled, "it is turned off".into())));
        }
        if let Some(fault) = project.and_then(|project| project.fault.clone()) {
            // One step is enough to say it, and each stage has one.
            let is_said = made
                .units
                .iter()
                .any(|unit| unit.stage == step.stage && unit.gate == Gate::Doubt(fault.clone()));
            return Ok(match is_said || self.is_dropped(step.stage.as_ref()) {
                true => Err(not_applicable(fault)),
                false => Ok(Unit::idle(self.plan, name, id, step, project.cloned(), Gate::Doubt(fault))),
            });
        }
        let found = match &step.tool {
            Some(tool) => self.tool_unit(name, id, step, tool, project)?,
            None => self.script_unit(name, id, step, project)?,
        };
        match found {
            Ok(unit) if step.suite && !self.is_on("all_suites") => {
                let what = id_in(name, unit.folder());
                made.left.push(Leftover {
                    what,
                    origin: unit.origin.unwrap_or_default(),
                    reason: SUITES_ELSEWHERE.into(),
                    tool: None,
                });
                Ok(Err(not_applicable(SUITES_ELSEWHERE.into())))
            }
            found => Ok(found.map_err(not_applicable)),
        }
    }

    /// A step with `script` has units of its own only where the team has given it a command.
    fn script_unit(
        &self,
        name: &str,
        id: String,
        step: &Step,
        project: Option<&Arc<Project>>,
    ) -> Result<Result<Unit, String>, Diagnostics> {
        let owner = self.owners.iter().find(|owner| {
            owner.name == name && project.is_some_and(|project| Arc::ptr_eq(project, &owner.project))
        });
        let only_fans_out = owner.is_some_and(|owner| {
            self.declared.fan_outs.contains(&(owner.project.dir.clone(), owner.script.clone()))
        });
        match owner {
            _ if !step.is_composed() && (step.when.is_some() || owner.is_some() && !only_fans_out) => {
                let mut own = Step { script: Default::default(), ..step.clone() };
                own.widen.0.extend(project.into_iter().flat_map(|project| {
                    self.plan.pipeline.projects[&project.kind].manifests.iter().cloned()
                }));
                self.unit(name, id, own, project).map(Ok)
            }
            Some(owner) if only_fans_out => {
                Ok(Err(format!("the `{}` script only starts those of other projects", owner.script)))
            }
            Some(owner) => {
                Ok(Err(format!("what the `{}` script starts runs under its own name", owner.script)))
            }
            None => Ok(Err(format!("there is no `{}` script", step.script[0]))),
        }
    }

    /// Why what the repository declares takes the place of a tool in a project, if it does.
    fn displaced(&self, name: &str, step: &Step, project: Option<&Arc<Project>>) -> Option<String> {
        let folder = project.map_or("", |project| &project.dir);
        let is_kin = |one: &Assigned| {
            one.project.as_ref().is_none_or(|its| project.is_none_or(|project| its.kind == project.kind))
        };
        let is_here = |one: &&&Assigned| one.folder() == folder && is_kin(one);
        let around = self.reaching.get(folder).map_or(&[][..], Vec::as_slice);
        let all = if project.is_none() { self.calls.assigned.iter().collect() } else { around.to_vec() };
        let runs_it = |one: &&&Assigned| {
            let is_narrowed =
                one.folder() != folder && one.owner.is_some() && step.stage.as_deref() == Some(TESTS);
            one.tools().any(|(tool, _)| tool == name) && (!one.check.is_suite || step.suite) && !is_narrowed
        };
        if let Some(one) = all.iter().find(runs_it) {
            return Some(format!("it runs as {} declares", one.check.frame.origin));
        }
        if self.calls.asked.contains(name) || step.suite {
            return None;
        }
        let replaces = |one: &&&Assigned| {
            let of_tool = one.tool().and_then(|tool| self.plan.pipeline.any_step(tool));
            let of_script = one.owner.as_ref().map(|owner| &owner.step).filter(|_| one.tool().is_none());
            let runs_tests = step.stage.as_deref() == Some(TESTS)
                && !one.check.is_suite
                && !one.check.frame.may_fail
                && one
                    .tool()
                    .map_or(one.check.stage == TESTS, |_| of_tool.is_some_and(|its| its.stage == step.stage))
                && (one.owner.is_some()
                    || one.tool().is_some()
                    || one.check.frame.rank == Rank::Ci && self.declared.is_ci_known);
            runs_tests
                || of_tool.or(of_script).is_some_and(|its| its.replaces.iter().any(|other| other == name))
        };
        if let Some(one) = around.iter().filter(is_here).find(replaces) {
            return Some(format!("`{}` runs in its place", text::clip(&one.check.shown(), 60)));
        }
        let fans_out = |owner: &&Owner| {
            owner.project.dir == folder
                && owner.step.stage == step.stage
                && self.declared.fan_outs.contains(&(folder.to_owned(), owner.script.clone()))
        };
        let fanning = self.owners.iter().find(fans_out).filter(|_| step.stage.as_deref() == Some(TESTS));
        fanning.map(|owner| format!("the `{}` script only starts those of other projects", owner.script))
    }

    fn tool_unit(
        &self,
        name: &str,
        id: String,
        step: &Step,
        tool: &Tool,
        project: Option<&Arc<Project>>,
    ) -> Result<Result<Unit, String>, Diagnostics> {
        let (pipeline, folder) = (&self.plan.pipeline, project.map_or("", |project| &project.dir));
        let context = project.map_or(&self.plan.context, |project| &project.context);
        let fault = |key: &str, mistake: String| self.loaded.fault(&["steps", name, "tool", key], mistake);
        let is_forced = step.when.is_some() || step.run.is_some() && !tool.inherit;
        if let Some(why) = self
            .displaced(name, step, project)
            .filter(|_| !self.loaded.locks.steps.contains_key(name) && (step.run.is_none() || tool.inherit))
        {
            return Ok(Err(why));
        }
        let is_depended_on = evidence::supplier(tool, pipeline, project, &self.plan.projects).is_some();
        let evidence = evidence::of(tool, folder, is_depended_on, &self.configs, context)
            .map_err(|mistake| fault("default", mistake))?;
        let is_outermost = project.is_none_or(|project| {
            !self
                .plan
                .projects
                .iter()
                .any(|other| other.nested.contains(&project.dir) && other.kind == project.kind)
        });
        // A tool that has no arguments of its own is nothing without the repository's.
        let can_run_alone = !Condition::is_off(&tool.default)
            || !tool.config.is_empty()
            || !tool.package.is_empty()
            || tool.is_given_files(step);
        let is_asked = self.calls.asked.contains(name);
        if matches!(evidence, Evidence::Nothing) && !is_forced && !(is_asked && is_outermost && can_run_alone)
        {
            return Ok(Err(format!("{name} is not configured")));
        }
        if !is_forced
            && !Condition::holds(&tool.only_if, true, context)
                .map_err(|mistake| fault("only_if", mistake.0))?
        {
            return Ok(Err(format!("there is nothing here for {name} to check")));
        }
        let may_advise = pipeline.declared.advising.iter().any(|stage| step.stage.as_ref() == Some(stage))
            || step.stage.as_deref() == Some(BUILD) && !matches!(evidence, Evidence::Usual);
        let is_unasked = self.declared.is_ci_known && !is_asked && !self.is_wanted(name, step) && may_advise;
        let does_its_work = |tool: &str| {
            tool == name
                || pipeline.any_step(tool).is_some_and(|other| other.replaces.iter().any(|one| one == name))
        };
        let mut in_ci = self.calls.assigned.iter().filter(|one| one.check.frame.rank == Rank::Ci);
        let is_run_elsewhere = in_ci.any(|one| one.tools().any(|(tool, _)| does_its_work(tool)));
        if is_unasked
            && (is_run_elsewhere && !matches!(evidence, Evidence::Usual)
                || matches!(evidence, Evidence::Hinted(_)))
        {
            return Ok(Err(format!("the repository's CI does not run {name} here")));
        }

        let items = tool.each.as_ref().map(|each| expr::strings(&expr::compute(each, context)?)).transpose();
        let items = items.map_err(|mistake| fault("each", mistake.0))?.unwrap_or_default();
        let supply = Supply::of(self.plan, step, project, &[]);
        let mut composed = Use {
            items,
            measures: self.measures() && !step.suite,
            ..self.usage(step, tool, project, Some(&supply))
        }
        .compose();
        composed.widen.0.extend(self.included(tool, folder));
        let mut unit = self.unit(name, id, composed, project)?;
        unit.supply = Some(supply);
        if is_unasked && matches!(evidence, Evidence::Usual) {
            unit.advise("the repository's CI does not run it");
        } else if is_unasked {
            unit.excuses_old = Some("the repository's CI does not run it, and the change did not bring this");
        }
        unit.origin = match evidence {
            Evidence::Configured(file) | Evidence::Hinted(Some(file)) => Some(file),
            _ => None,
        };
        Ok(Ok(unit))
    }

    /// An override for a project that is not there would change nothing, in silence.
    fn unmatched_override(&self) -> Result<(), Diagnostics> {
        for (key, step) in self.plan.pipeline.steps.iter().filter(|(key, _)| key.contains('[')) {
            let projects =
                self.plan.projects.iter().filter(|project| step.project.as_ref() == Some(&project.kind));
            let ids: Vec<String> = projects
                .map(|project| format!("{}[{}]", step_name(key), paths::shown(&project.dir)))
                .collect();
            if !ids.contains(key) {
                let fault = self.loaded.fault(&["steps", key], format!("there is no project for `{key}`"));
                return Err(fault.help(text::suggest(key, ids)).into());
            }
        }
        Ok(())
    }
}
