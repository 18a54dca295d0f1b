//! Digests of what files really hold, whatever git believes.
//!
//! A file is read again whenever its inode, size or change time differs. No tool can set the change time back.

use std::collections::HashMap;
use std::fs::{self, File};
use std::hash::{BuildHasherDefault, Hasher};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock};

use jiff::Timestamp;
use rayon::prelude::*;

use super::paths;
use crate::os;
use crate::os::locked;
use crate::record::store;

/// Where the digests of earlier runs are kept, as pairs of a stamp and a digest.
const KNOWN: &str = ".gate/out/digests-2";
/// A file that changed this lately could change again within the same tick of a coarse clock.
const STABLE_SECONDS: i64 = 2;
/// For fewer files, starting threads costs more than it saves.
const MANY_FILES: usize = 256;
/// Past this many digests, those that a run did not use are dropped.
const MOST_SPARE: usize = 50_000;
const PIECE_BYTES: usize = 32 * 1024;

type Stamp = [u8; 32];
pub type Digest = [u8; 32];

/// The last bytes of a file's digest are its whole mode. A survey does without them, since they differ with the umask.
const MODE: std::ops::RangeFrom<usize> = 30..;

/// A file's digest as a survey has it.
pub fn without_mode(mut digest: Digest) -> Digest {
    digest[MODE].fill(0);
    digest
}

fn as_stamp(written: [i64; 4]) -> Stamp {
    written.map(i64::to_le_bytes).as_flattened().try_into().unwrap_or_default()
}

fn parts(stamp: &Stamp) -> [i64; 4] {
    std::array::from_fn(|at| i64::from_le_bytes(stamp.as_chunks().0[at]))
}

pub(super) fn written_at([.., second, nanosecond]: [i64; 4]) -> Option<Timestamp> {
    Timestamp::new(second, nanosecond as i32).ok()
}

/// Stamps hold an inode and nanoseconds, so they need no strong hash.
#[derive(Default)]
struct Mix(u64);

impl Hasher for Mix {
    fn finish(&self) -> u64 {
        self.0 ^ self.0 >> 32
    }

    fn write(&mut self, bytes: &[u8]) {
        self.0 = bytes.as_chunks::<8>().0.iter().fold(self.0, |mixed, word| {
            (mixed ^ u64::from_le_bytes(*word)).wrapping_mul(0x9e37_79b9_7f4a_7c15)
        });
    }
}

#[derive(Debug, Default)]
pub(super) struct Digests {
    root: PathBuf,
    stored: OnceLock<HashMap<Stamp, Digest, BuildHasherDefault<Mix>>>,
    /// Those that this run read, or used for a file outside the tree.
    learnt: Mutex<HashMap<Stamp, Digest>>,
}

/// Every file that git does not ignore, at one moment.
#[derive(Debug)]
pub struct Survey {
    files: Vec<(String, Digest, Stamp)>,
    sums: Mutex<HashMap<String, [blake3::Hash; 2]>>,
}

/// How a file differs between two surveys.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Difference {
    Added,
    Removed,
    Edited,
    /// It was written to, and holds what it held.
    Rewritten,
}

impl Survey {
    fn entry(&self, file: &str) -> Option<(&Digest, &Stamp)> {
        let at = self.files.binary_search_by(|(known, ..)| known.as_str().cmp(file)).ok()?;
        Some((&self.files[at].1, &self.files[at].2))
    }

    pub fn digest(&self, file: &str) -> Option<&Digest> {
        self.entry(file).map(|(digest, _)| digest)
    }

    /// Its [`os::write_stamp`].
    pub fn stamp(&self, file: &str) -> Option<[i64; 4]> {
        self.entry(file).map(|(_, stamp)| parts(stamp))
    }

    pub fn size(&self, file: &str) -> Option<u64> {
        self.entry(file).map(|(_, stamp)| parts(stamp)[1] as u64)
    }

    /// Whether nothing has written to the file itself between this survey and a later one.
    pub fn is_unwritten(&self, file: &str, later: &Self) -> bool {
        self.entry(file).map(|(_, stamp)| stamp) == later.entry(file).map(|(_, stamp)| stamp)
    }

    /// The files that were last written to within a span of time.
    pub fn written_within(&self, span: std::ops::Range<Timestamp>) -> impl Iterator<Item = &str> {
        let is_within =
            move |stamp: &Stamp| written_at(parts(stamp)).is_some_and(|time| span.contains(&time));
        self.files.iter().filter(move |(.., stamp)| is_within(stamp)).map(|(file, ..)| file.as_str())
    }

    /// Each file that is not in a later survey as it is in this one.
    pub fn differences<'a>(&'a self, later: &'a Self) -> Vec<(&'a str, Difference)> {
        if self.files == later.files {
            return Vec::new();
        }
        let known = self.files.iter().filter_map(|(file, digest, stamp)| {
            let difference = match later.entry(file) {
                None => Difference::Removed,
                Some((now, _)) if now != digest => Difference::Edited,
                Some((_, now)) if now != stamp => Difference::Rewritten,
                Some(_) => return None,
            };
            Some((file.as_str(), difference))
        });
        let added = later.files().filter(|(file, _)| self.entry(file).is_none());
        known.chain(added.map(|(file, _)| (file, Difference::Added))).collect()
    }

    pub(super) fn with(mut self, others: Self) -> Self {
        self.files.extend(others.files);
        self.files.sort_by(|a, b| a.0.cmp(&b.0));
        self.files.dedup_by(|a, b| a.0 == b.0);
        self
    }

    pub fn files(&self) -> impl Iterator<Item = (&str, &Digest)> {
        self.files.iter().map(|(file, digest, _)| (file.as_str(), digest))
    }

    /// A digest of the files that count, and one of their stamps. Both are remembered under `name`.
    pub fn sum(&self, name: &str, counts: &dyn Fn(&str) -> bool) -> [blake3::Hash; 2] {
        *locked(&self.sums).entry(name.to_owned()).or_insert_with(|| {
            // blake3 is fast only on large pieces.
            let mut all = [(); 2].map(|()| (blake3::Hasher::new(), Vec::new()));
            for (file, digest, stamp) in self.files.iter().filter(|(file, ..)| counts(file)) {
                [file.as_bytes(), &[0], digest].into_iter().for_each(|part| all[0].1.extend_from_slice(part));
                all[1].1.extend_from_slice(stamp);
                for (hasher, bytes) in all.iter_mut().filter(|(_, bytes)| bytes.len() >= PIECE_BYTES) {
                    hasher.update(bytes.drain(..PIECE_BYTES).as_slice());
                }
            }
            all.map(|(mut hasher, rest)| hasher.update(&rest).finalize())
        })
    }
}

impl Digests {
    pub fn new(root: &Path) -> Self {
        Self { root: root.to_owned(), ..Self::default() }
    }

    /// Reads the digests of earlier runs now, rather than on first use.
    pub fn load(&self) {
        self.stored_digests();
    }

    fn stored_digests(&self) -> &HashMap<Stamp, Digest, BuildHasherDefault<Mix>> {
        self.stored.get_or_init(|| {
            let stored = fs::read(self.root.join(KNOWN)).unwrap_or_default();
            stored.as_chunks::<32>().0.as_chunks().0.iter().map(|[stamp, digest]| (*stamp, *digest)).collect()
        })
    }

    /// Of its mode and content. For a link, of where it points and of what is there.
    fn digest_and_stamp(&self, path: &Path, depth: usize) -> (Digest, Stamp) {
        let Ok(facts) = path.symlink_metadata() else { return Default::default() };
        // git lists the folder of a submodule that is not checked out.
        if facts.is_dir() {
            return Default::default();
        }
        let written = os::write_stamp(&facts);
        let stamp = as_stamp(written);
        let learnt = || locked(&self.learnt);
        if let Some(digest) =
            self.stored_digests().get(&stamp).copied().or_else(|| learnt().get(&stamp).copied())
        {
            return (digest, stamp);
        }
        let mut hasher = blake3::Hasher::new();
        hasher.update(
            format!(
                "{:?} {}\0",
                facts.is_symlink().then(|| fs::read_link(path).ok()),
                os::is_executable(&facts)
            )
            .as_bytes(),
        );
        // The tree's own files count by themselves, so only a folder outside it is walked.
        let target = facts.is_symlink().then(|| path.canonicalize().ok()).flatten().filter(|target| {
            depth == 0
                && (target.is_file() || !target.starts_with(&self.root) && !self.root.starts_with(target))
        });
        for entry in target.iter().flat_map(|target| {
            ignore::WalkBuilder::new(target)
                .standard_filters(false)
                .sort_by_file_name(Ord::cmp)
                .build()
                .flatten()
                .take(100_000)
        }) {
            hasher
                .update(entry.file_name().as_encoded_bytes())
                .update(&self.digest_and_stamp(entry.path(), 1).0);
        }
        let is_read =
            facts.is_file() && File::open(path).and_then(|file| hasher.update_reader(file).map(drop)).is_ok();
        let mut digest = *hasher.finalize().as_bytes();
        digest[MODE].copy_from_slice(&os::permissions(&facts).to_le_bytes());
        if is_read && written[2] < Timestamp::now().as_second() - STABLE_SECONDS {
            learnt().insert(stamp, digest);
        }
        (digest, stamp)
    }

    /// Of a plain file that has just been seen to have this stamp.
    pub fn of_file(&self, path: &Path, written: [i64; 4]) -> Digest {
        let stamp = as_stamp(written);
        let mut learnt = locked(&self.learnt);
        if let Some(digest) = self.stored_digests().get(&stamp).or(learnt.get(&stamp)).copied() {
            learnt.insert(stamp, digest);
            return digest;
        }
        drop(learnt);
        self.digest_and_stamp(path, 0).0
    }

    /// What a survey found for a plain file that an earlier run has read. It takes no look at the disk.
    pub fn stable(&self, survey: &Survey, file: &str) -> Option<Digest> {
        self.stored_digests().get(survey.entry(file)?.1).copied()
    }

    pub fn survey(&self, files: Vec<String>) -> Survey {
        // The files come sorted, so one folder serves many in a row.
        let one = |open: &mut Option<(String, Option<os::Folder>)>, file: String| {
            let parent = paths::parent(&file);
            open.take_if(|(path, _)| path != parent);
            let (_, folder) =
                open.get_or_insert_with(|| (parent.to_owned(), os::Folder::open(&self.root.join(parent))));
            let known = folder
                .as_ref()
                .and_then(|folder| folder.write_stamp(paths::name(&file)).map(as_stamp))
                .and_then(|stamp| Some((*self.stored_digests().get(&stamp)?, stamp)));
            let (digest, stamp) = known.unwrap_or_else(|| self.digest_and_stamp(&self.root.join(&file), 0));
            (stamp != Stamp::default() || file.contains('\u{fffd}')).then_some((
                file,
                without_mode(digest),
                stamp,
            ))
        };
        let files = if files.len() < MANY_FILES {
            let mut open = None;
            files.into_iter().filter_map(|file| one(&mut open, file)).collect()
        } else {
            files.into_par_iter().map_init(|| None, one).flatten_iter().collect()
        };
        Survey { files, sums: Mutex::default() }
    }

    /// Saves the next run from reading the files again.
    pub fn keep(&self, tree: Option<&Survey>) {
        let learnt = locked(&self.learnt);
        if learnt.keys().any(|stamp| !self.stored_digests().contains_key(stamp)) {
            let tree = tree.into_iter().flat_map(|survey| &survey.files);
            let still = tree.filter_map(|(.., stamp)| self.stored_digests().get_key_value(stamp));
            // A step that this run left out will ask for its tools' files again.
            let is_small = self.stored_digests().len() < MOST_SPARE;
            let older = self.stored_digests().iter().filter(|_| is_small);
            let all: HashMap<_, _, BuildHasherDefault<Mix>> =
                still.chain(learnt.iter()).chain(older).collect();
            let pairs: Vec<u8> =
                all.into_iter().flat_map(|(stamp, digest)| [*stamp, *digest]).flatten().collect();
            store::prepare(&self.root)
                .and_then(|_| store::write_atomically(&self.root.join(KNOWN), |file| file.write_all(&pairs)))
                .ok();
        }
    }
}
