//! Verdicts on what gate finds about a run itself, apart from its steps. No rule can lower them.

use super::reason::blocked;
use crate::pipeline::{BLOCKED, Diagnostic, Diagnostics};
use crate::record::{Finding, Outcome, Reason, Severity, Status, StepResult, Verdict};
use crate::repo::RepoError;
use crate::text;

/// A step that stands for one of gate's checks on the run, if that found anything.
pub fn check(id: &str, found: Result<Vec<Finding>, RepoError>) -> Option<Outcome> {
    let step = StepResult {
        id: id.to_owned(),
        name: id.to_owned(),
        status: Status::Failed,
        whole: true,
        ..StepResult::default()
    };
    let outcome = Outcome { step, ..Outcome::default() };
    let owned = |finding: Finding| Finding {
        step: id.to_owned(),
        severity: Severity::Critical,
        fingerprint: text::digest([id, &finding.message]),
        ..finding
    };
    match found {
        Ok(findings) if findings.is_empty() => None,
        Ok(findings) => Some(Outcome { findings: findings.into_iter().map(owned).collect(), ..outcome }),
        Err(error) => Some(outcome.unverified(error.to_string())),
    }
}

fn blocked_by(reasons: Vec<Reason>) -> Verdict {
    Verdict { name: BLOCKED.to_owned(), exit: 3, reasons, summary: None }
}

/// Whoever reads a report that is missing or stale must not be told that all is well.
/// `None` if the verdict stops the change anyway.
pub fn without_report(earlier: &Verdict, because: String) -> Option<Verdict> {
    let reason = blocked("floor.report", because, "correct the report or its path");
    (earlier.exit == 0).then(|| blocked_by([reason].into_iter().chain(earlier.reasons.clone()).collect()))
}

/// For shards' records that do not make one whole run.
pub fn without_shards(because: String) -> Verdict {
    let fix = "run every shard on this commit with the same flags, and give each one's record";
    blocked_by(vec![blocked("floor.shards", because, fix)])
}

/// For a bad argument, under the name that the pipeline has for that.
pub fn invalid(name: &str, faults: &Diagnostics) -> Verdict {
    let reason = |fault: &Diagnostic| Reason {
        rule: "floor.invalid".into(),
        verdict: name.to_owned(),
        because: fault.message.clone(),
        fix: fault.help.clone(),
        stage: None,
    };
    Verdict { name: name.to_owned(), exit: 2, reasons: faults.0.iter().map(reason).collect(), summary: None }
}
