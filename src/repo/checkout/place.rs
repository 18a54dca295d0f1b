//! Where a working tree's checkout lies. It is outside that tree, where no tool walks from one into the other.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use crate::{os, text};

const KEPT_FOR: Duration = Duration::from_secs(30 * 24 * 3600);
/// A folder with more entries than this is no group of projects.
const MOST_NEIGHBOURS: usize = 200;
/// Names the working tree, and is locked while the checkout is in use.
const NOTE: &str = "home";
/// Is there while a run uses the checkout, and so after one was killed.
const BUSY: &str = "busy";
/// Set for each command that runs in a checkout, to its root.
pub const MARK: &str = "GATE_CHECKOUT";

pub struct Place {
    pub folder: PathBuf,
    pub root: PathBuf,
    _in_use: File,
}

impl Place {
    /// Waits for any other run that uses it.
    pub fn claim(home: &Path) -> io::Result<Self> {
        let all = os::cache_folder().map_err(io::Error::other)?.join("checkouts");
        let folder = all.join(text::digest([&*home.to_string_lossy()]));
        if !folder.exists() {
            os::create_private_folder(&folder)?;
            fs::write(all.join("CACHEDIR.TAG"), "Signature: 8a477f597d28d172789f06886806bc55\n")?;
            remove_unused(&all);
        }
        let folder = folder.canonicalize()?;
        let mut note = File::options().create(true).write(true).truncate(false).open(folder.join(NOTE))?;
        note.lock()?;
        io::Write::write_all(&mut note, home.to_string_lossy().as_bytes())?;

        let root = folder.join("top").join(home.file_name().unwrap_or("root".as_ref()));
        fs::create_dir_all(&root)?;
        if folder.join(BUSY).exists() {
            // What a killed run left running must not write into this one's files.
            os::kill_marked(&format!("{MARK}={}", root.display()));
        }
        File::create(folder.join(BUSY))?;
        link_neighbours(home, &root);
        Ok(Self { root, folder, _in_use: note })
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        fs::remove_file(self.folder.join(BUSY)).ok();
    }
}

/// A manifest may name another project by a path such as `../library`.
fn link_neighbours(home: &Path, root: &Path) {
    let entries = home.parent().and_then(|parent| fs::read_dir(parent).ok()).into_iter().flatten().flatten();
    let entries: Vec<_> = entries.take(MOST_NEIGHBOURS + 1).collect();
    if entries.len() > MOST_NEIGHBOURS {
        return;
    }
    for entry in entries.iter().filter(|entry| !entry.file_name().to_string_lossy().starts_with('.')) {
        if entry.path().is_dir() {
            // This fails for those that are there already.
            os::link(&root.with_file_name(entry.file_name()), &entry.path()).ok();
        }
    }
}

/// Removes the checkouts whose working tree is gone, and those that no run has used for long.
fn remove_unused(all: &Path) {
    for entry in fs::read_dir(all).into_iter().flatten().flatten() {
        let path = entry.path().join(NOTE);
        let (Ok(note), Ok(home)) = (File::open(&path), fs::read_to_string(&path)) else { continue };
        let used = note.metadata().and_then(|facts| facts.modified());
        let is_old = used.is_ok_and(|used| used + KEPT_FOR < SystemTime::now());
        let is_orphan = !home.is_empty() && !Path::new(&home).exists();
        if (is_old || is_orphan) && note.try_lock().is_ok() {
            fs::remove_dir_all(entry.path()).ok();
        }
    }
}
