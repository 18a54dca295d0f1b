//! RSpec's `progress` and `documentation` formats.

use super::captures::number;
use super::error::NO_SUMMARY;
use super::failure::{Case, Excerpt};
use super::format::Format;
use super::parsed::{Parsed, Reading};
use super::source::Source;
use crate::record::TestCounts;
use crate::text::re;

pub const FORMAT: Format = Format::new("rspec", "RSpec's text", read)
    .tests()
    .sign(r"^Finished in .* \(files took .* to load\)$")
    .exits(&[1]);

struct Failure {
    title: String,
    is_example: bool,
    text: Excerpt,
}

fn totals(line: &str) -> Option<TestCounts> {
    let summary = re!(
        r"^([0-9]+) examples?, ([0-9]+) failures?(?:, ([0-9]+) pending)?(?:, ([0-9]+) errors? occurred)?"
    );
    let found = summary.captures(line)?;
    let [all, failed, skipped, outside] =
        [1, 2, 3, 4].map(|index| u64::from(number(&found, index).unwrap_or(0)));
    Some(TestCounts { passed: all.saturating_sub(failed + skipped), failed: failed + outside, skipped })
}

fn read(source: &Source) -> Reading {
    let mut failures: Vec<Failure> = Vec::new();
    let mut defined = std::collections::HashMap::new();
    let (mut summary, mut listing, mut open, mut finished) = (None::<TestCounts>, false, false, false);
    source.each_line(|line| {
        let follows_finish = std::mem::replace(&mut finished, line.starts_with("Finished in "));
        let outside =
            re!(r"^An error occurred (?:while loading (.+?)\.(?: - .*)?$|in an? .*)|^While loading (\S+) a");
        if finished {
            (listing, open) = (false, false);
        } else if let Some(counts) = totals(line).filter(|_| follows_finish) {
            *summary.get_or_insert_default() += counts;
        } else if line == "Failures:" {
            listing = true;
        } else if let Some(head) = re!(r"^  [0-9]+\) (.+)$").captures(line).filter(|_| listing) {
            failures.push(Failure { title: head[1].to_owned(), is_example: true, text: Excerpt::default() });
            open = true;
        } else if let Some(head) = outside.captures(line) {
            let title = head.get(1).or(head.get(2)).map_or(line, |file| file.as_str()).to_owned();
            failures.push(Failure { title, is_example: false, text: Excerpt::default() });
            open = true;
        } else if let Some(again) = re!(r"^rspec '?(.+?)(?::([0-9]+)|\[[0-9:]+\])'? # (.+)$").captures(line) {
            defined.insert(again[3].to_owned(), (source.file(&again[1]), number(&again, 2)));
        } else if let Some(last) =
            failures.last_mut().filter(|_| open && !re!(r"^ +rspec \./").is_match(line))
        {
            last.text.push(line);
        }
    })?;
    let mut parsed = Parsed::default();
    for Failure { title, is_example, text } in failures {
        let loaded = || Some((source.locator.find(&title)?, None));
        let (file, line) = defined.get(&title).cloned().or_else(loaded).unwrap_or_default();
        let case = Case { line, ..Case::in_file(title, &file).text(text.text()) };
        (if is_example { Parsed::fail } else { Parsed::broke })(&mut parsed, case, source);
    }
    parsed.summarised(summary.ok_or(NO_SUMMARY)?)
}
