//! What gate knows about CI systems and hook managers, from `presets/ci-facts.toml`.

use std::sync::LazyLock;

use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::Value;

use crate::shapes::Many;

pub static FACTS: LazyLock<Facts> =
    LazyLock::new(|| toml::from_str(include_str!("../../presets/ci-facts.toml")).expect("a valid preset"));

/// In a pattern, `*` stands for any text.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Facts {
    /// Words in the name of an end-to-end job or workflow.
    pub suites: Many<String>,
    /// Names of matrix keys that choose an operating system or a toolchain's version.
    pub platform_keys: Many<String>,
    /// Patterns for the labels of runners that do not run Linux.
    pub other_systems: Many<String>,
    /// For each container image that holds only a toolchain, that toolchain. One that is not official has its owner.
    pub images: IndexMap<String, String>,
    /// For each toolchain, a regular expression for a step that only installs it. Its first group is the version.
    pub toolchain_commands: IndexMap<String, String>,
    /// Patterns for variables that no check depends on. One whose value only CI has is dropped.
    pub idle_variables: Many<String>,
    /// What GitHub's expressions read in an ordinary pull request, such as `"github.actor"`.
    pub contexts: IndexMap<String, Value>,
    /// Those that only an `if` may read. A command that reads one is left to CI.
    pub only_in_conditions: IndexMap<String, Value>,
    /// GitLab's predefined variables in an ordinary merge request.
    pub variables: IndexMap<String, String>,
    /// The command for each `shell` of GitHub Actions.
    pub shells: IndexMap<String, Vec<String>>,
    /// Patterns for actions that check nothing in a job that does not check out the repository.
    pub api_actions: Many<String>,
    /// Patterns for inputs that change no action's result.
    pub idle_inputs: Many<String>,
    /// The files that have each of pre-commit's `types`. A tag that is not listed is a file ending.
    pub file_types: IndexMap<String, FileType>,
}

/// Each key is a list of words with spaces between them.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct FileType {
    /// File endings, without the dot.
    pub endings: String,
    /// Whole file names.
    pub names: String,
    /// Programs in the first line of an executable file.
    pub interpreters: String,
}
