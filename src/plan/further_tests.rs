//! Leaves to CI the tests that need a browser or a server which gate lacks, provided that another job tests their folder.

use std::collections::HashSet;

use super::jobs::{JobReader, ReadJob, ReadStep, SUITES_ELSEWHERE, Shape, StepKind};
use crate::tools::{COMMANDS, Mention, Obstacle, patterns};

impl JobReader<'_> {
    /// Tests may wait long for a server that gate cannot start. They are tried only if no other job tests their folder.
    pub(super) fn leave_unserved_tests(&self, jobs: &mut [ReadJob]) {
        let (served, unserved): (Vec<_>, Vec<_>) =
            running(jobs).partition(|read| self.unknown_services(read).is_empty());
        let tested = self.tested_folders(&served);
        for step in unserved.into_iter().flat_map(|read| &mut read.steps) {
            if self.runs_tests(step) && tested.contains(&step.place.folder) {
                let reason = "its job has a service that gate cannot start".to_owned();
                step.kind = StepKind::Gap(Obstacle { reason, may_prepare: true });
            }
        }
    }

    /// A job that downloads a browser for tests of its own is an end-to-end suite, unless they are the folder's only tests.
    pub(super) fn leave_browser_suites(&self, jobs: &mut [ReadJob]) {
        let (with_browser, others): (Vec<_>, Vec<_>) =
            running(jobs).partition(|read| read.steps.iter().any(installs_browser));
        let tested = self.tested_folders(&others);
        let is_extra_test = |step: &ReadStep| {
            let calls_tool = step.mentions.iter().any(|one| self.is_check(one));
            self.runs_tests(step) && !calls_tool && tested.contains(&step.place.folder)
        };
        for read in with_browser {
            let (before, after) =
                read.steps.split_at(read.steps.iter().position(installs_browser).unwrap_or(0));
            let checks: Vec<&ReadStep> = after.iter().filter(|step| may_fail_the_change(step)).collect();
            let checks_before = before.iter().any(|step| self.may_check(step));
            if !checks_before && !checks.is_empty() && checks.into_iter().all(is_extra_test) {
                read.shape = Shape::LeftToCi(SUITES_ELSEWHERE.into());
            }
        }
    }

    fn may_check(&self, step: &ReadStep) -> bool {
        let is_opaque =
            |one: &Mention| one.is_opaque(&self.plan.pipeline.declared) && !is_browser_install(one);
        step.runs() && (step.stage.is_some() || step.mentions.iter().any(is_opaque))
    }

    fn runs_tests(&self, step: &ReadStep) -> bool {
        step.runs() && self.plan.runs_tests(step.stage.as_deref())
    }

    /// The folders in which these jobs run tests that must pass.
    fn tested_folders(&self, jobs: &[&mut ReadJob]) -> HashSet<String> {
        let steps = jobs.iter().filter(|read| !read.job.advisory).flat_map(|read| &read.steps);
        let required = steps.filter(|step| self.runs_tests(step) && !step.step.advisory);
        required.map(|step| step.place.folder.clone()).collect()
    }
}

fn running<'a, 'j>(jobs: &'a mut [ReadJob<'j>]) -> impl Iterator<Item = &'a mut ReadJob<'j>> {
    jobs.iter_mut().filter(|read| read.is_ci() && matches!(read.shape, Shape::Tools | Shape::Whole))
}

/// Even a known command does, as `git diff --exit-code`.
fn may_fail_the_change(step: &ReadStep) -> bool {
    let prepares = |one: &Mention| one.is_launcher || one.installs() || is_browser_install(one);
    step.runs() && !step.only_prints() && (step.mentions.is_empty() || !step.mentions.iter().all(prepares))
}

fn installs_browser(step: &ReadStep) -> bool {
    step.mentions.iter().any(is_browser_install)
}

fn is_browser_install(mention: &Mention) -> bool {
    patterns::matches(&COMMANDS.browser_installs, &mention.words)
}
