//! Reports that a pipeline defines, as a template or a value.

use indexmap::IndexMap;
use serde_json::value::RawValue;

use super::error::Cause;
use crate::expr::results::Results;
use crate::expr::{self, Context, Escape, Value};
use crate::pipeline::{Condition, Report, ReportFormat, format_by_ending};
use crate::record::{Run, Waiver};

fn with_summary(waiver: &Waiver) -> serde_json::Value {
    let mut data = serde_json::json!(waiver);
    data["summary"] = waiver.summary().into();
    data
}

pub fn context(run: &Run, whole: bool) -> Context {
    let context = Context::default().with([
        ("run", if whole { expr::value_of(run) } else { Value::UNDEFINED }),
        ("id", run.id.as_str().into()),
        ("pipeline", run.pipeline.as_str().into()),
        ("partial", run.partial.into()),
        ("started_at", run.started_at.as_str().into()),
        ("completed_at", run.completed_at.as_str().into()),
        ("duration_ms", run.duration_ms.into()),
        ("folder", run.folder.as_str().into()),
        ("findings_shown", run.findings_shown.into()),
        ("digests", expr::value_of(&run.digests)),
        ("provenance", expr::value_of(&run.provenance)),
        ("policy", expr::value_of(&run.policy)),
        ("qualifier", run.policy.qualifier(run.partial).into()),
        ("caveats", expr::value_of(&run.policy.caveats())),
        ("about", expr::value_of(&super::about::facts(run))),
        ("waivers", expr::value_of(&run.waivers.iter().map(with_summary).collect::<Vec<_>>())),
        ("existing", expr::value_of(&serde_json::Map::new())),
        ("scope", expr::value_of(&run.scope)),
        ("verdict", expr::value_of(&run.verdict)),
        ("notes", expr::value_of(&run.notes)),
        ("not_checked", expr::value_of(&run.not_checked)),
        ("flaky", expr::value_of(&run.flaky)),
        ("since", expr::value_of(&run.since)),
        ("rerun", expr::value_of(&run.rerun)),
        ("projects", expr::value_of(&run.projects)),
        ("inputs", expr::value_of(&run.inputs)),
        ("vars", expr::value_of(&run.vars)),
    ]);
    let (steps, findings) = (run.steps.iter().collect(), run.findings.iter().collect());
    Results { steps, findings, stages: &run.stages, metrics: &run.metrics, deciding: false }
        .enter(&context)
        .sized_for(run.scope.files.len())
}

/// Whether a report with a `path` is to be written for this run.
pub fn is_due(report: &Report, run: &Run) -> Result<bool, expr::ExprError> {
    Ok(report.when.is_none() || Condition::holds(&report.when, true, &context(run, true))?)
}

/// A JSON object with the report's keys set, and its other values exactly as they were written.
pub fn updated(report: &Report, run: &Run, file: &std::path::Path) -> Result<String, Cause> {
    let existing = &crate::text::read(file, 64 * crate::text::MIB)?;
    let mut merged: IndexMap<String, Box<RawValue>> =
        serde_json::from_str(existing).map_err(Cause::NoObject)?;
    let data: serde_json::Value = serde_json::from_str(existing).map_err(Cause::NoObject)?;
    let context = context(run, true).with([("existing", expr::value_of(&data))]);
    let own = expr::to_json(&expr::compute(report.value.as_ref().unwrap_or_default(), &context)?)?;
    for (key, value) in own.as_object().ok_or(Cause::NoTable)? {
        merged.insert(key.clone(), serde_json::value::to_raw_value(value).map_err(Cause::NoObject)?);
    }
    Ok(serde_json::to_string_pretty(&merged).map_err(Cause::NoObject)? + "\n")
}

fn pretty(data: &serde_json::Value) -> String {
    format!("{data:#}\n")
}

pub(super) fn render(name: &str, report: &Report, run: &Run) -> Result<String, Cause> {
    let told = report.path.as_deref().and_then(format_by_ending).or((name == "markdown").then_some(name));
    let format = report.format.or_else(|| serde_json::from_value(told?.into()).ok());
    let Some(template) = &report.template else {
        let data =
            expr::to_json(&expr::compute(report.value.as_ref().unwrap_or_default(), &context(run, true))?)?;
        return match format {
            Some(ReportFormat::Yaml) => serde_saphyr::to_string(&data).map_err(Cause::format),
            _ => Ok(pretty(&data)),
        };
    };
    let escape = match format.unwrap_or(ReportFormat::Text) {
        ReportFormat::Text => Escape::Terminal,
        ReportFormat::Markdown => Escape::Markdown,
        ReportFormat::Html => Escape::Html,
        ReportFormat::Json | ReportFormat::Yaml => Escape::Json,
    };
    let whole = expr::inspect::inspect(template, expr::inspect::Form::Template(escape)).names("run");
    let rendered = expr::render(template, escape, &context(run, whole))?;
    match format {
        Some(ReportFormat::Json) => {
            serde_json::from_str(&rendered).map(|data| pretty(&data)).map_err(Cause::NoJson)
        }
        _ if rendered.ends_with('\n') => Ok(rendered),
        _ => Ok(rendered + "\n"),
    }
}
