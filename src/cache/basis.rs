//! All that one result rests on, as it stood. The same list gives the result's name and the reason for a miss.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::input::Input;
use super::key::Key;
use super::scratch::Scratch;
use super::states::{StateError, States};
use crate::repo::{Digest, Repo};
use crate::text;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Basis {
    /// What is no file: the command, its variables, what probes print.
    pub key: Key,
    pub scratch: Scratch,
    pub inputs: Vec<Input>,
    /// One for each input.
    #[serde(skip)]
    states: Vec<Digest>,
    /// For a basis that has the whole tree: its files, for saying which has changed.
    pub tree: Key,
}

impl Basis {
    pub fn new(key: Key, scratch: Scratch) -> Self {
        Self { key, scratch, ..Self::default() }
    }

    /// Adds inputs as they are now.
    pub fn with(mut self, inputs: Vec<Input>, repo: &Repo, states: &States) -> Result<Self, StateError> {
        if inputs.is_empty() {
            return Ok(self);
        }
        let scratch = self.scratch.compile(repo)?;
        for input in &inputs {
            self.states.push(states.of(input, &scratch)?);
        }
        self.inputs.extend(inputs);
        Ok(self)
    }

    pub fn name(&self) -> String {
        let mut hasher = blake3::Hasher::new();
        hasher
            .update(self.key.name().as_bytes())
            .update(&serde_json::to_vec(&self.inputs).unwrap_or_default());
        hasher.update(self.states.as_flattened()).finalize().to_hex().to_string()
    }

    /// The inputs that matter and are no longer as they were.
    pub fn changed<'a>(
        &'a self,
        repo: &Repo,
        states: &States,
        matters: impl Fn(&Input) -> bool,
    ) -> Result<Vec<&'a Input>, StateError> {
        let scratch = self.scratch.compile(repo)?;
        let mut changed = Vec::new();
        for (input, was) in self.inputs.iter().zip(&self.states).filter(|(input, _)| matters(input)) {
            if states.of(input, &scratch)? != *was {
                changed.push(input);
            }
        }
        Ok(changed)
    }

    /// The name under which the basis of a step's last pass is kept, on this machine alone.
    pub fn last_of(root: &Path, step: &str, is_whole: bool) -> String {
        format!("last-{}", text::digest([&*root.to_string_lossy(), step, &is_whole.to_string()]))
    }

    /// The first part is its name.
    pub fn to_parts(&self) -> Vec<Vec<u8>> {
        let rest = serde_json::to_vec(self).unwrap_or_default();
        vec![self.name().into_bytes(), rest, self.states.concat()]
    }

    pub fn from_parts(parts: &[Vec<u8>]) -> Option<Self> {
        let [_, rest, states] = parts else { return None };
        Some(Self { states: states.as_chunks().0.to_vec(), ..serde_json::from_slice(rest).ok()? })
    }
}
