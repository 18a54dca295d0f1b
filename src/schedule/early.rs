//! `--speculate`: starts the commands of later stages on idle cores.
//!
//! The schedule stays as it is. When a step's turn comes, it takes the result of the command that was
//! started early, and if its turn never comes, that command is stopped and its result dropped.

use std::collections::HashMap;

use petgraph::Direction::{Incoming, Outgoing};
use petgraph::graph::NodeIndex;
use tokio::sync::watch;
use tokio::task::JoinSet;

use super::ledger::Ledger;
use super::machine::TaskId;
use crate::pipeline::dag::{Edge, Node};
use crate::plan::{Gate, Plan};
use crate::process::Stop;
use crate::step::Job;

#[derive(Default)]
pub(super) struct Early {
    /// The units that could start early and have not been opened, in the order in which their turns come.
    candidates: Vec<usize>,
    /// Those that run and hold a slot, until their turn comes.
    started: HashMap<usize, watch::Sender<Stop>>,
    /// Those whose turn has come.
    adopted: HashMap<usize, watch::Sender<Stop>>,
    pub running: JoinSet<usize>,
}

/// Whether it waits for the stages before it, and for nothing else.
fn only_waits(plan: &Plan, index: usize) -> bool {
    let (unit, graph) = (&plan.units[index], &plan.dag.graph);
    let is_plain = unit.commands.run.is_some()
        && !unit.step.always
        && unit.placement.is_none()
        && unit.step.service.is_none()
        && unit.step.for_each.is_none()
        && unit.part_of.is_none();
    let waits = |node: NodeIndex| matches!(graph[node], Node::Start(stage) if plan.stages[stage] == Gate::Open && graph.edges_directed(node, Incoming).all(|edge| *edge.weight() == Edge::After));
    is_plain
        && unit.gate == Gate::Open
        && !unit.reads.results()
        && graph.neighbors_directed(NodeIndex::new(index), Incoming).all(waits)
}

impl Early {
    pub fn new(plan: &Plan) -> Self {
        let is_possible = plan.request.speculate
            && plan.units.iter().all(|unit| !unit.step.exclusive || !unit.gate.may_run());
        let order = is_possible
            .then(|| petgraph::algo::toposort(&plan.dag.graph, None).ok())
            .flatten()
            .unwrap_or_default();
        Self {
            candidates: order
                .iter()
                .map(|node| node.index())
                .filter(|unit| *unit < plan.units.len() && only_waits(plan, *unit))
                .collect(),
            ..Self::default()
        }
    }

    pub fn stop_all(&self, level: Stop) {
        self.started.values().chain(self.adopted.values()).for_each(|stop| _ = stop.send_replace(level));
    }

    /// Stops the commands whose turn has not come.
    pub fn cancel(&mut self) {
        self.candidates.clear();
        self.started.values().for_each(|stop| _ = stop.send_replace(Stop::Politely));
    }

    /// Takes the next unit that may start now. `is_open` tells those whose turn has come.
    pub fn next(&mut self, plan: &Plan, ledger: &Ledger, is_open: impl Fn(usize) -> bool) -> Option<usize> {
        let may_start = |unit: &usize| {
            !is_open(*unit) && !ledger.has_ended(TaskId(*unit)) && has_its_locks(plan, ledger, *unit)
        };
        let at = self.candidates.iter().position(may_start)?;
        Some(self.candidates.remove(at))
    }

    pub fn start(&mut self, job: Job) {
        let (unit, (stop, stopping)) = (job.unit, watch::channel(Stop::No));
        let work = job.start_early(stopping);
        self.running.spawn(async move {
            work.await;
            unit
        });
        self.started.insert(unit, stop);
    }

    /// Notes that a unit's command has ended or its turn has come. Says whether it held a slot until now.
    pub fn adopt(&mut self, unit: usize) -> bool {
        let Some(stop) = self.started.remove(&unit) else { return false };
        self.adopted.insert(unit, stop);
        true
    }
}

/// No step that shares a lock with it can run before it has ended.
fn has_its_locks(plan: &Plan, ledger: &Ledger, index: usize) -> bool {
    let own = &plan.units[index].locks;
    let is_rival = |other: &usize| {
        let unit = &plan.units[*other];
        *other != index && unit.gate.may_run() && unit.locks.iter().any(|lock| own.contains(lock))
    };
    let rivals: Vec<usize> = (0..plan.units.len()).filter(is_rival).collect();
    if rivals.is_empty() {
        return true;
    }
    let later = plan.dag.reach(&[NodeIndex::new(index)], Outgoing, |_| true);
    rivals.into_iter().all(|other| ledger.has_ended(TaskId(other)) || later.contains(&NodeIndex::new(other)))
}
