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
    /// An expression that gives the value when none is given. If it is `none`, `default` is used.
    pub default_from: Option<String>,
    /// One line for `gate show` and for error messages.
    pub help: Option<String>,
    /// The least value of a number.
    pub min: Option<f64>,
    /// The greatest value of a number.
    pub max: Option<f64>,
    /// Takes whole numbers only.
    #[serde(default)]
    pub integer: bool,
    /// The values that it, or each item of a list, may have.
    #[serde(default)]
    pub choices: Vec<Value>,
    /// Which values are stricter than the default. A flag that sets any other value loosens the run.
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

#[derive(Debug, thiserror::Error)]
pub enum InputError {
    #[error("`{0}` is neither true nor false")]
    NoSwitch(String),
    #[error("`{0}` is not a number")]
    NoNumber(String),
    #[error("`{0}` is not a JSON object")]
    NoObject(String),
    #[error("`{0}` is not a whole number")]
    NotWhole(String),
    #[error("`{given}` is not of the same type as the default, `{default}`")]
    OtherType { given: String, default: String },
    #[error("`{given}` is under the least value, {min}")]
    TooSmall { given: String, min: f64 },
    #[error("`{given}` is over the greatest value, {max}")]
    TooLarge { given: String, max: f64 },
    #[error("`{given}` is not a choice; {help}")]
    NoChoice { given: String, help: String },
}

fn parse_like(sample: &Value, text: &str) -> Result<Value, InputError> {
    match sample {
        Value::Bool(_) => match text.to_lowercase().as_str() {
            "true" | "yes" | "on" | "1" => Ok(true.into()),
            "false" | "no" | "off" | "0" => Ok(false.into()),
            _ => Err(InputError::NoSwitch(text.to_owned())),
        },
        Value::Number(_) => (text.parse::<i64>().ok().map(Value::from))
            .or_else(|| serde_json::Number::from_f64(text.parse().ok()?).map(Value::Number))
            .ok_or_else(|| InputError::NoNumber(text.to_owned())),
        Value::Array(items) => {
            let words = text.split(',').map(str::trim).filter(|word| !word.is_empty());
            words.map(|word| parse_like(items.first().unwrap_or(&Value::Null), word)).collect()
        }
        Value::Object(_) => serde_json::from_str(text)
            .ok()
            .filter(Value::is_object)
            .ok_or_else(|| InputError::NoObject(text.to_owned())),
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
    pub fn parse(&self, text: &str) -> Result<Value, InputError> {
        let value = parse_like(&self.default, text)?;
        self.check(&value).map(|()| value)
    }

    pub fn check(&self, value: &Value) -> Result<(), InputError> {
        if std::mem::discriminant(value) != std::mem::discriminant(&self.default) {
            return Err(InputError::OtherType {
                given: value.to_string(),
                default: self.default.to_string(),
            });
        }
        value
            .as_array()
            .map_or(std::slice::from_ref(value), Vec::as_slice)
            .iter()
            .try_for_each(|item| self.check_item(item))
    }

    fn check_item(&self, value: &Value) -> Result<(), InputError> {
        let given = text::of_value(value);
        match (value.as_f64(), self.min, self.max) {
            (Some(number), ..) if self.integer && number.fract() != 0.0 => Err(InputError::NotWhole(given)),
            (Some(number), Some(min), _) if number < min => Err(InputError::TooSmall { given, min }),
            (Some(number), _, Some(max)) if number > max => Err(InputError::TooLarge { given, max }),
            _ if self.choices.is_empty() || self.choices.contains(value) => Ok(()),
            _ => {
                let help = text::suggest(&given, self.choices.iter().map(text::of_value));
                Err(InputError::NoChoice { given, help })
            }
        }
    }
}
