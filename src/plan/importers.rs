//! Which files of a project lead to which, by their imports and by the files that they name.

use std::collections::{BTreeSet, HashMap, HashSet};

use petgraph::graph::{DiGraph, NodeIndex};
use petgraph::{Direction, Incoming, Outgoing};
use rayon::prelude::*;
use regex::{Regex, RegexSet};

use super::aliases::Aliases;
use super::{Plan, Unit};
use crate::ecosystem::{Files, config};
use crate::repo::globs::Globs;
use crate::repo::imports::{ImportRules, Patterns, stem};
use crate::repo::{RepoError, paths};
use crate::text::{self, re};

/// What a file calls another.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Name {
    /// A path from the root, with or without its ending.
    Exact(String),
    /// The last parts of one.
    Tail(String),
}

#[derive(Default)]
struct Reading {
    names: Vec<Name>,
    /// Each import that is not relative, with all that it may stand for.
    bare: Vec<(String, Vec<Name>)>,
    is_opaque: bool,
}

struct Reader<'a> {
    plan: &'a Plan,
    folder: &'a str,
    module: String,
    rules: &'a ImportRules,
    patterns: Patterns<'a>,
    opaque: RegexSet,
    aliases: &'a Aliases,
}

/// A file leads to each name that it uses, and a name to each file that it may mean. So there are no more
/// edges than imports, however many files share a name.
#[derive(Default)]
pub struct Importers<'a> {
    graph: DiGraph<Option<&'a str>, ()>,
    files: HashMap<&'a str, NodeIndex>,
    exact: HashMap<String, NodeIndex>,
    tails: HashMap<String, NodeIndex>,
    /// The files that may depend on any other.
    opaque: Vec<NodeIndex>,
    /// A test runner's configuration, and what else it loads for every test.
    settings: Vec<NodeIndex>,
}

impl Reader<'_> {
    fn source(&self, file: &str) -> Reading {
        let path = self.plan.repo.root.join(file);
        let Ok(source) = text::read(&path, 16 * text::MIB) else {
            return Reading { is_opaque: true, ..Reading::default() };
        };
        let mut reading = Reading {
            names: self.mentions(file, &source),
            bare: Vec::new(),
            is_opaque: self.opaque.is_match(&source),
        };
        let linked = std::fs::read_link(path)
            .map(|target| paths::join(paths::parent(file), &target.to_string_lossy()));
        reading.names.extend(linked.map(Name::Exact));
        if self.rules.by_folder {
            reading.names.push(Name::Exact(paths::parent(file).to_owned()));
        }
        for imported in self.patterns.imported(&source) {
            if self.rules.by_folder {
                let inside =
                    if imported == self.module { Some("") } else { paths::within(&self.module, &imported) };
                reading.names.extend(inside.map(|inside| Name::Exact(paths::join(self.folder, inside))));
            } else if imported.starts_with('.') {
                reading.names.extend(exactly(&paths::join(paths::parent(file), &imported)));
            } else {
                let aliased = self.aliases.targets(file, &imported);
                let tails = [imported.as_str(), stem(&imported)].map(|tail| Name::Tail(tail.to_owned()));
                reading
                    .bare
                    .push((imported, aliased.iter().flat_map(|path| exactly(path)).chain(tails).collect()));
            }
        }
        reading
    }

    /// The strings that look like a file's name. A relative one starts at the file or where the command runs.
    fn mentions(&self, file: &str, source: &str) -> Vec<Name> {
        let quoted = re!(
            r#"["'`](?:<[A-Za-z]+>/[A-Za-z0-9_@./-]+|\.\.?/[A-Za-z0-9_@./-]*|[A-Za-z0-9_@./-]+\.[A-Za-z]+)["'`]"#
        );
        let mut names = Vec::new();
        for word in quoted.find_iter(source).map(|found| found.as_str().trim_matches(['"', '\'', '`'])) {
            let path = word.split_once('>').map_or(word.to_owned(), |(_, rest)| format!(".{rest}"));
            if path.starts_with("./") || path.starts_with("../") {
                names.extend(
                    [paths::parent(file), self.folder]
                        .iter()
                        .flat_map(|from| exactly(&paths::join(from, &path))),
                );
            } else {
                names.push(Name::Tail(path.trim_start_matches('/').to_owned()));
            }
        }
        names
    }

    /// Whether an import names a package, which is no file of the project.
    fn is_package(&self, imported: &str, built_in: &Regex) -> bool {
        let parts = if imported.starts_with('@') { 2 } else { 1 };
        let package = imported.split('/').take(parts).collect::<Vec<_>>().join("/");
        let is_known = |project: &std::sync::Arc<super::Project>| {
            let installed = &self.plan.pipeline.projects[&project.kind].installed;
            let home = self.plan.repo.root.join(&project.dir);
            project.manifest.packages.contains(&package)
                || installed.iter().any(|folder| home.join(folder).join(&package).exists())
        };
        let mut around = self.plan.projects.iter().filter(|project| project.holds(self.folder));
        built_in.is_match(imported) || package != self.module && around.any(is_known)
    }
}

/// TypeScript imports `a.ts` as `a.js`.
fn exactly(path: &str) -> [Name; 2] {
    [path, stem(path)].map(|path| Name::Exact(path.to_owned()))
}

impl<'a> Importers<'a> {
    pub fn new(
        plan: &'a Plan,
        unit: &'a Unit,
        rules: &'a ImportRules,
        aliases: &Aliases,
    ) -> Result<Self, RepoError> {
        let module = unit.project.as_ref().map(|project| project.name()).unwrap_or_default();
        let (patterns, opaque) = (Patterns::new(rules)?, RegexSet::new(&rules.opaque)?);
        let reader = Reader { plan, folder: unit.folder(), module, rules, patterns, opaque, aliases };
        let (files, speaks) = (paths::below(plan.repo.files()?, unit.folder()), Globs::new(&rules.files)?);
        let readings: Vec<(&str, Reading)> = files
            .par_iter()
            .filter(|file| speaks.matches(file))
            .map(|file| (file.as_str(), reader.source(file)))
            .collect();

        let mut all = Self::default();
        for (file, reading) in &readings {
            let node = all.file(file);
            let names = reading.names.iter().chain(reading.bare.iter().flat_map(|(_, names)| names));
            names.for_each(|name| all.add_use(node, name));
            all.opaque.extend(reading.is_opaque.then_some(node));
        }
        all.add_settings(&reader)?;
        for file in files {
            all.add_meanings(file, rules, speaks.matches(file));
        }
        if let Some(built_in) = &rules.built_in {
            all.add_unresolved(&reader, &readings, &Regex::new(built_in)?);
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
    fn add_settings(&mut self, reader: &Reader<'_>) -> Result<(), RepoError> {
        let (repo, folder) = (&reader.plan.repo, reader.folder);
        let is_above = |file: &str| paths::upwards(folder).any(|above| above == paths::parent(file));
        for entry in &reader.rules.settings {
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
                reader.mentions(file, &source).iter().for_each(|name| self.add_use(node, name));
                self.settings.push(node);
            }
        }
        Ok(())
    }

    /// An import that leads to no file and no package is by an alias that gate does not know.
    fn add_unresolved(&mut self, reader: &Reader, readings: &[(&'a str, Reading)], built_in: &Regex) {
        let mut packages: HashMap<&str, bool> = HashMap::new();
        for (file, reading) in readings {
            let has_meaning =
                |name: &Name| self.name(name).is_some_and(|node| self.graph.neighbors(node).next().is_some());
            let mut unresolved = reading.bare.iter().filter(|(_, names)| !names.iter().any(has_meaning));
            if unresolved.any(|(imported, _)| {
                !*packages.entry(imported).or_insert_with(|| reader.is_package(imported, built_in))
            }) {
                self.opaque.push(self.files[file]);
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
    pub fn of(&self, files: &[String]) -> BTreeSet<&'a str> {
        self.sorted(self.reach(self.nodes(files), Incoming))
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
