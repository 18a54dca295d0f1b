//! What the commands of one sandbox share: an environment, their confinement, and what they left running.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fmt;
use std::fs::File;
use std::path::PathBuf;
use std::sync::Mutex;

use super::watchdog::Watchdog;
use crate::observe::{Confinement, Refusal};
use crate::os::Tree;
use crate::os::locked;

pub struct Isolation {
    pub(super) env: BTreeMap<OsString, OsString>,
    /// A folder that the commands can read, for the files that hold their text.
    pub(super) scripts: PathBuf,
    /// `None` where gate cannot confine.
    pub(super) confinement: Option<Confinement>,
    /// Without confinement there is no supervisor to know the processes, so their groups are kept here.
    groups: Mutex<Vec<(Tree, Option<Watchdog>)>>,
    /// Keeps the package caches from being trimmed while the commands may use them.
    _packages_lock: File,
}

impl Isolation {
    pub fn new(
        env: BTreeMap<OsString, OsString>,
        scripts: PathBuf,
        confinement: Option<Confinement>,
        packages_lock: File,
    ) -> Self {
        Self { env, scripts, confinement, groups: Mutex::default(), _packages_lock: packages_lock }
    }

    pub fn variable(&self, name: &str) -> Option<&OsStr> {
        self.env.get(OsStr::new(name)).map(OsString::as_os_str)
    }

    /// What its running commands have been refused so far.
    pub fn refusals(&self) -> Vec<Refusal> {
        self.confinement.as_ref().and_then(|confinement| confinement.refusals().ok()).unwrap_or_default()
    }

    /// Kills what its commands left running.
    pub fn stop_all(&self) {
        if let Some(confinement) = &self.confinement {
            confinement.stop_all();
        }
        for (tree, watchdog) in locked(&self.groups).drain(..) {
            tree.kill();
            // While the watchdog has not been waited for, no other group can get the tree's id.
            drop(tree);
            drop(watchdog);
        }
    }

    /// Lets what a command started live on for the later ones.
    pub(super) fn adopt(&self, tree: Tree, watchdog: Option<Watchdog>) {
        if self.confinement.is_some() {
            tree.release();
        } else {
            locked(&self.groups).push((tree, watchdog));
        }
    }
}

impl Drop for Isolation {
    fn drop(&mut self) {
        self.stop_all();
    }
}

impl fmt::Debug for Isolation {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.debug_struct("Isolation")
            .field("is_confined", &self.confinement.is_some())
            .finish_non_exhaustive()
    }
}
