//! Tells a failure that this machine caused from one that the change did.

use regex::Regex;

use super::job::Job;
use crate::ecosystem::{Ecosystem, installed, python};
use crate::formats::Parsed;
use crate::record::{Finding, Fix, Level, unfinished};
use crate::repo::paths;
use crate::text;
use crate::tools::COMMANDS;
use crate::unverified::Unverified;

/// For a command that failed, with the end of its output.
pub(super) fn cause_of_failure(job: &Job, parsed: &Parsed, output: &str) -> Option<Unverified> {
    offline(parsed).or_else(|| missing_package(job, parsed, output)).or_else(|| no_packages(job, parsed))
}

/// Whether every error is of a test that starts its own containers, and found no engine for them.
pub(super) fn lacks_engine(parsed: &Parsed) -> bool {
    let errors = errors_of(parsed);
    !errors.is_empty()
        && Regex::new(&COMMANDS.no_engine).is_ok_and(|sign| errors.iter().all(|said| sign.is_match(said)))
}

fn errors_of(parsed: &Parsed) -> Vec<String> {
    let errors = parsed.findings.iter().filter(|finding| finding.level == Level::Error);
    errors
        .map(|error| format!("{}\n{}", error.message, error.detail.as_deref().unwrap_or_default()))
        .collect()
}

/// Without the project's packages, its tests cannot load, and another release of a tool may not read its configuration.
fn no_packages(job: &Job, parsed: &Parsed) -> Option<Unverified> {
    let (plan, unit) = (job.plan(), job.unit());
    let manifest = &unit.project.as_ref()?.manifest;
    let has_packages = |folder: &str| {
        plan.pipeline.checkout.packages.iter().any(|name| plan.repo.root.join(folder).join(name).exists())
    };
    if manifest.install.as_ref()?.is_done || paths::upwards(unit.folder()).any(has_packages) {
        return None;
    }
    let has_broken_down = match &parsed.findings[..] {
        [] => manifest.packages.contains(&unit.supply.as_ref()?.package.as_ref()?.1),
        all => {
            !manifest.packages.is_empty()
                && all.iter().all(|finding| finding.rule.as_deref() == Some(Finding::SUITE_ERROR))
        }
    };
    let reason = format!("{} broke down, and the project's own packages are not installed", unit.tool_name());
    has_broken_down.then(|| Unverified::new(reason, Fix::Setup))
}

fn offline(parsed: &Parsed) -> Option<Unverified> {
    let sign = Regex::new(&COMMANDS.offline).ok()?;
    let first = parsed.findings.first().filter(|_| parsed.tests.is_none_or(|tests| tests.passed == 0))?;
    let reason = format!("it could not reach the network: {}", text::clip(&first.message, 200));
    parsed.findings.iter().all(|finding| sign.is_match(&finding.message)).then(|| reason.into())
}

/// All errors are imports of packages that a manifest lists, as after an install that did not finish. A job installs its own.
fn missing_package(job: &Job, parsed: &Parsed, output: &str) -> Option<Unverified> {
    let (plan, unit) = (job.plan(), job.unit());
    let sign = Regex::new(&COMMANDS.missing_import)
        .ok()
        .filter(|_| unit.in_job.is_none() && unit.project.is_some())?;
    let is_unfinished =
        paths::upwards(unit.folder()).any(|above| unfinished::is_as_left(&plan.repo.home, above));
    let reason_for = |said: &String| {
        let name = python::normal(&sign.captures(said)?["name"]);
        let is_own = plan.projects.iter().any(|project| python::normal(&project.name()) == name);
        let is_installed =
            |folder: &String| plan.repo.root.join(unit.folder()).join(folder).join(&name).exists();
        if is_own || plan.pipeline.checkout.packages.iter().any(is_installed) {
            return None;
        }
        match package_of(job, &name) {
            _ if is_unfinished => {
                Some(format!("it cannot import {name}, and the last install did not finish"))
            }
            package => Some(format!("the package {} is in the manifest, and is not installed", package?)),
        }
    };
    let mut said = errors_of(parsed);
    said.extend(said.is_empty().then(|| output.to_owned()));
    let reason = said.iter().map(reason_for).collect::<Option<Vec<_>>>()?.swap_remove(0);
    Some(Unverified::new(reason, Fix::Setup))
}

/// The listed package that has a module. In Python that may have a longer name, as PyYAML and python-dotenv have.
fn package_of<'a>(job: &'a Job, module: &str) -> Option<&'a String> {
    let (plan, unit) = (job.plan(), job.unit());
    let around = plan.projects.iter().filter(|project| project.holds(unit.folder()));
    let mut listed = around.flat_map(|project| &project.manifest.packages);
    if let Some(package) = listed.clone().find(|package| python::normal(package) == module) {
        return Some(package);
    }
    let ecosystem = plan.pipeline.projects[&unit.project.as_ref()?.kind].ecosystem;
    let path = unit.path(plan, unit.folder()).filter(|_| ecosystem == Some(Ecosystem::Python))?;
    let python = which::which_in("python3", Some(path), &plan.repo.root).ok()?;
    listed.find(|package| {
        may_provide(package, module) && installed::version("pip", package, Some(&python), &[]).is_none()
    })
}

/// By their names alone, as psycopg2-binary has `psycopg2` and django-cors-headers has `corsheaders`.
fn may_provide(package: &str, module: &str) -> bool {
    let (whole, own) = (package.replace('-', ""), module.replace('-', ""));
    let rest = whole.split_once(&own).map(|(before, after)| format!("{before}{after}"));
    format!("-{package}-").contains(&format!("-{module}-"))
        || rest.is_some_and(|rest| COMMANDS.package_affixes.contains(&rest))
}

/// For a command that passed: a task runner says that it ran nothing.
pub(super) fn did_nothing(job: &Job, output: &str) -> bool {
    let is_short = (1..1024).contains(&output.len());
    is_short
        && job.unit().needs_work()
        && Regex::new(&COMMANDS.did_nothing).is_ok_and(|sign| sign.is_match(output))
}
