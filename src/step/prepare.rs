//! The setup of one step in one run, which may lie in a sandbox.

use super::job::{Invocation, Job};
use super::setup::{Setup, absent};
use crate::record::store::{STATE, file_name};
use crate::repo::paths;
use crate::unverified::Unverified;

impl Setup {
    pub fn new(job: &Job, invocation: &Invocation) -> Result<Self, Unverified> {
        let (unit, name) = (job.unit(), file_name(&job.id) + &invocation.tag);
        let workspace =
            job.opened().and_then(|opened| opened.sandbox.as_ref()).map(|sandbox| &sandbox.workspace);
        if unit.reads.has("state") {
            let state =
                workspace.map_or_else(|| job.plan().repo.root.join(STATE), |it| it.kept().join("state"));
            std::fs::create_dir_all(state).map_err(|error| format!("gate could not run it: {error}"))?;
        }
        let writable = match workspace.filter(|_| unit.is_sandboxed()) {
            Some(workspace) => workspace.temp(),
            None => job.runner.folder.path.clone(),
        };
        let context = job
            .group
            .as_ref()
            .map_or(invocation.context.clone(), |group| group.enter(unit, &invocation.context));
        let (out, log) = (writable.join("out").join(&name), job.log_name(&invocation.tag));
        let mut setup = Self::at(job.plan(), unit, &job.id, &context, invocation.root, out, log)?;
        if let Some((group, opened)) = job.group.as_ref().zip(job.opened()) {
            opened.adapt(job, &setup.folder, &group.exported(), &mut setup.launch)?;
        }
        if let Some(folder) = invocation.suite {
            crate::selection::Request::add_to(&mut setup.launch, folder);
        }
        Ok(setup)
    }

    /// For a step without a command of the usual kind: ready to run, with its `out` folder.
    pub async fn complete(job: &Job) -> Result<Self, Unverified> {
        job.open().await?;
        if let Some(sandbox) = job.opened().and_then(|opened| opened.sandbox.as_ref()) {
            sandbox.workspace.record_writes(None);
        }
        let setup = Self::new(job, &Invocation::first(job))?;
        if let Some((_, absent)) =
            absent(job.unit(), &setup.context, |tool, missing| setup.lacks(tool, missing))?.into_iter().next()
        {
            return Err(absent);
        }
        if !setup.launch.dir.is_dir() {
            return Err(format!("its folder {} does not exist", paths::shown(&setup.folder)).into());
        }
        std::fs::create_dir_all(&setup.out)?;
        Ok(setup)
    }
}
