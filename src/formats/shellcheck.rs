//! ShellCheck, for people or with `--format=gcc`. It fails on whatever it shows, whatever the level.

use super::captures::number;
use super::format::Format;
use super::parsed::{Parsed, Reading};
use super::source::Source;
use crate::record::{Finding, Level};
use crate::text::re;

pub const FORMAT: Format = Format::new("shellcheck", "ShellCheck's `tty` and `gcc` output", read)
    .sign(r"\^-* SC[0-9]{4}( \(\w+\))?: |:[0-9]+: \w+: .* \[SC[0-9]{4}\]$")
    .exits(&[1])
    .exit_decides();

fn read(source: &Source) -> Reading {
    let mut findings = Vec::new();
    let mut place: Option<(String, Option<u32>)> = None;
    source.each_line(|line| {
        if let Some(head) = re!(r"^In (.+) line ([0-9]+):$").captures(line) {
            place = Some((source.file(&head[1]), number(&head, 2)));
        } else if let Some((file, row)) = &place {
            if let Some(mark) = re!(r"^( *)\^[-^]* (SC[0-9]+)(?: \(\w+\))?: (.+)$").captures(line) {
                let column = u32::try_from(mark[1].len() + 1).ok();
                findings
                    .push(Finding::new(Level::Error, &mark[3]).rule(Some(&mark[2])).at(file, *row, column));
            }
        } else if let Some(found) = re!(r"^(.+?):([0-9]+):([0-9]+): \w+: (.+) \[(SC[0-9]+)\]$").captures(line)
        {
            let finding = Finding::new(Level::Error, &found[4]).rule(Some(&found[5]));
            findings.push(finding.at(&source.file(&found[1]), number(&found, 2), number(&found, 3)));
        }
    })?;
    Parsed::of(findings)
}
