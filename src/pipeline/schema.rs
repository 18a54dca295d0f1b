//! The JSON Schema of a pipeline file, as it is written.

use schemars::generate::SchemaSettings;
use serde_json::{Value, json};

use super::{Pipeline, Tool};

pub fn schema() -> Value {
    let mut generator = SchemaSettings::draft07().into_generator();
    generator.subschema_for::<Tool>();
    let mut schema = generator.into_root_schema_for::<Pipeline>().to_value();

    // A tool's table holds a step's keys too, and three keys that both have mean something else as a list.
    let step = schema["definitions"]["Step"]["properties"].clone();
    let tool = &mut schema["definitions"]["Tool"]["properties"];
    for (key, meaning) in step.as_object().into_iter().flatten() {
        tool[key] = match tool[key].take() {
            Value::Null => meaning.clone(),
            own => json!({ "anyOf": [own, meaning] }),
        };
    }
    schema["properties"]["tools"] = json!({
        "description": "What gate knows of a program. Each is also the step of its name.",
        "type": "object",
        "additionalProperties": { "$ref": "#/definitions/Tool" },
    });
    let extension = json!({ "^extend-": { "description": "Adds to the inherited list that the rest of the key names." } });
    schema["patternProperties"] = extension.clone();
    let tables = schema["definitions"].as_object_mut().into_iter().flat_map(|all| all.values_mut());
    for table in tables.filter(|table| table["additionalProperties"] == false) {
        table["patternProperties"] = extension.clone();
    }
    schema
}
