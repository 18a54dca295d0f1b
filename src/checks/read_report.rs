use schemars::JsonSchema;
use serde::Deserialize;

use super::measured::{Checked, Measured};
use super::options::{Options, given};
use crate::host::Host;
use crate::record::{Category, Finding};
use crate::shapes::Many;
use crate::unverified::Unverified;

/// Reads reports that are already there, as they are.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ReadReport {
    /// Paths, folders or globs. Each must name a file.
    files: Many<String>,
    /// One of `gate list --formats`, or a format of the pipeline's.
    format: String,
}

impl Options for ReadReport {
    const NAME: &str = "read-report";

    fn run(self, host: &Host) -> Checked {
        let mut measured = Measured::default().unverified(
            self.files.is_empty().then(|| Unverified::new("no report is given", "set `with.files`")),
        );
        for file in
            self.files.iter().map(|written| host.on_disk(written)).collect::<Result<Vec<_>, _>>()?.concat()
        {
            let mut parsed = host.parse(given("format", &self.format)?, &file)?;
            // It says nothing against the project, but what the tool did find may not be all.
            let is_tools_own = |finding: &mut Finding| {
                finding.category == Category::Crash && finding.rule.as_deref() == Some("tool-error")
            };
            for crash in parsed.findings.extract_if(.., is_tools_own) {
                let said = crate::text::clip(crash.detail.as_deref().unwrap_or(&crash.message), 200);
                let reason = format!("the tool that wrote {file} reports an error: {said}");
                measured.unverified.get_or_insert(Unverified::new(
                    reason,
                    "fix what stopped its tool, and have it written again",
                ));
            }
            measured.found.absorb(parsed);
        }
        let is_empty = measured.found.tests.is_some_and(|tests| tests.passed + tests.failed == 0);
        measured.unverified =
            measured.unverified.or(is_empty.then(|| "the reports hold no test that ran".into()));
        Ok(measured)
    }
}
