//! Tells each project how it is tested, for the steps that count untested lines and try mutants.

use indexmap::{IndexMap, IndexSet};

use super::check::Check;
use super::groups::JobStep;
use super::{Plan, Project, Unit};
use crate::repo::paths;
use crate::tools::Call;
use crate::{expr, text};

/// What this adds to `project`.
pub const FACTS: [&str; 7] =
    ["tested", "test_runner", "test_arguments", "test_command", "test_env", "test_setup", "test_sandbox"];

pub(super) fn describe(plan: &Plan) {
    let runs_tests = |unit: &&Unit| {
        plan.runs_tests(unit.stage.as_deref())
            && unit.gate.may_run()
            && unit.part_of.is_none()
            && !unit.step.suite
            && unit.step.is_check()
    };
    let testers: Vec<&Unit> = plan.units.iter().filter(runs_tests).collect();
    for project in &plan.projects {
        let is_own = |unit: &&&Unit| {
            unit.step.project.as_ref() == Some(&project.kind) && unit.folder() == project.dir && !unit.extra
        };
        let own = testers.iter().find(is_own);
        let around = testers.iter().find(|unit| takes_in(plan, unit, project));
        project.facts.add("tested", (own.is_some() || around.is_some()).into());
        let whole = around.filter(|unit| unit.project.is_none());
        let running = own.or(whole).map(|unit| Running::of(plan, unit, project)).unwrap_or_default();
        project.facts.add("test_runner", running.runner.into());
        project.facts.add("test_arguments", expr::value_of(&running.arguments));
        project.facts.add("test_command", running.command.into());
        project.facts.add("test_env", expr::value_of(&running.env));
        project.facts.add("test_setup", expr::value_of(&running.setup));
        project.facts.add("test_sandbox", own.or(whole).is_some_and(|unit| unit.is_sandboxed()).into());
    }
}

/// Whether a unit of another project, or of none, runs a project's tests.
fn takes_in(plan: &Plan, unit: &Unit, project: &Project) -> bool {
    match (&unit.project, &unit.reaches) {
        (None, _) => unit.is_sandboxed() && paths::overlap(&folder_of(plan, unit), &project.dir),
        (Some(outer), _) if outer.kind != project.kind => false,
        (Some(_), Some(reached)) => reached.contains(&project.dir),
        (Some(outer), None) => unit.step.adopts && outer.nested.contains(&project.dir),
    }
}

fn folder_of(plan: &Plan, unit: &Unit) -> String {
    plan.folder_of(&paths::join(unit.folder(), unit.step.dir.as_deref().unwrap_or_default()))
}

/// How a project's tests are started.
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
    fn of(plan: &Plan, unit: &Unit, project: &Project) -> Self {
        let mut earlier = IndexSet::new();
        add_preparing(plan, unit, &mut earlier);
        let declared = earlier.iter().filter_map(|index| plan.units[*index].check.as_ref());
        let setup = declared.map(|check| command_from(&project.dir, check)).collect();
        if let Some(step) = &unit.in_job {
            return Self::in_job(plan, step, project);
        }
        let Some(check) = &unit.check else {
            return Self { runner: unit.name.clone(), setup, ..Self::default() };
        };
        let command = command_from(&project.dir, check);
        let Some(call) = check.call().filter(|call| call.place.folder == project.dir) else {
            return Self { runner: "script".into(), command, setup, ..Self::default() };
        };
        let arguments = call.arguments.iter().filter(|word| !check.operands.contains(word));
        Self {
            runner: call.tool.clone(),
            arguments: arguments.map(|word| word.text.clone()).collect(),
            env: call.place.env.clone(),
            command,
            setup,
        }
    }

    /// A runner that a job's step names can be started by itself.
    fn in_job(plan: &Plan, step: &JobStep, project: &Project) -> Self {
        let is_runner = |call: &&Call| {
            let stage = plan.pipeline.any_step(&call.tool).and_then(|tool| tool.stage.as_deref());
            plan.runs_tests(stage) && call.place.folder == project.dir
        };
        let Some(call) = step.calls.iter().find(is_runner) else {
            return Self { runner: "script".into(), ..Self::default() };
        };
        let operands = super::locate::operands(&plan.repo.root.join(&project.dir), &call.arguments);
        let arguments =
            call.arguments.iter().filter(|word| !operands.contains(word)).map(|word| word.text.clone());
        Self {
            runner: call.tool.clone(),
            arguments: arguments.collect(),
            env: call.place.env.clone(),
            ..Self::default()
        }
    }
}

/// Adds the units whose files this one may read, each after those that prepare for it.
fn add_preparing(plan: &Plan, unit: &Unit, found: &mut IndexSet<usize>) {
    for index in unit.needs.iter().chain(&unit.after) {
        if found.insert(*index) {
            add_preparing(plan, &plan.units[*index], found);
            found.shift_remove(index);
            found.insert(*index);
        }
    }
}

fn command_from(folder: &str, check: &Check) -> String {
    let place = check.place();
    let mut command = format!(
        "cd {}; ",
        text::quote(&paths::argument(paths::shown(&paths::relative(folder, &place.folder))))
    );
    for (name, value) in &place.env {
        command += &format!("export {name}={}; ", text::quote(value));
    }
    command + &check.shown()
}
