//! cargo-nextest's text.

use indexmap::IndexMap;

use super::error::NO_SUMMARY;
use super::failure::{Case, Excerpt};
use super::format::Format;
use super::parsed::{Parsed, Reading};
use super::source::Source;
use super::summary::tally;
use crate::text::re;

pub const FORMAT: Format = Format::new("nextest", "`cargo nextest run`", read)
    .tests()
    .sign(r"^ +Summary \[ *[0-9.]+s\] [0-9]|^ +Starting [0-9]+ tests? across")
    .exits(&[100]);

fn read(source: &Source) -> Reading {
    // A retry's result replaces the one before it.
    let mut results: IndexMap<(String, String), (String, Excerpt)> = IndexMap::new();
    let (mut current, mut totals) = (None, None);
    source.each_line(|line| {
        let status = re!(r"^ *(?:TRY [0-9]+ )?([A-Z][A-Z+ -]*?) \[[ 0-9.s]*\] (?:\([^)]*\) )?(\S+) +(\S.*)$")
            .captures(line);
        if let Some(summary) = re!(r"^ {0,6}Summary \[[ 0-9.s]*\] [0-9/]+ tests? run: (.*)$").captures(line) {
            (totals, current) = (Some(tally(&summary[1])), None);
        } else if let Some(found) = status.filter(|found| found.get(1).is_some_and(|word| word.end() == 12)) {
            if totals.is_none() && !matches!(&found[1], "SLOW" | "START" | "RETRY" | "SETUP" | "SETUP PASS") {
                let key = (found[2].to_owned(), found[3].to_owned());
                current = Some(results.insert_full(key, (found[1].to_owned(), Excerpt::default())).0);
            }
        } else if let Some(index) = current {
            results[index].1.push(line.trim_start());
        }
    })?;
    let mut parsed = Parsed::default();
    for ((binary, name), (result, output)) in results {
        let case = Case { suite: Some(binary), ..Case::named(name) };
        let text = output.text();
        let from = re!(r"(?m)^(thread .*panicked at|note: test did not panic|Error: )")
            .find(&text)
            .map_or(0, |start| start.start());
        match result.as_str() {
            "PASS" | "LEAK" => parsed.pass(case),
            "SKIP" => parsed.skip(case),
            _ => parsed.fail(case.text(&text[from..]), source),
        }
    }
    parsed.summarised(totals.ok_or(NO_SUMMARY)?)
}
