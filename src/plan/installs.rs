//! Where a job gets its packages from, and which of its steps a later run may pass over.

use std::collections::{HashMap, HashSet};
use std::sync::LazyLock;

use regex::Regex;

use super::jobs::{ReadJob, ReadStep, Shape};
use super::{Plan, pins};
use crate::ecosystem::python;
use crate::record::Category;
use crate::shell::Word;
use crate::text::any_wildcard;
use crate::tools::{COMMANDS, Mention, patterns};

#[derive(PartialEq)]
pub enum Installing {
    /// It has no install step, and gets a copy of the user's packages.
    Nothing,
    /// It installs its own packages, in every run.
    EachTime,
    /// The steps at these positions only install. They are passed over while nothing that they read has changed.
    Once(Vec<usize>),
}

impl Installing {
    pub(super) fn of(plan: &Plan, job: &ReadJob) -> Self {
        let by_manager = positions(job, Mention::installs);
        if !by_manager.is_empty() {
            let is_apart = by_manager.iter().all(|at| job.steps[*at].only_installs());
            return Self::reusing(job, by_manager[0], by_manager, is_apart);
        }
        // A command such as `make install` expects a checkout without packages. After a gap or with another job's
        // files, they may have come from there instead.
        let is_script = |one: &Mention| one.is_install_script(&plan.pipeline.declared);
        let by_script = positions(job, is_script);
        let Some(first) = by_script.first() else { return Self::Nothing };
        if !job.is_ci()
            || !job.job.receives.is_empty()
            || job.steps[..*first].iter().any(ReadStep::leaves_gap)
        {
            return Self::Nothing;
        }
        // Such a script may also fill a database, which is new in every run.
        let is_apart = job.services.is_empty()
            && by_script.iter().all(|at| has_only(&job.steps[*at].mentions, is_script));
        Self::reusing(job, 0, by_script, is_apart)
    }

    /// Packages that are installed anew after a check must not be there for that check. One may be an artifact.
    fn reusing(job: &ReadJob, start: usize, installs: Vec<usize>, is_apart: bool) -> Self {
        let end = installs.last().copied().unwrap_or(start);
        let follows_check = job.steps[start..end].iter().any(|step| step.runs() && step.stage.is_some());
        if is_apart && !follows_check && job.job.receives.is_empty() {
            Self::Once(installs)
        } else {
            Self::EachTime
        }
    }

    pub fn passes_over(&self, position: usize) -> bool {
        matches!(self, Self::Once(steps) if steps.contains(&position))
    }
}

/// Sends a job of known tools to the sandbox if it tests with other packages than the user has, as for an older Django.
pub(super) fn give_own_packages(plan: &Plan, jobs: &mut [ReadJob]) {
    let mut by_origin: HashMap<String, HashSet<String>> = HashMap::new();
    for job in jobs.iter().filter(|job| job.shape == Shape::Tools) {
        by_origin.entry(declaration(job)).or_default().insert(installs_of(job));
    }
    for job in jobs.iter_mut().filter(|job| job.shape == Shape::Tools) {
        let differs_in_matrix = by_origin[&declaration(job)].len() > 1;
        let has_own_version = job.running_steps().flat_map(|step| &step.mentions).any(chooses_version);
        if (differs_in_matrix || has_own_version) && depends_on_packages(plan, job) {
            job.shape = Shape::Whole;
        }
    }
}

/// It is the same for all entries of a matrix.
fn declaration(job: &ReadJob) -> String {
    job.job.origin.clone().unwrap_or_else(|| job.name.to_owned())
}

/// The commands that install a job's packages, and the variables that steer them.
fn installs_of(job: &ReadJob) -> String {
    let mentions = job.running_steps().flat_map(|step| &step.mentions);
    let commands: Vec<_> = mentions.filter(|one| one.installs()).map(|one| &one.words).collect();
    let variables = job.job.env.iter().chain(job.running_steps().flat_map(|step| &step.step.env));
    let variables: Vec<_> =
        variables.filter(|(name, _)| any_wildcard(&COMMANDS.install_variables, name)).collect();
    format!("{commands:?} {variables:?}")
}

fn chooses_version(mention: &Mention) -> bool {
    static NAMES_VERSION: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(&COMMANDS.names_version).expect("a valid preset"));
    let is_idle =
        |word: &str| python::named_by(word).is_some_and(|name| any_wildcard(&COMMANDS.idle_packages, &name));
    let is_versioned = |word: &Word| NAMES_VERSION.is_match(&word.text) && !is_idle(&word.text);
    patterns::matches(&COMMANDS.other_versions, &mention.words)
        || patterns::matches(&COMMANDS.adds_packages, &mention.words)
            && mention.words.iter().any(is_versioned)
}

/// Whether a job runs tests, or a type checker that gets no environment of its own.
fn depends_on_packages(plan: &Plan, job: &ReadJob) -> bool {
    let mut calls = job.running_steps().flat_map(|step| &step.mentions).filter_map(|one| one.call.as_ref());
    calls.any(|call| {
        let stage = plan.pipeline.any_step(&call.tool).and_then(|step| step.stage.as_deref());
        matches!(plan.category(stage), Some(Category::Test | Category::Type))
            && pins::of_tool(plan, &job.steps, &call.tool).is_none()
    })
}

/// Of the running steps that have such a command.
fn positions(job: &ReadJob, is_wanted: impl Fn(&Mention) -> bool) -> Vec<usize> {
    let has_one = |step: &ReadStep| step.runs() && step.mentions.iter().any(&is_wanted);
    (0..job.steps.len()).filter(|at| has_one(&job.steps[*at])).collect()
}

/// Whether some commands install packages, and otherwise only prepare for that.
pub fn only_installs(mentions: &[Mention]) -> bool {
    mentions.iter().any(Mention::installs) && has_only(mentions, Mention::installs)
}

fn has_only(mentions: &[Mention], installs: impl Fn(&Mention) -> bool) -> bool {
    let prepares = |one: &Mention| {
        [&COMMANDS.idle, &COMMANDS.beside_installs].iter().any(|list| patterns::matches(list, &one.words))
    };
    mentions.iter().all(|one| one.is_launcher || installs(one) || prepares(one))
}
