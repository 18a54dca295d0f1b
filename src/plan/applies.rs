//! Whether each stage and step applies, as far as that can be told before anything runs.

use petgraph::Direction::Incoming;
use petgraph::graph::NodeIndex;

use super::model::Gate;
use super::{Plan, Reads, Unit};
use crate::expr::inspect::{Form, inspect};
use crate::expr::{self, Context};
use crate::pipeline::Condition;
use crate::pipeline::dag::Node;
use crate::record::{Outcome, SkipKind};

impl Gate {
    pub fn may_run(&self) -> bool {
        matches!(self, Self::Open | Self::Later)
    }

    pub fn left_out(flag: &str) -> Self {
        Self::Skip(SkipKind::Disabled, format!("left out by {flag}"))
    }

    pub fn is_left_out(&self) -> bool {
        ["--only", "--skip", "--shard"].iter().any(|flag| *self == Self::left_out(flag))
    }

    /// What `required` makes of not applying.
    pub fn unless_required(self, required: &Option<Condition>, context: &Context) -> Self {
        match (&self, Condition::holds(required, false, context)) {
            (Self::Skip(SkipKind::NotApplicable | SkipKind::Disabled, why), Ok(true)) => {
                Self::Unverified(format!("it is required and did not run: {why}"))
            }
            (Self::Skip(SkipKind::NotApplicable | SkipKind::Disabled, _), Err(mistake)) => {
                Self::Unverified(format!("`required` cannot be evaluated: {mistake}"))
            }
            _ => self,
        }
    }
}

impl Unit {
    /// The result of a step that a gate keeps from running.
    pub fn stopped_by(&self, gate: &Gate) -> Option<Outcome> {
        let required = if self.left_out || self.part_of.is_some() { &None } else { &self.step.required };
        match gate.clone().unless_required(required, &self.context) {
            Gate::Open | Gate::Later => None,
            Gate::Skip(kind, why) => {
                let mut outcome = self.blank().skip(kind, why);
                let unexplained = self.step.skip_reason.is_none()
                    && (self.step.project.is_some() || self.tool.is_some() || !self.step.replaces.is_empty());
                outcome.step.quiet = self.absent || kind == SkipKind::NotApplicable && unexplained;
                Some(outcome)
            }
            Gate::Unverified(why) => {
                let mut outcome = self.blank().unverified(why);
                // `warn` is for tools that are missing, not for a pipeline that cannot decide.
                outcome.step.optional = false;
                Some(outcome)
            }
        }
    }
}

pub fn judge_when(when: &Option<Condition>, skip_reason: &Option<String>, context: &Context) -> Gate {
    let (kind, usual) =
        match (Condition::holds(when, true, context), when.as_ref().and_then(Condition::source)) {
            (Ok(true), _) => return Gate::Open,
            (Err(mistake), _) => return Gate::Unverified(format!("`when` cannot be evaluated: {mistake}")),
            (Ok(false), None) => return Gate::Skip(SkipKind::Disabled, "it is turned off".to_owned()),
            (Ok(false), Some(source)) => (
                SkipKind::NotApplicable,
                format!("`{}` does not hold", source.split_whitespace().collect::<Vec<_>>().join(" ")),
            ),
        };
    let explained =
        skip_reason.as_ref().and_then(|text| expr::text(text, context).ok()).filter(|text| !text.is_empty());
    Gate::Skip(kind, explained.unwrap_or(usual))
}

/// A condition waits if it reads results, or files that an earlier step may write.
fn waits(plan: &Plan, node: NodeIndex, when: &Option<Condition>) -> bool {
    let reads = Reads::of_condition(when);
    let follows = |node: NodeIndex| plan.dag.graph.neighbors_directed(node, Incoming).next().is_some();
    let has_earlier = || {
        plan.dag
            .graph
            .neighbors_directed(node, Incoming)
            .any(|earlier| !matches!(plan.dag.graph[earlier], Node::Start(_)) || follows(earlier))
    };
    reads.waits_for_steps()
        || ["item", "index", "files", "whole", "related", "nested"].iter().any(|name| reads.has(name))
        || reads.repository() && has_earlier()
}

pub(super) fn decide(plan: &mut Plan) {
    let pipeline = plan.pipeline.clone();
    let stages = pipeline.stages.values().zip(&plan.dag.stages).map(|(stage, (start, _))| {
        match waits(plan, *start, &stage.when) {
            true => Gate::Later,
            false => judge_when(&stage.when, &stage.skip_reason, &plan.context),
        }
    });
    plan.stages = stages.collect();
    judge(plan, false);
    replace(plan);
}

/// Judges the steps whose conditions ask how their project is tested, which depends on the others.
pub(super) fn decide_rest(plan: &mut Plan) {
    judge(plan, true);
}

fn asks_about_tests(when: &Option<Condition>) -> bool {
    let Some(source) = when.as_ref().and_then(Condition::source) else { return false };
    inspect(source, Form::Expression).references.iter().any(|reference| match &reference.path[..] {
        [project, fact, ..] => project == "project" && super::testing::FACTS.contains(&fact.as_str()),
        _ => false,
    })
}

fn judge(plan: &mut Plan, is_late: bool) {
    for index in 0..plan.units.len() {
        let unit = &plan.units[index];
        let asks_about_tests = asks_about_tests(&unit.step.when);
        if asks_about_tests != is_late {
            continue;
        }
        let of_stage = unit
            .stage
            .as_ref()
            .and_then(|name| plan.pipeline.stages.get_index_of(name))
            .map(|at| &plan.stages[at]);
        let fault = unit.project.as_ref().and_then(|project| project.fault.clone());
        let whole = &plan.units[unit.part_of.unwrap_or(index)];
        plan.units[index].gate = match (of_stage, fault) {
            _ if unit.absent || matches!(whole.gate, Gate::Skip(SkipKind::NotApplicable, _)) => {
                whole.gate.clone()
            }
            _ if plan.no_change => Gate::Skip(SkipKind::OutOfScope, "nothing has changed".into()),
            (Some(closed), _) if !closed.may_run() && !unit.is_early => closed.clone(),
            _ if unit.part_of.is_some() || !unit.gate.may_run() => unit.gate.clone(),
            (_, Some(fault)) if !Condition::is_off(&unit.step.when) => Gate::Unverified(fault),
            _ if let Some(context) = super::inside::context_for_when(plan, unit) => {
                judge_when(&unit.step.when, &unit.step.skip_reason, &context)
            }
            _ if waits(plan, NodeIndex::new(index), &unit.step.when) => Gate::Later,
            _ => judge_when(&unit.step.when, &unit.step.skip_reason, &unit.context),
        };
    }
}

fn replace(plan: &mut Plan) {
    let groups = plan.units_by_project();
    let mut replaced = Vec::new();
    for (index, winner) in plan.units.iter().enumerate().filter(|(_, unit)| {
        unit.gate == Gate::Open && !unit.step.replaces.is_empty() && unit.part_of.is_none()
    }) {
        let rivals = winner.project.as_ref().map_or_else(
            || (0..plan.units.len()).collect(),
            |project| groups[&(project.kind.as_str(), project.dir.as_str())].clone(),
        );
        let is_named =
            |unit: &Unit| {
                winner.step.replaces.iter().any(|name| {
                    *name == unit.name || unit.project.is_some() && Some(name) == unit.stage.as_ref()
                })
            };
        let losers = rivals.into_iter().filter(|other| {
            let rival = &plan.units[*other];
            // What the repository declares gives way only to a step of the team's own.
            let stays = rival.in_job.is_some() || rival.check.is_some() && winner.tool.is_some();
            *other != index && rival.gate.may_run() && is_named(rival) && !stays
        });
        replaced.extend(losers.map(|loser| (loser, winner.id.clone())));
    }
    for (loser, winner) in replaced {
        plan.units[loser].gate = Gate::Skip(SkipKind::NotApplicable, format!("`{winner}` runs in its place"));
    }
}
