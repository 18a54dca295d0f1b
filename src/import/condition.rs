//! What is left of a CI condition once everything static has been evaluated.

use std::fmt;

#[derive(Clone, Debug, PartialEq)]
pub enum Condition {
    Fixed(bool),
    /// A gate expression that binds tighter than `not`.
    Test(String),
    /// It depends on this value, which only CI has.
    Unknown(String),
    Not(Box<Condition>),
    All(Vec<Condition>),
    Any(Vec<Condition>),
}

/// Keeps every expression within what a pipeline may hold.
pub const LONGEST_EXPRESSION: usize = 4_000;

pub const ALWAYS: Condition = Condition::Fixed(true);
pub const NEVER: Condition = Condition::Fixed(false);

/// A text as a gate expression.
pub fn literal(text: &str) -> String {
    format!("'{}'", text.replace('\\', r"\\").replace('\'', r"\'").replace('\n', r"\n"))
}

impl Condition {
    pub fn changed(globs: &[String]) -> Self {
        let globs: Vec<String> = globs.iter().map(|glob| literal(glob)).collect();
        Self::Test(format!("changed([{}])", globs.join(", "))).bounded()
    }

    fn bounded(self) -> Self {
        if self.to_string().len() <= LONGEST_EXPRESSION {
            return self;
        }
        Self::Unknown(format!("a condition of over {LONGEST_EXPRESSION} characters"))
    }

    pub fn equals(expression: &str, text: &str) -> Self {
        Self::Test(format!("{expression} == {}", literal(text)))
    }

    pub fn matches(expression: &str, pattern: &str) -> Self {
        Self::Test(format!("{expression} is matching({})", literal(pattern)))
    }

    pub fn and(self, other: Self) -> Self {
        Self::all([self, other])
    }

    pub fn or(self, other: Self) -> Self {
        Self::any([self, other])
    }

    pub fn all(parts: impl IntoIterator<Item = Self>) -> Self {
        Self::join(parts, true)
    }

    pub fn any(parts: impl IntoIterator<Item = Self>) -> Self {
        Self::join(parts, false)
    }

    fn join(parts: impl IntoIterator<Item = Self>, is_all: bool) -> Self {
        let mut kept = Vec::new();
        for part in parts {
            let inner = match (part, is_all) {
                (Self::Fixed(value), _) if value == is_all => continue,
                (Self::Fixed(value), _) => return Self::Fixed(value),
                (Self::All(inner), true) | (Self::Any(inner), false) => inner,
                (other, _) => vec![other],
            };
            for part in inner {
                if part.unknown().is_none() && kept.contains(&part.clone().negated()) {
                    return Self::Fixed(!is_all);
                }
                if !kept.contains(&part) {
                    kept.push(part);
                }
                if kept.len() > LONGEST_EXPRESSION / 8 {
                    return Self::All(kept).bounded();
                }
            }
        }
        // `a or (a and b)` is `a`, and so is `a and (a or b)`.
        let whole = kept.clone();
        kept.retain(|part| match part {
            Self::All(inner) | Self::Any(inner) => {
                !inner.iter().any(|it| it.unknown().is_none() && whole.contains(it))
            }
            _ => true,
        });
        match kept.len() {
            0 | 1 => kept.pop().unwrap_or(Self::Fixed(is_all)),
            _ if is_all => Self::All(kept).bounded(),
            _ => Self::Any(kept).bounded(),
        }
    }

    pub fn negated(self) -> Self {
        match self {
            Self::Fixed(value) => Self::Fixed(!value),
            Self::Unknown(_) => self,
            Self::Not(inner) => *inner,
            other => Self::Not(Box::new(other)),
        }
    }

    /// A value that it depends on and that only CI has.
    pub fn unknown(&self) -> Option<&str> {
        match self {
            Self::Fixed(_) | Self::Test(_) => None,
            Self::Unknown(name) => Some(name),
            Self::Not(inner) => inner.unknown(),
            Self::All(parts) | Self::Any(parts) => parts.iter().find_map(Self::unknown),
        }
    }

    /// The condition, if each value that only CI has pushes it towards `outcome`.
    fn assuming(self, outcome: bool) -> Self {
        match self {
            Self::Unknown(_) => Self::Fixed(outcome),
            Self::Not(inner) => inner.assuming(!outcome).negated(),
            Self::All(parts) => Self::all(parts.into_iter().map(|part| part.assuming(outcome))),
            Self::Any(parts) => Self::any(parts.into_iter().map(|part| part.assuming(outcome))),
            other => other,
        }
    }

    /// The value for `when`: whether CI may run it.
    pub fn written(&self) -> Option<String> {
        Some(self.clone().assuming(true)).filter(|known| *known != ALWAYS).map(|known| known.to_string())
    }
}

impl fmt::Display for Condition {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let (parts, operator) = match self {
            Self::Fixed(value) => return write!(out, "{value}"),
            Self::Test(source) | Self::Unknown(source) => return out.write_str(source),
            Self::Not(inner) => return write!(out, "not ({inner})"),
            Self::All(parts) => (parts, " and "),
            Self::Any(parts) => (parts, " or "),
        };
        for (index, part) in parts.iter().enumerate() {
            out.write_str(if index == 0 { "" } else { operator })?;
            match part {
                Self::All(_) | Self::Any(_) => write!(out, "({part})")?,
                _ => write!(out, "{part}")?,
            }
        }
        Ok(())
    }
}
