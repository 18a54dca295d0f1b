//! Describes the policy that will judge a run, and what the flags did to it.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{Plan, settings};
use crate::expr::inspect::{Form, inspect};
use crate::pipeline::{Condition, Loaded};
use crate::record::{Loosening, Policy, PolicyLock, ScopeKind, Threshold};
use crate::text;

pub(super) fn describe(loaded: &Loaded, plan: &Plan) -> Policy {
    let (inputs, metrics) = read_by_rules(plan);
    let threshold = |(name, value): (&String, &Value)| Threshold {
        name: name.clone(),
        value: value.clone(),
        origin: origin_of(loaded, plan, name),
        locked_by: loaded.locks.inputs.get(name).map(|lock| lock.file.clone()),
        in_rule: inputs.contains(name),
    };
    let locks = loaded.locks.all.iter();
    Policy {
        thresholds: plan.inputs.iter().map(threshold).collect(),
        metrics: metrics.into_iter().collect(),
        locks: locks
            .map(|lock| PolicyLock { entry: lock.entry.clone(), origin: lock.file.clone() })
            .collect(),
        loosened: [loosened_inputs(loaded, plan), other_loosenings(plan)].concat(),
        warn_only: plan.request.warn_only,
        ..loaded.policy.clone()
    }
}

/// The inputs, and the metrics.
fn read_by_rules(plan: &Plan) -> (BTreeSet<String>, BTreeSet<String>) {
    let (mut inputs, mut metrics) = (BTreeSet::new(), BTreeSet::new());
    for rule in plan.pipeline.rules.values().filter(|rule| rule.verdict.is_some()) {
        let Some(source) = rule.when.as_ref().and_then(Condition::source) else { continue };
        let uses = inspect(source, Form::Expression);
        for reference in uses.references.iter().chain(&uses.lookups) {
            match &reference.path[..] {
                [table, name, ..] if table == "inputs" => inputs.insert(name.clone()),
                [table, name, ..] if table == "metrics" => metrics.insert(name.clone()),
                _ => false,
            };
        }
    }
    (inputs, metrics)
}

fn origin_of(loaded: &Loaded, plan: &Plan, name: &str) -> String {
    if plan.request.sets_input(name) {
        return Threshold::FROM_FLAG.to_owned();
    }
    let key =
        if plan.inputs[name] == plan.pipeline.inputs[name].default { "default" } else { "default_from" };
    loaded.place_of(&["inputs", name, key]).unwrap_or_default()
}

fn shown(value: &Value) -> String {
    text::clip(&text::of_value(value), 200)
}

fn loosened_inputs(loaded: &Loaded, plan: &Plan) -> Vec<Loosening> {
    let mut all = Vec::new();
    for (name, value) in plan.inputs.iter().filter(|(name, _)| plan.request.sets_input(name)) {
        let input = &plan.pipeline.inputs[name];
        let usual = settings::without_flag(input, &plan.context).unwrap_or_else(|_| input.default.clone());
        if input.is_loosened(&usual, value) {
            let place = loaded.place_of(&["inputs", name, "default"]).unwrap_or_default();
            let effect = format!("{place} sets {}", text::clip(&usual.to_string(), 200));
            all.push(Loosening { flag: format!("--{name}={}", shown(value)), effect });
        }
    }
    all
}

fn other_loosenings(plan: &Plan) -> Vec<Loosening> {
    let request = &plan.request;
    let is_narrowed = plan.pipeline.scope == ScopeKind::Full && plan.scope.kind != ScopeKind::Full;
    let scope = if plan.scope.kind == ScopeKind::Staged { "staged" } else { "changed" };
    let all = [
        (
            !request.only.is_empty(),
            format!("--only {}", request.only.join(",")),
            "the other steps did not run",
        ),
        (!request.skip.is_empty(), format!("--skip {}", request.skip.join(",")), "those steps did not run"),
        (is_narrowed, format!("--scope {scope}"), "the pipeline checks every file"),
        (request.new_only, "--new-only".to_owned(), "old lint findings do not block"),
    ];
    let given = all.into_iter().filter(|(is_given, ..)| *is_given);
    given
        .map(|(_, flag, effect)| Loosening { flag: text::clip(&flag, 200), effect: effect.to_owned() })
        .collect()
}
