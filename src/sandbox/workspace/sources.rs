//! The files of the tree that is judged.
//!
//! A file that the working tree holds in the wanted version is copied from there, byte for byte. Any other is written by
//! the user's own repository, where filters such as git-crypt find their keys.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs::{self, Metadata};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::history::History;
use super::ledger::{self, Stamp};
use super::mirror::{Content, Item, Mirror, Time, Wanted};
use super::relocation::Relocation;
use super::{Tree, fault};
use crate::os;
use crate::repo::{Git, Repo, RepoError, files, paths};

const SUBMODULE_MODE: &str = "160000";
const LINK_MODE: &str = "120000";

/// A tracked file, as an index or a tree lists it.
#[derive(PartialEq)]
struct Object {
    mode: String,
    id: String,
}

impl Object {
    fn version(&self) -> Stamp {
        ledger::stamp_from(blake3::hash(format!("{} {}", self.mode, self.id).as_bytes()).as_bytes())
    }
}

/// `id_field` is the place of the id among the words before the path.
fn list(git: &Git, arguments: &[&str], id_field: usize) -> Result<HashMap<PathBuf, Object>, RepoError> {
    let mut objects = HashMap::new();
    for line in git.bytes(arguments, &[])?.split(|byte| *byte == 0) {
        let Some(tab) = line.iter().position(|byte| *byte == b'\t') else { continue };
        let facts = String::from_utf8_lossy(&line[..tab]);
        let field = |at: usize| facts.split(' ').nth(at).unwrap_or_default().to_owned();
        objects.insert(
            OsStr::from_bytes(&line[tab + 1..]).into(),
            Object { mode: field(0), id: field(id_field) },
        );
    }
    Ok(objects)
}

pub struct Sources<'a> {
    pub source: &'a Repo,
    pub mirror: &'a Mirror<'a>,
    pub relocation: &'a Relocation,
    pub state: &'a Path,
    /// Names of folders whose untracked files are packages, although git does not ignore them.
    pub packages: &'a [String],
    pub wanted: Wanted,
    /// Each submodule comes before the repository that holds it.
    pub histories: Vec<History>,
}

impl Sources<'_> {
    /// Holds what git has written, until the mirror has copied it.
    pub fn scratch(state: &Path) -> PathBuf {
        state.join("scratch")
    }

    pub fn collect(&mut self, tree: &Tree) -> Result<(), RepoError> {
        match self.source.git() {
            Some(git) => self.add_repository(git, "", tree)?,
            None => self.add_untracked(self.source.files()?.iter()),
        }
        if *tree == Tree::Working {
            self.add_untracked(self.source.status()?.untracked.iter());
        }
        Ok(())
    }

    fn add_untracked<'a>(&mut self, untracked: impl Iterator<Item = &'a String>) {
        for file in untracked {
            if !file.split('/').any(|part| self.packages.iter().any(|name| name == part)) {
                self.add_working_file(file.into());
            }
        }
    }

    fn add_working_file(&mut self, path: PathBuf) {
        let original = self.source.root.join(&path);
        if let Some(item) = original.symlink_metadata().ok().and_then(|facts| self.item(original, &facts)) {
            self.wanted.insert(path, item);
        }
    }

    fn item(&self, original: PathBuf, facts: &Metadata) -> Option<Item> {
        if facts.is_symlink() {
            let target = original.read_link().ok()?;
            return Some(Item::link(self.relocation.path(&target).unwrap_or(target)));
        }
        facts.is_file().then(|| Item::file(original, facts, Time::Now))
    }

    /// The working tree's file, if it still is what the index holds.
    fn unedited(&self, path: &Path) -> Result<Option<Item>, RepoError> {
        let original = self.source.root.join(path);
        let Ok(facts) = original.symlink_metadata() else { return Ok(None) };
        // The file system's clock lags behind, by less than this.
        let looked_at = self.source.opened_at - jiff::SignedDuration::from_millis(10);
        let is_edited = self.source.status()?.unstaged.contains(&*path.to_string_lossy())
            || os::changed_at(&facts) >= looked_at;
        Ok(if is_edited { None } else { self.item(original, &facts) })
    }

    /// `folder` is a submodule's, or empty.
    fn add_repository(&mut self, git: &Git, folder: &str, tree: &Tree) -> Result<(), RepoError> {
        let (history, index) = rayon::join(
            || History::read(git, folder, tree, self.state),
            || list(git, &["ls-files", "-z", "--stage"], 1),
        );
        let (history, index) = (history?, index?);
        let listed = match &history.content {
            Some(content) if *tree != Tree::Working => {
                Some(list(&history.with_objects(git), &["ls-tree", "-r", "-z", content], 2)?)
            }
            _ => None,
        };
        let mut from_git = Vec::new();
        for (name, object) in listed.as_ref().unwrap_or(&index) {
            let path = Path::new(folder).join(name);
            if name.iter().any(|part| part == ".." || part.eq_ignore_ascii_case(".git")) || name.is_absolute()
            {
                return Err(RepoError::Files(format!("the tree holds the invalid path {}", path.display())));
            }
            if object.mode == SUBMODULE_MODE {
                self.add_submodule(git, folder, &name.to_string_lossy(), tree, &object.id)?;
            } else if *tree == Tree::Working {
                self.add_working_file(path);
            } else if self.source.status()?.absent.contains(&*path.to_string_lossy()) {
                continue;
            } else if index.get(name) == Some(object)
                && let Some(item) = self.unedited(&path)?
            {
                self.wanted.insert(path, item);
            } else {
                from_git.push((name.as_path(), object));
            }
        }
        self.add_from_git(git, &history, &from_git)?;
        self.histories.push(history);
        Ok(())
    }

    /// One that the working tree lacks, or whose commit it has not fetched, stays empty.
    fn add_submodule(
        &mut self,
        outer: &Git,
        outer_folder: &str,
        name: &str,
        tree: &Tree,
        pinned: &str,
    ) -> Result<(), RepoError> {
        let folder = paths::join(outer_folder, name);
        self.wanted.insert_folder(Path::new(&folder));
        let Some(git) = outer.inner(name) else { return Ok(()) };
        if *tree == Tree::Working {
            return self.add_repository(&git, &folder, tree);
        }
        match git.commit(pinned)? {
            Some(commit) => self.add_repository(&git, &folder, &Tree::Commit(commit)),
            None => Ok(()),
        }
    }

    fn add_from_git(
        &mut self,
        git: &Git,
        history: &History,
        objects: &[(&Path, &Object)],
    ) -> Result<(), RepoError> {
        let folder = Path::new(&history.folder);
        let scratch = Self::scratch(self.state).join(folder);
        let mut names = Vec::new();
        for (name, object) in objects {
            if object.mode == LINK_MODE || !self.mirror.is_current(&folder.join(name), object.version()) {
                names.extend(name.as_os_str().as_bytes());
                names.push(0);
            }
        }
        if !names.is_empty() {
            self.check_out(git, history, &names, &scratch)?;
        }
        for (name, object) in objects {
            let written = scratch.join(name);
            let link = written.symlink_metadata().ok().filter(Metadata::is_symlink);
            let item = match link.and_then(|facts| self.item(written.clone(), &facts)) {
                Some(link) => link,
                None => Item { content: Content::File(written, Time::Now), version: object.version() },
            };
            self.wanted.insert(folder.join(name), item);
        }
        Ok(())
    }

    fn check_out(&self, git: &Git, history: &History, names: &[u8], into: &Path) -> Result<(), RepoError> {
        // A workspace's repository has no filters, so the user's stands in for it.
        let of_user = self.source.user().git().and_then(|top| match history.folder.as_str() {
            "" => Some(top.clone()),
            folder => top.inner(folder),
        });
        let index = Self::scratch(self.state).with_extension("index");
        files::remove(&index.with_extension("index.lock")).map_err(fault)?;
        files::remove(&index).and_then(|()| fs::create_dir_all(into)).map_err(fault)?;
        // An LFS file that is not on this machine stays a pointer, as it is in the working tree.
        let git =
            history.with_objects(of_user.as_ref().unwrap_or(git)).with_settings(&["lfs.fetchexclude=*"]);
        let git = git.with_index(&index);
        git.text(&["read-tree", "--no-sparse-checkout", history.content.as_deref().unwrap_or("--empty")])?;
        let prefix = format!("--prefix={}/", into.display());
        git.bytes(&["checkout-index", "--force", "-z", "--stdin", &prefix], names).map(drop)
    }
}
