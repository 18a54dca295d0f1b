//! The run's metrics, from those of its steps.

use std::collections::BTreeSet;

use indexmap::IndexMap;

use super::reason::blocked;
use super::statements;
use crate::pipeline::{Combine, Pipeline};
use crate::plan::Plan;
use crate::record::{Coverage, Metric, Metrics, Outcome, Reason};
use crate::repo::RepoError;
use crate::repo::generated::Generated;
use crate::repo::globs::Globs;
use crate::text;

const CHANGED_LINES: &str = "coverage_changed_lines";
const CHANGED_LINES_UNKNOWN: &str = "coverage_changed_lines_unknown";

/// What the tests cover of the lines that the change adds.
enum ChangedLines {
    /// A percentage.
    Covered(f64),
    NoneCanRun,
    /// A report has only totals.
    Unknown,
}

fn merged<'a>(outcomes: impl IntoIterator<Item = &'a Outcome>) -> Coverage {
    let mut coverage = Coverage::default();
    outcomes.into_iter().for_each(|outcome| coverage.merge(outcome.coverage.clone()));
    coverage
}

/// The combined metrics, and a reason for each that several steps give with no word on how.
pub fn combine(pipeline: &Pipeline, outcomes: &[&Outcome]) -> (Metrics, Vec<Reason>) {
    let mut metrics = merged(outcomes.iter().copied()).metrics();
    let mut given: IndexMap<&str, Vec<(&str, f64)>> = IndexMap::new();
    for outcome in outcomes {
        let by_line = |name: &str| !outcome.coverage.files.is_empty() && Coverage::METRICS.contains(&name);
        for (name, value) in outcome.step.metrics.iter().filter(|(name, _)| !by_line(name)) {
            given.entry(name).or_default().push((&outcome.step.id, value.0));
        }
    }
    let mut reasons = Vec::new();
    for (name, from) in &given {
        let values = from.iter().map(|(_, value)| *value);
        let value = match pipeline.metrics.get(*name).map(|spec| spec.combine) {
            Some(Combine::Max) => values.fold(f64::MIN, f64::max),
            Some(Combine::Min) => values.fold(f64::MAX, f64::min),
            Some(Combine::Mean) => values.sum::<f64>() / from.len() as f64,
            Some(Combine::Ratio) => continue,
            _ if pipeline.combines(name) || from.len() == 1 && !metrics.contains_key(*name) => values.sum(),
            _ => {
                let steps: Vec<&str> = from.iter().map(|(step, _)| *step).collect();
                let because = format!(
                    "several steps give the metric `{name}` ({}), and nothing says how they combine",
                    text::some_of(&steps)
                );
                reasons.push(blocked(
                    "floor.metrics",
                    because,
                    format!("add `[metrics.{name}]` with `combine = \"sum\"`, `\"max\"` or another"),
                ));
                metrics.shift_remove(*name);
                continue;
            }
        };
        metrics.insert((*name).to_owned(), Metric(value));
    }
    for (name, spec) in &pipeline.metrics {
        let term = |name: &Option<String>| Some(metrics.get(name.as_ref()?)?.0);
        if let Some((above, below)) = term(&spec.numerator).zip(term(&spec.denominator)) {
            metrics.insert(name.clone(), Metric(spec.scale.unwrap_or(1.0) * above / below));
        }
    }
    metrics.retain(|_, value| value.0.is_finite());
    (metrics, reasons)
}

pub(super) fn of_run(plan: &Plan, outcomes: &[Outcome]) -> (Metrics, Vec<Reason>) {
    let (mut metrics, mut reasons) = combine(&plan.pipeline, &outcomes.iter().collect::<Vec<_>>());
    if outcomes.iter().any(|outcome| !outcome.coverage.files.is_empty()) {
        match of_changed_lines(plan, &merged(outcomes)) {
            Ok(ChangedLines::Covered(share)) => _ = metrics.insert(CHANGED_LINES.to_owned(), Metric(share)),
            Ok(ChangedLines::Unknown) => _ = metrics.insert(CHANGED_LINES_UNKNOWN.to_owned(), Metric(1.0)),
            Ok(ChangedLines::NoneCanRun) => {}
            Err(cause) => reasons.push(blocked(
                "floor.metrics",
                format!("the changed lines cannot be told: {cause}"),
                "repair the repository",
            )),
        }
    }
    (metrics, reasons)
}

fn of_changed_lines(plan: &Plan, coverage: &Coverage) -> Result<ChangedLines, RepoError> {
    let paths = &plan.pipeline.paths;
    let (source, exempt) = (
        Globs::new(&paths.source)?,
        Globs::new(&[&paths.tests[..], &paths.foreign, &paths.config].concat())?,
    );
    let ending = |file: &str| file.rsplit_once('.').map(|(_, ending)| ending.to_owned());
    let measured: std::collections::HashSet<String> =
        coverage.files.keys().filter_map(|file| ending(file)).collect();
    let (mut covered, mut total) = (0, 0);
    let generated = Generated::new(&plan.repo.root);
    for (file, lines) in plan.changed_lines()?.added.iter().filter(|(file, _)| !exempt.matches(file)) {
        match coverage.files.get(file) {
            // Sums alone do not say which lines ran.
            Some(known) if known.lines.is_empty() && known.totals.is_some_and(|(_, total)| total > 0) => {
                return Ok(ChangedLines::Unknown);
            }
            Some(known) => {
                // A file that cannot be read has only the lines that the report names.
                let code = text::read(&plan.repo.root.join(file), 16 * text::MIB).unwrap_or_default();
                let starts = statements::starts(file, &code, &known.lines);
                let start = |line: &u32| {
                    if known.lines.contains_key(line) { Some(*line) } else { starts.get(line).copied() }
                };
                let touched: BTreeSet<u32> = lines.iter().filter_map(start).collect();
                covered += touched.iter().filter(|line| known.lines[line]).count();
                total += touched.len();
            }
            None if generated.holds(file) => {}
            None if source.matches(file) || ending(file).is_some_and(|ending| measured.contains(&ending)) => {
                total += lines.len()
            }
            None => {}
        }
    }
    if total == 0 {
        return Ok(ChangedLines::NoneCanRun);
    }
    Ok(ChangedLines::Covered(100.0 * covered as f64 / total as f64))
}
