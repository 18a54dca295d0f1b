//! Tells the user's files from those that gate, tools and editors write beside them.

use std::collections::{BTreeMap, HashSet};
use std::sync::{Arc, OnceLock};

use crate::plan::Plan;
use crate::record::store;
use crate::repo::globs::Globs;
use crate::repo::{Digest, Repo, RepoError, Survey, paths};

/// Lists the files that earlier runs' steps made, each as the last run left it.
const MADE: &str = ".gate/out/made";

pub struct Sorter {
    plan: Arc<Plan>,
    /// The flaky registry, which a run may change.
    registry: Option<String>,
    made: OnceLock<BTreeMap<String, Digest>>,
}

/// The sorter with its globs compiled and git asked, which most runs never need.
pub(super) struct Kinds<'a> {
    sorter: &'a Sorter,
    reports: Arc<Globs>,
    tracked: HashSet<&'a str>,
    tracked_folders: HashSet<&'a str>,
    leftovers: Arc<Globs>,
    regenerated: Arc<Globs>,
    source: Arc<Globs>,
    config: Arc<Globs>,
}

impl Sorter {
    pub fn new(plan: Arc<Plan>, registry: Option<String>) -> Self {
        Self { plan, registry, made: OnceLock::new() }
    }

    pub(super) fn repo(&self) -> &Repo {
        &self.plan.repo
    }

    pub(super) fn kinds(&self) -> Result<Kinds<'_>, RepoError> {
        let globs = &self.plan.pipeline.paths;
        let tracked: HashSet<&str> = self.repo().status()?.tracked.iter().map(String::as_str).collect();
        Ok(Kinds {
            sorter: self,
            reports: Globs::new(&[&globs.reports[..], &self.plan.request.written].concat())?,
            tracked_folders: tracked.iter().map(|file| paths::parent(file)).collect(),
            tracked,
            leftovers: Globs::new(&globs.leftovers)?,
            regenerated: Globs::new(&globs.regenerated)?,
            source: Globs::new(&globs.source)?,
            config: Globs::new(&globs.config)?,
        })
    }

    /// What steps made in earlier runs. A list that is lost only makes gate stricter.
    pub(super) fn made(&self) -> &BTreeMap<String, Digest> {
        self.made.get_or_init(|| {
            let json = std::fs::read(self.repo().root.join(MADE)).unwrap_or_default();
            serde_json::from_slice(&json).unwrap_or_default()
        })
    }

    /// Adds to the files that steps made, and forgets those that are gone.
    pub(super) fn remember(&self, outputs: &[String], tree: &Survey) {
        let all = self.made().keys().chain(outputs);
        let made: BTreeMap<String, Digest> =
            all.filter_map(|file| Some((file.clone(), *tree.digest(file)?))).collect();
        if made != *self.made() {
            let path = self.repo().root.join(MADE);
            store::write_atomically(&path, |file| Ok(serde_json::to_writer(file, &made)?)).ok();
        }
    }
}

impl Kinds<'_> {
    /// A report of gate's, or the flaky registry.
    pub fn is_gates(&self, file: &str) -> bool {
        self.reports.matches(file) || self.sorter.registry.as_deref() == Some(file)
    }

    pub fn is_regenerated(&self, file: &str) -> bool {
        self.regenerated.matches(file)
    }

    pub fn is_tracked(&self, file: &str) -> bool {
        self.tracked.contains(file)
    }

    pub fn is_source(&self, file: &str) -> bool {
        self.source.matches(file)
    }

    pub fn is_code(&self, file: &str) -> bool {
        self.is_source(file) || self.config.matches(file)
    }

    /// Whether it lies where tools write, be it tracked or not.
    pub fn is_generated(&self, file: &str) -> bool {
        self.leftovers.matches(file)
    }

    /// Code beside tracked files is the user's, even in a folder called `build`.
    pub fn is_leftover(&self, file: &str) -> bool {
        let is_new_source = || self.is_code(file) && self.tracked_folders.contains(paths::parent(file));
        !self.is_tracked(file) && self.is_generated(file) && !is_new_source()
    }
}
