//! Which mutants are tried, and with which tests.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use super::mutants::{Maker, Mutant};
use super::settings::{Mutation, for_language};
use super::targets::{Code, Source};
use crate::checks::syntax::Language;
use crate::host::Host;
use crate::repo::globs::Globs;
use crate::repo::{Edit, paths};
use crate::unverified::Unverified;

/// For each file to mutate, the test files that cover it, the changed ones first.
pub type Covering = BTreeMap<String, Vec<String>>;

pub struct Choice {
    /// In the order in which they are tried, up to the cap.
    pub mutants: Vec<Mutant>,
    /// How many there would be with no cap.
    pub made: usize,
    pub covering: Covering,
    /// For each of those test files, the others that it imports.
    pub borrowed: BTreeMap<String, Vec<String>>,
}

/// For each changed source file, its changed lines.
type Touched<'a> = BTreeMap<&'a str, BTreeSet<u32>>;

/// What the changed tests cover, and the functions that their changed lines call.
struct Reached<'a> {
    code: Code<'a>,
    covering: Covering,
    called: HashSet<String>,
}

impl Reached<'_> {
    /// A mutant that an older test kills is no survivor.
    fn add_older_test(&mut self, test: &str) {
        let reach = self.code.reach(test);
        for (file, tests) in &mut self.covering {
            let is_beside = self.code.is_by_name() && paths::parent(file) == paths::parent(test);
            if is_beside || reach.contains(file.as_str()) {
                tests.push(test.to_owned());
            }
        }
    }

    fn borrowed(&self) -> BTreeMap<String, Vec<String>> {
        let tests: BTreeSet<&String> = self.covering.values().flatten().collect();
        let mut borrowed = BTreeMap::new();
        for test in &tests {
            let others =
                self.code.reach(test).into_iter().map(str::to_owned).filter(|file| tests.contains(file));
            borrowed.insert((*test).clone(), others.collect());
        }
        borrowed
    }
}

fn is_selected(host: &Host, file: &str) -> bool {
    let Some(selected) = &host.selected else { return true };
    paths::has(selected, file)
}

impl Mutation {
    /// `None` if no unit test has changed.
    pub(super) fn choose(&self, host: &Host) -> Result<Option<Choice>, Unverified> {
        let (edits, is_test, foreign) =
            (host.edits()?, Globs::new(&self.tests)?, Globs::new(&host.paths.foreign)?);
        let is_own = |file: &str| host.owns(file) && !foreign.matches(file) && Language::of(file).is_some();
        let touched: Touched = edits
            .iter()
            .filter(|edit| Language::of(&edit.path).is_some())
            .map(|edit: &Edit| (edit.path.as_str(), edit.touched()))
            .collect();
        let changed: Vec<&str> =
            touched.keys().copied().filter(|file| is_own(file) && is_selected(host, file)).collect();
        let Some(mut reached) = self.reached_by(host, &changed, &touched, &is_test)? else { return Ok(None) };
        let excluded = Globs::new(&self.exclude)?;
        reached.covering.retain(|file, _| !excluded.matches(file) && !is_test.matches(file));
        for file in host.repo.files()? {
            if is_test.matches(file) && is_own(file) && !touched.contains_key(file.as_str()) {
                reached.add_older_test(file);
            }
        }
        let mut mutants = self.mutants(host, &reached, &touched)?;
        let made = mutants.len();
        mutants.truncate(self.cap);
        Ok(Some(Choice { mutants, made, borrowed: reached.borrowed(), covering: reached.covering }))
    }

    /// `None` if no changed line of these files is in a test.
    fn reached_by<'a>(
        &'a self,
        host: &'a Host,
        changed: &[&str],
        touched: &Touched,
        is_test: &Globs,
    ) -> Result<Option<Reached<'a>>, Unverified> {
        let mut reached = None;
        for file in changed {
            let Some(source) = Source::read(host, file)? else { continue };
            let mut lines = touched[file].clone();
            let inline = source.test_lines()?;
            if !is_test.matches(file) {
                lines.retain(|line| inline.iter().any(|test| test.contains(line)));
            }
            if lines.is_empty() {
                continue;
            }
            let reached = match &mut reached {
                Some(reached) => reached,
                None => {
                    let Some(code) = Code::around(host, file, &self.module)? else {
                        return Err(Unverified::new(
                            format!("no `[imports]` table knows {file}"),
                            "extend `stack`",
                        ));
                    };
                    reached.insert(Reached { code, covering: Covering::new(), called: HashSet::new() })
                }
            };
            reached.called.extend(source.calls(&lines));
            for covered in reached.code.covered_by(file, &|other| touched.contains_key(other))? {
                reached.covering.entry(covered).or_default().push((*file).to_owned());
            }
        }
        Ok(reached)
    }

    /// In the order in which they are tried.
    fn mutants(&self, host: &Host, reached: &Reached, touched: &Touched) -> Result<Vec<Mutant>, Unverified> {
        let mut all = Vec::new();
        for file in reached.covering.keys() {
            let Some(source) = Source::read(host, file)? else { continue };
            let own = for_language(&self.operators, source.language);
            let maker = Maker {
                operators: own.flat_map(|operators| operators.values()).collect(),
                spare: &self.spare,
                equivalent: &self.equivalent,
            };
            let lines = touched.get(file.as_str()).cloned().unwrap_or_default();
            all.extend(maker.make(file, &source, &lines, &reached.called)?);
        }
        all.sort_by(|a, b| {
            (a.bearing, &a.file, a.range.start, &a.id).cmp(&(b.bearing, &b.file, b.range.start, &b.id))
        });
        Ok(all)
    }
}
