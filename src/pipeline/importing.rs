//! What the importers of CI and hook files need to know about actions and hooks.

use std::sync::Arc;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::Many;

/// How CI and hook files are translated into jobs and hooks. In a pattern, `*` stands for any text.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Importing {
    /// Written by `gate import`: a digest of the files that it read.
    pub digest: Option<String>,
    /// Words in the name of an end-to-end job or workflow.
    pub suites: Many<String>,
    /// Names of matrix keys that choose an operating system or a toolchain's version.
    pub platform_keys: Many<String>,
    /// Patterns for the labels of runners that do not run Linux.
    pub other_systems: Many<String>,
    /// For each container image that holds only a toolchain, that toolchain.
    pub images: IndexMap<String, String>,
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
    /// Patterns for actions that check nothing and prepare nothing.
    pub idle_actions: Many<String>,
    /// Patterns for actions that check nothing in a job that does not check out the repository.
    pub api_actions: Many<String>,
    /// Patterns for inputs that change no action's result.
    pub idle_inputs: Many<String>,
    /// The actions that gate knows, by their names in lower case.
    pub actions: IndexMap<String, Action>,
    /// Patterns for the ids of pre-commit hooks that check no file.
    pub idle_hooks: Many<String>,
    /// The remote pre-commit hooks that gate knows, by id.
    pub hooks: IndexMap<String, KnownHook>,
    /// The files that have each of pre-commit's `types`. A tag that is not listed is a file ending.
    pub file_types: Arc<IndexMap<String, FileType>>,
}

/// What a GitHub action does.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Action {
    /// Other actions that do the same.
    pub also: Many<String>,
    /// Its command. The word `$NAME` is an input, `@NAME` is one argument for each line of an input, and `$flags` is `flags`.
    pub run: Option<String>,
    /// If `run` comes to nothing, the command for the first of these files that its folder has.
    pub run_by_file: IndexMap<String, String>,
    /// Why only CI can run it.
    pub left_to_ci: Option<String>,
    /// `left_to_ci` holds for the whole job.
    pub whole_job: bool,
    /// The values of inputs that a workflow leaves out.
    pub defaults: IndexMap<String, String>,
    /// The flag for each input. One that ends in `=` or a space takes the input's value.
    pub flags: IndexMap<String, String>,
    /// What its other inputs mean. The input `ref` is what follows `@` in `uses`.
    pub inputs: IndexMap<String, InputRole>,
    /// Patterns for inputs that do not change its result.
    pub ignored: Many<String>,
    /// The variable that it sets from each input: for its `service` if it has one, otherwise for the job.
    pub exports: IndexMap<String, String>,
    /// The package that its command comes from.
    pub package: Option<String>,
    /// The toolchain that it installs.
    pub toolchain: Option<String>,
    /// The image of the server that it starts, such as `redis`.
    pub service: Option<String>,
    /// It judges only what a change introduces.
    pub new_only: bool,
    /// It fails the job only if a `blocking` input is on.
    pub advisory: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum InputRole {
    /// The folder to run in.
    Dir,
    /// The version of its package or toolchain.
    Version,
    /// A file that holds the toolchain's version.
    VersionFile,
    /// The port of its `service`.
    Port,
    /// The command runs only if this is on.
    Enable,
    /// If on, only new findings fail the job.
    NewOnly,
    /// If on, findings never fail the job.
    Advisory,
    /// If on, findings fail the job.
    Blocking,
    /// How many times the command is tried.
    Attempts,
    /// If on, the action does something that only CI can.
    LeftToCi,
}

/// A remote hook's own definition, with the keys of pre-commit. A repository's configuration overrides them.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct KnownHook {
    /// Other ids of the same hook.
    pub also: Many<String>,
    /// The package whose version the hook's `rev` is.
    pub package: Option<String>,
    pub entry: String,
    pub args: Many<String>,
    pub files: Many<String>,
    pub types: Many<String>,
    pub types_or: Many<String>,
    pub pass_filenames: Option<bool>,
}

/// Each key is a list of words with spaces between them.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct FileType {
    /// File endings, without the dot.
    pub endings: String,
    /// Whole file names.
    pub names: String,
    /// Programs in the first line of an executable file.
    pub interpreters: String,
}
