//! The change under judgement: its base and the paths that differ from it.

use std::collections::BTreeSet;

use super::base::{self, Base};
use super::ci;
use super::error::RepoError;
use super::git::Git;
use super::paths;
use super::repository::Repo;

#[derive(Clone, Debug, Default)]
pub struct Change {
    /// The base as the user or CI named it.
    pub base: Option<String>,
    /// The commit that the change starts from.
    pub commit: Option<String>,
    /// Sorted, with both sides of a move. With no base, what is uncommitted.
    pub files: Vec<String>,
    /// Why there is no base.
    pub no_base: Option<String>,
    /// CI is judging a commit that the base already holds, so whatever differs is the job's own doing.
    pub is_merged: bool,
}

impl Change {
    pub fn touches(&self, path: &str) -> bool {
        paths::has(&self.files, path)
    }
}

impl Repo {
    /// All that differs from the merge base, or with `staged`, what the next commit would change.
    pub fn change(&self, asked: Option<&str>, staged: bool) -> Result<Change, RepoError> {
        let without_base = |why: String, files: BTreeSet<String>| match asked {
            Some(name) => Err(RepoError::UnknownBase(name.to_owned())),
            None => {
                Ok(Change { files: files.into_iter().collect(), no_base: Some(why), ..Change::default() })
            }
        };
        let Some(git) = &self.git else {
            return without_base("this is not a git repository".into(), BTreeSet::new());
        };
        let status = self.status()?;
        let mut files: BTreeSet<String> =
            if staged { status.staged.clone() } else { status.uncommitted().cloned().collect() };
        let Some(head) = self.head()?.map(|head| head.commit) else {
            return without_base("there is no commit yet".into(), files);
        };
        let base = match staged {
            true => {
                asked.map(|name| base::find(git, Some(name))).transpose()?;
                Base::Found { name: "HEAD".into(), commit: head.clone() }
            }
            false => base::find(git, asked)?,
        };
        let (base, commit, no_base) = match base {
            Base::Found { name, commit } => (Some(name), Some(commit), None),
            Base::Missing(why) => (None, None, Some(why)),
        };
        let from = commit.as_deref().unwrap_or(&head);
        if from != head {
            files.extend(between(git, from)?);
        }
        for folder in status.submodules.iter().filter(|folder| files.contains(*folder)).collect::<Vec<_>>() {
            files.extend(self.within_submodule(git, folder, from)?);
        }
        let is_merged = !staged && commit.as_ref() == Some(&head) && ci::is_running();
        Ok(Change { base, commit, files: files.into_iter().collect(), no_base, is_merged })
    }

    pub fn is_default_branch_in_ci(&self) -> Result<bool, RepoError> {
        self.git.as_ref().map_or(Ok(false), base::is_default_branch_in_ci)
    }

    /// What a submodule's commits changed since `from`. Where that cannot be told, all its files.
    fn within_submodule(&self, git: &Git, folder: &str, from: &str) -> Result<Vec<String>, RepoError> {
        let pinned = git.ask(&["rev-parse", "--verify", "--quiet", &format!("{from}:{folder}")])?;
        if let (Some(inner), Some(pinned)) = (git.inner(folder), pinned)
            && inner.commit(&pinned)?.is_some()
        {
            return Ok(between(&inner, &pinned)?.iter().map(|path| paths::join(folder, path)).collect());
        }
        Ok(paths::below(self.files()?, folder).to_vec())
    }
}

fn between(git: &Git, from: &str) -> Result<Vec<String>, RepoError> {
    git.fields(&[
        "diff-tree",
        "-r",
        "-z",
        "--name-only",
        "--no-renames",
        "--ignore-submodules=none",
        from,
        "HEAD",
        "--",
    ])
}
