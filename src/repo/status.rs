//! What the index and the working tree hold, submodules included.

use std::collections::BTreeSet;
use std::path::Path;

use super::error::RepoError;
use super::git::Git;
use super::paths::is_gates_own;

#[derive(Debug, Default)]
pub struct Status {
    pub tracked: Vec<String>,
    /// Where the index differs from HEAD.
    pub staged: BTreeSet<String>,
    /// Where the working tree differs from the index.
    pub unstaged: BTreeSet<String>,
    pub untracked: BTreeSet<String>,
    /// Tracked files that a sparse checkout leaves out.
    pub absent: BTreeSet<String>,
    pub submodules: BTreeSet<String>,
    /// Those that the index holds as links.
    pub(super) links: BTreeSet<String>,
    /// The ignored files, and the ignored folders with a `/` at their end.
    pub(super) ignored: Vec<String>,
}

impl Status {
    pub(super) fn read(git: &Git) -> Result<Self, RepoError> {
        let (index, report) = std::thread::scope(|threads| {
            let index = threads.spawn(|| git.fields(&["ls-files", "-z", "-v", "--stage"]));
            let form = ["status", "--porcelain=v1", "-z", "--no-renames", "--no-branch"];
            let extent = ["--untracked-files=all", "--ignored=matching", "--ignore-submodules=none"];
            let report = git.fields(&[&form[..], &extent].concat());
            (index.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)), report)
        });
        let mut status = Self::default();
        for entry in report? {
            let (Some(code), Some(path)) = (entry.get(..2), entry.get(3..)) else { continue };
            if code == "!!" {
                status.ignored.push(path.to_owned());
                continue;
            }
            // A folder here is a repository of its own that nobody added.
            if code == "??" && !path.ends_with('/') && !is_gates_own(path) {
                status.untracked.insert(path.to_owned());
            }
            if !code.starts_with([' ', '?']) {
                status.staged.insert(path.to_owned());
            }
            if !code.ends_with([' ', '?']) {
                status.unstaged.insert(path.to_owned());
            }
        }
        for entry in index? {
            let Some((facts, path)) = entry.split_once('\t') else { continue };
            let mut facts = facts.split(' ');
            let [Some(tag), Some(mode), Some(id)] = [(); 3].map(|()| facts.next()) else { continue };
            if mode == "160000" {
                status.add_submodule(git, path)?;
                continue;
            }
            // git is told not to look at these, so it would miss an edit.
            if matches!(tag, "h" | "S" | "s") {
                if !git.top().join(path).exists() {
                    let set = if tag == "h" { &mut status.unstaged } else { &mut status.absent };
                    set.insert(path.to_owned());
                } else if !git.is_workspace
                    && mode != "120000"
                    && git.text(&["hash-object", "--", path])? != id
                {
                    status.unstaged.insert(path.to_owned());
                }
            }
            status.links.extend((mode == "120000").then(|| path.to_owned()));
            status.tracked.push(path.to_owned());
        }
        Ok(status)
    }

    fn add_submodule(&mut self, git: &Git, folder: &str) -> Result<(), RepoError> {
        self.submodules.insert(folder.to_owned());
        let Some(inner) = git.inner(folder) else { return Ok(()) };
        let inner = Self::read(&inner)?;
        let outer = |path: String| format!("{folder}/{path}");
        self.tracked.extend(inner.tracked.into_iter().map(outer));
        // What is staged in a submodule is not part of the next commit out here.
        self.unstaged.extend(inner.staged.into_iter().chain(inner.unstaged).map(outer));
        self.untracked.extend(inner.untracked.into_iter().map(outer));
        self.links.extend(inner.links.into_iter().map(outer));
        self.ignored.extend(inner.ignored.into_iter().map(outer));
        self.absent.extend(inner.absent.into_iter().map(outer));
        self.submodules.extend(inner.submodules.into_iter().map(outer));
        Ok(())
    }

    pub(super) fn existing(&self, root: &Path) -> Vec<String> {
        let gone = |path: &String| {
            self.absent.contains(path)
                || self.unstaged.contains(path) && root.join(path).symlink_metadata().is_err()
        };
        self.tracked.iter().filter(|path| !gone(path)).chain(&self.untracked).cloned().collect()
    }

    /// Every path that differs from HEAD.
    pub fn uncommitted(&self) -> impl Iterator<Item = &String> {
        self.staged.iter().chain(&self.unstaged).chain(&self.untracked)
    }
}
