//! The places in a table that hold an expression or a template.

use indexmap::IndexMap;
use serde_json::Value;

use super::{Condition, UnverifiedPolicy};
use crate::expr::Escape;
use crate::expr::inspect::Form;

/// An expression or template, and the keys that lead to it.
pub struct Site<'a> {
    pub key: Vec<String>,
    pub source: &'a str,
    pub form: Form,
}

/// Collects the sites of one table.
#[derive(Default)]
pub(super) struct Sites<'a>(pub Vec<Site<'a>>);

impl<'a> Sites<'a> {
    pub fn add(&mut self, key: &[&str], source: Option<&'a str>, form: Form) {
        self.0.extend(source.map(|source| Site {
            key: key.iter().map(|part| (*part).to_owned()).collect(),
            source,
            form,
        }));
    }

    pub fn text(&mut self, key: &[&str], source: &'a Option<String>) {
        self.add(key, source.as_deref(), Form::Template(Escape::None));
    }

    pub fn words(&mut self, key: &[&str], sources: &'a [String]) {
        for (index, source) in sources.iter().enumerate() {
            self.add(&[key, &[&index.to_string()]].concat(), Some(source), Form::Template(Escape::None));
        }
    }

    pub fn condition(&mut self, key: &[&str], condition: &'a Option<Condition>) {
        self.add(key, condition.as_ref().and_then(Condition::source), Form::Expression);
    }

    pub fn unverified(&mut self, policy: Option<&'a UnverifiedPolicy>) {
        self.add(&["unverified", "warn_if"], policy.and_then(UnverifiedPolicy::source), Form::Expression);
    }

    /// A string is an expression, and the strings within anything else are templates.
    pub fn computed(&mut self, key: &[&str], data: Option<&'a Value>) {
        match data {
            Some(Value::String(source)) => self.add(key, Some(source), Form::Expression),
            Some(data) => self.filled(key, data),
            None => {}
        }
    }

    pub fn filled(&mut self, key: &[&str], data: &'a Value) {
        match data {
            Value::String(source) => self.add(key, Some(source), Form::Template(Escape::None)),
            Value::Array(items) => items
                .iter()
                .enumerate()
                .for_each(|(at, item)| self.filled(&[key, &[&at.to_string()]].concat(), item)),
            Value::Object(fields) => {
                fields.iter().for_each(|(name, field)| self.filled(&[key, &[name]].concat(), field))
            }
            _ => {}
        }
    }

    /// The values of an `env`.
    pub fn variables(&mut self, variables: &'a IndexMap<String, Value>) {
        for (name, value) in variables {
            self.filled(&["env", name], value);
        }
    }

    /// A table of templates.
    pub fn texts(&mut self, key: &[&str], table: &'a IndexMap<String, String>) {
        for (name, source) in table {
            self.template(&[key, &[name]].concat(), source);
        }
    }

    pub fn template(&mut self, key: &[&str], source: &'a str) {
        self.add(key, Some(source), Form::Template(Escape::None));
    }
}
