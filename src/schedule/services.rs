//! Starts a service when the first step needs it, and stops it after the last.
//!
//! To the machine a service ends as soon as it is opened, so it holds no slot. The steps that need it
//! wait here until it is ready.

use std::collections::HashMap;

use petgraph::Direction::Incoming;
use petgraph::graph::NodeIndex;
use petgraph::visit::EdgeRef;
use tokio::sync::oneshot;

use super::Driver;
use super::machine::TaskId;
use crate::pipeline::dag::{Edge, Node};
use crate::plan::Plan;
use crate::record::{Outcome, SkipKind};

#[derive(Default)]
enum State {
    /// Its turn has not come, or it does not apply.
    #[default]
    Closed,
    /// No step has asked for it yet.
    Armed,
    /// With the tasks that wait for it.
    Starting(Vec<TaskId>),
    Ready,
    Ended,
}

#[derive(Default)]
struct Service {
    state: State,
    /// The steps that need it and have not ended.
    users: usize,
    /// Dropped to stop it.
    hold: Option<oneshot::Sender<()>>,
}

#[derive(Default)]
pub(super) struct Services {
    all: HashMap<TaskId, Service>,
    /// The services that each unit needs.
    needed: HashMap<usize, Vec<TaskId>>,
    /// Those to start now.
    pub due: Vec<(TaskId, oneshot::Receiver<()>)>,
}

/// The services that a unit or its stage names in `needs`, by themselves or by their stage.
fn needed_by(plan: &Plan, unit: usize) -> Vec<TaskId> {
    let graph = &plan.dag.graph;
    let needs = |node: NodeIndex| {
        graph
            .edges_directed(node, Incoming)
            .filter(|edge| *edge.weight() == Edge::Needs)
            .map(|edge| edge.source())
    };
    let named = needs(NodeIndex::new(unit)).flat_map(|node| {
        if matches!(graph[node], Node::Start(_)) { needs(node).collect() } else { vec![node] }
    });
    let members: indexmap::IndexSet<usize> = named
        .flat_map(|node| plan.dag.members(node))
        .filter(|other| plan.units[*other].step.service.is_some())
        .collect();
    members.into_iter().map(TaskId).collect()
}

impl Services {
    pub fn new(plan: &Plan) -> Self {
        let mut services = Self::default();
        if plan.units.iter().any(|unit| unit.step.service.is_some()) {
            for unit in (0..plan.units.len()).filter(|unit| plan.units[*unit].gate.may_run()) {
                let needed = needed_by(plan, unit);
                needed.iter().for_each(|service| services.of(*service).users += 1);
                services.needed.insert(unit, needed);
            }
        }
        services
    }

    fn of(&mut self, task: TaskId) -> &mut Service {
        self.all.entry(task).or_default()
    }

    pub fn is_armed(&self, task: TaskId) -> bool {
        self.all.get(&task).is_some_and(|service| !matches!(service.state, State::Closed))
    }
}

impl Driver<'_> {
    pub(super) fn arm(&mut self, task: TaskId) {
        self.services.of(task).state = State::Armed;
        self.machine.finish(task, false);
        self.retire_if_unneeded(task);
    }

    /// Queues a step, or starts a service, once the services that it needs are ready.
    pub(super) fn proceed(&mut self, task: TaskId) {
        let unit = self.jobs[&task].unit;
        let mut why_not = self.halted.clone().filter(|_| !self.runs_anyway(task));
        for service in self.services.needed.get(&unit).cloned().unwrap_or_default() {
            match &mut self.services.of(service).state {
                _ if why_not.is_some() => break,
                State::Closed | State::Ready => {}
                State::Ended => why_not = Some(self.ledger.why_blocked(service)),
                State::Starting(waiting) => return waiting.push(task),
                armed @ State::Armed => {
                    *armed = State::Starting(vec![task]);
                    return self.proceed(service);
                }
            }
        }
        if let Some(why) = why_not {
            self.end(task, self.jobs[&task].blank().skip(SkipKind::Upstream, why));
        } else if self.services.is_armed(task) {
            let (hold, release) = oneshot::channel();
            self.services.of(task).hold = Some(hold);
            self.services.due.push((task, release));
            self.runner.observer.started(&self.jobs[&task].id);
        } else {
            self.queue(task);
        }
    }

    pub(super) fn service_ready(&mut self, task: TaskId, outcome: Outcome) {
        self.ledger.record(task, outcome);
        self.wake(task, State::Ready);
    }

    fn wake(&mut self, service: TaskId, state: State) {
        if let State::Starting(waiting) = std::mem::replace(&mut self.services.of(service).state, state) {
            waiting.into_iter().for_each(|task| self.proceed(task));
        }
    }

    /// What the end of a task means for services: its own, and those that it needed.
    pub(super) fn update_services(&mut self, task: TaskId) {
        if self.services.is_armed(task) {
            self.wake(task, State::Ended);
        }
        for service in self.services.needed.remove(&task.0).unwrap_or_default() {
            self.services.of(service).users -= 1;
            self.retire_if_unneeded(service);
        }
    }

    fn retire_if_unneeded(&mut self, task: TaskId) {
        let service = self.services.of(task);
        if service.users == 0 {
            service.hold = None;
            if matches!(service.state, State::Armed) {
                self.end(task, self.jobs[&task].blank().skip(SkipKind::NotApplicable, "no step needed it"));
            }
        }
    }
}
