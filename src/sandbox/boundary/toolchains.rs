//! Finds what a sandbox must be able to read in the user's home and working tree for their tools to start.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use super::{canonical, with_targets};
use crate::sandbox::environment::preset::{Machine, PRESET};

pub fn readable(machine: &Machine, working_tree: &Path, mentioned: &[PathBuf]) -> Vec<PathBuf> {
    let mut wanted = BTreeSet::from_iter(machine.existing(&PRESET.files.toolchains));
    wanted.extend(mentioned.iter().cloned());
    let on_path: BTreeSet<PathBuf> =
        machine.variable("PATH").into_iter().flat_map(std::env::split_paths).collect();
    for folder in on_path.into_iter().filter(|folder| folder.is_absolute()) {
        if PRESET.files.system_programs.contains(&folder) {
            continue;
        }
        for program in linked_programs(&folder) {
            // A package of the repository's own is linked too, and its sources must come from the workspace.
            if !program.starts_with(working_tree) {
                wanted.extend(program.parent().and_then(install_prefix));
                wanted
                    .extend(program.parent().filter(|parent| is_program_folder(parent)).map(Path::to_owned));
                wanted.insert(program);
            }
        }
        wanted.extend(install_prefix(&folder));
        wanted.insert(folder);
    }

    let mut never_whole = canonical(&machine.existing(&PRESET.files.shared));
    never_whole.extend(machine.homes.iter().cloned());
    never_whole.push(working_tree.to_owned());
    let credentials = canonical(&machine.existing(&PRESET.files.credentials));
    let mut readable = Vec::new();
    for path in wanted.into_iter().filter(|path| path.is_absolute()) {
        let Ok(target) = path.canonicalize() else { continue };
        let is_too_wide = never_whole.iter().any(|folder| folder.starts_with(&target));
        if !is_too_wide && !credentials.iter().any(|secret| target.starts_with(secret)) {
            readable.extend(with_targets(&[path]));
        }
    }
    readable
}

/// The targets of the links in a folder.
fn linked_programs(folder: &Path) -> Vec<PathBuf> {
    let mut targets = Vec::new();
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        if entry.file_type().is_ok_and(|kind| kind.is_symlink()) {
            targets.extend(entry.path().canonicalize().ok().filter(|target| target.is_file()));
        }
    }
    targets
}

fn is_program_folder(folder: &Path) -> bool {
    PRESET.files.program_folders.iter().any(|name| folder.ends_with(name))
}

/// The folder that holds the libraries of the programs in `folder`.
fn install_prefix(folder: &Path) -> Option<PathBuf> {
    // A Node program loads packages from every `node_modules` above it.
    if let Some(packages) = folder.ancestors().filter(|above| above.ends_with("node_modules")).last() {
        return Some(packages.to_owned());
    }
    folder.parent().filter(|_| is_program_folder(folder)).map(Path::to_owned)
}
