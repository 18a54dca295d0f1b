//! mypy, as text or with `-O json`.

use serde::Deserialize;

use super::captures::{group, number};
use super::format::Format;
use super::parsed::{Parsed, Reading};
use super::source::Source;
use crate::record::{Category, Finding, Level};
use crate::text::re;

pub const FORMAT: Format = Format::new("mypy", "mypy, as text or JSON", read)
    .sign(r#"\.pyi?(:[0-9]+)*: error: |^\{"file": ".*"severity": "#)
    .exits(&[1]);

#[derive(Deserialize)]
struct Entry {
    file: String,
    line: i64,
    column: i64,
    message: String,
    hint: Option<String>,
    code: Option<String>,
    severity: String,
}

fn read(source: &Source) -> Reading {
    let mut findings: Vec<Finding> = Vec::new();
    source.each_line(|line| {
        if let Some(Ok(entry)) = line.starts_with('{').then(|| serde_json::from_str::<Entry>(line)) {
            // JSON counts columns from 0, and text from 1.
            let (row, column) = (entry.line.try_into().ok(), entry.column.saturating_add(1).try_into().ok());
            let finding = Finding::new(Level::from_word(&entry.severity), entry.message).rule(entry.code.as_deref());
            findings.push(finding.at(&source.file(&entry.file), row, column).suggestion(entry.hint.as_deref()));
        } else if let Some(found) = re!(r"^(\S.*?\.pyi?)(?::([0-9]+)(?::([0-9]+)(?::[0-9]+:[0-9]+)?)?)?: (error|warning|note): (.*?)(?:  \[([\w-]+)\])?$").captures(line) {
            let finding = Finding::new(Level::from_word(&found[4]), &found[5]).rule(Some(group(&found, 6)));
            let finding = finding.at(&source.file(&found[1]), number(&found, 2), number(&found, 3));
            match findings.last_mut() {
                Some(last) if finding.level == Level::Note && (&last.file, last.line) == (&finding.file, finding.line) => {
                    last.suggestion.get_or_insert(finding.message);
                }
                _ => findings.push(finding),
            }
        }
    })?;
    Parsed::of(findings.into_iter().map(|finding| finding.category(Category::Type)).collect())
}
