//! The workspaces in gate's cache. A run takes a free one or makes another, and never waits.

use std::fs::{self, File, TryLockError};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use crate::process::WORKSPACE_MARK;
use crate::repo::files;
use crate::{os, text};

const DEFAULT_LIMIT_MB: u64 = 10 * 1024;
const KEPT_FOR: Duration = Duration::from_secs(30 * 24 * 3600);
/// Measuring walks every file, so a size is trusted for this long unless packages were copied.
const MEASURED_FOR: Duration = Duration::from_secs(600);

/// Names the working tree, and is locked while the workspace is in use.
const LOCK: &str = "lock";
/// Exists while a run uses the workspace, and so after one was killed.
const BUSY: &str = "busy";
/// Holds the bytes that the workspace took when it was last measured.
const SIZE: &str = "size";
/// Keeps runs away from a workspace that a report points to.
const PRESERVED: &str = "preserved";

/// One workspace's place in the pool.
pub struct Slot {
    path: PathBuf,
    /// All that commands may write to. Its name is short, for the sake of socket paths.
    pub folder: PathBuf,
    /// gate's own records of the workspace, which no command is given.
    pub state: PathBuf,
    pub root: PathBuf,
    _lock: File,
}

/// The pool must not lie in the working tree, where tools would walk into it, and out of it to the user's packages.
fn pool_folder(working_tree: &Path) -> io::Result<PathBuf> {
    let mut cache = os::cache_folder().map_err(io::Error::other)?;
    if cache.starts_with(working_tree)
        && let Some(of_platform) = dirs::cache_dir()
    {
        cache = of_platform.join("gate");
    }
    let pool = cache.join("workspaces");
    if !pool.exists() {
        os::create_private_folder(&pool)?;
        fs::write(pool.join("CACHEDIR.TAG"), "Signature: 8a477f597d28d172789f06886806bc55\n")?;
    }
    pool.canonicalize()
}

/// `None` if another run holds it, or has just removed it.
fn try_lock(slot: &Path) -> io::Result<Option<File>> {
    let path = slot.join(LOCK);
    let lock = match File::options().create(true).write(true).truncate(false).open(&path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        opened => opened?,
    };
    match lock.try_lock() {
        Ok(()) => {}
        Err(TryLockError::WouldBlock) => return Ok(None),
        Err(TryLockError::Error(error)) => return Err(error),
    }
    let locked = lock.metadata()?.ino();
    Ok(path.metadata().is_ok_and(|now| now.ino() == locked).then_some(lock))
}

impl Slot {
    pub fn claim(working_tree: &Path, key: &str) -> io::Result<Self> {
        let pool = pool_folder(working_tree)?;
        let name = text::digest([&*working_tree.to_string_lossy(), key]);
        let mut number = 0;
        loop {
            let path = pool.join(format!("{}-{number}", &name[..12]));
            fs::create_dir_all(&path)?;
            if let Some(lock) = try_lock(&path)?
                && !path.join(PRESERVED).exists()
            {
                return Self::enter(path, lock, working_tree);
            }
            number += 1;
        }
    }

    fn enter(path: PathBuf, mut lock: File, working_tree: &Path) -> io::Result<Self> {
        io::Write::write_all(&mut lock, working_tree.as_os_str().as_encoded_bytes())?;
        let tree = Path::new("w/top").join(working_tree.file_name().unwrap_or("root".as_ref()));
        let (folder, state, root) = (path.join("w"), path.join("state"), path.join(&tree));
        let slot = Self { path, folder, state, root, _lock: lock };
        if slot.path.join(BUSY).exists() {
            slot.end_processes();
        }
        File::create(slot.path.join(BUSY))?;
        files::ensure_folder(&slot.state)?;
        files::make_folder(&slot.path, tree)?;
        Ok(slot)
    }

    /// What an earlier run left running must not write into the next one's files.
    pub fn end_processes(&self) {
        os::kill_marked(&format!("{WORKSPACE_MARK}={}", self.root.display()));
    }

    pub fn preserve(&self) -> io::Result<()> {
        fs::write(self.path.join(PRESERVED), "")
    }

    /// Has the workspace measured when it is released.
    pub fn forget_size(&self) {
        fs::remove_file(self.path.join(SIZE)).ok();
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        fs::remove_file(self.path.join(BUSY)).ok();
        if age(&self.path.join(SIZE)).is_some_and(|age| age < MEASURED_FOR) {
            return;
        }
        fs::write(self.path.join(SIZE), files::disk_usage(&self.path).to_string()).ok();
        if let Some(pool) = self.path.parent() {
            trim(pool);
        }
    }
}

fn age(file: &Path) -> Option<Duration> {
    let written = file.metadata().ok()?.modified().ok()?;
    Some(SystemTime::now().duration_since(written).unwrap_or_default())
}

fn limit() -> u64 {
    let given = std::env::var("GATE_WORKSPACES_MB").ok().and_then(|number| number.parse().ok());
    given.unwrap_or(DEFAULT_LIMIT_MB).saturating_mul(text::MIB)
}

/// Removes the workspaces that are old or whose working tree is gone, and the least recently used beyond the limit.
fn trim(pool: &Path) {
    let mut slots = Vec::new();
    for entry in fs::read_dir(pool).into_iter().flatten().flatten() {
        if let Some(unused_for) = age(&entry.path().join(LOCK)) {
            slots.push((unused_for, entry.path()));
        }
    }
    slots.sort();
    let mut room = limit();
    for (unused_for, slot) in slots {
        let read = |name: &str| fs::read_to_string(slot.join(name)).unwrap_or_default();
        let size: u64 = read(SIZE).parse().unwrap_or(0);
        let working_tree = read(LOCK);
        let is_orphan = !working_tree.is_empty() && !Path::new(&working_tree).exists();
        let is_unwanted = is_orphan || unused_for > KEPT_FOR || size > room;
        if !is_unwanted || discard(&slot).is_none() {
            room = room.saturating_sub(size);
        }
    }
}

/// `None` if it is in use. The lock goes last, so that no run enters a workspace that is half gone.
fn discard(slot: &Path) -> Option<()> {
    let _lock = try_lock(slot).ok()??;
    for name in ["state", "w", SIZE, BUSY, PRESERVED, LOCK] {
        files::remove(&slot.join(name)).ok()?;
    }
    fs::remove_dir(slot).ok()
}
