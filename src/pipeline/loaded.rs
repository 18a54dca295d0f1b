//! A pipeline with the files that it came from.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use indexmap::{IndexMap, IndexSet};

use super::exceptions::Granted;
use super::lookup::Origin;
use super::tree::{Sources, Table};
use super::{Diagnostic, Pipeline, step_name, tree};
use crate::record::PackVersion;

pub const MOST_STEPS: usize = 20_000;

/// A valid pipeline, with the files that it came from.
#[derive(Debug)]
pub struct Loaded {
    pub name: String,
    pub pipeline: Arc<Pipeline>,
    /// The merged files as data, for the record.
    pub definition: serde_json::Value,
    pub import: Import,
    /// Its name and digest. The plan adds the rest.
    pub policy: crate::record::Policy,
    pub locks: Locks,
    /// What a file does against a lock, where that does not keep the run from starting.
    pub broken_lock: Option<String>,
    pub exceptions: Granted,
    /// Those that it reads.
    pub packs: Vec<PackVersion>,
    /// A line for each value of the repository's that a policy has replaced.
    pub overridden: Vec<String>,
    /// The folder that holds the `.gate/` that was read.
    pub root: PathBuf,
    /// Keeps that folder, where it is a copy of another commit.
    pub copy: Option<Arc<tempfile::TempDir>>,
    /// The file that was named.
    pub(super) top: Origin,
    pub(super) tree: Table,
    pub(super) sources: Sources,
    /// The files that were merged, in that order, each as it was merged.
    pub(super) written: Vec<(Origin, Arc<Table>)>,
}

/// Which of a pipeline's jobs and hooks came from the repository's CI and hook files.
#[derive(Debug, Default)]
pub struct Import {
    pub source: ImportSource,
    pub jobs: IndexSet<String>,
    pub hooks: IndexSet<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ImportSource {
    /// The pipeline imports nothing, or there is nothing to import.
    #[default]
    Nothing,
    /// It was loaded with no importer, so the team's files may name jobs that are not there.
    NotAsked,
    Automatic,
    /// `.gate/ci.toml`.
    Saved,
}

/// The report format that a file's name stands for, as in `summary.md` or `summary.md.j2`.
pub fn format_by_ending(path: &str) -> Option<&'static str> {
    let endings = [
        ("md", "markdown"),
        ("html", "html"),
        ("xml", "html"),
        ("json", "json"),
        ("yaml", "yaml"),
        ("yml", "yaml"),
    ];
    let named = |part: &str| {
        endings.iter().find(|(ending, _)| part.eq_ignore_ascii_case(ending)).map(|(_, format)| *format)
    };
    crate::repo::paths::name(path).split('.').skip(1).filter_map(named).last()
}

impl Loaded {
    /// A mistake in the value at a path of keys.
    pub fn fault<T: AsRef<str>>(&self, path: &[T], message: impl Into<String>) -> Diagnostic {
        let place = tree::locate(&self.tree, path)
            .map(|(key, value)| if self.sources.slice(&value).starts_with('[') { key } else { value });
        place.into_iter().fold(Diagnostic::new(message), |fault, span| fault.at(&self.sources, span))
    }

    pub fn is_built_in<T: AsRef<str>>(&self, path: &[T]) -> bool {
        matches!(self.origin_at(path), Some(Origin::BuiltIn(_)))
    }

    /// Whether a person wrote the value, in a file of the repository or of a pack.
    pub fn is_written_by_hand<T: AsRef<str>>(&self, path: &[T]) -> bool {
        // The import is the first file that was merged.
        let imported = self.written.first().filter(|_| self.import.source == ImportSource::Saved);
        match self.origin_at(path) {
            None | Some(Origin::BuiltIn(_) | Origin::Imported) => false,
            Some(origin) => imported.is_none_or(|(file, _)| file != origin),
        }
    }

    pub(super) fn origin_at<T: AsRef<str>>(&self, path: &[T]) -> Option<&Origin> {
        tree::locate(&self.tree, path).map(|(_, value)| &self.sources.at(value.start).origin)
    }

    /// The text of the value at a path, as its file has it.
    pub(super) fn as_written(&self, path: &[&str]) -> &str {
        tree::locate(&self.tree, path).map_or("", |(_, value)| self.sources.slice(&value))
    }

    /// Where the value at a path was set, as `FILE:LINE`.
    pub fn place_of<T: AsRef<str>>(&self, path: &[T]) -> Option<String> {
        let (_, value) = tree::locate(&self.tree, path)?;
        let file = self.sources.at(value.start);
        let before = file.text.get(..value.start - file.start)?;
        Some(format!("{}:{}", file.label, 1 + before.matches('\n').count()))
    }

    /// Whether the value stands in one of the shipped pipelines, and not in a preset that they build on.
    pub fn is_shipped_policy<T: AsRef<str>>(&self, path: &[T]) -> bool {
        self.origin_at(path).is_some_and(Origin::is_shipped_pipeline)
    }

    /// A mistake in part of the string at a path of keys.
    pub(super) fn fault_within(
        &self,
        path: &[String],
        string: &str,
        part: Range<usize>,
        message: String,
    ) -> Diagnostic {
        // Where the file writes the string with escapes, offsets differ, and the whole is marked.
        let exact = tree::locate(&self.tree, path)
            .and_then(|(_, value)| Some(value.start + self.sources.slice(&value).find(string)?));
        match exact {
            Some(start) => Diagnostic::new(message)
                .at(&self.sources, start + part.start.min(string.len())..start + part.end.min(string.len())),
            None => self.fault(path, message),
        }
    }

    /// The folder of each file that is on disk, by the file's label.
    pub fn folders(&self) -> impl Iterator<Item = (String, String)> {
        self.sources.0.iter().filter_map(|file| {
            Some((file.label.clone(), file.origin.path()?.parent()?.to_string_lossy().into_owned()))
        })
    }

    /// The steps that a file which is not built in says something about.
    pub fn touched_steps(&self) -> std::collections::HashSet<String> {
        let own = self.written.iter().filter(|(origin, _)| !matches!(origin, Origin::BuiltIn(_)));
        let steps = own
            .filter_map(|(_, file)| file.get("steps")?.get_ref().as_table())
            .flat_map(|steps| steps.keys());
        steps.map(|id| step_name(id.get_ref()).to_owned()).collect()
    }

    pub fn files(&self) -> impl Iterator<Item = &str> {
        let files = self.sources.0.iter().filter(|file| file.origin != Origin::Imported);
        files.map(|file| file.label.as_str())
    }

    /// Every value with its path and its `file:line`, in the order of the merged file.
    pub fn origins(&self) -> Vec<(Vec<&str>, String)> {
        fn walk<'a>(table: &'a Table, path: &[&'a str], leaves: &mut Vec<(Vec<&'a str>, usize)>) {
            for (key, node) in table {
                let path = [path, &[key.get_ref().as_ref()]].concat();
                match node.get_ref().as_table().filter(|inner| !inner.is_empty()) {
                    Some(inner) => walk(inner, &path, leaves),
                    None => leaves.push((path, node.span().start)),
                }
            }
        }
        let mut leaves = Vec::new();
        walk(&self.tree, &[], &mut leaves);
        leaves.retain(|(path, _)| match path[..] {
            ["steps", _, "tool", "examples", ..] => false,
            ["steps", name, ..] => self.pipeline.steps.contains_key(name),
            ["stages", name, ..] => self.pipeline.live_stages().any(|(live, _)| live == name),
            ["rules", name, ..] => self.pipeline.rules.contains_key(name),
            _ => true,
        });
        let ends: Vec<usize> = self
            .sources
            .0
            .iter()
            .flat_map(|file| file.text.match_indices('\n').map(|(at, _)| file.start + at))
            .collect();
        let line = |offset: usize| ends.partition_point(|end| *end < offset);
        let origin = |offset: usize| {
            let file = self.sources.at(offset);
            format!("{}:{}", file.label, 1 + line(offset) - line(file.start))
        };
        leaves.into_iter().map(|(path, offset)| (path, origin(offset))).collect()
    }
}

/// What flags must respect, each by its name.
#[derive(Debug, Default)]
pub struct Locks {
    pub inputs: IndexMap<String, Lock>,
    pub steps: IndexMap<String, Lock>,
    /// Those that are locked, and those that a locked rule judges.
    pub stages: IndexMap<String, Lock>,
    /// Stages that another file may have emptied. They are unverified if no step of theirs runs.
    pub required: IndexSet<String>,
    /// Every entry as it was written.
    pub all: Vec<Lock>,
}

/// An entry of `locked`, and the file that holds it.
#[derive(Clone, Debug)]
pub struct Lock {
    pub entry: String,
    pub file: String,
}

impl Lock {
    pub fn refusal(&self, what: &str) -> String {
        format!("{what}: {} has locked `{}`", self.file, self.entry)
    }
}
