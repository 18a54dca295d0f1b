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

impl Mutation {
    /// `None` if no unit test has changed.
    pub(super) fn choose(&self, host: &Host) -> Result<Option<Choice>, Unverified> {
        let (edits, is_test, foreign) =
            (host.edits()?, Globs::new(&self.tests)?, Globs::new(&host.paths.foreign)?);
        let is_own = |file: &str| host.owns(file) && !foreign.matches(file);
        let touched: BTreeMap<&str, BTreeSet<u32>> = edits
            .iter()
            .filter(|edit| Language::of(&edit.path).is_some())
            .map(|edit: &Edit| (edit.path.as_str(), edit.touched()))
            .collect();
        let (mut covering, mut called, mut code) = (Covering::new(), HashSet::new(), None);
        for (file, lines) in touched.iter().filter(|(file, _)| {
            is_own(file)
                && host.selected.as_ref().is_none_or(|selected| {
                    selected.binary_search_by(|known| known.as_str().cmp(file)).is_ok()
                })
        }) {
            let Some(source) = Source::read(host, file)? else { continue };
            let inline = source.test_lines()?;
            let lines: BTreeSet<u32> = lines
                .iter()
                .copied()
                .filter(|line| is_test.matches(file) || inline.iter().any(|test| test.contains(line)))
                .collect();
            if !lines.is_empty() {
                called.extend(source.calls(&lines));
                let known = || {
                    Code::around(host, file, &self.module)?.ok_or_else(|| {
                        Unverified::new(format!("no `[imports]` table knows {file}"), "extend `stack`")
                    })
                };
                let own = code.take().map_or_else(known, Ok)?;
                own.covered_by(file, &|other| touched.contains_key(other))?
                    .into_iter()
                    .for_each(|covered| covering.entry(covered).or_default().push((*file).to_owned()));
                code = Some(own);
            }
        }
        let Some(code) = code else { return Ok(None) };
        let excluded = Globs::new(&self.exclude)?;
        covering.retain(|file, _| !excluded.matches(file) && !is_test.matches(file));
        // A mutant that an older test kills is no survivor.
        for test in host.repo.files()?.iter().filter(|file| {
            is_own(file)
                && is_test.matches(file)
                && !touched.contains_key(file.as_str())
                && Language::of(file).is_some()
        }) {
            let (reach, folder) = (code.reach(test), paths::parent(test));
            covering
                .iter_mut()
                .filter(|(file, _)| {
                    reach.contains(file.as_str()) || code.is_by_name() && paths::parent(file) == folder
                })
                .for_each(|(_, tests)| tests.push(test.clone()));
        }
        let mut all = Vec::new();
        for file in covering.keys() {
            let Some(source) = Source::read(host, file)? else { continue };
            let own = for_language(&self.operators, source.language);
            let maker = Maker {
                operators: own.flat_map(|operators| operators.values()).collect(),
                spare: &self.spare,
                equivalent: &self.equivalent,
            };
            all.extend(maker.make(
                file,
                &source,
                touched.get(file.as_str()).unwrap_or(&BTreeSet::new()),
                &called,
            )?);
        }
        all.sort_by(|a, b| {
            (a.bearing, &a.file, a.range.start, &a.id).cmp(&(b.bearing, &b.file, b.range.start, &b.id))
        });
        let made = all.len();
        all.truncate(self.cap);
        let tests: BTreeSet<&String> = covering.values().flatten().collect();
        let borrowed = |test: &&String| {
            let others = code.reach(test).into_iter().map(str::to_owned).filter(|file| tests.contains(file));
            ((*test).clone(), others.collect())
        };
        let borrowed = tests.iter().map(borrowed).collect();
        Ok(Some(Choice { mutants: all, made, covering, borrowed }))
    }
}
