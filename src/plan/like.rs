//! Gives a job with `like` what one of CI's jobs has in place when its tests start.

use indexmap::IndexMap;
use serde_json::Value;

use super::Plan;
use super::jobs::{ReadJob, ReadStep, Shape, StepKind, shell_of};
use crate::expr::{self, Context};
use crate::pipeline::{Job, Step};
use crate::record::Category;
use crate::repo::paths;
use crate::text::{any_wildcard, re};
use crate::tools::COMMANDS;

/// A job of the pipeline, with what it has taken from CI beneath its own keys.
pub struct Derived<'a> {
    pub name: &'a str,
    pub job: Job,
    pub context: Context,
    pub runner_env: IndexMap<String, Value>,
}

pub fn derive_all<'a>(plan: &'a Plan, read: &[ReadJob]) -> Vec<Derived<'a>> {
    let mut all = Vec::new();
    for (name, own) in plan.pipeline.jobs.iter().filter(|(_, job)| !job.like.is_empty()) {
        // In the working tree, CI's steps would overwrite the user's files and migrate the user's database.
        all.push(match choose(plan, own, read).filter(|_| own.sandbox != Some(false)) {
            Some(model) => Derived {
                name,
                job: merge(plan, own, model),
                context: model.context.clone(),
                runner_env: model.runner_env.clone(),
            },
            None => {
                Derived { name, job: own.clone(), context: plan.context.clone(), runner_env: IndexMap::new() }
            }
        });
    }
    all
}

/// A job with servers wins, then one that runs tests, then one that is no end-to-end suite, and then the first.
fn choose<'r, 'j>(plan: &Plan, own: &Job, read: &'r [ReadJob<'j>]) -> Option<&'r ReadJob<'j>> {
    let dir = expr::text(own.dir.as_deref().unwrap_or_default(), &plan.context).ok()?;
    let folder = plan.folder_of(&dir);
    let mut best = None;
    for job in read.iter().filter(|job| job.is_ci() && any_wildcard(&own.like, job.name)) {
        let tests = test_step(plan, job).map(|index| &job.steps[index]);
        let Some(last) = tests.or(job.steps.last()) else { continue };
        let (has_servers, has_tests) = (!job.services.is_empty(), tests.is_some());
        let is_named = own.like.iter().any(|name| name == job.name);
        let is_fit = (has_servers || has_tests) && paths::overlap(&last.place.folder, &folder);
        let rank = (has_servers, has_tests, !job.job.suite);
        if (is_named || is_fit) && best.is_none_or(|(other, _)| rank > other) {
            best = Some((rank, job));
        }
    }
    best.map(|(_, job)| job)
}

/// The first step that calls a test runner. A name such as "Create the test database" may mislead, so without a runner the
/// last step that seems to test is taken.
fn test_step(plan: &Plan, job: &ReadJob) -> Option<usize> {
    let is_runner =
        |tool: &str| plan.pipeline.any_step(tool).is_some_and(|it| plan.runs_tests(it.stage.as_deref()));
    let calls_runner = |step: &ReadStep| {
        step.mentions.iter().filter_map(|one| one.call.as_ref()).any(|call| is_runner(&call.tool))
    };
    let by_stage = || job.steps.iter().rposition(|step| plan.runs_tests(step.stage.as_deref()));
    job.steps.iter().position(calls_runner).or_else(by_stage)
}

fn merge(plan: &Plan, own: &Job, model: &ReadJob) -> Job {
    let tests = test_step(plan, model);
    let mut job = own.clone();
    job.origin.clone_from(&model.job.origin);
    job.env = model.job.env.clone();
    if let Some(index) = tests {
        job.env.extend(model.steps[index].step.env.clone());
    }
    job.env.retain(|name, _| !any_wildcard(&COMMANDS.idle_variables, name));
    job.env.extend(own.env.clone());

    job.toolchain = model.job.toolchain.clone();
    job.toolchain.extend(own.toolchain.clone());
    if own.services.is_empty() {
        job.services = model.job.services.clone();
    }
    // Where CI only installs, a copy of the user's packages does as well.
    if model.shape != Shape::Tools {
        job.steps.splice(..0, preparing_steps(plan, model, tests.unwrap_or(model.steps.len())));
    }
    job
}

/// Its steps before `end`, without the checks. One that leaves a process running is most often the app, so it is
/// left out, and those after it are gaps.
fn preparing_steps(plan: &Plan, model: &ReadJob, end: usize) -> Vec<Step> {
    let mut steps = Vec::new();
    let mut is_running = false;
    for read in &model.steps[..end] {
        if re!(r"(?m)[^&]&\s*$").is_match(&read.text) {
            is_running = true;
            continue;
        }
        let prepares = read.stage.is_none()
            || matches!(plan.category(read.stage.as_deref()), Some(Category::Build | Category::Test));
        let left_to_ci = match &read.kind {
            StepKind::Gap(obstacle) if obstacle.may_prepare => Some(obstacle.reason.clone()),
            StepKind::Plain(_) | StepKind::Whole if prepares && !read.is_omitted() => {
                is_running.then(|| "it follows a step that leaves a process running".to_owned())
            }
            _ => continue,
        };
        steps.push(Step {
            left_to_ci,
            stage: None,
            shell: shell_of(plan, model.job, &read.step).to_vec(),
            dir: read.step.dir.clone().or(model.job.dir.clone()).or(Some(".".into())),
            ..read.step.clone().into_owned()
        });
    }
    steps
}
