//! What gate knows about a command: which tool it calls, whether it is plain, and what it mentions.
//!
//! A command is *plain* if it only calls known tools, directly or through other plain scripts. gate runs those tools
//! itself. Every other command runs whole in the sandbox, and what it mentions serves only as a hint.

mod call;
mod catalogue;
mod commands;
pub mod flags;
mod launchers;
mod mentions;
pub mod patterns;
mod plain;
mod reader;
mod scripts;
mod system_packages;

pub use call::{Call, Origin, Place};
pub use commands::{COMMANDS, LockFile, TaskRunner};
pub use mentions::{JUDGES_COMMITS, Mention, Obstacle};
pub use plain::{FILES_WORD, Plain};
pub use reader::{CommandReader, Home};
