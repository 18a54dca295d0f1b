//! The file that lists flaky tests.

use std::fs::File;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::record::{self, FlakyEntry, FlakyStatus, store};
use crate::text;

const VERSION: &str = "1.0.0";
/// What a test opens that passed on just one rerun, or that the change may have made unsteady.
pub const DECISION: &str = "test.flaky_judgement";

/// gate's flaky registry.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Contents {
    pub schema_version: String,
    #[serde(default)]
    pub updated_at: String,
    pub entries: Vec<FlakyEntry>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub decisions: Vec<Decision>,
    /// Keys that other tools or later releases wrote.
    #[serde(flatten)]
    other: IndexMap<String, serde_json::Value>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Answer {
    /// Quarantine the test
    Flaky,
    /// It shows a real fault, and keeps failing the gate
    Real,
}

/// A person's answer, which serves later cases with the same likely cause.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Decision {
    pub decision: String,
    pub answer: Answer,
    pub test_id: String,
    pub cause: Option<String>,
    pub decided_at: String,
}

#[derive(Debug, thiserror::Error)]
pub enum RegistryError {
    #[error(
        "the flaky registry {path} is damaged: {cause}. Restore it from git, or delete it to start again"
    )]
    Damaged { path: String, cause: std::io::Error },
    #[error("the flaky registry {path} has the format {version}, and this gate reads {VERSION}")]
    Newer { path: String, version: String },
    #[error("{path} could not be written: {cause}")]
    Unwritable { path: String, cause: std::io::Error },
}

#[derive(Debug)]
pub struct Registry {
    root: PathBuf,
    /// Its path from the root.
    pub shown: String,
}

impl Registry {
    pub fn at(root: &Path, path: String) -> Self {
        Self { root: root.to_owned(), shown: path }
    }

    /// Only a file that is not there is an empty registry.
    pub fn read(&self) -> Result<Contents, RegistryError> {
        let damaged = |cause| RegistryError::Damaged { path: self.shown.clone(), cause };
        let contents: Contents = match text::read(&self.root.join(&self.shown), 64 * text::MIB) {
            Ok(json) => serde_json::from_str(&json).map_err(|error| damaged(std::io::Error::other(error)))?,
            Err(error) if error.kind() == ErrorKind::NotFound => Contents {
                schema_version: VERSION.into(),
                updated_at: String::new(),
                entries: vec![],
                decisions: vec![],
                other: IndexMap::new(),
            },
            Err(error) => return Err(damaged(error)),
        };
        match contents.schema_version.split('.').next() {
            Some("1") => Ok(contents),
            _ => Err(RegistryError::Newer { path: self.shown.clone(), version: contents.schema_version }),
        }
    }

    /// Reads, changes and replaces the file under a lock, so that two runs keep each other's entries.
    pub fn update(&self, change: impl FnOnce(&mut Contents)) -> Result<(), RegistryError> {
        let fault = |cause| RegistryError::Unwritable { path: self.shown.clone(), cause };
        let lock =
            store::prepare(&self.root).and_then(|out| File::create(out.join("flaky.lock"))).map_err(fault)?;
        lock.lock().map_err(fault)?;
        let mut contents = self.read()?;
        change(&mut contents);
        contents.updated_at = record::now();
        let write = |file: &mut dyn std::io::Write| {
            writeln!(file, "{}", record::redact::mask(&serde_json::to_string_pretty(&contents)?))
        };
        store::write_atomically(&self.root.join(&self.shown), write).map_err(fault)
    }

    pub fn add(&self, entry: &FlakyEntry) -> Result<(), RegistryError> {
        let entry = FlakyEntry { status: FlakyStatus::Quarantined, ..entry.clone() };
        self.update(|contents| {
            match contents
                .entries
                .iter_mut()
                .find(|known| known.test_id == entry.test_id && known.suite == entry.suite)
            {
                Some(known) => {
                    *known = FlakyEntry {
                        first_seen: known.first_seen.clone(),
                        other: known.other.clone(),
                        ..entry
                    }
                }
                None => contents.entries.push(entry),
            }
        })
    }

    pub fn decide(&self, entry: &FlakyEntry, answer: Answer) -> Result<(), RegistryError> {
        let cause = entry.suspected_causes.first().cloned();
        let decision = Decision {
            decision: DECISION.into(),
            answer,
            test_id: entry.test_id.clone(),
            cause,
            decided_at: record::now(),
        };
        self.update(|contents| contents.decisions.push(decision))
    }
}
