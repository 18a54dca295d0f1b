//! lint-staged, in which the nearest configuration takes each file.

use std::collections::BTreeMap;

use super::calls::{Call, Manager, only_delegates};
use super::command;
use crate::import::output::{Hook, verbatim};
use crate::import::patterns::{Star, glob_regex};
use crate::import::sources::{Sources, Unreadable};
use crate::import::yaml::{self, Node};
use crate::repo::paths;
use crate::text::re;

/// Of the configurations in one folder, lint-staged takes the lowest.
pub fn rank(name: &str) -> Option<u8> {
    match name {
        "package.json" | "package.yaml" | "package.yml" => Some(0),
        _ if name.starts_with(".lintstagedrc") => Some(1),
        _ if name.starts_with("lint-staged.config.") => Some(2),
        _ => None,
    }
}

/// One key of a package's manifest. The rest of the manifest is no source of the import.
pub fn manifest_key(sources: &Sources, file: &str, key: &str) -> Option<Node> {
    let source = sources.peek(file).ok().filter(|source| source.contains(key))?;
    let value = yaml::parse(file, &source).ok()?.pop()?.get(key)?.clone();
    sources.record(&format!("{file}#{key}"), &value.json().to_string());
    Some(value)
}

/// A file of data, or a JavaScript module that only exports data.
pub fn configuration(sources: &Sources, file: &str) -> Result<Node, Unreadable> {
    if !re!(r"\.[cm]?[jt]s$").is_match(file) {
        return sources.data(file);
    }
    let source = sources.text(file)?;
    let export =
        re!(r"(?s)^(?:\s|//[^\n]*|/\*.*?\*/)*(?:export default|module\.exports\s*=)\s*(\{.*\});?\s*$");
    let data = export
        .captures(&source)
        .and_then(|found| jsonc_parser::parse_to_serde_value(&found[1], &Default::default()).ok());
    match data {
        Some(data) => Ok(Node::from_json(&data, file, 1)),
        None => Err(Unreadable::new(file, 1, "its configuration is code, which gate does not run")),
    }
}

pub fn hooks(sources: &Sources, calls: &[Call]) -> Vec<Hook> {
    let mut files: Vec<(u8, &String)> =
        sources.files().iter().filter_map(|file| Some((rank(paths::name(file))?, file))).collect();
    files.sort();
    let mut configs: BTreeMap<&str, Result<Node, Unreadable>> = BTreeMap::new();
    for (rank, file) in files {
        let config = if rank == 0 {
            manifest_key(sources, file, "lint-staged").map(Ok)
        } else {
            Some(configuration(sources, file))
        };
        if let Some(config) = config {
            configs.entry(paths::parent(file)).or_insert(config);
        }
    }
    let mut hooks = Vec::new();
    for (folder, config) in &configs {
        let nested =
            configs.keys().filter(|other| *other != folder && paths::within(folder, other).is_some());
        let shared = Hook {
            dir: (!folder.is_empty()).then(|| verbatim(folder)),
            exclude: nested.map(|other| start_of(other)).collect(),
            in_ci: calls.iter().any(|call| call.manager == Manager::LintStaged),
            ..Hook::default()
        };
        match config {
            Ok(config) if config.is_table() => hooks.extend(commands(folder, config, &shared)),
            Ok(config) if config.exists() => {
                hooks.push(Hook::unread(config.unreadable("it is not a table of globs")))
            }
            Ok(_) => {}
            Err(problem) => hooks.push(Hook::unread(problem.clone())),
        }
    }
    hooks
}

fn start_of(folder: &str) -> String {
    if folder.is_empty() { "^".to_owned() } else { format!("^{}/", regex::escape(folder)) }
}

fn commands(folder: &str, config: &Node, shared: &Hook) -> Vec<Hook> {
    let mut hooks = Vec::new();
    for (glob, commands) in config.entries() {
        let (is_negated, glob) = match glob.strip_prefix('!').filter(|rest| !rest.starts_with('(')) {
            Some(rest) => (true, rest),
            None => (false, glob),
        };
        let any_depth = if glob.contains('/') { "" } else { "(?:.*/)?" };
        let pattern =
            format!("{any_depth}{}$", glob_regex(glob.trim_start_matches("./"), Star::WithinFolder));
        let include = start_of(folder) + &if is_negated { format!("(?!{pattern})") } else { pattern };
        for line in commands.flattened() {
            let mut hook = Hook { origin: line.origin(), include: vec![include.clone()], ..shared.clone() };
            match shlex::split(line.str()).filter(|words| !words.is_empty()) {
                Some(words)
                    if words.starts_with(&["git".into(), "add".into()]) || only_delegates(line.str()) =>
                {
                    continue;
                }
                Some(words) => {
                    (hook.name, hook.run) = (paths::name(&words[0]).to_owned(), Some(command(&words, true)))
                }
                None => {
                    (hook.name, hook.left_to_ci) =
                        ("lint-staged".to_owned(), Some("it is not a command".to_owned()))
                }
            }
            hooks.push(hook);
        }
    }
    hooks
}
