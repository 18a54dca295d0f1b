//! Runs one step of any kind, and decides its status.

pub mod ask;
mod asked;
mod attempt;
mod batches;
mod check;
mod command;
mod debt;
mod derive;
mod environment;
pub mod fix;
mod focus;
pub mod group;
mod inputs;
mod job;
mod known;
mod label;
mod lookup;
mod memory;
mod observed;
mod outputs;
mod prepare;
mod reading;
pub mod rerun;
mod reuse;
mod runner;
mod seen;
mod served;
mod service;
mod setup;
mod stores;
pub mod suite;
mod unseen;

use tokio::sync::{oneshot, watch};
use tokio::time::Instant;

use attempt::Attempt;

use crate::expr;
use crate::pipeline::Condition;
use crate::plan::Enforcement;
use crate::process::Stop;
use crate::record::{Category, Finding, Level, Outcome, Status};
use crate::unverified::Unverified;
pub use job::{Done, Job};
pub use runner::{Observer, Runner};
pub use stores::Reuse;

impl Job {
    /// Opens its group's sandbox, if it has one.
    async fn open(&self) -> Result<(), Unverified> {
        match &self.group {
            Some(group) => group.open(self).await.map(drop),
            None => Ok(()),
        }
    }

    pub fn blank(&self) -> Outcome {
        let mut outcome = self.unit().blank();
        outcome.step.id.clone_from(&self.id);
        outcome
    }

    /// A `value` step starts no process and takes no job slot.
    pub fn compute(&self, data: &serde_json::Value) -> Outcome {
        let mut outcome = self.blank();
        match expr::compute(data, &self.context).and_then(|value| expr::to_json(&value)) {
            Ok(output) => {
                outcome.step.output = output;
                derive::apply(self, &self.context, &mut outcome);
            }
            Err(mistake) => outcome.mark_unverified(format!("`value` cannot be evaluated: {mistake}")),
        }
        outcome.step.optional &= outcome.step.reason.is_none();
        label::apply(self, &mut outcome);
        self.weigh(&mut outcome.findings);
        self.conclude(outcome)
    }

    fn clock(&self, outcome: &mut Outcome, started: Instant) {
        outcome.step.started_ms = (started - self.runner.started).as_millis() as u64;
        outcome.step.duration_ms = started.elapsed().as_millis() as u64;
    }

    pub async fn run(self) -> Done {
        if let Some(outcome) = group::after_given_up(&self) {
            return Done { outcome, parts: Vec::new() };
        }
        let started = Instant::now();
        let mut done = match self.unit().commands.run {
            Some(_) => self.whole_command().await,
            None if self.unit().step.ask.is_some() => {
                Done { outcome: Box::pin(self.first_reply()).await, parts: Vec::new() }
            }
            None => Done { outcome: Box::pin(check::run(&self)).await, parts: Vec::new() },
        };
        self.clock(&mut done.outcome, started);
        done
    }

    /// Tests that were left out after a failure run after all if that failure is excused.
    async fn whole_command(&self) -> Done {
        let first = self.command().await;
        if !first.outcome.step.stopped_early
            || first.outcome.step.status == Status::Failed
            || self.is_stopping()
        {
            return first;
        }
        let mut second = Box::pin(Self { runs_all_tests: true, ..self.clone() }.command()).await;
        second.outcome.flaky.splice(..0, first.outcome.flaky);
        second
    }

    async fn command(&self) -> Done {
        let early = self.runner.early.lock().ok().and_then(|mut all| all.remove(&self.unit));
        let (mut attempt, ticket) = match early {
            Some(early) => early.await.unwrap_or_else(|_| panic!("the command that started early is lost")),
            None => self.first_attempt().await,
        };
        let keepsake = ticket.map(|ticket| (ticket, serde_json::json!(attempt)));
        let mut outcome = self.outcome_of(&mut attempt);
        label::drop_neighbours_warnings(self, &mut outcome);
        label::apply(self, &mut outcome);
        fix::mark(self.plan(), self.unit(), &mut outcome.findings);
        let lenient = debt::for_other_release(self, &mut outcome).await;
        let judge = lenient.as_ref().unwrap_or(self);
        debt::mark(judge, &mut outcome).await;
        judge.weigh(&mut outcome.findings);
        group::judge_exit(self, &mut attempt, &mut outcome);
        rerun::judge(self, &attempt, &mut outcome).await;
        self.guard_excuses(&mut attempt, &mut outcome);
        self.drop_findings_in_ignored_files(&mut outcome.findings);
        group::blame_service(self, &mut outcome);
        let mut outcome = self.conclude(outcome);
        if let Some(group) = self.group.as_ref().filter(|_| self.unit().is_sandboxed()) {
            match &attempt.left_to_ci {
                Some(reason) => group::leave_to_ci(&mut outcome, reason),
                None => group::compare_after_gap(self, group, &mut outcome).await,
            }
            if outcome.left_to_ci.is_some() {
                return Done { outcome, parts: Vec::new() };
            }
        }

        let parts =
            attempt.parts.drain(..).map(|(stage, reading)| self.part(&outcome, stage, reading)).collect();
        let done = Done { outcome: self.conclude(outcome), parts };
        if let Some((ticket, result)) = keepsake {
            self.keep(ticket, result, &done.parts.iter().chain([&done.outcome]).collect::<Vec<_>>()).await;
        }
        done
    }

    /// What a command said, before any finding is weighed.
    fn outcome_of(&self, attempt: &mut Attempt) -> Outcome {
        let mut outcome = self.blank();
        attempt.fill(&mut outcome);
        outcome.notes.append(&mut attempt.notes);
        if attempt.completed {
            derive::apply(self, &attempt.context, &mut outcome);
        }
        attempt.explain_exit(self, &mut outcome);
        outcome
    }

    /// Runs the command alone. The step takes its result when its turn comes.
    pub fn start_early(self, stop: watch::Receiver<Stop>) -> impl Future<Output = ()> + use<> {
        let (sender, receiver) = oneshot::channel();
        if let Ok(mut all) = self.runner.early.lock() {
            all.insert(self.unit, receiver);
        }
        async move { _ = sender.send(Self { stop, ..self }.first_attempt().await) }
    }

    fn weigh(&self, findings: &mut [Finding]) {
        for finding in findings {
            self.runner.severities.apply(finding);
            if let Some(why) = self.excuse(finding) {
                finding.excuse(why);
            }
        }
    }

    /// Why the repository's own CI would not fail on a finding, if it would not.
    fn excuse(&self, finding: &Finding) -> Option<&'static str> {
        match self.unit().enforcement {
            Enforcement::Advisory(why) => Some(why),
            Enforcement::NewOnly(why) if finding.new == Some(false) => Some(why),
            _ => self.is_in_ignored_file(finding).then_some("git ignores this file, so CI does not see it"),
        }
    }

    /// For a linter's finding. A file that an earlier step has built is there in CI too.
    fn is_in_ignored_file(&self, finding: &Finding) -> bool {
        let (unit, repo) = (self.unit(), &self.plan().repo);
        let is_ignored = |file: &String| {
            !file.starts_with('/')
                && !file.starts_with("../")
                && repo.files().is_ok_and(|all| all.binary_search(file).is_err())
                && repo.root.join(file).is_file()
        };
        unit.tool.is_some()
            && unit.category == Some(Category::Lint)
            && unit.needs.is_empty()
            && finding.file.as_ref().is_some_and(is_ignored)
    }

    /// A linter that walks into installed packages reports thousands of findings. One shows why its command failed.
    fn drop_findings_in_ignored_files(&self, findings: &mut Vec<Finding>) {
        let is_excused = |finding: &Finding| !self.is_blocking(finding) && self.is_in_ignored_file(finding);
        let first = findings.iter().find(|finding| is_excused(finding)).cloned();
        findings.retain(|finding| !is_excused(finding));
        findings.extend(first.map(|finding| Finding { fixable: false, ..finding }));
    }

    fn is_blocking(&self, finding: &Finding) -> bool {
        finding.severity >= self.plan().pipeline.fail_on
    }

    /// When every error of a command that failed has been excused, asks whether they told the whole story.
    fn guard_excuses(&self, attempt: &mut Attempt, outcome: &mut Outcome) {
        let excused = outcome.findings.iter().any(|finding| finding.level == Level::Error)
            && !outcome.findings.iter().any(|finding| self.is_blocking(finding));
        if !excused
            || attempt.exit_code == Some(0)
            || self.unit().is_advisory()
            || outcome.step.reason.is_some()
        {
            return;
        }
        if let Some(crash) = attempt.odd_exit.take() {
            let mut extra =
                Outcome { findings: vec![crash], step: outcome.step.clone(), ..Outcome::default() };
            label::apply(self, &mut extra);
            self.weigh(&mut extra.findings);
            outcome.findings.extend(extra.findings);
        } else if !self.unit().blocks_only_new()
            && Condition::holds(&self.unit().step.stops_early, false, &self.context).unwrap_or(true)
        {
            outcome.mark_unverified("its findings are excused, but the command stops at its first failure, so the rest of it did not run");
            outcome.step.fix = Some("make each part of the command a step of its own".into());
        }
    }

    fn part(&self, whole: &Outcome, stage: String, reading: attempt::Reading) -> Outcome {
        let mut part = self.blank();
        part.step.id = format!("{}:{stage}", self.id);
        part.step.stage = Some(stage);
        part.step.cached = whole.step.cached;
        (part.step.log, part.step.fix) = (whole.step.log.clone(), whole.step.fix.clone());
        if reading.asked == 0 && reading.unverified.is_none() {
            part.step.quiet = true;
            return part
                .skip(crate::record::SkipKind::NotApplicable, "the step reads nothing for this stage");
        }
        reading.fill(&mut part);
        label::apply(self, &mut part);
        self.weigh(&mut part.findings);
        self.conclude(part)
    }

    /// A step with a blocking finding fails, even if the rest of it is unverified.
    fn conclude(&self, mut outcome: Outcome) -> Outcome {
        outcome.step.status = match outcome.findings.iter().any(|finding| self.is_blocking(finding)) {
            true => Status::Failed,
            false => outcome.step.status.max(Status::Passed),
        };
        outcome
    }
}
