//! A tool's configuration: whether a project has it, and which other files it takes in.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use indexmap::IndexSet;
use serde_json::Value;

use super::files::{self, Files};
use crate::repo::{Repo, globs, paths};
use crate::text::{self, re};

const MOST_INCLUDED: usize = 200;

/// Parses each file once, however many tools look into it.
pub struct Configs<'a> {
    repo: &'a Repo,
    parsed: RefCell<HashMap<String, Rc<Value>>>,
    names: RefCell<HashMap<String, Rc<Vec<String>>>>,
}

/// The value at a dotted key. An INI section's name may hold dots itself.
pub fn part<'a>(data: &'a Value, key: &str) -> Option<&'a Value> {
    let nested = || {
        let mut splits = key.match_indices('.').map(|(at, _)| (&key[..at], &key[at + 1..]));
        splits.find_map(|(first, rest)| part(data.get(first)?, rest))
    };
    data.get(key).or_else(nested)
}

/// The file of an entry such as `pyproject.toml#tool.black`.
pub fn file_of(entry: &str) -> &str {
    entry.split_once('#').map_or(entry, |(file, _)| file)
}

impl<'a> Configs<'a> {
    pub fn new(repo: &'a Repo) -> Self {
        Self { repo, parsed: RefCell::default(), names: RefCell::default() }
    }

    /// A file that cannot be read has no parts. Its project says so, or else the tool will.
    fn data(&self, path: &str) -> Rc<Value> {
        let read = || Rc::new(Files { repo: self.repo, folder: "" }.data(path).unwrap_or_default());
        self.parsed.borrow_mut().entry(path.to_owned()).or_insert_with(read).clone()
    }

    fn names_in(&self, folder: &str) -> Rc<Vec<String>> {
        let list = || {
            let entries = std::fs::read_dir(self.repo.root.join(folder)).into_iter().flatten().flatten();
            let mut names: Vec<String> =
                entries.map(|entry| entry.file_name().to_string_lossy().into_owned()).collect();
            names.sort();
            Rc::new(names)
        };
        self.names.borrow_mut().entry(folder.to_owned()).or_insert_with(list).clone()
    }

    fn matching(&self, folder: &str, pattern: &str) -> Vec<String> {
        let (folder, pattern) = (paths::join(folder, paths::parent(pattern)), paths::name(pattern));
        let names = self.names_in(&folder);
        let start = pattern.split(['*', '?', '[', '{']).next().unwrap_or_default();
        let end = pattern.rsplit(['*', '?', ']', '}']).next().unwrap_or_default();
        // Compiling a glob costs more than all the rest, so it is done only for a name that may match.
        let mut near: Vec<&String> =
            names.iter().filter(|name| name.starts_with(start) && name.ends_with(end)).collect();
        if start == pattern {
            near.retain(|name| *name == pattern);
        } else if !near.is_empty() {
            let glob = globs::anchored(pattern).map(|glob| glob.compile_matcher());
            near.retain(|name| glob.as_ref().is_ok_and(|glob| glob.is_match(name)));
        }
        near.into_iter().map(|name| paths::join(&folder, name)).collect()
    }

    /// The files that configure a tool in a folder, from the root, each with the key that does.
    pub fn found<'e>(&self, folder: &str, entries: &'e [String]) -> Vec<(String, Option<&'e str>)> {
        let mut found = Vec::new();
        for entry in entries {
            let key = entry.split_once('#').map(|(_, key)| key);
            let files = self.matching(folder, file_of(entry)).into_iter();
            let holding = files.filter(|file| key.is_none_or(|key| part(&self.data(file), key).is_some()));
            found.extend(holding.map(|file| (file, key)));
        }
        found
    }

    /// The repository's files that those name, directly or through another.
    pub fn included(&self, folder: &str, entries: &[String]) -> Vec<String> {
        let mut open = self.found(folder, entries);
        let mut included = IndexSet::new();
        while let Some((file, key)) = open.pop().filter(|_| included.len() < MOST_INCLUDED) {
            let named = self.quoted_in(&file, key).into_iter().filter_map(|name| self.resolve(&file, &name));
            open.extend(named.filter(|other| included.insert(other.clone())).map(|other| (other, None)));
        }
        included.into_iter().collect()
    }

    /// Whether a tool's configuration names a file, or has a pattern with a folder in it that fits the file.
    pub fn names(&self, folder: &str, entries: &[String], file: &str) -> bool {
        for (config, key) in self.found(folder, entries) {
            let Some(inner) = paths::within(paths::parent(&config), file) else { continue };
            let source = match key {
                Some(_) => self.quoted_in(&config, key).join(" "),
                None => {
                    Files { repo: self.repo, folder: "" }.text(&config).ok().flatten().unwrap_or_default()
                }
            };
            let mut words =
                re!(r"[\w@.*/-]+").find_iter(&source).map(|word| word.as_str().trim_start_matches("./"));
            let fits = |word: &str| {
                word.contains(char::is_alphanumeric) && text::wildcard(&word.replace("**/", "*"), inner)
            };
            if words.any(|word| word == paths::name(file) || fits(word)) {
                return true;
            }
        }
        false
    }

    fn quoted_in(&self, file: &str, key: Option<&str>) -> Vec<String> {
        if let Some(key) = key {
            let data = self.data(file);
            return part(&data, key)
                .map(files::strings)
                .unwrap_or_default()
                .into_iter()
                .map(str::to_owned)
                .collect();
        }
        // A configuration may be in any language, so each word with a dot in it is tried as a path.
        let source = Files { repo: self.repo, folder: "" }.text(file).ok().flatten().unwrap_or_default();
        re!(r"[A-Za-z0-9_@./-]*\.[A-Za-z0-9_@./-]+")
            .find_iter(&source)
            .map(|word| word.as_str().to_owned())
            .collect()
    }

    fn resolve(&self, from: &str, name: &str) -> Option<String> {
        let (listed, path) = (self.repo.files().ok()?, paths::join(paths::parent(from), name));
        let endings: &[&str] = if name.starts_with("./") || name.starts_with("../") {
            &["", ".js", ".ts", ".json", "/index.js"]
        } else {
            &[""]
        };
        let mut candidates = endings.iter().map(|ending| format!("{path}{ending}"));
        candidates.find(|candidate| candidate != from && listed.binary_search(candidate).is_ok())
    }
}
