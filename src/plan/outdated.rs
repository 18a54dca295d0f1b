//! The lock files and requirements that a change has edited since the user last installed packages.

use std::path::Path;
use std::time::{Duration, SystemTime};

use super::Plan;
use crate::repo::globs::Globs;
use crate::repo::paths;
use crate::tools::COMMANDS;

/// A package manager may write its lock file this long after the packages.
const SLACK: Duration = Duration::from_secs(1);

pub(super) struct Outdated {
    pub file: String,
    /// Of the project that installs from it.
    pub folder: String,
}

pub(super) fn files(plan: &Plan) -> Vec<Outdated> {
    let Ok(change) = plan.change() else { return Vec::new() };
    let mut all = Vec::new();
    for kind in COMMANDS.dependencies.values() {
        let globs = Globs::new(&kind.files).expect("a valid preset");
        for file in change.files.iter().filter(|file| globs.matches(file)) {
            let Some(project) = plan.projects.iter().rfind(|project| project.holds(file)) else { continue };
            let Some(edited) = modified(&plan.repo.root.join(file)) else { continue };
            let installed = paths::upwards(&project.dir)
                .find_map(|folder| newest(&plan.repo.root.join(folder), &kind.installed));
            if installed.is_none_or(|installed| installed + SLACK < edited) {
                all.push(Outdated { file: file.clone(), folder: project.dir.clone() });
            }
        }
    }
    all
}

fn modified(path: &Path) -> Option<SystemTime> {
    path.symlink_metadata().ok()?.modified().ok()
}

fn newest(folder: &Path, pattern: &str) -> Option<SystemTime> {
    let found = glob::glob(&format!("{}/{pattern}", glob::Pattern::escape(folder.to_str()?))).ok()?;
    found.flatten().filter_map(|path| modified(&path)).max()
}
