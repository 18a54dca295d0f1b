//! The packages that a project depends on, directly or not, with the licence that each states.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::ecosystem::{files, python};
use crate::host::Host;
use crate::record::Fix;
use crate::text::{self, re};
use crate::unverified::Unverified;

#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Package {
    pub name: String,
    pub version: String,
    /// Empty if it states none.
    pub license: String,
}

type Packages = Result<BTreeSet<Package>, Unverified>;

fn not_installed(name: &str) -> Unverified {
    Unverified::new(format!("{name} is not installed, so its licence is unknown"), Fix::Setup)
}

/// Follows `dependencies` as Node resolves them, so it suits every package manager that writes `node_modules`.
pub fn of_node(host: &Host) -> Packages {
    let (mut packages, mut seen) = (BTreeSet::new(), HashSet::new());
    let mut open = vec![host.full(&host.folder)];
    while let Some(folder) = open.pop() {
        let manifest = host.data(&folder.join("package.json").to_string_lossy())?;
        for table in ["dependencies", "optionalDependencies", "peerDependencies"] {
            for name in manifest[table].as_object().into_iter().flat_map(|names| names.keys()) {
                match resolve(&folder, name) {
                    Some(found) => open.extend(seen.insert(found.clone()).then_some(found)),
                    None if table == "dependencies" && manifest["optionalDependencies"][name].is_null() => {
                        return Err(not_installed(name));
                    }
                    None => {}
                }
            }
        }
        // The project itself, and the members of its workspace, lie outside.
        if folder.iter().any(|part| part == "node_modules") {
            let field = |key: &str| manifest[key].as_str().unwrap_or_default().to_owned();
            packages.insert(Package {
                name: field("name"),
                version: field("version"),
                license: node_license(&manifest),
            });
        }
    }
    Ok(packages)
}

fn resolve(folder: &Path, name: &str) -> Option<PathBuf> {
    let mut places = folder.ancestors().map(|above| above.join("node_modules").join(name));
    places.find(|place| place.join("package.json").is_file())?.canonicalize().ok()
}

/// Old packages give an object with a `type`, or a list of alternatives under `licenses`.
fn node_license(manifest: &Value) -> String {
    let stated = manifest["licenses"].as_array().into_iter().flatten().chain([&manifest["license"]]);
    let names: Vec<&str> = stated.filter_map(|one| one.as_str().or(one["type"].as_str())).collect();
    names.join(" OR ")
}

pub fn of_python(host: &Host, launcher: &[String], names: &[String]) -> Packages {
    let (script, listing) = (host.out.join("licenses.py"), host.out.join("licenses.json"));
    std::fs::write(&script, include_str!("installed.py"))?;
    let files = [&script, &listing].map(|path| path.to_string_lossy().into_owned());
    run(host, &text::command_line(&[launcher, &["python3".to_owned()], &files, names].concat()))?;
    let packages: BTreeSet<Package> =
        serde_json::from_value(host.data(&files[1])?).map_err(|error| error.to_string())?;
    for name in always_required(host) {
        if !packages.iter().any(|package| python::normal(&package.name) == name) {
            return Err(not_installed(&name));
        }
    }
    Ok(packages)
}

/// The Python packages that the project needs on every platform, and outside any group.
fn always_required(host: &Host) -> Vec<String> {
    let [project, listed] =
        ["pyproject.toml", "requirements.txt"].map(|name| host.read(&host.resolve(name)).unwrap_or_default());
    let project: Value = toml::from_str(&project).unwrap_or_default();
    let lines = files::strings(&project["project"]["dependencies"]).into_iter().chain(listed.lines());
    let names = lines.filter(|line| !line.contains(';')).filter_map(python::named_by);
    names.filter(|name| !name.starts_with('.')).collect()
}

pub fn of_rust(host: &Host) -> Packages {
    let listing = host.out.join("licenses.txt").to_string_lossy().into_owned();
    let command = "cargo tree --locked --edges=normal --target=all --prefix=none --format='{p}|{l}'";
    run(host, &format!("{command} > {}", text::quote(&listing)))?;
    let mut packages = BTreeSet::new();
    // A package of the repository itself has its folder in brackets.
    for line in host.read(&listing)?.lines().filter(|line| !line.contains(" (/")) {
        if let Some(found) = re!(r"^(\S+) v([^ |]+)[^|]*\|(.*?)(?: \(\*\))?$").captures(line) {
            let [name, version, license] = [1, 2, 3].map(|group| found[group].to_owned());
            packages.insert(Package { name, version, license });
        }
    }
    Ok(packages)
}

fn run(host: &Host, command: &str) -> Result<(), Unverified> {
    let ran = host.run(command)?;
    if ran.succeeded() {
        return Ok(());
    }
    let last = ran.ending.lines().last().unwrap_or_default();
    Err(Unverified::new(format!("the packages could not be listed: {last}"), Fix::Setup))
}
