//! Which commit a change is measured against.

use super::ci;
use super::error::RepoError;
use super::git::Git;

pub enum Base {
    /// The base's name, and its merge base with HEAD.
    Found { name: String, commit: String },
    /// Why there is none.
    Missing(String),
}

pub fn find(git: &Git, asked: Option<&str>) -> Result<Base, RepoError> {
    if let Some(name) = asked {
        let tip = git.commit(name)?.ok_or_else(|| RepoError::UnknownBase(name.to_owned()))?;
        return merge_base(git, name, &tip);
    }
    if let Some((source, candidates)) = ci::requested_base().or_else(ci::pushed_base) {
        if candidates.iter().all(|name| name.bytes().all(|byte| byte == b'0')) {
            return Ok(Base::Missing(format!("the base in {source} is all zeros, as on a new branch")));
        }
        let unfetched = format!("the base `{}` from {source} is not fetched", candidates[0]);
        return Ok(first_of(git, &candidates)?.unwrap_or(Base::Missing(unfetched)));
    }
    let mut candidates = remote_defaults(git)?;
    candidates.extend(["origin/main", "origin/master", "main", "master"].map(str::to_owned));
    let none = "no base was found (no remote default branch, `main` or `master`)";
    Ok(first_of(git, &candidates)?.unwrap_or_else(|| Base::Missing(none.to_owned())))
}

/// The default branch of each remote, that of `origin` first.
pub(super) fn remote_defaults(git: &Git) -> Result<Vec<String>, RepoError> {
    let heads = git.text(&["for-each-ref", "--format=%(symref)", "refs/remotes/*/HEAD"])?;
    let mut names: Vec<String> =
        heads.lines().filter_map(|head| head.strip_prefix("refs/remotes/")).map(str::to_owned).collect();
    names.sort_by_key(|name| !name.starts_with("origin/"));
    Ok(names)
}

fn first_of(git: &Git, candidates: &[String]) -> Result<Option<Base>, RepoError> {
    // Branches are looked up by their full names, so that a tag called `main` is not taken for one.
    let branches =
        git.text(&["for-each-ref", "--format=%(refname) %(objectname)", "refs/heads", "refs/remotes"])?;
    let branch = |name: &str| {
        let mut all = branches.lines().filter_map(|line| line.split_once(' '));
        let is_it = |full: &str| {
            ["refs/heads/", "refs/remotes/"].iter().any(|kind| full.strip_prefix(kind) == Some(name))
        };
        all.find(|(full, _)| is_it(full)).map(|(_, tip)| tip.to_owned())
    };
    for name in candidates {
        let is_id = name.len() >= 40 && name.bytes().all(|byte| byte.is_ascii_hexdigit());
        if let Some(tip) = if is_id { git.commit(name)? } else { branch(name) } {
            return merge_base(git, name, &tip).map(Some);
        }
    }
    Ok(None)
}

fn merge_base(git: &Git, name: &str, tip: &str) -> Result<Base, RepoError> {
    if let Some(commit) = git.ask(&["merge-base", tip, "HEAD"])? {
        return Ok(Base::Found { name: name.to_owned(), commit });
    }
    Ok(Base::Missing(match git.text(&["rev-parse", "--is-shallow-repository"])?.as_str() {
        "true" => format!("this shallow clone has no merge base with `{name}`"),
        _ => format!("HEAD has no merge base with `{name}`: their histories are unrelated"),
    }))
}

/// Whether CI is judging the default branch itself, rather than a change that is to go into it.
pub fn is_default_branch_in_ci(git: &Git) -> Result<bool, RepoError> {
    if !ci::is_running() || ci::requested_base().is_some() {
        return Ok(false);
    }
    let branch = match ci::branch() {
        Some(named) => Some(named),
        None => git.ask(&["symbolic-ref", "--quiet", "--short", "HEAD"])?,
    };
    let Some(branch) = branch else { return Ok(false) };
    if let Some(default) = ci::default_branch() {
        return Ok(branch == default);
    }
    Ok(match remote_defaults(git)?.first().and_then(|name| name.split_once('/')) {
        Some((_, default)) => branch == default,
        None => branch == "main" || branch == "master",
    })
}
