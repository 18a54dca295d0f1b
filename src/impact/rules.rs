//! The patterns by which imports are found. Presets give them for each language.
//!
//! Reading imports by pattern errs towards too many, which runs more tests and never fewer.

use regex::Regex;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::repo::{RepoError, paths};
use crate::text;

/// How one language names the files that it imports.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ImportRules {
    /// Globs for the language's source files.
    pub files: Vec<String>,
    /// Regular expressions. The group `path` is what is imported; the words in `names` may be files below it.
    pub patterns: Vec<String>,
    /// What stands between the parts of a path, if not `/`.
    pub separator: Option<String>,
    /// Names, without extension, of files that stand for their folder.
    pub index: Vec<String>,
    /// An import names a folder, whose files all see each other.
    pub by_folder: bool,
    /// Regular expressions for code that reads files, starts programs or computes an import. Its tests always run.
    pub opaque: Vec<String>,
    /// Globs, or `FILE#KEY`, for what a test runner loads for every test. All that these name or import is too.
    pub settings: Vec<String>,
    /// A regular expression for the language's own modules. With it, an import that leads nowhere is opaque.
    pub built_in: Option<String>,
}

/// Finds a language's imports in its source.
pub struct Patterns<'a> {
    separator: Option<&'a str>,
    each: Vec<Regex>,
}

impl<'a> Patterns<'a> {
    pub fn new(rules: &'a ImportRules) -> Result<Self, RepoError> {
        let each = rules.patterns.iter().map(|pattern| Regex::new(pattern)).collect::<Result<_, _>>()?;
        Ok(Self { separator: rules.separator.as_deref(), each })
    }

    /// Each import as a path. One that starts with a dot is relative.
    pub fn imported(&self, source: &str) -> Vec<String> {
        let (separator, mut all) = (self.separator.unwrap_or("/"), Vec::new());
        for import in self.each.iter().flat_map(|pattern| pattern.captures_iter(source)) {
            let path = import.name("path").map_or("", |path| path.as_str());
            all.push(self.as_path(path));
            let joint = if path.ends_with(separator) { "" } else { separator };
            let names = import
                .name("names")
                .into_iter()
                .flat_map(|names| text::re!(r"\w+").find_iter(names.as_str()));
            all.extend(names.map(|name| self.as_path(&format!("{path}{joint}{}", name.as_str()))));
        }
        all
    }

    /// The words on the lines that import. They take in unknown aliases, and lists that no pattern splits.
    pub fn words<'s>(&self, source: &'s str) -> impl Iterator<Item = &'s str> {
        let lines = source.lines().filter(|line| self.each.iter().any(|pattern| pattern.is_match(line)));
        lines.flat_map(|line| text::re!(r"[\w-]+").find_iter(line)).map(|word| word.as_str())
    }

    fn as_path(&self, written: &str) -> String {
        let Some(separator) = self.separator else { return written.to_owned() };
        // Leading separators climb, as in Python's `from ..a import b`.
        let rest = written.trim_start_matches(separator);
        let climbs = (written.len() - rest.len()) / separator.len().max(1);
        let start = if climbs > 0 { format!("./{}", "../".repeat(climbs - 1)) } else { String::new() };
        start + &rest.replace(separator, "/")
    }
}

/// A path without its ending.
pub fn stem(path: &str) -> &str {
    path.rsplit_once('.')
        .filter(|(stem, ending)| !ending.contains('/') && !paths::name(stem).is_empty())
        .map_or(path, |(stem, _)| stem)
}
