//! What a CI service says about the job.

use std::path::Path;
use std::sync::LazyLock;

use serde_json::Value;

use crate::text;

const EVENT: &str = "the GitHub event";

/// Where CI names a base, and the names that it may go by in this clone.
pub type Named = (&'static str, Vec<String>);

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

fn event(pointer: &str) -> Option<String> {
    static PAYLOAD: LazyLock<Option<Value>> = LazyLock::new(|| {
        let json = text::read(Path::new(&variable("GITHUB_EVENT_PATH")?), 64 * text::MIB).ok()?;
        serde_json::from_str(&json).ok()
    });
    Some(PAYLOAD.as_ref()?.pointer(pointer)?.as_str()?.to_owned())
}

fn names_of(branch: String) -> Vec<String> {
    vec![format!("origin/{branch}"), branch]
}

fn is_set(name: &str) -> bool {
    variable(name).is_some_and(|value| !["0", "false"].contains(&value.to_lowercase().as_str()))
}

pub fn is_running() -> bool {
    is_set("CI") || is_on_runner()
}

/// Whether a CI system has named itself. People also set `CI` on their own machines, to keep a tool from asking.
pub fn is_on_runner() -> bool {
    let systems = [
        "GITHUB_ACTIONS",
        "GITLAB_CI",
        "JENKINS_URL",
        "TEAMCITY_VERSION",
        "TF_BUILD",
        "BUILDKITE",
        "CIRCLECI",
        "TRAVIS",
        "DRONE",
        "BITBUCKET_BUILD_NUMBER",
        "CODEBUILD_BUILD_ID",
        "CI_SYSTEM_NAME",
        "SEMAPHORE",
    ];
    systems.into_iter().any(is_set) || default_branch().is_some()
}

pub struct Job {
    /// The URL of the repository that it is for.
    pub repository: String,
    /// The folder into which that is cloned.
    pub checkout: Option<String>,
}

pub fn job() -> Option<Job> {
    if let Some(path) = variable("GITHUB_REPOSITORY") {
        let server = variable("GITHUB_SERVER_URL").unwrap_or_else(|| "https://github.com".to_owned());
        return Some(Job { repository: format!("{server}/{path}"), checkout: variable("GITHUB_WORKSPACE") });
    }
    Some(Job { repository: variable("CI_PROJECT_URL")?, checkout: variable("CI_PROJECT_DIR") })
}

/// The branch that the job runs on.
pub fn branch() -> Option<String> {
    let on_github = event("/ref").or_else(|| variable("GITHUB_REF"));
    on_github
        .map(|name| name.trim_start_matches("refs/heads/").to_owned())
        .or_else(|| variable("CI_COMMIT_BRANCH"))
}

pub fn default_branch() -> Option<String> {
    event("/repository/default_branch").or_else(|| variable("CI_DEFAULT_BRANCH"))
}

/// The branch that a pull request, a merge request or a merge queue is for.
pub fn target_branch() -> Option<String> {
    let queued = || Some(event("/merge_group/base_ref")?.trim_start_matches("refs/heads/").to_owned());
    let names = [
        "GITHUB_BASE_REF",
        "CI_MERGE_REQUEST_TARGET_BRANCH_NAME",
        "CI_EXTERNAL_PULL_REQUEST_TARGET_BRANCH_NAME",
    ];
    names.into_iter().find_map(variable).or_else(queued)
}

/// The base of a pull request, a merge request or a merge queue.
pub fn requested_base() -> Option<Named> {
    if let Some(target) = variable("GITHUB_BASE_REF") {
        let names = names_of(target).into_iter().chain(event("/pull_request/base/sha"));
        return Some(("GITHUB_BASE_REF", names.collect()));
    }
    let commit = |name| Some((name, vec![variable(name)?]));
    let target = |name| Some((name, names_of(variable(name)?)));
    (event("/merge_group/base_sha").map(|id| (EVENT, vec![id])))
        .or_else(|| commit("CI_MERGE_REQUEST_DIFF_BASE_SHA"))
        .or_else(|| target("CI_MERGE_REQUEST_TARGET_BRANCH_NAME"))
        .or_else(|| target("CI_EXTERNAL_PULL_REQUEST_TARGET_BRANCH_NAME"))
}

/// The base of a push.
pub fn pushed_base() -> Option<Named> {
    let (before, source, source_of_default) = match event("/before") {
        Some(before) => (before, EVENT, EVENT),
        None => (variable("CI_COMMIT_BEFORE_SHA")?, "CI_COMMIT_BEFORE_SHA", "CI_DEFAULT_BRANCH"),
    };
    // On a push to another branch, the commit before may itself be broken and unmerged. The whole
    // branch is judged instead, so that a second push cannot turn it green by touching nothing.
    let beside = default_branch().filter(|default| branch().is_some_and(|own| own != *default));
    Some(match beside {
        Some(default) if before.bytes().any(|byte| byte != b'0') => (source_of_default, names_of(default)),
        _ => (source, vec![before]),
    })
}
