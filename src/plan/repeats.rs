//! Keeps a job from repeating the work of another, as where one workflow has it for pushes and another for pull requests.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};

use super::jobs::{JobReader, ReadJob, Shape};
use super::{Plan, Reads};
use crate::pipeline::Job;
use crate::tools::Call;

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

    fn adds_check(&self, read: &ReadJob, known: &[Call]) -> bool {
        let checks = read.steps.iter().flat_map(|step| &step.mentions).filter(|one| self.is_check(one));
        // A job that runs after the merge sets variables for its release, which make no new check.
        let is_known = |call: &Call| known.iter().any(|other| other.has_same_command(call));
        !checks.filter_map(|one| one.call.as_ref()).all(is_known)
    }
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
