//! The units of steps that nothing calls: the team's own, and tools that apply by their configuration, a dependency
//! or a stack's default.

use std::sync::Arc;

use super::Made;
use super::maker::{Maker, id_in, usage};
use crate::expr;
use crate::pipeline::{Condition, Diagnostics, MOST_STEPS, Step, Tool};
use crate::plan::check::{LOCK_FILE, SCRIPT, step_for, tool_for};
use crate::plan::compose::Use;
use crate::plan::decision::{Candidate, Decision, SkipReason};
use crate::plan::evidence::{self, Evidence};
use crate::plan::gather::Unrun;
use crate::plan::kinds::Kinds;
use crate::plan::unit::with_shared_env;
use crate::plan::{Gate, Project, Supply, Unit, matrix};
use crate::record::SkipKind;

/// The units of a step in one project, or why it has none.
enum Found {
    Units(Vec<Unit>),
    Nothing(Gate),
}

fn not_applicable(why: impl Into<String>) -> Found {
    Found::Nothing(Gate::Skip(SkipKind::NotApplicable, why.into()))
}

/// A step as it is for one project.
#[derive(Clone, Copy)]
struct Instance<'a> {
    name: &'a str,
    id: &'a str,
    step: &'a Arc<Step>,
    project: Option<&'a Arc<Project>>,
}

impl Maker<'_> {
    /// A step as it stands, in each project that it applies to. Where that is none, one unit says why.
    pub(super) fn detected_units(
        &self,
        name: &str,
        base: &Arc<Step>,
        start: usize,
        made: &mut Made,
    ) -> Result<(), Diagnostics> {
        let is_pattern =
            [SCRIPT, LOCK_FILE].contains(&name) && self.loaded.is_built_in(&["steps", name, "run"]);
        let projects: Vec<Option<&Arc<Project>>> = match &base.project {
            _ if is_pattern => Vec::new(),
            Some(kind) => {
                self.plan.projects.iter().filter(|project| project.kind == *kind).map(Some).collect()
            }
            None => vec![None],
        };
        let declared = made.units.len();
        let mut idle = None;
        for project in projects {
            let step = step_for(&self.plan.pipeline, name, project.map(|project| &**project)).unwrap_or(base);
            let tool = tool_for(&self.plan.pipeline, name, project.map(|project| &**project));
            let mut id = id_in(name, project.map_or("", |project| &project.dir));
            if made.units[start..declared].iter().any(|unit| unit.id == id) {
                if !self.loaded.locks.steps.contains_key(name) || tool.is_none() {
                    continue;
                }
                id += ":locked";
            }
            match self.instance_units(Instance { name, id: &id, step, project }, tool, made)? {
                Found::Units(units) => made.units.extend(units),
                Found::Nothing(why) if step.required.is_some() || !Arc::ptr_eq(step, base) => {
                    made.units.push(Unit::idle(self.plan, name, id, step, project.cloned(), why));
                }
                Found::Nothing(why) => _ = idle.get_or_insert((id, project, why)),
            }
        }
        if made.units.len() == start && self.plan.is_live(base.stage.as_deref()) {
            made.units.push(self.idle_unit(name, base, idle));
        }
        for unit in made.units[start..].iter_mut().filter(|unit| unit.check.is_none()) {
            self.set_on_demand(unit);
            unit.tool = unit.tool.take().or_else(|| self.plan.pipeline.tools.get(name).cloned());
        }
        Ok(())
    }

    /// The unit that stands for a step which applies nowhere.
    fn idle_unit(
        &self,
        name: &str,
        base: &Arc<Step>,
        first: Option<(String, Option<&Arc<Project>>, Gate)>,
    ) -> Unit {
        let Some((id, project, why)) = first else {
            let why = match &base.project {
                Some(kind) => {
                    format!(
                        "no {kind} project was found ({})",
                        self.plan.pipeline.projects[kind].marker.join(", ")
                    )
                }
                None => "the repository declares none".to_owned(),
            };
            let gate = Gate::Skip(SkipKind::NotApplicable, why);
            let mut unit = Unit::idle(self.plan, name, name.to_owned(), base, None, gate);
            unit.absent = true;
            unit.stands_in |= self.loaded.is_built_in(&["steps", name, "project"]);
            return unit;
        };
        let mut unit = Unit::idle(self.plan, name, id, base, project.cloned(), why);
        unit.absent = project.is_none() && !Condition::is_off(&base.when);
        unit
    }

    fn instance_units(
        &self,
        instance: Instance,
        tool: Option<&Arc<Tool>>,
        made: &mut Made,
    ) -> Result<Found, Diagnostics> {
        let Instance { name, id, step, project } = instance;
        if tool.is_none() && step.script.is_empty() {
            return self.own_units(instance).map(Found::Units);
        }
        if Condition::is_off(&step.when) {
            return Ok(Found::Nothing(Gate::Skip(SkipKind::Disabled, SkipReason::TurnedOff.to_string())));
        }
        if let Some(fault) = project.and_then(|project| project.fault.clone()) {
            // One step is enough to say it, and each stage has one.
            let unverified = Gate::Unverified(fault.clone());
            let is_said = made.units.iter().any(|unit| unit.stage == step.stage && unit.gate == unverified);
            if is_said || !self.plan.is_live(step.stage.as_deref()) {
                return Ok(not_applicable(fault));
            }
            let unit = Unit::idle(self.plan, name, id.to_owned(), step, project.cloned(), unverified);
            return Ok(Found::Units(vec![unit]));
        }
        match tool {
            Some(tool) => self.tool_units(instance, tool, made),
            None => self.script_units(instance),
        }
    }

    /// One unit for each entry of the step's matrix.
    fn own_units(&self, Instance { name, id, step, project }: Instance) -> Result<Vec<Unit>, Diagnostics> {
        let mut step = with_shared_env(&self.plan.pipeline, step.clone());
        if Kinds::are_named_in(&step.files) || Kinds::are_named_in(&step.widen) {
            step = Arc::new(
                self.with_kinds_resolved((*step).clone(), project.map_or("", |project| &project.dir)),
            );
        }
        let too_many = || {
            self.loaded
                .fault(&["steps", name, "matrix"], format!("it is over the limit of {MOST_STEPS} entries"))
        };
        let mut units = Vec::new();
        for entry in matrix::entries(&step.matrix).ok_or_else(too_many)? {
            let mut unit = Unit::idle(self.plan, name, entry.id(id), &step, project.cloned(), Gate::Open);
            unit.stands_in |= project.is_none() && self.loaded.is_built_in(&["steps", name, "replaces"]);
            unit.context = entry.enter(&unit.context);
            unit.resolve(self.loaded, self.plan)?;
            units.push(unit);
        }
        Ok(units)
    }

    /// A step with `script` has units of its own only where the team has given it a command.
    fn script_units(&self, instance: Instance) -> Result<Found, Diagnostics> {
        let Instance { name, step, project, .. } = instance;
        let is_its = |owner: &&crate::plan::check::Owner| {
            owner.name == name && project.is_some_and(|project| Arc::ptr_eq(project, &owner.project))
        };
        let owner = self.owners.iter().find(is_its);
        if !step.is_composed(None) && (step.when.is_some() || owner.is_some()) {
            let mut own = Step { script: Default::default(), ..(**step).clone() };
            if let Some(project) = project {
                own.widen.0.extend(self.plan.pipeline.projects[&project.kind].manifests.iter().cloned());
            }
            return self.own_units(Instance { step: &Arc::new(own), ..instance }).map(Found::Units);
        }
        let Some(owner) = owner else {
            return Ok(not_applicable(format!("there is no `{}` script", step.script[0])));
        };
        let script = (owner.project.dir.clone(), owner.script.clone());
        let mut decided = self.decider.decided.iter();
        Ok(not_applicable(match decided.rfind(|(check, _)| check.place().scripts.contains(&script)) {
            Some((_, Decision::Skip(reason))) => reason.to_string(),
            Some((_, Decision::LeftToCi(reason))) => reason.clone(),
            _ => format!("what the `{}` script starts runs under another name", owner.script),
        }))
    }

    fn tool_units(
        &self,
        instance: Instance,
        tool: &Arc<Tool>,
        made: &mut Made,
    ) -> Result<Found, Diagnostics> {
        let Instance { name, id, step, project } = instance;
        let folder = project.map_or("", |project| &project.dir);
        let context = project.map_or(&self.plan.context, |project| &project.context);
        let fault = |key: &str, mistake: String| self.loaded.fault(&["steps", name, "tool", key], mistake);
        let is_depended_on =
            evidence::supplier(tool, &self.plan.pipeline, project, &self.plan.projects).is_some();
        let evidence = evidence::of(tool, folder, is_depended_on, &self.configs, context)
            .map_err(|mistake| fault("default", mistake.into()))?;
        let origin = match &evidence {
            Evidence::Configured(file) | Evidence::Hinted(Some(file)) => Some(file.clone()),
            _ => None,
        };
        let candidate =
            Candidate::Detected { name, step, project: project.map(|it| &**it), evidence: &evidence };
        let decision = self.decider.decide(&candidate);
        let is_forced = step.when.is_some() || step.run.is_some() && !tool.inherit;
        if matches!(decision, Decision::Run(_) | Decision::LeftToCi(_))
            && !is_forced
            && !Condition::holds(&tool.only_if, true, context)
                .map_err(|mistake| fault("only_if", mistake.0))?
        {
            return Ok(not_applicable(format!("there is nothing here for {name} to check")));
        }
        let enforcement = match decision {
            Decision::Run(enforcement) => enforcement,
            Decision::Skip(reason) => return Ok(not_applicable(reason.to_string())),
            Decision::SameAs(other) => {
                let origin = &self.decider.decided[other].0.place().origin;
                return Ok(not_applicable(format!("it runs as {origin} declares")));
            }
            Decision::LeftToCi(reason) => {
                let origin = origin.unwrap_or_default();
                made.unrun.push(Unrun {
                    what: id.to_owned(),
                    origin,
                    reason: reason.clone(),
                    concerns: None,
                });
                return Ok(not_applicable(reason));
            }
        };

        let items = tool.each.as_ref().map(|each| expr::strings(&expr::compute(each, context)?)).transpose();
        let items = items.map_err(|mistake| fault("each", mistake.0))?.unwrap_or_default();
        let supply = Supply::of(self.plan, step, tool, project, &[]);
        let measures = self.plan.measures_coverage() && !step.suite;
        let usage = Use { items, measures, ..usage(self.plan, step, tool, project, &supply) };
        let mut composed = usage.compose();
        composed.widen.0.extend(self.included(tool, folder));
        let mut units = self.own_units(Instance { step: &Arc::new(composed), ..instance })?;
        for unit in &mut units {
            (unit.supply, unit.origin) = (Some(supply.clone()), origin.clone());
            unit.use_tool(tool, usage.commands());
            unit.enforce(enforcement);
        }
        Ok(Found::Units(units))
    }
}
