//! A pack's files, and their digest.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::repo::RepoError;
use crate::repo::remote::Entry;
use crate::{os, text};

pub const LARGEST: u64 = 64 * text::MIB;
const MOST_FILES: usize = 10_000;

#[derive(Debug, thiserror::Error)]
pub enum ContentError {
    #[error("{0} is a link, or no plain path; a pack holds only files")]
    NotPlain(String),
    #[error("it is over the limit of 64 MiB or {MOST_FILES} files")]
    TooLarge,
    #[error("{}: {}", .0.display(), .1)]
    Read(PathBuf, io::Error),
    #[error(transparent)]
    Walk(#[from] ignore::Error),
    #[error(transparent)]
    Git(#[from] RepoError),
}

pub struct Content(Vec<Entry>);

impl Content {
    pub fn new(mut files: Vec<Entry>) -> Result<Self, ContentError> {
        files.sort_by(|a, b| a.path.cmp(&b.path));
        match files.iter().find(|file| {
            file.is_link || file.path.split('/').any(|part| ["", ".", "..", ".git"].contains(&part))
        }) {
            Some(file) => Err(ContentError::NotPlain(file.path.clone())),
            None if files.len() > MOST_FILES => Err(ContentError::TooLarge),
            None => Ok(Self(files)),
        }
    }

    pub fn of_folder(folder: &Path) -> Result<Self, ContentError> {
        let (mut files, mut size) = (Vec::new(), 0);
        // Running a pack's scripts, or gate itself, leaves these beside its files.
        let is_own = |entry: &ignore::DirEntry| {
            !entry.path().ends_with(".git")
                && !entry.path().ends_with("__pycache__")
                && !entry.path().ends_with(".gate/out")
        };
        for entry in ignore::WalkBuilder::new(folder).standard_filters(false).filter_entry(is_own).build() {
            let entry = entry?;
            let fault = |error| ContentError::Read(folder.to_owned(), error);
            let facts = entry.path().symlink_metadata().map_err(fault)?;
            size += facts.len();
            if size > LARGEST || files.len() > MOST_FILES {
                return Err(ContentError::TooLarge);
            } else if !facts.is_dir() && entry.depth() > 0 {
                let path =
                    entry.path().strip_prefix(folder).unwrap_or(entry.path()).to_string_lossy().into_owned();
                let content =
                    if facts.is_file() { fs::read(entry.path()).map_err(fault)? } else { Vec::new() };
                files.push(Entry {
                    path,
                    is_executable: os::is_executable(&facts),
                    is_link: !facts.is_file(),
                    content,
                });
            }
        }
        Self::new(files)
    }

    pub fn digest(&self) -> String {
        let mut hasher = blake3::Hasher::new();
        for file in self
            .0
            .iter()
            .filter(|file| !file.path.contains("__pycache__/") && !file.path.starts_with(".gate/out/"))
        {
            hasher
                .update(file.path.as_bytes())
                .update(&[0, u8::from(file.is_executable)])
                .update(blake3::hash(&file.content).as_bytes());
        }
        format!("blake3:{}", hasher.finalize().to_hex())
    }

    /// The paths that only one of the two holds, or that they hold with another content or mode.
    pub fn differences(&self, other: &Self) -> BTreeSet<String> {
        let [own, theirs] = [self, other].map(|content| {
            content
                .0
                .iter()
                .map(|file| (&file.path, file.is_executable, &file.content))
                .collect::<BTreeSet<_>>()
        });
        own.symmetric_difference(&theirs).map(|(path, ..)| (*path).clone()).collect()
    }

    /// Replaces the folder in one step, so that a run beside this one never meets half a pack.
    pub fn put(&self, folder: &Path) -> io::Result<()> {
        let parent = folder.parent().unwrap_or(folder);
        let fresh = fs::create_dir_all(parent).and_then(|()| tempfile::tempdir_in(parent))?;
        self.0.iter().try_for_each(|file| file.write_below(fresh.path()))?;
        let is_there = || Self::of_folder(folder).is_ok_and(|theirs| theirs.digest() == self.digest());
        if !is_there() {
            fs::remove_dir_all(folder).ok();
        }
        fs::rename(&fresh, folder).or_else(|error| if is_there() { Ok(()) } else { Err(error) })
    }
}
