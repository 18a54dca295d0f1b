//! Keeps secrets out of all that leaves gate: the terminal, logs, the cache, prompts and reports.
//!
//! What is secret belongs to the process and not to a run, so that no way out has to be handed it.

mod finder;
mod known;
mod record;
pub mod shapes;
mod stream;
mod variables;

pub use finder::{MASK, holds_secret, mask};
pub use known::{add, add_env_file, add_env_files, add_fields, add_password, add_variable};
pub use record::{MaskError, remove_from};
pub use shapes::prepare;
pub use stream::Masker;
