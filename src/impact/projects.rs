//! What a project is built from beyond its own folder: by its manifest, its imports, its links and the paths
//! that its files name.

use std::collections::{HashMap, HashSet};
use std::io::Read;
use std::sync::Arc;

use rayon::prelude::*;

use super::imports::{Import, imports, link_target};
use super::{Aliases, ImportRules, Patterns, mentions, stem};
use crate::repo::globs::Globs;
use crate::repo::{Repo, RepoError, paths};
use crate::text;

/// Of a longer file, which a person hardly wrote, only the start is searched.
const SEARCHED_BYTES: u64 = text::MIB;

#[derive(Clone, PartialEq, Eq, Hash)]
enum Part<'a> {
    /// The files of the projects in a folder, without those of the projects within it.
    Project(&'a str),
    /// A file, with any ending, or all of a folder.
    Path(String),
}

/// What the graph needs to know of a project.
pub struct ProjectNode<'a> {
    pub dir: &'a str,
    /// The name under which others import it.
    pub name: String,
    /// The folders of the projects that its manifest names.
    pub upstream: Vec<&'a str>,
}

/// What a [`ProjectGraph`] is made from.
pub struct Workspace<'a> {
    pub repo: &'a Repo,
    pub projects: Vec<ProjectNode<'a>>,
    pub languages: Vec<&'a ImportRules>,
    /// Globs for documents, which are not searched.
    pub docs: &'a [String],
    pub changed: &'a [String],
}

/// Reads what files lead to.
struct Finder<'a> {
    workspace: Workspace<'a>,
    files: &'a [String],
    aliases: &'a Aliases,
    /// By folder, the places of its projects in the workspace.
    homes: HashMap<&'a str, Vec<usize>>,
    /// By the name under which it is imported, the folders of a project.
    importable: HashMap<String, Vec<&'a str>>,
    languages: Vec<(Arc<Globs>, Patterns<'a>)>,
    unsearched: Arc<Globs>,
    settings: Arc<Globs>,
}

/// It reads a project's files only when asked about that project.
pub struct ProjectGraph<'a> {
    finder: Finder<'a>,
    next: HashMap<Part<'a>, Vec<Part<'a>>>,
    /// By a project's folder, the changed files that it may be built from.
    changed: HashMap<&'a str, Vec<&'a str>>,
}

impl<'a> Finder<'a> {
    fn new(workspace: Workspace<'a>, aliases: &'a Aliases) -> Result<Self, RepoError> {
        let language = |rules: &'a ImportRules| Ok((Globs::new(&rules.files)?, Patterns::new(rules)?));
        let locks = ["*.{lock,lockb,sum,map,svg}", "*-lock.*", "/.gate/**"].map(String::from);
        let mut finder = Self {
            files: workspace.repo.files()?,
            aliases,
            homes: HashMap::new(),
            importable: HashMap::new(),
            languages: workspace.languages.iter().copied().map(language).collect::<Result<_, RepoError>>()?,
            unsearched: Globs::new(&[&locks[..], workspace.docs].concat())?,
            settings: Globs::new(&["{.*,*.{json,toml,yaml,yml,xml}}".to_owned()])?,
            workspace,
        };
        for (index, project) in finder.workspace.projects.iter().enumerate() {
            finder.homes.entry(project.dir).or_default().push(index);
            finder.importable.entry(project.name.clone()).or_default().push(project.dir);
        }
        finder.add_top_modules();
        Ok(finder)
    }

    /// Where imports name modules, a project is also known by those at its top.
    fn add_top_modules(&mut self) {
        let rules =
            self.workspace.languages.iter().copied().filter(|rules| rules.separator.as_deref() == Some("."));
        let indexes: Vec<&str> = rules.flat_map(|rules| &rules.index).map(String::as_str).collect();
        for file in self.files.iter().filter(|file| indexes.contains(&stem(paths::name(file)))) {
            let (module, above) = (paths::parent(file), paths::parent(paths::parent(file)));
            let Some(home) = self.home(file) else { continue };
            if above == home || above == paths::join(home, "src") {
                self.importable.entry(paths::name(module).to_owned()).or_default().push(home);
            }
        }
    }

    /// The folder of the innermost project at or above a path.
    fn home(&self, path: &str) -> Option<&'a str> {
        paths::upwards(path).find_map(|folder| self.homes.get_key_value(folder)).map(|(folder, _)| *folder)
    }

    fn files_of(&self, part: &Part) -> Vec<&'a str> {
        let below = |folder: &str| paths::below(self.files, folder).iter().map(String::as_str);
        match part {
            Part::Project(folder) => below(folder).filter(|file| self.home(file) == Some(folder)).collect(),
            Part::Path(path) => below(path).chain(self.alike(path)).collect(),
        }
    }

    /// The files that have this path but for their endings.
    fn alike<'s>(&'s self, path: &'s str) -> impl Iterator<Item = &'a str> + 's {
        let start = self.files.partition_point(|file| file.as_str() < stem(path));
        let near = self.files[start..]
            .iter()
            .map(String::as_str)
            .take_while(move |file| file.starts_with(stem(path)));
        near.take(64).filter(move |file| is_alike(path, file))
    }

    fn exists(&self, path: &str) -> bool {
        self.alike(path).next().is_some() || !paths::below(self.files, path).is_empty()
    }

    fn has(&self, part: &Part, file: &str) -> bool {
        match part {
            Part::Project(folder) => self.home(file) == Some(folder),
            Part::Path(path) => paths::within(path, file).is_some() || is_alike(path, file),
        }
    }

    /// What a path means to a file that names it. A project around that file counts only for the path itself.
    fn part(&self, file: &str, path: String) -> Option<Part<'a>> {
        match self.home(&path) {
            _ if path.starts_with("..") || path.starts_with('/') => None,
            Some(home) if paths::within(home, file).is_none() => Some(Part::Project(home)),
            _ => Some(Part::Path(path)),
        }
    }

    fn text(&self, file: &str) -> Option<String> {
        let (path, mut bytes) = (self.workspace.repo.root.join(file), Vec::new());
        if self.unsearched.matches(file) || !path.is_file() {
            return None;
        }
        std::fs::File::open(path).ok()?.take(SEARCHED_BYTES).read_to_end(&mut bytes).ok()?;
        Some(text::decode(&bytes)).filter(|text| !text.contains('\0'))
    }

    fn named_by(&self, file: &str, source: &str) -> Vec<String> {
        let (folder, home) = (paths::parent(file), self.home(file).unwrap_or_default());
        // A workspace's list of members, and a list of aliases, say what there is and not what is used.
        let is_list = self.settings.matches(file);
        let mut named: Vec<String> =
            mentions::climbs_in(file, source).into_iter().map(str::to_owned).collect();
        for word in mentions::paths_in(source) {
            if word.starts_with("..") || word.starts_with("./") && !is_list {
                let beside = paths::join(folder, &word);
                // It may start where the command runs.
                named.extend((!self.exists(&beside)).then(|| paths::join(home, &word)));
                named.push(beside);
            } else if !is_list && !word.starts_with("./") {
                let mut places = [home, ""].into_iter().map(|start| paths::join(start, &word));
                named.extend(places.find(|path| self.exists(path)));
            }
        }
        named
    }

    /// The other projects that a file imports by this name.
    fn providers(&self, file: &str, name: &str) -> &[&'a str] {
        let mut prefixes = paths::upwards(name).filter(|prefix| !prefix.is_empty());
        match prefixes.find_map(|prefix| self.importable.get(prefix)) {
            Some(folders) if self.home(file).is_none_or(|home| !folders.contains(&home)) => folders,
            _ => &[],
        }
    }

    fn leads_to(&self, file: &str) -> Vec<Part<'a>> {
        let source = self.text(file).unwrap_or_default();
        let (mut named, mut parts) = (self.named_by(file, &source), Vec::new());
        named.extend(link_target(&self.workspace.repo.root, file));
        let spoken = self.languages.iter().filter(|(files, _)| files.matches(file));
        for import in spoken.flat_map(|(_, patterns)| imports(file, &source, patterns, self.aliases)) {
            match import {
                Import::Path(path) => named.push(path),
                Import::Module { name, aliased } => {
                    named.extend(aliased.into_iter().filter(|path| self.exists(path)));
                    parts.extend(self.providers(file, &name).iter().copied().map(Part::Project));
                }
            }
        }
        parts.extend(named.into_iter().filter_map(|path| self.part(file, path)));
        parts
    }

    fn after(&self, part: &Part<'a>) -> Vec<Part<'a>> {
        let mut next: HashSet<Part> =
            self.files_of(part).par_iter().flat_map_iter(|file| self.leads_to(file)).collect();
        let is_in = |folder: &&&str| match part {
            Part::Project(own) => own == *folder,
            Part::Path(path) => paths::within(path, folder).is_some(),
        };
        let needed = self.homes.keys().filter(is_in).flat_map(|folder| &self.homes[folder]);
        let needed = needed.flat_map(|project| &self.workspace.projects[*project].upstream);
        next.extend(needed.map(|folder| Part::Project(folder)));
        if let Part::Project(own) = part {
            // Its own folders hold nothing new, but for the projects within them, which count where they are named.
            next.retain(|other| !matches!(other, Part::Path(path) if self.home(path) == Some(own)));
        }
        next.into_iter().collect()
    }
}

fn is_alike(path: &str, file: &str) -> bool {
    file == path || !path.is_empty() && [path, stem(path)].contains(&stem(file))
}

impl<'a> ProjectGraph<'a> {
    pub fn new(workspace: Workspace<'a>, aliases: &'a Aliases) -> Result<Self, RepoError> {
        Ok(Self { finder: Finder::new(workspace, aliases)?, next: HashMap::new(), changed: HashMap::new() })
    }

    /// The folder of the innermost project that holds a file.
    pub fn home(&self, file: &str) -> Option<&'a str> {
        self.finder.home(file)
    }

    /// The places in the workspace of the projects in a folder.
    pub fn projects_in(&self, folder: &str) -> &[usize] {
        self.finder.homes.get(folder).map_or(&[], Vec::as_slice)
    }

    /// The changed files of other folders that the projects in a folder may be built from.
    pub fn changed_for(&mut self, folder: &'a str) -> Vec<&'a str> {
        if let Some(known) = self.changed.get(folder) {
            return known.clone();
        }
        let changed = self.finder.workspace.changed.iter().map(String::as_str);
        let mut changed: Vec<&str> = changed.filter(|file| self.home(file) != Some(folder)).collect();
        if !changed.is_empty() {
            let parts = self.all_after(Part::Project(folder));
            let paths: Vec<&Part> = parts.iter().filter(|part| matches!(part, Part::Path(_))).collect();
            let is_in_project =
                |file: &str| self.home(file).is_some_and(|home| parts.contains(&Part::Project(home)));
            changed
                .retain(|file| is_in_project(file) || paths.iter().any(|part| self.finder.has(part, file)));
        }
        self.changed.insert(folder, changed.clone());
        changed
    }

    fn all_after(&mut self, start: Part<'a>) -> HashSet<Part<'a>> {
        let (mut seen, mut open) = (HashSet::from([start.clone()]), vec![start]);
        while let Some(part) = open.pop() {
            let next = self.next.entry(part).or_insert_with_key(|part| self.finder.after(part));
            open.extend(next.iter().filter(|other| seen.insert((*other).clone())).cloned());
        }
        seen
    }
}
