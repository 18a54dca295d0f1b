//! Decides what may run. It does no I/O and reads no clock: events go in, actions come out.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap, VecDeque};

use petgraph::Direction::{Incoming, Outgoing};
use petgraph::graph::{DiGraph, NodeIndex};
use petgraph::visit::EdgeRef;

use crate::pipeline::dag::Edge;

/// A node of the graph, or an instance that one of them was expanded into.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TaskId(pub usize);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// All before it has ended. Answer with `finish`, `queue` or `expand`.
    Open(TaskId),
    /// It has a job slot and its locks. Answer with `finish` when it ends.
    Start(TaskId),
    /// Its instances have all ended. Answer with `finish`.
    Gather(TaskId),
    /// It should not run. Answer with `finish`, or as for `Open` to run it all the same.
    Skip(TaskId, Cause),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// This task, which it needs, failed or went unverified.
    Needs(TaskId),
    Halted,
}

/// What a task takes while it runs.
#[derive(Clone, Debug, Default)]
pub struct Demand {
    /// Each resource, with how many tasks may hold it at once.
    pub resources: Vec<(String, usize)>,
    pub exclusive: bool,
    /// It only waits for another machine, and takes no job slot.
    pub remote: bool,
    /// Of the tasks that could start, the one with the most goes first.
    pub urgency: u64,
}

/// A task's place in a queue.
type Place = (Reverse<u64>, TaskId);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum State {
    /// For so many earlier tasks.
    Waiting(usize),
    /// An action for it is out.
    Asked,
    Queued,
    Running,
    /// With so many instances still to end.
    Expanded(usize),
    Done,
}

#[derive(Debug)]
struct Task {
    state: State,
    next: Vec<(TaskId, Edge)>,
    parent: Option<TaskId>,
    /// The first task, by number, whose failure keeps this one from running.
    blocked_by: Option<TaskId>,
    demand: Demand,
}

#[derive(Debug, Default)]
struct Resource {
    holders: usize,
    /// Tasks that were taken off the queue until it is free, so that no event scans them all.
    parked: BTreeSet<Place>,
}

#[derive(Debug)]
pub struct Machine {
    tasks: Vec<Task>,
    actions: VecDeque<Action>,
    /// Those that take a slot, and those that take none.
    queues: [BTreeSet<Place>; 2],
    resources: HashMap<String, Resource>,
    jobs: usize,
    running: usize,
    exclusive: bool,
    halted: bool,
}

impl Machine {
    /// Node `n` of the graph, which must have no cycle, is task `n`.
    pub fn new<N>(graph: &DiGraph<N, Edge>, jobs: usize) -> Self {
        let task = |node: NodeIndex| Task {
            state: State::Waiting(graph.edges_directed(node, Incoming).count()),
            next: graph
                .edges_directed(node, Outgoing)
                .map(|edge| (TaskId(edge.target().index()), *edge.weight()))
                .collect(),
            parent: None,
            blocked_by: None,
            demand: Demand::default(),
        };
        let tasks = graph.node_indices().map(task).collect();
        let (actions, queues, resources) = Default::default();
        let mut machine = Self {
            tasks,
            actions,
            queues,
            resources,
            jobs: jobs.max(1),
            running: 0,
            exclusive: false,
            halted: false,
        };
        (0..machine.tasks.len()).for_each(|index| machine.open_if_due(TaskId(index)));
        machine
    }

    /// What to do now. With `None`, wait for a running task, if there is one.
    pub fn next_action(&mut self) -> Option<Action> {
        match self.actions.pop_front() {
            Some(Action::Open(id)) if self.halted => Some(Action::Skip(id, Cause::Halted)),
            action => action.or_else(|| self.start_one()),
        }
    }

    pub fn queue(&mut self, id: TaskId, demand: Demand) {
        self.tasks[id.0].demand = demand;
        self.enter(id, State::Queued);
        self.line_up(id);
    }

    fn line_up(&mut self, id: TaskId) {
        let demand = &self.tasks[id.0].demand;
        self.queues[usize::from(demand.remote)].insert((Reverse(demand.urgency), id));
    }

    /// Gives a task instances, each of which is then opened.
    pub fn expand(&mut self, id: TaskId, count: usize) -> Vec<TaskId> {
        let first = self.tasks.len();
        let instance = |_| Task {
            state: State::Waiting(0),
            next: Vec::new(),
            parent: Some(id),
            blocked_by: None,
            demand: Demand::default(),
        };
        self.tasks.extend((0..count).map(instance));
        let instances: Vec<TaskId> = (first..first + count).map(TaskId).collect();
        instances.iter().for_each(|instance| self.open_if_due(*instance));
        self.count_instances(id, count);
        instances
    }

    /// Ends a task. With `blocks`, those that need it are skipped.
    pub fn finish(&mut self, id: TaskId, blocks: bool) {
        if self.tasks[id.0].state == State::Running {
            self.release(id);
        }
        self.enter(id, State::Done);
        let cause = self.tasks[id.0].blocked_by.or(blocks.then_some(id));
        for (next, edge) in std::mem::take(&mut self.tasks[id.0].next) {
            let task = &mut self.tasks[next.0];
            task.blocked_by = task.blocked_by.into_iter().chain(cause.filter(|_| edge == Edge::Needs)).min();
            if let State::Waiting(left) = task.state {
                self.enter(next, State::Waiting(left - 1));
                self.open_if_due(next);
            }
        }
        if let Some((parent, State::Expanded(left))) =
            self.tasks[id.0].parent.map(|parent| (parent, self.tasks[parent.0].state))
        {
            self.count_instances(parent, left - 1);
        }
    }

    /// Whether a slot is free that no task wants.
    pub fn is_idle(&self) -> bool {
        self.running < self.jobs && self.queues[0].is_empty() && !self.halted
    }

    /// Gives a slot to work of the caller's own, or takes it back.
    pub fn lend_slot(&mut self, lent: bool) {
        self.running = if lent { self.running + 1 } else { self.running - 1 };
    }

    /// Nothing new starts from now on.
    pub fn halt(&mut self) {
        self.halted = true;
        let parked = self.resources.values_mut().flat_map(|resource| std::mem::take(&mut resource.parked));
        let waiting: BTreeSet<TaskId> =
            parked.chain(std::mem::take(&mut self.queues).into_iter().flatten()).map(|(_, id)| id).collect();
        for id in waiting {
            self.ask(Action::Skip(id, Cause::Halted), id);
        }
    }

    /// The one place where a task's state changes.
    fn enter(&mut self, id: TaskId, state: State) {
        debug_assert_ne!(self.tasks[id.0].state, State::Done, "{id:?} has ended already");
        self.tasks[id.0].state = state;
    }

    fn ask(&mut self, action: Action, id: TaskId) {
        self.enter(id, State::Asked);
        self.actions.push_back(action);
    }

    fn open_if_due(&mut self, id: TaskId) {
        if self.tasks[id.0].state == State::Waiting(0) {
            self.ask(
                self.tasks[id.0].blocked_by.map_or(Action::Open(id), |by| Action::Skip(id, Cause::Needs(by))),
                id,
            );
        }
    }

    fn count_instances(&mut self, id: TaskId, left: usize) {
        if left == 0 { self.ask(Action::Gather(id), id) } else { self.enter(id, State::Expanded(left)) }
    }

    fn start_one(&mut self) -> Option<Action> {
        loop {
            let has_slot = self.running < self.jobs && !self.exclusive;
            let place @ (_, id) = *self.queues[1].first().or(self.queues[0].first().filter(|_| has_slot))?;
            let demand = self.tasks[id.0].demand.clone();
            // It keeps its place at the head, so that others cannot keep it waiting for ever.
            if demand.exclusive && self.running > 0 {
                return None;
            }
            self.queues[usize::from(demand.remote)].remove(&place);
            let is_full = |(name, room): &&(String, usize)| {
                self.resources.get(name).is_some_and(|resource| resource.holders >= *room)
            };
            if let Some((name, _)) = demand.resources.iter().find(is_full) {
                // It may have been woken for one of the others, which must then wake the next in line.
                let free: Vec<&String> = demand
                    .resources
                    .iter()
                    .filter(|resource| !is_full(resource))
                    .map(|(name, _)| name)
                    .collect();
                self.resources.entry(name.clone()).or_default().parked.insert(place);
                free.into_iter().for_each(|name| self.wake(name));
                continue;
            }
            demand
                .resources
                .into_iter()
                .for_each(|(name, _)| self.resources.entry(name).or_default().holders += 1);
            if !demand.remote {
                (self.running, self.exclusive) = (self.running + 1, demand.exclusive);
            }
            self.enter(id, State::Running);
            return Some(Action::Start(id));
        }
    }

    fn wake(&mut self, name: &str) {
        if let Some((_, id)) = self.resources.get_mut(name).and_then(|resource| resource.parked.pop_first()) {
            self.line_up(id);
        }
    }

    fn release(&mut self, id: TaskId) {
        if !self.tasks[id.0].demand.remote {
            (self.running, self.exclusive) = (self.running - 1, false);
        }
        for (name, _) in std::mem::take(&mut self.tasks[id.0].demand).resources {
            self.resources.entry(name.clone()).or_default().holders -= 1;
            self.wake(&name);
        }
    }
}
