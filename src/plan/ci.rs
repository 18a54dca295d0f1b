//! What the repository's CI checks, as far as gate can tell without running it.

use std::collections::{HashMap, HashSet};

use super::check::{Action, Check, Source};
use super::gather::enforcement_of;
use super::jobs::{ReadJob, Shape, StepKind};
use super::{Enforcement, Gate, Plan, Project, Reads, judge_when};
use crate::record::Category;
use crate::repo::paths;
use crate::shell;
use crate::tools::{CommandReader, Mention};

#[derive(Default)]
pub struct Ci {
    /// It has a check for this branch, and gate could read all of it.
    pub is_known: bool,
    /// The part that gate could read has a check.
    pub has_checks: bool,
    /// It has jobs that gate cannot read, and no check in the others.
    pub is_unread: bool,
    /// The package scripts that it starts, each as its folder and name.
    scripts: HashSet<(String, String)>,
    /// The commands of required jobs in the sandbox, each with its folder.
    commands: HashSet<(String, String)>,
    /// The tools that jobs in the sandbox call, each with its folder and the job's name.
    tools: Vec<(String, String, String)>,
    /// The tools that it calls anywhere, each with its folder.
    anywhere: Vec<(String, String)>,
    /// The folders of the commands that gate cannot see into.
    opaque: Vec<String>,
}

/// Such a job checks no change on this branch, so it cannot stand for the project's own commands.
fn is_for_other_branches(job: &ReadJob) -> bool {
    let reads = Reads::of_condition(&job.job.when);
    let is_by_branch = ["branch", "default_branch", "target_branch"].iter().any(|name| reads.has(name))
        && !reads.has("changed");
    is_by_branch && !reads.waits_for_steps() && judge_when(&job.job.when, &None, &job.context) != Gate::Open
}

impl Ci {
    pub fn of(plan: &Plan, reader: &CommandReader, jobs: &[ReadJob], checks: &[Check]) -> Self {
        let (mut ci, mut elsewhere) = (Self::default(), Self::default());
        let (mut is_all_read, mut started) = (true, HashMap::new());
        for job in jobs.iter().filter(|job| job.is_ci()) {
            is_all_read &= job.job.left_to_ci.is_none() || !job.steps.is_empty();
            let part = if is_for_other_branches(job) { &mut elsewhere } else { &mut ci };
            for step in job.steps.iter().filter(|step| !matches!(step.kind, StepKind::Off)) {
                let in_sandbox = (job.shape == Shape::Whole && step.runs()).then_some(job.name);
                let is_required = enforcement_of(job, step) == Enforcement::Blocking && !job.job.suite;
                for mention in &step.mentions {
                    let command = (&mention.place.folder, shell::line(&mention.words));
                    let behind = started.entry(command).or_insert_with(|| reader.behind_runner(mention));
                    for one in std::iter::once(mention).chain(behind.iter()) {
                        part.note(plan, one, in_sandbox, is_required);
                    }
                }
                // A step in another language than shell mentions nothing.
                if step.mentions.is_empty() && matches!(step.kind, StepKind::Whole) {
                    part.opaque.push(step.place.folder.clone());
                }
            }
        }
        let runs_hooks = checks.iter().any(|check| matches!(check.source, Source::Hook { in_ci: true, .. }));
        let checks_this_branch = runs_hooks || ci.has_commands();
        // Jobs for other branches still show that the team chooses which linters it enforces.
        ci.has_checks = checks_this_branch || elsewhere.has_commands();
        ci.is_known = is_all_read && checks_this_branch;
        ci.is_unread = !is_all_read && !ci.has_checks;
        ci
    }

    fn has_commands(&self) -> bool {
        !self.anywhere.is_empty() || !self.opaque.is_empty()
    }

    fn note(&mut self, plan: &Plan, mention: &Mention, job: Option<&str>, is_required: bool) {
        let folder = mention.place.folder.clone();
        if job.is_some() {
            self.scripts.extend(mention.place.scripts.iter().cloned());
        }
        if job.is_some() && is_required && !mention.may_fail {
            self.commands.insert((shell::line(&mention.words), folder.clone()));
        }
        match &mention.call {
            Some(call) => {
                self.tools.extend(job.map(|job| (call.tool.clone(), folder.clone(), job.to_owned())));
                self.anywhere.push((call.tool.clone(), folder));
            }
            None if is_required && mention.is_opaque(&plan.pipeline.declared) => self.opaque.push(folder),
            None => {}
        }
    }

    /// Whether a job in the sandbox starts one of these scripts.
    pub fn runs_script(&self, scripts: &[(String, String)]) -> bool {
        scripts.iter().any(|script| self.scripts.contains(script))
    }

    /// Whether a job in the sandbox has the very command of a target, such as `make lint`.
    pub fn runs_command(&self, check: &Check) -> bool {
        let Action::Whole(whole) = &check.action else { return false };
        self.commands.contains(&(whole.command.clone(), whole.place.folder.clone()))
    }

    /// The job in the sandbox that calls a tool for the project in a folder.
    pub fn job_calling(&self, tool: &str, folder: &str) -> Option<&str> {
        let mut calls = self.tools.iter();
        calls.find(|(name, its, _)| name == tool && paths::overlap(its, folder)).map(|(.., job)| job.as_str())
    }

    /// Whether CI has a step that could test a project, or build it.
    pub fn could_contain(
        &self,
        plan: &Plan,
        category: Category,
        project: Option<&Project>,
        folder: &str,
    ) -> bool {
        let is_such = |tool: &str| {
            plan.pipeline.any_step(tool).is_some_and(|step| {
                let is_its_kind =
                    project.zip(step.project.as_ref()).is_none_or(|(own, kind)| own.kind == *kind);
                !step.suite && is_its_kind && plan.category(step.stage.as_deref()) == Some(category)
            })
        };
        self.opaque.iter().any(|its| paths::overlap(its, folder))
            || self.anywhere.iter().any(|(tool, its)| is_such(tool) && paths::overlap(its, folder))
    }
}
