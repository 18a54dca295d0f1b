//! The shape of `presets/sandbox.toml`, and the places that its paths start from.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};
use indexmap::IndexMap;
use serde::Deserialize;

use crate::observe::RoutineRefusals;

pub static PRESET: LazyLock<Preset> =
    LazyLock::new(|| toml::from_str(include_str!("../../../presets/sandbox.toml")).expect("a valid preset"));

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Preset {
    pub variables: Variables,
    pub files: Files,
    pub network: Network,
    pub routine: RoutineRefusals,
    pub packages: Packages,
    pub settings: Vec<SettingsFile>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Variables {
    pub pass: Vec<String>,
    pub set: IndexMap<String, String>,
    pub defaults: IndexMap<String, DefaultFolder>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct DefaultFolder {
    pub folder: String,
    pub when: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Files {
    pub writable: Vec<PathBuf>,
    pub devices: Vec<PathBuf>,
    pub system_temp: Vec<PathBuf>,
    pub toolchains: Vec<String>,
    pub shared: Vec<String>,
    pub credentials: Vec<String>,
    pub program_folders: Vec<String>,
    pub system_programs: Vec<PathBuf>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Network {
    pub bridges: Vec<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Packages {
    pub limit_mb: u64,
    pub folders: IndexMap<String, String>,
    pub files: IndexMap<String, String>,
    pub seeded: IndexMap<String, Vec<String>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SettingsFile {
    pub from: Vec<String>,
    pub to: String,
    pub format: SettingsFormat,
    pub keep: Vec<String>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum SettingsFormat {
    /// A key and its value on each line, perhaps in sections.
    Lines,
    Toml,
    Yaml,
    Xml,
}

/// Of gate's own process.
pub struct Machine {
    pub variables: Vec<(OsString, OsString)>,
    pub homes: Vec<PathBuf>,
}

impl Machine {
    /// An empty variable counts as unset.
    pub fn variable(&self, name: &str) -> Option<&OsString> {
        self.variables
            .iter()
            .find(|(known, value)| known == name && !value.is_empty())
            .map(|(_, value)| value)
    }

    /// The paths that exist of those that start with `/`, `~/` or `$NAME`, in their order.
    pub fn existing(&self, patterns: &[String]) -> Vec<PathBuf> {
        let mut paths = Vec::new();
        for pattern in patterns {
            let (start, rest) = pattern.split_once('/').unwrap_or((pattern, ""));
            let starts = match start.strip_prefix('$') {
                Some(name) => self.variable(name).map(PathBuf::from).into_iter().collect(),
                None if start.is_empty() => vec![PathBuf::from("/")],
                None => self.homes.clone(),
            };
            for start in starts {
                paths.push(if rest.is_empty() { start } else { start.join(rest) });
            }
        }
        paths.retain(|path| path.is_absolute() && path.exists());
        paths
    }
}

/// The folders that the preset names in braces.
pub struct Places<'a> {
    pub folder: &'a Path,
    pub home: &'a Path,
    pub temp: &'a Path,
    pub prefix: &'a Path,
    pub packages: &'a Path,
}

impl Places<'_> {
    pub fn fill(&self, template: &str) -> String {
        let mut text = template.to_owned();
        for (name, path) in [
            ("{folder}", self.folder),
            ("{home}", self.home),
            ("{temp}", self.temp),
            ("{prefix}", self.prefix),
            ("{packages}", self.packages),
        ] {
            text = text.replace(name, &path.to_string_lossy());
        }
        text
    }
}

/// Globs for the names of variables or keys. Case does not matter.
pub fn name_globs(patterns: &[String]) -> io::Result<GlobSet> {
    let mut set = GlobSetBuilder::new();
    for pattern in patterns {
        let glob = GlobBuilder::new(pattern).case_insensitive(true).empty_alternates(true).build();
        set.add(glob.map_err(io::Error::other)?);
    }
    set.build().map_err(io::Error::other)
}

#[cfg(test)]
mod tests {
    use super::PRESET;
    use crate::repo::globs;

    #[test]
    fn a_refused_link_local_address_is_never_blamed_for_a_failure() {
        let globs = || PRESET.routine.connect.iter().map(|glob| globs::anchored(glob).unwrap());
        let is_routine = |address: &str| globs().any(|glob| glob.compile_matcher().is_match(address));
        assert!(is_routine("169.254.1.1:80"));
        assert!(!is_routine("127.0.0.1:80"));
    }
}
