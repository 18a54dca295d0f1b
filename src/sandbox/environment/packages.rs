//! The package caches that all sandboxes share.
//!
//! Each tool keeps its own cache safe against concurrent use. gate only removes whole caches, and only while no
//! sandbox holds the lock.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::preset::{Machine, PRESET, Places};
use crate::os;
use crate::repo::files;

const MEASURE_EVERY: Duration = Duration::from_secs(24 * 60 * 60);

/// Trims the caches if that is due, and gives a lock that keeps others from doing so.
pub fn open(packages: &Path, machine: &Machine) -> io::Result<File> {
    fs::create_dir_all(packages)?;
    // These lie beside the folder, where no sandboxed command can remove them.
    let lock = File::options().create(true).append(true).open(packages.with_extension("lock"))?;
    let stamp = packages.with_extension("measured");
    let age = stamp.metadata().and_then(|facts| facts.modified()).ok().and_then(|time| time.elapsed().ok());
    if age.is_none_or(|age| age > MEASURE_EVERY) && lock.try_lock().is_ok() {
        trim(packages, limit_bytes(machine)?)?;
        fs::write(&stamp, "measured")?;
        lock.unlock()?;
    }
    lock.lock_shared()?;
    Ok(lock)
}

fn limit_bytes(machine: &Machine) -> io::Result<u64> {
    let Some(given) = machine.variable("GATE_PACKAGES_MB") else { return Ok(PRESET.packages.limit_mb << 20) };
    match given.to_string_lossy().parse::<u64>() {
        Ok(megabytes) => Ok(megabytes.saturating_mul(1 << 20)),
        Err(_) => {
            Err(io::Error::other(format!("GATE_PACKAGES_MB is {given:?}, which is not a whole number")))
        }
    }
}

fn trim(packages: &Path, limit: u64) -> io::Result<()> {
    let mut caches: Vec<(u64, PathBuf)> = Vec::new();
    for entry in fs::read_dir(packages)?.flatten().filter(|entry| entry.path().is_dir()) {
        caches.push((files::disk_usage(&entry.path()), entry.path()));
    }
    caches.sort();
    let mut total: u64 = caches.iter().map(|(size, _)| size).sum();
    while total > limit
        && let Some((size, cache)) = caches.pop()
    {
        // Moved first, so that an interrupted removal leaves no tool with half a cache.
        let discarded = packages.join(".discarded");
        files::remove(&discarded).ok();
        if cache != discarded {
            fs::rename(cache, &discarded)?;
            files::remove(&discarded).ok();
        }
        total -= size;
    }
    Ok(())
}

/// Links the sandbox to the caches. Gives the folders of the user's that the caches link to in turn.
pub fn link(places: &Places, machine: &Machine) -> io::Result<Vec<PathBuf>> {
    for (link, cache) in &PRESET.packages.folders {
        fs::create_dir_all(places.packages.join(cache))?;
        add_link(Path::new(&places.fill(link)), &places.packages.join(cache))?;
    }
    for (link, file) in &PRESET.packages.files {
        add_link(Path::new(&places.fill(link)), &places.packages.join(file))?;
    }
    let mut sources = Vec::new();
    for (cache, candidates) in &PRESET.packages.seeded {
        let Some(source) = machine.existing(candidates).into_iter().next() else { continue };
        for entry in fs::read_dir(&source).into_iter().flatten().flatten() {
            // The hidden entries are the tool's locks and its bookkeeping.
            if !entry.file_name().as_encoded_bytes().starts_with(b".") {
                add_link(&places.packages.join(cache).join(entry.file_name()), &entry.path())?;
            }
        }
        sources.push(source);
    }
    Ok(sources)
}

/// What is there already stays, whether it is from an earlier run or a concurrent one.
fn add_link(link: &Path, target: &Path) -> io::Result<()> {
    fs::create_dir_all(link.parent().unwrap_or(link))?;
    match os::link(link, target) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
        result => result,
    }
}
