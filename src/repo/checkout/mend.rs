//! Takes fixes from the checkout to the working tree and the index.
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
pub struct Mend {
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
fn merged(working: &[u8], mend: &Mend) -> Result<Vec<u8>, LeftAlone> {
    if working == mend.before {
        return Ok(mend.after.clone());
    }
    let scratch = tempfile::tempdir()?;
    for (name, content) in [("working", working), ("before", &mend.before), ("after", &mend.after)] {
        fs::write(scratch.path().join(name), content)?;
    }
    let merge = ["merge-file", "--stdout", "--quiet", "working", "before", "after"];
    Git::at(scratch.path()).bytes(&merge, &[]).map_err(|_| LeftAlone::Overlaps)
}

fn mend_file(root: &Path, file: &str, mend: &Mend) -> Result<(), LeftAlone> {
    let working = read(root, file).ok_or(LeftAlone::Gone)?;
    let content = merged(&working, mend)?;
    Ok(store::write_atomically(&root.join(file), |out| {
        out.write_all(&content)?;
        let is_unchanged = read(root, file).as_ref() == Some(&working);
        if is_unchanged { Ok(()) } else { Err(io::Error::other("it was saved meanwhile")) }
    })?)
}

pub fn into_working_tree<'a>(home: &Repo, mends: &'a BTreeMap<String, Mend>) -> Applied<'a> {
    mends.iter().map(|(file, mend)| (file.as_str(), mend_file(&home.root, file, mend))).collect()
}

/// `MODE,ID` for each path of an index.
fn entries(git: &Git) -> Result<HashMap<String, String>, RepoError> {
    let entry = |line: &String| {
        let (facts, path) = line.split_once('\t')?;
        Some((path.to_owned(), facts.strip_suffix(" 0")?.replace(' ', ",")))
    };
    Ok(git.fields(&["ls-files", "-z", "--stage"])?.iter().filter_map(entry).collect())
}

/// `checkout` holds the index as it was when the fixes began.
pub fn into_index<'a>(
    home: &Repo,
    checkout: &Path,
    mends: &'a BTreeMap<String, Mend>,
) -> Result<Applied<'a>, RepoError> {
    let Some(git) = home.git.as_ref().filter(|_| !mends.is_empty()) else {
        return Ok(into_working_tree(home, mends));
    };
    let own = Git::only_at(checkout).without_hooks();
    let before = entries(&own)?;
    // git makes the objects, so that line endings and filters are as after `git add`.
    let mut names = String::new();
    for (file, mend) in mends.iter().filter(|(file, _)| before.contains_key(*file)) {
        write(checkout, file, &mend.after).map_err(super::files::fault)?;
        names += &format!("{file}\0");
    }
    own.bytes(&["update-index", "-z", "--stdin"], names.as_bytes())?;
    let (after, now) = (entries(&own)?, entries(git)?);

    let (mut applied, mut staging) = (Applied::new(), Vec::new());
    for (file, mend) in mends {
        let result = match after.get(file).filter(|_| now.get(file) == before.get(file)) {
            Some(entry) => {
                mend_file(&home.root, file, mend).map(|()| staging.push(format!("{entry},{file}")))
            }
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
