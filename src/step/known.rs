//! What is known of the machine since the last command ended.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::cache::States;
use crate::plan::Plan;
use crate::process::Launch;

pub struct Known {
    pub has_services: bool,
    states: Mutex<Arc<States>>,
    /// By command and folder. `None` for one that failed.
    probes: Mutex<HashMap<String, Option<String>>>,
}

fn held<T>(lock: &Mutex<T>) -> MutexGuard<'_, T> {
    lock.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Known {
    pub fn new(plan: &Plan) -> Self {
        Self {
            has_services: plan.units.iter().any(|unit| unit.step.service.is_some()),
            states: Mutex::new(Arc::new(States::new(plan.repo.clone(), plan.repo.survey().ok()))),
            probes: Mutex::default(),
        }
    }

    pub fn states(&self) -> Arc<States> {
        held(&self.states).clone()
    }

    /// Any command may have changed any file. One that is no cached check may also have installed something.
    pub fn forget(&self, may_have_installed: bool) {
        let mut states = held(&self.states);
        *states = Arc::new(states.afresh(may_have_installed));
    }

    /// What a probe prints. Each runs once in a run.
    pub fn output_of(&self, probe: &Launch) -> Option<String> {
        let name = format!("{} {:?}", probe.command, probe.dir);
        held(&self.probes).entry(name).or_insert_with(|| probe.output()).clone()
    }
}
