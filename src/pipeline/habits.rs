//! Mistakes that come from the habits of other systems, and what to write in their place.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::LazyLock;

use indexmap::IndexMap;
use regex::Regex;
use serde::Deserialize;
use serde_json::Value;

use super::validate::Validator;
use super::{Matrix, step_name};
use crate::expr::inspect::{Equality, Operand, ValueKind};

/// What is wrong with an expression, what to do, and where in it.
type Flaw = (String, Option<String>, Range<usize>);

#[derive(Deserialize)]
struct Habits {
    keys: HashMap<String, String>,
    names: HashMap<String, String>,
    in_jobs: HashMap<String, IndexMap<String, String>>,
    places: IndexMap<String, String>,
}

fn habits() -> Habits {
    toml::from_str(include_str!("../../presets/habits.toml")).expect("the preset is held by a test")
}

/// What to write in place of another system's key.
pub(super) fn foreign_key(key: &str) -> Option<String> {
    habits().keys.remove(key)
}

/// What to write in place of a name from another system's expressions.
pub(super) fn foreign_name(name: &str) -> Option<String> {
    habits().names.remove(name)
}

/// What to write at a path whose value has the wrong type, or whose last key does not belong there.
pub(super) fn example_for(path: &[String]) -> Option<String> {
    habits().places.into_iter().find(|(pattern, _)| is_at(pattern, path)).map(|(_, help)| help)
}

/// The part of a text, under a key of a job, that cannot work there, and what to write.
pub(super) fn in_job(key: &str, text: &str) -> Option<(String, String)> {
    static PATTERNS: LazyLock<Vec<(String, Regex, String)>> = LazyLock::new(|| {
        let mut all = Vec::new();
        for (key, patterns) in habits().in_jobs {
            for (pattern, help) in patterns {
                all.push((key.clone(), Regex::new(&pattern).expect("the preset is held by a test"), help));
            }
        }
        all
    });
    let mut patterns = PATTERNS.iter().filter(|(its, ..)| its == key);
    patterns.find_map(|(_, pattern, help)| Some((pattern.find(text)?.as_str().to_owned(), help.clone())))
}

fn is_at(pattern: &str, path: &[String]) -> bool {
    let keys: Vec<&str> = pattern.trim_start_matches("**.").split('.').collect();
    let fits = if pattern.starts_with("**.") { path.len() > keys.len() } else { path.len() == keys.len() };
    fits && keys.iter().rev().zip(path.iter().rev()).all(|(key, own)| *key == "*" || key == own)
}

/// `${{ x }}` leaves a `$` before the value, which a shell reads as a variable that is not set.
pub(super) fn workflow_expression(path: &[String], source: &str) -> Option<Flaw> {
    // In a sentence, the dollar sign may be meant.
    let prose = ["because", "fix", "summary", "template", "prompt", "skip_reason", "value"];
    let is_prose =
        path.iter().any(|key| prose.contains(&key.as_str())) && !path.ends_with(&["run".to_owned()]);
    if is_prose || source.contains("endraw") {
        return None;
    }
    let start = source.find("${{")?;
    let help = match path.last().map(String::as_str) {
        Some("when") => "write the condition alone, as in `when = \"branch == 'main'\"`",
        _ => "write `{{ … }}`, without the `$`",
    };
    Some(("`${{ … }}` is the syntax of GitHub Actions".to_owned(), Some(help.to_owned()), start..start + 3))
}

fn kind_of(value: &Value) -> Option<ValueKind> {
    match value {
        Value::String(_) => Some(ValueKind::String),
        Value::Number(_) => Some(ValueKind::Number),
        Value::Bool(_) => Some(ValueKind::Bool),
        _ => None,
    }
}

impl Validator<'_> {
    /// `==` between text and a number or a boolean, which could never hold.
    pub(super) fn mixed_kinds(&self, equality: &Equality, matrix: Option<&Matrix>) -> Option<Flaw> {
        let [left, right] = &equality.sides;
        let (other, help) = match (self.kind(left, matrix)?, self.kind(right, matrix)?) {
            (ValueKind::String, ValueKind::Number) | (ValueKind::Number, ValueKind::String) => {
                ("number", "convert the text with `| int` or `| float`, or write both sides as the same kind")
            }
            (ValueKind::String, ValueKind::Bool) | (ValueKind::Bool, ValueKind::String) => {
                ("boolean", "compare text with 'true' in quotes, and a boolean with `true` without them")
            }
            _ => return None,
        };
        let message = format!("this compares text with a {other}, and the two are never equal");
        Some((message, Some(help.to_owned()), equality.span.clone()))
    }

    /// The kind of an operand, where that is known before anything runs.
    fn kind(&self, operand: &Operand, matrix: Option<&Matrix>) -> Option<ValueKind> {
        let path: Vec<&str> = match operand {
            Operand::Constant(kind) => return Some(*kind),
            Operand::Name(path) => path.iter().map(String::as_str).collect(),
        };
        match path[..] {
            ["env", _] | ["branch" | "default_branch" | "target_branch" | "repository"] => {
                Some(ValueKind::String)
            }
            ["job", "env", _] | ["job", "steps", _, "outputs", _] => Some(ValueKind::String),
            ["metrics", _] | ["base", "metrics", _] | ["exit_code"] | ["steps", _, "exit_code"] => {
                Some(ValueKind::Number)
            }
            ["inputs", name] => kind_of(&self.pipeline.inputs.get(name)?.default),
            ["steps", name, "output"] => {
                let step = self.pipeline.any_step(step_name(name))?;
                (step.run.is_some() && step.for_each.is_none()).then_some(ValueKind::String)
            }
            ["matrix", name] => {
                let values = matrix?.get(name)?;
                let first = kind_of(values.first()?)?;
                values.iter().all(|value| kind_of(value) == Some(first)).then_some(first)
            }
            _ => None,
        }
    }
}
