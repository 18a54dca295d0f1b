//! Jest's `--json`, which vitest writes too.

use serde::Deserialize;

use super::error::Unreadable;
use super::failure::Case;
use super::format::Format;
use super::parsed::{Parsed, Reading};
use super::source::Source;
use crate::record::TestCounts;

pub const FORMAT: Format = Format::new("jest-json", "`jest --json` and `vitest --reporter=json`", read)
    .document()
    .tests()
    .sign(r#"^\{"num(Failed|Total)TestSuites":"#)
    .exits(&[1]);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Report {
    test_results: Vec<File>,
    #[serde(default)]
    num_failed_tests: u64,
    #[serde(default)]
    num_failed_test_suites: u64,
    success: Option<bool>,
    #[serde(default)]
    was_interrupted: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct File {
    name: String,
    #[serde(default)]
    status: String,
    message: Option<String>,
    assertion_results: Vec<Test>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Test {
    #[serde(default)]
    ancestor_titles: Vec<String>,
    title: String,
    status: String,
    failure_messages: Option<Vec<String>>,
    location: Option<Location>,
}

#[derive(Deserialize)]
struct Location {
    line: u32,
}

fn read(source: &Source) -> Reading {
    let mut all = Parsed { tests: Some(TestCounts::default()), ..Parsed::default() };
    for report in source.json::<Report>()? {
        if report.was_interrupted {
            return Err(Unreadable::Interrupted);
        }
        let mut parsed = Parsed::default();
        let unsuccessful = report.success == Some(false) && !report.test_results.is_empty();
        report.test_results.into_iter().for_each(|file| parsed.absorb(read_file(source, file)));
        parsed.claims_failures(
            report.num_failed_tests.max((unsuccessful || report.num_failed_test_suites > 0).into()),
        );
        all.absorb(parsed);
    }
    Ok(all)
}

fn read_file(source: &Source, file: File) -> Parsed {
    let mut parsed = Parsed::default();
    let path = source.file(&file.name);
    for test in file.assertion_results {
        let titles = test.ancestor_titles.into_iter().filter(|title| !title.is_empty()).chain([test.title]);
        let case = Case {
            line: test.location.map(|at| at.line),
            ..Case::in_file(titles.collect::<Vec<_>>().join(" > "), &path)
        };
        match test.status.as_str() {
            "passed" | "focused" => parsed.pass(case),
            "pending" | "skipped" | "todo" | "disabled" => parsed.skip(case),
            _ => {
                // vitest gives the stack of the test's definition for a time-out, under this name.
                let said = test.failure_messages.unwrap_or_default().join("\n");
                parsed
                    .fail(case.text(said.replace("Error: STACK_TRACE_ERROR", "Error: it timed out")), source);
            }
        }
    }
    let message = file.message.unwrap_or_default();
    // Jest repeats the tests' failures in this message; vitest puts only the file's own there.
    let own_fault =
        message.contains("Test suite failed to run") || !message.trim().is_empty() && !message.contains('●');
    if file.status == "failed" && (parsed.counts().failed == 0 || own_fault) {
        parsed.broke(
            Case::in_file(&path, &path).text(message.replace("● Test suite failed to run", "")),
            source,
        );
    }
    parsed
}
