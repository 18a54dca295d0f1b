//! An HTTP API against what describes it: OpenAPI, or endpoints listed in Markdown.

mod calls;
mod conform;
mod fixtures;
mod interfaces;
mod openapi;
mod records;
mod request;
mod routes;
mod sample;

use indexmap::IndexMap;
use serde_json::Value;

pub use calls::{Calls, Latency};
pub use fixtures::Fixtures;
pub use routes::Routes;

use super::{Doubt, Host};
use crate::record::{Finding, Level};
use crate::text::re;

const METHODS: [&str; 7] = ["POST", "GET", "HEAD", "OPTIONS", "PUT", "PATCH", "DELETE"];

/// Its schemas stand alone: each holds all that it refers to.
#[derive(Clone, Default)]
struct Operation {
    method: String,
    /// With `{name}` for each parameter.
    path: String,
    /// The path of the spec's server, which comes before `path`.
    base: String,
    id: Option<String>,
    file: String,
    line: Option<u32>,
    parameters: Vec<Parameter>,
    body: Option<Content>,
    /// By status, as `200`, `2XX` or `default`. With none, any success will do.
    responses: IndexMap<String, Vec<Content>>,
    /// Any one of these lists of credentials will do.
    security: Vec<Vec<Scheme>>,
    /// Why its description cannot be followed.
    unclear: Option<String>,
}

#[derive(Clone, Default)]
struct Parameter {
    name: String,
    place: String,
    required: bool,
    /// Whether each item of a list is a parameter of its own.
    explode: bool,
    value: Content,
}

#[derive(Clone, Default)]
struct Content {
    media: String,
    schema: Value,
    example: Option<Value>,
}

#[derive(Clone)]
struct Scheme {
    name: String,
    definition: Value,
}

fn is_markdown(file: &str) -> bool {
    re!(r"(?i)\.(md|markdown)$").is_match(file)
}

impl Operation {
    fn is_sketched(&self) -> bool {
        is_markdown(&self.file)
    }

    fn name(&self) -> String {
        format!("{} {}", self.method, self.path)
    }

    fn path_parameters(&self) -> impl Iterator<Item = &str> {
        re!(r"\{[^}]+\}").find_iter(&self.path).map(|found| found.as_str().trim_matches(['{', '}']))
    }

    fn finding(&self, rule: &str, message: &str) -> Finding {
        Finding::new(Level::Error, format!("{}: {message}", self.name()))
            .at(&self.file, self.line, None)
            .rule(Some(rule))
    }

    fn response(&self, status: u16) -> Option<&Vec<Content>> {
        [status.to_string(), format!("{}XX", status / 100), "DEFAULT".to_owned()]
            .iter()
            .find_map(|key| self.responses.get(key))
    }
}

/// A path in a form that is the same however its parameters are named and written.
fn shape(path: &str) -> String {
    let path =
        re!(r"\{[^}]*\}|\[+[^\]]*\]+|<[^>]*>|(^|/):\w+(\([^)]*\))?\??|\*\w*").replace_all(path, "$1{}");
    format!("/{}", path.split('/').filter(|part| !part.is_empty()).collect::<Vec<_>>().join("/"))
}

/// The operations of all the files.
fn operations(host: &Host, files: &[String]) -> Result<Vec<Operation>, Doubt> {
    let mut all = Vec::new();
    for file in files.iter().filter(|file| !file.is_empty()).map(|file| host.resolve(file)) {
        let own =
            if is_markdown(&file) { interfaces::read(host, &file)? } else { openapi::read(host, &file)? };
        if own.is_empty() {
            return Err(Doubt::new(
                format!("no operation was found in {file}"),
                "describe each one in it, as in `GET /health`",
            ));
        }
        all.extend(own);
    }
    Ok(all)
}

fn described(host: &Host, files: &[String]) -> Result<Vec<Operation>, Doubt> {
    Some(operations(host, files)?)
        .filter(|all| !all.is_empty())
        .ok_or_else(|| Doubt::new("no description of the API is given", "set `with.specs`"))
}
