//! One whole run: the steps, the checks on the run itself, the verdict and the record.

use std::sync::Arc;
use std::time::Duration;

use crate::expr;
use crate::os::Interrupts;
use crate::plan::Plan;
use crate::record::{
    self, Category, Digests, Finding, Level, Outcome, Run, SCHEMA_VERSION, Severity, Shard, Status,
    StepResult, store,
};
use crate::repo::Snapshot;
use crate::schedule::Durations;
use crate::step::Runner;
use crate::verdict::{self, Finished, since};
use crate::{schedule, text};

const SHOWN_FINDINGS: usize = 50;

/// Runs async work with gate's own handling of signals, which lasts until the process ends.
pub fn with_signals<T>(work: impl AsyncFnOnce(&mut Interrupts) -> T) -> Result<T, String> {
    let fault = |error: std::io::Error| format!("cannot start: {error}");
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .thread_stack_size(16 << 20)
        .build()
        .map_err(fault)?;
    let result = runtime.block_on(async { Ok(work(&mut Interrupts::listen()?).await) });
    // A question that was never answered still waits on stdin.
    runtime.shutdown_timeout(Duration::ZERO);
    result.map_err(fault)
}

pub fn run(runner: &Arc<Runner>, jobs: usize, definition: serde_json::Value) -> Result<Run, String> {
    let plan = &*runner.plan;
    let started_at = record::now();
    plan.repo.clear_abandoned_worktrees();
    let shown =
        plan.pipeline.show_findings.as_ref().map(|data| expr::compute(data, &plan.context)).transpose()?;
    let findings_shown = shown
        .map_or(Some(SHOWN_FINDINGS), |count| count.as_usize())
        .ok_or("`show_findings` must be a whole number")?;
    let snapshot = plan
        .pipeline
        .read_only
        .then(|| plan.repo.snapshot())
        .transpose()
        .map_err(|error| error.to_string())?;

    let (digests, durations) = (digests(plan, &definition, &[])?, Durations::read(plan));
    let mut finished = with_signals(async |signals| {
        let finished = schedule::run(runner, jobs, &durations, signals).await;
        if let Some(reuse) = &runner.reuse {
            tokio::select! {
                () = reuse.cache.share() => {}
                _ = signals.next() => {}
            }
        }
        finished
    })?;
    plan.repo.keep_digests();
    // What a shard found about its own run belongs to no step of the plan.
    finished
        .outcomes
        .extend(plan.given.get("read_only").filter(|_| plan.dag.step("read_only").is_none()).cloned());
    let shard = plan.request.shard.map(|(number, count)| {
        let measured = finished.outcomes.iter().filter(|outcome| !outcome.coverage.files.is_empty());
        Shard {
            number,
            count,
            request: serde_json::json!(plan.request),
            coverage: measured.map(|outcome| (outcome.step.id.clone(), outcome.coverage.clone())).collect(),
        }
    });

    let mut flaky: Vec<_> =
        finished.outcomes.iter_mut().flat_map(|outcome| std::mem::take(&mut outcome.flaky)).collect();
    let notes = finished.outcomes.iter_mut().flat_map(|outcome| std::mem::take(&mut outcome.notes));
    let notes: indexmap::IndexSet<String> = plan
        .notes
        .iter()
        .chain(&runner.severities.expired)
        .cloned()
        .chain(notes)
        .chain(runner.reuse.as_ref().and_then(|reuse| reuse.cache.close()))
        .collect();
    if let Some(before) = &snapshot {
        own_check(&mut finished, "read_only", spoiled_files(runner, before));
    }
    if let Some(quarantine) = &runner.quarantine {
        own_check(&mut finished, "quarantine", quarantine.guard(plan, &flaky));
        flaky.extend(quarantine.listed());
    }
    let judged = verdict::judge(plan, finished);
    durations.keep(&judged.steps);
    let mut run = Run {
        shard,
        started_at,
        digests,
        folder: runner.folder.relative.clone(),
        verdict: judged.verdict,
        stages: judged.stages,
        steps: judged.steps,
        findings: judged.findings,
        metrics: judged.metrics,
        notes: notes.into_iter().collect(),
        flaky,
        findings_shown,
        scope: plan.scope.clone(),
        partial: plan.is_partial(),
        projects: plan.projects.iter().map(|project| project.info(&plan.pipeline)).collect(),
        inputs: plan.inputs.clone(),
        vars: plan.vars.clone(),
        duration_ms: runner.started.elapsed().as_millis() as u64,
        ..blank(&plan.name, &runner.folder.id, definition)
    };
    // An earlier record that cannot be read only means that there is nothing to compare with.
    let earlier = store::load(&store::last_of(&plan.repo.root, &plan.name)).ok();
    run.since =
        earlier.map(|earlier| since::compare(earlier, &run, |step, file| looked_at(plan, step, file)));
    record::redact::remove_from(run, &runner.folder.path).map_err(|error| error.to_string())
}

/// Names the tree, but for gate's reports and the files `aside`, and the pipeline.
pub fn digests(plan: &Plan, definition: &serde_json::Value, aside: &[String]) -> Result<Digests, String> {
    let tree = || {
        plan.repo
            .tree_digest(&[&plan.pipeline.paths.reports[..], aside].concat())
            .map_err(|error| error.to_string())
    };
    let pipeline =
        text::digest([definition.to_string().as_str(), &serde_json::json!(plan.inputs).to_string()]);
    Ok(Digests { tree: plan.tree.clone().map_or_else(tree, |given| Ok(Some(given)))?, pipeline })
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
    let has = |sorted: &[String]| sorted.binary_search_by(|known| known.as_str().cmp(file)).is_ok();
    selection.is_some_and(|chosen| has(&chosen.files) || has(&chosen.related))
        || !plan.repo.root.join(file).exists()
}

fn spoiled_files(runner: &Runner, before: &Snapshot) -> Result<Vec<Finding>, String> {
    let changed = runner.plan.repo.changed_since(before).map_err(|error| error.to_string())?;
    let is_registry = |file: &String| {
        runner.quarantine.as_ref().is_some_and(|quarantine| quarantine.registry.shown == *file)
    };
    let finding = |file: &String| {
        Finding::new(
            Level::Error,
            format!("{file} changed during the run, so the checks did not judge it as it was"),
        )
        .at(file, None, None)
        .rule(Some("read-only"))
        .category(Category::Notice)
        .suggestion(Some("review the edit, and take `--fix` or `--write` out of the command that made it"))
    };
    Ok(changed.iter().filter(|file| !is_registry(file)).map(finding).collect())
}

/// Adds a step for what gate found about the run itself, if it found anything. No rule can lower it.
fn own_check(finished: &mut Finished, id: &str, found: Result<Vec<Finding>, String>) {
    let step = StepResult {
        id: id.to_owned(),
        name: id.to_owned(),
        status: Status::Failed,
        whole: true,
        ..StepResult::default()
    };
    let owned = |finding: Finding| Finding {
        step: id.to_owned(),
        severity: Severity::Critical,
        fingerprint: text::digest([id, &finding.message]),
        ..finding
    };
    match found {
        Ok(findings) if findings.is_empty() => {}
        Ok(findings) => finished.outcomes.push(Outcome {
            step,
            findings: findings.into_iter().map(owned).collect(),
            ..Outcome::default()
        }),
        Err(why) => finished.outcomes.push(Outcome { step, ..Outcome::default() }.unverified(why)),
    }
}
