//! The warnings that bundlers, compilers and scripts print. One that is printed twice counts once.

use std::collections::HashSet;

use super::auto;
use super::captures::number;
use super::error::Unreadable;
use super::format::Format;
use super::parsed::{Parsed, Reading};
use super::source::Source;
use crate::record::{Category, Finding, Level};
use crate::text::{self, re};

pub const ALONE: Format = Format::new(
    "warnings",
    "the warnings of bundlers, and lines such as `warning: …` or `WARN …`",
    |source| Parsed::of(read(source)?),
);
pub const WITH_AUTO: Format =
    Format::new("auto-warnings", "`auto`, and the `warnings` that it leaves", with_auto);

fn with_auto(source: &Source) -> Reading {
    let mut parsed = auto::ANY.apply(source)?;
    let place = |found: &Finding| (found.file.clone(), found.line);
    let known: HashSet<_> = parsed.findings.iter().filter(|found| found.line.is_some()).map(place).collect();
    parsed.findings.extend(read(source)?.into_iter().filter(|found| !known.contains(&place(found))));
    Ok(parsed)
}

/// The message of a line that calls itself a warning.
fn marked(line: &str) -> Option<&str> {
    // pnpm pads its own `WARN`, which is not the build's, with thin spaces.
    let marks = [
        re!(
            r"^[ \t]*(?:▲ |\[[^\]]*\] |[0-9]+:[0-9]+ +)?(?i:\[warn(?:ing)?\]:?|(?:deprecation )?warn(?:ing)?(?: ?\[[^\]]+\])?:) +(\S.*)"
        ),
        re!(r"^[ \t]*(?:\[[^\]]*\] )?WARN(?:ING)?(?:\[\w+\])?[ \t]+(\S.*)"),
        re!(r"^[ \t]*(?:\(!\)|⚠\x{fe0f}?|warn +-) (\S.*)"),
        re!(r"^[ \t]*\S+:[0-9]+(?::[0-9]+)?: warning: (.+)"),
    ];
    let message = marks.iter().find_map(|mark| mark.captures(line))?.get(1)?.as_str().trim();
    let sums_up = re!(r"(?i)^(0|none)$|^([0-9]+|no) warnings?\b|generated [0-9]+ warnings?\b|^see more info");
    (!sums_up.is_match(message)).then_some(message)
}

/// The warnings that Vite passes on from Rollup and Rolldown with no mark.
fn is_vites(line: &str) -> bool {
    re!(r"^\S+ \([0-9]+:[0-9]+\): |^\[(EVAL|[A-Z]+(_[A-Z]+)+)\] |didn't resolve at build time|can't be bundled without|has been externalized for browser|^Generated an empty chunk")
        .is_match(line)
}

/// A place that a line starts with, as on a warning's first line or the one after it.
fn place(source: &Source, line: &str) -> Option<(String, Option<u32>, Option<u32>)> {
    let found = re!(r"^\s*(?:--> |╭─\[ ?|in )?([^\s:]+\.\w+|<stdin>)(?::| \(?)([0-9]+)(?::([0-9]+))?")
        .captures(line)?;
    Some((source.file(&found[1]), number(&found, 2), number(&found, 3)))
}

fn read(source: &Source) -> Result<Vec<Finding>, Unreadable> {
    let warning = |message: &str| {
        Finding::new(Level::Warning, text::clip(message, Finding::DETAIL_BYTES)).category(Category::Build)
    };
    let mut all: Vec<Finding> = Vec::new();
    // Next.js and Create React App announce a list, in which a file's name heads each warning.
    let (mut announced, mut listed) = (None, false);
    let (mut in_vite, mut after_blank, mut after_head, mut goes_on) = (false, true, false, false);
    // Next.js prints a file's name, and below it the line and column of each lint warning.
    let mut heading = String::new();
    source.each_line(|line| {
        let line = &line[..line.floor_char_boundary(2048)];
        if line.trim().is_empty() {
            return after_blank = true;
        }
        let (apart, follows) = (std::mem::take(&mut after_blank), std::mem::take(&mut after_head));
        let continues = std::mem::take(&mut goes_on) && !apart;
        in_vite |= re!(r"^vite v[0-9]").is_match(line);
        if re!(r"^\./\S+$").is_match(line) {
            heading = source.file(line);
        }
        if re!(r"^\W*Compiled with warnings").is_match(line) {
            announced = Some(warning("compiled with warnings"));
        } else if announced.is_some() && apart && re!(r"^\./\S+$").is_match(line) {
            all.push(warning(line).at(&source.file(line), None, None));
            (listed, goes_on) = (true, true);
        } else if let Some(message) = marked(line).or((in_vite && is_vites(line)).then_some(line)) {
            let (file, row, column) = match re!(r"^\s*([0-9]+):([0-9]+) ").captures(line) {
                Some(found) => (heading.clone(), number(&found, 1), number(&found, 2)),
                None => place(source, line).or_else(|| place(source, message)).unwrap_or_default(),
            };
            all.push(warning(message).at(&file, row, column));
            // webpack says where on one line, and what on the next.
            (after_head, goes_on) = (row.is_none(), message.starts_with("in "));
        } else if let Some(last) = all.last_mut() {
            if continues {
                last.message = format!("{}: {}", last.message, line.trim());
            } else if let Some((file, row, column)) = place(source, line).filter(|_| follows) {
                *last = last.clone().at(&file, row, column);
            }
        }
    })?;
    all.extend(announced.filter(|_| !listed));
    let mut seen = HashSet::new();
    all.retain(|found| seen.insert((found.file.clone(), found.line, found.column, found.message.clone())));
    Ok(all)
}
