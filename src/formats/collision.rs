//! The text of Pest and of Laravel's `artisan test`, which both print through Collision.

use super::error::NO_SUMMARY;
use super::failure::{Case, Excerpt};
use super::format::Format;
use super::parsed::{Parsed, Reading};
use super::source::Source;
use super::summary::tally;
use crate::record::TestCounts;
use crate::text::re;

pub const FORMAT: Format = Format::new("collision", "the text of Pest and `artisan test`", read)
    .tests()
    .sign(r"^  Tests: +[0-9]+ \w+.* \([0-9]+ assertions?\)$|^ +INFO +No tests found\.$")
    .exits(&[1, 2]);

fn read(source: &Source) -> Reading {
    let mut failures: Vec<(Case, Excerpt)> = Vec::new();
    let (mut totals, mut open) = (None::<TestCounts>, false);
    source.each_line(|line| {
        // The exception's class may stand at the right margin.
        if let Some(head) = re!(r"^ +FAILED +(\S+) > (.+?)(?: {2,}\S*)?\s*$").captures(line) {
            let case = Case { suite: Some(head[1].replace('\\', ".")), ..Case::named(&head[2]) };
            failures.push((case, Excerpt::default()));
            open = true;
        } else if let Some(summary) = line.strip_prefix("  Tests: ") {
            // A test that warns, or asserts nothing, has still passed.
            let summary = re!(r"\b(risky|warnings?|deprecated|notices?)\b").replace_all(summary, "passed");
            let summary = re!(r"\b(incomplete|todos)\b").replace_all(&summary, "skipped");
            *totals.get_or_insert_default() += tally(&summary);
            open = false;
        } else if re!(r"^ +INFO +No tests found\.$").is_match(line) {
            totals.get_or_insert_default();
        } else if let Some((_, text)) = failures.last_mut().filter(|_| open) {
            text.push(line);
        }
    })?;
    let mut parsed = Parsed::default();
    failures.into_iter().for_each(|(case, text)| parsed.fail(case.text(text.text()), source));
    parsed.summarised(totals.ok_or(NO_SUMMARY)?)
}
