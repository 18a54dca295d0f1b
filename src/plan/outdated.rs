//! The files of a change that say which packages to install. The user's own packages may not match them.

use super::gather::frozen_installs;
use super::jobs::ReadJob;
use super::{Plan, Project, Purpose};
use crate::repo::globs::Globs;
use crate::repo::paths;
use crate::tools::COMMANDS;

pub(super) struct Outdated<'a> {
    pub file: &'a str,
    pub project: &'a Project,
}

impl Outdated<'_> {
    /// Whether it is a manifest, and a job installs from a lock file that must match it. The lock file then decides.
    pub fn is_frozen_in(&self, plan: &Plan, job: &ReadJob) -> bool {
        let mentions = job.running_steps().flat_map(|step| &step.mentions);
        mentions.flat_map(|one| frozen_installs(plan, one)).any(|(manager, folder)| {
            let names = &COMMANDS.lock_files[manager].manifests;
            paths::within(&folder, self.file).is_some()
                && names.iter().any(|name| name == paths::name(self.file))
        })
    }
}

pub(super) fn files(plan: &Plan) -> Vec<Outdated<'_>> {
    // Fixers work in the user's tree. Before the first commit, there are no earlier dependencies.
    if plan.request.purpose == Purpose::Fixing || !matches!(plan.repo.head(), Ok(Some(_))) {
        return Vec::new();
    }
    let Ok(change) = plan.change() else { return Vec::new() };
    let mut all = Vec::new();
    for (kind, globs) in &COMMANDS.dependencies {
        let globs = Globs::new(globs).expect("a valid preset");
        for file in change.files.iter().filter(|file| globs.matches(file)) {
            let project = plan.projects.iter().rfind(|it| it.kind == *kind && it.holds(file));
            all.extend(project.map(|project| Outdated { file, project }));
        }
    }
    all
}
