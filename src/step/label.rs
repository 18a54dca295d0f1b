//! Completes a step's findings: whose they are, their line of source and their fingerprint.

use std::collections::{HashMap, HashSet};

use super::job::Job;
use crate::record::{Category, Finding, Level, Outcome, TestKey};
use crate::repo::{Change, paths};
use crate::text::{self, re};

/// The message without the numbers that change when code moves.
fn gist(finding: &Finding) -> String {
    match (&finding.test, finding.category) {
        (Some(test), _) => TestKey::from(test).id(),
        (None, Category::Crash) => String::new(),
        _ if finding.data["key"].is_string() => finding.data["key"].to_string(),
        _ => re!(r"\b[0-9]+\b").replace_all(&finding.message, "#").into_owned(),
    }
}

type Likeness = (Option<String>, Option<String>, String);

/// Within the changed files code may have moved, so there a finding need not keep its file.
fn likeness(finding: &Finding, change: &Change) -> Likeness {
    (finding.file.clone().filter(|file| !change.touches(file)), finding.rule.clone(), gist(finding))
}

/// The findings of the base. Each makes one like it old.
pub(super) struct OldFindings<'a> {
    left: HashMap<Likeness, usize>,
    change: &'a Change,
}

impl<'a> OldFindings<'a> {
    pub fn new(before: &[Finding], change: &'a Change) -> Self {
        let mut left = HashMap::new();
        for finding in before {
            *left.entry(likeness(finding, change)).or_default() += 1;
        }
        Self { left, change }
    }

    pub fn has_like(&self, finding: &Finding) -> bool {
        self.left.contains_key(&likeness(finding, self.change))
    }

    /// Whether the base has one like it that has not been taken yet.
    pub fn take(&mut self, finding: &Finding) -> bool {
        let Some(count @ 1..) = self.left.get_mut(&likeness(finding, self.change)) else { return false };
        *count -= 1;
        true
    }
}

/// A build repeats the warnings of the projects that it is built from, whose own steps report them.
pub(super) fn drop_neighbours_warnings(job: &Job, outcome: &mut Outcome) {
    let Some(own) = &job.unit().project else { return };
    let kin: HashSet<&str> = job
        .plan()
        .projects
        .iter()
        .filter(|other| other.kind == own.kind)
        .map(|other| other.dir.as_str())
        .collect();
    let is_neighbours = |file: &String| {
        let home = paths::upwards(paths::parent(file)).find(|folder| kin.contains(folder));
        let is_apart = paths::within(&own.dir, file).is_none()
            || job.unit().selection.nested.iter().any(|inner| paths::within(inner, file).is_some());
        home.is_some() && is_apart
    };
    outcome
        .findings
        .retain(|finding| finding.level == Level::Error || !finding.file.as_ref().is_some_and(is_neighbours));
}

pub(super) fn apply(job: &Job, outcome: &mut Outcome) {
    let root = &job.plan().repo.root;
    // Sorted by place, so that the order does not depend on the tool's threads, and each file is read once.
    outcome.findings.sort_by(|a, b| {
        (a.file.is_none(), &a.file, a.line, a.column).cmp(&(b.file.is_none(), &b.file, b.line, b.column))
    });
    let mut repeats: HashMap<String, usize> = HashMap::new();
    for same_file in outcome.findings.chunk_by_mut(|a, b| a.file == b.file) {
        // A tool's output may name any path, and only the repository's files are shown.
        let inside = same_file[0]
            .file
            .as_ref()
            .and_then(|file| root.join(file).canonicalize().ok())
            .filter(|path| path.starts_with(root) && path.is_file());
        let content = inside.and_then(|path| text::read(&path, 16 * text::MIB).ok()).unwrap_or_default();
        let lines: Vec<&str> = content.lines().collect();
        for finding in same_file {
            finding.step.clone_from(&outcome.step.id);
            finding.stage.clone_from(&outcome.step.stage);
            if finding.category == Category::Lint {
                finding.category = job.unit().category.unwrap_or_default();
            }
            let line = finding.line.and_then(|line| lines.get(line as usize - 1));
            finding.source =
                finding.source.take().or_else(|| line.map(|line| text::clip(line.trim_end(), 240)));
            let code =
                finding.source.as_deref().filter(|_| finding.test.is_none()).unwrap_or_default().trim();
            let file = finding.file.as_deref().filter(|_| finding.test.is_none()).unwrap_or_default();
            // An instance's index says nothing of what it found.
            let step = if job.unit().step.for_each.is_some() { &job.unit().id } else { &finding.step };
            let rule = finding.rule.as_deref().unwrap_or_default();
            let print = match finding.data["identity"].as_str() {
                Some(identity) => text::digest([step, rule, identity]),
                None => text::digest([step, file, rule, &gist(finding), code]),
            };
            let count = repeats.entry(print.clone()).and_modify(|count| *count += 1).or_default();
            finding.fingerprint =
                if *count == 0 { print } else { text::digest([print.as_str(), &count.to_string()]) };
        }
    }
}
