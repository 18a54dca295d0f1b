//! Ruff, as JSON or as text.

use serde::Deserialize;

use super::captures::{group, number};
use super::format::Format;
use super::parsed::{Parsed, Reading};
use super::source::Source;
use crate::record::{Category, Finding, Level};
use crate::text::re;

pub const JSON: Format = Format::new("ruff-json", "`ruff check --output-format=json`", json)
    .document()
    .sign(r#"^    "noqa_row": "#)
    .exits(&[1]);
pub const TEXT: Format = Format::new("ruff", "Ruff's full and concise output, and flake8's", text)
    .sign(r"^ *--> .*\.(pyi?|ipynb).*:[0-9]+:[0-9]+$|\.pyi?:[0-9]+:[0-9]+: ([A-Z]+[0-9]+ |invalid-syntax|SyntaxError)|^Would reformat: ")
    .exits(&[1]);

#[derive(Deserialize)]
struct Violation {
    code: Option<String>,
    filename: String,
    message: String,
    location: Option<Location>,
    severity: Option<String>,
    fix: Option<Fix>,
}

#[derive(Deserialize)]
struct Location {
    row: u32,
    column: u32,
}

#[derive(Deserialize)]
struct Fix {
    applicability: Option<String>,
    message: Option<String>,
}

fn finding(level: Level, message: &str, code: Option<&str>) -> Finding {
    let category = match code {
        None | Some("invalid-syntax" | "SyntaxError" | "E999" | "E902") => Category::Syntax,
        Some(_) => Category::Lint,
    };
    Finding::new(level, message).rule(code).category(category)
}

fn json(source: &Source) -> Reading {
    let one = |found: Violation| {
        let (row, column) = found.location.map(|at| (at.row, at.column)).unzip();
        finding(
            found.severity.as_deref().map_or(Level::Error, Level::from_word),
            &found.message,
            found.code.as_deref(),
        )
        .at(&source.file(&found.filename), row, column)
        .fixable(found.fix.as_ref().is_some_and(|fix| fix.applicability.as_deref() == Some("safe")))
        .suggestion(found.fix.and_then(|fix| fix.message).as_deref())
    };
    Parsed::of(source.json::<Vec<Violation>>()?.into_iter().flatten().map(one).collect())
}

fn text(source: &Source) -> Reading {
    let mut findings: Vec<Finding> = Vec::new();
    let mut announced: Option<Finding> = None;
    source.each_own_line(|line| {
        let heading = announced.take();
        if re!(r"^[^:]+:[0-9]+:[0-9]+: [CRWEFI][0-9]{4}: ").is_match(line) {
            // This is Pylint's.
            return;
        }
        if let Some(found) = re!(r"^(?:(\S.*?):([0-9]+):([0-9]+): )?(?:([A-Z]+[0-9]+):?|(SyntaxError|[a-z]+(?:-[a-z]+)+|unformatted):) (?:\[\*\] )?(.+)$").captures(line) {
            let finding = finding(Level::Error, &found[6], found.get(4).or(found.get(5)).map(|code| code.as_str()));
            match group(&found, 1) {
                "" => announced = Some(finding),
                file if re!(r"\.(pyi?|ipynb|toml)\b").is_match(file) => findings.push(finding.at(&source.file(file), number(&found, 2), number(&found, 3))),
                _ => {}
            }
        } else if let (Some(finding), Some(at)) = (heading, re!(r"^ *--> (.+?)(?::cell [0-9]+)?:([0-9]+):([0-9]+)$").captures(line)) {
            findings.push(finding.at(&source.file(&at[1]), number(&at, 2), number(&at, 3)));
        } else if let Some(file) = line.strip_prefix("Would reformat: ") {
            findings.push(finding(Level::Error, "the file is not formatted", Some("format")).at(&source.file(file), None, None));
        } else if let (Some(help), Some(last)) = (line.strip_prefix("help: "), findings.last_mut()) {
            last.suggestion.get_or_insert_with(|| help.to_owned());
        }
    })?;
    Parsed::of(findings)
}
