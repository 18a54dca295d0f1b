//! The hidden command by which one gate has another measure the base for `base.metrics`.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use super::subject::Subject;
use super::{Exit, print};
use crate::engine::baseline::{Measured, Order};
use crate::pipeline::{Condition, Diagnostics, Loaded};
use crate::plan::{Plan, Request};
use crate::record::{Outcome, Status, StepResult};
use crate::step::{Observer, Runner};
use crate::{engine, os};

struct Silent;

impl Observer for Silent {
    fn started(&self, _: &str) {}
    fn finished(&self, _: &Outcome) {}
    fn follows_output(&self) -> bool {
        false
    }
    fn printed(&self, _: &str, _: &[u8]) {}
    fn ask(&self, _: &str) -> Option<bool> {
        None
    }
}

/// Reads an order from stdin, and prints what it measured.
pub fn run() -> Exit {
    let line = std::io::stdin().lines().next().and_then(Result::ok).unwrap_or_default();
    let order: Order = serde_json::from_str(&line).map_err(|error| format!("this is no order: {error}"))?;
    std::thread::spawn(|| {
        std::io::copy(&mut std::io::stdin(), &mut std::io::sink()).ok();
        os::terminate(std::process::id());
    });
    print(&serde_json::json!(measure(order)?).to_string())
}

fn measure(order: Order) -> Result<Measured, Diagnostics> {
    let mut request = Request { no_cache: order.no_cache, measures_base: true, ..order.request };
    crate::record::redact::prepare();
    let mut subject = Subject::open(super::repo()?, &mut request)?;
    keep_to_measuring(&mut subject.loaded);
    let whole = Plan::new(&subject.loaded, subject.repo.clone(), request.clone())?;
    request.only = chosen(&whole, &order.steps);
    if request.only.is_empty() {
        return Ok(Measured::default());
    }
    let plan = Arc::new(Plan::new(&subject.loaded, subject.repo.clone(), request)?);
    let runner = Arc::new(Runner::new(plan, Arc::new(Silent))?);
    let jobs = std::thread::available_parallelism().map_or(1, usize::from);
    let run = engine::run(&runner, jobs, serde_json::Value::Null);
    // It is no run of the user's, so it leaves no record.
    std::fs::remove_dir_all(&runner.folder.path).ok();
    let run = run?;
    Ok(Measured { metrics: run.metrics.clone(), trouble: run.steps.iter().find_map(trouble) })
}

/// Nothing is judged, and nothing is written for the user.
fn keep_to_measuring(loaded: &mut Loaded) {
    // The locks held the flags of the run that asked. The flags of this one are gate's own.
    loaded.locks = Default::default();
    if let Some(pipeline) = Arc::get_mut(&mut loaded.pipeline) {
        pipeline.rules.clear();
        pipeline.read_only = false;
        pipeline.flaky.quarantine = Some(Condition::Fixed(false));
    }
}

/// The ids of the steps that measure, of those that they name in `after`, and of their clean-ups.
fn chosen(plan: &Plan, steps: &BTreeSet<String>) -> Vec<String> {
    let mut chosen = HashSet::new();
    for (index, unit) in plan.units.iter().enumerate() {
        if steps.contains(&unit.id) || steps.contains(&unit.name) && unit.step.project.is_some() {
            chosen.insert(index);
            for earlier in unit.step.after.iter().filter_map(|name| plan.dag.target(name)) {
                chosen.extend(plan.dag.members(earlier));
            }
        }
    }
    let mut ids = Vec::new();
    for (index, unit) in plan.units.iter().enumerate() {
        let is_part = unit.part_of.is_some_and(|whole| chosen.contains(&whole));
        let cleans_up =
            unit.step.always && plan.dag.steps_before(index).iter().any(|step| chosen.contains(step));
        if unit.gate.may_run() && (chosen.contains(&index) || is_part || cleans_up) {
            ids.push(unit.id.clone());
        }
    }
    ids
}

fn trouble(step: &StepResult) -> Option<String> {
    match step.status {
        Status::Failed => Some(format!("{} fails there", step.id)),
        Status::Unverified => Some(format!(
            "{} cannot be checked there: {}",
            step.id,
            step.reason.as_deref().unwrap_or_default()
        )),
        Status::Passed | Status::Skipped => None,
    }
}
