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

struct Splitter<'a> {
    plan: &'a Plan,
    count: usize,
    order: Vec<NodeIndex>,
    /// For each node, whether it follows a step that runs and that may pass something on to it.
    is_bound: Vec<bool>,
}

impl<'a> Splitter<'a> {
    fn new(plan: &'a Plan, count: usize) -> Self {
        let graph = &plan.dag.graph;
        let order = petgraph::algo::toposort(graph, None).unwrap_or_default();
        let mut splitter =
            Self { plan, count, order: order.clone(), is_bound: vec![false; graph.node_count()] };
        for node in order {
            let earlier = splitter.bound_to(node);
            splitter.is_bound[node.index()] =
                earlier.iter().any(|at| splitter.is_bound[*at] || splitter.runs(*at));
        }
        splitter
    }

    fn runs(&self, index: usize) -> bool {
        self.plan.units.get(index).is_some_and(|unit| unit.gate.may_run())
    }

    /// The order of stages passes nothing on. A step's own `after` may, as with a file that it reads.
    fn bound_to(&self, node: NodeIndex) -> Vec<usize> {
        let graph = &self.plan.dag.graph;
        let is_stage = matches!(graph[node], Node::Start(_));
        let edges =
            graph.edges_directed(node, Incoming).filter(|edge| !is_stage || *edge.weight() == Edge::Needs);
        edges.map(|edge| edge.source().index()).collect()
    }

    fn is_everywhere(&self, index: usize) -> bool {
        if self.count < 2 || !self.runs(index) {
            return false;
        }
        let index = self.plan.units[index].part_of.unwrap_or(index);
        let suite = &self.plan.units[index];
        let can_split = suite.tool.as_ref().is_some_and(|tool| tool.selects) && suite.placement.is_none();
        can_split && self.runs(index) && !self.is_bound[index] && !suite.reads.all_results
    }

    fn needs_all_results(&self, node: NodeIndex) -> bool {
        let (plan, all) = (self.plan, "*".to_owned());
        match plan.dag.graph[node] {
            Node::Step(at) => {
                self.runs(at)
                    && (plan.units[at].reads.all_results || plan.units[at].step.after.contains(&all))
            }
            Node::Start(stage) => {
                plan.stages[stage] == Gate::Later || plan.pipeline.stages[stage].after.contains(&all)
            }
            Node::End(_) | Node::Join => false,
        }
    }

    /// The sets of steps that must share a machine, the largest first. A step that would join all of them waits for the merge.
    fn groups(&self) -> Vec<Vec<usize>> {
        let (nodes, units) = (self.order.len(), 0..self.plan.units.len());
        let starts_group =
            |index: &usize| self.runs(*index) && !self.is_bound[*index] && !self.is_everywhere(*index);
        let mut groups_left = units.clone().filter(starts_group).count();
        let (mut groups, mut waits) = (UnionFind::new(nodes), vec![false; nodes]);
        // For each node, the nearest steps before it that run in a shard.
        let mut sources: Vec<BTreeSet<usize>> = vec![BTreeSet::new(); nodes];
        for node in &self.order {
            let (at, bound_to) = (node.index(), self.bound_to(*node));
            let earlier: BTreeSet<usize> = bound_to
                .iter()
                .flat_map(|earlier| &sources[*earlier])
                .map(|source| groups.find(*source))
                .collect();
            let joins_all = self.runs(at) && earlier.len() > 1 && earlier.len() == groups_left;
            let follows_waiting = bound_to.iter().any(|earlier| waits[*earlier]);
            waits[at] =
                joins_all || follows_waiting || self.is_everywhere(at) || self.needs_all_results(*node);
            if waits[at] || !self.runs(at) {
                sources[at] = earlier;
                continue;
            }
            groups_left -= earlier.len().saturating_sub(1);
            for source in earlier {
                groups.union(at, source);
            }
            sources[at] = BTreeSet::from([at]);
        }

        let mut members: BTreeMap<usize, Vec<usize>> = BTreeMap::new();
        for index in units.filter(|index| self.runs(*index) && !waits[*index]) {
            members.entry(groups.find(index)).or_default().push(index);
        }
        let mut members: Vec<Vec<usize>> = members.into_values().collect();
        members.sort_by_key(|group| (Reverse(group.len()), group[0]));
        members
    }
}

fn split(plan: &Plan, count: usize) -> Vec<Place> {
    let splitter = Splitter::new(plan, count);
    let mut places = Vec::new();
    for index in 0..plan.units.len() {
        places.push(if splitter.is_everywhere(index) { Place::Everywhere } else { Place::Nowhere });
    }
    let groups = splitter.groups();
    let mut loads = vec![0; count.min(groups.len())];
    for group in groups {
        let lightest = (0..loads.len()).min_by_key(|shard| loads[*shard]).unwrap_or(0);
        loads[lightest] += group.len();
        for index in group {
            places[index] = Place::Shard(lightest);
        }
    }
    places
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
