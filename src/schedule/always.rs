//! Steps with `always`, which run after a failure or a first interrupt, as a clean-up must.

use std::collections::HashSet;

use tokio::sync::watch;

use super::Driver;
use super::machine::TaskId;
use crate::pipeline::dag::Node;
use crate::process::Stop;

pub(super) struct Always {
    /// Their own signal, which only a second interrupt sets.
    stop: watch::Sender<Stop>,
    /// The units that have started, and so may have left something to clean up.
    started: HashSet<usize>,
}

impl Always {
    pub fn new() -> Self {
        Self { stop: watch::Sender::new(Stop::No), started: HashSet::new() }
    }

    pub fn note_start(&mut self, unit: usize) {
        self.started.insert(unit);
    }

    pub fn stop_signal(&self) -> watch::Receiver<Stop> {
        self.stop.subscribe()
    }

    pub fn stop_now(&self) {
        self.stop.send_replace(Stop::Now);
    }
}

impl Driver<'_> {
    /// Whether a task runs although a failure or an interrupt would skip it.
    pub(super) fn runs_anyway(&self, task: TaskId) -> bool {
        let unit = match self.node(task) {
            Some(Node::Step(unit)) => unit,
            Some(_) => return false,
            None => self.jobs[&task].unit,
        };
        if !self.plan.units[unit].step.always || *self.always.stop.borrow() != Stop::No {
            return false;
        }
        let earlier = self.plan.dag.steps_before(unit);
        if earlier.is_empty() && !self.plan.dag.is_in_job(unit) {
            return !self.always.started.is_empty();
        }
        earlier.iter().any(|step| self.always.started.contains(step))
    }

    /// Takes up a task that would have been skipped. What needs it is still skipped for the earlier failure.
    pub(super) fn revive(&mut self, task: TaskId) {
        match self.node(task) {
            Some(Node::Step(unit)) if !self.jobs.contains_key(&task) => self.open_step(task, unit),
            _ => self.dispatch(task),
        }
    }
}
