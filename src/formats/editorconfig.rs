//! editorconfig-checker's default output: a file's name, and its faults indented below it.

use super::captures::number;
use super::format::Format;
use super::parsed::{Parsed, Reading};
use super::source::Source;
use crate::record::{Finding, Level};
use crate::text::re;

pub const FORMAT: Format = Format::new("editorconfig-checker", "editorconfig-checker's default output", read)
    .sign(r"^\t([0-9-]+: )?(Trailing whitespace|Wrong (line endings|indent|amount of)|Line too long|(No f|F)inal newline)")
    .exits(&[1]);

fn read(source: &Source) -> Reading {
    let mut findings = Vec::new();
    let mut heading: Option<String> = None;
    source.each_line(|line| {
        match (&heading, re!(r"^\t(?:([0-9]+)(?:-[0-9]+)?: )?(\S.*)$").captures(line)) {
            (Some(file), Some(fault)) => findings.push(Finding::new(Level::Error, &fault[2]).at(
                &source.file(file),
                number(&fault, 1),
                None,
            )),
            _ => heading = line.strip_suffix(':').map(str::to_owned),
        }
    })?;
    Parsed::of(findings)
}
