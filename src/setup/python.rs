//! A Python project's environment: its own packages, what its CI installs, and the tools of the plan.

use std::path::PathBuf;

use indexmap::{IndexMap, IndexSet};

use super::job::{self, Job};
use crate::ecosystem::{Files, files, python};
use crate::expr;
use crate::pipeline::Condition;
use crate::plan::{Plan, Project, Supply, Unit};
use crate::repo::paths;
use crate::sandbox::toolchain::{self, Prefer};
use crate::shell::flag_items;
use crate::text::any_wildcard;
use crate::tools::COMMANDS;

const FOR_DEVELOPMENT: [&str; 7] = ["dev", "test", "tests", "testing", "lint", "typing", "types"];

pub struct Environment<'a> {
    plan: &'a Plan,
    project: &'a Project,
    pyproject: serde_json::Value,
    /// The folder that holds it, or will.
    pub folder: String,
    /// Its name there, if it exists.
    existing: Option<&'static str>,
    /// It exists, and is known to lack some packages.
    pub is_incomplete: bool,
    /// The program and the package of each tool that must be in it.
    tools: Vec<(&'a str, &'a str)>,
    /// The packages that its steps require beside their tools, as coverage does.
    required: Vec<&'a str>,
    /// The interpreter that CI, a version file or `requires-python` asks for.
    python: Option<PathBuf>,
    /// What CI installs, each with its folder.
    declared: Vec<(&'a str, &'a [String])>,
}

/// What follows the subcommand, for a command of one of Python's package managers.
fn arguments_of(words: &[String]) -> Option<&[String]> {
    let at = words.iter().position(|word| ["install", "sync", "run"].contains(&word.as_str()))?;
    let managers = ["pip", "pip3", "pipx", "uv", "poetry", "pdm"];
    let is_manager = words[..at].iter().any(|word| managers.contains(&word.as_str()));
    let rest = &words[at + 1..];
    // What `run` starts is no package.
    let is_command = |index: &usize| {
        words[at] == "run" && !rest[*index].starts_with('-') && !words[at + index].starts_with('-')
    };
    let end = (0..rest.len()).find(is_command).unwrap_or(rest.len());
    (is_manager && words[at - 1] != "python").then(|| &rest[..end])
}

/// An installed Python that the project allows, where the one on PATH will not do.
fn allowed_python(plan: &Plan, project: &Project) -> Option<PathBuf> {
    let range = toolchain::required_python(&plan.repo, &project.dir)?;
    let picked = toolchain::pick("python", &range, "", Prefer::Own);
    picked.program.filter(|_| picked.bin.is_some() && picked.note.is_none())
}

/// Those that the step's own expressions say are missing, and that a command can install.
fn unmet_requirements(unit: &Unit) -> Vec<&str> {
    let holds = |condition| Condition::holds(condition, true, &unit.context).ok();
    let mut packages = Vec::new();
    for need in
        unit.step.requires.iter().filter(|need| need.install.is_some() && !expr::is_template(&need.tool))
    {
        if holds(&need.when) == Some(true) && holds(&need.found) == Some(false) {
            packages.push(need.tool.as_str());
        }
    }
    packages
}

impl<'a> Environment<'a> {
    pub fn of(plan: &'a Plan, project: &'a Project, due: &[&'a Unit], incomplete: &[String]) -> Self {
        let files = Files { repo: &plan.repo, folder: &project.dir };
        let locked = project.manifest.install.as_ref().map(|install| install.folder.as_str());
        let folder = files.above_with(&[".venv", "venv"]).or(locked).unwrap_or(&project.dir).to_owned();
        let is_served = |dir: &str| {
            dir == project.dir || locked.is_some() && (dir == folder || paths::within(&folder, dir).is_some())
        };
        let own = due
            .iter()
            .filter(|unit| unit.step.project.as_ref() == Some(&project.kind) && is_served(unit.folder()));
        let required = own.clone().flat_map(|unit| unmet_requirements(unit)).collect();
        let tools = own.filter_map(|unit| unit.supply.as_ref()).filter(|supply| supply.pins.is_empty());
        let tools = tools.filter_map(|supply| {
            Some((
                supply.program.as_str(),
                supply.package.as_ref().filter(|(registry, _)| registry == "pip")?.1.as_str(),
            ))
        });
        let is_only = plan.projects.iter().filter(|other| other.kind == project.kind).count() == 1;
        let installs = plan.installs.iter().filter(|(folder, _)| is_served(folder) || is_only);
        let declared = installs.filter_map(|(folder, words)| Some((folder.as_str(), arguments_of(words)?)));
        let mut served = due.iter().filter(|unit| is_served(unit.folder()));
        Self {
            existing: [".venv", "venv"].into_iter().find(|name| files.at(&folder).has(name)),
            python: served
                .find_map(|unit| unit.toolchain.python.clone())
                .or_else(|| allowed_python(plan, project)),
            is_incomplete: incomplete.iter().any(|dir| *dir == folder || is_served(dir)),
            tools: tools.collect(),
            required,
            pyproject: files.toml("pyproject.toml").unwrap_or_default(),
            declared: declared.collect(),
            plan,
            project,
            folder,
        }
    }

    /// The groups and extras that CI asks for, as flags.
    fn asked(&self, names: &[&str]) -> IndexSet<String> {
        let mut flags = IndexSet::new();
        for (_, arguments) in &self.declared {
            for name in names {
                flags.extend(
                    flag_items(arguments, &[name]).into_iter().map(|value| format!("{name}={value}")),
                );
                flags.extend(
                    arguments.iter().filter(|word| name.starts_with("--all-") && word == name).cloned(),
                );
            }
        }
        flags.retain(|flag| !flag.starts_with("--all-") || !flag.contains('='));
        flags
    }

    /// Those that CI asks for as in `pip install -e ".[dev]"`.
    fn own_extras(&self) -> IndexSet<String> {
        let words = self.declared.iter().flat_map(|(_, arguments)| *arguments);
        let lists = words.filter_map(|word| word.strip_prefix(".[")?.strip_suffix(']'));
        lists.flat_map(|list| list.split(',')).map(|extra| extra.trim().to_owned()).collect()
    }

    /// pip only warns about an extra that the project lacks, where uv and Poetry refuse it.
    fn has_extra(&self, name: &str) -> bool {
        let data = &self.pyproject;
        let is_dynamic = files::strings(&data["project"]["dynamic"]).contains(&"optional-dependencies");
        let tables = [&data["project"]["optional-dependencies"], &data["tool"]["poetry"]["extras"]];
        is_dynamic
            || tables
                .into_iter()
                .flat_map(files::keys)
                .any(|known| python::named_by(known) == python::named_by(name))
    }

    /// Whether a file shows Poetry a package: it has the project's name, or is a manifest that lists `packages`.
    fn is_own_module(&self, file: &str) -> bool {
        if file == "pyproject.toml" {
            return !self.pyproject["tool"]["poetry"]["packages"].is_null();
        }
        let top = file.trim_start_matches("src/").split(['/', '.']).next().unwrap_or_default();
        top.to_lowercase().replace('_', "-") == self.project.name()
    }

    /// What follows the command that installs from the lock file.
    pub fn flags(&self) -> Vec<String> {
        let manager = self.project.manifest.install.as_ref().map(|install| install.command[0].as_str());
        let mut flags = match manager {
            Some("uv") => self.asked(&["--group", "--extra", "--all-groups", "--all-extras"]),
            _ => self.asked(&["--with", "--extras", "--all-groups", "--all-extras"]),
        };
        let (extra, is_uv) = if manager == Some("uv") { ("--extra", true) } else { ("--extras", false) };
        flags.extend(
            self.own_extras()
                .iter()
                .filter(|name| self.has_extra(name))
                .map(|name| format!("{extra}={name}")),
        );
        flags.extend(
            self.python.iter().filter(|_| is_uv).map(|python| format!("--python={}", python.display())),
        );
        // An application often has no package of its own, which Poetry would then fail to install.
        let is_package = Files { repo: &self.plan.repo, folder: &self.project.dir }
            .listed()
            .any(|file| self.is_own_module(file));
        if manager == Some("poetry") && !is_package {
            flags.insert("--no-root".to_owned());
        }
        // uv would remove the packages that the user has added.
        if is_uv && self.existing.is_some() {
            flags.insert("--inexact".to_owned());
        }
        if flags.contains("--all-extras") {
            flags.retain(|flag| !flag.starts_with("--extra"));
        }
        flags.into_iter().collect()
    }

    /// The project itself, with the extras and groups that its checks need.
    fn own_packages(&self, files: Files, extras: &mut IndexSet<String>) -> Vec<String> {
        let data = files.toml("pyproject.toml").unwrap_or_default();
        let value = |flag: String| flag.split_once('=').map(|(_, value)| value.to_owned());
        let mut groups: Vec<String> = self.asked(&["--group"]).into_iter().filter_map(value).collect();
        extras.extend(self.asked(&["--extra"]).into_iter().filter_map(value));
        if !self.asked(&["--all-extras"]).is_empty() {
            extras.extend(files::keys(&data["project"]["optional-dependencies"]).cloned());
        }
        if !self.asked(&["--all-groups"]).is_empty() {
            groups.extend(files::keys(&data["dependency-groups"]).cloned());
        }
        // Those flags are uv's, which installs this group unasked.
        let mut words = self.declared.iter().flat_map(|(_, arguments)| *arguments);
        let refuses_dev = words.any(|word| word == "--no-dev" || word == "--no-default-groups");
        if !refuses_dev && !self.asked(&["--extra", "--all-extras"]).is_empty() {
            groups.push("dev".to_owned());
        }
        let is_told = self
            .declared
            .iter()
            .any(|(_, arguments)| arguments.iter().any(|word| word == "-r" || word.contains('[')));
        let mut arguments = Vec::new();
        if !is_told && groups.is_empty() && extras.is_empty() {
            let optional = files::keys(&data["project"]["optional-dependencies"]);
            extras.extend(optional.filter(|name| FOR_DEVELOPMENT.contains(&name.as_str())).cloned());
            groups.extend(FOR_DEVELOPMENT.map(str::to_owned));
            let usual = python::requirement_files(files)
                .into_iter()
                .filter(|file| !file.contains("doc") && !file.contains("prod"));
            arguments.extend(usual.flat_map(|file| ["-r".to_owned(), file.to_owned()]));
        }
        // A group may take in others, and an older pip knows no groups.
        let mut seen = IndexSet::new();
        while let Some(group) = groups.pop() {
            for entry in data["dependency-groups"][&group]
                .as_array()
                .into_iter()
                .flatten()
                .filter(|_| !seen.contains(&group))
            {
                arguments.extend(entry.as_str().map(str::to_owned));
                groups.extend(entry["include-group"].as_str().map(str::to_owned));
            }
            seen.insert(group);
        }
        if seen.contains("dev") {
            arguments.extend(
                files::strings(&data["tool"]["uv"]["dev-dependencies"]).into_iter().map(str::to_owned),
            );
        }
        if files.has("setup.py") || !data["project"].is_null() || !data["build-system"].is_null() {
            let extras = Vec::from_iter(extras.iter().map(String::as_str)).join(",");
            arguments.extend([
                "-e".to_owned(),
                if extras.is_empty() { ".".to_owned() } else { format!(".[{extras}]") },
            ]);
        }
        arguments
    }

    /// What no lock file installs.
    pub fn jobs(&self) -> Vec<Job> {
        let files = Files { repo: &self.plan.repo, folder: &self.folder };
        let (manifest, name) = (&self.project.manifest, self.existing.unwrap_or(".venv"));
        let is_locked = manifest.install.is_some();
        if !manifest.launcher.is_empty() && manifest.install.as_ref().is_some_and(|install| install.is_done) {
            return Vec::new();
        }
        let needs_all = self.existing.is_none() || self.is_incomplete;
        let mut named: IndexMap<String, String> = IndexMap::new();
        let (mut listed, mut extras) = (IndexSet::new(), self.own_extras());
        for (folder, arguments) in self.declared.iter().filter(|_| needs_all) {
            for (index, word) in arguments.iter().enumerate() {
                let before = index.checked_sub(1).map_or("", |at| arguments[at].as_str());
                if before == "-r" || before == "--requirement" {
                    listed.insert(paths::relative(&self.folder, &paths::join(folder, word)));
                } else if !word.contains(['/', '@'])
                    && !word.starts_with(".[")
                    && (!before.starts_with('-')
                        || before.contains('=')
                        || before == "--with"
                        || any_wildcard(&COMMANDS.plain_pip_flags, before))
                {
                    named.extend(
                        python::named_by(word)
                            .filter(|package| !named.contains_key(package))
                            .map(|package| (package, word.clone())),
                    );
                }
            }
        }
        let is_listed = |package: &str| {
            self.plan
                .projects
                .iter()
                .any(|project| project.manifest.packages.iter().any(|known| known == package))
        };
        // Another version of what the lock file holds is for one job of CI, and not for all checks.
        named.retain(|package, _| !is_locked || !is_listed(package));
        named.retain(|package, _| !any_wildcard(&COMMANDS.idle_packages, package));
        for (program, package) in &self.tools {
            let is_there = match self.existing {
                Some(name) => files.has(&format!("{name}/bin/{program}")) || which::which(program).is_ok(),
                None => is_locked && is_listed(package),
            };
            if !is_there {
                named.entry((*package).to_owned()).or_insert_with(|| (*package).to_owned());
            }
        }
        for package in &self.required {
            named.entry((*package).to_owned()).or_insert_with(|| (*package).to_owned());
        }
        let mut arguments: Vec<String> = listed
            .into_iter()
            .filter(|file| files.has(file))
            .flat_map(|file| ["-r".to_owned(), file])
            .collect();
        if needs_all && !is_locked {
            arguments.extend(self.own_packages(files, &mut extras));
        }
        arguments.extend(named.into_values());
        if arguments.is_empty() {
            return Vec::new();
        }
        let is_uvs = manifest.install.as_ref().is_some_and(|install| install.command[0] == "uv");
        let jobs =
            job::pip(name, self.existing.is_some() || is_locked, is_uvs, self.python.as_deref(), arguments);
        let path: Vec<_> = Supply::of_manager(manifest).iter().flat_map(Supply::bins).collect();
        jobs.into_iter()
            .map(|job| Job { folder: self.folder.clone(), fills: Some(".venv"), path: path.clone(), ..job })
            .collect()
    }
}
