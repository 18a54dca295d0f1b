//! SARIF 2.1.0, for code scanning.

use indexmap::IndexSet;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use crate::record::{Finding, Run, Severity};

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'_').remove(b'.');

pub(super) fn render(run: &Run) -> String {
    let mut rules = IndexSet::new();
    let mut result = |finding: &Finding| {
        let level = match finding.severity {
            Severity::Critical | Severity::High => "error",
            Severity::Medium | Severity::Low => "warning",
            Severity::Info => "note",
        };
        // Braces are placeholders in a message, and brackets make a link.
        let said = finding.headline().replace('{', "{{").replace('}', "}}").replace("](", "\\](");
        let mut result = json!({
            "ruleId": finding.check_name(),
            "ruleIndex": rules.insert_full(finding.check_name()).0,
            "level": level,
            "message": { "text": said },
            "partialFingerprints": { "gate/v1": finding.fingerprint },
            "properties": { "severity": finding.severity, "step": finding.step },
        });
        // Code scanning refuses a file in which a result has no place.
        let uri = finding
            .file
            .as_deref()
            .map_or(".".into(), |file| utf8_percent_encode(file, RESERVED).to_string());
        let mut place = json!({ "artifactLocation": { "uri": if uri.starts_with('/') { format!("file://{uri}") } else { uri } } });
        finding.line.into_iter().for_each(|line| {
            place["region"] = json!({ "startLine": line, "startColumn": finding.column.unwrap_or(1) })
        });
        result["locations"] = json!([{ "physicalLocation": place }]);
        result
    };
    let results: Vec<Value> = run.findings.iter().map(&mut result).collect();
    let notices = run.verdict.reasons.iter().map(|reason| json!({ "level": if run.verdict.exit == 0 { "warning" } else { "error" }, "message": { "text": reason.because } }));
    let report = json!({
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{
            "tool": { "driver": { "name": "gate", "version": env!("CARGO_PKG_VERSION"), "rules": rules.iter().map(|id| json!({ "id": id })).collect::<Vec<_>>() } },
            "invocations": [{ "executionSuccessful": run.verdict.exit < 2, "exitCode": run.verdict.exit, "toolExecutionNotifications": notices.collect::<Vec<_>>() }],
            "results": results,
            "properties": { "pipeline": run.pipeline, "verdict": run.verdict.name, "partial": run.partial, "notChecked": run.not_checked },
        }],
    });
    format!("{report:#}\n")
}
