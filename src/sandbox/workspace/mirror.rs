//! Brings a folder to a list of wanted files, and touches only those that differ.

use std::collections::{BTreeMap, HashMap};
use std::fs::{self, File, Metadata};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use rayon::prelude::*;

use super::ledger::{self, Entry, Ledger, Stamp, UNKNOWN};
use super::relocation::Relocation;
use crate::repo::files;
use crate::{os, text};

/// An ignored file is dated back by this much, so that no build takes it for newer than the sources.
const BACKDATED: Duration = Duration::from_secs(20 * 365 * 24 * 3600);
/// A larger file is copied again rather than compared.
const LARGEST_COMPARED: u64 = 16 * text::MIB;

/// The modification time that a copy gets.
#[derive(Clone, Copy)]
pub enum Time {
    /// For a source, so that a build sees that it changed, also when it went back to an older version.
    Now,
    Original,
    Backdated,
}

pub enum Content {
    Folder,
    Link(PathBuf),
    File(PathBuf, Time),
    /// A text file whose absolute paths are to lead into the workspace.
    Relocated(PathBuf),
}

pub struct Item {
    pub content: Content,
    /// Differs whenever the content does.
    pub version: Stamp,
}

impl Item {
    pub fn link(target: PathBuf) -> Self {
        let version = ledger::stamp_from(blake3::hash(target.as_os_str().as_encoded_bytes()).as_bytes());
        Self { content: Content::Link(target), version }
    }

    pub fn file(original: PathBuf, facts: &Metadata, time: Time) -> Self {
        Self { content: Content::File(original, time), version: ledger::stable_stamp(facts) }
    }

    pub fn is_folder(&self) -> bool {
        matches!(self.content, Content::Folder)
    }
}

/// By path from the mirror's root, with every folder on the way. A folder sorts before what it holds.
#[derive(Default)]
pub struct Wanted(pub BTreeMap<PathBuf, Item>);

impl Wanted {
    pub fn insert(&mut self, path: PathBuf, item: Item) {
        for folder in path.ancestors().skip(1) {
            if self.0.contains_key(folder) {
                break;
            }
            self.0.insert(folder.to_owned(), Item { content: Content::Folder, version: UNKNOWN });
        }
        self.0.insert(path, item);
    }

    pub fn insert_folder(&mut self, path: &Path) {
        self.insert(path.to_owned(), Item { content: Content::Folder, version: UNKNOWN });
    }

    /// For the files of another project, which a build must see change.
    pub fn date_as_sources(&mut self) {
        for item in self.0.values_mut() {
            if let Content::File(_, time) = &mut item.content {
                *time = Time::Now;
            }
        }
    }

    pub fn get(&self, path: &Path) -> Option<&Item> {
        self.0.get(path)
    }
}

pub struct Mirror<'a> {
    root: &'a Path,
    file: PathBuf,
    ledger: &'a Ledger,
    known: HashMap<&'a Path, Entry<'a>>,
}

impl<'a> Mirror<'a> {
    /// `ledger` is what `file` holds.
    pub fn new(root: &'a Path, file: &Path, ledger: &'a Ledger) -> Self {
        let known = ledger.entries().into_iter().map(|entry| (entry.path, entry)).collect();
        Self { root, file: file.to_owned(), ledger, known }
    }

    /// The entry of a copy that nothing has written to.
    fn untouched(&self, path: &Path) -> Option<&Entry<'a>> {
        let entry = self.known.get(path).filter(|entry| !entry.is_folder)?;
        (ledger::stamp_of(&self.root.join(path))? == entry.copy).then_some(entry)
    }

    pub fn is_current(&self, path: &Path, version: Stamp) -> bool {
        self.untouched(path).is_some_and(|entry| version != UNKNOWN && entry.original == version)
    }

    /// Says whether any file was written or removed. Files that the mirror never made are left to the sweep.
    pub fn update(&self, wanted: &Wanted, relocation: &Relocation) -> io::Result<bool> {
        let mut has_changed = false;
        for path in self.known.keys() {
            if wanted.get(path).is_none()
                && self.untouched(path).is_some()
                && files::is_within(self.root, path)
            {
                fs::remove_file(self.root.join(path)).ok();
                has_changed = true;
            }
        }
        let items: Vec<(&PathBuf, &Item)> = wanted.0.iter().collect();
        for (path, _) in items.iter().filter(|(_, item)| item.is_folder()) {
            files::ensure_folder(&super::relocation::normalize(&self.root.join(path)))?;
        }
        let place = |(path, item): &(&PathBuf, &Item)| self.place(path, item, relocation);
        let copies: Vec<Stamp> = items.par_iter().with_min_len(256).map(place).collect::<io::Result<_>>()?;

        let mut ledger = Ledger::default();
        for ((path, item), copy) in items.into_iter().zip(copies) {
            let is_folder = item.is_folder();
            has_changed |=
                !is_folder && self.known.get(path.as_path()).is_none_or(|entry| entry.copy != copy);
            ledger.push(&Entry { path, is_folder, original: item.version, copy });
        }
        if ledger != *self.ledger {
            ledger.save(&self.file)?;
        }
        Ok(has_changed)
    }

    /// Gives the stamp of the copy.
    fn place(&self, path: &Path, item: &Item, relocation: &Relocation) -> io::Result<Stamp> {
        if item.is_folder() {
            return Ok(UNKNOWN);
        }
        let copy = self.root.join(path);
        if let Some(entry) = self.untouched(path) {
            let is_same_version = item.version != UNKNOWN && entry.original == item.version;
            if is_same_version || holds_the_same(&item.content, &copy) {
                return Ok(entry.copy);
            }
        }
        match write(&item.content, &copy, relocation) {
            Ok(()) => Ok(ledger::stamp_of(&copy).unwrap_or(UNKNOWN)),
            Err(_) if is_unreadable(&item.content) => Ok(UNKNOWN),
            Err(error) => Err(io::Error::new(error.kind(), format!("{}: {error}", path.display()))),
        }
    }
}

/// An original that is gone by now, or that this user cannot read, is of no use to a command either.
fn is_unreadable(content: &Content) -> bool {
    match content {
        Content::File(original, _) | Content::Relocated(original) => File::open(original).is_err(),
        Content::Folder | Content::Link(_) => false,
    }
}

fn holds_the_same(content: &Content, copy: &Path) -> bool {
    let Content::File(original, _) = content else { return false };
    let (Ok(theirs), Ok(ours)) = (original.metadata(), copy.symlink_metadata()) else { return false };
    let looks_the_same = ours.is_file()
        && theirs.len() == ours.len()
        && theirs.len() <= LARGEST_COMPARED
        && os::is_executable(&theirs) == os::is_executable(&ours);
    looks_the_same && matches!((fs::read(original), fs::read(copy)), (Ok(a), Ok(b)) if a == b)
}

fn write(content: &Content, copy: &Path, relocation: &Relocation) -> io::Result<()> {
    let replaced = copy.symlink_metadata().and_then(|facts| facts.modified()).ok();
    // What is there may be a link, or another name of any file.
    files::remove(copy)?;
    match content {
        Content::Folder => fs::create_dir(copy),
        Content::Link(target) => os::link(copy, target),
        Content::Relocated(original) => {
            let text = fs::read(original)?;
            let is_binary = text.contains(&0);
            fs::write(copy, if is_binary { text } else { relocation.text(&text) })?;
            fs::set_permissions(copy, original.metadata()?.permissions())
        }
        Content::File(original, time) => {
            // This makes a reflink where the file system has them.
            fs::copy(original, copy)?;
            let modified = match time {
                Time::Now => in_another_second(replaced),
                Time::Original => original.metadata()?.modified()?,
                Time::Backdated => original.metadata()?.modified()? - BACKDATED,
            };
            File::open(copy)?.set_modified(modified)
        }
    }
}

/// Python takes a source for unchanged if it has the same size and was written in the same second.
fn in_another_second(replaced: Option<SystemTime>) -> SystemTime {
    let second = |time: SystemTime| time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs();
    let now = SystemTime::now();
    match replaced.map(second) {
        Some(before) if before == second(now) => SystemTime::UNIX_EPOCH + Duration::from_secs(before + 1),
        _ => now,
    }
}

/// Waits for the file system's clock to move, so that a command's first write to a fresh copy changes its stamp.
pub fn wait_for_next_tick(state: &Path) -> io::Result<()> {
    let probe = state.join("clock");
    let touch = || fs::write(&probe, "tick").and_then(|()| probe.metadata()).map(|now| os::changed_at(&now));
    let first = touch()?;
    for _ in 0..2000 {
        if touch()? != first {
            break;
        }
        std::thread::sleep(Duration::from_millis(1));
    }
    Ok(())
}
