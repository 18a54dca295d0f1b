//! Which tests reach each mutant, and in which order they are tried.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use super::probes::Probe;

/// One test where the runner can tell them apart, and otherwise a whole file.
#[derive(Clone)]
pub struct Test {
    /// What a loaded runner knows it by.
    pub id: String,
    /// From the root.
    pub file: String,
    pub time: Duration,
}

/// What a run with probes showed.
#[derive(Default)]
pub struct Reach {
    /// Each with the probes that it ran. `None` where that is not known.
    pub tests: Vec<(Test, Option<HashSet<Probe>>)>,
    /// By each mutant's id: its own probe, and the one that runs when its file is loaded.
    pub probes: HashMap<String, (Probe, Probe)>,
    /// The probes that may bear on any test.
    pub shared: HashSet<Probe>,
    /// The probes that ran while the loaded runner started.
    pub early: HashSet<Probe>,
    /// The loaded runner that ran them loads the files again for each run. `None` if there was no such runner.
    pub reloads: Option<bool>,
}

pub struct Selection {
    pub tests: Vec<Test>,
    /// Whether a runner that is already loaded would see the mutant.
    pub suits_resident: bool,
}

impl Reach {
    /// Whether a test was seen to load the workspace's copy of a mutant's file.
    pub fn saw_loaded(&self, mutant: &str) -> bool {
        let Some((_, on_load)) = self.probes.get(mutant) else { return false };
        let mut ran = self.tests.iter().flat_map(|(_, ran)| ran).chain([&self.early, &self.shared]);
        ran.any(|probes| probes.contains(on_load))
    }

    /// The tests of these files that reach a mutant.
    pub fn select(&self, mutant: &str, files: &[String]) -> Selection {
        let probes = self.probes.get(mutant);
        let is_early = probes.is_some_and(|(own, on_load)| match self.reloads {
            Some(true) => self.early.contains(on_load),
            _ => self.early.contains(own),
        });
        let own = probes.map(|(own, _)| own).filter(|own| !is_early && !self.shared.contains(own));
        let reaches =
            |ran: &Option<HashSet<Probe>>| own.zip(ran.as_ref()).is_none_or(|(own, ran)| ran.contains(own));
        let reaching = self.tests.iter().filter(|(test, ran)| files.contains(&test.file) && reaches(ran));
        Selection {
            tests: reaching.map(|(test, _)| test.clone()).collect(),
            // Without probes, nothing tells what ran before the code could be swapped.
            suits_resident: self.reloads.is_some_and(|reloads| reloads || probes.is_some()) && !is_early,
        }
    }
}

/// The kills so far, by which the likeliest killer goes first.
#[derive(Default)]
pub struct Kills(HashMap<String, Vec<(u32, String)>>);

impl Kills {
    pub fn add(&mut self, file: &str, line: u32, test: &str) {
        self.0.entry(file.to_owned()).or_default().push((line, test.to_owned()));
    }

    /// First the tests that killed nearest to the line, then those of the first file, which has changed, then the quickest.
    pub fn order(&self, file: &str, line: u32, first_file: &str, tests: &mut [Test]) {
        let mut nearest: HashMap<&str, u32> = HashMap::new();
        for (killed_at, test) in self.0.get(file).into_iter().flatten() {
            let distance = nearest.entry(test).or_insert(u32::MAX);
            *distance = line.abs_diff(*killed_at).min(*distance);
        }
        tests.sort_by_cached_key(|test| {
            (nearest.get(test.id.as_str()).copied().unwrap_or(u32::MAX), test.file != first_file, test.time)
        });
    }
}
