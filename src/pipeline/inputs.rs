//! Inputs, which are typed by their defaults.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use crate::text;

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Input {
    /// The value when none is given, which also sets the type. A list is comma-separated on the command line.
    #[serde(default)]
    pub default: Value,
    /// An expression that gives the value when none is given. Where it is `none`, `default` stands.
    pub default_from: Option<String>,
    pub help: Option<String>,
    pub min: Option<f64>,
    pub max: Option<f64>,
    /// Takes whole numbers only.
    #[serde(default)]
    pub integer: bool,
    /// The values that it, or each item of a list, may have.
    #[serde(default)]
    pub choices: Vec<Value>,
    /// Which way a flag may move it without loosening the run. Unless the default is empty, any change loosens it by default.
    pub stricter: Option<Stricter>,
}

/// `true` is higher than `false`, a list than a part of it, and any text than none.
#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Stricter {
    Higher,
    Lower,
    /// The input is no threshold.
    Neither,
}

fn is_empty(value: &Value) -> bool {
    value.is_null()
        || *value == ""
        || value.as_array().is_some_and(Vec::is_empty)
        || value.as_object().is_some_and(|table| table.is_empty())
}

fn is_at_most(low: &Value, high: &Value) -> bool {
    match (low, high) {
        (Value::Number(low), Value::Number(high)) => low.as_f64() <= high.as_f64(),
        (Value::Bool(low), Value::Bool(high)) => low <= high,
        (Value::Array(part), Value::Array(whole)) => part.iter().all(|item| whole.contains(item)),
        _ => is_empty(low) || low == high,
    }
}

fn parse_like(sample: &Value, text: &str) -> Result<Value, String> {
    match sample {
        Value::Bool(_) => match text.to_lowercase().as_str() {
            "true" | "yes" | "on" | "1" => Ok(true.into()),
            "false" | "no" | "off" | "0" => Ok(false.into()),
            _ => Err(format!("`{text}` is neither true nor false")),
        },
        Value::Number(_) => (text.parse::<i64>().ok().map(Value::from))
            .or_else(|| serde_json::Number::from_f64(text.parse().ok()?).map(Value::Number))
            .ok_or_else(|| format!("`{text}` is not a number")),
        Value::Array(items) => {
            let words = text.split(',').map(str::trim).filter(|word| !word.is_empty());
            words.map(|word| parse_like(items.first().unwrap_or(&Value::Null), word)).collect()
        }
        Value::Object(_) => serde_json::from_str(text)
            .ok()
            .filter(Value::is_object)
            .ok_or_else(|| format!("`{text}` is not a JSON object")),
        _ => Ok(text.into()),
    }
}

impl Input {
    /// Whether a value from the command line may make a run easier to pass than the usual one does.
    pub fn is_loosened(&self, usual: &Value, given: &Value) -> bool {
        match self.stricter {
            Some(Stricter::Higher) => !is_at_most(usual, given),
            Some(Stricter::Lower) => !is_at_most(given, usual),
            Some(Stricter::Neither) => false,
            None if is_empty(usual) => false,
            None => !is_at_most(usual, given) || !is_at_most(given, usual),
        }
    }

    /// Reads a value from the command line.
    pub fn parse(&self, text: &str) -> Result<Value, String> {
        let value = parse_like(&self.default, text)?;
        self.check(&value).map(|()| value)
    }

    pub fn check(&self, value: &Value) -> Result<(), String> {
        if std::mem::discriminant(value) != std::mem::discriminant(&self.default) {
            return Err(format!("`{value}` is not of the same type as the default, `{}`", self.default));
        }
        value
            .as_array()
            .map_or(std::slice::from_ref(value), Vec::as_slice)
            .iter()
            .try_for_each(|item| self.check_item(item))
    }

    fn check_item(&self, value: &Value) -> Result<(), String> {
        let fault = match (value.as_f64(), self.min, self.max) {
            (Some(number), ..) if self.integer && number.fract() != 0.0 => "is not a whole number".to_owned(),
            (Some(number), Some(min), _) if number < min => format!("is under the least value, {min}"),
            (Some(number), _, Some(max)) if number > max => format!("is over the greatest value, {max}"),
            _ if self.choices.is_empty() || self.choices.contains(value) => return Ok(()),
            _ => format!(
                "is not a choice; {}",
                text::suggest(&text::of_value(value), self.choices.iter().map(text::of_value))
            ),
        };
        Err(format!("`{}` {fault}", text::of_value(value)))
    }
}
