//! Names what sandboxed commands read by the user's own files, so that a later run can check it with no workspace.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use indexmap::IndexSet;

use crate::cache::{Input, Scratch};
use crate::observe::{Found, Touched};
use crate::plan::{Group, Plan};
use crate::repo::globs::Globs;
use crate::repo::paths;
use crate::sandbox::Workspace;

/// What in `.git` tells a command about the history or the whole tree.
const HISTORY: [&str; 5] = ["HEAD", "index", "refs", "packed-refs", "objects"];

#[derive(Clone, Default)]
pub struct Reads {
    pub inputs: IndexSet<Input>,
    /// It read git's history, or more than gate saw.
    pub is_partial: bool,
    /// A file outside the workspace changed while it ran.
    pub has_changed_meanwhile: bool,
    /// Some of its tests were reused.
    pub is_selective: bool,
}

/// Whether a command depends on the content of a file that it examined and did not open.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Looks {
    Count,
    /// But for one look by which it finds the folders.
    CountUnlessWalking,
    /// An installer looks at many files only to learn which are there.
    Ignored,
}

impl Reads {
    pub fn absorb(&mut self, other: &Self) {
        self.inputs.extend(other.inputs.iter().cloned());
        self.is_partial |= other.is_partial;
        self.has_changed_meanwhile |= other.has_changed_meanwhile;
        self.is_selective |= other.is_selective;
    }
}

pub struct Namer<'a> {
    plan: &'a Plan,
    group: &'a Group,
    root: PathBuf,
    folder: PathBuf,
    workspace: &'a Workspace,
    looks: Looks,
}

pub fn scratch(plan: &Plan) -> Scratch {
    let reports = [&plan.pipeline.paths.reports[..], &plan.request.written].concat();
    Scratch { reports, caches: plan.pipeline.cache.scratch.to_vec() }
}

impl<'a> Namer<'a> {
    pub fn new(plan: &'a Plan, group: &'a Group, workspace: &'a Workspace, looks: Looks) -> Self {
        let real = |path: &Path| path.canonicalize().unwrap_or_else(|_| path.to_owned());
        Self { plan, group, root: real(workspace.root()), folder: real(workspace.folder()), workspace, looks }
    }

    /// A touched path from the workspace's root, if it lies below that.
    pub fn inner<'t>(&self, touched: &'t Touched) -> Option<&'t str> {
        Path::new(&touched.path).strip_prefix(&self.root).ok()?.to_str()
    }

    /// The same from the folder that holds the tree, the home folder and what is kept.
    pub fn in_folder<'t>(&self, touched: &'t Touched) -> Option<&'t Path> {
        Path::new(&touched.path).strip_prefix(&self.folder).ok()
    }

    pub fn is_package(&self, path: &str) -> bool {
        path.split('/').any(|part| self.plan.pipeline.checkout.packages.iter().any(|name| name == part))
    }

    /// `None` where the repository's files or the pipeline's globs cannot be read.
    pub fn name(&self, touched: &[Touched]) -> Option<Reads> {
        let (repo, mut reads) = (&self.plan.repo, Reads::default());
        let (files, copied) = (repo.files().ok()?, Globs::new(&self.plan.pipeline.sandbox.copy).ok()?);
        let scratch = scratch(self.plan);
        let scratch = scratch.compile(repo).ok()?;
        let cache = crate::os::cache_folder().ok()?;
        let environments = self.workspace.virtual_environments();
        let mut used_environments = HashSet::new();
        for one in touched.iter().filter(|one| !one.is_in_own) {
            let path = Path::new(&one.path);
            match self.inner(one) {
                Some(inner) if scratch.matches(inner) => {}
                Some(inner) if inner.split('/').any(|part| part == ".git") => {
                    let is_history = inner.split('/').any(|part| HISTORY.contains(&part));
                    reads.is_partial |= is_history && one.uses.has_read;
                }
                Some(inner) => {
                    self.add_source(files, inner, one, &mut reads);
                    if !self.group.installs_packages && self.is_package(inner) || copied.matches(inner) {
                        add_as_it_is(inner, one, &mut reads);
                    }
                }
                None if path.starts_with(&self.folder) => {
                    let holder = environments.iter().find(|(_, copy)| path.starts_with(copy));
                    used_environments.extend(holder.map(|(project, _)| project));
                }
                None if path.starts_with(&cache) && !path.starts_with(cache.join("tools")) => {}
                None if scratch.matches(&one.path) || one.uses.has_written => {}
                None if self.folder.starts_with(path) => {}
                None => match Found::at(path) {
                    now if now == one.before => add_as_it_is(&one.path, one, &mut reads),
                    _ => reads.has_changed_meanwhile = true,
                },
            }
        }
        for project in used_environments {
            let names = self.plan.pipeline.checkout.packages.iter().map(|name| paths::join(project, name));
            reads.inputs.extend(
                names.filter(|name| repo.root.join(name).join("pyvenv.cfg").exists()).map(Input::Installed),
            );
        }
        Some(reads)
    }

    fn add_source(&self, files: &[String], inner: &str, one: &Touched, reads: &mut Reads) {
        let is_file = paths::has(files, inner);
        let counts_look =
            self.looks == Looks::Count || self.looks == Looks::CountUnlessWalking && !one.was_only_walked();
        // What is left of a file after `chmod` or `>>` depends on what it held.
        let uses_content = one.uses.has_read || one.left.is_some();
        if is_file && (uses_content || counts_look || matches!(one.before, Found::Link(_))) {
            reads.inputs.insert(Input::Source(inner.to_owned()));
            return;
        }
        // Of a path below a folder that the tree lacks, that folder says all.
        let parent = paths::parent(inner);
        if parent.is_empty() || !paths::below(files, parent).is_empty() {
            reads.inputs.insert(Input::SourceKind(inner.to_owned()));
            if one.listing.is_some() {
                reads.inputs.insert(Input::SourceListing(inner.to_owned()));
            }
        }
    }
}

fn add_as_it_is(name: &str, one: &Touched, reads: &mut Reads) {
    reads.inputs.insert(Input::Path(name.to_owned()));
    if one.listing.is_some() && Path::new(name) != std::env::temp_dir() {
        reads.inputs.insert(Input::Listing(name.to_owned(), Vec::new()));
    }
}

/// Whether the user has changed one of these inputs since a moment, so that the workspace may hold other content.
pub fn has_changed_since<'i>(
    plan: &Plan,
    inputs: impl Iterator<Item = &'i Input>,
    moment: jiff::Timestamp,
) -> bool {
    let is_newer = |name: &String| match Found::at(&plan.repo.root.join(name)) {
        Found::File([.., second, nanosecond]) => {
            i128::from(second) * 1_000_000_000 + i128::from(nanosecond) >= moment.as_nanosecond()
        }
        _ => false,
    };
    for input in inputs {
        let is_changed = match input {
            Input::Source(name) | Input::Path(name) => is_newer(name),
            Input::Tree(_) => plan.repo.files().unwrap_or_default().iter().any(is_newer),
            _ => false,
        };
        if is_changed {
            return true;
        }
    }
    false
}
