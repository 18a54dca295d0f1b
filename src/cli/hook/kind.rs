//! The hooks that gate can be in.

use std::io;
use std::path::Path;

use crate::pipeline::Diagnostics;

/// Ends each line that gate adds to a hook or to lefthook's file.
pub const MARK: &str = "# gate hook";

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Hook {
    /// Judges what is staged
    PreCommit,
    /// Judges the commits that are pushed
    PrePush,
    /// Judges the commit's message
    CommitMsg,
    /// Judges a coding agent's work when it stops
    Agent,
}

impl Hook {
    pub fn name(self) -> &'static str {
        match self {
            Self::PreCommit => "pre-commit",
            Self::PrePush => "pre-push",
            Self::CommitMsg => "commit-msg",
            Self::Agent => "agent",
        }
    }
}

pub fn cannot_change(path: &Path) -> impl Fn(io::Error) -> Diagnostics {
    move |error| format!("cannot change {}: {error}", path.display()).into()
}
