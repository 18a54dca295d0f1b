//! The user's packages that a change removes or pins to another version. CI would check with what the change asks for.

use std::path::PathBuf;
use std::sync::Arc;

use indexmap::IndexSet;

use super::{Plan, Project};
use crate::ecosystem::pinned::{Format, Pins, is_same_version};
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

/// What a file that the change edits asked for, and what it asks for now.
struct Edit {
    file: String,
    format: Format,
    before: Pins,
    now: Pins,
}

impl Edit {
    fn all(plan: &Plan) -> Vec<Self> {
        let Ok(change) = plan.change() else { return Vec::new() };
        let files: Vec<String> =
            change.files.iter().filter(|file| Format::of(file).is_some()).cloned().collect();
        if files.is_empty() {
            return Vec::new();
        }
        let edits = plan.repo.edits(&Change { files, commit: change.commit.clone(), ..Change::default() });
        let mut all = Vec::new();
        for edit in edits.unwrap_or_default() {
            let Some(format) = Format::of(&edit.path) else { continue };
            let read = |source: Option<String>| {
                let mut pins = format.read(&source.unwrap_or_default());
                // A member of a workspace is linked, in whichever version it has.
                for project in &plan.projects {
                    pins.remove(&project.name());
                }
                pins
            };
            all.push(Self { before: read(edit.before), now: read(edit.after), file: edit.path, format });
        }
        all
    }

    /// Those that install from the file.
    fn projects<'p>(&self, plan: &'p Plan) -> impl Iterator<Item = &'p Arc<Project>> {
        plan.projects.iter().filter(move |project| installs_from(plan, project, &self.file, &self.format))
    }

    /// The installed version of a package, if the change pins others.
    fn outdated(&self, plan: &Plan, project: &Project, package: &str) -> Option<String> {
        let pinned = self.now.get(package).filter(|now| !now.is_empty())?;
        if self.before.get(package).is_some_and(|before| pinned.is_subset(before)) {
            return None;
        }
        installed_version(plan, project, package, &self.format)
            .filter(|installed| !pinned.iter().any(|version| is_same_version(version, installed)))
    }
}

/// It looks only at packages that a project lists.
pub fn find(plan: &Plan) -> Vec<Outdated> {
    let mut all = Vec::new();
    for edit in Edit::all(plan) {
        for project in edit.projects(plan) {
            let installed: Vec<String> = IndexSet::<_>::from_iter(&project.manifest.packages)
                .into_iter()
                .filter_map(|package| Some(format!("{package} {}", edit.outdated(plan, project, package)?)))
                .collect();
            if !installed.is_empty() {
                all.push(Outdated { file: edit.file.clone(), project: project.clone(), installed });
            }
        }
    }
    all
}

/// The folders of the projects that still have a package which the change removes.
pub(super) fn folders_with_leftovers(plan: &Plan) -> Vec<String> {
    let mut folders = Vec::new();
    for edit in Edit::all(plan) {
        let removed = Vec::from_iter(edit.before.keys().filter(|package| !edit.now.contains_key(*package)));
        for project in edit.projects(plan) {
            if removed.iter().any(|package| installed_version(plan, project, package, &edit.format).is_some())
            {
                folders.push(project.dir.clone());
            }
        }
    }
    folders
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
