//! The order of steps and stages, as a graph.
//!
//! A stage has a node for its start and one for its end, and a step with several instances has one
//! that joins them, so the number of edges grows with the number of steps and not with its square.

use std::collections::{HashMap, HashSet};

use petgraph::Direction::{self, Incoming, Outgoing};
use petgraph::graph::{DiGraph, NodeIndex};
use petgraph::visit::EdgeRef;

use super::{Pipeline, Step};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Node {
    /// An index into the members. Member `n` is node `n`.
    Step(usize),
    /// An index into the pipeline's stages.
    Start(usize),
    End(usize),
    Join,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Edge {
    /// Order, and a failure is passed on.
    Needs,
    After,
}

/// A step as it takes part in the graph.
pub struct Member<'a> {
    pub id: String,
    pub name: &'a str,
    pub step: &'a Step,
    pub stage: Option<&'a str>,
    /// For the results that a step gives to another stage: that step.
    pub part_of: Option<usize>,
    /// It counts for its stage, and does not wait for that to start.
    pub is_early: bool,
}

#[derive(Debug)]
pub struct Dag {
    pub graph: DiGraph<Node, Edge>,
    /// What a name or id in `needs` stands for. A stage wins over a step of its name.
    targets: HashMap<String, NodeIndex>,
    /// What it stands for in `steps.NAME`.
    steps: HashMap<String, NodeIndex>,
    /// The start and end of each stage.
    pub stages: Vec<(NodeIndex, NodeIndex)>,
}

impl Dag {
    /// Names that stand for nothing are passed over: they are steps without instances.
    pub fn build(pipeline: &Pipeline, members: &[Member]) -> Self {
        let mut graph = DiGraph::new();
        let mut steps: HashMap<String, NodeIndex> = HashMap::new();
        let mut instances: indexmap::IndexMap<&str, Vec<NodeIndex>> = Default::default();
        for (index, member) in members.iter().enumerate() {
            let node = graph.add_node(Node::Step(index));
            steps.insert(member.id.clone(), node);
            if member.part_of.is_none() {
                instances.entry(member.name).or_default().push(node);
            }
        }
        // `node-test[web]` stands for `node-test[web]:xo` and `node-test[web]:ava`.
        let mut calls: indexmap::IndexMap<&str, Vec<NodeIndex>> = Default::default();
        for (index, member) in members.iter().enumerate().filter(|(_, member)| member.part_of.is_none()) {
            if let Some(end) = member.id.rfind("]:") {
                let group = &member.id[..=end];
                calls
                    .entry(group)
                    .or_insert_with(|| steps.get(group).copied().into_iter().collect())
                    .push(NodeIndex::new(index));
            }
        }
        for (name, nodes) in calls.into_iter().chain(instances) {
            steps.extend(steps.get(name).map(|root| (format!("{name}[.]"), *root)));
            let all = if let [only] = nodes[..] { only } else { graph.add_node(Node::Join) };
            nodes
                .iter()
                .filter(|node| **node != all)
                .for_each(|node| _ = graph.add_edge(*node, all, Edge::Needs));
            steps.insert(name.to_owned(), all);
        }
        let stages: Vec<_> = (0..pipeline.stages.len())
            .map(|at| (graph.add_node(Node::Start(at)), graph.add_node(Node::End(at))))
            .collect();
        let mut targets = steps.clone();
        targets.extend(pipeline.stages.keys().cloned().zip(stages.iter().map(|(_, end)| *end)));
        let mut dag = Self { graph, targets, steps, stages };

        let mut last = Vec::new();
        for (stage, (start, end)) in pipeline.stages.values().zip(dag.stages.clone()) {
            dag.graph.add_edge(start, end, Edge::Needs);
            dag.connect(start, &stage.needs, &stage.after, &mut last);
        }
        for (index, member) in members.iter().enumerate() {
            let node = NodeIndex::new(index);
            if let Some(stage) = member.stage.and_then(|name| pipeline.stages.get_index_of(name)) {
                if !member.is_early {
                    dag.graph.add_edge(dag.stages[stage].0, node, Edge::Needs);
                }
                dag.graph.add_edge(node, dag.stages[stage].1, Edge::Needs);
            }
            match member.part_of {
                Some(whole) => _ = dag.graph.add_edge(NodeIndex::new(whole), node, Edge::After),
                None => dag.connect(node, &member.step.needs, &member.step.after, &mut last),
            }
        }
        // All that come after "*" stand side by side, after every stage that follows none of them.
        let following = dag.reach(&last, Outgoing, |_| true);
        let earlier: Vec<NodeIndex> =
            dag.stages.iter().map(|(_, end)| *end).filter(|end| !following.contains(end)).collect();
        if !last.is_empty() {
            let join = dag.graph.add_node(Node::Join);
            earlier.into_iter().for_each(|end| _ = dag.graph.add_edge(end, join, Edge::After));
            last.into_iter().for_each(|node| _ = dag.graph.add_edge(join, node, Edge::After));
        }
        dag
    }

    fn connect(&mut self, node: NodeIndex, needs: &[String], after: &[String], last: &mut Vec<NodeIndex>) {
        for (names, edge) in [(needs, Edge::Needs), (after, Edge::After)] {
            for from in names.iter().filter_map(|name| self.targets.get(name)) {
                self.graph.add_edge(*from, node, edge);
            }
        }
        if after.iter().any(|name| name == "*") {
            last.push(node);
        }
    }

    pub fn target(&self, name: &str) -> Option<NodeIndex> {
        self.targets.get(name).copied()
    }

    pub fn step(&self, name: &str) -> Option<NodeIndex> {
        self.steps.get(name).copied()
    }

    /// The one step with this id, where `step` would give all the instances of a name.
    pub fn exactly(&self, id: &str) -> Option<NodeIndex> {
        self.step(&format!("{id}[.]")).or_else(|| self.step(id))
    }

    /// The nodes that can be reached from some, those included.
    pub fn reach(
        &self,
        from: &[NodeIndex],
        direction: Direction,
        follow: impl Fn(Edge) -> bool,
    ) -> HashSet<NodeIndex> {
        let mut seen: HashSet<NodeIndex> = from.iter().copied().collect();
        let mut open = from.to_vec();
        while let Some(node) = open.pop() {
            let edges = self.graph.edges_directed(node, direction).filter(|edge| follow(*edge.weight()));
            open.extend(
                edges
                    .map(|edge| if direction == Incoming { edge.source() } else { edge.target() })
                    .filter(|next| seen.insert(*next)),
            );
        }
        seen
    }

    /// The shortest way along the edges, both ends included.
    fn way(&self, from: NodeIndex, to: NodeIndex) -> Option<Vec<NodeIndex>> {
        let mut next = HashMap::new();
        let mut open = std::collections::VecDeque::from([to]);
        while let Some(node) = open.pop_front() {
            for earlier in self.graph.neighbors_directed(node, Incoming) {
                if earlier == from {
                    let rest = std::iter::successors(Some(node), |node| (*node != to).then(|| next[node]));
                    return Some([from].into_iter().chain(rest).collect());
                }
                if let std::collections::hash_map::Entry::Vacant(unseen) = next.entry(earlier) {
                    unseen.insert(node);
                    open.push_back(earlier);
                }
            }
        }
        None
    }

    pub fn precedes(&self, earlier: NodeIndex, later: NodeIndex) -> bool {
        self.way(earlier, later).is_some()
    }

    /// A ring of nodes, each waiting for the one before it, with its first node again at its end.
    pub fn cycle(&self) -> Option<Vec<NodeIndex>> {
        petgraph::algo::toposort(&self.graph, None).err()?;
        let rings = petgraph::algo::kosaraju_scc(&self.graph);
        let mut candidates =
            rings.iter().filter(|ring| ring.len() > 1 || self.graph.contains_edge(ring[0], ring[0]));
        candidates.find_map(|ring| ring.iter().min().and_then(|first| self.way(*first, *first)))
    }

    /// The members that a node stands for: itself, a step's instances or a stage's steps.
    pub fn members(&self, node: NodeIndex) -> Vec<usize> {
        let member =
            |node: NodeIndex| if let Node::Step(index) = self.graph[node] { Some(index) } else { None };
        member(node).map_or_else(
            || self.graph.neighbors_directed(node, Incoming).filter_map(member).collect(),
            |one| vec![one],
        )
    }
}
