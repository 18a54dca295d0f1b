//! The combinations of a `matrix`.

use indexmap::IndexMap;
use serde_json::Value;

use crate::expr::{self, Context};
use crate::pipeline::{MOST_STEPS, Matrix};

/// One value for each name of a matrix.
#[derive(Clone, Default)]
pub struct Entry(IndexMap<String, Value>);

/// Every combination. An empty matrix has one, with no values. `None` past the limit on steps.
pub fn entries(matrix: &Matrix) -> Option<Vec<Entry>> {
    let mut all = vec![Entry::default()];
    for (name, values) in matrix {
        if all.len().saturating_mul(values.len()) > MOST_STEPS {
            return None;
        }
        let mut longer = Vec::new();
        for entry in &all {
            for value in values {
                let mut entry = entry.clone();
                entry.0.insert(name.clone(), value.clone());
                longer.push(entry);
            }
        }
        all = longer;
    }
    Some(all)
}

impl Entry {
    /// `test[postgres, 3.12]` for `test`, and `test[api, postgres]` for `test[api]`.
    pub fn id(&self, plain: &str) -> String {
        if self.0.is_empty() {
            return plain.to_owned();
        }
        let values = self.0.values().map(shown).collect::<Vec<_>>().join(", ");
        match plain.strip_suffix(']') {
            Some(open) => format!("{open}, {values}]"),
            None => format!("{plain}[{values}]"),
        }
    }

    pub fn enter(&self, context: &Context) -> Context {
        context.with((!self.0.is_empty()).then(|| ("matrix", expr::value_of(&self.0))))
    }
}

fn shown(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Object(fields) => fields.values().map(shown).collect::<Vec<_>>().join(" "),
        other => other.to_string(),
    }
}
