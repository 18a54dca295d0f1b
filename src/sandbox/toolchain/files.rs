//! The versions that a repository's files ask for.

use super::{KNOWN, Wanted};
use crate::repo::{Repo, paths};
use crate::text;

const MISE_FILES: [&str; 3] = ["mise.toml", ".mise.toml", ".config/mise.toml"];

/// For each toolchain, what the nearest file at or above `folder` asks for.
pub fn wanted(repo: &Repo, folder: &str) -> Vec<Wanted> {
    let mut all: Vec<Wanted> = Vec::new();
    for folder in paths::upwards(folder) {
        for found in in_folder(repo, folder) {
            if !all.iter().any(|nearer| nearer.tool == found.tool) {
                all.push(found);
            }
        }
    }
    all
}

/// The `requires-python` of the nearest pyproject.toml at or above `folder`.
pub fn required_python(repo: &Repo, folder: &str) -> Option<String> {
    let read = |folder: &str| text::read(&repo.root.join(folder).join("pyproject.toml"), text::MIB).ok();
    let manifest: toml::Table = paths::upwards(folder).find_map(read)?.parse().ok()?;
    Some(manifest.get("project")?.get("requires-python")?.as_str()?.to_owned())
}

fn in_folder(repo: &Repo, folder: &str) -> Vec<Wanted> {
    let mut found = Vec::new();
    let read = |name: &str| {
        let origin = paths::join(folder, name);
        Some((text::read(&repo.root.join(&origin), text::MIB).ok()?, origin))
    };
    for (tool, toolchain) in &KNOWN.tools {
        for (source, origin) in toolchain.files.iter().filter_map(|name| read(name)) {
            if let Some(version) = source.lines().find_map(|line| words(line).next()) {
                found.extend(entry(tool, version, &origin));
            }
        }
    }
    for (source, origin) in MISE_FILES.into_iter().filter_map(read) {
        let file: toml::Table = source.parse().unwrap_or_default();
        for (name, value) in file.get("tools").and_then(toml::Value::as_table).into_iter().flatten() {
            found.extend(mise_version(value).and_then(|version| entry(name, version, &origin)));
        }
    }
    if let Some((source, origin)) = read(".tool-versions") {
        found.extend(in_tool_versions(&source, &origin));
    }
    found
}

/// What the text of a `.tool-versions` asks for.
pub fn in_tool_versions(source: &str, origin: &str) -> Vec<Wanted> {
    let of_line = |line| {
        let mut words = words(line);
        entry(words.next()?, words.next()?, origin)
    };
    source.lines().filter_map(of_line).collect()
}

fn words(line: &str) -> impl Iterator<Item = &str> {
    line.split('#').next().unwrap_or_default().split_whitespace()
}

/// mise takes a version, a table with one, or a list whose first is the default.
fn mise_version(value: &toml::Value) -> Option<&str> {
    match value {
        toml::Value::Array(versions) => mise_version(versions.first()?),
        toml::Value::Table(options) => options.get("version")?.as_str(),
        other => other.as_str(),
    }
}

fn entry(name: &str, version: &str, origin: &str) -> Option<Wanted> {
    let (tool, _) = KNOWN
        .tools
        .iter()
        .find(|(tool, known)| *tool == name || known.names.iter().any(|own| own == name))?;
    Some(Wanted { tool: tool.clone(), version: version.to_owned(), origin: origin.to_owned() })
}
