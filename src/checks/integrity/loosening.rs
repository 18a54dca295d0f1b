//! Tells whether a change of settings may let more through.

use super::bag::beyond;
use super::knowledge::{KNOWN, Meaning, Meanings};
use super::settings::{IGNORED, Settings};
use crate::repo::globs::Globs;
use crate::repo::paths;
use crate::text::{self, re};

/// The place in `levels` of a warning, and of an error.
const WARNING: usize = 1;
const ERROR: usize = 2;

pub struct Loosened {
    pub what: String,
    /// Words that its line may hold, the most telling first.
    pub clues: Vec<String>,
}

/// The folder from which settings name paths, with all of the repository's files.
#[derive(Clone, Copy)]
pub struct Place<'a> {
    pub folder: &'a str,
    pub files: &'a [String],
}

/// Whether a setting's path, folder or glob takes in the file, which is given from the same folder.
pub fn names(pattern: &str, file: &str) -> bool {
    let pattern = pattern
        .trim_start_matches("<rootDir>/")
        .trim_end_matches("...")
        .trim_start_matches("./")
        .trim_end_matches('/');
    let globs = [
        pattern.to_owned(),
        format!("{pattern}/**"),
        format!("**/{}/**", pattern.trim_start_matches("*/").trim_end_matches("/*")),
    ];
    let globs = if pattern.trim_start_matches("*/").trim_end_matches("/*").contains('/') {
        &globs[..2]
    } else {
        &globs[..]
    };
    ["", "."].contains(&pattern) || Globs::new(globs).is_ok_and(|globs| globs.matches(file))
}

impl Place<'_> {
    fn files(&self) -> impl Iterator<Item = &str> {
        paths::below(self.files, self.folder).iter().filter_map(|file| paths::within(self.folder, file))
    }

    /// Some tools take a regular expression, which may match anywhere.
    fn may_name_a_file(&self, key: &str, pattern: &str) -> bool {
        let is_code = re!(r"[\^$\\|()]|\.\*").is_match(pattern);
        let may_search = key != IGNORED;
        may_search && is_code
            || self.files().any(|file| names(pattern, file) || may_search && file.contains(pattern))
    }

    /// Whether the file is named by one of the patterns, and by none of the others.
    fn loses_a_file(&self, was: &[String], is: &[String]) -> bool {
        let among = |patterns: &[String], file: &str| patterns.iter().any(|pattern| names(pattern, file));
        self.files().any(|file| among(was, file) && !among(is, file))
    }
}

fn level(value: &str) -> Option<usize> {
    KNOWN.settings.levels.iter().position(|words| words.iter().any(|word| word == value))
}

struct Difference<'a> {
    key: &'a str,
    was: Option<&'a Vec<String>>,
    is: Option<&'a Vec<String>>,
    added: Vec<&'a String>,
    removed: Vec<&'a String>,
}

impl Difference<'_> {
    fn lowers_a_level(&self, assumed: usize) -> bool {
        let [added, removed] = [&self.added, &self.removed]
            .map(|all| all.iter().filter_map(|one| level(one)).collect::<Vec<_>>());
        match (added.iter().min(), removed.iter().max()) {
            (Some(is), was) => is < was.unwrap_or(&assumed),
            (None, Some(was)) => *was > 0,
            (None, None) => true,
        }
    }

    /// `sign` is 1 where more is stricter. A limit that is new may replace a stricter default.
    fn eases_a_limit(&self, sign: f64) -> bool {
        let numbers = |all: &[&String]| {
            all.iter().map(|one| one.parse::<f64>().map(|n| n * sign)).collect::<Result<Vec<_>, _>>()
        };
        let (Ok(added), Ok(removed)) = (numbers(&self.added), numbers(&self.removed)) else { return true };
        let is_default_replaced = self.was.is_none()
            && (self.key.starts_with("inputs.") || sign < 0.0 && self.key != "max-warnings");
        is_default_replaced || removed.iter().any(|was| added.is_empty() || added.iter().any(|is| is < was))
    }

    fn loosens(&self, meaning: Meaning, place: Place) -> bool {
        let is = |value: &&String, word: &str| *value == word;
        // A rule's code stands for all that start with it.
        let covers = |wider: &[&String], one: &str| {
            wider.iter().any(|other| {
                *other == "ALL"
                    || re!(r"^[A-Z]+\d*$").is_match(other)
                        && one
                            .strip_prefix(other.as_str())
                            .is_some_and(|rest| rest.bytes().all(|byte| byte.is_ascii_digit()))
            })
        };
        let takes_away = || self.removed.iter().any(|one| !is(one, "false") && !covers(&self.added, one));
        match meaning {
            Meaning::Harmless => false,
            Meaning::Rules => self.lowers_a_level(ERROR),
            Meaning::Lints => self.lowers_a_level(WARNING),
            Meaning::Floors => self.eases_a_limit(1.0),
            Meaning::Ceilings => self.eases_a_limit(-1.0),
            Meaning::Excludes => {
                self.added.iter().any(|one| !one.starts_with('!') && place.may_name_a_file(self.key, one))
            }
            Meaning::Ignores => {
                self.added.iter().any(|one| !is(one, "false") && !covers(&self.removed, one))
                    || self.removed.iter().any(|one| is(one, "false"))
            }
            Meaning::Includes if self.key.contains("python-") => self.was.is_none() || takes_away(),
            Meaning::Includes => match (self.was, self.is) {
                (_, None) => false,
                _ if self.added.iter().any(|one| one.starts_with('!')) => true,
                (Some(was), Some(now)) => place.loses_a_file(was, now),
                (None, Some(now)) => {
                    now.iter().any(|one| place.may_name_a_file(self.key, one))
                        && place.loses_a_file(&[".".to_owned()], now)
                }
            },
            Meaning::Selects => self.was.is_none() || takes_away(),
            Meaning::Enables => takes_away() || self.added.iter().any(|one| is(one, "false")),
        }
    }

    fn described(&self) -> Loosened {
        let shown = |all: &[&String]| {
            text::some_of(&all.iter().map(|one| format!("`{}`", text::clip(one, 100))).collect::<Vec<_>>())
        };
        let what = match (&self.removed[..], &self.added[..]) {
            ([], []) => "is empty".to_owned(),
            ([], added) => format!("gains {}", shown(added)),
            (removed, []) => format!("loses {}", shown(removed)),
            (removed, added) => format!("goes from {} to {}", shown(removed), shown(added)),
        };
        let name = self.key.rsplit('.').next().unwrap_or_default().to_owned();
        let values = self.added.iter().filter(|one| one.len() > 5).map(|one| (*one).clone());
        Loosened { what: format!("`{}` {what}", self.key), clues: values.chain([name]).collect() }
    }
}

/// With `is_first`, the tool had no settings, and only what is known to loosen counts.
pub fn between(
    before: &Settings,
    after: &Settings,
    meanings: &Meanings,
    place: Place,
    is_first: bool,
) -> Vec<Loosened> {
    let keys: indexmap::IndexSet<&String> = after.0.keys().chain(before.0.keys()).collect();
    let is_new_rule = |key: &str| {
        !before.0.contains_key(key)
            && after.0.get(key).is_some_and(|all| all.iter().any(|one| level(one) == Some(ERROR)))
    };
    let mut all = Vec::new();
    for key in keys {
        let (was, is) = (before.0.get(key), after.0.get(key));
        let [then, now] = [was, is].map(|values| values.map_or(&[][..], Vec::as_slice));
        let (added, removed) = (beyond(now, then, String::as_str), beyond(then, now, String::as_str));
        let meaning = meanings.iter().find(|(_, pattern)| pattern.matches(key)).map(|(meaning, _)| *meaning);
        let is_emptied = was.is_none() && meaning == Some(Meaning::Selects);
        let is_option_of_new_rule = key.match_indices('.').any(|(at, _)| is_new_rule(&key[..at]));
        if added.is_empty() && removed.is_empty() && !is_emptied || is_option_of_new_rule {
            continue;
        }
        let difference = Difference { key, was, is, added, removed };
        if meaning.map_or(!is_first, |meaning| difference.loosens(meaning, place)) {
            all.push(difference.described());
        }
    }
    all
}
