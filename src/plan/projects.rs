//! Finds the projects in a repository.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::ffi::OsString;
use std::sync::Arc;

use super::model::{Project, Supply};
use super::settings::Facts;
use crate::ecosystem::{Files, Manifest, Site};
use crate::expr::{self, Context, Place, Value};
use crate::pipeline::{Condition, Diagnostics, Loaded, Pipeline, ProjectKind};
use crate::record::ProjectInfo;
use crate::repo::globs::Globs;
use crate::repo::{Repo, paths};

impl Project {
    /// What others call it when they depend on it.
    pub fn name(&self) -> String {
        let name = self.facts.value().get_attr("name").ok();
        name.and_then(|name| name.as_str().map(str::to_owned)).unwrap_or_default()
    }

    /// What expressions see as `project`.
    pub fn facts(&self) -> Value {
        self.facts.value()
    }

    pub fn info(&self, pipeline: &Pipeline) -> ProjectInfo {
        let fact = |name: &String| {
            Some((name.clone(), expr::to_json(&self.facts.value().get_attr(name).ok()?).ok()?))
        };
        let facts = pipeline.projects[&self.kind].show.iter().filter_map(fact).collect();
        ProjectInfo { kind: self.kind.clone(), dir: paths::shown(&self.dir).to_owned(), facts }
    }

    /// The top folders of the files that its manifest sends importers to.
    pub fn entry_folders(&self) -> BTreeSet<&str> {
        let folders = self.manifest.entry_points.iter().filter_map(|entry| Some(entry.split_once('/')?.0));
        folders.filter(|folder| !folder.contains('*')).collect()
    }

    /// Whether its manifest sends importers to a folder that is not there, such as `dist` before a build.
    pub fn lacks_entry_points(&self, repo: &Repo) -> bool {
        self.entry_folders().iter().any(|folder| !repo.root.join(&self.dir).join(folder).exists())
    }

    /// Whether a path is its folder or lies below that.
    pub fn holds(&self, path: &str) -> bool {
        self.dir == path || paths::within(&self.dir, path).is_some()
    }
}

/// PATH with the folders of the tools that are installed in a folder or above it, if there are any.
/// Those of the kind `first` come first.
pub fn tool_path(
    pipeline: &Pipeline,
    repo: &Repo,
    folder: &str,
    first: Option<&ProjectKind>,
) -> Option<OsString> {
    let names = first
        .into_iter()
        .flat_map(|kind| kind.path.iter().map(String::as_str))
        .chain(pipeline.tool_folders());
    let names: Vec<&str> = names.collect();
    let places = paths::upwards(folder).flat_map(|above| names.iter().map(move |tools| (above, tools)));
    let places: indexmap::IndexSet<_> =
        places.map(|(above, tools)| repo.root.join(above).join(tools)).collect();
    let own: Vec<_> = places.into_iter().filter(|tools| tools.is_dir()).collect();
    let inherited = std::env::var_os("PATH").unwrap_or_default();
    let whole = std::env::join_paths(own.iter().cloned().chain(std::env::split_paths(&inherited)));
    whole.ok().filter(|_| !own.is_empty())
}

pub(super) struct Finder<'a> {
    pub loaded: &'a Loaded,
    pub repo: &'a Arc<Repo>,
    pub context: &'a Context,
}

impl Finder<'_> {
    /// Outer projects come before those within them.
    pub fn all(&self) -> Result<Vec<Arc<Project>>, Diagnostics> {
        let pipeline = &self.loaded.pipeline;
        let used: HashSet<&String> =
            pipeline.steps.values().filter_map(|step| step.project.as_ref()).collect();
        let is_wanted = |name: &String, kind: &ProjectKind| used.contains(name) || !kind.sources.is_empty();
        let kinds: Vec<_> = pipeline.projects.iter().filter(|(name, kind)| is_wanted(name, kind)).collect();
        if kinds.is_empty() {
            return Ok(Vec::new());
        }
        let markers: Vec<String> = kinds
            .iter()
            .flat_map(|(_, kind)| kind.marker.iter())
            .filter(|glob| !glob.starts_with('!'))
            .cloned()
            .collect();
        let markers = Globs::new(&markers)?;
        let manifests: Vec<&String> =
            self.repo.files()?.iter().filter(|file| markers.matches(file)).collect();

        let mut projects = Vec::new();
        for (name, kind) in kinds.into_iter().filter(|_| !manifests.is_empty()) {
            let folders = self.kept(name, kind, &self.marked(kind, &manifests)?)?;
            let mut by_folder: HashMap<&str, Arc<Project>> = HashMap::new();
            for folder in &folders {
                let parent = paths::upwards(folder).skip(1).find_map(|above| by_folder.get(above)).cloned();
                let project = Arc::new(self.describe(name, folder, &folders, parent));
                by_folder.insert(folder, project.clone());
                projects.push(project);
            }
        }
        Ok(projects)
    }

    /// The folders with a marker, sorted.
    fn marked(&self, kind: &ProjectKind, manifests: &[&String]) -> Result<Vec<String>, Diagnostics> {
        let markers = Globs::new(&kind.marker)?;
        let found: BTreeSet<&str> =
            manifests.iter().filter(|file| markers.matches(file)).map(|file| paths::parent(file)).collect();
        if found.iter().all(|folder| folder.is_empty()) {
            return Ok(found.into_iter().map(str::to_owned).collect());
        }
        let own = expr::words(&kind.exclude, self.context).map_err(String::from)?;
        let excluded = Globs::new(&[&self.loaded.pipeline.paths.foreign[..], &own].concat())?;
        // `docs`, `docs/` and `docs/**` all exclude that folder and what lies below it.
        let holds_none = |folder: &str| {
            !folder.is_empty()
                && (excluded.matches(&format!("{folder}/-"))
                    || paths::upwards(folder).any(|above| !above.is_empty() && excluded.matches(above)))
        };
        Ok(found.into_iter().filter(|folder| !holds_none(folder)).map(str::to_owned).collect())
    }

    /// Those for which the kind's `when` holds.
    fn kept(&self, name: &str, kind: &ProjectKind, folders: &[String]) -> Result<Vec<String>, Diagnostics> {
        let mut kept: Vec<String> = Vec::new();
        for folder in folders {
            let is_kept = |above: &&str| kept.binary_search_by(|dir| dir.as_str().cmp(above)).is_ok();
            let parent = paths::upwards(folder).skip(1).find(is_kept);
            let place = Place {
                repo: self.repo.clone(),
                folder: folder.clone(),
                path: None,
                nested: inner(folders, folder),
            };
            let known = minijinja::context! { kind => name, dir => paths::shown(folder), parent => parent.map(paths::shown) };
            let applies =
                Condition::holds(&kind.when, true, &place.enter(self.context).with([("project", known)]));
            if applies.map_err(|mistake| self.loaded.fault(&["projects", name, "when"], mistake))? {
                kept.push(folder.clone());
            }
        }
        Ok(kept)
    }

    /// `all` are the folders of its kind.
    pub fn describe(
        &self,
        name: &str,
        folder: &str,
        all: &[String],
        parent: Option<Arc<Project>>,
    ) -> Project {
        let (pipeline, repo) = (&self.loaded.pipeline, self.repo);
        let kind = &pipeline.projects[name];
        let (path, nested) = (tool_path(pipeline, repo, folder, Some(kind)), inner(all, folder));
        let site = Site {
            files: Files { repo, folder },
            parent: parent.as_ref().map(|parent| parent.manifest.clone()),
            path: path.as_deref(),
            is_alone: all.len() <= 1,
        };
        let (manifest, mut fault) = match kind.ecosystem.map(|ecosystem| ecosystem.read(&site)) {
            Some(Ok(manifest)) => (manifest, None),
            Some(Err(unreadable)) => (Manifest::default(), Some(unreadable.to_string())),
            None => (Manifest::default(), None),
        };

        let is_alone = site.is_alone;
        let path = Supply::of_manager(&manifest).map_or(path.clone(), |manager| manager.onto(path.clone()));

        let facts = Facts::default();
        let read = expr::value_of(&manifest);
        for field in kind.ecosystem.map(|ecosystem| ecosystem.fields()).unwrap_or_default() {
            facts.add(field, read.get_attr(field).unwrap_or_default());
        }
        let children: Vec<String> = nested.iter().map(|inner| paths::relative(folder, inner)).collect();
        facts.add("kind", name.into());
        facts.add("dir", paths::shown(folder).into());
        facts.add("path", paths::join(&repo.root.to_string_lossy(), folder).into());
        facts.add("parent", parent.map_or(Value::from(()), |parent| parent.facts.value()));
        facts.add("children", children.into());
        facts.add("alone", is_alone.into());
        let place = Place {
            repo: repo.clone(),
            folder: folder.to_owned(),
            path: path.clone(),
            nested: nested.clone(),
        };
        let context = place.enter(self.context).with([("project", facts.value())]);
        for (var, data) in &kind.vars {
            match expr::compute(data, &context) {
                Ok(value) => facts.add(var, value),
                Err(mistake) => _ = fault.get_or_insert(mistake.0),
            }
        }
        Project {
            kind: name.to_owned(),
            dir: folder.to_owned(),
            context,
            path,
            nested,
            fault,
            manifest: Arc::new(manifest),
            facts,
        }
    }
}

fn inner(folders: &[String], folder: &str) -> Vec<String> {
    paths::below(folders, folder).iter().filter(|other| *other != folder).cloned().collect()
}
