//! What a project's manifests say: its name, packages and scripts, and how its tools are started and installed.

pub mod apps;
pub mod config;
mod dart;
pub mod files;
pub mod go;
mod gradle;
pub mod installed;
mod node;
mod php;
mod pnpm;
pub mod python;
mod ruby;
pub mod rust;

use std::ffi::OsStr;
use std::sync::Arc;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use files::{Files, Unreadable};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Ecosystem {
    Node,
    Python,
    Rust,
    Go,
    Php,
    Dart,
    Gradle,
    Ruby,
}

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
    fn has_program(&self, name: &str) -> bool {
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
    /// Whether a script that starts a command which gate does not know must run in one piece.
    #[serde(skip)]
    pub scripts_run_whole: bool,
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
    Node(node::Facts),
    Rust(rust::Facts),
    Gradle(gradle::Facts),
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

fn words(command: &str) -> Vec<String> {
    command.split(' ').map(str::to_owned).collect()
}

impl Ecosystem {
    pub fn read(self, site: &Site) -> Result<Manifest, Unreadable> {
        match self {
            Self::Node => node::read(site),
            Self::Python => python::read(site),
            Self::Rust => rust::read(site),
            Self::Go => go::read(site),
            Self::Php => php::read(site),
            Self::Dart => dart::read(site),
            Self::Gradle => gradle::read(site),
            Self::Ruby => ruby::read(site),
        }
    }

    /// The names that it gives `project`.
    pub fn fields(self) -> Vec<&'static str> {
        let own: &[&str] = match self {
            Self::Node => &["pm", "runner", "tsconfigs"],
            Self::Rust => &["lock_file", "has_library", "target_ignored"],
            Self::Gradle => &["is_top", "platform", "has_flavours", "fails_fast"],
            _ => &[],
        };
        [&["name", "packages", "scripts", "launcher", "add"], own].concat()
    }

    /// The registry that its packages come from, as a tool's `package` names it.
    pub fn registry(self) -> Option<&'static str> {
        match self {
            Self::Node => Some("npm"),
            Self::Python => Some("pip"),
            Self::Rust => Some("cargo"),
            Self::Ruby => Some("gem"),
            Self::Php => Some("composer"),
            Self::Go | Self::Dart | Self::Gradle => None,
        }
    }
}
