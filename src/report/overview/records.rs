//! Finds many records, and reads of each only what the overview shows.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use jiff::Timestamp;
use rayon::prelude::*;
use serde::Deserialize;

use crate::record::{
    FlakyTest, Metrics, NotChecked, Provenance, SCHEMA_VERSION, Severity, Status, Verdict, Waiver,
};
use crate::text;

const LARGEST: u64 = 2048 * text::MIB;

pub struct Found {
    pub path: PathBuf,
    /// What its place says of its repository, for a record that names none.
    pub place: String,
}

#[derive(Deserialize)]
pub struct Step {
    pub id: String,
    pub status: Status,
    #[serde(default)]
    pub reason: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Definition {
    severity: IndexMap<String, SeverityRule>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct SeverityRule {
    set: Severity,
    when: serde_json::Value,
    reason: Option<String>,
    until: Option<String>,
}

/// What is kept of every record.
#[derive(Deserialize)]
pub struct Brief {
    schema_version: u32,
    pub id: String,
    pub pipeline: String,
    started_at: String,
    #[serde(default)]
    pub partial: bool,
    #[serde(default)]
    pub metrics: Metrics,
    verdict: Named,
    #[serde(default)]
    provenance: Whose,
}

#[derive(Deserialize)]
struct Named {
    name: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Whose {
    repository: Option<String>,
}

/// What is read of the newest.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Details {
    pub verdict: Verdict,
    pub provenance: Provenance,
    pub policy: crate::record::Policy,
    pub steps: Vec<Step>,
    pub flaky: Vec<FlakyTest>,
    pub not_checked: Vec<NotChecked>,
    waivers: Option<Vec<Waiver>>,
    definition: Definition,
}

impl Details {
    /// A record of gate 0.1.0 has no list of them, but it has the rules.
    pub fn waivers(&self) -> Vec<Waiver> {
        let of_rule = |(name, rule): (&String, &SeverityRule)| {
            let is_waiver = rule.set < Severity::High && (rule.reason.is_some() || rule.until.is_some());
            (is_waiver && rule.when != false)
                .then(|| Waiver::of_severity_rule(name, rule.set, rule.reason.clone(), rule.until.clone()))
        };
        self.waivers.clone().unwrap_or_else(|| self.definition.severity.iter().filter_map(of_rule).collect())
    }
}

pub struct Record {
    pub path: PathBuf,
    pub repository: String,
    pub time: Timestamp,
    pub brief: Brief,
}

#[derive(Debug, thiserror::Error)]
pub enum Damage {
    #[error(transparent)]
    File(#[from] std::io::Error),
    #[error(transparent)]
    Json(#[from] serde_json::Error),
    #[error("a newer gate wrote it, in format {0}")]
    Newer(u32),
    #[error("`started_at` is no time")]
    Time,
    #[error("it has no verdict")]
    NoVerdict,
}

fn name_of(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

/// The checkout that a record lies in, else the first folder or the file's name below the one that was given.
fn place(given: &Path, path: &Path) -> String {
    let whole = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    if let Some(checkout) = whole.ancestors().find(|above| above.ends_with(".gate/out")) {
        return checkout.ancestors().nth(2).map(name_of).unwrap_or_default();
    }
    let below = path.strip_prefix(given).ok().filter(|below| below.components().count() > 1);
    if let Some(first) = below.and_then(|below| below.iter().next()) {
        return first.to_string_lossy().into_owned();
    }
    match whole.parent().filter(|_| path.ends_with("run.json")) {
        Some(folder) => name_of(folder),
        None => path.file_stem().unwrap_or_default().to_string_lossy().into_owned(),
    }
}

/// Of gate's own folders, only the records are taken.
fn may_hold_records(entry: &ignore::DirEntry) -> bool {
    let (name, folder) = (entry.file_name(), entry.path().parent().unwrap_or(entry.path()));
    let is_beside_record = (name == "out" || name == "logs") && folder.join("run.json").exists();
    let is_beside_runs = folder.ends_with(".gate/out") && name != "runs";
    !is_beside_record && !is_beside_runs && name != ".git" && name != "node_modules"
}

/// The file itself, or each `*.json` below the folder.
pub fn find(given: &Path, damaged: &mut Vec<(PathBuf, Damage)>) -> Vec<Found> {
    let found = |path: &Path| Found { path: path.to_owned(), place: place(given, path) };
    if !given.is_dir() {
        return vec![found(given)];
    }
    let mut all = Vec::new();
    let mut walk = ignore::WalkBuilder::new(given);
    for entry in
        walk.standard_filters(false).filter_entry(may_hold_records).sort_by_file_name(Ord::cmp).build()
    {
        match entry {
            Ok(entry) => {
                let is_json =
                    entry.path().extension().is_some_and(|ending| ending.eq_ignore_ascii_case("json"));
                // In `.gate/out/runs`, each run is a link.
                let record = entry.path().join("run.json");
                let is_linked_run = entry.path_is_symlink()
                    && entry.path().parent().is_some_and(|folder| folder.ends_with("runs"));
                all.extend((is_linked_run && record.is_file()).then(|| found(&record)));
                all.extend((is_json && entry.path().is_file()).then(|| found(entry.path())));
            }
            Err(error) => damaged.push((given.to_owned(), std::io::Error::other(error).into())),
        }
    }
    all
}

fn brief(path: &Path) -> Result<(Brief, Timestamp), Damage> {
    let brief: Brief = serde_json::from_str(&text::read(path, LARGEST)?)?;
    if brief.schema_version > SCHEMA_VERSION {
        return Err(Damage::Newer(brief.schema_version));
    }
    if brief.verdict.name.is_empty() {
        return Err(Damage::NoVerdict);
    }
    let time = brief.started_at.parse().map_err(|_| Damage::Time)?;
    Ok((brief, time))
}

pub fn details(path: &Path) -> Result<Details, Damage> {
    Ok(serde_json::from_str(&text::read(path, LARGEST)?)?)
}

/// A record that names no repository takes that of the others in its place, if they agree.
pub fn read(found: Vec<Found>, damaged: &mut Vec<(PathBuf, Damage)>) -> Vec<Record> {
    let briefs: Vec<_> = found.par_iter().map(|one| brief(&one.path)).collect();
    let mut names: HashMap<String, BTreeSet<String>> = HashMap::new();
    let mut sound = Vec::new();
    for (one, brief) in found.into_iter().zip(briefs) {
        match brief {
            Ok((brief, time)) => {
                names.entry(one.place.clone()).or_default().extend(brief.provenance.repository.clone());
                sound.push((one, brief, time));
            }
            Err(damage) => damaged.push((one.path, damage)),
        }
    }
    let record = |(one, brief, time): (Found, Brief, Timestamp)| {
        let agreed = || names[&one.place].first().filter(|_| names[&one.place].len() == 1).cloned();
        let repository = brief.provenance.repository.clone().or_else(agreed).unwrap_or(one.place.clone());
        Record { path: one.path, repository, time, brief }
    };
    sound.into_iter().map(record).collect()
}
