//! Which values of variables are secret.

use std::path::Path;

use percent_encoding::percent_decode_str;

use super::shapes::entropy;
use crate::text::re;

/// Masking a shorter value wherever it stands would garble other text.
pub(super) const SHORTEST: usize = 6;
const LONGEST_WORD: usize = 14;
const SHORTEST_RANDOM: usize = 16;

/// Words that make a name a secret's, alone or as the end of a word such as `PGPASSWORD`.
const TELLING: &[&str] =
    &["secret", "token", "password", "passwd", "passphrase", "apikey", "credential", "credentials"];
/// Words that do so only as the last of several.
const TELLING_LAST: &[&str] = &["pass", "pwd", "pw", "pat", "auth", "authorization", "salt", "cookie"];
const KINDS_OF_KEY: &[&str] = &[
    "api",
    "access",
    "private",
    "auth",
    "signing",
    "encryption",
    "master",
    "license",
    "deploy",
    "app",
    "admin",
];
/// Last words that say that the value is about a secret, and not one itself.
const ABOUT: &[&str] = &[
    "file",
    "path",
    "dir",
    "url",
    "uri",
    "endpoint",
    "host",
    "name",
    "id",
    "arn",
    "type",
    "header",
    "prefix",
    "helper",
    "command",
    "algorithm",
    "ttl",
    "expiry",
    "lifetime",
    "timeout",
    "length",
    "limit",
    "enabled",
    "user",
    "username",
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Origin {
    Environment,
    EnvFile,
}

/// A secret, and the text around it without which it is an ordinary word or number.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Secret {
    pub before: String,
    pub value: String,
    pub after: String,
}

impl Secret {
    pub fn anywhere(value: &str) -> Self {
        Self { value: value.to_owned(), ..Self::default() }
    }

    fn between(before: &str, value: &str, after: &str) -> Self {
        Self { before: before.to_owned(), value: value.to_owned(), after: after.to_owned() }
    }
}

/// `DB_PASSWORD` and `dbPassword` as `db`, `password`.
fn words_of(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    let mut last = ' ';
    for letter in name.chars() {
        if last.is_lowercase() && letter.is_uppercase() {
            spaced.push(' ');
        }
        spaced.push(if letter.is_ascii_alphabetic() { letter.to_ascii_lowercase() } else { ' ' });
        last = letter;
    }
    spaced.split_whitespace().map(str::to_owned).collect()
}

fn is_telling(words: &[&str]) -> bool {
    match words {
        [.., last] if ABOUT.contains(last) => false,
        [.., kind, "key"] if KINDS_OF_KEY.contains(kind) => true,
        [_, .., last] if TELLING_LAST.contains(last) => true,
        _ => words.iter().any(|word| TELLING.iter().any(|telling| word.ends_with(telling))),
    }
}

/// Whether other text may well hold the value: a number, a word or two, or anything very short.
fn is_ordinary(value: &str) -> bool {
    let rest = || value.chars().skip(1);
    let is_number = value.chars().all(|c| c.is_ascii_digit() || ".-".contains(c));
    let is_words = value.chars().all(|c| c.is_alphabetic() || " -_.".contains(c))
        && !(rest().any(char::is_uppercase) && rest().any(char::is_lowercase));
    value.len() < SHORTEST || value.len() <= LONGEST_WORD && (is_number || is_words)
}

/// Whether it has a long stretch of letters and digits that looks drawn by chance.
fn looks_random(value: &str) -> bool {
    value.split(|c: char| !c.is_ascii_alphanumeric()).any(|stretch| {
        let changes =
            stretch.as_bytes().windows(2).filter(|pair| pair[0].is_ascii_digit() != pair[1].is_ascii_digit());
        stretch.len() >= SHORTEST_RANDOM && changes.count() >= 3 && entropy(stretch.as_bytes()) >= 3.0
    })
}

/// What a URL holds of secrets: its password, and parameters under telling names.
fn in_url(value: &str) -> Vec<Secret> {
    let mut secrets = Vec::new();
    if let Some(found) = re!(r"://[^:/@ ]*:([^/ ]+)@").captures(value) {
        let (written, decoded) = (&found[1], percent_decode_str(&found[1]).decode_utf8_lossy());
        match is_ordinary(&decoded) {
            true => secrets.push(Secret::between(":", written, "@")),
            false => secrets.extend([Secret::anywhere(written), Secret::anywhere(&decoded)]),
        }
    }
    let parameters = value.split(['?', '&', ';']).skip(1).filter_map(|pair| pair.split_once('='));
    secrets.extend(parameters.flat_map(|(name, value)| secrets_of(name, value, Origin::Environment)));
    secrets
}

/// The secrets in one variable.
pub(super) fn secrets_of(name: &str, value: &str, origin: Origin) -> Vec<Secret> {
    let value = value.trim();
    let mut secrets = if value.contains("://") { in_url(value) } else { Vec::new() };
    let words = words_of(name);
    let words: Vec<&str> = words.iter().map(String::as_str).collect();
    // The environment is full of commits' and jobs' ids, which a `.env` file is not.
    let may_be_key = origin == Origin::EnvFile || matches!(words.last(), Some(&"key" | &"dsn" | &"webhook"));
    let is_secret = is_telling(&words) || may_be_key && looks_random(value);
    let is_switch = ["", "0", "1", "true", "false", "yes", "no", "on", "off", "none", "null"]
        .iter()
        .any(|word| value.eq_ignore_ascii_case(word));
    if !is_secret || is_switch || value.contains('/') && Path::new(value).exists() {
        return secrets;
    }
    if is_ordinary(value) {
        let joints = ["=", "=\"", "='", ": ", ": '", " = ", "': '", "\": \"", "\":\""];
        secrets.extend(joints.map(|joint| Secret::between(&format!("{name}{joint}"), value, "")));
        return secrets;
    }
    secrets.push(Secret::anywhere(value));
    // A key of several lines is printed a line at a time, and a header's value without its `Bearer`.
    let parts = value.split_whitespace().flat_map(|part| part.split("\\n"));
    secrets.extend(parts.filter(|part| looks_random(part)).map(Secret::anywhere));
    secrets
}

/// The names and values of a `.env` file. Its dialects differ, so a line that none explains is passed over, and
/// a value that they read differently comes in each reading.
pub(super) fn of_env_file(source: &str) -> Vec<(&str, String)> {
    let entry = re!(
        r#"(?m)^[ \t]*(?:export[ \t]+)?([A-Za-z0-9_.-]+)[ \t]*[=:][ \t]*(?:"((?:\\.|[^"\\])*)"|'([^']*)'|`([^`]*)`|(.*))"#
    );
    let mut variables = Vec::new();
    for found in entry.captures_iter(source) {
        let name = found.get(1).map_or("", |name| name.as_str());
        let readings = if let Some(quoted) = found.get(2).map(|value| value.as_str()) {
            vec![
                quoted.to_owned(),
                re!(r#"\\(["\\$])"#).replace_all(&quoted.replace("\\n", "\n"), "$1").into_owned(),
            ]
        } else if let Some(literal) = found.get(3).or(found.get(4)) {
            vec![literal.as_str().to_owned()]
        } else {
            let until = |mark| found[5].split(mark).next().unwrap_or_default().to_owned();
            vec![until(" #"), until("#")]
        };
        variables.extend(readings.into_iter().map(|value| (name, value)));
    }
    variables
}
