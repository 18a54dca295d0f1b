//! Filters that let a rule read as the sentence that it stands for.

use minijinja::{Environment, Error, Value};

use super::fault;

pub(super) fn register(env: &mut Environment) {
    env.add_filter("first_fix", first_fix);
    env.add_filter("all_passed", all_passed);
    env.add_filter("lines_short_of", lines_short_of);
    // Rounded first, so that 2.3 is not cut to 2.29.
    env.add_filter("round_down", |number: f64, digits: i32| {
        let scale = 10_f64.powi(digits);
        ((number * scale * 1e6).round() / 1e6).floor() / scale
    });
}

/// The first finding's suggestion, after its place if it has one.
fn first_fix(findings: Vec<Value>) -> Result<String, Error> {
    let first = findings.first().ok_or_else(|| fault("there is no finding"))?;
    let field = |name: &str| first.get_attr(name).ok().filter(Value::is_true).map(|value| value.to_string());
    let place = field("file")
        .map(|file| format!("{file}{}: ", field("line").map_or(String::new(), |line| format!(":{line}"))));
    Ok(place.unwrap_or_default() + &field("suggestion").unwrap_or_default())
}

/// Whether each of the ids is that of a step that passed.
fn all_passed(steps: Vec<Value>, ids: Option<Vec<String>>) -> Result<bool, Error> {
    let mut passed = std::collections::HashSet::new();
    for step in &steps {
        if step.get_attr("status")?.as_str() == Some("passed") {
            passed.insert(step.get_attr("id")?.to_string());
        }
    }
    Ok(ids.iter().flatten().all(|id| passed.contains(id)))
}

/// How many more lines must be covered to reach a percentage.
fn lines_short_of(metrics: Value, percent: f64) -> Result<i64, Error> {
    let metric = |name: &str| f64::try_from(metrics.get_attr(name)?);
    let needed = (metric("coverage_lines_total")? * percent / 100.0).ceil();
    Ok((needed - metric("coverage_lines_covered")?).max(0.0) as i64)
}
