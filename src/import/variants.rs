//! Collapses the entries of a matrix that differ only in operating system, or in the version of a toolchain or server.

use std::collections::{BTreeMap, HashSet};

use indexmap::IndexMap;

use super::output::{Job, Service, Step};
use crate::import::facts::FACTS;
use crate::sandbox::toolchain::{self, Prefer};
use crate::shell::{self, Joined};
use crate::text::{any_wildcard, re};
use crate::tools::{COMMANDS, patterns};

/// A job, as one entry of its matrix has it.
pub struct Variant {
    pub job: Job,
    /// The entry's keys and values.
    pub values: Vec<(String, String)>,
    /// The labels of its runner, and its image.
    pub machine: Vec<String>,
}

impl Variant {
    fn is_platform(&self, key: &str, value: &str) -> bool {
        any_wildcard(&FACTS.platform_keys, &key.to_lowercase())
            || self.job.toolchain.values().any(|version| version == value)
            || self.machine.iter().any(|label| words(label).contains(&words(value)))
    }

    fn label(&self) -> String {
        let mut parts = Vec::new();
        for (key, value) in self.values.iter().filter(|(key, value)| !self.is_platform(key, value)) {
            match value.as_str() {
                "" | "false" => {}
                "true" => parts.push(key.as_str()),
                other => parts.push(other),
            }
        }
        parts.join(" ")
    }

    fn is_installed(&self) -> bool {
        let mut asked = self.job.toolchain.iter();
        asked.all(|(tool, version)| toolchain::pick(tool, version, "", Prefer::Own).note.is_none())
    }

    fn rank(&self, steps_differ: bool) -> Rank {
        let versions = self.job.toolchain.values().chain(self.values.iter().map(|(_, value)| value));
        let runs_here = self.job.left_to_ci.is_none();
        Rank {
            runs_here,
            must_pass: !self.job.advisory,
            is_release: self.job.toolchain.values().all(|version| newness(version).0),
            checks: checking_steps(&self.job).count(),
            is_installed: steps_differ && runs_here && self.is_installed(),
            newness: versions.map(|version| newness(version)).collect(),
            values: self.values.clone(),
        }
    }
}

/// How well an entry stands for the others, with the weightiest field first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    runs_here: bool,
    must_pass: bool,
    /// A preview is seldom installed, so it must not be the only entry that is taken.
    is_release: bool,
    checks: usize,
    /// It counts only where the steps name their version, since no other version can then stand in.
    is_installed: bool,
    newness: Vec<(bool, Vec<u64>)>,
    values: Vec<(String, String)>,
}

/// An entry that only adds a package manager, such as a newer npm for an old Node, checks nothing more.
fn checking_steps(job: &Job) -> impl Iterator<Item = &Step> {
    let only_installs = |script: &str| {
        shell::plain(script, Joined::ByLines).is_some_and(|commands| {
            commands.iter().all(|command| patterns::matches(&COMMANDS.manager_installs, &command.words))
        })
    };
    job.steps.iter().filter(move |step| step.run.as_deref().is_some_and(|script| !only_installs(script)))
}

/// Releases come before previews and other implementations, such as `nightly` or `pypy3.10`.
fn newness(version: &str) -> (bool, Vec<u64>) {
    if re!(r"^(stable|latest|lts/\*)$").is_match(version) {
        return (true, vec![u64::MAX]);
    }
    let numbers = re!(r"\d+").find_iter(version).filter_map(|number| number.as_str().parse().ok());
    (re!(r"^[\d.x]+$").is_match(version), numbers.collect())
}

pub fn collapse(variants: Vec<Variant>) -> Vec<Job> {
    let mut by_job: IndexMap<Vec<String>, BTreeMap<String, Vec<Variant>>> = IndexMap::new();
    for mut variant in variants {
        let is_other = |label: &&String| any_wildcard(&FACTS.other_systems, &label.to_lowercase());
        if let Some(label) = variant.machine.iter().find(is_other) {
            variant.job.left_to_ci = Some(format!("it runs on {label}"));
        }
        variant.job.label = variant.label();
        let groups = by_job.entry(variant.job.id.clone()).or_default();
        groups.entry(variant.job.label.clone()).or_default().push(variant);
    }
    let mut jobs = Vec::new();
    for groups in by_job.into_values() {
        let mut own: Vec<Job> = Vec::new();
        for mut job in groups.into_values().flat_map(representatives) {
            let Some(same) = own.iter_mut().find(|known| stands_for(known, &job)) else {
                own.push(job);
                continue;
            };
            if versions(same) < versions(&job) {
                std::mem::swap(same, &mut job);
            }
            accept_versions(same, &job);
        }
        if let [only] = &mut own[..] {
            only.label.clear();
        }
        jobs.extend(own);
    }
    jobs
}

/// Entries with different labels may do the same, as `Python 3.10` and `Python 3.11` do. With labels such as `lint` and
/// `test` the toolchain may choose the check, as it can in tox.
fn stands_for(one: &Job, other: &Job) -> bool {
    let without_numbers =
        |job: &Job| job.label.replace(|letter: char| letter.is_ascii_digit() || letter == '.', "");
    does_the_same(one, other)
        && (one.toolchain == other.toolchain || without_numbers(one) == without_numbers(other))
}

fn does_the_same(one: &Job, other: &Job) -> bool {
    one.toolchain.keys().eq(other.toolchain.keys())
        && (&one.steps, &one.env, servers(one), &one.left_to_ci, one.advisory, &one.when)
            == (&other.steps, &other.env, servers(other), &other.left_to_ci, other.advisory, &other.when)
}

/// A job's services without their versions.
fn servers(job: &Job) -> Vec<Service> {
    let mut services = job.services.clone();
    for service in &mut services {
        service.image = re!(r":[^:/]*$").replace(&service.image, "").into_owned();
    }
    services
}

/// Those of its servers, and then of its toolchains.
fn versions(job: &Job) -> Vec<(bool, Vec<u64>)> {
    let servers = job
        .services
        .iter()
        .map(|service| (true, newness(service.image.rsplit(':').next().unwrap_or_default()).1));
    let newest = |versions: &String| newness(versions.rsplit(" || ").next().unwrap_or_default());
    servers.chain(job.toolchain.values().map(newest)).collect()
}

/// The best entry of a group, and any other that has a check which the better ones lack.
fn representatives(mut group: Vec<Variant>) -> Vec<Job> {
    let steps_differ =
        group.iter().any(|one| (&one.job.steps, &one.job.env) != (&group[0].job.steps, &group[0].job.env));
    group.sort_by_cached_key(|one| one.rank(steps_differ));
    let mut chosen: Vec<Job> = Vec::new();
    let mut covered = HashSet::new();
    for Variant { mut job, values, .. } in group.into_iter().rev() {
        if let Some(same) = chosen.iter_mut().find(|known| does_the_same(known, &job)) {
            accept_versions(same, &job);
            continue;
        }
        let before = covered.len();
        covered.extend(checking_steps(&job).map(|step| step.origin.clone()));
        if chosen.is_empty() {
            chosen.push(job);
        } else if covered.len() > before && job.left_to_ci.is_none() && !job.advisory {
            job.label = values.into_iter().map(|(_, value)| value).collect::<Vec<_>>().join(" ");
            chosen.push(job);
        }
    }
    chosen
}

fn accept_versions(job: &mut Job, other: &Job) {
    for (name, versions) in &mut job.toolchain {
        for version in other.toolchain.get(name).into_iter().flat_map(|all| all.rsplit(" || ")) {
            if !versions.split(" || ").any(|known| known == version) {
                *versions = format!("{version} || {versions}");
            }
        }
    }
}

/// Whether one of a job's names says that it is an end-to-end suite.
pub fn is_suite(names: &[&str]) -> bool {
    let names = words(&names.join(" "));
    FACTS.suites.iter().any(|suite| names.contains(&words(suite)))
}

/// A text in a form in which `contains` finds only whole words.
fn words(text: &str) -> String {
    format!("-{}-", text.to_lowercase().replace(|letter: char| !letter.is_alphanumeric(), "-"))
}
