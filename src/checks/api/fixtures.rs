//! Recorded responses against the spec and the project's Zod schemas.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::{BufRead, BufReader};

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::conform::Fault;
use super::documents::Unclear;
use super::operation::{Operation, shape};
use crate::checks::measured::{Checked, Measured};
use crate::checks::options::Options;
use crate::host::Host;
use crate::record::{Finding, Level};
use crate::shapes::Many;
use crate::text;
use crate::unverified::Unverified;

/// Holds recorded responses to their operation's schema, and successful ones to its Zod schema, which the project's own Node
/// and zod run. Metric: `fixtures_checked`.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Fixtures {
    /// Files, folders or globs of JSON: `{method, path, status, body}`, or a list of those.
    files: Many<String>,
    /// The output of a service with `record`. Of those responses, one that belongs to no operation is passed over, and a
    /// refusal or redirect that the spec does not list only warns.
    recorded: String,
    /// OpenAPI 3.0 or 3.1.
    specs: Many<String>,
    /// For an operation, as `METHOD /path` or by `operationId`: its Zod schema, as `FILE#EXPORT`.
    schemas: IndexMap<String, String>,
}

#[derive(Deserialize)]
struct Fixture {
    method: String,
    path: String,
    status: u16,
    #[serde(default, deserialize_with = "present")]
    body: Option<Value>,
    /// What a recorded response says that it is.
    media: Option<String>,
    /// Whether a recorded response is not the JSON that it says it is.
    #[serde(default)]
    broken: bool,
    #[serde(skip)]
    is_recorded: bool,
    #[serde(skip)]
    line: Option<u32>,
    #[serde(skip)]
    file: String,
}

/// A body of `null` is not the same as none.
fn present<'de, D: serde::Deserializer<'de>>(from: D) -> Result<Option<Value>, D::Error> {
    Value::deserialize(from).map(Some)
}

/// The distinct responses that a service recorded.
fn recorded(host: &Host, file: &str) -> Result<Vec<Fixture>, Unverified> {
    let (mut all, mut seen) = (Vec::new(), HashSet::new());
    for (number, line) in (1..).zip(BufReader::new(File::open(host.full(file))?).lines()) {
        let line = line?;
        let fixture: Fixture = serde_json::from_str(&line)
            .map_err(|error| format!("{file}:{number} holds no response: {error}"))?;
        if !matches!(fixture.status, 101 | 304) && seen.insert(text::digest([line.as_str()])) {
            all.push(Fixture { file: file.to_owned(), line: Some(number), is_recorded: true, ..fixture });
        }
    }
    Ok(all)
}

impl Fixture {
    fn judge(&self, operation: &Operation) -> Result<Vec<Finding>, Unclear> {
        if let Some(why) = &operation.unclear {
            return Err(why.clone());
        }
        let place = |fault: &Fault| match self.line {
            // The spec's line is the same in the next run, and the recording is not.
            Some(line) => {
                let fix = format!("make the response at {}:{line} match, or correct the spec", self.file);
                fault.finding(operation).suggestion(Some(&fix))
            }
            None => fault.finding(operation).at(&self.file, None, None),
        };
        if operation.response(self.status).is_none() {
            let listed = operation.responses.keys().cloned().collect::<Vec<_>>().join(" or ");
            let finding = place(&Fault::new("wrong-status", "status", listed, self.status.to_string()));
            // Tests provoke refusals that few specs list.
            let level = if self.is_recorded && (300..500).contains(&self.status) {
                Level::Warning
            } else {
                Level::Error
            };
            return Ok(vec![Finding { level, severity: level.severity(), ..finding }]);
        }
        let media = self.media.as_deref().filter(|_| self.is_recorded);
        let body = match &self.body {
            Some(body) => Ok(body),
            None if self.broken => Err("something else"),
            None if media.is_some_and(|media| media.contains("json")) => return Ok(Vec::new()),
            None => Ok(&Value::Null),
        };
        Ok(operation.faults(self.status, media, body)?.iter().map(place).collect())
    }

    fn finding(&self, rule: &str, message: &str, fix: &str) -> Finding {
        Finding::new(Level::Error, format!("{} {}: {message}", self.method, self.path))
            .at(&self.file, self.line, None)
            .rule(Some(rule))
            .suggestion(Some(fix))
    }

    /// How many parameters it takes to make the template this fixture's path.
    fn fits(&self, template: &str) -> Option<usize> {
        let (own, template) = (shape(self.path.split('?').next()?), shape(template));
        let is_same = |(part, wanted): (&str, &str)| {
            part == wanted
                || wanted.split_once("{}").is_some_and(|(start, end)| {
                    !part.is_empty() && part.starts_with(start) && part.ends_with(end)
                })
        };
        (own.matches('/').count() == template.matches('/').count()
            && own.split('/').zip(template.split('/')).all(is_same))
        .then(|| template.matches("{}").count())
    }
}

impl Fixtures {
    fn load(&self, host: &Host) -> Result<Vec<Fixture>, Unverified> {
        let mut all = Vec::new();
        for file in self
            .files
            .iter()
            .map(|written| host.on_disk(written))
            .collect::<Result<Vec<_>, _>>()?
            .concat()
            .into_iter()
            .filter(|file| file.to_lowercase().ends_with(".json"))
        {
            let listed = match host.data(&file)? {
                Value::Array(items) => items,
                one => vec![one],
            };
            for item in listed {
                let fixture: Fixture = serde_json::from_value(item).map_err(|error| {
                    Unverified::new(
                        format!("{file} holds no response: {error}"),
                        "write each as {method, path, status, body}",
                    )
                })?;
                all.push(Fixture { file: file.clone(), method: fixture.method.to_uppercase(), ..fixture });
            }
        }
        if !self.recorded.is_empty() {
            all.extend(recorded(host, &host.resolve(&self.recorded))?);
        } else if all.is_empty() {
            return Err(Unverified::new(
                "no recorded response was found",
                "have the tests record them, or correct the path",
            ));
        }
        Ok(all)
    }
}

impl Options for Fixtures {
    const NAME: &str = "api-fixtures";

    fn run(self, host: &Host) -> Checked {
        let (fixtures, operations) = (self.load(host)?, super::specs::operations(host, &self.specs)?);
        if operations.is_empty() && self.schemas.is_empty() {
            return Err(Unverified::new(
                "there is no spec and no Zod schema to hold the responses to",
                "name one",
            ));
        }
        let (mut findings, mut unverified, mut for_zod) = (Vec::new(), None, Vec::new());
        let (mut checked, mut reported) = (0, HashSet::new());
        let mut by_method: HashMap<&str, Vec<&Operation>> = HashMap::new();
        operations
            .iter()
            .for_each(|operation| by_method.entry(&operation.method).or_default().push(operation));
        for fixture in &fixtures {
            let fit = |operation: &&Operation| {
                fixture
                    .fits(&operation.path)
                    .or_else(|| fixture.fits(&format!("{}{}", operation.base, operation.path)))
            };
            let operation = by_method
                .get(fixture.method.as_str())
                .into_iter()
                .flatten()
                .filter_map(|operation| Some((fit(operation)?, *operation)))
                .min_by_key(|(fit, _)| *fit)
                .map(|(_, operation)| operation);
            checked += usize::from(operation.is_some() || !fixture.is_recorded);
            match operation.map(|operation| fixture.judge(operation)) {
                Some(Ok(found)) => {
                    // Many calls of one operation show one fault.
                    let is_new = |finding: &Finding| {
                        let said =
                            ["operation", "place", "expected"].map(|key| finding.data[key].to_string());
                        !fixture.is_recorded || reported.insert(said)
                    };
                    findings.extend(found.into_iter().filter(is_new));
                }
                None if fixture.is_recorded || operations.is_empty() => {}
                None => findings.push(fixture.finding(
                    "unknown-operation",
                    "the spec has no such operation",
                    "add it to the spec, or remove the fixture",
                )),
                Some(Err(why)) => {
                    _ = unverified.get_or_insert(Unverified::new(
                        format!("{} {}: {why}", fixture.method, fixture.path),
                        "correct the spec",
                    ))
                }
            }
            let names = |name: &String| match (name.split_once(' '), operation) {
                (Some((method, path)), Some(operation)) => {
                    method.eq_ignore_ascii_case(&fixture.method)
                        && [operation.path.clone(), operation.base.clone() + &operation.path]
                            .iter()
                            .any(|own| shape(own) == shape(path))
                }
                (Some((method, path)), None) => {
                    method.eq_ignore_ascii_case(&fixture.method) && fixture.fits(path).is_some()
                }
                (None, _) => operation.is_some_and(|operation| operation.id.as_ref() == Some(name)),
            };
            for_zod.extend(
                self.schemas
                    .iter()
                    .filter(|(name, _)| {
                        fixture.status / 100 == 2
                            && (fixture.body.is_some() || !fixture.is_recorded)
                            && names(name)
                    })
                    .map(|(name, export)| (fixture, name, export)),
            );
        }
        let unused: Vec<&String> =
            self.schemas.keys().filter(|name| for_zod.iter().all(|(_, used, _)| used != name)).collect();
        let unverified = unverified.or((!unused.is_empty()).then(|| {
            Unverified::new(
                format!("no successful response is recorded for {}", text::some_of(&unused)),
                "record one, or correct the operation's name",
            )
        }));
        let cases: Vec<Value> = for_zod
            .iter()
            .map(|(fixture, _, export)| json!({ "export": export, "body": fixture.body }))
            .collect();
        let issues = if cases.is_empty() {
            Ok(Vec::new())
        } else {
            host.node::<Vec<Vec<String>>>(include_str!("zod.mjs"), &cases.into())
        };
        for ((fixture, _, export), issues) in for_zod.iter().zip(issues.iter().flatten()) {
            findings.extend(issues.iter().map(|issue| {
                fixture.finding("zod", issue, &format!("make the response match, or correct {export}"))
            }));
        }
        if checked == 0 && self.schemas.is_empty() {
            return Ok(Measured::default().skip("the tests called no operation of the spec through gate"));
        }
        let checked = if operations.is_empty() { for_zod.len() } else { checked };
        Ok(Measured::of(findings).unverified(issues.err().or(unverified)).count("fixtures_checked", checked))
    }
}
