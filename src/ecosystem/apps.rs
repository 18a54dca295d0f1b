//! The web apps in a repository, and the commands that start them. `presets/apps.toml` says what each looks like.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::Regex;
use serde::{Deserialize, Serialize};

use super::{Ecosystem, Files, Manifest, Site};
use crate::repo::globs::{GlobError, Globs};
use crate::repo::{Repo, RepoError, paths};
use crate::text::{self, re};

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
    pub ecosystem: Ecosystem,
    /// From the root, which is `.`.
    pub dir: String,
    /// The command that starts it on `$PORT`. Empty if gate knows none.
    pub start: String,
    /// Whether that is a script of its own.
    pub is_script: bool,
    /// The commands that build it and migrate its database. Each may be empty.
    pub build: String,
    pub migrate: String,
    /// The port that it takes whatever `$PORT` says.
    pub port: Option<u16>,
    /// The port on which its developers run it.
    pub usual_port: u16,
    /// It serves pages, and may call an API in another folder.
    pub is_front: bool,
    /// For such an app: the port of this machine at which it expects that API.
    pub api_port: Option<u16>,
    /// False for a program that may be no server at all.
    pub is_certain: bool,
    /// What must be on PATH to start it, if anything.
    pub program: &'static str,
    /// Whether its packages seem to be there.
    pub is_installed: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Catalogue {
    apps: Vec<Entry>,
    migrations: Vec<Entry>,
    languages: Vec<Language>,
    fronts: Fronts,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Language {
    ecosystem: Ecosystem,
    markers: Vec<String>,
    #[serde(default)]
    unless: Vec<String>,
    files: Vec<String>,
    reads_port: String,
    names_port: String,
    usual_port: u16,
}

/// Where a front end names its own port, and that of its API.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Fronts {
    settings: Vec<String>,
    names_port: String,
    sources: Vec<String>,
    names_api: String,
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
    run: String,
    build: String,
    port_in_code: bool,
    usual_port: Option<u16>,
    front: bool,
    uncertain: bool,
}

static CATALOGUE: LazyLock<Catalogue> =
    LazyLock::new(|| toml::from_str(include_str!("../../presets/apps.toml")).expect("a valid preset"));

fn pattern(written: &str) -> Regex {
    Regex::new(written).expect("a valid preset")
}

/// A project that may be an app.
struct Folder<'a> {
    files: Files<'a>,
    language: &'static Language,
    manifest: Manifest,
    /// Its own files from its folder, the shallowest first.
    own: Vec<&'a str>,
}

/// An entry of the catalogue, with the script and the file by which a project fits it.
struct Fit<'a> {
    entry: &'static Entry,
    script: &'static str,
    script_text: String,
    file: &'a str,
    /// The first group of the entry's pattern.
    name: String,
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
        if self.language.ecosystem != Ecosystem::Node {
            return entry.packages.iter().any(|name| self.manifest.packages.contains(name));
        }
        let manifest = self.files.json("package.json").unwrap_or_default();
        let tables =
            if entry.in_development { &["dependencies", "devDependencies"][..] } else { &["dependencies"] };
        tables.iter().any(|table| entry.packages.iter().any(|name| !manifest[table][name].is_null()))
    }

    fn port_named(&self, globs: &[String], written: &str) -> Result<Option<u16>, GlobError> {
        Ok(self.search(globs, written)?.and_then(|(_, port)| port.parse().ok()))
    }

    /// The port on which it listens when nobody gives it one.
    fn usual_port(&self, entry: &Entry, script: &str) -> Result<u16, GlobError> {
        let (language, fronts) = (self.language, &CATALOGUE.fronts);
        let named = match port_in_script(script) {
            Some(port) => Some(port),
            None if entry.front => self.port_named(&fronts.settings, &fronts.names_port)?,
            None if entry.port_in_code => self.port_named(&language.files, &language.names_port)?,
            None => None,
        };
        Ok(named.or(entry.usual_port).unwrap_or(language.usual_port))
    }

    fn takes_any_port(&self, entry: &Entry, script: &str) -> Result<bool, GlobError> {
        if !entry.port_in_code || script.contains("$PORT") {
            return Ok(true);
        }
        let language = self.language;
        Ok(port_in_script(script).is_none() && self.search(&language.files, &language.reads_port)?.is_some())
    }

    /// The first port of this machine, other than its own, that a front end's settings or sources name.
    fn api_port(&self, own_port: u16) -> Result<Option<u16>, GlobError> {
        let fronts = &CATALOGUE.fronts;
        let address = pattern(&fronts.names_api);
        for globs in [&fronts.settings, &fronts.sources] {
            let globs = Globs::new(globs)?;
            for file in self.own.iter().filter(|file| globs.matches(file)) {
                let source = self.files.text(file).unwrap_or_default().unwrap_or_default();
                let mut ports = address.captures_iter(&source).filter_map(|found| found[1].parse().ok());
                if let Some(port) = ports.find(|port| *port != own_port) {
                    return Ok(Some(port));
                }
            }
        }
        Ok(None)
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

    fn command(&self, template: &str, fit: &Fit<'a>) -> String {
        let mut run_script = format!("{} {}", self.manifest.script_runner.join(" "), fit.script);
        if run_script.starts_with("npm ") && !template.ends_with("{script}") {
            run_script += " --";
        }
        let (base, module) = self.module(fit.file);
        let folders = if base.is_empty() { ".".to_owned() } else { format!("{}:.", text::quote(base)) };
        let filled = re!(r"\{(\w+)\}").replace_all(template, |slot: &regex::Captures| match &slot[1] {
            "script" => run_script.clone(),
            "file" => text::quote(&paths::argument(fit.file)),
            "folder" => text::quote(&format!("./{}", paths::parent(fit.file))),
            "module" => text::quote(&module),
            "path" => format!("PYTHONPATH={folders}\"${{PYTHONPATH:+:$PYTHONPATH}}\""),
            _ => text::quote(&fit.name),
        });
        let needs_launcher = !template.contains("{script}") && !filled.is_empty();
        let launcher = self.manifest.launcher.iter().filter(|_| needs_launcher).map(String::as_str);
        launcher.chain([&*filled]).collect::<Vec<_>>().join(" ")
    }

    fn fit(&self, entry: &'static Entry) -> Result<Option<Fit<'a>>, GlobError> {
        if entry.ecosystem != Some(self.language.ecosystem) || !self.has_package(entry) {
            return Ok(None);
        }
        let mut fit = Fit { entry, script: "", script_text: String::new(), file: "", name: String::new() };
        if !entry.scripts.is_empty() {
            let wanted = pattern(&entry.script_is);
            let mut scripts =
                entry.scripts.iter().filter_map(|name| Some((name, self.manifest.scripts.get(name)?)));
            let Some((name, script)) = scripts.find(|(_, script)| wanted.is_match(&script.text)) else {
                return Ok(None);
            };
            (fit.script, fit.script_text) = (name, script.text.clone());
        }
        if !entry.files.is_empty() {
            let Some(found) = self.search(&entry.files, &entry.pattern)? else { return Ok(None) };
            (fit.file, fit.name) = found;
        }
        Ok(Some(fit))
    }

    fn first_fit(&self, entries: &'static [Entry]) -> Result<Option<Fit<'a>>, GlobError> {
        entries.iter().find_map(|entry| self.fit(entry).transpose()).transpose()
    }

    fn build(&self, fit: &Fit<'a>) -> String {
        if self.language.ecosystem == Ecosystem::Node && self.manifest.scripts.contains_key("build") {
            return format!("{} build", self.manifest.script_runner.join(" "));
        }
        self.command(&fit.entry.build, fit)
    }

    fn migrate(&self, app: &Fit<'a>) -> Result<String, GlobError> {
        for entry in &CATALOGUE.migrations {
            if (entry.framework.is_empty() || entry.framework == app.entry.framework)
                && let Some(fit) = self.fit(entry)?
            {
                return Ok(self.command(&entry.run, &Fit { file: app.file, ..fit }));
            }
        }
        Ok(String::new())
    }

    fn app(&self) -> Result<Option<App>, GlobError> {
        let Some(fit) = self.first_fit(&CATALOGUE.apps)? else { return Ok(None) };
        let (entry, ecosystem) = (fit.entry, self.language.ecosystem);
        let usual_port = self.usual_port(entry, &fit.script_text)?;
        let has_modules = self.files.above_with(&["node_modules", ".pnp.cjs"]).is_some();
        Ok(Some(App {
            framework: &entry.framework,
            ecosystem,
            dir: paths::shown(self.files.folder).to_owned(),
            start: self.command(&entry.run, &fit),
            is_script: !fit.script.is_empty(),
            build: self.build(&fit),
            migrate: self.migrate(&fit)?,
            port: (!self.takes_any_port(entry, &fit.script_text)?).then_some(usual_port),
            usual_port,
            is_front: entry.front,
            api_port: if entry.front { self.api_port(usual_port)? } else { None },
            is_certain: !entry.uncertain,
            program: if self.manifest.launcher.is_empty() { &entry.program } else { "" },
            is_installed: ecosystem != Ecosystem::Node || self.manifest.packages.is_empty() || has_modules,
        }))
    }
}

fn port_in_script(script: &str) -> Option<u16> {
    re!(r"(?:\bPORT=|--port[= ]|\s-p )([0-9]+)").captures(script)?[1].parse().ok()
}

/// The files of each project. Python needs no manifest, so what lies in no project belongs to the root.
fn by_project<'a>(files: &[&'a String], markers: &[String]) -> BTreeMap<&'a str, Vec<&'a str>> {
    let marked = files.iter().filter(|file| markers.iter().any(|marker| marker == paths::name(file)));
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
    for language in &CATALOGUE.languages {
        let sources = Globs::new(&language.files)?;
        for (folder, mut own) in by_project(&files, &language.markers) {
            let is_marked = |file: &&str| language.markers.iter().any(|marker| marker == file);
            let is_project = match language.ecosystem {
                Ecosystem::Python => own.iter().any(|file| sources.matches(file)),
                _ => own.iter().any(is_marked),
            };
            if !is_project {
                continue;
            }
            own.sort_by_key(|file| file.matches('/').count());
            let files = Files { repo, folder };
            let site = Site { files, parent: None, path: None, is_alone: true };
            // The project's own steps report a broken manifest.
            let manifest = language.ecosystem.read(&site).unwrap_or_default();
            if !manifest.packages.iter().any(|name| language.unless.contains(name)) {
                apps.extend(Folder { files, language, manifest, own }.app()?);
            }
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
        let Catalogue { apps, migrations, languages, fronts } = &*CATALOGUE;
        let of_entries = apps.iter().chain(migrations).flat_map(|entry| [&entry.pattern, &entry.script_is]);
        let of_languages = languages.iter().flat_map(|language| [&language.reads_port, &language.names_port]);
        for written in of_entries.chain(of_languages).chain([&fronts.names_port, &fronts.names_api]) {
            assert!(Regex::new(written).is_ok(), "{written}");
        }
    }
}
