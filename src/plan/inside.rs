//! Steps that run `inside` a job: in its sandbox, after its steps, with its servers and variables.

use std::sync::Arc;

use petgraph::Direction::Outgoing;
use petgraph::graph::NodeIndex;
use serde_json::json;

use super::jobs::{ReadJob, Shape};
use super::{Gate, Plan, Reads, Unit};
use crate::expr::inspect::{Form, inspect};
use crate::expr::{self, Context};
use crate::pipeline::Step;
use crate::pipeline::dag::Edge;
use crate::record::SkipKind;

/// What a step is to the job that it runs inside.
#[derive(Clone, Debug)]
pub struct Guest {
    /// The variables that it sets itself, which win over those from the job's steps.
    pub own_env: Vec<String>,
}

/// The job that a unit runs inside, if that job runs.
pub(super) fn host(unit: &Unit, jobs: &[ReadJob]) -> Option<usize> {
    let name =
        expr::text(unit.step.inside.as_ref()?, &unit.context).ok().filter(|_| unit.part_of.is_none())?;
    jobs.iter().position(|job| job.name == name && job.hosts_steps && job.shape == Shape::Whole)
}

/// Gives a step the job's variables beneath its own.
pub(super) fn enter(unit: &mut Unit, job: &ReadJob) {
    let mut env = job.runner_env.clone();
    env.extend(job.job.env.clone());
    env.extend(unit.step.env.clone());
    unit.guest = Some(Guest { own_env: unit.step.env.keys().cloned().collect() });
    unit.step = Arc::new(Step { env, ..(*unit.step).clone() });
    unit.reads = Arc::new(Reads::of(&unit.step.sites()));
    // The variables of CI's job may read its matrix.
    if let Ok(matrix) = expr::eval("matrix", &job.context)
        && unit.step.matrix.is_empty()
    {
        unit.context = unit.context.with([("matrix", matrix)]);
    }
}

/// The context for a step's `when` that asks only how its job is set up, which is known before anything runs.
pub(super) fn context_for_when(plan: &Plan, unit: &Unit) -> Option<Context> {
    unit.step.inside.as_ref()?;
    let source = unit.step.when.as_ref()?.source()?;
    if Reads::of_condition(&unit.step.when).repository() {
        return None;
    }
    for reference in inspect(source, Form::Expression).references {
        let path: Vec<&str> = reference.path.iter().map(String::as_str).collect();
        if !matches!(
            path[..],
            ["vars" | "inputs", ..] | ["job"] | ["job", "commands" | "installs" | "isolated"]
        ) {
            return None;
        }
    }
    let Some(placement) = unit.placement else { return Some(unit.context.clone()) };
    let group = &plan.groups[placement.group];
    let job = json!({
        "commands": group.commands.join("\n"),
        "installs": group.installs_packages,
        "isolated": group.is_isolated,
    });
    Some(unit.context.with([("job", expr::value_of(&job))]))
}

/// Skips a job that only prepares for other steps, if no check that runs needs it.
pub(super) fn skip_unused(plan: &mut Plan) {
    for group in plan.groups.iter().filter(|group| group.hosts_steps) {
        let members: Vec<NodeIndex> = group.members.iter().copied().map(NodeIndex::new).collect();
        let users = plan.dag.reach(&members, Outgoing, |edge| edge == Edge::Needs);
        let mut users = users.iter().filter_map(|node| plan.units.get(node.index()));
        // A step that gathers for a stage, such as the served spec, shows that the stage is wanted.
        if users.any(|unit| unit.gate.may_run() && (unit.step.is_check() || unit.stage.is_some())) {
            continue;
        }
        for member in &group.members {
            if plan.units[*member].gate.may_run() {
                plan.units[*member].gate = Gate::Skip(SkipKind::NotApplicable, "no step needed it".into());
            }
        }
    }
}
