//! `warn_until`: the time in which a new rule or step only warns.

use jiff::civil::Date;

use super::{Pipeline, Rule};
use crate::record::{self, Waiver};

fn is_running(last_day: &Option<String>) -> bool {
    last_day.as_ref().and_then(|day| day.parse::<Date>().ok()).is_some_and(|last| record::today() <= last)
}

impl Rule {
    /// Its last day, while it only warns.
    pub fn warns_until(&self) -> Option<&str> {
        self.warn_until.as_deref().filter(|_| is_running(&self.warn_until))
    }
}

fn waiver(name: String, last_day: &Option<String>) -> Waiver {
    let reason = Some("it will block later".to_owned());
    Waiver { name, effect: "only warns".to_owned(), reason, until: last_day.clone() }
}

/// Makes the steps that still warn advisory. Gives a waiver for each of them, and for each such rule.
pub(super) fn apply(pipeline: &mut Pipeline) -> Vec<Waiver> {
    let mut waivers = Vec::new();
    for (name, rule) in pipeline.rules.iter().filter(|(_, rule)| is_running(&rule.warn_until)) {
        waivers.push(waiver(format!("rules.{name}"), &rule.warn_until));
    }
    for (name, step) in pipeline.steps.iter_mut().filter(|(_, step)| is_running(&step.warn_until)) {
        std::sync::Arc::make_mut(step).advisory = true;
        waivers.push(waiver(format!("steps.{name}"), &step.warn_until));
    }
    for (name, job) in &mut pipeline.jobs {
        for (at, step) in job.steps.iter_mut().enumerate().filter(|(_, step)| is_running(&step.warn_until)) {
            step.advisory = true;
            waivers.push(waiver(format!("jobs.{name}.steps.{at}"), &step.warn_until));
        }
    }
    waivers
}
