//! Keeps what git could not give back, in case a step overwrites it.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, Write};
use std::path::Path;
use std::sync::OnceLock;
use std::time::Duration;

use super::sorter::Sorter;
use crate::repo::{Difference, Repo, RepoError, Survey};
use crate::text;

const FOLDER: &str = ".gate/out/originals";
/// What one run copies at most, smallest files first.
const MOST_FILES: usize = 5000;
const MOST_BYTES: u64 = 256 * text::MIB;
const KEPT_FOR: Duration = Duration::from_secs(30 * 24 * 3600);

#[derive(Debug, thiserror::Error)]
enum NoCopy {
    #[error("the uncommitted files are over the limit of {MOST_FILES} files and 256 MiB")]
    OverLimit,
    #[error(transparent)]
    Io(#[from] io::Error),
}

struct Copies {
    before: Survey,
    by_file: BTreeMap<String, Result<String, NoCopy>>,
    /// The ignored `.env` files. They stay in memory, since a step might pack a copy into an image or archive.
    private: BTreeMap<String, Vec<u8>>,
}

/// Copies of the files with uncommitted content, from before a run's first command.
pub struct Originals {
    /// From the root.
    folder: String,
    copies: OnceLock<Result<Copies, RepoError>>,
}

/// For each file whose uncommitted content was overwritten, words that say where that is.
#[derive(Default)]
pub struct Rewritten {
    by_file: BTreeMap<String, String>,
    folder: String,
    fault: Option<RepoError>,
}

impl Originals {
    pub fn new(run: &str) -> Self {
        Self { folder: format!("{FOLDER}/{run}"), copies: OnceLock::new() }
    }

    /// To be called before anything that may write. A run that reuses every result so copies nothing.
    pub fn keep(&self, sorter: &Sorter) {
        self.copies.get_or_init(|| self.copy_all(sorter));
    }

    fn copy_all(&self, sorter: &Sorter) -> Result<Copies, RepoError> {
        let root = &sorter.repo().root;
        let before = sorter.repo().survey_of(at_risk(sorter)?);
        let is_users = |(file, digest): &(&str, _)| sorter.made().get(*file) != Some(*digest);
        let mut sized: Vec<(u64, &str)> = before
            .files()
            .filter(is_users)
            .filter_map(|(file, _)| Some((before.size(file)?, file)))
            .collect();
        sized.retain(|(size, file)| *size > 0 && !root.join(file).is_symlink());
        sized.sort_unstable();

        let (mut by_file, mut bytes) = (BTreeMap::new(), 0);
        for (size, file) in sized {
            bytes += size;
            let fits = by_file.len() < MOST_FILES && bytes <= MOST_BYTES;
            by_file
                .insert(file.to_owned(), if fits { self.copy(root, file) } else { Err(NoCopy::OverLimit) });
        }
        Ok(Copies { before, by_file, private: private_files(sorter.repo())? })
    }

    /// With this ending no linter or test runner takes the copy for source.
    pub(super) fn copy_of(&self, file: &str) -> String {
        format!("{}/{file}.orig", self.folder)
    }

    /// Where a step's version of a file is kept once the original is back.
    pub(super) fn place_for_change(&self, file: &str) -> String {
        format!("{}-changes/{file}.new", self.folder)
    }

    fn copy(&self, root: &Path, file: &str) -> Result<String, NoCopy> {
        let copy = self.copy_of(file);
        let path = root.join(&copy);
        fs::create_dir_all(path.parent().unwrap_or(root))?;
        fs::copy(root.join(file), path)?;
        Ok(copy)
    }

    /// Writes a copy that only the user can read, and says where it is.
    fn keep_private(&self, root: &Path, file: &str, content: &[u8]) -> String {
        let copy = self.copy_of(file);
        let path = root.join(&copy);
        let write = || -> io::Result<()> {
            let folder = path.parent().unwrap_or(root);
            fs::create_dir_all(folder)?;
            let mut draft = tempfile::NamedTempFile::new_in(folder)?;
            draft.write_all(content)?;
            draft.persist(&path).map(drop).map_err(|failure| failure.error)
        };
        match write() {
            Ok(()) => format!("what it held before is kept in {copy}"),
            Err(why) => format!("no copy of it was kept: {why}"),
        }
    }

    /// Deletes the copies of the files that are as they were, and names the others.
    pub fn sort_out(&self, sorter: &Sorter) -> Rewritten {
        let mut rewritten = Rewritten { folder: self.folder.clone(), ..Rewritten::default() };
        let copies = match self.copies.get() {
            None => return rewritten,
            Some(Err(fault)) => return Rewritten { fault: Some(fault.clone()), ..rewritten },
            Some(Ok(copies)) => copies,
        };
        let root = &sorter.repo().root;
        let now = sorter.repo().survey_of(copies.by_file.keys().cloned().collect());
        for (file, difference) in copies.before.differences(&now) {
            let words = match copies.by_file.get(file).filter(|_| difference != Difference::Rewritten) {
                None => continue,
                Some(Ok(copy)) if root.join(copy).exists() => {
                    format!("what it held before is kept in {copy}")
                }
                Some(Ok(copy)) => format!("a step has also removed its copy, {copy}"),
                Some(Err(why)) => format!("no copy of it was kept: {why}"),
            };
            rewritten.by_file.insert(file.to_owned(), words);
        }
        for (file, content) in &copies.private {
            if fs::read(root.join(file)).ok().as_ref() != Some(content) {
                rewritten.by_file.insert(file.clone(), self.keep_private(root, file, content));
            }
        }
        if rewritten.by_file.is_empty() {
            fs::remove_dir_all(root.join(&self.folder)).ok();
        } else {
            let unneeded = copies.by_file.iter().filter(|(file, _)| !rewritten.by_file.contains_key(*file));
            unneeded.flat_map(|(_, copy)| copy).for_each(|copy| _ = fs::remove_file(root.join(copy)));
        }
        prune(&root.join(FOLDER));
        rewritten
    }
}

/// The files whose content no commit holds, sorted.
fn at_risk(sorter: &Sorter) -> Result<Vec<String>, RepoError> {
    let mut files = sorter.repo().uncommitted()?;
    if !files.is_empty() {
        let kinds = sorter.kinds()?;
        files.retain(|file| !kinds.is_gates(file) && !kinds.is_leftover(file));
    }
    Ok(files)
}

fn private_files(repo: &Repo) -> Result<BTreeMap<String, Vec<u8>>, RepoError> {
    let mut contents = BTreeMap::new();
    for path in repo.env_files() {
        let file = path.strip_prefix(&repo.root).unwrap_or(&path).to_string_lossy().into_owned();
        let is_small = path.metadata().is_ok_and(|facts| facts.is_file() && facts.len() <= text::MIB);
        if is_small && repo.files()?.binary_search(&file).is_err() {
            contents.extend(fs::read(&path).ok().map(|content| (file, content)));
        }
    }
    Ok(contents)
}

fn prune(folder: &Path) {
    for run in fs::read_dir(folder).into_iter().flatten().flatten() {
        let age = run.metadata().and_then(|facts| facts.modified()).ok().and_then(|time| time.elapsed().ok());
        if age.is_some_and(|age| age > KEPT_FOR) {
            fs::remove_dir_all(run.path()).ok();
        }
    }
}

impl Rewritten {
    /// The words for a file, which the notes then leave out.
    pub(super) fn take(&mut self, file: &str) -> Option<String> {
        self.by_file.remove(file)
    }

    pub fn notes(self) -> Vec<String> {
        const NAMED: usize = 10;
        let named = self.by_file.iter().take(NAMED);
        let mut notes: Vec<_> =
            named.map(|(file, words)| format!("{file} changed during the run; {words}")).collect();
        if self.by_file.len() > NAMED {
            let more = text::count(self.by_file.len() - NAMED, "more uncommitted file");
            notes.push(format!("{more} changed during the run; see {}", self.folder));
        }
        notes.extend(self.fault.map(|fault| format!("no copy of the uncommitted files was kept: {fault}")));
        notes
    }
}
