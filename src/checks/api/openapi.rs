//! The operations of OpenAPI 3.0 and 3.1.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;

use indexmap::IndexMap;
use serde_json::Value;

use super::documents::{Documents, Unclear, fields, items};
use super::operation::{Content, METHODS, Operation, Parameter, Scheme};
use super::schema::{Definitions, Direction};
use crate::host::Host;
use crate::text::re;
use crate::unverified::Unverified;

/// Reads the operations of one spec.
struct SpecParser<'a> {
    documents: &'a Documents,
    requests: Arc<Definitions>,
    responses: Arc<Definitions>,
    /// By the address of what was read, since any number of operations may refer to one response or parameter.
    contents: RefCell<HashMap<(*const Value, bool), Content>>,
}

impl<'a> SpecParser<'a> {
    fn follow(&self, node: &'a Value) -> Result<&'a Value, Unclear> {
        self.documents.follow(node)
    }

    fn content(&self, media: &str, holder: &'a Value, direction: Direction) -> Result<Content, Unclear> {
        let key = (std::ptr::from_ref(holder), direction == Direction::Request);
        if let Some(known) = self.contents.borrow().get(&key) {
            return Ok(known.clone());
        }
        let named =
            fields(&holder["examples"]).next().map(|(_, example)| self.follow(example)).transpose()?;
        let example = holder.get("example").or(named.and_then(|example| example.get("value")));
        let definitions = if direction == Direction::Request { &self.requests } else { &self.responses };
        let content = Content {
            media: media.to_lowercase(),
            schema: definitions.schema(&holder["schema"])?,
            example: example.cloned().map(Arc::new),
        };
        self.contents.borrow_mut().insert(key, content.clone());
        Ok(content)
    }

    fn describe(
        &self,
        root: &'a Value,
        path: &'a Value,
        written: &'a Value,
        operation: &mut Operation,
    ) -> Result<(), Unclear> {
        let mut parameters = IndexMap::new();
        for parameter in items(&path["parameters"]).chain(items(&written["parameters"])) {
            let parameter = self.follow(parameter)?;
            let [name, place] =
                ["name", "in"].map(|key| parameter[key].as_str().unwrap_or_default().to_owned());
            let holder = fields(&parameter["content"]).next().map_or(parameter, |(_, holder)| holder);
            let (required, explode) =
                (parameter["required"] == true || place == "path", parameter["explode"] != false);
            parameters.insert(
                (name.clone(), place.clone()),
                Parameter {
                    name,
                    place,
                    required,
                    explode,
                    value: self.content("", holder, Direction::Request)?,
                },
            );
        }
        operation.parameters = parameters.into_values().collect();
        let bodies = &self.follow(&written["requestBody"])?["content"];
        let body =
            fields(bodies).min_by_key(|(media, _)| (!media.contains("json"), !media.contains("urlencoded")));
        operation.body =
            body.map(|(media, holder)| self.content(media, holder, Direction::Request)).transpose()?;
        for (status, response) in
            fields(&written["responses"]).filter(|(status, _)| !status.starts_with("x-"))
        {
            let contents = fields(&self.follow(response)?["content"])
                .map(|(media, holder)| self.content(media, holder, Direction::Response));
            operation.responses.insert(status.to_uppercase(), contents.collect::<Result<_, _>>()?);
            for (name, header) in fields(&self.follow(response)?["headers"]) {
                if self.follow(header)?["required"] == true {
                    operation.required_headers.entry(status.to_uppercase()).or_default().push(name.clone());
                }
            }
        }
        for choice in items(written.get("security").unwrap_or(&root["security"])) {
            let scheme = |(name, _): (&String, _)| {
                Ok(Scheme {
                    name: name.clone(),
                    definition: self.follow(&root["components"]["securitySchemes"][name])?.clone(),
                })
            };
            operation.security.push(fields(choice).map(scheme).collect::<Result<_, Unclear>>()?);
        }
        Ok(())
    }
}

/// Only the path of a server counts: requests go to the app that was started.
fn base(server: &Value) -> String {
    let fill = |url: String, (name, variable): (&String, &Value)| {
        url.replace(&format!("{{{name}}}"), variable["default"].as_str().unwrap_or_default())
    };
    let url = fields(&server["variables"]).fold(server["url"].as_str().unwrap_or_default().to_owned(), fill);
    re!(r"^([\w{}]*:)?//[^/]*|^\.").replace(&url, "").trim_end_matches('/').to_owned()
}

/// The line of each path, and of each method below it.
fn lines(source: &str) -> HashMap<(&str, String), u32> {
    let (mut found, mut path) = (HashMap::new(), "");
    for (number, line) in (1..).zip(source.lines()) {
        match re!(r#"^\s*["']?(/.*?|get|post|put|patch|delete|head|options)["']?\s*:(\s|$)"#)
            .captures(line)
            .and_then(|key| key.get(1))
            .map(|key| key.as_str())
        {
            Some(key) if key.starts_with('/') => {
                path = key;
                found.entry((path, String::new())).or_insert(number);
            }
            Some(method) => _ = found.entry((path, method.to_uppercase())).or_insert(number),
            None => {}
        }
    }
    found
}

pub fn read(host: &Host, file: &str) -> Result<Vec<Operation>, Unverified> {
    let (documents, source) = (Arc::new(Documents::load(host, file)?), host.read(file)?);
    let root =
        documents.at(file).map_err(|cause| Unverified::new(cause.to_string(), format!("correct {file}")))?;
    if !root["openapi"].to_string().trim_matches('"').starts_with("3.") {
        return Err(Unverified::new(
            format!("{file} is not OpenAPI 3"),
            "give it a line such as `openapi: 3.1.0`, or convert it from Swagger",
        ));
    }
    let reader = SpecParser {
        documents: &documents,
        requests: Definitions::new(documents.clone(), Direction::Request),
        responses: Definitions::new(documents.clone(), Direction::Response),
        contents: RefCell::default(),
    };
    let (lines, mut all) = (lines(&source), Vec::new());
    for (path, item) in fields(documents.follow(&root["paths"])?).filter(|(path, _)| path.starts_with('/')) {
        let item = documents
            .follow(item)
            .map_err(|cause| Unverified::new(format!("{file}: {cause}"), format!("correct {file}")))?;
        for (method, written) in fields(item)
            .map(|(method, written)| (method.to_uppercase(), written))
            .filter(|(method, _)| METHODS.contains(&method.as_str()))
        {
            let written = documents.follow(written)?;
            let line = [method.clone(), String::new()]
                .into_iter()
                .find_map(|key| lines.get(&(path.as_str(), key)))
                .copied();
            let server = [written, item, root].into_iter().find_map(|level| level["servers"].get(0));
            let id = written["operationId"].as_str().map(str::to_owned);
            let mut operation = Operation {
                method,
                path: path.clone(),
                base: server.map(base).unwrap_or_default(),
                id,
                file: file.to_owned(),
                line,
                ..Operation::default()
            };
            operation.unclear = reader.describe(root, item, written, &mut operation).err();
            all.push(operation);
        }
    }
    Ok(all)
}
