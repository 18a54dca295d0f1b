//! The scripts of Hatch and PDM: named lists of commands, each of which may start with another's name.

use indexmap::IndexMap;
use serde_json::Value;

use super::target;
use crate::declared::node::{Frame, Node, Script};
use crate::declared::reader::Reader;
use crate::declared::words::{UNKNOWN, after_flags};
use crate::ecosystem::{Unreadable, files};
use crate::repo::paths;
use crate::shell::{self, Word};
use crate::text::{self, re};

const MANIFEST: &str = "pyproject.toml";
const DEEPEST_TEMPLATES: usize = 8;

#[derive(Default)]
struct Task {
    lines: Vec<String>,
    env: Vec<(String, String)>,
}

struct Scripts {
    file: String,
    /// The start of the heading under which they stand.
    heading: String,
    /// Hatch's environment, whose name may say what a script's does not, as in `types:run`.
    environment: String,
    tasks: IndexMap<String, Task>,
}

fn variables(table: &Value) -> Vec<(String, String)> {
    let plain = |(name, value): (&String, &Value)| {
        Some((name.clone(), value.as_str().filter(|value| !value.contains('{'))?.to_owned()))
    };
    table.as_object().into_iter().flatten().filter_map(plain).collect()
}

fn owned(list: &Value) -> Vec<String> {
    files::strings(list).into_iter().map(str::to_owned).collect()
}

/// An environment of Hatch's after those that it inherits from.
fn lineage<'v>(environments: &'v Value, name: &'v str) -> Vec<&'v Value> {
    let parent = |name: &&'v str| {
        let own = &environments[*name];
        Some(own["template"].as_str().unwrap_or("default")).filter(|it| it != name && own["detached"] != true)
    };
    let names: Vec<&str> = std::iter::successors(Some(name), parent).take(DEEPEST_TEMPLATES).collect();
    names.into_iter().rev().map(|name| &environments[name]).collect()
}

fn task_of_pdm(script: &Value) -> Task {
    let lines = match (&script["cmd"], &script["shell"], &script["composite"]) {
        _ if script.is_string() => owned(script),
        (Value::Array(_), ..) => {
            vec![text::command_line(&files::strings(&script["cmd"]))]
        }
        (Value::Null, Value::Null, Value::Null) => vec![UNKNOWN.to_owned()],
        (command, source, parts) => [command, source, parts].into_iter().flat_map(owned).collect(),
    };
    Task { lines, env: variables(&script["env"]) }
}

/// Without a place for them, the arguments go last.
fn with_arguments(line: &str, arguments: &str) -> String {
    let line = line.replace("{root}", ".").replace("{/}", "/");
    let place = re!(r"\{args(?::([^{}]*))?\}");
    let value = |found: &regex::Captures| match arguments {
        "" => found.get(1).map_or("", |default| default.as_str()).to_owned(),
        given => given.to_owned(),
    };
    let line = if place.is_match(&line) {
        place.replace_all(&line, value).into()
    } else {
        format!("{line} {arguments}")
    };
    re!(r"(^|[^$])\{[a-z_]+(?::[^{}]*)?\}").replace_all(&line, format!("${{1}}{UNKNOWN}")).into_owned()
}

impl Reader<'_> {
    /// What follows `hatch run`.
    pub(super) fn hatch(&self, words: &[Word], frame: &Frame) -> Result<Vec<Node>, Unreadable> {
        let Some((first, arguments)) = after_flags(words, &[]).split_first() else { return Ok(Vec::new()) };
        let (environment, name) = first.text.split_once(':').unwrap_or(("default", &first.text));
        let environment = environment.split('.').next().filter(|name| !name.is_empty()).unwrap_or("default");
        let files = self.files(&frame.folder);
        let (file, heading, environments) = match files.has("hatch.toml") {
            true => ("hatch.toml", "[envs.", files.toml("hatch.toml")?["envs"].take()),
            false => (MANIFEST, "[tool.hatch.envs.", files.toml(MANIFEST)?["tool"]["hatch"]["envs"].take()),
        };
        if environments[environment].is_null() && environment != "default" {
            return Ok(frame.unread(&format!("hatch run {}", first.text), "gate finds no such environment"));
        }
        let lineage = lineage(&environments, environment);
        let last = |key: &str| lineage.iter().rev().map(|table| &table[key]).find(|value| !value.is_null());
        let listed = |key: &str| last(key).map(owned).unwrap_or_default();
        let mut wanted = [listed("dependencies"), listed("extra-dependencies")].concat();
        wanted.extend(listed("features").iter().map(|extra| format!("--extra={extra}")));
        wanted.extend(listed("dependency-groups").iter().map(|group| format!("--group={group}")));
        self.want(&frame.folder, wanted);

        let mut frame = frame.clone();
        for (name, value) in last("env-vars").map(variables).unwrap_or_default() {
            frame.export(&name, Word::literal(&value));
        }
        let tasks = lineage.iter().flat_map(|table| table["scripts"].as_object().into_iter().flatten());
        let scripts = Scripts {
            file: paths::join(&frame.folder, file),
            heading: format!("{heading}{environment}"),
            environment: environment.to_owned(),
            tasks: tasks
                .map(|(name, lines)| (name.clone(), Task { lines: owned(lines), env: Vec::new() }))
                .collect(),
        };
        Ok(self.script_or_command(&scripts, &format!("{name} {}", shell::line(arguments)), &frame))
    }

    /// What follows `pdm run`.
    pub(super) fn pdm(&self, words: &[Word], frame: &Frame) -> Result<Vec<Node>, Unreadable> {
        let table = self.files(&frame.folder).toml(MANIFEST)?["tool"]["pdm"]["scripts"].take();
        let tasks = table.as_object().into_iter().flatten().map(|(name, it)| (name.clone(), task_of_pdm(it)));
        let scripts = Scripts {
            file: paths::join(&frame.folder, MANIFEST),
            heading: "[tool.pdm.scripts".into(),
            environment: String::new(),
            tasks: tasks.collect(),
        };
        Ok(self.script_or_command(&scripts, &shell::line(after_flags(words, &[])), frame))
    }

    fn script_or_command(&self, scripts: &Scripts, line: &str, frame: &Frame) -> Vec<Node> {
        let (name, arguments) = line.trim().split_once(' ').unwrap_or((line.trim(), ""));
        let title = format!("{} {name}", scripts.environment);
        // A script may have the name of the program that it starts.
        let is_open = frame.within.last().is_some_and(|key| key.contains(&format!("\0{}\0", title.trim())));
        let Some(task) = scripts.tasks.get(name).filter(|_| !is_open) else { return self.text(line, frame) };
        let number = self.line_after(&scripts.file, &scripts.heading, &[&format!("{name} ")]);
        self.script(Script { splits: true, ..target(title.trim(), None) }, frame, |inner| {
            let mut inner = inner.at(&scripts.file, number);
            task.env.iter().for_each(|(name, value)| inner.export(name, Word::literal(value)));
            let each = |line: &String| {
                let frame = Frame { may_fail: inner.may_fail || line.starts_with("- "), ..inner.clone() };
                self.script_or_command(
                    scripts,
                    &with_arguments(line.trim_start_matches("- "), arguments),
                    &frame,
                )
            };
            task.lines.iter().flat_map(each).collect()
        })
    }
}
