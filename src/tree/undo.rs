//! Puts back the user's files that a step of a `read_only` pipeline was seen to rewrite.

use std::collections::{BTreeMap, HashSet};
use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use super::originals::Originals;
use crate::observe::{Found, Touched};
use crate::plan::accounting::MayRewrite;
use crate::record::store;
use crate::repo::{Repo, Survey, paths, without_mode};
use crate::{os, text};

const LONGEST_DIFF: usize = 4096;

/// A step that wrote to the tree.
#[derive(Clone)]
pub struct Writer {
    pub step: String,
    pub may_rewrite: MayRewrite,
}

struct Rewrite {
    writer: Writer,
    /// The file's stamp when the step first came to it.
    before: [i64; 4],
    left: Found,
}

/// The files in the repository that steps were seen to change or remove.
#[derive(Default)]
pub struct Rewrites {
    by_file: Mutex<BTreeMap<String, Rewrite>>,
    /// By step, the repository's files that it read.
    reads: Mutex<BTreeMap<String, HashSet<String>>>,
}

/// A change that has been taken back.
pub struct Undone {
    pub writer: Writer,
    /// The change itself, for the user to make or not.
    pub suggestion: String,
}

impl Rewrites {
    /// `files` are the repository's, sorted.
    pub fn note_reads(&self, step: &str, root: &Path, files: &[String], touched: &[Touched]) {
        let read = touched.iter().filter(|one| one.uses.has_read);
        let inner = read.filter_map(|one| Path::new(&one.path).strip_prefix(root).ok()?.to_str());
        let own: Vec<String> = inner.filter(|file| paths::has(files, file)).map(str::to_owned).collect();
        os::locked(&self.reads).entry(step.to_owned()).or_default().extend(own);
    }

    pub fn note(&self, writer: &Writer, root: &Path, touched: &[Touched]) {
        let mut all = os::locked(&self.by_file);
        for one in touched.iter().filter(|one| one.is_sole_author) {
            let (Found::File(before), Some(left)) = (&one.before, &one.left) else { continue };
            let Ok(file) = Path::new(&one.path).strip_prefix(root) else { continue };
            let first = Rewrite { writer: writer.clone(), before: *before, left: left.clone() };
            let known = all.entry(file.to_string_lossy().into_owned()).or_insert(first);
            if known.left == one.before {
                known.left = left.clone();
            }
        }
    }

    pub fn has_any_by(&self, step: &str) -> bool {
        os::locked(&self.by_file).values().any(|it| it.writer.step == step)
    }

    pub(super) fn is_read_by_another(&self, writer: &Writer, file: &str) -> bool {
        os::locked(&self.reads).iter().any(|(step, read)| *step != writer.step && read.contains(file))
    }

    /// Of `files`, puts back those that nobody but steps has written to since the survey.
    pub(super) fn undo<'a>(
        &self,
        files: impl Iterator<Item = &'a String>,
        repo: &Repo,
        before: &Survey,
        originals: &Originals,
    ) -> BTreeMap<String, Undone> {
        let all = os::locked(&self.by_file);
        let is_steps_alone = |file: &str, rewrite: &Rewrite| {
            before.stamp(file) == Some(rewrite.before) && Found::at(&repo.root.join(file)) == rewrite.left
        };
        let due: Vec<(&String, &Rewrite)> = files
            .filter_map(|file| all.get_key_value(file))
            .filter(|(file, it)| is_steps_alone(file, it))
            .collect();
        if due.is_empty() {
            return BTreeMap::new();
        }
        let Ok(indexed) = tempfile::tempdir() else { return BTreeMap::new() };
        repo.copy_from_index(due.iter().map(|(file, _)| file.as_str()), indexed.path());

        let mut undone = BTreeMap::new();
        for (file, rewrite) in due {
            let is_original = |copy: &PathBuf| match Found::at(copy) {
                Found::File(stamp) => {
                    before.digest(file) == Some(&without_mode(repo.digest_of_file(copy, stamp)))
                }
                _ => false,
            };
            let copies = [repo.root.join(originals.copy_of(file)), indexed.path().join(file)];
            let Some(original) = copies.into_iter().find(is_original) else { continue };
            if let Ok(suggestion) =
                put_back(&repo.root, file, &rewrite.left, &original, &originals.place_for_change(file))
            {
                undone.insert(file.clone(), Undone { writer: rewrite.writer.clone(), suggestion });
            }
        }
        undone
    }
}

/// Keeps the step's version `aside`, and describes it.
fn put_back(root: &Path, file: &str, left: &Found, original: &Path, aside: &str) -> io::Result<String> {
    let (path, old) = (root.join(file), fs::read(original)?);
    let suggestion = match Found::at(&path) {
        Found::Absent => "the step removes it".to_owned(),
        Found::File(_) => {
            let new = fs::read(&path)?;
            store::write_atomically(&root.join(aside), |copy| copy.write_all(&new))?;
            format!("its version is kept in {aside}{}", diff(&old, &new))
        }
        _ => return Err(io::ErrorKind::InvalidInput.into()),
    };
    store::write_atomically(&path, |file| {
        file.write_all(&old)?;
        if Found::at(&path) == *left { Ok(()) } else { Err(io::Error::other("it was saved meanwhile")) }
    })?;
    os::set_executable(&path, os::is_executable(&original.metadata()?))?;
    Ok(suggestion)
}

fn diff(old: &[u8], new: &[u8]) -> String {
    let (Ok(old), Ok(new)) = (str::from_utf8(old), str::from_utf8(new)) else { return String::new() };
    let lines =
        similar::TextDiff::configure().timeout(std::time::Duration::from_secs(1)).diff_lines(old, new);
    let changes = lines.unified_diff().context_radius(1).to_string();
    if changes.is_empty() { changes } else { format!(":\n{}", text::clip(changes.trim_end(), LONGEST_DIFF)) }
}
