//! `madge --circular`, as text or JSON. A cycle is one finding.

use super::format::Format;
use super::parsed::{Parsed, Reading};
use super::source::Source;
use crate::record::{Category, Finding, Level};
use crate::text::re;

pub const FORMAT: Format = Format::new("madge", "`madge --circular`, as text or JSON", read)
    .sign(r"Found [0-9]+ circular dependenc")
    .exits(&[1]);

fn read(source: &Source) -> Reading {
    let (mut cycles, mut is_text): (Vec<Vec<String>>, bool) = (Vec::new(), false);
    source.each_line(|line| {
        is_text |= re!(r"^Processed [0-9]+ files?|No circular dependency found").is_match(line);
        if let Some(found) = re!(r"^[0-9]+\) (\S.*\.\w+)$").captures(line) {
            cycles.push(found[1].split(" > ").map(str::to_owned).collect());
        }
    })?;
    if !is_text && cycles.is_empty() {
        cycles = source.json::<Vec<Vec<String>>>()?.concat();
    }
    let finding = |cycle: &Vec<String>| {
        let first = cycle.first()?;
        let file = source.file(first);
        let line = source.locator.line_importing(&file, cycle.get(1).unwrap_or(first));
        let finding = Finding::new(Level::Error, format!("circular import: {} → {first}", cycle.join(" → ")));
        Some(finding.at(&file, line, None).rule(Some("circular-import")).category(Category::Import))
    };
    Parsed::of(cycles.iter().filter_map(finding).collect())
}
