//! Values as plain data, and what can be wrong with one.

use minijinja::value::{Serde, ValueKind};
use minijinja::{Error, ErrorKind, Value};

pub(super) const DEEPEST_VALUE: usize = 64;

#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct ExprError(pub String);

impl From<Error> for ExprError {
    fn from(error: Error) -> Self {
        let mut cause = &error;
        while let Some(inner) = std::error::Error::source(cause).and_then(|inner| inner.downcast_ref()) {
            cause = inner;
        }
        Self(match (cause.kind(), cause.detail()) {
            (ErrorKind::OutOfFuel, _) => "it is over the limit of work in one expression".to_owned(),
            (ErrorKind::InvalidOperation | ErrorKind::UndefinedError, Some(detail)) => detail.to_owned(),
            (kind, Some(detail)) => format!("{kind}: {detail}"),
            (kind, None) => kind.to_string(),
        })
    }
}

impl From<ExprError> for String {
    fn from(error: ExprError) -> Self {
        error.0
    }
}

pub(super) fn fault(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidOperation, message.into())
}

pub fn value_of<T: serde::Serialize>(data: &T) -> Value {
    Value::from(Serde(data))
}

pub fn is_list(value: &Value) -> bool {
    matches!(value.kind(), ValueKind::Seq | ValueKind::Iterable)
}

/// One string, or those of a list. Empty ones and `none` are left out.
pub fn strings(value: &Value) -> Result<Vec<String>, ExprError> {
    let items: Vec<Value> = if is_list(value) { value.try_iter()?.collect() } else { vec![value.clone()] };
    let word = |item: Value| match item.kind() {
        ValueKind::String | ValueKind::Number => Ok(item.to_string()),
        kind => Err(ExprError(format!("expected text, but found a {kind}"))),
    };
    items.into_iter().filter(|item| !item.is_none() && item.as_str() != Some("")).map(word).collect()
}

/// Refuses what serde would write as `null` in silence: an undefined field, an error, a NaN.
pub fn to_json(value: &Value) -> Result<serde_json::Value, ExprError> {
    fn convert(value: &Value, depth: usize, budget: &mut usize) -> Result<serde_json::Value, ExprError> {
        *budget = budget.saturating_sub(1 + value.as_str().map_or(0, str::len) / 64);
        if depth > DEEPEST_VALUE || *budget == 0 {
            return Err(ExprError(format!(
                "the value is over the limit of size, or of {DEEPEST_VALUE} levels"
            )));
        }
        match value.kind() {
            ValueKind::Undefined => Err(ExprError("part of the value is undefined".into())),
            ValueKind::Invalid => Err(ExprError(value.to_string())),
            ValueKind::Seq | ValueKind::Iterable => {
                value.try_iter()?.map(|item| convert(&item, depth + 1, budget)).collect()
            }
            ValueKind::Map => {
                let field =
                    |key: Value| Ok((key.to_string(), convert(&value.get_item(&key)?, depth + 1, budget)?));
                value.try_iter()?.map(field).collect::<Result<_, _>>().map(serde_json::Value::Object)
            }
            _ => match serde_json::to_value(value) {
                Ok(json) if json.is_null() == value.is_none() => Ok(json),
                _ => Err(ExprError(format!("`{value}` is not a value that can be recorded"))),
            },
        }
    }
    convert(value, 0, &mut 10_000_000)
}

/// A value that fails every expression that reads it.
pub fn failure(message: String) -> Value {
    Value::from(fault(message))
}
