//! Another release of a linter than CI's has other rules, so it judges only what a change brings.

use super::{Plan, Unit};
use crate::process::Launch;
use crate::{expr, text};

const OTHER_RELEASE: &str =
    "the repository names another release of the tool, and the change did not bring this";

/// `None` where that cannot be told.
fn is_other(plan: &Plan, unit: &Unit) -> Option<bool> {
    let named = unit.release.as_ref().filter(|_| unit.gate.may_run())?;
    let tool = plan.pipeline.any_step(unit.tool_name())?.tool.as_ref()?;
    let words = expr::words(&tool.version, &unit.context).ok()?;
    let launch =
        Launch { command: text::command_line(&words), dir: plan.repo.root.clone(), ..Launch::default() };
    let said = launch.output()?;
    let installed = text::re!(r"\d+(\.\d+)+").find(&said)?.as_str();
    Some(named.split('.').zip(installed.split('.')).any(|(named, installed)| named != installed))
}

pub(super) fn compare(plan: &mut Plan) {
    for index in 0..plan.units.len() {
        if is_other(plan, &plan.units[index]) == Some(true) {
            plan.units[index].excuses_old.get_or_insert(OTHER_RELEASE);
        }
    }
}
