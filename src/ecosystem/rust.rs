//! `Cargo.toml`, and which features a file is compiled under.

use std::collections::BTreeSet;

use serde_json::Value;

use super::files::{self, Files};
use super::manifest::RustFacts;
use super::{Manifest, Own, Site, Unreadable};
use crate::repo::paths;
use crate::shell::flag_items;
use crate::text::re;

pub(super) fn read(site: &Site) -> Result<Manifest, Unreadable> {
    let files = site.files;
    let data = files.toml("Cargo.toml")?;
    let mut packages = Vec::new();
    for table in [&data].into_iter().chain(files::values(&data["target"])) {
        let kinds = ["dependencies", "dev-dependencies", "build-dependencies"];
        for (name, dependency) in kinds.iter().filter_map(|kind| table[kind].as_object()).flatten() {
            packages.push(dependency["package"].as_str().unwrap_or(name).to_owned());
        }
    }
    let outer = site.parent.as_ref().and_then(|parent| match &parent.own {
        Own::Rust(facts) if data["workspace"].is_null() => Some(facts),
        _ => None,
    });
    let workspace = outer.map_or(files.folder, |facts| &facts.workspace);
    let enabled = |list: &Value| files::strings(list).into_iter().map(str::to_owned).collect();
    let features = data["features"].as_object().into_iter().flatten();
    let facts = RustFacts {
        lock_file: paths::relative(files.folder, &paths::join(workspace, "Cargo.lock")),
        has_library: files.has("src/lib.rs") || !data["lib"].is_null(),
        target_ignored: match outer {
            Some(facts) => facts.target_ignored,
            None => files.repo.ignores(&(paths::join(workspace, "target") + "/")).unwrap_or(false),
        },
        features: features.map(|(name, list)| (name.clone(), enabled(list))).collect(),
        workspace: workspace.to_owned(),
    };
    Ok(Manifest {
        name: data["package"]["name"].as_str().map(str::to_owned),
        packages,
        own: Own::Rust(facts),
        ..Manifest::default()
    })
}

/// Whether a cargo command with these arguments, started in the package `from`, takes in another one.
/// At the top of a workspace, `cargo fmt` takes all members, and other commands do only where the top is no package.
pub fn reaches(formats: bool, arguments: &[String], from: &Manifest, other: &Manifest) -> bool {
    let is_named =
        |flags: &[&str]| flag_items(arguments, flags).iter().any(|name| Some(*name) == other.name.as_deref());
    let (Own::Rust(here), Own::Rust(there)) = (&from.own, &other.own) else { return false };
    let takes_all = arguments.iter().any(|word| word == "--workspace" || word == "--all")
        || (formats || from.name.is_none()) && flag_items(arguments, &["-p", "--package"]).is_empty();
    here.workspace == there.workspace
        && (takes_all && !is_named(&["--exclude"]) || is_named(&["-p", "--package"]))
}

impl RustFacts {
    /// The features that a cargo command with these arguments turns on. `None` for all.
    pub fn enabled_by(&self, arguments: &[String]) -> Option<BTreeSet<String>> {
        let has = |flag: &str| arguments.iter().any(|word| word == flag);
        if has("--all-features") {
            return None;
        }
        let named =
            flag_items(arguments, &["--features", "-F"]).into_iter().map(|name| paths::name(name).to_owned());
        let mut open: Vec<String> =
            named.chain((!has("--no-default-features")).then(|| "default".to_owned())).collect();
        let mut enabled = BTreeSet::new();
        while let Some(feature) = open.pop() {
            let own = feature.split('/').next().unwrap_or_default().to_owned();
            if enabled.insert(own.clone()) {
                open.extend(self.features.get(&own).into_iter().flatten().cloned());
            }
        }
        Some(enabled)
    }
}

/// The features that a file, or a module around it, needs by a plain `#[cfg(feature = "…")]`.
pub fn features_needed(files: Files, file: &str) -> Vec<String> {
    let source = |name: &str| files.text(name).ok().flatten().unwrap_or_default();
    let own = source(file);
    let inner = re!(r#"(?m)^#!\[cfg\(feature\s*=\s*"([^"]+)"\)\]"#).captures_iter(&own);
    let mut needed: Vec<String> = inner.map(|found| found[1].to_owned()).collect();
    let module = file.strip_suffix("/mod.rs").or(file.strip_suffix(".rs")).unwrap_or(file);
    for module in paths::upwards(module).filter(|module| module.contains('/')) {
        let folder = paths::parent(module);
        let declaring =
            [".rs", "/mod.rs", "/lib.rs", "/main.rs"].map(|name| source(&format!("{folder}{name}"))).concat();
        let gated = re!(
            r#"#\[cfg\(feature\s*=\s*"([^"]+)"\)\]\s*(?:#\[[^\n]*\s*|//[^\n]*\s*)*(?:pub(?:\([^)]*\))?\s+)?mod\s+(\w+)\s*;"#
        );
        let own = gated.captures_iter(&declaring).filter(|found| &found[2] == paths::name(module));
        needed.extend(own.map(|found| found[1].to_owned()));
    }
    needed
}
