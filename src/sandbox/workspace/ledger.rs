//! The record of what was copied into a folder, by which an unchanged copy is told without reading it.

use std::ffi::OsStr;
use std::fs::{self, Metadata};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use crate::os;
use crate::record::store;

/// An [`os::write_stamp`], or a digest in the same form.
pub type Stamp = [i64; 4];
/// Equals the stamp of nothing.
pub const UNKNOWN: Stamp = [0; 4];

const STAMP_BYTES: usize = 32;

pub struct Entry<'a> {
    pub path: &'a Path,
    pub is_folder: bool,
    pub original: Stamp,
    pub copy: Stamp,
}

/// For each entry: whether it is a folder, two stamps, the path's length and the path.
#[derive(Default, PartialEq)]
pub struct Ledger(Vec<u8>);

pub fn stamp_of(path: &Path) -> Option<Stamp> {
    path.symlink_metadata().ok().map(|facts| os::write_stamp(&facts))
}

pub fn stamp_from(bytes: &[u8; STAMP_BYTES]) -> Stamp {
    std::array::from_fn(|at| i64::from_le_bytes(bytes.as_chunks().0[at]))
}

/// The stamp of one of the user's files. One that has just changed could change again within the same tick of the clock.
pub fn stable_stamp(facts: &Metadata) -> Stamp {
    // Only a file system that keeps whole seconds has a tick longer than a few milliseconds.
    let changed = os::changed_at(facts);
    let tick_ms = if changed.subsec_nanosecond() == 0 { 2000 } else { 20 };
    let age_ms = jiff::Timestamp::now().duration_since(changed).as_millis();
    if age_ms < tick_ms { UNKNOWN } else { os::write_stamp(facts) }
}

impl Ledger {
    /// One that is missing is empty, so everything is copied again.
    pub fn load(file: &Path) -> Self {
        Self(fs::read(file).unwrap_or_default())
    }

    pub fn save(&self, file: &Path) -> io::Result<()> {
        store::write_atomically(file, |out| out.write_all(&self.0))
    }

    pub fn push(&mut self, entry: &Entry) {
        let path = entry.path.as_os_str().as_bytes();
        self.0.push(entry.is_folder.into());
        for number in entry.original.iter().chain(&entry.copy) {
            self.0.extend(number.to_le_bytes());
        }
        self.0.extend((path.len() as u32).to_le_bytes());
        self.0.extend(path);
    }

    pub fn entries(&self) -> Vec<Entry<'_>> {
        let mut entries = Vec::new();
        let mut rest = self.0.as_slice();
        while let Some((entry, after)) = first_entry(rest) {
            entries.push(entry);
            rest = after;
        }
        entries
    }
}

fn first_entry(bytes: &[u8]) -> Option<(Entry<'_>, &[u8])> {
    let (kind, rest) = bytes.split_first()?;
    let (original, rest) = rest.split_first_chunk()?;
    let (copy, rest) = rest.split_first_chunk()?;
    let (length, rest) = rest.split_first_chunk()?;
    let (path, rest) = rest.split_at_checked(u32::from_le_bytes(*length) as usize)?;
    let path = Path::new(OsStr::from_bytes(path));
    Some((
        Entry { path, is_folder: *kind == 1, original: stamp_from(original), copy: stamp_from(copy) },
        rest,
    ))
}
