//! Checks the names in one expression against those that it will see.

use super::Sight;
use crate::expr::inspect::{self, Reference, Selection};
use crate::expr::results;
use crate::pipeline::habits::foreign_name;
use crate::pipeline::validate::Validator;
use crate::pipeline::{Caching, Completeness, ImportSource, Matrix, step_name};
use crate::record::{Finding, Severity, Status};
use crate::text::{self, re};

/// What is wrong, and what to do.
type Mistake = (String, String);

const JOB_FIELDS: &[&str] = &[
    "name",
    "failed",
    "steps",
    "env",
    "temp",
    "env_file",
    "path_file",
    "output_file",
    "commands",
    "installs",
    "isolated",
    "confined",
];
const PROJECT_FIELDS: &[&str] = &[
    "kind",
    "dir",
    "path",
    "parent",
    "children",
    "alone",
    "tested",
    "test_runner",
    "test_arguments",
    "test_command",
    "test_env",
    "test_setup",
    "test_sandbox",
];

fn among<T: AsRef<str>>(
    kind: &str,
    name: &str,
    known: impl IntoIterator<Item = T> + Clone,
) -> Result<(), Mistake> {
    match known.clone().into_iter().any(|choice| choice.as_ref() == name) {
        true => Ok(()),
        false => {
            let start = format!("{name}-");
            let hyphened = known.clone().into_iter().find(|choice| choice.as_ref().starts_with(&start));
            let help = hyphened.map(|choice| {
                format!("`-` subtracts, so write `['{}']` in place of the dot", choice.as_ref())
            });
            Err((format!("unknown {kind} `{name}`"), help.unwrap_or_else(|| text::suggest(name, known))))
        }
    }
}

/// Checks `job.steps.NAME` and the fields that follow it.
fn earlier_step(name: &str, fields: &[&str], found: &Reference, sight: &Sight) -> Result<(), Mistake> {
    among("earlier step", name, sight.earlier_steps.iter().filter_map(|step| step.name.as_ref()))?;
    match fields {
        [] => Ok(()),
        ["status"] => found
            .compared
            .iter()
            .try_for_each(|status| among("status", status, ["passed", "failed", "skipped"])),
        [field, ..] => among("field", field, ["status", "outputs"]),
    }
}

impl Validator<'_> {
    pub(super) fn reference(&self, found: &Reference, source: &str, sight: &Sight) -> Result<(), Mistake> {
        let pipeline = self.pipeline;
        let path: Vec<&str> = found.path.iter().map(String::as_str).collect();
        if !sight.names.contains(&path[0]) {
            let is_report = !sight.names.contains(&"root");
            return match path[0] {
                name if inspect::REPO_FUNCTIONS.contains(&name) && is_report => {
                    Err((format!("a report cannot call `{name}`"), "put the value in `vars`".into()))
                }
                name if inspect::is_global(name) => Ok(()),
                name if results::NAMES.contains(&name) => Err((
                    format!("`{name}` is not known yet"),
                    "this key is evaluated before anything runs".into(),
                )),
                "item" | "index" => Err((
                    format!("unknown name `{}`", path[0]),
                    "only the instances of a `for_each` step have it".into(),
                )),
                "matrix" => Err((
                    "there is no `matrix` here".into(),
                    "add `matrix = { NAME = [...] }` to the step or job".into(),
                )),
                "job" => {
                    Err(("there is no `job` here".into(), "only the steps of a `[jobs.NAME]` have it".into()))
                }
                "base" => Err(("there is no `base` here".into(), "only a `[rules.NAME]` can read it".into())),
                name => match foreign_name(name) {
                    Some(help) => Err((format!("unknown name `{name}`"), help)),
                    None => among("name", name, sight.names.iter().chain(inspect::REPO_FUNCTIONS)),
                },
            };
        }
        if let (Some(rest), [root @ ("steps" | "stages" | "inputs" | "vars" | "metrics"), start]) = (
            source
                .get(found.span.end..)
                .filter(|rest| rest.starts_with('-'))
                .and_then(|rest| re!(r"^(-\w+)+").find(rest)),
            &path[..],
        ) {
            let name = format!("{start}{}", rest.as_str());
            if !self.loaded.definition[root][&name].is_null() {
                return Err((
                    format!("`{root}.{name}` reads as a subtraction"),
                    format!("write `{root}['{name}']`"),
                ));
            }
        }
        match path[..] {
            ["inputs", name, ..] => among("input", name, pipeline.inputs.keys()),
            ["vars", name, ..]
                if pipeline.vars.get_index_of(name).is_some_and(|index| index >= sight.vars) =>
            {
                Err((format!("`vars.{name}` is not known yet"), "a var sees only those above it".into()))
            }
            ["vars", name, ..] => among("var", name, pipeline.vars.keys()),
            ["matrix", name, ..] => {
                among("matrix value", name, sight.matrix.into_iter().flat_map(Matrix::keys))
            }
            ["job", "steps", name, ref fields @ ..] => earlier_step(name, fields, found, sight),
            ["base", "metrics", name, ..] | ["metrics", name, ..] => self.metric(name),
            ["base", field, ..] => among("field", field, ["commit", "metrics"]),
            ["job", field, ..] => among("field", field, JOB_FIELDS),
            ["scope", field, ..] => among("field", field, ["kind", "base", "files", "widened"]),
            ["paths", field, ..] => {
                among("field", field, ["source", "tests", "docs", "config", "foreign", "reports", "private"])
            }
            ["verdict", field, ..] => among("field", field, ["name", "exit", "reasons"]),
            ["project", field, ..] => {
                let own = sight
                    .project
                    .and_then(|kind| pipeline.projects.get(kind))
                    .into_iter()
                    .flat_map(|kind| kind.vars.keys().map(String::as_str));
                let ecosystem = sight.project.and_then(|kind| pipeline.projects.get(kind)?.ecosystem);
                let read = ecosystem.map(|ecosystem| ecosystem.fields()).unwrap_or_default();
                among("field", field, own.chain(read).chain(PROJECT_FIELDS.iter().copied()))
            }
            [root @ ("steps" | "stages"), name, ref fields @ ..] => {
                self.result(root, name, fields, found, sight)
            }
            _ => Ok(()),
        }
    }

    fn result(
        &self,
        root: &str,
        name: &str,
        fields: &[&str],
        found: &Reference,
        sight: &Sight,
    ) -> Result<(), Mistake> {
        let (node, known) = match root {
            "steps" if self.is_step(name) => {
                (self.dag.step(name).or(self.dag.step(step_name(name))), results::STEP_FIELDS)
            }
            "steps" if sight.earlier_steps.iter().any(|step| step.name.as_deref() == Some(name)) => {
                let help = format!("write `job.steps.{name}.status` or `job.steps.{name}.outputs.KEY`");
                return Err((format!("`{name}` is a step of this job"), help));
            }
            "steps" if self.loaded.import.source == ImportSource::NotAsked => return Ok(()),
            "steps" => {
                return among("step", name, self.pipeline.steps.keys().chain(self.pipeline.jobs.keys()));
            }
            _ => (
                among("stage", name, self.pipeline.stages.keys()).map(|()| self.dag.target(name))?,
                results::STAGE_FIELDS,
            ),
        };
        if node.zip(sight.node).is_some_and(|(earlier, later)| !self.dag.precedes(earlier, later)) {
            return Err((
                format!("`{name}` may not have run by then"),
                format!("add `{name}` to `needs` or `after`"),
            ));
        }
        fields.iter().take(1).try_for_each(|field| among("field", field, known))?;
        match fields {
            ["status"] => found.compared.iter().try_for_each(|status| among("status", status, Status::NAMES)),
            ["out", ..] => self.out_folder(name, sight),
            ["tests", count, ..] => among("field", count, ["passed", "failed", "skipped"]),
            _ => Ok(()),
        }
    }

    fn metric(&self, name: &str) -> Result<(), Mistake> {
        match self.pipeline.metric_names() {
            (names, Completeness::All) if names.is_empty() && !name.starts_with("coverage_") => {
                let help = format!(
                    "give a step `metrics.{name} = \"output | float\"`; line coverage is `coverage_lines`"
                );
                Err((format!("no step gives the metric `{name}`"), help))
            }
            (names, Completeness::All) if !name.starts_with("coverage_") => among("metric", name, &names),
            _ => Ok(()),
        }
    }

    /// Checks `steps.NAME.out`.
    fn out_folder(&self, id: &str, sight: &Sight) -> Result<(), Mistake> {
        let (why, help) = match self.pipeline.any_step(step_name(id)) {
            _ if !sight.names.contains(&"whole") => ("is known only to steps", "read it in a step"),
            None => ("is not kept for a job", "put both steps into the job, where they share their files"),
            Some(step) if Caching::is_on(&step.cache) => {
                ("is empty when the step's result is reused", "set `cache = false` on that step")
            }
            Some(step) if !id.contains('[') && (step.for_each.is_some() || !step.matrix.is_empty()) => {
                ("stands for several folders", "name one instance, as in `steps['NAME[a]'].out`")
            }
            Some(_) => return Ok(()),
        };
        Err((format!("`steps.{id}.out` {why}"), help.to_owned()))
    }

    pub(super) fn selection(&self, found: &Selection) -> Result<(), Mistake> {
        let path: Vec<&str> = found.list.path.iter().map(String::as_str).collect();
        let fields = match path[..] {
            ["findings"] | ["steps" | "stages", _, "findings"] => Finding::FIELDS,
            ["steps"] => results::STEP_FIELDS,
            ["stages"] => results::STAGE_FIELDS,
            _ => return Ok(()),
        };
        among("field", found.field.split('.').next().unwrap_or_default(), fields)?;
        found.values.iter().try_for_each(|value| match found.field.as_str() {
            "severity" => among("severity", value, Severity::ALL.map(Severity::name)),
            "level" => among("level", value, ["error", "warning", "note"]),
            "status" => among("status", value, Status::NAMES),
            "stage" => among("stage", value, self.pipeline.stages.keys()),
            "step" if !self.is_step(value) => among("step", value, self.pipeline.steps.keys()),
            _ => Ok(()),
        })
    }
}
