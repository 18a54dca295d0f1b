//! Runs the command of a group's step, or takes its result from the cache.

use std::sync::Arc;

use super::chain::{Chain, Kept, Lookup};
use super::reads::{Looks, Namer, Reads};
use super::run::{GroupRun, Opened};
use super::state::{Exported, Started};
use super::{obstacle, reuse, runner};
use crate::observe::Peer;
use crate::os::locked;
use crate::step::attempt::Attempt;
use crate::step::job::Job;
use crate::step::lookup::LOG_BYTES;
use crate::step::{inputs, observed};
use crate::text;

pub async fn first_attempt(job: &Job, group: &Arc<GroupRun>) -> Attempt {
    locked(&group.started).push(Started { unit: job.unit, id: job.id.clone(), context: job.context.clone() });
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
    let (mut attempt, mut exported, mut reads) =
        match opened.installs.as_ref().and_then(|installs| installs.reuse(job.unit())) {
            Some((exported, reads)) => (Attempt::passed_over(job), exported, Some(reads)),
            None => run(job, group, opened).await,
        };
    if !attempt.is_clean()
        && let Some((installs, sandbox)) = opened.installs.as_ref().zip(opened.sandbox.as_ref())
        && installs.start_over(job.unit(), &sandbox.workspace)
    {
        (attempt, exported, reads) = run(job, group, opened).await;
    }
    locked(&group.state).add(job.unit(), &exported);
    if job.plan().groups[group.index].gives_artifacts
        && let Err(error) = job.runner.groups.artifacts.collect(
            group.key(),
            locked(&group.started).clone(),
            opened.job_folder(),
        )
    {
        attempt.obstacle = Some(format!("its artifacts cannot be kept: {error}").into());
    }
    if let Some(earlier) = locked(&group.state).unverified.as_ref().filter(|_| !attempt.is_clean()) {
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
    locked(&group.state).add(job.unit(), &kept.exported);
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
        let (attempt, ..) = observed::run(job, false).await.close(None).await;
        return (attempt, Exported::take(opened.job_folder()), None);
    };
    let is_observed = crate::process::can_confine();
    let ran = observed::run(job, is_observed).await;
    let exported = Exported::take(opened.job_folder());
    sandbox.workspace.record_writes((is_observed && ran.seen.blind.is_none()).then_some(&ran.seen.touched));
    let calls = runner::calls(job, sandbox.workspace.root(), &ran.seen.programs);

    let only_installs = unit.in_job.as_ref().is_some_and(|step| step.only_installs);
    let looks = if only_installs { Looks::Ignored } else { runner::looks(job, &calls) };
    let namer = Namer::new(plan, &plan.groups[group.index], &sandbox.workspace, looks);
    let mut reads = namer.name(&ran.seen.touched);
    if let Some(reads) = reads.as_mut().filter(|_| !only_installs) {
        reads.inputs.extend(inputs::named_variables(plan, unit, &reads.inputs));
    }
    let own_reads = reads.iter().flat_map(|reads| reads.inputs.iter().cloned()).collect();
    let (mut attempt, seen, reused_reads) = ran.close(Some(own_reads)).await;

    runner::read_as_their_output(job, &calls, &mut attempt).await;
    if !attempt.is_clean() {
        obstacle::find(job, &obstacle::Seen { observed: &seen, namer: &namer }, &mut attempt);
    }
    obstacle::check_hook(job, &mut attempt);
    // An installer talks to registries, which read nothing of the repository.
    let peer = seen.peer.filter(|_| !only_installs);
    if let Some(reads) = &mut reads {
        reads.is_partial |= seen.blind.is_some() || peer.is_some();
        reads.is_selective = !reused_reads.is_empty();
        reads.inputs.extend(reused_reads);
        reads.inputs.extend(opened.installs.iter().flat_map(|installs| installs.first_reads(unit)));
    }
    if let Some(installs) = &opened.installs {
        let exported = Some(&exported).filter(|_| attempt.is_clean() && reads.is_some());
        installs.note(unit, &namer, &seen.touched, &reads.clone().unwrap_or_default(), exported);
    }
    // Of this machine's servers, only the job's own are part of what its result rests on.
    let has_servers = !plan.groups[group.index].services.is_empty();
    let reads = reads.filter(|_| peer.is_none() || peer == Some(Peer::OnThisMachine) && has_servers);
    attempt.runners = runner::of_tests(job, calls);
    runner::measure(job, &mut attempt).await;
    (attempt, exported, reads)
}

fn note(job: &Job, chain: &Chain, attempt: &Attempt, exported: Exported, reads: Option<Reads>) {
    let mut progress = locked(&chain.progress);
    let Some(reads) = reads.filter(|_| attempt.is_reusable()) else {
        progress.is_spoilt = true;
        return;
    };
    let log = text::ending(&job.plan().repo.root.join(job.log_name("")), LOG_BYTES).unwrap_or_default();
    progress.reads.absorb(&reads);
    progress.results.insert(job.id.clone(), Kept { attempt: serde_json::json!(attempt), exported, log });
}
