use std::collections::{BTreeSet, HashMap};

use indexmap::IndexMap;
use regex::Regex;
use schemars::JsonSchema;
use serde::Deserialize;
use similar::ChangeTag;

use super::measured::{Checked, Measured};
use super::options::{Options, pattern};
use crate::host::Host;
use crate::record::{Finding, Level};
use crate::repo::globs::Globs;
use crate::repo::{Change, Edit};
use crate::shapes::Many;
use crate::text;
use crate::unverified::Unverified;

/// Warns of what the change adds, removes or edits, against its base in any scope. What only moves is not reported.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct DiffPatterns {
    /// By name: `message`, `fix`, the globs `files`, and a pattern for lines that are `added` or `removed`, whose first group
    /// stands for the line where there is one. A group `items` lists what the line is about, and fewer of them are no finding.
    /// With neither, any edit counts, or with `edited`, one to a line that matches.
    rules: IndexMap<String, Rule>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Rule {
    message: String,
    fix: String,
    files: Many<String>,
    added: Option<String>,
    removed: Option<String>,
    edited: Option<String>,
}

/// A line that the change adds or removes, with its place in the file as it is now.
struct Line<'a> {
    file: &'a str,
    number: Option<u32>,
    is_added: bool,
    text: String,
}

fn lines(edit: &Edit) -> Vec<Line<'_>> {
    let (diff, mut next, mut all) = (edit.diff(), 1, Vec::new());
    for line in diff.iter_all_changes().filter(|_| !edit.is_binary()) {
        if line.tag() != ChangeTag::Equal {
            all.push(Line {
                file: &edit.path,
                number: edit.after.as_ref().map(|_| next),
                is_added: line.tag() == ChangeTag::Insert,
                text: line.value().trim().to_owned(),
            });
        }
        next += u32::from(line.tag() != ChangeTag::Delete);
    }
    all
}

pub fn change_from_base(host: &Host) -> Result<Change, Unverified> {
    let change = (host.change)(true)?;
    match change.no_base.as_ref().filter(|_| change.commit.is_none()) {
        Some(why) => Err(Unverified::new(
            format!("the change cannot be told: {why}"),
            "fetch the base, or name it with --base",
        )),
        None => Ok(change),
    }
}

/// What a pattern takes from a line.
struct Gist<'a> {
    line: Line<'a>,
    text: String,
    /// With none, it is about everything.
    items: BTreeSet<String>,
}

impl<'a> Gist<'a> {
    fn of(line: Line<'a>, wanted: &Regex) -> Option<Self> {
        let found = wanted.captures(&line.text)?;
        let text =
            found.iter().skip(1).flatten().next().map_or(line.text.as_str(), |part| part.as_str()).to_owned();
        let items = found.name("items").map_or("", |items| items.as_str()).split([',', ' ']);
        let items = items.filter(|item| !item.is_empty()).map(str::to_owned).collect();
        Some(Self { line, text, items })
    }

    fn covers(&self, other: &Self) -> bool {
        self.items.is_empty() || !other.items.is_empty() && other.items.is_subset(&self.items)
    }
}

impl Rule {
    fn finding(&self, file: &str, line: Option<u32>, detail: &str) -> Finding {
        let parts = [self.message.clone(), text::clip(detail, 200)];
        let message = parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(": ");
        Finding::new(Level::Warning, message).at(file, line, None).suggestion(Some(&self.fix))
    }

    fn edited(&self, edits: &[&Edit]) -> Result<Vec<Finding>, Unverified> {
        let telling = self.edited.as_deref().map(pattern).transpose()?;
        let finding = |edit: &&Edit| {
            let first = lines(edit)
                .into_iter()
                .find(|line| telling.as_ref().is_none_or(|telling| telling.is_match(&line.text)));
            let detail = if edit.after.is_none() { "the file is deleted" } else { "" };
            (first.is_some() || telling.is_none())
                .then(|| self.finding(&edit.path, first.and_then(|line| line.number), detail))
        };
        Ok(edits.iter().filter_map(finding).collect())
    }

    fn added_or_removed(&self, edits: &[&Edit], wanted: &Regex) -> Vec<Finding> {
        let gists = edits.iter().flat_map(|edit| lines(edit)).filter_map(|line| Gist::of(line, wanted));
        let (suspects, others): (Vec<_>, Vec<_>) =
            gists.partition(|gist| gist.line.is_added == self.added.is_some());
        let mut moved: HashMap<String, Vec<Gist>> = HashMap::new();
        others.into_iter().for_each(|gist| moved.entry(gist.text.clone()).or_default().push(gist));
        let mut findings = Vec::new();
        for gist in suspects {
            let earlier = moved.entry(gist.text.clone()).or_default();
            let same = earlier.iter().rposition(|other| other.items == gist.items);
            match same.or_else(|| earlier.iter().rposition(|other| other.covers(&gist))) {
                Some(place) => _ = earlier.swap_remove(place),
                None => {
                    let shown = if gist.items.is_empty() { &gist.text } else { &gist.line.text };
                    findings.push(self.finding(gist.line.file, gist.line.number, shown));
                }
            }
        }
        findings
    }
}

pub fn search(rules: &IndexMap<String, Rule>, edits: &[Edit]) -> Result<Vec<Finding>, Unverified> {
    let mut all = Vec::new();
    for (name, rule) in rules {
        let globs = Globs::new(&rule.files)?;
        let own: Vec<&Edit> = edits.iter().filter(|edit| globs.matches(&edit.path)).collect();
        let findings = match rule.added.as_ref().or(rule.removed.as_ref()) {
            Some(written) => rule.added_or_removed(&own, &pattern(written)?),
            None => rule.edited(&own)?,
        };
        all.extend(findings.into_iter().map(|finding| finding.rule(Some(name))));
    }
    Ok(all)
}

impl Options for DiffPatterns {
    const NAME: &str = "diff-patterns";

    fn run(self, host: &Host) -> Checked {
        let edits = host.repo.edits(&change_from_base(host)?)?;
        Ok(Measured::of(search(&self.rules, &edits)?))
    }
}
