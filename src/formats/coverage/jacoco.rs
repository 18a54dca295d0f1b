use super::records;
use crate::formats::error::Unreadable;
use crate::formats::format::Format;
use crate::formats::parsed::Reading;
use crate::formats::source::Source;
use crate::formats::xml;
use crate::record::Coverage;

pub const FORMAT: Format = Format::new("jacoco", "JaCoCo XML coverage", read).document();

fn read(source: &Source) -> Reading {
    let mut coverage = Coverage::default();
    for package in xml::read(source, &["report"])?.iter().flat_map(|report| report.find_all("package")) {
        for file in package.named("sourcefile") {
            let name =
                file.get("name").ok_or(Unreadable::Incomplete { part: "a source file", lacks: "name" })?;
            let path = crate::repo::paths::join(package.get("name").unwrap_or_default(), name);
            // It may be another module's, and Kotlin files need not lie in their package's folder.
            let found = source
                .locator
                .find(&path)
                .or_else(|| source.locator.by_ending(&path, ""))
                .or_else(|| source.locator.find(name));
            let covered = coverage.file(&found.unwrap_or_else(|| source.file(&path)));
            for line in file.named("line") {
                covered.add(
                    line.number("nr").ok_or(Unreadable::Incomplete { part: "a line", lacks: "number" })?,
                    line.get("ci").and_then(records::ran) == Some(true),
                );
            }
        }
    }
    records::done(coverage)
}
