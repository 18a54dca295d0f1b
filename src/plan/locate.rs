//! Finds the project that a call of a tool belongs to, and the nested projects that it takes in.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;

use super::projects::Finder;
use super::{Plan, Project};
use crate::ecosystem::{Ecosystem, rust};
use crate::repo::paths;
use crate::shell::Word;
use crate::shell::flag_values;
use crate::tools::{Call, Place};

#[derive(Default)]
pub struct Located {
    pub project: Option<Arc<Project>>,
    /// The arguments that name files or folders.
    pub operands: Vec<Word>,
    pub reaches: Vec<String>,
}

pub struct Locator<'a> {
    plan: &'a Plan,
    finder: Finder<'a>,
    /// By kind: the root as a project, for a tool that is called where no marker file makes one.
    unmarked: RefCell<HashMap<String, Arc<Project>>>,
}

impl<'a> Locator<'a> {
    pub fn new(plan: &'a Plan, finder: Finder<'a>) -> Self {
        Self { plan, finder, unmarked: RefCell::default() }
    }

    /// The project whose script a command stands in.
    pub fn of_script(&self, place: &Place) -> Option<Arc<Project>> {
        let (folder, script) = place.scripts.first()?;
        let mut projects = self.plan.projects.iter();
        projects
            .find(|project| project.dir == *folder && project.manifest.scripts.contains_key(script))
            .cloned()
    }

    pub fn of_call(&self, call: &Call) -> Located {
        let folder = &call.place.folder;
        let operands = operands(&self.plan.repo.root.join(folder), &call.arguments);
        let mut paths: Vec<String> =
            operands.iter().map(|word| paths::join(folder, fixed_part(word))).collect();
        let texts: Vec<String> = call.arguments.iter().map(|word| word.text.clone()).collect();
        let manifests = flag_values(&texts, &["--manifest-path"]);
        let manifest = manifests.first().map(|path| paths::join(folder, paths::parent(path)));
        paths.extend(manifest.clone());

        let step = self.plan.pipeline.any_step(&call.tool);
        let project = match step.and_then(|step| step.project.as_ref()) {
            Some(kind) => Some(self.home(kind, manifest.as_ref().unwrap_or(folder), &paths)),
            None => self.of_script(&call.place),
        };
        let formats = self.plan.pipeline.tool(&call.tool).is_some_and(|tool| tool.formats);
        let reaches = project.as_ref().map(|project| self.reached(project, formats, &texts, &paths));
        Located { project, operands, reaches: reaches.unwrap_or_default() }
    }

    /// The nearest project of a kind at or above a folder, else one that the arguments lead into.
    fn home(&self, kind: &str, folder: &str, paths: &[String]) -> Arc<Project> {
        let of_kind = || self.plan.projects.iter().filter(|project| project.kind == kind);
        let around = of_kind().rfind(|project| project.holds(folder));
        let led_into =
            of_kind().find(|project| !paths.is_empty() && paths.iter().all(|path| project.holds(path)));
        if let Some(project) = around.or(led_into) {
            return project.clone();
        }
        let mut unmarked = self.unmarked.borrow_mut();
        unmarked
            .entry(kind.to_owned())
            .or_insert_with(|| Arc::new(self.finder.describe(kind, "", &[], None)))
            .clone()
    }

    fn reached(
        &self,
        project: &Project,
        formats: bool,
        arguments: &[String],
        paths: &[String],
    ) -> Vec<String> {
        let mut reached = Vec::new();
        for other in &self.plan.projects {
            if other.kind != project.kind || !project.nested.contains(&other.dir) {
                continue;
            }
            let is_reached = match self.plan.pipeline.projects[&project.kind].ecosystem {
                Some(Ecosystem::Rust) => {
                    rust::reaches(formats, arguments, &project.manifest, &other.manifest)
                }
                Some(Ecosystem::Go) => false,
                _ => paths.is_empty() || paths.iter().any(|path| paths::overlap(path, &other.dir)),
            };
            reached.extend(is_reached.then(|| other.dir.clone()));
        }
        reached
    }
}

/// The part of a path before any wildcard.
fn fixed_part(word: &Word) -> &str {
    word.text.split(['*', '{', '?']).next().unwrap_or_default().trim_end_matches("...")
}

pub fn operands(folder: &std::path::Path, arguments: &[Word]) -> Vec<Word> {
    let mut operands = Vec::new();
    for (index, word) in arguments.iter().enumerate() {
        let path = folder.join(&word.text);
        let is_path = word.text.contains('*') || word.text.ends_with("...") || path.exists();
        // A long flag before a path most likely takes that as its value, as `--config` does.
        let before = index.checked_sub(1).map_or("", |before| arguments[before].text.as_str());
        let follows_flag = before.starts_with('-') && !before.contains('=');
        let is_value = follows_flag && (before.starts_with("--") && before != "--" || path.is_file());
        if is_path && !is_value && !word.is_flag() && !word.text.is_empty() {
            operands.push(word.clone());
        }
    }
    operands
}
