//! Values that a pipeline names as `$NAME`, so that it holds no credential itself.

use serde_json::Value;

use crate::host::Host;
use crate::record::redact;
use crate::text::re;

#[derive(Debug, thiserror::Error)]
#[error("{0} is not set")]
pub struct Unset(pub String);

pub fn is_password(field: &str) -> bool {
    re!(r"(?i)pass(w|ph|$)|pwd|secret").is_match(field)
}

/// The variable that a value names, as `$NAME` or `${NAME}`.
pub fn named_by(value: &Value) -> Option<&str> {
    let found = re!(r"^\$(?:([A-Za-z_]\w*)|\{([A-Za-z_]\w*)\})$").captures(value.as_str()?)?;
    found.get(1).or(found.get(2)).map(|name| name.as_str())
}

/// The data with each variable's value in its place. Those values are masked from now on.
pub fn filled(host: &Host, field: &str, data: &Value) -> Result<Value, Unset> {
    if let Some(name) = named_by(data) {
        let value = host.variable(name).ok_or_else(|| Unset(name.to_owned()))?;
        if is_password(field) {
            redact::add_password(&value)
        } else {
            redact::add(&value)
        }
        return Ok(value.into());
    }
    match data {
        Value::Array(items) => items.iter().map(|item| filled(host, field, item)).collect(),
        Value::Object(fields) => {
            fields.iter().map(|(name, inner)| Ok((name.clone(), filled(host, name, inner)?))).collect()
        }
        other => Ok(other.clone()),
    }
}
