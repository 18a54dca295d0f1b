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
    /// For a job's step: the job, as `JOB` or `JOB[a, x]`. A job's members come in the order of its steps.
    pub job: Option<&'a str>,
}

#[derive(Debug)]
pub struct Dag {
    pub graph: DiGraph<Node, Edge>,
    /// What a name or id in `needs` stands for. A stage wins over a step of its name.
    targets: HashMap<String, NodeIndex>,
    /// What it stands for in `steps.NAME`.
    steps: HashMap<String, NodeIndex>,
    /// What a job's name, or the id of one entry of its matrix, stands for.
    jobs: HashMap<String, NodeIndex>,
    /// For each member that is a job's step, the step before it.
    previous_in_job: HashMap<usize, Option<usize>>,
    /// The start and end of each stage.
    pub stages: Vec<(NodeIndex, NodeIndex)>,
}

/// A node that ends when all of these have.
fn join(graph: &mut DiGraph<Node, Edge>, nodes: &[NodeIndex]) -> NodeIndex {
    if let [only] = nodes {
        return *only;
    }
    let all = graph.add_node(Node::Join);
    for node in nodes {
        graph.add_edge(*node, all, Edge::Needs);
    }
    all
}

impl Dag {
    /// Names that stand for nothing are passed over: they are steps without instances.
    pub fn build(pipeline: &Pipeline, members: &[Member]) -> Self {
        let mut graph = DiGraph::new();
        let mut steps: HashMap<String, NodeIndex> = HashMap::new();
        let mut instances: indexmap::IndexMap<&str, Vec<NodeIndex>> = Default::default();
        let mut job_steps: indexmap::IndexMap<&str, Vec<NodeIndex>> = Default::default();
        let mut previous_in_job = HashMap::new();
        for (index, member) in members.iter().enumerate() {
            let node = graph.add_node(Node::Step(index));
            steps.insert(member.id.clone(), node);
            match (member.part_of, member.job) {
                (Some(_), _) => {}
                (None, None) => instances.entry(member.name).or_default().push(node),
                (None, Some(job)) => {
                    let earlier = job_steps.entry(job).or_default();
                    previous_in_job.insert(index, earlier.last().map(|step| step.index()));
                    if let Some(previous) = earlier.last() {
                        graph.add_edge(*previous, node, Edge::After);
                    }
                    earlier.push(node);
                    if job != member.name {
                        job_steps.entry(member.name).or_default().push(node);
                    }
                }
            }
        }
        // `node-test[web]` stands for `node-test[web]:xo` and `node-test[web]:ava`.
        let mut calls: indexmap::IndexMap<&str, Vec<NodeIndex>> = Default::default();
        for (index, member) in members.iter().enumerate().filter(|(_, member)| member.part_of.is_none()) {
            if let Some(end) = member.id.rfind("]:").filter(|_| member.job.is_none()) {
                let group = &member.id[..=end];
                calls
                    .entry(group)
                    .or_insert_with(|| steps.get(group).copied().into_iter().collect())
                    .push(NodeIndex::new(index));
            }
        }
        for (name, nodes) in calls.into_iter().chain(instances) {
            steps.extend(steps.get(name).map(|root| (format!("{name}[.]"), *root)));
            steps.insert(name.to_owned(), join(&mut graph, &nodes));
        }
        let mut jobs = HashMap::new();
        for (name, nodes) in job_steps {
            let all = join(&mut graph, &nodes);
            jobs.insert(name.to_owned(), all);
            steps.entry(name.to_owned()).or_insert(all);
        }
        let stages: Vec<_> = (0..pipeline.stages.len())
            .map(|at| (graph.add_node(Node::Start(at)), graph.add_node(Node::End(at))))
            .collect();
        let mut targets = steps.clone();
        targets.extend(pipeline.stages.keys().cloned().zip(stages.iter().map(|(_, end)| *end)));
        let mut dag = Self { graph, targets, steps, jobs, previous_in_job, stages };

        let mut last = Vec::new();
        for (stage, (start, end)) in pipeline.stages.values().zip(dag.stages.clone()) {
            dag.graph.add_edge(start, end, Edge::Needs);
            dag.connect(start, &stage.needs, &stage.after, Self::target, &mut last);
        }
        for (index, member) in members.iter().enumerate() {
            let node = NodeIndex::new(index);
            if let Some(stage) = member.stage.and_then(|name| pipeline.stages.get_index_of(name)) {
                if !member.is_early {
                    dag.graph.add_edge(dag.stages[stage].0, node, Edge::Needs);
                }
                dag.graph.add_edge(node, dag.stages[stage].1, Edge::Needs);
            }
            let step = member.step;
            match (member.part_of, member.job.and_then(|_| pipeline.jobs.get(member.name))) {
                (Some(whole), _) => _ = dag.graph.add_edge(NodeIndex::new(whole), node, Edge::After),
                (None, None) => dag.connect(node, &step.needs, &step.after, Self::target, &mut last),
                (None, Some(job)) => {
                    dag.connect(node, &job.needs, &job.after, Self::target_of_job, &mut last);
                    dag.connect(node, &job.receives, &[], Self::target_of_job, &mut last);
                    dag.connect(node, &step.needs, &step.after, Self::target_of_job, &mut last);
                }
            }
        }
        dag.put_last(&last, members.len());
        dag
    }

    /// All that come after "*" stand side by side, after every step and stage that follows none of them.
    fn put_last(&mut self, last: &[NodeIndex], members: usize) {
        if last.is_empty() {
            return;
        }
        let following = self.reach(last, Outgoing, |_| true);
        let join = self.graph.add_node(Node::Join);
        let stage_ends = self.stages.iter().map(|(_, end)| *end);
        for earlier in (0..members).map(NodeIndex::new).chain(stage_ends) {
            if !following.contains(&earlier) {
                self.graph.add_edge(earlier, join, Edge::After);
            }
        }
        for node in last {
            self.graph.add_edge(join, *node, Edge::After);
        }
    }

    fn connect(
        &mut self,
        node: NodeIndex,
        needs: &[String],
        after: &[String],
        find: fn(&Self, &str) -> Option<NodeIndex>,
        last: &mut Vec<NodeIndex>,
    ) {
        for (names, edge) in [(needs, Edge::Needs), (after, Edge::After)] {
            for name in names {
                if let Some(from) = find(self, name) {
                    self.graph.add_edge(from, node, edge);
                }
            }
        }
        if after.iter().any(|name| name == "*") {
            last.push(node);
        }
    }

    /// In a job's `needs`, another job wins over a step or stage of its name.
    fn target_of_job(&self, name: &str) -> Option<NodeIndex> {
        self.job(name).or_else(|| self.target(name))
    }

    /// All the steps of a job, or of one entry of its matrix.
    pub fn job(&self, name: &str) -> Option<NodeIndex> {
        self.jobs.get(name).copied()
    }

    /// The steps that a member follows: for a job's step those of its job, and otherwise all.
    pub fn steps_before(&self, member: usize) -> Vec<usize> {
        if let Some(previous) = self.previous_in_job.get(&member) {
            return std::iter::successors(*previous, |step| self.previous_in_job[step]).collect();
        }
        let mut steps = Vec::new();
        for node in self.reach(&[NodeIndex::new(member)], Incoming, |_| true) {
            match self.graph[node] {
                Node::Step(index) if index != member => steps.push(index),
                _ => {}
            }
        }
        steps
    }

    pub fn is_in_job(&self, member: usize) -> bool {
        self.previous_in_job.contains_key(&member)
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

    /// Whether one unit needs another, directly or not.
    pub fn depends_on(&self, unit: usize, other: usize) -> bool {
        self.reach(&[NodeIndex::new(unit)], Incoming, |edge| edge == Edge::Needs)
            .contains(&NodeIndex::new(other))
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
