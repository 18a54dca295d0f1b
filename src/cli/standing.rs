//! The reports that a pipeline writes on every run. Each is removed as a run begins, so that one which is
//! killed or cannot start leaves no earlier verdict in its place.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use crate::expr;
use crate::pipeline::{Diagnostics, Loaded};
use crate::plan::Plan;
use crate::record::store;
use crate::repo::globs::Globs;
use crate::repo::paths;

pub struct Standing {
    /// Each report's name and path.
    pub all: Vec<(String, PathBuf)>,
    /// From the root, those that hold nothing but the last run's result and are no part of the tree.
    passing: Vec<String>,
}

/// Lists a pipeline's passing reports, for a run that fails before it knows them.
fn list_of(root: &Path, pipeline: &str) -> PathBuf {
    let name = paths::name(pipeline).trim_start_matches("gate:").trim_end_matches(".toml");
    root.join(store::OUT).join("standing").join(store::file_name(name))
}

fn listed(list: &Path) -> Vec<String> {
    serde_json::from_slice(&fs::read(list).unwrap_or_default()).unwrap_or_default()
}

/// Removes the reports of the pipeline's last run. [`Standing::withdraw`] reports one that cannot be removed.
pub fn withdraw_last(root: &Path, pipeline: &str) {
    for file in listed(&list_of(root, pipeline)) {
        let file = paths::join("", &file);
        if !file.starts_with('/') && !file.starts_with("../") {
            fs::remove_file(root.join(file)).ok();
        }
    }
}

impl Standing {
    pub fn of(loaded: &Loaded, plan: &Plan) -> Result<Self, Diagnostics> {
        let is_report = Globs::new(&plan.pipeline.paths.reports)?;
        let (mut all, mut passing) = (Vec::new(), Vec::new());
        for (name, report) in &plan.pipeline.reports {
            let Some(path) = &report.path else { continue };
            let path = expr::text(path, &plan.context)
                .map_err(|mistake| loaded.fault(&["reports", name, "path"], mistake))?;
            all.push((name.clone(), plan.repo.home.join(&path)));
            let file = paths::join("", &path);
            let is_apart = paths::within(store::OUT, &file).is_some() || is_report.matches(&file);
            if is_apart && !report.update && report.when.is_none() {
                passing.push(file);
            }
        }
        Ok(Self { all, passing })
    }

    /// Removes what is left of earlier runs, and says whether there was anything.
    pub fn withdraw(&self, plan: &Plan) -> Result<bool, Diagnostics> {
        let root = &plan.repo.home;
        let list = list_of(root, &plan.request.pipeline);
        if listed(&list) != self.passing {
            store::prepare(root)
                .and_then(|_| {
                    store::write_atomically(&list, |file| Ok(serde_json::to_writer(file, &self.passing)?))
                })
                .map_err(|error| format!("cannot write to {}: {error}", root.join(store::OUT).display()))?;
        }
        let mut removed = false;
        for file in self.passing.iter().filter(|file| root.join(file).is_file()) {
            match fs::remove_file(root.join(file)) {
                Err(error) if error.kind() != ErrorKind::NotFound => {
                    return Err(format!("cannot remove the earlier report {file}: {error}").into());
                }
                _ => removed = true,
            }
        }
        Ok(removed)
    }
}
