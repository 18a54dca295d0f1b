//! Where a tool's program comes from, so that `gate setup` can get it and a step can find it.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;

use super::model::Supply;
use super::{Plan, Project, evidence};
use crate::ecosystem::Manifest;
use crate::pipeline::{Step, Tool};
use crate::sandbox::toolchain;
use crate::text;
use crate::tools::COMMANDS;

/// The registries that `gate setup` installs single tools from.
const REGISTRIES: [&str; 3] = ["pip", "npm", "cargo"];

fn python_for(plan: &Plan, registry: &str, project: Option<&Arc<Project>>) -> Option<String> {
    if registry != "pip" {
        return None;
    }
    let folder = project.map_or("", |project| &project.dir);
    let pinned = toolchain::wanted(&plan.repo, folder).into_iter().find(|wanted| wanted.tool == "python");
    pinned.map(|wanted| wanted.version).or_else(|| toolchain::required_python(&plan.repo, folder))
}

impl Supply {
    pub fn of(
        plan: &Plan,
        step: &Step,
        tool: &Tool,
        project: Option<&Arc<Project>>,
        pins: &[String],
    ) -> Self {
        let packages = evidence::packages(tool, &plan.pipeline, step.project.as_ref());
        let package = packages.into_iter().find(|(registry, _)| REGISTRIES.contains(registry));
        let own = project.filter(|_| step.project.is_some());
        let is_pending =
            own.and_then(|project| project.manifest.install.as_ref()).is_some_and(|install| !install.is_done);
        Self {
            program: match (tool.check.first(), package) {
                (Some(first), Some(("cargo", name))) if first == "cargo" => name.to_owned(),
                (Some(first), _) if tool.launcher.is_none() && !crate::expr::is_template(first) => {
                    first.clone()
                }
                _ => String::new(),
            },
            package: package.map(|(registry, name)| (registry.to_owned(), name.to_owned())),
            pins: pins.to_vec(),
            python: package
                .filter(|_| !pins.is_empty())
                .and_then(|(registry, _)| python_for(plan, registry, own)),
            comes_with_project: evidence::supplier(tool, &plan.pipeline, own, &plan.projects).is_some()
                || is_pending && !tool.package.is_empty(),
        }
    }

    /// A program that is no known tool, if the first of its packages names a registry, as `pip:pyupgrade@3.19` does.
    pub fn of_packages(plan: &Plan, program: &str, packages: &[String]) -> Option<Self> {
        let (first, others) = packages.split_first()?;
        let (registry, pin) = first.split_once(':').filter(|(registry, _)| REGISTRIES.contains(registry))?;
        let name = pin.rsplit_once('@').map(|(name, _)| name).filter(|name| !name.is_empty()).unwrap_or(pin);
        Some(Self {
            program: program.to_owned(),
            package: Some((registry.to_owned(), name.to_owned())),
            pins: [&[pin.to_owned()], others].concat(),
            python: python_for(plan, registry, None),
            comes_with_project: false,
        })
    }

    /// The program that installs a project's packages, where gate can install that.
    pub fn of_manager(manifest: &Manifest) -> Option<Self> {
        let program = manifest.install.as_ref()?.command[0].clone();
        let (registry, package) = match program.as_str() {
            "yarn" if manifest.manager_version.as_ref().is_some_and(|version| !version.starts_with("1.")) => {
                ("npm", "@yarnpkg/cli-dist")
            }
            "pnpm" | "yarn" | "bun" => ("npm", program.as_str()),
            "uv" | "poetry" => ("pip", program.as_str()),
            _ => return None,
        };
        let pins = manifest.manager_version.iter().map(|version| format!("{package}@{version}")).collect();
        Some(Self {
            package: Some((registry.to_owned(), package.to_owned())),
            pins,
            program,
            ..Self::default()
        })
    }

    /// A package manager or task runner that a job calls, in the version that a project names for it.
    pub fn of_program(plan: &Plan, program: &str) -> Option<Self> {
        let (registry, package) = COMMANDS.programs.get(program)?.split_once(':')?;
        let mut managers = plan.projects.iter().filter_map(|project| Self::of_manager(&project.manifest));
        managers.find(|manager| manager.program == program).or_else(|| {
            let package = Some((registry.to_owned(), package.to_owned()));
            Some(Self { program: program.to_owned(), package, ..Self::default() })
        })
    }

    /// PATH with its folder in gate's cache. A version that the repository names wins over any other.
    pub fn onto(&self, path: Option<OsString>) -> Option<OsString> {
        let Some(own) = self.installed() else { return path };
        let mut folders: Vec<_> =
            std::env::split_paths(&path.or_else(|| std::env::var_os("PATH"))?).collect();
        folders.insert(if self.pins.is_empty() { folders.len() } else { 0 }, own);
        std::env::join_paths(folders).ok()
    }

    /// Where its program would be in gate's cache.
    pub fn bins(&self) -> Option<PathBuf> {
        let is_npm = self.package.as_ref().is_some_and(|(registry, _)| registry == "npm");
        Some(self.folder()?.join(if is_npm { "node_modules/.bin" } else { "bin" }))
    }

    /// The command that gets it.
    pub fn hint(&self) -> Option<String> {
        (self.comes_with_project || self.package.is_some()).then(|| "gate setup".to_owned())
    }

    /// What to install into gate's cache.
    pub fn wanted(&self) -> Vec<String> {
        let own = self.package.iter().map(|(_, name)| name.clone());
        let pins_it = |rest: &str| !rest.starts_with(|c: char| c == '-' || c.is_alphanumeric());
        let is_pinned =
            |name: &String| self.pins.iter().any(|pin| pin.strip_prefix(name.as_str()).is_some_and(pins_it));
        own.filter(|name| !is_pinned(name)).chain(self.pins.iter().cloned()).collect()
    }

    /// Its own folder in gate's cache.
    pub fn folder(&self) -> Option<PathBuf> {
        let (registry, name) = self.package.as_ref()?;
        let digest =
            text::digest(self.wanted().iter().chain([registry]).chain(&self.python).map(String::as_str));
        let plain: String = name.chars().filter(|c| c.is_ascii_alphanumeric() || *c == '-').collect();
        Some(crate::os::cache_folder().ok()?.join("tools").join(format!("{plain}-{digest}")))
    }

    /// The folder with its program, if `gate setup` has installed it there.
    pub fn installed(&self) -> Option<PathBuf> {
        self.bins().filter(|bin| bin.join(&self.program).exists())
    }
}
