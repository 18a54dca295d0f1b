//! A throwaway copy of the tree as it was at the base, for asking a tool what it found there.

use std::path::PathBuf;

use tempfile::TempDir;

use super::error::RepoError;
use super::repository::Repo;
use crate::os;

/// It lies outside the repository, where no tool that is running there walks into it.
#[derive(Debug)]
pub struct BaseCopy {
    pub root: PathBuf,
    _folder: TempDir,
}

impl Repo {
    /// Exports `commit`, and links the `installed` folders, which git does not hold, into it.
    pub fn copy_of(&self, commit: &str, installed: &[String]) -> Result<BaseCopy, RepoError> {
        let fault = |error: std::io::Error| RepoError::Files(format!("cannot copy the base: {error}"));
        let git = self.git.as_ref().ok_or_else(|| RepoError::Files("this is not a git repository".into()))?;
        let folder = tempfile::Builder::new().prefix("gate-base-").tempdir().map_err(fault)?;
        let root = folder.path().canonicalize().map_err(fault)?.join("tree");
        std::fs::create_dir(&root).map_err(fault)?;
        let git = git.with_index(&folder.path().join("index"));
        git.text(&["read-tree", "--no-sparse-checkout", commit])?;
        git.text(&["checkout-index", "--all", &format!("--prefix={}/", root.display())])?;
        for path in installed.iter().filter(|path| self.root.join(path).exists()) {
            // This fails where the base has the folder itself, or lacks the project: both are fine.
            os::link(&root.join(path), &self.root.join(path)).ok();
        }
        Ok(BaseCopy { root, _folder: folder })
    }
}
