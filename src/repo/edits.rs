//! Each changed file as it was and as it is.

use std::collections::BTreeSet;
use std::time::Duration;

use similar::{DiffTag, TextDiff};

use super::change::Change;
use super::error::RepoError;
use super::repository::Repo;
use crate::text;

const LARGEST_FILE: u64 = 16 * text::MIB;

pub struct Edit {
    pub path: String,
    pub before: Option<String>,
    /// For a link, where it points.
    pub after: Option<String>,
}

impl Edit {
    pub fn is_binary(&self) -> bool {
        self.before.iter().chain(&self.after).any(|content| content.contains('\0'))
    }

    pub fn diff(&self) -> TextDiff<'_, '_, str> {
        TextDiff::configure()
            .timeout(Duration::from_secs(2))
            .diff_lines(self.before.as_deref().unwrap_or_default(), self.after.as_deref().unwrap_or_default())
    }

    /// The lines that it adds, and the one before each place where it only removes some.
    pub fn touched(&self) -> BTreeSet<u32> {
        let diff = self.diff();
        let edits =
            diff.ops().iter().map(|edit| edit.as_tag_tuple()).filter(|(tag, ..)| *tag != DiffTag::Equal);
        edits
            .flat_map(
                |(_, _, new)| {
                    if new.is_empty() { new.start..new.start + 1 } else { new.start + 1..new.end + 1 }
                },
            )
            .map(|line| line as u32)
            .collect()
    }
}

impl Repo {
    /// Without a base, every file is new.
    pub fn edits(&self, change: &Change) -> Result<Vec<Edit>, RepoError> {
        let before = match (&self.git, &change.commit) {
            (Some(git), Some(commit)) => git.blobs(commit, &change.files)?,
            _ => vec![None; change.files.len()],
        };
        let now = |path: &String| match self.root.join(path) {
            full if full.is_symlink() => {
                full.read_link().ok().map(|target| target.to_string_lossy().into_owned())
            }
            // One that is too large to read counts as binary.
            full => full.is_file().then(|| text::read(&full, LARGEST_FILE).unwrap_or_else(|_| "\0".into())),
        };
        let edit = |(path, before): (&String, Option<Vec<u8>>)| Edit {
            path: path.clone(),
            before: before.map(|bytes| text::decode(&bytes)),
            after: now(path),
        };
        Ok(change
            .files
            .iter()
            .zip(before)
            .map(edit)
            .filter(|edit| edit.before.is_some() || edit.after.is_some())
            .collect())
    }

    /// The latest commits that touched a path.
    pub fn log(&self, path: &str) -> Result<String, RepoError> {
        let arguments =
            ["--literal-pathspecs", "log", "-30", "--no-show-signature", "--format=%h %as %s", "--", path];
        self.git.as_ref().map_or(Ok(String::new()), |git| git.text(&arguments))
    }
}
