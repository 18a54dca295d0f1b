//! Finds the inputs, stages, metrics, changes to steps and orderings that nothing uses.
//!
//! A file that several pipelines share, such as `.gate/stack.toml`, may say what only one of them uses.

use regex::Regex;
use serde_json::Value;

use super::lookup::{self, Origin};
use super::validate::Validator;
use super::{Completeness, Condition, Diagnostic, Loaded, Many, Pipeline, Stage};
use crate::record::Category;
use crate::text::{self, re};

pub(super) fn check(validator: &mut Validator) {
    inputs(validator);
    stages(validator);
    metrics(validator);
    left_out(validator);
    orderings(validator);
}

/// The file that first has the entry `name` in `table`, unless that is one of gate's own.
fn declarer<'a>(loaded: &'a Loaded, table: &str, name: &str) -> Option<&'a Origin> {
    let mut files = loaded.written.iter();
    let (origin, _) =
        files.find(|(_, file)| file.get(table).is_some_and(|all| all.get_ref().get(name).is_some()))?;
    origin.path().map(|_| origin)
}

/// Whether a file serves this pipeline alone.
fn is_private(loaded: &Loaded, origin: &Origin) -> bool {
    *origin == loaded.top && matches!(origin, Origin::File(_)) && origin.stem() != "stack"
}

/// Matches `table.name`, `table['name']` and `table | get('name')`.
fn use_of(table: &str, name: &str) -> Regex {
    let name = regex::escape(name);
    let pattern = format!(r#"\b{table}(\.{name}([^\w]|$)|\s*(\[|\|\s*get\()\s*['"]{name}['"])"#);
    Regex::new(&pattern).unwrap_or_else(|_| re!("").clone())
}

fn has_match(data: &Value, pattern: &Regex) -> bool {
    match data {
        Value::String(source) => pattern.is_match(source),
        Value::Array(items) => items.iter().any(|item| has_match(item, pattern)),
        Value::Object(fields) => fields.values().any(|field| has_match(field, pattern)),
        _ => false,
    }
}

/// Whether an expression of this pipeline has the pattern. To be locked is not to be used.
fn is_read(loaded: &Loaded, pattern: &Regex) -> bool {
    let mut tables = loaded.definition.as_object().into_iter().flatten();
    tables.any(|(key, data)| !["locked", "exceptions"].contains(&key.as_str()) && has_match(data, pattern))
}

/// Whether another pipeline that may share `origin` has the pattern.
fn is_used_elsewhere(loaded: &Loaded, origin: &Origin, pattern: &Regex) -> bool {
    if is_private(loaded, origin) {
        return false;
    }
    if lookup::built_in_texts().any(|text| pattern.is_match(text)) {
        return true;
    }
    let beside = origin.path().and_then(|path| Some(path.parent()?.to_owned()));
    for folder in beside.into_iter().chain([loaded.root.join(".gate")]) {
        for name in lookup::stems_in(&folder) {
            let file = folder.join(format!("{name}.toml"));
            let is_loaded = loaded.written.iter().any(|(other, _)| other.path().as_ref() == Some(&file));
            if !is_loaded && Origin::File(file).read().is_ok_and(|text| pattern.is_match(&text)) {
                return true;
            }
        }
    }
    false
}

fn inputs(validator: &mut Validator) {
    let (loaded, pipeline) = (validator.loaded, validator.pipeline);
    for name in pipeline.inputs.keys() {
        let Some(origin) = declarer(loaded, "inputs", name) else { continue };
        let pattern = use_of("inputs", name);
        let mut own_files = loaded.sources.0.iter().filter(|file| file.origin.path().is_some());
        let reads_all = own_files.any(|file| re!(r"\binputs\s*(\||\}\}|%\}|\[\w)").is_match(&file.text));
        if reads_all || is_read(loaded, &pattern) || is_used_elsewhere(loaded, origin, &pattern) {
            continue;
        }
        let nearest = text::did_you_mean(name, pipeline.inputs.keys().filter(|other| *other != name));
        // A pack may offer an input for the repository to read.
        if nearest.is_none() && matches!(origin, Origin::Pack { .. }) {
            continue;
        }
        let help = nearest
            .unwrap_or_else(|| format!("read it as `inputs.{name}` in a step or a rule, or remove it"));
        validator.fault(&["inputs", name], format!("nothing reads the input `{name}`"), help);
    }
}

fn has_steps(pipeline: &Pipeline, stage: &str) -> bool {
    let is_it = |name: &Option<String>| name.as_deref() == Some(stage);
    pipeline.steps_with_jobs().any(|step| is_it(&step.stage) || step.part_stages(None).contains(&stage))
        || pipeline.steps.iter().any(|(id, step)| step.part_stages(pipeline.tool(id)).contains(&stage))
        || pipeline.jobs.values().any(|job| is_it(&job.stage))
}

fn passes_order_on(stage: &Stage) -> bool {
    !stage.needs.is_empty() || !stage.after.is_empty()
}

/// A `needs` or an `after`, and where it stands.
struct Ordering<'a> {
    path: [&'a str; 3],
    names: &'a Many<String>,
}

fn all_orderings(pipeline: &Pipeline) -> Vec<Ordering<'_>> {
    let steps = pipeline.steps.iter().map(|(name, step)| ("steps", name, &step.needs, &step.after));
    let stages = pipeline.stages.iter().map(|(name, stage)| ("stages", name, &stage.needs, &stage.after));
    let jobs = pipeline.jobs.iter().map(|(name, job)| ("jobs", name, &job.needs, &job.after));
    let mut all = Vec::new();
    for (table, name, needs, after) in steps.chain(stages).chain(jobs) {
        all.push(Ordering { path: [table, name, "needs"], names: needs });
        all.push(Ordering { path: [table, name, "after"], names: after });
    }
    all.retain(|ordering| !ordering.names.is_empty());
    all
}

fn stages(validator: &mut Validator) {
    let (loaded, pipeline) = (validator.loaded, validator.pipeline);
    for (name, stage) in pipeline.live_stages() {
        let Some(origin) = declarer(loaded, "stages", name) else { continue };
        if has_steps(pipeline, name)
            || stage.required.is_some() && !Condition::is_off(&stage.required)
            || pipeline.rules.values().any(|rule| rule.stage.as_ref() == Some(name))
            || passes_order_on(stage)
                && all_orderings(pipeline).iter().any(|other| other.names.contains(name))
        {
            continue;
        }
        let escaped = regex::escape(name);
        let elsewhere = Regex::new(&format!(r#"\[stages\.{escaped}\]|stage\s*=\s*['"]{escaped}['"]"#));
        // A pack may leave a stage for the repository to fill.
        let is_for_others = matches!(origin, Origin::Pack { .. })
            || elsewhere.is_ok_and(|pattern| is_used_elsewhere(loaded, origin, &pattern));
        if !is_for_others {
            let help = text::did_you_mean(name, pipeline.stages.keys().filter(|other| *other != name))
                .unwrap_or_else(|| format!("give a step `stage = \"{name}\"`, or remove the stage"));
            validator.fault(&["stages", name], format!("no step is in the stage `{name}`"), help);
        }
    }
}

fn metrics(validator: &mut Validator) {
    let (loaded, pipeline) = (validator.loaded, validator.pipeline);
    for (name, spec) in &pipeline.metrics {
        let Some(origin) = declarer(loaded, "metrics", name) else { continue };
        let (given, completeness) = pipeline.metric_names();
        for metric in spec.numerator.iter().chain(&spec.denominator).chain([name]) {
            if given.contains(&metric.as_str()) || metric.starts_with("coverage_") {
                continue;
            }
            let nearest = text::did_you_mean(metric, &given);
            let pattern = use_of("metrics", metric);
            // Where steps may give names that are not written down, only a near miss that no rule reads is sure.
            let is_sure =
                completeness == Completeness::All || nearest.is_some() && !is_read(loaded, &pattern);
            if is_sure && !is_used_elsewhere(loaded, origin, &pattern) {
                let help =
                    nearest.unwrap_or_else(|| format!("give a step `metrics.{metric} = \"output | float\"`"));
                validator.fault(&["metrics", name], format!("no step gives the metric `{metric}`"), help);
            }
        }
    }
}

/// A change to a step or a stage that `use_stages` leaves out.
fn left_out(validator: &mut Validator) {
    let (loaded, pipeline) = (validator.loaded, validator.pipeline);
    let Some((_, file)) = loaded.written.iter().find(|(origin, _)| is_private(loaded, origin)) else {
        return;
    };
    for table in ["steps", "stages"] {
        let entries = file.get(table).and_then(|all| all.get_ref().as_table());
        for key in entries.into_iter().flat_map(|entries| entries.keys()) {
            let name = key.get_ref().as_ref();
            let stage = match table {
                "steps" => pipeline.dropped_steps.get(name).and_then(|step| step.stage.as_deref()),
                _ => Some(name),
            };
            let Some((stage, spec)) = stage.and_then(|stage| pipeline.stages.get_key_value(stage)) else {
                continue;
            };
            // A build still runs where another step needs it first.
            let may_run = !spec.dropped || spec.category == Some(Category::Build);
            if !may_run && loaded.definition[table][name]["when"] != false {
                let message = format!(
                    "this change to `{name}` has no effect: the pipeline leaves out the stage `{stage}`"
                );
                let help = format!("add `extend-use_stages = [\"{stage}\"]`, or remove it");
                validator.faults.push(Diagnostic::new(message).at(&loaded.sources, key.span()).help(help));
            }
        }
    }
}

fn orderings(validator: &mut Validator) {
    let (loaded, pipeline) = (validator.loaded, validator.pipeline);
    for Ordering { path, names } in all_orderings(pipeline) {
        if !loaded.is_written_by_hand(&path) {
            continue;
        }
        let is_own = loaded.origin_at(&path).is_some_and(|origin| is_private(loaded, origin));
        if is_own && pipeline.steps.len() + pipeline.jobs.len() == 1 && names.iter().any(|name| name == "*") {
            validator.fault(&path, "this waits for nothing: there is no other step", "remove it".to_owned());
        }
        for name in names.iter().filter(|name| path[0] != "jobs" || !pipeline.jobs.contains_key(*name)) {
            let Some(stage) = pipeline.stages.get(name) else { continue };
            let hidden = pipeline.steps.get(name).filter(|step| step.stage.as_ref() != Some(name));
            if hidden.is_some() && declarer(loaded, "steps", name).is_some() {
                let message =
                    format!("`{name}` here means the stage, so this does not wait for the step `{name}`");
                validator.fault(&path, message, format!("give that step `stage = \"{name}\"`, or rename it"));
            } else if is_own && stage.dropped && !passes_order_on(stage) {
                let message = format!("this waits for nothing: the pipeline leaves out the stage `{name}`");
                validator.fault(
                    &path,
                    message,
                    format!("add `extend-use_stages = [\"{name}\"]`, or remove it"),
                );
            }
        }
    }
}
