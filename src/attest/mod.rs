//! Attestations: an in-toto statement about a run, and its signature.

pub mod envelope;
mod statement;

pub use statement::{Statement, objections};
