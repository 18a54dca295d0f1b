//! Runs failed tests again, and deals with those that then pass.

use std::collections::HashSet;

use indexmap::IndexMap;

use super::attempt::Attempt;
use super::job::{Invocation, Job};
use super::observed;
use crate::expr::{self, ExprError};
use crate::flaky::{self, Answer, Quarantine, Reach};
use crate::process::Stop;
use crate::record::{
    Category, Evidence, Finding, FlakyEntry, FlakyState, FlakyTest, Level, Outcome, Severity, TestCounts,
    TestKey,
};
use crate::repo::paths;
use crate::text;

#[derive(Debug, thiserror::Error)]
pub enum NoRerun {
    #[error("its runner cannot be told which tests to run")]
    NoFilter,
    #[error(transparent)]
    Expression(#[from] ExprError),
}

/// A failure that names one test, which can be run again.
fn failed_test(finding: &Finding) -> Option<TestKey> {
    finding
        .test
        .as_ref()
        .filter(|_| finding.level == Level::Error && finding.rule.as_deref() != Some(Finding::SUITE_ERROR))
        .map(TestKey::from)
}

/// A runner's text and its report may join a test's titles differently, as in `a > b` and `a::b`.
fn key_of(test: &TestKey) -> String {
    test.id().replace("::", " ").replace(" > ", " ")
}

/// What one more run of some tests, or of all, showed.
pub struct Round {
    failed: HashSet<String>,
    passed: HashSet<String>,
    counts: TestCounts,
    /// It ran to its end, and only failed tests stand between it and a pass.
    is_sound: bool,
}

impl Round {
    fn of(attempt: &Attempt) -> Self {
        let parsed = &attempt.reading.parsed;
        let failed: HashSet<String> =
            parsed.findings.iter().filter_map(failed_test).map(|test| key_of(&test)).collect();
        let broke = parsed
            .findings
            .iter()
            .any(|finding| finding.level == Level::Error && failed_test(finding).is_none());
        let is_explained = attempt.exit_code == Some(0) || !failed.is_empty();
        Self {
            is_sound: attempt.completed && attempt.reading.unverified.is_none() && !broke && is_explained,
            passed: parsed.passed.iter().map(key_of).collect(),
            counts: parsed.tests.unwrap_or_default(),
            failed,
        }
    }

    /// Whether the output says which tests passed, and not just how many.
    pub fn names_passes(&self) -> bool {
        !self.passed.is_empty()
    }

    pub fn has_failures(&self) -> bool {
        !self.failed.is_empty()
    }

    /// Whether the test passed, or `None` if nothing shows that it ran. Where the output names no pass, at
    /// least `expected` tests must have run.
    pub fn result(&self, test: &TestKey, expected: u64) -> Option<bool> {
        if self.failed.contains(&key_of(test)) {
            return Some(false);
        }
        let is_counted = !self.names_passes() && self.counts.passed + self.failed.len() as u64 >= expected;
        (self.is_sound && (is_counted || self.passed.contains(&key_of(test)))).then_some(true)
    }
}

/// Runs just these tests.
pub async fn alone(job: &Job, tests: &[TestKey], round: u32) -> Result<Round, NoRerun> {
    let command = job.unit().commands.rerun.as_ref().ok_or(NoRerun::NoFilter)?;
    let local = |test: &TestKey| TestKey {
        file: test.file.as_ref().map(|file| paths::argument(&paths::relative(job.unit().folder(), file))),
        ..test.clone()
    };
    let names: Vec<&str> = tests.iter().map(|test| test.name.as_str()).collect();
    let context = job.context.with([
        ("tests", expr::value_of(&names)),
        ("failures", expr::value_of(&tests.iter().map(local).collect::<Vec<_>>())),
    ]);
    if command.lines(&context.with([("out", "".into())]))?.concat().trim().is_empty() {
        return Err(NoRerun::NoFilter);
    }
    let invocation =
        Invocation { command, context, tag: format!(".rerun-{round}"), ..Invocation::first(job) };
    let mut round = Round::of(&observed::again(job, invocation).await);
    // A failure under another name may be one of these tests, so no count shows that they passed.
    let is_asked = |failed: &String| tests.iter().any(|test| key_of(test) == *failed);
    round.is_sound &= round.names_passes() || round.failed.iter().all(is_asked);
    Ok(round)
}

/// Runs the step's whole command again, so that each test meets what the others leave behind.
pub async fn together(job: &Job, round: u32) -> Round {
    let invocation = Invocation { tag: format!(".repeat-{round}"), ..Invocation::first(job) };
    Round::of(&observed::again(job, invocation).await)
}

/// A failed test, and what has been learnt of it since.
struct Case {
    test: TestKey,
    failure: Finding,
    is_quarantined: bool,
    /// From the reruns without the other tests.
    alone: Evidence,
    passed_together: bool,
    needs_repeat: bool,
    reach: Option<Reach>,
}

impl Case {
    /// A quarantined test that passed alone is excused, unless the change may have let state leak into it.
    fn is_excused(&self) -> bool {
        self.is_quarantined
            && (self.passed_together || self.alone.passes > 0 && self.reach.is_none() && !self.needs_repeat)
    }

    /// Whether a repeat of the whole command could change what becomes of it.
    fn awaits_repeat(&self, round: u32) -> bool {
        match self.is_quarantined {
            true => !self.is_excused() && (self.alone.passes > 0 || self.alone.reruns == 0),
            false => self.alone.passes > 0 && round == 1,
        }
    }
}

pub(super) async fn judge(job: &Job, first: &Attempt, outcome: &mut Outcome) {
    let Some(quarantine) = &job.runner.quarantine else { return };
    let observed = super::group::observed_runner(job, first).filter(|_| job.unit().commands.rerun.is_none());
    let runner = observed.as_ref().unwrap_or(job);
    if runner.unit().commands.rerun.is_none() {
        return;
    }
    let mut cases = cases(job, quarantine, outcome);
    uncount_passes(job, quarantine, first, outcome);
    let most = job.plan().pipeline.flaky.most_failures;
    if cases.iter().filter(|case| !case.is_quarantined).count() > most {
        return outcome.notes.push(format!("{}: over {most} tests failed, so none was run again", job.id));
    }
    let crashed = outcome
        .findings
        .iter()
        .any(|finding| job.is_blocking(finding) && finding.category == Category::Crash);
    if cases.is_empty() || !first.completed || crashed {
        return;
    }

    rerun_alone(runner, &mut cases, quarantine.reruns).await;
    for case in cases.iter_mut().filter(|case| case.alone.passes > 0) {
        case.reach = Reach::of(job.plan(), runner.unit(), &case.test, &case.failure);
    }
    // A script stops at the runner's failure, so only a pass of the whole script shows that the rest is sound.
    let needs_repeat = observed.is_some();
    cases.iter_mut().for_each(|case| case.needs_repeat = needs_repeat);
    repeat_together(job, first, &mut cases, quarantine.reruns).await;
    if job.is_stopping() {
        return;
    }
    for case in &cases {
        excuse(job, quarantine, case, outcome).await;
    }
}

/// One for each test whose failure blocks.
fn cases(job: &Job, quarantine: &Quarantine, outcome: &Outcome) -> Vec<Case> {
    let mut failures: IndexMap<TestKey, &Finding> = IndexMap::new();
    for finding in outcome.findings.iter().filter(|finding| job.is_blocking(finding)) {
        if let Some(test) = failed_test(finding) {
            failures.entry(test).or_insert(finding);
        }
    }
    let case = |(test, failure): (TestKey, &Finding)| Case {
        is_quarantined: quarantine.holds(job.plan(), &job.id, &test),
        test,
        failure: failure.clone(),
        alone: Evidence::default(),
        passed_together: false,
        needs_repeat: false,
        reach: None,
    };
    failures.into_iter().map(case).collect()
}

/// The pass of a quarantined test proves nothing.
fn uncount_passes(job: &Job, quarantine: &Quarantine, first: &Attempt, outcome: &mut Outcome) {
    let holds = |test: &TestKey| quarantine.holds(job.plan(), &job.id, test);
    let passed = &first.reading.parsed.passed;
    let uncounted = if passed.is_empty() && outcome.step.whole {
        let failed = outcome.findings.iter().filter_map(failed_test).filter(holds).count();
        quarantine.count_in(&job.id).saturating_sub(failed)
    } else {
        passed.iter().filter(|test| holds(test)).count()
    };
    outcome.step.tests.passed = outcome.step.tests.passed.saturating_sub(uncounted as u64);
}

/// A quarantined test gets at least one rerun, and no more after a pass.
async fn rerun_alone(job: &Job, cases: &mut [Case], reruns: u32) {
    for round in 1..=reruns.max(1) {
        let is_due =
            |case: &&mut Case| if case.is_quarantined { case.alone.passes == 0 } else { round <= reruns };
        let due: Vec<&mut Case> = cases.iter_mut().filter(is_due).collect();
        let tests: Vec<TestKey> = due.iter().map(|case| case.test.clone()).collect();
        if tests.is_empty() || job.is_stopping() {
            return;
        }
        let Ok(shown) = alone(job, &tests, round).await else { return };
        let mut any_ran = false;
        for case in due {
            let Some(passed) = shown.result(&case.test, tests.len() as u64) else { continue };
            any_ran = true;
            case.alone.reruns += 1;
            *(if passed { &mut case.alone.passes } else { &mut case.alone.failures }) += 1;
        }
        if !any_ran {
            return;
        }
    }
}

async fn repeat_together(job: &Job, first: &Attempt, cases: &mut [Case], reruns: u32) {
    let expected = first.reading.parsed.tests.map_or(1, |counts| counts.passed + counts.failed).max(1);
    for round in 1..=reruns.max(1) {
        if !cases.iter().any(|case| case.awaits_repeat(round)) || job.is_stopping() {
            return;
        }
        let shown = together(job, round).await;
        for case in cases.iter_mut().filter(|case| case.awaits_repeat(round)) {
            case.passed_together = shown.result(&case.test, expected) == Some(true);
        }
    }
}

/// Excuses a test's failure, or says on it why it stands.
async fn excuse(job: &Job, quarantine: &Quarantine, case: &Case, outcome: &mut Outcome) {
    let (is_excused, why) = if case.is_quarantined {
        let how =
            if case.alone.passes > 0 { "passed only without the other tests" } else { "passed on no rerun" };
        (case.is_excused(), format!("{} is quarantined, but {how}, so its failure stands", case.test.id()))
    } else if case.alone.passes > 0 {
        let entry = flaky::entry(job.plan(), job.unit(), &job.id, &case.test, &case.failure, case.alone);
        let (state, message) = decide(job, quarantine, case, &entry).await;
        outcome.flaky.push(FlakyTest { state, message: message.clone(), entry });
        (state == FlakyState::Quarantined, message)
    } else {
        return;
    };
    for finding in
        outcome.findings.iter_mut().filter(|finding| failed_test(finding).as_ref() == Some(&case.test))
    {
        if is_excused {
            (finding.severity, finding.reason) =
                (Severity::Info, Some("the test is quarantined as flaky".into()));
        } else {
            finding.suggestion = Some(why.clone());
        }
    }
}

async fn ask(job: &Job, question: String) -> Option<Answer> {
    let (observer, mut stop) = (job.runner.observer.clone(), job.stop.clone());
    let said_yes = tokio::select! {
        answer = tokio::task::spawn_blocking(move || observer.ask(&question)) => answer.ok()??,
        _ = stop.wait_for(|level| *level != Stop::No) => return None,
    };
    Some(if said_yes { Answer::Flaky } else { Answer::Real })
}

/// What becomes of a test that failed and then passed, and the words for it.
async fn decide(job: &Job, quarantine: &Quarantine, case: &Case, entry: &FlakyEntry) -> (FlakyState, String) {
    let reruns = text::count(case.alone.reruns as usize, "rerun");
    let seen = format!("{} failed, then passed on {} of {reruns}", entry.test_id, case.alone.passes);
    if !case.passed_together {
        let advice =
            "Look for state that leaks from one test into another, or a time limit that the load breaks";
        return (
            FlakyState::Flaky,
            format!("{seen} alone, but not when the whole command was repeated. {advice}"),
        );
    }
    let undecided = |unverified: String| {
        let command = format!("gate flaky decide {}", text::quote(&entry.test_id));
        let how = format!("Decide {} with `{command} flaky` or `{command} real`", flaky::DECISION);
        (FlakyState::Undecided, format!("{unverified}. {how}"))
    };
    // An answer about another case says nothing of what this change did.
    if let Some(reach) = &case.reach {
        return undecided(format!("{seen}. {reach}, so it is not quarantined: make it steady"));
    }
    if case.alone.passes == 1 {
        let mut answer = quarantine.answer_for(entry);
        if answer.is_none() && quarantine.may_add {
            answer =
                ask(job, format!("{seen}. That may be a rare real fault. Quarantine it as flaky?")).await;
            if let Some(Err(fault)) = answer.map(|answer| quarantine.registry.decide(entry, answer)) {
                return (FlakyState::Flaky, format!("{seen}, but {fault}"));
            }
        }
        match answer {
            Some(Answer::Flaky) => {}
            Some(Answer::Real) => {
                return (FlakyState::Flaky, format!("{seen}. A case like it was judged a real fault"));
            }
            None => return undecided(format!("{seen}, which may be a rare real fault")),
        }
    }
    let registry = &quarantine.registry;
    if !quarantine.may_add {
        let json = serde_json::to_string(entry).unwrap_or_default();
        let how = format!("To do so, commit this among the `entries` of {}: {json}", registry.shown);
        return (FlakyState::Flaky, format!("{seen}. This run may not quarantine it. {how}"));
    }
    match registry.add(entry) {
        Ok(()) => (FlakyState::Quarantined, format!("{seen}, and is now quarantined in {}", registry.shown)),
        Err(fault) => (FlakyState::Flaky, format!("{seen}, but {fault}")),
    }
}
