//! The web apps in a repository, and the commands that start them. `presets/apps.toml` says what each looks like.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::Regex;
use serde::{Deserialize, Serialize};

use super::{Ecosystem, Files, Manifest, Site};
use crate::repo::globs::{GlobError, Globs};
use crate::repo::{Repo, RepoError, paths};
use crate::text::{self, re};

const NODE_MARKERS: [&str; 1] = ["package.json"];
const PYTHON_MARKERS: [&str; 4] = ["pyproject.toml", "setup.py", "requirements.txt", "manage.py"];

#[derive(Debug, thiserror::Error)]
pub enum SearchError {
    #[error(transparent)]
    Repo(#[from] RepoError),
    #[error(transparent)]
    Glob(#[from] GlobError),
}

#[derive(Serialize)]
pub struct App {
    pub framework: &'static str,
    /// From the root, which is `.`.
    pub dir: String,
    /// The command that starts it on `$PORT`. Empty if gate knows none.
    pub start: String,
    /// Whether that is a script of its own.
    pub is_script: bool,
    /// The port that it takes whatever `$PORT` says.
    pub port: Option<u16>,
    /// What must be on PATH to start it, if anything.
    pub program: &'static str,
    /// Whether its packages seem to be there.
    pub is_installed: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Catalogue {
    apps: Vec<Entry>,
    node: NodeApps,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct NodeApps {
    unless: Vec<String>,
    files: Vec<String>,
    reads_port: String,
    names_port: String,
    usual_port: u16,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Entry {
    framework: String,
    ecosystem: Option<Ecosystem>,
    packages: Vec<String>,
    in_development: bool,
    files: Vec<String>,
    pattern: String,
    scripts: Vec<String>,
    script_is: String,
    program: String,
    start: String,
    port_in_code: bool,
}

static CATALOGUE: LazyLock<Catalogue> =
    LazyLock::new(|| toml::from_str(include_str!("../../presets/apps.toml")).expect("a valid preset"));

fn pattern(written: &str) -> Regex {
    Regex::new(written).expect("a valid preset")
}

/// A project that may be an app.
struct Folder<'a> {
    files: Files<'a>,
    ecosystem: Ecosystem,
    manifest: Manifest,
    /// Its own files from its folder, the shallowest first.
    own: Vec<&'a str>,
}

impl<'a> Folder<'a> {
    /// The first of the files that matches, with the pattern's first group.
    fn search(&self, globs: &[String], written: &str) -> Result<Option<(&'a str, String)>, GlobError> {
        let (globs, pattern) = (Globs::new(globs)?, pattern(written));
        for file in self.own.iter().filter(|file| globs.matches(file)) {
            // What cannot be read is for the steps that check it to report.
            let source = self.files.text(file).unwrap_or_default().unwrap_or_default();
            if let Some(found) = pattern.captures(&source) {
                return Ok(Some((file, found.get(1).map_or("", |name| name.as_str()).to_owned())));
            }
        }
        Ok(None)
    }

    fn has_package(&self, entry: &Entry) -> bool {
        if entry.packages.is_empty() {
            return true;
        }
        let manifest = self.files.json("package.json").unwrap_or_default();
        let tables =
            if entry.in_development { &["dependencies", "devDependencies"][..] } else { &["dependencies"] };
        tables.iter().any(|table| entry.packages.iter().any(|name| !manifest[table][name].is_null()))
    }

    fn fixed_port(&self, script: &str) -> Result<Option<u16>, GlobError> {
        let node = &CATALOGUE.node;
        if let Some(found) = re!(r"(?:\bPORT=|--port[= ]|\s-p )([0-9]+)").captures(script) {
            return Ok(found[1].parse().ok());
        }
        if script.contains("$PORT") || self.search(&node.files, &node.reads_port)?.is_some() {
            return Ok(None);
        }
        let named = self.search(&node.files, &node.names_port)?.and_then(|(_, port)| port.parse().ok());
        Ok(named.or(Some(node.usual_port)))
    }

    /// The folder from which Python imports a file, and the module's name there.
    fn module(&self, file: &'a str) -> (&'a str, String) {
        let source = self.files.text(file).unwrap_or_default().unwrap_or_default();
        let mut base = paths::parent(file);
        if re!(r"(?m)^from \.").is_match(&source) {
            base = paths::parent(base);
        }
        while !base.is_empty() && self.files.has(&format!("{base}/__init__.py")) {
            base = paths::parent(base);
        }
        let inner = paths::within(base, file).unwrap_or(file);
        (base, inner.trim_end_matches(".py").trim_end_matches("/__init__").replace('/', "."))
    }

    fn command(&self, entry: &Entry, script: &str, file: &'a str, name: &str) -> String {
        let mut run_script = format!("{} {script}", self.manifest.script_runner.join(" "));
        if run_script.starts_with("npm ") && !entry.start.ends_with("{script}") {
            run_script += " --";
        }
        let (base, module) = self.module(file);
        let folders = if base.is_empty() { ".".to_owned() } else { format!("{}:.", text::quote(base)) };
        let filled = re!(r"\{(\w+)\}").replace_all(&entry.start, |slot: &regex::Captures| match &slot[1] {
            "script" => run_script.clone(),
            "file" => text::quote(&paths::argument(file)),
            "module" => text::quote(&module),
            "path" => format!("PYTHONPATH={folders}\"${{PYTHONPATH:+:$PYTHONPATH}}\""),
            _ => text::quote(name),
        });
        let needs_launcher = script.is_empty() && !filled.is_empty();
        let launcher = self.manifest.launcher.iter().filter(|_| needs_launcher).map(String::as_str);
        launcher.chain([&*filled]).collect::<Vec<_>>().join(" ")
    }

    fn as_app(&self, entry: &'static Entry) -> Result<Option<App>, GlobError> {
        if entry.ecosystem != Some(self.ecosystem) || !self.has_package(entry) {
            return Ok(None);
        }
        let mut scripts = entry.scripts.iter().filter_map(|name| self.manifest.scripts.get_key_value(name));
        let (script, its_text) = match scripts.find(|(_, own)| pattern(&entry.script_is).is_match(&own.text))
        {
            Some((name, own)) => (name.as_str(), own.text.as_str()),
            None if entry.scripts.is_empty() => ("", ""),
            None => return Ok(None),
        };
        let (file, name) =
            match self.search(&entry.files, &entry.pattern)?.filter(|_| !entry.files.is_empty()) {
                Some(found) => found,
                None if entry.files.is_empty() => ("", String::new()),
                None => return Ok(None),
            };
        let has_modules = || self.files.above_with(&["node_modules", ".pnp.cjs"]).is_some();
        let is_python = self.ecosystem == Ecosystem::Python;
        Ok(Some(App {
            framework: &entry.framework,
            dir: paths::shown(self.files.folder).to_owned(),
            start: self.command(entry, script, file, &name),
            is_script: !script.is_empty(),
            port: if entry.port_in_code { self.fixed_port(its_text)? } else { None },
            program: if self.manifest.launcher.is_empty() { &entry.program } else { "" },
            is_installed: is_python || self.manifest.packages.is_empty() || has_modules(),
        }))
    }
}

/// The files of each project. Python needs no manifest, so what lies in no project belongs to the root.
fn by_project<'a>(files: &[&'a String], markers: &[&str]) -> BTreeMap<&'a str, Vec<&'a str>> {
    let marked = files.iter().filter(|file| markers.contains(&paths::name(file)));
    let mut projects: BTreeMap<&str, Vec<&str>> =
        marked.map(|file| paths::parent(file)).chain([""]).map(|folder| (folder, Vec::new())).collect();
    for file in files {
        let home =
            paths::upwards(paths::parent(file)).find(|folder| projects.contains_key(folder)).unwrap_or("");
        projects.entry(home).or_default().extend(paths::within(home, file));
    }
    projects
}

/// The apps outside `exclude`, the shallowest first.
pub fn find(repo: &Repo, exclude: &[String]) -> Result<Vec<App>, SearchError> {
    let exclude = Globs::new(exclude)?;
    let files: Vec<&String> = repo.files()?.iter().filter(|file| !exclude.matches(file)).collect();
    let mut apps = Vec::new();
    for (ecosystem, markers) in [(Ecosystem::Python, &PYTHON_MARKERS[..]), (Ecosystem::Node, &NODE_MARKERS)] {
        for (folder, mut own) in by_project(&files, markers) {
            if ecosystem == Ecosystem::Python && !own.iter().any(|file| file.ends_with(".py")) {
                continue;
            }
            own.sort_by_key(|file| file.matches('/').count());
            let files = Files { repo, folder };
            let site = Site { files, parent: None, path: None, is_alone: true };
            // The project's own steps report a broken manifest.
            let manifest = ecosystem.read(&site).unwrap_or_default();
            if manifest.packages.iter().any(|name| CATALOGUE.node.unless.contains(name)) {
                continue;
            }
            let folder = Folder { files, ecosystem, manifest, own };
            let first = CATALOGUE.apps.iter().find_map(|entry| folder.as_app(entry).transpose());
            apps.extend(first.transpose()?);
        }
    }
    apps.sort_by_key(|app| (app.dir != ".", app.dir.matches('/').count()));
    Ok(apps)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_pattern_of_the_catalogue_compiles() {
        let node = [&CATALOGUE.node.reads_port, &CATALOGUE.node.names_port];
        for written in CATALOGUE.apps.iter().flat_map(|entry| [&entry.pattern, &entry.script_is]).chain(node)
        {
            assert!(Regex::new(written).is_ok(), "{written}");
        }
    }
}
