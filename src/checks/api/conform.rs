//! Holds a response to what its operation promises.

use jsonschema::error::ValidationErrorKind as Kind;
use serde_json::Value;

use super::documents::Unclear;
use super::operation::Operation;
use super::schema::{Schema, WRITE_ONLY};
use crate::record::redact;
use crate::text;

/// More for one response would only repeat them for each item of a list.
const MOST_FAULTS: usize = 10;

pub struct Fault {
    pub rule: &'static str,
    /// The place in the response, such as `body.items[0].id`.
    pub place: String,
    pub expected: String,
    pub actual: String,
}

impl Fault {
    pub fn new(
        rule: &'static str,
        place: &str,
        expected: impl Into<String>,
        actual: impl Into<String>,
    ) -> Self {
        Self {
            rule,
            place: place.to_owned(),
            expected: expected.into(),
            actual: text::clip(&actual.into(), 300),
        }
    }

    pub fn finding(&self, operation: &Operation) -> crate::record::Finding {
        let finding = operation
            .finding(self.rule, &format!("{}: expected {}, got {}", self.place, self.expected, self.actual));
        let data = serde_json::json!({ "operation": operation.name(), "place": self.place, "expected": self.expected, "actual": self.actual });
        let is_served = operation.file.starts_with(crate::record::store::OUT);
        let spec = if is_served { "the spec that the app serves" } else { &operation.file };
        crate::record::Finding {
            data,
            ..finding.suggestion(Some(&format!("make the response match, or correct {spec}")))
        }
    }
}

fn plain(wanted: &Value) -> String {
    match wanted {
        Value::String(text) => text.clone(),
        Value::Array(choices) => choices.iter().map(plain).collect::<Vec<_>>().join(" or "),
        other => other.to_string(),
    }
}

/// The error itself or one within its choices, if that is about a field which no response may hold.
fn leak<'a, 'b>(error: &'a jsonschema::ValidationError<'b>) -> Option<&'a jsonschema::ValidationError<'b>> {
    match error.kind() {
        Kind::Not { schema } if schema[WRITE_ONLY] == true => Some(error),
        Kind::AnyOf { context } | Kind::OneOfNotValid { context } => context.iter().flatten().find_map(leak),
        _ => None,
    }
}

pub fn against(schema: &Schema, body: &Value) -> Result<Vec<Fault>, Unclear> {
    let schema = &schema.for_value(body)?;
    let options = jsonschema::draft202012::options().should_validate_formats(true);
    let validator =
        options.build(schema).map_err(|error| Unclear::Schema(text::clip(&error.to_string(), 200)))?;
    let fault = |error: jsonschema::ValidationError| {
        let leaked = leak(&error);
        let error = leaked.unwrap_or(&error);
        let step =
            |key: &str| if key.parse::<usize>().is_ok() { format!("[{key}]") } else { format!(".{key}") };
        let place = "body".to_owned()
            + &error.instance_path().as_str().split('/').skip(1).map(step).collect::<String>();
        let wanted = schema.pointer(error.schema_path().as_str()).map(plain).unwrap_or_default();
        let keyword = error.schema_path().as_str().rsplit('/').next().unwrap_or_default();
        let actual = error.instance().to_string();
        match error.kind() {
            _ if leaked.is_some() => {
                // Another fault may quote the object that holds it.
                error.instance().as_str().into_iter().for_each(redact::add_password);
                Fault::new("write-only", &place, "no such field, since it is writeOnly", "a value")
            }
            Kind::Required { property } => {
                Fault::new("missing-field", &place, format!("the field {property}"), actual)
            }
            Kind::Type { .. } => Fault::new("wrong-type", &place, format!("type {wanted}"), actual),
            Kind::OneOfMultipleValid { .. } => {
                Fault::new("schema", &place, "a match for just one of the choices", actual)
            }
            Kind::AnyOf { .. } | Kind::OneOfNotValid { .. } => {
                Fault::new("schema", &place, "a match for one of the choices", actual)
            }
            _ => Fault::new("schema", &place, format!("{keyword} {}", text::clip(&wanted, 200)), actual),
        }
    };
    Ok(validator.iter_errors(body).take(MOST_FAULTS).map(fault).collect())
}

impl Operation {
    /// The statuses that a valid request may get.
    pub fn successes(&self) -> Vec<&str> {
        let listed: Vec<&str> = self
            .responses
            .keys()
            .map(String::as_str)
            .filter(|status| status.starts_with(['2', '3']) && *status != "304")
            .collect();
        if listed.is_empty() { vec!["2XX"] } else { listed }
    }

    /// `body` is the JSON, else the text.
    pub fn faults(
        &self,
        status: u16,
        media: Option<&str>,
        body: Result<&Value, &str>,
    ) -> Result<Vec<Fault>, Unclear> {
        let Some(contents) = self
            .response(status)
            .filter(|contents| !contents.is_empty() && self.method != "HEAD" && status != 204)
        else {
            return Ok(Vec::new());
        };
        let fits = |wanted: &str, media: &str| {
            wanted.split(';').next().is_some_and(|wanted| {
                wanted == media || wanted.split_once('*').is_some_and(|(start, _)| media.starts_with(start))
            })
        };
        let content = match media {
            Some(media) => contents.iter().find(|content| fits(&content.media, media)),
            None => contents.iter().min_by_key(|content| !content.media.contains("json")),
        };
        match (content, body) {
            (None, _) => Ok(vec![Fault::new(
                "content-type",
                "content type",
                &contents[0].media,
                media.filter(|media| !media.is_empty()).unwrap_or("none"),
            )]),
            (Some(content), _) if !media.unwrap_or(&content.media).contains("json") => Ok(Vec::new()),
            (Some(content), Ok(body)) => against(&content.schema, body),
            (Some(_), Err(text)) => Ok(vec![Fault::new(
                "not-json",
                "body",
                "JSON",
                if text.is_empty() { "nothing" } else { text },
            )]),
        }
    }
}
