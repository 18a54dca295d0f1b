//! Translates a repository's CI and hook files into the pipeline language, and decides nothing else.

mod artifacts;
mod condition;
mod facts;
mod github;
mod gitlab;
mod hooks;
mod output;
mod patterns;
mod sources;
mod toolchain;
mod value;
mod variants;
mod write;
mod yaml;

pub use hooks::HookFilter;

use crate::pipeline::{Declarer, Pipeline};
use crate::repo::{Repo, paths};
use crate::text::re;
use output::Job;
use sources::{Sources, Unreadable};

/// Where a team keeps the translation, which then replaces the automatic import.
pub const KEPT_FILE: &str = ".gate/ci.toml";

/// Leaves room for a pipeline's other steps.
const MOST_STEPS: usize = crate::pipeline::MOST_STEPS / 2;

/// The jobs and hooks of a repository, as a pipeline file. What cannot be read becomes an entry with `left_to_ci`.
pub fn translate(repo: &Repo, pipeline: &Pipeline) -> String {
    let sources = Sources::new(repo, &pipeline.import);
    let (jobs, hooks) = read(&sources, &pipeline.declared.from);
    write::pipeline(&sources.digest(), jobs, hooks)
}

/// Whether a translation has no job and no hook.
pub fn is_empty(translation: &str) -> bool {
    !translation.lines().any(|line| line.starts_with('['))
}

/// Whether the pipeline holds a kept translation whose sources have changed since.
pub fn has_changed(repo: &Repo, pipeline: &Pipeline) -> bool {
    let Some(kept) = &pipeline.import.digest else { return false };
    let sources = Sources::new(repo, &pipeline.import);
    read(&sources, &pipeline.declared.from);
    *kept != sources.digest()
}

/// Whether the importers may read this path. GitLab and lefthook can include any YAML file.
pub fn is_source(path: &str) -> bool {
    let name = paths::name(path);
    name.ends_with(".yml")
        || name.ends_with(".yaml")
        || toolchain::is_version_file(name)
        || hooks::is_source(path)
        || is_other_ci(path)
}

fn read(sources: &Sources, from: &[Declarer]) -> (Vec<Job>, Vec<output::Hook>) {
    let mut jobs = Vec::new();
    if from.contains(&Declarer::Github) {
        jobs.extend(github::jobs(sources));
    }
    if from.contains(&Declarer::Gitlab) {
        jobs.extend(gitlab::jobs(sources));
    }
    if from.contains(&Declarer::Github) || from.contains(&Declarer::Gitlab) {
        for file in sources.files().iter().filter(|file| is_other_ci(file)) {
            sources.record(file, "");
            jobs.push(Job::unread(Unreadable::new(file, 1, "gate does not read this CI system's files")));
        }
    }
    artifacts::connect(&mut jobs);
    let hooks = hooks::all(sources, from, &jobs);
    if jobs.iter().map(|job| job.steps.len()).sum::<usize>() > MOST_STEPS {
        let reason = format!("the CI files are over the limit of {MOST_STEPS} steps");
        jobs = vec![Job::unread(Unreadable::new(&jobs[0].file, 1, reason))];
    }
    (jobs, hooks)
}

fn is_other_ci(path: &str) -> bool {
    re!(r"(?x)^(
        \.circleci/config\.ya?ml | \.?azure-pipelines[^/]*\.ya?ml | Jenkinsfile[^/]* | \.?appveyor\.ya?ml
        | \.(travis|drone|woodpecker|cirrus)\.ya?ml | \.drone\.(star|jsonnet) | \.cirrus\.star
        | (bitbucket-pipelines|cloudbuild|buildspec|codemagic|bitrise)\.ya?ml | \.teamcity/settings\.kts
        | \.(buildkite|woodpecker|semaphore|azure-pipelines|tekton|builds|(gitea|forgejo)/workflows)/[^/]+\.ya?ml
    )$")
    .is_match(path)
}
