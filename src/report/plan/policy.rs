//! What will judge a run: thresholds, rules and locks, each with the place where it was set.

use serde::Serialize;
use serde_json::Value;

use crate::pipeline::{Condition, Loaded, Rule};
use crate::plan::Plan;
use crate::record::{self, Severity};
use crate::report::style::{BOLD, DIM, paint};
use crate::text;

/// How much of a rule's condition is shown without `-v`.
const SHORT_CONDITION: usize = 100;

#[derive(Serialize)]
pub(super) struct Policy<'a> {
    name: &'a str,
    digest: &'a str,
    loosened: &'a [record::Loosening],
    /// The least severity that fails a step.
    fail_on: Severity,
    inputs: Vec<Threshold<'a>>,
    rules: Vec<RuleEntry<'a>>,
    severity: Vec<SeverityEntry<'a>>,
    locks: &'a [record::PolicyLock],
}

#[derive(Serialize)]
struct Threshold<'a> {
    #[serde(flatten)]
    input: &'a record::Threshold,
    /// A rule reads it, or someone other than gate has set it.
    #[serde(skip)]
    is_notable: bool,
}

#[derive(Serialize)]
struct RuleEntry<'a> {
    name: &'a str,
    verdict: &'a str,
    when: String,
    origin: String,
}

#[derive(Serialize)]
struct SeverityEntry<'a> {
    name: &'a str,
    set: Option<Severity>,
    #[serde(rename = "match")]
    matcher: &'a Value,
    origin: String,
    #[serde(skip)]
    is_built_in: bool,
}

/// Whether the rule can give a verdict in this run.
fn can_trip(plan: &Plan, rule: &Rule) -> bool {
    let stage = rule.stage.as_ref().and_then(|name| plan.pipeline.stages.get_index_of(name));
    let has_steps =
        rule.stage.is_none() || plan.units.iter().any(|unit| unit.stage == rule.stage && unit.gate.may_run());
    !Condition::is_off(&rule.when) && has_steps && stage.is_none_or(|at| plan.stages[at].may_run())
}

fn rules<'a>(loaded: &Loaded, plan: &'a Plan) -> Vec<RuleEntry<'a>> {
    let mut entries = Vec::new();
    for (name, rule) in &plan.pipeline.rules {
        let Some(verdict) = rule.verdict.as_deref().filter(|_| can_trip(plan, rule)) else { continue };
        let source = rule.when.as_ref().and_then(Condition::source).unwrap_or("true");
        let when = source.split_whitespace().collect::<Vec<_>>().join(" ");
        let when = match rule.warns_until() {
            Some(day) => format!("it is after {day} and {when}"),
            None => when,
        };
        let origin = loaded.place_of(&["rules", name, "when"]).unwrap_or_default();
        entries.push(RuleEntry { name, verdict, when, origin });
    }
    entries
}

fn thresholds(plan: &Plan) -> Vec<Threshold<'_>> {
    let is_notable = |input: &record::Threshold| {
        input.in_rule
            || input.value.is_number()
            || input.locked_by.is_some()
            || !input.origin.starts_with("gate:")
    };
    plan.policy.thresholds.iter().map(|input| Threshold { input, is_notable: is_notable(input) }).collect()
}

fn severities<'a>(loaded: &'a Loaded, plan: &'a Plan) -> Vec<SeverityEntry<'a>> {
    let mut entries = Vec::new();
    for (name, rule) in plan.pipeline.severity.iter().filter(|(_, rule)| !Condition::is_off(&rule.when)) {
        let path = ["severity", name, "set"];
        entries.push(SeverityEntry {
            name,
            set: rule.set,
            matcher: &loaded.definition["severity"][name]["match"],
            origin: loaded.place_of(&path).unwrap_or_default(),
            is_built_in: loaded.is_built_in(&path),
        });
    }
    entries
}

/// A heading, and under it each row with its origin. Nothing if there is no row.
fn section(heading: &str, rows: Vec<(String, String)>) -> String {
    if rows.is_empty() {
        return String::new();
    }
    let width = rows.iter().map(|(row, _)| row.chars().count()).max().unwrap_or(0).min(60);
    let mut shown = format!("\n{}\n", paint(BOLD, heading));
    for (row, origin) in rows {
        let row = text::inert(&row);
        if origin.is_empty() {
            shown += &format!("  {row}\n");
        } else {
            shown += &format!("  {row:width$}  {}\n", paint(DIM, origin));
        }
    }
    shown
}

impl<'a> Policy<'a> {
    pub fn of(loaded: &'a Loaded, plan: &'a Plan) -> Self {
        let policy = &plan.policy;
        Self {
            name: &policy.name,
            digest: &policy.digest,
            loosened: &policy.loosened,
            fail_on: plan.pipeline.fail_on,
            inputs: thresholds(plan),
            rules: rules(loaded, plan),
            severity: severities(loaded, plan),
            locks: &policy.locks,
        }
    }

    pub fn listing(&self, verbose: bool) -> String {
        let mut inputs = Vec::new();
        for Threshold { input, .. } in self.inputs.iter().filter(|input| verbose || input.is_notable) {
            let lock = input.locked_by.as_ref().map(|file| format!(", locked by {file}")).unwrap_or_default();
            let row = format!("{} = {}", input.name, text::clip(&input.value.to_string(), 200));
            inputs.push((row, format!("{}{lock}", input.origin)));
        }

        let mut rules = vec![(
            format!("a step fails on a finding of severity {} or worse", self.fail_on.name()),
            String::new(),
        )];
        let longest = if verbose { usize::MAX } else { SHORT_CONDITION };
        for rule in &self.rules {
            let row = format!("{}: {} when {}", rule.name, rule.verdict, text::clip(&rule.when, longest));
            rules.push((row, rule.origin.clone()));
        }
        for rule in self.severity.iter().filter(|rule| verbose || !rule.is_built_in) {
            let severity = rule.set.map_or("", Severity::name);
            let findings =
                if rule.matcher.is_null() { "every finding".to_owned() } else { rule.matcher.to_string() };
            rules.push((format!("{}: severity {severity} for {findings}", rule.name), rule.origin.clone()));
        }

        let locks = self.locks.iter().map(|lock| (lock.entry.to_owned(), lock.origin.to_owned())).collect();
        section("inputs", inputs) + &section("rules", rules) + &section("locked", locks)
    }
}
