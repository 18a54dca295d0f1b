//! Results by key: in a folder that a user's runs share, and in a bucket that machines share.

mod basis;
mod credentials;
mod input;
mod key;
mod lists;
mod remote;
mod roles;
mod scratch;
mod states;

use std::fs::{self, File};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::SystemTime;

pub use basis::Basis;
pub use input::{Input, Reads};
pub use key::Key;
pub use lists::ReadLists;
pub use scratch::{Scratch, ScratchTest};
pub use states::{ROOT, StateError, States, tree_sums};

use crate::record::{redact, store};
use crate::{os, text};
use remote::Remote;

/// A new format of entry gets a new folder, so that releases can share a cache.
const FOLDER: &str = "results-3";
const DEFAULT_MEGABYTES: u64 = 2048;
pub const LARGEST_ENTRY: u64 = 256 * text::MIB;

pub struct Cache {
    folder: PathBuf,
    remote: Option<Remote>,
    has_grown: AtomicBool,
    /// The keys of the results that this run has kept.
    new: std::sync::Mutex<Vec<String>>,
}

/// An entry starts with a digest of its key and content, so that a damaged or misplaced one is a miss.
fn sealed(key: &str, parts: &[Vec<u8>]) -> Vec<u8> {
    let body: Vec<u8> =
        parts.iter().flat_map(|part| [&(part.len() as u64).to_le_bytes()[..], part].concat()).collect();
    [&blake3::Hasher::new().update(key.as_bytes()).update(&body).finalize().as_bytes()[..], &body].concat()
}

fn opened(key: &str, entry: &[u8]) -> Option<Vec<Vec<u8>>> {
    let (seal, mut rest) = entry.split_first_chunk::<32>()?;
    (blake3::Hasher::new().update(key.as_bytes()).update(rest).finalize() == *seal).then_some(())?;
    let mut parts = Vec::new();
    while let Some((length, after)) = rest.split_first_chunk::<8>() {
        let (part, after) = after.split_at_checked(usize::try_from(u64::from_le_bytes(*length)).ok()?)?;
        parts.push(part.to_vec());
        rest = after;
    }
    Some(parts)
}

fn holds_secret(parts: &[Vec<u8>]) -> bool {
    parts.iter().any(|part| redact::holds_secret(part))
}

impl Cache {
    pub fn open(read_only: bool) -> Result<Self, os::NoCacheFolder> {
        Ok(Self {
            folder: os::cache_folder()?.join(FOLDER),
            remote: Remote::from_environment(read_only),
            has_grown: AtomicBool::new(false),
            new: Default::default(),
        })
    }

    pub fn local(&self, key: &str) -> Option<Vec<Vec<u8>>> {
        opened(key, &fs::read(self.folder.join(key)).ok()?)
    }

    /// Keeps nothing that holds a secret.
    pub fn keep_local(&self, key: &str, parts: &[Vec<u8>]) {
        if holds_secret(parts) {
            return;
        }
        self.has_grown.store(true, Relaxed);
        // Without the entry, the step only runs again.
        store::write_atomically(&self.folder.join(key), |file| file.write_all(&sealed(key, parts))).ok();
    }

    pub async fn get(&self, key: &str) -> Option<Vec<Vec<u8>>> {
        // Whoever kept an entry may not have known a secret in it for one.
        self.find(key).await.filter(|parts| !holds_secret(parts))
    }

    async fn find(&self, key: &str) -> Option<Vec<Vec<u8>>> {
        if let Some(parts) = self.used(key) {
            return Some(parts);
        }
        self.shared(key).await.inspect(|parts| self.keep_local(key, parts))
    }

    /// A local entry, which is then among the last to be dropped.
    pub fn used(&self, key: &str) -> Option<Vec<Vec<u8>>> {
        let parts = self.local(key)?;
        File::open(self.folder.join(key)).and_then(|entry| entry.set_modified(SystemTime::now())).ok();
        Some(parts)
    }

    pub async fn shared(&self, key: &str) -> Option<Vec<Vec<u8>>> {
        opened(key, &self.remote.as_ref()?.get(&format!("{FOLDER}/{key}"), 2 * LARGEST_ENTRY).await?)
    }

    pub fn put(&self, key: String, parts: &[Vec<u8>]) {
        self.keep_local(&key, parts);
        if let Ok(mut new) = self.new.lock() {
            new.push(key);
        }
    }

    /// Only now are all of the run's secrets known. An entry that holds one is dropped, and the others are shared.
    pub async fn share(&self) {
        for key in self.new.lock().map(|mut new| std::mem::take(&mut *new)).unwrap_or_default() {
            match (fs::read(self.folder.join(&key)), &self.remote) {
                (Ok(entry), _) if redact::holds_secret(&entry) => _ = fs::remove_file(self.folder.join(key)),
                (Ok(entry), Some(remote)) => remote.put(&format!("{FOLDER}/{key}"), entry).await,
                _ => {}
            }
        }
    }

    /// Drops the entries that were used longest ago until the rest fit, and gives any warning.
    pub fn close(&self) -> Option<String> {
        if self.has_grown.load(Relaxed) {
            let megabytes = std::env::var("GATE_CACHE_MB")
                .ok()
                .and_then(|size| size.parse().ok())
                .unwrap_or(DEFAULT_MEGABYTES);
            let listed = fs::read_dir(&self.folder).into_iter().flatten().flatten();
            let mut entries: Vec<_> = listed
                .filter_map(|entry| {
                    entry.metadata().ok().map(|facts| {
                        (facts.modified().ok(), facts.len().next_multiple_of(4096), entry.path())
                    })
                })
                .collect();
            entries.sort_unstable_by(|a, b| b.cmp(a));
            let mut size = 0;
            for (_, length, path) in entries {
                size += length;
                (size > megabytes.saturating_mul(text::MIB)).then(|| fs::remove_file(path).ok());
            }
        }
        self.remote.as_ref()?.warning()
    }
}
