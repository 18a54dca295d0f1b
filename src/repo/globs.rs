//! Lists of globs, read as in a `.gitignore`.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock, Mutex};

use globset::{Glob, GlobBuilder, GlobSet, GlobSetBuilder};

use crate::os::locked;

/// A pattern without a slash matches at any depth, `!` takes matches back, and the last match wins.
#[derive(Debug, Default)]
pub struct Globs {
    set: GlobSet,
    includes: Vec<bool>,
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum GlobError {
    #[error("`{0}` is not a valid glob: {1}")]
    Invalid(String, globset::ErrorKind),
    #[error(transparent)]
    TooLarge(#[from] globset::Error),
}

impl From<GlobError> for String {
    fn from(error: GlobError) -> Self {
        error.to_string()
    }
}

/// One glob, anchored where it is written. `*` stays within a folder.
pub fn anchored(pattern: &str) -> Result<Glob, GlobError> {
    let glob = GlobBuilder::new(pattern).literal_separator(true).empty_alternates(true).build();
    glob.map_err(|error| GlobError::Invalid(pattern.to_owned(), error.kind().clone()))
}

impl Globs {
    /// Compiles each distinct list once, because every project of a kind has the same ones.
    pub fn new(patterns: &[String]) -> Result<Arc<Self>, GlobError> {
        type Compiled = HashMap<Vec<String>, Arc<Globs>>;
        static COMPILED: LazyLock<Mutex<Compiled>> = LazyLock::new(Mutex::default);
        let mut compiled = locked(&COMPILED);
        if let Some(known) = compiled.get(patterns) {
            return Ok(known.clone());
        }
        let mut set = GlobSetBuilder::new();
        let mut includes = Vec::new();
        for pattern in patterns {
            includes.push(!pattern.starts_with('!'));
            set.add(Self::one(pattern)?);
        }
        let globs = Arc::new(Self { set: set.build()?, includes });
        compiled.insert(patterns.to_vec(), globs.clone());
        Ok(globs)
    }

    pub fn one(pattern: &str) -> Result<Glob, GlobError> {
        let pattern = pattern.strip_prefix('!').unwrap_or(pattern);
        let any_depth = if pattern.trim_end_matches('/').contains('/') { "" } else { "**/" };
        let below = if pattern.ends_with('/') { "**" } else { "" };
        let pattern = pattern.trim_start_matches("./").trim_start_matches('/');
        anchored(&format!("{any_depth}{pattern}{below}"))
    }

    pub fn matches(&self, path: &str) -> bool {
        match self.includes.iter().all(|include| *include) {
            true => !self.includes.is_empty() && self.set.is_match(path),
            // A list that starts with `!` means everything else.
            false => self.set.matches(path).last().map_or(!self.includes[0], |last| self.includes[*last]),
        }
    }
}
