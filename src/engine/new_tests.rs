//! Finds the test files that a change adds and that no step read.

use crate::plan::Plan;
use crate::record::{Outcome, Status, StepResult};
use crate::repo::globs::Globs;
use crate::text;

const STEP: &str = "new-tests";

/// It only warns, since CI does not run those tests either.
pub fn unreached(plan: &Plan, outcomes: &[Outcome]) -> Option<Outcome> {
    let is_suite =
        |outcome: &&Outcome| plan.runs_tests(outcome.step.stage.as_deref()) && outcome.step.log.is_some();
    let suites: Vec<&Outcome> = outcomes.iter().filter(is_suite).collect();
    let is_known = |suite: &&Outcome| suite.reached.is_some() && suite.step.status == Status::Passed;
    if suites.is_empty() || !suites.iter().all(is_known) || plan.is_partial() || !plan.not_checked.is_empty()
    {
        return None;
    }
    let kinds = &plan.pipeline.paths;
    let [tests, sources, foreign] = [&kinds.test_names()[..], &kinds.source, &kinds.foreign].map(Globs::new);
    let (tests, sources, foreign) = (tests.ok()?, sources.ok()?, foreign.ok()?);
    let is_unreached = |file: &&String| {
        let is_test = tests.matches(file) && sources.matches(file) && !foreign.matches(file);
        is_test
            && plan.repo.root.join(file).is_file()
            && !suites.iter().flat_map(|suite| &suite.reached).any(|read| read.contains(*file))
    };
    let change = plan.change().ok()?;
    let unread: Vec<String> = change.files.iter().filter(is_unreached).cloned().collect();
    let on_base =
        plan.repo.git().filter(|_| !unread.is_empty())?.blobs(change.commit.as_ref()?, &unread).ok()?;
    let files: Vec<&String> =
        unread.iter().zip(on_base).filter(|(_, was)| was.is_none()).map(|(file, _)| file).collect();
    let step = StepResult {
        id: STEP.into(),
        name: STEP.into(),
        check: true,
        optional: !plan.request.strict,
        fix: Some("have the test command find it, as by quoting a pattern with `**`".into()),
        ..StepResult::default()
    };
    let reason = format!("no test runner read {}", text::some_of(&files));
    (!files.is_empty()).then(|| Outcome { step, ..Outcome::default() }.unverified(reason))
}
