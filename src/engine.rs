//! One whole run: the steps, the checks on the run itself, the verdict and the record.

pub mod baseline;
mod new_tests;

use std::mem::take;
use std::sync::Arc;
use std::time::Duration;

use indexmap::IndexSet;

use crate::expr::{self, ExprError};
use crate::os::Interrupts;
use crate::pipeline::Diagnostics;
use crate::plan::Plan;
use crate::record::{
    self, Digests, FlakyTest, Outcome, Run, SCHEMA_VERSION, Shard, Since, Status, Waiver, redact, store,
};
use crate::repo::{RepoError, paths};
use crate::schedule::Durations;
use crate::step::Runner;
use crate::tree::Watch;
use crate::verdict::{self, Finished, own, since};
use crate::{provenance, schedule, text};

const SHOWN_FINDINGS: usize = 50;
/// The ids of the steps that stand for gate's checks on the run itself.
const READ_ONLY: &str = "read_only";
const QUARANTINE: &str = "quarantine";

#[derive(Debug, thiserror::Error)]
pub enum EngineError {
    #[error("cannot start: {0}")]
    Start(#[from] std::io::Error),
    #[error(transparent)]
    Expression(#[from] ExprError),
    #[error("`show_findings` must be a whole number")]
    ShowFindings,
    #[error(transparent)]
    Repo(#[from] RepoError),
    #[error(transparent)]
    Masking(#[from] redact::MaskError),
}

impl From<EngineError> for Diagnostics {
    fn from(error: EngineError) -> Self {
        error.to_string().into()
    }
}

/// Runs async work with gate's own handling of signals, which lasts until the process ends.
pub fn with_signals<T>(work: impl AsyncFnOnce(&mut Interrupts) -> T) -> Result<T, EngineError> {
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_all().thread_stack_size(16 << 20).build()?;
    let result = runtime.block_on(async { Ok(work(&mut Interrupts::listen()?).await) });
    // A question that was never answered still waits on stdin.
    runtime.shutdown_timeout(Duration::ZERO);
    result
}

pub fn run(runner: &Arc<Runner>, jobs: usize, definition: serde_json::Value) -> Result<Run, EngineError> {
    let plan = &*runner.plan;
    let opening = opening_record(runner, definition)?;
    let durations = Durations::read(plan);

    let watch = Watch::begin(plan, runner.tree.clone())?;
    let mut finished = run_steps(runner, jobs, &durations)?;
    let tree_notes = check_tree(runner, watch, &mut finished);
    finished.outcomes.extend(new_tests::unreached(plan, &finished.outcomes));
    let flaky = check_quarantine(runner, &mut finished);
    let notes = notes(runner, &mut finished, tree_notes);
    let shard = shard(plan, &finished.outcomes);

    let base = baseline::Baseline::new(runner, &finished.outcomes, &opening.definition);
    let verdict::Judgement { verdict, stages, steps, findings, metrics, accounts } =
        verdict::judge(plan, finished, base.value());
    durations.keep(&steps);
    let (not_checked, ci_jobs) = (accounts.not_checked, accounts.jobs);
    let mut run = Run {
        not_checked,
        ci_jobs,
        verdict,
        stages,
        steps,
        findings,
        metrics,
        notes,
        flaky,
        shard,
        ..opening
    };
    base.finish(&mut run);
    (run.completed_at, run.duration_ms) = (record::now(), runner.started.elapsed().as_millis() as u64);
    if run.verdict.exit < 128 && plan.units.iter().any(|unit| unit.tool.is_some()) {
        let log = runner.folder.path.join("logs/tool.versions");
        run.provenance.tools = with_signals(async |signals| {
            tokio::select! {
                tools = provenance::of_tools(plan, &run.steps, log) => tools,
                _ = signals.next() => Default::default(),
            }
        })?;
    }
    run.since = since_last(plan, &run);
    Ok(redact::remove_from(run, &runner.folder.path)?)
}

/// All of the record that is known before any step runs.
fn opening_record(runner: &Runner, definition: serde_json::Value) -> Result<Run, EngineError> {
    let plan = &*runner.plan;
    let findings_shown = match &plan.pipeline.show_findings {
        Some(data) => expr::compute(data, &plan.context)?.as_usize().ok_or(EngineError::ShowFindings)?,
        None => SHOWN_FINDINGS,
    };
    Ok(Run {
        started_at: record::now(),
        digests: digests(plan, &definition, &[])?,
        provenance: provenance::of_tree(plan)?,
        policy: plan.policy.clone(),
        waivers: waivers(runner),
        folder: runner.folder.relative.clone(),
        findings_shown,
        scope: plan.scope.clone(),
        partial: plan.is_partial(),
        projects: plan.projects.iter().map(|project| project.info(&plan.pipeline)).collect(),
        inputs: plan.inputs.clone(),
        vars: plan.vars.clone(),
        ..blank(&plan.name, &runner.folder.id, definition)
    })
}

fn waivers(runner: &Runner) -> Vec<Waiver> {
    let waived = runner.plan.pipeline.waivers.iter().map(|(name, waiver)| Waiver {
        name: format!("settled.{name}"),
        effect: format!("leaves {} unchecked", text::some_of(&waiver.what)),
        reason: Some(waiver.reason.clone()),
        until: None,
    });
    runner.plan.exceptions.iter().cloned().chain(runner.severities.waivers()).chain(waived).collect()
}

fn run_steps(runner: &Arc<Runner>, jobs: usize, durations: &Durations) -> Result<Finished, EngineError> {
    let finished = with_signals(async |signals| {
        let finished = schedule::run(runner, jobs, durations, signals).await;
        if let Some(reuse) = &runner.reuse {
            for outcome in finished
                .outcomes
                .iter()
                .filter(|outcome| outcome.step.status == Status::Passed && !outcome.step.cached)
            {
                crate::step::suite::keep_times(&runner.plan, reuse, &outcome.step.id, &outcome.test_files);
            }
            tokio::select! {
                () = reuse.cache.share() => {}
                _ = signals.next() => {}
            }
        }
        finished
    })?;
    runner.plan.repo.keep_digests();
    Ok(finished)
}

/// Adds what changed in the tree during the run, and gives the notes on it.
fn check_tree(runner: &Runner, watch: Option<Watch>, finished: &mut Finished) -> Vec<String> {
    let plan = &*runner.plan;
    // What a shard found about its own run belongs to no step of the plan.
    finished
        .outcomes
        .extend(plan.given.get(READ_ONLY).filter(|_| plan.dag.step(READ_ONLY).is_none()).cloned());
    let changes = watch.map(|watch| watch.end(&runner.rewrites, &runner.originals));
    let mut rewritten = runner.originals.sort_out(&runner.tree);
    let mut notes = Vec::new();
    if let Some(changes) = changes {
        let findings = changes.map(|changes| {
            notes.extend(changes.notes());
            changes.findings(&mut rewritten)
        });
        finished.outcomes.extend(own::check(READ_ONLY, findings));
    }
    notes.extend(rewritten.notes());
    runner.ignored_reads.report(&mut finished.outcomes);
    for path in &plan.repo.left_out {
        notes.push(format!("{} is too large to copy, so the steps ran without it", path.display()));
    }
    notes
}

/// Adds what the lane has against the change, and gives the flaky tests for the record.
fn check_quarantine(runner: &Runner, finished: &mut Finished) -> Vec<FlakyTest> {
    let mut flaky: Vec<_> =
        finished.outcomes.iter_mut().flat_map(|outcome| take(&mut outcome.flaky)).collect();
    if let Some(quarantine) = &runner.quarantine {
        finished.outcomes.extend(own::check(QUARANTINE, quarantine.guard(&runner.plan, &flaky)));
        flaky.extend(quarantine.listed());
    }
    flaky
}

fn notes(runner: &Runner, finished: &mut Finished, of_tree: Vec<String>) -> Vec<String> {
    let mut notes: IndexSet<String> = runner.plan.notes.iter().cloned().collect();
    notes.extend(runner.severities.expired.iter().cloned());
    notes.extend(finished.outcomes.iter_mut().flat_map(|outcome| take(&mut outcome.notes)));
    notes.extend(of_tree);
    notes.extend(runner.reuse.as_ref().and_then(|reuse| reuse.cache.close()));
    notes.into_iter().collect()
}

fn shard(plan: &Plan, outcomes: &[Outcome]) -> Option<Shard> {
    let (number, count) = plan.request.shard?;
    let measured = outcomes.iter().filter(|outcome| !outcome.coverage.files.is_empty());
    let coverage = measured.map(|outcome| (outcome.step.id.clone(), outcome.coverage.clone())).collect();
    let is_split =
        |outcome: &&Outcome| plan.units.iter().any(|unit| unit.is_split && unit.id == outcome.step.id);
    let split =
        outcomes.iter().filter(is_split).map(|outcome| (outcome.step.id.clone(), outcome.test_files.clone()));
    Some(Shard {
        number,
        count,
        request: serde_json::json!(plan.request.without_credentials()),
        coverage,
        split: split.collect(),
    })
}

fn since_last(plan: &Plan, run: &Run) -> Option<Since> {
    // An earlier record that cannot be read only means that there is nothing to compare with.
    let earlier = store::load(&store::last_of(&plan.repo.root, &plan.name)).ok()?;
    let has_stopped = |id: &str| run.steps.iter().any(|step| step.stopped_early && step.id == id);
    Some(since::compare(earlier, run, |step, file| !has_stopped(step) && looked_at(plan, step, file)))
}

/// Names the tree, but for gate's reports and the files `aside`, and the pipeline.
pub fn digests(plan: &Plan, definition: &serde_json::Value, aside: &[String]) -> Result<Digests, RepoError> {
    let tree = match &plan.tree {
        Some(given) => Some(given.clone()),
        None => plan.repo.tree_digest(&[&plan.pipeline.paths.reports[..], aside].concat())?,
    };
    let pipeline =
        text::digest([definition.to_string().as_str(), &serde_json::json!(plan.inputs).to_string()]);
    Ok(Digests { tree, pipeline })
}

/// The record of a run in which nothing has happened.
pub fn blank(pipeline: &str, id: &str, definition: serde_json::Value) -> Run {
    let (started_at, completed_at) = (record::now(), record::now());
    Run {
        schema_version: SCHEMA_VERSION,
        id: id.to_owned(),
        pipeline: pipeline.to_owned(),
        started_at,
        completed_at,
        definition,
        ..Run::default()
    }
}

/// Whether a step that was limited to the change saw a file. One that is gone has nothing left to find.
fn looked_at(plan: &Plan, step: &str, file: &str) -> bool {
    let selection =
        plan.dag.exactly(step).and_then(|node| plan.units.get(node.index())).map(|unit| &unit.selection);
    let has = |sorted: &[String]| paths::has(sorted, file);
    selection.is_some_and(|chosen| has(&chosen.files) || has(&chosen.related))
        || !plan.repo.root.join(file).exists()
}
