//! The `[sandbox]` table.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::shapes::Many;

/// What the sandbox lets through, beyond its defaults.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct SandboxSettings {
    /// Globs for the names of variables that are passed in from gate's own environment.
    pub env: Many<String>,
    /// Further folders that commands may write to.
    pub writable: Many<String>,
    /// Folders and files in your home folder that commands may read.
    pub readable: Many<String>,
    /// Servers on this machine that commands may reach, each a port or the path of a socket.
    pub connect: Many<String>,
    /// Globs for files that git ignores and that are copied into the workspace, such as `.env`.
    pub copy: Many<String>,
}

impl SandboxSettings {
    /// Whether it gives a command no way to the user's own data. `pass_env` are a job's further variables.
    pub fn shares_nothing(&self, pass_env: &[String]) -> bool {
        [&self.env, &self.writable, &self.connect, &self.copy].iter().all(|list| list.is_empty())
            && !super::environment::passes_url(pass_env)
    }
}
