//! Keeps what a step wrote with its result, and puts it back.

use std::fs;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::inputs::{Keyed, Unkeyed, on_disk};
use super::seen::Unkept;
use crate::cache::LARGEST_ENTRY;
use crate::os;
use crate::record::store;
use crate::repo::globs::Globs;

#[derive(Serialize, Deserialize)]
pub struct Output {
    /// From the root.
    path: String,
    is_executable: bool,
}

/// The files that the step names as its outputs and those that it was `seen` to make, with their content.
pub fn collect(step: &Keyed, seen: &[String]) -> Result<(Vec<Output>, Vec<Vec<u8>>), Unkept> {
    let root = &step.plan.repo.root;
    let mut files: Vec<_> = seen.iter().map(|file| root.join(file)).collect();
    for written in step.listed(|table| &table.outputs).map_err(Unkeyed::from)? {
        let named = on_disk(&step.launch.dir, &written);
        if named.is_empty() {
            return Err(Unkept::Outputs);
        }
        files.extend(named);
    }
    let (mut outputs, mut contents, mut bytes) = (Vec::new(), Vec::new(), 0);
    for file in files {
        let facts = file.symlink_metadata().ok().filter(|facts| facts.is_file()).ok_or(Unkept::Outputs)?;
        bytes += facts.len();
        let path = file.strip_prefix(root).ok().and_then(Path::to_str).filter(|_| bytes <= LARGEST_ENTRY);
        let path = crate::repo::paths::join("", path.ok_or(Unkept::Outputs)?);
        outputs.push(Output { path, is_executable: os::is_executable(&facts) });
        contents.push(fs::read(&file).map_err(|_| Unkept::Outputs)?);
    }
    Ok((outputs, contents))
}

/// Puts back each output that is not as it was. `None` if that would overwrite what may be the user's.
pub fn restore(
    step: &Keyed,
    outputs: &[Output],
    contents: &[Vec<u8>],
    before_writing: impl Fn(),
) -> Option<()> {
    if outputs.is_empty() {
        return Some(());
    }
    let (repo, root) = (&step.plan.repo, step.known.states().root().to_owned());
    let named = Globs::new(&step.named_outputs().ok()?).ok()?;
    let leftovers = Globs::new(&step.plan.pipeline.paths.leftovers).ok()?;
    let mut due = Vec::new();
    for (output, content) in outputs.iter().zip(contents) {
        let (name, path) = (output.path.as_str(), root.join(&output.path));
        if name.starts_with('/') || name.split('/').any(|part| part == ".." || part == ".git") {
            return None;
        }
        let facts = path.symlink_metadata().ok();
        let is_intact = |facts: &fs::Metadata| {
            facts.is_file()
                && os::is_executable(facts) == output.is_executable
                && fs::read(&path).is_ok_and(|held| held == *content)
        };
        if facts.as_ref().is_some_and(is_intact) {
            continue;
        }
        let is_free = facts.is_none() || leftovers.matches(name) && !repo.tracks(name);
        if !named.matches(name) && (!is_free || has_link(&path)) {
            return None;
        }
        due.push((path, output, content));
    }
    if due.is_empty() {
        return Some(());
    }
    before_writing();
    let written = due.iter().try_for_each(|(path, output, content)| {
        store::write_atomically(path, |file| file.write_all(content))?;
        os::set_executable(path, output.is_executable)
    });
    step.known.forget(false);
    written.ok()
}

fn has_link(path: &Path) -> bool {
    path.ancestors().any(Path::is_symlink)
}
