//! The schemas of a spec. They share its documents, so memory grows with the spec however they refer to each other.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};

use indexmap::IndexSet;
use serde_json::{Map, Value, json};

use super::documents::{Documents, Unclear, fields, items};

use crate::os::locked;

/// A keyword that marks the schema which stands in for a `writeOnly` property of a response.
pub const WRITE_ONLY: &str = "gate:writeOnly";

/// Keywords whose schemas apply to the value itself, and those whose schemas apply to its parts.
const IN_PLACE: [&str; 5] = ["not", "if", "then", "else", "propertyNames"];
const FOR_PARTS: [&str; 5] =
    ["items", "contains", "additionalProperties", "unevaluatedProperties", "unevaluatedItems"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    Request,
    Response,
}

/// What the schemas of one direction refer to, each converted when it is first needed.
pub struct Definitions {
    documents: Arc<Documents>,
    direction: Direction,
    converted: Mutex<HashMap<String, Arc<Value>>>,
}

/// JSON Schema 2020-12, in which each `$ref` names a place in the spec.
#[derive(Clone, Default)]
pub struct Schema {
    pub root: Arc<Value>,
    definitions: Option<Arc<Definitions>>,
}

impl From<Value> for Schema {
    fn from(root: Value) -> Self {
        Self { root: Arc::new(root), definitions: None }
    }
}

impl Definitions {
    pub fn new(documents: Arc<Documents>, direction: Direction) -> Arc<Self> {
        Arc::new(Self { documents, direction, converted: Mutex::default() })
    }

    pub fn schema(self: &Arc<Self>, written: &Value) -> Result<Schema, Unclear> {
        self.documents.follow(written)?;
        Ok(Schema { root: Arc::new(self.convert(written)), definitions: Some(self.clone()) })
    }

    fn target(&self, reference: &str) -> Result<Arc<Value>, Unclear> {
        let mut converted = locked(&self.converted);
        if let Some(known) = converted.get(reference) {
            return Ok(known.clone());
        }
        let written = self.documents.at(reference)?;
        self.documents.follow(written)?;
        let schema = Arc::new(self.convert(written));
        converted.insert(reference.to_owned(), schema.clone());
        Ok(schema)
    }

    /// Whether a property does not travel in this direction.
    fn is_absent(&self, property: &Value) -> bool {
        let flag = if self.direction == Direction::Request { "readOnly" } else { "writeOnly" };
        property[flag] == true || self.documents.follow(property).is_ok_and(|target| target[flag] == true)
    }

    fn property(&self, written: &Value) -> Value {
        match self.direction == Direction::Response && self.is_absent(written) {
            true => json!({ "not": { WRITE_ONLY: true } }),
            false => self.convert(written),
        }
    }

    fn convert(&self, schema: &Value) -> Value {
        let Some(written) = schema.as_object() else {
            return if schema.is_boolean() { schema.clone() } else { json!({}) };
        };
        let mut own = Map::new();
        for (key, value) in written {
            let value = match (key.as_str(), value) {
                ("$id" | "$schema" | "$defs" | "id" | "nullable" | "discriminator", _) => continue,
                ("required" | "exclusiveMinimum" | "exclusiveMaximum", Value::Bool(_)) => continue,
                ("examples", _) if !value.is_array() => continue,
                ("allOf" | "anyOf" | "oneOf" | "prefixItems", _) => {
                    items(value).map(|part| self.convert(part)).collect()
                }
                ("properties", _) => {
                    fields(value).map(|(name, field)| (name.clone(), self.property(field))).collect()
                }
                ("patternProperties" | "dependentSchemas", _) => {
                    fields(value).map(|(name, field)| (name.clone(), self.convert(field))).collect()
                }
                (key, _) if IN_PLACE.contains(&key) || FOR_PARTS.contains(&key) => self.convert(value),
                ("required", _) => {
                    let travels = |name: &&Value| {
                        name.as_str().is_none_or(|name| !self.is_absent(&schema["properties"][name]))
                    };
                    items(value).filter(travels).cloned().collect()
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
}

/// The references that judging one value follows.
#[derive(Default)]
struct Reach<'a> {
    followed: IndexSet<String>,
    seen: HashSet<(usize, *const Value)>,
    open: Vec<(usize, &'a Value)>,
}

impl<'a> Reach<'a> {
    fn walk(&mut self, schema: &Value, value: &'a Value) {
        let parts = || items(value).chain(fields(value).map(|(_, part)| part));
        for (key, inner) in fields(schema) {
            let each = || items(inner).chain(fields(inner).map(|(_, one)| one));
            match (key.as_str(), inner) {
                ("$ref", Value::String(reference)) => {
                    let (at, _) = self.followed.insert_full(reference.clone());
                    if self.seen.insert((at, value)) {
                        self.open.push((at, value));
                    }
                }
                ("allOf" | "anyOf" | "oneOf" | "dependentSchemas", _) => {
                    each().for_each(|one| self.walk(one, value))
                }
                ("properties", _) => fields(value).for_each(|(name, part)| self.walk(&inner[name], part)),
                ("prefixItems" | "patternProperties", _) => {
                    each().for_each(|one| parts().for_each(|part| self.walk(one, part)))
                }
                (key, _) if IN_PLACE.contains(&key) => self.walk(inner, value),
                (key, _) if FOR_PARTS.contains(&key) => parts().for_each(|part| self.walk(inner, part)),
                _ => {}
            }
        }
    }

    /// Points each reference that is followed into `$defs`, and drops the others.
    fn relink(&self, schema: &mut Value) {
        match schema {
            Value::Array(parts) => parts.iter_mut().for_each(|part| self.relink(part)),
            Value::Object(keywords) => {
                match keywords.get("$ref").and_then(Value::as_str).map(|to| self.followed.get_index_of(to)) {
                    Some(Some(at)) => keywords["$ref"] = format!("#/$defs/{at}").into(),
                    Some(None) => _ = keywords.remove("$ref"),
                    None => {}
                }
                keywords.values_mut().for_each(|inner| self.relink(inner));
            }
            _ => {}
        }
    }
}

impl Schema {
    pub fn target(&self, reference: &str) -> Result<Arc<Value>, Unclear> {
        let definitions = self.definitions.as_ref().ok_or_else(|| Unclear::Dangling(reference.to_owned()))?;
        definitions.target(reference)
    }

    /// A schema that stands alone and judges this value as the whole would. It holds only what the value reaches.
    pub fn for_value(&self, value: &Value) -> Result<Value, Unclear> {
        let mut reach = Reach::default();
        reach.walk(&self.root, value);
        while let Some((at, part)) = reach.open.pop() {
            let target = self.target(&reach.followed[at])?;
            reach.walk(&target, part);
        }
        let mut whole = Value::clone(&self.root);
        if !reach.followed.is_empty() {
            let mut shared = Map::new();
            for (at, reference) in reach.followed.iter().enumerate() {
                shared.insert(at.to_string(), Value::clone(&*self.target(reference)?));
            }
            whole["$defs"] = shared.into();
        }
        reach.relink(&mut whole);
        Ok(whole)
    }
}
