//! `warn_until`: the time in which a new rule or step only warns.

use jiff::civil::Date;

use super::{Pipeline, Rule, Step};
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

fn make_advisory(step: &mut Step, name: impl Fn() -> String) -> Option<Waiver> {
    step.advisory |= is_running(&step.warn_until);
    is_running(&step.warn_until).then(|| waiver(name(), &step.warn_until))
}

/// Makes the steps that still warn advisory. Gives a waiver for each of them, and for each such rule.
pub(super) fn apply(pipeline: &mut Pipeline) -> Vec<Waiver> {
    let mut waivers = Vec::new();
    for (name, rule) in pipeline.rules.iter().filter(|(_, rule)| is_running(&rule.warn_until)) {
        waivers.push(waiver(format!("rules.{name}"), &rule.warn_until));
    }
    for (name, step) in pipeline.steps.iter_mut().filter(|(_, step)| step.warn_until.is_some()) {
        waivers.extend(make_advisory(std::sync::Arc::make_mut(step), || format!("steps.{name}")));
    }
    for (name, job) in &mut pipeline.jobs {
        for (at, step) in job.steps.iter_mut().enumerate().filter(|(_, step)| step.warn_until.is_some()) {
            waivers.extend(make_advisory(step, || format!("jobs.{name}.steps.{at}")));
        }
    }
    waivers
}
