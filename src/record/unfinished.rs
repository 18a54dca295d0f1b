//! What is known to be missing although the files look complete: from the last run, and from the last setup.

use std::path::{Path, PathBuf};
use std::{fs, io};

use super::{Run, StepResult, asks_for_setup, store};

/// Holds the folders whose installs have not finished. Its time is that of the last install.
const FILE: &str = "unfinished-installs.json";

fn file(root: &Path) -> PathBuf {
    root.join(store::OUT).join(FILE)
}

pub fn folders(root: &Path) -> Vec<String> {
    fs::read(file(root)).ok().and_then(|json| serde_json::from_slice(&json).ok()).unwrap_or_default()
}

pub fn keep_folders(root: &Path, folders: &[&str]) -> io::Result<()> {
    store::prepare(root)?;
    store::write_atomically(&file(root), |file| Ok(serde_json::to_writer(file, folders)?))
}

/// The steps of the last run that asked for `gate setup`, unless that has installed anything since.
pub fn steps(root: &Path) -> Vec<StepResult> {
    let written = |file: &PathBuf| file.metadata().and_then(|facts| facts.modified()).ok();
    let record = store::all(root).pop().filter(|record| written(record) > written(&file(root)));
    let mut steps = record.and_then(|it| store::load::<Run>(&it).ok()).map_or(Vec::new(), |run| run.steps);
    steps.retain(|step| step.fix.as_deref().is_some_and(asks_for_setup));
    steps
}
