//! Which files a run is about. Where the change cannot be told, all of them.

use super::Request;
use crate::pipeline::Pipeline;
use crate::record::{Scope, ScopeKind};
use crate::repo::globs::Globs;
use crate::repo::{Change, Repo, RepoError};

pub(super) struct Decided {
    pub scope: Scope,
    pub change: Option<Change>,
    pub no_change: bool,
}

pub(super) fn decide(repo: &Repo, pipeline: &Pipeline, request: &Request) -> Result<Decided, RepoError> {
    let kind = request.scope.unwrap_or(pipeline.scope);
    let asked = request.base_in(pipeline);
    let judges_debt = request.new_only || pipeline.severity.values().any(|rule| rule.matcher.new.is_some());
    if kind == ScopeKind::Full && asked.is_none() && !judges_debt {
        let scope = Scope { commit: request.commit.clone(), ..Scope::default() };
        return Ok(Decided { scope, change: None, no_change: false });
    }
    let mut change = repo.change(asked, kind == ScopeKind::Staged)?;
    let reports = Globs::new(&[&pipeline.paths.reports[..], &request.written].concat())?;
    change.files.retain(|file| !reports.matches(file));
    let is_empty = change.no_base.is_none() && change.files.is_empty();
    let no_change = is_empty && kind != ScopeKind::Full && pipeline.verdict_on.no_change.is_some();
    // A pipeline with a verdict for an empty change reviews changes, and says nothing of the whole tree.
    let answers_for_branch = kind == ScopeKind::Changed && pipeline.verdict_on.no_change.is_none();
    let base = change.base.as_deref().unwrap_or_default();
    let widened = match kind {
        ScopeKind::Full => None,
        _ if no_change => None,
        ScopeKind::Staged if is_empty => Some("nothing is staged".to_owned()),
        _ if is_empty => Some(format!("nothing differs from {base}")),
        _ if answers_for_branch && request.base.is_none() && repo.is_default_branch_in_ci()? => {
            Some("CI is judging the default branch".to_owned())
        }
        _ if answers_for_branch && change.is_merged => {
            Some(format!("CI is judging a commit that {base} holds"))
        }
        // Before the first commit, all that is staged is the change.
        ScopeKind::Staged if !change.files.is_empty() => None,
        _ => change.no_base.clone(),
    };
    let kind = if widened.is_some() { ScopeKind::Full } else { kind };
    let files = if kind == ScopeKind::Full { Vec::new() } else { change.files.clone() };
    Ok(Decided {
        scope: Scope { kind, base: change.base.clone(), files, widened, commit: request.commit.clone() },
        change: Some(change),
        no_change,
    })
}
