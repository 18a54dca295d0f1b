//! Checkstyle XML, which many linters write.

use super::format::Format;
use super::parsed::{Parsed, Reading};
use super::source::Source;
use super::xml;
use crate::record::{Category, Finding, Level};

pub const FORMAT: Format =
    Format::new("checkstyle", "Checkstyle XML, as from phpstan, pint, ktlint or hadolint", read)
        .document()
        .sign("<checkstyle[ >]");

fn read(source: &Source) -> Reading {
    let mut findings = Vec::new();
    for file in xml::read(source, &["checkstyle"])?.iter().flat_map(|report| report.named("file")) {
        let path = source.file(file.get("name").unwrap_or_default());
        for error in file.named("error").filter(|error| error.get("severity") != Some("ignore")) {
            let level = Level::from_word(error.get("severity").unwrap_or_default());
            let finding = Finding::new(level, error.get("message").unwrap_or(error.text.trim()));
            let rule = error.get("source").map(|rule| rule.trim_start_matches("eslint.rules."));
            findings.push(finding.rule(rule).at(&path, error.number("line"), error.number("column")));
        }
        for crash in file.named("exception") {
            let finding =
                Finding::new(Level::Error, "the tool crashed on this file").category(Category::Crash);
            findings.push(finding.at(&path, None, None).detail(&crash.text));
        }
    }
    Parsed::of(findings)
}
