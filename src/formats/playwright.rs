//! The summary that Playwright's `list`, `line` and `dot` reporters share.

use super::captures::{group, number};
use super::error::NO_SUMMARY;
use super::failure::{Case, Excerpt};
use super::format::Format;
use super::parsed::{Parsed, Reading};
use super::source::Source;
use super::summary::tally;
use crate::record::TestCounts;
use crate::text::re;

pub const FORMAT: Format = Format::new("playwright", "Playwright Test's text", read)
    .tests()
    .sign(r"^Running [0-9]+ tests? using [0-9]+ worker|^  [0-9]+ passed \([0-9.]+\w+\)$")
    .exits(&[1]);

fn read(source: &Source) -> Reading {
    let mut parsed = Parsed::default();
    let mut errors: Vec<(String, Excerpt)> = Vec::new();
    let (mut totals, mut heading) = (None::<TestCounts>, String::new());
    source.each_line(|line| {
        let title = line.trim_end_matches([' ', '─']);
        if let Some(count) =
            re!(r"^  ([0-9]+) (passed|failed|flaky|skipped|interrupted|did not run)(?: \(.+\))?$")
                .captures(line)
        {
            heading = count[2].replace("interrupted", "failed");
            let kind = heading.replace("flaky", "passed").replace("did not run", "skipped");
            *totals.get_or_insert_default() += tally(&format!("{} {kind}", &count[1]));
        } else if let Some(head) = re!(r"^  [0-9]+\) (.+ › .+)$").captures(title) {
            heading.clear();
            errors.push((head[1].to_owned(), Excerpt::default()));
        } else if heading == "failed"
            && let Some(test) = re!(r"^    (\[.+?\] › )?(.+?):([0-9]+):[0-9]+ › (.+)$").captures(title)
        {
            let name = format!("{}{}", group(&test, 1), &test[4]).replace('›', ">");
            let error = errors.iter().find(|(known, _)| known == title.trim()).map(|(_, text)| text.text());
            let case = Case { line: number(&test, 3), ..Case::in_file(&name, &source.file(&test[2])) };
            parsed.fail(case.text(error.unwrap_or_default()), source);
        } else if let Some((_, text)) = errors.last_mut().filter(|_| heading.is_empty()) {
            text.push(line);
        }
    })?;
    parsed.summarised(totals.ok_or(NO_SUMMARY)?)
}
