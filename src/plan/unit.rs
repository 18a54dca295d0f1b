//! One step of a plan: a declared step, or its instance for one project.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use super::{Gate, Plan, Project, Selection};
use crate::expr::inspect::{self, Uses};
use crate::expr::{self, Context, results};
use crate::pipeline::{Diagnostics, Loaded, MOST_STEPS, Site, Step, parse_duration, step_name};
use crate::record::{Category, Outcome, SkipKind, StepResult};
use crate::repo::paths;
use crate::text;

/// What a step's expressions read.
#[derive(Debug, Default)]
pub struct Reads {
    names: BTreeSet<String>,
    /// The steps that it names.
    pub steps: BTreeSet<String>,
    /// Whether it reads results other than those of named steps.
    pub all_results: bool,
}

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

#[derive(Debug)]
pub struct Unit {
    pub id: String,
    pub name: String,
    pub step: Arc<Step>,
    pub stage: Option<String>,
    pub project: Option<Arc<Project>>,
    /// For the results that a step gives to another stage: that step.
    pub part_of: Option<usize>,
    pub context: Context,
    pub reads: Arc<Reads>,
    pub gate: Gate,
    pub selection: Selection,
    pub timeout: Option<Duration>,
    pub locks: Vec<String>,
    pub category: Option<Category>,
    /// Whether being unverified only warns.
    pub optional: bool,
    /// It stands in for a kind of project that the repository lacks, and shows only if it is required.
    pub absent: bool,
    pub left_out: bool,
}

impl Unit {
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
            check: self.step.is_check(),
            optional: self.optional,
            left_out: self.left_out,
            whole: self.selection.whole,
            ..StepResult::default()
        };
        Outcome { step, ..Outcome::default() }
    }
}

pub(super) fn instantiate(loaded: &Loaded, plan: &Plan) -> Result<Vec<Unit>, Diagnostics> {
    let pipeline = &plan.pipeline;
    let mut units = Vec::new();
    for (name, step) in pipeline.declared_steps() {
        let reads = Arc::new(Reads::of(&step.sites()));
        let projects: Vec<_> =
            plan.projects.iter().filter(|project| Some(&project.kind) == step.project.as_ref()).collect();
        if projects.is_empty() {
            units.push(unit(loaded, plan, name, name.clone(), None, reads.clone())?);
        }
        for project in projects {
            let full_id = format!("{name}[{}]", paths::shown(&project.dir));
            let id = if project.dir.is_empty() { name.clone() } else { full_id.clone() };
            let (key, reads) = match pipeline.steps.get(&full_id) {
                Some(own) => (&full_id, Arc::new(Reads::of(&own.sites()))),
                None => (name, reads.clone()),
            };
            units.push(unit(loaded, plan, key, id, Some(project.clone()), reads)?);
        }
        if units.len() > MOST_STEPS {
            return Err(loaded
                .fault(
                    &["steps", name],
                    format!("with one for each project, the run is over the limit of {MOST_STEPS} steps"),
                )
                .into());
        }
    }
    unmatched_override(loaded, plan, &units)?;
    for index in 0..units.len() {
        let step = units[index].step.clone();
        for stage in step.part_stages().into_iter().filter(|stage| !pipeline.stages[*stage].dropped) {
            let whole = &units[index];
            let policy = pipeline.stages[stage].unverified.as_ref().unwrap_or(&pipeline.unverified);
            units.push(Unit {
                id: format!("{}:{stage}", whole.id),
                stage: Some(stage.to_owned()),
                part_of: Some(index),
                gate: Gate::Open,
                selection: Selection::default(),
                locks: Vec::new(),
                category: pipeline.stages[stage].category,
                optional: policy.warns(&plan.context) && !plan.request.strict,
                name: whole.name.clone(),
                step: step.clone(),
                project: whole.project.clone(),
                context: whole.context.clone(),
                reads: Arc::default(),
                ..*whole
            });
        }
    }
    Ok(units)
}

/// `key` names its table under `[steps]`.
fn unit(
    loaded: &Loaded,
    plan: &Plan,
    key: &str,
    id: String,
    project: Option<Arc<Project>>,
    reads: Arc<Reads>,
) -> Result<Unit, Diagnostics> {
    let pipeline = &plan.pipeline;
    let step = pipeline.steps[key].clone();
    let stage = step.stage.as_ref().map(|name| &pipeline.stages[name]);
    let context = project.as_ref().map_or(&plan.context, |project| &project.context).clone();
    let missing = step.project.as_ref().filter(|_| project.is_none());
    let usable = missing.is_none() && project.as_ref().is_none_or(|project| project.fault.is_none());

    let own_timeout = step.timeout.as_ref().map(|text| (["steps", key, "timeout"], text));
    let timeout = own_timeout
        .or_else(|| Some((["stages", step.stage.as_ref()?, "timeout"], stage?.timeout.as_ref()?)))
        .filter(|_| usable);
    let timeout = timeout.map(|(path, text)| {
        let time = expr::text(text, &context).map_err(String::from).and_then(|text| parse_duration(&text));
        time.map_err(|mistake| loaded.fault(&path, mistake))
    });
    let locks = expr::words(if usable { &step.lock } else { &[] }, &context)
        .map_err(|mistake| loaded.fault(&["steps", key, "lock"], mistake))?;
    let policy = step
        .unverified
        .as_ref()
        .or(stage.and_then(|stage| stage.unverified.as_ref()))
        .unwrap_or(&pipeline.unverified);
    let gate = match missing {
        Some(kind) => Gate::Skip(
            SkipKind::NotApplicable,
            format!("no {kind} project was found ({})", pipeline.projects[kind].marker.join(", ")),
        ),
        None => Gate::Open,
    };
    Ok(Unit {
        name: step_name(key).to_owned(),
        stage: step.stage.clone(),
        part_of: None,
        selection: Selection::default(),
        timeout: timeout.transpose()?,
        category: step.category.or(stage.and_then(|stage| stage.category)),
        optional: policy.warns(&plan.context) && !plan.request.strict,
        absent: missing.is_some(),
        left_out: false,
        id,
        step,
        project,
        context,
        reads,
        gate,
        locks,
    })
}

/// An override for a project that is not there would change nothing, in silence.
fn unmatched_override(loaded: &Loaded, plan: &Plan, units: &[Unit]) -> Result<(), Diagnostics> {
    let mut overrides = plan.pipeline.steps.keys().filter(|key| key.contains('['));
    let ids: BTreeSet<String> = units
        .iter()
        .filter(|unit| unit.project.is_some())
        .map(|unit| format!("{}[{}]", unit.name, paths::shown(unit.folder())))
        .collect();
    match overrides.find(|key| !ids.contains(*key)) {
        Some(key) => {
            let siblings = ids.iter().filter(|id| step_name(id) == step_name(key));
            Err(loaded
                .fault(&["steps", key], format!("there is no project for `{key}`"))
                .help(text::suggest(key, siblings))
                .into())
        }
        None => Ok(()),
    }
}
