//! Whether a tool that nothing calls applies to a project, and how firmly.

use std::sync::Arc;

use super::Project;
use crate::ecosystem::config::Configs;
use crate::ecosystem::python;
use crate::expr::Context;
use crate::expr::ExprError;
use crate::pipeline::{Condition, Pipeline, Tool};

#[derive(Debug)]
pub enum Evidence {
    /// By this file.
    Configured(String),
    /// By a file that editors read too, or by a dependency.
    Hinted(Option<String>),
    /// It applies to every project of its kind.
    Usual,
    Nothing,
}

/// The registry and the name of each package that has a tool.
pub fn packages<'a>(tool: &'a Tool, pipeline: &Pipeline, kind: Option<&String>) -> Vec<(&'a str, &'a str)> {
    let own = kind.and_then(|kind| pipeline.projects[kind].ecosystem?.registry()).unwrap_or_default();
    tool.package.iter().map(|package| package.split_once(':').unwrap_or((own, package))).collect()
}

/// The project that depends on a tool: this one or, for a tool of any repository, one at the root.
pub fn supplier<'a>(
    tool: &Tool,
    pipeline: &Pipeline,
    project: Option<&'a Arc<Project>>,
    all: &'a [Arc<Project>],
) -> Option<&'a Arc<Project>> {
    let wanted = packages(tool, pipeline, project.map(|project| &project.kind));
    let has = |other: &&Arc<Project>| {
        let registry = pipeline.projects[&other.kind]
            .ecosystem
            .and_then(|ecosystem| ecosystem.registry())
            .unwrap_or_default();
        let spelt = |name: &str| if registry == "pip" { python::normal(name) } else { name.to_owned() };
        wanted.iter().any(|(its, name)| *its == registry && other.manifest.packages.contains(&spelt(name)))
    };
    match project {
        Some(project) => Some(project).filter(has),
        None => all.iter().filter(|other| other.dir.is_empty()).find(has),
    }
}

pub fn of(
    tool: &Tool,
    folder: &str,
    is_depended_on: bool,
    configs: &Configs,
    context: &Context,
) -> Result<Evidence, ExprError> {
    let configured = configs.found(folder, &tool.config).into_iter().next().map(|(file, _)| file);
    let is_usual =
        || Condition::holds(&tool.default, tool.config.is_empty() && tool.package.is_empty(), context);
    Ok(match configured {
        Some(file) if !tool.editors => Evidence::Configured(file),
        _ if is_usual()? => Evidence::Usual,
        Some(file) => Evidence::Hinted(Some(file)),
        None if is_depended_on && !tool.needs_config => Evidence::Hinted(None),
        None => Evidence::Nothing,
    })
}
