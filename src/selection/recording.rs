//! What each test file of a step used when it last passed, and the state of all that.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use indexmap::IndexSet;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::impact::{Analysis, Impact, LARGEST_SOURCE};
use super::knowledge::Knowledge;
use super::outline::Outline;
use super::trail::{Trail, Usage};
use crate::cache::{Basis, Input, Scratch, ScratchTest, StateError, States};
use crate::observe::Touched;
use crate::record::TestFile;
use crate::repo::globs::Globs;
use crate::repo::{Digest, paths};
use crate::text;

#[derive(Default, Serialize, Deserialize)]
pub struct Recording {
    /// All that any test may depend on as a whole: settings, packages, and files that a library read.
    #[serde(skip)]
    common: Basis,
    /// The names in each folder of the tree that was listed.
    folders: BTreeMap<String, BTreeSet<String>>,
    /// The files of the tree that count for single tests or functions.
    files: BTreeMap<String, Tracked>,
    /// What ran for no one test file, or may serve any.
    shared: Used,
    tests: BTreeMap<String, Test>,
    /// All that the step read, in this run or for the tests that it reused, as its own result names that.
    pub step_reads: IndexSet<Input>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Tracked {
    digest: Digest,
    outline: Option<Outline>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Used {
    /// By each module that was loaded or run, its functions that ran.
    ran: BTreeMap<String, BTreeSet<String>>,
    /// Files that were read as data, and folders that were listed.
    read: BTreeSet<String>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Test {
    used: Used,
    result: TestFile,
}

/// Which of the recorded test files must run.
#[derive(Default)]
pub struct Choice {
    /// Why none can be reused.
    pub all_tests: Option<String>,
    /// Each with the reason.
    pub due: BTreeMap<String, String>,
    pub reused: BTreeMap<String, TestFile>,
    /// The files that differ from the recording, with their state when the choice was made.
    pub changed: BTreeMap<String, Digest>,
    /// A statement at the top of a module has changed, which may keep any other from loading.
    pub has_new_definitions: bool,
    changed_functions: BTreeSet<(String, String)>,
}

/// What a run that passed was seen to do.
pub struct Observed<'a> {
    pub trail: &'a Trail,
    pub touched: &'a [Touched],
    pub inputs: Vec<Input>,
    pub scratch: &'a Scratch,
}

fn state(states: &States, scratch: &ScratchTest, file: &str) -> Result<Digest, StateError> {
    states.of(&Input::Path(file.to_owned()), scratch)
}

fn names_in(states: &States, scratch: &ScratchTest, folder: &str) -> BTreeSet<String> {
    let listing = states.listing(folder);
    listing
        .iter()
        .map(|(name, _)| name.clone())
        .filter(|name| !scratch.matches(&paths::join(folder, name)))
        .collect()
}

impl Used {
    /// Why a change concerns it, if one does.
    fn concern(&self, impact: &Impact, changed: &BTreeMap<String, Digest>) -> Option<String> {
        if let Some(file) = changed.keys().find(|file| self.read.contains(*file)) {
            return Some(format!("it reads {}, which changed", paths::shown(file)));
        }
        let by_file = impact.files.iter().find(|(file, _)| self.ran.contains_key(*file)).map(|(_, why)| why);
        let has_run = |(file, function): &(String, String)| {
            self.ran.get(file).is_some_and(|ran| ran.contains(function))
        };
        by_file
            .or_else(|| impact.functions.iter().find(|(function, _)| has_run(function)).map(|(_, why)| why))
            .cloned()
    }

    fn absorb(&mut self, other: Self) {
        self.read.extend(other.read);
        for (file, functions) in other.ran {
            self.ran.entry(file).or_default().extend(functions);
        }
    }

    fn files(&self) -> impl Iterator<Item = &String> {
        self.ran.keys().chain(&self.read)
    }
}

impl Recording {
    pub fn to_parts(&self) -> Vec<Vec<u8>> {
        [vec![serde_json::to_vec(self).unwrap_or_default()], self.common.to_parts()].concat()
    }

    pub fn from_parts(parts: &[Vec<u8>]) -> Option<Self> {
        let (own, common) = parts.split_first()?;
        Some(Self { common: Basis::from_parts(common)?, ..serde_json::from_slice(own).ok()? })
    }

    /// `test_files` matches the names of test files.
    pub fn choose(&self, states: &States, test_files: &Globs) -> Result<Choice, StateError> {
        let all = |why: String| Ok(Choice { all_tests: Some(why), ..Choice::default() });
        let (mut choice, scratch) = (Choice::default(), self.common.scratch.compile(states.repo())?);
        let is_test = |input: &Input| matches!(input, Input::Kind(file) if test_files.matches(file));
        if let Some(input) = self.common.changed(states.repo(), states, |input| !is_test(input))?.first() {
            return all(format!("{} changed", input.words()));
        }
        let (empty, mut new_tests) = (Outline::default(), Vec::new());
        for (folder, before) in &self.folders {
            for name in names_in(states, &scratch, folder).symmetric_difference(before) {
                let file = paths::join(folder, name);
                if !test_files.matches(&file) || Knowledge::of(&file).is_none() {
                    return all(format!("{file} was added or removed"));
                }
                choice.changed.insert(folder.clone(), state(states, &scratch, folder)?);
                new_tests.extend((!before.contains(name)).then_some(file));
            }
        }
        let tracked = self.files.iter().map(|(file, tracked)| (file, Some(tracked.digest)));
        for (file, before) in tracked.chain(new_tests.iter().map(|file| (file, None))) {
            let now = state(states, &scratch, file)?;
            choice.changed.extend((before != Some(now)).then(|| (file.clone(), now)));
        }

        let mut outlines: BTreeMap<&str, &Outline> =
            new_tests.iter().map(|file| (file.as_str(), &empty)).collect();
        outlines.extend(
            self.files.iter().filter_map(|(file, tracked)| Some((file.as_str(), tracked.outline.as_ref()?))),
        );
        // Code that only a child process runs is data to the tests that start it.
        let is_module =
            |file: &&str| self.is_loaded(file) || outlines.contains_key(file) && test_files.matches(file);
        let modules = choice.changed.keys().map(String::as_str).filter(is_module).collect();
        let impact = Analysis::new(states.root(), &outlines, test_files).impact_of(&modules);
        // A module's loading is no use of it where all test files share it, and that case is in `all_tests`.
        let of_functions = Impact { functions: impact.functions.clone(), ..Impact::default() };
        if let Some(why) =
            impact.all_tests.clone().or_else(|| self.shared.concern(&of_functions, &choice.changed))
        {
            return all(why);
        }
        self.sort_tests(&impact, &mut choice);
        choice.has_new_definitions = impact.has_new_definitions;
        choice.changed_functions = impact.functions.into_keys().collect();
        Ok(choice)
    }

    fn is_loaded(&self, file: &str) -> bool {
        self.tests
            .values()
            .map(|test| &test.used)
            .chain([&self.shared])
            .any(|used| used.ran.contains_key(file))
    }

    fn sort_tests(&self, impact: &Impact, choice: &mut Choice) {
        for (file, test) in &self.tests {
            let edited = choice.changed.contains_key(file).then(|| "it changed".to_owned());
            choice.due.extend(
                edited.or_else(|| test.used.concern(impact, &choice.changed)).map(|why| (file.clone(), why)),
            );
        }
        for module in choice.changed.keys() {
            // With new definitions pytest imports all test files, and so each module that is not first imported by a running test.
            let is_shared = Knowledge::of(module).is_some_and(|known| known.shares_process);
            let mark = if impact.has_new_definitions { LOADED_LATE } else { LOADED };
            let loads =
                |test: &Test| test.used.ran.get(module).is_some_and(|ran| !is_shared || ran.contains(mark));
            let loaders: Vec<_> = self.tests.iter().filter(|(_, test)| loads(test)).collect();
            let is_used = |(file, test): (&String, &Test)| {
                choice.due.contains_key(file) && test.used.ran.contains_key(module)
            };
            if !self.tests.iter().any(is_used)
                && let Some((file, _)) = loaders.iter().min_by_key(|(_, test)| test.result.duration_ms)
            {
                choice.due.insert((*file).clone(), format!("it shows that {module} still loads"));
            }
        }
        let reused = self.tests.iter().filter(|(file, _)| !choice.due.contains_key(*file));
        choice.reused = reused.map(|(file, test)| (file.clone(), test.result)).collect();
    }

    /// Why the tests that were left out must run after all: changed code now runs for all tests, or another module does.
    pub fn spills(&self, choice: &Choice, trail: &Trail) -> Option<String> {
        for (file, functions) in &trail.shared.ran {
            if !self.files.contains_key(file) && !self.common.inputs.contains(&Input::Path(file.clone())) {
                return Some(format!("{file} is now loaded"));
            }
            let is_changed =
                |function: &&String| choice.changed_functions.contains(&(file.clone(), (*function).clone()));
            if let Some(function) = functions.iter().find(is_changed) {
                return Some(format!("what `{function}` in {file} computes may now serve other tests"));
            }
        }
        None
    }

    /// Whether all is as it was when the choice was made.
    pub fn is_settled(&self, choice: &Choice, states: &States) -> Result<bool, StateError> {
        let scratch = self.common.scratch.compile(states.repo())?;
        for (file, tracked) in &self.files {
            if state(states, &scratch, file)? != *choice.changed.get(file).unwrap_or(&tracked.digest) {
                return Ok(false);
            }
        }
        let is_changed =
            |input: &Input| matches!(input, Input::Kind(file) if choice.changed.contains_key(file));
        Ok(self.common.changed(states.repo(), states, |input| !is_changed(input))?.is_empty())
    }

    /// The recording after a run that passed. It keeps the tests that the run left out.
    pub fn renewed(mut self, observed: Observed, states: &States) -> Result<Self, StateError> {
        let (trail, scratch) = (observed.trail, observed.scratch.compile(states.repo())?);
        let touched: HashMap<String, &Touched> =
            observed.touched.iter().map(|one| (states.name(one.path.as_ref()), one)).collect();
        let tree = states.repo().files()?;
        self.tests.retain(|file, _| trail.left_out.contains(file));
        self.track(trail, &touched, states, &scratch)?;

        let mut by_children: HashMap<String, BTreeSet<String>> = HashMap::new();
        for (file, one) in &touched {
            for test in
                one.uses.tests.iter().filter(|_| self.files.contains_key(file) || one.listing.is_some())
            {
                by_children.entry(states.name(test.as_ref())).or_default().insert(file.clone());
            }
        }
        let shared = self.resolve(&trail.shared, None, &by_children);
        self.shared.absorb(shared);
        for (file, result) in &trail.ran {
            let Some(usage) = trail.usage.get(file) else { continue };
            let used = self.resolve(usage, Some(file), &by_children);
            self.tests.insert(file.clone(), Test { used, result: *result });
        }

        let mut common: IndexSet<Input> = std::mem::take(&mut self.common.inputs).into_iter().collect();
        for input in observed.inputs {
            match input {
                Input::Path(file) if self.is_accounted_for(&file, trail, &touched) => {
                    _ = common.insert(Input::Kind(file))
                }
                Input::Listing(folder, _) if !paths::below(tree, &folder).is_empty() => {
                    _ = self.folders.insert(folder, BTreeSet::new())
                }
                other => _ = common.insert(other),
            }
        }
        for (folder, names) in &mut self.folders {
            *names = names_in(states, &scratch, folder);
        }
        let start = Basis::new(Default::default(), observed.scratch.clone());
        self.common = start.with(common.into_iter().collect(), states.repo(), states)?;
        Ok(self)
    }

    /// Takes the present state and outline of each file of the tree that a test is known to use.
    fn track(
        &mut self,
        trail: &Trail,
        touched: &HashMap<String, &Touched>,
        states: &States,
        scratch: &ScratchTest,
    ) -> Result<(), StateError> {
        let mut names: BTreeSet<&String> = self.files.keys().chain(self.shared.files()).collect();
        for usage in trail.usage.values().chain([&trail.shared]) {
            names.extend(usage.ran.keys().chain(&usage.read).chain(usage.unrun.iter().map(|(file, _)| file)));
        }
        names.extend(touched.iter().filter(|(_, one)| !one.uses.tests.is_empty()).map(|(file, _)| file));
        let tree = states.repo().files()?;
        let mut current = Vec::new();
        for file in names.into_iter().filter(|file| tree.binary_search(file).is_ok()) {
            current.push((file, state(states, scratch, file)?));
        }
        let describe = |(file, digest): (&String, Digest)| {
            let known = self.files.get(file).filter(|known| known.digest == digest).cloned();
            let parse = || Outline::of(file, &text::read(&states.root().join(file), LARGEST_SOURCE).ok()?);
            (file.clone(), known.unwrap_or_else(|| Tracked { digest, outline: parse() }))
        };
        self.files = current.into_par_iter().map(describe).collect();
        Ok(())
    }

    /// Whether each time that the file was opened is known to belong to a test or to the loading of a module.
    fn is_accounted_for(&self, file: &str, trail: &Trail, touched: &HashMap<String, &Touched>) -> bool {
        let opens = touched.get(file).map_or(0, |one| one.uses.opens);
        self.files.contains_key(file) && opens <= trail.opened.get(file).copied().unwrap_or(0)
    }

    fn resolve(
        &self,
        usage: &Usage,
        test: Option<&String>,
        by_children: &HashMap<String, BTreeSet<String>>,
    ) -> Used {
        let mut used = Used { ran: usage.ran.clone(), read: usage.read.clone() };
        for parent in usage.children_of.iter().chain(test) {
            used.read.extend(by_children.get(parent).into_iter().flatten().cloned());
        }
        for (file, unrun) in &usage.unrun {
            let outline = self.files.get(file).and_then(|tracked| tracked.outline.as_ref());
            used.ran
                .entry(file.clone())
                .or_default()
                .extend(outline.into_iter().flat_map(|outline| all_but(outline, unrun)));
        }
        for (file, functions) in &used.ran {
            // The helper and the outline must agree on a function's name, or the whole file counts.
            let outline = self.files.get(file).and_then(|tracked| tracked.outline.as_ref());
            let is_known = |name: &String| {
                name.starts_with('<') || outline.is_some_and(|outline| outline.functions.contains_key(name))
            };
            if !functions.iter().all(is_known) {
                used.read.insert(file.clone());
            }
        }
        used
    }
}

/// In place of a function's name: this test file was the first to load the module.
const LOADED: &str = "<loaded>";
/// It did so in a test, and not at its own import.
const LOADED_LATE: &str = "<loaded late>";

/// The functions that may have run. One did not if V8 says so of all that have its name, or of the function around it.
fn all_but(outline: &Outline, unrun: &[String]) -> Vec<String> {
    let mut unexplained: HashMap<&str, isize> = HashMap::new();
    for name in outline.functions.values().flat_map(|function| &function.names) {
        *unexplained.entry(name).or_default() += 1;
    }
    for name in unrun {
        *unexplained.entry(name).or_default() -= 1;
    }
    let (mut ran, mut idle) = (Vec::new(), BTreeSet::new());
    for (qualified, function) in &outline.functions {
        let is_in_idle = qualified.rsplit_once('.').is_some_and(|(outer, _)| idle.contains(outer));
        if is_in_idle || unexplained[function.names[0].as_str()] <= 0 {
            idle.insert(qualified.as_str());
        } else {
            ran.push(qualified.clone());
        }
    }
    ran
}
