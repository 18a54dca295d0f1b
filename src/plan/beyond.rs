//! What the change means to a step beyond the files that its own globs match. Each source is read on first use.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::OnceLock;

use super::recalled::Recalled;
use super::{Plan, Unit};
use crate::impact::{Aliases, FileGraph, ImportRules, ProjectGraph, ProjectNode, Sources, Workspace};
use crate::repo::globs::Globs;
use crate::repo::{RepoError, paths};

pub struct Beyond<'a> {
    plan: &'a Plan,
    aliases: &'a OnceLock<Aliases>,
    reach: Option<ProjectGraph<'a>>,
    /// By folder and language.
    graphs: HashMap<(&'a str, &'a str), FileGraph<'a>>,
    pub recalled: Option<Recalled<'a>>,
}

/// A changed file outside a step's project that the step may depend on.
pub struct Outside<'a> {
    /// From the folder of its own project, if it has one.
    pub inner: &'a str,
    pub file: &'a str,
    /// It lies in a project of another kind, whose files the step's globs know nothing of.
    pub is_stranger: bool,
}

impl<'a> Beyond<'a> {
    pub fn new(plan: &'a Plan, aliases: &'a OnceLock<Aliases>) -> Self {
        Self { plan, aliases, reach: None, graphs: HashMap::new(), recalled: Recalled::open(plan) }
    }

    fn aliases(&self) -> Result<&'a Aliases, RepoError> {
        let files = self.plan.repo.files()?;
        Ok(self.aliases.get_or_init(|| Aliases::read(&self.plan.repo, files)))
    }

    pub fn graph(&mut self, unit: &'a Unit, language: &'a str) -> Result<&FileGraph<'a>, RepoError> {
        let (plan, aliases) = (self.plan, self.aliases()?);
        Ok(match self.graphs.entry((unit.folder(), language)) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(place) => {
                let module = unit.module();
                let sources = unit.sources(plan, &module, &plan.pipeline.imports[language]);
                let mut graph = FileGraph::new(sources, plan.repo.files()?, aliases)?;
                graph.mark_unknown_aliases(|imported| is_package(plan, &sources, imported));
                place.insert(graph)
            }
        })
    }

    /// Those that its project is built from. For a step that runs the repository's code, also those of no project,
    /// and the data and settings of a project around its own.
    pub fn outside(&mut self, unit: &'a Unit, runs_code: bool) -> Result<Vec<Outside<'a>>, RepoError> {
        let plan = self.plan;
        let has_outside = plan.projects.iter().any(|project| !project.dir.is_empty());
        let Some(project) = unit.project.as_ref().filter(|_| has_outside) else { return Ok(Vec::new()) };
        let reach = match self.reach.take() {
            Some(reach) => reach,
            None => ProjectGraph::new(workspace(plan), self.aliases()?)?,
        };
        let reach = self.reach.insert(reach);
        let mut files = reach.changed_for(&project.dir);
        if runs_code {
            let kinds = &plan.pipeline.paths;
            let (docs, sources) = (Globs::new(&kinds.docs)?, Globs::new(&kinds.source)?);
            let is_loose = |file: &&str| match reach.home(file) {
                None => true,
                Some(home) => {
                    let is_around = home != project.dir && paths::within(home, &project.dir).is_some();
                    is_around && !docs.matches(file) && !sources.matches(file)
                }
            };
            files.extend(plan.scope.files.iter().map(String::as_str).filter(is_loose));
        }
        let describe = |file: &'a str| {
            let home = reach.home(file);
            let is_apart = |home: &str| paths::within(home, &project.dir).is_none();
            let is_stranger = home.is_some_and(|home| {
                is_apart(home)
                    && reach
                        .projects_in(home)
                        .iter()
                        .map(|index| &plan.projects[*index].kind)
                        .all(|kind| *kind != project.kind)
            });
            Outside {
                inner: home.and_then(|home| paths::within(home, file)).unwrap_or(file),
                file,
                is_stranger,
            }
        };
        Ok(files.into_iter().map(describe).collect())
    }
}

impl Unit {
    /// The name under which its project is imported.
    pub fn module(&self) -> String {
        self.project.as_ref().map(|project| project.name()).unwrap_or_default()
    }

    pub fn sources<'a>(&'a self, plan: &'a Plan, module: &'a str, rules: &'a ImportRules) -> Sources<'a> {
        Sources { repo: &plan.repo, folder: self.folder(), module, rules, guesses: false }
    }
}

/// Whether an import names a package, which is no file of the project.
fn is_package(plan: &Plan, sources: &Sources, imported: &str) -> bool {
    let parts = if imported.starts_with('@') { 2 } else { 1 };
    let package = imported.split('/').take(parts).collect::<Vec<_>>().join("/");
    let mut around = plan.projects.iter().filter(|project| project.holds(sources.folder));
    package != sources.module
        && around.any(|project| {
            let installed = &plan.pipeline.projects[&project.kind].installed;
            let home = plan.repo.root.join(&project.dir);
            project.manifest.packages.contains(&package)
                || installed.iter().any(|folder| home.join(folder).join(&package).exists())
        })
}

fn workspace(plan: &Plan) -> Workspace<'_> {
    let mut projects = Vec::new();
    for (project, upstream) in plan.projects.iter().zip(&plan.upstream) {
        let upstream = upstream.iter().map(|other| plan.projects[*other].dir.as_str()).collect();
        projects.push(ProjectNode { dir: &project.dir, name: project.name(), upstream });
    }
    Workspace {
        repo: &plan.repo,
        projects,
        languages: plan.pipeline.imports.values().collect(),
        docs: &plan.pipeline.paths.docs,
        changed: &plan.scope.files,
    }
}
