//! What all the steps of a run share.

use std::sync::Arc;

use tokio::sync::{OnceCell, oneshot, watch};
use tokio::time::Instant;

use super::attempt::Attempt;
use super::group::run::Groups;
use super::lookup::Ticket;
use super::stores::Reuse;
use crate::flaky::Quarantine;
use crate::plan::Plan;
use crate::process::Stop;
use crate::record::store::RunFolder;
use crate::record::{Outcome, redact};
use crate::repo::RepoError;
use crate::sandbox::Workspace;
use crate::tree::{Originals, Rewrites, Sorter};
use crate::verdict::Severities;

/// Hears of a run as it goes. It can change nothing but answer a question.
pub trait Observer: Send + Sync {
    fn started(&self, id: &str);
    fn finished(&self, outcome: &Outcome);
    /// How far a long step has come.
    fn progressed(&self, _id: &str, _said: &str) {}
    /// A test has failed, and its step is still running.
    fn test_failed(&self, _id: &str, _test: &str) {}
    /// Whether it wants `printed`.
    fn follows_output(&self) -> bool;
    fn printed(&self, id: &str, lines: &[u8]);
    /// A person's yes or no, if one is there to ask.
    fn ask(&self, question: &str) -> Option<bool>;
}

/// What all the steps of a run share.
pub struct Runner {
    pub plan: Arc<Plan>,
    pub folder: RunFolder,
    pub severities: Severities,
    pub quarantine: Option<Quarantine>,
    pub observer: Arc<dyn Observer>,
    pub stop: watch::Sender<Stop>,
    pub started: Instant,
    pub started_at: jiff::Timestamp,
    pub groups: Groups,
    pub reuse: Option<Reuse>,
    pub tree: Arc<Sorter>,
    pub originals: Originals,
    pub rewrites: Rewrites,
    pub ignored_reads: crate::tree::IgnoredReads,
    /// The commands that were started before their turn, by unit.
    pub(super) early: std::sync::Mutex<std::collections::HashMap<usize, oneshot::Receiver<Attempted>>>,
    pub(super) served: super::served::Served,
    pub(super) asked: crate::model::Shared,
    pub(super) base_copy: OnceCell<Result<Workspace, RepoError>>,
}

/// Why a run cannot start.
#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error(transparent)]
    Severity(#[from] crate::verdict::SeverityError),
    #[error(transparent)]
    Flaky(#[from] crate::flaky::FlakyError),
    #[error("cannot write to {}/.gate/out: {}", .0.display(), .1)]
    Folder(std::path::PathBuf, std::io::Error),
}

impl From<StartError> for crate::pipeline::Diagnostics {
    fn from(error: StartError) -> Self {
        error.to_string().into()
    }
}

impl Runner {
    pub fn new(plan: Arc<Plan>, observer: Arc<dyn Observer>) -> Result<Self, StartError> {
        let severities = Severities::new(&plan)?;
        let quarantine = Quarantine::open(&plan)?;
        let folder = RunFolder::create(&plan.repo.home)
            .map_err(|error| StartError::Folder(plan.repo.home.clone(), error))?;
        crate::model::keys(&plan.pipeline.models).iter().for_each(|key| redact::add(key));
        let repo = plan.repo.clone();
        redact::add_env_files(move || repo.env_files());
        let registry = quarantine.as_ref().map(|quarantine| quarantine.registry.shown.clone());
        Ok(Self {
            tree: Arc::new(Sorter::new(plan.clone(), registry)),
            originals: Originals::new(&folder.id),
            rewrites: Rewrites::default(),
            ignored_reads: Default::default(),
            reuse: Reuse::open(&plan),
            early: Default::default(),
            groups: Groups::new(&plan),
            plan,
            folder,
            severities,
            quarantine,
            observer,
            stop: watch::channel(Stop::No).0,
            started: Instant::now(),
            started_at: jiff::Timestamp::now(),
            served: Default::default(),
            asked: Default::default(),
            base_copy: OnceCell::new(),
        })
    }

    pub fn without_cache(self) -> Self {
        Self { reuse: None, ..self }
    }
}

pub(super) type Attempted = (Attempt, Option<Ticket>);
