//! Finds the marks that make a runner leave the other tests of a file out, where it reports those only as skipped.

use std::collections::BTreeSet;
use std::path::Path;

use crate::formats::Parsed;
use crate::record::{Category, Finding, Level};
use crate::text;

pub(super) fn findings(parsed: &Parsed, marks: &[String], root: &Path) -> Vec<Finding> {
    let skipped =
        parsed.findings.iter().filter(|finding| finding.test.is_some() && finding.level != Level::Error);
    let files: BTreeSet<&String> =
        skipped.filter_map(|finding| finding.file.as_ref()).filter(|_| !marks.is_empty()).collect();
    // `fit(` starts a statement, and `.only(` follows the first word of one.
    let is_marked = |line: &str| {
        let call = line.trim_start();
        let after_name = call.trim_start_matches(char::is_alphabetic).trim_start_matches(".concurrent");
        marks
            .iter()
            .any(|mark| call.starts_with(mark) || mark.starts_with('.') && after_name.starts_with(mark))
    };
    let mut findings = Vec::new();
    for file in files {
        let source = text::read(&root.join(file), 16 * text::MIB).unwrap_or_default();
        findings.extend(text::code_lines(&source).filter(|(_, line)| is_marked(line)).map(|(number, _)| {
            Finding::new(Level::Error, "this test is focused, so the others of its file did not run")
                .at(file, Some(number), None)
                .rule(Some("focused-test"))
                .category(Category::Test)
        }));
    }
    findings
}
