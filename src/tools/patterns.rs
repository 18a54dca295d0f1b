//! Matches commands and names against the lists of `[declared]`.

use crate::pipeline::Declaring;
use crate::repo::paths;
use crate::shell::Word;
use crate::text::{any_wildcard, wildcard};
use crate::tools::COMMANDS;

/// A program by the name that it has on PATH. A script of the repository's own keeps its path.
pub fn program(written: &str) -> &str {
    let name = paths::name(written);
    let is_installed = written.starts_with('/')
        || ["node_modules/", "vendor/bin/", "venv/bin/"].iter().any(|folder| written.contains(folder));
    let name = if is_installed || ["gradlew", "mvnw", "manage.py"].contains(&name) { name } else { written };
    match name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.') {
        plain @ ("python" | "pip") => plain,
        _ => name,
    }
}

/// A pattern is a command's first words. A flag may stand anywhere, and `$` means that only flags follow.
fn fits(pattern: &str, words: &[Word]) -> bool {
    let mut parts = pattern.split(' ');
    if !parts.next().is_some_and(|first| is_one_of(first, program(&words[0].text))) {
        return false;
    }
    let mut operands = words[1..].iter().filter(|word| !word.is_flag());
    for part in parts {
        let holds = match part {
            "$" => operands.next().is_none(),
            flag if flag.starts_with('!') => !words[1..].iter().any(|word| is_flag_named(word, &flag[1..])),
            flag if flag.starts_with('-') => words[1..].iter().any(|word| is_flag_named(word, flag)),
            _ => operands.next().is_some_and(|word| is_one_of(part, &word.text)),
        };
        if !holds {
            return false;
        }
    }
    true
}

fn is_one_of(alternatives: &str, text: &str) -> bool {
    alternatives.split('|').any(|pattern| wildcard(pattern, text))
}

fn is_flag_named(word: &Word, flag: &str) -> bool {
    wildcard(flag, &word.text) || word.text.split_once('=').is_some_and(|(name, _)| name == flag)
}

pub fn matches(patterns: &[String], words: &[Word]) -> bool {
    !words.is_empty() && patterns.iter().any(|pattern| fits(pattern, words))
}

fn words_of(name: &str) -> Vec<String> {
    name.split(|c: char| !c.is_alphanumeric())
        .filter(|word| !word.is_empty())
        .map(str::to_lowercase)
        .collect()
}

/// The stage that the name of a script, a target or a step suggests. Its first telling word decides, so `build:types`
/// builds and `test:build` tests.
pub fn stage_of_name<'a>(name: &str, lists: &'a Declaring) -> Option<&'a str> {
    for word in words_of(name) {
        if let Some((stage, _)) = lists.names.iter().find(|(_, list)| any_wildcard(list, &word)) {
            return Some(stage);
        }
    }
    None
}

pub fn is_suite_name(name: &str) -> bool {
    has_word(name, &COMMANDS.suites)
}

pub fn is_install_name(name: &str) -> bool {
    has_word(name, &COMMANDS.install_names)
}

fn has_word(name: &str, wanted: &[String]) -> bool {
    words_of(name).iter().any(|word| any_wildcard(wanted, word))
}
