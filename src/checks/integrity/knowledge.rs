//! What `presets/integrity-facts.toml` says.

use std::sync::{LazyLock, OnceLock};

use indexmap::IndexMap;
use serde::Deserialize;

use crate::checks::syntax::Language;

/// A regular expression, compiled on first use. One that is not given matches nothing.
#[derive(Default, Deserialize)]
#[serde(from = "String")]
pub struct Pattern {
    source: String,
    compiled: OnceLock<fancy_regex::Regex>,
}

impl From<String> for Pattern {
    fn from(source: String) -> Self {
        Self { source, compiled: OnceLock::new() }
    }
}

impl Pattern {
    fn regex(&self) -> Option<&fancy_regex::Regex> {
        let compile = || fancy_regex::Regex::new(&self.source).expect("a valid preset");
        (!self.source.is_empty()).then(|| self.compiled.get_or_init(compile))
    }

    pub fn matches(&self, text: &str) -> bool {
        self.regex().is_some_and(|regex| regex.is_match(text).unwrap_or(false))
    }

    pub fn all<'t>(&self, text: &'t str) -> Vec<&'t str> {
        let found = self.regex().into_iter().flat_map(|regex| regex.find_iter(text).map_while(Result::ok));
        found.map(|part| &text[part.range()]).collect()
    }
}

/// How one language writes its tests.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Dialect {
    /// Lists of globs for the files that runners find, from those that all find to those that few do.
    pub collected: Vec<Vec<String>>,
    /// Whether the product's files hold tests too.
    pub anywhere: bool,
    /// A function is a test by its name or by an attribute, and a call by its callee.
    pub named: Pattern,
    pub marked: Pattern,
    pub calls: Pattern,
    pub groups: Pattern,
    /// Where it is given, the tests of other classes do not run.
    pub class: Option<Pattern>,
    /// Whether a later test of the same name takes the place of an earlier one.
    pub replaces_namesakes: bool,
    /// Callees that assert, and those that fail wherever they are reached.
    pub asserts: Pattern,
    pub fails: Pattern,
    /// Assertions that many values meet, and those that all do.
    pub weak: Pattern,
    pub empty: Pattern,
    /// Attributes, callees and options that keep a test from running or from counting.
    pub skips: Pattern,
    /// Statements that do so for all tests beside them.
    pub skips_all: Pattern,
    /// The same in a file's raw text.
    pub header: Pattern,
    /// The first words, each with a space after it, of a loop or call whose code may never run.
    pub defers: Pattern,
    pub focus: Pattern,
    /// Marks by which a runner's flags may leave a test out.
    pub labels: Pattern,
    /// Attributes and callees that list a test's cases, and the types of literals that do.
    pub cases: Pattern,
    pub tables: Pattern,
}

/// Which way a setting is the stricter.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Meaning {
    Harmless,
    /// A level, which may be an error where none is given.
    Rules,
    /// A level, which is at most a warning where none is given.
    Lints,
    Floors,
    Ceilings,
    /// Paths to leave out.
    Excludes,
    Ignores,
    /// The only paths to check.
    Includes,
    /// The only rules to apply.
    Selects,
    Enables,
}

pub type Meanings = IndexMap<Meaning, Pattern>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Keys {
    pub unwatched: Vec<String>,
    pub wrappers: Pattern,
    pub flags: Pattern,
    pub valued: Pattern,
    pub variables: Pattern,
    pub hooks: Pattern,
    pub looks_in: Pattern,
    pub looks_past: Pattern,
    pub levels: Vec<Vec<String>>,
    pub files: IndexMap<String, Vec<String>>,
    pub keys: Meanings,
    pub own_keys: Meanings,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Knowledge {
    tests: IndexMap<String, Dialect>,
    pub settings: Keys,
}

pub static KNOWN: LazyLock<Knowledge> = LazyLock::new(|| {
    toml::from_str(include_str!("../../../presets/integrity-facts.toml")).expect("a valid preset")
});

impl Dialect {
    pub fn of(file: &str) -> Option<&'static Self> {
        let name = match Language::of(file)?.0.names[0].as_str() {
            "typescript" => "javascript",
            "kotlin" => "java",
            name => name,
        };
        KNOWN.tests.get(name)
    }
}
