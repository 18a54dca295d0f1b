//! What `presets/selection/languages.toml` says of each language.

use std::collections::HashMap;
use std::sync::LazyLock;

use regex::Regex;
use serde::{Deserialize, Deserializer};

use crate::checks::syntax::Language;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Knowledge {
    pub shares_process: bool,
    pub pragma: Pattern,
    pub functions: Vec<String>,
    pub wrappers: Vec<String>,
    pub ignored: Vec<String>,
    pub for_types: Pattern,
    pub effects: Vec<String>,
    pub pure: Pattern,
    pub imports: Vec<Pattern>,
    pub quiet: Pattern,
    pub variable: Pattern,
    pub function_value: Pattern,
    pub private: Pattern,
    pub plain_class: Pattern,
    pub hook: Pattern,
    pub metadata: Pattern,
    pub reflects: Pattern,
    pub module_value: String,
}

/// One that is not given matches nothing.
#[derive(Default)]
pub struct Pattern(Option<Regex>);

impl<'de> Deserialize<'de> for Pattern {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let source = format!("(?s){}", String::deserialize(deserializer)?);
        Regex::new(&source).map(|regex| Self(Some(regex))).map_err(serde::de::Error::custom)
    }
}

impl Pattern {
    pub fn matches(&self, text: &str) -> bool {
        self.0.as_ref().is_some_and(|regex| regex.is_match(text))
    }

    pub fn captures<'t>(&self, text: &'t str) -> Option<regex::Captures<'t>> {
        self.0.as_ref()?.captures(text)
    }
}

static KNOWN: LazyLock<HashMap<String, Knowledge>> = LazyLock::new(|| {
    toml::from_str(include_str!("../../presets/selection/languages.toml")).expect("a valid preset")
});

impl Knowledge {
    pub fn of(file: &str) -> Option<&'static Self> {
        let name = Language::of(file)?.0.names.first()?;
        KNOWN.get(if name == "typescript" { "javascript" } else { name })
    }
}
