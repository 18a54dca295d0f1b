//! Turns what the repository declares, and the pipeline's own steps, into units.

use std::sync::Arc;

use indexmap::IndexMap;

use super::check::{self, Check, Owner, Source};
use super::ci::Ci;
use super::decision::{Decider, Decision};
use super::gather::{Gatherer, Unrun};
use super::jobs::{JobReader, ReadJob, Shape};
use super::locate::Locator;
use super::toolchains::Toolchains;
use super::{Plan, Unit, accounting, first, groups, like, unit, units};
use crate::ecosystem::{Files, Manifest, Site};
use crate::pipeline::{Diagnostics, Hook, Job, Loaded, Pipeline};
use crate::repo::Repo;
use crate::tools::{CommandReader, Home};

/// The part of a pipeline that the importers write.
#[derive(Default, serde::Deserialize)]
#[serde(default)]
pub struct Imported {
    pub jobs: IndexMap<String, Job>,
    pub hooks: IndexMap<String, Hook>,
}

/// What another commit declares, for the projects that there are now.
pub struct Earlier {
    pub imported: Imported,
    pub homes: Vec<Home>,
}

impl Earlier {
    /// `root` is a folder with that commit's files.
    pub fn read(plan: &Plan, root: &std::path::Path) -> Self {
        let copy = Repo::without_git(root);
        let mut homes = Vec::new();
        for home in self::homes(plan) {
            let files = Files { repo: &copy, folder: &home.folder };
            let Ok(then) = home.ecosystem.read(&Site { files, parent: None, path: None, is_alone: true })
            else {
                continue;
            };
            let manifest = Arc::new(Manifest { scripts: then.scripts, ..(*home.manifest).clone() });
            homes.push(Home { manifest, ..home });
        }
        Self { imported: imported_from(&copy, &plan.pipeline), homes }
    }
}

pub fn imported_from(repo: &Repo, pipeline: &Pipeline) -> Imported {
    toml::from_str(&crate::import::translate(repo, pipeline)).unwrap_or_default()
}

/// In the order in which pnpm starts its members' scripts, so that each finds what it needs built.
pub fn homes(plan: &Plan) -> Vec<Home> {
    let mut homes = Vec::new();
    for project in super::dependencies::sorted(plan) {
        if let Some(ecosystem) = plan.pipeline.projects[&project.kind].ecosystem {
            homes.push(Home { ecosystem, folder: project.dir.clone(), manifest: project.manifest.clone() });
        }
    }
    homes
}

/// What [`make`] adds to a plan.
pub(super) struct Declared {
    pub units: Vec<Unit>,
    pub groups: Vec<groups::Group>,
    pub ci_jobs: Vec<accounting::CiJob>,
    pub unrun: Vec<Unrun>,
    pub installs: Vec<(String, Vec<String>)>,
    pub notes: Vec<String>,
    pub missing_toolchains: Vec<(String, String)>,
}

pub(super) fn make(loaded: &Loaded, plan: &Plan) -> Result<Declared, Diagnostics> {
    let (homes, owners) = (homes(plan), check::owners(&plan.pipeline, &plan.projects));
    let reader = CommandReader::new(&plan.pipeline, &homes);
    let job_reader = JobReader { plan, reader: &reader };
    let read = job_reader.all(loaded)?;
    let derived = like::derive_all(plan, &read);
    let mut jobs = read;
    for one in &derived {
        let read = job_reader.read(one.name, one.name.to_owned(), &one.job, one.context.clone());
        jobs.extend(read.map(|job| ReadJob { runner_env: one.runner_env.clone(), ..job }));
    }
    let (checks, mut unrun, ci) = gather(loaded, plan, &reader, &owners, &jobs);

    let touched = loaded.touched_steps();
    let mut decider =
        Decider { loaded, plan, reader: &reader, ci: &ci, owners: &owners, touched, decided: Vec::new() };
    for check in checks {
        decider.add(check);
    }
    unrun.extend(decider.decided.iter().filter_map(|(check, decision)| left_to_ci(plan, check, decision)));

    let made = units::Maker::new(&decider).all(&jobs)?;
    unrun.extend(made.unrun);
    let mut units = first::link(plan, made.units, &decider.decided);
    let mut toolchains = Toolchains::new(&plan.repo);
    let groups = groups::assign(plan, &jobs, &mut units, &mut toolchains);
    pick_toolchains(&jobs, &mut units, &mut toolchains);
    let ci_jobs = accounting::of_jobs(&job_reader, &jobs, &decider.decided, &units);
    unit::add_parts(plan, &mut units);
    for file in jobs.iter().filter_map(|job| job.outdated.as_ref()) {
        let note = format!("{file} has changed, so the jobs that depend on it install their own packages");
        toolchains.notes.insert(note);
    }
    Ok(Declared {
        units,
        groups,
        ci_jobs,
        unrun,
        installs: installs(&jobs),
        notes: toolchains.notes.into_iter().collect(),
        missing_toolchains: toolchains.missing.into_iter().collect(),
    })
}

/// The checks in the order in which they are decided: CI's, then the project's scripts, then the other hooks.
fn gather(
    loaded: &Loaded,
    plan: &Plan,
    reader: &CommandReader,
    owners: &[Owner],
    jobs: &[ReadJob],
) -> (Vec<Check>, Vec<Unrun>, Ci) {
    let locator = Locator::new(plan, plan.finder(loaded));
    let mut gatherer =
        Gatherer { plan, reader, locator: &locator, owners, checks: Vec::new(), unrun: Vec::new() };
    for (index, job) in jobs.iter().enumerate() {
        gatherer.job(job, Some(index));
    }
    for (name, hook) in plan.pipeline.hooks.iter().filter(|(_, hook)| hook.in_ci) {
        gatherer.hook(name, hook);
    }
    let ci = Ci::of(plan, reader, jobs, &gatherer.checks);

    // Under `--policy-from`, the tools that the policy's commit calls run as well.
    if plan.request.policy_from.is_some() && !plan.pipeline.declared.from.is_empty() {
        let earlier = Earlier::read(plan, &plan.policy_root);
        let reader = CommandReader::new(&plan.pipeline, &earlier.homes);
        let mut then = Gatherer { reader: &reader, ..gatherer };
        then.calls_of(&earlier.imported);
        gatherer = Gatherer {
            reader: gatherer.reader,
            plan,
            locator: &locator,
            owners,
            checks: then.checks,
            unrun: then.unrun,
        };
    }

    gatherer.named_scripts();
    if !ci.is_known {
        gatherer.usual_tasks();
    }
    if ci.is_unread && !plan.has_nothing_new() {
        gatherer.usual_guards();
    }
    for (name, hook) in plan.pipeline.hooks.iter().filter(|(_, hook)| !hook.in_ci) {
        gatherer.hook(name, hook);
    }
    (gatherer.checks, gatherer.unrun, ci)
}

/// A hook or script that is listed as not checked. A job's check is accounted for with its job.
fn left_to_ci(plan: &Plan, check: &Check, decision: &Decision) -> Option<Unrun> {
    let Decision::LeftToCi(reason) = decision else { return None };
    let what = match &check.source {
        Source::Job { .. } => return None,
        Source::Hook { name, .. } => name.clone(),
        Source::Script => check.shown(),
    };
    let stage = check.stage.clone().filter(|_| !check.is_suite || plan.is_on("all_suites"));
    plan.is_live(check.stage.as_deref()).then(|| Unrun {
        what,
        origin: check.place().origin.to_string(),
        reason: reason.clone(),
        concerns: stage.map(|stage| (stage, check.folder().to_owned())),
    })
}

/// For the commands that run in the working tree. A group has its own.
fn pick_toolchains(jobs: &[ReadJob], units: &mut [Unit], toolchains: &mut Toolchains) {
    let nothing = IndexMap::new();
    for unit in units
        .iter_mut()
        .filter(|unit| unit.gate.may_run() && unit.commands.run.is_some() && !unit.is_sandboxed())
    {
        let index = match unit.check.as_ref().map(|check| &check.source) {
            Some(Source::Job { index, .. }) => *index,
            _ => unit.in_job.as_ref().map(|step| step.job),
        };
        let job = index.map(|index| &jobs[index]);
        let (asked, origin) = job.map_or((&nothing, String::new()), |job| (&job.toolchain, job.origin()));
        unit.toolchain = toolchains.for_folder(unit.folder(), asked, &origin);
    }
}

/// The commands that say which packages the tools of plain jobs need, each with its folder.
fn installs(jobs: &[ReadJob]) -> Vec<(String, Vec<String>)> {
    let mut all = Vec::new();
    let steps = jobs.iter().filter(|job| job.shape == Shape::Tools).flat_map(|job| &job.steps);
    for mention in steps.flat_map(|step| &step.mentions) {
        if mention.is_launcher || mention.installs() {
            all.push((
                mention.place.folder.clone(),
                mention.words.iter().map(|word| word.text.clone()).collect(),
            ));
        }
    }
    all
}
