//! Ends a group after its last step: stops its sandbox and servers, and keeps its results.

use std::sync::Arc;

use super::reuse;
use super::run::{GroupRun, Groups};
use crate::os::locked;
use crate::record::Outcome;
use crate::step::runner::Runner;

impl GroupRun {
    fn close(self, runner: &Runner) {
        if let Some(Ok(opened)) = self.opened.into_inner() {
            opened.close();
        }
        if let Some(reuse) = &runner.reuse {
            reuse::keep_all(runner, reuse, self.chains);
        }
    }
}

impl Groups {
    /// To be called once for each unit, when it has its result. After a group's last, its sandbox and servers go.
    pub fn end(&self, runner: &Arc<Runner>, unit: usize, outcome: &Outcome) {
        let Some(placement) = runner.plan.units[unit].placement else { return };
        let mut open = locked(&self.open);
        let Some((group, left)) = open.get_mut(&placement.group) else { return };
        locked(&group.state).note_result(&runner.plan.units[unit], outcome);
        group.chains.note_result(unit, outcome);
        *left -= 1;
        if *left > 0 {
            return;
        }
        let Some((group, _)) = open.remove(&placement.group) else { return };
        let runner = runner.clone();
        locked(&self.closing).spawn_blocking(move || {
            if let Some(group) = Arc::into_inner(group) {
                group.close(&runner);
            }
        });
    }

    /// Waits until all are closed.
    pub async fn close(&self) {
        let closing = std::mem::take(&mut *locked(&self.closing));
        closing.join_all().await;
        locked(&self.open).clear();
        self.artifacts.clear();
    }
}
