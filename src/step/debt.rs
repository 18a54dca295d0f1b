//! Tells new findings from those that the base already has.
//!
//! A finding on a line that the change wrote is new. One elsewhere may be new too, as when the last
//! use of an import goes, so the step runs once more on a copy of the base and the two are compared.

use std::sync::Arc;

use super::command;
use super::group;
use super::job::Invocation;
use super::job::Job;
use super::label::OldFindings;
use crate::plan::{Enforcement, Source};
use crate::provenance;
use crate::record::{Category, Finding, Outcome};
use crate::repo::ChangedLines;
use crate::repo::{Change, RepoError, paths};
use crate::sandbox::{Tree, Workspace};
use crate::text::re;

/// Why the step says nothing about the base.
#[derive(Debug, thiserror::Error)]
enum NoBaseline {
    #[error(transparent)]
    Copy(#[from] RepoError),
    #[error(transparent)]
    Lost(#[from] tokio::task::JoinError),
    #[error("{0}")]
    Unverified(String),
    #[error("the command broke down")]
    Crashed,
}

/// Where CI pins another release of a linter than the one that ran, the step as one that blocks only new findings.
pub(super) async fn for_other_release(job: &Job, outcome: &mut Outcome) -> Option<Job> {
    let (plan, unit) = (job.plan(), job.unit());
    let supply = unit.supply.as_ref().filter(|supply| supply.installed().is_none())?;
    let pinned = re!(r"(?:@|==)v?(\d[\d.]*)$").captures(supply.pins.first()?)?[1].to_owned();
    if outcome.findings.is_empty() || unit.in_job.is_some() || plan.runs_tests(unit.stage.as_deref()) {
        return None;
    }
    // A formatter has one finding for a whole file, so an old one would hide what the change has added.
    let is_changed = |finding: &Finding| {
        finding.file.as_ref().is_some_and(|file| plan.change().is_ok_and(|change| change.touches(file)))
    };
    let is_job_s = unit.check.as_ref().is_some_and(|check| matches!(check.source, Source::Job { .. }));
    if is_job_s
        && unit.tool.as_ref().is_some_and(|tool| tool.formats)
        && outcome.findings.iter().any(is_changed)
    {
        return None;
    }
    let log = plan.repo.root.join(job.log_name(".version"));
    let version = provenance::of_tool(plan, unit, Some(&log), &mut provenance::Answers::new()).await?;
    if format!("{version}.").starts_with(&format!("{pinned}.")) {
        return None;
    }
    let tool = unit.tool_name();
    outcome.notes.push(format!("{tool} {version} ran in place of {pinned}, so only its new findings block"));
    let mut lenient = unit.clone();
    lenient.enforce(Enforcement::NewOnly("CI uses another release, and this finding is not new"));
    Some(Job { stand_in: Some(Arc::new(lenient)), ..job.clone() })
}

/// Sets `new` on each finding, where something asks for it.
pub(super) async fn mark(job: &Job, outcome: &mut Outcome) {
    let is_asked = job.runner.severities.asks_new() || job.unit().blocks_only_new();
    if !is_asked || outcome.findings.is_empty() {
        return;
    }
    set_all(&mut outcome.findings, true);
    let plan = job.plan();
    let (change, lines) = match plan.change().and_then(|change| Ok((change, plan.changed_lines()?))) {
        Ok(known) => known,
        Err(error) => return outcome.notes.push(format!("every finding counts as new: {error}")),
    };
    if let Some(why) = &change.no_base {
        return outcome.notes.push(format!("every finding counts as new: {why}"));
    }
    let has_named_base = plan.request.base.is_some() || plan.pipeline.base.is_some();
    if !has_named_base && (change.files.is_empty() || change.is_merged) {
        if job.unit().blocks_only_new() {
            return set_all(&mut outcome.findings, false);
        }
        let note = "every finding counts as new: no change was found; name its start with --base";
        return outcome.notes.push(note.to_owned());
    }

    let candidates: Vec<&mut Finding> =
        outcome.findings.iter_mut().filter(|finding| may_be_old(job, change, lines, finding)).collect();
    if candidates.is_empty() || change.files.is_empty() || job.unit().commands.run.is_none() {
        return set_all(candidates, false);
    }
    match on_base(job, change).await {
        Ok(before) => {
            let mut old = OldFindings::new(&before, change);
            set_all(candidates.into_iter().filter(|finding| old.take(finding)), false);
        }
        Err(why) => {
            for finding in candidates {
                finding.new = Some(finding.file.is_none() && !matches!(why, NoBaseline::Crashed));
            }
            let id = &job.id;
            outcome
                .notes
                .push(format!("{id}: old findings were told by their lines alone, since on the base {why}"));
        }
    }
}

fn set_all<'a>(findings: impl IntoIterator<Item = &'a mut Finding>, is_new: bool) {
    for finding in findings {
        finding.new = Some(is_new);
    }
}

fn may_be_old(job: &Job, change: &Change, lines: &ChangedLines, finding: &Finding) -> bool {
    let (plan, unit) = (job.plan(), job.unit());
    let files = plan.repo.files().unwrap_or_default();
    let file = finding.file.as_ref().filter(|file| files.binary_search(file).is_ok());
    let is_touched = match (file, finding.line) {
        (Some(file), Some(line)) => lines.wrote(file, line),
        (Some(file), None) => change.touches(file),
        (None, _) => false,
    };
    if is_touched {
        return false;
    }
    if unit.blocks_only_new() {
        // On the base, tests may still import the changed code from where it is installed.
        return unit.is_sandboxed() || !plan.runs_tests(unit.stage.as_deref());
    }
    file.is_some() && matches!(finding.category, Category::Lint | Category::Import)
}

/// What the step finds in the tree that the change started from.
async fn on_base(job: &Job, change: &Change) -> Result<Vec<Finding>, NoBaseline> {
    let commit = change.commit.clone().unwrap_or_default();
    let outcome = match job.group.as_ref().filter(|_| job.unit().is_sandboxed()) {
        Some(group) => group::on_base(job, group, &commit).await.unwrap_or_default(),
        None => in_copy(job, change, commit).await?,
    };
    let is_crash = |finding: &Finding| {
        finding.category == Category::Crash && finding.rule.as_deref() != Some("exit-with-warnings")
    };
    match outcome.step.reason {
        Some(why) => Err(NoBaseline::Unverified(why)),
        None if outcome.findings.iter().any(is_crash) => Err(NoBaseline::Crashed),
        None => Ok(outcome.findings),
    }
}

async fn in_copy(job: &Job, change: &Change, commit: String) -> Result<Outcome, NoBaseline> {
    let plan = job.runner.plan.clone();
    let export = move || {
        Workspace::for_tools(&plan.repo, "base", &Tree::Commit(commit), None, &plan.pipeline.checkout)
    };
    let copy = job.runner.base_copy.get_or_try_init(|| tokio::task::spawn_blocking(export)).await?;
    let copy = copy.as_ref().map_err(Clone::clone)?;
    let unit = job.unit();
    // Files that the change deleted are where moved code came from.
    let endings: Vec<_> = unit
        .selection
        .files
        .iter()
        .filter_map(|file| file.rsplit_once('.'))
        .map(|(_, ending)| ending)
        .collect();
    let deleted = paths::below(&change.files, unit.folder())
        .iter()
        .filter(|file| !job.plan().repo.root.join(file).exists());
    let deleted =
        deleted.filter(|file| file.rsplit_once('.').is_some_and(|(_, ending)| endings.contains(&ending)));
    let files = unit
        .selection
        .files
        .iter()
        .chain(deleted)
        .filter(|file| copy.root().join(file).is_file())
        .cloned()
        .collect();
    let context =
        job.context.with([("on_base", true.into()), ("root", copy.root().to_string_lossy().into())]);
    let job = &Job { group: None, ..job.clone() };
    let invocation =
        Invocation { context, files, root: copy.root(), tag: ".base".into(), ..Invocation::first(job) };
    Ok(job.outcome_of(&mut command::attempt(job, &invocation).await))
}
