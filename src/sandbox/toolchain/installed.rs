//! The versions of a toolchain that are on this machine.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::{LazyLock, Mutex};

use semver::Version;

use super::range::{Range, version_in};
use super::{KNOWN, Toolchain};
use crate::os::locked;
use crate::sandbox::programs;
use crate::text;

pub(super) struct Installed {
    /// The folder that makes it the default, where PATH does not already.
    pub bin: Option<PathBuf>,
    pub program: PathBuf,
    pub version: Option<Version>,
    /// The version as it is shown.
    pub label: String,
}

impl Installed {
    fn series(&self, toolchain: &Toolchain) -> Option<(u64, u64)> {
        self.version.as_ref().map(|it| (it.major, if toolchain.series > 1 { it.minor } else { 0 }))
    }
}

/// Which version to take where a range allows several release lines.
#[derive(Clone, Copy, PartialEq)]
pub enum Prefer {
    /// As CI's setup actions do.
    Newest,
    /// The one on PATH, which has the user's packages.
    Own,
}

/// PATH's own if that will do, and otherwise the newest in the range.
pub(super) fn find(tool: &str, toolchain: &Toolchain, range: &Range, prefer: Prefer) -> Option<Installed> {
    let allowed = |found: &Installed| range.allows(found.version.as_ref(), &found.label);
    // A shim picks its version by the current folder, so it is the last choice.
    let is_shim =
        on_path(toolchain).is_some_and(|program| program.parent().is_some_and(|bin| bin.ends_with("shims")));
    let own = if is_shim { None } else { default(toolchain).filter(allowed) };
    if own.is_some() && (prefer == Prefer::Own || range.is_one_series(toolchain)) {
        return own;
    }
    let mut others = with_versioned_names(toolchain);
    others.extend(in_folders(tool, toolchain));
    let newest = others.into_iter().filter(allowed).max_by_key(|found| found.version.clone());
    match (own, newest) {
        (Some(own), Some(newest)) if own.series(toolchain) >= newest.series(toolchain) => Some(own),
        (_, newest) => newest.or_else(|| default(toolchain).filter(allowed)),
    }
}

/// The folders of PATH that are not a project's own, whose programs gate must not run while it plans.
fn system_folders() -> Vec<PathBuf> {
    let mut folders = programs::path_folders();
    folders.retain(|bin| !bin.ends_with("node_modules/.bin") && !bin.with_file_name("pyvenv.cfg").exists());
    folders
}

pub(super) fn on_path(toolchain: &Toolchain) -> Option<PathBuf> {
    let folders = system_folders();
    toolchain.programs.iter().find_map(|name| programs::find(name, &folders))
}

/// The version that a command gets if PATH stays as it is.
pub(super) fn default(toolchain: &Toolchain) -> Option<Installed> {
    let program = on_path(toolchain)?;
    let version = probe(&program, toolchain)?;
    Some(Installed { bin: None, program, label: version.to_string(), version: Some(version) })
}

/// Programs on PATH such as `python3.13`.
fn with_versioned_names(toolchain: &Toolchain) -> Vec<Installed> {
    let mut found = Vec::new();
    let start = format!("{}.", toolchain.programs[0]);
    if !toolchain.programs[0].ends_with(|last: char| last.is_ascii_digit()) {
        return found;
    }
    for folder in system_folders().into_iter().rev().filter(|folder| !folder.ends_with("shims")) {
        for entry in std::fs::read_dir(folder).into_iter().flatten().flatten() {
            let name = entry.file_name().to_string_lossy().into_owned();
            let has_version = name.strip_prefix(&start).is_some_and(|minor| minor.parse::<u32>().is_ok());
            if has_version && programs::is_program(&entry.path()) {
                let label = name.trim_start_matches(char::is_alphabetic).to_owned();
                found.push(Installed {
                    bin: None,
                    program: entry.path(),
                    version: version_in(&label),
                    label,
                });
            }
        }
    }
    found
}

/// Those that a version manager installed. Their folders' names tell their versions.
fn in_folders(tool: &str, toolchain: &Toolchain) -> Vec<Installed> {
    let mut patterns = toolchain.folders.clone();
    for manager in &KNOWN.managers {
        for name in toolchain.names.iter().map(String::as_str).chain([tool]) {
            patterns.push(format!("{manager}/{name}/*/bin"));
        }
    }
    let mut found = Vec::new();
    for pattern in &patterns {
        let depth = pattern.rsplit('/').position(|part| part.contains('*')).unwrap_or(0);
        for bin in programs::matching_folders(pattern) {
            let Some(program) = programs::find(&toolchain.programs[0], std::slice::from_ref(&bin)) else {
                continue;
            };
            let label = bin.iter().rev().nth(depth).unwrap_or_default().to_string_lossy().into_owned();
            found.push(Installed { bin: Some(bin), program, version: version_in(&label), label });
        }
    }
    found
}

/// Asks a program for its version, once in a run.
fn probe(program: &Path, toolchain: &Toolchain) -> Option<Version> {
    static ANSWERS: LazyLock<Mutex<HashMap<PathBuf, Option<Version>>>> = LazyLock::new(Mutex::default);
    let mut answers = locked(&ANSWERS);
    answers.entry(program.to_owned()).or_insert_with(|| ask_version(program, toolchain)).clone()
}

fn ask_version(program: &Path, toolchain: &Toolchain) -> Option<Version> {
    // Outside the repository, none of its files can choose what is run.
    let mut command = Command::new(program);
    command.args(&toolchain.version).envs(&KNOWN.probe_env).current_dir("/").stdin(Stdio::null());
    let output = command.output().ok().filter(|output| output.status.success())?;
    version_in(&text::decode(&output.stdout)).or_else(|| version_in(&text::decode(&output.stderr)))
}
