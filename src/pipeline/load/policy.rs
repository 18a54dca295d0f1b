//! Names the file that has the last word in a pipeline, and digests what it consists of.

use indexmap::IndexSet;
use sha2::{Digest, Sha256};

use super::Loader;
use crate::pipeline::lookup::Origin;
use crate::pipeline::{Diagnostic, Diagnostics, Library};
use crate::record::Policy;

/// The file that `--policy` names. One that is named by a URL is fetched first.
pub(super) fn find(name: &str, library: &Library) -> Result<Origin, Diagnostic> {
    let found = library.fetch_policy(name).and_then(|name| Origin::find(&name, None, library));
    found.map_err(|(message, help)| Diagnostic::new(message).help(help))
}

/// The name and digest that a run with `--policy NAME` would record.
pub fn identify_policy(name: &str, library: &Library) -> Result<Policy, Diagnostics> {
    let origin = find(name, library)?;
    let mut loader = Loader::new(library)?;
    loader.include(origin.clone(), None)?;
    Ok(loader.policy(&origin, &[]))
}

fn name_of(origin: &Origin, library: &Library) -> String {
    let label = origin.label(&library.root);
    match origin {
        Origin::File(_) => label,
        _ => label.trim_end_matches(".toml").to_owned(),
    }
}

fn is_own(origin: &Origin) -> bool {
    matches!(origin, Origin::File(_))
}

impl Loader<'_> {
    pub(super) fn policy(&self, last: &Origin, earlier: &[Origin]) -> Policy {
        let from_packs = self.edges.iter().filter(|(child, parent)| is_own(child) && parent.pack().is_some());
        let extends: IndexSet<String> = from_packs.map(|(_, parent)| name_of(parent, self.library)).collect();
        Policy {
            name: name_of(last, self.library),
            digest: self.digest(last),
            pack: last.pack().map(str::to_owned),
            extends: extends.into_iter().collect(),
            earlier: earlier.iter().map(|file| name_of(file, self.library)).collect(),
            ..Policy::default()
        }
    }

    /// A pack's digest is the same in every repository, so it leaves out the repository's files that the pack extends.
    fn digest(&self, last: &Origin) -> String {
        let (mut files, mut next) = (vec![last], 0);
        while let Some(file) = files.get(next).copied() {
            for (_, parent) in self.edges.iter().filter(|(child, _)| child == file) {
                if !files.contains(&parent) && (is_own(last) || parent.pack().is_some()) {
                    files.push(parent);
                }
            }
            next += 1;
        }

        let (mut hasher, packs) = (Sha256::new(), self.library.packs());
        for file in files {
            let parts: [&str; 2] = match file {
                Origin::Pack { name, path, .. } => {
                    [packs.iter().find(|pack| pack.name == *name).map_or("", |pack| &pack.digest), path]
                }
                Origin::File(_) => [
                    "file",
                    self.sources
                        .0
                        .iter()
                        .find(|source| source.origin == *file)
                        .map_or("", |source| &source.text),
                ],
                Origin::BuiltIn(path) if file == last => ["gate", path],
                _ => continue,
            };
            for part in parts {
                hasher.update((part.len() as u64).to_be_bytes());
                hasher.update(part.as_bytes());
            }
        }
        let hex: String = hasher.finalize().iter().map(|byte| format!("{byte:02x}")).collect();
        format!("sha256:{hex}")
    }
}
