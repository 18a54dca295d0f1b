//! How the commands that a repository declares are told apart.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use super::Many;

/// A pattern for a command is its first words, in which `*` stands for any text. A flag may stand anywhere.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Declaring {
    /// The kinds of file to read. Without any, only the scripts that steps name are read.
    pub from: Vec<Declarer>,
    /// Names of scripts and targets that are taken where no CI can be read.
    pub usual: Many<String>,
    /// For each stage, the words in a script's name that put it there. The first stage that matches wins.
    pub names: IndexMap<String, Many<String>>,
    /// Words in the name of an end-to-end suite.
    pub suites: Many<String>,
    /// Words in the name of a script that is no check, whatever else the name holds.
    pub not_checks: Many<String>,
    /// Commands that check nothing and do no harm.
    pub harmless: Many<String>,
    /// Commands that prepare for others. They run only as part of a script that checks.
    pub setup: Many<String>,
    /// Commands that install, upload, publish or deploy. They are never started.
    pub never: Many<String>,
    /// By the reason, commands that are named and not started.
    pub elsewhere: IndexMap<String, Many<String>>,
    /// Commands that start checks which gate cannot see. They are named, and every default tool blocks.
    pub opaque: Many<String>,
    /// Commands that start the rest of their line, each with its flags that take a value.
    pub launchers: IndexMap<String, Many<String>>,
    /// Launchers that download what they start.
    pub fetchers: IndexMap<String, Many<String>>,
    /// Programs that run the file that follows them.
    pub interpreters: Many<String>,
    /// The command that a GitHub action comes to, in which `$NAME` is one of its inputs.
    pub actions: IndexMap<String, String>,
    /// Globs for each of pre-commit's `types` that is not just a file's ending.
    pub file_types: IndexMap<String, Many<String>>,
    /// Variables of CI that are not handed to its checks.
    pub idle_variables: Many<String>,
    /// The stages in which a tool only advises, where CI can be read and nothing asks for the tool.
    pub advising: Many<String>,
    /// Python packages that CI installs and that `gate setup` has no use for.
    pub idle_packages: Many<String>,
    /// Hooks of the pre-commit framework that check no file.
    pub idle_hooks: Many<String>,
    /// GitHub actions that judge only what a change brings.
    pub differential_actions: Many<String>,
    /// GitHub actions that check nothing.
    pub idle_actions: Many<String>,
    /// Secrets that only raise a rate limit or serve an upload, so that a check runs without them.
    pub spare_secrets: Many<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Declarer {
    Github,
    Gitlab,
    PreCommit,
    Lefthook,
    Husky,
    /// Package scripts, tox, make and just.
    Tasks,
}

/// A team's word on entries of `not_checked`, which then neither block nor count.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Settled {
    /// What the entry is about, in which `*` stands for any text. A declared check that matches is not run.
    pub what: Many<String>,
    pub reason: String,
}

/// Files that `files` and `widen` can name as `@NAME`.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct FileKind {
    /// Globs.
    pub files: Many<String>,
    /// Interpreters, for a file with no ending whose first line names one.
    pub started_by: Many<String>,
}
