//! Knip's unused files, exports and dependencies.

use serde::Deserialize;
use serde_json::{Map, Value};

use super::format::Format;
use super::parsed::{Parsed, Reading};
use super::source::Source;
use crate::record::{Finding, Level};

pub const FORMAT: Format = Format::new("knip", "`knip --reporter json`", read).document().exits(&[1]);

#[derive(Deserialize)]
struct Report {
    /// Where Knip 5 lists the unused files.
    #[serde(default)]
    files: Vec<String>,
    issues: Vec<Issues>,
}

#[derive(Deserialize)]
struct Issues {
    file: String,
    #[serde(flatten)]
    kinds: Map<String, Value>,
}

/// Duplicates come in lists of their own, and members may come by the name of their parent.
fn items(value: &Value) -> Vec<&Value> {
    match value {
        Value::Array(list) => list.iter().flat_map(items).collect(),
        Value::Object(fields) if !value["name"].is_string() => fields.values().flat_map(items).collect(),
        Value::Object(_) => vec![value],
        _ => Vec::new(),
    }
}

fn finding(kind: &str, name: &str) -> Finding {
    let what = match kind {
        "files" => "unused file",
        "exports" | "nsExports" => "unused export",
        "types" | "nsTypes" => "unused exported type",
        "dependencies" | "devDependencies" => "unused dependency",
        "enumMembers" | "classMembers" | "namespaceMembers" => "unused member",
        "unlisted" => "unlisted dependency",
        "binaries" => "unlisted binary",
        "unresolved" => "unresolved import",
        "duplicates" => "duplicate export",
        other => other,
    };
    Finding::new(Level::Warning, format!("{what}: {name}")).rule(Some(kind))
}

fn read(source: &Source) -> Reading {
    let mut findings = Vec::new();
    for report in source.json::<Report>()? {
        findings.extend(
            report.files.iter().map(|file| finding("files", file).at(&source.file(file), None, None)),
        );
        for Issues { file, kinds } in &report.issues {
            for (kind, list) in kinds.iter().filter(|(kind, _)| *kind != "owners") {
                findings.extend(items(list).into_iter().map(|item| {
                    let [line, column] = ["line", "col"].map(|key| item[key].as_u64().map(|at| at as u32));
                    finding(kind, item["name"].as_str().unwrap_or_default()).at(
                        &source.file(file),
                        line,
                        column,
                    )
                }));
            }
        }
    }
    Parsed::of(findings)
}
