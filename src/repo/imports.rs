//! Which files import which, by patterns that presets give for each language.
//!
//! Reading imports by pattern errs towards too many, which runs more tests and never fewer.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::Path;

use regex::Regex;
use schemars::JsonSchema;
use serde::Deserialize;

use super::error::RepoError;
use super::globs::Globs;
use super::paths;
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
}

/// The source files of one language in one project.
pub struct Imports<'a> {
    root: &'a Path,
    folder: &'a str,
    rules: &'a ImportRules,
    patterns: Vec<Regex>,
    sources: Vec<&'a str>,
    /// Files by the last part of what an import would call them, with that whole name.
    by_name: HashMap<&'a str, Vec<(&'a str, &'a str)>>,
}

fn stem(path: &str) -> &str {
    path.rsplit_once('.').filter(|(_, ending)| !ending.contains('/')).map_or(path, |(stem, _)| stem)
}

impl<'a> Imports<'a> {
    pub fn new(
        root: &'a Path,
        folder: &'a str,
        files: &'a [String],
        rules: &'a ImportRules,
    ) -> Result<Self, RepoError> {
        let globs = Globs::new(&rules.files)?;
        let patterns = rules.patterns.iter().map(|pattern| Regex::new(pattern));
        let sources: Vec<&str> = paths::below(files, folder)
            .iter()
            .map(String::as_str)
            .filter(|file| globs.matches(file))
            .collect();
        let mut by_name: HashMap<&str, Vec<(&str, &str)>> = HashMap::new();
        for file in &sources {
            let is_index = rules.by_folder || rules.index.iter().any(|name| name == paths::name(stem(file)));
            let names = [(!rules.by_folder).then(|| stem(file)), is_index.then(|| paths::parent(file))];
            names
                .into_iter()
                .flatten()
                .for_each(|name| by_name.entry(paths::name(name)).or_default().push((name, file)));
        }
        Ok(Self { root, folder, rules, patterns: patterns.collect::<Result<_, _>>()?, sources, by_name })
    }

    pub fn is_by_folder(&self) -> bool {
        self.rules.by_folder
    }

    fn named(&self, last: &str, fits: impl Fn(&str) -> bool) -> Vec<&'a str> {
        let candidates = self.by_name.get(paths::name(last)).into_iter().flatten();
        candidates.filter(|(name, _)| fits(name)).map(|(_, file)| *file).collect()
    }

    fn resolve(&self, from: &str, written: &str, module: &str) -> Vec<&'a str> {
        let exactly = |path: &str| self.named(path, |name| name == path);
        if self.rules.by_folder {
            let inside = if written == module { Some("") } else { paths::within(module, written) };
            return inside.map_or_else(Vec::new, |inside| exactly(&paths::join(self.folder, inside)));
        }
        let path = match self.rules.separator.as_deref() {
            None => written.to_owned(),
            // Leading separators climb, as in Python's `from ..a import b`.
            Some(separator) => {
                let rest = written.trim_start_matches(separator);
                let climbs = (written.len() - rest.len()) / separator.len().max(1);
                let start =
                    if climbs > 0 { format!("./{}", "../".repeat(climbs - 1)) } else { String::new() };
                start + &rest.replace(separator, "/")
            }
        };
        let found = |path: &str| match path.starts_with('.') {
            true => exactly(&paths::join(paths::parent(from), path)),
            false => self.named(path, |name| name == path || name.ends_with(&format!("/{path}"))),
        };
        [found(&path), if stem(&path) == path { Vec::new() } else { found(stem(&path)) }].concat()
    }

    /// The files that `file` imports. `module` is the project's own name in imports of a folder.
    pub fn of(&self, file: &str, module: &str) -> BTreeSet<&'a str> {
        let source = text::read(&self.root.join(file), 16 * text::MIB).unwrap_or_default();
        let mut found = BTreeSet::new();
        if self.rules.by_folder {
            found.extend(self.named(paths::parent(file), |name| name == paths::parent(file)));
        }
        let separator = self.rules.separator.as_deref().unwrap_or("/");
        for import in self.patterns.iter().flat_map(|pattern| pattern.captures_iter(&source)) {
            let path = import.name("path").map_or("", |path| path.as_str());
            found.extend(self.resolve(file, path, module));
            let joint = if path.ends_with(separator) { "" } else { separator };
            for name in text::re!(r"\w+").find_iter(import.name("names").map_or("", |names| names.as_str())) {
                found.extend(self.resolve(file, &format!("{path}{joint}{}", name.as_str()), module));
            }
        }
        found
    }

    /// The files themselves and all that they import, directly or not, with the packages that those lie in.
    pub fn reached_from(&self, files: &[&'a str], module: &str) -> HashSet<&'a str> {
        let mut seen: HashSet<&str> = files.iter().copied().collect();
        let mut open = files.to_vec();
        while let Some(file) = open.pop() {
            let next = self
                .of(file, module)
                .into_iter()
                .chain(self.packages_around(file))
                .chain(self.hinted_by(file));
            open.extend(next.filter(|imported| seen.insert(imported)));
        }
        seen
    }

    /// The files whose names stand on a line that imports. That takes in aliases, and lists that no pattern splits.
    fn hinted_by(&self, file: &str) -> Vec<&'a str> {
        if self.rules.by_folder {
            return Vec::new();
        }
        let source = text::read(&self.root.join(file), 16 * text::MIB).unwrap_or_default();
        let lines = source.lines().filter(|line| self.patterns.iter().any(|pattern| pattern.is_match(line)));
        let words: HashSet<&str> =
            lines.flat_map(|line| text::re!(r"[\w-]+").find_iter(line)).map(|word| word.as_str()).collect();
        words.into_iter().flat_map(|word| self.named(word, |_| true)).collect()
    }

    /// Where imports name modules rather than paths, a module is loaded through each package above it.
    fn packages_around(&self, file: &str) -> Vec<&'a str> {
        if self.rules.separator.is_none() {
            return Vec::new();
        }
        paths::upwards(paths::parent(file))
            .flat_map(|folder| self.named(folder, |name| name == folder))
            .collect()
    }

    /// The tests that reach any of `changed`, or `None` if one of those has no test that reaches it.
    pub fn related(&self, changed: &[String], is_test: &Globs, module: &str) -> Option<Vec<String>> {
        let mut importers: HashMap<&str, Vec<&str>> = HashMap::new();
        for file in &self.sources {
            self.of(file, module)
                .into_iter()
                .for_each(|imported| importers.entry(imported).or_default().push(file));
        }
        let mut tests = BTreeSet::new();
        for start in changed {
            let mut seen = HashSet::from([start.as_str()]);
            let mut open = vec![start.as_str()];
            while let Some(file) = open.pop() {
                open.extend(
                    importers.get(file).into_iter().flatten().filter(|importer| seen.insert(importer)),
                );
            }
            let reached: Vec<&str> = seen.into_iter().filter(|file| is_test.matches(file)).collect();
            if reached.is_empty() {
                return None;
            }
            tests.extend(reached);
        }
        Some(tests.into_iter().map(str::to_owned).collect())
    }
}
