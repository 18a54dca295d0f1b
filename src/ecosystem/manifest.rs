//! What is known of a project, whichever kind of manifest says it.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::sync::Arc;

use indexmap::IndexMap;
use serde::Serialize;

use super::files::Files;

/// Where a project stands.
pub struct Site<'a> {
    pub files: Files<'a>,
    /// The nearest project of its kind around it.
    pub parent: Option<Arc<Manifest>>,
    /// PATH with the project's own tools first.
    pub path: Option<&'a OsStr>,
    /// Whether it is the only project of its kind.
    pub is_alone: bool,
}

impl Site<'_> {
    pub(super) fn has_program(&self, name: &str) -> bool {
        let path = self.path.map(OsStr::to_owned).or_else(|| std::env::var_os("PATH"));
        which::which_in(name, path, self.files.full("")).is_ok()
    }
}

/// Expressions read these as `project.NAME`.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Manifest {
    pub name: Option<String>,
    /// The names of all that it depends on, and the folders of those that it names by path.
    pub packages: Vec<String>,
    pub scripts: IndexMap<String, Script>,
    /// What starts one of its scripts.
    #[serde(skip)]
    pub script_runner: Vec<String>,
    /// What starts an installed tool, where PATH does not lead to it.
    pub launcher: Vec<String>,
    /// The command that adds a package for development.
    pub add: String,
    /// The files by which others use it.
    #[serde(skip)]
    pub entry_points: Vec<String>,
    #[serde(skip)]
    pub install: Option<Install>,
    /// The version of its package manager, where it names one.
    #[serde(skip)]
    pub manager_version: Option<String>,
    #[serde(flatten)]
    pub own: Own,
}

/// What only one ecosystem has.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(untagged)]
pub enum Own {
    #[default]
    Nothing,
    Node(NodeFacts),
    Rust(RustFacts),
    Gradle(GradleFacts),
}

#[derive(Clone, Debug, Serialize)]
#[serde(transparent)]
pub struct Script {
    /// As shell.
    pub text: String,
    #[serde(skip)]
    pub file: String,
    #[serde(skip)]
    pub line: u32,
}

/// How a project's packages are installed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Install {
    /// Where the command runs, from the root.
    pub folder: String,
    pub command: Vec<String>,
    /// Whether they seem to be there.
    pub is_done: bool,
}

pub(super) fn words(command: &str) -> Vec<String> {
    command.split(' ').map(str::to_owned).collect()
}

#[derive(Clone, Debug, Serialize)]
pub struct NodeFacts {
    /// The package manager.
    pub pm: String,
    /// The same, as it starts a script.
    pub(super) runner: String,
    /// The TypeScript configurations that have files to check.
    pub(super) tsconfigs: Vec<String>,
    #[serde(skip)]
    pub version: String,
    #[serde(skip)]
    pub(super) is_workspace: bool,
    /// The globs for the members of its workspace, in `package.json`.
    #[serde(skip)]
    pub workspaces: Vec<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct RustFacts {
    /// From its folder.
    pub(super) lock_file: String,
    pub(super) has_library: bool,
    /// Whether git ignores the folder that Cargo builds in.
    pub(super) target_ignored: bool,
    #[serde(skip)]
    pub(super) features: BTreeMap<String, Vec<String>>,
    /// The folder of its workspace.
    #[serde(skip)]
    pub workspace: String,
}

#[derive(Clone, Debug, Serialize)]
pub struct GradleFacts {
    pub(super) is_top: bool,
    /// `android`, `multiplatform` or `jvm`.
    pub(super) platform: &'static str,
    pub(super) has_flavours: bool,
    pub(super) fails_fast: bool,
    /// The folder of its build's settings.
    #[serde(skip)]
    pub(super) top: String,
}
