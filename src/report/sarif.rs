//! SARIF 2.1.0, for code scanning.

use std::cmp::Reverse;
use std::collections::HashSet;

use indexmap::IndexMap;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use crate::record::{Finding, Level, Run, Severity, Status, StepResult};
use crate::text;

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'_').remove(b'.');

/// Code scanning refuses a run with more results or rules, and a file over 10 MB once it is compressed.
const MOST_RESULTS: usize = 25_000;
/// For the text that differs between results, which compression cannot be counted on to shrink.
const MOST_TEXT: usize = 8_000_000;
const LONGEST_MESSAGE: usize = 4_000;

/// Code scanning shows only results, so a step that could not be checked is one.
fn unverified(run: &Run) -> Vec<Finding> {
    let warned: HashSet<&str> = run
        .findings
        .iter()
        .filter(|finding| finding.is_unverified_warning())
        .map(|finding| &*finding.step)
        .collect();
    let finding = |step: &StepResult| {
        let message =
            format!("{} could not be checked: {}", step.id, step.reason.as_deref().unwrap_or_default());
        Finding {
            step: step.id.clone(),
            fingerprint: text::digest([step.id.as_str(), "unverified"]),
            ..Finding::new(Level::Error, message).rule(Some("unverified"))
        }
    };
    let steps = run.steps.iter().filter(|step| step.status == Status::Unverified && step.instances == 0);
    steps.filter(|step| !warned.contains(&*step.id)).map(finding).collect()
}

/// The worst findings that fit, worst first. No number of findings crowds out a step that was not checked.
fn fitting<'a>(unverified: &'a [Finding], found: &'a [Finding]) -> Vec<&'a Finding> {
    let mut all: Vec<&Finding> = found.iter().chain(unverified).collect();
    all.sort_by_key(|finding| (finding.rule.as_deref() != Some("unverified"), Reverse(finding.severity)));
    let mut room = MOST_TEXT;
    let fits = |finding: &&Finding| {
        let named = finding.file.as_ref().map_or(0, String::len) + 2 * finding.check_name().len();
        let size = finding.headline().len().min(LONGEST_MESSAGE) + named + finding.fingerprint.len();
        room.checked_sub(size).map(|left| room = left).is_some()
    };
    let mut kept: Vec<&Finding> = all.into_iter().take(MOST_RESULTS).take_while(fits).collect();
    kept.sort_by_key(|finding| (Reverse(finding.severity), finding.rule.as_deref() == Some("unverified")));
    kept
}

/// Code scanning requires all three texts. gate knows a tool's rule only by its name, so they say where it comes from.
fn rule(run: &Run, finding: &Finding) -> Value {
    let name = text::clip(&finding.check_name(), 255);
    let step = text::clip(&finding.step, 255);
    let again = text::command_line(&["gate", "run", &run.pipeline, "--only", &step].map(str::to_owned));
    json!({
    "id": finding.check_name(),
    "shortDescription": { "text": name },
    "fullDescription": { "text": format!("The step {step} reports {name}.") },
    "help": { "text": format!("To see it on your machine, run: {again}") },
    })
}

pub(super) fn render(run: &Run) -> String {
    let unverified = unverified(run);
    let shown = fitting(&unverified, &run.findings);
    let left_out = run.findings.len() + unverified.len() - shown.len();
    let mut rules = IndexMap::new();
    let mut result = |finding: &Finding| {
        let level = match finding.severity {
            Severity::Critical | Severity::High => "error",
            Severity::Medium | Severity::Low => "warning",
            Severity::Info => "note",
        };
        // Braces are placeholders in a message, and brackets make a link.
        let said = text::clip(&finding.headline(), LONGEST_MESSAGE)
            .replace('{', "{{")
            .replace('}', "}}")
            .replace("](", "\\](");
        let known = rules.entry(finding.check_name());
        let index = known.index();
        known.or_insert_with(|| rule(run, finding));
        let mut result = json!({
            "ruleId": finding.check_name(),
            "ruleIndex": index,
            "level": level,
            "message": { "text": said },
            "partialFingerprints": { "gate/v1": finding.fingerprint, "primaryLocationLineHash": finding.fingerprint },
            "properties": { "severity": finding.severity, "step": finding.step },
        });
        // Code scanning refuses a file in which a result has no place.
        let uri = finding
            .file
            .as_deref()
            .map_or(".".into(), |file| utf8_percent_encode(file, RESERVED).to_string());
        let mut place = json!({ "artifactLocation": { "uri": if uri.starts_with('/') { format!("file://{uri}") } else { uri } } });
        let (line, column) = (finding.line.unwrap_or(1), finding.column.unwrap_or(1));
        place["region"] =
            json!({ "startLine": line, "startColumn": column, "endLine": line, "endColumn": column + 1 });
        result["locations"] = json!([{ "physicalLocation": place }]);
        result
    };
    let results: Vec<Value> = shown.into_iter().map(&mut result).collect();
    let notices = run.verdict.reasons.iter().map(|reason| json!({ "level": if run.verdict.exit == 0 { "warning" } else { "error" }, "message": { "text": reason.because } }));
    let cut =
        format!("code scanning takes no more, so the {left_out} least severe are only in the run's record");
    let warnings = run.policy.caveats().into_iter().chain((left_out > 0).then_some(cut));
    let notices =
        notices.chain(warnings.map(|said| json!({ "level": "warning", "message": { "text": said } })));
    let report = json!({
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{
            "tool": { "driver": { "name": "gate", "version": env!("CARGO_PKG_VERSION"), "rules": rules.into_values().collect::<Vec<_>>() } },
            "invocations": [{ "executionSuccessful": run.verdict.exit < 2, "exitCode": run.verdict.exit, "toolExecutionNotifications": notices.collect::<Vec<_>>() }],
            "results": results,
            "properties": { "pipeline": run.pipeline, "verdict": run.verdict.name, "partial": run.partial, "policy": run.policy, "notChecked": run.not_checked },
        }],
    });
    format!("{report:#}\n")
}
