//! What many records come to. This is also the JSON report.

use std::collections::BTreeMap;
use std::path::PathBuf;

use jiff::Timestamp;
use jiff::civil::Date;
use serde::Serialize;

use super::forecast::{self, Forecast};
use super::records::{self, Damage, Details, Record};
use crate::pipeline::Diagnostics;
use crate::record::{self, FlakyState, Metric, NotChecked, Provenance, Status, Verdict, Waiver};

/// A waiver with no more days than this left ends soon.
pub const SOON_DAYS: i32 = 30;

#[derive(Serialize)]
pub struct Overview {
    pub schema_version: u32,
    /// The day from which the waivers' days are counted.
    pub today: String,
    /// The inputs that each `forecast` assumes, as `NAME=VALUE`.
    pub assumed: Vec<String>,
    /// How many were read.
    pub records: usize,
    /// One for each repository and pipeline, worst first.
    pub repositories: Vec<Standing>,
    pub damaged: Vec<Damaged>,
}

#[derive(Serialize)]
pub struct Damaged {
    pub file: String,
    pub cause: String,
}

/// The newest run of one pipeline in one repository.
#[derive(Serialize)]
pub struct Standing {
    pub repository: String,
    pub pipeline: String,
    pub file: String,
    pub started_at: String,
    /// True only where no run of it was whole.
    pub partial: bool,
    pub runs: usize,
    pub verdict: Verdict,
    pub provenance: Provenance,
    pub policy: record::Policy,
    /// For each pack of which another record has a later version, that version.
    pub newer_packs: Vec<record::PackVersion>,
    pub forecast: Option<Forecast>,
    pub waivers: Vec<DatedWaiver>,
    pub quarantined: Vec<Quarantined>,
    /// With the steps that were unverified.
    pub not_checked: Vec<NotChecked>,
    /// Of the whole runs, oldest first.
    pub metrics: BTreeMap<String, Vec<Point>>,
}

#[derive(Serialize)]
pub struct DatedWaiver {
    #[serde(flatten)]
    pub waiver: Waiver,
    /// Negative once it has ended.
    pub days_left: Option<i32>,
    pub ends_soon: bool,
}

#[derive(Serialize)]
pub struct Quarantined {
    pub test: String,
    pub step: String,
    pub since: String,
}

#[derive(Clone, Copy, Serialize)]
pub struct Point {
    #[serde(serialize_with = "as_text")]
    pub at: Timestamp,
    pub value: Metric,
}

fn as_text<S: serde::Serializer>(time: &Timestamp, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(time)
}

impl DatedWaiver {
    fn new(waiver: Waiver, today: Date) -> Self {
        let last = waiver.until.as_ref().and_then(|day| day.parse::<Date>().ok());
        let days_left = last.map(|last| (last - today).get_days());
        Self { waiver, days_left, ends_soon: days_left.is_some_and(|days| days <= SOON_DAYS) }
    }

    /// As `in 3 days`.
    pub fn end(&self) -> String {
        match self.days_left {
            None => "has no end".to_owned(),
            Some(..0) => "has ended".to_owned(),
            Some(0) => "ends today".to_owned(),
            Some(days) => format!("ends in {}", crate::text::count(days as usize, "day")),
        }
    }
}

impl Standing {
    fn new(newest: &Record, details: Details, all: &[Record], today: Date) -> Self {
        let mut metrics: BTreeMap<String, Vec<Point>> = BTreeMap::new();
        for record in all.iter().filter(|record| !record.brief.partial) {
            for (name, value) in &record.brief.metrics {
                metrics.entry(name.clone()).or_default().push(Point { at: record.time, value: *value });
            }
        }
        let waivers = details.waivers().into_iter().map(|waiver| DatedWaiver::new(waiver, today)).collect();
        let quarantined = details.flaky.into_iter().filter(|test| test.state == FlakyState::Quarantined);
        let quarantined = quarantined.map(|test| Quarantined {
            test: test.entry.test_id,
            step: test.entry.suite,
            since: test.entry.first_seen,
        });
        let unverified = details.steps.into_iter().filter(|step| step.status == Status::Unverified);
        let unverified = unverified.map(|step| NotChecked {
            what: step.id,
            reason: step.reason.unwrap_or_default(),
            ..NotChecked::default()
        });
        Self {
            repository: newest.repository.clone(),
            pipeline: newest.brief.pipeline.clone(),
            file: newest.path.display().to_string(),
            started_at: format!("{:.3}", newest.time),
            partial: newest.brief.partial,
            runs: all.len(),
            verdict: details.verdict,
            provenance: details.provenance,
            policy: details.policy,
            newer_packs: Vec::new(),
            forecast: None,
            waivers,
            quarantined: quarantined.collect(),
            not_checked: unverified.chain(details.not_checked).collect(),
            metrics,
        }
    }

    /// As the status of a step that looks the same.
    pub fn tone(&self) -> Status {
        match self.verdict.exit {
            0 if self.verdict.reasons.is_empty() && !self.partial && self.policy.loosened.is_empty() => {
                Status::Passed
            }
            1 | 2 => Status::Failed,
            _ => Status::Unverified,
        }
    }

    pub fn packs(&self) -> String {
        self.provenance.packs.iter().map(record::PackVersion::short).collect::<Vec<_>>().join(", ")
    }

    /// A line for each pack of which another record has a later version.
    pub fn old_packs(&self) -> Vec<String> {
        let line = |pack: &record::PackVersion| {
            let newer = self.newer_packs.iter().find(|newer| is_same_pack(newer, pack))?;
            Some(format!("{} is newer", newer.short()))
        };
        self.provenance.packs.iter().filter_map(line).collect()
    }

    /// The first reason that stops it, and each rule that will.
    pub fn main_reasons(&self) -> impl Iterator<Item = &String> {
        let warns = |rule: &str| {
            self.waivers.iter().any(|dated| dated.waiver.name.strip_prefix("rules.") == Some(rule))
        };
        let reasons = self.verdict.reasons.iter().enumerate();
        reasons
            .filter(move |(at, reason)| *at == 0 && self.verdict.exit != 0 || warns(&reason.rule))
            .map(|(_, reason)| &reason.because)
    }

    /// Those that its rules read come first.
    pub fn metrics_in_order(&self) -> Vec<(&String, &Vec<Point>)> {
        let mut all: Vec<_> = self.metrics.iter().collect();
        all.sort_by_key(|(name, _)| !self.policy.metrics.contains(name));
        all
    }

    pub fn shown_verdict(&self) -> String {
        format!("{}{}", self.verdict.name, self.policy.qualifier(self.partial))
    }
}

/// `runs` are of one repository and pipeline. The verdict is that of the newest whole run which can be read.
fn standing(mut runs: Vec<Record>, today: Date, damaged: &mut Vec<(PathBuf, Damage)>) -> Option<Standing> {
    runs.sort_by(|one, other| (one.time, &one.brief.id).cmp(&(other.time, &other.brief.id)));
    // CI may have collected a record twice.
    runs.dedup_by(|one, other| (one.time, &one.brief.id) == (other.time, &other.brief.id));
    loop {
        let newest = runs.iter().rposition(|run| !run.brief.partial).or(runs.len().checked_sub(1))?;
        match records::details(&runs[newest].path) {
            Ok(details) => return Some(Standing::new(&runs[newest], details, &runs, today)),
            Err(damage) => damaged.push((runs.remove(newest).path, damage)),
        }
    }
}

fn is_same_pack(one: &record::PackVersion, other: &record::PackVersion) -> bool {
    crate::repo::plain_name(&one.url) == crate::repo::plain_name(&other.url)
}

fn mark_old_pins(all: &mut [Standing]) {
    let mut newest: BTreeMap<String, record::PackVersion> = BTreeMap::new();
    for pack in all.iter().flat_map(|standing| &standing.provenance.packs) {
        let known = newest.entry(crate::repo::plain_name(&pack.url)).or_insert_with(|| pack.clone());
        if known.is_older_than(pack) {
            *known = pack.clone();
        }
    }
    for standing in all {
        for pack in &standing.provenance.packs {
            let newest = &newest[&crate::repo::plain_name(&pack.url)];
            standing.newer_packs.extend(pack.is_older_than(newest).then(|| newest.clone()));
        }
    }
}

impl Overview {
    /// Judges each newest run's rules again, with other values for some inputs.
    pub fn assume(&mut self, settings: &[(String, String)]) -> Result<(), Diagnostics> {
        self.assumed = settings.iter().map(|(name, value)| format!("{name}={value}")).collect();
        let mut inputs = std::collections::BTreeSet::new();
        for standing in &mut self.repositories {
            let run: record::Run = record::store::load(standing.file.as_ref())?;
            inputs.extend(run.inputs.keys().cloned());
            standing.forecast = Some(forecast::of(run, settings));
        }
        if let Some((name, _)) = settings.iter().find(|(name, _)| !inputs.contains(name)) {
            return Err(
                format!("no record has an input `{name}`; {}", crate::text::suggest(name, &inputs)).into()
            );
        }
        Ok(())
    }

    /// Those that would block come first.
    pub fn forecasts(&self) -> Vec<[String; 4]> {
        let mut all: Vec<_> =
            self.repositories.iter().filter_map(|one| Some((one, one.forecast.as_ref()?))).collect();
        all.sort_by_key(|(_, forecast)| forecast.effect);
        let row = |(one, forecast): (&Standing, &Forecast)| {
            [forecast.effect.words(), &one.repository, &one.pipeline, &forecast.because].map(str::to_owned)
        };
        all.into_iter().map(row).collect()
    }

    /// Each path is a record, or a folder with records at any depth.
    pub fn of(paths: &[PathBuf]) -> Self {
        let (today, mut damaged) = (record::today(), Vec::new());
        let found = paths.iter().flat_map(|path| records::find(path, &mut damaged)).collect();
        let mut groups: BTreeMap<(String, String), Vec<Record>> = BTreeMap::new();
        for record in records::read(found, &mut damaged) {
            groups
                .entry((record.repository.clone(), record.brief.pipeline.clone()))
                .or_default()
                .push(record);
        }
        let mut repositories: Vec<Standing> =
            groups.into_values().filter_map(|runs| standing(runs, today, &mut damaged)).collect();
        mark_old_pins(&mut repositories);
        repositories.sort_by_key(|standing| (standing.verdict.exit == 0, std::cmp::Reverse(standing.tone())));
        let named = |(path, damage): (PathBuf, Damage)| Damaged {
            file: path.display().to_string(),
            cause: crate::text::clip(&damage.to_string(), 200),
        };
        Self {
            schema_version: 1,
            today: today.to_string(),
            assumed: Vec::new(),
            records: repositories.iter().map(|standing| standing.runs).sum(),
            repositories,
            damaged: damaged.into_iter().map(named).collect(),
        }
    }

    /// Every waiver with its repository, those that end first at the top.
    pub fn waivers(&self) -> Vec<(&str, &DatedWaiver)> {
        let mut all = self.of_each(|standing| &standing.waivers, |dated| dated.waiver.summary());
        all.sort_by_key(|(_, dated)| dated.days_left.unwrap_or(i32::MAX));
        all
    }

    pub fn quarantined(&self) -> Vec<(&str, &Quarantined)> {
        self.of_each(|standing| &standing.quarantined, |test| format!("{} {}", test.step, test.test))
    }

    pub fn not_checked(&self) -> Vec<(&str, &NotChecked)> {
        self.of_each(|standing| &standing.not_checked, |entry| entry.what.clone())
    }

    /// By repository. What several of its pipelines say comes once.
    fn of_each<T>(&self, list: fn(&Standing) -> &Vec<T>, key: fn(&T) -> String) -> Vec<(&str, &T)> {
        let mut all = BTreeMap::new();
        for standing in &self.repositories {
            let repository = standing.repository.as_str();
            all.extend(list(standing).iter().map(|item| ((repository, key(item)), (repository, item))));
        }
        all.into_values().collect()
    }

    /// By repository: each flag that loosened its run, with what that did.
    pub fn loosened(&self) -> Vec<(&str, &record::Loosening)> {
        self.of_each(|standing| &standing.policy.loosened, |one| one.flag.clone())
    }

    /// As `3 repositories, 120 records`.
    pub fn extent(&self) -> String {
        let names: std::collections::HashSet<&String> =
            self.repositories.iter().map(|one| &one.repository).collect();
        let noun = if names.len() == 1 { "repository" } else { "repositories" };
        format!("{} {noun}, {}", names.len(), crate::text::count(self.records, "record"))
    }

    /// Each verdict with its look and how many have it, worst first.
    pub fn tally(&self) -> Vec<(String, Status, usize)> {
        let mut counts: indexmap::IndexMap<String, (Status, usize)> = indexmap::IndexMap::new();
        for standing in &self.repositories {
            counts.entry(standing.shown_verdict()).or_insert((standing.tone(), 0)).1 += 1;
        }
        counts.into_iter().map(|(name, (tone, count))| (name, tone, count)).collect()
    }
}

/// With at most two decimals, and never more than it is.
pub fn number(value: f64) -> String {
    let rounded = (value * 100.0 + 1e-9).floor() / 100.0;
    if value.abs() < 1e15 { rounded.to_string() } else { format!("{value:.2e}") }
}

/// The day of a time in ISO 8601.
pub fn day(time: &str) -> &str {
    time.split('T').next().unwrap_or(time)
}
