//! Expressions and templates: minijinja, made strict wherever a slip would give a wrong verdict.

mod context;
mod escape;
mod filters;
mod functions;
pub mod inspect;
mod judging;
mod ordering;
mod quoting;
pub mod results;

use std::sync::LazyLock;

use minijinja::syntax::SyntaxConfig;
use minijinja::value::{Serde, ValueKind};
use minijinja::{Environment, Error, ErrorKind, UndefinedBehavior};

pub use context::Context;
pub use escape::{Escape, markdown};
pub use functions::Place;
pub use minijinja::Value;

use crate::text;

const DEEPEST_VALUE: usize = 64;

#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct ExprError(pub String);

impl From<Error> for ExprError {
    fn from(error: Error) -> Self {
        let mut cause = &error;
        while let Some(inner) = std::error::Error::source(cause).and_then(|inner| inner.downcast_ref()) {
            cause = inner;
        }
        Self(match (cause.kind(), cause.detail()) {
            (ErrorKind::OutOfFuel, _) => "it is over the limit of work in one expression".to_owned(),
            (ErrorKind::InvalidOperation | ErrorKind::UndefinedError, Some(detail)) => detail.to_owned(),
            (kind, Some(detail)) => format!("{kind}: {detail}"),
            (kind, None) => kind.to_string(),
        })
    }
}

impl From<ExprError> for String {
    fn from(error: ExprError) -> Self {
        error.0
    }
}

fn fault(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidOperation, message.into())
}

/// In a command `{#` is the shell's own, as in `${#name}`, so commands have no template comments.
fn syntax(escape: Escape) -> SyntaxConfig {
    let build =
        |builder: &mut minijinja::syntax::SyntaxConfigBuilder| builder.build().expect("distinct delimiters");
    static SHELL: std::sync::OnceLock<SyntaxConfig> = std::sync::OnceLock::new();
    match escape {
        Escape::Shell => {
            SHELL.get_or_init(|| build(SyntaxConfig::builder().comment_delimiters("{\0#", "#\0}"))).clone()
        }
        Escape::None => build(SyntaxConfig::builder().keep_trailing_newline(true)),
        _ => build(SyntaxConfig::builder().keep_trailing_newline(true).trim_blocks(true).lstrip_blocks(true)),
    }
}

static BASE: LazyLock<Environment<'static>> = LazyLock::new(|| {
    let mut env = Environment::new();
    env.set_undefined_behavior(UndefinedBehavior::Strict);
    env.set_debug(true);
    env.set_formatter(escape::write);
    filters::register(&mut env);
    judging::register(&mut env);
    functions::register(&mut env);
    ordering::register(&mut env);
    env
});

fn environment<'a>(context: &Context) -> Environment<'a> {
    let mut env = BASE.clone();
    env.set_fuel(Some(context.fuel()));
    env
}

pub fn value_of<T: serde::Serialize>(data: &T) -> Value {
    Value::from(Serde(data))
}

pub fn eval(source: &str, context: &Context) -> Result<Value, ExprError> {
    let checked = ordering::checked(source);
    let env = environment(context);
    let value = env.compile_expression(&checked)?.eval(context.value())?;
    match value.kind() {
        ValueKind::Undefined => Err(ExprError(format!("`{}` is undefined", text::clip(source.trim(), 120)))),
        _ => Ok(value),
    }
}

/// Only `true` and `false` will do: a misspelt name or a list would otherwise pick a side in silence.
pub fn condition(source: &str, context: &Context) -> Result<bool, ExprError> {
    match eval(source, context)? {
        value if value.kind() == ValueKind::Bool => Ok(value.is_true()),
        value => Err(ExprError(format!(
            "a condition must be true or false, but this is a {}; compare it, or add `| bool`",
            value.kind()
        ))),
    }
}

pub fn is_template(source: &str) -> bool {
    source.contains("{{") || source.contains("{%")
}

pub fn render(source: &str, escape: Escape, context: &Context) -> Result<String, ExprError> {
    if !is_template(source) {
        return Ok(source.to_owned());
    }
    let mut env = environment(context);
    env.set_syntax(syntax(escape));
    env.set_auto_escape_callback(move |_| escape.mode());
    Ok(env.render_str(source, context.value())?)
}

pub fn text(source: &str, context: &Context) -> Result<String, ExprError> {
    render(source, Escape::None, context)
}

/// A template that is one `{{ }}` keeps the type of its value. Any other gives text.
pub fn typed(source: &str, context: &Context) -> Result<Value, ExprError> {
    let inner = source.trim().strip_prefix("{{").and_then(|rest| rest.strip_suffix("}}"));
    match inner.filter(|inner| minijinja::machinery::parse_expr(inner).is_ok()) {
        Some(inner) => eval(inner, context),
        None => text(source, context).map(Value::from),
    }
}

/// Fills in each string of a structure as `typed` does.
pub fn fill(data: &serde_json::Value, context: &Context) -> Result<serde_json::Value, ExprError> {
    use serde_json::Value as Json;
    Ok(match data {
        Json::String(source) => to_json(&typed(source, context)?)?,
        Json::Array(items) => items.iter().map(|item| fill(item, context)).collect::<Result<_, _>>()?,
        Json::Object(fields) => {
            let filled = fields.iter().map(|(name, field)| Ok((name.clone(), fill(field, context)?)));
            Json::Object(filled.collect::<Result<_, ExprError>>()?)
        }
        other => other.clone(),
    })
}

/// Where TOML expects an expression: a string is one, and anything else stands for itself.
pub fn compute(data: &serde_json::Value, context: &Context) -> Result<Value, ExprError> {
    match data.as_str() {
        Some(source) => eval(source, context),
        None => fill(data, context).map(|filled| value_of(&filled)),
    }
}

/// Templates that each give one word or a list of them. A leading `!` goes to each word.
pub fn words(sources: &[String], context: &Context) -> Result<Vec<String>, ExprError> {
    let mut words = Vec::new();
    for source in sources {
        if !is_template(source) {
            words.push(source.clone());
            continue;
        }
        let (sign, source) = source.strip_prefix('!').map_or(("", source.as_str()), |rest| ("!", rest));
        words.extend(strings(&typed(source, context)?)?.into_iter().map(|word| format!("{sign}{word}")));
    }
    Ok(words)
}

pub fn is_list(value: &Value) -> bool {
    matches!(value.kind(), ValueKind::Seq | ValueKind::Iterable)
}

/// One string, or those of a list. Empty ones and `none` are left out.
pub fn strings(value: &Value) -> Result<Vec<String>, ExprError> {
    let items: Vec<Value> = if is_list(value) { value.try_iter()?.collect() } else { vec![value.clone()] };
    let word = |item: Value| match item.kind() {
        ValueKind::String | ValueKind::Number => Ok(item.to_string()),
        kind => Err(ExprError(format!("expected text, but found a {kind}"))),
    };
    items.into_iter().filter(|item| !item.is_none() && item.as_str() != Some("")).map(word).collect()
}

/// Refuses what serde would write as `null` in silence: an undefined field, an error, a NaN.
pub fn to_json(value: &Value) -> Result<serde_json::Value, ExprError> {
    fn convert(value: &Value, depth: usize, budget: &mut usize) -> Result<serde_json::Value, ExprError> {
        *budget = budget.saturating_sub(1 + value.as_str().map_or(0, str::len) / 64);
        if depth > DEEPEST_VALUE || *budget == 0 {
            return Err(ExprError(format!(
                "the value is over the limit of size, or of {DEEPEST_VALUE} levels"
            )));
        }
        match value.kind() {
            ValueKind::Undefined => Err(ExprError("part of the value is undefined".into())),
            ValueKind::Invalid => Err(ExprError(value.to_string())),
            ValueKind::Seq | ValueKind::Iterable => {
                value.try_iter()?.map(|item| convert(&item, depth + 1, budget)).collect()
            }
            ValueKind::Map => {
                let field =
                    |key: Value| Ok((key.to_string(), convert(&value.get_item(&key)?, depth + 1, budget)?));
                value.try_iter()?.map(field).collect::<Result<_, _>>().map(serde_json::Value::Object)
            }
            _ => match serde_json::to_value(value) {
                Ok(json) if json.is_null() == value.is_none() => Ok(json),
                _ => Err(ExprError(format!("`{value}` is not a value that can be recorded"))),
            },
        }
    }
    convert(value, 0, &mut 10_000_000)
}
