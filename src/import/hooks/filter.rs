//! Which files a hook is given.

use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::Arc;

use fancy_regex::Regex;

use crate::import::facts::{FACTS, FileType};
use crate::pipeline::Hook;
use crate::repo::globs::{GlobError, Globs};
use crate::repo::{Repo, paths};
use crate::shell;

#[derive(Debug, thiserror::Error)]
pub enum FilterError {
    #[error(transparent)]
    Glob(#[from] GlobError),
    #[error("`{0}` is not a valid regular expression: {1}")]
    Regex(String, Box<fancy_regex::Error>),
}

/// A hook's `files`, `include`, `exclude` and `types` keys, compiled.
#[derive(Debug)]
pub struct HookFilter {
    hook: Hook,
    globs: Arc<Globs>,
    include: Vec<Regex>,
    exclude: Vec<Regex>,
}

pub fn compile(pattern: &str) -> Result<Regex, FilterError> {
    Regex::new(pattern).map_err(|error| FilterError::Regex(pattern.to_owned(), Box::new(error)))
}

impl HookFilter {
    pub fn new(hook: &Hook) -> Result<Self, FilterError> {
        Ok(Self {
            hook: hook.clone(),
            globs: Globs::new(&hook.files)?,
            include: hook.include.iter().map(|pattern| compile(pattern)).collect::<Result<_, _>>()?,
            exclude: hook.exclude.iter().map(|pattern| compile(pattern)).collect::<Result<_, _>>()?,
        })
    }

    /// Whether the hook is given this file, named from the root. A file that is gone is given to none.
    pub fn takes(&self, repo: &Repo, path: &str) -> bool {
        // A pattern that gives up on a path must not hide that path from the hook.
        let is_chosen = (self.hook.files.is_empty() || self.globs.matches(path))
            && self.include.iter().all(|pattern| pattern.is_match(path).unwrap_or(true))
            && !self.exclude.iter().any(|pattern| pattern.is_match(path).unwrap_or(false));
        if !is_chosen {
            return false;
        }
        let tags = self.tags(&repo.root.join(path), paths::name(path));
        let has = |tag: &String| tags.contains(&tag.as_str());
        let is_of_type =
            if self.hook.types.is_empty() { tags.contains(&"file") } else { self.hook.types.iter().all(has) };
        is_of_type
            && (self.hook.types_or.is_empty() || self.hook.types_or.iter().any(has))
            && !self.hook.exclude_types.iter().any(has)
    }

    /// As pre-commit finds them: by the name, else by the interpreter, and `text` or `binary` by the content.
    fn tags(&self, path: &Path, name: &str) -> Vec<&str> {
        let Ok(facts) = path.symlink_metadata() else { return Vec::new() };
        if !facts.is_file() {
            return vec![if facts.is_symlink() { "symlink" } else { "directory" }];
        }
        let is_executable = facts.permissions().mode() & 0o111 != 0;
        let mut tags = vec!["file", if is_executable { "executable" } else { "non-executable" }];
        if self.hook.types.is_empty() && self.hook.types_or.is_empty() && self.hook.exclude_types.is_empty() {
            return tags;
        }
        let mut start = Vec::new();
        _ = std::fs::File::open(path).and_then(|file| file.take(1024).read_to_end(&mut start));
        let mut own = self.tags_of_name(name);
        if own.is_empty() && is_executable {
            own = self.tags_of_interpreter(&String::from_utf8_lossy(&start));
        }
        if !own.contains(&"binary") && !own.contains(&"text") {
            let is_binary = start.iter().any(|byte| matches!(byte, 0..=6 | 14..=26 | 28..=31 | 127));
            tags.push(if is_binary { "binary" } else { "text" });
        }
        tags.extend(own);
        tags
    }

    fn tags_of_name(&self, name: &str) -> Vec<&str> {
        // `Dockerfile.dev` is a `Dockerfile`.
        let mut by_part =
            std::iter::once(name).chain(name.split('.')).map(|part| self.tags_with(part, |kind| &kind.names));
        let mut tags = by_part.find(|tags| !tags.is_empty()).unwrap_or_default();
        if let Some((_, ending)) = name.trim_start_matches('.').rsplit_once('.') {
            let ending = ending.to_lowercase();
            tags.extend(self.tags_with(&ending, |kind| &kind.endings));
            let asked =
                self.hook.types.iter().chain(self.hook.types_or.iter()).chain(self.hook.exclude_types.iter());
            tags.extend(
                asked
                    .map(String::as_str)
                    .filter(|tag| *tag == ending && !FACTS.file_types.contains_key(*tag)),
            );
        }
        tags
    }

    fn tags_of_interpreter(&self, start: &str) -> Vec<&str> {
        // `python3.12` is a `python3`.
        let program = shell::interpreter(start).and_then(|program| paths::name(program).split('.').next());
        program.map(|program| self.tags_with(program, |kind| &kind.interpreters)).unwrap_or_default()
    }

    fn tags_with(&self, word: &str, list: fn(&FileType) -> &String) -> Vec<&str> {
        let types = FACTS.file_types.iter();
        types
            .filter(|(_, kind)| list(kind).split_whitespace().any(|known| known == word))
            .map(|(tag, _)| tag.as_str())
            .collect()
    }
}
