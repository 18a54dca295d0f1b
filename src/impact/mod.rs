//! What a change can affect. Test selection, flaky tests and mutation testing ask the [`FileGraph`] of one project, and the
//! `changed` scope also asks the [`ProjectGraph`]. Both get their edges from [`imports`].

mod aliases;
mod graph;
mod imports;
mod mentions;
mod names;
mod projects;
mod rules;

pub use aliases::Aliases;
pub use graph::FileGraph;
pub use names::Sources;
pub use projects::{ProjectGraph, ProjectNode, Workspace};
pub use rules::{ImportRules, Patterns, stem};
