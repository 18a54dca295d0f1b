//! The checks' options, for the pipeline schema and the manual.

use schemars::Schema;
use serde_json::{Map, Value, json};

use super::catalogue::{ALL, Check};

/// Lets a template stand for a value, and for each value within it.
fn or_template(mut value: Value) -> Value {
    let Some(keys) = value.as_object_mut() else { return value };
    keys.shift_remove("default");
    for (key, inner) in keys.iter_mut() {
        match (key.as_str(), inner) {
            ("properties", Value::Object(fields)) => {
                fields.values_mut().for_each(|field| *field = or_template(field.take()))
            }
            ("additionalProperties" | "items", inner) => *inner = or_template(inner.take()),
            _ => {}
        }
    }
    if value["type"] == "string" {
        return value;
    }
    let description = value.as_object_mut().and_then(|keys| keys.shift_remove("description"));
    let mut either = json!({ "anyOf": [value, { "$ref": "#/definitions/Template" }] });
    description.into_iter().for_each(|description| either["description"] = description);
    either
}

/// Ties `with` to `uses` in the schema of a step.
pub fn describe_options(step: &mut Schema) {
    let case = |check: &Check| {
        let options: Map<String, Value> =
            check.options().into_iter().map(|(name, option)| (name, or_template(option))).collect();
        json!({
            "if": { "required": ["uses"], "properties": { "uses": { "const": check.name } } },
            "then": { "properties": { "with": { "properties": options, "additionalProperties": false } } },
        })
    };
    step.insert("allOf".into(), ALL.iter().map(case).collect());
    if let Some(uses) = step.pointer_mut("/properties/uses") {
        uses["enum"] = ALL.iter().map(|check| check.name).collect();
    }
}

fn kind(option: &Value) -> &'static str {
    match option["type"].as_str().or(option["type"][0].as_str()) {
        Some("string") => "text",
        Some("boolean") => "switch",
        Some("number" | "integer") => "number",
        Some("object") => "table",
        _ => "list",
    }
}

pub fn manual() -> String {
    let mut page = "# Built-in checks\n\nA step names one with `uses`, and gives its options under `with`. Paths are relative to the step's \
        folder.\nTables merge over the defaults in [`presets/check-options.toml`](../../presets/check-options.toml).\n\
        `gate list --checks` prints this page.\n"
        .to_owned();
    let mut checks: Vec<&Check> = ALL.iter().collect();
    checks.sort_by_key(|check| check.name);
    for check in checks {
        page += &format!(
            "\n## `{}`\n\n{}\n\n| Option | Type | Meaning |\n|---|---|---|\n",
            check.name,
            check.described()["description"].as_str().unwrap_or_default()
        );
        for (name, option) in check.options() {
            let meaning =
                option["description"].as_str().unwrap_or_default().replace('\n', " ").replace('|', "\\|");
            page += &format!("| `{name}` | {} | {meaning} |\n", kind(&option));
        }
    }
    page
}
