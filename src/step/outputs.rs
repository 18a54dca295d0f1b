//! Keeps what a step wrote with its result, and puts it back.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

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

/// The outputs that a step is known to have left in this working tree. Nothing else is ever replaced.
struct Produced {
    file: PathBuf,
    digests: HashSet<[u8; 32]>,
}

fn digest(path: &str, content: &[u8]) -> [u8; 32] {
    *blake3::Hasher::new().update(path.as_bytes()).update(&[0]).update(content).finalize().as_bytes()
}

impl Produced {
    fn load(step: &Keyed) -> Self {
        let file =
            step.plan.repo.root.join(store::OUT).join("outputs").join(store::file_name(&step.unit().id));
        let digests = fs::read(&file).unwrap_or_default().as_chunks().0.iter().copied().collect();
        Self { file, digests }
    }

    fn has(&self, path: &str, content: &[u8]) -> bool {
        self.digests.contains(&digest(path, content))
    }

    /// A list that is lost only makes the step run again.
    fn replace(&self, step: &Keyed, digests: &[[u8; 32]]) {
        if !digests.iter().all(|digest| self.digests.contains(digest))
            && store::prepare(&step.plan.repo.root).is_ok()
        {
            store::write_atomically(&self.file, |file| file.write_all(digests.as_flattened())).ok();
        }
    }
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
    let (produced, mut digests) = (Produced::load(step), Vec::new());
    for file in files {
        let facts = file.symlink_metadata().ok().filter(|facts| facts.is_file()).ok_or(Unkept::Outputs)?;
        bytes += facts.len();
        let path = file.strip_prefix(root).ok().and_then(Path::to_str).filter(|_| bytes <= LARGEST_ENTRY);
        let path = crate::repo::paths::join("", path.ok_or(Unkept::Outputs)?);
        let content = fs::read(&file).map_err(|_| Unkept::Outputs)?;
        // A folder that is named as an output may also hold a file of the user's, which the step left alone.
        if os::changed_at(&facts) >= step.plan.repo.opened_at || produced.has(&path, &content) {
            digests.push(digest(&path, &content));
        }
        outputs.push(Output { path, is_executable: os::is_executable(&facts) });
        contents.push(content);
    }
    produced.replace(step, &digests);
    Ok((outputs, contents))
}

/// Puts back each output that is not as it was. `None` if that would replace anything but an earlier output of the step.
pub fn restore(
    step: &Keyed,
    outputs: &[Output],
    contents: &[Vec<u8>],
    before_writing: impl Fn(),
) -> Option<()> {
    if outputs.is_empty() {
        return Some(());
    }
    let root = step.known.states().root().to_owned();
    let named = Globs::new(&step.named_outputs().ok()?).ok()?;
    let (produced, mut digests) = (Produced::load(step), Vec::new());
    let mut due = Vec::new();
    for (output, content) in outputs.iter().zip(contents) {
        let (name, path) = (output.path.as_str(), root.join(&output.path));
        if name.starts_with('/') || name.split('/').any(|part| part == ".." || part == ".git") {
            return None;
        }
        digests.push(digest(name, content));
        if let Ok(facts) = path.symlink_metadata() {
            let held = facts.is_file().then(|| fs::read(&path).ok()).flatten()?;
            if held == *content && os::is_executable(&facts) == output.is_executable {
                continue;
            }
            if held != *content && !produced.has(name, &held) {
                return None;
            }
        }
        if !named.matches(name) && has_link(&path) {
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
    produced.replace(step, &digests);
    step.known.forget(false);
    written.ok()
}

fn has_link(path: &Path) -> bool {
    path.ancestors().any(Path::is_symlink)
}
