//! The overview of a pipeline whose stages are numbered phases.

use std::collections::HashSet;

use super::Audience;
use super::style::{self, DIM, YELLOW, paint};
use crate::record::{Run, SkipKind, StageResult, Status, StepResult};
use crate::text;

fn has_phases(run: &Run) -> bool {
    run.stages.iter().any(|stage| stage.phase.is_some())
}

pub(super) fn name(stage: &StageResult) -> String {
    stage.phase.iter().chain([&stage.title]).cloned().collect::<Vec<_>>().join(" ")
}

/// A line for each stage, and beneath it one for each step that did not pass.
pub(super) fn listing(run: &Run, audience: Audience) -> Option<Vec<String>> {
    let width =
        run.stages.iter().map(|stage| stage.title.chars().count()).max().filter(|_| has_phases(run))?;
    let step_line = |step: &StepResult| {
        format!(
            "{}     {}  {}",
            style::mark(step.status, audience),
            text::inert(&step.id),
            paint(DIM, style::remarks(step))
        )
    };
    let mut lines = Vec::new();
    let (idle, applied): (Vec<_>, Vec<_>) =
        run.stages.iter().partition(|stage| stage.skip_kind == Some(SkipKind::NotApplicable));
    for stage in applied {
        let own: Vec<&StepResult> =
            run.steps.iter().filter(|step| step.stage.as_ref() == Some(&stage.id)).collect();
        let ran: Vec<&str> = own
            .iter()
            .filter(|step| step.check && step.status == Status::Passed)
            .map(|step| step.id.as_str())
            .collect();
        // A condition leaves its stage passed, and must not look like a clean pass.
        let ruled = run.verdict.reasons.iter().find(|reason| reason.stage.as_ref() == Some(&stage.id));
        let ruled = ruled.filter(|_| stage.status == Status::Passed).map(|reason| reason.verdict.clone());
        let mark = match (&ruled, audience) {
            (None, _) => style::mark(stage.status, audience),
            (Some(_), Audience::Terminal) => paint(YELLOW, "!"),
            (Some(_), Audience::Log) => paint(YELLOW, format!("{:10}", "warning")),
        };
        let remarks = [
            ruled,
            stage.label.clone(),
            stage.reason.clone(),
            (!ran.is_empty()).then(|| text::some_of(&ran)),
        ];
        lines.push(format!(
            "{mark} {:3} {:width$}  {}",
            text::inert(stage.phase.as_deref().unwrap_or_default()),
            text::inert(&stage.title),
            paint(DIM, remarks.into_iter().flatten().collect::<Vec<_>>().join("  "))
        ));
        lines.extend(
            own.into_iter().filter(|step| step.status > Status::Passed && step.instances == 0).map(step_line),
        );
    }
    let apart = run.steps.iter().filter(|step| step.stage.is_none() && step.instances == 0);
    lines.extend(
        apart.filter(|step| step.status > Status::Passed || step.check && step.status.ran()).map(step_line),
    );
    let idle: Vec<&str> = idle.iter().map(|stage| stage.title.as_str()).collect();
    lines.extend((!idle.is_empty()).then(|| {
        paint(
            DIM,
            format!("not applicable: {}; the Markdown report says how to turn each on", idle.join(", ")),
        )
    }));
    Some(lines)
}

/// How many phases applied or, where some did not, how many stages.
pub(super) fn applied(run: &Run) -> Option<String> {
    let count = |keep: fn(&&StageResult) -> bool| {
        run.stages
            .iter()
            .filter(keep)
            .map(|stage| stage.phase.as_ref().unwrap_or(&stage.id))
            .collect::<HashSet<_>>()
            .len()
    };
    let applied =
        count(|stage| !matches!(stage.skip_kind, Some(SkipKind::NotApplicable | SkipKind::Disabled)));
    let all = count(|_| true);
    let noun = if has_phases(run) { "phase" } else { "stage" };
    // A step of a CI job, such as `make check`, may do the work of any stage.
    (has_phases(run) || run.ci_jobs.is_empty() && applied < all && applied > 0)
        .then(|| format!("{applied} of {} applied", text::count(all, noun)))
}
