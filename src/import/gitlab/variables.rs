//! The variables of a pipeline or job, and their expansion.

use indexmap::IndexMap;

use crate::import::facts::FACTS;
use crate::import::value::Value;
use crate::import::yaml::Node;

/// The two pipelines that a change starts.
#[derive(Clone, Copy, PartialEq)]
pub enum Source {
    MergeRequest,
    Push,
    /// A push to a branch of no special name, to tell which jobs wait for the merge.
    PushToTopic,
}

#[derive(Clone)]
pub struct Variables {
    pub source: Source,
    /// Those that the files define.
    pub own: IndexMap<String, Value>,
}

impl Variables {
    pub fn new(source: Source) -> Self {
        Self { source, own: IndexMap::new() }
    }

    /// Adds tables of which the later override the earlier. A variable may use any other.
    pub fn define<'n>(&mut self, entries: impl IntoIterator<Item = (&'n str, &'n Node)>) {
        let mut waiting: IndexMap<&str, &Node> = entries.into_iter().collect();
        for name in waiting.keys().copied().collect::<Vec<_>>() {
            self.define_one(name, &mut waiting);
        }
    }

    fn define_one(&mut self, name: &str, waiting: &mut IndexMap<&str, &Node>) {
        let Some(node) = waiting.swap_remove(name) else { return };
        let text = node["value"].or(node).str();
        for rest in text.split('$').skip(1) {
            self.define_one(leading_name(rest.trim_start_matches('{')), waiting);
        }
        let value = if node["expand"].flag() == Some(false) { Value::text(text) } else { self.expand(text) };
        self.own.insert(name.to_owned(), value);
    }

    /// `None` if it is not set. Secrets are not.
    pub fn get(&self, name: &str) -> Option<Value> {
        if let Some(value) = self.own.get(name) {
            return Some(value.clone());
        }
        let is_request = self.source == Source::MergeRequest;
        let (branch, default_branch) = match self.source {
            Source::PushToTopic => (Value::text("topic"), Value::text("main")),
            _ => (Value::word("branch"), Value::word("default_branch")),
        };
        Some(match name {
            "CI_PROJECT_DIR" => Value::word("root"),
            "CI_DEFAULT_BRANCH" => default_branch,
            "CI_COMMIT_REF_NAME" | "CI_COMMIT_REF_SLUG" => branch,
            "CI_PIPELINE_SOURCE" => Value::text(if is_request { "merge_request_event" } else { "push" }),
            "CI_COMMIT_BRANCH" if !is_request => branch,
            "CI_COMMIT_BRANCH" | "CI_COMMIT_TAG" => return None,
            _ if !is_request
                && (name.starts_with("CI_MERGE_REQUEST_") || name == "CI_OPEN_MERGE_REQUESTS") =>
            {
                return None;
            }
            "CI_MERGE_REQUEST_SOURCE_BRANCH_NAME" => branch,
            "CI_MERGE_REQUEST_TARGET_BRANCH_NAME" => Value::word("target_branch"),
            _ if let Some(text) = FACTS.variables.get(name) => Value::text(text),
            _ if name.starts_with("CI_") || name.starts_with("GITLAB_") => Value::Unknown(name.to_owned()),
            _ => return None,
        })
    }

    pub fn expand(&self, mut text: &str) -> Value {
        let mut parts = Vec::new();
        while let Some((before, rest)) = text.split_once('$') {
            parts.push(Value::text(before));
            let braced = rest.strip_prefix('{').and_then(|inner| inner.split_once('}'));
            let (name, after) = braced.unwrap_or_else(|| rest.split_at(leading_name(rest).len()));
            if !name.is_empty() && name == leading_name(name) {
                parts.extend(self.get(name));
                text = after;
            } else {
                parts.push(Value::text("$"));
                text = rest.strip_prefix('$').unwrap_or(rest);
            }
        }
        if parts.is_empty() {
            return Value::text(text);
        }
        parts.push(Value::text(text));
        Value::concat(&parts)
    }

    /// The expansion, or the text as written if it is not known yet.
    pub fn text(&self, node: &Node) -> String {
        self.expand(node.str()).known_text().unwrap_or_else(|| node.str().to_owned())
    }
}

fn leading_name(text: &str) -> &str {
    text.split(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_').next().unwrap_or_default()
}
