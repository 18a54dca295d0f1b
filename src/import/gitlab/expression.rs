//! The expressions of `rules:if`.

use std::cell::RefCell;
use std::collections::HashMap;

use regex::Regex;

use super::variables::Variables;
use crate::import::condition::{Condition, NEVER};
use crate::import::sources::Unreadable;
use crate::import::value::Value;
use crate::import::yaml::Node;
use crate::text::re;

const MOST_TOKENS: usize = 1_000;

pub fn evaluate(source: &Node, variables: &Variables) -> Result<Condition, Unreadable> {
    let token = re!(r#"\$\{?\w+\}?|"[^"]*"|'[^']*'|/(?:\\.|[^/\\])*/[a-zA-Z]*|[=!][=~]|&&|\|\||\w+|\S"#);
    let mut tokens: Vec<&str> = token.find_iter(source.str()).map(|found| found.as_str()).collect();
    tokens.reverse();
    let mut parser = Parser { tokens, variables };
    let condition = if parser.tokens.len() <= MOST_TOKENS { parser.any() } else { None };
    condition
        .filter(|_| parser.tokens.is_empty())
        .ok_or_else(|| source.unreadable("gate cannot read this condition"))
}

struct Parser<'a> {
    /// The next one is last.
    tokens: Vec<&'a str>,
    variables: &'a Variables,
}

impl Parser<'_> {
    fn takes(&mut self, token: &str) -> bool {
        self.tokens.pop_if(|next| *next == token).is_some()
    }

    fn any(&mut self) -> Option<Condition> {
        let mut condition = self.all()?;
        while self.takes("||") {
            condition = condition.or(self.all()?);
        }
        Some(condition)
    }

    fn all(&mut self) -> Option<Condition> {
        let mut condition = self.comparison()?;
        while self.takes("&&") {
            condition = condition.and(self.comparison()?);
        }
        Some(condition)
    }

    fn comparison(&mut self) -> Option<Condition> {
        if self.takes("!") {
            return Some(self.comparison()?.negated());
        }
        if self.takes("(") {
            return self.any().filter(|_| self.takes(")"));
        }
        let left = self.operand()?;
        let Some(operator) = self.tokens.pop_if(|next| ["==", "!=", "=~", "!~"].contains(next)) else {
            return Some(left.condition());
        };
        let right = self.operand()?;
        let holds = if operator.ends_with('~') { matches(&left, &right)? } else { equals(&left, &right) };
        Some(if operator.starts_with('!') { holds.negated() } else { holds })
    }

    fn operand(&mut self) -> Option<Value> {
        let null = Value::Known(serde_json::Value::Null);
        let token = self.tokens.pop()?;
        match token.chars().next()? {
            '$' => Some(self.variables.get(token.trim_matches(['$', '{', '}'])).unwrap_or(null)),
            '"' | '\'' => Some(Value::text(token.get(1..token.len() - 1)?)),
            '/' => Some(Value::text(token)),
            _ if token == "null" => Some(null),
            _ => ["true", "false"].contains(&token).then(|| Value::text(token)),
        }
    }
}

fn equals(left: &Value, right: &Value) -> Condition {
    match (left, right) {
        (Value::Known(left), Value::Known(right)) => Condition::Fixed(left == right),
        (Value::Known(data), Value::Text { .. }) | (Value::Text { .. }, Value::Known(data))
            if data.is_null() =>
        {
            NEVER
        }
        _ => left.equals(right),
    }
}

/// `None` if the pattern is not valid.
pub fn matches(text: &Value, pattern: &Value) -> Option<Condition> {
    let Some(pattern) = pattern.known_text() else { return Some(Condition::Unknown("a pattern".to_owned())) };
    let Some((body, flags)) = pattern.strip_prefix('/').and_then(|rest| rest.rsplit_once('/')) else {
        return Some(NEVER);
    };
    let source = if flags.is_empty() { body.to_owned() } else { format!("(?{flags}){body}") };
    // Each job repeats the same few patterns.
    thread_local!(static COMPILED: RefCell<HashMap<String, Option<Regex>>> = RefCell::default());
    let regex = COMPILED.with_borrow_mut(|all| {
        all.entry(source.clone()).or_insert_with(|| Regex::new(&source).ok()).clone()
    })?;
    Some(match (text.known_text(), text.expression()) {
        (Some(text), _) => Condition::Fixed(regex.is_match(&text)),
        (None, Ok(expression)) => Condition::matches(&expression, &source),
        (None, Err(unknown)) => Condition::Unknown(unknown.0),
    })
}
