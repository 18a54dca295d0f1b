//! CTest's text. With `--output-on-failure`, what a test printed follows its result.

use super::error::NO_SUMMARY;
use super::failure::{Case, Excerpt};
use super::format::Format;
use super::junit;
use super::parsed::{Parsed, Reading};
use super::source::Source;
use crate::text::re;

pub const FORMAT: Format = Format::new("ctest", "CTest's text, or its `--output-junit`", read)
    .tests()
    .sign(r"^Test project \S|^[0-9]+% tests passed.* out of [0-9]+$")
    .exits(&[8]);

fn read(source: &Source) -> Reading {
    let mut is_xml = None;
    source.each_line(|line| is_xml = is_xml.or(Some(line.starts_with("<?xml"))))?;
    if is_xml == Some(true) { junit::FORMAT.apply(source) } else { text(source) }
}

fn text(source: &Source) -> Reading {
    // With `--repeat`, a test's last result stands.
    let mut tests: indexmap::IndexMap<String, (String, Excerpt)> = Default::default();
    let (mut current, mut finished) = (None, false);
    source.each_line(|line| {
        let result = re!(r"^ *(?:[0-9]+/[0-9]+ )?Test +#[0-9]+: (.+?) \.{2,}(.+?) +[0-9.]+ sec$");
        if let Some(found) = result.captures(line) {
            let outcome = found[2].replace("***", " ").trim_matches([' ', ':']).to_owned();
            current = Some(tests.insert_full(found[1].to_owned(), (outcome, Excerpt::default())).0);
        } else if re!(r"^[0-9]+% tests passed|^No tests were found").is_match(line) {
            (current, finished) = (None, true);
        } else if re!(r"^ +Start +[0-9]+: ").is_match(line) {
            current = None;
        } else if let Some(index) = current {
            tests[index].1.push(line);
        }
    })?;
    if !finished {
        return Err(NO_SUMMARY);
    }
    let mut parsed = Parsed { tests: Some(Default::default()), ..Parsed::default() };
    for (name, (outcome, printed)) in tests {
        match outcome.as_str() {
            "Passed" => parsed.pass(Case::named(name)),
            "Skipped" | "Not Run (Disabled)" => parsed.skip(Case::named(name)),
            _ => parsed.fail(Case::named(name).printed(&outcome, &printed.text()), source),
        }
    }
    Ok(parsed)
}
