//! `exceptions`: what a file that locks grants to single repositories, for a time.

use std::ops::Range;

use indexmap::IndexMap;
use jiff::civil::Date;
use schemars::JsonSchema;
use serde::Deserialize;
use toml::Spanned;
use toml::de::DeValue;

use super::desugar::Mistake;
use super::tree::{self, Table};
use super::{Library, Many};
use crate::record::{self, Waiver};
use crate::repo::plain_name;
use crate::text;

const KEY: &str = "exceptions";

/// An exception to a lock of the same file.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Exception {
    /// The repository, as `github.com/acme/shop` or as the URL of its remote.
    pub repository: String,
    /// The entries of `locked` that it is about.
    pub lock: Many<String>,
    /// Why it was granted. Reports show it.
    pub reason: String,
    /// The last day, in UTC, on which it applies, as `2027-03-31`.
    pub until: String,
    /// The values that apply to that repository instead. They are locked too. Without it, the lock is lifted.
    pub set: Option<IndexMap<String, serde_json::Value>>,
}

/// The exceptions that name this repository, by their tables.
#[derive(Debug, Default)]
pub struct Granted {
    pub in_force: Vec<Waiver>,
    /// A line for each whose last day has passed.
    pub ended: Vec<String>,
}

#[derive(Deserialize)]
struct Written {
    exceptions: IndexMap<String, Exception>,
}

fn locked(file: &Table) -> Vec<&str> {
    let entries = file.get("locked").into_iter().flat_map(tree::items);
    entries.filter_map(|entry| entry.get_ref().as_str()).collect()
}

impl Exception {
    /// Gives its last day. On failure, the key that is wrong and why.
    fn check(&self, locked: &[&str]) -> Result<Date, (&'static str, String)> {
        if let Some(entry) = self.lock.iter().find(|entry| !locked.contains(&entry.as_str())) {
            let help = match locked {
                [] => "an exception stands in the file that holds its lock".to_owned(),
                _ => text::suggest(entry, locked),
            };
            return Err(("lock", format!("this file does not lock `{entry}`; {help}")));
        }
        if self.lock.is_empty() {
            return Err(("lock", "an exception must name a lock".into()));
        }
        if !plain_name(&self.repository).contains('/') || self.repository.contains('*') {
            return Err(("repository", "expected one repository, such as github.com/acme/shop".into()));
        }
        if self.reason.trim().is_empty() {
            return Err(("reason", "an exception must give its reason".into()));
        }
        self.until.parse().map_err(|_| ("until", "expected a date such as 2027-03-31".into()))
    }

    fn waiver(&self, name: &str) -> Waiver {
        let verb = if self.set.is_some() { "changes the locked" } else { "unlocks" };
        Waiver {
            name: format!("{KEY}.{name}"),
            effect: format!("{verb} {}", self.lock.join(", ")),
            reason: Some(self.reason.clone()),
            until: Some(self.until.clone()),
        }
    }
}

fn lift(file: &mut Table, entries: &[String]) {
    let Some(locked) = file.get_mut("locked") else { return };
    let is_lifted = |entry: &str| entries.iter().any(|lifted| lifted == entry);
    let kept = tree::items(locked).iter().filter(|entry| !entry.get_ref().as_str().is_some_and(is_lifted));
    *locked = Spanned::new(locked.span(), DeValue::Array(kept.cloned().collect()));
}

impl Granted {
    /// Takes the exceptions out of a file, and rewrites it as those of this repository say.
    pub(super) fn apply(&mut self, file: &mut Table, library: &Library) -> Result<(), Mistake> {
        let Some(node) = tree::take(file, KEY) else { return Ok(()) };
        let whole = node.span();
        let table: Table = [tree::entry(KEY, whole.clone(), node.into_inner())].into_iter().collect();
        let mistake = |message: String, place: Option<Range<usize>>| Mistake {
            message,
            place: place.unwrap_or(whole.clone()),
        };
        let written: Written = tree::deserialize(table.clone())
            .map_err(|error| mistake(error.message().replace("field `", "key `"), error.span()))?;
        let mut last_days = Vec::new();
        for (name, exception) in &written.exceptions {
            let place = |key: &str| tree::locate(&table, &[KEY, name, key]).map(|(_, value)| value);
            last_days.push(exception.check(&locked(file)).map_err(|(key, why)| mistake(why, place(key)))?);
        }

        let own = library.repository().map_err(|error| mistake(error.to_string(), None))?;
        for ((name, exception), last) in written.exceptions.iter().zip(last_days) {
            if own != Some(plain_name(&exception.repository)) {
                continue;
            }
            if last < record::today() {
                let line = format!("the exception `{name}` ({}) ended after {last}", exception.reason);
                self.ended.extend((!self.ended.contains(&line)).then_some(line));
                continue;
            }
            let set = table[KEY].get_ref().get(name.as_str()).and_then(|own| own.get_ref().get("set"));
            match set.and_then(|set| set.get_ref().as_table()) {
                Some(set) => tree::merge(file, set.clone()),
                None => lift(file, &exception.lock),
            }
            // A policy that the repository extends too is read twice.
            let waiver = exception.waiver(name);
            self.in_force.extend((!self.in_force.contains(&waiver)).then_some(waiver));
        }
        Ok(())
    }
}
