//! The pipeline's `[checkout]` table.

use std::path::Path;
use std::sync::Arc;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::repo::RepoError;
use crate::repo::globs::Globs;

/// What becomes of the files that git ignores, in a workspace.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Carrying {
    /// Names of folders that hold installed packages.
    pub packages: Vec<String>,
    /// Globs for the files within such a folder that hold absolute paths, which are rewritten in its copy.
    pub relocated: Vec<String>,
    /// Globs for tools' caches. A workspace keeps its own between runs.
    pub caches: Vec<String>,
    /// Names of files that mark their folder as such a cache.
    pub cache_marks: Vec<String>,
    /// Globs for reports, temporary files and caches that can hide a failure, which are neither copied nor kept.
    pub left_out: Vec<String>,
    /// Globs for the files in which a path such as `../library` has that folder copied beside the workspace's tree.
    pub manifests: Vec<String>,
    /// Variables for every command that runs on a copy of the user's packages.
    pub env: IndexMap<String, String>,
    /// Set by gate for a workspace that must start without an earlier run's caches.
    #[serde(skip)]
    pub drops_caches: bool,
}

/// The same, with its globs compiled.
pub(super) struct Rules<'a> {
    pub carrying: &'a Carrying,
    pub caches: Arc<Globs>,
    pub left_out: Arc<Globs>,
}

impl<'a> Rules<'a> {
    pub fn new(carrying: &'a Carrying) -> Result<Self, RepoError> {
        Ok(Self {
            carrying,
            caches: Globs::new(&carrying.caches)?,
            left_out: Globs::new(&carrying.left_out)?,
        })
    }

    pub fn is_packages(&self, path: &Path) -> bool {
        self.carrying.packages.iter().any(|name| path.ends_with(name))
    }

    pub fn is_cache(&self, root: &Path, path: &Path, is_folder: bool) -> bool {
        if self.is_packages(path) {
            return false;
        }
        let mut marks = self.carrying.cache_marks.iter();
        self.caches.matches(&path.to_string_lossy())
            || is_folder && marks.any(|mark| root.join(path).join(mark).exists())
    }
}

/// Among packages only a name such as `.cache` or `__pycache__` is a cache, since `target` may be a package.
pub(super) fn is_cache_among_packages(caches: &Globs, path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    name.starts_with(['.', '_']) && caches.matches(&name)
}
