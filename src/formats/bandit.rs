//! Bandit's text.

use super::captures::number;
use super::format::Format;
use super::parsed::{Parsed, Reading};
use super::source::Source;
use crate::record::{Category, Finding, Level};
use crate::text::re;

pub const FORMAT: Format =
    Format::new("bandit", "Bandit's text", read).sign(r"^>> Issue: \[B[0-9]+:").exits(&[1]).exit_decides();

fn read(source: &Source) -> Reading {
    let mut findings = Vec::new();
    let (mut announced, mut lists_skipped) = (None::<Finding>, false);
    source.each_line(|line| {
        if let Some(issue) = re!(r"^>> Issue: \[(\w+):[^\]]*\] (.+)$").captures(line) {
            announced = Some(Finding::new(Level::Error, &issue[2]).rule(Some(&issue[1])));
        } else if let Some(at) = re!(r"^ +Location: (.+?):([0-9]+)(?::([0-9]+))?$").captures(line) {
            // It counts columns from 0.
            let column = number(&at, 3).map(|column| column.saturating_add(1));
            findings
                .extend(announced.take().map(|found| found.at(&source.file(&at[1]), number(&at, 2), column)));
        } else if let Some(skipped) = re!(r"^\t(.+?) \((.+)\)$").captures(line).filter(|_| lists_skipped) {
            let finding = Finding::new(Level::Warning, format!("not checked: {}", &skipped[2]));
            findings.push(finding.category(Category::Syntax).at(&source.file(&skipped[1]), None, None));
        } else {
            lists_skipped = line.starts_with("Files skipped (");
        }
    })?;
    Parsed::of(findings)
}
