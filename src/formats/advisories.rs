//! Known vulnerabilities in dependencies, as osv-scanner, `npm audit` and pip-audit report them in JSON.
//!
//! A critical one is an error, a high one a warning and any other a note. One with no rating may be critical, so it is an error.

use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::{Value, json};

use super::error::Unreadable;
use super::format::Format;
use super::parsed::{Parsed, Reading};
use super::source::Source;
use crate::record::{Finding, Level};
use crate::text;

pub const OSV: Format = Format::new("osv-scanner", "osv-scanner's JSON", read_osv).document();
pub const NPM: Format = Format::new("npm-audit", "The JSON of `npm audit`", read_npm).document();
pub const PIP: Format = Format::new("pip-audit", "pip-audit's JSON", read_pip).document();

/// The least CVSS scores of the two ratings.
const CRITICAL: f64 = 9.0;
const HIGH: f64 = 7.0;

struct Advisory<'a> {
    id: &'a str,
    /// With its version, where that is known.
    package: String,
    title: &'a str,
    /// `critical`, `high`, any lesser word, or `unrated`.
    rating: &'a str,
    fixed_in: Option<&'a str>,
}

impl Advisory<'_> {
    fn finding(&self) -> Finding {
        let Self { id, package, rating, .. } = self;
        let level = match *rating {
            "critical" | "unrated" => Level::Error,
            "high" => Level::Warning,
            _ => Level::Note,
        };
        let title = text::clip(self.title.lines().next().unwrap_or_default(), 160);
        let message = format!("{package} has the vulnerability {id} ({rating}): {title}");
        let target = self.fixed_in.map(|version| format!(" to {version}")).unwrap_or_default();
        let fix = format!("upgrade it{target}, or waive {id} with a `[severity]` rule that has `until`");
        let finding = Finding::new(level, message.trim_end_matches([':', ' '])).rule(Some(id));
        Finding { data: json!({ "identity": [id, package] }), ..finding.suggestion(Some(&fix)) }
    }
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn word(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn only_document<T: serde::de::DeserializeOwned>(source: &Source) -> Result<T, Unreadable> {
    source.json::<T>()?.into_iter().next().ok_or(Unreadable::Empty)
}

fn read_osv(source: &Source) -> Reading {
    let report: Value = only_document(source)?;
    let results = report.get("results").ok_or(Unreadable::Unfinished("list of results"))?;
    let mut findings = Vec::new();
    for result in list(results) {
        let file = source.file(word(&result["source"]["path"]));
        for package in list(&result["packages"]) {
            // A group is one vulnerability under all its names.
            for group in list(&package["groups"]) {
                findings.push(osv_advisory(package, group).finding().at(&file, None, None));
            }
        }
    }
    Parsed::of(findings)
}

fn osv_advisory<'a>(package: &'a Value, group: &'a Value) -> Advisory<'a> {
    let id = word(&group["ids"][0]);
    let record =
        list(&package["vulnerabilities"]).iter().find(|record| record["id"] == id).unwrap_or(&Value::Null);
    let rating = match word(&group["max_severity"]).parse::<f64>() {
        Ok(CRITICAL..) => "critical",
        Ok(HIGH..) => "high",
        Ok(_) => "moderate or low",
        Err(_) => "unrated",
    };
    let name = format!("{} {}", word(&package["package"]["name"]), word(&package["package"]["version"]));
    Advisory { id, package: name, title: word(&record["summary"]), rating, fixed_in: None }
}

#[derive(Deserialize)]
struct NpmReport {
    vulnerabilities: Option<IndexMap<String, Value>>,
    #[serde(default)]
    message: String,
    #[serde(default)]
    error: Value,
}

fn read_npm(source: &Source) -> Reading {
    let report: NpmReport = only_document(source)?;
    let Some(packages) = report.vulnerabilities else {
        let said = [&report.message, word(&report.error["summary"])].concat();
        return Err(Unreadable::ToolError(text::clip(&said, 200)));
    };
    let mut findings = Vec::new();
    for (name, package) in &packages {
        // A name in `via` is another package, which is listed itself.
        for via in list(&package["via"]).iter().filter(|via| via.is_object()) {
            let advisory = Advisory {
                id: word(&via["url"]).rsplit('/').next().unwrap_or_default(),
                package: name.clone(),
                title: word(&via["title"]),
                rating: via["severity"].as_str().unwrap_or("unrated"),
                fixed_in: None,
            };
            findings.push(advisory.finding().at(&source.file("package.json"), None, None));
        }
    }
    Parsed::of(findings)
}

fn read_pip(source: &Source) -> Reading {
    let report: Value = only_document(source)?;
    let packages = report["dependencies"].as_array().ok_or(Unreadable::Unfinished("list of dependencies"))?;
    let mut findings = Vec::new();
    for package in packages {
        let name = word(&package["name"]);
        if let Some(reason) = package["skip_reason"].as_str() {
            findings.push(
                Finding::new(Level::Note, format!("{name} was not audited: {reason}"))
                    .rule(Some("not-audited")),
            );
        }
        for found in list(&package["vulns"]) {
            let advisory = Advisory {
                id: word(&found["id"]),
                package: format!("{name} {}", word(&package["version"])),
                title: word(&found["description"]),
                rating: "unrated",
                fixed_in: found["fix_versions"][0].as_str(),
            };
            findings.push(advisory.finding());
        }
    }
    Parsed::of(findings)
}
