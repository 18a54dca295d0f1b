//! Built-in checks. Each measures and reports; what that means for the verdict is the pipeline's to say.

mod api;
mod browser;
mod budgets;
mod bundle;
mod change;
mod checklist;
mod claims;
mod container;
mod design;
mod diff_patterns;
mod env_vars;
mod host;
mod manual;
mod markdown;
mod mutation;
mod outgoing;
mod read_report;
mod requirements;
mod rubric;
mod secrets;
mod security_report;
mod spec;
mod syntax;
mod tasks;

use std::sync::LazyLock;
use std::time::Duration;

use regex::Regex;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

pub use host::Host;
pub use manual::{describe_options, manual};

use crate::formats::Parsed;
use crate::record::{Finding, Metric, Outcome};
use crate::text;

pub static ALL: &[Check] = &[
    Check::of::<browser::Accessibility>(),
    Check::of::<api::Calls>(),
    Check::of::<budgets::Budgets>(),
    Check::of::<bundle::Bundle>(),
    Check::of::<change::Change>(),
    Check::of::<checklist::Checklist>(),
    Check::of::<claims::Claims>(),
    Check::of::<container::Container>(),
    Check::of::<design::DesignTokens>(),
    Check::of::<diff_patterns::DiffPatterns>(),
    Check::of::<env_vars::EnvVars>(),
    Check::of::<spec::Features>(),
    Check::of::<api::Fixtures>(),
    Check::of::<api::Latency>(),
    Check::of::<mutation::Mutation>(),
    Check::of::<read_report::ReadReport>(),
    Check::of::<requirements::Requirements>(),
    Check::of::<api::Routes>(),
    Check::of::<rubric::Rubric>(),
    Check::of::<browser::Screenshots>(),
    Check::of::<secrets::Secrets>(),
    Check::of::<security_report::SecurityReport>(),
    Check::of::<syntax::Syntax>(),
    Check::of::<tasks::TestContracts>(),
];

/// Why something could not be checked.
#[derive(Clone, Debug)]
pub struct Doubt {
    pub reason: String,
    pub fix: Option<String>,
}

impl Doubt {
    pub fn new(reason: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { reason: reason.into(), fix: Some(fix.into()) }
    }

    pub fn timed_out(after: Duration) -> Self {
        Self::new(
            format!("it timed out after {}", humantime::format_duration(after)),
            "find what makes it slow, or allow it more time with `timeout`",
        )
    }

    pub fn cast_on(self, outcome: &mut Outcome) {
        outcome.doubt(self.reason);
        outcome.step.fix = self.fix.or(outcome.step.fix.take());
    }
}

macro_rules! doubt_from {
    ($($kind:ty),*) => {$(
        impl From<$kind> for Doubt {
            fn from(cause: $kind) -> Self {
                Self { reason: cause.to_string(), fix: None }
            }
        }
    )*};
}
doubt_from!(String, &str, std::io::Error, crate::repo::RepoError);

#[derive(Default)]
pub struct Measured {
    pub found: Parsed,
    pub output: Value,
    /// What it could not check, beside what it did.
    pub doubt: Option<Doubt>,
    /// Why there was nothing to check.
    pub skipped: Option<String>,
    /// Lines for the run's notes.
    pub notes: Vec<String>,
}

impl Measured {
    fn of(findings: Vec<Finding>) -> Self {
        Self { found: Parsed { findings, ..Parsed::default() }, ..Self::default() }
    }

    fn metric(mut self, name: &str, value: f64) -> Self {
        self.found.metrics.insert(name.to_owned(), Metric(value));
        self
    }

    fn count(self, name: &str, count: usize) -> Self {
        self.metric(name, count as f64)
    }

    fn output(self, output: impl serde::Serialize) -> Self {
        Self { output: serde_json::json!(output), ..self }
    }

    fn doubt(self, doubt: Option<Doubt>) -> Self {
        Self { doubt, ..self }
    }

    fn skip(self, why: impl Into<String>) -> Self {
        Self { skipped: Some(why.into()), ..self }
    }
}

type Checked = Result<Measured, Doubt>;

/// A check's options, whose doc comments describe it in the schema and the manual.
trait Options: DeserializeOwned + JsonSchema {
    const NAME: &str;

    fn run(self, host: &Host) -> Checked;
}

pub struct Check {
    pub name: &'static str,
    pub run: fn(Value, &Host) -> Checked,
    schema: fn(&mut SchemaGenerator) -> Schema,
    read: fn(Value) -> Result<(), serde_json::Error>,
}

pub fn find(name: &str) -> Option<&'static Check> {
    ALL.iter().find(|check| check.name == name)
}

pub fn has_template(value: &Value) -> bool {
    match value {
        Value::String(text) => crate::expr::is_template(text),
        Value::Array(items) => items.iter().any(has_template),
        Value::Object(fields) => fields.values().any(has_template),
        _ => false,
    }
}

/// Tables merge key by key, as in a pipeline.
pub fn merge(into: &mut Value, later: &Value) {
    match (into, later) {
        (Value::Object(into), Value::Object(later)) => {
            later.iter().for_each(|(key, value)| merge(into.entry(key).or_insert(Value::Null), value))
        }
        (into, later) => *into = later.clone(),
    }
}

impl Check {
    const fn of<T: Options>() -> Self {
        let run = |mut options: Value, host: &Host| {
            // An expression that gives `none` leaves its option unset.
            options.as_object_mut().into_iter().for_each(|all| all.retain(|_, value| !value.is_null()));
            serde_json::from_value::<T>(options)
                .map_err(|error| format!("`with` is not valid: {error}"))?
                .run(host)
        };
        Self {
            name: T::NAME,
            run,
            schema: T::json_schema,
            read: |options| serde_json::from_value::<T>(options).map(drop),
        }
    }

    fn defaults(&self) -> &'static Value {
        static DEFAULTS: LazyLock<Value> = LazyLock::new(|| {
            toml::from_str(concat!(
                include_str!("../../presets/check-options.toml"),
                include_str!("../../presets/code-check-options.toml"),
                include_str!("../../presets/secrets.toml")
            ))
            .expect("a valid preset")
        });
        &DEFAULTS[self.name]
    }

    pub fn over_defaults(&self, with: &Map<String, Value>) -> Value {
        let mut options = self.defaults().clone();
        merge(&mut options, &Value::Object(with.clone()));
        options
    }

    /// Whether it has the option and, unless that is a template, takes the value. On failure, the mistake and a hint.
    pub fn accepts(&self, option: &str, value: &Value) -> Result<(), (String, Option<String>)> {
        let known = self.options();
        if !known.contains_key(option) {
            return Err((
                format!("`{}` has no option `{option}`", self.name),
                Some(text::suggest(option, known.keys())),
            ));
        }
        let checked =
            if has_template(value) { Ok(()) } else { (self.read)(serde_json::json!({ option: value })) };
        checked.map_err(|error| (error.to_string(), known[option]["description"].as_str().map(str::to_owned)))
    }
}

fn pattern(written: &str) -> Result<Regex, Doubt> {
    Ok(Regex::new(written).map_err(|error| format!("`{written}` is {}", text::regex_fault(&error)))?)
}

/// For an option without which a check cannot start.
fn given<'a>(option: &str, value: &'a str) -> Result<&'a str, Doubt> {
    if value.is_empty() {
        Err(Doubt::new(format!("its option `{option}` is not set"), format!("set `with.{option}`")))
    } else {
        Ok(value)
    }
}

fn percent(part: usize, whole: usize) -> f64 {
    100.0 * part as f64 / whole as f64
}
