//! Whether the working tree is what a push sends.

use super::error::RepoError;
use super::repository::Repo;

impl Repo {
    /// Why a run on the working tree would not judge a push of these commits, if it would not.
    pub fn unlike_push(&self, pushed: &[&str]) -> Result<Option<String>, RepoError> {
        let Some(git) = &self.git else { return Ok(None) };
        let (head, mut commits) = (git.commit("HEAD")?, Vec::new());
        for name in pushed {
            commits.extend(git.commit(name)?);
        }
        let has_head = head.is_some_and(|head| commits.contains(&head));
        for commit in &commits {
            let known = ["rev-list", "-1", commit, "--not", "--remotes", "HEAD", "--"];
            let known = if has_head { &known[..] } else { &known[..5] };
            if !git.text(known)?.trim().is_empty() {
                return Ok(Some(format!("{commit:.12} is not checked out; check it out, and push again")));
            }
        }
        let status = self.status()?;
        let edited: Vec<_> =
            status.staged.union(&status.unstaged).filter(|_| has_head).map(String::as_str).collect();
        Ok((!edited.is_empty()).then(|| {
            format!("the edits to {} are not part of it; commit or stash them", crate::text::some_of(&edited))
        }))
    }
}
