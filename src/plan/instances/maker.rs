//! What the making of every unit works with.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use crate::declared::{Declared, Leftover};
use crate::ecosystem::config::Configs;
use crate::pipeline::{Diagnostics, Loaded, Step, Tool};
use crate::plan::calls::{Assigned, Calls, Owner};
use crate::plan::compose::Use;
use crate::plan::kinds::{self, Kinds};
use crate::plan::{Plan, Project, Supply, Unit, evidence};
use crate::record::ScopeKind;
use crate::repo::paths;

pub const TESTS: &str = "tests";
pub const BUILD: &str = "build";
pub(super) const NOT_IN_CI: &str = "the repository's CI does not run it";
pub(super) const OLD_AND_NOT_IN_CI: &str =
    "the repository's CI does not run it, and the change did not bring this";
pub(super) const SUITES_ELSEWHERE: &str = "it is an end-to-end suite, which runs in `release`";

pub struct Maker<'a> {
    pub loaded: &'a Loaded,
    pub plan: &'a Plan,
    pub declared: &'a Declared,
    pub calls: &'a Calls<'a>,
    pub owners: &'a [Owner],
    pub(super) configs: Configs<'a>,
    kinds: Kinds<'a>,
    /// The steps that a file of the team's says something about.
    touched: HashSet<String>,
    /// By a project's folder, the declared checks that take it in.
    pub(super) reaching: HashMap<&'a str, Vec<&'a Assigned<'a>>>,
}

#[derive(Default)]
pub struct Made {
    pub units: Vec<Unit>,
    pub left: Vec<Leftover>,
}

pub(super) fn id_in(name: &str, folder: &str) -> String {
    if folder.is_empty() { name.to_owned() } else { format!("{name}[{folder}]") }
}

impl<'a> Maker<'a> {
    pub fn new(
        loaded: &'a Loaded,
        plan: &'a Plan,
        declared: &'a Declared,
        calls: &'a Calls<'a>,
        owners: &'a [Owner],
    ) -> Self {
        let mut reaching: HashMap<&str, Vec<&Assigned>> = HashMap::new();
        for one in &calls.assigned {
            let folders: BTreeSet<&str> = one
                .tools()
                .map(|(_, folder)| folder)
                .chain([one.folder()])
                .chain(one.reaches.iter().map(String::as_str))
                .collect();
            folders.into_iter().for_each(|folder| reaching.entry(folder).or_default().push(one));
        }
        let (configs, kinds) = (Configs::new(&plan.repo), Kinds::new(&plan.pipeline, &plan.repo));
        Self {
            loaded,
            plan,
            declared,
            calls,
            owners,
            configs,
            kinds,
            touched: loaded.touched_steps(),
            reaching,
        }
    }

    pub(super) fn is_on(&self, var: &str) -> bool {
        self.plan.vars.get(var).is_some_and(|value| *value == true)
    }

    pub(super) fn measures(&self) -> bool {
        self.is_on(Tool::COVERAGE) && self.plan.pipeline.live_stages().any(|(name, _)| name == Tool::COVERAGE)
    }

    pub(super) fn is_dropped(&self, stage: Option<&String>) -> bool {
        stage.and_then(|stage| self.plan.pipeline.stages.get(stage)).is_some_and(|stage| stage.dropped)
    }

    /// Whether it is of a stage whose steps block less where CI does not run them.
    pub(super) fn may_be_spared(&self, step: &Step) -> bool {
        step.stage
            .as_ref()
            .is_some_and(|stage| stage == BUILD || self.plan.pipeline.declared.advising.contains(stage))
    }

    /// Whether the team has asked for a step, so that no declaration can weaken it.
    pub(super) fn is_wanted(&self, name: &str, step: &Step) -> bool {
        self.touched.contains(name) || self.is_locked(name, step)
    }

    pub(super) fn is_locked(&self, name: &str, step: &Step) -> bool {
        let locks = &self.loaded.locks;
        locks.steps.contains_key(name)
            || step.stage.as_ref().is_some_and(|stage| locks.stages.contains_key(stage))
    }

    pub(super) fn usage<'u>(
        &'u self,
        step: &'u Step,
        tool: &'u Tool,
        project: Option<&'u Arc<Project>>,
        supply: Option<&Supply>,
    ) -> Use<'u> {
        let pipeline = &self.plan.pipeline;
        let own = project.filter(|_| step.project.is_some());
        let supplier = own.or_else(|| evidence::supplier(tool, pipeline, None, &self.plan.projects));
        Use {
            pipeline,
            step,
            tool,
            project: project.map(|project| &**project),
            call: None,
            operands: &[],
            items: Vec::new(),
            measures: self.measures(),
            launcher: supplier.map_or(&[], |project| &project.manifest.launcher),
            install: supply.and_then(Supply::hint).or(tool.install.clone()),
        }
    }

    /// Globs for the files that a tool's configuration takes in. They matter only where the scope is narrow.
    pub(super) fn included(&self, tool: &Tool, folder: &str) -> Vec<String> {
        let entries = if self.plan.scope.kind == ScopeKind::Full { &[] } else { &tool.config[..] };
        let included = self.configs.included(folder, entries);
        included
            .iter()
            .map(|file| {
                paths::within(folder, file).map_or_else(|| paths::name(file).to_owned(), kinds::exactly)
            })
            .collect()
    }

    pub(super) fn unit(
        &self,
        name: &str,
        id: String,
        mut step: Step,
        project: Option<&Arc<Project>>,
    ) -> Result<Unit, Diagnostics> {
        let folder = project.map_or("", |project| &project.dir);
        (step.files, step.widen) =
            (self.kinds.resolved(&step.files, folder), self.kinds.resolved(&step.widen, folder));
        Unit::new(self.loaded, self.plan, name, id, Arc::new(step), project.cloned())
    }
}
