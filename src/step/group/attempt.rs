//! Runs the command of a group's step, or takes its result from the cache.

use std::sync::Arc;

use super::chain::{Chain, Kept, Lookup};
use super::open::Opened;
use super::reads::{Namer, Reads};
use super::state::Exported;
use super::{GroupRun, Started, held, obstacle, reuse, runner};
use crate::observe::{Blind, Touched, Tracer};
use crate::step::command::{self, Attempt};
use crate::step::job::Job;
use crate::text;

/// Of a longer log, the end is kept.
const LOG_BYTES: u64 = text::MIB;

pub async fn first_attempt(job: &Job, group: &Arc<GroupRun>) -> Attempt {
    held(&group.started).push(Started { unit: job.unit, id: job.id.clone(), context: job.context.clone() });
    let chain = group.chains.holding(job.unit);
    if let Some(chain) = chain
        && let Some(attempt) = recall(job, group, chain).await
    {
        return attempt;
    }
    let opened = match group.open(job).await {
        Ok(opened) => opened,
        Err(unverified) => return Attempt::unstarted(job, unverified),
    };
    let (mut attempt, exported, reads) =
        match opened.installs.as_ref().and_then(|installs| installs.reuse(job.unit())) {
            Some((exported, reads)) => (Attempt::passed_over(job), exported, Some(reads)),
            None => run(job, group, opened).await,
        };
    held(&group.state).add(job.unit(), &exported);
    if let Some(earlier) = held(&group.state).unverified.as_ref().filter(|_| !attempt.is_clean()) {
        attempt.obstacle = Some(format!("it failed after {earlier}, which could not be checked").into());
    }
    attempt.notes.extend(opened.servers.notes.iter().cloned());
    if let Some(chain) = chain {
        note(job, chain, &attempt, exported, reads);
    }
    attempt
}

async fn recall(job: &Job, group: &GroupRun, chain: &Chain) -> Option<Attempt> {
    let (runner, units) = (job.runner.clone(), chain.units.clone());
    runner.reuse.as_ref()?;
    let look_up = move || Some(reuse::look_up(&runner.plan, runner.reuse.as_ref()?, &units));
    let look_up =
        async || tokio::task::spawn_blocking(look_up).await.ok().flatten().unwrap_or(Lookup::Nothing(None));
    let Lookup::Found(results) = chain.lookup.get_or_init(look_up).await else { return None };
    let kept = results.get(&job.id)?;
    let attempt: Attempt = serde_json::from_value(kept.attempt.clone()).ok()?;
    let log = if kept.log.is_empty() { job.runner.folder.empty_log() } else { job.log_name("") };
    std::fs::write(job.plan().repo.root.join(&log), &kept.log).ok()?;
    held(&group.state).add(job.unit(), &kept.exported);
    Some(attempt.reused(job.context.clone(), log))
}

/// Gives also what it exported and, where that is known, what it read.
async fn run(job: &Job, group: &GroupRun, opened: &Opened) -> (Attempt, Exported, Option<Reads>) {
    let (plan, unit) = (job.plan(), job.unit());
    let Some(sandbox) = opened.sandbox.as_ref().filter(|_| unit.is_sandboxed()) else {
        job.keep_originals();
        if let Some(sandbox) = &opened.sandbox {
            sandbox.workspace.record_writes(None);
        }
        let attempt = command::with_retries(job, None).await;
        return (attempt, Exported::take(opened.job_folder()), None);
    };
    let tracer = crate::process::can_confine().then(Tracer::default);
    let mut attempt = command::with_retries(job, tracer.clone()).await;
    let exported = Exported::take(opened.job_folder());
    let mut trace = tracer.as_ref().map(|tracer| std::mem::take(&mut *tracer.trace())).unwrap_or_default();
    let (refusals, programs) = (std::mem::take(&mut trace.refusals), std::mem::take(&mut trace.programs));
    let (blind, hindrance) = (trace.blind.take(), trace.hindrance.take());
    let touched: Vec<Touched> = trace.finish();

    let is_seen = tracer.is_some() && blind.as_ref().is_none_or(|why| *why == Blind::HandsOff);
    sandbox.workspace.record_writes(is_seen.then_some(&touched));
    let calls = runner::calls(job, sandbox.workspace.root(), &programs);
    runner::read_as_their_output(job, &calls, &mut attempt).await;

    let only_installs = unit.in_job.as_ref().is_some_and(|step| step.only_installs);
    let namer = Namer::new(plan, &plan.groups[group.index], &sandbox.workspace, !only_installs);
    if !attempt.is_clean() {
        let seen = obstacle::Seen { refusals: &refusals, hindrance, touched: &touched, namer: &namer };
        obstacle::find(job, &seen, &mut attempt);
    }
    obstacle::check_hook(job, &mut attempt);
    let mut reads = namer.name(&touched);
    if let Some(reads) = &mut reads {
        // An installer talks to registries, which read nothing of the repository.
        reads.is_partial |= blind.is_some_and(|why| !only_installs || why != Blind::HandsOff);
    }
    if let Some(installs) = &opened.installs {
        let exported = Some(&exported).filter(|_| attempt.is_clean() && reads.is_some());
        installs.note(unit, &namer, &touched, &reads.clone().unwrap_or_default(), exported);
    }
    attempt.runners = runner::of_tests(job, calls);
    runner::measure(job, &mut attempt).await;
    (attempt, exported, reads)
}

fn note(job: &Job, chain: &Chain, attempt: &Attempt, exported: Exported, reads: Option<Reads>) {
    let mut progress = held(&chain.progress);
    let Some(reads) = reads.filter(|_| attempt.is_reusable()) else {
        progress.is_spoilt = true;
        return;
    };
    let log = text::ending(&job.plan().repo.root.join(job.log_name("")), LOG_BYTES).unwrap_or_default();
    progress.reads.absorb(&reads);
    progress.results.insert(job.id.clone(), Kept { attempt: serde_json::json!(attempt), exported, log });
}
