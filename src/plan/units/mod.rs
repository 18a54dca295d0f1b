//! Makes the units of a plan: one for each check that is decided to run, for each step in each project that it
//! applies to, and for each step of a job.

mod declared;
mod detected;
mod job;
mod maker;

use std::collections::HashMap;

pub use declared::observed_unit;
pub use maker::Maker;

use super::Unit;
use super::check::Check;
use super::decision::Decision;
use super::gather::Unrun;
use super::jobs::ReadJob;
use crate::pipeline::{Diagnostics, MOST_STEPS, step_name};
use crate::record::Category;
use crate::repo::paths;
use crate::text;

#[derive(Default)]
pub struct Made {
    pub units: Vec<Unit>,
    pub unrun: Vec<Unrun>,
}

impl Maker<'_> {
    pub fn all(&self, jobs: &[ReadJob]) -> Result<Made, Diagnostics> {
        let mut made = Made::default();
        let mut by_name: HashMap<&str, Vec<&Check>> = HashMap::new();
        for (check, decision) in &self.decider.decided {
            if let Decision::Run(_) = decision {
                by_name.entry(self.name_of(check)).or_default().push(check);
            }
        }
        for (name, step) in self.plan.pipeline.all_steps() {
            let start = made.units.len();
            let mut own = by_name.remove(name.as_str()).unwrap_or_default();
            own.sort_by_key(|check| check.folder());
            for group in own.chunk_by(|one, other| one.folder() == other.folder()) {
                made.units.extend(self.declared_units(name, group)?);
            }
            // A build that the pipeline leaves out may still be needed first.
            let stage = step.stage.as_deref();
            if self.plan.is_live(stage) || self.plan.category(stage) == Some(Category::Build) {
                self.detected_units(name, step, start, &mut made)?;
            }
            made.units[start..].sort_by(|one, other| one.folder().cmp(other.folder()));
            self.keep_to_limit(&made, ["steps", name])?;
        }
        for (index, job) in jobs.iter().enumerate() {
            self.job_units(index, jobs, &mut made.units)?;
            self.keep_to_limit(&made, ["jobs", job.name])?;
        }
        self.refuse_unmatched_override()?;
        Ok(made)
    }

    fn keep_to_limit(&self, made: &Made, place: [&str; 2]) -> Result<(), Diagnostics> {
        if made.units.len() <= MOST_STEPS {
            return Ok(());
        }
        let message = format!(
            "with one for each project and matrix entry, the run is over the limit of {MOST_STEPS} steps"
        );
        Err(self.loaded.fault(&place, message).into())
    }

    /// An override for a project that is not there would change nothing, in silence.
    fn refuse_unmatched_override(&self) -> Result<(), Diagnostics> {
        for (key, step) in self.plan.pipeline.steps.iter().filter(|(key, _)| key.contains('[')) {
            let mut ids = Vec::new();
            for project in
                self.plan.projects.iter().filter(|project| step.project.as_ref() == Some(&project.kind))
            {
                ids.push(format!("{}[{}]", step_name(key), paths::shown(&project.dir)));
            }
            if !ids.contains(key) {
                let fault = self.loaded.fault(&["steps", key], format!("there is no project for `{key}`"));
                return Err(fault.help(text::suggest(key, ids)).into());
            }
        }
        Ok(())
    }
}
