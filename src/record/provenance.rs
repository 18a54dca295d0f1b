//! What a run judged, with what, and what was waived in it.

use indexmap::IndexMap;
use jiff::civil::Date;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Severity;

/// Empty in the records of gate 0.1.0.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Provenance {
    /// As CI or the remote names it, such as `github.com/acme/shop`.
    pub repository: Option<String>,
    pub commit: Option<String>,
    /// git's id for the tree of that commit.
    pub tree: Option<String>,
    pub branch: Option<String>,
    /// Whether the files were just those of the commit when the run began. Null without a commit.
    pub clean: Option<bool>,
    /// gate's version.
    pub gate: Option<String>,
    /// Those that the pipeline reads.
    pub packs: Vec<PackVersion>,
    /// For each tool that ran, its versions. Projects may differ, and the list is empty where gate cannot tell.
    pub tools: IndexMap<String, Vec<String>>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct PackVersion {
    pub name: String,
    pub url: String,
    /// The tag or branch that it follows.
    pub rev: Option<String>,
    /// Null for a plain folder.
    pub commit: Option<String>,
    pub digest: String,
    /// When that commit was made, in seconds since 1970.
    pub committed_at: Option<i64>,
}

impl PackVersion {
    /// Whether the other is a later version of the same pack: by their tags, or else by the times of their commits.
    pub fn is_older_than(&self, other: &Self) -> bool {
        let release = |pack: &Self| {
            semver::Comparator::parse(pack.rev.as_ref()?.strip_prefix('v')?)
                .ok()
                .map(|tag| (tag.major, tag.minor, tag.patch))
        };
        let tags = release(self).zip(release(other)).filter(|(own, theirs)| own != theirs);
        let by_time = || self.committed_at.zip(other.committed_at).is_some_and(|(own, theirs)| own < theirs);
        self.digest != other.digest && tags.map_or_else(by_time, |(own, theirs)| own < theirs)
    }

    /// As `acme v2 (5c1f0e9)`.
    pub fn short(&self) -> String {
        let id = self.commit.as_deref().unwrap_or(self.digest.trim_start_matches("blake3:"));
        let id = id.get(..7).unwrap_or(id);
        match &self.rev {
            Some(rev) => format!("{} {rev} ({id})", self.name),
            None => format!("{} ({id})", self.name),
        }
    }
}

/// An exception to a lock, a severity rule that lowers and has a reason or an end, or a waived check.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Waiver {
    /// Its table, as `exceptions.NAME`, `severity.NAME` or `settled.NAME`.
    pub name: String,
    /// What it does.
    pub effect: String,
    pub reason: Option<String>,
    /// Its last day, in UTC.
    pub until: Option<String>,
}

impl Waiver {
    pub fn of_severity_rule(
        name: &str,
        set: Severity,
        reason: Option<String>,
        until: Option<String>,
    ) -> Self {
        Self {
            name: format!("severity.{name}"),
            effect: format!("makes findings {}", set.name()),
            reason,
            until,
        }
    }

    pub fn summary(&self) -> String {
        let reason = self.reason.as_deref().unwrap_or("no reason is given");
        let end = self.until.as_ref().map_or("no end".to_owned(), |day| format!("until {day}"));
        format!("{} {}: {reason} ({end})", self.name, self.effect)
    }
}

/// The day in UTC, by which waivers end.
pub fn today() -> Date {
    jiff::tz::Offset::UTC.to_datetime(jiff::Timestamp::now()).date()
}
