//! Diagnostics laid out as rustc's are: a heading, an arrow to the place, and the source with notes.

use super::captures::{group, number};
use super::format::Format;
use super::parsed::{Parsed, Reading};
use super::source::Source;
use crate::record::{Category, Finding, Level};
use crate::text::re;

pub const FORMAT: Format = Format::new(
    "annotated",
    "`error[rule]: message` above a place, as from ty, zizmor, taplo or typos",
    read,
)
.sign(r"^ *(-->|┌─|╭▸) .+:[0-9]+:[0-9]+$");

fn read(source: &Source) -> Reading {
    let mut findings = Vec::new();
    let mut announced: Option<Finding> = None;
    source.each_line(|line| {
        let heading = announced.take();
        // A bare `info:` or `help:` adds to the diagnostic before it.
        let head = re!(r"^(?:(error|warning)|(error|warning|info|help)\[([\w-]+)\]): (.+)$");
        if let Some(found) = head.captures(line) {
            let level = Level::from_word(found.get(1).map_or(group(&found, 2), |word| word.as_str()));
            announced = Some(Finding::new(level, &found[4]).rule(Some(group(&found, 3))));
        } else if let Some(finding) = heading
            && let Some(at) = re!(r"^ *(-->|┌─|╭▸) (.+):([0-9]+):([0-9]+)$").captures(line)
        {
            let is_rustcs = &at[1] == "-->" && at[2].ends_with(".rs");
            let is_tys = finding.rule.is_some() && re!(r"\.pyi?$").is_match(&at[2]);
            let finding = finding.at(&source.file(&at[2]), number(&at, 3), number(&at, 4));
            let category = if is_tys { Category::Type } else { Category::Lint };
            findings.extend((!is_rustcs).then(|| finding.category(category)));
        }
    })?;
    Parsed::of(findings)
}
