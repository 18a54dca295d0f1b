//! The names of branches, such as the current and the default one.

use super::error::RepoError;
use super::git::Git;
use super::repository::Repo;
use super::{base, ci};
use crate::text::re;

/// Where CI services name the branch of a change that they check out as a detached HEAD.
const BRANCH_VARIABLES: &[&str] = &[
    "GITHUB_HEAD_REF",
    "CI_MERGE_REQUEST_SOURCE_BRANCH_NAME",
    "BUILDKITE_BRANCH",
    "CIRCLE_BRANCH",
    "CHANGE_BRANCH",
    "BRANCH_NAME",
];

impl Repo {
    /// The branch of the user's working tree, even where a copy of it is judged. Empty if there is none.
    pub fn branch(&self) -> Result<String, RepoError> {
        if let Some(git) = self.git_of_home()
            && let Some(name) = git.ask(&["symbolic-ref", "--quiet", "HEAD"])?
        {
            return Ok(name.trim_start_matches("refs/heads/").to_owned());
        }
        let mut named =
            BRANCH_VARIABLES.iter().filter_map(|name| std::env::var(name).ok()).chain(ci::branch());
        // What still starts with `refs/` is a tag or a pull request.
        Ok(named.find(|name| !name.is_empty() && !name.starts_with("refs/")).unwrap_or_default())
    }

    /// As CI or a remote names it. Otherwise `main`, or `master` where only that exists.
    pub fn default_branch(&self) -> Result<String, RepoError> {
        if let Some(name) = ci::default_branch() {
            return Ok(name);
        }
        let Some(git) = self.git_of_home() else { return Ok("main".to_owned()) };
        if let Some((_, name)) = base::remote_defaults(&git)?.first().and_then(|name| name.split_once('/')) {
            return Ok(name.to_owned());
        }
        for name in ["main", "master"] {
            let (local, remote) = (format!("refs/heads/{name}"), format!("refs/remotes/*/{name}"));
            if !git.text(&["for-each-ref", "--count=1", &local, &remote])?.is_empty() {
                return Ok(name.to_owned());
            }
        }
        Ok("main".to_owned())
    }

    /// The branch that a name such as `origin/develop` or `@{u}` stands for, without its remote.
    pub fn branch_named(&self, name: &str) -> Result<Option<String>, RepoError> {
        let Some(git) = self.git_of_home() else { return Ok(None) };
        let full =
            git.ask(&["rev-parse", "--quiet", "--verify", "--symbolic-full-name", "--end-of-options", name])?;
        Ok(full
            .and_then(|full| Some(re!("^refs/(?:heads|remotes/[^/]+)/(.+)$").captures(&full)?[1].to_owned())))
    }

    fn git_of_home(&self) -> Option<Git> {
        self.git.as_ref().map(|_| Git::at(&self.home))
    }
}
