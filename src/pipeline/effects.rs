//! Finds settings that can have no effect.

use super::Tool;
use super::lookup::Origin;
use super::tree::Table;
use super::validate::Validator;
use crate::text;

fn vars_of(file: &Table) -> impl Iterator<Item = &str> {
    let vars = file.get("vars").and_then(|vars| vars.get_ref().as_table());
    vars.into_iter().flat_map(|vars| vars.keys()).map(|name| name.get_ref().as_ref())
}

pub(super) fn check(validator: &mut Validator) {
    misspelt_vars(validator);
    coverage_without_its_stage(validator);
    for (name, _) in validator.pipeline.waivers.iter().filter(|(_, waiver)| waiver.reason.trim().is_empty()) {
        validator.fault(&["settled", name, "reason"], "say why this may stay unchecked", None);
    }
    for (id, step) in &validator.pipeline.steps {
        if !step.args.is_empty() && !step.is_composed(validator.pipeline.tool(id)) {
            let help = "write the arguments into `run`".to_owned();
            validator.fault(
                &["steps", id, "args"],
                "`args` goes to a tool or a script, and this step is neither",
                help,
            );
        }
    }
}

fn mentions(data: &serde_json::Value, name: &str) -> bool {
    match data {
        serde_json::Value::String(source) => source.contains(name),
        serde_json::Value::Array(items) => items.iter().any(|item| mentions(item, name)),
        serde_json::Value::Object(fields) => fields.values().any(|field| mentions(field, name)),
        _ => false,
    }
}

/// A new var that nothing reads, with nearly the name of one that is inherited.
fn misspelt_vars(validator: &mut Validator) {
    let loaded = validator.loaded;
    let mut inherited: Vec<&str> = Vec::new();
    for (origin, file) in &loaded.written {
        let is_own = !matches!(origin, Origin::BuiltIn(_));
        for name in vars_of(file).filter(|name| is_own && !inherited.contains(name)) {
            let help = text::suggest(name, &inherited);
            if help.starts_with("did")
                && !mentions(&loaded.definition, &format!(".{name}"))
                && !mentions(&loaded.definition, &format!("'{name}'"))
                && !mentions(&loaded.definition, &format!("\"{name}\""))
            {
                validator.fault(&["vars", name], format!("nothing reads the var `{name}`"), help);
            }
        }
        inherited.extend(vars_of(file));
    }
}

/// `.gate/stack.toml` may set it for every pipeline. One that chooses its stages must keep the one that it serves.
fn coverage_without_its_stage(validator: &mut Validator) {
    let (loaded, pipeline) = (validator.loaded, validator.pipeline);
    let is_dropped = pipeline.stages.get(Tool::COVERAGE).is_some_and(|stage| stage.dropped);
    let is_off = pipeline.vars.get(Tool::COVERAGE).is_none_or(|value| *value == false || *value == "false");
    let chooser = loaded.written.iter().rposition(|(_, file)| file.contains_key("use_stages"));
    let setter =
        loaded.written.iter().rposition(|(_, file)| vars_of(file).any(|name| name == Tool::COVERAGE));
    if is_dropped && !is_off && setter >= chooser {
        let help = "add `extend-use_stages = [\"coverage\"]`".to_owned();
        let message = "`vars.coverage` has no effect, since this pipeline leaves out the stage `coverage`";
        validator.fault(&["vars", Tool::COVERAGE], message, help);
    }
}
