//! Accounts for each job of the repository's CI: it is reproduced, partly reproduced, or left to CI.

use std::collections::HashMap;

use indexmap::IndexSet;

use super::check::{Check, Source};
use super::decision::{Decision, SkipReason};
use super::gather::Unrun;
use super::jobs::{JobReader, ReadJob, ReadStep, Shape, StepKind};
use super::{Enforcement, Gate, Plan, Unit};
use crate::record::{Category, CiJobResult, CiJobState, NotChecked, Outcome, ScopeKind, SkipKind, Status};
use crate::repo::globs::Globs;
use crate::repo::paths;
use crate::text;

#[derive(Debug)]
pub struct CiJob {
    name: String,
    origin: String,
    /// Why none of it runs.
    left: Option<String>,
    gaps: Vec<Gap>,
    /// The units that do its work.
    units: Vec<usize>,
    /// It runs hooks that gate cannot, which are listed by themselves.
    lacks_hooks: bool,
}

/// A step of a job that gate does not run.
#[derive(Clone, Debug)]
struct Gap {
    what: String,
    reason: String,
    /// Where CI requires it, and it tests or checks types: which of the two, and in which folder.
    duty: Option<(Category, String)>,
}

/// What the jobs came to.
pub struct Accounts {
    pub jobs: Vec<CiJobResult>,
    pub not_checked: Vec<NotChecked>,
}

fn duty(plan: &Plan, stage: Option<&str>, folder: &str) -> Option<(Category, String)> {
    let category =
        plan.category(stage).filter(|category| matches!(category, Category::Test | Category::Type))?;
    plan.is_live(stage).then(|| (category, folder.to_owned()))
}

fn gap_of(plan: &Plan, job: &ReadJob, step: &ReadStep, reason: &str) -> Gap {
    let is_required =
        super::gather::enforcement_of(job, step) == Enforcement::Blocking && !step.waits_for_release;
    let duty = duty(plan, step.stage.as_deref(), &step.place.folder).filter(|_| is_required);
    Gap {
        what: step.step.name.clone().unwrap_or_else(|| step.label.clone()),
        reason: reason.to_owned(),
        duty,
    }
}

pub(super) fn of_jobs(
    reader: &JobReader,
    jobs: &[ReadJob],
    decided: &[(Check, Decision)],
    units: &[Unit],
) -> Vec<CiJob> {
    let plan = reader.plan;
    let by_check: HashMap<usize, usize> = units
        .iter()
        .enumerate()
        .filter_map(|(index, unit)| Some((unit.check.as_ref()?.index, index)))
        .collect();
    let mut all = Vec::new();
    for (index, job) in jobs.iter().enumerate() {
        if !job.is_ci() || matches!(job.shape, Shape::Idle(_)) {
            continue;
        }
        let left = if let Shape::LeftToCi(reason) = &job.shape { Some(reason.clone()) } else { None };
        let mut account = CiJob {
            name: job.id.clone(),
            origin: job.origin(),
            left,
            gaps: Vec::new(),
            units: Vec::new(),
            lacks_hooks: false,
        };
        for image in reader.unknown_services(job) {
            let reason = "gate has no service for this image".to_owned();
            account.gaps.push(Gap { what: image, reason, duty: None });
        }
        for step in &job.steps {
            match (&step.kind, &account.left) {
                (StepKind::Off | StepKind::Done | StepKind::Waived, _) => {}
                (_, Some(reason)) => account.gaps.push(gap_of(plan, job, step, reason)),
                (StepKind::Gap(obstacle), None) => {
                    account.gaps.push(gap_of(plan, job, step, &obstacle.reason))
                }
                (StepKind::Plain(_) | StepKind::Whole, None) => {}
            }
        }
        let runs_as = if let Shape::SameAs(twin) = &job.shape { twin } else { &job.id };
        let is_its = |unit: &Unit| {
            unit.in_job.as_ref().is_some_and(|step| step.job_id == *runs_as) && unit.step.is_check()
        };
        account.units.extend((0..units.len()).filter(|at| is_its(&units[*at])));
        for (check, decision) in decided {
            if matches!(check.source, Source::Job { index: Some(its), .. } if its == index) {
                account.add(check, decision, &by_check);
            }
        }
        let runs_hooks = job.steps.iter().any(|step| step.is_omitted() && !step.only_prints());
        let left_hooks = plan
            .pipeline
            .hooks
            .iter()
            .filter(|(name, hook)| hook.in_ci && hook.left_to_ci.is_some() && !plan.is_waived(name));
        account.lacks_hooks = runs_hooks && left_hooks.count() > 0;
        let has_checks = !account.units.is_empty() || job.steps.iter().any(ReadStep::calls_tools);
        if account.left.is_none() && !has_checks && !runs_hooks {
            // A job that only installs checks nothing, and one that only has gaps is CI's alone.
            let Some(first) = account.gaps.first() else { continue };
            account.left = Some(format!("`{}`: {}", first.what, first.reason));
        }
        all.push(account);
    }
    all
}

/// The tracked files that a step may rewrite, and the run still pass. CI does not fail when its build or its tests do so.
#[derive(Clone, Copy)]
pub enum MayRewrite {
    Nothing,
    /// Files that are no source code, and that no other step reads. Another of CI's jobs would get them as committed.
    UnreadData,
    Anything,
}

pub fn may_rewrite(plan: &Plan, index: usize) -> MayRewrite {
    let unit = &plan.units[index];
    let is_in_tree = |job: &&CiJob| job.units.iter().any(|index| !plan.units[*index].is_sandboxed());
    let (with, without): (Vec<_>, Vec<_>) =
        plan.ci_jobs.iter().filter(is_in_tree).partition(|job| job.units.contains(&index));
    if with.is_empty() || !unit.is_build() && !plan.runs_tests(unit.stage.as_deref()) {
        return MayRewrite::Nothing;
    }
    if without.is_empty() { MayRewrite::Anything } else { MayRewrite::UnreadData }
}

impl CiJob {
    fn add(&mut self, check: &Check, decision: &Decision, by_check: &HashMap<usize, usize>) {
        let runs_as = match decision {
            Decision::Run(_) => check.index,
            Decision::SameAs(other) => *other,
            Decision::Skip(SkipReason::OwnCommand | SkipReason::Replaced(_) | SkipReason::Waived) => return,
            Decision::Skip(reason) => return self.add_gap(check, reason.to_string()),
            Decision::LeftToCi(reason) => return self.add_gap(check, reason.clone()),
        };
        match by_check.get(&runs_as) {
            Some(unit) => self.units.push(*unit),
            None => {
                let stage = check.stage.as_deref().unwrap_or_default();
                self.add_gap(check, format!("this pipeline leaves out the stage `{stage}`"));
            }
        }
    }

    fn add_gap(&mut self, check: &Check, reason: String) {
        self.gaps.push(Gap {
            what: check.tool().map_or_else(|| check.shown(), str::to_owned),
            reason,
            duty: None,
        });
    }
}

/// `outcomes` is empty before the run.
pub fn tally(plan: &Plan, outcomes: &[Outcome]) -> Accounts {
    let by_id: HashMap<&str, &Outcome> =
        outcomes.iter().map(|outcome| (outcome.step.id.as_str(), outcome)).collect();
    let mut accounts = Accounts { jobs: Vec::new(), not_checked: Vec::new() };
    let mut entries = Vec::new();
    for job in &plan.ci_jobs {
        let mut gaps = job.gaps.clone();
        let (mut any_ran, mut is_complete) = (job.units.is_empty(), !job.lacks_hooks);
        for unit in job.units.iter().map(|index| &plan.units[*index]) {
            let outcome = by_id.get(unit.id.as_str());
            is_complete &= !unit.left_out && outcome.is_none_or(|it| it.step.status != Status::Unverified);
            match outcome.and_then(|outcome| outcome.left_to_ci.clone()) {
                Some(reason) => gaps.push(unreproduced(plan, unit, reason)),
                None => any_ran |= !unit.left_out,
            }
        }
        let was_cut_off = |index: &usize| {
            let outcome = by_id.get(plan.units[*index].id.as_str());
            outcome.is_some_and(|it| it.step.skip_kind == Some(SkipKind::Upstream))
        };
        // CI too ends a job at its own failure, but not at another job's.
        let has_failed = |index: &usize| {
            by_id.get(plan.units[*index].id.as_str()).is_some_and(|it| it.step.status == Status::Failed)
        };
        is_complete &= !job.units.iter().any(was_cut_off) || job.units.iter().any(has_failed);
        let state = match &job.left {
            Some(_) => CiJobState::LeftToCi,
            None if !any_ran => CiJobState::LeftToCi,
            None if gaps.is_empty() && is_complete => CiJobState::Reproduced,
            None => CiJobState::PartlyReproduced,
        };
        let reason = job.left.clone().or_else(|| describe(&gaps, state));
        if let Some(reason) = &reason {
            let duties: Vec<_> = gaps.iter().filter_map(|gap| gap.duty.as_ref()).collect();
            let blocks = duties.iter().any(|(category, folder)| is_unmet(plan, *category, folder, &by_id));
            entries.push((duties.is_empty(), entry(&job.name, &job.origin, reason, blocks)));
        }
        let reason = reason.or_else(|| (!any_ran).then(|| "this run left out all its steps".to_owned()));
        accounts.jobs.push(CiJobResult { name: job.name.clone(), origin: job.origin.clone(), state, reason });
    }
    entries.sort_by_key(|(has_no_duty, _)| *has_no_duty);
    accounts.not_checked.extend(entries.into_iter().map(|(_, entry)| entry));
    accounts.not_checked.extend(plan.unchecked.iter().cloned());
    accounts.not_checked.retain(|entry| !plan.is_waived(&entry.what));
    accounts.not_checked.sort_by_key(|entry| !entry.blocks);
    accounts
}

fn unreproduced(plan: &Plan, unit: &Unit, reason: String) -> Gap {
    let folder = unit.step.dir.as_deref().map(|dir| plan.folder_of(dir)).unwrap_or_default();
    let duty =
        duty(plan, unit.stage.as_deref(), &folder).filter(|_| unit.enforcement == Enforcement::Blocking);
    Gap { what: unit.id.split_once(':').map_or("", |(_, label)| label).to_owned(), reason, duty }
}

/// The gaps in one line, with tests and type checks first.
fn describe(gaps: &[Gap], state: CiJobState) -> Option<String> {
    let mut gaps: Vec<&Gap> = gaps.iter().collect();
    gaps.sort_by_key(|gap| gap.duty.is_none());
    let mut reasons: Vec<String> = Vec::new();
    for gap in &gaps {
        let alike: IndexSet<String> = gaps
            .iter()
            .filter(|other| other.reason == gap.reason)
            .map(|it| format!("`{}`", it.what))
            .collect();
        let line = format!("{}: {}", text::some_of(&Vec::from_iter(alike)), gap.reason);
        if !reasons.contains(&line) {
            reasons.push(line);
        }
    }
    let start = if state == CiJobState::PartlyReproduced { "partly reproduced, without " } else { "" };
    (!reasons.is_empty()).then(|| format!("{start}{}", reasons.join("; ")))
}

/// Whether a folder is in scope, and no step tests it, or checks its types.
fn is_unmet(plan: &Plan, category: Category, folder: &str, outcomes: &HashMap<&str, &Outcome>) -> bool {
    let docs = Globs::new(&plan.pipeline.paths.docs).ok();
    let is_code = |file: &String| docs.as_ref().is_none_or(|docs| !docs.matches(file));
    let is_in_scope =
        plan.scope.kind == ScopeKind::Full || paths::below(&plan.scope.files, folder).iter().any(is_code);
    let does_it = |unit: &Unit| {
        let its_folder = unit.step.dir.as_deref().filter(|_| unit.in_job.is_some()).unwrap_or(unit.folder());
        let is_given_up = outcomes.get(unit.id.as_str()).is_some_and(|outcome| outcome.left_to_ci.is_some());
        plan.category(unit.stage.as_deref()) == Some(category)
            && unit.step.is_check()
            && !unit.is_advisory()
            && !is_given_up
            && !matches!(unit.gate, Gate::Skip(SkipKind::NotApplicable | SkipKind::Disabled, _))
            && paths::overlap(&plan.folder_of(its_folder), folder)
    };
    is_in_scope && !plan.no_change && !plan.units.iter().any(does_it)
}

fn entry(what: &str, origin: &str, reason: &str, blocks: bool) -> NotChecked {
    NotChecked {
        what: what.to_owned(),
        origin: origin.to_owned(),
        reason: reason.to_owned(),
        fix: format!("give it a step, or {}", super::unchecked::waiver(what)),
        blocks,
    }
}

/// The entry for a hook or a script that gate cannot run.
pub(super) fn of_unrun(plan: &Plan, unrun: &Unrun) -> NotChecked {
    let duty = unrun.concerns.as_ref().and_then(|(stage, folder)| duty(plan, Some(stage), folder));
    let blocks = duty.is_some_and(|(category, folder)| is_unmet(plan, category, &folder, &HashMap::new()));
    entry(&unrun.what, &unrun.origin, &unrun.reason, blocks)
}
