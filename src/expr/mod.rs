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
mod value;

use std::sync::LazyLock;

use minijinja::syntax::SyntaxConfig;
use minijinja::value::ValueKind;
use minijinja::{Environment, UndefinedBehavior};

pub use context::Context;
pub use escape::{Escape, markdown};
pub use functions::Place;
pub use minijinja::Value;
pub use quoting::{Quoting, Within};

use crate::text;
use value::fault;
pub use value::{ExprError, failure, is_list, strings, to_json, value_of};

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
    match sole_expression(source) {
        Some(inner) => eval(inner, context),
        None => text(source, context).map(Value::from),
    }
}

fn sole_expression(source: &str) -> Option<&str> {
    let inner = source.trim().strip_prefix("{{")?.strip_suffix("}}")?;
    minijinja::machinery::parse_expr(inner).is_ok().then_some(inner)
}

/// An argument as a shell must be given it. One that is a single `{{ }}` may give several words or none.
pub fn argument(source: &str, context: &Context) -> Result<String, ExprError> {
    match sole_expression(source) {
        Some(_) => render(source.trim(), Escape::Shell, context),
        None => Ok(text::quote(&text(source, context)?)),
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
