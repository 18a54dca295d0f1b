//! Which lines a change wrote. The diff is made here, so no git setting bears on it.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::{Duration, Instant};

use similar::{Algorithm, DiffTag};

use super::change::Change;
use super::error::RepoError;
use super::repository::Repo;
use crate::text;

/// A larger file counts as new throughout.
const LARGEST_FILE: u64 = 16 * text::MIB;
/// After this long on one file the diff turns coarse, and more lines count as added.
const DIFF_TIME: Duration = Duration::from_secs(2);

#[derive(Debug, Default)]
pub struct ChangedLines {
    /// The lines that are not blank and that the diff adds, by file.
    pub added: BTreeMap<String, BTreeSet<u32>>,
    /// Those of them that the change removed somewhere else.
    moved: HashMap<String, BTreeSet<u32>>,
    /// Blank lines that it adds.
    blank: HashMap<String, BTreeSet<u32>>,
    unread: BTreeSet<String>,
}

impl ChangedLines {
    /// Whether the change wrote this line, rather than leaving or moving it.
    pub fn wrote(&self, file: &str, line: u32) -> bool {
        let has = |lines: Option<&BTreeSet<u32>>| lines.is_some_and(|lines| lines.contains(&line));
        self.unread.contains(file)
            || has(self.blank.get(file))
            || has(self.added.get(file)) && !has(self.moved.get(file))
    }
}

impl Repo {
    pub fn changed_lines(&self, change: &Change) -> Result<ChangedLines, RepoError> {
        let mut result = ChangedLines::default();
        let (Some(git), Some(commit)) = (&self.git, &change.commit) else { return Ok(result) };
        let mut removed: HashMap<String, usize> = HashMap::new();
        let mut added: Vec<(&String, u32, String)> = Vec::new();
        for (path, before) in change.files.iter().zip(git.blobs(commit, &change.files)?) {
            let before = text::decode(&before.unwrap_or_default());
            let after = text::read(&self.root.join(path), LARGEST_FILE).unwrap_or_else(|_| {
                result.unread.insert(path.clone());
                String::new()
            });
            let (old, new): (Vec<&str>, Vec<&str>) = (before.lines().collect(), after.lines().collect());
            let deadline = Some(Instant::now() + DIFF_TIME);
            for edit in similar::capture_diff_slices_deadline(Algorithm::Myers, &old, &new, deadline) {
                let (tag, from, to) = edit.as_tag_tuple();
                if tag != DiffTag::Equal {
                    old[from]
                        .iter()
                        .for_each(|line| *removed.entry(line.trim().to_owned()).or_default() += 1);
                    added.extend(to.map(|index| (path, index as u32 + 1, new[index].trim().to_owned())));
                }
            }
        }
        for (path, number, line) in added {
            if line.is_empty() {
                result.blank.entry(path.clone()).or_default().insert(number);
                continue;
            }
            result.added.entry(path.clone()).or_default().insert(number);
            if let Some(left @ 1..) = removed.get_mut(&line) {
                *left -= 1;
                result.moved.entry(path.clone()).or_default().insert(number);
            }
        }
        Ok(result)
    }
}
