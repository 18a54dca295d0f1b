//! Where a file's imports point. Every question about the impact of a change starts here.

use std::path::Path;

use super::{Aliases, Patterns};
use crate::repo::paths;

pub enum Import {
    /// A relative import, as a path from the root.
    Path(String),
    /// A module or a package, with the paths for which that name is an alias.
    Module { name: String, aliased: Vec<String> },
}

pub fn imports(file: &str, source: &str, patterns: &Patterns, aliases: &Aliases) -> Vec<Import> {
    let mut imports = Vec::new();
    for name in patterns.imported(source) {
        if name.starts_with('.') {
            imports.push(Import::Path(paths::join(paths::parent(file), &name)));
        } else {
            imports.push(Import::Module { aliased: aliases.targets(file, &name), name });
        }
    }
    imports
}

/// For a symbolic link, the path that it points to, from the root.
pub fn link_target(root: &Path, file: &str) -> Option<String> {
    let target = std::fs::read_link(root.join(file)).ok()?;
    Some(match target.strip_prefix(root) {
        Ok(inner) => paths::join("", &inner.to_string_lossy()),
        Err(_) => paths::join(paths::parent(file), &target.to_string_lossy()),
    })
}
