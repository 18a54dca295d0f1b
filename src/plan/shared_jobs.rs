//! Jobs that do not get a sandbox of their own: one that continues another, and one that repeats another.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use super::Reads;
use super::jobs::{ReadJob, ReadStep, Shape, StepKind};
use crate::pipeline::Job;

/// Puts each job with `continues` after the job that it names, and into that job's sandbox. A job is continued by
/// one other at most, since two would get in each other's way.
pub fn link_continued(jobs: &mut Vec<ReadJob>) {
    let (mut waiting, first): (Vec<ReadJob>, Vec<ReadJob>) =
        std::mem::take(jobs).into_iter().partition(can_continue);
    waiting.sort_by_key(|job| job.name);
    *jobs = first;
    let mut at = 0;
    while at < jobs.len() {
        let earlier = &mut jobs[at];
        at += 1;
        let Some(next) = waiting.iter().position(|job| job.job.continues.as_deref() == Some(earlier.name))
        else {
            continue;
        };
        let mut next = waiting.remove(next);
        let has_sandbox = earlier.job.sandbox != Some(false) && earlier.job.matrix.is_empty();
        if has_sandbox && matches!(earlier.shape, Shape::Tools | Shape::Whole) {
            earlier.shape = Shape::Whole;
            next.sandbox_of.clone_from(&earlier.sandbox_of);
            skip_repeated_installs(&mut next, earlier);
        }
        jobs.push(next);
    }
    jobs.extend(waiting);
}

fn can_continue(read: &ReadJob) -> bool {
    let has_work = |step: &ReadStep| step.calls_tools() || matches!(step.kind, StepKind::Whole);
    read.job.continues.is_some()
        && read.shape == Shape::Whole
        && !read.hosts_steps
        && read.services.is_empty()
        && read.job.matrix.is_empty()
        && read.steps.iter().any(has_work)
}

fn skip_repeated_installs(job: &mut ReadJob, earlier: &ReadJob) {
    for step in job.steps.iter_mut().filter(|step| step.only_installs()) {
        let is_same = |other: &ReadStep| {
            other.only_installs() && other.text == step.text && other.place.folder == step.place.folder
        };
        if earlier.steps.iter().any(is_same) {
            step.kind = StepKind::Off;
        }
    }
}

/// Lets only the first of several equal jobs run, as where one workflow has it for pushes and another for pull requests.
pub fn merge_twins(jobs: &mut [ReadJob]) {
    let shared: Vec<String> =
        jobs.iter().filter(|read| read.sandbox_of != read.id).map(|read| read.sandbox_of.clone()).collect();
    let mut first_ids: HashMap<String, String> = HashMap::new();
    for read in jobs.iter_mut().filter(|read| !shared.contains(&read.sandbox_of)) {
        if !read.is_ci() || read.shape != Shape::Whole || !read.job.matrix.is_empty() {
            continue;
        }
        match first_ids.entry(work_of(read.job)) {
            Entry::Occupied(first) => read.shape = Shape::SameAs(first.get().clone()),
            Entry::Vacant(free) => _ = free.insert(read.id.clone()),
        }
    }
}

/// All that a job says, except where it was written and what has let it start.
fn work_of(job: &Job) -> String {
    let mut work = job.clone();
    (work.description, work.origin, work.only_if_checks) = Default::default();
    (work.files, work.needs, work.after) = Default::default();
    if !Reads::of_condition(&job.when).waits_for_steps() {
        work.when = None;
    }
    for step in &mut work.steps {
        step.origin = None;
    }
    format!("{work:?}")
}
