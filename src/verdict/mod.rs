//! Judging: a pure function of a pipeline and what its steps found.

mod built_in;
mod metrics;
mod order;
pub mod own;
mod reason;
mod rules;
mod severity;
pub mod since;
mod stages;
mod statements;

use std::cmp::Reverse;
use std::collections::HashMap;

pub use metrics::combine;
pub use severity::{Severities, SeverityError};
pub use stages::summarise;

use crate::expr::Value;
use crate::expr::results::Results;
use crate::pipeline::{BLOCKED, Pipeline};
use crate::plan::accounting::{self, Accounts};
use crate::plan::{Gate, Plan};
use crate::record::{Finding, Metrics, Outcome, Reason, StageResult, StepResult, Verdict};

/// All that the steps of a run came to.
#[derive(Debug, Default)]
pub struct Finished {
    /// In the plan's order.
    pub outcomes: Vec<Outcome>,
    /// Whether each stage applied.
    pub stages: Vec<Gate>,
    /// The exit code of the signal that cut the run short.
    pub interrupted: Option<u8>,
}

pub struct Judgement {
    pub verdict: Verdict,
    pub stages: Vec<StageResult>,
    pub steps: Vec<StepResult>,
    pub findings: Vec<Finding>,
    pub metrics: Metrics,
    pub accounts: Accounts,
}

/// Lower is worse: by exit code first, with BLOCKED between 1 and 0, then by place in the list.
fn rank(pipeline: &Pipeline, verdict: &str) -> (u8, Option<usize>) {
    let class = [3, 1, 0, 2][usize::from(pipeline.exit_of(verdict))];
    (class, pipeline.verdicts.iter().position(|spec| spec.name == verdict))
}

/// `base` is what rules see under that name.
pub fn judge(plan: &Plan, finished: Finished, base: Value) -> Judgement {
    let pipeline = &plan.pipeline;
    let Finished { outcomes, stages: gates, interrupted } = finished;
    let accounts = accounting::tally(plan, &outcomes);
    let (metrics, mut reasons) = metrics::of_run(plan, &outcomes);
    let mut stages =
        summarise(plan, &gates, &outcomes.iter().map(|outcome| &outcome.step).collect::<Vec<_>>());
    let (steps, findings): (Vec<_>, Vec<_>) =
        outcomes.into_iter().map(|outcome| (outcome.step, outcome.findings)).unzip();
    let mut findings: Vec<Finding> =
        findings.into_iter().flatten().chain(built_in::warnings(&steps)).collect();
    let places: HashMap<&str, usize> =
        order::causes_first(plan, &steps).into_iter().map(|step| step.id.as_str()).zip(0..).collect();
    findings.sort_by_key(|finding| (Reverse(finding.severity), places.get(finding.step.as_str()).copied()));

    if interrupted.is_none() && !plan.no_change && plan.request.shard.is_none() && !pipeline.rules.is_empty()
    {
        let results = Results {
            steps: steps.iter().collect(),
            findings: findings.iter().collect(),
            stages: &stages,
            metrics: &metrics,
            deciding: true,
        };
        let not_checked = crate::expr::value_of(&accounts.not_checked);
        let context = results.enter(&plan.context).with([("base", base), ("not_checked", not_checked)]);
        reasons.extend(rules::apply(plan, &context, &gates, &metrics, &mut stages));
    }
    let summary = pipeline.summary.as_ref().and_then(|template| {
        let (steps, findings) = (steps.iter().collect(), findings.iter().collect());
        let results = Results { steps, findings, stages: &stages, metrics: &metrics, deciding: false };
        let said = crate::expr::text(template, &results.enter(&plan.context));
        Some(said.unwrap_or_else(|mistake| format!("`summary` cannot be evaluated: {mistake}")))
            .filter(|said| !said.is_empty())
    });
    let ruled = reasons.len();
    for mut built_in in built_in::reasons(
        plan,
        &steps,
        &findings,
        &stages,
        &gates,
        &accounts.not_checked,
        interrupted.is_some(),
    ) {
        // A failure goes by the name that a rule has given to its stage's.
        let names_it = |reason: &&Reason| {
            reason.stage.is_some() && reason.stage == built_in.stage && pipeline.exit_of(&reason.verdict) == 1
        };
        if let Some(rule) = reasons[..ruled].iter().find(names_it).filter(|_| built_in.rule == "floor.failed")
        {
            built_in.verdict.clone_from(&rule.verdict);
        }
        reasons.push(built_in);
    }
    let fix = "take the setting out, or ask the policy's owner for an exception";
    reasons.extend(plan.broken_lock.clone().map(|refusal| reason::blocked("floor.locks", refusal, fix)));
    // A phase's rules judge what its steps measured, so they stand below those steps' own failures.
    if stages.iter().any(|stage| stage.phase.is_some()) {
        reasons.rotate_left(ruled);
    }
    reasons.sort_by_key(|reason| rank(pipeline, &reason.verdict));
    let worst = reasons.first().map(|reason| reason.verdict.clone());
    let name = worst.or_else(|| pipeline.verdicts.last().map(|best| best.name.clone())).unwrap_or_default();
    let verdict = match interrupted {
        Some(exit) => Verdict { name: BLOCKED.to_owned(), exit, reasons, summary },
        None => Verdict { exit: pipeline.exit_of(&name), name, reasons, summary },
    };
    Judgement { verdict, stages, steps, findings, metrics, accounts }
}
