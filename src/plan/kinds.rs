//! Kinds of file, which `files` and `widen` name as `@NAME`.

use std::cell::OnceCell;

use crate::pipeline::{Many, Pipeline};
use crate::repo::{Repo, paths};
use crate::shell;

pub struct Kinds<'a> {
    pipeline: &'a Pipeline,
    repo: &'a Repo,
    /// The files with no ending that start with `#!`, each with its interpreter.
    scripts: OnceCell<Vec<(&'a str, String)>>,
}

fn interpreter(repo: &Repo, file: &str) -> Option<String> {
    let program = shell::interpreter_of(&repo.root.join(file))?;
    Some(paths::name(&program).trim_end_matches(|c: char| c.is_ascii_digit() || c == '.').to_owned())
}

impl<'a> Kinds<'a> {
    pub fn new(pipeline: &'a Pipeline, repo: &'a Repo) -> Self {
        Self { pipeline, repo, scripts: OnceCell::new() }
    }

    pub fn are_named_in(globs: &[String]) -> bool {
        globs.iter().any(|glob| glob.trim_start_matches('!').starts_with('@'))
    }

    fn scripts(&self) -> &[(&'a str, String)] {
        self.scripts.get_or_init(|| {
            let plain =
                self.repo.files().unwrap_or_default().iter().filter(|file| !paths::name(file).contains('.'));
            plain.filter_map(|file| Some((file.as_str(), interpreter(self.repo, file)?))).collect()
        })
    }

    /// The globs with each kind's own in its place, for a step of the project in `folder`.
    pub fn resolved(&self, globs: &[String], folder: &str) -> Many<String> {
        let mut resolved = Vec::new();
        for glob in globs {
            let (sign, name) = glob.strip_prefix('!').map_or(("", glob.as_str()), |name| ("!", name));
            let Some(kind) = name.strip_prefix('@').and_then(|name| self.pipeline.kinds.get(name)) else {
                resolved.push(glob.clone());
                continue;
            };
            resolved.extend(kind.files.iter().map(|glob| format!("{sign}{glob}")));
            let scripts = if kind.started_by.is_empty() { &[] } else { self.scripts() };
            let own = scripts.iter().filter(|(_, program)| kind.started_by.contains(program));
            resolved.extend(
                own.filter_map(|(file, _)| paths::within(folder, file))
                    .map(|file| format!("{sign}{}", exactly(file))),
            );
        }
        Many(resolved)
    }
}

/// A glob for one file, which is no template either.
pub fn exactly(file: &str) -> String {
    format!("/{}", globset::escape(file))
}
