//! What is known of the machine since the last command ended.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use crate::cache::States;
use crate::os::locked;
use crate::plan::Plan;
use crate::process::Launch;
use crate::record::{redact, store};
use crate::text;

pub struct Known {
    pub has_services: bool,
    states: Mutex<Arc<States>>,
    /// By command and folder. `None` for one that failed.
    probes: Mutex<HashMap<String, Option<String>>>,
    may_probe: AtomicBool,
    working_tree: PathBuf,
}

impl Known {
    pub fn new(plan: &Plan) -> Self {
        Self {
            has_services: plan.units.iter().any(|unit| unit.step.service.is_some()),
            states: Mutex::new(Arc::new(States::new(plan.repo.clone(), plan.repo.survey().ok()))),
            probes: Mutex::default(),
            may_probe: AtomicBool::new(true),
            working_tree: plan.repo.home.clone(),
        }
    }

    pub fn states(&self) -> Arc<States> {
        locked(&self.states).clone()
    }

    /// Any command may have changed any file. One that is no cached check may also have installed something.
    pub fn forget(&self, may_have_installed: bool) {
        let mut states = locked(&self.states);
        *states = Arc::new(states.afresh(may_have_installed));
    }

    /// For `gate plan`. A probe may run the repository's code, so what it printed in the last run stands in for it.
    pub fn start_no_probes(&self) {
        self.may_probe.store(false, Ordering::Relaxed);
    }

    pub fn may_probe(&self) -> bool {
        self.may_probe.load(Ordering::Relaxed)
    }

    /// What a probe prints. Each runs once in a run.
    pub fn output_of(&self, probe: &Launch) -> Option<String> {
        let name = format!("{} {:?}", probe.command, probe.dir);
        let file = self.working_tree.join(store::OUT).join("probes").join(text::digest([name.as_str()]));
        if !self.may_probe() {
            return fs::read_to_string(file).ok();
        }
        locked(&self.probes).entry(name).or_insert_with(|| run_and_remember(probe, &file)).clone()
    }
}

fn run_and_remember(probe: &Launch, file: &Path) -> Option<String> {
    let said = probe.output()?;
    let is_new = fs::read_to_string(file).ok().as_ref() != Some(&said);
    if is_new && !redact::holds_secret(said.as_bytes()) {
        store::write_atomically(file, |out| out.write_all(said.as_bytes())).ok();
    }
    Some(said)
}
