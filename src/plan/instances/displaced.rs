//! Whether what the repository declares takes the place of a tool that would apply by itself.

use std::sync::Arc;

use super::maker::{Maker, TESTS};
use crate::declared::Rank;
use crate::pipeline::Step;
use crate::plan::Project;
use crate::plan::calls::{Assigned, Owner};
use crate::text;

impl Maker<'_> {
    /// Why what the repository declares takes the place of a tool in a project, if it does.
    pub(super) fn displaced(
        &self,
        name: &str,
        step: &Step,
        project: Option<&Arc<Project>>,
    ) -> Option<String> {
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

    /// Whether CI runs a tool, or one that does its work, in any project.
    pub(super) fn is_in_ci(&self, name: &str) -> bool {
        let replaces = |step: &Arc<Step>| step.replaces.iter().any(|other| other == name);
        let does_its_work =
            |tool: &str| tool == name || self.plan.pipeline.any_step(tool).is_some_and(replaces);
        let mut in_ci = self.calls.assigned.iter().filter(|one| one.check.frame.rank == Rank::Ci);
        in_ci.any(|one| one.tools().any(|(tool, _)| does_its_work(tool)))
    }
}
