//! rustc's and clippy's diagnostics as text.

use super::captures::{group, number};
use super::format::Format;
use super::parsed::{Parsed, Reading};
use super::source::Source;
use crate::record::{Category, Finding, Level};
use crate::text::re;

pub const FORMAT: Format = Format::new("rustc", "rustc's and clippy's diagnostics as text", read)
    .sign(r"^ *--> .*\.rs:[0-9]+:[0-9]+$");

pub fn is_summary(message: &str) -> bool {
    re!(r"^aborting due to|warnings? emitted$").is_match(message)
}

/// A lint has a name. What the compiler cannot get past has a number, or nothing.
pub fn category(level: Level, code: Option<&str>) -> Category {
    match code {
        Some(code) if re!(r"^E[0-9]{4}$").is_match(code) => Category::Type,
        None if level == Level::Error => Category::Build,
        _ => Category::Lint,
    }
}

fn read(source: &Source) -> Reading {
    let mut findings: Vec<Finding> = Vec::new();
    let mut announced: Option<Finding> = None;
    source.each_line(|line| {
        let heading = announced.take();
        if let Some(found) = re!(r"^(error|warning)(?:\[(E[0-9]+)\])?: (.+)$").captures(line) {
            announced =
                Some(Finding::new(Level::from_word(&found[1]), &found[3]).rule(Some(group(&found, 2))));
        } else if let (Some(finding), Some(at)) =
            (heading, re!(r"^ *--> (.+):([0-9]+):([0-9]+)$").captures(line))
        {
            findings.push(finding.at(&source.file(&at[1]), number(&at, 2), number(&at, 3)));
        } else if let Some(last) = findings.last_mut().filter(|last| last.rule.is_none())
            && let Some(lint) =
                re!(r"= (?:note|help): .*(?:rust-clippy/.*#(\w+)|#\[(?:warn|deny|allow)\(([\w:]+)\)\])")
                    .captures(line)
        {
            last.rule = Some(
                lint.get(1).map_or_else(|| lint[2].to_owned(), |name| format!("clippy::{}", name.as_str())),
            );
        }
    })?;
    findings
        .iter_mut()
        .for_each(|finding| finding.category = category(finding.level, finding.rule.as_deref()));
    Parsed::of(findings)
}
