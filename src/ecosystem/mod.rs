//! What a project's manifests say: its name, packages and scripts, and how its tools are started and installed.

pub mod apps;
pub mod config;
mod dart;
pub mod files;
pub mod go;
mod gradle;
pub mod installed;
mod manifest;
mod node;
mod php;
mod pnpm;
pub mod python;
mod ruby;
pub mod rust;

use schemars::JsonSchema;
use serde::Deserialize;

pub use files::{Files, Unreadable};
use manifest::words;
pub use manifest::{Install, Manifest, Own, Script, Site};

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, Deserialize, JsonSchema)]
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
