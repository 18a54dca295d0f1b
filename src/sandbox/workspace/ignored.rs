//! Finds what the user has beside the sources: installed packages, and the other files that git ignores.

use std::collections::HashSet;
use std::fs::{self, Metadata};
use std::path::{Path, PathBuf};

use super::mirror::{Item, Time, Wanted};
use super::relocation::{Relocation, destination};
use super::settings::Rules;
use crate::record::store;
use crate::repo::globs::Globs;
use crate::repo::{Repo, RepoError, paths};
use crate::text;

/// The most that is copied, not counting packages.
const MOST_FILES: usize = 50_000;
const MOST_BYTES: u64 = 2048 * text::MIB;

/// Which ignored files a workspace gets.
#[derive(Clone, Copy)]
pub enum Selection<'a> {
    All,
    Matching(&'a Globs),
    Nothing,
}

#[derive(Default)]
pub struct Found {
    pub wanted: Wanted,
    /// The outermost paths of what is wanted.
    pub tops: Vec<PathBuf>,
    pub packages: Vec<PathBuf>,
    /// What was left out for its size.
    pub too_large: Vec<PathBuf>,
}

pub struct Finder<'a> {
    /// The user's folder.
    root: &'a Path,
    /// What the workspace holds already, which no ignored file replaces.
    sources: &'a Wanted,
    rules: &'a Rules<'a>,
    selection: Selection<'a>,
    relocation: &'a Relocation,
    bytes: u64,
    found: Found,
}

impl<'a> Finder<'a> {
    pub fn new(
        root: &'a Path,
        sources: &'a Wanted,
        rules: &'a Rules<'a>,
        selection: Selection<'a>,
        relocation: &'a Relocation,
    ) -> Self {
        Self { root, sources, rules, selection, relocation, bytes: 0, found: Found::default() }
    }

    /// Whatever lies in a repository's folders and is none of its files.
    pub fn in_repository(mut self, user: &Repo) -> Result<Found, RepoError> {
        let mut known: HashSet<&str> = HashSet::new();
        let mut folders = vec![""];
        for file in user.files()? {
            known.insert(file);
            for folder in paths::upwards(paths::parent(file)) {
                if folder.is_empty() || !known.insert(folder) {
                    break;
                }
                folders.push(folder);
            }
        }
        folders.sort_unstable();
        let mut packages: HashSet<String> = HashSet::new();
        for folder in folders {
            if paths::upwards(folder).any(|above| packages.contains(above)) {
                continue;
            }
            for name in self.names_in(Path::new(folder)) {
                let path = Path::new(folder).join(name);
                let shown = path.to_string_lossy().into_owned();
                if self.add_packages(&path) {
                    packages.insert(shown);
                } else if !known.contains(shown.as_str()) {
                    self.add_top(path);
                }
            }
        }
        Ok(self.found)
    }

    /// All of a folder that lies beside the repository.
    pub fn in_folder(mut self) -> Found {
        for name in self.names_in(Path::new("")) {
            self.add_top(name);
        }
        self.found
    }

    fn names_in(&self, folder: &Path) -> Vec<PathBuf> {
        let entries = fs::read_dir(self.root.join(folder)).into_iter().flatten().flatten();
        let mut names: Vec<PathBuf> = entries.map(|entry| entry.file_name().into()).collect();
        names.retain(|name| name != Path::new(".git") && folder.join(name) != Path::new(store::OUT));
        names.sort();
        names
    }

    /// Whether the workspace has a file of its own there, or on the way there.
    fn is_taken(&self, path: &Path) -> bool {
        path.ancestors().any(|above| self.sources.get(above).is_some_and(|item| !item.is_folder()))
    }

    /// A folder such as `vendor` in which git tracks files is no folder of packages.
    fn add_packages(&mut self, path: &Path) -> bool {
        let is_packages = self.rules.is_packages(path)
            && self.sources.get(path).is_none()
            && !self.is_taken(path)
            && self.root.join(path).is_dir();
        if is_packages {
            self.found.packages.push(path.to_owned());
        }
        is_packages
    }

    /// A folder is copied whole or not at all, since half a data set would mislead.
    fn add_top(&mut self, path: PathBuf) {
        if matches!(self.selection, Selection::Nothing) {
            return;
        }
        let (mut items, bytes_before) = (Vec::new(), self.bytes);
        let fits = self.visit(&path, false, &mut items);
        if !fits {
            self.bytes = bytes_before;
            self.found.too_large.push(path);
        } else if !items.is_empty() {
            for (path, item) in items {
                self.found.wanted.insert(path, item);
            }
            self.found.tops.push(path);
        }
    }

    fn is_selected(&self, path: &Path) -> bool {
        match self.selection {
            Selection::All => true,
            Selection::Matching(globs) => {
                path.ancestors().any(|above| globs.matches(&above.to_string_lossy()))
            }
            Selection::Nothing => false,
        }
    }

    fn is_passed_over(&self, path: &Path, facts: &Metadata) -> bool {
        // A linked worktree inside the repository is a tree of its own.
        if facts.is_dir() && self.root.join(path).join(".git").is_file() {
            return true;
        }
        let is_named = matches!(self.selection, Selection::Matching(_)) && self.is_selected(path);
        let is_litter = self.rules.left_out.matches(&path.to_string_lossy());
        !is_named && (is_litter || self.rules.is_cache(self.root, path, facts.is_dir()))
    }

    /// Says whether it all fits within the limits.
    fn visit(&mut self, path: &Path, is_behind_link: bool, items: &mut Vec<(PathBuf, Item)>) -> bool {
        let original = self.root.join(path);
        let Ok(mut facts) = original.symlink_metadata() else { return true };
        if self.is_taken(path) || self.is_passed_over(path, &facts) || self.add_packages(path) {
            return true;
        }
        let is_link = facts.is_symlink();
        if is_link {
            let target = destination(&original, &original.read_link().unwrap_or_default());
            if let Some(moved) = self.relocation.path(&target) {
                if self.is_selected(path) && self.sources.get(path).is_none() {
                    items.push((path.to_owned(), Item::link(moved)));
                }
                return true;
            }
            // A link out of the repository could be written through, so what it leads to is copied.
            match original.metadata() {
                Ok(behind) if behind.is_file() || !is_behind_link => facts = behind,
                _ => return true,
            }
        }
        if facts.is_dir() {
            let mut names = self.names_in(path).into_iter();
            return names.all(|name| self.visit(&path.join(name), is_behind_link || is_link, items));
        }
        if facts.is_file() && self.is_selected(path) && self.sources.get(path).is_none() {
            self.bytes += facts.len();
            items.push((path.to_owned(), Item::file(original, &facts, Time::Backdated)));
        }
        self.bytes <= MOST_BYTES && self.found.wanted.0.len() + items.len() <= MOST_FILES
    }
}
