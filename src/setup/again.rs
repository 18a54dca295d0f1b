//! When a project's packages are installed again, although some are there.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::is_uncached;
use crate::ecosystem::Files;
use crate::plan::Plan;
use crate::record::StepResult;
use crate::repo::paths;
use crate::text::re;

/// The folders of the projects in which one of these steps missed a package.
pub fn incomplete_projects(plan: &Plan, asking: &[StepResult]) -> Vec<String> {
    let mut folders = Vec::new();
    for step in asking.iter().filter(|step| !lacks_only_its_tool(plan, &step.id)) {
        folders.extend(step.project.as_ref().map(|folder| paths::join("", folder)));
    }
    folders
}

fn lacks_only_its_tool(plan: &Plan, id: &str) -> bool {
    let supply = plan.units.iter().find(|unit| unit.id == id).and_then(|unit| unit.supply.as_ref());
    supply.is_some_and(|it| it.package.is_some() && !it.comes_with_project && is_uncached(plan, it))
}

/// A link that the install in a folder would remove, such as one from `npm link`.
pub(super) fn linked_package(plan: &Plan, folder: &str) -> Option<PathBuf> {
    let root = plan.repo.root.canonicalize().ok()?;
    for project in &plan.projects {
        let Some(install) = project.manifest.install.as_ref().filter(|it| it.folder == folder) else {
            continue;
        };
        let has_store = install.command.first().is_some_and(|manager| manager != "npm");
        let manifest =
            Files { repo: &plan.repo, folder: &project.dir }.json("package.json").unwrap_or_default();
        let modules = root.join(&project.dir).join("node_modules");
        if let Some(link) = own_link(&root, &modules, &manifest, has_store) {
            return Some(link.strip_prefix(&root).ok()?.to_owned());
        }
    }
    None
}

/// One that leads out of the repository, unless the package manager made it for its store or for the manifest.
fn own_link(root: &Path, modules: &Path, manifest: &Value, has_store: bool) -> Option<PathBuf> {
    if !modules.canonicalize().ok()?.starts_with(root) {
        return Some(modules.to_owned());
    }
    let start = glob::Pattern::escape(&modules.to_string_lossy());
    for path in ["*", "@*/*"].iter().flat_map(|end| glob::glob(&format!("{start}/{end}"))).flatten().flatten()
    {
        let Ok(real) = path.canonicalize() else { continue };
        let is_in_store = has_store && real.iter().any(|part| part == "node_modules");
        if !real.starts_with(root)
            && !is_in_store
            && !is_listed_by_path(manifest, path.strip_prefix(modules).ok()?.to_str()?)
        {
            return Some(path);
        }
    }
    None
}

fn is_listed_by_path(manifest: &Value, name: &str) -> bool {
    let lists = ["dependencies", "devDependencies", "optionalDependencies"];
    lists
        .iter()
        .filter_map(|list| manifest[list][name].as_str())
        .any(|source| re!(r"^(file:|link:|portal:|\.\./)").is_match(source))
}
