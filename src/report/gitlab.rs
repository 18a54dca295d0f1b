//! GitLab's code quality report.

use std::collections::HashSet;

use serde_json::{Value, json};

use crate::record::{Finding, Run};
use crate::text;

pub(super) fn render(run: &Run) -> String {
    let mut seen = HashSet::new();
    let entry = |(index, finding): (usize, &Finding)| {
        // GitLab shows one finding for each fingerprint, and none without a place.
        let is_first = seen.insert(finding.fingerprint.clone());
        json!({
            "type": "issue",
            "check_name": finding.check_name(),
            "description": finding.headline(),
            "categories": ["Bug Risk"],
            "severity": (["info", "minor", "minor", "major", "critical"][finding.severity as usize]),
            "fingerprint": if is_first { finding.fingerprint.clone() } else { text::digest([finding.fingerprint.as_str(), &index.to_string()]) },
            "location": { "path": finding.file.as_deref().unwrap_or("."), "lines": { "begin": finding.line.unwrap_or(1), "end": finding.line.unwrap_or(1) } },
        })
    };
    format!(
        "{:#}\n",
        run.findings
            .iter()
            .chain(&super::reasons_as_findings(run))
            .chain(&super::unchecked_as_findings(run))
            .enumerate()
            .map(entry)
            .collect::<Value>()
    )
}
