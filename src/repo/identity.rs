//! Which repository and commit this is, by what no file in it can change.

use std::path::Path;

use super::ci;
use super::error::RepoError;
use super::repository::{Head, Repo};
use crate::text::re;

/// One name for all the ways to write a remote: `HOST/PATH` in lower case, with no credential, port or `.git`.
pub fn plain_name(remote: &str) -> String {
    let remote = remote.trim();
    let url = re!(r"^[A-Za-z][\w+.-]*://(?:[^/]*@)?([^/:]*)(?::\d*)?/([^?#]*)").captures(remote);
    let parts = url.or_else(|| re!(r"^(?:[^/]*@)?([^/:]+):/?(.*)$").captures(remote));
    let name = parts.map_or(remote.to_owned(), |parts| format!("{}/{}", &parts[1], &parts[2]));
    name.to_lowercase().trim_end_matches('/').trim_end_matches(".git").to_owned()
}

impl Repo {
    /// As CI names it, else as its remote `origin` does, or its only remote.
    pub fn name(&self) -> Result<Option<String>, RepoError> {
        self.name.get_or_init(|| self.find_name()).clone()
    }

    fn find_name(&self) -> Result<Option<String>, RepoError> {
        if let Some(url) = self.job().map(|job| job.repository) {
            return Ok(Some(plain_name(&url)));
        }
        let Some(git) = &self.git else { return Ok(None) };
        let listed = git.ask(&["config", "--get-regexp", r"^remote\..*\.url$"])?.unwrap_or_default();
        let remotes: Vec<(&str, &str)> = listed.lines().filter_map(|line| line.split_once(' ')).collect();
        let origin = remotes.iter().find(|(key, _)| *key == "remote.origin.url");
        let only = remotes.first().filter(|_| remotes.len() == 1);
        Ok(origin.or(only).map(|(_, url)| plain_name(url)))
    }

    /// The job of CI, unless it is another repository's and has only cloned this one.
    fn job(&self) -> Option<ci::Job> {
        let is_here =
            |folder: &String| Path::new(folder).canonicalize().is_ok_and(|folder| folder == self.home);
        ci::job().filter(|job| job.checkout.as_ref().is_none_or(is_here))
    }

    /// `None` before the first commit.
    pub fn head(&self) -> Result<Option<Head>, RepoError> {
        self.head.get_or_init(|| self.find_head()).clone()
    }

    fn find_head(&self) -> Result<Option<Head>, RepoError> {
        let Some(git) = &self.git else { return Ok(None) };
        let said = match git.text(&["rev-parse", "HEAD", "HEAD^{tree}", "--symbolic-full-name", "HEAD", "--"])
        {
            Ok(said) => said,
            Err(_) if git.commit("HEAD")?.is_none() => return Ok(None),
            Err(error) => return Err(error),
        };
        let mut lines = said.lines();
        let commit = lines.next().unwrap_or_default().to_owned();
        let tree = lines.next().unwrap_or_default().to_owned();
        let checked_out = lines.next().and_then(|name| name.strip_prefix("refs/heads/")).map(str::to_owned);
        Ok(Some(Head { commit, tree, branch: checked_out.or_else(|| self.job().and_then(|_| ci::branch())) }))
    }
}
