//! Runs the steps that share a job or a sandbox.

mod artifacts;
mod attempt;
mod base;
mod chain;
mod close;
mod installs;
mod obstacle;
mod open;
mod programs;
pub mod reads;
mod reuse;
pub mod run;
mod runner;
mod state;

pub use attempt::first_attempt;
pub use base::{after_given_up, compare_after_gap, leave_to_ci, on_base};
pub use obstacle::{blame_service, judge_exit, obstacle_of_service};
pub use open::open_workspace;
pub use reuse::why_again;
pub use runner::observed_runner;
