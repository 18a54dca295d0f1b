//! Adds gate's stop hook to the coding agents' settings, and takes it out.

use std::io::ErrorKind;
use std::path::Path;
use std::time::Duration;

use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::kind::cannot_change;
use crate::pipeline::{Diagnostic, Diagnostics};
use crate::record::store;
use crate::text;

const AGENTS: &str = include_str!("../../../presets/agents.toml");
/// The agent waits this much longer than gate, so that gate can say why it stopped.
const MARGIN: Duration = Duration::from_secs(60);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Agent {
    signs: Vec<String>,
    file: String,
    version: Option<u32>,
    event: String,
    entry: Value,
}

fn all() -> IndexMap<String, Agent> {
    toml::from_str(AGENTS).expect("the embedded table of agents")
}

fn filled(template: &Value, command: &str, wait: Duration) -> Value {
    match template {
        Value::Object(keys) => {
            keys.iter().map(|(key, inner)| (key.clone(), filled(inner, command, wait))).collect()
        }
        Value::Array(items) => items.iter().map(|inner| filled(inner, command, wait)).collect(),
        _ if template == "COMMAND" => command.into(),
        _ if template == "SECONDS" => wait.as_secs().into(),
        _ if template == "MILLISECONDS" => (wait.as_secs() * 1000).into(),
        _ => template.clone(),
    }
}

/// Takes gate's entries out of a list, and out of the groups in it.
fn take_out(entries: &mut Vec<Value>) {
    let is_gates = |entry: &Value| {
        let command = entry["command"].as_str().or(entry["bash"].as_str());
        command.is_some_and(|command| command.contains("gate hook agent"))
    };
    entries.retain_mut(|entry| match entry.get_mut("hooks").and_then(Value::as_array_mut) {
        Some(group) if group.iter().any(is_gates) => {
            take_out(group);
            !group.is_empty()
        }
        _ => !is_gates(entry),
    });
}

impl Agent {
    fn read(&self, root: &Path) -> Result<Map<String, Value>, Diagnostics> {
        let source = match text::read(&root.join(&self.file), 16 * text::MIB) {
            Err(error) if error.kind() == ErrorKind::NotFound => String::new(),
            read => read.map_err(cannot_change(Path::new(&self.file)))?,
        };
        if source.trim().is_empty() {
            return Ok(Map::new());
        }
        serde_json::from_str(&source).map_err(|error| {
            let help = "gate edits only plain JSON, since it would lose the comments".to_owned();
            Diagnostic::new(format!("{}:{}: {error}", self.file, error.line())).help(help).into()
        })
    }

    fn entries<'a>(&self, settings: &'a mut Map<String, Value>) -> Result<&'a mut Vec<Value>, Diagnostics> {
        let hooks = settings.entry("hooks").or_insert(json!({})).as_object_mut();
        let entries = hooks.and_then(|hooks| hooks.entry(&self.event).or_insert(json!([])).as_array_mut());
        entries.ok_or_else(|| format!("{}: `hooks.{}` is not a list", self.file, self.event).into())
    }

    fn write(&self, root: &Path, settings: &Map<String, Value>) -> Result<(), Diagnostics> {
        let path = root.join(&self.file);
        store::write_atomically(&path, |file| writeln!(file, "{}", serde_json::to_string_pretty(settings)?))
            .map_err(cannot_change(&path))
    }
}

/// Those that are named, else those that the repository uses, else all. Gives a line for each.
pub fn add(
    root: &Path,
    named: &[String],
    command: &str,
    timeout: Duration,
) -> Result<Vec<String>, Diagnostics> {
    let mut agents = all();
    if let Some(unknown) = named.iter().find(|name| !agents.contains_key(*name)) {
        return Err(Diagnostic::new(format!("gate knows no agent `{unknown}`"))
            .help(text::suggest(unknown, agents.keys()))
            .into());
    }
    let is_used = |agent: &Agent| agent.signs.iter().any(|sign| root.join(sign).exists());
    if !named.is_empty() {
        agents.retain(|name, _| named.contains(name));
    } else if agents.values().any(is_used) {
        agents.retain(|_, agent| is_used(agent));
    }
    // Nothing is written unless every file can be read.
    let mut changed = Vec::new();
    for (name, agent) in &agents {
        let command = format!("{command} --for {name}");
        let mut settings = agent.read(root)?;
        if let Some(version) = agent.version {
            settings.entry("version").or_insert(version.into());
        }
        let entries = agent.entries(&mut settings)?;
        take_out(entries);
        entries.push(filled(&agent.entry, &command, timeout + MARGIN));
        changed.push((agent, settings, format!("{} runs `{command}`\n", agent.file)));
    }
    changed.into_iter().map(|(agent, settings, line)| agent.write(root, &settings).map(|()| line)).collect()
}

/// Gives the files that gate was in.
pub fn remove(root: &Path) -> Result<Vec<String>, Diagnostics> {
    let mut files = Vec::new();
    for agent in all().values() {
        let path = root.join(&agent.file);
        if !text::read(&path, 16 * text::MIB).is_ok_and(|source| source.contains("gate hook agent")) {
            continue;
        }
        let mut settings = agent.read(root)?;
        take_out(agent.entries(&mut settings)?);
        if let Some(hooks) = settings.get_mut("hooks").and_then(Value::as_object_mut) {
            hooks.retain(|event, entries| *event != agent.event || *entries != json!([]));
        }
        settings.retain(|key, value| key != "hooks" || *value != json!({}));
        match settings.keys().all(|key| key == "version") {
            true => std::fs::remove_file(&path).map_err(cannot_change(&path))?,
            false => agent.write(root, &settings)?,
        }
        files.push(agent.file.clone());
    }
    Ok(files)
}
