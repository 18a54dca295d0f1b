//! oxlint and oxfmt, which draw their diagnostics alike.

use super::captures::{group, number};
use super::error::Unreadable;
use super::format::Format;
use super::parsed::{Parsed, Reading};
use super::source::Source;
use crate::record::{Category, Finding, Level};
use crate::text::re;

pub const LINT: Format =
    Format::new("oxlint", "oxlint's default output", |source| Parsed::of(drawn(source)?))
        .sign(r"^Found [0-9]+ warnings? and [0-9]+ errors?\.$")
        .exits(&[1]);
pub const LAYOUT: Format = Format::new("oxfmt", "`oxfmt --check`", unformatted)
    .sign(r"^Format issues found in above [0-9]+ file")
    .exits(&[1, 2]);

fn drawn(source: &Source) -> Result<Vec<Finding>, Unreadable> {
    let mut findings: Vec<Finding> = Vec::new();
    let mut announced: Option<Finding> = None;
    source.each_line(|line| {
        if let Some(head) = re!(r"^  ([x×!⚠]) (?:([\w@/-]+\([\w@/-]+\)): )?(.+)$").captures(line) {
            let level = if matches!(&head[1], "x" | "×") { Level::Error } else { Level::Warning };
            let rule = group(&head, 2);
            let category =
                if rule.is_empty() && level == Level::Error { Category::Syntax } else { Category::Lint };
            announced = Some(Finding::new(level, &head[3]).rule(Some(rule)).category(category));
        } else if let Some(at) = re!(r"^ *(?:,-|╭─)\[(.+):([0-9]+):([0-9]+)\]$").captures(line) {
            let placed = |found: Finding| found.at(&source.file(&at[1]), number(&at, 2), number(&at, 3));
            findings.extend(announced.take().map(placed));
        } else if let Some(finding) = &mut announced {
            match re!(r"^  [|│] (.*)$").captures(line) {
                Some(more) => finding.message.push_str(&format!(" {}", &more[1])),
                // No place is drawn for a fault of a whole file, or for a line that is too long.
                None => findings.extend(announced.take().filter(|found| found.rule.is_some())),
            }
        } else if let (Some(help), Some(last)) = (line.strip_prefix("  help: "), findings.last_mut()) {
            last.suggestion.get_or_insert_with(|| help.to_owned());
        }
    })?;
    Ok(findings)
}

fn unformatted(source: &Source) -> Reading {
    let mut findings = drawn(source)?;
    let mut listing = false;
    source.each_line(|line| {
        if let Some(file) = re!(r"^(\S.*) \([0-9]+ms\)$").captures(line).filter(|_| listing) {
            let finding = Finding::new(Level::Error, "the file is not formatted").rule(Some("format"));
            findings.push(finding.at(&source.file(&file[1]), None, None));
        } else if line.starts_with("Checking formatting") || line.starts_with("Finished in ") {
            listing = line.starts_with("Checking");
        }
    })?;
    Parsed::of(findings)
}
