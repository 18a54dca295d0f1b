//! Compares each tool's configuration in the base and in the change.

use std::collections::HashSet;

use indexmap::IndexMap;

use super::knowledge::KNOWN;
use super::loosening::{self, Loosened, Place};
use super::rule::Rule;
use super::settings::Settings;
use crate::ecosystem::config::{self, Configs};
use crate::host::{Configured, Host};
use crate::record::Finding;
use crate::repo::{Edit, globs, paths};
use crate::unverified::Unverified;

/// So many settings of one tool are named.
const MOST_NAMED: usize = 10;

/// The changed files that configure one tool in one folder.
#[derive(Default)]
struct Group<'a> {
    edits: Vec<&'a Edit>,
    before: Option<Settings>,
    after: Option<Settings>,
}

/// The folder that an entry of `config` would have to be read from to name the file.
fn folder_of<'a>(file: &'a str, entry: &str) -> Option<&'a str> {
    let pattern = config::file_of(entry);
    let folder = paths::upwards(paths::parent(file)).nth(pattern.matches('/').count())?;
    let inner = paths::within(folder, file)?;
    let start = pattern.split(['*', '?', '[', '{']).next().unwrap_or_default();
    let matches = || globs::anchored(pattern).is_ok_and(|glob| glob.compile_matcher().is_match(inner));
    (inner.starts_with(start) && (inner == pattern || start != pattern && matches())).then_some(folder)
}

/// What configures a tool in a folder now, less some files.
pub fn on_disk(host: &Host, folder: &str, entries: &[String], except: &[&Edit]) -> Option<Settings> {
    let found = Configs::new(&host.repo).found(folder, entries);
    let (file, part) = found.iter().find(|(file, _)| except.iter().all(|edit| edit.path != *file))?;
    Settings::read(&host.repo, file, &host.read(file).ok()?, *part)
}

fn groups<'a>(host: &Host, edits: &[&'a Edit], entries: &[String]) -> IndexMap<&'a str, Group<'a>> {
    let mut groups: IndexMap<&str, Group> = IndexMap::new();
    for (edit, entry) in edits.iter().flat_map(|edit| entries.iter().map(move |entry| (edit, entry))) {
        let Some(folder) = folder_of(&edit.path, entry) else { continue };
        let part = entry.split_once('#').map(|(_, part)| part);
        let read = |source: &Option<String>| Settings::read(&host.repo, &edit.path, source.as_ref()?, part);
        let (before, after) = (read(&edit.before), read(&edit.after));
        if before != after {
            let group = groups.entry(folder).or_default();
            group.edits.push(edit);
            before.into_iter().for_each(|own| group.before.get_or_insert_default().absorb(own));
            after.into_iter().for_each(|own| group.after.get_or_insert_default().absorb(own));
        }
    }
    groups
}

fn located(edits: &[&Edit], loosened: &Loosened) -> (String, Option<u32>) {
    let bare = |text: &str| text.to_lowercase().replace(['-', '_'], "");
    let line_in = |edit: &&Edit, clue: &str| {
        let (touched, clue) = (edit.touched(), bare(clue));
        let lines = (1..).zip(edit.after.as_ref()?.lines()).filter(|(_, line)| bare(line).contains(&clue));
        let (number, _) = lines.min_by_key(|(number, _)| !touched.contains(number))?;
        Some((edit.path.clone(), Some(number)))
    };
    let exact = loosened.clues.iter().find_map(|clue| edits.iter().find_map(|edit| line_in(edit, clue)));
    exact.unwrap_or_else(|| (edits[0].path.clone(), None))
}

pub fn compare(
    host: &Host,
    edits: &[&Edit],
    tools: &[Configured],
    tests: &[String],
) -> Result<Vec<Finding>, Unverified> {
    let files = host.repo.files()?;
    let added: HashSet<&String> =
        edits.iter().filter(|edit| edit.before.is_none()).map(|edit| &edit.path).collect();
    let known = &KNOWN.settings;
    let of_tools = tools.iter().filter(|tool| !known.unwatched.contains(&tool.name));
    let of_tools = of_tools.map(|tool| (&tool.name, &tool.config, Some(tool)));
    let (mut findings, mut said) = (Vec::new(), HashSet::new());
    for (name, entries, tool) in
        of_tools.chain(known.files.iter().map(|(name, entries)| (name, entries, None)))
    {
        let rule = if ["gate", "budgets"].contains(&name.as_str()) {
            Rule::GateConfiguration
        } else {
            Rule::ToolSettings
        };
        for (folder, group) in groups(host, edits, entries) {
            // A project that comes or goes as a whole takes nothing from the rest.
            if paths::below(files, folder).iter().all(|file| added.contains(file)) {
                continue;
            }
            // A tool reads its nearest file alone, so one that comes or goes changes places with another.
            let other = || {
                paths::upwards(folder)
                    .find_map(|above| on_disk(host, above, entries, &group.edits))
                    .filter(|_| tool.is_some())
            };
            let builds_on = group
                .after
                .iter()
                .flat_map(|own| own.0.keys())
                .any(|key| key == "extend" || key == "extends");
            let before = group.before.clone().or_else(|| other().filter(|_| !builds_on));
            let after = group.after.clone().or_else(other);
            let is_first = before.is_none() && tool.is_some_and(|tool| !tool.runs_tests)
                || before.is_none() && name == "tsconfig";
            let mut loosened = match after {
                None if tool.is_some() => {
                    vec![Loosened { what: "its configuration is removed".to_owned(), clues: Vec::new() }]
                }
                _ => loosening::between(
                    &before.unwrap_or_default(),
                    &after.unwrap_or_default(),
                    if name == "gate" { &known.own_keys } else { &known.keys },
                    Place {
                        folder,
                        files: if tool.is_some_and(|tool| tool.runs_tests) { tests } else { files },
                    },
                    is_first,
                ),
            };
            loosened.truncate(MOST_NAMED);
            for one in loosened {
                let (file, line) = located(&group.edits, &one);
                if said.insert((file.clone(), one.what.clone())) {
                    findings.push(rule.finding(&file, line, &format!("{name}: {}", one.what)));
                }
            }
        }
    }
    Ok(findings)
}
