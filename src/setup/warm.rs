//! Prepares the workspaces of a plan's jobs and scripts, so that the first run finds their packages installed.

use std::collections::HashSet;
use std::sync::Arc;

use crate::engine;
use crate::pipeline::Diagnostics;
use crate::plan::{Gate, Plan};
use crate::record::{SkipKind, Status};
use crate::sandbox::Tree;
use crate::schedule::{self, Durations};
use crate::step::group::open_workspace;
use crate::step::{Observer, Runner};

#[derive(Default)]
pub struct Warmed {
    pub has_installed: bool,
    /// A line for each step that did not pass.
    pub failures: Vec<String>,
}

/// Runs each job up to its last install step.
pub fn workspaces(mut plan: Plan, observer: Arc<dyn Observer>) -> Result<Warmed, Diagnostics> {
    let (mut is_wanted, mut installs) = (vec![false; plan.units.len()], HashSet::new());
    for group in
        plan.groups.iter_mut().filter(|group| group.reuses_installs && group.install_script.is_none())
    {
        // No install needs a server, though a script may also migrate a database.
        group.services.clear();
    }
    for group in plan.groups.iter().filter(|group| group.has_sandbox) {
        let due: Vec<usize> =
            group.members.iter().copied().filter(|unit| plan.units[*unit].gate.may_run()).collect();
        let members = due.iter().map(|unit| &plan.units[*unit]);
        installs.extend(members.filter(|unit| group.installs_with(unit)).map(|unit| unit.id.clone()));
        match due.iter().rposition(|unit| installs.contains(&plan.units[*unit].id)) {
            Some(last) if group.reuses_installs => {
                due[..=last].iter().for_each(|unit| is_wanted[*unit] = true)
            }
            None if !due.is_empty() => drop(open_workspace(&plan, group, &Tree::Working)?),
            _ => {}
        }
    }
    if !is_wanted.contains(&true) {
        return Ok(Warmed::default());
    }
    for (unit, _) in plan.units.iter_mut().zip(is_wanted).filter(|(_, is_wanted)| !is_wanted) {
        unit.gate = Gate::Skip(SkipKind::NotApplicable, "it installs nothing".into());
    }
    // A cached result would not fill the workspace.
    let runner = Arc::new(Runner::new(Arc::new(plan), observer)?.without_cache());
    let (jobs, durations) =
        (std::thread::available_parallelism().map_or(1, usize::from), Durations::read(&runner.plan));
    let finished =
        engine::with_signals(async |signals| schedule::run(&runner, jobs, &durations, signals).await)?;
    let mut failures = Vec::new();
    for outcome in finished.outcomes.iter().filter(|outcome| outcome.step.status > Status::Passed) {
        let found = outcome.findings.first().and_then(|finding| finding.message.lines().next());
        let why = outcome.step.reason.as_deref().or(found).unwrap_or_default();
        let log = outcome.step.written_log().map(|log| format!("; see {log}")).unwrap_or_default();
        failures.push(format!("{}: {why}{log}", outcome.step.id));
    }
    let mut steps = finished.outcomes.iter().map(|outcome| &outcome.step);
    let has_installed =
        steps.any(|step| step.status == Status::Passed && !step.cached && installs.contains(&step.id));
    Ok(Warmed { has_installed, failures })
}
