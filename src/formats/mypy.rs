//! mypy, as text or with `-O json`.

use serde::Deserialize;

use super::captures::{group, number};
use super::format::Format;
use super::parsed::{Parsed, Reading};
use super::source::Source;
use crate::record::{Category, Finding, Level};
use crate::text::re;

pub const FORMAT: Format = Format::new("mypy", "mypy, as text or JSON", read)
    .sign(r#"\.pyi?(:[0-9]+)*: error:( |$)|^\{"file": ".*"severity": "#)
    .exits(&[1]);

const MOST_WRAPPED: usize = 50;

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
    // With `--pretty`, the lines over which the last message has run so far. Its code ends the last.
    let mut wrapped: Option<Vec<String>> = None;
    source.each_own_line(|line| {
let so_far = wrapped.take();
        if let Some(Ok(entry)) = line.starts_with('{').then(|| serde_json::from_str::<Entry>(line)) {
            // JSON counts columns from 0, and text from 1.
            let (row, column) = (entry.line.try_into().ok(), entry.column.saturating_add(1).try_into().ok());
            let finding = Finding::new(Level::from_word(&entry.severity), entry.message).rule(entry.code.as_deref());
            findings.push(finding.at(&source.file(&entry.file), row, column).suggestion(entry.hint.as_deref()));
        } else if let Some(found) = re!(r"^(\S.*?\.pyi?)(?::([0-9]+)(?::([0-9]+)(?::[0-9]+:[0-9]+)?)?)?: (error|warning|note):(?: |$)(.*?)(?:  \[([\w-]+)\])?$").captures(line) {
            let finding = Finding::new(Level::from_word(&found[4]), &found[5]).rule(Some(group(&found, 6)));
            let finding = finding.at(&source.file(&found[1]), number(&found, 2), number(&found, 3));
            wrapped = (finding.level != Level::Note && finding.rule.is_none()).then(Vec::new);
            match findings.last_mut() {
                Some(last) if finding.level == Level::Note && (&last.file, last.line) == (&finding.file, finding.line) => {
                    last.suggestion.get_or_insert(finding.message);
                }
                _ => findings.push(finding),
            }
        } else if let (Some(mut lines), Some(last)) = (so_far, findings.last_mut()) {
            let end = re!(r"^(?:(.*\S)  | ?)\[([a-z-]+)\]$").captures(line);
            lines.push(end.as_ref().map_or(line, |end| group(end, 1)).to_owned());
            match end {
                Some(end) => {
                    last.message = format!("{} {}", last.message, lines.join(" ")).trim().to_owned();
                    last.rule = Some(end[2].to_owned());
                }
                None => wrapped = (lines.len() < MOST_WRAPPED).then_some(lines),
            }
        }
    })?;
    Parsed::of(findings.into_iter().map(|finding| finding.category(Category::Type)).collect())
}
