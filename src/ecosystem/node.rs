//! `package.json`, its lock file and `tsconfig.json`.

use serde_json::Value;

use super::files::{self, Files};
use super::manifest::NodeFacts;
use super::{Install, Manifest, Own, Script, Site, Unreadable, words};
use crate::repo::paths;

const MANIFEST: &str = "package.json";
const LOCK_FILES: [(&str, &str); 7] = [
    ("bun.lock", "bun"),
    ("bun.lockb", "bun"),
    ("pnpm-lock.yaml", "pnpm"),
    ("pnpm-workspace.yaml", "pnpm"),
    ("yarn.lock", "yarn"),
    ("package-lock.json", "npm"),
    ("npm-shrinkwrap.json", "npm"),
];

pub(super) fn read(site: &Site) -> Result<Manifest, Unreadable> {
    let files = site.files;
    let data = files.json(MANIFEST)?;
    let tables = ["dependencies", "devDependencies", "peerDependencies", "optionalDependencies"];
    let packages: Vec<String> = tables.iter().flat_map(|table| files::keys(&data[table])).cloned().collect();

    let outer = site.parent.as_ref().and_then(|parent| match &parent.own {
        Own::Node(facts) => Some((facts, parent)),
        _ => None,
    });
    let lock = LOCK_FILES.iter().find(|(name, _)| files.has(name));
    let is_member = lock.is_none() && outer.is_some_and(|(facts, _)| facts.is_workspace);
    let named = data["packageManager"].as_str().and_then(|named| named.split('@').next());
    let named = named.filter(|pm| LOCK_FILES.iter().any(|(_, known)| known == pm));
    let pm = named.or(lock.map(|(_, pm)| *pm)).or(outer.map(|(facts, _)| facts.pm.as_str())).unwrap_or("npm");

    let mut install = match outer {
        Some((_, parent)) if is_member => parent.install.clone(),
        _ => Some(install(files, pm, &data)),
    };
    if let Some(install) = &mut install {
        let is_installed =
            files.at(&install.folder).has("node_modules") || files.at(&install.folder).has(".pnp.cjs");
        install.is_done = is_installed || packages.is_empty();
    }
    let entries = ["main", "module", "exports", "types", "bin"];
    let facts = NodeFacts {
        pm: pm.to_owned(),
        runner: format!("{pm} run"),
        version: data["version"].as_str().unwrap_or_default().to_owned(),
        tsconfigs: tsconfigs(files),
        is_workspace: is_member || !data["workspaces"].is_null() || files.has("pnpm-workspace.yaml"),
        workspaces: files::strings(&data["workspaces"])
            .into_iter()
            .map(|glob| paths::join("", glob))
            .collect(),
    };
    Ok(Manifest {
        name: data["name"].as_str().map(str::to_owned),
        packages,
        scripts: scripts(files, MANIFEST, &data, |text| text.as_str().map(str::to_owned))?,
        script_runner: words(&facts.runner),
        // With Plug'n'Play there is no node_modules/.bin.
        launcher: files.above_with(&[".pnp.cjs"]).map(|_| words("yarn")).unwrap_or_default(),
        add: format!("{pm} {} -D", if pm == "npm" { "install" } else { "add" }),
        entry_points: entries
            .iter()
            .flat_map(|key| files::strings(&data[key]))
            .map(|path| paths::join("", path))
            .collect(),
        install,
        manager_version: match data["packageManager"]
            .as_str()
            .and_then(|named| named.split(['@', '+']).nth(1))
        {
            None if is_member => outer.and_then(|(_, parent)| parent.manager_version.clone()),
            None if pm == "pnpm" => super::pnpm::release(files),
            version => version.map(str::to_owned),
        },
        own: Own::Node(facts),
    })
}

/// The `scripts` of a JSON manifest, each as `as_shell` gives it.
pub(super) fn scripts(
    files: Files,
    manifest: &str,
    data: &Value,
    as_shell: impl Fn(&Value) -> Option<String>,
) -> Result<indexmap::IndexMap<String, Script>, Unreadable> {
    let lines = files::lines_of_keys(&files.text(manifest)?.unwrap_or_default(), "scripts");
    let script = |(name, text): (&String, &Value)| {
        // What `npm init` writes is no script.
        let text =
            as_shell(text).filter(|text| !text.trim().is_empty() && !text.contains("no test specified"))?;
        let (file, line) = (paths::join(files.folder, manifest), lines.get(name).copied().unwrap_or(1));
        Some((name.clone(), Script { text, file, line }))
    };
    Ok(data["scripts"].as_object().into_iter().flatten().filter_map(script).collect())
}

/// Neither way writes a lock file.
fn install(files: Files, pm: &str, data: &Value) -> Install {
    let is_locked =
        LOCK_FILES.iter().any(|(name, its)| *its == pm && *name != "pnpm-workspace.yaml" && files.has(name));
    let is_classic_yarn = !files.has(".yarnrc.yml")
        && data["packageManager"].as_str().is_none_or(|named| named.starts_with("yarn@1."));
    let command = match (pm, is_locked) {
        ("npm", true) => "npm ci",
        ("npm", false) => "npm install --no-package-lock",
        ("pnpm", true) => "pnpm install --frozen-lockfile",
        ("pnpm", false) => "pnpm install --no-lockfile",
        ("yarn", _) if !is_classic_yarn => "yarn install --immutable",
        ("yarn", true) => "yarn install --frozen-lockfile",
        ("yarn", false) => "yarn install --no-lockfile",
        (_, true) => "bun install --frozen-lockfile",
        (_, false) => "bun install --no-save",
    };
    Install { folder: files.folder.to_owned(), command: words(command), is_done: false }
}

/// A `tsconfig.json` that only refers to others checks nothing by itself. One that cannot be read is left for tsc to explain.
fn tsconfigs(files: Files) -> Vec<String> {
    const OWN: &str = "tsconfig.json";
    if !files.has(OWN) {
        return Vec::new();
    }
    let data = files.jsonc(OWN).unwrap_or_default();
    let lists: Vec<&Vec<Value>> =
        ["files", "include"].iter().filter_map(|key| data[key].as_array()).collect();
    if lists.is_empty() || lists.iter().any(|list| !list.is_empty()) {
        return vec![OWN.to_owned()];
    }
    let references =
        data["references"].as_array().into_iter().flatten().filter_map(|other| other["path"].as_str());
    let is_another_project = |path: &String| {
        let folder = path.strip_suffix("/tsconfig.json").unwrap_or(path);
        files.has(&format!("{folder}/{MANIFEST}"))
    };
    references.map(|path| paths::join("", path)).filter(|path| !is_another_project(path)).collect()
}
