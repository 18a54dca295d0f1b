//! What has come of each task so far.

use std::collections::{BTreeSet, HashMap};

use petgraph::Direction::Incoming;
use petgraph::graph::NodeIndex;
use serde_json::{Value, json};

use super::machine::TaskId;
use crate::expr::Context;
use crate::expr::results::Results;
use crate::pipeline::Condition;
use crate::pipeline::dag::Node;
use crate::plan::{Gate, Plan, Reads, Unit};
use crate::record::{Outcome, SkipKind, Status};
use crate::verdict::{self, Finished};

pub(super) struct Ledger<'a> {
    plan: &'a Plan,
    /// By task.
    outcomes: Vec<Option<Outcome>>,
    /// The instances of each `for_each` step, with their items.
    instances: HashMap<TaskId, Vec<(TaskId, Value)>>,
    /// Results for other stages, by id, until their turn comes.
    parts: HashMap<String, Outcome>,
    /// The instances that a shard ran, by their step.
    adopted: HashMap<usize, Vec<Outcome>>,
    pub stages: Vec<Gate>,
}

impl<'a> Ledger<'a> {
    pub fn new(plan: &'a Plan) -> Self {
        let outcomes = vec![None; plan.dag.graph.node_count()];
        Self {
            plan,
            outcomes,
            instances: HashMap::new(),
            parts: HashMap::new(),
            adopted: HashMap::new(),
            stages: plan.stages.clone(),
        }
    }

    pub fn len(&self) -> usize {
        self.outcomes.len()
    }

    pub fn record(&mut self, task: TaskId, outcome: Outcome) {
        self.outcomes[task.0] = Some(outcome);
    }

    pub fn expanded(&mut self, task: TaskId, instances: Vec<(TaskId, Value)>) {
        self.outcomes.resize(self.len() + instances.len(), None);
        self.instances.insert(task, instances);
    }

    pub fn has_ended(&self, task: TaskId) -> bool {
        self.outcomes[task.0].is_some()
    }

    /// Takes in the instances of a step that ran elsewhere.
    pub fn adopt(&mut self, task: TaskId, instances: Vec<Outcome>) {
        self.adopted.insert(task.0, instances);
    }

    pub fn is_stage_skipped(&self, unit: usize) -> bool {
        self.plan.units[unit]
            .stage
            .as_ref()
            .and_then(|name| self.plan.pipeline.stages.get_index_of(name))
            .is_some_and(|at| !self.stages[at].may_run())
    }

    pub fn keep_parts(&mut self, parts: Vec<Outcome>) {
        self.parts.extend(parts.into_iter().map(|part| (part.step.id.clone(), part)));
    }

    pub fn take_part(&mut self, unit: &Unit) -> Option<Outcome> {
        let mut part = self.parts.remove(&unit.id)?;
        part.step.optional = unit.optional;
        Some(part)
    }

    /// The part of a step that never ran shares its fate.
    pub fn like(&self, whole: TaskId, part: &Unit) -> Outcome {
        let mut outcome = part.blank();
        if let Some(whole) = self.outcomes[whole.0].as_ref().map(|whole| &whole.step) {
            let step = &mut outcome.step;
            (step.status, step.skip_kind, step.quiet) = (whole.status, whole.skip_kind, whole.quiet);
            (step.reason, step.fix) = (whole.reason.clone(), whole.fix.clone());
        }
        outcome
    }

    pub fn skip_stage(&mut self, stage: usize, why: String) {
        if self.stages[stage].may_run() {
            self.stages[stage] = Gate::Skip(SkipKind::Upstream, why);
        }
    }

    /// Whether a stage is unverified as a whole, apart from any of its steps.
    pub fn stage_blocks(&self, stage: usize) -> bool {
        let spec = &self.plan.pipeline.stages[stage];
        if spec.required.is_none() || Condition::is_off(&spec.required) {
            return matches!(self.stages[stage], Gate::Unverified(_));
        }
        let members = self.plan.dag.members(self.plan.dag.stages[stage].1);
        let steps: Vec<_> = self.of(members).into_iter().map(|outcome| &outcome.step).collect();
        let id = self.plan.pipeline.stages.get_index(stage).map(|(id, _)| id);
        verdict::summarise(self.plan, &self.stages, &steps)
            .iter()
            .any(|result| Some(&result.id) == id && result.status == Status::Unverified)
    }

    pub fn why_blocked(&self, by: TaskId) -> String {
        match (&self.outcomes[by.0], self.plan.dag.graph[NodeIndex::new(by.0)]) {
            (Some(outcome), _) if outcome.step.status == Status::Failed => {
                format!("{} failed", outcome.step.id)
            }
            (Some(outcome), _) if outcome.step.status == Status::Unverified => {
                format!("{} could not be checked", outcome.step.id)
            }
            (Some(outcome), _) => outcome.step.reason.clone().unwrap_or_default(),
            (None, Node::Start(stage) | Node::End(stage)) => match &self.stages[stage] {
                Gate::Skip(SkipKind::Upstream, why) => why.clone(),
                _ => format!(
                    "the stage {} did not pass",
                    self.plan.pipeline.stages.get_index(stage).map_or("", |(id, _)| id)
                ),
            },
            (None, _) => "a step that it needs did not pass".to_owned(),
        }
    }

    /// Sums up a `for_each` step.
    pub fn gather(&self, task: TaskId, mut outcome: Outcome) -> Outcome {
        let each: Vec<(&Outcome, &Value)> = self.instances[&task]
            .iter()
            .filter_map(|(id, item)| Some((self.outcomes[id.0].as_ref()?, item)))
            .collect();
        let step = &mut outcome.step;
        step.instances = each.len();
        step.output = each
            .iter()
            .map(|(instance, item)| json!({ "item": item, "output": instance.step.output }))
            .collect();
        step.output_cut = each.iter().any(|(instance, _)| instance.step.output_cut);
        // One that a halt kept from running leaves the step unfinished, whatever the others found.
        let weight = |instance: &&Outcome| (instance.blocks(), instance.step.status, instance.step.skip_kind);
        match each.iter().map(|(instance, _)| *instance).rev().max_by_key(weight) {
            Some(worst) => {
                (step.status, step.skip_kind, step.reason) =
                    (worst.step.status, worst.step.skip_kind, worst.step.reason.clone())
            }
            None => step.status = Status::Passed,
        }
        outcome
    }

    /// The outcomes of some units, each followed by its instances.
    fn of(&self, units: impl IntoIterator<Item = usize>) -> Vec<&Outcome> {
        self.tasks_of(units)
            .into_iter()
            .flat_map(|task| self.outcomes[task].iter().chain(self.adopted.get(&task).into_iter().flatten()))
            .collect()
    }

    fn tasks_of(&self, units: impl IntoIterator<Item = usize>) -> Vec<usize> {
        let instances =
            |unit: usize| self.instances.get(&TaskId(unit)).into_iter().flatten().map(|(id, _)| id.0);
        let is_shown = |unit: &usize| {
            !self.plan.units[*unit].absent
                || self.outcomes[*unit].as_ref().is_some_and(|outcome| outcome.step.status != Status::Skipped)
        };
        units
            .into_iter()
            .filter(is_shown)
            .flat_map(|unit| [unit].into_iter().chain(instances(unit)))
            .collect()
    }

    /// Adds the results of what comes before a task in the graph, and no others, so that timing cannot show.
    pub fn before(&self, task: TaskId, reads: Option<&Reads>, context: &Context) -> Context {
        let (plan, node) = (self.plan, NodeIndex::new(task.0));
        let is_unit = |index: &usize| *index < plan.units.len() && *index != task.0;
        let (units, ended): (BTreeSet<usize>, _) = match reads.filter(|reads| !reads.all_results) {
            Some(reads) => {
                let named = reads.steps.iter().filter_map(|name| {
                    plan.dag.step(name).or_else(|| plan.dag.step(crate::pipeline::step_name(name)))
                });
                (named.flat_map(|node| plan.dag.members(node)).collect(), Default::default())
            }
            None => {
                let earlier = plan.dag.reach(&[node], Incoming, |_| true);
                (earlier.iter().map(|node| node.index()).filter(is_unit).collect(), earlier)
            }
        };
        let outcomes = self.of(units);
        let steps: Vec<_> = outcomes.iter().map(|outcome| &outcome.step).collect();
        let mut stages =
            if ended.is_empty() { Vec::new() } else { verdict::summarise(plan, &self.stages, &steps) };
        stages.retain(|stage| plan.dag.target(&stage.id).is_some_and(|end| ended.contains(&end)));
        let findings = outcomes.iter().flat_map(|outcome| &outcome.findings).collect();
        Results {
            steps,
            findings,
            stages: &stages,
            metrics: &verdict::combine(&plan.pipeline, &outcomes).0,
            deciding: true,
        }
        .enter(context)
    }

    pub fn close(mut self, interrupted: Option<u8>) -> Finished {
        let outcomes = self
            .tasks_of(0..self.plan.units.len())
            .into_iter()
            .flat_map(|task| {
                self.outcomes[task].take().into_iter().chain(self.adopted.remove(&task).unwrap_or_default())
            })
            .collect();
        Finished { outcomes, stages: self.stages, interrupted }
    }
}
