//! Which files of a project lead to which, by their imports and by the files that they name.

use std::collections::{BTreeSet, HashMap, HashSet};

use petgraph::graph::{DiGraph, NodeIndex};
use petgraph::{Direction, Incoming, Outgoing};
use rayon::prelude::*;
use regex::Regex;

use super::names::{Name, Scanner, Uses};
use super::{Aliases, ImportRules, Sources, stem};
use crate::ecosystem::{Files, config};
use crate::repo::globs::Globs;
use crate::repo::{RepoError, paths};

/// A file leads to each name that it uses, and a name to each file that it may mean. So there are no more
/// edges than imports, however many files share a name.
#[derive(Default)]
pub struct FileGraph<'a> {
    graph: DiGraph<Option<&'a str>, ()>,
    files: HashMap<&'a str, NodeIndex>,
    exact: HashMap<String, NodeIndex>,
    tails: HashMap<String, NodeIndex>,
    /// The files that may depend on any other.
    opaque: Vec<NodeIndex>,
    /// A test runner's configuration, and what else it loads for every test.
    settings: Vec<NodeIndex>,
    /// The imports that lead to no file and to no module of the language, each with the file that has it.
    unresolved: Vec<(NodeIndex, String)>,
}

impl<'a> FileGraph<'a> {
    /// `files` are all of the repository's, sorted.
    pub fn new(sources: Sources<'_>, files: &'a [String], aliases: &Aliases) -> Result<Self, RepoError> {
        let (scanner, rules) = (Scanner::new(sources, aliases)?, sources.rules);
        let (files, speaks) = (paths::below(files, sources.folder), Globs::new(&rules.files)?);
        let all_uses: Vec<(&str, Uses)> = files
            .par_iter()
            .filter(|file| speaks.matches(file))
            .map(|file| (file.as_str(), scanner.uses(file)))
            .collect();

        let mut all = Self::default();
        for (file, uses) in &all_uses {
            let node = all.file(file);
            let names = uses.names.iter().chain(uses.bare.iter().flat_map(|(_, names)| names));
            names.for_each(|name| all.add_use(node, name));
            all.opaque.extend(uses.is_opaque.then_some(node));
        }
        all.add_settings(&scanner)?;
        for file in files {
            all.add_meanings(file, rules, speaks.matches(file));
        }
        if let Some(built_in) = &rules.built_in {
            all.add_unresolved(all_uses, &Regex::new(built_in)?);
        }
        Ok(all)
    }

    fn file(&mut self, file: &'a str) -> NodeIndex {
        *self.files.entry(file).or_insert_with(|| self.graph.add_node(Some(file)))
    }

    fn name(&self, name: &Name) -> Option<NodeIndex> {
        match name {
            Name::Exact(path) => self.exact.get(path).copied(),
            Name::Tail(path) => self.tails.get(path).copied(),
        }
    }

    fn add_use(&mut self, user: NodeIndex, name: &Name) {
        let node = self.name(name).unwrap_or_else(|| {
            let node = self.graph.add_node(None);
            match name.clone() {
                Name::Exact(path) => self.exact.insert(path, node),
                Name::Tail(path) => self.tails.insert(path, node),
            };
            node
        });
        self.graph.add_edge(user, node, ());
    }

    /// Leads to a file from each name that may mean it.
    fn add_meanings(&mut self, file: &'a str, rules: &ImportRules, is_source: bool) {
        let is_index = rules.by_folder || rules.index.iter().any(|name| name == paths::name(stem(file)));
        let declared = stem(file).strip_suffix(".d");
        let own =
            [Some(file), Some(stem(file)), declared, (is_source && is_index).then(|| paths::parent(file))];
        let mut names = Vec::new();
        for path in own.into_iter().flatten() {
            let tails = [path].into_iter().chain(path.match_indices('/').map(|(at, _)| &path[at + 1..]));
            names.extend(tails.filter_map(|tail| self.tails.get(tail)).chain(self.exact.get(path)).copied());
        }
        let node = self.file(file);
        names.into_iter().for_each(|name| _ = self.graph.add_edge(name, node, ()));
    }

    /// Those in the project, and in the folders above it.
    fn add_settings(&mut self, scanner: &Scanner<'_>) -> Result<(), RepoError> {
        let Sources { repo, folder, rules, .. } = scanner.sources;
        let is_above = |file: &str| paths::upwards(folder).any(|above| above == paths::parent(file));
        for entry in &rules.settings {
            let globs = Globs::new(&[config::file_of(entry).to_owned()])?;
            let near =
                repo.files()?.iter().filter(|file| paths::within(folder, file).is_some() || is_above(file));
            for file in near.filter(|file| globs.matches(file)) {
                let files = Files { repo, folder: "" };
                let source = match entry.split_once('#') {
                    Some((_, key)) => files.data(file).unwrap_or_default()[key].to_string(),
                    None => files.text(file).ok().flatten().unwrap_or_default(),
                };
                let known = self.files.get(file.as_str()).copied();
                let node = known.unwrap_or_else(|| self.graph.add_node(None));
                scanner.mentions(file, &source).iter().for_each(|name| self.add_use(node, name));
                self.settings.push(node);
            }
        }
        Ok(())
    }

    fn add_unresolved(&mut self, all_uses: Vec<(&'a str, Uses)>, built_in: &Regex) {
        for (file, uses) in all_uses {
            for (imported, names) in uses.bare {
                let mut nodes = names.iter().filter_map(|name| self.name(name));
                let has_meaning = nodes.any(|node| self.graph.neighbors(node).next().is_some());
                if !has_meaning && !built_in.is_match(&imported) {
                    self.unresolved.push((self.files[file], imported));
                }
            }
        }
    }

    /// An import that leads to no file and no package is by an alias that gate does not know, so it may mean any file.
    pub fn mark_unknown_aliases(&mut self, is_package: impl Fn(&str) -> bool) {
        let mut packages: HashMap<&str, bool> = HashMap::new();
        for (node, imported) in &self.unresolved {
            if !*packages.entry(imported).or_insert_with(|| is_package(imported)) {
                self.opaque.push(*node);
            }
        }
    }

    fn reach(&self, start: impl IntoIterator<Item = NodeIndex>, direction: Direction) -> HashSet<NodeIndex> {
        let mut seen: HashSet<NodeIndex> = start.into_iter().collect();
        let mut open: Vec<NodeIndex> = seen.iter().copied().collect();
        while let Some(node) = open.pop() {
            open.extend(self.graph.neighbors_directed(node, direction).filter(|next| seen.insert(*next)));
        }
        seen
    }

    fn nodes<'s>(&'s self, files: &'s [String]) -> impl Iterator<Item = NodeIndex> + 's {
        files.iter().filter_map(|file| self.files.get(file.as_str()).copied())
    }

    fn sorted(&self, nodes: HashSet<NodeIndex>) -> BTreeSet<&'a str> {
        nodes.into_iter().filter_map(|node| self.graph[node]).collect()
    }

    /// The files themselves, and all that lead to one of them.
    pub fn importers(&self, files: &[String]) -> BTreeSet<&'a str> {
        self.sorted(self.reach(self.nodes(files), Incoming))
    }

    /// The files that one imports or names itself.
    pub fn imports(&self, file: &str) -> BTreeSet<&'a str> {
        let names = self.files.get(file).into_iter().flat_map(|node| self.graph.neighbors(*node));
        self.sorted(names.flat_map(|name| self.graph.neighbors(name)).collect())
    }

    /// The files themselves, and all that they lead to.
    pub fn loaded_by<'f>(&self, files: impl IntoIterator<Item = &'f str>) -> BTreeSet<&'a str> {
        let start = files.into_iter().filter_map(|file| self.files.get(file).copied());
        self.sorted(self.reach(start, Outgoing))
    }

    /// The tests that may depend on some sources or documents. `None` if any test may.
    pub fn tests_of(
        &self,
        sources: &[String],
        documents: &[String],
        is_test: &Globs,
    ) -> Option<Vec<&'a str>> {
        let tests = self.files.iter().filter(|(file, _)| is_test.matches(file)).map(|(_, node)| *node);
        let tested = self.reach(tests, Outgoing);
        if sources.iter().any(|file| self.files.get(file.as_str()).is_none_or(|node| !tested.contains(node)))
        {
            return None;
        }
        // Nearly every configuration reads some file, and none a source.
        let settings: HashSet<&NodeIndex> = self.settings.iter().collect();
        let opaque = self.opaque.iter().copied().filter(|node| !settings.contains(node));
        let reached = self.reach(self.nodes(sources).chain(self.nodes(documents)).chain(opaque), Incoming);
        if settings.iter().any(|node| reached.contains(node)) {
            return None;
        }
        Some(self.sorted(reached).into_iter().filter(|file| is_test.matches(file)).collect())
    }
}
