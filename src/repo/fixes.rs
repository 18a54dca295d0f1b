//! Takes fixes from a workspace to the working tree and the index.
//!
//! Each file is replaced in one step, with all that it held, and staged only afterwards. So gate may be killed at any moment.

use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::io;
use std::path::Path;

use super::files::{read, write};
use crate::record::store;
use crate::repo::error::RepoError;
use crate::repo::git::Git;
use crate::repo::repository::Repo;

/// How many files one call to git stages.
const BATCH: usize = 200;

/// A file's content before and after the fixes.
#[derive(Default)]
pub struct Fix {
    pub before: Vec<u8>,
    pub after: Vec<u8>,
    /// Those that changed it.
    pub steps: Vec<String>,
}

/// Why a file did not get its fix.
#[derive(Debug, thiserror::Error)]
pub enum LeftAlone {
    #[error("the fix touches lines that have other edits in the working tree")]
    Overlaps,
    #[error("it is no longer a file in the working tree")]
    Gone,
    #[error("it was staged anew meanwhile")]
    Restaged,
    #[error("it cannot be written: {0}")]
    Unwritable(#[from] io::Error),
}

pub type Applied<'a> = BTreeMap<&'a str, Result<(), LeftAlone>>;

/// The working tree's content with the fix, and with its own edits.
fn merged(working: &[u8], fix: &Fix) -> Result<Vec<u8>, LeftAlone> {
    if working == fix.before {
        return Ok(fix.after.clone());
    }
    let scratch = tempfile::tempdir()?;
    for (name, content) in [("working", working), ("before", &fix.before), ("after", &fix.after)] {
        fs::write(scratch.path().join(name), content)?;
    }
    let merge = ["merge-file", "--stdout", "--quiet", "working", "before", "after"];
    Git::at(scratch.path()).bytes(&merge, &[]).map_err(|_| LeftAlone::Overlaps)
}

fn fix_file(root: &Path, file: &str, fix: &Fix) -> Result<(), LeftAlone> {
    let working = read(root, file).ok_or(LeftAlone::Gone)?;
    let content = merged(&working, fix)?;
    Ok(store::write_atomically(&root.join(file), |out| {
        out.write_all(&content)?;
        let is_unchanged = read(root, file).as_ref() == Some(&working);
        if is_unchanged { Ok(()) } else { Err(io::Error::other("it was saved meanwhile")) }
    })?)
}

pub fn into_working_tree<'a>(home: &Repo, fixes: &'a BTreeMap<String, Fix>) -> Applied<'a> {
    fixes.iter().map(|(file, fix)| (file.as_str(), fix_file(&home.root, file, fix))).collect()
}

/// `MODE,ID` for each path of an index.
fn entries(git: &Git) -> Result<HashMap<String, String>, RepoError> {
    let entry = |line: &String| {
        let (facts, path) = line.split_once('\t')?;
        Some((path.to_owned(), facts.strip_suffix(" 0")?.replace(' ', ",")))
    };
    Ok(git.fields(&["ls-files", "-z", "--stage"])?.iter().filter_map(entry).collect())
}

/// The entries that `git add` would make of the fixed files, with the user's line endings and filters.
fn entries_after(
    git: &Git,
    workspace: &Path,
    before: &HashMap<String, String>,
    fixes: &BTreeMap<String, Fix>,
) -> Result<HashMap<String, String>, RepoError> {
    let fault = |error: io::Error| RepoError::Files(format!("cannot stage the fixes: {error}"));
    let (mut listing, mut names) = (String::new(), String::new());
    for (file, fix) in fixes {
        let Some(entry) = before.get(file) else { continue };
        write(workspace, file, &fix.after).map_err(fault)?;
        listing += &format!("{}\t{file}\0", entry.replace(',', " "));
        names += &format!("{file}\0");
    }
    let scratch = tempfile::tempdir().map_err(fault)?;
    let git_folder = git.text(&["rev-parse", "--absolute-git-dir"])?;
    let git = Git::of_workspace(Path::new(&git_folder), workspace).with_index(&scratch.path().join("index"));
    let git = git.without_hooks().with_settings(&["core.splitIndex=false", "core.sparseCheckout=false"]);
    git.bytes(&["update-index", "-z", "--index-info"], listing.as_bytes())?;
    git.bytes(&["update-index", "-z", "--stdin"], names.as_bytes())?;
    entries(&git)
}

/// `workspace` holds the index as it was when the fixes began.
pub fn into_index<'a>(
    home: &Repo,
    workspace: &Repo,
    fixes: &'a BTreeMap<String, Fix>,
) -> Result<Applied<'a>, RepoError> {
    let Some(git) = home.git.as_ref().filter(|_| !fixes.is_empty()) else {
        return Ok(into_working_tree(home, fixes));
    };
    let before = workspace.git.as_ref().map(entries).transpose()?.unwrap_or_default();
    let after = entries_after(git, &workspace.root, &before, fixes)?;
    let now = entries(git)?;

    let (mut applied, mut staging) = (Applied::new(), Vec::new());
    for (file, fix) in fixes {
        let result = match after.get(file).filter(|_| now.get(file) == before.get(file)) {
            Some(entry) => fix_file(&home.root, file, fix).map(|()| staging.push(format!("{entry},{file}"))),
            None => Err(LeftAlone::Restaged),
        };
        applied.insert(file, result);
    }
    for index in git.indexes_of_commit() {
        for batch in staging.chunks(BATCH) {
            let arguments = batch.iter().flat_map(|entry| ["--cacheinfo", entry]);
            index.text(&["update-index", "--add"].into_iter().chain(arguments).collect::<Vec<_>>())?;
        }
    }
    Ok(applied)
}
