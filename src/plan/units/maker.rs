//! What the making of every unit works with.

use std::sync::Arc;

use crate::ecosystem::config::Configs;
use crate::pipeline::{Diagnostics, Loaded, Step, Tool};
use crate::plan::check::Owner;
use crate::plan::compose::Use;
use crate::plan::decision::Decider;
use crate::plan::kinds::{self, Kinds};
use crate::plan::{Plan, Project, Supply, Unit, evidence};
use crate::record::ScopeKind;
use crate::repo::paths;

pub struct Maker<'a> {
    pub loaded: &'a Loaded,
    pub plan: &'a Plan,
    pub decider: &'a Decider<'a>,
    pub owners: &'a [Owner],
    pub(super) configs: Configs<'a>,
    kinds: Kinds<'a>,
}

pub(super) fn id_in(name: &str, folder: &str) -> String {
    if folder.is_empty() { name.to_owned() } else { format!("{name}[{folder}]") }
}

/// A use of a tool that nothing calls.
pub(super) fn usage<'u>(
    plan: &'u Plan,
    step: &'u Step,
    tool: &'u Tool,
    project: Option<&'u Arc<Project>>,
    supply: &Supply,
) -> Use<'u> {
    let pipeline = &plan.pipeline;
    let own = project.filter(|_| step.project.is_some());
    let supplier = own.or_else(|| evidence::supplier(tool, pipeline, None, &plan.projects));
    // A launcher such as `poetry run` would start the project's own release.
    let supplier = supplier.filter(|_| supply.pins.is_empty() || supply.installed().is_none());
    Use {
        pipeline,
        step,
        tool,
        project: project.map(|project| &**project),
        call: None,
        operands: &[],
        items: Vec::new(),
        measures: plan.measures_coverage(),
        launcher: supplier.map_or(&[], |project| &project.manifest.launcher),
        install: supply.hint().or(tool.install.clone()),
    }
}

impl<'a> Maker<'a> {
    pub fn new(decider: &'a Decider<'a>) -> Self {
        let (loaded, plan, owners) = (decider.loaded, decider.plan, decider.owners);
        let (configs, kinds) = (Configs::new(&plan.repo), Kinds::new(&plan.pipeline, &plan.repo));
        Self { loaded, plan, decider, owners, configs, kinds }
    }

    /// Globs for the files that a tool's configuration takes in. They matter only where the scope is narrow.
    pub(super) fn included(&self, tool: &Tool, folder: &str) -> Vec<String> {
        let entries = if self.plan.scope.kind == ScopeKind::Full { &[] } else { &tool.config[..] };
        let mut globs = Vec::new();
        // No glob of the tool's knows a script without an ending, but its configuration may take one in.
        let is_named =
            |file: &&String| !paths::name(file).contains('.') && self.configs.names(folder, entries, file);
        let scripts = self.plan.scope.files.iter().filter(|_| !entries.is_empty()).filter(is_named).cloned();
        for file in self.configs.included(folder, entries).into_iter().chain(scripts) {
            globs.push(
                paths::within(folder, &file).map_or_else(|| paths::name(&file).to_owned(), kinds::exactly),
            );
        }
        globs
    }

    pub(super) fn with_kinds_resolved(&self, mut step: Step, folder: &str) -> Step {
        step.files = self.kinds.resolved(&step.files, folder);
        step.widen = self.kinds.resolved(&step.widen, folder);
        step
    }

    pub(super) fn unit(
        &self,
        name: &str,
        id: String,
        step: Step,
        project: Option<&Arc<Project>>,
    ) -> Result<Unit, Diagnostics> {
        let step = self.with_kinds_resolved(step, project.map_or("", |project| &project.dir));
        Unit::new(self.loaded, self.plan, name, id, Arc::new(step), project.cloned())
    }
}
