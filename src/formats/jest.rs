//! Jest's text.

use super::error::NO_SUMMARY;
use super::failure::{Case, Excerpt};
use super::format::Format;
use super::parsed::{Parsed, Reading};
use super::source::Source;
use super::summary::tally;
use crate::record::TestCounts;
use crate::text::re;

pub const FORMAT: Format = Format::new("jest", "Jest's text", read)
    .tests()
    .sign(r"^Test Suites: .*[0-9]+ total$|^No tests found, exiting")
    .exits(&[1]);

fn read(source: &Source) -> Reading {
    let mut failures: indexmap::IndexMap<(String, String), Excerpt> = Default::default();
    let (mut file, mut current) = (String::new(), None);
    // A summary counts only once a file has had its result, and the last one of a run wins.
    let (mut earlier, mut totals) = (TestCounts::default(), None::<TestCounts>);
    let (mut after_suites, mut repeating) = (false, false);
    source.each_line(|line| {
        let follows_suites = std::mem::replace(&mut after_suites, line.starts_with("Test Suites: "));
        if let Some(head) = re!(r"^ ?(?:FAIL|PASS) +(.+?)(?: \([0-9.]+ m?s.*\))?$").captures(line) {
            // A project's display name may stand before the path.
            let without_name = head[1].split_once(' ').and_then(|(_, path)| source.locator.find(path.trim()));
            (file, current) = (
                source.locator.find(&head[1]).or(without_name).unwrap_or_else(|| source.file(&head[1])),
                None,
            );
        } else if let Some(title) = line.strip_prefix("  ● ") {
            let is_failure = !repeating && title != "Console" && !file.is_empty();
            current = is_failure.then(|| {
                failures.insert_full((file.clone(), title.replace(" › ", " > ")), Excerpt::default()).0
            });
        } else if let Some(summary) = line.strip_prefix("Tests: ").filter(|_| follows_suites) {
            (totals, current) = (Some(tally(summary)), None);
        } else if line.starts_with("Ran all test suites") || line.starts_with("No tests found") {
            earlier += totals.replace(TestCounts::default()).unwrap_or_default();
            repeating = false;
        } else if line == "Summary of all failing tests" {
            (repeating, current) = (true, None);
        } else if let Some(index) = current.filter(|_| line.is_empty() || line.starts_with(' ')) {
            failures[index].push(line);
        }
    })?;
    earlier += totals.ok_or(NO_SUMMARY)?;
    let mut parsed = Parsed::default();
    let tests_failed = earlier.failed > 0;
    for ((file, title), text) in failures {
        if title == "Test suite failed to run" {
            earlier.failed = earlier.failed.saturating_add(1);
            parsed.broke(Case::in_file(&file, &file).text(text.text()), source);
        } else if tests_failed {
            parsed.fail(Case::in_file(title, &file).text(text.text()), source);
        }
    }
    parsed.summarised(earlier)
}
