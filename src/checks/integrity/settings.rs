//! A tool's settings as a list of values for each key, whichever file or flags they come from.

use indexmap::IndexMap;
use serde_json::Value;

use super::code::{self, Code};
use super::knowledge::KNOWN;
use super::script;
use crate::ecosystem::{Files, config};
use crate::repo::{Repo, paths};
use crate::text::{self, re};

/// The keys for what has none: a command's operands, the lines of an ignore file, and other code or text.
pub const OPERANDS: &str = "paths";
pub const IGNORED: &str = "ignored-files";
const CONTENT: &str = "content";

#[derive(Clone, Default, PartialEq)]
pub struct Settings(pub IndexMap<String, Vec<String>>);

/// In lower case with dashes, but for a flag of one letter.
fn plain(name: &str) -> String {
    if name.len() == 1 {
        return name.to_owned();
    }
    re!("([a-z0-9])([A-Z])").replace_all(name, "$1-$2").to_lowercase().replace('_', "-")
}

fn below(key: &str, name: &str) -> String {
    let name = plain(name);
    match key {
        "" if KNOWN.settings.wrappers.matches(&name) => String::new(),
        "" => name,
        _ => format!("{key}.{name}"),
    }
}

impl Settings {
    pub fn absorb(&mut self, other: Self) {
        other.0.into_iter().for_each(|(key, values)| self.0.entry(key).or_default().extend(values));
    }

    fn set(&mut self, key: &str, value: &str) {
        let value = if ["True", "False"].contains(&value) { value.to_lowercase() } else { value.to_owned() };
        self.0.entry(if key.is_empty() { CONTENT } else { key }.to_owned()).or_default().push(value);
    }

    pub fn add_flags(&mut self, key: &str, words: &[String]) {
        let mut rest = words.iter().filter(|word| *word != "--").peekable();
        while let Some(word) = rest.next() {
            if !word.starts_with('-') {
                self.set(&below(key, OPERANDS), word);
                continue;
            }
            let flag = word.trim_start_matches('-');
            let (name, value) = match flag.split_once('=') {
                Some(given) => given,
                // As in `-Dwarnings`.
                None if re!("^-[A-Z][a-z]").is_match(word) => flag.split_at(1),
                None => {
                    let takes_value = KNOWN.settings.valued.matches(&plain(flag));
                    (
                        flag,
                        rest.next_if(|next| takes_value && !next.starts_with('-'))
                            .map_or("true", String::as_str),
                    )
                }
            };
            value.split(',').for_each(|item| self.set(&below(key, name), item));
        }
    }

    /// In INI, a list is one string.
    fn add_data(&mut self, key: &str, data: &Value, is_ini: bool) {
        let words = |line: &str| shlex::split(line).unwrap_or_else(|| vec![line.to_owned()]);
        match data {
            Value::Object(fields) => {
                fields.iter().for_each(|(name, field)| self.add_data(&below(key, name), field, is_ini))
            }
            Value::String(line) if KNOWN.settings.flags.matches(key) => self.add_flags(key, &words(line)),
            Value::Array(_) if KNOWN.settings.flags.matches(key) => self.add_flags(
                key,
                &crate::ecosystem::files::strings(data).into_iter().map(str::to_owned).collect::<Vec<_>>(),
            ),
            Value::Array(items) => {
                self.0.entry(key.to_owned()).or_default();
                items.iter().for_each(|item| self.add_data(key, item, is_ini));
            }
            Value::String(list) if is_ini => list
                .split([',', if list.contains('\n') { '\n' } else { ' ' }])
                .map(str::trim)
                .filter(|item| !item.is_empty())
                .for_each(|item| self.set(key, item)),
            Value::String(word) => self.set(key, word),
            other => self.set(key, &other.to_string()),
        }
    }

    fn of_program(file: &str, code: &Code, part: Option<&str>) -> Self {
        let mut settings = Self::default();
        if file.ends_with(".py") {
            let hooks = code::parts(&code.tree.root())
                .into_iter()
                .filter(|one| KNOWN.settings.hooks.matches(&code.shape(one)));
            hooks.for_each(|hook| settings.set("hooks", &code.text(&hook)));
            return settings;
        }
        for (names, value) in script::entries(code) {
            let key = names.iter().fold(String::new(), |key, name| below(&key, name));
            // What a list of configurations names, it builds on.
            settings.set(if key.is_empty() { "extends" } else { &key }, &value);
        }
        settings.0.retain(|key, _| part.is_none_or(|part| key.starts_with(&format!("{part}."))));
        settings
    }

    fn of_lines(key: &str, source: &str) -> Self {
        let mut settings = Self::default();
        let lines = source.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#'));
        lines.for_each(|line| settings.set(key, line));
        settings
    }

    /// Of a file, or of the `part` of it. `None` if it has no such part.
    pub fn read(repo: &Repo, file: &str, source: &str, part: Option<&str>) -> Option<Self> {
        if let Some(code) = Code::parse(file, source) {
            return Some(Self::of_program(file, &code, part))
                .filter(|own| part.is_none() || !own.0.is_empty());
        }
        if file.ends_with("ignore") {
            return Some(Self::of_lines(IGNORED, source));
        }
        let ending = paths::name(file).rsplit('.').next().unwrap_or_default();
        let is_ini = !["toml", "json", "jsonc", "yml", "yaml"].contains(&ending)
            && re!(r"(?m)^\[.+\]\s*$").is_match(source);
        let data: Option<Value> = match ending {
            "toml" => toml::from_str(source).ok(),
            _ if is_ini => Files { repo, folder: "" }.ini_of(file, source.to_owned()).ok(),
            _ => jsonc_parser::parse_to_serde_value(source, &Default::default())
                .ok()
                .or_else(|| text::from_yaml(source).ok()),
        };
        // What no parser reads is compared by its lines. A manifest that is broken fails elsewhere.
        let Some(data) = data.filter(Value::is_object) else {
            return part.is_none().then(|| Self::of_lines(CONTENT, source));
        };
        let own = part.map_or(Some(&data), |part| config::part(&data, part))?;
        let last = part.and_then(|part| part.rsplit(['.', ':']).next()).unwrap_or_default();
        // A part keeps its name where it is one value, or one of coverage.py's sections.
        let key = if !own.is_object() || part.is_some_and(|part| part.starts_with("coverage:")) {
            last
        } else {
            ""
        };
        let mut settings = Self::default();
        settings.add_data(&plain(key), own, is_ini);
        Some(settings)
    }
}
