//! `rules`, `only` and `except`: when a job, an include or the whole pipeline applies.

use super::expression::{evaluate, matches};
use super::variables::{Source, Variables};
use crate::import::condition::{ALWAYS, Condition, NEVER};
use crate::import::patterns::{matching_files, path_filter};
use crate::import::sources::{Sources, Unreadable};
use crate::import::value::Value;
use crate::import::yaml::{Node, model};

model! {
    Rule { condition: "if", changes: "changes", exists: "exists", when: "when" }
    ignores "allow_failure variables needs start_in interruptible auto_cancel"
}

/// Whether a `when` starts the job by itself in a pipeline that has not failed.
pub fn starts(when: &Node) -> bool {
    !["never", "manual", "on_failure"].contains(&when.str())
}

/// Each rule that starts the job, with the condition under which it is the first to match.
pub fn starting<'a>(
    sources: &Sources,
    owner: &'a Node,
    variables: &Variables,
) -> Result<Vec<(Condition, &'a Node)>, Unreadable> {
    if !owner["rules"].exists() {
        return Ok(Vec::from_iter(starts(&owner["when"]).then_some((ALWAYS, &owner["rules"]))));
    }
    let mut found: Vec<(Condition, &Node)> = Vec::new();
    let mut none_refused = ALWAYS;
    let mut none_matched = ALWAYS;
    for node in owner["rules"].flattened() {
        let rule = Rule::new(node);
        if let Some(key) = rule.unread.first() {
            return Err(key.clone());
        }
        let mut holds = changes(rule.changes, variables).and(exists(sources, rule.exists, variables));
        if rule.condition.exists() {
            holds = evaluate(rule.condition, variables)?.and(holds);
        }
        if !starts(rule.when.or(&owner["when"])) {
            // Every path counts as changed in the full scope, which must not turn a job off.
            if !rule.changes.exists() {
                none_refused = none_refused.and(holds.clone().negated());
                none_matched = none_matched.and(holds.negated());
            }
            continue;
        }
        if none_matched.clone().and(holds.clone()) != NEVER {
            // Rules that say the same of the job need not exclude each other.
            let is_plain = |rule: &Node| !rule["variables"].exists() && !rule["allow_failure"].exists();
            let are_alike = is_plain(node) && found.iter().all(|(_, earlier)| is_plain(earlier));
            found.push((
                if are_alike { &none_refused } else { &none_matched }.clone().and(holds.clone()),
                node,
            ));
        }
        none_matched = none_matched.and(holds.negated());
    }
    Ok(found)
}

pub fn applies(sources: &Sources, owner: &Node, variables: &Variables) -> Result<Condition, Unreadable> {
    Ok(Condition::any(starting(sources, owner, variables)?.into_iter().map(|(condition, _)| condition)))
}

fn changes(node: &Node, variables: &Variables) -> Condition {
    let patterns = node["paths"].or(node).flattened().into_iter();
    let globs: Option<Vec<String>> = patterns.map(|pattern| path_filter(&variables.text(pattern))).collect();
    globs.filter(|_| node.exists()).map_or(ALWAYS, |globs| Condition::changed(&globs))
}

fn exists(sources: &Sources, node: &Node, variables: &Variables) -> Condition {
    if !node.exists() || node["project"].exists() {
        return ALWAYS;
    }
    for pattern in node["paths"].or(node).flattened() {
        let glob = variables.text(pattern);
        let glob = if glob.ends_with('/') { format!("{glob}**") } else { glob };
        if matching_files(sources.files(), &glob).iter().any(|file| sources.has(file)) {
            return ALWAYS;
        }
    }
    NEVER
}

/// The older keys. Without any key, a job runs for branches, or wherever `workflow:rules` starts a pipeline.
pub fn only_and_except(
    job: &Node,
    has_workflow_rules: bool,
    variables: &Variables,
) -> Result<Condition, Unreadable> {
    if job["rules"].exists() {
        return Ok(ALWAYS);
    }
    let only = match job["only"].exists() {
        true => Condition::all(clauses(&job["only"], variables)?),
        false => Condition::Fixed(has_workflow_rules || variables.source != Source::MergeRequest),
    };
    let mut except = job["except"].clone();
    // As for rules, a path filter never turns a job off.
    if let crate::import::yaml::Value::Table(table) = &mut except.value {
        table.shift_remove("changes");
    }
    Ok(only.and(Condition::any(clauses(&except, variables)?).negated()))
}

fn clauses(node: &Node, variables: &Variables) -> Result<Vec<Condition>, Unreadable> {
    let mut clauses = Vec::new();
    let refs = if node.is_table() { &node["refs"] } else { node };
    if refs.exists() {
        clauses.push(Condition::any(refs.texts().into_iter().map(|name| is_ref(name, variables))));
    }
    if node["variables"].exists() {
        let each = node["variables"].flattened().into_iter().map(|source| evaluate(source, variables));
        clauses.push(Condition::any(each.collect::<Result<Vec<_>, _>>()?));
    }
    if node["changes"].exists() {
        clauses.push(changes(&node["changes"], variables));
    }
    Ok(clauses)
}

fn is_ref(name: &str, variables: &Variables) -> Condition {
    let is_request = variables.source == Source::MergeRequest;
    let branch = variables.expand("$CI_COMMIT_REF_NAME");
    match name.split('@').next().unwrap_or(name) {
        "merge_requests" => Condition::Fixed(is_request),
        _ if is_request => NEVER,
        "branches" | "pushes" => ALWAYS,
        "tags"
        | "schedules"
        | "web"
        | "api"
        | "triggers"
        | "pipelines"
        | "chat"
        | "external"
        | "external_pull_requests" => NEVER,
        pattern if pattern.starts_with('/') => matches(&branch, &Value::text(pattern)).unwrap_or(ALWAYS),
        name => branch.equals(&Value::text(name)),
    }
}
