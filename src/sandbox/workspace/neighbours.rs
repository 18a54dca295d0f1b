//! The folders beside the repository that it names, as a manifest does with `../library`.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs;
use std::path::Path;

use super::mirror::{Content, Wanted};
use super::relocation::destination;
use crate::repo::globs::Globs;
use crate::text;

struct Search<'a> {
    working_tree: &'a Path,
    names: BTreeSet<OsString>,
    unread: Vec<OsString>,
}

/// `tree` is the workspace's copy of the sources. A neighbour's own neighbours count too.
pub fn named(working_tree: &Path, tree: &Path, sources: &Wanted, manifests: &Globs) -> BTreeSet<OsString> {
    let mut search = Search { working_tree, names: BTreeSet::new(), unread: Vec::new() };
    for (path, item) in &sources.0 {
        match &item.content {
            Content::Link(target) => search.add(&working_tree.join(path), target),
            Content::File(..) if manifests.matches(&path.to_string_lossy()) => {
                search.read(&tree.join(path), &working_tree.join(path));
                // A command in a pipeline runs at the root, wherever its file lies.
                if path.starts_with(".gate") {
                    search.read(&tree.join(path), &working_tree.join(".gate"));
                }
            }
            _ => {}
        }
    }
    while let Some(name) = search.unread.pop() {
        for entry in fs::read_dir(working_tree.with_file_name(name)).into_iter().flatten().flatten() {
            if manifests.matches(&entry.file_name().to_string_lossy()) {
                search.read(&entry.path(), &entry.path());
            }
        }
    }
    search.names
}

impl Search<'_> {
    /// The file's relative paths start from the folder that holds `place`.
    fn read(&mut self, file: &Path, place: &Path) {
        let content = text::read(file, text::MIB).unwrap_or_default();
        if !content.contains("../") {
            return;
        }
        for found in text::re!(r"(?:\.\./)+[\w@+-][\w@+.-]*").find_iter(&content) {
            self.add(place, Path::new(found.as_str()));
        }
    }

    fn add(&mut self, place: &Path, written: &Path) {
        let target = destination(place, written);
        let Some(beside) = self.working_tree.parent().and_then(|parent| target.strip_prefix(parent).ok())
        else {
            return;
        };
        let Some(name) = beside.iter().next() else { return };
        let folder = self.working_tree.with_file_name(name);
        if written.is_relative()
            && folder != self.working_tree
            && folder.is_dir()
            && self.names.insert(name.into())
        {
            self.unread.push(name.into());
        }
    }
}
