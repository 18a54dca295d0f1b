//! OpenAPI 3.0 and 3.1, with references within and across local files.

use std::collections::HashMap;

use indexmap::{IndexMap, IndexSet};
use serde_json::{Map, Value, json};

use super::operation::{Content, METHODS, Operation, Parameter, Scheme, Unclear};
use crate::doubt::Doubt;
use crate::host::Host;
use crate::repo::paths;
use crate::text::re;

const MOST_FILES: usize = 2000;
const LONGEST_CHAIN: usize = 32;

/// The documents by file. Each `$ref` in them names its file from the root.
struct Documents(HashMap<String, Result<Value, Unclear>>);

fn anchor(node: &mut Value, file: &str, named: &mut Vec<String>) {
    match node {
        Value::Array(items) => items.iter_mut().for_each(|item| anchor(item, file, named)),
        Value::Object(fields) => {
            for (key, field) in fields {
                match field
                    .as_str()
                    .filter(|_| key == "$ref")
                    .map(|target| percent_encoding::percent_decode_str(target).decode_utf8_lossy())
                {
                    Some(target) if !target.contains("://") => {
                        let (other, pointer) = target.split_once('#').unwrap_or((&target, ""));
                        let other = if other.is_empty() {
                            file.to_owned()
                        } else {
                            paths::join(paths::parent(file), other)
                        };
                        *field = format!("{other}#{pointer}").into();
                        named.push(other);
                    }
                    _ => anchor(field, file, named),
                }
            }
        }
        _ => {}
    }
}

fn fields(node: &Value) -> impl Iterator<Item = (&String, &Value)> {
    node.as_object().into_iter().flatten()
}

fn items(node: &Value) -> impl Iterator<Item = &Value> {
    node.as_array().into_iter().flatten()
}

impl Documents {
    fn load(host: &Host, first: &str) -> Result<Self, Doubt> {
        let (mut all, mut open) = (HashMap::new(), vec![first.to_owned()]);
        while let Some(file) = open.pop() {
            if all.len() > MOST_FILES {
                return Err(format!("{first} is over the limit of {MOST_FILES} files").into());
            }
            all.entry(file).or_insert_with_key(|file| {
                let mut document = host.data(file).map_err(Unclear::Unreadable)?;
                anchor(&mut document, file, &mut open);
                Ok(document)
            });
        }
        Ok(Self(all))
    }

    fn at(&self, target: &str) -> Result<&Value, Unclear> {
        let (file, pointer) = target.split_once('#').unwrap_or((target, ""));
        let document = self.0.get(file).ok_or_else(|| Unclear::Remote(target.to_owned()))?;
        let document = document.as_ref().map_err(Unclear::clone)?;
        document.pointer(pointer).ok_or_else(|| Unclear::Dangling(target.to_owned()))
    }

    fn follow<'a>(&'a self, mut node: &'a Value) -> Result<&'a Value, Unclear> {
        for _ in 0..LONGEST_CHAIN {
            match node["$ref"].as_str() {
                Some(target) => node = self.at(target)?,
                None => return Ok(node),
            }
        }
        Err(Unclear::Circular(node["$ref"].to_string()))
    }

    /// As JSON Schema 2020-12. A property with the flag `absent` (`readOnly` or `writeOnly`) is not required.
    fn convert<'a>(&'a self, schema: &'a Value, absent: &str, targets: &mut IndexSet<&'a str>) -> Value {
        let Some(written) = schema.as_object() else {
            return if schema.is_boolean() { schema.clone() } else { json!({}) };
        };
        let mut own = Map::new();
        for (key, value) in written {
            let mut inner = |schema: &'a Value| self.convert(schema, absent, targets);
            let value = match (key.as_str(), value) {
                ("$id" | "$schema" | "$defs" | "id" | "nullable" | "discriminator", _) => continue,
                ("required" | "exclusiveMinimum" | "exclusiveMaximum", Value::Bool(_)) => continue,
                ("examples", _) if !value.is_array() => continue,
                ("$ref", Value::String(target)) => {
                    format!("#/$defs/{}", targets.insert_full(target).0).into()
                }
                ("allOf" | "anyOf" | "oneOf" | "prefixItems", _) => items(value).map(inner).collect(),
                ("properties" | "patternProperties" | "dependentSchemas", _) => {
                    fields(value).map(|(name, field)| (name.clone(), inner(field))).collect()
                }
                (
                    "items"
                    | "not"
                    | "if"
                    | "then"
                    | "else"
                    | "contains"
                    | "propertyNames"
                    | "additionalProperties"
                    | "unevaluatedProperties",
                    _,
                ) => inner(value),
                ("required", _) => {
                    let is_absent = |name: &&Value| {
                        name.as_str().is_some_and(|name| {
                            self.follow(&schema["properties"][name]).is_ok_and(|field| field[absent] == true)
                        })
                    };
                    items(value).filter(|name| !is_absent(name)).cloned().collect()
                }
                _ => value.clone(),
            };
            own.insert(key.clone(), value);
        }
        for (bound, exclusive) in [("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")] {
            if let Some(limit) = (schema[exclusive] == true).then(|| own.remove(bound)).flatten() {
                own.insert(exclusive.into(), limit);
            }
        }
        // `if` keeps the errors of the schema itself, which an `anyOf` would hide.
        if schema["nullable"] == true { json!({ "if": { "type": "null" }, "else": own }) } else { own.into() }
    }

    fn schema(&self, schema: &Value, absent: &str) -> Result<Value, Unclear> {
        let (mut targets, mut shared) = (IndexSet::new(), Map::new());
        let mut whole = self.convert(schema, absent, &mut targets);
        while let Some(target) = targets.get_index(shared.len()).copied() {
            self.follow(self.at(target)?)?;
            shared.insert(shared.len().to_string(), self.convert(self.at(target)?, absent, &mut targets));
        }
        whole
            .as_object_mut()
            .into_iter()
            .filter(|_| !shared.is_empty())
            .for_each(|whole| _ = whole.insert("$defs".into(), shared.clone().into()));
        Ok(whole)
    }

    fn content(&self, media: &str, holder: &Value, absent: &str) -> Result<Content, Unclear> {
        let named =
            fields(&holder["examples"]).next().map(|(_, example)| self.follow(example)).transpose()?;
        let example = holder.get("example").or(named.and_then(|example| example.get("value"))).cloned();
        Ok(Content { media: media.to_lowercase(), schema: self.schema(&holder["schema"], absent)?, example })
    }

    fn describe(
        &self,
        root: &Value,
        path: &Value,
        written: &Value,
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
                Parameter { name, place, required, explode, value: self.content("", holder, "readOnly")? },
            );
        }
        operation.parameters = parameters.into_values().collect();
        let bodies = &self.follow(&written["requestBody"])?["content"];
        let body =
            fields(bodies).min_by_key(|(media, _)| (!media.contains("json"), !media.contains("urlencoded")));
        operation.body = body.map(|(media, holder)| self.content(media, holder, "readOnly")).transpose()?;
        for (status, response) in
            fields(&written["responses"]).filter(|(status, _)| !status.starts_with("x-"))
        {
            let contents = fields(&self.follow(response)?["content"])
                .map(|(media, holder)| self.content(media, holder, "writeOnly"));
            operation.responses.insert(status.to_uppercase(), contents.collect::<Result<_, _>>()?);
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

pub fn read(host: &Host, file: &str) -> Result<Vec<Operation>, Doubt> {
    let (documents, source) = (Documents::load(host, file)?, host.read(file)?);
    let root =
        documents.at(file).map_err(|cause| Doubt::new(cause.to_string(), format!("correct {file}")))?;
    if !root["openapi"].to_string().trim_matches('"').starts_with("3.") {
        return Err(Doubt::new(
            format!("{file} is not OpenAPI 3"),
            "give it a line such as `openapi: 3.1.0`, or convert it from Swagger",
        ));
    }
    let (lines, mut all) = (lines(&source), Vec::new());
    for (path, item) in fields(documents.follow(&root["paths"])?).filter(|(path, _)| path.starts_with('/')) {
        let item = documents
            .follow(item)
            .map_err(|cause| Doubt::new(format!("{file}: {cause}"), format!("correct {file}")))?;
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
            operation.unclear = documents.describe(root, item, written, &mut operation).err();
            all.push(operation);
        }
    }
    Ok(all)
}
