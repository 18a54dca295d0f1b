//! The sandbox in which jobs and unknown commands run.

mod programs;
pub mod services;
pub mod toolchain;
pub mod workspace;

pub use workspace::{Carrying, Packages, Tree, Workspace};
