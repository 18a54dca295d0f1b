//! Finds installed programs without running any.

use std::path::{Path, PathBuf};

use crate::text::re;

/// The folders of PATH. Relative ones are left out, since they lead into the repository.
pub fn path_folders() -> Vec<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    std::env::split_paths(&path).filter(|folder| folder.is_absolute()).collect()
}

/// The folders that match a glob. It may start with a variable, as `$HOME` does, and matches none if that is unset.
pub fn matching_folders(pattern: &str) -> Vec<PathBuf> {
    let pattern = match re!(r"^\$(\w+)(.*)$").captures(pattern) {
        Some(parts) => match std::env::var(&parts[1]) {
            Ok(start) if Path::new(&start).is_absolute() => glob::Pattern::escape(&start) + &parts[2],
            _ => return Vec::new(),
        },
        None => pattern.to_owned(),
    };
    glob::glob(&pattern).into_iter().flatten().flatten().collect()
}

pub fn is_program(path: &Path) -> bool {
    path.metadata().is_ok_and(|file| file.is_file() && crate::os::is_executable(&file))
}

/// The program in the first folder that has it.
pub fn find(name: &str, folders: &[PathBuf]) -> Option<PathBuf> {
    folders.iter().map(|folder| folder.join(name)).find(|path| is_program(path))
}
