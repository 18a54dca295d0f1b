//! Runs the steps that share a job or a sandbox.

mod attempt;
mod base;
mod chain;
mod installs;
mod obstacle;
mod open;
mod reads;
mod reuse;
mod runner;
mod state;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tokio::sync::OnceCell;
use tokio::task::JoinSet;

pub use attempt::first_attempt;
pub use base::{after_given_up, compare_after_gap, leave_to_ci, on_base};
pub use obstacle::judge_exit;
pub use open::{Opened, open_workspace};
pub use reads::has_changed_since;
pub use reuse::why_again;
pub use runner::observed_runner;

use super::runner::Runner;
use crate::expr::Context;
use crate::plan::{Plan, Unit};
use crate::record::Outcome;
use crate::sandbox::Tree;
use crate::unverified::Unverified;
use chain::Chains;
use state::JobState;

fn held<T>(lock: &Mutex<T>) -> MutexGuard<'_, T> {
    lock.lock().unwrap_or_else(PoisonError::into_inner)
}

/// One group in one run, on one tree.
pub struct GroupRun {
    /// Its place among the plan's groups.
    index: usize,
    tree: Tree,
    /// Opened by the first step that has to run.
    opened: OnceCell<Result<Opened, Unverified>>,
    state: Mutex<JobState>,
    chains: Chains,
    /// The steps that have started, in order.
    started: Mutex<Vec<Started>>,
    /// The same group on the base commit, which catches up when a step needs to compare.
    base: tokio::sync::Mutex<Option<base::BaseRun>>,
}

#[derive(Clone)]
struct Started {
    unit: usize,
    id: String,
    context: Context,
}

impl GroupRun {
    fn new(plan: &Plan, index: usize, tree: Tree) -> Self {
        Self {
            index,
            opened: OnceCell::new(),
            state: Mutex::new(JobState::new(&plan.groups[index])),
            chains: if tree == Tree::Working {
                Chains::of(plan, &plan.groups[index].members)
            } else {
                Chains::default()
            },
            tree,
            started: Mutex::default(),
            base: tokio::sync::Mutex::default(),
        }
    }

    pub fn opened(&self) -> Option<&Opened> {
        self.opened.get()?.as_ref().ok()
    }

    /// Adds `job` and, once there is a workspace, makes paths lead into it.
    pub fn enter(&self, unit: &Unit, context: &Context) -> Context {
        let context = context.with([("job", held(&self.state).value(self.opened().map(Opened::job_folder)))]);
        match self.opened() {
            Some(opened) => opened.enter(unit, &context),
            None => context,
        }
    }

    /// What earlier steps have exported: variables, and folders for PATH.
    pub fn exported(&self) -> state::Exported {
        held(&self.state).exported.clone()
    }

    fn close(self, runner: &Runner) {
        if let Some(Ok(opened)) = self.opened.into_inner() {
            opened.close();
        }
        if let Some(reuse) = &runner.reuse {
            reuse::keep_all(runner, reuse, self.chains);
        }
    }
}

/// The groups of a run that still have steps to end.
#[derive(Default)]
pub struct Groups {
    /// Each with the number of those steps.
    open: Mutex<HashMap<usize, (Arc<GroupRun>, usize)>>,
    closing: Mutex<JoinSet<()>>,
}

impl Groups {
    pub fn new(plan: &Plan) -> Self {
        let mut open = HashMap::new();
        for index in 0..plan.groups.len() {
            open.insert(
                index,
                (Arc::new(GroupRun::new(plan, index, Tree::Working)), plan.groups[index].members.len()),
            );
        }
        Self { open: Mutex::new(open), closing: Mutex::default() }
    }

    pub fn of(&self, unit: &Unit) -> Option<Arc<GroupRun>> {
        Some(held(&self.open).get(&unit.placement?.group)?.0.clone())
    }

    /// To be called once for each unit, when it has its result. After a group's last, its sandbox and servers go.
    pub fn end(&self, runner: &Arc<Runner>, unit: usize, outcome: &Outcome) {
        let Some(placement) = runner.plan.units[unit].placement else { return };
        let mut open = held(&self.open);
        let Some((group, left)) = open.get_mut(&placement.group) else { return };
        held(&group.state).note_result(&runner.plan.units[unit], outcome);
        group.chains.note_result(unit, outcome);
        *left -= 1;
        if *left > 0 {
            return;
        }
        let Some((group, _)) = open.remove(&placement.group) else { return };
        let runner = runner.clone();
        held(&self.closing).spawn_blocking(move || {
            if let Some(group) = Arc::into_inner(group) {
                group.close(&runner);
            }
        });
    }

    /// Waits until all are closed.
    pub async fn close(&self) {
        let closing = std::mem::take(&mut *held(&self.closing));
        closing.join_all().await;
        held(&self.open).clear();
    }
}
