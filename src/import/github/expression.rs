//! Evaluates a workflow's `${{ }}` as far as that is possible before a run.

use std::collections::HashMap;

use github_actions_expressions::call::Function;
use github_actions_expressions::literal::Literal;
use github_actions_expressions::op::BinOp;
use github_actions_expressions::{Expr, SpannedExpr};
use serde_json::Value as Json;

use super::triggers::Event;
use crate::import::condition::{ALWAYS, Condition, NEVER, literal};
use crate::import::facts::FACTS;
use crate::import::value::{Value, evaluation, text_of};
use crate::import::yaml::Node;
use crate::pipeline::Importing;
use crate::text::re;

/// What an expression can read at one place in a workflow.
#[derive(Clone)]
pub struct Scope {
    /// By a path in lower case, such as `steps.lint.outcome`. The longest path that is known answers.
    values: HashMap<String, Value>,
    /// The events that get this far. The first one gives the values.
    pub events: Vec<Event>,
}

/// Whether a condition replaces the usual "only if nothing has failed".
pub fn checks_status(condition: &Node) -> bool {
    re!(r"(?i)\b(success|failure|always|cancelled)\s*\(").is_match(condition.str())
}

impl Scope {
    pub fn new(events: Vec<Event>, settings: &Importing) -> Self {
        let mut scope = Self { values: HashMap::new(), events };
        scope.set("github.workspace", Value::word("root"));
        scope.set("runner.temp", Value::word("job.temp"));
        for (name, value) in &settings.vars {
            scope.set(&format!("vars.{name}"), Value::Known(value.as_str().into()));
        }
        scope
    }

    pub fn set(&mut self, path: &str, value: Value) {
        self.values.insert(path.to_lowercase(), value);
    }

    /// Drops a path and everything below it.
    pub fn forget(&mut self, path: &str) {
        self.values.retain(|known, _| {
            !known.strip_prefix(path).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
        });
    }

    /// After a script, a variable may hold what the script wrote to `GITHUB_ENV`.
    pub fn allow_exports(&mut self, script: &str) {
        self.set("env", Value::Table("job.env".to_owned()));
        if script.contains("GITHUB_ENV") {
            let script = script.to_lowercase();
            self.values
                .retain(|path, _| !path.strip_prefix("env.").is_some_and(|name| script.contains(name)));
        }
    }

    /// Outside a job, gate cannot read what the job's steps wrote.
    pub fn leave_job(&mut self) {
        for (path, value) in &mut self.values {
            if !matches!(value, Value::Known(_) | Value::Flag(_)) {
                *value = Value::Unknown(path.clone());
            }
        }
    }

    /// An `if` for one event, in a job that has or has not failed so far.
    pub fn condition(&self, source: &Node, event: &Event, has_failed: bool) -> Condition {
        let evaluator = Evaluator { scope: self, event, has_failed, is_condition: true };
        match source.text() {
            None => ALWAYS,
            Some(source) if source.contains("${{") => evaluator.interpolated(source).condition(),
            Some(source) => evaluator.parse(source).condition(),
        }
    }

    fn evaluator(&self) -> Evaluator<'_> {
        Evaluator { scope: self, event: &self.events[0], has_failed: false, is_condition: false }
    }

    /// A value that is one `${{ }}` keeps its type.
    pub fn value(&self, node: &Node) -> Value {
        match node.text() {
            Some(source) if source.contains("${{") => self.evaluator().interpolated(source),
            _ => Value::Known(node.json()),
        }
    }

    pub fn text(&self, node: &Node) -> Option<String> {
        self.value(node).known_text()
    }

    pub fn is_true(&self, node: &Node) -> bool {
        self.text(node).is_some_and(|text| text == "true")
    }

    /// The literal parts of a text and the values between them.
    pub fn parts(&self, source: &str) -> Vec<Value> {
        self.evaluator().parts(source)
    }
}

struct Evaluator<'a> {
    scope: &'a Scope,
    event: &'a Event,
    has_failed: bool,
    is_condition: bool,
}

impl Evaluator<'_> {
    fn parts(&self, source: &str) -> Vec<Value> {
        let (mut parts, mut end) = (Vec::new(), 0);
        for found in re!(r"\$\{\{(?:'[^']*'|[^'])*?\}\}").find_iter(source) {
            parts.push(Value::text(&source[end..found.start()]));
            parts.push(self.parse(&source[found.start() + 3..found.end() - 2]));
            end = found.end();
        }
        parts.push(Value::text(&source[end..]));
        parts
    }

    fn interpolated(&self, source: &str) -> Value {
        let mut parts = self.parts(source);
        let is_blank = |part: &Value| part.known_text().is_some_and(|text| text.trim().is_empty());
        if parts.len() == 3 && is_blank(&parts[0]) && is_blank(&parts[2]) {
            return parts.swap_remove(1);
        }
        Value::concat(&parts)
    }

    fn parse(&self, source: &str) -> Value {
        match Expr::parse(source.trim()) {
            Ok(tree) => self.evaluate(&tree),
            Err(_) => Value::Unknown(source.trim().to_owned()),
        }
    }

    fn evaluate(&self, tree: &SpannedExpr) -> Value {
        let value = match &tree.inner {
            Expr::Literal(Literal::Null) => Some(Value::Known(Json::Null)),
            Expr::Literal(Literal::Boolean(value)) => Some(Value::Known((*value).into())),
            Expr::Literal(Literal::Number(value)) => Some(Value::Known((*value).into())),
            Expr::Literal(Literal::String(value)) => Some(Value::text(value)),
            Expr::Context(context) => self.context(&context.parts),
            Expr::UnExpr { expr, .. } => Some(Value::flag(self.evaluate(expr).condition().negated())),
            Expr::BinExpr(pair) => binary(&pair.op, self.evaluate(&pair.lhs), self.evaluate(&pair.rhs)),
            Expr::Call(call) => {
                let arguments: Vec<Value> =
                    call.args.iter().map(|argument| self.evaluate(argument)).collect();
                self.call(&call.func, &arguments)
            }
            Expr::Identifier(_) | Expr::Index(_) | Expr::Star => None,
        };
        value.unwrap_or_else(|| Value::Unknown(tree.origin.raw.to_owned()))
    }

    fn context(&self, parts: &[SpannedExpr]) -> Option<Value> {
        let (mut keys, mut start) = (Vec::new(), None);
        for part in parts {
            match &part.inner {
                Expr::Identifier(name) => keys.push(name.as_str().to_owned()),
                Expr::Star => keys.push("*".to_owned()),
                Expr::Index(index) => keys.push(self.evaluate(index).known_text()?),
                _ => start = Some(self.evaluate(part)),
            }
        }
        if let Some(start) = start {
            return descend(start, &keys);
        }
        for length in (1..=keys.len()).rev() {
            let path = keys[..length].join(".").to_lowercase();
            let invented = FACTS.only_in_conditions.get(&path).filter(|_| self.is_condition);
            let value = self.scope.values.get(&path).cloned().or_else(|| self.event.context(&path));
            if let Some(value) =
                value.or_else(|| FACTS.contexts.get(&path).or(invented).cloned().map(Value::Known))
            {
                return descend(value, &keys[length..]);
            }
        }
        None
    }

    fn call(&self, function: &Function, arguments: &[Value]) -> Option<Value> {
        let texts: Option<Vec<String>> =
            arguments.iter().map(|argument| Some(argument.known_text()?.to_lowercase())).collect();
        let condition = match (function, arguments, texts.as_deref()) {
            (Function::Always, ..) => ALWAYS,
            (Function::Cancelled, ..) => NEVER,
            (Function::Success, ..) => Condition::Fixed(!self.has_failed),
            (Function::Failure, ..) => Condition::Fixed(self.has_failed),
            (Function::Contains, [Value::Known(Json::Array(items)), wanted], _) => {
                Condition::any(items.iter().map(|item| wanted.equals(&Value::Known(item.clone()))))
            }
            (Function::Contains, _, Some([text, part])) => Condition::Fixed(text.contains(part)),
            (Function::StartsWith, _, Some([text, part])) => Condition::Fixed(text.starts_with(part)),
            (Function::EndsWith, _, Some([text, part])) => Condition::Fixed(text.ends_with(part)),
            (Function::Contains, [text, part], _) => part.test(text, "in", ""),
            (Function::StartsWith, [text, part], _) => text.starts_with(part),
            (Function::EndsWith, [text, part], _) => text.test(part, "is endingwith(", ")"),
            _ => return compute(function, arguments),
        };
        Some(Value::flag(condition))
    }
}

fn compute(function: &Function, arguments: &[Value]) -> Option<Value> {
    Some(match (function, arguments) {
        (Function::Format, [pattern, values @ ..]) => format(&pattern.known_text()?, values)?,
        (Function::FromJSON, [Value::Known(data)]) => {
            Value::Known(serde_json::from_str(&text_of(data)).ok()?)
        }
        (Function::FromJSON, [flag @ Value::Flag(_)]) => flag.clone(),
        (Function::ToJSON, [Value::Known(data)]) => Value::concat(&[Value::text(&format!("{data:#}"))]),
        (Function::Join, [Value::Known(Json::Array(items)), separator @ ..]) => {
            let separator = separator.first().cloned().unwrap_or(Value::text(","));
            let parts = items.iter().flat_map(|item| [separator.clone(), Value::Known(item.clone())]);
            Value::concat(&parts.skip(1).collect::<Vec<_>>())
        }
        (Function::Join, [only, ..]) | (Function::Case, [only]) => only.clone(),
        (Function::Case, [test, then, rest @ ..]) => {
            Value::choose(test.condition(), then.clone(), compute(function, rest)?)
        }
        _ => return None,
    })
}

fn format(pattern: &str, values: &[Value]) -> Option<Value> {
    let mut parts = Vec::new();
    for found in re!(r"\{(\d+)\}|\{\{|\}\}|[^{}]+").captures_iter(pattern) {
        parts.push(match (found.get(1), &found[0]) {
            (Some(index), _) => values.get(index.as_str().parse::<usize>().ok()?)?.clone(),
            (None, brace @ ("{{" | "}}")) => Value::text(&brace[1..]),
            (None, text) => Value::text(text),
        });
    }
    Some(Value::concat(&parts))
}

fn descend(value: Value, keys: &[String]) -> Option<Value> {
    match (value, keys) {
        (value, []) => Some(value),
        (Value::Known(data), _) => Some(Value::Known(field(&data, keys))),
        (Value::Table(table), [key]) => {
            Some(Value::computed(format!("({table} | get({}, ''))", literal(key))))
        }
        _ => None,
    }
}

fn field(data: &Json, keys: &[String]) -> Json {
    let [key, rest @ ..] = keys else { return data.clone() };
    let inner = match data {
        Json::Array(items) if key == "*" => return items.iter().map(|item| field(item, rest)).collect(),
        Json::Object(fields) if key == "*" => return fields.values().map(|item| field(item, rest)).collect(),
        Json::Array(items) => key.parse().ok().and_then(|index: usize| items.get(index)),
        Json::Object(fields) => {
            fields.iter().find(|(name, _)| name.eq_ignore_ascii_case(key)).map(|(_, it)| it)
        }
        _ => None,
    };
    inner.map_or(Json::Null, |inner| field(inner, rest))
}

fn binary(operator: &BinOp, left: Value, right: Value) -> Option<Value> {
    let is_logical = matches!(right, Value::Flag(_) | Value::Unknown(_) | Value::Known(Json::Bool(_)));
    let holds = left.condition();
    Some(match operator {
        BinOp::And if holds == NEVER => left,
        BinOp::And if holds == ALWAYS => right,
        BinOp::And if is_logical || right.condition() == NEVER => Value::flag(holds.and(right.condition())),
        BinOp::And => Value::choose(holds, right, Value::text("")),
        // A repository's own variable with a fallback, as in `vars.RUNNER || 'ubuntu-latest'`.
        BinOp::Or if !is_logical && matches!(&left, Value::Unknown(name) if name.starts_with("vars.")) => {
            right
        }
        BinOp::Or if is_logical && !matches!(holds, Condition::Fixed(_)) => {
            Value::flag(holds.or(right.condition()))
        }
        BinOp::Or => Value::choose(holds, left, right),
        BinOp::Eq => Value::flag(equality(&left, &right)),
        BinOp::Neq => Value::flag(equality(&left, &right).negated()),
        order => {
            let (Value::Known(left), Value::Known(right)) = (left, right) else { return None };
            let ordering = evaluation(&left).sema().partial_cmp(&evaluation(&right).sema());
            Value::Known(Json::Bool(ordering.is_some_and(|ordering| match order {
                BinOp::Gt => ordering.is_gt(),
                BinOp::Ge => ordering.is_ge(),
                BinOp::Lt => ordering.is_lt(),
                _ => ordering.is_le(),
            })))
        }
    })
}

/// A workflow compares its repository's name only to tell the original from a fork. gate stands for the original.
fn equality(left: &Value, right: &Value) -> Condition {
    let own_name =
        re!(r"^github\.(repository(_owner)?|event\..*repo(sitory)?\.(full_name|name|owner\.login))$");
    let is_own = |value: &Value| matches!(value, Value::Unknown(name) if own_name.is_match(name));
    if is_own(left) || is_own(right) { ALWAYS } else { left.equals(right) }
}
