//! Recognises the tools that a project's own script called.

use std::collections::HashSet;
use std::sync::LazyLock;

use regex::RegexSet;

use super::error::Unreadable;
use super::format::Format;
use super::known::KNOWN;
use super::line;
use super::parsed::{Parsed, Reading};
use super::source::Source;
use crate::record::{Category, Finding, Level};

pub const ANY: Format =
    Format::new("auto", "whichever known tools the output shows; if none, the exit code decides", |source| {
        read(source, false)
    });
pub const TESTS: Format = Format::new(
    "auto-tests",
    "as `auto`, for a test script: other tools count only when no test ran",
    |source| read(source, true),
);

static SIGNS: LazyLock<(Vec<&Format>, RegexSet)> = LazyLock::new(|| {
    let formats: Vec<&Format> = KNOWN.iter().filter(|format| !format.sign.is_empty()).collect();
    let by_line = line::PRESETS.values().filter(|format| format.auto).map(|format| format.pattern.as_str());
    let signs =
        RegexSet::new(formats.iter().map(|format| format.sign).chain(by_line)).expect("literal patterns");
    (formats, signs)
});

fn read(source: &Source, tests_first: bool) -> Reading {
    let (formats, signs) = &*SIGNS;
    // The first and the last line on which each sign was seen.
    let mut seen: Vec<Option<(usize, usize)>> = vec![None; signs.len()];
    let mut number = 0;
    source.each_line(|line| {
        number += 1;
        let line = &line[..line.floor_char_boundary(2048)];
        if signs.is_match(line) {
            signs.matches(line).iter().for_each(|sign| seen[sign].get_or_insert((number, number)).1 = number);
        }
    })?;
    let found = || formats.iter().zip(&seen).filter_map(|(format, span)| Some((*format, (*span)?)));
    // What appears while a test runner is at work was printed by a test.
    let printed_by_test = |(first, last): (usize, usize)| {
        found().any(|(runner, (start, end))| runner.tests && start < first && last < end)
    };

    let mut runs = Vec::new();
    for (format, _) in found().filter(|(format, span)| format.tests && !printed_by_test(*span)) {
        let named = |cause| Unreadable::As { format: format.name, cause: Box::new(cause) };
        runs.push((format, format.apply(source).map_err(named)?));
    }
    let mut parsed = each_once(runs);
    if tests_first && parsed.tests.is_some_and(|tests| tests.passed + tests.failed > 0) {
        return Ok(parsed);
    }
    let others = found()
        .filter(|(format, span)| !format.tests && !printed_by_test(*span))
        .map(|(format, _)| format.apply(source));
    let by_line = line::PRESETS.values().filter(|format| format.auto).zip(&seen[formats.len()..]);
    let by_line = by_line
        .filter(|(_, span)| span.is_some_and(|span| !printed_by_test(span)))
        .map(|(format, _)| format.read(source).map(|parsed| without_prose(parsed, source)));
    let place = |finding: &Finding| (finding.file.clone(), finding.line);
    let is_suite_error = |finding: &&Finding| finding.rule.as_deref() == Some(Finding::SUITE_ERROR);
    let unloadable: HashSet<_> = parsed.findings.iter().filter(is_suite_error).map(place).collect();
    // A sign that leads nowhere was a coincidence, and the exit code still decides.
    for mut other in others.chain(by_line).flatten() {
        other.findings.retain(|finding| !tests_first || finding.level == Level::Error);
        // A runner repeats the compiler's error for a package that does not build.
        other
            .findings
            .retain(|finding| finding.category != Category::Build || !unloadable.contains(&place(finding)));
        parsed.absorb(other);
    }
    Ok(parsed)
}

/// A runner may print a report as well as its text. The text of a run that a report has is left out.
fn each_once(runs: Vec<(&Format, Parsed)>) -> Parsed {
    let reported: Vec<_> =
        runs.iter().filter(|(format, _)| format.document).map(|(_, run)| run.tests).collect();
    let mut all = Parsed::default();
    for (format, run) in runs {
        if format.document || !reported.contains(&run.tests) {
            all.absorb(run);
        }
    }
    all
}

/// Where a pattern takes any words for a file's name, a sentence of another tool's may fit it.
fn without_prose(mut parsed: Parsed, source: &Source) -> Parsed {
    let is_prose =
        |file: &str| file.contains(' ') && source.locator.find(&source.locator.local(file)).is_none();
    parsed.findings.retain(|finding| !finding.file.as_deref().is_some_and(is_prose));
    parsed
}
