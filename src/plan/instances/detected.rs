//! The units of steps that nothing calls: by a tool's configuration, a dependency or a stack's default.

use std::sync::Arc;

use super::maker::{BUILD, Made, Maker, NOT_IN_CI, OLD_AND_NOT_IN_CI, SUITES_ELSEWHERE, id_in};
use crate::declared::Leftover;
use crate::expr;
use crate::pipeline::{Condition, Diagnostics, Step, Tool};
use crate::plan::calls::{self, SCRIPT};
use crate::plan::compose::Use;
use crate::plan::evidence::{self, Evidence};
use crate::plan::kinds::Kinds;
use crate::plan::{Gate, Project, Supply, Unit};
use crate::record::SkipKind;

fn not_applicable(why: String) -> Gate {
    Gate::Skip(SkipKind::NotApplicable, why)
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
            if is_declared && (!self.loaded.locks.steps.contains_key(name) || step.tool.is_none()) {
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
                    ..Leftover::default()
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
        let is_usual_build = step.stage.as_deref() == Some(BUILD) && matches!(evidence, Evidence::Usual);
        let may_advise = self.may_be_spared(step) && !is_usual_build;
        let is_unseen_in_ci = self.declared.has_ci && !is_asked && !self.is_wanted(name, step);
        let is_left_out_of_ci = is_unseen_in_ci && self.declared.is_ci_known;
        let is_unasked = is_left_out_of_ci && may_advise;
        if is_unasked
            && (self.is_in_ci(name) && !matches!(evidence, Evidence::Usual)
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
            unit.advise(NOT_IN_CI);
        } else if is_unasked || is_left_out_of_ci && self.is_in_ci(name) {
            unit.excuses_old = Some(OLD_AND_NOT_IN_CI);
        } else if may_advise && is_unseen_in_ci && matches!(evidence, Evidence::Usual) {
            unit.excuses_old =
                Some("gate sees no call of it in the repository's CI, and the change did not bring this");
        }
        unit.origin = match evidence {
            Evidence::Configured(file) | Evidence::Hinted(Some(file)) => Some(file),
            _ => None,
        };
        Ok(Ok(unit))
    }
}
