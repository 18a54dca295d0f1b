//! What is known to be missing although the files look complete: from earlier runs, and from the last setup.

use std::path::{Path, PathBuf};
use std::time::SystemTime;
use std::{fs, io};

use indexmap::IndexMap;

use super::{Fix, Run, Status, StepResult, store};

/// Holds the folders whose installs have not finished. Its time is that of the last install.
const FILE: &str = "unfinished-installs.json";

/// The packages, and their managers' records. A run may add caches beside them, such as `node_modules/.vite` and `__pycache__`.
const PACKAGES: [&str; 4] = [
    "node_modules/[!.]*",
    "node_modules/.p*.json",
    "node_modules/.modules.yaml",
    "*venv/lib/*/site-packages/*.dist-info",
];

fn file(root: &Path) -> PathBuf {
    root.join(store::OUT).join(FILE)
}

fn written(path: &Path) -> Option<SystemTime> {
    path.symlink_metadata().and_then(|facts| facts.modified()).ok()
}

pub fn folders(root: &Path) -> Vec<String> {
    fs::read(file(root)).ok().and_then(|json| serde_json::from_slice(&json).ok()).unwrap_or_default()
}

/// Whether a folder's install did not finish, and the user has not installed there since.
pub fn is_as_left(root: &Path, folder: &str) -> bool {
    let start = glob::Pattern::escape(&root.join(folder).to_string_lossy());
    let packages = PACKAGES.iter().flat_map(|own| glob::glob(&format!("{start}/{own}"))).flatten().flatten();
    folders(root).iter().any(|known| known == folder)
        && packages.map(|path| written(&path)).all(|time| time <= written(&file(root)))
}

pub fn keep_folders(root: &Path, folders: &[String]) -> io::Result<()> {
    store::prepare(root)?;
    store::write_atomically(&file(root), |file| Ok(serde_json::to_writer(file, folders)?))
}

/// The steps that asked for `gate setup` when they last ran, unless that has installed anything since.
pub fn steps(root: &Path) -> Vec<StepResult> {
    let mut latest = IndexMap::new();
    for record in store::all(root).iter().filter(|record| written(record) > written(&file(root))) {
        let steps = store::load::<Run>(record).map_or(Vec::new(), |run| run.steps);
        latest.extend(
            steps.into_iter().filter(|it| it.status != Status::Skipped).map(|it| (it.id.clone(), it)),
        );
    }
    latest.into_values().filter(|step| step.fix == Some(Fix::Setup)).collect()
}
