//! What the registry says of a test: its likely causes and its modules.

use crate::plan::{Plan, Unit};
use crate::record::{self, Evidence, Finding, FlakyEntry, FlakyStatus, TestKey};
use crate::text;

fn source_of(plan: &Plan, file: &str) -> String {
    text::read(&plan.repo.root.join(file), 16 * text::MIB).unwrap_or_default()
}

/// The last part of a test's name without its parameters, as it stands in the source.
fn bare_name(test: &TestKey) -> &str {
    let name = test.name.split('[').next().unwrap_or_default();
    name.rsplit("::").next().unwrap_or(name).rsplit(" > ").next().unwrap_or(name)
}

pub fn entry(
    plan: &Plan,
    unit: &Unit,
    step: &str,
    test: &TestKey,
    failure: &Finding,
    evidence: Evidence,
) -> FlakyEntry {
    let file = test.file.as_ref().or(failure.file.as_ref());
    let source = file.map(|file| source_of(plan, file)).unwrap_or_default();
    // The test's own lines say more than its neighbours', so their causes come first.
    let own: String = source
        .lines()
        .skip_while(|line| !line.contains(bare_name(test)))
        .take(15)
        .collect::<Vec<_>>()
        .join("\n");
    let texts = [format!("{own}\n{}", failure.message), source];
    let causes = texts.iter().flat_map(|text| {
        let shows = move |pattern: &String| regex::Regex::new(pattern).is_ok_and(|sign| sign.is_match(text));
        plan.pipeline
            .flaky
            .causes
            .iter()
            .filter(move |(_, pattern)| shows(pattern))
            .map(|(cause, _)| cause.clone())
    });
    let mut modules: indexmap::IndexSet<String> = file.cloned().into_iter().collect();
    modules
        .extend(file.and_then(|file| super::reach::imported_by(plan, unit, file).ok()).unwrap_or_default());
    FlakyEntry {
        test_id: test.id(),
        suite: step.to_owned(),
        status: FlakyStatus::Quarantined,
        first_seen: record::now(),
        updated_at: record::now(),
        evidence,
        suspected_causes: causes.collect::<indexmap::IndexSet<_>>().into_iter().collect(),
        modules: modules.into_iter().collect(),
        pipeline: Some(plan.request.pipeline.clone()),
        test: Some(test.clone()),
        other: Default::default(),
    }
}
