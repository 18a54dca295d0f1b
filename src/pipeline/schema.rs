//! The JSON Schema of a pipeline file, as it is written.

use schemars::Schema;
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use serde_json::{Value, json};

use super::{Pipeline, Tool};

/// TOML has no null, so an optional key is simply one that may be left out.
fn without_null(schema: &mut Schema) {
    if schema.get("default").is_some_and(|value| value.is_null() || *value == json!([])) {
        schema.remove("default");
    }
    if let Some(Value::Array(types)) = schema.get_mut("type") {
        types.retain(|name| name != "null");
        if let [only] = types.as_slice() {
            let only = only.clone();
            schema.insert("type".into(), only);
        }
    }
    if let Some(Value::Array(forms)) = schema.get_mut("anyOf") {
        forms.retain(|form| form["type"] != "null");
    }
}

pub fn schema() -> Value {
    let mut generator =
        SchemaSettings::draft07().with_transform(RecursiveTransform(without_null)).into_generator();
    generator.subschema_for::<Tool>();
    let mut schema = generator.into_root_schema_for::<Pipeline>().to_value();

    // A tool's table holds a step's keys too, and three keys that both have mean something else as a list.
    let step = schema["definitions"]["Step"]["properties"].clone();
    let tool = &mut schema["definitions"]["Tool"]["properties"];
    for key in step.as_object().into_iter().flat_map(|keys| keys.keys()) {
        let of_step = json!({ "$ref": format!("#/definitions/Step/properties/{key}") });
        tool[key] = match tool[key].take() {
            Value::Null => of_step,
            own => json!({ "anyOf": [own, of_step] }),
        };
    }
    schema["properties"]["tools"] = json!({
        "description": "What gate knows of a program. Each is also the step of its name.",
        "type": "object",
        "additionalProperties": { "$ref": "#/definitions/Tool" },
    });
    schema["definitions"]["Template"] = json!({ "type": "string", "pattern": "\\{[{%]" });
    let extension = json!({ "^extend-": { "description": "Adds to the inherited list." } });
    schema["patternProperties"] = extension.clone();
    let tables = schema["definitions"].as_object_mut().into_iter().flat_map(|all| all.values_mut());
    for table in tables.filter(|table| table["additionalProperties"] == false) {
        table["patternProperties"] = extension.clone();
    }
    schema
}
