//! A stage's result, from those of its steps.

use std::collections::{HashMap, HashSet};

use crate::pipeline::{Condition, Stage};
use crate::plan::{Gate, Plan};
use crate::record::{SkipKind, StageResult, Status, StepResult};

/// One result for each stage that the pipeline uses. `gates` says whether each applied.
pub fn summarise(plan: &Plan, gates: &[Gate], steps: &[&StepResult]) -> Vec<StageResult> {
    let mut by_stage: HashMap<&str, Vec<&StepResult>> = HashMap::new();
    for step in steps {
        if let Some(stage) = &step.stage {
            by_stage.entry(stage).or_default().push(step);
        }
    }
    let only_rules = stages_with_only_rules(plan);
    let mut results = Vec::new();
    for ((id, spec), gate) in plan.pipeline.stages.iter().zip(gates).filter(|((_, spec), _)| !spec.dropped) {
        let own = by_stage.remove(id.as_str()).unwrap_or_default();
        let mut stage = totals(id, spec, &own);
        let has_result =
            stage.status != Status::Skipped || *gate == Gate::Open && only_rules.contains(id.as_str());
        if !gate.may_run() || !has_result {
            explain_absence(plan, spec, gate, &own, &mut stage);
        }
        results.push(stage);
    }
    results
}

fn stages_with_only_rules(plan: &Plan) -> HashSet<&str> {
    let rules = plan.pipeline.rules.values().filter(|rule| !Condition::is_off(&rule.when));
    let mut stages: HashSet<&str> = rules.filter_map(|rule| rule.stage.as_deref()).collect();
    for stage in plan.units.iter().filter_map(|unit| unit.stage.as_deref()) {
        stages.remove(stage);
    }
    stages
}

fn totals(id: &str, spec: &Stage, steps: &[&StepResult]) -> StageResult {
    let mut stage = StageResult {
        id: id.to_owned(),
        title: spec.title.as_deref().unwrap_or(id).to_owned(),
        phase: spec.phase.clone(),
        ..StageResult::default()
    };
    let (mut start, mut end) = (u64::MAX, 0);
    for step in steps {
        stage.status = stage.status.max(step.status);
        stage.tests += step.tests;
        if step.command.is_some() || step.duration_ms > 0 {
            start = start.min(step.started_ms);
            end = end.max(step.started_ms + step.duration_ms);
        }
    }
    stage.duration_ms = end.saturating_sub(start);
    stage
}

/// Says why a stage did not run, and makes it unverified if it is required.
fn explain_absence(plan: &Plan, spec: &Stage, gate: &Gate, steps: &[&StepResult], stage: &mut StageResult) {
    let is_left_out = gate.is_left_out() || steps.iter().any(|step| step.left_out);
    let gate = if gate.may_run() { why_no_step_ran(plan, spec, steps) } else { gate.clone() };
    match gate.unless_required(if is_left_out { &None } else { &spec.required }, &plan.context) {
        Gate::Skip(kind, why) => (stage.skip_kind, stage.reason) = (Some(kind), Some(why)),
        Gate::Unverified(why) => (stage.status, stage.reason) = (Status::Unverified, Some(why)),
        Gate::Open | Gate::Later => {}
    }
    if stage.skip_kind == Some(SkipKind::NotApplicable) {
        stage.label = rendered(plan, &spec.skip_label).filter(|label| !label.is_empty());
    }
}

fn why_no_step_ran(plan: &Plan, spec: &Stage, steps: &[&StepResult]) -> Gate {
    let telling = steps.iter().rev().max_by_key(|step| (step.skip_kind, !step.quiet));
    if let Some(step) = telling.filter(|step| !step.quiet)
        && let (Some(kind), Some(why)) = (step.skip_kind, &step.reason)
        // A check that looked, and found nothing to judge, knows best why.
        && (kind != SkipKind::NotApplicable || spec.skip_reason.is_none() || step.command.is_some())
    {
        return Gate::Skip(kind, why.clone());
    }
    let why = rendered(plan, &spec.skip_reason).unwrap_or("no project here has a tool set up for it".into());
    Gate::Skip(SkipKind::NotApplicable, why)
}

fn rendered(plan: &Plan, template: &Option<String>) -> Option<String> {
    crate::expr::text(template.as_ref()?, &plan.context).ok()
}
