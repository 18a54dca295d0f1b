//! Works out the commands that install what a plan lacks.

mod browser;
mod job;
mod python;
pub mod warm;

use std::collections::HashSet;

pub use job::{Job, QUIET_VARIABLES};

use crate::ecosystem::Ecosystem;
use crate::plan::{Group, Plan, Project, Supply, Unit};
use crate::sandbox::{services, toolchain};

#[derive(Default)]
pub struct Lacking {
    pub jobs: Vec<Job>,
    /// Programs that gate cannot install, each with what would.
    pub by_hand: Vec<String>,
}

fn is_found(program: &str, path: Option<std::ffi::OsString>, plan: &Plan) -> bool {
    which::which_in(program, path.or_else(|| std::env::var_os("PATH")), &plan.repo.root).is_ok()
}

/// The package manager, where it is not there in the version that the project names, and then the project's packages.
fn of_project(plan: &Plan, project: &Project, flags: &[String]) -> Vec<Job> {
    let Some(install) = project.manifest.install.as_ref().filter(|install| !install.is_done) else {
        return Vec::new();
    };
    let manager = Supply::of_manager(&project.manifest);
    let is_lacking = |manager: &&Supply| {
        manager.installed().is_none() && (!manager.pins.is_empty() || !is_found(&manager.program, None, plan))
    };
    let mut jobs = manager.iter().filter(is_lacking).flat_map(job::into_cache).collect::<Vec<_>>();
    let fills = match plan.pipeline.projects[&project.kind].ecosystem {
        Some(Ecosystem::Node) => Some("node_modules"),
        Some(Ecosystem::Python) => Some(".venv"),
        Some(Ecosystem::Php) => Some("vendor"),
        _ => None,
    };
    let path = manager.iter().flat_map(Supply::bins).collect();
    jobs.push(Job {
        folder: install.folder.clone(),
        command: [&install.command[..], flags].concat(),
        path,
        fills,
        parts: Vec::new(),
    });
    jobs
}

pub fn lacking(plan: &Plan) -> Lacking {
    // A step that only counts a project's lines as untested needs none of its packages.
    let starts_nothing = |unit: &Unit| unit.step.run.as_deref().map(str::trim) == Some("true");
    let is_due = |unit: &&Unit| unit.gate.may_run() && unit.part_of.is_none() && !starts_nothing(unit);
    let installs_its_own = |unit: &&Unit| {
        unit.placement.is_some_and(|it| plan.groups[it.group].installs_packages && it.is_confined)
    };
    let (apart, due): (Vec<&Unit>, Vec<&Unit>) = plan.units.iter().filter(is_due).partition(installs_its_own);
    // A built-in check, and a tool for any repository, need none of a project's packages.
    let needs_packages = |unit: &Unit| match (&unit.project, &unit.supply) {
        (Some(_), _) => true,
        (None, Some(supply)) => supply.comes_with_project,
        (None, None) => unit.commands.run.is_some(),
    };
    let is_python =
        |project: &Project| plan.pipeline.projects[&project.kind].ecosystem == Some(Ecosystem::Python);
    let mut lacking = Lacking::default();
    let is_absent = |folder: &String| !plan.repo.root.join(folder).join(".git").exists();
    if plan.repo.status().is_ok_and(|status| status.submodules.iter().any(is_absent)) {
        lacking.jobs.push(Job::new(&["git", "submodule", "update", "--init", "--recursive"], []));
    }
    for (tool, version) in &plan.missing_toolchains {
        lacking.jobs.extend(
            toolchain::install_command(tool, version).map(|command| Job { command, ..Job::default() }),
        );
    }
    let is_due_group = |group: &&Group| group.members.iter().any(|unit| plan.units[*unit].gate.may_run());
    for group in plan.groups.iter().filter(is_due_group) {
        let is_lacking = |supply: &&Supply| {
            supply.installed().is_none()
                && (!supply.pins.is_empty() || !is_found(&supply.program, None, plan))
        };
        lacking.jobs.extend(group.programs.iter().filter(is_lacking).flat_map(job::into_cache));
        let servers =
            group.services.iter().filter_map(|wanted| services::find(&plan.pipeline.services, wanted));
        lacking.by_hand.extend(servers.filter_map(|spec| services::is_available(spec).err()?.fix));
    }
    for supply in
        apart.iter().filter_map(|unit| unit.supply.as_ref()).filter(|supply| supply.installed().is_none())
    {
        lacking.jobs.extend(job::into_cache(supply));
    }
    let mut environments = HashSet::new();
    for project in &plan.projects {
        let is_checked = due.iter().any(|unit| {
            needs_packages(unit)
                && project.holds(unit.folder())
                && unit.project.as_ref().is_none_or(|its| its.kind == project.kind)
        });
        if !is_python(project)
            && (is_checked
                || !project.manifest.packages.is_empty()
                    && project.dir.is_empty()
                    && due.iter().any(|unit| needs_packages(unit)))
        {
            lacking.jobs.extend(of_project(plan, project, &[]));
        } else if is_checked && is_python(project) {
            let environment = python::Environment::of(plan, project, &due);
            if environments.insert(environment.folder.clone()) {
                lacking.jobs.extend(of_project(plan, project, &environment.flags()));
                lacking.jobs.extend(environment.jobs());
            }
        }
    }
    for (unit, supply) in due.iter().filter_map(|unit| Some((unit, unit.supply.as_ref()?))) {
        let has_launcher = unit.project.as_ref().is_some_and(|project| !project.manifest.launcher.is_empty());
        let is_there = has_launcher
            || supply.program.is_empty()
            || is_found(&supply.program, unit.path(plan, unit.folder()), plan);
        let is_of_project = unit.step.project.is_some();
        let in_environment = unit.project.as_ref().is_some_and(|project| {
            is_of_project
                && is_python(project)
                && environments.iter().any(|folder| project.dir.starts_with(folder.as_str()))
        });
        let is_pinned = !supply.pins.is_empty() && supply.package.is_some();
        // A project that is yet to be installed may or may not bring a tool that no manifest lists.
        let is_listed =
            |name: &String| plan.projects.iter().any(|project| project.manifest.packages.contains(name));
        let is_unlisted =
            supply.package.as_ref().is_some_and(|(registry, name)| registry == "npm" && !is_listed(name));
        if is_pinned && supply.installed().is_none()
            || !is_there
                && (!supply.comes_with_project || is_unlisted)
                && !in_environment
                && supply.package.is_some()
        {
            lacking.jobs.extend(job::into_cache(supply));
        } else if !is_there && !supply.comes_with_project && !in_environment {
            let how = unit.tool.as_ref().and_then(|tool| tool.install.clone());
            lacking.by_hand.push(how.map_or_else(
                || supply.program.clone(),
                |how| format!("{}, as with `{how}`", supply.program),
            ));
        }
    }
    lacking.jobs.extend(browser::jobs(plan, &due));
    let mut seen = HashSet::new();
    lacking.jobs.retain(|job| seen.insert((job.folder.clone(), job.command.clone())));
    lacking.by_hand.sort();
    lacking.by_hand.dedup();
    lacking
}
