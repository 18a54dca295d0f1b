//! One step of a plan: a declared step, or its instance for one project.

use std::ffi::OsString;
use std::sync::Arc;

use super::model::{Reads, Unit};
use super::{Gate, Plan, Project, Selection};
use crate::declared::Action;
use crate::expr::inspect::{self, Uses};
use crate::expr::{self, results};
use crate::pipeline::{Diagnostics, Loaded, Pipeline, Site, Step, parse_duration};
use crate::record::{Outcome, SkipKind, StepResult};
use crate::repo::paths;

impl Reads {
    pub fn of<'a>(sites: impl IntoIterator<Item = &'a Site<'a>>) -> Self {
        sites.into_iter().map(|site| inspect::inspect(site.source, site.form)).collect()
    }

    pub fn has(&self, name: &str) -> bool {
        self.names.contains(name)
    }

    pub fn results(&self) -> bool {
        self.all_results || !self.steps.is_empty()
    }

    pub fn repository(&self) -> bool {
        inspect::REPO_FUNCTIONS.iter().any(|name| self.has(name))
    }
}

impl FromIterator<Uses> for Reads {
    fn from_iter<I: IntoIterator<Item = Uses>>(all: I) -> Self {
        let mut reads = Self::default();
        for mut path in all.into_iter().flat_map(|uses| uses.references).map(|reference| reference.path) {
            match (path[0].as_str(), path.get(1)) {
                ("steps", Some(name)) => _ = reads.steps.insert(name.clone()),
                (root, _) => reads.all_results |= results::NAMES.contains(&root),
            }
            reads.names.insert(path.swap_remove(0));
        }
        reads
    }
}

impl Unit {
    /// One that a gate keeps from running, so that nothing else about it is worked out.
    pub(super) fn idle(
        plan: &Plan,
        name: &str,
        id: String,
        step: &Arc<Step>,
        project: Option<Arc<Project>>,
        gate: Gate,
    ) -> Self {
        let stage = step.stage.as_ref().map(|name| &plan.pipeline.stages[name]);
        let policy = step
            .unverified
            .as_ref()
            .or(stage.and_then(|stage| stage.unverified.as_ref()))
            .unwrap_or(&plan.pipeline.unverified);
        Self {
            id,
            name: name.to_owned(),
            stage: step.stage.clone(),
            step: step.clone(),
            context: project.as_ref().map_or(&plan.context, |project| &project.context).clone(),
            project,
            part_of: None,
            reads: Arc::default(),
            gate,
            selection: Selection::default(),
            timeout: None,
            locks: Vec::new(),
            category: step.category.or(stage.and_then(|stage| stage.category)),
            optional: policy.warns(&plan.context) && !plan.request.strict,
            absent: false,
            stands_in: name == super::calls::SCRIPT,
            left_out: false,
            origin: None,
            check: None,
            place: None,
            operands: Vec::new(),
            reaches: None,
            extra: false,
            advisory: None,
            excuses_old: None,
            release: None,
            supply: None,
            spare: None,
            needs: Vec::new(),
            after: Vec::new(),
            is_early: false,
        }
    }

    /// Whether a plan shows it. A tool that has nothing to do with the repository is never shown.
    pub fn is_listed(&self, verbose: bool) -> bool {
        if self.stands_in && matches!(self.gate, Gate::Skip(SkipKind::NotApplicable, _)) {
            return false;
        }
        !self.absent || verbose && self.step.tool.is_none() && !self.step.is_composed()
    }

    pub(super) fn new(
        loaded: &Loaded,
        plan: &Plan,
        name: &str,
        id: String,
        step: Arc<Step>,
        project: Option<Arc<Project>>,
    ) -> Result<Self, Diagnostics> {
        let mut unit = Self::idle(plan, name, id, &step, project, Gate::Open);
        unit.reads = Arc::new(Reads::of(&step.sites()));
        unit.stands_in |= unit.project.is_none() && loaded.is_built_in(&["steps", name, "replaces"]);
        if unit.project.as_ref().is_some_and(|project| project.fault.is_some()) {
            return Ok(unit);
        }
        let own = step.timeout.as_ref().map(|text| (["steps", name, "timeout"], text));
        let of_stage = || {
            let stage = step.stage.as_ref()?;
            Some((["stages", stage, "timeout"], plan.pipeline.stages[stage].timeout.as_ref()?))
        };
        if let Some((path, text)) = own.or_else(of_stage) {
            let time =
                expr::text(text, &unit.context).map_err(String::from).and_then(|text| parse_duration(&text));
            unit.timeout = Some(time.map_err(|mistake| loaded.fault(&path, mistake))?);
        }
        let locks = expr::words(&step.lock, &unit.context);
        unit.locks = locks.map_err(|mistake| loaded.fault(&["steps", name, "lock"], mistake))?;
        unit.locks.dedup();
        Ok(unit)
    }

    pub(super) fn advise(&mut self, why: &'static str) {
        (self.advisory, self.optional) = (Some(why), true);
    }

    /// The name of the tool that it runs, else its own.
    pub fn tool_name(&self) -> &str {
        match self.check.as_ref().map(|check| &check.action) {
            Some(Action::Tool(call)) => &call.tool,
            _ => &self.name,
        }
    }

    /// Whether what follows it in a script may read what it writes.
    pub(super) fn prepares(&self, pipeline: &Pipeline) -> bool {
        pipeline
            .any_step(self.tool_name())
            .and_then(|step| step.tool.as_ref())
            .is_none_or(|tool| tool.prepares)
    }

    /// PATH with its project's tools and its own pinned one first, if that differs from gate's.
    pub fn path(&self, plan: &Plan, folder: &str) -> Option<OsString> {
        let of_project = match &self.project {
            Some(project) => project.path.clone(),
            None => super::projects::tool_path(&plan.pipeline, &plan.repo, folder, None),
        };
        match &self.supply {
            Some(supply) => supply.onto(of_project),
            None => of_project,
        }
    }

    /// The folder of its project, else the root.
    pub fn folder(&self) -> &str {
        self.project.as_ref().map_or("", |project| &project.dir)
    }

    /// A result that says nothing yet.
    pub fn blank(&self) -> Outcome {
        let step = StepResult {
            id: self.id.clone(),
            name: self.name.clone(),
            stage: self.stage.clone(),
            project: self.project.as_ref().map(|project| paths::shown(&project.dir).to_owned()),
            origin: self.origin.clone(),
            extra: self.extra || self.step.suite,
            check: self.step.is_check(),
            optional: self.optional,
            left_out: self.left_out,
            whole: self.selection.whole,
            ..StepResult::default()
        };
        Outcome { step, ..Outcome::default() }
    }
}

/// Adds a unit for the results that each step gives to another stage.
pub(super) fn add_parts(plan: &Plan, units: &mut Vec<Unit>) {
    let pipeline = &plan.pipeline;
    for index in 0..units.len() {
        let step = units[index].step.clone();
        let is_live = |stage: &&str| pipeline.stages.get(*stage).is_some_and(|stage| !stage.dropped);
        for stage in step.part_stages().into_iter().filter(is_live) {
            let whole = &units[index];
            let policy = pipeline.stages[stage].unverified.as_ref().unwrap_or(&pipeline.unverified);
            units.push(Unit {
                stage: Some(stage.to_owned()),
                part_of: Some(index),
                category: pipeline.stages[stage].category,
                optional: policy.warns(&plan.context) && !plan.request.strict,
                absent: whole.absent,
                ..Unit::idle(
                    plan,
                    &whole.name,
                    format!("{}:{stage}", whole.id),
                    &step,
                    whole.project.clone(),
                    Gate::Open,
                )
            });
        }
    }
}
