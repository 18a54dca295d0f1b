//! The units of the checks that the repository declares.

use std::collections::HashSet;
use std::sync::Arc;

use super::maker::{Maker, id_in, usage};
use crate::expr::Escape;
use crate::expr::inspect::{Form, inspect};
use crate::pipeline::{Diagnostics, Many, Step, Tool};
use crate::plan::check::{Action, Check, LOCK_FILE, Owner, SCRIPT, Source, Whole, step_for, tool_for};
use crate::plan::command::Commands;
use crate::plan::compose::{self, Use};
use crate::plan::decision::Decision;
use crate::plan::labels::unique;
use crate::plan::templates::{as_shell, as_text};
use crate::plan::{Enforcement, Gate, Plan, Supply, Unit, kinds, locate, script_variables};
use crate::record::Category;
use crate::repo::paths;
use crate::shell::Word;
use crate::tools::COMMANDS;
use crate::tools::Call;

const LONGEST_LABEL: usize = 40;

/// A declared check as a step.
#[derive(Default)]
struct Composed {
    step: Step,
    tool: Option<(Arc<Tool>, Commands)>,
    supply: Option<Supply>,
    /// Whether gate chooses its files, so that it takes in no nested project.
    is_narrowed: bool,
}

/// What sets a check apart from the others of its name.
fn label(check: &Check, name: &str, taken: &mut HashSet<String>) -> String {
    let written = match &check.action {
        Action::Tool(call) if call.tool == name => "",
        Action::Tool(call) => &call.tool,
        Action::Whole(whole) => &whole.label,
        Action::LockFile(manager, ..) => manager,
    };
    let safe = |c: char| if c.is_alphanumeric() || "._/".contains(c) { c } else { '-' };
    unique(written.chars().map(safe).take(LONGEST_LABEL).collect(), taken)
}

impl<'a> Maker<'a> {
    /// The step that a check belongs to.
    pub(super) fn name_of(&self, check: &'a Check) -> &'a str {
        match (&check.owner, &check.action) {
            (_, Action::LockFile(..)) => LOCK_FILE,
            (Some(owner), Action::Tool(call)) if self.keeps_own_name(check, call, owner) => &call.tool,
            (Some(owner), _) => &owner.name,
            (None, Action::Tool(call)) => &call.tool,
            (None, Action::Whole(_)) => SCRIPT,
        }
    }

    /// Whether a script is nothing but a bare call of one of the tools that its step lists in `as_tool`.
    fn keeps_own_name(&self, check: &Check, call: &Call, owner: &Owner) -> bool {
        let is_sibling = |(other, decision): &(Check, Decision)| {
            other.index != check.index
                && matches!(decision, Decision::Run(_))
                && other
                    .owner
                    .as_ref()
                    .is_some_and(|its| its.name == owner.name && its.project.dir == owner.project.dir)
        };
        call.is_bare
            && call.wrap.is_none()
            && owner.step.as_tool.contains(&call.tool)
            && !self.decider.decided.iter().any(is_sibling)
    }

    /// The units of one name in one project. One has the plain id, and the others say after a colon what they are.
    pub(super) fn declared_units(&self, name: &str, group: &[&Check]) -> Result<Vec<Unit>, Diagnostics> {
        let pipeline = &self.plan.pipeline;
        let own_stage = pipeline.any_step(name).and_then(|step| step.stage.as_ref());
        let is_its_kind = |check: &&&Check| {
            let tool = check.tool().and_then(|tool| pipeline.any_step(tool));
            tool.is_some_and(|tool| tool.stage.as_ref() == own_stage)
        };
        let main = group.iter().find(is_its_kind).or(group.last()).filter(|_| name != SCRIPT);
        let mut labels = HashSet::from([Tool::COVERAGE.to_owned(), String::new()]);
        let mut units = Vec::new();
        for check in group {
            let is_main = main.is_some_and(|main| main.index == check.index);
            let mut id = id_in(name, check.folder());
            if !is_main {
                id += &format!(":{}", label(check, name, &mut labels));
            }
            let mut unit = self.declared_unit(name, id, check)?;
            unit.extra = !is_main;
            let is_allowed = check.call().is_some_and(Call::allows_no_tests);
            unit.may_be_empty = check.source.is_ci() && (group.len() > 1 || is_allowed);
            units.push(unit);
        }
        Ok(units)
    }

    fn declared_unit(&self, name: &str, id: String, check: &Check) -> Result<Unit, Diagnostics> {
        let owner = check.owner.as_ref().filter(|owner| owner.name == name);
        let Composed { mut step, tool, supply, is_narrowed } = match &check.action {
            Action::Tool(call) => self.called_tool(check, call, owner).unwrap_or_default(),
            Action::Whole(whole) => self.whole(check, whole, owner),
            Action::LockFile(manager, _, command) => self.lock_file(check, manager, command),
        };
        step.stage = check.stage.clone().or(step.stage);
        step.suite = check.is_suite;
        step.replaces = Many::default();
        // A tool that waits for the build may be called as a part of it.
        step.after.0.retain(|earlier| earlier != name);
        if let Source::Job { retries, .. } = check.source {
            step.retries = step.retries.max(retries);
        }
        if check.hook_filter().is_some() && matches!(check.action, Action::Whole(_)) {
            step.files = Many(vec!["**".into()]);
        }

        let mut unit = self.unit(name, id, step, check.project.as_ref())?;
        if let Some((tool, commands)) = tool {
            unit.use_tool(&tool, commands);
        }
        unit.origin = Some(check.place().origin.to_string());
        unit.check = Some(Arc::new(check.clone()));
        unit.supply = supply;
        // Nothing else checks the nested projects that one of CI's calls takes in.
        unit.reaches = (!is_narrowed || check.source.is_ci()).then(|| check.reaches.clone());
        unit.exit_decides = matches!(check.source, Source::Job { .. })
            && unit.category.unwrap_or_default() == Category::Lint
            || matches!((&check.source, &check.action), (Source::Hook { .. }, Action::Whole(_)));
        if let Decision::Run(enforcement) = self.decider.decided[check.index].1 {
            unit.enforce(enforcement);
        }
        self.set_on_demand(&mut unit);
        Ok(unit)
    }

    pub(super) fn set_on_demand(&self, unit: &mut Unit) {
        let is_unasked_build = unit.category == Some(Category::Build)
            && unit.enforcement != Enforcement::Blocking
            && self.plan.has_nothing_new();
        unit.on_demand = !self.plan.is_live(unit.stage.as_deref()) || is_unasked_build;
    }

    fn called_tool(&self, check: &Check, call: &Call, owner: Option<&Owner>) -> Option<Composed> {
        let (project, place) = (check.project.as_ref(), &call.place);
        let base = step_for(&self.plan.pipeline, &call.tool, check.project.as_deref())?;
        let tool = tool_for(&self.plan.pipeline, &call.tool, check.project.as_deref())?;
        let args = [&base.args[..], owner.map_or(&[], |owner| &owner.step.args)].concat();
        let base = Step { args, ..(**base).clone() };
        let supply = Supply::of(self.plan, &base, tool, project, &place.packages);
        let is_advice = matches!(check.source, Source::Job { enforcement: Enforcement::Advisory(_), .. });
        let usage = Use {
            call: Some(call),
            operands: &check.operands,
            measures: self.plan.measures_coverage() && !check.is_suite && !is_advice,
            ..usage(self.plan, &base, tool, project, &supply)
        };
        let reads_nested = |word: &String| inspect(word, Form::Template(Escape::None)).names("nested");
        let leaves_out_nested = !tool.leave_out.is_empty() || tool.whole.iter().flatten().any(reads_nested);
        let can_narrow = tool.is_given_files(&base) || !tool.related.is_empty() || leaves_out_nested;
        let is_narrowed = usage.is_plain() && can_narrow && !call.takes_files;

        let mut step = usage.compose();
        if !step.files.is_empty() {
            for word in &check.operands {
                let path = paths::join(&place.folder, &word.text);
                let inner = paths::within(check.folder(), &path)
                    .filter(|_| self.plan.repo.root.join(&path).is_file());
                step.files.0.extend(inner.map(kinds::exactly));
            }
        }
        if tool.walks_packages && self.leads_into_packages(check, call) {
            step.sandbox.get_or_insert(true);
        }
        step.widen.0.extend(self.included(tool, check.folder()));
        if let Some(owner) = owner {
            compose::under(&owner.step, &mut step);
        }
        if let Some((folder, script)) = place.scripts.first() {
            let mut projects = self.plan.projects.iter();
            let home = projects.find(|it| it.dir == *folder && it.manifest.scripts.contains_key(script));
            home.into_iter().for_each(|home| script_variables::add(&mut step, home, script));
        }
        Some(Composed {
            step,
            tool: Some((tool.clone(), usage.commands())),
            supply: Some(supply),
            is_narrowed,
        })
    }

    /// Whether a call takes in the project's whole folder, where the user's packages lie. In the sandbox they lie outside it.
    fn leads_into_packages(&self, check: &Check, call: &Call) -> bool {
        let Some(project) = &check.project else { return false };
        let folder = self.plan.repo.root.join(&call.place.folder);
        let has_packages = self.plan.pipeline.projects[&project.kind]
            .installed
            .iter()
            .any(|name| folder.join(name).is_dir());
        let names_folder = call.arguments.iter().any(|word| word.text.trim_end_matches('/') == ".");
        let names_nothing =
            !call.arguments.is_empty() && call.arguments.iter().all(Word::is_flag) && !call.takes_files;
        has_packages && (names_folder || names_nothing) && crate::process::can_confine()
    }

    /// It takes after the step that names its script, else after the step for any script.
    fn whole(&self, check: &Check, whole: &Whole, owner: Option<&Owner>) -> Composed {
        let pipeline = &self.plan.pipeline;
        let base = owner.map(|owner| &owner.step).or(pipeline.any_step(SCRIPT));
        let base = base.map(|step| (**step).clone()).unwrap_or_default();
        let mut step = compose::whole(&base, whole, check.project.as_deref(), pipeline);
        step.sandbox.get_or_insert(true);
        if owner.is_none() && self.plan.runs_tests(check.stage.as_deref()) {
            compose::expect_coverage(&mut step, self.plan);
        }
        if matches!(check.source, Source::Hook { .. }) {
            // Hooks may rewrite files, so they take turns.
            step.lock.0.push("hooks".into());
        }
        let fans_out =
            |one: &crate::tools::Mention| crate::tools::patterns::matches(&COMMANDS.fan_out, &one.words);
        let supply = self.supply_for(&whole.mentions, &whole.place.packages);
        Composed {
            step,
            tool: None,
            supply,
            is_narrowed: owner.is_some() && !whole.mentions.iter().any(fans_out),
        }
    }

    fn lock_file(&self, check: &Check, manager: &str, command: &str) -> Composed {
        let pipeline = &self.plan.pipeline;
        let lock = &COMMANDS.lock_files[manager];
        let folder = &check.place().folder;
        let below =
            |glob: &String| format!("/{}", paths::join(&globset::escape(folder), &format!("**/{glob}")));
        let mut step = Step {
            run: Some(as_shell(command)),
            dir: Some(as_text(folder)),
            files: Many(lock.manifests.iter().chain(&lock.locks).map(below).collect()),
            sandbox: Some(true),
            ..pipeline.any_step(LOCK_FILE).map(|step| (**step).clone()).unwrap_or_default()
        };
        step.env.extend(lock.env.clone());
        Composed { step, ..Composed::default() }
    }
}

/// The test runner that a step in the sandbox was seen to start, as a step of its own in the same sandbox. It serves
/// to run failed tests again and to measure coverage.
pub fn observed_unit(plan: &Plan, unit: &Unit, call: &Call, measures: bool) -> Option<Unit> {
    let kind = plan.pipeline.any_step(&call.tool)?.project.as_ref();
    let project = plan.projects.iter().rfind(|it| Some(&it.kind) == kind && it.holds(&call.place.folder));
    let base = step_for(&plan.pipeline, &call.tool, project.map(|project| &**project))?;
    let tool = tool_for(&plan.pipeline, &call.tool, project.map(|project| &**project))
        .filter(|_| base.run.is_none() && project.is_some())?;
    let operands = locate::operands(&plan.repo.root.join(&call.place.folder), &call.arguments);
    let usage = Use {
        call: Some(call),
        operands: &operands,
        measures,
        // The variables that it was seen with already lead to its environment.
        launcher: &[],
        ..usage(plan, base, tool, project, &Supply::default())
    };
    let step = Arc::new(Step { stage: unit.stage.clone(), cache: None, ..usage.compose() });
    let mut observed = Unit::idle(plan, &unit.name, unit.id.clone(), &step, project.cloned(), Gate::Open);
    (observed.timeout, observed.placement, observed.enforcement) =
        (unit.timeout, unit.placement, unit.enforcement);
    observed.use_tool(tool, usage.commands());
    Some(observed)
}
