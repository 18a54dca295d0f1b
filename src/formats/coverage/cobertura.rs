use super::records;
use crate::formats::error::Unreadable;
use crate::formats::format::Format;
use crate::formats::parsed::Reading;
use crate::formats::source::Source;
use crate::formats::xml;
use crate::record::Coverage;

pub const FORMAT: Format =
    Format::new("cobertura", "Cobertura XML coverage, as from coverage.py", read).document();

fn read(source: &Source) -> Reading {
    let mut coverage = Coverage::default();
    for report in xml::read(source, &["coverage"])? {
        let folders = report.find_all("source");
        for class in report.find_all("class") {
            let name = class
                .get("filename")
                .ok_or(Unreadable::Incomplete { part: "a class", lacks: "file name" })?;
            let mut within = folders.iter().map(|folder| format!("{}/{name}", folder.text.trim()));
            let file = within
                .find_map(|path| {
                    source.locator.beside(source.path, &path).or_else(|| source.locator.find(&path))
                })
                .unwrap_or_else(|| records::file(source, name));
            let file = coverage.file(&file);
            // `<methods>` repeats some of the class's lines, by other numbers where they are generated.
            for line in class.named("lines").flat_map(|lines| lines.named("line")) {
                let (row, ran) = line
                    .number("number")
                    .zip(line.get("hits").and_then(records::ran))
                    .ok_or(Unreadable::Incomplete { part: "a line", lacks: "number or hits" })?;
                file.add(row, ran);
            }
        }
    }
    records::done(coverage)
}
