//! The built-in rules: a failure never exits 0, and what was not checked does not pass. In a record their names start with `floor.`.

use std::collections::HashMap;

use super::order::causes_first;
use super::reason::blocked;
use crate::pipeline::BLOCKED;
use crate::plan::{Gate, Plan};
use crate::record::{
    Category, Finding, Fix, Level, NotChecked, Reason, Severity, SkipKind, StageResult, Status, StepResult,
};
use crate::text;

fn where_to_look(step: &StepResult) -> Option<String> {
    let by_hand =
        || step.command.as_ref().filter(|_| step.log.is_some()).map(|_| "run its command by hand".into());
    step.written_log().map(|log| format!("see {log}")).or_else(by_hand)
}

fn some_check_ran(steps: &[StepResult]) -> bool {
    steps.iter().any(|step| step.check && step.status.ran())
}

/// A `for_each` step's status only repeats those of its instances.
fn speaks_for_itself(step: &&StepResult) -> bool {
    step.instances == 0
}

/// A finding for each unverified step that only warns.
pub(super) fn warnings(steps: &[StepResult]) -> Vec<Finding> {
    let any_ran = some_check_ran(steps);
    let warning = |step: &StepResult| {
        let message =
            format!("{} could not be checked: {}", step.id, step.reason.as_deref().unwrap_or_default());
        let finding = Finding::new(Level::Warning, message)
            .category(Category::Notice)
            .rule(Some("unverified"))
            .suggestion(step.fix.as_ref().map(Fix::as_str));
        let fingerprint = text::digest([step.id.as_str(), "unverified"]);
        Finding {
            step: step.id.clone(),
            stage: step.stage.clone(),
            severity: Severity::Medium,
            fingerprint,
            ..finding
        }
    };
    steps
        .iter()
        .filter(speaks_for_itself)
        .filter(|step| any_ran && step.optional && step.status == Status::Unverified)
        .map(warning)
        .collect()
}

pub(super) fn reasons(
    plan: &Plan,
    steps: &[StepResult],
    findings: &[Finding],
    stages: &[StageResult],
    gates: &[Gate],
    not_checked: &[NotChecked],
    interrupted: bool,
) -> Vec<Reason> {
    let pipeline = &plan.pipeline;
    if interrupted {
        return vec![blocked("floor.interrupted", "the run was interrupted".into(), "run it again")];
    }
    if let Some(verdict) = pipeline.verdict_on.no_change.clone().filter(|_| plan.no_change) {
        return vec![Reason {
            rule: "floor.no_change".into(),
            verdict,
            because: "nothing has changed".into(),
            ..Reason::default()
        }];
    }
    let in_order = causes_first(plan, steps);
    let mut reasons = failures(plan, &in_order, findings);
    let any_ran = some_check_ran(steps);
    let of_stage = |name: &Option<String>| {
        name.as_ref().and_then(|name| pipeline.stages.get_index_of(name)).map(|at| &gates[at])
    };
    for step in in_order
        .iter()
        .copied()
        .filter(speaks_for_itself)
        .filter(|step| step.status == Status::Unverified && !(step.optional && any_ran))
    {
        if !matches!(of_stage(&step.stage), Some(Gate::Unverified(_))) {
            let because =
                format!("{} could not be checked: {}", step.id, step.reason.as_deref().unwrap_or_default());
            let fix = step
                .fix
                .clone()
                .map(String::from)
                .or(where_to_look(step))
                .unwrap_or_else(|| "remove the cause, and run again".into());
            reasons.push(Reason { stage: step.stage.clone(), ..blocked("floor.unverified", because, fix) });
        }
    }
    for (stage, why) in stages
        .iter()
        .filter(|stage| stage.status == Status::Unverified)
        .filter_map(|stage| Some((stage, stage.reason.as_ref()?)))
    {
        let because = format!("the stage {} could not be checked: {why}", stage.id);
        reasons.push(Reason {
            stage: Some(stage.id.clone()),
            ..blocked("floor.unverified", because, "give the stage what it needs, or stop requiring it")
        });
    }
    let gaps = not_checked.iter().filter(|entry| entry.blocks && !plan.is_partial());
    reasons.extend(gaps.map(|entry| {
        blocked("floor.not_checked", format!("{} was not checked: {}", entry.what, entry.reason), &entry.fix)
    }));
    // A step that only warns must not take a stricter one down with it unnoticed.
    let stranded: Vec<&str> = steps
        .iter()
        .filter(|step| step.skip_kind == Some(SkipKind::Upstream) && step.check && !step.optional)
        .map(|step| step.id.as_str())
        .collect();
    if reasons.is_empty() && !stranded.is_empty() {
        let because =
            format!("{} did not run, for want of a step that could not be checked", text::some_of(&stranded));
        reasons.push(blocked(
            "floor.unverified",
            because,
            "make that step run, or use `after` in place of `needs`",
        ));
    }
    let applies = |step: &StepResult| {
        step.check && !matches!(step.skip_kind, Some(SkipKind::NotApplicable | SkipKind::Disabled))
    };
    if !steps.iter().any(applies) && reasons.is_empty() && plan.request.shard.is_none() {
        let verdict = pipeline.verdict_on.no_steps.clone().unwrap_or_else(|| BLOCKED.to_owned());
        reasons.push(Reason { verdict, ..nothing_applies(plan) });
    }
    reasons
}

fn failures(plan: &Plan, steps: &[&StepResult], findings: &[Finding]) -> Vec<Reason> {
    let pipeline = &plan.pipeline;
    let verdict = pipeline
        .verdicts
        .iter()
        .rfind(|verdict| verdict.exit == 1)
        .map(|mildest| mildest.name.clone())
        .unwrap_or_default();
    let mut blocking: HashMap<&str, Vec<&Finding>> = HashMap::new();
    findings
        .iter()
        .filter(|finding| finding.severity >= pipeline.fail_on)
        .for_each(|finding| blocking.entry(&finding.step).or_default().push(finding));
    let reason = |step: &StepResult| {
        let own = blocking.get(step.id.as_str())?;
        let first = own[0];
        let what = match own.len() {
            _ if own.iter().all(|finding| finding.is_failed_test()) => text::count(own.len(), "failed test"),
            1 => text::clip(first.message.lines().next().unwrap_or_default().trim_end_matches(':'), 160),
            count => text::count(count, "finding"),
        };
        let fix = match (first.place(), &first.suggestion) {
            (Some(place), Some(how)) if own.len() == 1 => format!("{place}: {how}"),
            (Some(place), Some(how)) => format!("start at {place}: {how}"),
            (Some(place), None) => format!("start at {place}"),
            (None, Some(how)) => how.clone(),
            (None, None) => where_to_look(step).unwrap_or_else(|| "fix what it found".to_owned()),
        };
        Some(Reason {
            rule: "floor.failed".into(),
            verdict: verdict.clone(),
            because: format!("{} failed: {what}", step.title()),
            fix: Some(fix),
            stage: step.stage.clone(),
        })
    };
    steps.iter().copied().filter(|step| step.status == Status::Failed).filter_map(reason).collect()
}

fn nothing_applies(plan: &Plan) -> Reason {
    let mut because = format!("no check applies in {}", plan.repo.home.display());
    let markers: Vec<&str> = plan
        .pipeline
        .projects
        .values()
        .filter(|kind| kind.sources.is_empty())
        .flat_map(|kind| kind.marker.iter().map(String::as_str))
        .collect();
    if plan.is_partial() {
        because += " among the steps that were chosen";
    } else if !plan.projects.is_empty() {
        let found: Vec<String> = plan
            .projects
            .iter()
            .map(|project| format!("{} in {}", project.kind, crate::repo::paths::shown(&project.dir)))
            .collect();
        let tools: indexmap::IndexSet<&str> = plan
            .units
            .iter()
            .filter(|unit| unit.step.is_check() && !unit.absent)
            .map(|unit| unit.name.as_str())
            .collect();
        because += &format!(
            ": gate found {}, with none of these set up: {}",
            text::some_of(&found),
            Vec::from_iter(tools).join(", ")
        );
    } else if !markers.is_empty() {
        because += &format!(": gate looked there and below for {}", markers.join(", "));
    }
    blocked(
        "floor.no_steps",
        because,
        "`gate plan` says why each step does not apply; set up a tool, or add a step with `run`",
    )
}
