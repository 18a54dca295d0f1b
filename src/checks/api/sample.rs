//! The least value that a schema takes.

use serde_json::{Map, Value, json};

use super::schema::Schema;

const DEEPEST: usize = 24;
const LONGEST: u64 = 10_000;
const MOST_VALUES: usize = 100_000;

pub struct Sampler<'a> {
    root: &'a Schema,
    made: usize,
    /// Which of several different values to make, for a list whose items must differ.
    nth: usize,
    /// Whether any part of the value is made up, and not an example, a default or one of a list.
    pub guessed: bool,
}

impl<'a> Sampler<'a> {
    pub fn new(root: &'a Schema) -> Self {
        Self { root, made: 0, nth: 0, guessed: false }
    }

    /// One schema with the keywords of all that this one refers to or combines, taking the first of any choice.
    fn flat(&mut self, schema: &Value, depth: usize, into: &mut Map<String, Value>) {
        self.made += 1;
        for (key, value) in schema.as_object().into_iter().flatten().filter(|_| depth < DEEPEST) {
            let list = value.as_array().into_iter().flatten();
            match key.as_str() {
                _ if self.made > MOST_VALUES => return,
                // A reference that leads nowhere is reported when the value is held to its schema.
                "$ref" => {
                    if let Some(Ok(target)) = value.as_str().map(|reference| self.root.target(reference)) {
                        self.flat(&target, depth + 1, into);
                    }
                }
                "else" if schema["if"]["type"] == "null" => self.flat(value, depth + 1, into),
                "allOf" => list.for_each(|part| self.flat(part, depth + 1, into)),
                "oneOf" | "anyOf" => list
                    .filter(|choice| choice["type"] != "null")
                    .take(1)
                    .for_each(|choice| self.flat(choice, depth + 1, into)),
                _ => match (into.entry(key).or_insert_with(|| value.clone()), value) {
                    (Value::Array(known), Value::Array(more)) if key == "required" && known != more => {
                        known.extend(more.clone())
                    }
                    (Value::Object(known), Value::Object(more)) if key == "properties" => {
                        known.extend(more.clone())
                    }
                    _ => {}
                },
            }
        }
    }

    pub fn value(&mut self, schema: &Value, depth: usize) -> Value {
        let mut flat = Map::new();
        let mut inner = Sampler { made: self.made, ..Sampler::new(self.root) };
        inner.flat(schema, depth, &mut flat);
        self.made = inner.made;
        let schema = Value::Object(flat);
        if let Some(given) = [
            &schema["example"],
            &schema["examples"][0],
            &schema["const"],
            &schema["default"],
            &schema["enum"][self.nth],
        ]
        .into_iter()
        .find(|given| !given.is_null())
        {
            return given.clone();
        }
        let listed = schema["type"].as_array().into_iter().flatten().find(|kind| *kind != "null");
        let implied = if schema["properties"].is_object() || schema["required"].is_array() {
            "object"
        } else {
            "string"
        };
        let count = |key: &str| schema[key].as_u64().map(|count| count.min(LONGEST) as usize);
        self.guessed = true;
        match listed.unwrap_or(&schema["type"]).as_str().unwrap_or(implied) {
            _ if depth >= DEEPEST || self.made > MOST_VALUES => Value::Null,
            "object" => {
                let names = schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
                names
                    .map(|name| (name.to_owned(), self.value(&schema["properties"][name], depth + 1)))
                    .collect()
            }
            "array" => (0..count("minItems").unwrap_or(usize::from(depth == 0)))
                .map(|at| {
                    let outer = self.nth;
                    self.nth = if schema["uniqueItems"] == true { at } else { outer };
                    let item =
                        self.value(schema["prefixItems"].get(at).unwrap_or(&schema["items"]), depth + 1);
                    self.nth = outer;
                    item
                })
                .collect(),
            kind @ ("integer" | "number") => number(&schema, kind == "integer", self.nth),
            "boolean" => true.into(),
            "null" => Value::Null,
            _ => match schema["format"].as_str().unwrap_or_default() {
                "email" => "gate@example.com".into(),
                "uuid" | "uuid4" => "00000000-0000-4000-8000-000000000001".into(),
                "date" => "2000-01-01".into(),
                "date-time" => "2000-01-01T00:00:00Z".into(),
                "time" => "00:00:00Z".into(),
                "uri" | "url" => "https://example.com/".into(),
                "hostname" => "example.com".into(),
                "ipv4" => "192.0.2.1".into(),
                _ => (if self.nth == 0 { "gate".to_owned() } else { format!("{}gate", self.nth) })
                    .chars()
                    .cycle()
                    .take(
                        count("minLength").unwrap_or(0).max(4).min(count("maxLength").unwrap_or(usize::MAX)),
                    )
                    .collect::<String>()
                    .into(),
            },
        }
    }
}

fn number(schema: &Value, whole: bool, nth: usize) -> Value {
    let bound = |key: &str| schema[key].as_f64();
    let (low, high) =
        (bound("minimum").or(bound("exclusiveMinimum")), bound("maximum").or(bound("exclusiveMaximum")));
    let step = bound("multipleOf").unwrap_or(1.0);
    let near = |limit: f64| [-1.0, 0.0, 1.0].map(|offset| ((limit / step).round() + offset) * step);
    let fits = |value: &f64| {
        let holds =
            |key: &str, test: fn(&f64, &f64) -> bool| bound(key).is_none_or(|limit| test(value, &limit));
        holds("minimum", f64::ge)
            && holds("exclusiveMinimum", f64::gt)
            && holds("maximum", f64::le)
            && holds("exclusiveMaximum", f64::lt)
            && !(whole && value.fract() != 0.0)
    };
    let between = low.zip(high).map(|(low, high)| (low + high) / 2.0);
    json!(crate::record::Metric(
        [step]
            .into_iter()
            .chain(low.into_iter().chain(high).flat_map(near))
            .chain(between)
            .find(fits)
            .unwrap_or(step)
            + nth as f64 * step
    ))
}
