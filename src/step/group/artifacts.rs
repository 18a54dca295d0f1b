//! Carries the files in a job's `$GATE_ARTIFACTS` to the jobs that name it in `receives`.

use std::collections::HashMap;
use std::fs;
use std::io;
use std::path::Path;
use std::sync::Mutex;

use tempfile::TempDir;

use super::state::ARTIFACTS;
use crate::os::locked;
use crate::plan::Plan;
use crate::record::run_files;
use crate::unverified::Unverified;

/// By group, what it has handed on. The files last until the run ends.
#[derive(Default)]
pub struct Artifacts(Mutex<HashMap<usize, TempDir>>);

impl Artifacts {
    /// To be called after each step of a job whose artifacts are received.
    pub(super) fn collect(&self, group: usize, job_folder: &Path) -> io::Result<()> {
        let store = run_files::unlinked_folder()?;
        copy_files(&job_folder.join(ARTIFACTS), store.path())?;
        locked(&self.0).insert(group, store);
        Ok(())
    }

    pub(super) fn deliver(&self, plan: &Plan, group: usize, job_folder: &Path) -> Result<(), Unverified> {
        let stores = locked(&self.0);
        for giver in &plan.groups[group].receives {
            let Some(store) = stores.get(giver) else {
                return Err(
                    format!("it needs the files of {}, which did not run", plan.groups[*giver].name).into()
                );
            };
            copy_files(store.path(), &job_folder.join(ARTIFACTS))?;
        }
        Ok(())
    }

    pub(super) fn clear(&self) {
        locked(&self.0).clear();
    }
}

/// Only plain files, since a link could lead to one that the sandbox may not read.
fn copy_files(from: &Path, to: &Path) -> io::Result<()> {
    if from.is_symlink() {
        return Ok(());
    }
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        if entry.file_type()?.is_file() {
            fs::copy(entry.path(), to.join(entry.file_name()))?;
        }
    }
    Ok(())
}
