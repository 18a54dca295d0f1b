//! Which of an app's records are gate's own, and which requests could touch any other.

use std::collections::{HashMap, HashSet};

use percent_encoding::percent_decode_str;
use serde_json::{Map, Value};

use super::operation::{Operation, shape};
use crate::text::re;

/// The fields that hold a record's id, whatever the path calls it.
const IDS: [&str; 3] = ["id", "_id", "uuid"];
/// The fields that an answer may wrap its record in, besides the collection's own name.
const WRAPPERS: [&str; 5] = ["data", "result", "item", "record", "created"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    Read,
    /// It may create records, and change and delete those.
    OwnRecords,
    Everything,
}

/// Why an operation is not called.
#[derive(Debug, thiserror::Error)]
pub enum Held {
    #[error("it may change data, and gate did not start the app")]
    NotStarted,
    #[error("it may change records that gate did not create")]
    Unbounded,
    #[error("gate created no record whose `{0}` it knows")]
    NoRecord(String),
    #[error("its `{0}` may name a record that gate did not create")]
    Names(String),
}

/// A record that a `POST` of this session made.
struct Created {
    fields: Map<String, Value>,
    /// The end of its `Location`.
    located: Option<String>,
}

/// Each table is by the shape of a collection's path.
pub struct Records {
    access: Access,
    /// The paths that have records below them or list some, with what the paths below call their ids.
    collections: HashMap<String, Vec<String>>,
    created: HashMap<String, Vec<Created>>,
    /// The first record of each answer, whoever made it.
    seen: HashMap<String, Vec<Value>>,
    /// The ids that were listed before gate created anything.
    existing: HashMap<String, HashSet<String>>,
    /// Whether the record that an example names may have been deleted.
    pub examples_spent: bool,
}

fn collection(operation: &Operation) -> String {
    shape(&format!("{}{}", operation.base, operation.path))
}

/// The collection that the parameter picks a record of.
fn collection_before(operation: &Operation, name: &str) -> String {
    let before = operation.path.split(&format!("{{{name}}}")).next().unwrap_or_default();
    shape(&format!("{}{before}", operation.base))
}

/// `note_id` and `noteId` are one name.
fn is_same_name(one: &str, other: &str) -> bool {
    let plain = |name: &str| name.replace(['_', '-'], "").to_lowercase();
    plain(one) == plain(other)
}

fn is_id_name(name: &str) -> bool {
    re!(r"(?:^|[_-])(?i:id|uuid|pk)s?$|[a-z](?:Id|ID|Uuid)s?$").is_match(name)
}

/// An empty id, or one of dots, would make the path that of the whole collection.
fn as_id(value: &Value) -> Option<String> {
    match value {
        Value::Number(number) => Some(number.to_string()),
        Value::String(text) if !text.trim_matches('.').is_empty() => Some(text.clone()),
        _ => None,
    }
}

/// The ids of a listing's records, however it wraps them, but not those of the records that these refer to.
fn ids_in(listing: &Value, found: &mut HashSet<String>) {
    let own_ids = |record: &Value| -> Vec<String> {
        let fields = record.as_object().into_iter().flatten();
        fields
            .filter(|(name, _)| is_own_id(name))
            .filter_map(|(_, id)| as_id(id))
            .chain(as_id(record))
            .collect()
    };
    match listing {
        Value::Array(records) => {
            for record in records {
                match own_ids(record) {
                    ids if ids.is_empty() => ids_in(record, found),
                    ids => found.extend(ids),
                }
            }
        }
        Value::Object(fields) => {
            found.extend(own_ids(listing));
            fields.values().for_each(|field| ids_in(field, found));
        }
        _ => {}
    }
}

fn is_own_id(field: &str) -> bool {
    IDS.contains(&field) || field == "slug"
}

impl Created {
    /// What an answer says of the record that was made. A list, or a record beside it, is not that record.
    fn of(collection: &str, body: &Value, location: Option<&str>) -> Self {
        let name = collection.rsplit('/').next().unwrap_or_default();
        let outer = body.as_object().cloned().unwrap_or_default();
        let is_wrapper =
            |key: &str| WRAPPERS.contains(&key) || key == name || Some(key) == name.strip_suffix('s');
        let inner =
            outer.iter().find_map(|(key, inner)| inner.as_object().filter(|_| is_wrapper(key))).cloned();
        let has_id = outer.keys().any(|key| IDS.contains(&key.as_str()));
        let located = location.and_then(|location| {
            let path = location.split(['?', '#']).next()?.trim_end_matches('/');
            let (parent, id) = path.rsplit_once('/')?;
            (parent.rsplit('/').next() == Some(name))
                .then(|| percent_decode_str(id).decode_utf8_lossy().into_owned())
        });
        Self { fields: inner.filter(|_| !has_id).unwrap_or(outer), located }
    }

    fn id(&self, name: &str) -> Option<Value> {
        let named = self.fields.iter().find(|(field, _)| is_same_name(field, name)).map(|(_, id)| id);
        let usual = || IDS.iter().find_map(|field| self.fields.get(*field)).filter(|_| is_id_name(name));
        let id = named.or_else(usual).cloned().or_else(|| self.located.clone().map(Value::from));
        id.filter(|id| as_id(id).is_some())
    }
}

impl Records {
    pub fn new(access: Access, all: &[Operation]) -> Self {
        let mut collections = HashMap::<_, Vec<String>>::new();
        for operation in all {
            for name in operation.path_parameters() {
                collections.entry(collection_before(operation, name)).or_default().push(name.to_owned());
            }
            let mut answers = operation.response(200).into_iter().flatten();
            if operation.method == "GET" && answers.any(|answer| answer.schema.root["type"] == "array") {
                collections.entry(collection(operation)).or_default();
            }
        }
        let (created, seen, existing) = Default::default();
        Self { access, collections, created, seen, existing, examples_spent: false }
    }

    /// Whether the operation must be kept to gate's own records.
    pub fn guards(&self, operation: &Operation) -> bool {
        self.access != Access::Everything && !["GET", "HEAD", "OPTIONS"].contains(&operation.method.as_str())
    }

    pub fn keep_to_own(&mut self) {
        if self.access == Access::Everything {
            self.access = Access::OwnRecords;
        }
    }

    /// Any other `POST` is an action, such as `/reset`, that may do anything.
    pub fn creates(&self, operation: &Operation) -> bool {
        let says_so = operation.id.as_ref().is_some_and(|id| re!("^(?i:create)").is_match(id));
        operation.method == "POST"
            && (says_so
                || operation.responses.contains_key("201")
                || self.collections.contains_key(&collection(operation)))
    }

    /// Whether the other operation takes the id of a record that this one creates.
    pub fn leads_to(&self, operation: &Operation, other: &Operation) -> bool {
        self.creates(operation)
            && other.path_parameters().any(|name| collection_before(other, name) == collection(operation))
    }

    /// Whether the other operation deletes a record that this one creates.
    pub fn is_undone_by(&self, operation: &Operation, other: &Operation) -> bool {
        self.creates(operation)
            && other.method == "DELETE"
            && collection(other) == collection(operation) + "/{}"
    }

    /// Refuses an operation that no choice of ids in its path would keep to gate's own records.
    pub fn permit(&self, operation: &Operation) -> Result<(), Held> {
        if !self.guards(operation) {
            return Ok(());
        }
        if self.access == Access::Read {
            return Err(Held::NotStarted);
        }
        if self.creates(operation) {
            return Ok(());
        }
        if operation.path_parameters().next().is_none() {
            return Err(Held::Unbounded);
        }
        let mut in_query =
            operation.parameters.iter().filter(|parameter| parameter.required && parameter.place == "query");
        match in_query.find(|parameter| is_id_name(&parameter.name)) {
            Some(parameter) => Err(Held::Names(parameter.name.clone())),
            None => Ok(()),
        }
    }

    /// The body to send, in which no id chooses another's record.
    pub fn body(&self, operation: &Operation, mut body: Value) -> Result<Value, Held> {
        if !self.guards(operation) {
            return Ok(body);
        }
        let is_new = self.creates(operation);
        let own_names = self.collections.get(&collection(operation)).filter(|_| is_new);
        let records: Vec<&mut Value> = match &mut body {
            Value::Array(items) => items.iter_mut().collect(),
            one => vec![one],
        };
        for (field, value) in records.into_iter().filter_map(Value::as_object_mut).flatten() {
            let is_key = IDS.contains(&field.as_str())
                || own_names.is_some_and(|names| {
                    names.iter().any(|name| is_id_name(name) && is_same_name(name, field))
                });
            let in_path = operation.path_parameters().find(|name| is_same_name(name, field));
            let chooses = match is_key {
                // Many apps overwrite the record that has this id.
                true if is_new => return Err(Held::Names(field.clone())),
                true => operation.path_parameters().last(),
                false => in_path,
            };
            match chooses {
                Some(name) => *value = self.own_id(operation, name)?,
                // A new record may refer to another, but an action would act on it.
                None if operation.method != "PUT"
                    && operation.method != "PATCH"
                    && !is_new
                    && is_id_name(field) =>
                {
                    return Err(Held::Names(field.clone()));
                }
                None => {}
            }
        }
        Ok(body)
    }

    /// The id of a record that gate created in the collection before `{name}`.
    pub fn own_id(&self, operation: &Operation, name: &str) -> Result<Value, Held> {
        let record = self.created.get(&collection_before(operation, name)).and_then(|all| all.first());
        record.and_then(|record| record.id(name)).ok_or_else(|| Held::NoRecord(name.to_owned()))
    }

    /// The id of gate's own record, else of any that the app has shown.
    pub fn any_id(&self, operation: &Operation, name: &str) -> Option<Value> {
        let id = |record: &Value| {
            [name, "id", "_id", "uuid", "slug"].iter().find_map(|key| record.get(key)).cloned()
        };
        let shown = || self.seen.get(&collection_before(operation, name))?.iter().find_map(id);
        self.own_id(operation, name).ok().or_else(shown)
    }

    /// Whether a listing has to tell that the record in this operation's answer is new. Some apps answer 201 for an old one.
    pub fn must_look_before(&self, operation: &Operation) -> bool {
        self.access == Access::OwnRecords && self.creates(operation)
    }

    pub fn note_existing(&mut self, operation: &Operation, listing: &Value) {
        ids_in(listing, self.existing.entry(collection(operation)).or_default());
    }

    /// Learns from an operation's answer.
    pub fn note(&mut self, operation: &Operation, status: u16, body: &Value, location: Option<&str>) {
        if !(200..300).contains(&status) {
            return;
        }
        let key = collection(operation);
        let wrapped = body.as_object().filter(|fields| !fields.contains_key("id")).and_then(|fields| {
            fields.values().find(|inner| inner[0].is_object() || inner.get("id").is_some())
        });
        let inner = wrapped.unwrap_or(body);
        let first = inner.get(0).unwrap_or(inner);
        self.seen.entry(key.clone()).or_default().extend(first.is_object().then(|| first.clone()));
        if !self.creates(operation) {
            return;
        }
        let record = Created::of(&key, body, location);
        let ids = record.fields.iter().filter(|(field, _)| is_own_id(field)).filter_map(|(_, id)| as_id(id));
        let was_listed = |id: String| self.existing.get(&key).is_some_and(|existing| existing.contains(&id));
        // A 202 names a job, and where 201 is promised a 200 gives a record that was there.
        let says_created = status == 201 || status == 200 && !operation.responses.contains_key("201");
        if says_created && !ids.chain(record.located.clone()).any(was_listed) {
            self.created.entry(key).or_default().push(record);
        }
    }

    /// After a `DELETE`, goes on to the next record of its collection.
    pub fn forget(&mut self, operation: &Operation) {
        let key = operation.path_parameters().last().map(|name| collection_before(operation, name));
        if let Some(records) = key.and_then(|key| self.created.get_mut(&key)).filter(|all| !all.is_empty()) {
            records.remove(0);
        }
    }
}
