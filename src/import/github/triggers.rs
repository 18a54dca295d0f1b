//! The events by which a change starts a workflow.

use crate::import::condition::{ALWAYS, Condition, NEVER};
use crate::import::patterns::path_filter;
use crate::import::sources::Unreadable;
use crate::import::value::Value;
use crate::import::yaml::Node;
use crate::text::re;

/// One way in which a change reaches a workflow or job.
#[derive(Clone)]
pub struct Event {
    pub name: &'static str,
    /// Its branch filter, and the conditions of the jobs that it has passed.
    pub condition: Condition,
    /// Its path filter. With none, every change passes.
    pub files: Vec<String>,
    /// It is a push to one of a few named branches.
    pub is_after_merge: bool,
    pub branch: Value,
}

impl Event {
    /// A part of the `github` context that depends on the event.
    pub fn context(&self, path: &str) -> Option<Value> {
        let is_push = self.name == "push";
        Some(match path {
            "github.event_name" => Value::text(self.name),
            "github.event.repository.default_branch" => Value::word("default_branch"),
            "github.ref" | "github.event.ref" if is_push => {
                Value::concat(&[Value::text("refs/heads/"), self.branch.clone()])
            }
            "github.ref_name" if is_push => self.branch.clone(),
            "github.head_ref" | "github.base_ref" if is_push => Value::text(""),
            "github.ref" => Value::text("refs/pull/1/merge"),
            "github.ref_name" => Value::text("1/merge"),
            "github.head_ref" | "github.event.pull_request.head.ref" => self.branch.clone(),
            "github.base_ref" | "github.event.pull_request.base.ref" => Value::word("target_branch"),
            "github.event.pull_request.base.sha" | "github.event.before" => {
                Value::concat(&[Value::text("origin/"), Value::word("target_branch")])
            }
            _ => return None,
        })
    }

    pub fn with_files(&self) -> Condition {
        let changed = if self.files.is_empty() { ALWAYS } else { Condition::changed(&self.files) };
        self.condition.clone().and(changed)
    }
}

pub fn events(on: &Node) -> Result<Vec<Event>, Unreadable> {
    let names: Vec<&str> = on.texts().into_iter().chain(on.entries().map(|(name, _)| name)).collect();
    if names.is_empty() || !names.iter().all(|name| re!("^[a-z_]+$").is_match(name)) {
        return Err(on.unreadable("its `on` is missing, or holds something that is no event"));
    }
    let mut events = Vec::new();
    let request = ["pull_request", "pull_request_target", "merge_group"]
        .into_iter()
        .find(|name| names.contains(name) && is_for_new_commits(&on[*name]["types"]));
    if let Some(name) = request {
        events.push(event(name, &on[name], branch_filter(&on[name], "target_branch")));
    }
    let push = &on["push"];
    let has_branches = push["branches"].or(&push["branches-ignore"]).exists();
    if names.contains(&"push") && (has_branches || !push["tags"].or(&push["tags-ignore"]).exists()) {
        let mut event = event("push", push, branch_filter(push, "branch"));
        let branches = push["branches"].texts();
        let has_wildcard = branches.iter().any(|name| name.trim_matches(['*', '/']).is_empty());
        event.is_after_merge = branches.iter().any(|name| !name.contains('*')) && !has_wildcard;
        let has_no_request = request.is_none_or(|name| name == "pull_request_target");
        if event.is_after_merge && has_no_request {
            // Nothing checks the change before it reaches its target, so these checks stand in.
            event.condition = event.condition.or(branch_filter(push, "target_branch"));
        } else if has_no_request && (branches.is_empty() || has_wildcard) {
            // They check a change on its own branch. One that is made on the default branch must pass them too.
            event.condition = event.condition.or(Condition::Test("branch == default_branch".into()));
        }
        events.push(event);
    }
    Ok(events)
}

fn is_for_new_commits(types: &Node) -> bool {
    let usual = ["opened", "synchronize", "ready_for_review", "checks_requested"];
    !types.exists() || types.texts().iter().any(|name| usual.contains(name))
}

fn event(name: &'static str, filters: &Node, condition: Condition) -> Event {
    let mut patterns: Vec<String> = filters["paths"].texts().into_iter().map(str::to_owned).collect();
    if filters["paths-ignore"].exists() {
        patterns.push("**".to_owned());
        for ignored in filters["paths-ignore"].texts() {
            patterns.push(ignored.strip_prefix('!').map_or(format!("!{ignored}"), str::to_owned));
        }
    }
    // A filter that gate cannot express lets every change through.
    let files =
        patterns.iter().map(|pattern| path_filter(pattern)).collect::<Option<_>>().unwrap_or_default();
    Event { name, condition, files, is_after_merge: false, branch: Value::word("branch") }
}

fn branch_filter(filters: &Node, subject: &str) -> Condition {
    if filters["branches"].texts().is_empty() {
        return branch_list(&filters["branches-ignore"], subject).negated();
    }
    branch_list(&filters["branches"], subject)
}

/// The last pattern that matches decides.
fn branch_list(patterns: &Node, subject: &str) -> Condition {
    let mut condition = NEVER;
    for pattern in patterns.texts() {
        condition = match pattern.strip_prefix('!') {
            Some(pattern) => condition.and(branch_pattern(pattern, subject).negated()),
            None => condition.or(branch_pattern(pattern, subject)),
        };
    }
    condition
}

fn branch_pattern(pattern: &str, subject: &str) -> Condition {
    if pattern == "**" {
        return ALWAYS;
    }
    if !pattern.contains(['*', '?', '+', '[']) {
        return Condition::equals(subject, pattern);
    }
    // `?`, `+` and `[]` mean what they do in a regular expression.
    let regex =
        re!(r"[.(){}|^$]").replace_all(pattern, r"\$0").replace('*', "[^/]*").replace("[^/]*[^/]*", ".*");
    let regex = format!("^{regex}$");
    if regex::Regex::new(&regex).is_ok() { Condition::matches(subject, &regex) } else { ALWAYS }
}
