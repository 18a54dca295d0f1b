//! All that a result depends on. The same list gives the key, and the reason for a miss.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::text;

/// A digest for each thing, by the words for it.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Key(BTreeMap<String, String>);

impl Key {
    pub fn add(&mut self, what: impl Into<String>, content: impl AsRef<[u8]>) {
        self.0.insert(what.into(), blake3::hash(content.as_ref()).to_hex()[..32].to_owned());
    }

    pub fn without(mut self, what: &str) -> Self {
        self.0.remove(what);
        self
    }

    pub fn name(&self) -> String {
        let mut hasher = blake3::Hasher::new();
        self.0.iter().for_each(|(what, digest)| {
            _ = hasher.update(what.as_bytes()).update(&[0]).update(digest.as_bytes())
        });
        hasher.finalize().to_hex().to_string()
    }

    pub fn changes_since(&self, earlier: &Self) -> Option<String> {
        let changed: indexmap::IndexSet<&String> = self
            .0
            .keys()
            .chain(earlier.0.keys())
            .filter(|what| self.0.get(*what) != earlier.0.get(*what))
            .collect();
        (!changed.is_empty()).then(|| format!("changed: {}", text::some_of(&Vec::from_iter(changed))))
    }
}
