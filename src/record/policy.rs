//! The policy that judged a run.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// Empty in the records of gate 0.1.0.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Policy {
    /// The file that was merged last: that of `--policy`, or else the pipeline's own.
    pub name: String,
    /// `sha256:` and a digest of that file, with the files that it extends and the packs that hold them.
    pub digest: String,
    /// The pack that holds that file.
    pub pack: Option<String>,
    /// The files of packs that the repository extends. It may override what they do not lock.
    pub extends: Vec<String>,
    /// The files of earlier `--policy` flags.
    pub earlier: Vec<String>,
    /// Every input.
    pub thresholds: Vec<Threshold>,
    /// The metrics that its rules read.
    pub metrics: Vec<String>,
    pub locks: Vec<PolicyLock>,
    /// The flags that made the run easier to pass.
    pub loosened: Vec<Loosening>,
    /// True after `--warn-only`. The process then exits with 0, whatever the verdict's `exit` is.
    pub warn_only: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Threshold {
    pub name: String,
    pub value: Value,
    /// `FILE:LINE`, or `the command line`.
    pub origin: String,
    /// The file that locks it.
    pub locked_by: Option<String>,
    /// Whether a rule reads it.
    pub in_rule: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct PolicyLock {
    /// An entry of `locked`.
    pub entry: String,
    /// The file that holds it.
    pub origin: String,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Loosening {
    /// As `--coverage_floor=0`.
    pub flag: String,
    /// What it did.
    pub effect: String,
}

impl Threshold {
    pub const FROM_FLAG: &str = "the command line";
}

impl Policy {
    pub fn loosening_flags(&self) -> String {
        self.loosened.iter().map(|one| one.flag.as_str()).collect::<Vec<_>>().join(", ")
    }

    /// The sentences that every report must show beside the verdict.
    pub fn caveats(&self) -> Vec<String> {
        let mut lines = Vec::new();
        if self.warn_only {
            lines.push("This run is warn-only: gate exits with 0 whatever the verdict.".to_owned());
        }
        lines.extend(self.loosened.iter().map(|one| format!("Loosened by {}: {}.", one.flag, one.effect)));
        lines
    }

    /// As `acme:release`, or `.gate/release.toml, extends acme:release`.
    pub fn summary(&self) -> String {
        match self.pack.is_some() || self.extends.is_empty() {
            true => self.name.clone(),
            false => format!("{}, extends {}", self.name, self.extends.join(", ")),
        }
    }

    /// What stands after a verdict's name, as ` (partial, warn-only)`.
    pub fn qualifier(&self, is_partial: bool) -> String {
        let is_loosened = !is_partial && !self.loosened.is_empty();
        let all = [("partial", is_partial), ("loosened", is_loosened), ("warn-only", self.warn_only)];
        let words: Vec<&str> = all.into_iter().filter(|(_, holds)| *holds).map(|(word, _)| word).collect();
        if words.is_empty() { String::new() } else { format!(" ({})", words.join(", ")) }
    }
}
