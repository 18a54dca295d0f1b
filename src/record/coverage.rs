use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Metric, Metrics};
use crate::text;

/// Which lines ran. Reports merge by line, so code that two of them name counts once.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Coverage {
    pub files: BTreeMap<String, FileCoverage>,
    /// For each file that is left out as generated, how many of its lines did not run.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub generated: BTreeMap<String, u64>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct FileCoverage {
    /// Whether each executable line ran.
    pub lines: BTreeMap<u32, bool>,
    /// Covered and total, from a report that counts statements or gives only sums.
    pub totals: Option<(u64, u64)>,
    /// No tool reported on it, so its lines were counted from its text.
    pub estimated: bool,
    /// The lines that the project's own comments or settings keep out of `lines`.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub excluded: BTreeSet<u32>,
}

impl FileCoverage {
    pub fn has_run(&self) -> bool {
        self.counts().0 > 0
    }

    fn counts(&self) -> (u64, u64) {
        let by_line = || (self.lines.values().filter(|ran| **ran).count() as u64, self.lines.len() as u64);
        self.totals.unwrap_or_else(by_line)
    }

    fn count_excluded(&self) -> usize {
        self.excluded.iter().filter(|line| !self.lines.contains_key(line)).count()
    }

    pub fn add(&mut self, line: u32, ran: bool) {
        *self.lines.entry(line).or_default() |= ran;
    }
}

impl Coverage {
    /// The metrics that `metrics` gives, which combine by line and need no declaration.
    pub const METRICS: [&str; 4] =
        ["coverage_lines", "coverage_lines_covered", "coverage_lines_total", "coverage_lines_excluded"];

    pub fn file(&mut self, name: &str) -> &mut FileCoverage {
        self.files.entry(name.to_owned()).or_default()
    }

    /// The lines that hold more than a comment or brackets.
    pub fn countable(source: &str) -> impl Iterator<Item = (u32, &str)> {
        text::code_lines(source).filter(|(_, line)| line.contains(char::is_alphanumeric))
    }

    /// Counts a file that no test loaded.
    pub fn add_unloaded(&mut self, name: &str, source: &str) {
        let lines = Self::countable(source).map(|(line, _)| (line, false)).collect();
        self.files
            .insert(name.to_owned(), FileCoverage { lines, estimated: true, ..FileCoverage::default() });
    }

    pub fn drop_generated(&mut self, is_generated: impl Fn(&str) -> bool) {
        for (name, file) in self.files.extract_if(.., |name, _| is_generated(name)) {
            let (covered, total) = file.counts();
            self.generated.insert(name, total.saturating_sub(covered));
        }
    }

    pub fn merge(&mut self, other: Coverage) {
        for (name, theirs) in other.generated {
            self.generated.entry(name).and_modify(|ours| *ours = theirs.min(*ours)).or_insert(theirs);
        }
        for (name, theirs) in other.files {
            // A tool knows better than an estimate which lines can run.
            let Some(ours) = self.files.get_mut(&name).filter(|ours| theirs.estimated || !ours.estimated)
            else {
                self.files.insert(name, theirs);
                continue;
            };
            if theirs.estimated {
                continue;
            }
            // Sums cannot be united, so the better one stands: it never overstates the union.
            ours.totals = ours.totals.max(theirs.totals);
            ours.excluded.extend(theirs.excluded);
            theirs.lines.into_iter().for_each(|(line, ran)| ours.add(line, ran));
        }
    }

    /// Empty when there is no line to cover: 0 of 0 is no percentage.
    pub fn metrics(&self) -> Metrics {
        let counts = self.files.values().map(FileCoverage::counts);
        let (covered, total) =
            counts.fold((0.0, 0.0), |sum, file| (sum.0 + file.0 as f64, sum.1 + file.1 as f64));
        if total == 0.0 {
            return Metrics::new();
        }
        let hinted = self.files.values().map(|file| file.count_excluded() as f64);
        let excluded: f64 = hinted.chain(self.generated.values().map(|lines| *lines as f64)).sum();
        let values =
            [100.0 * covered / total, covered, total].into_iter().chain((excluded > 0.0).then_some(excluded));
        Self::METRICS.iter().zip(values).map(|(name, value)| ((*name).to_owned(), Metric(value))).collect()
    }
}
