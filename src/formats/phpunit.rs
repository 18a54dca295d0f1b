//! PHPUnit's text.

use super::error::NO_SUMMARY;
use super::failure::{Case, Excerpt};
use super::format::Format;
use super::parsed::{Parsed, Reading};
use super::source::Source;
use crate::record::TestCounts;
use crate::text::re;

pub const FORMAT: Format = Format::new("phpunit", "PHPUnit's text", read)
    .tests()
    .sign(r"^OK \([0-9]+ tests?, |^Tests: [0-9]+, Assertions: |^No tests executed!")
    .exits(&[1, 2]);

fn totals(line: &str) -> Option<TestCounts> {
    if line.starts_with("No tests executed!") {
        return Some(TestCounts::default());
    }
    let all: u64 =
        re!(r"^(?:OK \(|Tests: )([0-9]+)(?: tests?, |, Assertions)").captures(line)?[1].parse().ok()?;
    let sum = |names: &[&str]| {
        let parts = re!(r"(\w+): ([0-9]+)").captures_iter(line).filter(|part| names.contains(&&part[1]));
        parts.filter_map(|part| part[2].parse().ok()).fold(0, u64::saturating_add)
    };
    let (failed, skipped) = (sum(&["Errors", "Failures"]), sum(&["Skipped", "Incomplete"]));
    Some(TestCounts { passed: all.saturating_sub(failed).saturating_sub(skipped), failed, skipped })
}

fn read(source: &Source) -> Reading {
    let mut failures: Vec<(Case, Excerpt)> = Vec::new();
    let (mut summary, mut listing) = (None, false);
    source.each_line(|line| {
        if let Some(counts) = totals(line) {
            (summary, listing) = (Some(counts), false);
        } else if let Some(head) = re!(r"^There (?:was|were) [0-9]+ (.+):$").captures(line) {
            listing = matches!(head[1].trim_end_matches('s'), "error" | "failure");
        } else if let Some(head) = re!(r#"^[0-9]+\) ([\w\\]+)::(\w+ with data set ".*?"|.+?)(?: \(.*\))?$"#)
            .captures(line)
            .filter(|_| listing)
        {
            failures.push((
                Case { suite: Some(head[1].replace('\\', ".")), ..Case::named(&head[2]) },
                Excerpt::default(),
            ));
        } else if let Some((_, text)) = failures.last_mut().filter(|_| listing) {
            text.push(line);
        }
    })?;
    let mut parsed = Parsed::default();
    failures.into_iter().for_each(|(case, text)| parsed.fail(case.text(text.text()), source));
    parsed.summarised(summary.ok_or(NO_SUMMARY)?)
}
