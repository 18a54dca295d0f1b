//! Cargo's `--message-format=json`: rustc's and clippy's diagnostics.

use serde::Deserialize;

use super::error::Unreadable;
use super::format::Format;
use super::parsed::{Parsed, Reading};
use super::rustc;
use super::source::Source;
use crate::record::{Finding, Level};

pub const FORMAT: Format =
    Format::new("cargo-json", "`cargo build`, `clippy` or `test` with `--message-format=json`", read)
        .sign(r#"^\{"reason":"compiler-"#);

#[derive(Deserialize)]
struct Event {
    reason: String,
    message: Option<Diagnostic>,
    success: Option<bool>,
}

#[derive(Deserialize)]
struct Diagnostic {
    message: String,
    level: String,
    code: Option<Code>,
    spans: Vec<Span>,
    children: Vec<Diagnostic>,
    rendered: Option<String>,
}

#[derive(Deserialize)]
struct Code {
    code: String,
}

#[derive(Deserialize)]
struct Span {
    file_name: String,
    line_start: u32,
    column_start: u32,
    is_primary: bool,
    suggested_replacement: Option<String>,
    suggestion_applicability: Option<String>,
    expansion: Option<Box<Expansion>>,
}

#[derive(Deserialize)]
struct Expansion {
    span: Span,
}

fn finding(source: &Source, found: &Diagnostic) -> Option<Finding> {
    let primary = found.spans.iter().find(|span| span.is_primary);
    if found.level == "failure-note" || primary.is_none() && rustc::is_summary(&found.message) {
        return None;
    }
    // Within another crate's macro, the place to look is where it was called.
    let mut outwards =
        std::iter::successors(primary, |span| span.expansion.as_ref().map(|outer| &outer.span));
    let span = outwards.find(|span| source.locator.is_own(&source.file(&span.file_name))).or(primary);
    let help = found.children.iter().find(|child| {
        child.level == "help"
            && !child.message.starts_with("for further")
            && !child.message.starts_with("to override")
    });
    let suggestion =
        help.map(|help| match help.spans.first().and_then(|span| span.suggested_replacement.as_deref()) {
            Some(code) if !code.is_empty() && !code.contains('\n') => format!("{}: `{code}`", help.message),
            _ => help.message.clone(),
        });
    let mut edits = found.children.iter().flat_map(|child| &child.spans);
    let is_fixable = edits.any(|span| span.suggestion_applicability.as_deref() == Some("MachineApplicable"));
    let code = found.code.as_ref().map(|code| code.code.as_str());
    let level = Level::from_word(&found.level);
    let file = span.map(|span| source.file(&span.file_name)).unwrap_or_default();
    Some(
        Finding::new(level, &found.message)
            .rule(code)
            .category(rustc::category(level, code))
            .at(&file, span.map(|span| span.line_start), span.map(|span| span.column_start))
            .suggestion(suggestion.as_deref())
            .fixable(is_fixable)
            .detail(found.rendered.as_deref().unwrap_or_default()),
    )
}

fn read(source: &Source) -> Reading {
    let (mut parsed, mut success) = (Parsed::default(), None);
    source.each_json(|event: Event| match event.reason.as_str() {
        "compiler-message" => parsed.findings.extend(event.message.and_then(|found| finding(source, &found))),
        "build-finished" => success = Some(success.unwrap_or(true) && event.success == Some(true)),
        _ => {}
    })?;
    let has_error = parsed.findings.iter().any(|finding| finding.level == Level::Error);
    match success {
        None if !has_error => Err(Unreadable::BuildUnfinished),
        Some(false) if !has_error => Err(Unreadable::BuildFailed),
        _ => Ok(parsed),
    }
}
