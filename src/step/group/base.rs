//! Runs a group's steps on the base commit, to tell what a change broke from what gate cannot reproduce.

use std::collections::HashMap;
use std::sync::Arc;

use regex::Regex;
use serde::{Deserialize, Serialize};

use super::attempt::first_attempt;
use super::obstacle::{end_of_log, judge_exit};
use super::reuse;
use super::run::{BaseRun, GroupRun};
use super::state::Started;
use crate::os::locked;
use crate::plan::{Gate, judge_when};
use crate::record::{Category, Finding, Level, Outcome, SkipKind, Status};
use crate::repo::Change;
use crate::sandbox::Tree;
use crate::step::job::Job;
use crate::step::label::OldFindings;
use crate::text::{self, re};
use crate::tools::COMMANDS;
use crate::unverified::Unverified;

const TAG: &str = ".base";
/// How many of the last lines of output stand for a failure that has no findings.
const COMPARED_LINES: usize = 3;

/// What a step comes to on a commit, after the steps that it relies on. `None` if its turn does not come there.
pub async fn on_base(job: &Job, group: &GroupRun, commit: &str) -> Option<Outcome> {
    let mut base = group.base.lock().await;
    if base.is_none() {
        *base = Some(begin_on_base(job, group.index, commit).await);
    }
    let base = base.as_mut()?;
    let chain = group.chains.holding(job.unit).map_or(&[][..], |chain| &chain.units);
    let started = locked(&group.started).clone();
    let own = started.iter().position(|step| step.id == job.id)?;
    let due: Vec<Started> =
        started[..=own].iter().filter(|step| chain.contains(&step.unit)).cloned().collect();
    catch_up(job, base, &due).await;
    base.outcomes.get(&job.id)?.clone()
}

/// First runs the jobs whose artifacts the group receives, since those of the change would not do.
async fn begin_on_base(job: &Job, group: usize, commit: &str) -> BaseRun {
    for giver in &job.plan().groups[group].receives {
        let mut base = Box::pin(begin_on_base(job, *giver, commit)).await;
        catch_up(job, &mut base, &job.runner.groups.artifacts.steps_of(*giver)).await;
    }
    let group = Arc::new(GroupRun::new(job.plan(), group, Tree::Commit(commit.to_owned())));
    BaseRun { group, outcomes: HashMap::new() }
}

async fn catch_up(job: &Job, base: &mut BaseRun, steps: &[Started]) {
    let plan = job.plan();
    for step in steps {
        if base.outcomes.contains_key(&step.id) {
            continue;
        }
        let unit = &plan.units[step.unit];
        let context = base.group.enter(unit, &step.context).with([("on_base", true.into())]);
        let there = Job {
            unit: step.unit,
            id: step.id.clone(),
            context,
            group: Some(base.group.clone()),
            tag: TAG.into(),
            ..job.clone()
        };
        let mut outcome = None;
        if unit.gate != Gate::Later || judge_when(&unit.step.when, &None, &there.context) == Gate::Open {
            let mut attempt = Box::pin(first_attempt(&there, &base.group)).await;
            let mut found = there.outcome_of(&mut attempt);
            judge_exit(&there, &mut attempt, &mut found);
            outcome = Some(there.conclude(found));
        }
        // A step that cannot be reproduced does not stop the job, here as with the change.
        let passed = Outcome {
            step: crate::record::StepResult { status: Status::Passed, ..Default::default() },
            ..Outcome::default()
        };
        locked(&base.group.state)
            .note_result(unit, outcome.as_ref().map_or(&Outcome::default(), |_| &passed));
        base.outcomes.insert(step.id.clone(), outcome);
    }
}

/// How a step failed, without what differs from one run or one workspace to the next.
#[derive(Serialize, Deserialize)]
struct Failure {
    exit_code: Option<i32>,
    reason: Option<String>,
    findings: Vec<Finding>,
    last_lines: Vec<String>,
    /// The statements and branches that a coverage report counts as missed. A floor that the base fails too says nothing else.
    missed: Option<u64>,
}

fn steady(text: &str) -> String {
    re!(r"\S*[/\d]\S*").replace_all(&text::plain(text), "#").split_whitespace().collect::<Vec<_>>().join(" ")
}

fn is_error(finding: &Finding) -> bool {
    finding.level == Level::Error && finding.category != Category::Crash
}

impl Failure {
    fn of(outcome: &Outcome, log: &str) -> Self {
        let total = Regex::new(&COMMANDS.missed_statements).ok().and_then(|total| total.captures(log));
        let crashes = outcome.findings.iter().filter(|finding| finding.category == Category::Crash);
        let lines: Vec<String> = crashes.flat_map(|crash| crash.message.lines()).map(steady).collect();
        Self {
            exit_code: outcome.step.exit_code,
            reason: outcome.step.reason.as_deref().map(steady),
            findings: outcome.findings.iter().filter(|finding| is_error(finding)).cloned().collect(),
            last_lines: lines[lines.len().saturating_sub(COMPARED_LINES)..].to_vec(),
            missed: total
                .map(|total| total.iter().flatten().filter_map(|it| it.as_str().parse::<u64>().ok()).sum()),
        }
    }

    fn is_within(&self, other: &Self, change: &Change) -> bool {
        let mut old = OldFindings::new(&other.findings, change);
        self.exit_code == other.exit_code
            && self.reason == other.reason
            && self.findings.iter().all(|finding| old.take(finding))
            && self.last_lines == other.last_lines
            && self.missed <= other.missed
    }
}

/// For a step that follows one which gate skipped: a failure that the base shares may be gate's own doing.
pub async fn compare_after_gap(job: &Job, group: &GroupRun, outcome: &mut Outcome) {
    let follows_gap = job.unit().in_job.as_ref().is_some_and(|step| step.follows_gap);
    let has_ended = outcome.step.exit_code.is_some() && !job.is_stopping();
    if !follows_gap
        || !has_ended
        || outcome.step.status <= Status::Passed
        || outcome.step.exit_code == Some(0)
    {
        return;
    }
    let change = job.plan().change().ok().filter(|change| change.no_base.is_none());
    let Some((change, commit)) = change.and_then(|change| Some((change, change.commit.as_deref()?))) else {
        return leave_to_ci(
            outcome,
            "it fails in a job that gate cannot run in full, and there is no base to compare with",
        );
    };
    let own = Failure::of(outcome, &end_of_log(job, &job.tag));
    let memo = memo_name(job, commit);
    let cache = job.runner.reuse.as_ref().map(|reuse| &reuse.cache).zip(memo.as_ref());
    let remembered =
        cache.and_then(|(cache, name)| serde_json::from_slice::<Failure>(cache.local(name)?.first()?).ok());
    if change.files.is_empty() || change.is_merged {
        return leave_to_ci(
            outcome,
            "it fails in a job that gate cannot run in full, and there is no change to blame",
        );
    }
    if remembered.is_some_and(|before| own.is_within(&before, change)) {
        return leave_to_ci(outcome, FAILS_ON_BASE);
    }

    let Some(before) = on_base(job, group, commit).await.filter(|before| before.step.status > Status::Passed)
    else {
        return;
    };
    let before = Failure::of(&before, &end_of_log(job, TAG));
    if let Some((cache, name)) = cache {
        cache.keep_local(name, &[serde_json::to_vec(&before).unwrap_or_default()]);
    }
    if own.is_within(&before, change) {
        return leave_to_ci(outcome, FAILS_ON_BASE);
    }
    // One more of a kind that the base has may be the fault of the change, or of the skipped step.
    let old = OldFindings::new(&before.findings, change);
    for finding in &mut outcome.findings {
        if finding.category == Category::Crash || is_error(finding) && old.has_like(finding) {
            finding.excuse("the step also fails on the base");
        }
    }
    outcome.step.status = Status::Passed;
    if own.findings.iter().all(|finding| old.has_like(finding)) || own.reason.is_some() {
        let reason = match own.missed.zip(before.missed).filter(|(now, then)| now > then) {
            Some((now, then)) => {
                format!(
                    "it fails on the base too, but the untested statements and branches went from {then} to {now}"
                )
            }
            None => {
                "it fails in a job that gate cannot run in full, and fails in another way on the base".into()
            }
        };
        Unverified::new(reason, format!("compare {} with {}", job.log_name(""), job.log_name(TAG)))
            .mark(outcome);
    }
}

const FAILS_ON_BASE: &str = "it fails on the base too, in a job that gate cannot run in full";

fn memo_name(job: &Job, commit: &str) -> Option<String> {
    let basis = reuse::basis_of(job.plan(), job.runner.reuse.as_ref()?, job.unit).ok()?;
    Some(format!("base-{}", text::digest([commit, &job.id, &basis.key.name()])))
}

pub fn leave_to_ci(outcome: &mut Outcome, reason: &str) {
    let said = |finding: &Finding| {
        let mut lines = finding.message.lines();
        if finding.category == Category::Crash { lines.next_back() } else { lines.next() }.map(str::to_owned)
    };
    let cause = outcome.step.reason.take().or_else(|| outcome.findings.first().and_then(said));
    let cause = cause.map(|cause| format!(" ({})", text::clip(cause.trim(), 200))).unwrap_or_default();
    let reason = format!("{reason}{cause}");
    outcome.findings.clear();
    outcome.step.tests = Default::default();
    outcome.step.fix = None;
    outcome.left_to_ci = Some(reason.clone());
    *outcome = std::mem::take(outcome).skip(SkipKind::NotApplicable, reason);
}

/// The outcome of a step whose job's packages could not be installed, so that running it would show nothing.
pub fn after_given_up(job: &Job) -> Option<Outcome> {
    let reason = locked(&job.group.as_ref()?.state).given_up.clone()?;
    let mut outcome = job.blank();
    leave_to_ci(&mut outcome, &reason);
    Some(outcome)
}
