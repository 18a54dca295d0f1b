//! `--shard K/N`: a split of the DAG that every machine works out alike, from the plan alone.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use petgraph::Direction::Incoming;
use petgraph::graph::NodeIndex;
use petgraph::unionfind::UnionFind;
use petgraph::visit::EdgeRef;

use super::{Gate, Plan};
use crate::pipeline::dag::{Edge, Node};

#[derive(Clone, Copy, PartialEq)]
enum Place {
    /// It does not run, or it waits for the merge.
    Nowhere,
    /// Counted from 0.
    Shard(usize),
    /// A suite, of which each shard runs a part, or the coverage that it measures.
    Everywhere,
}

fn split(plan: &Plan, count: usize) -> Vec<Place> {
    let graph = &plan.dag.graph;
    let runs = |index: usize| plan.units.get(index).is_some_and(|unit| unit.gate.may_run());
    let order = petgraph::algo::toposort(graph, None).unwrap_or_default();
    // The order of stages passes nothing on. A step's own `after` may, as with a file that it reads.
    let binding = |node: NodeIndex| {
        graph
            .edges_directed(node, Incoming)
            .filter(move |edge| *edge.weight() == Edge::Needs || !matches!(graph[node], Node::Start(_)))
            .map(|edge| edge.source())
    };
    let mut is_bound = vec![false; graph.node_count()];
    order.iter().for_each(|node| {
        is_bound[node.index()] =
            binding(*node).any(|earlier| is_bound[earlier.index()] || runs(earlier.index()))
    });
    let is_everywhere = |index: usize| {
        let Some(unit) = plan.units.get(index).filter(|_| runs(index)) else { return false };
        let index = unit.part_of.unwrap_or(index);
        let suite = &plan.units[index];
        let can_split = suite.tool.as_ref().is_some_and(|tool| tool.selects) && suite.placement.is_none();
        count > 1 && can_split && runs(index) && !is_bound[index] && !suite.reads.all_results
    };
    let mut groups_left = (0..plan.units.len())
        .filter(|index| runs(*index) && !is_bound[*index] && !is_everywhere(*index))
        .count();

    let (mut groups, mut waits) = (UnionFind::new(graph.node_count()), vec![false; graph.node_count()]);
    let mut sources: Vec<BTreeSet<usize>> = vec![BTreeSet::new(); graph.node_count()];
    for node in order {
        let at = node.index();
        let earlier: BTreeSet<usize> = binding(node)
            .flat_map(|earlier| &sources[earlier.index()])
            .map(|source| groups.find(*source))
            .collect();
        let sees_all = match graph[node] {
            Node::Step(_) => {
                plan.units[at].reads.all_results || plan.units[at].step.after.contains(&"*".to_owned())
            }
            Node::Start(stage) => {
                plan.stages[stage] == Gate::Later
                    || plan.pipeline.stages[stage].after.contains(&"*".to_owned())
            }
            _ => false,
        };
        let is_live = runs(at) || at >= plan.units.len();
        waits[at] = is_everywhere(at)
            || binding(node).any(|earlier| waits[earlier.index()])
            || is_live && sees_all
            || runs(at) && earlier.len() > 1 && earlier.len() == groups_left;
        sources[at] = if runs(at) && !waits[at] {
            groups_left -= earlier.len().saturating_sub(1);
            earlier.into_iter().for_each(|source| _ = groups.union(at, source));
            BTreeSet::from([at])
        } else {
            earlier
        };
    }
    let mut members: BTreeMap<usize, Vec<usize>> = BTreeMap::new();
    (0..plan.units.len())
        .filter(|index| runs(*index) && !waits[*index])
        .for_each(|index| members.entry(groups.find(index)).or_default().push(index));
    let mut members: Vec<Vec<usize>> = members.into_values().collect();
    members.sort_by_key(|group| (Reverse(group.len()), group[0]));
    let place = |index| if is_everywhere(index) { Place::Everywhere } else { Place::Nowhere };
    let mut shards: Vec<Place> = (0..plan.units.len()).map(place).collect();
    let mut loads = vec![0; count.min(members.len())];
    for group in members {
        let lightest = (0..loads.len()).min_by_key(|shard| loads[*shard]).unwrap_or(0);
        loads[lightest] += group.len();
        group.into_iter().for_each(|index| shards[index] = Place::Shard(lightest));
    }
    shards
}

pub(super) fn leave_out(plan: &mut Plan) {
    let Some((number, count)) = plan.request.shard else { return };
    for (place, unit) in split(plan, count).into_iter().zip(&mut plan.units) {
        unit.is_split = place == Place::Everywhere;
        if unit.gate.may_run() && !unit.is_split && place != Place::Shard(number - 1) {
            (unit.gate, unit.left_out) = (Gate::left_out("--shard"), true);
        }
    }
    // Whether a stage applies, or had to, is for the merge to say.
    plan.stages
        .iter_mut()
        .filter(|gate| **gate == Gate::Later)
        .for_each(|gate| *gate = Gate::left_out("--shard"));
}
