//! The checks that a repository declares in its CI, hooks and scripts. Reading them runs none of its code.
//!
//! Each reader turns its file into commands. `expand` follows those through scripts and launchers into a
//! tree of what they start, and `sort` takes from that tree what gate runs and what it only names.

mod catalogue;
mod expand;
mod github;
mod gitlab;
mod hooks;
mod launchers;
mod node;
mod own_files;
mod patterns;
mod pre_commit;
mod reader;
mod sort;
mod sources;
mod tool_calls;
mod words;
mod wrappers;
mod yaml;

pub use node::{Action, Call, Check, Declared, Frame, Leftover, Rank, Want};
pub use patterns::wildcard;
pub use reader::{Home, SCRATCH};
pub use sources::read;
