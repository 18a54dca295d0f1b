//! A workflow's `${{ }}`, as far as it can be told without CI.

use github_actions_expressions::call::Function;
use github_actions_expressions::literal::Literal;
use github_actions_expressions::op::BinOp;
use github_actions_expressions::{Expr, SpannedExpr};
use serde_json::{Map, Value, json};

use crate::declared::patterns::wildcard;
use crate::declared::words::{SECRET, UNKNOWN};
use crate::text::re;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Missing {
    Unknown,
    Secret,
}

type Outcome = Result<Value, Missing>;

/// The contexts whose every value is known, and what is known of `github` and `runner`.
#[derive(Clone, Default)]
pub struct Contexts<'a> {
    pub known: Map<String, Value>,
    pub spare_secrets: &'a [String],
}

fn is_true(value: &Value) -> bool {
    !matches!(value, Value::Null | Value::Bool(false)) && *value != "" && value.as_f64() != Some(0.0)
}

pub fn text_of(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Number(number) => number.as_f64().unwrap_or_default().to_string(),
        other => other.to_string(),
    }
}

fn same(left: &Value, right: &Value) -> bool {
    !is_true(left) && !is_true(right) || text_of(left).eq_ignore_ascii_case(&text_of(right))
}

impl Contexts<'_> {
    pub fn with(&self, name: &str, value: Value) -> Self {
        let mut more = self.clone();
        more.known.insert(name.to_owned(), value);
        more
    }

    pub fn eval(&self, source: &str) -> Outcome {
        self.of(&Expr::parse(source.trim()).map_err(|_| Missing::Unknown)?)
    }

    /// A value that is one `${{ }}` keeps its type.
    pub fn typed(&self, source: &str) -> Outcome {
        match source
            .trim()
            .strip_prefix("${{")
            .and_then(|rest| rest.strip_suffix("}}"))
            .filter(|inner| !inner.contains("${{"))
        {
            Some(inner) => self.eval(inner),
            None => Some(self.fill(source, |_| true))
                .filter(|text| !text.contains("__gate_"))
                .map(Value::from)
                .ok_or(Missing::Unknown),
        }
    }

    /// Whether an `if` may hold for an ordinary change: a person's, from a branch of no special name, with no label.
    pub fn may_hold(&self, source: &str) -> bool {
        let mut usual = self.clone();
        if let Some(Value::Object(github)) = usual.known.get_mut("github") {
            let request =
                json!({ "draft": false, "labels": { "*": { "name": [] } }, "user": { "login": "someone" } });
            let event = json!({ "pull_request": request, "label": { "name": null } });
            let more = [("head_ref", "topic".into()), ("actor", "someone".into()), ("event", event)];
            github.extend(more.map(|(name, value)| (name.to_owned(), value)));
        }
        let outcome = if source.contains("${{") { usual.typed(source) } else { usual.eval(source) };
        outcome.as_ref().map_or(true, is_true)
    }

    /// The text with each `${{ }}` put in, or a mark where that cannot be done or `is_fit` refuses the value.
    pub fn fill(&self, source: &str, is_fit: impl Fn(&str) -> bool) -> String {
        if !source.contains("${{") {
            return source.to_owned();
        }
        let value = |found: &regex::Captures| match self.eval(&found[1]).map(|value| text_of(&value)) {
            Ok(text) if is_fit(&text) => text,
            Err(Missing::Secret) => SECRET.to_owned(),
            _ => UNKNOWN.to_owned(),
        };
        re!(r"(?s)\$\{\{(.*?)\}\}").replace_all(source, value).into_owned()
    }

    /// For a command: only plain words are put in, so that no value becomes shell.
    pub fn fill_command(&self, source: &str) -> String {
        self.fill(source, |text| text.chars().all(|c| c.is_alphanumeric() || " -_=./,:@+".contains(c)))
    }

    fn of(&self, tree: &SpannedExpr) -> Outcome {
        Ok(match &tree.inner {
            Expr::Literal(Literal::Null) => Value::Null,
            Expr::Literal(Literal::Boolean(value)) => (*value).into(),
            Expr::Literal(Literal::Number(value)) => (*value).into(),
            Expr::Literal(Literal::String(value)) => value.as_ref().into(),
            Expr::Context(context) => self.lookup(&context.parts)?,
            Expr::UnExpr { expr, .. } => (!is_true(&self.of(expr)?)).into(),
            Expr::BinExpr(pair) => self.pair(&pair.op, self.of(&pair.lhs), self.of(&pair.rhs))?,
            Expr::Call(call) => {
                let arguments =
                    call.args.iter().map(|argument| self.of(argument)).collect::<Result<Vec<_>, _>>()?;
                called(&call.func, &arguments).ok_or(Missing::Unknown)?
            }
            Expr::Identifier(_) | Expr::Index(_) | Expr::Star => return Err(Missing::Unknown),
        })
    }

    fn pair(&self, operator: &BinOp, left: Outcome, right: Outcome) -> Outcome {
        match (operator, left, right) {
            (BinOp::And, Ok(left), right) => {
                if is_true(&left) {
                    right
                } else {
                    Ok(left)
                }
            }
            (BinOp::Or, Ok(left), right) => {
                if is_true(&left) {
                    Ok(left)
                } else {
                    right
                }
            }
            (BinOp::And, Err(_), Ok(Value::Bool(false))) => Ok(false.into()),
            (_, Err(missing), _) | (_, _, Err(missing)) => Err(missing),
            (BinOp::Eq, Ok(left), Ok(right)) => Ok(same(&left, &right).into()),
            (BinOp::Neq, Ok(left), Ok(right)) => Ok((!same(&left, &right)).into()),
            (order, Ok(left), Ok(right)) => {
                let number = |value: &Value| text_of(value).parse::<f64>().unwrap_or(f64::NAN);
                let (left, right) = (number(&left), number(&right));
                Ok(match order {
                    BinOp::Gt => left > right,
                    BinOp::Ge => left >= right,
                    BinOp::Lt => left < right,
                    _ => left <= right,
                }
                .into())
            }
        }
    }

    fn lookup(&self, parts: &[SpannedExpr]) -> Outcome {
        let key = |part: &SpannedExpr| match &part.inner {
            Expr::Identifier(name) => Ok(name.as_str().to_lowercase()),
            Expr::Index(inner) => self.of(inner).map(|value| text_of(&value).to_lowercase()),
            Expr::Star => Ok("*".to_owned()),
            _ => Err(Missing::Unknown),
        };
        let path = parts.iter().map(key).collect::<Result<Vec<_>, _>>()?;
        if path[0] == "secrets" {
            let is_spare =
                |name: &String| self.spare_secrets.iter().any(|spare| wildcard(&spare.to_lowercase(), name));
            return Err(if path.get(1).is_some_and(is_spare) { Missing::Unknown } else { Missing::Secret });
        }
        let mut value = self.known.get(&path[0]).ok_or(Missing::Unknown)?;
        for name in &path[1..] {
            let mut fields = value.as_object().into_iter().flatten();
            value = match fields.find(|(field, _)| field.eq_ignore_ascii_case(name)) {
                Some((_, inner)) => inner,
                None if ["matrix", "inputs"].contains(&path[0].as_str()) => &Value::Null,
                None => return Err(Missing::Unknown),
            };
        }
        match value.as_str() {
            Some(text) if text.contains(SECRET) => Err(Missing::Secret),
            Some(text) if text.contains(UNKNOWN) => Err(Missing::Unknown),
            _ => Ok(value.clone()),
        }
    }
}

/// As in a run in which all has gone well.
fn called(function: &Function, arguments: &[Value]) -> Option<Value> {
    let lower = |at: usize| arguments.get(at).map(|value| text_of(value).to_lowercase());
    Some(match function {
        Function::Success | Function::Always => true.into(),
        Function::Failure | Function::Cancelled => false.into(),
        Function::Contains => match arguments.first()?.as_array() {
            Some(items) => items.iter().any(|item| same(item, &arguments[1])).into(),
            None => lower(0)?.contains(&lower(1)?).into(),
        },
        Function::StartsWith => lower(0)?.starts_with(&lower(1)?).into(),
        Function::EndsWith => lower(0)?.ends_with(&lower(1)?).into(),
        Function::FromJSON => serde_json::from_str(&text_of(arguments.first()?)).ok()?,
        Function::Format => {
            let values = arguments.iter().skip(1).enumerate();
            values
                .fold(text_of(arguments.first()?), |text, (at, value)| {
                    text.replace(&format!("{{{at}}}"), &text_of(value))
                })
                .into()
        }
        _ => return None,
    })
}
