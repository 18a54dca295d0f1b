//! Carries the files in a job's `$GATE_ARTIFACTS` to the jobs that name it in `receives`.

use std::collections::HashMap;
use std::fs;
use std::io;
use std::path::Path;
use std::sync::Mutex;

use tempfile::TempDir;

use super::run::{GroupRun, Started};
use super::state::ARTIFACTS;
use crate::os::locked;
use crate::plan::Plan;
use crate::record::run_files;
use crate::sandbox::Tree;
use crate::unverified::Unverified;

/// What a job has handed on. The files last until the run ends.
struct Given {
    files: TempDir,
    /// The steps that made them.
    steps: Vec<Started>,
}

/// By group, and by whether it ran on the base.
#[derive(Default)]
pub struct Artifacts(Mutex<HashMap<(usize, bool), Given>>);

impl Artifacts {
    /// To be called after each step of a job whose artifacts are received.
    pub(super) fn collect(&self, run: &GroupRun, job_folder: &Path) -> io::Result<()> {
        let given = Given { files: run_files::unlinked_folder()?, steps: locked(&run.started).clone() };
        copy_files(&job_folder.join(ARTIFACTS), given.files.path())?;
        locked(&self.0).insert((run.index, run.tree != Tree::Working), given);
        Ok(())
    }

    pub(super) fn deliver(&self, plan: &Plan, run: &GroupRun, job_folder: &Path) -> Result<(), Unverified> {
        let all = locked(&self.0);
        for giver in &plan.groups[run.index].receives {
            let Some(given) = all.get(&(*giver, run.tree != Tree::Working)) else {
                return Err(
                    format!("it needs the files of {}, which did not run", plan.groups[*giver].name).into()
                );
            };
            copy_files(given.files.path(), &job_folder.join(ARTIFACTS))?;
        }
        Ok(())
    }

    /// The steps that made a group's files from the change.
    pub(super) fn steps_of(&self, group: usize) -> Vec<Started> {
        locked(&self.0).get(&(group, false)).map(|given| given.steps.clone()).unwrap_or_default()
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
