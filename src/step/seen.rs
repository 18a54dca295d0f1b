//! Sorts what a step was seen to touch into its inputs and its outputs.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::Path;
use std::sync::Arc;

use indexmap::IndexSet;

use super::inputs::{Keyed, Unkeyed};
use crate::cache::{Input, Reads, Scratch, ScratchTest, States};
use crate::observe::{self, Found, Touched};
use crate::os;
use crate::repo::globs::Globs;
use crate::repo::paths;

/// Why a result that passed is not kept.
#[derive(Debug, thiserror::Error)]
pub enum Unkept {
    #[error(transparent)]
    Unkeyed(#[from] Unkeyed),
    #[error("{0} changed while it last ran")]
    ChangedMeanwhile(String),
    #[error("it reads {0} and then changes it; if that is a cache, list it in `cache.scratch`")]
    Rewrites(String),
    #[error("what it writes is not known, since {0}; list that in `cache.outputs`")]
    Unobserved(observe::Blind),
    #[error("it talks to a server that the run did not start")]
    Server,
    #[error("its outputs are missing, are not all plain files, or are over 256 MiB")]
    Outputs,
}

pub struct Seen {
    pub reads: Reads,
    /// From the root: the files that a build made, which can be put back.
    pub outputs: Vec<String>,
}

struct Sorter<'a> {
    step: &'a Keyed<'a>,
    states: &'a States,
    scratch: &'a ScratchTest<'a>,
    root: &'a str,
    tree: &'a [String],
    walks: bool,
    leftovers: Arc<Globs>,
    named_outputs: Arc<Globs>,
    /// The values of the variables, in which folders outside the repository may be named.
    environment: String,
    inputs: IndexSet<Input>,
    outputs: Vec<String>,
    /// The outputs, and the folders that hold nothing of the tree and lead to one.
    restorable: HashSet<String>,
    /// By folder, the names that the step has changed.
    own_names: HashMap<String, BTreeSet<String>>,
    has_moved_a_folder: bool,
}

/// `states` are of the tree that it ran in. `walks` is as in a `cache` table.
pub fn sort(
    step: &Keyed,
    states: &States,
    scratch: &Scratch,
    touched: &[Touched],
    walks: bool,
) -> Result<Seen, Unkept> {
    let scratch = scratch.compile(states.repo()).map_err(Unkeyed::from)?;
    let root = states.root().to_string_lossy();
    let mut sorter = Sorter { walks, ..Sorter::new(step, states, &scratch, &root)? };
    let named = touched.iter().map(|one| (states.name(Path::new(&one.path)), one));
    let named: Vec<(String, &Touched)> = named.filter(|(name, _)| !scratch.matches(name)).collect();
    for (name, one) in named.iter().filter(|(_, one)| !one.has_only_new_times()) {
        sorter.add_write(name, one)?;
    }
    for (name, one) in named.iter().filter(|(_, one)| one.left.is_none() || one.has_only_new_times()) {
        sorter.add_read(name, one)?;
    }
    sorter.add_output_folders()?;
    let reads = Reads {
        inputs: sorter.inputs.into_iter().collect(),
        is_partial: sorter.has_moved_a_folder,
        is_selective: false,
    };
    Ok(Seen { reads, outputs: sorter.outputs })
}

/// A path that is no longer as the step found it or left it. To be asked after the inputs' states are taken.
pub fn changed_meanwhile(seen: &Seen, states: &States, touched: &[Touched]) -> Option<String> {
    let read = seen
        .reads
        .inputs
        .iter()
        .filter_map(|input| if let Input::Path(path) = input { Some(path) } else { None });
    let counted: HashSet<&String> = read.chain(&seen.outputs).collect();
    for one in touched {
        let (path, expected) = (Path::new(&one.path), one.left.as_ref().unwrap_or(&one.before));
        let name = states.name(path);
        if counted.contains(&name) && Found::at(path) != *expected {
            return Some(name);
        }
    }
    None
}

fn parent(name: &str) -> &str {
    match paths::parent(name) {
        "" if name.starts_with('/') => "/",
        folder => folder,
    }
}

impl<'a> Sorter<'a> {
    fn new(
        step: &'a Keyed,
        states: &'a States,
        scratch: &'a ScratchTest,
        root: &'a str,
    ) -> Result<Self, Unkeyed> {
        let inherited = std::env::vars_os().filter(|(name, _)| name != "OLDPWD").map(|(_, value)| value);
        let values = inherited.chain(step.launch.env.iter().map(|(_, value)| value.clone()));
        Ok(Self {
            step,
            states,
            scratch,
            root,
            tree: states.repo().files()?,
            walks: false,
            leftovers: Globs::new(&step.plan.pipeline.paths.leftovers)?,
            named_outputs: Globs::new(&step.named_outputs()?)?,
            environment: values
                .map(|value| format!("{}/\n", value.to_string_lossy().replace(':', "/\n")))
                .collect(),
            inputs: IndexSet::new(),
            outputs: Vec::new(),
            restorable: HashSet::new(),
            own_names: HashMap::new(),
            has_moved_a_folder: false,
        })
    }

    /// The folders around a path that hold nothing of the tree, the nearest first.
    fn bare_folders<'n>(&self, name: &'n str) -> Vec<&'n str> {
        let is_bare = |folder: &&str| !folder.is_empty() && paths::below(self.tree, folder).is_empty();
        paths::upwards(name).skip(1).take_while(is_bare).collect()
    }

    fn make_restorable(&mut self, name: &str) {
        for path in self.bare_folders(name).into_iter().chain([name]) {
            self.restorable.insert(path.to_owned());
            self.own_names.entry(parent(path).to_owned()).or_default().insert(paths::name(path).to_owned());
        }
    }

    fn add_write(&mut self, name: &str, one: &Touched) -> Result<(), Unkept> {
        if self.named_outputs.matches(name) {
            self.make_restorable(name);
            return Ok(());
        }
        let Some(left) = &one.left else { return Ok(()) };
        self.own_names.entry(parent(name).to_owned()).or_default().insert(paths::name(name).to_owned());
        // What it held is then read under another name, as if the step had made it.
        self.has_moved_a_folder |= one.uses.has_moved && one.before == Found::Folder;
        if name.starts_with('/') {
            let was_input = one.uses.has_read
                && !one.is_in_own
                && matches!(one.before, Found::File([_, size, ..]) if size > 0);
            return if was_input { Err(Unkept::Rewrites(name.to_owned())) } else { Ok(()) };
        }
        let is_leftover = self.leftovers.matches(name) && !self.states.repo().tracks(name);
        if !is_leftover && paths::has(self.tree, name) {
            return Err(Unkept::ChangedMeanwhile(name.to_owned()));
        }
        let is_built = self.step.is_build() && (one.uses.has_made || one.is_in_own);
        if one.uses.has_read && !one.is_in_own && !is_leftover && !is_built {
            return Err(Unkept::Rewrites(name.to_owned()));
        }
        match left {
            Found::Absent if one.is_in_own || one.before == Found::Absent && !one.uses.has_looked => {}
            Found::File(_) if is_built && !os::has_other_names(Path::new(&one.path)) => {
                self.outputs.push(name.to_owned());
                self.make_restorable(name);
            }
            // A later step may need it, so the result holds only while it stays as it was left.
            _ => _ = self.inputs.insert(Input::Path(name.to_owned())),
        }
        Ok(())
    }

    fn add_read(&mut self, name: &str, one: &Touched) -> Result<(), Unkept> {
        let is_only_written = one.uses.has_written && !one.uses.has_looked;
        if self.restorable.contains(name) || is_only_written && name.starts_with('/') {
            return Ok(());
        }
        let is_around = Path::new(self.root).starts_with(&one.path);
        if self.walks && one.was_only_walked() && !name.starts_with('/') {
            self.inputs.insert(Input::Kind(name.to_owned()));
        } else if !is_around {
            self.inputs.extend(self.other_names(name).map(Input::Path));
            self.inputs.insert(Input::Path(name.to_owned()));
        }
        let is_sought_upwards = name.starts_with('/') && Path::new(self.root).starts_with(parent(name));
        if is_sought_upwards && one.before == Found::Absent {
            self.inputs.insert(Input::Above(paths::name(name).to_owned()));
        }
        match &one.listing {
            // A bundler lists each folder above it, and all programs write in this one.
            Some(_) if is_around && !name.is_empty() && Path::new(name) == std::env::temp_dir() => Ok(()),
            Some(listing) => self.add_listing(name, listing),
            None => Ok(()),
        }
    }

    fn add_listing(&mut self, folder: &str, listed: &observe::Listing) -> Result<(), Unkept> {
        let own: Vec<String> = self.own_names.get(folder).into_iter().flatten().cloned().collect();
        let now = self.states.listing(folder);
        let sum = |listing| self.states.sum_up(folder, listing, &own, self.scratch);
        if sum(listed) != sum(&now) {
            return Err(Unkept::ChangedMeanwhile(format!("the folder {}", paths::shown(folder))));
        }
        let is_there = |name: &&String| now.binary_search_by(|(listed, _)| listed.cmp(name)).is_ok();
        let own: Vec<String> = own.iter().filter(is_there).cloned().collect();
        self.inputs.extend(self.other_names(folder).map(|other| Input::Listing(other, own.clone())));
        self.inputs.insert(Input::Listing(folder.to_owned(), own));
        Ok(())
    }

    /// A path beside the repository may have been reached from it, and is then another one in another clone.
    /// The system's folders, hidden ones and those that a variable names are the same for all.
    fn other_names(&self, name: &str) -> Option<String> {
        if !name.starts_with('/') {
            return None;
        }
        let shared = paths::upwards(self.root).find(|folder| Path::new(name).starts_with(folder))?;
        let top = paths::within(shared, name).and_then(|rest| rest.split('/').next());
        let is_fixed =
            |top: &str| top.starts_with('.') || self.environment.contains(&format!("{shared}/{top}/"));
        (!shared.is_empty() && name != "/" && !top.is_some_and(is_fixed))
            .then(|| paths::relative(self.root, name))
    }

    /// An incremental build writes only part of its output, and relies on the rest being there.
    fn add_output_folders(&mut self) -> Result<(), Unkeyed> {
        let installed = Globs::new(&self.step.listed(|table| &table.installed)?)?;
        let tops = self.outputs.iter().filter_map(|output| self.bare_folders(output).pop());
        let tops: BTreeSet<String> = tops.filter(|top| *top != ".gate").map(str::to_owned).collect();
        let mut open: Vec<String> = tops.into_iter().collect();
        while let Some(folder) = open.pop() {
            if installed.matches(&folder) {
                continue;
            }
            let mut own = Vec::new();
            for (inner, kind) in self.states.listing(&folder).iter() {
                let name = paths::join(&folder, inner);
                match (self.restorable.contains(&name), *kind == b'd') {
                    _ if self.scratch.matches(&name) => continue,
                    (true, _) => own.push(inner.clone()),
                    (false, false) => _ = self.inputs.insert(Input::Path(name.clone())),
                    (false, true) => {}
                }
                open.extend((*kind == b'd').then_some(name));
            }
            self.inputs.insert(Input::Listing(folder, own));
        }
        self.inputs.retain(|input| !matches!(input, Input::Path(name) if self.restorable.contains(name)));
        Ok(())
    }
}
