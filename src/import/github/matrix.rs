//! The entries of a job's matrix.

use serde_json::{Map, Value as Json};

use super::expression::Scope;
use crate::import::sources::Unreadable;
use crate::import::value::{Value, text_of};
use crate::import::yaml::Node;

/// GitHub's own limit.
const MOST_ENTRIES: usize = 256;

type Entry = Map<String, Json>;

/// For each entry, the scope that it runs in and its values as texts.
pub type Entries<'a> = Vec<(Scope, Vec<(String, String)>)>;

/// What CI computes stays unknown, so that only the steps which read it are left to CI.
pub fn expand<'a>(matrix: &Node, outer: &Scope) -> Result<Entries<'a>, Unreadable> {
    let mut scope = outer.clone();
    scope.forget("matrix");
    let mut known = Entry::new();
    let mut is_whole = true;
    for (key, values) in matrix.entries() {
        match resolve(values, outer) {
            Some(values) => drop(known.insert(key.to_owned(), values)),
            None if key == "include" => is_whole = false,
            None => scope.set(&format!("matrix.{key}"), Value::Unknown(format!("matrix.{key}"))),
        }
    }
    if matrix.text().is_some() {
        match resolve(matrix, outer) {
            Some(Json::Object(computed)) => known = computed,
            _ => is_whole = false,
        }
    }
    let Some(entries) = combine(&known) else {
        return Err(matrix.unreadable(format!("its matrix is over the limit of {MOST_ENTRIES} entries")));
    };
    let mut expanded = Vec::new();
    for entry in entries {
        let (mut scope, mut values) = (scope.clone(), Vec::new());
        for (key, value) in &entry {
            scope.set(&format!("matrix.{key}"), Value::Known(value.clone()));
            leaves(key, value, &mut values);
        }
        if is_whole {
            scope.set("matrix", Value::Known(entry.into()));
        }
        expanded.push((scope, values));
    }
    Ok(expanded)
}

fn resolve(node: &Node, scope: &Scope) -> Option<Json> {
    if node.is_list() {
        return node.items().iter().map(|item| resolve(item, scope)).collect();
    }
    if node.is_table() {
        return node.entries().map(|(key, value)| Some((key.to_owned(), resolve(value, scope)?))).collect();
    }
    if let Value::Known(data) = scope.value(node) { Some(data) } else { None }
}

fn leaves(key: &str, value: &Json, found: &mut Vec<(String, String)>) {
    match value {
        Json::Object(fields) => fields.iter().for_each(|(key, value)| leaves(key, value, found)),
        Json::Array(items) => items.iter().for_each(|value| leaves(key, value, found)),
        _ => found.push((key.to_owned(), text_of(value))),
    }
}

/// `None` if there are too many.
fn combine(matrix: &Entry) -> Option<Vec<Entry>> {
    let axes: Vec<&String> = matrix.keys().filter(|key| *key != "include" && *key != "exclude").collect();
    let mut entries = vec![Entry::new()];
    for axis in &axes {
        let values = matrix[*axis].as_array().map_or(std::slice::from_ref(&matrix[*axis]), Vec::as_slice);
        // `exclude` may still bring it under the limit.
        if entries.len() * values.len() > MOST_ENTRIES * 4 {
            return None;
        }
        for entry in std::mem::take(&mut entries) {
            for value in values {
                let mut longer = entry.clone();
                longer.insert((*axis).clone(), value.clone());
                entries.push(longer);
            }
        }
    }
    for excluded in tables(matrix, "exclude") {
        entries.retain(|entry| !includes(entry, excluded));
    }
    if axes.is_empty() && tables(matrix, "include").next().is_some() {
        entries.clear();
    }
    let original = entries.len();
    for more in tables(matrix, "include") {
        let mut is_new = true;
        for entry in &mut entries[..original] {
            if axes.iter().all(|axis| more.get(*axis).is_none_or(|value| entry[*axis] == *value)) {
                entry.extend(more.clone());
                is_new = false;
            }
        }
        if is_new {
            entries.push(more.clone());
        }
    }
    (entries.len() <= MOST_ENTRIES).then_some(entries)
}

fn tables<'a>(matrix: &'a Entry, key: &str) -> impl Iterator<Item = &'a Entry> + use<'a> {
    matrix.get(key).and_then(Json::as_array).into_iter().flatten().filter_map(Json::as_object)
}

fn includes(entry: &Entry, part: &Entry) -> bool {
    part.iter().all(|(key, wanted)| match (entry.get(key), wanted) {
        (Some(Json::Object(inner)), Json::Object(wanted)) => includes(inner, wanted),
        (value, _) => value
            .is_some_and(|value| value == wanted || !value.is_array() && text_of(value) == text_of(wanted)),
    })
}
