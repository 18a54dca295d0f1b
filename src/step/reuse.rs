//! Reuses what a step found before, when nothing that it depends on has changed.
//!
//! What is kept is what the tool said, before any severity or rule, so it is judged anew each time.

use serde::de::DeserializeOwned;
use tokio::runtime::Handle;

use super::asked::{self, OUT};
use super::attempt::Attempt;
use super::check::{self, Hosted};
use super::inputs::Unkeyed;
use super::job::Invocation;
use super::job::Job;
use super::lookup::{Caches, Lookup, Ticket};
use super::setup::Setup;
use super::stores::Reuse;
use super::{observed, suite};
use crate::checks::Measured;
use crate::expr;
use crate::host::Host;
use crate::pipeline::Caching;
use crate::plan::{Plan, Unit};
use crate::record::{Outcome, Status};

enum Found<T> {
    Result(T, Box<Setup>),
    /// With what it takes to keep one, if one can be kept.
    Nothing(Option<Ticket>),
}

impl Reuse {
    fn look_ahead(&self, plan: &Plan, index: usize) -> Result<Lookup, Unkeyed> {
        let unit = &plan.units[index];
        let context = unit.context_with_files();
        let setup = Setup::at(plan, unit, &unit.id, &context, &plan.repo.root, OUT.into(), String::new())?;
        let asked = asked::command(plan, unit, &setup)?;
        Lookup::new(self.caches(plan), index, &unit.id, setup, &asked)
    }

    /// For `gate plan`: `None` if the step's result would be reused, else why not.
    pub fn why_again(&self, plan: &Plan, index: usize) -> Option<String> {
        self.known.start_no_probes();
        let unit = &plan.units[index];
        if unit.placement.is_some() {
            return super::group::why_again(plan, self, index);
        }
        match self.look_ahead(plan, index) {
            Ok(mut lookup) => lookup.why_again(self.caches(plan)),
            Err(_) if unit.reads.results() || unit.step.for_each.is_some() => {
                Some("it depends on earlier steps".into())
            }
            Err(why) => Some(why.to_string()),
        }
    }

    /// For `gate plan`: which test files of a step in the working tree would run, if this machine has a recording.
    pub fn tests_due(&self, plan: &Plan, index: usize) -> Option<crate::selection::Choice> {
        let unit = &plan.units[index];
        (plan.selects_tests() && plan.runs_tests(unit.stage.as_deref()) && unit.placement.is_none())
            .then_some(())?;
        let parts = self.cache.local(&self.look_ahead(plan, index).ok()?.recording_name())?;
        Some(suite::choose(plan, &parts, &self.known.states())?.1)
    }
}

impl Job {
    fn reuse(&self) -> Option<&Reuse> {
        // The steps of a group are reused together, and a shard has only a part of a result.
        if self.group.is_some() || self.unit().is_split {
            return None;
        }
        let step = &self.unit().step;
        let is_unasked =
            |reuse: &Reuse| step.cache.is_none() && (reuse.watch.is_some() || step.ask.is_some());
        self.runner.reuse.as_ref().filter(|reuse| Caching::is_on(&step.cache) || is_unasked(reuse))
    }

    /// To be called after anything that may have written.
    pub(super) fn forget_files(&self) {
        if self.unit().is_sandboxed() {
            return;
        }
        let only_checks = Caching::is_on(&self.unit().step.cache) && self.unit().step.is_check();
        self.runner.reuse.iter().for_each(|reuse| reuse.known.forget(!only_checks));
    }

    /// Runs work that reads many files off the thread that serves the commands.
    async fn aside<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Job, &Reuse) -> T + Send + 'static,
    ) -> Option<T> {
        self.reuse()?;
        let job = self.clone();
        tokio::task::spawn_blocking(move || Some(work(&job, job.reuse()?))).await.ok()?
    }

    async fn look_up<T: DeserializeOwned + Send + 'static>(
        &self,
        asked: fn(&Plan, &Unit, &Setup) -> Option<String>,
    ) -> Found<T> {
        let found = self.aside(move |job, reuse| {
            let setup = Setup::new(job, &Invocation::first(job)).ok()?;
            let asked = asked(job.plan(), job.unit(), &setup)?;
            let mut lookup = Lookup::new(reuse.caches(job.plan()), job.unit, &job.id, setup, &asked).ok()?;
            if let Some(watch) = reuse.watch.as_ref().filter(|_| job.unit().step.cache.is_none()) {
                lookup.confine_to(watch);
            }
            Some(job.search(reuse.caches(job.plan()), lookup))
        });
        found.await.flatten().unwrap_or(Found::Nothing(None))
    }

    fn search<T: DeserializeOwned>(&self, caches: Caches, mut lookup: Lookup) -> Found<T> {
        let found = lookup.lists(caches).find(|reads| {
            let basis = lookup.basis_for(caches, reads)?;
            let name = basis.name();
            let parts = Handle::current().block_on(caches.cache.get(&name))?;
            let result = lookup.restore(caches, &parts, || self.keep_originals())?;
            self.runner.ignored_reads.note_reused(caches.plan, &self.id, &basis.inputs);
            lookup.remember(caches, basis, &name);
            Some(result)
        });
        match found {
            Some(result) => Found::Result(result, Box::new(lookup.setup)),
            None => Found::Nothing(lookup.prepare(caches).ok().map(|()| Box::new(lookup))),
        }
    }

    pub(super) async fn keep(&self, ticket: Ticket, result: serde_json::Value, outcomes: &[&Outcome]) {
        if outcomes.iter().all(|outcome| outcome.step.status <= Status::Passed) {
            self.aside(move |job, reuse| ticket.keep(reuse.caches(job.plan()), result)).await;
        }
    }

    /// Asks the step's model, or takes its reply from the cache.
    pub(super) async fn first_reply(&self) -> Outcome {
        let ticket = match self.look_up(asked::question).await {
            Found::Nothing(ticket) => ticket,
            Found::Result(output, _) => {
                let work = move |_: &Host, _: &expr::Context| Ok(Measured { output, ..Measured::default() });
                let mut outcome = check::hosted(self, Hosted { name: "ask".into(), work }).await;
                outcome.step.cached = true;
                return outcome;
            }
        };
        let outcome = super::ask::run(self).await;
        if let Some(ticket) = ticket.filter(|_| outcome.step.reason.is_none()) {
            self.keep(ticket, outcome.step.output.clone(), &[]).await;
        }
        outcome
    }

    /// Runs the step's command, or takes its result from the cache.
    pub(super) async fn first_attempt(&self) -> (Attempt, Option<Ticket>) {
        if let Some(group) = &self.group {
            return (super::group::first_attempt(self, group).await, None);
        }
        let mut ticket =
            match self.look_up::<Attempt>(|plan, unit, setup| asked::command(plan, unit, setup).ok()).await {
                Found::Nothing(ticket) => ticket,
                Found::Result(attempt, setup) => {
                    let log =
                        if setup.log.exists() { setup.shown_log } else { self.runner.folder.empty_log() };
                    return (attempt.reused(setup.context, log), None);
                }
            };
        self.keep_originals();
        let attempt = match ticket.as_mut().filter(|ticket| ticket.is_observed) {
            Some(ticket) => self.observed_attempt(ticket).await,
            None => observed::run(self, false).await.close(None).await.0,
        };
        let ticket = ticket.filter(|_| attempt.is_reusable());
        (attempt, ticket)
    }

    /// A command that tries what cannot work under observation is ended at that point, before it has a result.
    /// It then starts again unobserved, and the report says so. A command that ran to its end is never repeated.
    async fn observed_attempt(&self, ticket: &mut Lookup) -> Attempt {
        let (attempt, mut seen, reused_reads) = observed::run(self, true).await.close(None).await;
        observed::note_rewrites(self, &seen);
        self.runner.ignored_reads.note_observed(self.plan(), &self.id, &seen.touched);
        let Some(hindrance) = seen.hindrance.take() else {
            (ticket.seen, ticket.reused_reads) = (seen, reused_reads);
            return attempt;
        };
        if let Some(reuse) = self.reuse() {
            ticket.give_up_observing(reuse.caches(self.plan()));
        }
        std::fs::remove_file(&ticket.setup.log).ok();
        let (mut attempt, ..) = observed::run(self, false).await.close(None).await;
        attempt.notes.push(format!(
            "{} was stopped and started again unobserved, because {hindrance}. On this machine it now runs \
             unobserved from the start; `cache.observe = false` makes that so everywhere",
            self.id
        ));
        attempt
    }
}
