//! Tells each project how it is tested, for the steps that count untested lines and try mutants.

use super::instances::TESTS;
use super::{Plan, Unit};
use crate::declared::Action;
use crate::expr;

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
        // A runner can be started by itself only where nothing prepares for it.
        let (runner, arguments) = match own.map(|unit| (unit, unit.check.as_ref())) {
            None => ("", Vec::new()),
            Some((unit, None)) => (unit.name.as_str(), Vec::new()),
            Some((unit, Some(check))) => match &check.action {
                Action::Tool(call)
                    if unit.after.is_empty() && unit.needs.is_empty() && check.frame.env.is_empty() =>
                {
                    (call.tool.as_str(), call.arguments.iter().map(|word| word.text.clone()).collect())
                }
                _ => ("script", Vec::new()),
            },
        };
        project.facts.add("tested", (own.is_some() || of_kind().any(|unit| takes_in(&unit))).into());
        project.facts.add("test_runner", runner.into());
        project.facts.add("test_arguments", expr::value_of(&arguments));
    }
}
