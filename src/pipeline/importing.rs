//! What the importers of CI and hook files need to know about actions and hooks.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use super::Many;

/// How CI and hook files are translated into jobs and hooks. In a pattern, `*` stands for any text.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Importing {
    /// Written by `gate import`: a digest of the files that it read.
    pub digest: Option<String>,
    /// GitHub's configuration variables, which a workflow reads as `vars.NAME`.
    pub vars: IndexMap<String, String>,
    /// Patterns for actions that check nothing and prepare nothing.
    pub idle_actions: Many<String>,
    /// The actions that gate knows, by their names in lower case.
    pub actions: IndexMap<String, Action>,
    /// Patterns for the ids of pre-commit hooks that check no file.
    pub idle_hooks: Many<String>,
    /// The remote pre-commit hooks that gate knows, by id.
    pub hooks: IndexMap<String, KnownHook>,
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
    /// Further steps, for each `INPUT=VALUE` that holds.
    pub steps_if: IndexMap<String, Vec<String>>,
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
    /// Patterns for inputs that do not change its result. `NAME=VALUE` stands for an input with just that value.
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
    /// The package whose version the hook's `rev` is. If its program is no known tool, name the registry too, as in `pip:pyupgrade`.
    pub package: Option<String>,
    /// Its command.
    pub entry: String,
    /// Its default arguments.
    pub args: Many<String>,
    /// Regular expressions for the paths of its files.
    pub files: Many<String>,
    /// Tags that a file must all have.
    pub types: Many<String>,
    /// Tags of which a file must have one.
    pub types_or: Many<String>,
    /// Whether the files follow the command. True by default.
    pub pass_filenames: Option<bool>,
}
