//! What the user can do about a step that could not be checked.

use std::fmt;

use serde::{Deserialize, Serialize};

const SETUP: &str = "run `gate setup`";

/// Presets and records hold it as the sentence that the user reads.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub enum Fix {
    /// Something is missing that `gate setup` installs, or says how to install.
    Setup,
    Other(String),
}

impl Fix {
    pub fn as_str(&self) -> &str {
        match self {
            Self::Setup => SETUP,
            Self::Other(sentence) => sentence,
        }
    }
}

impl fmt::Display for Fix {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.as_str())
    }
}

impl From<String> for Fix {
    fn from(sentence: String) -> Self {
        if sentence == SETUP { Self::Setup } else { Self::Other(sentence) }
    }
}

impl From<&str> for Fix {
    fn from(sentence: &str) -> Self {
        sentence.to_owned().into()
    }
}

impl From<Fix> for String {
    fn from(fix: Fix) -> Self {
        fix.to_string()
    }
}
