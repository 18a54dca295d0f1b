//! Carries the files in a job's `$GATE_ARTIFACTS` to the jobs that name it in `receives`.

use std::collections::HashMap;
use std::fs;
use std::io;
use std::path::Path;
use std::sync::Mutex;

use tempfile::TempDir;

use super::state::{ARTIFACTS, Started};
use crate::os::locked;
use crate::plan::Plan;
use crate::record::run_files;
use crate::unverified::Unverified;

/// What a job has handed on. The files last until the run ends.
struct Given {
    files: TempDir,
    /// The steps that made them.
    steps: Vec<Started>,
}

/// One run of a group, on the change or on the base.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct RunKey {
    pub group: usize,
    pub is_base: bool,
}

#[derive(Default)]
pub struct Artifacts(Mutex<HashMap<RunKey, Given>>);

impl Artifacts {
    /// To be called after each step of a job whose artifacts are received.
    pub(super) fn collect(&self, run: RunKey, steps: Vec<Started>, job_folder: &Path) -> io::Result<()> {
        let given = Given { files: run_files::unlinked_folder()?, steps };
        copy_files(&job_folder.join(ARTIFACTS), given.files.path())?;
        locked(&self.0).insert(run, given);
        Ok(())
    }

    pub(super) fn deliver(&self, plan: &Plan, run: RunKey, job_folder: &Path) -> Result<(), Unverified> {
        let all = locked(&self.0);
        for giver in &plan.groups[run.group].receives {
            let Some(given) = all.get(&RunKey { group: *giver, ..run }) else {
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
        locked(&self.0)
            .get(&RunKey { group, is_base: false })
            .map(|given| given.steps.clone())
            .unwrap_or_default()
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
