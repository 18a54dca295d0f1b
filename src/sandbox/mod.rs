//! The sandbox in which jobs and unknown commands run.

mod boundary;
mod environment;
mod programs;
pub mod services;
pub mod toolchain;
pub mod workspace;

pub use boundary::{Boundary, PortRedirect, isolate};
pub use workspace::{Carrying, Packages, Tree, Workspace};
