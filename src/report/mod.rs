//! Reports. Each is a pure function of a run's record.

mod about;
mod as_findings;
pub mod brief;
mod custom;
mod error;
pub mod github;
mod gitlab;
mod html;
mod junit;
pub mod overview;
mod phases;
pub mod plan;
pub mod progress;
mod sarif;
mod style;
mod text;

use std::path::Path;

use indexmap::IndexMap;

use crate::pipeline::Report;
use crate::record::{Run, store};

use as_findings::{reasons_as_findings, unchecked_as_findings};
pub use custom::context;
use error::Cause;
pub use error::ReportError;
pub use style::Audience;

type Renderer = fn(&Run, Audience) -> Result<String, Cause>;

const BUILT_IN: &[(&str, Renderer)] = &[
    ("text", |run, audience| Ok(text::render(run, audience))),
    ("json", json),
    ("markdown", markdown),
    ("html", |run, _| html::render(run)),
    ("sarif", |run, _| Ok(sarif::render(run))),
    ("junit", |run, _| junit::render(run)),
    ("gitlab", |run, _| Ok(gitlab::render(run))),
    ("github", |run, _| Ok(github::render(run))),
    ("in-toto", |run, _| {
        Ok(format!("{:#}\n", serde_json::json!(crate::attest::Statement::of(run).map_err(Cause::format)?)))
    }),
];

fn markdown(run: &Run, _: Audience) -> Result<String, Cause> {
    let template = Some(include_str!("../../presets/reports/summary.md.j2").to_owned());
    custom::render("markdown", &Report { template, ..Report::default() }, run)
}

fn json(run: &Run, _: Audience) -> Result<String, Cause> {
    serde_json::to_string_pretty(run).map(|json| json + "\n").map_err(Cause::format)
}

/// The reports that a pipeline with these of its own can give.
pub fn names(own: &IndexMap<String, Report>) -> Vec<&str> {
    let names: indexmap::IndexSet<&str> =
        BUILT_IN.iter().map(|(name, _)| *name).chain(own.keys().map(String::as_str)).collect();
    names.into_iter().collect()
}

/// The pipeline's own reports, as the record holds them.
pub fn defined(run: &Run) -> Result<IndexMap<String, Report>, ReportError> {
    let reports = run.definition.get("reports").cloned().map(serde_json::from_value).transpose();
    Ok(reports.map_err(ReportError::Definition)?.unwrap_or_default())
}

/// The text report holds colour codes, for a stream that drops them where they are not wanted.
pub fn render(name: &str, run: &Run, audience: Audience) -> Result<String, ReportError> {
    let own = defined(run)?;
    let rendered = match (own.get(name), BUILT_IN.iter().find(|(known, _)| *known == name)) {
        (Some(report), _) => custom::render(name, report, run),
        (None, Some((_, render))) => render(run, audience),
        (None, None) => Err(Cause::Unknown { help: crate::text::suggest(name, names(&own)) }),
    };
    rendered.map_err(|cause| ReportError::Render { name: name.to_owned(), cause })
}

pub fn write(name: &str, path: &Path, run: &Run) -> Result<(), ReportError> {
    let fault = |cause| ReportError::Write { path: path.to_owned(), cause };
    let rendered = match defined(run)?.get(name).filter(|report| report.update && path.is_file()) {
        Some(report) => custom::updated(report, run, path).map_err(fault)?,
        None => render(name, run, Audience::Log)?,
    };
    let written =
        store::write_atomically(path, |file| file.write_all(crate::text::plain(&rendered).as_bytes()));
    written.map_err(|error| fault(error.into()))
}

/// Writes one of the pipeline's own reports, unless its `when` is false.
pub fn write_if_due(name: &str, path: &Path, run: &Run) -> Result<(), ReportError> {
    let Some(report) = defined(run)?.swap_remove(name) else { return Ok(()) };
    match custom::is_due(&report, run) {
        Ok(true) => write(name, path, run),
        Ok(false) => Ok(()),
        Err(mistake) => Err(ReportError::Render { name: name.to_owned(), cause: mistake.into() }),
    }
}
