//! ESLint, with `-f json` or in its default `stylish` form.

use serde::Deserialize;

use super::captures::{group, number};
use super::format::Format;
use super::parsed::{Parsed, Reading};
use super::source::Source;
use crate::record::{Category, Finding, Level};
use crate::text::re;

pub const JSON: Format =
    Format::new("eslint-json", "`eslint -f json`", json).document().sign(r#"^\[\{"filePath":"#).exits(&[1]);
pub const STYLISH: Format =
    Format::new("eslint", "the default output of ESLint, `next lint`, Stylelint and yamllint", stylish)
        .sign(r"^\s*[0-9]+:[0-9]+\s+(error|warning|Error:|Warning:|[✖×⚠‼])\s")
        .exits(&[1]);

pub const PRETTY: Format = Format::new("eslint-pretty", "the default output of XO and tsd", pretty)
    .sign(r"^  [✖×⚠‼] +[0-9]+:[0-9]+  ")
    .exits(&[1]);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct File {
    file_path: String,
    messages: Vec<Message>,
    #[serde(default)]
    error_count: u64,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Message {
    rule_id: Option<String>,
    severity: u8,
    message: String,
    line: Option<u32>,
    column: Option<u32>,
    #[serde(default)]
    suggestions: Vec<Suggestion>,
    fix: Option<serde::de::IgnoredAny>,
}

#[derive(Deserialize)]
struct Suggestion {
    desc: String,
}

/// Nothing for the notice that a file which gate named is one that ESLint is set to ignore.
fn finding(level: Level, message: &str, rule: Option<&str>) -> Option<Finding> {
    let category = if message.starts_with("Parsing error") { Category::Syntax } else { Category::Lint };
    (!message.starts_with("File ignored "))
        .then(|| Finding::new(level, message).rule(rule).category(category))
}

fn json(source: &Source) -> Reading {
    let (mut parsed, mut claimed) = (Parsed::default(), 0u64);
    for file in source.json::<Vec<File>>()?.into_iter().flatten() {
        claimed = claimed.saturating_add(file.error_count);
        parsed.findings.extend(file.messages.iter().filter_map(|found| {
            let level = if found.severity < 2 { Level::Warning } else { Level::Error };
            let finding =
                finding(level, &found.message, found.rule_id.as_deref())?.fixable(found.fix.is_some());
            let suggestion = found.suggestions.first().map(|first| first.desc.as_str());
            Some(finding.at(&source.file(&file.file_path), found.line, found.column).suggestion(suggestion))
        }));
    }
    parsed.claims_failures(claimed);
    Ok(parsed)
}

fn stylish(source: &Source) -> Reading {
    let (mut parsed, mut claimed) = (Parsed::default(), 0);
    // The last line that was flush left, and the file once a problem shows that it was one.
    let (mut heading, mut file) = (String::new(), None::<String>);
    let mut continued = false;
    source.each_line(|line| {
        let problem =
            re!(r"^\s*([0-9]+):([0-9]+)\s+(error|warning|Error:|Warning:|[✖×⚠‼])\s+(.*?)(?:\s{2,}\(?([@\w/-]+)\)?)?\s*$")
                .captures(line);
        if let Some(found) = problem {
            let file = file.get_or_insert_with(|| source.file(&heading));
            let finding =
                finding(level(&found[3]), &found[4], Some(group(&found, 5)));
            continued = finding
                .as_ref()
                .is_some_and(|finding| finding.rule.is_none() && finding.category == Category::Lint);
            parsed
                .findings
                .extend(finding.map(|finding| finding.at(file, number(&found, 1), number(&found, 2))));
        } else if let Some(total) = re!(r"^✖ [0-9]+ problems? \(([0-9]+) error").captures(line) {
            claimed += u64::from(number(&total, 1).unwrap_or(0));
        } else if continued && source.locator.find(line).is_none() && !line.starts_with(['/', '.']) {
            // A message of several lines has its rule at the end of the last.
            if let (Some(end), Some(last)) =
                (re!(r"\S\s{2,}([@\w/-]+)$").captures(line), parsed.findings.last_mut())
            {
                (last.rule, continued) = (Some(end[1].to_owned()), false);
            }
        } else if !line.is_empty() && !line.starts_with(' ') {
            line.clone_into(&mut heading);
            (file, continued) = (None, false);
        }
    })?;
    parsed.claims_failures(claimed);
    Ok(parsed)
}

fn level(mark: &str) -> Level {
    match mark {
        "⚠" | "‼" => Level::Warning,
        word => Level::from_word(word.trim_end_matches(':')),
    }
}

fn pretty(source: &Source) -> Reading {
    let mut findings = Vec::new();
    let (mut heading, mut after_blank) = (String::new(), true);
    source.each_line(|line| {
        let is_apart = std::mem::replace(&mut after_blank, line.is_empty());
        let problem = re!(r"^  ([✖×⚠‼]) +(?:([0-9]+):([0-9]+) +)?(.*?)(?:\s{2,}([@\w/-]+))?\s*$");
        if let Some(found) = problem.captures(line).filter(|_| !heading.is_empty()) {
            let finding = finding(level(&found[1]), &found[4], Some(group(&found, 5)));
            let placed =
                |finding: Finding| finding.at(&source.file(&heading), number(&found, 2), number(&found, 3));
            findings.extend(finding.map(placed));
        } else if is_apart {
            let file = re!(r"^  (\S.*?\.\w+)(?::[0-9]+:[0-9]+)?$").captures(line);
            heading = file.map(|file| file[1].to_owned()).unwrap_or_default();
        }
    })?;
    Parsed::of(findings)
}
