//! The state of the groups in one run.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use tokio::sync::OnceCell;
use tokio::task::JoinSet;

use super::artifacts::{Artifacts, RunKey};
use super::chain::Chains;
use super::installs::Installs;
use super::state::{Exported, JobState, Started};
use crate::expr::{Context, Place, Value};
use crate::os::locked;
use crate::plan::{Plan, Unit};
use crate::record::Outcome;
use crate::repo::Repo;
use crate::sandbox::servers::Servers;
use crate::sandbox::{Sandbox, Tree};
use crate::unverified::Unverified;

/// Its fields are dropped in order, so its processes end before its servers stop.
pub struct Opened {
    /// `None` for a job that runs in the working tree.
    pub sandbox: Option<Sandbox>,
    pub(super) servers: Servers,
    pub(super) installs: Option<Installs>,
    pub(super) job_folder: PathBuf,
}

impl Opened {
    pub(super) fn job_folder(&self) -> &Path {
        &self.job_folder
    }

    pub fn repo(&self) -> Option<Arc<Repo>> {
        Some(self.sandbox.as_ref()?.workspace.repo())
    }

    pub fn root(&self) -> Option<&Path> {
        Some(self.sandbox.as_ref()?.workspace.root())
    }

    /// Makes the paths that expressions see lead into the workspace.
    pub(super) fn enter(&self, unit: &Unit, context: &Context) -> Context {
        let Some(Sandbox { workspace, .. }) = &self.sandbox else { return context.clone() };
        let as_value = |path: PathBuf| Value::from(path.to_string_lossy());
        let mut names = vec![
            ("root", as_value(workspace.root().to_owned())),
            ("state", as_value(workspace.kept().join("state"))),
        ];
        if let Some(project) = &unit.project {
            let path = as_value(workspace.root().join(&project.dir).components().collect());
            names.push(("project", minijinja::context! { path, ..project.facts() }));
        }
        let nested = unit.project.as_ref().map(|project| project.nested.clone()).unwrap_or_default();
        let path = unit.project.as_ref().and_then(|project| project.path.clone());
        Place { repo: workspace.repo(), folder: unit.folder().to_owned(), path, nested }
            .enter(&context.with(names))
    }
}

pub(super) struct BaseRun {
    pub group: Arc<GroupRun>,
    /// By the step's id. `None` for one that does not apply there.
    pub outcomes: HashMap<String, Option<Outcome>>,
}

/// One group in one run, on one tree.
pub struct GroupRun {
    /// Its place among the plan's groups.
    pub(super) index: usize,
    pub(super) tree: Tree,
    /// Opened by the first step that has to run.
    pub(super) opened: OnceCell<Result<Opened, Unverified>>,
    pub(super) state: Mutex<JobState>,
    pub(super) chains: Chains,
    /// The steps that have started, in order.
    pub(super) started: Mutex<Vec<Started>>,
    /// The same group on the base commit, which catches up when a step needs to compare.
    pub(super) base: tokio::sync::Mutex<Option<BaseRun>>,
}

impl GroupRun {
    pub(super) fn new(plan: &Plan, index: usize, tree: Tree) -> Self {
        Self {
            index,
            opened: OnceCell::new(),
            state: Mutex::new(JobState::new(&plan.groups[index])),
            chains: if tree == Tree::Working {
                Chains::of(plan, &plan.groups[index].members)
            } else {
                Chains::default()
            },
            tree,
            started: Mutex::default(),
            base: tokio::sync::Mutex::default(),
        }
    }

    pub(super) fn key(&self) -> RunKey {
        RunKey { group: self.index, is_base: self.tree != Tree::Working }
    }

    pub fn opened(&self) -> Option<&Opened> {
        self.opened.get()?.as_ref().ok()
    }

    /// Adds `job` and, once there is a workspace, makes paths lead into it.
    pub fn enter(&self, unit: &Unit, context: &Context) -> Context {
        let context =
            context.with([("job", locked(&self.state).value(self.opened().map(Opened::job_folder)))]);
        match self.opened() {
            Some(opened) => opened.enter(unit, &context),
            None => context,
        }
    }

    /// What earlier steps have exported: variables, and folders for PATH.
    pub fn exported(&self) -> Exported {
        locked(&self.state).exported.clone()
    }
}

/// The groups of a run that still have steps to end.
#[derive(Default)]
pub struct Groups {
    /// Each with the number of those steps.
    pub(super) open: Mutex<HashMap<usize, (Arc<GroupRun>, usize)>>,
    pub(super) closing: Mutex<JoinSet<()>>,
    pub(super) artifacts: Artifacts,
}

impl Groups {
    pub fn new(plan: &Plan) -> Self {
        let mut open = HashMap::new();
        for index in 0..plan.groups.len() {
            open.insert(
                index,
                (Arc::new(GroupRun::new(plan, index, Tree::Working)), plan.groups[index].members.len()),
            );
        }
        Self { open: Mutex::new(open), ..Self::default() }
    }

    pub fn of(&self, unit: &Unit) -> Option<Arc<GroupRun>> {
        Some(locked(&self.open).get(&unit.placement?.group)?.0.clone())
    }
}
