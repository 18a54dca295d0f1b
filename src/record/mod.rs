//! The record of a run: plain data that judging fills in and every report reads.

mod coverage;
mod finding;
mod fix;
mod policy;
mod provenance;
pub mod redact;
mod run;
pub mod run_files;
mod step;
pub mod store;
pub mod unfinished;

pub use coverage::Coverage;
pub use finding::{Category, Finding, Level, Severity, TestInfo};
pub use fix::Fix;
pub use policy::{Loosening, Policy, PolicyLock, Threshold};
pub use provenance::{PackVersion, Provenance, Waiver, today};
pub use run::*;
pub use step::*;
