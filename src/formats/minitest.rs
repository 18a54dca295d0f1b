//! minitest's own reporter, and that of Rails.

use super::captures::{group, number};
use super::error::NO_SUMMARY;
use super::failure::{Case, Excerpt};
use super::format::Format;
use super::parsed::{Parsed, Reading};
use super::source::Source;
use crate::record::TestCounts;
use crate::text::re;

pub const FORMAT: Format = Format::new("minitest", "minitest's text", read)
    .tests()
    .sign(r"^[0-9]+ (runs|tests), [0-9]+ assertions, [0-9]+ failures, [0-9]+ errors, [0-9]+ skips")
    .exits(&[1]);

fn totals(line: &str) -> Option<TestCounts> {
    let summary = re!(
        r"^([0-9]+) (?:runs|tests), [0-9]+ assertions, ([0-9]+) failures, ([0-9]+) errors, ([0-9]+) skips"
    );
    let found = summary.captures(line)?;
    let [all, failures, errors, skipped] =
        [1, 2, 3, 4].map(|index| u64::from(number(&found, index).unwrap_or(0)));
    Some(TestCounts {
        passed: all.saturating_sub(failures + errors + skipped),
        failed: failures + errors,
        skipped,
    })
}

fn read(source: &Source) -> Reading {
    let mut failures: Vec<(Case, Excerpt)> = Vec::new();
    let (mut summary, mut announced, mut open) = (None::<TestCounts>, false, false);
    source.each_line(|line| {
        let is_title = std::mem::take(&mut announced);
        if let Some(counts) = totals(line) {
            *summary.get_or_insert_default() += counts;
            open = false;
        } else if let Some(head) = re!(r"^(?: +[0-9]+\) )?(Failure|Error|Skipped):$").captures(line) {
            (announced, open) = (&head[1] != "Skipped", false);
        } else if let Some(title) =
            re!(r"^(.+#.+?)(?: \[(.+):([0-9]+)\])?:$").captures(line).filter(|_| is_title)
        {
            let file = Some(source.file(group(&title, 2))).filter(|file| !file.is_empty());
            failures
                .push((Case { file, line: number(&title, 3), ..Case::named(&title[1]) }, Excerpt::default()));
            open = true;
        } else if re!(r"^(bin/)?rails test ").is_match(line) {
            open = false;
        } else if let Some((_, text)) = failures.last_mut().filter(|_| open) {
            text.push(line);
        }
    })?;
    let mut parsed = Parsed::default();
    failures.into_iter().for_each(|(case, text)| parsed.fail(case.text(text.text()), source));
    parsed.summarised(summary.ok_or(NO_SUMMARY)?)
}
