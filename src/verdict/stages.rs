//! A stage's result, from those of its steps.

use std::collections::{HashMap, HashSet};

use crate::pipeline::Condition;
use crate::plan::{Gate, Plan};
use crate::record::{SkipKind, StageResult, Status, StepResult};

/// One result for each stage that the pipeline uses. `gates` says whether each applied.
pub fn summarise(plan: &Plan, gates: &[Gate], steps: &[&StepResult]) -> Vec<StageResult> {
    let mut by_stage: HashMap<&str, Vec<&StepResult>> = HashMap::new();
    steps
        .iter()
        .for_each(|step| step.stage.iter().for_each(|stage| by_stage.entry(stage).or_default().push(step)));
    let has_steps: HashSet<&str> = plan.units.iter().filter_map(|unit| unit.stage.as_deref()).collect();
    let has_rules: HashSet<&str> = (plan.pipeline.rules.values())
        .filter(|rule| !Condition::is_off(&rule.when))
        .filter_map(|rule| rule.stage.as_deref())
        .collect();
    let live = plan.pipeline.stages.iter().zip(gates).filter(|((_, spec), _)| !spec.dropped);
    live.map(|((id, spec), gate)| {
        let own = by_stage.remove(id.as_str()).unwrap_or_default();
        let mut stage = StageResult {
            id: id.clone(),
            title: spec.title.clone().unwrap_or_else(|| id.clone()),
            phase: spec.phase.clone(),
            ..StageResult::default()
        };
        stage.status = own.iter().map(|step| step.status).max().unwrap_or_default();
        own.iter().for_each(|step| stage.tests += step.tests);
        let timed = || own.iter().filter(|step| step.command.is_some() || step.duration_ms > 0);
        let (start, end) = (
            timed().map(|step| step.started_ms).min(),
            timed().map(|step| step.started_ms + step.duration_ms).max(),
        );
        stage.duration_ms = end.unwrap_or(0) - start.unwrap_or(0);

        let telling =
            own.iter().rev().max_by_key(|step| (step.skip_kind, !step.quiet)).filter(|step| !step.quiet);
        // A check that looked, and found nothing to judge, knows best why.
        let tried = telling.is_some_and(|step| step.command.is_some());
        let left_out = gate.is_left_out() || own.iter().any(|step| step.left_out);
        let gate = match gate {
            Gate::Open | Gate::Later if stage.status != Status::Skipped => return stage,
            // With no step of its own, its rules decide.
            Gate::Open if !has_steps.contains(id.as_str()) && has_rules.contains(id.as_str()) => {
                return stage;
            }
            Gate::Open | Gate::Later => {
                match telling.and_then(|step| step.skip_kind.zip(step.reason.clone())) {
                    Some((kind, why))
                        if kind != SkipKind::NotApplicable || spec.skip_reason.is_none() || tried =>
                    {
                        Gate::Skip(kind, why)
                    }
                    _ => {
                        let explained = spec
                            .skip_reason
                            .as_ref()
                            .and_then(|text| crate::expr::text(text, &plan.context).ok());
                        Gate::Skip(
                            SkipKind::NotApplicable,
                            explained.unwrap_or_else(|| "no project here has a tool set up for it".into()),
                        )
                    }
                }
            }
            closed => closed.clone(),
        };
        match gate.unless_required(if left_out { &None } else { &spec.required }, &plan.context) {
            Gate::Skip(kind, why) => (stage.skip_kind, stage.reason) = (Some(kind), Some(why)),
            Gate::Unverified(why) => (stage.status, stage.reason) = (Status::Unverified, Some(why)),
            Gate::Open | Gate::Later => {}
        }
        if stage.skip_kind == Some(SkipKind::NotApplicable) {
            let label = spec.skip_label.as_ref().and_then(|text| crate::expr::text(text, &plan.context).ok());
            stage.label = label.filter(|label| !label.is_empty());
        }
        stage
    })
    .collect()
}
