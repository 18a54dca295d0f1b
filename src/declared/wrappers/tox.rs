//! tox's environments, in `tox.ini`, `setup.cfg`, `tox.toml` or `pyproject.toml`.

use serde_json::{Map, Value};

use super::{parted, passed_on, target, values};
use crate::declared::node::{Frame, Node, Script};
use crate::declared::reader::{Reader, SCRATCH};
use crate::ecosystem::{Unreadable, files};
use crate::repo::paths;
use crate::shell::{self, Word};
use crate::text::{self, re};

const MOST_ENVIRONMENTS: usize = 1_000;
const DEEPEST_REFERENCES: usize = 4;

/// Each section of the INI form, whichever form it is written in.
struct Config {
    file: String,
    sections: Value,
}

/// `py{39,310}-lint, docs` as its names.
fn names(list: &str) -> Vec<String> {
    let mut open: Vec<String> =
        re!(r"(?:[^,\s{}]|\{[^{}]*\})+").find_iter(list).map(|name| name.as_str().to_owned()).collect();
    open.reverse();
    let mut names = Vec::new();
    while let Some(name) = open.pop().filter(|_| names.len() + open.len() < MOST_ENVIRONMENTS) {
        match name.split_once('{').and_then(|(start, rest)| Some((start, rest.split_once('}')?))) {
            Some((start, (choices, end))) => {
                open.extend(choices.rsplit(',').map(|choice| format!("{start}{}{end}", choice.trim())))
            }
            None => names.push(name),
        }
    }
    names
}

/// A TOML value as the lines that the INI form would have.
fn as_lines(key: &str, value: &Value) -> String {
    let word = |word: &Value| match word {
        Value::String(text) if text.starts_with("{posargs") => text.clone(),
        // What is put in for a name may be a variable.
        Value::String(text) if text.contains('{') => {
            format!("\"{}\"", re!(r#"["$`\\]"#).replace_all(text, r"\$0"))
        }
        _ if word["replace"] == "env" => text::quote(word["default"].as_str().unwrap_or_default()),
        Value::String(text) => text::quote(text),
        _ if word["replace"] == "posargs" => {
            format!("{{posargs:{}}}", files::strings(&word["default"]).join(" "))
        }
        _ => "{unknown}".to_owned(),
    };
    match value {
        Value::Array(commands) if key.starts_with("commands") => {
            let line = |command: &Value| {
                command.as_array().into_iter().flatten().map(word).collect::<Vec<_>>().join(" ")
            };
            commands.iter().map(line).collect::<Vec<_>>().join("\n")
        }
        Value::Object(table) => {
            table.iter().filter_map(|(name, value)| Some(format!("{name} = {}\n", value.as_str()?))).collect()
        }
        Value::Bool(value) => value.to_string(),
        other => files::strings(other).join("\n"),
    }
}

fn from_toml(tox: &Value) -> Value {
    let section = |table: &Value| -> Value {
        table
            .as_object()
            .into_iter()
            .flatten()
            .map(|(key, value)| (key.clone(), as_lines(key, value).into()))
            .collect::<Map<_, _>>()
            .into()
    };
    let own = tox["env"]
        .as_object()
        .into_iter()
        .flatten()
        .map(|(name, table)| (format!("testenv:{name}"), section(table)));
    let usual = [("tox".to_owned(), section(tox)), ("testenv".to_owned(), section(&tox["env_run_base"]))];
    usual.into_iter().chain(own).collect()
}

impl Config {
    fn raw(&self, section: &str, keys: &[&str]) -> Option<&str> {
        keys.iter().find_map(|key| self.sections[section][key].as_str())
    }

    /// The lines of a setting that hold for an environment.
    fn lines(&self, environment: &str, keys: &[&str], passed: &str, root: &str) -> Vec<String> {
        let is_its = |section: &&String| {
            section
                .strip_prefix("testenv:")
                .is_some_and(|list| names(list).iter().any(|name| name == environment))
        };
        let own = files::keys(&self.sections).filter(is_its).find_map(|section| self.raw(section, keys));
        let mut source = own.or_else(|| self.raw("testenv", keys)).unwrap_or_default().to_owned();
        for _ in 0..DEEPEST_REFERENCES {
            let value = |found: &regex::Captures| {
                text::clip(self.raw(&found[1], &[&found[2]]).unwrap_or_default(), 8192)
            };
            source = text::clip(&re!(r"\{\[([^\]]+)\]([\w-]+)\}").replace_all(&source, value), 65_536);
        }
        let factors: Vec<&str> = environment.split('-').collect();
        let has = |factor: &str| {
            factor.strip_prefix('!').map_or(factors.contains(&factor), |other| !factors.contains(&other))
        };
        let holding = |line: &str| match re!(r"^([\w{}.!,-]+(?:, *[\w{}.!-]+)*):\s+(.*)").captures(line) {
            Some(found) => {
                names(&found[1]).iter().any(|choice| choice.split('-').all(has)).then(|| found[2].to_owned())
            }
            None => Some(line.to_owned()),
        };
        let value = |found: &regex::Captures| match found[1].split_once(':').unwrap_or((&found[1], "")) {
            ("posargs", default) if passed.is_empty() => default.to_owned(),
            ("posargs", _) => passed.to_owned(),
            ("env", rest) => rest.split_once(':').map_or("", |(_, default)| default).to_owned(),
            ("tty", rest) => rest.split_once(':').map_or("", |(_, otherwise)| otherwise).to_owned(),
            ("", "") => ":".to_owned(),
            (name, _) => match name.replace('_', "").as_str() {
                "/" => "/".to_owned(),
                "toxinidir" | "toxroot" => root.to_owned(),
                "envname" => environment.to_owned(),
                "envpython" | "basepython" => "python".to_owned(),
                "envbindir" => "/bin".to_owned(),
                "envtmpdir" | "envdir" | "toxworkdir" | "workdir" | "tempdir" | "envlogdir" => {
                    format!("$\u{1}{SCRATCH}\u{2}")
                }
                _ => crate::declared::words::UNKNOWN.to_owned(),
            },
        };
        let filled = |line: String| {
            let inner = re!(r"\{([^{}]*)\}");
            inner
                .replace_all(&inner.replace_all(&line, value), value)
                .replace('\u{1}', "{")
                .replace('\u{2}', "}")
        };
        source
            .replace("\\\n", " ")
            .lines()
            .map(str::trim)
            .filter(|line| !line.is_empty() && !line.starts_with('#'))
            .filter_map(holding)
            .map(filled)
            .collect()
    }
}

impl Reader<'_> {
    fn tox_config(&self, folder: &str) -> Result<Option<Config>, Unreadable> {
        let files = self.files(folder);
        let config = |name: &str, sections| Ok(Some(Config { file: paths::join(folder, name), sections }));
        if files.has("tox.ini") {
            return config("tox.ini", files.ini("tox.ini")?);
        }
        if files.has("tox.toml") {
            return config("tox.toml", from_toml(&files.toml("tox.toml")?));
        }
        let mut setup = files.ini("setup.cfg").unwrap_or_default();
        if let Some(tox) = setup.get("tox:tox").cloned() {
            setup["tox"] = tox;
            return config("setup.cfg", setup);
        }
        let project = files.toml("pyproject.toml").unwrap_or_default();
        match (&project["tool"]["tox"], project["tool"]["tox"]["legacy_tox_ini"].as_str()) {
            (Value::Null, _) => Ok(None),
            (_, Some(source)) => config("pyproject.toml", files.ini_of("pyproject.toml", source.to_owned())?),
            (tox, None) => config("pyproject.toml", from_toml(tox)),
        }
    }

    pub(super) fn tox(&self, words: &[Word], frame: &Frame) -> Result<Vec<Node>, Unreadable> {
        let Some(config) = self.tox_config(&frame.folder)? else { return Ok(Vec::new()) };
        let (flags, _) = parted(
            words,
            &["-e", "-f", "-m", "-c", "--installpkg", "--colored", "--skip-missing-interpreters"],
        );
        if !values(&flags, &["--notest", "--version"]).is_empty() {
            return Ok(Vec::new());
        }
        let joined =
            flags.iter().filter_map(|(flag, _)| flag.strip_prefix("-e")).filter(|rest| !rest.is_empty());
        let asked: Vec<&str> = values(&flags, &["-e"])
            .into_iter()
            .chain(joined)
            .chain(frame.variables.get("TOXENV").map(String::as_str))
            .collect();
        let listed = config.raw("tox", &["envlist", "env_list"]).unwrap_or_default();
        let mut environments = names(&asked.join(","));
        // Where CI computes the name, it is one of those listed.
        if environments.is_empty()
            || environments.iter().any(|name| name == "ALL" || name.contains("__gate_") || name.contains('$'))
        {
            environments = names(listed);
        }
        if environments.is_empty() {
            environments.push("py".into());
            let own = files::keys(&config.sections).filter_map(|section| section.strip_prefix("testenv:"));
            environments
                .extend(own.filter(|_| words.is_empty() && frame.origin.file.is_empty()).flat_map(names));
        }
        let (passed, root) =
            (shell::line(passed_on(words)), paths::join(&self.repo.root.to_string_lossy(), &frame.folder));
        let (mut nodes, mut seen) = (Vec::new(), Vec::new());
        for name in environments {
            let setting = |keys: &[&str]| {
                config.lines(&name, keys, &passed, if keys[0] == "commands" { "." } else { &root })
            };
            let commands = [setting(&["commands_pre"]), setting(&["commands"])].concat();
            // Environments that differ only in what they install are left to CI.
            if seen.contains(&commands) || name.starts_with("pypy") {
                continue;
            }
            seen.push(commands.clone());
            let mut inner =
                frame.in_folder(&self.folder(&frame.folder, &setting(&["changedir", "change_dir"]).concat()));
            inner.may_fail |= setting(&["ignore_outcome"]).concat().eq_ignore_ascii_case("true");
            for line in setting(&["setenv", "set_env"])
                .iter()
                .filter(|line| !line.contains("__gate_") && !line.contains(SCRATCH))
            {
                if let Some((variable, value)) = line.split_once('=') {
                    inner.export(variable.trim(), Word::literal(value.trim()));
                }
            }
            let listing = |keys: &[&str]| {
                setting(keys)
                    .join(",")
                    .split(',')
                    .map(|one| one.trim().to_owned())
                    .filter(|one| !one.is_empty())
                    .collect::<Vec<_>>()
            };
            let mut wanted: Vec<String> = setting(&["deps"])
                .into_iter()
                .flat_map(|line| match line.strip_prefix("-r") {
                    Some(file) => vec!["-r".to_owned(), file.trim().to_owned()],
                    None => vec![line],
                })
                .collect();
            wanted.extend(listing(&["extras"]).into_iter().map(|extra| format!("--extra={extra}")));
            wanted
                .extend(listing(&["dependency_groups"]).into_iter().map(|group| format!("--group={group}")));
            self.want(&frame.folder, wanted);
            // An environment that is named after a Python runs the tests.
            let is_python =
                |factor: &str| factor == "py" || factor.starts_with("py3") || factor.starts_with("3.");
            let title = if name.split('-').any(is_python) { format!("{name} tests") } else { name.clone() };
            nodes.extend(self.script(Script { splits: true, ..target(&title, None) }, &inner, |inner| {
                let has_own = config.sections[format!("testenv:{name}")]["commands"].is_string();
                let heading = if has_own { format!("[testenv:{name}]") } else { "[testenv]".to_owned() };
                let each = |command: &String| {
                    let words = command.split_whitespace().take(2).take_while(|word| !word.contains('$'));
                    let words: Vec<&str> = words.collect();
                    let section = self.line_after(&config.file, &heading, &["commands"]);
                    let source = self.files("").text(&config.file).ok().flatten().unwrap_or_default();
                    let find = |start: &str| {
                        source.lines().skip(section as usize - 1).position(|line| line.contains(start))
                    };
                    let below = find(&words.join(" ")).or_else(|| find(words.first()?)).unwrap_or(0);
                    let frame = inner.at(&config.file, section + below as u32);
                    let may_fail = inner.may_fail || command.starts_with('-');
                    self.text(command.trim_start_matches(['-', ' ']), &Frame { may_fail, ..frame })
                };
                commands.iter().flat_map(each).collect()
            }));
        }
        Ok(nodes)
    }
}
