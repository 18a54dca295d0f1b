//! The known tools that a sandboxed command was seen to start: their output is read, and a test runner's call is
//! repeated for reruns and for coverage.

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;

use super::reads::Looks;
use crate::formats::Reader;
use crate::observe::Program;
use crate::pipeline::{Caching, Tool};
use crate::plan::observed_unit;
use crate::record::Level;
use crate::shell;
use crate::step::attempt::{Attempt, Reading};
use crate::step::command;
use crate::step::job::{Invocation, Job};
use crate::step::reading;
use crate::tools::{Call, Place};

/// The shell sets these anew.
const OWN_VARIABLES: [&str; 4] = ["PWD", "OLDPWD", "SHLVL", "_"];

/// The calls of known tools, each once. `root` is the workspace's.
pub(super) fn calls(job: &Job, root: &Path, programs: &[Program]) -> Vec<Call> {
    let (plan, mut calls) = (job.plan(), Vec::<Call>::new());
    if job.unit().tool.is_some() {
        return calls;
    }
    let (reader, root) = (plan.reader(), root.canonicalize().unwrap_or_default());
    let mut seen = HashSet::new();
    for program in programs {
        let Some(folder) = program.dir.strip_prefix(&root).ok().and_then(Path::to_str) else { continue };
        let place = Place { folder: folder.to_owned(), ..Place::default() };
        let Some(mut call) = reader.observed(&program.argv, &place) else { continue };
        // A script that starts with `#!/usr/bin/env node` is seen twice, by its name and by its path.
        if seen.insert((call.tool.clone(), shell::line(&call.arguments), folder)) {
            call.place.env = program
                .env
                .iter()
                .filter(|(name, _)| !OWN_VARIABLES.contains(&name.as_str()))
                .cloned()
                .collect();
            calls.push(call);
        }
    }
    calls
}

pub(super) fn looks(job: &Job, calls: &[Call]) -> Looks {
    let steps = calls.iter().filter_map(|call| job.plan().pipeline.any_step(&call.tool));
    let mut tables = steps.chain([&job.unit().step]).filter_map(|step| Caching::table(&step.cache));
    if tables.any(|table| table.walks) { Looks::CountUnlessWalking } else { Looks::Count }
}

pub(super) fn of_tests(job: &Job, mut calls: Vec<Call>) -> Vec<Call> {
    let plan = job.plan();
    // In `nyc mocha`, the runner is seen by itself too.
    calls.retain(|call| plan.pipeline.tool(&call.tool).is_none_or(|tool| !tool.wraps));
    calls.retain(|call| {
        plan.runs_tests(plan.pipeline.any_step(&call.tool).and_then(|step| step.stage.as_deref()))
    });
    calls
}

/// Where `auto` has found nothing in a failed command's output, tries the line formats of the tools that it started.
pub(super) async fn read_as_their_output(job: &Job, calls: &[Call], attempt: &mut Attempt) {
    let pipeline = &job.plan().pipeline;
    let mut tried = HashSet::new();
    for call in calls {
        if attempt.is_clean() || attempt.has_errors() {
            return;
        }
        let specs = pipeline.any_step(&call.tool).into_iter().flat_map(|step| step.parse.iter());
        for spec in
            specs.filter(|spec| spec.file.is_none() && tried.insert((&spec.format, &call.place.folder)))
        {
            let Some(reader @ Reader::Line(_)) = Reader::find(&spec.format, &pipeline.formats) else {
                continue;
            };
            let found = reading::read_log(job, reader, &call.place.folder).await;
            for finding in found.into_iter().filter(|finding| finding.level == Level::Error) {
                attempt.explain(finding);
            }
        }
    }
}

fn as_job(job: &Job, call: &Call, measures: bool) -> Option<Job> {
    let unit = observed_unit(job.plan(), job.unit(), call, measures)?;
    let context = unit.context_with_files();
    Some(Job { context, stand_in: Some(Arc::new(unit)), ..job.clone() })
}

/// The step as a call of its only test runner, which can be told to run single tests.
pub fn observed_runner(job: &Job, attempt: &Attempt) -> Option<Job> {
    let [call] = &attempt.runners[..] else { return None };
    as_job(job, call, false)
}

/// Runs each runner once more with coverage on, where the step has a result for coverage to give.
pub(super) async fn measure(job: &Job, attempt: &mut Attempt) {
    if !attempt.parts.contains_key(Tool::COVERAGE) || !attempt.completed || attempt.obstacle.is_some() {
        return;
    }
    // Before the run, it could not be known that the script starts a runner.
    if !attempt.runners.is_empty() && attempt.parts[Tool::COVERAGE].asked == 0 {
        attempt.parts[Tool::COVERAGE] = Reading::default();
    }
    for (index, call) in attempt.runners.iter().enumerate() {
        let Some(measuring) = as_job(job, call, true) else { continue };
        let invocation = Invocation { tag: format!(".coverage-{index}"), ..Invocation::first(&measuring) };
        let mut measured = command::attempt(&measuring, &invocation).await;
        let unknown = || Reading {
            unverified: Some(format!("gate cannot measure the coverage of {}", call.tool)),
            ..Reading::default()
        };
        attempt.parts[Tool::COVERAGE]
            .absorb(measured.parts.swap_remove(Tool::COVERAGE).unwrap_or_else(unknown));
    }
}
