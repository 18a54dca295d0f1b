//! What git's hooks need to know of the repository.

use std::path::PathBuf;

use super::error::RepoError;
use super::git::Git;
use super::repository::Repo;

impl Repo {
    fn users_git(&self) -> Result<Git, RepoError> {
        self.git
            .as_ref()
            .map(Git::as_user)
            .ok_or_else(|| RepoError::Files("this is not a git repository".into()))
    }

    pub fn has_git(&self) -> bool {
        self.git.is_some()
    }

    /// Where git looks for hooks, by the user's own settings.
    pub fn hooks_folder(&self) -> Result<PathBuf, RepoError> {
        Ok(self.root.join(self.users_git()?.text(&["rev-parse", "--git-path", "hooks"])?))
    }

    /// Where git looks for hooks if no setting names a folder.
    pub fn own_hooks_folder(&self) -> Result<PathBuf, RepoError> {
        Ok(self.root.join(self.users_git()?.text(&["rev-parse", "--git-common-dir"])?).join("hooks"))
    }

    /// Whether the repository's own settings say where its hooks are.
    pub fn names_hooks_folder(&self) -> Result<bool, RepoError> {
        Ok(self.own_setting("core.hooksPath")?.is_some())
    }

    /// Whether a setting that holds for every repository names one folder for all their hooks.
    pub fn shares_hooks_folder(&self) -> Result<bool, RepoError> {
        let setting =
            self.users_git()?.ask(&["config", "--show-scope", "--type=path", "--get", "core.hooksPath"])?;
        let Some((scope, folder)) = setting.as_ref().and_then(|setting| setting.split_once('\t')) else {
            return Ok(false);
        };
        Ok(!["local", "worktree"].contains(&scope) && (folder.starts_with('/') || folder.starts_with("..")))
    }

    /// In `.git/config`.
    pub fn own_setting(&self, name: &str) -> Result<Option<String>, RepoError> {
        self.users_git()?.ask(&["config", "--local", "--get", name])
    }

    /// `None` removes it.
    pub fn set_own_setting(&self, name: &str, value: Option<&str>) -> Result<(), RepoError> {
        let change = value.map_or(["--unset", name], |value| [name, value]);
        self.users_git()?.text(&[["config", "--local"], change].concat()).map(drop)
    }

    /// Whether a push of this commit sends nothing new.
    pub fn is_on_a_remote(&self, commit: &str) -> Result<bool, RepoError> {
        Ok(self.users_git()?.text(&["rev-list", "-1", commit, "--not", "--remotes", "--"])?.is_empty())
    }
}
