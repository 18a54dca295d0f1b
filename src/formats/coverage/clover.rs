use super::records;
use crate::formats::error::Unreadable;
use crate::formats::format::Format;
use crate::formats::parsed::Reading;
use crate::formats::source::Source;
use crate::formats::xml;
use crate::record::Coverage;

pub const FORMAT: Format = Format::new("clover", "Clover XML coverage, as from PHPUnit", read).document();

fn read(source: &Source) -> Reading {
    let mut coverage = Coverage::default();
    let reports = xml::read(source, &["coverage"])?;
    for file in
        reports.iter().flat_map(|report| report.named("project")).flat_map(|project| project.find_all("file"))
    {
        let name = file
            .get("path")
            .or(file.get("name"))
            .ok_or(Unreadable::Incomplete { part: "a file", lacks: "name" })?;
        let covered = coverage.file(&records::file(source, name));
        for line in file.named("line").filter(|line| line.get("type") != Some("method")) {
            let counts = ["count", "truecount", "falsecount"];
            covered.add(
                line.number("num").ok_or(Unreadable::Incomplete { part: "a line", lacks: "number" })?,
                counts.iter().any(|count| line.get(count).and_then(records::ran) == Some(true)),
            );
        }
    }
    records::done(coverage)
}
