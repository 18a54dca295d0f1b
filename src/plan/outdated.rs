//! The user's packages that a change pins to another version than is installed. CI would check with the pinned one.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use indexmap::IndexSet;

use super::{Plan, Project};
use crate::ecosystem::pinned::{Format, is_same_version};
use crate::ecosystem::{Files, installed, python};
use crate::record::{Category, NotChecked};
use crate::repo::{Change, paths};
use crate::text;

pub struct Outdated {
    /// The lock file or the file of requirements.
    pub file: String,
    project: Arc<Project>,
    /// Each as in `django 4.2.1`.
    installed: Vec<String>,
}

impl Outdated {
    /// Whether one install serves its project and this one.
    pub fn is_of(&self, project: &Project) -> bool {
        let install = &project.manifest.install;
        *install == self.project.manifest.install && (install.is_some() || project.dir == self.project.dir)
    }
}

/// It looks only at packages that a project lists, and whose pin the change adds.
pub fn find(plan: &Plan) -> Vec<Outdated> {
    let Ok(change) = plan.change() else { return Vec::new() };
    let files: Vec<String> = change.files.iter().filter(|file| Format::of(file).is_some()).cloned().collect();
    if files.is_empty() {
        return Vec::new();
    }
    let edits = plan.repo.edits(&Change { files, commit: change.commit.clone(), ..Change::default() });
    let mut all = Vec::new();
    for edit in edits.unwrap_or_default() {
        let Some(format) = Format::of(&edit.path) else { continue };
        let before = format.read(edit.before.as_deref().unwrap_or_default());
        let now = format.read(edit.after.as_deref().unwrap_or_default());
        let mut moved: BTreeSet<&String> = now.difference(&before).map(|(name, _)| name).collect();
        // A member of a workspace is linked, in whichever version it has.
        for project in &plan.projects {
            moved.remove(&project.name());
        }
        for project in
            plan.projects.iter().filter(|project| installs_from(plan, project, &edit.path, &format))
        {
            let mut installed = Vec::new();
            for package in IndexSet::<_>::from_iter(&project.manifest.packages) {
                if moved.contains(package)
                    && let Some(version) = installed_version(plan, project, package, &format)
                    && !now.iter().any(|(name, pinned)| name == package && is_same_version(pinned, &version))
                {
                    installed.push(format!("{package} {version}"));
                }
            }
            if !installed.is_empty() {
                all.push(Outdated { file: edit.path.clone(), project: project.clone(), installed });
            }
        }
    }
    all
}

fn installs_from(plan: &Plan, project: &Project, file: &str, format: &Format) -> bool {
    match &project.manifest.install {
        Some(install) => install.command[0] == format.manager && install.folder == paths::parent(file),
        None => python::requirement_files(Files { repo: &plan.repo, folder: &project.dir })
            .into_iter()
            .any(|name| paths::join(&project.dir, name) == file),
    }
}

fn installed_version(plan: &Plan, project: &Project, package: &str, format: &Format) -> Option<String> {
    let folders: Vec<PathBuf> =
        paths::upwards(&project.dir).map(|above| plan.repo.root.join(above)).collect();
    installed::version(format.registry, package, None, &folders)
}

/// One entry for each file whose packages a step uses. It blocks if that step tests or checks types.
pub(super) fn list(plan: &Plan) -> Vec<NotChecked> {
    let mut entries = Vec::new();
    for same_file in find(plan).chunk_by(|one, other| one.file == other.file) {
        let (mut installed, mut blocks) = (IndexSet::new(), false);
        for outdated in same_file {
            for unit in plan.units.iter().filter(|unit| unit.gate.may_run()) {
                if unit.uses_packages_of(&outdated.project) && !unit.installs_its_own(plan) {
                    installed.extend(&outdated.installed);
                    let category = plan.category(unit.stage.as_deref());
                    blocks |=
                        matches!(category, Some(Category::Test | Category::Type)) && !unit.is_advisory();
                }
            }
        }
        if !installed.is_empty() {
            let (file, installed) = (&same_file[0].file, text::some_of(&Vec::from_iter(installed)));
            entries.push(NotChecked {
                what: file.clone(),
                origin: file.clone(),
                reason: format!("it now pins other versions than are installed ({installed})"),
                fix: "run `gate setup`".into(),
                blocks,
            });
        }
    }
    entries
}
