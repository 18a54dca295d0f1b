//! Which files and tests the repository's runners take.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;

use super::inventory::Test;
use super::knowledge::{Dialect, KNOWN};
use super::loosening::names;
use super::settings::Settings;
use super::{commands, configs};
use crate::host::{Declarations, Host};
use crate::repo::globs::Globs;
use crate::repo::paths;
use crate::text::re;
use crate::unverified::Unverified;

/// The settings of each, with the folder that it names paths from.
type Runners = Vec<(String, Settings)>;

pub struct Collection<'a> {
    host: &'a Host,
    declarations: &'a Declarations,
    files: &'a [String],
    tests: Arc<Globs>,
    /// By the folder that they concern.
    runners: RefCell<HashMap<String, Rc<Runners>>>,
}

/// The place of the first list that has the file. Further down, fewer runners find it.
fn rank(file: &str) -> usize {
    let lists = Dialect::of(file).map_or(&[][..], |dialect| &dialect.collected);
    lists
        .iter()
        .position(|globs| Globs::new(globs).is_ok_and(|globs| globs.matches(file)))
        .unwrap_or(usize::MAX)
}

impl<'a> Collection<'a> {
    pub fn new(host: &'a Host, declarations: &'a Declarations) -> Result<Self, Unverified> {
        let (files, tests) = (host.repo.files()?, Globs::new(&host.paths.tests)?);
        Ok(Self { host, declarations, files, tests, runners: Default::default() })
    }

    pub fn is_test_code(&self, file: &str, dialect: &Dialect) -> bool {
        self.tests.matches(file) || !dialect.anywhere && rank(file) < usize::MAX
    }

    /// Those that may hold a test.
    pub fn test_files(&self) -> Vec<String> {
        self.files
            .iter()
            .filter(|file| self.tests.matches(file) || file.ends_with(".rs") || file.ends_with("tests.py"))
            .cloned()
            .collect()
    }

    pub fn is_found(&self, file: &str) -> bool {
        rank(file) < usize::MAX || file.ends_with(".rs")
    }

    pub fn has_file(&self, file: &str) -> bool {
        paths::has(self.files, file)
    }

    /// Whether the files of a Rust module that `file` declares hold a test.
    pub fn holds_tests(&self, file: &str, module: &str) -> bool {
        let folders =
            [paths::parent(file), file.trim_end_matches(".rs")].map(|folder| paths::join(folder, module));
        let own = folders.iter().map(|folder| format!("{folder}.rs"));
        let mut all = own.chain(folders.iter().flat_map(|folder| paths::below(self.files, folder)).cloned());
        all.any(|file| {
            self.host.read(&file).is_ok_and(|source| re!(r"#\[(\w+::)*\w*test\b").is_match(&source))
        })
    }

    fn runners(&self, file: &str) -> Rc<Runners> {
        let read = || {
            let mut all = Vec::new();
            for tool in self.declarations.tools.iter().filter(|tool| tool.runs_tests) {
                let in_folder = |folder: &str| {
                    Some((folder.to_owned(), configs::on_disk(self.host, folder, &tool.config, &[])?))
                };
                all.extend(paths::upwards(paths::parent(file)).find_map(in_folder));
            }
            let calls = self.declarations.after.iter().filter(|command| command.runs_tests);
            let calls = calls.filter(|command| paths::within(&command.folder, file).is_some());
            Rc::new(
                all.into_iter()
                    .chain(calls.map(|command| (command.folder.clone(), commands::settings(command))))
                    .collect(),
            )
        };
        self.runners.borrow_mut().entry(paths::parent(file).to_owned()).or_insert_with(read).clone()
    }

    /// Whether a runner's settings name the file under one of some keys.
    fn is_named(&self, file: &str, by: impl Fn(&str) -> bool) -> bool {
        self.runners(file).iter().any(|(folder, settings)| {
            let mut patterns =
                settings.0.iter().filter(|(key, _)| by(key)).flat_map(|(_, patterns)| patterns);
            let inner = paths::within(folder, file).unwrap_or(file);
            patterns.any(|pattern| !["", ".", "./..."].contains(&pattern.as_str()) && names(pattern, inner))
        })
    }

    /// Why a test that has moved between two files is no longer collected, if it is not.
    pub fn drops(&self, old: &str, new: &str) -> Option<&'static str> {
        if old == new {
            return None;
        }
        let known = &KNOWN.settings;
        let is_sought = |file: &str| self.is_named(file, |key| known.looks_in.matches(key));
        let is_passed_over = |file: &str| self.is_named(file, |key| known.looks_past.matches(key));
        let is_listed = |file: &str| {
            let listing = |(folder, settings): &(String, Settings)| {
                let mut patterns = settings
                    .0
                    .iter()
                    .filter(|(key, _)| known.looks_in.matches(key) || key.ends_with("python-files"))
                    .flat_map(|(_, all)| all);
                patterns.any(|pattern| {
                    paths::name(pattern).trim_matches('.').contains('.')
                        && names(pattern, paths::within(folder, file).unwrap_or(file))
                })
            };
            self.runners(file).iter().any(listing)
        };
        if is_sought(old) && !is_sought(new) || is_passed_over(new) && !is_passed_over(old) {
            return Some("to where the runner's settings leave it out");
        }
        // A runner takes a file that its settings name, whatever that is called.
        (rank(new) > rank(old) && !is_listed(new)).then_some("to a file that runners do not collect")
    }

    /// The word by which pytest's `-m` or `-k` leaves a test out.
    pub fn deselects(&self, test: &Test) -> Option<String> {
        let runners = self.runners(&test.file);
        let mut filters = runners.iter().flat_map(|(_, settings)| &settings.0);
        filters.find_map(|(key, expressions)| {
            let flag = key.trim_start_matches("addopts.");
            let words =
                expressions.iter().flat_map(|expression| re!(r"\bnot\s+(\w+)").captures_iter(expression));
            words.map(|word| word[1].to_owned()).find(|word| match flag {
                "m" => test.labels.contains(word),
                "k" => test.labels.contains(word) || test.path.contains(word.as_str()),
                _ => false,
            })
        })
    }
}
