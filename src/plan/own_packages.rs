//! Sends a job of known tools to the sandbox if it needs other packages than the user has, as for an older Django.

use std::cell::LazyCell;
use std::collections::{HashMap, HashSet};
use std::sync::{Arc, LazyLock};

use regex::Regex;

use super::check::{self, Owner, steps_for};
use super::jobs::{ReadJob, ReadStep, Shape, StepKind};
use super::outdated::{self, Outdated};
use super::{Plan, Project, pins};
use crate::ecosystem::python;
use crate::pipeline::{Condition, Step};
use crate::record::Category;
use crate::repo::paths;
use crate::shell::Word;
use crate::text::any_wildcard;
use crate::tools::{COMMANDS, Call, Mention, Obstacle, patterns};

pub(super) fn assign(plan: &Plan, jobs: &mut [ReadJob]) {
    let split = jobs.iter_mut().filter(|job| job.shape == Shape::Tools);
    let split: Vec<_> = split.map(|job| (calls_using_packages(plan, job), job)).collect();
    let mut first_installs: HashMap<(String, String), Installs> = HashMap::new();
    let mut contested = HashSet::new();
    for (calls, job) in split.iter().filter(|(_, job)| !job.job.only_if_checks) {
        let own = Installs::of(job);
        for call in calls {
            if *first_installs.entry(call.clone()).or_insert_with(|| own.clone()) != own {
                contested.insert(call.clone());
            }
        }
    }
    let outdated = LazyCell::new(|| outdated::files(plan));
    let owners = LazyCell::new(|| check::owners(&plan.pipeline, &plan.projects));
    for (calls, job) in split {
        if calls.iter().any(|call| contested.contains(call)) || !calls.is_empty() && chooses_versions(job) {
            job.shape = Shape::Whole;
        } else if mentions(job).any(Mention::installs) {
            let concerns =
                |one: &&Outdated| depends_on(plan, job, one.project) && !one.is_frozen_in(plan, job);
            if let Some(one) = outdated.iter().find(concerns) {
                (job.outdated, job.shape) = (Some(one.file.to_owned()), Shape::Whole);
                for step in job.steps.iter_mut().filter(|step| is_overruled(plan, &owners, step)) {
                    let reason = "its checks are skipped, turned off or replaced".to_owned();
                    step.kind = StepKind::Gap(Obstacle { reason, may_prepare: false });
                }
            }
        }
    }
}

fn mentions<'j>(job: &'j ReadJob) -> impl Iterator<Item = &'j Mention> {
    job.running_steps().flat_map(|step| &step.mentions)
}

/// Whether the user skips, turns off or replaces all the checks of a step, which would not run if the job were split.
fn is_overruled(plan: &Plan, owners: &[Owner], step: &ReadStep) -> bool {
    let is_out = |(name, step): (&str, &Step)| {
        let is_replaced = plan.pipeline.tool(name).map_or(!step.is_composed(None), |_| step.run.is_some());
        let is_skipped = plan.request.skip.iter().any(|it| it == name || Some(it) == step.stage.as_ref());
        is_skipped || is_replaced || Condition::is_off(&step.when)
    };
    let mut calls = step.mentions.iter().filter(|one| one.call.is_some());
    step.calls_tools()
        && !step.mentions.iter().any(Mention::installs)
        && calls.all(|call| steps_for(&plan.pipeline, owners, call).into_iter().any(is_out))
}

fn variables<'j>(job: &'j ReadJob) -> impl Iterator<Item = (&'j String, &'j serde_json::Value)> {
    job.job.env.iter().chain(job.running_steps().flat_map(|step| &step.step.env))
}

/// The commands that install a job's packages, and the variables that steer them.
#[derive(Clone, PartialEq)]
struct Installs {
    commands: Vec<Vec<Word>>,
    variables: Vec<(String, serde_json::Value)>,
}

impl Installs {
    fn of(job: &ReadJob) -> Self {
        let commands = mentions(job).filter(|one| one.installs() && !one.installs_only_helpers());
        let steering = variables(job).filter(|(name, _)| any_wildcard(&COMMANDS.install_variables, name));
        Self {
            commands: commands.map(|one| one.words.clone()).collect(),
            variables: steering.map(|(name, value)| (name.clone(), value.clone())).collect(),
        }
    }
}

fn chooses_versions(job: &ReadJob) -> bool {
    let mut names =
        variables(job).map(|(name, _)| name).chain(mentions(job).flat_map(|one| one.place.env.keys()));
    names.any(|name| COMMANDS.version_variables.contains(name)) || mentions(job).any(names_version)
}

fn names_version(mention: &Mention) -> bool {
    static NAMES_VERSION: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(&COMMANDS.names_version).expect("a valid preset"));
    let is_idle =
        |word: &str| python::named_by(word).is_some_and(|name| any_wildcard(&COMMANDS.idle_packages, &name));
    let is_versioned = |word: &Word| NAMES_VERSION.is_match(&word.text) && !is_idle(&word.text);
    patterns::matches(&COMMANDS.other_versions, &mention.words)
        || patterns::matches(&COMMANDS.adds_packages, &mention.words)
            && mention.words.iter().any(is_versioned)
}

/// A job's calls of tools that get no environment of their own, each with the tool's step.
fn unpinned_calls<'a>(plan: &'a Plan, job: &'a ReadJob) -> impl Iterator<Item = (&'a Call, &'a Arc<Step>)> {
    let calls = mentions(job).filter_map(|one| one.call.as_ref());
    let unpinned = calls.filter(|call| pins::of_tool(plan, &job.steps, &call.tool).is_none());
    unpinned.filter_map(|call| Some((call, plan.pipeline.any_step(&call.tool)?)))
}

/// Whether one of a job's tools may come from a project's packages, or load them.
fn depends_on(plan: &Plan, job: &ReadJob, project: &Project) -> bool {
    unpinned_calls(plan, job).any(|(call, step)| {
        step.project.as_ref().is_none_or(|kind| *kind == project.kind)
            && paths::overlap(&project.dir, &call.place.folder)
    })
}

/// A job's test runners and type checkers, each with its folder.
fn calls_using_packages(plan: &Plan, job: &ReadJob) -> Vec<(String, String)> {
    let mut all = Vec::new();
    for (call, step) in unpinned_calls(plan, job) {
        if matches!(plan.category(step.stage.as_deref()), Some(Category::Test | Category::Type)) {
            all.push((call.tool.clone(), call.place.folder.clone()));
        }
    }
    all
}
