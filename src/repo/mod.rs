//! Facts about the repository: its files, what changed, and against what.

mod base;
mod branches;
mod change;
pub mod ci;
pub mod commit;
mod digest;
mod edits;
mod error;
pub mod files;
pub mod fixes;
pub mod generated;
mod git;
pub mod globs;
mod hooks;
mod identity;
mod kinds;
mod lines;
pub mod paths;
mod private;
pub mod remote;
mod repository;
mod status;

pub use change::Change;
pub use digest::{Difference, Digest, Survey, without_mode};
pub use edits::Edit;
pub use error::RepoError;
pub use git::{Git, HOOK_VARIABLES};
pub use identity::plain_name;
pub use kinds::Paths;
pub use lines::ChangedLines;
pub use repository::Repo;
