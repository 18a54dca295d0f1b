//! Which files depend on which. Test selection, flaky tests and mutation testing all ask the one [`FileGraph`].

mod aliases;
mod graph;
mod names;
mod rules;

pub use aliases::Aliases;
pub use graph::FileGraph;
pub use names::Sources;
pub use rules::{ImportRules, Patterns, stem};
