//! The pipeline's own verdict rules.

use super::reason::blocked;
use crate::expr::inspect::{Form, inspect};
use crate::expr::{self, Context};
use crate::pipeline::{Condition, Rule, VerdictSpec};
use crate::plan::{Gate, Plan};
use crate::record::{Metrics, Reason, StageResult, Status};

/// Whether a rule reads something that `--only` or `--skip` left out.
fn about_left_out(plan: &Plan, source: &str, gates: &[Gate], metrics: &Metrics) -> bool {
    let left_out = |node| {
        let members = plan.dag.members(node);
        !members.is_empty() && members.iter().all(|index| plan.units[*index].left_out)
    };
    inspect(source, Form::Expression).references.iter().any(|reference| {
        match (reference.path[0].as_str(), reference.path.get(1)) {
            ("steps", Some(name)) => plan.dag.step(name).is_some_and(left_out),
            ("stages", Some(name)) => {
                plan.pipeline.stages.get_index_of(name).is_some_and(|at| gates[at].is_left_out())
                    || plan.dag.target(name).is_some_and(left_out)
            }
            ("metrics", Some(name)) => !metrics.contains_key(name),
            _ => false,
        }
    })
}

/// The verdict itself or, where its `when` does not hold, the next worse one that does.
fn in_force<'a>(plan: &'a Plan, verdict: &'a str) -> &'a str {
    let all = &plan.pipeline.verdicts;
    let Some(at) = all.iter().position(|spec| spec.name == verdict) else { return verdict };
    let holds = |spec: &&VerdictSpec| Condition::holds(&spec.when, true, &plan.context).unwrap_or(false);
    &all[..=at].iter().rfind(holds).unwrap_or(&all[0]).name
}

fn tripped(name: &str, rule: &Rule, verdict: &str, context: &Context) -> Reason {
    // A rule that tripped stands even if its wording is broken.
    let say = |text: &String| {
        expr::text(text, context).unwrap_or_else(|mistake| format!("{text} ({mistake})")).trim().to_owned()
    };
    let because = rule.because.as_ref().map(say).unwrap_or_else(|| {
        match rule.when.as_ref().and_then(Condition::source) {
            Some(source) => format!("`{}` holds", source.trim()),
            None => format!("the rule `{name}` always holds"),
        }
    });
    Reason {
        rule: name.to_owned(),
        verdict: verdict.to_owned(),
        because,
        fix: rule.fix.as_ref().map(say),
        stage: rule.stage.clone(),
    }
}

/// For a rule that does not block yet. `holds` is `None` if it cannot be evaluated.
fn warning(
    plan: &Plan,
    name: &str,
    holds: Option<bool>,
    last_day: &str,
    context: &Context,
) -> Option<Reason> {
    // A verdict with a `when` may be turned into one that blocks.
    let passing = plan.pipeline.verdicts.iter().find(|spec| spec.exit == 0 && spec.when.is_none())?;
    let rule = &plan.pipeline.rules[name];
    let later = rule.verdict.as_ref().filter(|_| holds != Some(false))?;
    let mut reason = tripped(name, rule, &passing.name, context);
    reason.because = match holds {
        Some(_) => format!("{} (a warning until {last_day}, then {later})", reason.because),
        None => format!("the rule `{name}` cannot be evaluated (a warning until {last_day})"),
    };
    Some(reason)
}

/// Gives a reason for each rule that trips, and marks the stages that the rules judge.
pub(super) fn apply(
    plan: &Plan,
    context: &Context,
    gates: &[Gate],
    metrics: &Metrics,
    stages: &mut [StageResult],
) -> Vec<Reason> {
    let mut reasons = Vec::new();
    let before: Vec<Status> = stages.iter().map(|stage| stage.status).collect();
    for (name, rule) in plan.pipeline.rules.iter().filter(|(_, rule)| !Condition::is_off(&rule.when)) {
        let at = stages.iter().position(|stage| Some(&stage.id) == rule.stage.as_ref());
        let source = rule.when.as_ref().and_then(Condition::source).unwrap_or("true");
        if at.is_some_and(|at| stages[at].skip_kind.is_some())
            || plan.is_partial() && about_left_out(plan, source, gates, metrics)
        {
            continue;
        }
        let holds = Condition::holds(&rule.when, false, context);
        if let Some(last_day) = rule.warns_until() {
            reasons.extend(warning(plan, name, holds.ok(), last_day, context));
            continue;
        }
        let status = match holds {
            Ok(false) => Status::Passed,
            Ok(true) => {
                at.into_iter().filter(|_| rule.label.is_some()).for_each(|at| {
                    _ = stages[at].label.get_or_insert_with(|| rule.label.clone().unwrap_or_default())
                });
                let verdict = rule.verdict.as_ref().map(|verdict| in_force(plan, verdict));
                reasons.extend(verdict.map(|verdict| tripped(name, rule, verdict, context)));
                match verdict.map(|verdict| plan.pipeline.exit_of(verdict)) {
                    Some(1) => Status::Failed,
                    Some(3) => Status::Unverified,
                    _ => Status::Passed,
                }
            }
            // The step that should have measured it has already said why it did not.
            Err(_)
                if at.is_some_and(|at| before[at] > Status::Passed)
                    && !plan.units.iter().any(|unit| unit.optional && unit.stage == rule.stage) =>
            {
                continue;
            }
            Err(mistake) => {
                let because = format!("the rule `{name}` cannot be evaluated: {mistake}");
                reasons.push(Reason {
                    stage: rule.stage.clone(),
                    ..blocked(
                        name,
                        because,
                        "make the step that measures it run, or guard the rule with `is defined`",
                    )
                });
                Status::Unverified
            }
        };
        at.into_iter().for_each(|at| stages[at].status = stages[at].status.max(status));
    }
    reasons
}
