//! Results as expressions see them: `steps`, `stages`, `findings` and `metrics`.

use std::collections::HashMap;
use std::sync::Arc;

use indexmap::IndexMap;
use minijinja::value::{Enumerator, Object};

use super::{Context, Value, fault, value_of};
use crate::record::{Finding, Metrics, SkipKind, StageResult, StepResult, store};

pub const NAMES: &[&str] = &["steps", "stages", "findings", "metrics"];
/// Where a context has this name, it is the folder that holds the `out` folder of each step.
pub const OUT_FOLDERS: &str = "$out";
pub const STEP_FIELDS: &[&str] = &[
    "id",
    "name",
    "stage",
    "project",
    "origin",
    "extra",
    "status",
    "reason",
    "fix",
    "skip_kind",
    "check",
    "quiet",
    "optional",
    "left_out",
    "whole",
    "cached",
    "instances",
    "out",
    "command",
    "exit_code",
    "started_ms",
    "duration_ms",
    "log",
    "tests",
    "metrics",
    "output",
    "output_cut",
    "findings",
];
pub const STAGE_FIELDS: &[&str] = &[
    "id",
    "title",
    "phase",
    "status",
    "label",
    "reason",
    "skip_kind",
    "duration_ms",
    "tests",
    "findings",
    "steps",
];

pub struct Results<'a> {
    pub steps: Vec<&'a StepResult>,
    pub findings: Vec<&'a Finding>,
    pub stages: &'a [StageResult],
    pub metrics: &'a Metrics,
    /// Whether reading an output that was cut is an error. What decides must not rest on half of one.
    pub deciding: bool,
}

/// The steps by id. A step's bare name gives all its instances as one.
#[derive(Debug)]
struct Steps {
    by_id: IndexMap<String, (StepResult, Vec<Value>)>,
    by_name: HashMap<String, Vec<usize>>,
    deciding: bool,
    out_folders: Option<Value>,
}

fn extended(record: Value, more: Vec<(&str, Value)>) -> Value {
    let own = record
        .try_iter()
        .into_iter()
        .flatten()
        .filter_map(|key| Some((key.clone(), record.get_item(&key).ok()?)));
    Value::from_pairs(own.chain(more.into_iter().map(|(key, value)| (key.into(), value))).collect::<Vec<_>>())
}

impl Steps {
    fn view(&self, step: &StepResult, findings: Vec<Value>) -> Value {
        let mut more = vec![("findings", Value::from(findings))];
        if let Some(folder) = &self.out_folders {
            more.push(("out", format!("{folder}/{}", store::file_name(&step.id)).into()));
        }
        if step.output_cut && self.deciding {
            more.push((
                "output",
                Value::from(fault(format!("the output of `{}` is too long to be kept whole", step.id))),
            ));
        }
        extended(value_of(step), more)
    }
}

impl Object for Steps {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        let name = key.as_str()?;
        let exact = self.by_id.get_index_of(name.strip_suffix("[.]").unwrap_or(name));
        let all = self.by_name.get(name).cloned().or(exact.map(|one| vec![one])).unwrap_or_default();
        let members = || all.iter().map(|index| &self.by_id[*index]);
        // A step without instances has no result, and did not apply.
        let absent = StepResult {
            id: name.to_owned(),
            skip_kind: Some(SkipKind::NotApplicable),
            ..StepResult::default()
        };
        let worst = members().map(|(step, _)| step).rev().max_by_key(|step| step.status);
        let is_each = exact.is_some_and(|at| self.by_id[at].0.instances > 0);
        let mut step =
            exact.filter(|_| is_each).map(|at| &self.by_id[at].0).or(worst).unwrap_or(&absent).clone();
        step.tests = Default::default();
        members().for_each(|(member, _)| step.tests += member.tests);
        Some(self.view(&step, members().flat_map(|(_, findings)| findings.clone()).collect()))
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        Enumerator::Values(self.by_id.keys().map(Value::from).collect())
    }
}

impl Results<'_> {
    pub fn enter(&self, context: &Context) -> Context {
        let findings: Vec<Value> = self.findings.iter().map(value_of).collect();
        let mut steps = Steps {
            by_id: IndexMap::new(),
            by_name: HashMap::new(),
            deciding: self.deciding,
            out_folders: context.get(OUT_FOLDERS),
        };
        let mut by_stage: HashMap<&str, (Vec<Value>, Vec<Value>)> = HashMap::new();
        for step in &self.steps {
            let (index, _) = steps.by_id.insert_full(step.id.clone(), ((*step).clone(), Vec::new()));
            let is_part =
                step.id.rsplit_once(':').is_some_and(|(_, last)| Some(last) == step.stage.as_deref());
            if !is_part {
                steps.by_name.entry(step.name.clone()).or_default().push(index);
            }
            step.stage.iter().for_each(|stage| by_stage.entry(stage).or_default().0.push(value_of(step)));
        }
        for (finding, value) in self.findings.iter().zip(&findings) {
            steps.by_id.get_mut(&finding.step).into_iter().for_each(|(_, own)| own.push(value.clone()));
            finding.stage.iter().for_each(|stage| by_stage.entry(stage).or_default().1.push(value.clone()));
        }
        let stage = |stage: &StageResult| {
            let (steps, findings) = by_stage.get(stage.id.as_str()).cloned().unwrap_or_default();
            (
                stage.id.clone(),
                extended(value_of(stage), vec![("steps", steps.into()), ("findings", findings.into())]),
            )
        };
        let stages = Value::from_pairs(self.stages.iter().map(stage).collect::<Vec<_>>());
        let records = findings.len() + self.steps.len();
        let names = [
            ("steps", Value::from_object(steps)),
            ("stages", stages),
            ("findings", findings.into()),
            ("metrics", value_of(self.metrics)),
        ];
        context.with(names).sized_for(records)
    }
}

/// Each result in `steps` by itself, where `table` is that.
pub(super) fn single_steps(table: &Value) -> Option<Vec<Value>> {
    let steps = table.downcast_object_ref::<Steps>()?;
    Some(steps.by_id.values().map(|(step, findings)| steps.view(step, findings.clone())).collect())
}
