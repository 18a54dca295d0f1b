//! What a check is given.

use regex::Regex;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;

use super::measured::Checked;
use crate::host::Host;
use crate::text;
use crate::unverified::Unverified;

/// A check's options, whose doc comments describe it in the schema and the manual.
pub(super) trait Options: DeserializeOwned + JsonSchema {
    const NAME: &str;

    fn run(self, host: &Host) -> Checked;
}

pub(super) fn pattern(written: &str) -> Result<Regex, Unverified> {
    Ok(Regex::new(written).map_err(|error| format!("`{written}` is {}", text::regex_fault(&error)))?)
}

/// For an option without which a check cannot start.
pub(super) fn given<'a>(option: &str, value: &'a str) -> Result<&'a str, Unverified> {
    if value.is_empty() {
        Err(Unverified::new(format!("its option `{option}` is not set"), format!("set `with.{option}`")))
    } else {
        Ok(value)
    }
}
