//! One operation of an API, whatever described it.

use std::sync::Arc;

use indexmap::IndexMap;
use serde_json::Value;

use super::documents::Unclear;
use super::schema::Schema;
use crate::record::{Finding, Level};
use crate::text::re;

pub const METHODS: [&str; 7] = ["POST", "GET", "HEAD", "OPTIONS", "PUT", "PATCH", "DELETE"];

#[derive(Clone, Default)]
pub struct Operation {
    pub method: String,
    /// With `{name}` for each parameter.
    pub path: String,
    /// The path of the spec's server, which comes before `path`.
    pub base: String,
    pub id: Option<String>,
    pub file: String,
    pub line: Option<u32>,
    pub parameters: Vec<Parameter>,
    pub body: Option<Content>,
    /// By status, as `200`, `2XX` or `default`. With none, any success will do.
    pub responses: IndexMap<String, Vec<Content>>,
    /// The headers that a response must have, by the same statuses.
    pub required_headers: IndexMap<String, Vec<String>>,
    /// Any one of these lists of credentials will do.
    pub security: Vec<Vec<Scheme>>,
    /// Why its description cannot be followed.
    pub unclear: Option<Unclear>,
}

#[derive(Clone, Default)]
pub struct Parameter {
    pub name: String,
    pub place: String,
    pub required: bool,
    /// Whether each item of a list is a parameter of its own.
    pub explode: bool,
    pub value: Content,
}

#[derive(Clone, Default)]
pub struct Content {
    pub media: String,
    pub schema: Schema,
    pub example: Option<Arc<Value>>,
}

#[derive(Clone)]
pub struct Scheme {
    pub name: String,
    pub definition: Value,
}

pub fn is_markdown(file: &str) -> bool {
    re!(r"(?i)\.(md|markdown)$").is_match(file)
}

impl Operation {
    pub fn is_sketched(&self) -> bool {
        is_markdown(&self.file)
    }

    pub fn name(&self) -> String {
        format!("{} {}", self.method, self.path)
    }

    /// Whether this is its `METHOD /path` or its `operationId`.
    pub fn is_called(&self, name: &str) -> bool {
        name == self.name() || self.id.as_deref() == Some(name)
    }

    pub fn path_parameters(&self) -> impl Iterator<Item = &str> {
        re!(r"\{[^}]+\}").find_iter(&self.path).map(|found| found.as_str().trim_matches(['{', '}']))
    }

    pub fn finding(&self, rule: &str, message: &str) -> Finding {
        Finding::new(Level::Error, format!("{}: {message}", self.name()))
            .at(&self.file, self.line, None)
            .rule(Some(rule))
    }

    /// The key of `responses` that describes this status.
    fn key_for(&self, status: u16) -> Option<String> {
        [status.to_string(), format!("{}XX", status / 100), "DEFAULT".to_owned()]
            .into_iter()
            .find(|key| self.responses.contains_key(key))
    }

    pub fn response(&self, status: u16) -> Option<&Vec<Content>> {
        self.responses.get(&self.key_for(status)?)
    }

    pub fn headers_required_for(&self, status: u16) -> &[String] {
        self.key_for(status).and_then(|key| self.required_headers.get(&key)).map_or(&[], Vec::as_slice)
    }
}

/// A path in a form that is the same however its parameters are named and written.
pub fn shape(path: &str) -> String {
    let path =
        re!(r"\{[^}]*\}|\[+[^\]]*\]+|<[^>]*>|(^|/):\w+(\([^)]*\))?\??|\*\w*").replace_all(path, "$1{}");
    format!("/{}", path.split('/').filter(|part| !part.is_empty()).collect::<Vec<_>>().join("/"))
}
