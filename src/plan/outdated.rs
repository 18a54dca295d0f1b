//! The files of a change that say which packages to install. The user's own packages may not match them.

use super::{Plan, Project, Purpose};
use crate::ecosystem::Files;
use crate::repo::globs::Globs;
use crate::tools::COMMANDS;

pub(super) struct Outdated<'a> {
    pub file: &'a str,
    pub project: &'a Project,
}

pub(super) fn files(plan: &Plan) -> Vec<Outdated<'_>> {
    // Setup and fixers work in the user's tree. Before the first commit, there are no earlier dependencies.
    if plan.request.purpose != Purpose::Judging || !matches!(plan.repo.head(), Ok(Some(_))) {
        return Vec::new();
    }
    let Ok(change) = plan.change() else { return Vec::new() };
    let mut all = Vec::new();
    for (kind, names) in &COMMANDS.dependencies {
        let lists = Globs::new(&[&names.locks[..], &names.requirements].concat()).expect("a valid preset");
        let manifests = Globs::new(&names.manifests).expect("a valid preset");
        let locks: Vec<&str> = names.locks.iter().map(String::as_str).collect();
        for file in change.files.iter().filter(|file| lists.matches(file) || manifests.matches(file)) {
            let Some(project) = plan.projects.iter().rfind(|it| it.kind == *kind && it.holds(file)) else {
                continue;
            };
            let is_locked = Files { repo: &plan.repo, folder: &project.dir }.above_with(&locks).is_some();
            if lists.matches(file) || !is_locked {
                all.push(Outdated { file, project });
            }
        }
    }
    all
}
