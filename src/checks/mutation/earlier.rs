//! The fates of earlier runs, each of which holds while what it depends on is unchanged.
//!
//! Every fate depends on the command, its surroundings and all files but the tests that cover the mutants.
//! A kill depends on its killer's file besides, and any other fate on all of those tests.

use std::collections::{BTreeMap, HashMap};

use super::choice::Choice;
use super::fate::Fate;
use super::mutants::Mutant;
use super::sandbox::HELPERS;
use super::settings::Mutation;
use crate::host::{Host, Memory};
use crate::repo::Survey;

/// By each mutant's id: a digest of the tests that its fate depends on, and the fate.
type Entry = HashMap<String, (String, Fate)>;

pub struct Earlier<'a> {
    memory: &'a dyn Memory,
    choice: &'a Choice,
    tree: Survey,
    name: String,
    entry: Entry,
}

fn digest<'a>(files: impl Iterator<Item = (&'a str, &'a [u8; 32])>) -> String {
    let mut hasher = blake3::Hasher::new();
    files.for_each(|(file, content)| _ = hasher.update(file.as_bytes()).update(&[0]).update(content));
    hasher.finalize().to_hex().to_string()
}

impl<'a> Earlier<'a> {
    /// `None` where nothing is to be reused or kept.
    pub fn open(host: &'a Host, options: &Mutation, choice: &'a Choice) -> Option<Self> {
        let memory = host.memory.as_deref().filter(|_| options.shortcuts)?;
        let surroundings = memory.surroundings(&options.test.join(" "))?;
        let tree = host.repo.survey_again().ok()?;
        // A file may hold tests and the code that they cover.
        let is_test = |file: &str| choice.borrowed.contains_key(file) && !choice.covering.contains_key(file);
        let files = digest(tree.files().filter(|(file, _)| !is_test(file)));
        let all = format!("{surroundings} {files} {} {HELPERS:?}", options.how_tests_run());
        let name = format!("mutants-{}", blake3::hash(all.as_bytes()).to_hex());
        let entry = memory.recall(&name).and_then(|kept| serde_json::from_slice(&kept).ok());
        Some(Self { memory, choice, tree, name, entry: entry.unwrap_or_default() })
    }

    fn tests_behind(&self, mutant: &Mutant, fate: &Fate) -> String {
        let own = match fate.killer().and_then(|killer| killer.file.as_ref()) {
            Some(file) => vec![file],
            None => self.choice.covering[&mutant.file].iter().collect(),
        };
        let borrowed = own.iter().flat_map(|file| self.choice.borrowed.get(*file)).flatten();
        let all = own.iter().copied().chain(borrowed);
        let present: BTreeMap<_, _> =
            all.filter_map(|file| Some((file.as_str(), self.tree.digest(file)?))).collect();
        digest(present.into_iter())
    }

    pub fn fate_of(&self, mutant: &Mutant) -> Option<Fate> {
        let (tests, fate) = self.entry.get(&mutant.id)?;
        (*tests == self.tests_behind(mutant, fate)).then(|| fate.clone())
    }

    /// Keeps nothing if a file has changed since the run began.
    pub fn keep(mut self, host: &Host, fates: &[Fate]) {
        if !host.repo.survey_again().is_ok_and(|now| self.tree.differences(&now).is_empty()) {
            return;
        }
        for (mutant, fate) in self.choice.mutants.iter().zip(fates) {
            self.entry.insert(mutant.id.clone(), (self.tests_behind(mutant, fate), fate.clone()));
        }
        if let Ok(content) = serde_json::to_vec(&self.entry) {
            self.memory.keep(&self.name, content);
        }
    }
}
