//! Matches commands and names against the lists of `[declared]`.

use super::node::Script;
use crate::pipeline::Declaring;
use crate::repo::paths;
use crate::shell::Word;

pub const BUILD: &str = "build";
const SHELL_ENDINGS: [&str; 3] = ["", ".sh", ".bash"];

/// Whether a text fits a pattern in which `*` stands for any text.
pub fn wildcard(pattern: &str, text: &str) -> bool {
    let Some((start, rest)) = pattern.split_once('*') else { return pattern == text };
    let (middle, end) = rest.rsplit_once('*').unwrap_or(("", rest));
    let inner = text.strip_prefix(start).and_then(|text| text.strip_suffix(end));
    inner
        .and_then(|inner| middle.split('*').try_fold(inner, |left, part| Some(left.split_once(part)?.1)))
        .is_some()
}

/// A program by the name that it has on PATH.
pub fn program(written: &str) -> &str {
    // As in `${PREFIX}pip`, where the variable is a folder or nothing.
    let after_variable =
        written.strip_prefix("${").and_then(|rest| rest.split_once('}')).map(|(_, rest)| rest);
    let written = after_variable.filter(|rest| rest.starts_with(char::is_alphabetic)).unwrap_or(written);
    let name = paths::name(written);
    let is_installed = written.starts_with(['/', '~', '$'])
        || ["node_modules/", "vendor/bin/", "venv/bin/"].iter().any(|folder| written.contains(folder));
    let name = if is_installed || ["gradlew", "mvnw", "manage.py"].contains(&name) { name } else { written };
    match name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.') {
        plain @ ("python" | "pip") => plain,
        _ => name,
    }
}

fn is_flag_of(word: &Word, flag: &str) -> bool {
    wildcard(flag, &word.text) || word.text.split_once('=').is_some_and(|(name, _)| name == flag)
}

/// With `anywhere`, the pattern's words may stand apart, as `push` does in `git -C docs push`.
fn fits(pattern: &str, words: &[Word], anywhere: bool) -> bool {
    let mut parts = pattern.split(' ');
    if !parts.next().is_some_and(|first| wildcard(first, program(&words[0].text))) {
        return false;
    }
    let mut operands = words[1..].iter().filter(|word| !word.is_flag());
    parts.all(|part| match part.starts_with('-') {
        true => words[1..].iter().any(|word| is_flag_of(word, part)),
        false if anywhere => operands.any(|word| wildcard(part, &word.text)),
        false => operands.next().is_some_and(|word| wildcard(part, &word.text)),
    })
}

pub fn starts_as(patterns: &[String], words: &[Word]) -> bool {
    patterns.iter().any(|pattern| fits(pattern, words, false))
}

pub fn holds(patterns: &[String], words: &[Word]) -> bool {
    patterns.iter().any(|pattern| fits(pattern, words, true))
}

/// What the name of a script, a target or a job says of it.
#[derive(Debug, Default)]
pub struct Meaning {
    pub stage: Option<String>,
    pub is_suite: bool,
    pub is_no_check: bool,
    /// It publishes or deploys.
    pub is_forbidden: bool,
}

pub fn meaning(name: &str, lists: &Declaring) -> Meaning {
    let name = name.to_lowercase();
    let words: Vec<&str> =
        name.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).collect();
    let says =
        |list: &[String], words: &[&str]| words.iter().any(|word| list.iter().any(|one| wildcard(one, word)));
    // `build:types` builds, and `test:build` tests.
    let first = &words[..words.len().min(1)];
    let builds = lists.names.get_key_value(BUILD).filter(|(_, list)| says(list, first));
    let is_suite = says(&lists.suites, &words);
    let stage = builds.or_else(|| {
        lists.names.iter().find(|(_, list)| says(list, &words) || is_suite && says(list, &["test"]))
    });
    Meaning {
        stage: stage.map(|(stage, _)| stage.clone()),
        is_suite: is_suite && builds.is_none(),
        is_no_check: says(&lists.not_checks, &words),
        is_forbidden: first.iter().any(|word| lists.never.contains(&format!("* {word}"))),
    }
}

/// What a script's name says. A file's ending says nothing. Nor does the folder of one that gate cannot read,
/// unless it holds tests.
pub fn meaning_of(script: &Script, lists: &Declaring) -> Meaning {
    let (folder, name) = (paths::parent(&script.name), paths::name(&script.name));
    let stem = name.rsplit_once('.').map_or(name, |(stem, _)| stem);
    match (script.is_file, SHELL_ENDINGS.contains(&&name[stem.len()..])) {
        (false, _) => meaning(&script.name, lists),
        (true, true) => meaning(&paths::join(folder, stem), lists),
        (true, false) => {
            let mut own = meaning(stem, lists);
            if own.stage.is_none() && ["test", "tests"].contains(&paths::name(folder)) {
                own.stage = meaning("test", lists).stage;
            }
            own
        }
    }
}
