//! The units of the checks that the repository declares.

use std::collections::HashSet;
use std::sync::Arc;

use super::maker::{Made, Maker, NOT_IN_CI, OLD_AND_NOT_IN_CI, SUITES_ELSEWHERE, id_in};
use crate::declared::{Action, Call, Leftover, Rank};
use crate::pipeline::{Condition, Diagnostics, Step, Tool};
use crate::plan::calls::{self, Assigned, Owner, SCRIPT};
use crate::plan::compose::{self, Use};
use crate::plan::{Project, Supply, Unit, kinds, script_variables};
use crate::record::ScopeKind;
use crate::repo::paths;
use crate::shell::Word;

const LONGEST_LABEL: usize = 40;

/// A declared check as a step.
#[derive(Default)]
struct Composed {
    step: Step,
    supply: Option<Supply>,
    /// Whether gate chooses its files, so that it takes in no nested project.
    is_narrowed: bool,
}

/// What sets a check apart from the others of its name, and is not taken.
fn label(one: &Assigned, name: &str, taken: &mut HashSet<String>) -> Option<String> {
    let written = match &one.check.action {
        Action::Tool(call) if call.tool == name => "",
        Action::Tool(call) => &call.tool,
        Action::Command { label, .. } => label,
    };
    let safe = |c: char| if c.is_alphanumeric() || "._/".contains(c) { c } else { '-' };
    let plain: String = written.chars().map(safe).take(LONGEST_LABEL).collect();
    let mut candidates = (1..).map(|number| match (number, plain.is_empty()) {
        (1, false) => plain.clone(),
        (_, false) => format!("{plain}-{number}"),
        (_, true) => (number + 1).to_string(),
    });
    candidates.find(|label| taken.insert(label.clone()))
}

impl<'a> Maker<'a> {
    /// The step that a check belongs to.
    pub(super) fn name_of(&self, one: &'a Assigned) -> &'a str {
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
    pub(super) fn declared_units(
        &self,
        name: &str,
        group: &[&Assigned],
        made: &mut Made,
    ) -> Result<(), Diagnostics> {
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
            let label = if is_main { None } else { label(one, name, &mut labels) };
            let id = id_in(name, one.folder()) + &label.map(|label| format!(":{label}")).unwrap_or_default();
            let mut unit = self.declared_unit(name, id, one, is_main, group.len())?;

            let leftover = |reason: String| Leftover {
                what: one.check.shown(),
                origin: one.check.frame.origin.to_string(),
                reason,
                ..Leftover::default()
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

    fn called_tool(&self, one: &Assigned, call: &Call, owner: Option<&Owner>) -> Option<Composed> {
        let (project, frame) = (one.project.as_ref(), &one.check.frame);
        let base = calls::step_for(&self.plan.pipeline, &call.tool, one.project.as_deref())?;
        let tool = base.tool.as_deref()?;
        let args = [&base.args[..], owner.map_or(&[], |owner| &owner.step.args)].concat();
        let base = Step { args, ..(**base).clone() };
        let supply = Supply::of(self.plan, &base, project, &frame.pins);
        let usage = Use {
            call: Some((call, frame)),
            operands: &one.operands,
            measures: self.measures() && !one.check.is_suite && !frame.may_fail,
            ..self.usage(&base, tool, project, Some(&supply))
        };
        let spares_nested =
            !tool.leave_out.is_empty() || tool.whole.iter().flatten().any(|word| word.contains("nested"));
        let can_narrow = tool.is_given_files(&base) || !tool.related.is_empty() || spares_nested;
        let is_narrowed = usage.is_plain() && can_narrow && frame.files.is_none();

        let mut step = usage.compose();
        if !step.files.is_empty() {
            let named = one.operands.iter().map(|word| paths::join(&frame.folder, &word.text));
            let files = named.filter(|path| self.plan.repo.root.join(path).is_file());
            step.files
                .0
                .extend(files.filter_map(|path| paths::within(one.folder(), &path).map(kinds::exactly)));
        }
        step.widen.0.extend(self.included(tool, one.folder()));
        if let Some(owner) = owner {
            compose::under(&owner.step, &mut step);
        }
        Some(Composed { step, supply: Some(supply), is_narrowed })
    }

    /// It takes after the step that names its script, else after one for such scripts in its kind of project.
    fn called_command(
        &self,
        one: &Assigned,
        words: &[Word],
        owner: Option<&Owner>,
        is_main: bool,
    ) -> Composed {
        let (pipeline, project) = (&self.plan.pipeline, one.project.as_deref());
        let is_like = |step: &&Arc<Step>| {
            !step.script.is_empty()
                && !step.suite
                && step.stage.as_ref() == Some(&one.check.stage)
                && step.project.as_ref() == project.map(|project| &project.kind)
        };
        let like = pipeline.all_steps().map(|(_, step)| step).find(is_like);
        let usual = pipeline.any_step(SCRIPT).map(|step| (**step).clone()).unwrap_or_default();
        let base = match (owner, like) {
            (Some(owner), _) if is_main => (*owner.step).clone(),
            (Some(owner), _) => Step {
                parse: usual.parse,
                requires: Default::default(),
                args: Vec::new(),
                ..(*owner.step).clone()
            },
            (None, Some(like)) => {
                Step { lock: like.lock.clone(), cache: like.cache.clone(), ordered: like.ordered, ..usual }
            }
            (None, None) => usual,
        };
        let mut step = compose::command(&base, words, project, &one.check.frame, pipeline);
        if matches!(one.check.action, Action::Command { is_setup: true, .. }) {
            step.check = Some(false);
        }
        let inner = one
            .check
            .covers
            .iter()
            .filter_map(|(tool, _)| pipeline.any_step(tool))
            .flat_map(|tool| tool.parse.iter());
        for spec in inner.filter(|spec| spec.file.is_none() && pipeline.formats.contains_key(&spec.format)) {
            if step.parse.iter().all(|known| known.format != spec.format) {
                step.parse.0.push(spec.clone());
            }
        }
        if one.check.stops_early {
            step.stops_early = Some(Condition::Fixed(true));
        }
        Composed { step, supply: None, is_narrowed: owner.is_some() }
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
        let Composed { mut step, supply, is_narrowed } = match &one.check.action {
            Action::Tool(call) => self.called_tool(one, call, owner).unwrap_or_default(),
            Action::Command { words, .. } => self.called_command(one, words, owner, is_main),
        };
        step.stage = match (owner, &one.check.action) {
            (Some(owner), Action::Command { .. }) => owner.step.stage.clone(),
            _ => Some(one.check.stage.clone())
                .filter(|stage| pipeline.stages.contains_key(stage))
                .or(step.stage),
        };
        step.suite =
            owner.map_or(one.check.is_suite, |owner| owner.step.suite || one.check.is_suite && step.suite);
        if let Some((folder, script)) = one.check.scripts.first() {
            let has_it = |project: &&Arc<Project>| {
                project.dir == *folder && project.manifest.scripts.contains_key(script)
            };
            let home = project.filter(has_it).or_else(|| self.plan.projects.iter().find(has_it));
            home.into_iter().for_each(|home| script_variables::add(&mut step, home, script));
        }
        step.replaces = Default::default();
        // A tool that waits for the build may be called as a part of it.
        step.after.0.retain(|earlier| earlier != name);
        // Of several runs of one runner, some may rightly find nothing, as `cargo test --doc` does.
        if among > 1 && owner.is_none() && frame.rank == Rank::Ci {
            step.allow_empty = Some(Condition::Fixed(true));
        }

        let mut unit = self.unit(name, id, step, project)?;
        unit.origin = Some(frame.origin.to_string());
        (unit.check, unit.place) = (Some(one.check.clone()), Some(one.index));
        (unit.extra, unit.supply) = (!is_main, supply);
        unit.operands.clone_from(&one.operands);
        unit.reaches = (!is_narrowed).then(|| one.reaches.clone());
        self.soften(&mut unit, one);
        Ok(unit)
    }

    /// It blocks no more than it would block the repository's own CI.
    fn soften(&self, unit: &mut Unit, one: &Assigned) {
        let frame = &one.check.frame;
        let only_fixes =
            matches!(&one.check.action, Action::Tool(call) if call.writes) && frame.rank == Rank::Task;
        let sees_old_files = frame.rank == Rank::Hook && self.plan.scope.kind == ScopeKind::Full;
        let is_unasked =
            self.declared.is_ci_known && frame.rank != Rank::Ci && !self.is_wanted(&unit.name, &unit.step);
        if frame.may_fail {
            unit.advise("the repository lets it fail");
        } else if frame.judges_new {
            unit.excuses_old = Some("the repository's CI judges only what a change brings");
        } else if is_unasked && (only_fixes || sees_old_files) {
            unit.advise(NOT_IN_CI);
        } else if is_unasked && frame.rank == Rank::Task && self.may_be_spared(&unit.step) {
            unit.excuses_old = Some(OLD_AND_NOT_IN_CI);
        }
        unit.release = frame.release.clone().filter(|_| !self.is_wanted(&unit.name, &unit.step));
    }
}
