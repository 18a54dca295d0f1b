//! The version of an installed package, read from what its installer left.

use std::path::{Path, PathBuf};

use crate::text;

fn of_manifest(folder: &Path, package: &str) -> Option<String> {
    let source = text::read(&folder.join("package.json"), text::MIB).ok()?;
    let manifest: serde_json::Value = serde_json::from_str(&source).ok()?;
    manifest["version"].as_str().filter(|_| manifest["name"] == package).map(str::to_owned)
}

/// `program` is the one on PATH, and `folders` are the project's and those above it.
fn of_npm(package: &str, program: Option<&Path>, folders: &[PathBuf]) -> Option<String> {
    let beside = program.and_then(|program| Some(program.parent()?.parent()?.join(package)));
    let real = program.and_then(|program| program.canonicalize().ok());
    let linked = real.iter().flat_map(|real| real.ancestors().skip(1).take(3)).map(Path::to_owned);
    let own = folders.iter().map(|folder| folder.join("node_modules").join(package));
    beside.into_iter().chain(linked).chain(own).find_map(|folder| of_manifest(&folder, package))
}

fn in_environment(environment: &Path, package: &str) -> Option<String> {
    let start = format!("{}-", package.to_lowercase().replace(['-', '.'], "_"));
    let prefix = glob::Pattern::escape(environment.to_str()?);
    let entries = glob::glob(&format!("{prefix}/lib/python*/*-packages/*.dist-info")).ok()?;
    entries.flatten().find_map(|entry| {
        let name = entry.file_stem()?.to_str()?.to_lowercase();
        name.strip_prefix(&start).map(str::to_owned)
    })
}

fn of_pip(package: &str, program: Option<&Path>, folders: &[PathBuf]) -> Option<String> {
    let Some(program) = program else {
        let mut own = folders.iter().flat_map(|folder| [folder.join(".venv"), folder.join("venv")]);
        return own.find_map(|environment| in_environment(&environment, package));
    };
    let places = [Some(program.to_owned()), program.canonicalize().ok()];
    places.iter().flatten().find_map(|program| in_environment(program.parent()?.parent()?, package))
}

pub fn version(registry: &str, package: &str, program: Option<&Path>, folders: &[PathBuf]) -> Option<String> {
    match registry {
        "npm" => of_npm(package, program, folders),
        "pip" => of_pip(package, program, folders),
        _ => None,
    }
}
