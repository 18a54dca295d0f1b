//! The steps of a group whose results are reused together or not at all.
//!
//! A step of a job may rely on anything that an earlier one did, in files, in a database or in a process. None of that
//! can be put back, so if one step has to run, all do. The same holds for a sandboxed build and the steps that need it.

use std::collections::HashMap;
use std::sync::Mutex;

use indexmap::IndexMap;
use petgraph::Direction::Outgoing;
use petgraph::graph::NodeIndex;
use serde::{Deserialize, Serialize};
use tokio::sync::OnceCell;

use super::reads::Reads;
use super::state::Exported;
use crate::cache::Basis;
use crate::os::locked;
use crate::plan::Plan;
use crate::record::{Outcome, SkipKind, Status};

/// What is kept of one step.
#[derive(Clone, Serialize, Deserialize)]
pub struct Kept {
    pub attempt: serde_json::Value,
    pub exported: Exported,
    pub log: String,
}

/// By the step's id.
pub type Results = IndexMap<String, Kept>;

pub enum Lookup {
    Found(Results),
    /// With what is known of the chain before it runs, if its results can be kept.
    Nothing(Option<Basis>),
}

#[derive(Default)]
pub struct Chain {
    pub units: Vec<usize>,
    pub lookup: OnceCell<Lookup>,
    pub progress: Mutex<Progress>,
}

#[derive(Default)]
pub struct Progress {
    pub results: Results,
    pub reads: Reads,
    /// A step did not pass, or passed in a way that must not be reused.
    pub is_spoilt: bool,
}

#[derive(Default)]
pub struct Chains {
    pub all: Vec<Chain>,
    by_unit: HashMap<usize, usize>,
}

impl Chains {
    pub fn of(plan: &Plan, members: &[usize]) -> Self {
        let mut chains = Self::default();
        for units in split(plan, members) {
            chains.by_unit.extend(units.iter().map(|unit| (*unit, chains.all.len())));
            chains.all.push(Chain { units, ..Chain::default() });
        }
        chains
    }

    pub fn holding(&self, unit: usize) -> Option<&Chain> {
        Some(&self.all[*self.by_unit.get(&unit)?])
    }

    pub fn note_result(&self, unit: usize, outcome: &Outcome) {
        let Some(chain) = self.holding(unit) else { return };
        let is_sound = outcome.step.status <= Status::Passed
            && outcome.step.skip_kind != Some(SkipKind::Upstream)
            && outcome.left_to_ci.is_none();
        locked(&chain.progress).is_spoilt |= !is_sound;
    }
}

pub fn split(plan: &Plan, members: &[usize]) -> Vec<Vec<usize>> {
    let due: Vec<usize> = members.iter().copied().filter(|unit| plan.units[*unit].gate.may_run()).collect();
    let builds: Vec<NodeIndex> =
        due.iter().copied().filter(|unit| plan.units[*unit].is_build()).map(NodeIndex::new).collect();
    let after_builds = plan.dag.reach(&builds, Outgoing, |_| true);
    let (mut together, mut apart) = (Vec::new(), Vec::new());
    for index in due {
        let unit = &plan.units[index];
        let is_tied = unit.in_job.is_some()
            || unit.guest.is_some()
            || unit.is_build()
            || after_builds.contains(&NodeIndex::new(index));
        if is_tied {
            together.push(index);
        } else {
            apart.push(vec![index]);
        }
    }
    apart.extend((!together.is_empty()).then_some(together));
    apart
}
