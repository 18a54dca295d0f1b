//! Picks an installed version of Python, Node and the like. What gate knows of each is in `presets/toolchains.toml`.

mod files;
mod installed;
mod range;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::LazyLock;

use indexmap::IndexMap;
use serde::Deserialize;

pub use files::{in_tool_versions, required_python, wanted};
use installed::Installed;
pub use installed::Prefer;
use range::Range;

use super::programs;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Knowledge {
    any: Vec<String>,
    probe_env: HashMap<String, String>,
    managers: Vec<String>,
    tools: IndexMap<String, Toolchain>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Toolchain {
    programs: Vec<String>,
    names: Vec<String>,
    files: Vec<String>,
    folders: Vec<String>,
    version: Vec<String>,
    prefix: Option<String>,
    series: usize,
    aliases: HashMap<String, String>,
    install: Vec<Vec<String>>,
}

static KNOWN: LazyLock<Knowledge> = LazyLock::new(|| {
    toml::from_str(include_str!("../../presets/toolchains.toml")).expect("the preset is held by a test")
});

/// A version that one of the repository's files asks for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Wanted {
    pub tool: String,
    pub version: String,
    /// The file, relative to the root.
    pub origin: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Picked {
    /// The folder to put first on PATH. `None` if PATH stays as it is.
    pub bin: Option<PathBuf>,
    /// The interpreter or compiler. It may have a name such as `python3.13`, which no `bin` makes the default.
    pub program: Option<PathBuf>,
    /// Says that another version had to be used.
    pub note: Option<String>,
}

/// The toolchains that gate knows.
pub fn names() -> Vec<&'static str> {
    KNOWN.tools.keys().map(String::as_str).collect()
}

/// The installed version that best meets `version`, which `origin` asks for.
pub fn pick(tool: &str, version: &str, origin: &str, prefer: Prefer) -> Picked {
    let asked = format!("{origin} asks for {tool} {version}");
    let Some(toolchain) = KNOWN.tools.get(tool) else {
        return Picked { note: Some(format!("{asked}; gate cannot pick its version")), ..Picked::default() };
    };
    let range = Range::read(toolchain, version);
    if range == Range::Any
        && let Some(program) = installed::on_path(toolchain)
    {
        return Picked { program: Some(program), ..Picked::default() };
    }
    if let Some(found) = installed::find(tool, toolchain, &range, prefer) {
        return Picked { bin: found.bin, program: Some(found.program), note: None };
    }
    let series = range.series(toolchain);
    let same_series = series.and_then(|series| installed::find(tool, toolchain, &series, Prefer::Own));
    match same_series.or_else(|| installed::default(toolchain)) {
        Some(Installed { bin, program, label, .. }) => {
            let note = format!("{asked}, which is not installed, so {tool} {label} was used");
            Picked { bin, program: Some(program), note: Some(note) }
        }
        None => Picked { note: Some(format!("{asked}, and no {tool} is installed")), ..Picked::default() },
    }
}

/// The command that installs a version, if a program that can do so is on PATH.
pub fn install_command(tool: &str, version: &str) -> Option<Vec<String>> {
    let toolchain = KNOWN.tools.get(tool)?;
    let version = Range::read(toolchain, version).for_installer()?;
    let folders = programs::path_folders();
    let command = toolchain.install.iter().find(|command| programs::find(&command[0], &folders).is_some())?;
    Some(command.iter().map(|word| word.replace("VERSION", &version)).collect())
}
