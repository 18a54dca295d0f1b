//! Flaky tests: who is in quarantine, and what is known about each.

mod entry;
mod reach;
mod registry;

pub use entry::entry;
pub use reach::Reach;
pub use registry::{Answer, Contents, DECISION, Registry, RegistryError};

use crate::expr;
use crate::pipeline::{Condition, Diagnostics};
use crate::plan::Plan;
use crate::record::{Category, Finding, FlakyEntry, FlakyState, FlakyStatus, FlakyTest, Level, TestKey};
use crate::repo::RepoError;
use crate::text;

#[derive(Debug, thiserror::Error)]
pub enum FlakyError {
    #[error("`[flaky]` cannot be evaluated: {0}")]
    Settings(#[from] expr::ExprError),
    #[error("`flaky.reruns` must give a whole number")]
    Reruns,
    #[error(transparent)]
    Registry(#[from] RegistryError),
}

impl From<FlakyError> for Diagnostics {
    fn from(error: FlakyError) -> Self {
        error.to_string().into()
    }
}

impl From<RegistryError> for Diagnostics {
    fn from(error: RegistryError) -> Self {
        error.to_string().into()
    }
}

/// The registry as a run found it, and the run's settings for it.
pub struct Quarantine {
    pub registry: Registry,
    pub contents: Contents,
    pub reruns: u32,
    pub may_add: bool,
    guards: bool,
}

impl Quarantine {
    /// `None` for a pipeline in which no step has `rerun`.
    pub fn open(plan: &Plan) -> Result<Option<Self>, FlakyError> {
        let settings = &plan.pipeline.flaky;
        let (Some(path), Some(reruns)) = (&settings.registry, &settings.reruns) else { return Ok(None) };
        let registry = Registry::at(&plan.policy_root, expr::text(path, &plan.context)?);
        let reruns = u32::try_from(expr::eval(reruns, &plan.context)?).map_err(|_| FlakyError::Reruns)?;
        let holds = |condition| Condition::holds(condition, false, &plan.context);
        Ok(Some(Self {
            contents: registry.read()?,
            registry,
            reruns,
            may_add: holds(&settings.quarantine)?
                && plan.request.policy_from.is_none()
                && !plan.repo.is_checkout(),
            guards: holds(&settings.guard)?,
        }))
    }

    pub fn entries(&self) -> impl Iterator<Item = &FlakyEntry> {
        self.contents.entries.iter().filter(|entry| entry.status == FlakyStatus::Quarantined)
    }

    /// An entry belongs to the step that it names. One that another tool wrote names none, and serves all.
    pub fn holds(&self, plan: &Plan, step: &str, test: &TestKey) -> bool {
        let is_foreign = |entry: &FlakyEntry| entry.test.is_none() && plan.dag.step(&entry.suite).is_none();
        let is_named = |entry: &FlakyEntry| {
            entry.test_id == test.id() || entry.test.is_none() && entry.test_id == test.name
        };
        self.entries().any(|entry| (entry.suite == step || is_foreign(entry)) && is_named(entry))
    }

    pub fn count_in(&self, step: &str) -> usize {
        self.entries().filter(|entry| entry.suite == step).count()
    }

    /// The newest answer about this test or its likely cause.
    pub fn answer_for(&self, entry: &FlakyEntry) -> Option<Answer> {
        let newest = || self.contents.decisions.iter().rev();
        let by_cause = || {
            newest().find(|decision| {
                decision.cause.is_some() && decision.cause.as_ref() == entry.suspected_causes.first()
            })
        };
        newest()
            .find(|decision| decision.test_id == entry.test_id)
            .or_else(by_cause)
            .map(|decision| decision.answer)
    }

    /// The tests that were in quarantine when the run began, for its record.
    pub fn listed(&self) -> impl Iterator<Item = FlakyTest> {
        let message = |entry: &FlakyEntry| {
            format!(
                "{} is quarantined: a failure does not block if a rerun passes, and its pass is not counted",
                entry.test_id
            )
        };
        self.entries().map(move |entry| FlakyTest {
            state: FlakyState::Quarantined,
            message: message(entry),
            entry: entry.clone(),
        })
    }

    /// On a guarded lane, a finding for each quarantined test whose modules the change touches.
    pub fn guard(&self, plan: &Plan, added: &[FlakyTest]) -> Result<Vec<Finding>, RepoError> {
        let added = added.iter().filter(|test| test.state == FlakyState::Quarantined).map(|test| &test.entry);
        let mut findings = Vec::new();
        for entry in self.entries().chain(added).filter(|_| self.guards) {
            let change = plan.change()?;
            // With no base, any file may be part of the change.
            let unknown = change.no_base.is_some();
            if let Some(module) = entry.modules.iter().find(|module| {
                unknown
                    || change.touches(module)
                    || !crate::repo::paths::below(&change.files, module).is_empty()
            }) {
                let message = format!(
                    "the change {} {module}, which the quarantined test {} should guard",
                    if unknown { "has no base, and may touch" } else { "touches" },
                    entry.test_id
                );
                let fix = format!(
                    "make the test steady, then run `gate flaky clear {}`",
                    text::quote(&entry.test_id)
                );
                findings.push(
                    Finding::new(Level::Error, message)
                        .at(module, None, None)
                        .rule(Some("quarantined-module"))
                        .category(Category::Notice)
                        .suggestion(Some(&fix)),
                );
            }
        }
        Ok(findings)
    }
}
