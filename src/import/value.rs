//! A value in a CI file: known now, known when gate runs, or known only to CI.

use std::fmt;

use github_actions_expressions::Evaluation;
use serde_json::Value as Json;

use super::condition::{Condition, LONGEST_EXPRESSION, NEVER, literal};
use super::output::{LONGEST_SCRIPT, verbatim};

#[derive(Clone, Debug)]
pub enum Value {
    Known(Json),
    Flag(Condition),
    /// A known prefix, and then a gate expression. `is_word` keeps a shell from splitting it.
    Text {
        prefix: String,
        rest: String,
        is_word: bool,
    },
    /// A gate expression for a table of texts.
    Table(String),
    /// A gate expression for the status of a step.
    Status(String),
    /// What only CI has, by its name.
    Unknown(String),
}

/// The name of a value that gate cannot know.
#[derive(Debug)]
pub struct OnlyInCi(pub String);

impl fmt::Display for OnlyInCi {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match &self.0 {
            name if name.starts_with("vars.") => write!(out, "set `import.{name}` to the value that CI has"),
            name => write!(out, "only CI has the value of {name}"),
        }
    }
}

/// GitHub's outcome for each of gate's statuses.
const OUTCOMES: [(&str, &str); 3] = [("passed", "success"), ("failed", "failure"), ("skipped", "skipped")];

pub fn evaluation(data: &Json) -> Evaluation {
    Evaluation::try_from(data.clone()).unwrap_or(Evaluation::Null)
}

pub fn text_of(data: &Json) -> String {
    evaluation(data).sema().to_string()
}

impl Value {
    pub fn text(text: &str) -> Self {
        Self::Known(text.into())
    }

    pub fn word(expression: &str) -> Self {
        Self::Text { prefix: String::new(), rest: expression.to_owned(), is_word: true }
    }

    pub fn computed(expression: String) -> Self {
        Self::Text { prefix: String::new(), rest: expression, is_word: false }
    }

    pub fn flag(condition: Condition) -> Self {
        if let Condition::Fixed(value) = condition {
            Self::Known(value.into())
        } else {
            Self::Flag(condition)
        }
    }

    pub fn known_text(&self) -> Option<String> {
        if let Self::Known(data) = self { Some(text_of(data)) } else { None }
    }

    /// Variables and the inputs of actions are always texts.
    pub fn into_text(self) -> Self {
        self.known_text().map_or(self, |text| Self::text(&text))
    }

    /// A gate expression for its text.
    pub fn expression(&self) -> Result<String, OnlyInCi> {
        match self {
            Self::Known(data) => Ok(literal(&text_of(data))),
            Self::Text { prefix, rest, .. } if prefix.is_empty() => Ok(rest.clone()),
            Self::Text { prefix, rest, .. } => Ok(format!("({} ~ {rest})", literal(prefix))),
            Self::Flag(condition) => match condition.unknown() {
                Some(name) => Err(OnlyInCi(name.to_owned())),
                None => Ok(format!("('true' if {condition} else 'false')")),
            },
            Self::Status(status) => {
                Ok(format!("({status} | replace('passed', 'success') | replace('failed', 'failure'))"))
            }
            Self::Table(name) | Self::Unknown(name) => Err(OnlyInCi(name.clone())),
        }
    }

    pub fn template(&self) -> Result<String, OnlyInCi> {
        match self.known_text() {
            Some(text) => Ok(verbatim(&text)),
            None => Ok(format!("{{{{ {} }}}}", self.expression()?)),
        }
    }

    pub fn condition(&self) -> Condition {
        match self {
            Self::Known(data) => Condition::Fixed(evaluation(data).as_boolean()),
            Self::Flag(condition) => condition.clone(),
            Self::Text { prefix, rest, is_word: false } if prefix.is_empty() => {
                Condition::equals(rest, "").negated()
            }
            Self::Text { .. } | Self::Table(_) | Self::Status(_) => Condition::Fixed(true),
            Self::Unknown(name) => Condition::Unknown(name.clone()),
        }
    }

    pub fn concat(parts: &[Self]) -> Self {
        let (mut prefix, mut rest, mut is_word, mut length) = (String::new(), Vec::new(), true, 0);
        for part in parts {
            let expression = match part.expression() {
                Ok(expression) => expression,
                Err(OnlyInCi(name)) => return Self::Unknown(name),
            };
            length += expression.len();
            if length > if rest.is_empty() { LONGEST_SCRIPT } else { LONGEST_EXPRESSION } {
                return Self::Unknown("a text that is too long".to_owned());
            }
            match part.known_text() {
                Some(text) if rest.is_empty() || text.is_empty() => prefix += &text,
                _ => rest.push(expression),
            }
            is_word &= !matches!(part, Self::Text { is_word: false, .. });
            is_word &= !part.known_text().is_some_and(|text| text.contains(' '));
        }
        match rest.len() {
            0 => Self::text(&prefix),
            1 => Self::Text { prefix, rest: rest.remove(0), is_word },
            _ => Self::Text { prefix, rest: format!("({})", rest.join(" ~ ")), is_word },
        }
    }

    pub fn equals(&self, other: &Self) -> Condition {
        match (self, other) {
            (Self::Known(left), Self::Known(right)) => {
                Condition::Fixed(evaluation(left).sema() == evaluation(right).sema())
            }
            (Self::Known(_), _) => other.equals(self),
            (Self::Flag(condition), Self::Known(data)) => match text_of(data).as_str() {
                "true" => condition.clone(),
                "false" => condition.clone().negated(),
                _ => NEVER,
            },
            (Self::Status(status), Self::Known(data)) => {
                let known = OUTCOMES.iter().find(|(_, outcome)| data == outcome);
                known.map_or(NEVER, |(name, _)| Condition::equals(status, name))
            }
            // GitHub compares a text with a boolean as numbers.
            (Self::Text { .. }, Self::Known(Json::Bool(value))) => {
                self.equals(&Self::text(if *value { "1" } else { "" }))
            }
            (Self::Text { prefix, rest, .. }, Self::Known(data)) => text_of(data)
                .strip_prefix(prefix.as_str())
                .map_or(NEVER, |text| Condition::equals(rest, text)),
            _ => self.test(other, "==", ""),
        }
    }

    pub fn starts_with(&self, start: &Self) -> Condition {
        match (self, start.known_text()) {
            (Self::Text { prefix, .. }, Some(start)) if prefix.starts_with(&start) => Condition::Fixed(true),
            (Self::Text { prefix, .. }, Some(start)) if !start.starts_with(prefix.as_str()) => NEVER,
            _ => self.test(start, "is startingwith(", ")"),
        }
    }

    /// A comparison that gate makes when it runs.
    pub fn test(&self, other: &Self, operator: &str, closer: &str) -> Condition {
        let space = if closer.is_empty() { " " } else { "" };
        match (self.expression(), other.expression()) {
            (Ok(left), Ok(right)) => Condition::Test(format!("{left} {operator}{space}{right}{closer}")),
            (Err(OnlyInCi(name)), _) | (_, Err(OnlyInCi(name))) => Condition::Unknown(name),
        }
    }

    /// `then` if the condition holds, and else `otherwise`.
    pub fn choose(condition: Condition, then: Self, otherwise: Self) -> Self {
        if let Condition::Fixed(holds) = condition {
            return if holds { then } else { otherwise };
        }
        if let Some(name) = condition.unknown() {
            return Self::Unknown(name.to_owned());
        }
        match (then.expression(), otherwise.expression()) {
            (Ok(then), Ok(otherwise)) => {
                Self::concat(&[Self::computed(format!("({then} if {condition} else {otherwise})"))])
            }
            (Err(OnlyInCi(name)), _) | (_, Err(OnlyInCi(name))) => Self::Unknown(name),
        }
    }
}
