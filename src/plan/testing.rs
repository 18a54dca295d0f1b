//! Tells each project how it is tested, for the steps that count untested lines and try mutants.

use indexmap::{IndexMap, IndexSet};

use super::instances::TESTS;
use super::{Plan, Unit};
use crate::declared::{Action, Check};
use crate::repo::paths;
use crate::{expr, text};

pub(super) fn describe(plan: &Plan) {
    let runs_tests = |unit: &&Unit| {
        unit.stage.as_deref() == Some(TESTS)
            && unit.gate.may_run()
            && unit.part_of.is_none()
            && !unit.step.suite
            && unit.step.is_check()
    };
    let testers: Vec<&Unit> =
        plan.units.iter().filter(runs_tests).filter(|unit| unit.project.is_some()).collect();
    for project in &plan.projects {
        let of_kind = || testers.iter().filter(|unit| unit.step.project.as_ref() == Some(&project.kind));
        let own = of_kind().find(|unit| unit.folder() == project.dir && !unit.extra);
        let takes_in = |unit: &&&Unit| match (&unit.reaches, &unit.project) {
            (Some(reached), _) => reached.contains(&project.dir),
            (None, outer) => {
                unit.step.adopts && outer.as_ref().is_some_and(|outer| outer.nested.contains(&project.dir))
            }
        };
        project.facts.add("tested", (own.is_some() || of_kind().any(|unit| takes_in(&unit))).into());
        let running = own.map(|unit| Running::of(plan, unit)).unwrap_or_default();
        project.facts.add("test_runner", running.runner.into());
        project.facts.add("test_arguments", expr::value_of(&running.arguments));
        project.facts.add("test_command", running.command.into());
        project.facts.add("test_env", expr::value_of(&running.env));
        project.facts.add("test_setup", expr::value_of(&running.setup));
    }
}

/// How a project's test runner is started without the rest of the script that calls it.
#[derive(Default)]
struct Running {
    /// The tool's name, or `script` for a command that gate cannot give files to.
    runner: String,
    /// The repository's arguments, less the files and folders.
    arguments: Vec<String>,
    /// As it is declared, for a shell in the project's folder.
    command: String,
    env: IndexMap<String, String>,
    /// The commands that prepare for it, in order.
    setup: Vec<String>,
}

impl Running {
    fn of(plan: &Plan, unit: &Unit) -> Self {
        let mut earlier = IndexSet::new();
        add_preparing(plan, unit, &mut earlier);
        let declared = earlier.iter().filter_map(|index| plan.units[*index].check.as_ref());
        let setup = declared.map(|check| command_from(unit.folder(), check)).collect();
        let Some(check) = &unit.check else {
            return Self { runner: unit.name.clone(), setup, ..Self::default() };
        };
        let command = command_from(unit.folder(), check);
        let call = match &check.action {
            Action::Tool(call) if check.frame.folder == unit.folder() => call,
            _ => return Self { runner: "script".into(), command, setup, ..Self::default() },
        };
        let arguments = call.arguments.iter().filter(|word| !unit.operands.contains(word));
        let known = check.frame.env.iter().filter(|(_, value)| !value.is_dynamic);
        Self {
            runner: call.tool.clone(),
            arguments: arguments.map(|word| word.text.clone()).collect(),
            env: known.map(|(name, value)| (name.clone(), value.text.clone())).collect(),
            command,
            setup,
        }
    }
}

/// Adds the units whose files this one may read, each after those that prepare for it.
fn add_preparing(plan: &Plan, unit: &Unit, found: &mut IndexSet<usize>) {
    let prepares = |index: &&usize| plan.units[**index].prepares(&plan.pipeline);
    for index in unit.needs.iter().chain(unit.after.iter().filter(prepares)) {
        if found.insert(*index) {
            add_preparing(plan, &plan.units[*index], found);
            found.shift_remove(index);
            found.insert(*index);
        }
    }
}

fn command_from(folder: &str, check: &Check) -> String {
    let variables: String =
        check.frame.env.iter().map(|(name, value)| format!("export {name}={}; ", value.source)).collect();
    let place = paths::relative(folder, &check.frame.folder);
    format!("cd {}; {variables}{}", text::quote(&paths::argument(paths::shown(&place))), check.shown())
}
