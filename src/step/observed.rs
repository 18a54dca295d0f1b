//! Runs a step's own command, and gives what it was seen to do.

use std::fs;
use std::path::Path;

use super::attempt::Attempt;
use super::command;
use super::job::{Invocation, Job};
use super::lookup::memo;
use super::suite::{self, Suite};
use crate::cache::Input;
use crate::ecosystem::config;
use crate::observe::{Observation, Tracer};
use crate::plan::accounting;
use crate::record::Category;
use crate::repo::globs::Globs;
use crate::repo::paths;
use crate::selection::Request;
use crate::tree::Writer;

/// Under this name the cache remembers that a step needs the seccomp listener for itself.
const OWN_LISTENER: &str = "listener";

pub struct Ran {
    pub attempt: Attempt,
    /// Empty if it was not observed.
    pub seen: Observation,
    suite: Option<Suite>,
}

pub async fn run(job: &Job, is_observed: bool) -> Ran {
    let (plan, unit) = (job.plan(), job.unit());
    let runs_tests = plan.runs_tests(unit.stage.as_deref()) && job.tag.is_empty();
    let may_select = unit.tool.as_ref().map_or(is_observed, |tool| tool.selects);
    let mut suite = None;
    if runs_tests && may_select {
        let job = job.clone();
        suite = tokio::task::spawn_blocking(move || Suite::open(job, is_observed)).await.ok().flatten();
    }
    let tracer = is_observed.then(|| tracer_for(job));
    let mut attempt = run_once(job, &tracer, suite.as_ref()).await;
    let mut notes = Vec::new();
    if tracer.as_ref().is_some_and(Tracer::gives_up_listener) {
        notes.push(format!(
            "{} was stopped and started again, so that it could install a seccomp listener",
            job.id
        ));
        job.runner
            .reuse
            .iter()
            .for_each(|reuse| reuse.cache.keep_local(&memo(job.plan(), &job.id, OWN_LISTENER), &[]));
        fs::remove_file(job.plan().repo.root.join(job.log_name(&job.tag))).ok();
        attempt = run_once(job, &tracer, suite.as_ref()).await;
    }
    while let Some(why) = suite.as_mut().and_then(|suite| suite.must_repeat(&attempt)) {
        notes.push(why);
        attempt = run_once(job, &tracer, suite.as_ref()).await;
    }
    if let Some(suite) = suite.take_if(|suite| suite.may_have_caused(&attempt)) {
        attempt = try_without_helpers(job, &tracer, &suite, attempt).await;
        Request::withdraw(&suite.folder);
    }
    attempt.notes.extend(notes);

    let seen = observation(tracer);
    if is_observed && runs_tests {
        attempt.reached = suite::reached(job, &seen);
    }
    if attempt.is_clean()
        && seen.blind.is_none()
        && seen.peer.is_none()
        && checked_no_source(job, &seen) == Some(true)
    {
        let fix = "point it at the sources; with only `references` in tsconfig.json, that is `tsc --build`";
        attempt.mark_unverified("it read its configuration and no source file", fix);
    }
    Ran { attempt, seen, suite }
}

fn tracer_for(job: &Job) -> Tracer {
    let has_own_listener = job
        .runner
        .reuse
        .as_ref()
        .is_some_and(|reuse| reuse.cache.local(&memo(job.plan(), &job.id, OWN_LISTENER)).is_some());
    let tracer = if has_own_listener { Tracer::default() } else { Tracer::with_listener() };
    tracer.trace().may_lack_server = job.unit().in_job.as_ref().is_some_and(|step| step.follows_gap);
    tracer
}

/// Tells the run which of the user's files a step in the working tree has changed, so that it can put them back.
pub fn note_rewrites(job: &Job, seen: &Observation) {
    let Some(reuse) = &job.runner.reuse else { return };
    let writer = Writer { step: job.id.clone(), may_rewrite: accounting::may_rewrite(job.plan(), job.unit) };
    let (states, files) = (reuse.known.states(), job.plan().repo.files().unwrap_or_default());
    job.runner.rewrites.note_reads(&job.id, states.root(), files, &seen.touched);
    job.runner.rewrites.note(&writer, states.root(), &seen.touched);
}

/// Runs a step's tests once more. Observing costs time, so that is done only if the step has rewritten a file before.
pub async fn again(job: &Job, invocation: Invocation<'_>) -> Attempt {
    let tracer = job.runner.rewrites.has_any_by(&job.id).then(Tracer::default);
    let attempt = command::attempt(job, &Invocation { tracer: tracer.clone(), ..invocation }).await;
    note_rewrites(job, &observation(tracer));
    attempt
}

fn observation(tracer: Option<Tracer>) -> Observation {
    tracer.map(|tracer| std::mem::take(&mut *tracer.trace()).finish()).unwrap_or_default()
}

async fn run_once(job: &Job, tracer: &Option<Tracer>, suite: Option<&Suite>) -> Attempt {
    let Some(suite) = suite else { return command::with_retries(job, tracer.clone(), None).await };
    tokio::select! {
        attempt = command::with_retries(job, tracer.clone(), Some(&suite.folder)) => attempt,
        never = suite.print_failures() => match never {},
    }
}

/// A pass without the helpers counts only if they fail the command again, since it may be flaky in itself.
async fn try_without_helpers(job: &Job, tracer: &Option<Tracer>, suite: &Suite, first: Attempt) -> Attempt {
    let take_log = || {
        let content = fs::read(suite.log()).unwrap_or_default();
        fs::remove_file(suite.log()).ok();
        content
    };
    let first_log = take_log();
    let mut plain = run_once(job, tracer, None).await;
    if !plain.is_clean() {
        return plain;
    }
    let plain_log = take_log();
    let again = command::with_retries(job, tracer.clone(), Some(&suite.folder)).await;
    if again.is_clean() || !again.completed {
        fs::write(suite.log(), first_log).ok();
        return first;
    }
    let kept = job.log_name(".recorder");
    fs::write(job.plan().repo.root.join(&kept), first_log).ok();
    fs::write(suite.log(), plain_log).ok();
    plain.notes.push(format!(
        "{}: all tests ran without gate's recorder, because they fail with it; see {kept}",
        job.id
    ));
    plain
}

/// For a type checker.
fn checked_no_source(job: &Job, seen: &Observation) -> Option<bool> {
    let (plan, unit) = (job.plan(), job.unit());
    (unit.category == Some(Category::Type)).then_some(())?;
    let called =
        unit.in_job.iter().flat_map(|step| &step.calls).filter_map(|call| plan.pipeline.tool(&call.tool));
    let entries = unit.tool.as_deref().into_iter().chain(called).flat_map(|tool| tool.config.iter());
    let configs =
        Globs::new(&entries.map(|entry| config::file_of(entry).to_owned()).collect::<Vec<_>>()).ok()?;
    let (sources, files) = (Globs::new(&plan.pipeline.paths.source).ok()?, plan.repo.files().ok()?);
    let (root, mut has_config) = (job.root().canonicalize().ok()?, false);
    for one in &seen.touched {
        let Some(file) = Path::new(&one.path).strip_prefix(&root).ok().and_then(Path::to_str) else {
            continue;
        };
        if paths::has(files, file) {
            if sources.matches(file) {
                return Some(false);
            }
            has_config |= one.uses.has_read && configs.matches(file);
        }
    }
    Some(has_config)
}

impl Ran {
    /// Keeps the recording of its tests, and gives what the tests that were reused had read. `reads` are the step's own, if
    /// they are named otherwise than for a step in the working tree.
    pub async fn close(mut self, reads: Option<Vec<Input>>) -> (Attempt, Observation, Vec<Input>) {
        let Some(suite) = self.suite.take() else { return (self.attempt, self.seen, Vec::new()) };
        let close = move || {
            let earlier = suite.close(&mut self.attempt, &self.seen, reads);
            (self.attempt, self.seen, earlier)
        };
        tokio::task::spawn_blocking(close)
            .await
            .unwrap_or_else(|error| panic!("the recording failed: {error}"))
    }
}
