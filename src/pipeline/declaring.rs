//! Which of a repository's own checks gate runs, and which the team has waived.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use super::Many;

/// Which of the repository's own checks gate reads and runs.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Declaring {
    /// The kinds of file to read. Without any, only the scripts that steps name are read.
    pub from: Vec<Declarer>,
    /// The project's scripts and tools block even where CI does not run them.
    pub enforce_all: bool,
    /// Names of scripts and targets that run where CI has no check.
    pub usual: Many<String>,
    /// For each stage, the words in the name of a script or a step that suggest it.
    pub names: IndexMap<String, Many<String>>,
    /// Commands that publish or deploy, each as its first words, in which `*` stands for any text. A step with one is skipped and reported.
    pub publishes: Many<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Declarer {
    Github,
    Gitlab,
    PreCommit,
    Lefthook,
    Husky,
    /// The usual package scripts, make targets and just recipes, where CI has no check.
    Tasks,
}

/// A waiver. The entries of `not_checked` that it matches neither block nor count.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct WaivedCheck {
    /// Names of jobs, hooks, steps or files, in which `*` matches any text. A check that matches is not run.
    pub what: Many<String>,
    /// Why it may stay unchecked. Reports show it.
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
