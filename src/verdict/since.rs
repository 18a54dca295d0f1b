//! How a run's findings differ from those of the run before.

use std::collections::{HashMap, HashSet};

use serde::Deserialize;

use crate::record::{Category, Finding, Run, Severity, Since, SkipKind, Status};

/// What the comparison needs of the earlier record.
#[derive(Deserialize)]
pub struct Earlier {
    id: String,
    findings: Vec<Finding>,
    steps: Vec<EarlierStep>,
    since: Option<Since>,
}

#[derive(Deserialize)]
struct EarlierStep {
    id: String,
    left_out: bool,
}

/// A finding is fixed only if its step looked again where it was. `looked_at` gives the files that
/// a step was limited to.
pub fn compare(mut earlier: Earlier, run: &Run, looked_at: impl Fn(&str, &str) -> bool) -> Since {
    let unseen: HashSet<String> = match earlier.since {
        Some(since) => {
            earlier.findings.extend(since.carried);
            since.unseen.into_iter().collect()
        }
        None => earlier.steps.into_iter().filter(|step| step.left_out).map(|step| step.id).collect(),
    };
    let matters = |finding: &&Finding| finding.severity > Severity::Info;
    let before: HashSet<&str> =
        earlier.findings.iter().filter(matters).map(|finding| finding.fingerprint.as_str()).collect();
    let now: HashSet<&str> = run.findings.iter().map(|finding| finding.fingerprint.as_str()).collect();
    let (still, new) = run
        .findings
        .iter()
        .filter(matters)
        .filter(|finding| !unseen.contains(&finding.step))
        .map(|finding| finding.fingerprint.clone())
        .partition(|print| before.contains(print.as_str()));

    let broke = |finding: &&Finding| {
        matches!(finding.category, Category::Crash | Category::Build | Category::Syntax)
            || finding.rule.as_deref() == Some(Finding::SUITE_ERROR)
    };
    let broken: HashSet<&str> =
        run.findings.iter().filter(broke).map(|finding| finding.step.as_str()).collect();
    let steps: HashMap<&str, _> = run.steps.iter().map(|step| (step.id.as_str(), step)).collect();
    let checked_again = |old: &Finding| {
        steps.get(old.step.as_str()).is_some_and(|step| {
            let finished = step.status == Status::Passed
                || step.status == Status::Failed && (broke(&old) || !broken.contains(step.id.as_str()));
            let file = old.test.as_ref().and_then(|test| test.file.as_ref()).or(old.file.as_ref());
            finished && (step.whole || file.is_none_or(|file| looked_at(&step.id, file)))
        })
    };
    let gone =
        earlier.findings.iter().filter(matters).filter(|finding| !now.contains(finding.fingerprint.as_str()));
    let (fixed, unchecked): (Vec<Finding>, Vec<Finding>) = gone.cloned().partition(checked_again);
    let may_return = |old: &&Finding| {
        steps.get(old.step.as_str()).is_some_and(|step| {
            step.left_out || !matches!(step.skip_kind, Some(SkipKind::NotApplicable | SkipKind::Disabled))
        })
    };
    let carried = unchecked.iter().filter(may_return).cloned().collect();
    let still_unseen = run.steps.iter().filter(|step| step.left_out && unseen.contains(&step.id));
    let unseen = still_unseen.map(|step| step.id.clone()).collect();
    Since { run: earlier.id, fixed, new, still, unchecked: unchecked.len(), carried, unseen }
}
