//! Compares the checks that the base declares with those that the change does.

use super::knowledge::KNOWN;
use super::loosening::{self, Place};
use super::rule::Rule;
use super::settings::Settings;
use crate::host::Command;
use crate::record::Finding;

pub fn settings(command: &Command) -> Settings {
    let mut settings = Settings::default();
    settings.add_flags("", &command.arguments);
    for (_, flags) in command.env.iter().filter(|(name, _)| KNOWN.settings.variables.matches(name)) {
        settings.add_flags("", &shlex::split(flags).unwrap_or_else(|| vec![flags.clone()]));
    }
    settings
}

/// How the later call checks less, if it does.
fn shortfall(old: &Command, new: &Command, files: &[String]) -> Option<String> {
    if new.may_fail {
        return Some("may now fail".to_owned());
    }
    if old.is_in_ci && !new.is_in_ci {
        return Some("is no longer run by CI".to_owned());
    }
    let place = Place { folder: &old.folder, files };
    let loosened = loosening::between(&settings(old), &settings(new), &KNOWN.settings.keys, place, false);
    loosened.first().map(|first| format!("is now `{}`: {}", new.shown, first.what))
}

fn is_like(one: &Command, other: &Command) -> bool {
    one.program == other.program && one.folder == other.folder
}

/// The first calls of a test runner take the place of gate's own, which ran every test.
fn narrowed(before: &[Command], after: &[Command], tests: &[String]) -> Vec<Finding> {
    let shortfall = |new: &Command| {
        let place = Place { folder: &new.folder, files: tests };
        let loosened =
            loosening::between(&Settings::default(), &settings(new), &KNOWN.settings.keys, place, true);
        loosened
            .into_iter()
            .next()
            .map(|first| first.what)
            .or_else(|| new.may_fail.then(|| "it may fail".to_owned()))
    };
    let first = after
        .iter()
        .filter(|new| new.runs_tests && new.is_tool && !before.iter().any(|old| is_like(old, new)));
    let narrow =
        first.filter(|new| after.iter().all(|other| !is_like(new, other) || shortfall(other).is_some()));
    let finding = |new: &Command| {
        let message = format!("`{}` takes the place of a run of every test: {}", new.shown, shortfall(new)?);
        Some(Rule::DeclaredCheck.finding(&new.file, Some(new.line), &message))
    };
    narrow.filter_map(finding).collect()
}

/// `tests` are those of the `files` that hold tests.
pub fn compare(before: &[Command], after: &[Command], files: &[String], tests: &[String]) -> Vec<Finding> {
    let mut findings = narrowed(before, after, tests);
    for old in before.iter().filter(|old| !old.may_fail) {
        let heirs = after.iter().filter(|new| is_like(old, new));
        let mut shortfalls: Vec<_> =
            heirs.map(|new| (new, shortfall(old, new, if old.runs_tests { tests } else { files }))).collect();
        if shortfalls.iter().any(|(_, shortfall)| shortfall.is_none()) {
            continue;
        }
        shortfalls.sort_by_key(|(new, _)| {
            (before.iter().any(|same| same.shown == new.shown && same.file == new.file), new.file != old.file)
        });
        let (file, line, what) = match shortfalls.first() {
            Some((new, Some(what))) => (&new.file, Some(new.line), what.as_str()),
            _ => (&old.file, None, "is no longer among the declared checks"),
        };
        let finding = Rule::DeclaredCheck.finding(file, line, &format!("`{}` {what}", old.shown));
        findings.extend((!findings.contains(&finding)).then_some(finding));
    }
    findings
}
