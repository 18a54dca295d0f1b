//! `base.metrics` in rules. A metric is measured on the base commit when a rule first reads it.

mod child;

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex, MutexGuard};

use minijinja::value::Object;
use serde::{Deserialize, Serialize};

use crate::cache::Cache;
use crate::expr::{self, Value};
use crate::os::locked;
use crate::pipeline::BLOCKED;
use crate::plan::{Plan, Request, Unit};
use crate::record::{Metrics, Outcome, Run, ScopeKind};
use crate::step::Runner;
use crate::{text, verdict};

/// What the gate that measures the base is asked to do.
#[derive(Serialize, Deserialize)]
pub struct Order {
    pub request: Request,
    pub no_cache: bool,
    /// Ids of steps, and names of those that run in each project, since the base may have other projects.
    pub steps: BTreeSet<String>,
}

/// The answer to an order.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Measured {
    pub metrics: Metrics,
    /// Why a step did not pass on the base. A metric that is absent may then be absent for that reason.
    pub trouble: Option<String>,
}

/// Why a metric has no value on the base.
#[derive(Debug, thiserror::Error)]
enum Unmeasured {
    #[error("{0}")]
    NoBase(String),
    #[error("{0} measured only the changed files; use the scope `full`")]
    Narrowed(String),
    #[error("{0}")]
    Failed(String),
    #[error(transparent)]
    Repo(#[from] crate::repo::RepoError),
}

#[derive(Default)]
struct State {
    by_steps: HashMap<BTreeSet<String>, Measured>,
    /// The metrics that rules have read, with their values.
    read: Metrics,
    interrupted: Option<u8>,
}

pub struct Baseline {
    runner: Arc<Runner>,
    /// For each metric, the units that gave it in this run.
    givers: HashMap<String, BTreeSet<usize>>,
    /// This run's own metrics, which are the base's where nothing has changed.
    own: Metrics,
    /// Stands for all that the pipeline says about how to measure.
    method: String,
    state: Mutex<State>,
}

impl std::fmt::Debug for Baseline {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str("base.metrics")
    }
}

/// The unit of a result. A `for_each` instance has that of its step.
fn unit_of(units: &HashMap<&str, usize>, id: &str) -> Option<usize> {
    units.get(id).or_else(|| units.get(id.rsplit_once('[')?.0)).copied()
}

fn givers(plan: &Plan, outcomes: &[Outcome]) -> HashMap<String, BTreeSet<usize>> {
    let units: HashMap<&str, usize> = plan.units.iter().map(|unit| unit.id.as_str()).zip(0..).collect();
    let mut givers: HashMap<String, BTreeSet<usize>> = HashMap::new();
    for outcome in outcomes {
        let Some(unit) = unit_of(&units, &outcome.step.id) else { continue };
        for name in outcome.step.metrics.keys().chain(outcome.coverage.metrics().keys()) {
            givers.entry(name.clone()).or_default().insert(unit);
        }
    }
    for (name, spec) in &plan.pipeline.metrics {
        for term in spec.numerator.iter().chain(&spec.denominator) {
            let of_term = givers.get(term).cloned().unwrap_or_default();
            givers.entry(name.clone()).or_default().extend(of_term);
        }
    }
    givers
}

fn looked_only_at_change(unit: &Unit) -> bool {
    !unit.selection.whole && ["files", "related", "whole"].iter().any(|name| unit.reads.has(name))
}

impl Baseline {
    pub fn new(runner: &Arc<Runner>, outcomes: &[Outcome], definition: &serde_json::Value) -> Arc<Self> {
        let plan = &*runner.plan;
        let mut baseline = Self {
            runner: runner.clone(),
            givers: HashMap::new(),
            own: Metrics::new(),
            method: String::new(),
            state: Mutex::default(),
        };
        if outcomes
            .iter()
            .any(|outcome| !outcome.step.metrics.is_empty() || !outcome.coverage.files.is_empty())
        {
            baseline.givers = givers(plan, outcomes);
            baseline.own = verdict::combine(&plan.pipeline, &outcomes.iter().collect::<Vec<_>>()).0;
            let mut method = definition.as_object().cloned().unwrap_or_default();
            method.shift_remove("rules");
            method.insert("inputs".to_owned(), serde_json::json!(plan.inputs));
            baseline.method = text::digest([serde_json::Value::Object(method).to_string().as_str()]);
        }
        Arc::new(baseline)
    }

    /// `base`, as rules see it.
    pub fn value(self: &Arc<Self>) -> Value {
        Value::from_object(Base(self.clone()))
    }

    /// Adds to the record what was measured, or that an interrupt ended the measuring.
    pub fn finish(&self, run: &mut Run) {
        let state = self.state();
        for (name, value) in &state.read {
            run.notes.push(format!("on the base, {name} is {}", (value.0 * 100.0).round() / 100.0));
        }
        if let Some(exit) = state.interrupted {
            (run.verdict.name, run.verdict.exit) = (BLOCKED.to_owned(), exit);
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        locked(&self.state)
    }

    /// `None` where the base simply does not have the metric.
    fn metric(&self, name: &str) -> Result<Option<Value>, Unmeasured> {
        let Some(units) = self.givers.get(name) else { return Ok(None) };
        let measured = self.measure(units)?;
        let Some(value) = measured.metrics.get(name).copied() else {
            return measured.trouble.map_or(Ok(None), |why| Err(Unmeasured::Failed(why)));
        };
        self.state().read.insert(name.to_owned(), value);
        Ok(Some(expr::value_of(&value)))
    }

    fn measure(&self, units: &BTreeSet<usize>) -> Result<Measured, Unmeasured> {
        let plan = &*self.runner.plan;
        let change = plan.change()?;
        let Some(commit) = &change.commit else {
            return Err(Unmeasured::NoBase(change.no_base.clone().unwrap_or_default()));
        };
        if change.files.is_empty() {
            return Ok(Measured { metrics: self.own.clone(), trouble: None });
        }
        let mut steps = BTreeSet::new();
        for index in units {
            let unit = &plan.units[plan.units[*index].part_of.unwrap_or(*index)];
            if looked_only_at_change(unit) {
                return Err(Unmeasured::Narrowed(unit.id.clone()));
            }
            steps.insert(unit.id.clone());
            steps.extend(unit.step.project.as_ref().map(|_| unit.name.clone()));
        }
        if let Some(known) = self.state().by_steps.get(&steps) {
            return Ok(known.clone());
        }
        let measured = self.measure_once(commit, &steps);
        self.state().by_steps.insert(steps, measured.clone());
        Ok(measured)
    }

    fn measure_once(&self, commit: &str, steps: &BTreeSet<String>) -> Measured {
        let plan = &*self.runner.plan;
        let home = plan.repo.home.to_string_lossy();
        let parts = [env!("CARGO_PKG_VERSION"), &home, commit, &self.method];
        let key =
            format!("metrics-{}", text::digest(parts.into_iter().chain(steps.iter().map(String::as_str))));
        let no_cache = plan.request.no_cache;
        let cache = Cache::open(true).ok().filter(|_| !no_cache);
        let kept = cache.as_ref().and_then(|cache| serde_json::from_slice(cache.used(&key)?.first()?).ok());
        if let Some(metrics) = kept {
            return Measured { metrics, trouble: None };
        }
        let request = Request {
            pipeline: plan.request.pipeline.clone(),
            set: plan.request.set.clone(),
            policy: plan.request.policy.clone(),
            policy_from: plan.request.policy_from.clone().or(plan.request.commit.clone()),
            integrity: plan.request.integrity,
            commit: Some(commit.to_owned()),
            scope: Some(ScopeKind::Full),
            keep_going: true,
            ..Request::default()
        };
        let interrupted = self.state().interrupted;
        let answer = match interrupted {
            Some(exit) => Err(child::Error::Interrupted(exit)),
            None => {
                let names = Vec::from_iter(steps);
                self.runner.observer.progressed("base", &format!("measuring with {}", text::some_of(&names)));
                child::measure(&Order { request, no_cache, steps: steps.clone() })
            }
        };
        match answer {
            Ok(measured) => {
                if let Some(cache) = cache.filter(|_| measured.trouble.is_none()) {
                    cache.keep_local(&key, &[serde_json::to_vec(&measured.metrics).unwrap_or_default()]);
                }
                measured
            }
            Err(error) => {
                if let child::Error::Interrupted(exit) = error {
                    self.state().interrupted = Some(exit);
                }
                Measured { trouble: Some(error.to_string()), ..Measured::default() }
            }
        }
    }
}

impl Object for Baseline {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        let name = key.as_str()?;
        match self.metric(name) {
            Ok(value) => value,
            Err(why) => Some(expr::failure(format!("`{name}` cannot be measured on the base: {why}"))),
        }
    }
}

#[derive(Debug)]
struct Base(Arc<Baseline>);

impl Object for Base {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        match key.as_str()? {
            "metrics" => Some(Value::from_dyn_object(self.0.clone())),
            "commit" => Some(match self.0.runner.plan.change() {
                Ok(change) => expr::value_of(&change.commit),
                Err(error) => expr::failure(error.to_string()),
            }),
            _ => None,
        }
    }
}
