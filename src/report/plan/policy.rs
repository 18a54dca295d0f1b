//! What will judge a run: thresholds, rules and locks, each with the place where it was set.

use serde::Serialize;
use serde_json::Value;

use crate::expr::inspect::{Form, inspect};
use crate::pipeline::{Condition, Loaded, Rule};
use crate::plan::Plan;
use crate::record::Severity;
use crate::report::style::{BOLD, DIM, paint};
use crate::text;

/// How much of a rule's condition is shown without `-v`.
const SHORT_CONDITION: usize = 100;

#[derive(Serialize)]
pub(super) struct Policy<'a> {
    /// The least severity that fails a step.
    fail_on: Severity,
    inputs: Vec<Threshold<'a>>,
    rules: Vec<RuleEntry<'a>>,
    severity: Vec<SeverityEntry<'a>>,
    locks: Vec<LockEntry<'a>>,
}

#[derive(Serialize)]
struct Threshold<'a> {
    name: &'a str,
    value: &'a Value,
    origin: String,
    /// The file that locks it.
    locked_by: Option<&'a str>,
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

#[derive(Serialize)]
struct LockEntry<'a> {
    entry: &'a str,
    origin: &'a str,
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
        let origin = loaded.place_of(&["rules", name, "when"]).unwrap_or_default();
        entries.push(RuleEntry { name, verdict, when, origin });
    }
    entries
}

fn thresholds<'a>(loaded: &'a Loaded, plan: &'a Plan, rules: &[RuleEntry]) -> Vec<Threshold<'a>> {
    let mut read = Vec::new();
    for rule in rules {
        read.extend(inspect(&rule.when, Form::Expression).references.into_iter().map(|found| found.path));
    }
    let mut entries = Vec::new();
    for (name, value) in &plan.inputs {
        let is_flag = plan.request.sets_input(name);
        let key = if *value == plan.pipeline.inputs[name].default { "default" } else { "default_from" };
        let path = ["inputs", name, key];
        let origin =
            if is_flag { "the command line".to_owned() } else { loaded.place_of(&path).unwrap_or_default() };
        let locked_by = loaded.locks.inputs.get(name).map(|lock| lock.file.as_str());
        let is_read = read.iter().any(|path| path.starts_with(&["inputs".to_owned(), name.clone()]));
        let is_notable =
            is_read || is_flag || value.is_number() || locked_by.is_some() || !loaded.is_built_in(&path);
        entries.push(Threshold { name, value, origin, locked_by, is_notable });
    }
    entries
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
        let rules = rules(loaded, plan);
        let locks = loaded.locks.all.iter().map(|lock| LockEntry { entry: &lock.entry, origin: &lock.file });
        Self {
            fail_on: plan.pipeline.fail_on,
            inputs: thresholds(loaded, plan, &rules),
            rules,
            severity: severities(loaded, plan),
            locks: locks.collect(),
        }
    }

    pub fn listing(&self, verbose: bool) -> String {
        let mut inputs = Vec::new();
        for input in self.inputs.iter().filter(|input| verbose || input.is_notable) {
            let lock = input.locked_by.map(|file| format!(", locked by {file}")).unwrap_or_default();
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
