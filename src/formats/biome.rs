//! Biome, with `--reporter=json` or as text.

use serde::Deserialize;
use serde_json::Value;

use super::captures::{group, number};
use super::error::Unreadable;
use super::format::Format;
use super::parsed::{Parsed, Reading};
use super::source::Source;
use crate::record::{Category, Finding, Level};
use crate::text::re;

pub const FORMAT: Format = Format::new("biome", "Biome, as JSON or text", read)
    .sign(r#"^\S.* (lint/\S+|assist/\S+|format|parse|organizeImports)\s.*━━━|^\{"summary":\{"changed""#)
    .exits(&[1]);

#[derive(Deserialize)]
struct Report {
    summary: Summary,
    diagnostics: Vec<Diagnostic>,
}

#[derive(Deserialize)]
struct Summary {
    errors: u64,
}

#[derive(Deserialize)]
struct Diagnostic {
    severity: String,
    category: Option<String>,
    /// Early releases put the plain message here, and markup in `message`.
    description: Option<String>,
    #[serde(default)]
    message: Value,
    #[serde(default)]
    location: Value,
    #[serde(default)]
    advices: Value,
}

fn finding(level: Level, message: &str, rule: Option<&str>) -> Finding {
    let category = match rule {
        Some("parse") => Category::Syntax,
        Some(rule) if rule.starts_with("internalError") && level == Level::Error => Category::Crash,
        _ => Category::Lint,
    };
    let message = if rule == Some("format") { "the file is not formatted" } else { message };
    Finding::new(level, message).rule(rule).category(category)
}

/// Early releases give byte offsets and the whole source in place of a line.
fn position(location: &Value) -> (Option<u32>, Option<u32>) {
    let given = |name: &str| location["start"][name].as_u64().map(|n| n as u32);
    let counted = || {
        let before = location["sourceCode"].as_str()?.get(..location["span"][0].as_u64()? as usize)?;
        Some(1 + before.matches('\n').count() as u32)
    };
    (given("line").or_else(counted), given("column"))
}

fn read(source: &Source) -> Reading {
    let (mut is_json, mut finished, mut claimed) = (false, false, 0);
    let mut findings = Vec::new();
    let mut open: Option<(String, Option<u32>, Option<u32>, String)> = None;
    source.each_line(|line| {
        is_json |= line.starts_with('{');
        finished |= line.starts_with("Checked ");
        if let Some(head) =
            re!(r"^(\S.*?)(?::([0-9]+):([0-9]+))? ([a-z][A-Za-z/]+)(?:  [A-Z]+ )* ━+$").captures(line)
        {
            open = Some((source.file(&head[1]), number(&head, 2), number(&head, 3), head[4].to_owned()));
        } else if let Some(said) = re!(r"^  ([×✖!⚠iℹ]) (.+)$").captures(line)
            && let Some((file, row, column, rule)) = open.take()
        {
            let level = match group(&said, 1) {
                "×" | "✖" => Level::Error,
                "!" | "⚠" => Level::Warning,
                _ => Level::Note,
            };
            findings.push(finding(level, &said[2], Some(&rule)).at(&file, row, column));
        } else if let Some(total) = re!(r"^Found ([0-9]+) errors?\.$").captures(line) {
            claimed += u64::from(number(&total, 1).unwrap_or(0));
        }
    })?;
    if is_json && !finished && findings.is_empty() {
        for report in source.json::<Report>()? {
            claimed += report.summary.errors;
            findings.extend(report.diagnostics.iter().map(|found| {
                let path = found.location["path"].as_str().or(found.location["path"]["file"].as_str());
                let (row, column) = position(&found.location);
                let message = found.description.as_deref().or(found.message.as_str()).unwrap_or_default();
                finding(Level::from_word(&found.severity), message, found.category.as_deref())
                    .at(&source.file(path.unwrap_or_default()), row, column)
                    .suggestion(found.advices[0]["text"].as_str())
            }));
        }
    } else if !finished && findings.is_empty() {
        return Err(Unreadable::HoldsNo("report"));
    }
    let mut parsed = Parsed::of(findings)?;
    parsed.claims_failures(claimed);
    Ok(parsed)
}
