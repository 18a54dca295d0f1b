//! A run in few words, for a coding agent: what is wrong and where, where to read more, and how to check again.

use indexmap::IndexMap;

use crate::record::{Finding, Run, Severity, Status};
use crate::text;

const SHOWN_FINDINGS: usize = 15;
/// However many steps have findings, each shows this many.
const SHOWN_OF_EACH: usize = 3;
const SHOWN_STEPS: usize = 20;
const SHOWN_REASONS: usize = 15;
const SHOWN_NOTES: usize = 10;

/// Whether the integrity preset found it.
pub fn weakens_checks(finding: &Finding) -> bool {
    finding.step.starts_with("integrity") && finding.severity >= Severity::Medium
}

pub fn finding(finding: &Finding) -> String {
    let place = finding.place().unwrap_or(finding.step.clone());
    let tags: Vec<&str> = [finding.step.as_str()].into_iter().chain(finding.rule.as_deref()).collect();
    let message = finding.headline().lines().map(str::trim).collect::<Vec<_>>().join(" | ");
    text::inert(&format!("- {place}: {} [{}]", text::clip(&message, 500), tags.join(", ")))
}

/// Each step has its share, so that one tool's many findings hide no other kind of fault.
fn findings(run: &Run) -> Vec<String> {
    let has_failed = |finding: &Finding| {
        run.steps.iter().any(|step| step.status == Status::Failed && step.id == finding.step)
    };
    let is_grave = |finding: &Finding| finding.severity >= Severity::High;
    // A pipeline may fail on milder findings.
    let none_is_grave = run.verdict.exit != 0 && !run.findings.iter().any(is_grave);
    let mut by_step: IndexMap<&str, Vec<&Finding>> = IndexMap::new();
    for finding in run.findings.iter().filter(|finding| {
        is_grave(finding) || weakens_checks(finding) || none_is_grave && has_failed(finding)
    }) {
        by_step.entry(&finding.step).or_default().push(finding);
    }
    let share = SHOWN_OF_EACH.max(SHOWN_FINDINGS / by_step.len().max(1));
    let mut lines = Vec::new();
    for (id, own) in by_step.iter().take(SHOWN_STEPS) {
        lines.extend(own.iter().take(share).map(|one| finding(one)));
        lines.extend(
            (own.len() > share).then(|| format!("  and {} more from {}", own.len() - share, text::inert(id))),
        );
        let log = run.steps.iter().find(|step| step.id == *id).and_then(|step| step.written_log());
        lines.extend(log.map(|log| format!("  log: {log}")));
    }
    let unshown = by_step.len().saturating_sub(SHOWN_STEPS);
    lines.extend(
        (unshown > 0)
            .then(|| format!("- and {}; `gate report` shows all", text::count(unshown, "more step"))),
    );
    lines
}

pub fn render(run: &Run) -> String {
    let qualifier = run.policy.qualifier(run.partial);
    let mut lines = vec![format!("`gate run {}` says {}{qualifier}", run.pipeline, run.verdict.name)];
    let findings = findings(run);
    let reasons =
        run.verdict.reasons.iter().filter(|reason| reason.rule != "floor.failed" || findings.is_empty());
    let mut rest: Vec<String> = reasons
        .take(SHOWN_REASONS)
        .map(|reason| {
            format!(
                "- {}{}",
                reason.because,
                reason.fix.as_ref().map(|fix| format!(" (fix: {fix})")).unwrap_or_default()
            )
        })
        .collect();
    rest.extend(run.notes.iter().take(SHOWN_NOTES).map(|note| format!("note: {note}")));
    rest.extend(
        (!run.not_checked.is_empty())
            .then(|| format!("note: {} not checked; `gate plan` says what", run.not_checked.len())),
    );
    rest.extend(run.rerun.iter().map(|command| format!("rerun: {command}")));
    lines.extend(findings);
    lines.extend(rest.iter().map(|line| text::inert(line)));
    lines.join("\n")
}
