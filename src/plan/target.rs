//! Which branch a change is to go into.

use crate::expr::Context;
use crate::pipeline::{Condition, Pipeline};
use crate::repo::{Repo, RepoError, ci};

/// `None` for the default branch. A base may be only something to compare with, such as a colleague's branch, so it counts
/// only if the condition of a job or its step names it.
pub(super) fn find(
    repo: &Repo,
    pipeline: &Pipeline,
    base: Option<&str>,
    context: &Context,
) -> Result<Option<String>, RepoError> {
    if let Some(named) = ci::target_branch() {
        return Ok(Some(named));
    }
    let Some(base) = base.filter(|_| !pipeline.jobs.is_empty()) else { return Ok(None) };
    let Some(branch) = repo.branch_named(base)? else { return Ok(None) };
    if branch == repo.branch()? || branch == repo.default_branch()? {
        return Ok(None);
    }
    let there = context.with([("target_branch", branch.as_str().into())]);
    // Git allows no branch of this name.
    let elsewhere = context.with([("target_branch", "?".into())]);
    let of_steps = pipeline.jobs.values().flat_map(|job| &job.steps).map(|step| &step.when);
    let mut conditions = pipeline.jobs.values().map(|job| &job.when).chain(of_steps);
    let is_named = conditions.any(|when| is_off(when, &elsewhere) && !is_off(when, &there));
    Ok(is_named.then_some(branch))
}

/// The rest of a condition may need what is not known yet.
fn is_off(condition: &Option<Condition>, context: &Context) -> bool {
    matches!(Condition::holds(condition, true, context), Ok(false))
}
