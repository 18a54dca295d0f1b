//! Throwaway worktrees that mirror the working tree, and the clearing of those that a killed run left.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use super::error::RepoError;
use super::git::Git;
use super::repository::Repo;
use crate::os;
use crate::record::store;

/// Holds a note for each set of worktrees, which names its folder and is locked while it is in use.
const NOTES: &str = ".gate/out/worktrees";
const PREFIX: &str = "gate-worktrees-";
/// Set for each command that runs in a worktree, so that what it leaves running can be found.
pub const MARK: &str = "GATE_WORKTREES";

/// They are removed when this is dropped, unless they are kept.
pub struct Worktrees {
    git: Git,
    pub folder: PathBuf,
    note: PathBuf,
    _in_use: File,
    kept: bool,
}

fn fault(error: io::Error) -> RepoError {
    RepoError::Files(format!("cannot make a worktree: {error}"))
}

fn remove(git: &Git, folder: &Path) {
    os::kill_marked(&format!("{MARK}={}", folder.display()));
    let listed = git.fields(&["worktree", "list", "--porcelain", "-z"]).unwrap_or_default();
    // Each is named, since `prune` would also drop the user's own that are on a drive not mounted.
    for path in listed
        .iter()
        .filter_map(|field| field.strip_prefix("worktree "))
        .filter(|path| Path::new(path).starts_with(folder))
    {
        fs::remove_dir_all(path).ok();
        git.text(&["worktree", "remove", "--force", "--force", path]).ok();
    }
    fs::remove_dir_all(folder).ok();
}

fn copy(from: &Path, to: &Path) -> io::Result<()> {
    to.parent().map_or(Ok(()), fs::create_dir_all)?;
    if from.is_symlink() { os::link(to, &from.read_link()?) } else { fs::copy(from, to).map(drop) }
}

impl Repo {
    pub fn worktrees(&self) -> Result<Worktrees, RepoError> {
        let git = self
            .git
            .as_ref()
            .ok_or_else(|| RepoError::Files("this is not a git repository".into()))?
            .without_index();
        // Outside the repository, where no tool that is running there walks into them.
        let folder = tempfile::Builder::new()
            .prefix(PREFIX)
            .tempdir()
            .and_then(|folder| folder.keep().canonicalize())
            .map_err(fault)?;
        let note = self.root.join(NOTES).join(folder.file_name().unwrap_or_default());
        let in_use = store::prepare(&self.root)
            .and_then(|_| fs::create_dir_all(self.root.join(NOTES)))
            .and_then(|()| File::create(&note))
            .map_err(fault)?;
        in_use.try_lock().ok();
        fs::write(&note, folder.to_string_lossy().as_bytes()).map_err(fault)?;
        Ok(Worktrees { git, folder, note, _in_use: in_use, kept: false })
    }

    pub fn clear_abandoned_worktrees(&self) {
        for note in fs::read_dir(self.root.join(NOTES)).into_iter().flatten().flatten() {
            let folder = PathBuf::from(fs::read_to_string(note.path()).unwrap_or_default());
            let is_ours = folder.file_name() == Some(&note.file_name())
                && note.file_name().to_string_lossy().starts_with(PREFIX);
            if let Some(git) = self
                .git
                .as_ref()
                .filter(|_| is_ours && File::open(note.path()).is_ok_and(|note| note.try_lock().is_ok()))
            {
                remove(&git.without_index(), &folder);
                fs::remove_file(note.path()).ok();
            }
        }
    }

    /// A line for each branch, tag, stash and worktree but gate's own, and for HEAD.
    pub fn references(&self) -> Result<Vec<String>, RepoError> {
        let Some(git) = &self.git else { return Ok(Vec::new()) };
        let refs = git.text(&[
            "for-each-ref",
            "--format=%(refname) at %(objectname:short)",
            "refs/heads",
            "refs/tags",
        ])?;
        let worktrees = git.text(&["worktree", "list", "--porcelain"])?;
        let worktrees = worktrees
            .split("\n\n")
            .filter(|entry| !entry.contains(PREFIX))
            .map(|entry| entry.replace('\n', ", "));
        Ok(refs
            .lines()
            .chain(git.text(&["stash", "list", "--format=stash %H"])?.lines())
            .map(str::to_owned)
            .chain(worktrees)
            .collect())
    }
}

impl Worktrees {
    /// A detached worktree with these files as they are now, and the `installed` folders.
    pub fn add(&self, name: &str, files: &[String], installed: &[String]) -> Result<PathBuf, RepoError> {
        let (root, tree) = (self.git.top(), self.folder.join(name).join("tree"));
        let quiet = format!("core.hooksPath={}", os::NULL_FILE);
        self.git.text(&[
            "-c",
            &quiet,
            "worktree",
            "add",
            "--quiet",
            "--detach",
            "--no-checkout",
            &tree.to_string_lossy(),
            "HEAD",
        ])?;
        Git::at(&tree).text(&["-c", &quiet, "read-tree", "HEAD"])?;
        files.iter().try_for_each(|file| copy(&root.join(file), &tree.join(file))).map_err(fault)?;
        for folder in
            installed.iter().filter(|folder| root.join(folder).is_dir() && !tree.join(folder).exists())
        {
            relink(&root.canonicalize().map_err(fault)?, &tree, Path::new(folder), installed)
                .map_err(fault)?;
        }
        Ok(tree)
    }

    /// Where a worktree's HEAD is.
    pub fn head_of(tree: &Path) -> Result<String, RepoError> {
        Git::at(tree).text(&["rev-parse", "HEAD", "--symbolic-full-name", "HEAD"])
    }

    pub fn keep(&mut self) {
        self.kept = true;
    }
}

/// Links each package of a folder. One that is itself part of the repository, as in a workspace, must lead to the copy.
fn relink(root: &Path, tree: &Path, folder: &Path, installed: &[String]) -> io::Result<()> {
    fs::create_dir_all(tree.join(folder))?;
    for entry in fs::read_dir(root.join(folder))?.flatten() {
        let (name, path) = (entry.file_name().to_string_lossy().into_owned(), folder.join(entry.file_name()));
        let real = entry.path().canonicalize().unwrap_or(entry.path());
        match real
            .strip_prefix(root)
            .ok()
            .filter(|inner| installed.iter().all(|folder| !inner.starts_with(folder)))
        {
            // A tool's cache could hold the unmutated code.
            _ if [".cache", ".vite", ".vite-temp", ".vitest"].contains(&name.as_str()) => {}
            Some(inner) => os::link(&tree.join(path), &tree.join(inner))?,
            None if name.starts_with('@') && real.is_dir() => relink(root, tree, &path, installed)?,
            None => os::link(&tree.join(path), &real)?,
        }
    }
    Ok(())
}

impl Drop for Worktrees {
    fn drop(&mut self) {
        match self.kept {
            true => os::kill_marked(&format!("{MARK}={}", self.folder.display())),
            false => remove(&self.git, &self.folder),
        }
        fs::remove_file(&self.note).ok();
    }
}
