//! Keeps a job from repeating the work of another, as where one workflow has it for pushes and another for pull requests.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};

use super::jobs::{JobReader, ReadJob, ReadStep, SUITES_ELSEWHERE, Shape, StepKind};
use super::{Plan, Reads};
use crate::pipeline::Job;
use crate::tools::{COMMANDS, Call, Mention, Obstacle, patterns};

impl JobReader<'_> {
    pub(super) fn without_repeats<'j>(&self, mut jobs: Vec<ReadJob<'j>>) -> Vec<ReadJob<'j>> {
        let mut before_merge: Vec<Call> = Vec::new();
        for read in jobs.iter().filter(|read| read.is_ci() && !read.job.only_if_checks && !read.job.advisory)
        {
            if matches!(read.shape, Shape::Tools | Shape::Whole) {
                let mentions = read.running_steps().flat_map(|step| &step.mentions);
                before_merge.extend(mentions.filter_map(|one| one.call.clone()));
            }
        }
        jobs.retain(|read| !read.is_ci() || !read.job.only_if_checks || self.adds_check(read, &before_merge));
        if !self.plan.is_on("all_suites") {
            self.leave_browser_suites(&mut jobs);
        }
        merge_equal(self.plan, &mut jobs);
        self.leave_unserved_tests(&mut jobs);
        jobs
    }

    /// Tests may wait long for a server that gate cannot start. They are tried only if no other job tests their folder.
    fn leave_unserved_tests(&self, jobs: &mut [ReadJob]) {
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
    fn leave_browser_suites(&self, jobs: &mut [ReadJob]) {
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

    fn adds_check(&self, read: &ReadJob, known: &[Call]) -> bool {
        let checks = read.steps.iter().flat_map(|step| &step.mentions).filter(|one| self.is_check(one));
        checks.filter_map(|one| one.call.as_ref()).any(|call| !known.iter().any(|other| other.is_same(call)))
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

/// A job that is named anywhere must stand for itself, so it is not merged.
fn merge_equal(plan: &Plan, jobs: &mut [ReadJob]) {
    if !plan.request.only.is_empty() || !plan.request.skip.is_empty() {
        return;
    }
    let named = names_waited_for(plan);
    let mut first_ids: HashMap<String, String> = HashMap::new();
    for read in jobs {
        if !read.is_ci() || read.shape != Shape::Whole || !read.job.matrix.is_empty() {
            continue;
        }
        match first_ids.entry(work_of(read.job)) {
            Entry::Occupied(_) if named.contains(read.name) => {}
            Entry::Occupied(first) => read.shape = Shape::SameAs(first.get().clone()),
            Entry::Vacant(free) => _ = free.insert(read.id.clone()),
        }
    }
}

/// Of a job's step, as in `test:build`, it is the job's name.
fn names_waited_for(plan: &Plan) -> HashSet<&str> {
    let (pipeline, mut lists) = (&plan.pipeline, Vec::new());
    lists.extend(pipeline.stages.values().flat_map(|stage| [&stage.needs, &stage.after]));
    lists.extend(pipeline.all_steps().flat_map(|(_, step)| [&step.needs, &step.after]));
    for job in pipeline.jobs.values() {
        lists.extend([&job.needs, &job.after, &job.receives]);
        lists.extend(job.steps.iter().flat_map(|step| [&step.needs, &step.after]));
    }
    lists.into_iter().flat_map(|list| list.iter()).filter_map(|name| name.split(':').next()).collect()
}

/// All that a job says, except where it was written and which change has let it start. As text, it covers any key that is added.
fn work_of(job: &Job) -> String {
    let mut work = job.clone();
    (work.description, work.origin, work.only_if_checks) = Default::default();
    work.files.0.clear();
    if !Reads::of_condition(&job.when).waits_for_steps() {
        work.when = None;
    }
    for step in &mut work.steps {
        step.origin = None;
    }
    format!("{work:?}")
}
