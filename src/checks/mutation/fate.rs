//! What comes of a run of tests, and of a mutant.

use serde::{Deserialize, Serialize};

/// A test that failed.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Killer {
    pub name: String,
    /// What a loaded runner knows it by.
    pub id: Option<String>,
    /// From the root, where a loaded runner ran it.
    pub file: Option<String>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub enum Fate {
    Killed(Killer),
    TimedOut,
    Survived,
    /// No test runs its line, so it survives without a run.
    Unreached,
    NotCompiled,
    /// The command fails, and no test does.
    NoTestFailed,
    /// The tests pass whatever its file holds.
    NotLoaded,
}

impl Fate {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Killed(_) => "killed",
            Self::TimedOut => "hung",
            Self::Survived | Self::Unreached => "survived",
            Self::NotCompiled => "not_compiled",
            Self::NoTestFailed => "no_test_failed",
            Self::NotLoaded => "not_loaded",
        }
    }

    pub fn killer(&self) -> Option<&Killer> {
        match self {
            Self::Killed(killer) => Some(killer),
            _ => None,
        }
    }

    pub fn is_kill(&self) -> bool {
        matches!(self, Self::Killed(_) | Self::TimedOut)
    }

    pub fn is_survival(&self) -> bool {
        matches!(self, Self::Survived | Self::Unreached)
    }
}

impl std::fmt::Display for Fate {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Killed(killer) => write!(out, "killed by {}", killer.name),
            Self::TimedOut => write!(out, "timed out"),
            Self::Survived => write!(out, "survived"),
            Self::Unreached => write!(out, "survived, since no test reaches it"),
            Self::NotCompiled => write!(out, "does not compile"),
            Self::NoTestFailed => write!(out, "fails the command, but no test"),
            Self::NotLoaded => write!(out, "is not loaded"),
        }
    }
}
