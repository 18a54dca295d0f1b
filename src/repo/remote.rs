//! Files exactly as a commit holds them, here or in another repository.

use std::path::Path;

use tempfile::TempDir;

use super::error::RepoError;
use super::git::Git;
use super::repository::Repo;
use crate::os;

pub struct Entry {
    pub path: String,
    pub is_executable: bool,
    pub is_link: bool,
    pub content: Vec<u8>,
}

impl Entry {
    pub fn write_below(&self, folder: &Path) -> std::io::Result<()> {
        let path = folder.join(&self.path);
        std::fs::create_dir_all(path.parent().unwrap_or(folder))?;
        match self.is_link {
            true => os::link(&path, Path::new(&*String::from_utf8_lossy(&self.content))),
            false => std::fs::write(&path, &self.content)
                .and_then(|()| os::set_executable(&path, self.is_executable)),
        }
    }
}

fn entries(
    git: &Git,
    commit: &str,
    wanted: impl Fn(&str) -> bool,
    largest: u64,
) -> Result<Vec<Entry>, RepoError> {
    let listing = git.fields(&["ls-tree", "-r", "-z", "--long", "--full-tree", commit])?;
    let listed: Vec<(&str, &str)> = listing
        .iter()
        .filter_map(|entry| entry.split_once('\t'))
        .filter(|(facts, path)| facts.contains(" blob ") && wanted(path))
        .collect();
    if listed.iter().filter_map(|(facts, _)| facts.rsplit(' ').next()?.parse::<u64>().ok()).sum::<u64>()
        > largest
    {
        return Err(RepoError::Files(format!("it is over the limit of {} MiB", largest / crate::text::MIB)));
    }
    let contents =
        git.blobs(commit, &listed.iter().map(|(_, path)| (*path).to_owned()).collect::<Vec<_>>())?;
    let entry = |((facts, path), content): (&(&str, &str), Option<Vec<u8>>)| Entry {
        path: (*path).to_owned(),
        is_executable: facts.starts_with("100755"),
        is_link: facts.starts_with("120000"),
        content: content.unwrap_or_default(),
    };
    Ok(listed.iter().zip(contents).map(entry).collect())
}

fn scratch() -> Result<TempDir, RepoError> {
    tempfile::Builder::new()
        .prefix("gate-")
        .tempdir()
        .map_err(|error| RepoError::Files(format!("cannot make a folder: {error}")))
}

pub struct Commit {
    pub id: String,
    /// In seconds since 1970.
    pub time: String,
}

/// The commit that `rev` names there, and its files. git brings the user's own credentials.
pub fn fetch(url: &str, rev: &str, largest: u64) -> Result<(Commit, Vec<Entry>), RepoError> {
    let folder = scratch()?;
    let git = Git::at(folder.path()).as_user();
    git.text(&["init", "--quiet", "--template="])?;
    // Not every server hands out a commit by its id, and none by a short one.
    let commit = match git.text(&["fetch", "--quiet", "--depth=1", "--no-tags", "--", url, rev]) {
        Ok(_) => git.commit("FETCH_HEAD")?,
        Err(_) if crate::text::re!("^[0-9a-f]{4,}$").is_match(rev) => git
            .text(&["fetch", "--quiet", "--", url, "+refs/*:refs/theirs/*"])
            .and_then(|_| git.commit(rev))?,
        Err(error) => return Err(error),
    };
    let commit = commit.ok_or_else(|| RepoError::Files(format!("it has no commit `{rev}`")))?;
    let time = git.text(&["log", "-1", "--no-show-signature", "--format=%ct", &commit])?;
    Ok((Commit { id: commit.clone(), time }, entries(&git, &commit, |_| true, largest)?))
}

/// Each tag there, with its commit.
pub fn tags(url: &str) -> Result<Vec<(String, String)>, RepoError> {
    let folder = scratch()?;
    let listing = Git::at(folder.path()).as_user().text(&["ls-remote", "--tags", "--", url])?;
    // An annotated tag is listed a second time, with `^{}` and its commit.
    let tag = |line: &str| {
        let (id, name) = line.split_once("\trefs/tags/")?;
        Some((name.trim_end_matches("^{}").to_owned(), id.to_owned()))
    };
    Ok(listing.lines().filter_map(tag).collect())
}

impl Repo {
    /// A throwaway folder with some files of a commit.
    pub fn export(&self, name: &str, wanted: impl Fn(&str) -> bool) -> Result<TempDir, RepoError> {
        let unknown = || RepoError::Files(format!("`{name}` is not a commit in this repository"));
        let (git, folder) = (self.git.as_ref().ok_or_else(unknown)?, scratch()?);
        for entry in entries(git, &git.commit(name)?.ok_or_else(unknown)?, wanted, 1024 * crate::text::MIB)? {
            entry
                .write_below(folder.path())
                .map_err(|error| RepoError::Files(format!("cannot copy {}: {error}", entry.path)))?;
        }
        Ok(folder)
    }
}
