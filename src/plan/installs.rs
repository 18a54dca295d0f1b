//! Where a job gets its packages from, and which of its steps a later run may pass over.

use super::Plan;
use super::jobs::{ReadJob, ReadStep};
use crate::tools::{COMMANDS, Mention, patterns};

#[derive(PartialEq)]
pub enum Installing {
    /// It has no install step, and gets a copy of the user's packages.
    Nothing,
    /// It installs its own packages, in every run.
    EachTime,
    /// The steps at these positions only install. They are passed over while nothing that they read has changed.
    Once(Vec<usize>),
}

impl Installing {
    pub(super) fn of(plan: &Plan, job: &ReadJob) -> Self {
        let by_manager = positions(job, Mention::installs);
        if !by_manager.is_empty() {
            let is_apart = by_manager.iter().all(|at| job.steps[*at].only_installs());
            return Self::reusing(job, by_manager[0], by_manager, is_apart);
        }
        // A command such as `make install` expects a checkout without packages. After a gap or with another job's
        // files, they may have come from there instead.
        let is_script = |one: &Mention| one.is_install_script(&plan.pipeline.declared);
        let by_script = positions(job, is_script);
        let Some(first) = by_script.first() else { return Self::Nothing };
        if !job.is_ci()
            || !job.job.receives.is_empty()
            || job.steps[..*first].iter().any(ReadStep::leaves_gap)
        {
            return Self::Nothing;
        }
        // Such a script may also fill a database, which is new in every run.
        let is_apart = job.services.is_empty()
            && by_script.iter().all(|at| has_only(&job.steps[*at].mentions, is_script));
        Self::reusing(job, 0, by_script, is_apart)
    }

    /// Packages that are installed anew after a check must not be there for that check. One may be an artifact.
    fn reusing(job: &ReadJob, start: usize, installs: Vec<usize>, is_apart: bool) -> Self {
        let end = installs.last().copied().unwrap_or(start);
        let follows_check = job.steps[start..end].iter().any(|step| step.runs() && step.stage.is_some());
        if is_apart && !follows_check && job.job.receives.is_empty() {
            Self::Once(installs)
        } else {
            Self::EachTime
        }
    }

    pub fn passes_over(&self, position: usize) -> bool {
        matches!(self, Self::Once(steps) if steps.contains(&position))
    }
}

/// Of the running steps that have such a command.
fn positions(job: &ReadJob, is_wanted: impl Fn(&Mention) -> bool) -> Vec<usize> {
    let has_one = |step: &ReadStep| step.runs() && step.mentions.iter().any(&is_wanted);
    (0..job.steps.len()).filter(|at| has_one(&job.steps[*at])).collect()
}

/// Whether some commands install packages, and otherwise only prepare for that.
pub fn only_installs(mentions: &[Mention]) -> bool {
    mentions.iter().any(Mention::installs) && has_only(mentions, Mention::installs)
}

fn has_only(mentions: &[Mention], installs: impl Fn(&Mention) -> bool) -> bool {
    let prepares = |one: &Mention| {
        [&COMMANDS.idle, &COMMANDS.beside_installs].iter().any(|list| patterns::matches(list, &one.words))
    };
    mentions.iter().all(|one| one.is_launcher || installs(one) || prepares(one))
}
