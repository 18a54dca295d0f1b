//! Reads what the repository declares, and under `--policy-from` what that commit declared too.

use std::sync::Arc;

use super::calls::Owner;
use super::{Plan, Project};
use crate::declared::{self, Declared, Home};
use crate::ecosystem::{Files, Site};
use crate::pipeline::Pipeline;
use crate::repo::Repo;

fn homes(pipeline: &Pipeline, projects: &[Arc<Project>]) -> Vec<Home> {
    let home = |project: &Arc<Project>| {
        let ecosystem = pipeline.projects[&project.kind].ecosystem?;
        Some(Home { ecosystem, folder: project.dir.clone(), manifest: project.manifest.clone() })
    };
    projects.iter().filter_map(home).collect()
}

fn read_in(repo: &Repo, pipeline: &Pipeline, homes: &[Home], owners: &[Owner]) -> Declared {
    let named = owners.iter().filter_map(|owner| {
        let ecosystem = pipeline.projects[&owner.project.kind].ecosystem?;
        let home =
            homes.iter().find(|home| home.ecosystem == ecosystem && home.folder == owner.project.dir)?;
        Some((home, owner.script.as_str(), owner.step.stage.as_deref().unwrap_or_default()))
    });
    declared::read(
        repo,
        pipeline,
        homes,
        &named.filter(|(home, script, _)| home.manifest.scripts.contains_key(*script)).collect::<Vec<_>>(),
    )
}

pub(super) fn now(plan: &Plan, owners: &[Owner]) -> Declared {
    read_in(&plan.repo, &plan.pipeline, &homes(&plan.pipeline, &plan.projects), owners)
}

/// In the copy of the commit whose policy holds.
pub(super) fn of_policy(plan: &Plan, owners: &[Owner]) -> Option<Declared> {
    plan.request.policy_from.as_ref().filter(|_| !plan.pipeline.declared.from.is_empty())?;
    Some(in_copy(plan, &plan.policy_root, owners))
}

/// In a folder with the files of another commit, for the projects that there are now.
pub(super) fn in_copy(plan: &Plan, root: &std::path::Path, owners: &[Owner]) -> Declared {
    let copy = Repo::without_git(root);
    let as_it_was = |home: Home| {
        let files = Files { repo: &copy, folder: &home.folder };
        let then = home.ecosystem.read(&Site { files, parent: None, path: None, is_alone: true }).ok()?;
        let manifest =
            Arc::new(crate::ecosystem::Manifest { scripts: then.scripts, ..(*home.manifest).clone() });
        Some(Home { manifest, ..home })
    };
    let homes: Vec<Home> = homes(&plan.pipeline, &plan.projects).into_iter().filter_map(as_it_was).collect();
    read_in(&copy, &plan.pipeline, &homes, owners)
}
