//! Facts about the repository: its files, what changed, and against what.

mod base;
mod change;
pub mod commit;
mod copy;
mod digest;
mod edits;
mod git;
pub mod globs;
pub mod imports;
mod kinds;
mod lines;
pub mod paths;
mod private;
mod push;
pub mod remote;
mod status;
pub mod worktrees;

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

pub use change::Change;
pub use copy::BaseCopy;
pub use digest::Survey;
pub use edits::Edit;
use git::Git;
pub use git::HOOK_VARIABLES;
pub use kinds::Paths;
pub use lines::ChangedLines;
pub use status::{Snapshot, Status};

use crate::record::store::OUT;

#[derive(Clone, Debug, thiserror::Error)]
pub enum RepoError {
    #[error("`git {0}` failed: {1}")]
    Git(String, String),
    #[error("the base `{0}` is not a commit in this repository")]
    UnknownBase(String),
    #[error("{0}")]
    Files(String),
}

/// Each fact is looked up on first use, so a pipeline that needs none never starts git.
#[derive(Debug)]
pub struct Repo {
    /// Git's top level, else the current folder.
    pub root: PathBuf,
    git: Option<Git>,
    status: OnceLock<Result<Status, RepoError>>,
    files: OnceLock<Result<Vec<String>, RepoError>>,
    digests: digest::Digests,
}

impl Repo {
    pub fn discover(folder: &Path) -> Result<Self, RepoError> {
        let git = Git::discover(folder)?;
        let bare = Self::without_git(git.as_ref().map_or(folder, Git::top));
        Ok(Self { git, ..bare })
    }

    pub fn without_git(root: &Path) -> Self {
        Self {
            root: root.to_owned(),
            git: None,
            status: OnceLock::new(),
            files: OnceLock::new(),
            digests: Default::default(),
        }
    }

    /// The state of the index and the working tree when it was first asked for.
    pub fn status(&self) -> Result<&Status, RepoError> {
        let read = || self.git.as_ref().map_or_else(|| Ok(Status::default()), Status::read);
        self.status.get_or_init(read).as_ref().map_err(Clone::clone)
    }

    /// Every file that exists and is not ignored, sorted.
    pub fn files(&self) -> Result<&[String], RepoError> {
        let list = || {
            let mut files = match self.status.get().filter(|_| self.git.is_some()) {
                Some(status) => status.as_ref().map_err(Clone::clone)?.existing(&self.root),
                None => self.survey()?.files().map(|(file, _)| file.to_owned()).collect(),
            };
            files.sort_unstable();
            files.dedup();
            Ok(files)
        };
        self.files.get_or_init(list).as_deref().map_err(Clone::clone)
    }

    /// Whether a tool may write to `path` without showing up in `git status`.
    pub fn ignores(&self, path: &str) -> Result<bool, RepoError> {
        self.git
            .as_ref()
            .map_or(Ok(true), |git| Ok(git.ask(&["check-ignore", "--quiet", "--", path])?.is_some()))
    }

    /// A glob for each of the paths that lies in the tree.
    pub fn globs_for<'a>(&self, given: impl IntoIterator<Item = &'a PathBuf>) -> Vec<String> {
        let whole = given
            .into_iter()
            .filter_map(|path| Some(paths::join("", std::path::absolute(path).ok()?.to_str()?)));
        whole
            .filter_map(|path| {
                Some(format!("/{}", globset::escape(paths::within(self.root.to_str()?, &path)?)))
            })
            .collect()
    }

    /// The files that git ignores, and the folders that hold nothing else.
    pub fn ignored(&self) -> Result<Vec<String>, RepoError> {
        self.git.as_ref().map_or(Ok(Vec::new()), |git| {
            git.fields(&["ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"])
        })
    }

    /// The tracked files as they are now, to tell later whether a run changed them.
    pub fn snapshot(&self) -> Result<Snapshot, RepoError> {
        Ok(Snapshot::of(&self.root, self.status()?))
    }

    /// The tracked files that differ from a snapshot.
    pub fn changed_since(&self, before: &Snapshot) -> Result<Vec<String>, RepoError> {
        let Some(git) = &self.git else { return Ok(Vec::new()) };
        Ok(before.differences(&self.root, self.status()?, &Status::read(git)?))
    }
}

fn is_gates_own(path: &str) -> bool {
    paths::within(OUT, path).is_some()
}

fn walk(root: &Path) -> Result<Vec<String>, RepoError> {
    let mut files = Vec::new();
    for entry in
        ignore::WalkBuilder::new(root).standard_filters(false).git_ignore(true).require_git(false).build()
    {
        let entry = entry.map_err(|error| RepoError::Files(format!("cannot list the files: {error}")))?;
        if let (Ok(path), false) = (entry.path().strip_prefix(root), entry.path().is_dir()) {
            files.push(path.to_string_lossy().into_owned());
        }
    }
    files.retain(|path| !is_gates_own(path) && !path.split('/').any(|part| part == ".git"));
    files.sort_unstable();
    Ok(files)
}
