//! One step's way through the cache.

use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::asked::OUT;
use super::inputs::{self, Keyed, Unkeyed};
use super::known::Known;
use super::outputs::{self, Output};
use super::seen::{self, Seen, Unkept};
use super::setup::Setup;
use super::unseen;
use crate::cache::{Basis, Cache, Input, ROOT, ReadLists, Reads, Scratch};
use crate::observe::{self, Blind, Observation};
use crate::plan::Plan;
use crate::process::Launch;
use crate::text;

/// A step that has been looked up and has to run.
pub type Ticket = Box<Lookup>;

/// Of a longer log, the end is kept.
pub(super) const LOG_BYTES: u64 = text::MIB;

/// The first part of an entry. The log follows, and then each output.
#[derive(Serialize, Deserialize)]
struct Entry<T> {
    result: T,
    outputs: Vec<Output>,
}

/// What a run's steps share.
#[derive(Clone, Copy)]
pub struct Caches<'a> {
    pub plan: &'a Plan,
    pub cache: &'a Cache,
    pub known: &'a Known,
}

/// The name of something that this machine remembers of a step.
pub(super) fn memo(plan: &Plan, step: &str, what: &str) -> String {
    format!("{what}-{}", text::digest([&*plan.repo.home.to_string_lossy(), step]))
}

pub struct Lookup {
    index: usize,
    id: String,
    pub setup: Setup,
    /// The launch without the run's own folder in it.
    launch: Launch,
    asked: String,
    started: Timestamp,
    /// What is known of it before it runs.
    basis: Basis,
    /// That with all that it could read, and the stamp of the tree, where this has been needed.
    wide: Option<(Basis, blake3::Hash)>,
    pub is_observed: bool,
    pub seen: Observation,
    /// What the tests that it reused had read.
    pub reused_reads: Vec<Input>,
}

impl Lookup {
    pub fn new(caches: Caches, index: usize, id: &str, setup: Setup, asked: &str) -> Result<Self, Unkeyed> {
        let out = setup.out.to_string_lossy().into_owned();
        let plain = |(name, value): &(String, std::ffi::OsString)| {
            (name.clone(), value.to_string_lossy().replace(&out, OUT).into())
        };
        let mut lookup = Self {
            index,
            id: id.to_owned(),
            launch: Launch { env: setup.launch.env.iter().map(plain).collect(), ..setup.launch.clone() },
            asked: asked.replace(&out, OUT),
            setup,
            started: Timestamp::now(),
            basis: Basis::default(),
            wide: None,
            is_observed: false,
            seen: Observation { blind: Some(Blind::Unavailable), ..Observation::default() },
            reused_reads: Vec::new(),
        };
        lookup.basis = inputs::of(&lookup.keyed(caches))?;
        Ok(lookup)
    }

    pub fn keyed<'a>(&'a self, caches: Caches<'a>) -> Keyed<'a> {
        let Caches { plan, known, .. } = caches;
        Keyed {
            plan,
            known,
            index: self.index,
            context: &self.setup.context,
            launch: &self.launch,
            asked: &self.asked,
        }
    }

    pub fn lists<'a>(&self, caches: Caches<'a>) -> ReadLists<'a> {
        ReadLists::of(caches.cache, &self.basis.key)
    }

    /// The name of the recording of its tests.
    pub fn recording_name(&self) -> String {
        format!("tests-{}", self.basis.name())
    }

    pub fn scratch(&self) -> &Scratch {
        &self.basis.scratch
    }

    fn wide_now(&self, caches: Caches) -> Result<(Basis, blake3::Hash), Unkeyed> {
        let step = self.keyed(caches);
        Ok((
            unseen::widen(&step, self.basis.clone())?,
            unseen::stamp(&step, &*caches.known.states().survey()?)?,
        ))
    }

    fn wide(&mut self, caches: Caches) -> Result<Basis, Unkeyed> {
        let wide = self.wide.take().map_or_else(|| self.wide_now(caches), Ok)?;
        Ok(self.wide.insert(wide).0.clone())
    }

    /// The basis that a stored list of reads has now.
    pub fn basis_for(&mut self, caches: Caches, reads: Reads) -> Option<Basis> {
        if reads.is_selective && !caches.plan.selects_tests() {
            return None;
        }
        let start = if reads.is_partial { self.wide(caches).ok()? } else { self.basis.clone() };
        start.with(reads.inputs, &caches.plan.repo, &caches.known.states()).ok()
    }

    /// Takes the result out of an entry, and puts back its log and outputs.
    pub fn restore<T: DeserializeOwned>(
        &self,
        caches: Caches,
        parts: &[Vec<u8>],
        before_writing: impl Fn(),
    ) -> Option<T> {
        let ([entry, log], contents) = parts.split_first_chunk()?;
        let [root, own] = [ROOT, &caches.plan.repo.root.to_string_lossy()].map(in_json);
        let entry: Entry<T> =
            serde_json::from_str(&String::from_utf8_lossy(entry).replace(&root, &own)).ok()?;
        outputs::restore(&self.keyed(caches), &entry.outputs, contents, before_writing)?;
        if !log.is_empty() {
            std::fs::write(&self.setup.log, log).ok()?;
        }
        Some(entry.result)
    }

    /// Notes what its last pass rests on, for `gate plan` and for the scope.
    pub fn remember(&self, caches: Caches, mut basis: Basis, name: &str) {
        let last =
            Basis::last_of(&caches.plan.repo.root, &self.id, caches.plan.units[self.index].selection.whole);
        if caches
            .cache
            .local(&last)
            .is_some_and(|parts| parts.first().is_some_and(|first| first == name.as_bytes()))
        {
            return;
        }
        if basis.inputs.iter().any(|input| matches!(input, Input::Tree(_))) {
            basis.tree = unseen::each_file(&self.keyed(caches)).unwrap_or_default();
        }
        caches.cache.keep_local(&last, &basis.to_parts());
    }

    /// Decides whether the command is observed, when it is about to run.
    pub fn prepare(&mut self, caches: Caches) -> Result<(), Unkept> {
        let unit = &caches.plan.units[self.index];
        self.is_observed = observe::is_on()
            && unit.commands.run.is_some()
            && inputs::tables(caches.plan, unit).iter().rev().find_map(|table| table.observe).unwrap_or(true)
            && caches.cache.local(&memo(caches.plan, &self.id, "hindered")).is_none();
        if !self.is_observed {
            self.refuse_unobserved(caches, &Blind::Unavailable)?;
            self.wide(caches)?;
        }
        self.started = Timestamp::now();
        Ok(())
    }

    /// From now on the step is not observed.
    pub fn give_up_observing(&self, caches: Caches) {
        caches.cache.keep_local(&memo(caches.plan, &self.id, "hindered"), &[]);
    }

    fn refuse_unobserved(&self, caches: Caches, why: &Blind) -> Result<(), Unkept> {
        let tables = inputs::tables(caches.plan, &caches.plan.units[self.index]);
        let is_known = tables.iter().all(|table| !table.only_observed)
            || tables.iter().any(|table| !table.outputs.is_empty());
        if is_known { Ok(()) } else { Err(Unkept::Unobserved(why.clone())) }
    }

    /// Keeps the result of a step that passed, unless something that it depends on changed while it ran.
    pub fn keep(&self, caches: Caches, result: serde_json::Value) {
        if let Err(why) = self.try_keep(caches, result) {
            caches.cache.keep_local(
                &memo(caches.plan, &self.id, "unkept"),
                &[self.basis.key.name().into(), why.to_string().into()],
            );
        }
    }

    fn try_keep(&self, caches: Caches, result: serde_json::Value) -> Result<(), Unkept> {
        let (step, repo, states) = (self.keyed(caches), &caches.plan.repo, caches.known.states());
        if self.seen.peer.is_some() {
            return Err(Unkept::Server);
        }
        let walks = inputs::tables(caches.plan, step.unit()).iter().any(|table| table.walks);
        let mut seen = seen::sort(&step, &states, self.scratch(), &self.seen.touched, walks)?;
        seen.reads.is_partial |= self.seen.blind.is_some();
        if seen.reads.is_partial {
            self.refuse_unobserved(caches, self.seen.blind.as_ref().unwrap_or(&Blind::Mounts))?;
        }
        let whole_tree = seen.reads.is_partial.then(|| vec![Input::Tree(Vec::new())]);
        let variables = inputs::named_variables(
            caches.plan,
            step.unit(),
            whole_tree.as_ref().unwrap_or(&seen.reads.inputs),
        );
        let all: indexmap::IndexSet<&Input> =
            seen.reads.inputs.iter().chain(&variables).chain(&self.reused_reads).collect();
        seen.reads.inputs = all.into_iter().cloned().collect();
        seen.reads.is_selective = !self.reused_reads.is_empty();
        let (outputs, contents) = outputs::collect(&step, &seen.outputs)?;
        let root = repo.root.to_string_lossy();
        let names_root = aho_corasick::AhoCorasick::new([&*root])
            .is_ok_and(|root| contents.iter().any(|content| root.is_match(content)));
        seen.reads.inputs.extend(names_root.then_some(Input::Root));

        let start = if seen.reads.is_partial { self.stable_wide(caches, &seen)? } else { self.basis.clone() };
        let basis = start.with(seen.reads.inputs.clone(), repo, &states).map_err(Unkeyed::from)?;
        let has_changed = !self.basis.changed(repo, &states, |_| true).map_err(Unkeyed::from)?.is_empty();
        let was_edited = super::group::reads::has_changed_since(
            caches.plan,
            self.reused_reads.iter().filter(|input| is_in_tree(caches.plan, input)),
            self.started,
        );
        if has_changed || was_edited {
            return Err(some_input_changed());
        }
        if let Some(path) = seen::changed_meanwhile(&seen, &states, &self.seen.touched) {
            return Err(Unkept::ChangedMeanwhile(path));
        }

        let entry =
            serde_json::json!(Entry { result, outputs }).to_string().replace(&in_json(&root), &in_json(ROOT));
        let log = text::ending(&self.setup.log, LOG_BYTES).unwrap_or_default();
        let name = basis.name();
        caches.cache.put(name.clone(), &[vec![entry.into_bytes(), log.into_bytes()], contents].concat());
        self.lists(caches).add(&seen.reads);
        self.remember(caches, basis, &name);
        Ok(())
    }

    /// All that it could have read, if none of that changed while it ran.
    fn stable_wide(&self, caches: Caches, seen: &Seen) -> Result<Basis, Unkept> {
        let (after, stamp) = self.wide_now(caches)?;
        if let Some((before, stamp_before)) = &self.wide {
            return (before.name() == after.name() && *stamp_before == stamp)
                .then_some(after)
                .ok_or_else(some_input_changed);
        }
        // Nobody knew beforehand that this would be needed, so only the times of the files can tell.
        let first = caches.plan.repo.survey().map_err(Unkeyed::from)?;
        if unseen::stamp(&self.keyed(caches), &first)? == stamp
            && !caches.known.states().has_walked_past(self.started)
        {
            return Ok(after);
        }
        self.lists(caches).add_locally(&seen.reads);
        Err(some_input_changed())
    }

    /// For `gate plan`: `None` if a result would be reused, else why not.
    pub fn why_again(&mut self, caches: Caches) -> Option<String> {
        if self.lists(caches).has_result(|reads| self.basis_for(caches, reads)) {
            return None;
        }
        if let Err(why) = self.prepare(caches) {
            return Some(why.to_string());
        }
        let unkept = match caches.cache.local(&memo(caches.plan, &self.id, "unkept")).as_deref() {
            Some([name, why]) if *name == self.basis.key.name().as_bytes() => Some(text::decode(why)),
            _ => None,
        };
        Some(self.changes(caches).or(unkept).unwrap_or("no result is in the cache".into()))
    }

    /// What has changed since its last pass.
    fn changes(&mut self, caches: Caches) -> Option<String> {
        let (repo, is_whole) = (&caches.plan.repo, caches.plan.units[self.index].selection.whole);
        let last = |is_whole| {
            Basis::from_parts(&caches.cache.local(&Basis::last_of(&repo.root, &self.id, is_whole))?)
        };
        let last = last(is_whole).or_else(|| last(!is_whole))?;
        let changed = last.changed(repo, &caches.known.states(), |_| true).ok()?;
        let mut names = Vec::new();
        for input in changed {
            match input {
                Input::Tree(_) => {
                    names.extend(unseen::each_file(&self.keyed(caches)).ok()?.changes_since(&last.tree))
                }
                Input::Path(path) | Input::Listing(path, _) if path.starts_with("..") => {}
                other => names.push(other.words()),
            }
        }
        let is_wide = last.inputs.iter().any(|input| matches!(input, Input::Tree(_)));
        let now = if is_wide { self.wide(caches).ok()? } else { self.basis.clone() };
        names.extend(now.key.changes_since(&last.key));
        let known: std::collections::HashSet<&Input> = last.inputs.iter().collect();
        names.extend(now.inputs.iter().filter(|input| !known.contains(input)).map(Input::words));
        let names: indexmap::IndexSet<String> = names.into_iter().collect();
        (!names.is_empty()).then(|| format!("changed: {}", text::some_of(&Vec::from_iter(names))))
    }

    /// Keeps its results apart from those of runs outside a watch.
    pub fn confine_to(&mut self, watch: &str) {
        self.basis.key.add("the watch", watch);
    }
}

fn some_input_changed() -> Unkept {
    Unkept::ChangedMeanwhile("one of its inputs".to_owned())
}

fn is_in_tree(plan: &Plan, input: &Input) -> bool {
    matches!(input, Input::Path(file) if plan.repo.files().is_ok_and(|tree| tree.binary_search(file).is_ok()))
}

fn in_json(text: &str) -> String {
    let quoted = serde_json::Value::from(text).to_string();
    quoted[1..quoted.len() - 1].to_owned()
}
