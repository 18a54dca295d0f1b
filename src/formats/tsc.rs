//! The TypeScript compiler, plain or `--pretty`.

use super::captures::{group, number};
use super::format::Format;
use super::parsed::{Parsed, Reading};
use super::source::Source;
use crate::record::{Category, Finding, Level};
use crate::text::re;

pub const FORMAT: Format = Format::new("tsc", "the TypeScript compiler, plain or pretty", read)
    .sign(r"(^|[:-] )error TS[0-9]+: ")
    .exits(&[1, 2]);

fn read(source: &Source) -> Reading {
    let mut findings: Vec<Finding> = Vec::new();
    let mut continues = false;
    source.each_own_line(|line| {
        let shape = re!(
            r"^(?:(\S.*?)(?:\(([0-9]+),([0-9]+)\):|:([0-9]+):([0-9]+) -) )?(error|warning) (TS[0-9]+): (.*)$"
        );
        if let Some(found) = shape.captures(line) {
            let (row, column) =
                (number(&found, 2).or(number(&found, 4)), number(&found, 3).or(number(&found, 5)));
            let finding = Finding::new(Level::from_word(&found[6]), &found[8]).rule(Some(&found[7]));
            findings.push(finding.at(&source.file(group(&found, 1)), row, column).category(Category::Type));
            continues = true;
        } else if let Some(last) = findings
            .last_mut()
            .filter(|last| continues && line.starts_with("  ") && last.message.len() < 1024)
        {
            last.message = format!("{}\n{line}", last.message);
        } else {
            continues = false;
        }
    })?;
    Parsed::of(findings)
}
