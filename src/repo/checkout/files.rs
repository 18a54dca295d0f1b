//! Changes to files that never follow a link, since one in the checkout may lead into the working tree.

use std::fs;
use std::io;
use std::path::Path;

use crate::os;
use crate::repo::error::RepoError;
use crate::repo::paths;

pub fn fault(error: io::Error) -> RepoError {
    RepoError::Files(format!("cannot make gate's own checkout: {error}"))
}

pub fn joined<T>(thread: std::thread::ScopedJoinHandle<T>) -> T {
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

/// Removes whatever is there, and nothing that a link leads to.
pub fn remove(path: &Path) -> io::Result<()> {
    match path.symlink_metadata() {
        Ok(facts) if facts.is_dir() => fs::remove_dir_all(path),
        Ok(_) => fs::remove_file(path),
        Err(_) => Ok(()),
    }
}

/// Makes `link` lead to `target`, and says whether that changed anything.
pub fn point(link: &Path, target: &Path) -> io::Result<bool> {
    if link.read_link().is_ok_and(|known| known == target) {
        return Ok(false);
    }
    remove(link)?;
    os::link(link, target).map(|()| true)
}

pub fn is_folder(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|facts| facts.is_dir())
}

/// Whether no link lies on the way to a file, since one could lead into the working tree.
pub fn is_within(root: &Path, file: &str) -> bool {
    paths::upwards(paths::parent(file)).all(|folder| is_folder(&root.join(folder)))
}

/// Makes a real folder, in place of any file or link on the way.
pub fn make_folder(root: &Path, folder: &str) -> io::Result<()> {
    fs::create_dir_all(root)?;
    let mut path = root.to_owned();
    for part in folder.split_terminator('/') {
        path.push(part);
        if !is_folder(&path) {
            remove(&path)?;
            fs::create_dir(&path)?;
        }
    }
    Ok(())
}

/// The content of a plain file.
pub fn read(root: &Path, file: &str) -> Option<Vec<u8>> {
    let path = root.join(file);
    let is_plain = is_within(root, file) && path.symlink_metadata().is_ok_and(|facts| facts.is_file());
    is_plain.then(|| fs::read(path).ok()).flatten()
}

/// Keeps the mode of a plain file that is there.
pub fn write(root: &Path, file: &str, content: &[u8]) -> io::Result<()> {
    let path = root.join(file);
    make_folder(root, paths::parent(file))?;
    if !path.symlink_metadata().is_ok_and(|facts| facts.is_file()) {
        remove(&path)?;
    }
    fs::write(path, content)
}
