//! Commits in the user's name, with their own settings, ignore files and hooks.

use std::collections::BTreeSet;
use std::path::PathBuf;

use super::error::RepoError;
use super::git::Git;
use super::globs::Globs;
use super::kinds::Paths;
use super::paths::{self, is_gates_own};
use super::repository::Repo;
use crate::record::store;
use crate::text::some_of;

/// Why commits could not hold the working tree as gate sees it.
#[derive(Debug, thiserror::Error)]
pub enum Obstacle {
    #[error("new files may hold credentials: {}", some_of(.0))]
    Private(Vec<String>),
    #[error("a submodule has changes that are not committed: {}", some_of(.0))]
    InSubmodule(Vec<String>),
    #[error("a repository within this one would be left out: {}", some_of(.0))]
    Nested(Vec<String>),
    #[error("the run judged files that your global ignore list would leave out: {}", some_of(.0))]
    IgnoredByUser(Vec<String>),
    #[error("the run judged edits that git is told not to see: {}", some_of(.0))]
    Hidden(Vec<String>),
}

/// The branch and the index at one moment.
pub struct Checkpoint {
    head: Option<String>,
    index_file: PathBuf,
    index: Option<Vec<u8>>,
}

pub struct Committer<'a> {
    repo: &'a Repo,
    git: Git,
    pub branch: String,
}

impl<'a> Committer<'a> {
    pub fn new(repo: &'a Repo) -> Result<Self, RepoError> {
        let refuse = |why: &str| RepoError::Files(why.to_owned());
        let git = repo.git.as_ref().ok_or_else(|| refuse("this is not a git repository"))?.as_user();
        let branch = git
            .ask(&["symbolic-ref", "--quiet", "--short", "HEAD"])?
            .ok_or_else(|| refuse("HEAD is on no branch"))?;
        for head in ["MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD"] {
            if git.commit(head)?.is_some() {
                return Err(refuse("a merge, cherry-pick or revert is under way; finish it first"));
            }
        }
        Ok(Self { repo, git, branch })
    }

    /// The paths that differ from HEAD in the index or the working tree.
    pub fn uncommitted(&self) -> Result<Vec<String>, RepoError> {
        let entries = self.git.fields(&[
            "status",
            "--porcelain=v1",
            "-z",
            "--untracked-files=all",
            "--no-renames",
            "--no-branch",
            "--ignore-submodules=none",
        ])?;
        let paths: BTreeSet<&str> =
            entries.iter().filter_map(|entry| entry.get(3..)).filter(|path| !is_gates_own(path)).collect();
        Ok(paths.into_iter().map(str::to_owned).collect())
    }

    /// Whether the path is part of the tree that a run judges. One that is gone or ignored is not.
    fn is_in_tree(&self, path: &String) -> Result<bool, RepoError> {
        Ok(self.repo.files()?.binary_search(path).is_ok() || self.repo.status()?.submodules.contains(path))
    }

    fn new_private_files(&self, private: &[String]) -> Result<Vec<String>, RepoError> {
        let private = Globs::new(private).map_err(RepoError::Glob)?;
        let committed: BTreeSet<String> = match self.git.commit("HEAD")? {
            Some(head) => {
                self.git.fields(&["ls-tree", "-r", "-z", "--name-only", &head])?.into_iter().collect()
            }
            None => BTreeSet::new(),
        };
        let mut found = Vec::new();
        for file in self.uncommitted()? {
            if private.matches(&file.to_lowercase())
                && !committed.contains(&file)
                && self.is_in_tree(&file)?
            {
                found.push(file);
            }
        }
        Ok(found)
    }

    pub fn obstacle(&self, kinds: &Paths) -> Result<Option<Obstacle>, RepoError> {
        let (status, seen) = (self.repo.status()?, self.uncommitted()?);
        let reports = Globs::new(&kinds.reports).map_err(RepoError::Glob)?;
        let unseen =
            status.uncommitted().filter(|file| seen.binary_search(file).is_err() && !reports.matches(file));
        let in_submodule =
            |file: &String| status.submodules.iter().any(|folder| paths::within(folder, file).is_some());
        let (inner, outer): (Vec<_>, Vec<_>) = unseen.cloned().partition(in_submodule);
        let (ignored, hidden): (Vec<_>, Vec<_>) =
            outer.into_iter().partition(|file| status.untracked.contains(file));
        let nested = seen.iter().filter(|path| path.ends_with('/')).cloned().collect();
        let unless_empty = |files: Vec<String>| Some(files).filter(|files| !files.is_empty());
        Ok(unless_empty(self.new_private_files(&kinds.private)?)
            .map(Obstacle::Private)
            .or(unless_empty(inner).map(Obstacle::InSubmodule))
            .or(unless_empty(nested).map(Obstacle::Nested))
            .or(unless_empty(ignored).map(Obstacle::IgnoredByUser))
            .or(unless_empty(hidden).map(Obstacle::Hidden)))
    }

    pub fn checkpoint(&self) -> Result<Checkpoint, RepoError> {
        let index_file = self.git.top().join(self.git.text(&["rev-parse", "--git-path", "index"])?);
        let index = index_file.exists().then(|| std::fs::read(&index_file)).transpose();
        let index = index.map_err(|error| RepoError::Files(format!("cannot read git's index: {error}")))?;
        Ok(Checkpoint { head: self.git.commit("HEAD")?, index_file, index })
    }

    /// Takes back the commits since, and stages what was staged. The working tree stays as it is.
    pub fn go_back(&self, to: &Checkpoint) -> Result<(), RepoError> {
        let branch = format!("refs/heads/{}", self.branch);
        match &to.head {
            Some(head) => self.git.text(&["update-ref", "-m", "gate ship: taken back", &branch, head])?,
            None => self.git.text(&["update-ref", "-d", &branch])?,
        };
        let restored = match &to.index {
            Some(index) => store::write_atomically(&to.index_file, |file| file.write_all(index)),
            None => std::fs::remove_file(&to.index_file),
        };
        restored.map_err(|error| RepoError::Files(format!("cannot put git's index back: {error}")))
    }

    /// Empties the index of changes, so that each commit holds only its own.
    pub fn unstage(&self) -> Result<(), RepoError> {
        // Which files belong to the tree depends on the index, so they are listed first.
        self.repo.status()?;
        self.repo.files()?;
        self.git.text(&["reset", "--quiet"]).map(drop)
    }

    /// Commits these paths as the tree has them. False if that changes nothing.
    pub fn commit(&self, message: &str, files: &[String]) -> Result<bool, RepoError> {
        let (mut present, mut gone) = (String::new(), String::new());
        for file in files {
            let list = if self.is_in_tree(file)? { &mut present } else { &mut gone };
            *list += &format!("{file}\0");
        }
        self.git.bytes(&["update-index", "--force-remove", "-z", "--stdin"], gone.as_bytes())?;
        self.git.bytes(&["update-index", "--add", "--replace", "-z", "--stdin"], present.as_bytes())?;
        if self
            .git
            .ask(&[
                "diff",
                "--cached",
                "--quiet",
                "--no-ext-diff",
                "--no-textconv",
                "--ignore-submodules=none",
            ])?
            .is_some()
        {
            return Ok(false);
        }
        self.git.text(&["commit", "--quiet", "--message", message]).map(|_| true)
    }
}
