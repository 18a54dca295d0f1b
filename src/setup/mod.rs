//! Works out the commands that install what a plan lacks.

mod again;
mod browser;
mod hooks;
mod job;
mod python;
pub mod warm;

use std::collections::HashSet;

pub use again::incomplete_projects;
pub use hooks::SavedHooks;
pub use job::{INSTALL_VARIABLES, Job};

use crate::ecosystem::Ecosystem;
use crate::plan::{Enforcement, Group, Plan, Project, Supply, Unit};
use crate::sandbox::{services, toolchain};

#[derive(Default)]
pub struct Lacking {
    /// They come first, since the other commands depend on which versions are installed.
    pub toolchains: Vec<Job>,
    pub jobs: Vec<Job>,
    /// Programs that gate cannot install, each with what would.
    pub by_hand: Vec<String>,
}

fn is_found(program: &str, path: Option<std::ffi::OsString>, plan: &Plan) -> bool {
    which::which_in(program, path.or_else(|| std::env::var_os("PATH")), &plan.repo.root).is_ok()
}

/// The package manager, where it is not there in the version that the project names, and then the project's packages.
fn of_project(plan: &Plan, project: &Project, flags: &[String], is_incomplete: bool) -> Vec<Job> {
    let Some(install) = project.manifest.install.as_ref().filter(|it| !it.is_done || is_incomplete) else {
        return Vec::new();
    };
    let manager = Supply::of_manager(&project.manifest);
    let mut jobs: Vec<Job> =
        manager.iter().filter(|it| is_uncached(plan, it)).flat_map(job::into_cache).collect();
    let fills = match plan.pipeline.projects[&project.kind].ecosystem {
        Some(Ecosystem::Node) => Some("node_modules"),
        Some(Ecosystem::Python) => Some(".venv"),
        Some(Ecosystem::Php) => Some("vendor"),
        _ => None,
    };
    let path = manager.iter().flat_map(Supply::bins).collect();
    // `npm ci` would first remove all the packages that are there.
    let command = match install.is_done && install.command == ["npm", "ci"] {
        true => ["npm", "install", "--no-save"].map(String::from).to_vec(),
        false => [&install.command[..], flags].concat(),
    };
    jobs.push(Job { folder: install.folder.clone(), command, path, fills, ..Job::default() });
    jobs
}

/// `incomplete` are the folders of the projects that lack some of their packages.
pub fn lacking(plan: &Plan, incomplete: &[String]) -> Lacking {
    let (in_jobs, in_tree): (Vec<&Unit>, Vec<&Unit>) = plan
        .units
        .iter()
        .filter(|unit| starts_something(unit))
        .partition(|unit| installs_its_own(plan, unit));
    let mut lacking = Lacking::default();
    lacking.add_submodules(plan);
    for (tool, version) in &plan.missing_toolchains {
        let command = toolchain::install_command(tool, version);
        // A run takes the nearest version in its place.
        lacking.toolchains.extend(command.map(|command| Job {
            command,
            is_optional: true,
            ..Job::default()
        }));
    }
    for group in &plan.groups {
        lacking.add_for_group(plan, group);
    }
    for supply in in_jobs.iter().filter_map(|unit| unit.supply.as_ref()) {
        if supply.installed().is_none() {
            lacking.jobs.extend(job::into_cache(supply));
        }
    }
    let environments = lacking.add_packages(plan, &in_tree, incomplete);
    for unit in &in_tree {
        lacking.add_tool(plan, unit, &environments);
    }
    lacking.jobs.extend(browser::jobs(plan, &in_tree));

    let required: HashSet<_> = lacking.jobs.iter().filter(|job| !job.is_optional).map(Job::key).collect();
    let mut seen = HashSet::new();
    lacking.jobs.retain(|job| seen.insert(job.key()));
    for job in &mut lacking.jobs {
        job.is_optional = !required.contains(&job.key());
    }
    lacking.by_hand.sort();
    lacking.by_hand.dedup();
    lacking
}

/// A step that only counts a project's lines as untested starts nothing.
fn starts_something(unit: &Unit) -> bool {
    unit.gate.may_run() && unit.part_of.is_none() && unit.step.run.as_deref().map(str::trim) != Some("true")
}

fn installs_its_own(plan: &Plan, unit: &Unit) -> bool {
    unit.placement.is_some_and(|it| it.is_confined && plan.groups[it.group].installs_packages)
}

/// A built-in check, and a tool for any repository, need none of a project's packages.
fn needs_packages(unit: &Unit) -> bool {
    match (&unit.project, &unit.supply) {
        (Some(_), _) => true,
        (None, Some(supply)) => supply.comes_with_project,
        (None, None) => unit.commands.run.is_some(),
    }
}

fn uses_packages_of(unit: &Unit, project: &Project) -> bool {
    let is_of_its_kind = unit.project.as_ref().is_none_or(|its| its.kind == project.kind);
    needs_packages(unit) && is_of_its_kind && project.holds(unit.folder())
}

fn is_python(plan: &Plan, project: &Project) -> bool {
    plan.pipeline.projects[&project.kind].ecosystem == Some(Ecosystem::Python)
}

/// Whether gate must put a program into its cache: it is pinned or not on PATH, and is not there yet.
fn is_uncached(plan: &Plan, supply: &Supply) -> bool {
    supply.installed().is_none() && (!supply.pins.is_empty() || !is_found(&supply.program, None, plan))
}

/// Whether its tool goes into one of the virtual environments in these folders.
fn is_in_environment(plan: &Plan, unit: &Unit, environments: &HashSet<String>) -> bool {
    let Some(project) = unit.project.as_ref().filter(|_| unit.step.project.is_some()) else { return false };
    is_python(plan, project) && environments.iter().any(|folder| project.dir.starts_with(folder.as_str()))
}

/// A project that is yet to be installed may or may not bring an npm package that no manifest lists.
fn is_unlisted(plan: &Plan, supply: &Supply) -> bool {
    let Some((registry, name)) = &supply.package else { return false };
    registry == "npm" && !plan.projects.iter().any(|project| project.manifest.packages.contains(name))
}

impl Lacking {
    /// `users` are the units that need them.
    fn add(&mut self, jobs: Vec<Job>, users: &[&Unit]) {
        let is_optional = users.iter().all(|unit| unit.enforcement != Enforcement::Blocking);
        self.jobs.extend(jobs.into_iter().map(|job| Job { is_optional, ..job }));
    }

    fn add_submodules(&mut self, plan: &Plan) {
        let Ok(status) = plan.repo.status() else { return };
        if status.submodules.iter().any(|folder| !plan.repo.root.join(folder).join(".git").exists()) {
            self.jobs.push(Job::new(&["git", "submodule", "update", "--init", "--recursive"], []));
        }
    }

    fn add_for_group(&mut self, plan: &Plan, group: &Group) {
        if !group.members.iter().any(|unit| plan.units[*unit].gate.may_run()) {
            return;
        }
        for supply in group.programs.iter().filter(|supply| is_uncached(plan, supply)) {
            self.jobs.extend(job::into_cache(supply));
        }
        for wanted in &group.services {
            if let Some(Err(missing)) =
                services::find(&plan.pipeline.services, wanted).map(services::is_available)
            {
                self.by_hand.extend(missing.fix.map(String::from));
            }
        }
    }

    /// Gives the folders of the virtual environments that it fills.
    fn add_packages(&mut self, plan: &Plan, units: &[&Unit], incomplete: &[String]) -> HashSet<String> {
        let mut environments = HashSet::new();
        for project in &plan.projects {
            // The root's packages often hold the tools of the projects below it.
            let holds_tools =
                !is_python(plan, project) && project.dir.is_empty() && !project.manifest.packages.is_empty();
            let is_user =
                |unit: &&Unit| uses_packages_of(unit, project) || holds_tools && needs_packages(unit);
            let users: Vec<&Unit> = units.iter().copied().filter(is_user).collect();
            if users.is_empty() {
                continue;
            }
            if !is_python(plan, project) {
                let is_incomplete = incomplete.contains(&project.dir);
                self.add_unless_linked(plan, of_project(plan, project, &[], is_incomplete), &users);
                continue;
            }
            let environment = python::Environment::of(plan, project, units, incomplete);
            if environments.insert(environment.folder.clone()) {
                self.add(of_project(plan, project, &environment.flags(), environment.is_incomplete), &users);
                self.add(environment.jobs(), &users);
            }
        }
        environments
    }

    fn add_unless_linked(&mut self, plan: &Plan, mut jobs: Vec<Job>, users: &[&Unit]) {
        let install = jobs.last().filter(|job| job.fills == Some("node_modules"));
        if let Some(link) = install.and_then(|job| again::linked_package(plan, &job.folder)) {
            jobs.pop();
            let link = link.display();
            self.by_hand
                .push(format!("the project's packages, since an install would remove your link {link}"));
        }
        self.add(jobs, users);
    }

    fn add_tool(&mut self, plan: &Plan, unit: &Unit, environments: &HashSet<String>) {
        let Some(supply) = &unit.supply else { return };
        let is_pinned = !supply.pins.is_empty() && supply.package.is_some();
        if is_pinned && supply.installed().is_none() {
            return self.add(job::into_cache(supply), &[unit]);
        }
        let has_launcher = unit.project.as_ref().is_some_and(|project| !project.manifest.launcher.is_empty());
        if has_launcher
            || supply.program.is_empty()
            || is_found(&supply.program, unit.path(plan, unit.folder()), plan)
            || is_in_environment(plan, unit, environments)
        {
            return;
        }
        if supply.package.is_some() && (!supply.comes_with_project || is_unlisted(plan, supply)) {
            self.add(job::into_cache(supply), &[unit]);
        } else if !supply.comes_with_project {
            self.by_hand.push(match unit.tool.as_ref().and_then(|tool| tool.install.as_ref()) {
                Some(how) => format!("{}, as with `{how}`", supply.program),
                None => supply.program.clone(),
            });
        }
    }
}
