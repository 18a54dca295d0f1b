//! Named digests, which give one name together and can say which of them differ.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// A digest for each thing, by the words for it.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Key(BTreeMap<String, String>);

impl Key {
    pub fn add(&mut self, what: impl Into<String>, content: impl AsRef<[u8]>) {
        self.0.insert(what.into(), blake3::hash(content.as_ref()).to_hex()[..32].to_owned());
    }

    pub fn name(&self) -> String {
        let mut hasher = blake3::Hasher::new();
        self.0.iter().for_each(|(what, digest)| {
            _ = hasher.update(what.as_bytes()).update(&[0]).update(digest.as_bytes())
        });
        hasher.finalize().to_hex().to_string()
    }

    pub fn changes_since(&self, earlier: &Self) -> Vec<String> {
        let changed: indexmap::IndexSet<&String> = self
            .0
            .keys()
            .chain(earlier.0.keys())
            .filter(|what| self.0.get(*what) != earlier.0.get(*what))
            .collect();
        changed.into_iter().cloned().collect()
    }
}
