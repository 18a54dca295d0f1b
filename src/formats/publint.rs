//! publint's text. Whatever it finds is fixed in `package.json`.

use super::format::Format;
use super::parsed::{Parsed, Reading};
use super::source::Source;
use crate::record::{Finding, Level};
use crate::text::re;

pub const FORMAT: Format =
    Format::new("publint", "publint's text", read).sign(r"^Running publint v").exits(&[1]);

fn read(source: &Source) -> Reading {
    let mut findings = Vec::new();
    let mut level = None;
    source.each_line(|line| match (line, level.zip(re!(r"^[0-9]+\. (.+)$").captures(line))) {
        ("Errors:", _) => level = Some(Level::Error),
        ("Warnings:", _) => level = Some(Level::Warning),
        ("Suggestions:", _) => level = Some(Level::Note),
        (_, Some((level, item))) => {
            findings.push(Finding::new(level, &item[1]).at(&source.file("package.json"), None, None))
        }
        _ => {}
    })?;
    Parsed::of(findings)
}
