//! `bun test`, which prints a test's error before its result.

use super::error::NO_SUMMARY;
use super::failure::{Case, Excerpt};
use super::format::Format;
use super::parsed::{Parsed, Reading};
use super::source::Source;
use super::summary::tally;
use crate::record::TestCounts;
use crate::text::re;

pub const FORMAT: Format = Format::new("bun", "`bun test`", read)
    .tests()
    .sign(r"^bun test v[0-9]|^Ran [0-9]+ tests? across")
    .exits(&[1]);

fn read(source: &Source) -> Reading {
    let mut parsed = Parsed::default();
    let (mut file, mut text) = (String::new(), Excerpt::default());
    let (mut counts, mut totals, mut repeating) = (TestCounts::default(), None, false);
    let mut unhandled = false;
    source.each_line(|line| {
        if let Some(head) = re!(r"^(?:::group::)?(\S.*\.[cm]?[jt]sx?):$").captures(line) {
            (file, text) = (source.file(&head[1]), Excerpt::default());
        } else if let Some(result) = re!(r"^\((pass|fail|skip|todo)\) (.+?)(?: \[[0-9.]+m?s\])?$")
            .captures(line)
            .filter(|_| !repeating)
        {
            let case = Case::in_file(&result[2], &file).text(std::mem::take(&mut text).text());
            match &result[1] {
                "pass" => parsed.pass(case),
                "fail" => parsed.fail(case, source),
                _ => parsed.skip(case),
            }
        } else if line == "# Unhandled error between tests" {
            (unhandled, text) = (true, Excerpt::default());
        } else if unhandled && re!("^-{20,}$").is_match(line) {
            // The error stands between two rules.
            let error = std::mem::take(&mut text).text();
            if !error.is_empty() {
                parsed.broke(Case::in_file(&file, &file).text(error), source);
                unhandled = false;
            }
        } else if re!(r"^[0-9]+ tests? (failed|skipped|todo):$").is_match(line) {
            repeating = true;
        } else if re!(r"^ +[0-9]+ (pass|fail|skip|todo)$").is_match(line) {
            counts += tally(line);
        } else if re!(r"^Ran [0-9]+ tests? across").is_match(line) {
            (totals, repeating) = (Some(std::mem::take(&mut counts)), false);
        } else if !re!(r"^\s*([0-9]+ \||\^$)").is_match(line) {
            text.push(line);
        }
    })?;
    parsed.summarised(totals.ok_or(NO_SUMMARY)?)
}
