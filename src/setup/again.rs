//! When a project's packages are installed again, although some are there.

use std::path::{Path, PathBuf};

use super::is_uncached;
use crate::plan::Plan;
use crate::record::StepResult;
use crate::repo::paths;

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

/// A package that leads out of the repository, as after `npm link`. An install would remove the link.
pub(super) fn linked_package(root: &Path, folder: &str) -> Option<PathBuf> {
    let (root, mut candidates) = (root.canonicalize().ok()?, Vec::new());
    let start = glob::Pattern::escape(&root.join(folder).to_string_lossy());
    for pattern in ["node_modules", "node_modules/*", "node_modules/@*/*"] {
        candidates.extend(glob::glob(&format!("{start}/{pattern}")).ok()?.flatten());
    }
    let link =
        candidates.iter().find(|path| path.canonicalize().is_ok_and(|real| !real.starts_with(&root)))?;
    Some(link.strip_prefix(&root).ok()?.to_owned())
}
