//! The checks by name, with their default options.

use std::sync::LazyLock;

use schemars::generate::SchemaSettings;
use schemars::{Schema, SchemaGenerator};
use serde_json::{Map, Value};

use super::measured::Checked;
use super::options::Options;
use super::{
    api, browser, budgets, bundle, change, checklist, claims, container, design, diff_patterns, env_vars,
    hygiene, integrity, licenses, login, mutation, read_report, requirements, rubric, secrets,
    security_report, spec, syntax, tasks,
};
use crate::host::Host;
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
    Check::of::<hygiene::Hygiene>(),
    Check::of::<integrity::Integrity>(),
    Check::of::<api::Latency>(),
    Check::of::<licenses::Licenses>(),
    Check::of::<login::Login>(),
    Check::of::<mutation::Mutation>(),
    Check::of::<read_report::ReadReport>(),
    Check::of::<requirements::Requirements>(),
    Check::of::<api::Routes>(),
    Check::of::<rubric::Rubric>(),
    Check::of::<browser::Screenshots>(),
    Check::of::<secrets::Secrets>(),
    Check::of::<security_report::SecurityReport>(),
    Check::of::<api::Served>(),
    Check::of::<syntax::Syntax>(),
    Check::of::<tasks::TestContracts>(),
];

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

    pub(super) fn described(&self) -> Value {
        (self.schema)(
            &mut SchemaSettings::draft07()
                .with(|settings| settings.inline_subschemas = true)
                .into_generator(),
        )
        .to_value()
    }

    pub(super) fn options(&self) -> Map<String, Value> {
        self.described()["properties"].as_object().cloned().unwrap_or_default()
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
