//! Endpoints as people list them in Markdown: `METHOD /path`, then perhaps a status, a request and a response.

use indexmap::IndexMap;
use serde_json::{Map, Value, json};

use super::documents::Unclear;
use super::operation::{Content, Operation, Parameter, shape};
use crate::checks::markdown::{self, Block, Kind, words};
use crate::host::Host;
use crate::text::{self, re};
use crate::unverified::Unverified;

/// The schema that an example, or a sketch such as `{ id: number, note?: string }`, stands for.
fn schema_of(example: &Value) -> Value {
    match example {
        Value::Null => json!({}),
        Value::Bool(_) => json!({ "type": "boolean", "default": example }),
        Value::Number(_) => json!({ "type": "number", "default": example }),
        Value::Array(items) => {
            json!({ "type": "array", "items": items.first().map_or(json!({}), schema_of) })
        }
        Value::String(word) => match word.strip_suffix("__list") {
            Some(item) => json!({ "type": "array", "items": schema_of(&item.into()) }),
            None if word.split('|').all(|kind| {
                re!(r"^\s*(string|number|integer|boolean|object|array|null)\s*$").is_match(kind)
            }) =>
            {
                json!({ "type": word.split('|').map(str::trim).collect::<indexmap::IndexSet<_>>() })
            }
            None if word.ends_with("__named") => json!({}),
            None => json!({ "type": "string", "default": example }),
        },
        Value::Object(fields) => {
            let properties: Map<String, Value> = fields
                .iter()
                .map(|(name, field)| (name.trim_end_matches('?').to_owned(), schema_of(field)))
                .collect();
            json!({ "type": "object", "properties": properties, "required": fields.keys().filter(|name| !name.ends_with('?')).collect::<Vec<_>>() })
        }
    }
}

/// Rewrites each `{ … }[]` as `[{ … }]`.
fn bracket_lists(source: &str) -> String {
    let (mut written, mut open) = (String::new(), Vec::new());
    let mut rest = source;
    while let Some(letter) = rest.chars().next() {
        rest = &rest[letter.len_utf8()..];
        if letter == '{' {
            // The space is where the bracket goes, if one is needed.
            open.push(written.len());
            written.push(' ');
        }
        written.push(letter);
        if letter == '}'
            && let Some(start) = open.pop()
            && let Some(after) = rest.strip_prefix("[]")
        {
            written.replace_range(start..=start, "[");
            written.push(']');
            rest = after;
        }
    }
    written
}

fn sketch(source: &str) -> Option<Content> {
    let loosely = || {
        let source =
            re!(r#"(?m)(^|\s)//.*|,?\s*(\.{3}|…)(\s*[\]}])"#).replace_all(source, "$3").replace(';', ",");
        let source = re!(r#"([\w"'\]}])[ \t]*\n(\s*["'\w])"#).replace_all(&source, "$1,\n$2");
        let source = re!(r"(:\s*[A-Z]\w*)(\s*[,}\[])").replace_all(&source, "${1}__named$2");
        let source = re!(r"(\w)\[\]").replace_all(&source, "${1}__list").replace('\n', " ");
        text::from_yaml(&if source.contains("}[]") { bracket_lists(&source) } else { source })
    };
    let example = serde_json::from_str(source).or_else(|_| loosely()).ok()?;
    Some(Content { media: "application/json".into(), schema: schema_of(&example).into(), example: None })
}

fn endpoint(line: &str) -> Option<regex::Captures<'_>> {
    re!(r"(?:^\W*(?i:(get|post|put|patch|delete|head))|\b(GET|POST|PUT|PATCH|DELETE|HEAD))[\s|:]+(/[\w\-./:{}<>\[\]%~@]*)(\?[^\s|]*)?").captures(line)
}

fn start(file: &str, line: u32, found: &regex::Captures) -> Operation {
    let method = found.get(1).or(found.get(2)).map_or("", |method| method.as_str()).to_uppercase();
    let path =
        re!(r"/[:<\[](\w+)[>\]]?").replace_all(found[3].trim_end_matches(['.', ':']), "/{$1}").into_owned();
    let query = found
        .get(4)
        .into_iter()
        .flat_map(|query| query.as_str()[1..].split('&'))
        .filter_map(|pair| pair.split_once('='));
    let query =
        query.filter(|(_, value)| re!(r"^[\w.][\w.:@/,+-]*$").is_match(value)).map(|(name, value)| {
            Parameter {
                name: name.to_owned(),
                place: "query".into(),
                required: true,
                explode: true,
                value: Content {
                    schema: json!({}).into(),
                    example: Some(json!(value).into()),
                    ..Content::default()
                },
            }
        });
    Operation {
        method,
        parameters: query.collect(),
        path,
        file: file.to_owned(),
        line: Some(line),
        ..Operation::default()
    }
}

/// What the lines so far say that the next piece of JSON is.
#[derive(Default)]
struct Details {
    is_request: bool,
    is_error: bool,
    status: Option<String>,
}

impl Details {
    fn take(&mut self, operation: &mut Operation, line: u32, said: &str) {
        let (label, data) = re!(r"(?s)(?:^|\s)([{\[].*[}\]])")
            .captures(said)
            .and_then(|found| found.get(1))
            .map_or((said, ""), |data| (&said[..data.start()], data.as_str()));
        let label = words(label);
        let status = re!(r"(?:^|\b(?:status|code|responses?|returns?|success|http 1\.1) )([2-5][0-9]{2})\b")
            .captures(&label)
            .map(|found| found[1].to_owned());
        if re!(r"^(example )?(request|body|payload|input)\b").is_match(&label) {
            *self = Self { is_request: true, status: self.status.take(), is_error: false };
        } else if status.is_some()
            || re!(r"^(example )?(responses?|returns|output|success|errors?)\b").is_match(&label)
        {
            let is_error = label.contains("error") && status.is_none()
                || status.as_ref().is_some_and(|status| status.as_str() >= "400");
            *self = Self {
                is_request: false,
                is_error,
                status: status.filter(|_| !is_error).or(self.status.take()),
            };
            self.status.iter().for_each(|status| {
                let earlier = operation.responses.shift_remove("2XX").unwrap_or_default();
                operation.responses.entry(status.clone()).or_insert(earlier);
            });
        } else if !label.is_empty() {
            return;
        }
        match Some(data).filter(|data| !data.is_empty() && !self.is_error).map(sketch) {
            Some(Some(content)) if self.is_request => {
                (operation.body, self.is_request) = (Some(content), false)
            }
            Some(Some(content)) => {
                _ = operation.responses.insert(self.status.clone().unwrap_or("2XX".into()), vec![content])
            }
            Some(None) => operation.unclear = Some(Unclear::Sketch { file: operation.file.clone(), line }),
            None => {}
        }
    }
}

/// A row's cells as if each stood on a line after its column's name.
fn lines_of(block: &Block) -> Vec<String> {
    let labelled = block.cells().iter().map(|(column, cell)| format!("{column} {cell}"));
    match block.kind {
        Kind::Code => block.text.split_inclusive('\n').fold(Vec::new(), |mut parts: Vec<String>, line| {
            match parts.last_mut() {
                Some(open) if open.matches(['{', '[']).count() > open.matches(['}', ']']).count() => {
                    open.push_str(line)
                }
                _ => parts.push(line.to_owned()),
            }
            parts
        }),
        _ => [block.text.clone()].into_iter().chain(labelled).collect(),
    }
}

/// Makes one line of a `Method:` and a `Path:` that follow each other, in either order.
fn joined(mut blocks: Vec<Block>) -> Vec<Block> {
    for at in 1..blocks.len() {
        let field = |label| blocks[at - 1..=at].iter().find_map(|block| block.fields(label).first().copied());
        if let (Some(method), Some(path)) =
            (field(re!("^(http )?method$")), field(re!("^(path|url|route|endpoint)$")))
        {
            blocks[at - 1] =
                Block { text: format!("{method} {path}"), line: blocks[at - 1].line, ..Block::default() };
            blocks[at] = Block::default();
        }
    }
    blocks
}

pub fn read(host: &Host, file: &str) -> Result<Vec<Operation>, Unverified> {
    let mut all: IndexMap<String, Operation> = IndexMap::new();
    let (mut current, mut details, mut level) = (None, Details::default(), None);
    for block in joined(markdown::read(&host.read(file)?)) {
        for (index, line) in lines_of(&block).iter().enumerate() {
            if let Some(found) = endpoint(line).filter(|_| index == 0 || block.kind == Kind::Code) {
                // A summary may list what a later section describes.
                let operation = start(file, block.line, &found);
                let entry = all.entry(format!("{} {}", operation.method, shape(&operation.path)));
                (current, level) = (Some(entry.index()), block.heading());
                let (operation, rest) = (entry.or_insert(operation), &line[found.get_match().end()..]);
                details = Details {
                    is_request: block.kind == Kind::Code && operation.method != "GET",
                    ..Details::default()
                };
                details.take(operation, block.line, if block.cells().is_empty() { rest } else { "" });
            } else if block.heading().is_some_and(|own| level.is_none_or(|level| own <= level))
                && !re!(r"(?i)request|response|error").is_match(line)
            {
                current = None;
            } else if let Some(at) = current {
                details.take(&mut all[at], block.line, line);
            }
        }
    }
    Ok(all.into_values().collect())
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_list_of_objects_may_be_written_as_in_typescript() {
        let schema = |source: &str| super::sketch(source).unwrap().schema.root;
        assert_eq!(schema("{ a: { id: number }[] }"), schema("{ a: [{ id: number }] }"));
        assert_eq!(schema("{ a: { b: {}[] }[] }[]"), schema("[{ a: [{ b: [{}] }] }]"));
    }
}
