//! The paths that are neither a step's input nor its output: gate's own files, and the caches of tools.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::record::store::{OUT, STATE};
use crate::repo::globs::{GlobError, Globs};
use crate::repo::{Repo, paths};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Scratch {
    /// Globs for gate's reports.
    pub reports: Vec<String>,
    /// Globs for the caches of tools.
    pub caches: Vec<String>,
}

pub struct ScratchTest<'a> {
    repo: &'a Repo,
    home: String,
    reports: Arc<Globs>,
    caches: Arc<Globs>,
    /// Tells these globs from others.
    pub(super) name: String,
}

impl Scratch {
    pub fn compile<'a>(&self, repo: &'a Repo) -> Result<ScratchTest<'a>, GlobError> {
        let (reports, caches) = (Globs::new(&self.reports)?, Globs::new(&self.caches)?);
        Ok(ScratchTest {
            repo,
            home: repo.home.to_string_lossy().into_owned(),
            reports,
            caches,
            name: self.caches.join("\0"),
        })
    }
}

fn is_at_or_in(folder: &str, path: &str) -> bool {
    path.strip_prefix(folder).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

fn is_record(path: &str) -> bool {
    is_at_or_in(OUT, path) && !is_at_or_in(STATE, path)
}

impl ScratchTest<'_> {
    /// For a path from the root, or an absolute one.
    pub fn matches(&self, path: &str) -> bool {
        if path.starts_with('/') || path.starts_with("../") {
            // A run in a workspace keeps its records in the user's folder.
            return crate::record::run_files::holds(path)
                || paths::within(&self.home, path).is_some_and(is_record)
                || self.caches.matches(path);
        }
        is_record(path) || self.reports.matches(path) || self.caches.matches(path) && !self.repo.tracks(path)
    }
}
