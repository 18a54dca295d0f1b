//! The tasks of Poe the Poet, in `pyproject.toml`.

use serde_json::Value;

use super::{parted, target};
use crate::declared::node::{Frame, Kind, Node, Script};
use crate::declared::reader::Reader;
use crate::declared::words::literals;
use crate::ecosystem::Unreadable;
use crate::repo::paths;
use crate::shell::Word;

impl Reader<'_> {
    pub(super) fn poe(&self, words: &[Word], frame: &Frame) -> Result<Option<Vec<Node>>, Unreadable> {
        let (_, operands) = parted(words, &[]);
        let Some(name) = operands.first() else { return Ok(None) };
        let has_tasks = |folder: &&str| {
            self.files(folder).toml("pyproject.toml").is_ok_and(|data| !data["tool"]["poe"].is_null())
        };
        let Some(folder) = paths::upwards(&frame.folder).find(has_tasks) else { return Ok(None) };
        let mut settings = self.files(folder).toml("pyproject.toml")?["tool"]["poe"].take();
        let mut file = paths::join(folder, "pyproject.toml");
        for included in crate::ecosystem::files::strings(&settings["include"].clone()) {
            if settings["tasks"][&name.text].is_null() && included.ends_with(".toml") {
                settings = self.files(folder).toml(included)?["tool"]["poe"].take();
                file = paths::join(folder, included);
            }
        }
        // A task runs beside its file, and PWD stays where poe was started.
        let started = paths::relative(folder, &frame.folder);
        let mut frame = frame.in_folder(folder);
        let known = [("PWD", started.as_str()), ("POE_PWD", &started), ("POE_ROOT", ".")];
        frame.variables.extend(known.map(|(name, value)| (name.to_owned(), value.to_owned())));
        Ok(Some(self.poe_task(&settings["tasks"], &name.text, &file, &frame)))
    }

    fn poe_task(&self, tasks: &Value, name: &str, file: &str, frame: &Frame) -> Vec<Node> {
        let whole = literals(&["poe", name]);
        if tasks[name].is_null() {
            return frame.unread(&format!("poe {name}"), "gate finds no such task");
        }
        let line = self.line_after(
            file,
            "[tool.poe",
            &[&format!("{name} "), &format!("\"{name}\""), &format!("[tool.poe.tasks.{name}]")],
        );
        self.script(Script { splits: true, ..target(name, Some(whole.clone())) }, frame, |inner| {
            let (task, inner) = (&tasks[name], inner.at(file, line));
            let command = |task: &Value| {
                task["cmd"].as_str().or(task["shell"].as_str()).map(|source| self.text(source, &inner))
            };
            let part = |task: &Value| match task.as_str().or(task["ref"].as_str()) {
                Some(other) => self.poe_task(tasks, other.split(' ').next().unwrap_or(other), file, &inner),
                None => command(task).unwrap_or_else(|| inner.node(Kind::Unknown(whole.clone()))),
            };
            match (task.as_str(), task.as_array().or(task["sequence"].as_array())) {
                (Some(source), _) => self.text(source, &inner),
                (None, Some(parts)) => parts.iter().flat_map(part).collect(),
                (None, None) => part(task),
            }
        })
    }
}
