//! A step's `findings` and `metrics` expressions.

use serde::Deserialize;
use serde_json::{Map, Value};

use super::job::Job;
use crate::expr::{self, Context, ExprError};
use crate::formats::Locator;
use crate::record::{Category, Finding, Level, Metric, Outcome, Severity, TestInfo};
use crate::text;

#[derive(Debug, thiserror::Error)]
enum Mistake {
    #[error(transparent)]
    Expression(#[from] ExprError),
    #[error("it must give a list")]
    NoList,
    #[error("an item is not a finding: {0}")]
    NoFinding(serde_json::Error),
    #[error("it must give a table of numbers")]
    NoTable,
    #[error("`{name}` is {value}, which is not a number")]
    NoNumber { name: String, value: String },
}

/// A finding as an expression gives it.
#[derive(Deserialize)]
struct Given {
    message: String,
    level: Option<String>,
    severity: Option<Severity>,
    category: Option<Category>,
    file: Option<String>,
    line: Option<u32>,
    column: Option<u32>,
    rule: Option<String>,
    suggestion: Option<String>,
    test: Option<TestInfo>,
    #[serde(default)]
    data: Value,
}

pub(super) fn apply(job: &Job, context: &Context, outcome: &mut Outcome) {
    let step = &job.unit().step;
    if step.findings.is_none() && step.metrics.is_none() {
        return;
    }
    if outcome.step.output_cut && job.unit().reads.has("output") {
        return outcome.mark_unverified(
            "its output is too long for `findings` and `metrics` to see whole; use `parse`",
        );
    }
    let context = context.with([
        ("output", expr::value_of(&outcome.step.output)),
        ("exit_code", expr::value_of(&outcome.step.exit_code)),
    ]);
    match step.findings.as_ref().map_or(Ok(Vec::new()), |source| findings(job, source, &context)) {
        Ok(found) => outcome.findings.extend(found),
        Err(mistake) => outcome.mark_unverified(format!("`findings` cannot be evaluated: {mistake}")),
    }
    match step.metrics.as_ref().map_or(Ok(Vec::new()), |data| metrics(data, &context)) {
        Ok(measured) => outcome.step.metrics.extend(measured),
        Err(mistake) => outcome.mark_unverified(format!("`metrics` cannot be evaluated: {mistake}")),
    }
}

fn findings(job: &Job, source: &str, context: &Context) -> Result<Vec<Finding>, Mistake> {
    let Value::Array(items) = expr::to_json(&expr::eval(source, context)?)? else {
        return Err(Mistake::NoList);
    };
    let repo = &job.plan().repo;
    let locator = Locator::new(&repo.root, job.unit().folder(), Some(repo));
    let one = |item: Value| {
        let item = if item.is_string() { serde_json::json!({ "message": item }) } else { item };
        let given: Given = serde_json::from_value(item).map_err(Mistake::NoFinding)?;
        let finding = Finding::new(
            given.level.as_deref().map_or(Level::Error, Level::from_word),
            text::clip(&given.message, 8192),
        )
        .at(&locator.resolve(given.file.as_deref().unwrap_or_default()), given.line, given.column)
        .rule(given.rule.as_deref())
        .suggestion(given.suggestion.as_deref())
        .category(given.category.or(given.test.as_ref().map(|_| Category::Test)).unwrap_or_default());
        Ok(Finding {
            severity: given.severity.unwrap_or(finding.severity),
            test: given.test,
            data: given.data,
            ..finding
        })
    };
    items.into_iter().map(one).collect()
}

/// A metric is a number or absent, so that no rule ever compares text.
fn metrics(data: &Value, context: &Context) -> Result<Vec<(String, Metric)>, Mistake> {
    let computed = |data: &Value| expr::to_json(&expr::compute(data, context)?);
    let table: Map<String, Value> = match data {
        Value::Object(each) => each
            .iter()
            .map(|(name, data)| Ok((name.clone(), computed(data)?)))
            .collect::<Result<_, Mistake>>()?,
        other => serde_json::from_value(computed(other)?).map_err(|_| Mistake::NoTable)?,
    };
    let number =
        |(name, value): (String, Value)| match value.as_f64().or_else(|| value.as_str()?.trim().parse().ok())
        {
            Some(number) if number.is_finite() => Ok((name, Metric(number))),
            _ => Err(Mistake::NoNumber { name, value: text::clip(&value.to_string(), 80) }),
        };
    table.into_iter().filter(|(_, value)| !value.is_null()).map(number).collect()
}
