//! vitest's text. Failures go to stderr and the summary to stdout, so they may come in any order.

use super::error::{NO_SUMMARY, Unreadable};
use super::failure::{Case, Excerpt};
use super::format::Format;
use super::parsed::{Parsed, Reading};
use super::source::Source;
use super::summary::tally;
use crate::record::TestCounts;
use crate::text::re;

pub const FORMAT: Format = Format::new("vitest", "vitest's text", read)
    .tests()
    .sign(r"^ +RUN +v[0-9]+\.|^ Test Files  |^No test files found, exiting")
    .exits(&[1]);
pub const ERRORS: Format = Format::new(
    "vitest-errors",
    "only the unhandled errors in vitest's text, which its JSON leaves out",
    errors,
)
.exits(&[1]);

#[derive(Clone, Copy, PartialEq)]
enum Section {
    Tests,
    Suites,
    Unhandled,
}

/// One error, with every test that it is shown for.
struct Block {
    section: Section,
    titles: Vec<String>,
    text: Excerpt,
    has_text: bool,
}

#[derive(Default)]
struct Output {
    blocks: Vec<Block>,
    /// Each run's last summary: any before it was printed by a test.
    runs: Vec<Option<(TestCounts, u64)>>,
}

fn scan(source: &Source) -> Result<Output, Unreadable> {
    let mut output = Output::default();
    let (mut section, mut open, mut files_failed) = (None, false, None);
    source.each_line(|line| {
        let after_files = files_failed.take();
        if let Some(rule) = re!(r"^⎯+ ?(.*?) ?⎯+$").captures(line) {
            open = false;
            match &rule[1] {
                title if title.starts_with("Failed Tests") => section = Some(Section::Tests),
                title if title.starts_with("Failed Suites") => section = Some(Section::Suites),
                "Unhandled Errors" => section = Some(Section::Unhandled),
                title if section == Some(Section::Unhandled) && title.contains(char::is_alphabetic) => {
                    output.blocks.push(Block {
                        section: Section::Unhandled,
                        titles: vec![title.to_owned()],
                        text: Excerpt::default(),
                        has_text: false,
                    });
                    open = true;
                }
                _ => {}
            }
        } else if let (Some(section), Some(title)) = (section, line.strip_prefix(" FAIL  ")) {
            match output.blocks.last_mut().filter(|block| open && !block.has_text) {
                Some(block) => block.titles.push(title.to_owned()),
                None => output.blocks.push(Block {
                    section,
                    titles: vec![title.to_owned()],
                    text: Excerpt::default(),
                    has_text: false,
                }),
            }
            open = true;
        } else if re!(r"^ +RUN +v[0-9]+\.").is_match(line) {
            output.runs.push(None);
        } else if let Some(summary) = line.strip_prefix(" Test Files  ") {
            files_failed = Some(tally(summary).failed);
        } else if let Some(counts) = (line
            .strip_prefix("      Tests  ")
            .zip(after_files)
            .map(|(summary, files)| (tally(summary), files)))
        .or_else(|| line.starts_with("No test files found").then(Default::default))
        {
            output.runs.pop();
            output.runs.push(Some(counts));
        } else if let Some(block) = output.blocks.last_mut().filter(|_| open) {
            block.has_text = true;
            block.text.push(line);
        }
    })?;
    Ok(output)
}

fn add(parsed: &mut Parsed, source: &Source, block: &Block, title: &str) {
    let title = re!(r"^\|[^|]+\| | \[ .* \]$").replace_all(title.trim(), "");
    let (file, name) = title.split_once(" > ").unwrap_or((&title, &title));
    match block.section {
        Section::Tests => {
            parsed.fail(Case::in_file(name, &source.file(file)).text(block.text.text()), source)
        }
        Section::Suites => {
            parsed.broke(Case::in_file(name, &source.file(file)).text(block.text.text()), source)
        }
        Section::Unhandled => parsed.broke(Case::named(name).text(block.text.text()), source),
    }
}

fn read(source: &Source) -> Reading {
    let output = scan(source)?;
    let runs: Option<Vec<_>> = output.runs.into_iter().collect();
    let runs = runs.filter(|runs| !runs.is_empty()).ok_or(NO_SUMMARY)?;
    let (mut parsed, mut totals) = (Parsed::default(), TestCounts::default());
    runs.iter().for_each(|(counts, _)| totals += *counts);
    let any_file_failed = runs.iter().any(|(_, files)| *files > 0);
    // A test with several errors is listed once for each.
    let mut seen = std::collections::HashSet::new();
    for block in output
        .blocks
        .iter()
        .filter(|block| any_file_failed || totals.failed > 0 || block.section == Section::Unhandled)
        .collect::<Vec<_>>()
    {
        for title in
            block.titles.iter().filter(|title| block.section == Section::Unhandled || seen.insert(*title))
        {
            totals.failed = totals.failed.saturating_add((block.section != Section::Tests).into());
            add(&mut parsed, source, block, title);
        }
    }
    totals.failed = totals.failed.max(any_file_failed.into());
    parsed.summarised(totals)
}

fn errors(source: &Source) -> Reading {
    let mut parsed = Parsed::default();
    for block in scan(source)?.blocks.iter().filter(|block| block.section == Section::Unhandled) {
        add(&mut parsed, source, block, &block.titles[0]);
    }
    Ok(parsed)
}
