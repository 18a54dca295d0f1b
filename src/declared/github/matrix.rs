//! The entries of a job's matrix.

use serde_json::{Map, Value};

use super::expression::Contexts;

/// GitHub's own limit.
const MOST_ENTRIES: usize = 256;

type Entry = Map<String, Value>;

#[derive(Debug, thiserror::Error)]
#[error("its matrix is over the limit of {MOST_ENTRIES} entries")]
pub struct TooLarge;

/// A value that only CI knows stays in, as a mark.
fn resolved(data: &Value, contexts: &Contexts) -> Value {
    match data {
        Value::String(source) => {
            contexts.typed(source).unwrap_or_else(|_| contexts.fill(source, |_| true).into())
        }
        Value::Array(items) => items.iter().map(|item| resolved(item, contexts)).collect(),
        Value::Object(fields) => {
            fields.iter().map(|(key, field)| (key.clone(), resolved(field, contexts))).collect()
        }
        other => other.clone(),
    }
}

/// `None` where all of the matrix is computed in CI.
pub fn entries(matrix: &Value, contexts: &Contexts) -> Result<Option<Vec<Entry>>, TooLarge> {
    let matrix = resolved(matrix, contexts);
    if matrix.is_string() || matrix["include"].is_string() {
        return Ok(None);
    }
    let tables = |key: &str| matrix[key].as_array().into_iter().flatten().filter_map(Value::as_object);
    let axes: Vec<(&String, &Value)> = matrix
        .as_object()
        .into_iter()
        .flatten()
        .filter(|(key, _)| !["include", "exclude"].contains(&key.as_str()))
        .collect();
    let mut entries = vec![Entry::new()];
    for (axis, values) in &axes {
        let values = values.as_array().map_or(std::slice::from_ref(*values), Vec::as_slice);
        if entries.len() * values.len() > MOST_ENTRIES * 4 {
            return Err(TooLarge);
        }
        let with = |entry: &Entry, value: &Value| {
            entry.clone().into_iter().chain([((*axis).clone(), value.clone())]).collect()
        };
        entries =
            entries.iter().flat_map(|entry| values.iter().map(move |value| with(entry, value))).collect();
    }
    entries.retain(|entry| {
        !tables("exclude").any(|out| out.iter().all(|(key, value)| entry.get(key) == Some(value)))
    });
    if axes.is_empty() && tables("include").next().is_some() {
        entries.clear();
    }
    let combined = entries.len();
    for more in tables("include").take(MOST_ENTRIES + 1) {
        let agrees = |entry: &&mut Entry| {
            axes.iter().all(|(axis, _)| more.get(*axis).is_none_or(|value| entry.get(*axis) == Some(value)))
        };
        let extended =
            entries[..combined].iter_mut().filter(agrees).map(|entry| entry.extend(more.clone())).count();
        if extended == 0 {
            entries.push(more.clone());
        }
    }
    if entries.len() > MOST_ENTRIES { Err(TooLarge) } else { Ok(Some(entries)) }
}
