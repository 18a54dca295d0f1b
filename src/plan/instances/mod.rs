//! Makes the units of a plan: one for each declared check, and one for each step in each project that it applies to.

mod declared;
mod detected;
mod displaced;
mod maker;

use std::collections::HashMap;

pub use maker::{BUILD, Made, Maker, TESTS};

use super::calls::Assigned;
use crate::pipeline::{Diagnostics, MOST_STEPS, step_name};
use crate::repo::paths;
use crate::text;

impl Maker<'_> {
    pub fn all(&self) -> Result<Made, Diagnostics> {
        let mut made = Made::default();
        let mut by_name: HashMap<&str, Vec<&Assigned>> = HashMap::new();
        self.calls.assigned.iter().for_each(|one| by_name.entry(self.name_of(one)).or_default().push(one));
        for (name, step) in self.plan.pipeline.all_steps() {
            let start = made.units.len();
            let mut own = by_name.remove(name.as_str()).unwrap_or_default();
            own.sort_by_key(|one| one.folder());
            for group in own.chunk_by(|one, other| one.folder() == other.folder()) {
                self.declared_units(name, group, &mut made)?;
            }
            // A build that the pipeline leaves out may still be needed first.
            if !self.is_dropped(step.stage.as_ref()) || step.stage.as_deref() == Some(BUILD) {
                self.detected_units(name, step, start, &mut made)?;
            }
            made.units[start..].sort_by(|one, other| one.folder().cmp(other.folder()));
            if made.units.len() > MOST_STEPS {
                let message =
                    format!("with one for each project, the run is over the limit of {MOST_STEPS} steps");
                return Err(self.loaded.fault(&["steps", name], message).into());
            }
        }
        self.unmatched_override()?;
        Ok(made)
    }

    /// An override for a project that is not there would change nothing, in silence.
    fn unmatched_override(&self) -> Result<(), Diagnostics> {
        for (key, step) in self.plan.pipeline.steps.iter().filter(|(key, _)| key.contains('[')) {
            let projects =
                self.plan.projects.iter().filter(|project| step.project.as_ref() == Some(&project.kind));
            let ids: Vec<String> = projects
                .map(|project| format!("{}[{}]", step_name(key), paths::shown(&project.dir)))
                .collect();
            if !ids.contains(key) {
                let fault = self.loaded.fault(&["steps", key], format!("there is no project for `{key}`"));
                return Err(fault.help(text::suggest(key, ids)).into());
            }
        }
        Ok(())
    }
}
