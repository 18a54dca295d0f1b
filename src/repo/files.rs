//! File operations that never follow a link, since a command may have left one that leads anywhere.

use std::fs::{self, Metadata, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use crate::os;

const OWNER_ACCESS: u32 = 0o700;

pub fn is_folder(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|facts| facts.is_dir())
}

/// Gives the owner full access to a folder, which a command may have taken away.
fn unlock(folder: &Path, facts: &Metadata) -> io::Result<()> {
    let mode = facts.permissions().mode();
    if mode & OWNER_ACCESS == OWNER_ACCESS {
        return Ok(());
    }
    fs::set_permissions(folder, Permissions::from_mode(mode | OWNER_ACCESS))
}

/// Removes whatever is there, read-only folders included, and nothing that a link leads to.
pub fn remove(path: &Path) -> io::Result<()> {
    let Ok(facts) = path.symlink_metadata() else { return Ok(()) };
    if !facts.is_dir() {
        return fs::remove_file(path);
    }
    if fs::remove_dir_all(path).is_ok() {
        return Ok(());
    }
    unlock(path, &facts)?;
    for entry in fs::read_dir(path)? {
        remove(&entry?.path())?;
    }
    fs::remove_dir(path)
}

/// Makes `link` lead to `target`, in place of whatever is there.
pub fn point(link: &Path, target: &Path) -> io::Result<()> {
    if link.read_link().is_ok_and(|known| known == target) {
        return Ok(());
    }
    remove(link)?;
    os::link(link, target)
}

/// Makes `path` a real, writable folder, in place of any file or link. Its parent must be one already.
pub fn ensure_folder(path: &Path) -> io::Result<()> {
    match path.symlink_metadata() {
        Ok(facts) if facts.is_dir() => unlock(path, &facts),
        _ => remove(path).and_then(|()| fs::create_dir(path)),
    }
}

/// The same for each folder on the way down from `root`.
pub fn make_folder(root: &Path, folder: impl AsRef<Path>) -> io::Result<PathBuf> {
    let mut path = root.to_owned();
    for part in folder.as_ref() {
        path.push(part);
        ensure_folder(&path)?;
    }
    Ok(path)
}

/// Whether only real folders lie on the way from `root` to a file.
pub fn is_within(root: &Path, file: impl AsRef<Path>) -> bool {
    let mut folders = file.as_ref().ancestors().skip(1);
    folders.all(|folder| is_folder(&root.join(folder)))
}

fn is_plain_file(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|facts| facts.is_file())
}

/// The content of a plain file.
pub fn read(root: &Path, file: &str) -> Option<Vec<u8>> {
    let path = root.join(file);
    if !is_within(root, file) || !is_plain_file(&path) {
        return None;
    }
    fs::read(path).ok()
}

/// Keeps the mode of a plain file that is there.
pub fn write(root: &Path, file: &str, content: &[u8]) -> io::Result<()> {
    let path = root.join(file);
    make_folder(root, super::paths::parent(file))?;
    if !is_plain_file(&path) {
        remove(&path)?;
    }
    fs::write(path, content)
}

/// Never writes into the file that is there, which may be a hard link to another.
pub fn write_anew(root: &Path, file: &str, content: &str) -> io::Result<()> {
    make_folder(root, super::paths::parent(file))?;
    remove(&root.join(file))?;
    io::Write::write_all(&mut fs::File::create_new(root.join(file))?, content.as_bytes())
}

/// The bytes on disk of a file, or of a folder with all that it holds.
pub fn disk_usage(path: &Path) -> u64 {
    let Ok(facts) = path.symlink_metadata() else { return 0 };
    let entries = facts.is_dir().then(|| fs::read_dir(path)).into_iter().flatten().flatten().flatten();
    facts.blocks() * 512 + entries.map(|entry| disk_usage(&entry.path())).sum::<u64>()
}
