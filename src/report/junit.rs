//! JUnit XML: a case for each step, and one for the verdict.

use std::collections::HashMap;
use std::time::Duration;

use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};

use crate::record::{Finding, Run, Status};

fn problem(kind: NonSuccessKind, message: &str, lines: Vec<String>) -> TestCaseStatus {
    let mut status = TestCaseStatus::non_success(kind);
    status.set_message(message).set_description(lines.join("\n"));
    status
}

pub(super) fn render(run: &Run) -> Result<String, super::error::Cause> {
    let mut by_step: HashMap<&str, Vec<&Finding>> = HashMap::new();
    run.findings.iter().for_each(|finding| by_step.entry(&finding.step).or_default().push(finding));
    let mut suite = TestSuite::new(run.pipeline.as_str());
    for step in run.steps.iter().filter(|step| step.is_listed()) {
        let (own, reason) = (
            by_step.remove(step.id.as_str()).unwrap_or_default(),
            step.reason.as_deref().unwrap_or_default(),
        );
        let lines = || {
            own.iter()
                .map(|finding| {
                    format!(
                        "{}: {}: {}",
                        finding.place().unwrap_or(step.id.clone()),
                        finding.severity.name(),
                        finding.headline()
                    )
                })
                .collect()
        };
        let status = match step.status {
            Status::Passed => TestCaseStatus::success(),
            Status::Failed => problem(
                NonSuccessKind::Failure,
                &own.first().map(|first| first.headline()).unwrap_or_default(),
                lines(),
            ),
            Status::Unverified => problem(
                NonSuccessKind::Error,
                &format!("could not be checked: {reason}"),
                step.fix.iter().map(ToString::to_string).collect(),
            ),
            Status::Skipped => {
                let mut status = TestCaseStatus::skipped();
                status.set_message(reason);
                status
            }
        };
        let mut case = TestCase::new(step.id.as_str(), status);
        case.set_classname(step.stage.as_deref().unwrap_or(&run.pipeline))
            .set_time(Duration::from_millis(step.duration_ms));
        suite.add_test_case(case);
    }
    for entry in &run.not_checked {
        let mut status = TestCaseStatus::skipped();
        status.set_message(format!("{} ({})", entry.reason, entry.origin));
        let mut case = TestCase::new(entry.what.as_str(), status);
        case.set_classname("not checked");
        suite.add_test_case(case);
    }
    // A rule can stop a run whose steps all passed.
    let reasons = run.verdict.reasons.iter().map(|reason| reason.because.clone()).collect();
    let kind = if run.verdict.exit == 1 { NonSuccessKind::Failure } else { NonSuccessKind::Error };
    let mut verdict = TestCase::new(
        "verdict",
        if run.verdict.exit == 0 {
            TestCaseStatus::success()
        } else {
            problem(kind, &run.verdict.name, reasons)
        },
    );
    verdict.set_classname(run.pipeline.as_str());
    if let caveats @ [_, ..] = &run.policy.caveats()[..] {
        verdict.set_system_out(caveats.join("\n"));
    }
    suite.add_test_case(verdict);
    let mut report = Report::new("gate");
    report.set_time(Duration::from_millis(run.duration_ms)).add_test_suite(suite);
    report.to_string().map_err(super::error::Cause::format)
}
