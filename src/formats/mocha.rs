//! Mocha's default reporters.

use super::error::NO_SUMMARY;
use super::failure::{Case, Excerpt};
use super::format::Format;
use super::parsed::{Parsed, Reading};
use super::source::Source;
use super::summary::tally;
use crate::text::re;

pub const FORMAT: Format = Format::new("mocha", "Mocha's text", read)
    .tests()
    .sign(r"^  [0-9]+ passing \([0-9]+\w+\)$|^ Exception during run: ");
pub const ERRORS: Format = Format::new(
    "mocha-errors",
    "only the error that kept Mocha from starting, for which it writes no report",
    unloadable,
);

fn unloadable(source: &Source) -> Reading {
    let mut error: Option<Excerpt> = None;
    source.each_line(|line| match line.strip_prefix(" Exception during run: ") {
        Some(first) => error.insert(Excerpt::default()).push(first),
        None => error.iter_mut().for_each(|text| text.push(line)),
    })?;
    let mut parsed = Parsed::default();
    error.into_iter().for_each(|text| parsed.broke(Case::named("mocha").text(text.text()), source));
    Ok(parsed)
}

fn read(source: &Source) -> Reading {
    // A title runs over several lines, and its last ends in a colon.
    let mut failures: Vec<(Vec<String>, bool, Excerpt)> = Vec::new();
    let mut totals = None;
    source.each_line(|line| {
        if re!(r"^  [0-9]+ passing \([0-9]+\w+\)$").is_match(line) {
            totals = Some(tally(line));
            failures.clear();
        } else if let Some(totals) =
            totals.as_mut().filter(|_| re!(r"^  [0-9]+ (pending|failing)$").is_match(line))
        {
            *totals += tally(line);
        } else if let Some(head) = re!(r"^  [0-9]+\) (.+)$").captures(line).filter(|_| totals.is_some()) {
            failures.push((vec![head[1].to_owned()], head[1].ends_with(':'), Excerpt::default()));
        } else if let Some((titles, titled, text)) = failures.last_mut() {
            if *titled || titles.len() > 32 {
                text.push(line);
            } else {
                titles.push(line.trim().to_owned());
                *titled = line.ends_with(':');
            }
        }
    })?;
    let Some(totals) = totals else {
        let parsed = unloadable(source)?;
        return if parsed.findings.is_empty() { Err(NO_SUMMARY) } else { Ok(parsed) };
    };
    let mut parsed = Parsed::default();
    for (titles, _, text) in failures {
        parsed.fail(Case::named(titles.join(" > ").trim_end_matches(':')).text(text.text()), source);
    }
    parsed.summarised(totals)
}
