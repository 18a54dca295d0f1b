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

    fn as_path(&self, written: &str) -> String {
        let Some(separator) = self.separator else { return written.to_owned() };
        // Leading separators climb, as in Python's `from ..a import b`.
        let rest = written.trim_start_matches(separator);
        let climbs = (written.len() - rest.len()) / separator.len().max(1);
        let start = if climbs > 0 { format!("./{}", "../".repeat(climbs - 1)) } else { String::new() };
        start + &rest.replace(separator, "/")
    }
}

/// The source files of one language in one project.
pub struct Imports<'a> {
    root: &'a Path,
    folder: &'a str,
    rules: &'a ImportRules,
    patterns: Patterns<'a>,
    /// Files by the last part of what an import would call them, with that whole name.
    by_name: HashMap<&'a str, Vec<(&'a str, &'a str)>>,
}

/// A path without its ending.
pub fn stem(path: &str) -> &str {
    path.rsplit_once('.')
        .filter(|(stem, ending)| !ending.contains('/') && !paths::name(stem).is_empty())
        .map_or(path, |(stem, _)| stem)
}

impl<'a> Imports<'a> {
    pub fn new(
        root: &'a Path,
        folder: &'a str,
        files: &'a [String],
        rules: &'a ImportRules,
    ) -> Result<Self, RepoError> {
        let globs = Globs::new(&rules.files)?;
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
        Ok(Self { root, folder, rules, patterns: Patterns::new(rules)?, by_name })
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
        let found = |path: &str| match path.starts_with('.') {
            true => exactly(&paths::join(paths::parent(from), path)),
            false => self.named(path, |name| name == path || name.ends_with(&format!("/{path}"))),
        };
        [found(written), if stem(written) == written { Vec::new() } else { found(stem(written)) }].concat()
    }

    /// The files that `file` imports. `module` is the project's own name in imports of a folder.
    pub fn of(&self, file: &str, module: &str) -> BTreeSet<&'a str> {
        let source = text::read(&self.root.join(file), 16 * text::MIB).unwrap_or_default();
        let mut found = BTreeSet::new();
        if self.rules.by_folder {
            found.extend(self.named(paths::parent(file), |name| name == paths::parent(file)));
        }
        for imported in self.patterns.imported(&source) {
            found.extend(self.resolve(file, &imported, module));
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
        let lines =
            source.lines().filter(|line| self.patterns.each.iter().any(|pattern| pattern.is_match(line)));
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
}
