//! The real folder of each run, which lies in gate's cache behind a link in `.gate/out/runs`.
//!
//! A run writes JSON, and helpers in Python and JavaScript. Linters that read no nested `.gitignore` would judge those in
//! the working tree, but most do not follow a link to a folder.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use crate::{os, text};

/// In a working tree's folder: a link to the `runs` folder whose runs it holds.
const OWNER: &str = "owner";

fn all_trees() -> io::Result<PathBuf> {
    Ok(os::cache_folder().map_err(io::Error::other)?.join("runs"))
}

/// Whether an absolute path with no link in it lies among the runs' files.
pub fn holds(path: &str) -> bool {
    static REAL: LazyLock<Option<PathBuf>> = LazyLock::new(|| all_trees().ok()?.canonicalize().ok());
    REAL.as_ref().is_some_and(|real| Path::new(path).starts_with(real))
}

/// A folder to which no link in the working tree leads, for files that a linter which follows links must not meet.
pub fn unlinked_folder() -> io::Result<tempfile::TempDir> {
    fs::create_dir_all(all_trees()?)?;
    tempfile::tempdir_in(all_trees()?.canonicalize()?)
}

/// Makes the folder for the run that `link` is to name. Where the cache cannot be written, `link` is that folder itself.
pub fn create(link: &Path) -> io::Result<()> {
    let (Some(runs), Some(id)) = (link.parent(), link.file_name()) else { return fs::create_dir_all(link) };
    fs::create_dir_all(runs)?;
    if let Ok(folder) = folder_for(runs)
        && os::link(link, &folder.join(id)).is_ok()
        && fs::create_dir(folder.join(id)).is_err()
    {
        fs::remove_file(link)?;
    }
    fs::create_dir_all(link)
}

fn folder_for(runs: &Path) -> io::Result<PathBuf> {
    let all = all_trees()?;
    let folder = all.join(&text::digest([&*runs.to_string_lossy()])[..16]);
    if !folder.exists() {
        os::create_private_folder(&folder)?;
        os::link(&folder.join(OWNER), runs)?;
        for other in fs::read_dir(all)?.flatten() {
            remove_if_abandoned(&other.path());
        }
    }
    Ok(folder)
}

/// Removes the runs of a working tree that is gone. One that was only moved has a week to use them.
fn remove_if_abandoned(folder: &Path) {
    const GRACE: std::time::Duration = std::time::Duration::from_secs(7 * 24 * 3600);
    let unused_for =
        folder.metadata().and_then(|facts| facts.modified()).ok().and_then(|time| time.elapsed().ok());
    if unused_for.is_some_and(|age| age > GRACE) && !folder.join(OWNER).exists() {
        fs::remove_dir_all(folder).ok();
    }
}

/// Removes the folders that no link in `runs` names any more.
pub fn remove_unlinked(runs: &Path) {
    let Ok(folder) = folder_for(runs) else { return };
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        if entry.file_name() != OWNER && runs.join(entry.file_name()).symlink_metadata().is_err() {
            // Another run may be deleting it too.
            fs::remove_dir_all(entry.path()).ok();
        }
    }
}

/// The runs that have ended: each has its record, and nobody holds its lock.
fn ended(runs: &Path) -> Vec<PathBuf> {
    let all = fs::read_dir(runs).into_iter().flatten().flatten().map(|entry| entry.path());
    let is_unlocked = |run: &PathBuf| fs::File::open(run).is_ok_and(|folder| folder.try_lock().is_ok());
    all.filter(|run| run.join("run.json").is_file() && is_unlocked(run)).collect()
}

/// Puts the files of this run, and of those that have ended, in the place of their links.
pub fn bring_into_tree(runs: &Path, own: &Path) -> io::Result<()> {
    for run in ended(runs).iter().map(PathBuf::as_path).chain([own]).filter(|run| run.is_symlink()) {
        let copy = tempfile::Builder::new().prefix(".gate-").tempdir_in(runs)?;
        copy_all(&run.canonicalize()?, &copy.path().join("run"))?;
        fs::remove_file(run)?;
        fs::rename(copy.path().join("run"), run)?;
    }
    Ok(())
}

/// Moves the runs that lie in the working tree behind links, before any linter starts.
pub fn take_out_of_tree(runs: &Path) -> io::Result<()> {
    for run in ended(runs).into_iter().filter(|run| !run.is_symlink()) {
        let outside = folder_for(runs)?.join(run.file_name().unwrap_or_default());
        fs::remove_dir_all(&outside).ok();
        copy_all(&run, &outside)?;
        fs::remove_dir_all(&run)?;
        os::link(&run, &outside)?;
    }
    Ok(())
}

/// Copies a file or a folder, if it is there. Links stay links.
pub fn copy_all(from: &Path, to: &Path) -> io::Result<()> {
    let Ok(facts) = from.symlink_metadata() else { return Ok(()) };
    if facts.is_symlink() {
        os::link(to, &from.read_link()?)?;
    } else if facts.is_file() {
        fs::copy(from, to)?;
    } else if facts.is_dir() {
        fs::create_dir(to)?;
        for entry in fs::read_dir(from)? {
            let name = entry?.file_name();
            copy_all(&from.join(&name), &to.join(&name))?;
        }
    }
    Ok(())
}
