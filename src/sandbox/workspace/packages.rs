//! Copies of the user's installed packages.

use std::fs::{self, Metadata};
use std::io;
use std::path::{Path, PathBuf};

use rayon::prelude::*;

use super::ledger::{self, Entry, Ledger, Stamp};
use super::mirror::{Content, Item, Mirror, Time, Wanted};
use super::relocation::{Relocation, destination};
use super::settings::{Rules, is_cache_among_packages};
use super::sweep::{Stray, Sweep};
use crate::os;
use crate::repo::files;
use crate::repo::globs::Globs;

/// Up to this many entries, every original is looked at on each run.
const FEW_ENTRIES: usize = 5_000;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Folder,
    VirtualEnvironment,
    /// A link to a folder outside the repository, which other projects share. Its entries are linked.
    Store,
}

impl Kind {
    pub fn of(original: &Path, working_tree: &Path) -> Self {
        // One that conda made, or that is half installed, has no `pyvenv.cfg`.
        if original.join("pyvenv.cfg").is_file() || original.ends_with(".venv") {
            return Self::VirtualEnvironment;
        }
        let is_outside = original.canonicalize().is_ok_and(|real| !real.starts_with(working_tree));
        if original.is_symlink() && is_outside { Self::Store } else { Self::Folder }
    }
}

pub struct PackageCopy<'a> {
    pub kind: Kind,
    /// No command has written to a file of the copy since it was last checked.
    pub is_unwritten: bool,
    /// With no link in it.
    pub original: PathBuf,
    pub copy: PathBuf,
    pub ledger_file: PathBuf,
    pub rules: &'a Rules<'a>,
    pub relocated: &'a Globs,
    pub relocation: Relocation,
}

/// Whether each entry under `root` has the stamp that `expected` gives for it.
fn all_match(root: &Path, entries: &[&Entry], expected: fn(&Entry) -> Stamp) -> bool {
    entries.par_chunks(1024).all(|chunk| {
        let mut open: Option<(&[u8], Option<os::Folder>)> = None;
        for entry in chunk {
            let path = entry.path.as_os_str().as_encoded_bytes();
            let parent = &path[..path.iter().rposition(|byte| *byte == b'/').unwrap_or(0)];
            open.take_if(|(known, _)| *known != parent);
            let open_parent = || os::Folder::open(&root.join(entry.path.parent()?));
            let (_, folder) = open.get_or_insert_with(|| (parent, open_parent()));
            let stamp = match (folder, entry.path.file_name().and_then(|name| name.to_str())) {
                (Some(folder), Some(name)) => folder.write_stamp(name),
                _ => ledger::stamp_of(&root.join(entry.path)),
            };
            if stamp != Some(expected(entry)) {
                return false;
            }
        }
        true
    })
}

/// Package managers replace files, which shows in the folder. Generators write in place, to folders such as `.prisma`.
fn shows_an_install(entry: &Entry) -> bool {
    let path = entry.path.as_os_str().as_encoded_bytes();
    let is_generated = path.starts_with(b".") && !entry.path.iter().any(|part| part == "node_modules");
    entry.is_folder || is_generated || !path.contains(&b'/')
}

impl PackageCopy<'_> {
    /// Says whether anything had to be done.
    pub fn update(&self) -> io::Result<bool> {
        if self.rules.carrying.drops_caches && files::is_folder(&self.copy) {
            self.remove_caches()?;
        }
        let stamps_file = self.ledger_file.with_extension("stamps");
        if self.is_fresh(&Ledger::load(&stamps_file)) {
            return Ok(false);
        }
        files::remove(&stamps_file)?;
        let known = Ledger::load(&self.ledger_file);
        let mut wanted = Wanted::default();
        let mut originals = Vec::new();
        self.walk(Path::new(""), &self.original.metadata()?, &mut wanted, &mut originals);
        Mirror::new(&self.copy, &self.ledger_file, &known).update(&wanted, &self.relocation)?;
        let survives = |stray: &Stray| {
            !stray.is_nested && stray.kind.is_dir() && is_cache_among_packages(&self.rules.caches, stray.path)
        };
        Sweep { root: &self.copy, wanted: &[&wanted], survives: &survives }.run(Path::new(""))?;

        let mut stamps = Ledger::default();
        for (path, is_folder, original) in &originals {
            if let Some(copy) = ledger::stamp_of(&self.copy.join(path)) {
                stamps.push(&Entry { path, is_folder: *is_folder, original: *original, copy });
            }
        }
        stamps.save(&stamps_file)?;
        Ok(true)
    }

    fn remove_caches(&self) -> io::Result<()> {
        for entry in fs::read_dir(&self.copy)? {
            let entry = entry?;
            if entry.file_type()?.is_dir() && is_cache_among_packages(&self.rules.caches, &entry.path()) {
                files::remove(&entry.path())?;
            }
        }
        Ok(())
    }

    fn is_fresh(&self, stamps: &Ledger) -> bool {
        let entries = stamps.entries();
        let all: Vec<&Entry> = entries.iter().collect();
        let mut telling = all.clone();
        if all.len() > FEW_ENTRIES {
            telling.retain(|entry| shows_an_install(entry));
        }
        !all.is_empty()
            && files::is_folder(&self.copy)
            && all_match(&self.original, &telling, |entry| entry.original)
            && all_match(&self.copy, if self.is_unwritten { &telling } else { &all }, |entry| entry.copy)
    }

    /// `originals` gets each path, whether it is a folder, and its stamp. A folder's entries come together.
    fn walk(
        &self,
        folder: &Path,
        facts: &Metadata,
        wanted: &mut Wanted,
        originals: &mut Vec<(PathBuf, bool, Stamp)>,
    ) {
        if folder.as_os_str().is_empty() {
            originals.push((PathBuf::new(), true, ledger::stable_stamp(facts)));
        }
        wanted.insert_folder(folder);
        let mut inner = Vec::new();
        for entry in fs::read_dir(self.original.join(folder)).into_iter().flatten().flatten() {
            let path = folder.join(entry.file_name());
            let Ok(facts) = entry.metadata() else { continue };
            if facts.is_dir() && is_cache_among_packages(&self.rules.caches, &path) {
                continue;
            }
            originals.push((path.clone(), facts.is_dir(), ledger::stable_stamp(&facts)));
            if facts.is_dir() && !self.is_linked(&path) {
                inner.push((path, facts));
            } else if let Some(item) = self.item(&path, &facts) {
                wanted.insert(path, item);
            }
        }
        for (path, facts) in inner {
            self.walk(&path, &facts, wanted, originals);
        }
    }

    /// In a store, `.bin` and each `@scope` are real folders, since they may hold links to the repository's own packages.
    fn is_linked(&self, folder: &Path) -> bool {
        let name = folder.to_string_lossy();
        let is_group = name == ".bin" || name.starts_with('@') && !name.contains('/');
        self.kind == Kind::Store && !is_group
    }

    fn item(&self, path: &Path, facts: &Metadata) -> Option<Item> {
        let original = self.original.join(path);
        if facts.is_symlink() {
            return Some(Item::link(self.link_target(path, original.read_link().ok()?)));
        }
        if facts.is_dir() {
            return Some(Item::link(original));
        }
        if !facts.is_file() {
            return None;
        }
        if self.relocated.matches(&path.to_string_lossy()) {
            return Some(Item {
                content: Content::Relocated(original),
                version: ledger::stable_stamp(facts),
            });
        }
        Some(Item::file(original, facts, Time::Original))
    }

    fn link_target(&self, path: &Path, written: PathBuf) -> PathBuf {
        let target = destination(&self.original.join(path), &written);
        // An environment's interpreter stays where it is, even inside the repository.
        if self.kind == Kind::VirtualEnvironment && !target.starts_with(&self.original) {
            return target;
        }
        let moved = self.relocation.path(&target).unwrap_or(target);
        if destination(&self.copy.join(path), &written) == moved { written } else { moved }
    }
}
