//! A security report that a person wrote. A finding is open unless the report clearly says otherwise.

mod entry;
mod parser;
mod wording;

use schemars::JsonSchema;
use serde::Deserialize;

use super::markdown::{self, Block, words};
use super::measured::{Checked, Measured};
use super::options::Options;
use crate::host::Host;
use crate::shapes::Many;
use crate::text::re;
use crate::unverified::Unverified;
use parser::ReportParser;

/// Reads the findings of a Markdown report: table rows, list items or sub-headings, whose severity is a column, a label or the
/// heading above. Each that is not resolved or fixed is reported under the rule `SEVERITY-open` or `SEVERITY-accepted`.
/// Any other line that looks like a CRITICAL or HIGH finding leaves it unverified.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct SecurityReport {
    /// The reports.
    files: Many<String>,
    /// Whether they were found by their name alone. Then a policy on how to report a vulnerability is passed over.
    by_name: bool,
}

fn is_policy_heading(block: &Block) -> bool {
    let policy = re!(
        r"\b(reporting (a |security )*(vulnerabilit|issue)|how to report|security policy|responsible disclosure)"
    );
    block.heading().is_some() && policy.is_match(&words(&block.text))
}

/// Why the findings that were read may not be all.
fn why_incomplete(file: &str, source: &str, report: &ReportParser) -> Option<Unverified> {
    if let Some(why) = report.unclear.clone().or_else(|| report.miscount()) {
        return Some(why);
    }
    let is_blank_template = re!(r"(?i)\|\s*severity\s*\|").is_match(source);
    if report.understood || is_blank_template {
        return None;
    }
    Some(Unverified::new(
        format!("{file} lists no finding, and does not say that there are none"),
        "list them with their severity, or write \"No findings\"",
    ))
}

impl Options for SecurityReport {
    const NAME: &str = "security-report";

    fn run(self, host: &Host) -> Checked {
        if self.files.is_empty() {
            return Ok(Measured::default()
                .unverified(Some(Unverified::new("no report is given", "set `with.files`"))));
        }
        let (mut measured, mut policies) = (Measured::default(), Vec::new());
        for file in self.files.iter().map(|file| host.resolve(file)) {
            let source = host.read(&file)?;
            let blocks = markdown::read(&source);
            let report = ReportParser::parse(&file, &source, &blocks);
            let says_nothing = !report.understood && report.unclear.is_none();
            if self.by_name && says_nothing && blocks.iter().any(is_policy_heading) {
                policies.push(file.clone());
                continue;
            }
            measured.unverified = measured.unverified.or(why_incomplete(&file, &source, &report));
            measured.found.findings.extend(report.findings);
        }
        if policies.len() == self.files.len() {
            return Ok(
                measured.skip(format!("{} says how to report a vulnerability, and lists none", policies[0]))
            );
        }
        Ok(measured)
    }
}
