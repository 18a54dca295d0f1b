//! The variables of a pipeline or job, and their expansion.

use indexmap::IndexMap;

use crate::import::value::Value;
use crate::import::yaml::Node;
use crate::pipeline::Importing;
use crate::text::re;

/// The two pipelines that a change starts.
#[derive(Clone, Copy, PartialEq)]
pub enum Source {
    MergeRequest,
    Push,
    /// A push to a branch of no special name, to tell which jobs wait for the merge.
    PushToTopic,
}

#[derive(Clone)]
pub struct Variables<'a> {
    pub source: Source,
    settings: &'a Importing,
    /// Those that the files define.
    pub own: IndexMap<String, Value>,
}

impl<'a> Variables<'a> {
    pub fn new(source: Source, settings: &'a Importing) -> Self {
        Self { source, settings, own: IndexMap::new() }
    }

    /// Adds tables of which the later override the earlier. A variable may use any other.
    pub fn define<'n>(&mut self, entries: impl IntoIterator<Item = (&'n str, &'n Node)>) {
        let mut waiting: IndexMap<&str, &Node> = entries.into_iter().collect();
        while let Some((name, node)) = waiting.shift_remove_index(0) {
            self.define_one(name, node, &mut waiting);
        }
    }

    fn define_one(&mut self, name: &str, node: &Node, waiting: &mut IndexMap<&str, &Node>) {
        let text = node["value"].or(node).str();
        for found in re!(r"\$\{?(\w+)").captures_iter(text) {
            if let Some(used) = waiting.shift_remove(&found[1]) {
                self.define_one(&found[1], used, waiting);
            }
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
            "CI_MERGE_REQUEST_TARGET_BRANCH_NAME" => default_branch,
            _ if let Some(text) = self.settings.variables.get(name) => Value::text(text),
            _ if name.starts_with("CI_") || name.starts_with("GITLAB_") => Value::Unknown(name.to_owned()),
            _ => return None,
        })
    }

    pub fn expand(&self, text: &str) -> Value {
        let mut parts = Vec::new();
        for found in re!(r"\$\$|\$\{(\w+)\}|\$(\w+)|[^$]+|\$").captures_iter(text) {
            match found.get(1).or(found.get(2)) {
                Some(name) => parts.extend(self.get(name.as_str())),
                None => parts.push(Value::text(if &found[0] == "$$" { "$" } else { &found[0] })),
            }
        }
        Value::concat(&parts)
    }

    /// The expansion, or the text as written if it is not known yet.
    pub fn text(&self, node: &Node) -> String {
        self.expand(node.str()).known_text().unwrap_or_else(|| node.str().to_owned())
    }
}
