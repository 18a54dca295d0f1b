//! Puts causes above what follows from them.

use std::collections::HashMap;

use petgraph::Direction::Incoming;
use petgraph::graph::NodeIndex;

use crate::plan::Plan;
use crate::record::{Status, StepResult};

/// The steps in their order, except that none stands above one that it waited for and that did not pass.
pub(super) fn causes_first<'a>(plan: &Plan, steps: &'a [StepResult]) -> Vec<&'a StepResult> {
    let mut ordered: Vec<&StepResult> = steps.iter().collect();
    let troubled: std::collections::HashSet<&str> =
        steps.iter().filter(|step| step.status > Status::Passed).map(|step| step.id.as_str()).collect();
    if troubled.len() < 2 {
        return ordered;
    }
    let graph = &plan.dag.graph;
    let is_troubled =
        |node: NodeIndex| plan.units.get(node.index()).is_some_and(|unit| troubled.contains(&*unit.id));
    // For each node, the most such steps on any way to it.
    let mut above = vec![0; graph.node_count()];
    for node in petgraph::algo::toposort(graph, None).unwrap_or_default() {
        let through = |earlier: NodeIndex| above[earlier.index()] + usize::from(is_troubled(earlier));
        above[node.index()] = graph.neighbors_directed(node, Incoming).map(through).max().unwrap_or(0);
    }
    let by_id: HashMap<&str, usize> = plan.units.iter().map(|unit| unit.id.as_str()).zip(above).collect();
    // An instance stays with its step, which stands before it.
    let mut last = 0;
    let mut depths: HashMap<&str, usize> = HashMap::new();
    for step in steps {
        last = by_id.get(step.id.as_str()).copied().unwrap_or(last);
        depths.insert(&step.id, last);
    }
    ordered.sort_by_key(|step| depths[step.id.as_str()]);
    ordered
}
