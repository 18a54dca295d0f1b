//! Steps that run `inside` a job: in its sandbox, after its steps, with its servers and variables.

use std::sync::Arc;

use petgraph::Direction::Outgoing;
use petgraph::graph::NodeIndex;

use super::jobs::ReadJob;
use super::{Gate, Plan, Reads, Unit};
use crate::pipeline::Step;
use crate::pipeline::dag::Edge;
use crate::record::SkipKind;

/// What a step is to the job that it runs inside.
#[derive(Clone, Debug)]
pub struct Guest {
    /// The variables that it sets itself, which win over those from the job's steps.
    pub own_env: Vec<String>,
}

/// Gives a step the job's variables beneath its own.
pub(super) fn enter(unit: &mut Unit, job: &ReadJob) {
    let mut env = job.job.env.clone();
    env.extend(unit.step.env.clone());
    unit.guest = Some(Guest { own_env: unit.step.env.keys().cloned().collect() });
    unit.step = Arc::new(Step { env, ..(*unit.step).clone() });
    unit.reads = Arc::new(Reads::of(&unit.step.sites()));
    // The variables of CI's job may read its matrix.
    if unit.step.matrix.is_empty() {
        unit.context = job.context.clone();
    }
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
