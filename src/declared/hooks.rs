//! lefthook, husky and lint-staged.

use super::node::{FileFilter, Frame, Node};
use super::reader::Reader;
use super::yaml::Yaml;
use crate::ecosystem::{Unreadable, files};
use crate::repo::paths;

const LEFTHOOK: [&str; 4] = ["lefthook.yml", "lefthook.yaml", ".lefthook.yml", ".lefthook.yaml"];
const LINT_STAGED: [&str; 4] =
    [".lintstagedrc", ".lintstagedrc.json", ".lintstagedrc.yml", ".lintstagedrc.yaml"];
const FILE_LISTS: [&str; 4] = ["{staged_files}", "{push_files}", "{all_files}", "{files}"];

fn given(globs: Vec<String>, frame: &Frame) -> Frame {
    Frame { files: Some(FileFilter { globs, ..FileFilter::default() }), ..frame.clone() }
}

impl Reader<'_> {
    pub fn lefthook(&self, hooks: &[&str], frame: &Frame) -> Result<Vec<Node>, Unreadable> {
        let Some(file) = LEFTHOOK.into_iter().find(|file| self.is_listed(file)) else {
            return Ok(Vec::new());
        };
        let config: Yaml = self.files("").yaml(file)?.unwrap_or_default();
        let mut open: Vec<&Yaml> = hooks.iter().map(|hook| &config[*hook]).collect();
        let mut nodes = Vec::new();
        for key in ["extends", "remotes"].into_iter().filter(|key| config[*key].is_there()) {
            nodes.extend(
                frame
                    .at(file, config[key].line)
                    .left(&format!("`{key}` of {file}"), "gate does not follow it"),
            );
        }
        while !open.is_empty() {
            let job = open.remove(0);
            if job["skip"].is("true") {
                continue;
            }
            open.extend(
                job["commands"]
                    .entries()
                    .map(|(_, job)| job)
                    .chain(job["jobs"].items())
                    .chain(job["group"].items()),
            );
            for (name, script) in job["scripts"].entries() {
                nodes.extend(frame.at(file, script.line).left(name, "gate does not run lefthook's scripts"));
            }
            let Some(command) = job["run"].text().filter(|command| !command.contains("gate hook run "))
            else {
                continue;
            };
            let root = job["root"].text().unwrap_or_default();
            let mut frame = frame.at(file, job["run"].line).in_folder(&paths::join("", &root));
            if FILE_LISTS.iter().any(|list| command.contains(list)) {
                let globs = job["glob"]
                    .texts()
                    .into_iter()
                    .chain(job["exclude"].texts().into_iter().map(|glob| format!("!{glob}")));
                frame = given(globs.collect(), &frame);
            }
            let quoted = FILE_LISTS
                .iter()
                .flat_map(|list| [format!("\"{list}\""), format!("'{list}'"), (*list).to_owned()]);
            nodes
                .extend(self.text(&quoted.fold(command, |command, list| command.replace(&list, "")), &frame));
        }
        Ok(nodes)
    }

    /// Its hook files, and the hooks that `package.json` holds.
    pub fn husky(&self, frame: &Frame) -> Result<Vec<Node>, Unreadable> {
        let files = self.files("");
        let manifest = files.json("package.json").unwrap_or_default();
        let mut nodes = Vec::new();
        for hook in ["pre-commit", "pre-push"] {
            let file = format!(".husky/{hook}");
            let source = files.text(&file)?.unwrap_or_default();
            let own = source.lines().map(|line| {
                if line.contains("_/husky.sh") || line.ends_with("# gate hook") { "" } else { line }
            });
            nodes.extend(self.text(&own.collect::<Vec<_>>().join("\n"), &frame.at(&file, 1)));
            for table in [&manifest["husky"]["hooks"], &manifest["simple-git-hooks"]] {
                let Some(command) = table[hook].as_str() else { continue };
                nodes.extend(self.text(
                    command,
                    &frame.at("package.json", self.line_with("package.json", &format!("\"{hook}\""))),
                ));
            }
        }
        Ok(nodes)
    }

    /// The first line of a file that holds a text.
    pub fn line_with(&self, file: &str, wanted: &str) -> u32 {
        let source = self.files("").text(file).ok().flatten().unwrap_or_default();
        1 + source.lines().position(|line| line.contains(wanted)).unwrap_or(0) as u32
    }

    /// The first line that starts in one of some ways, from the first that starts with `heading`.
    pub fn line_after(&self, file: &str, heading: &str, starts: &[&str]) -> u32 {
        let source = self.files("").text(file).ok().flatten().unwrap_or_default();
        let first = source.lines().position(|line| line.starts_with(heading)).unwrap_or(0);
        let is_it = |line: &str| starts.iter().any(|start| line.trim_start().starts_with(start));
        1 + (first + source.lines().skip(first).position(is_it).unwrap_or(0)) as u32
    }

    pub fn lint_staged(&self, frame: &Frame) -> Result<Vec<Node>, Unreadable> {
        let files = self.files(&frame.folder);
        let (name, config) = match LINT_STAGED.into_iter().find(|name| files.has(name)) {
            Some(name) => (name, files.yaml(name)?.unwrap_or_default()),
            None => ("package.json", files.json("package.json")?["lint-staged"].take()),
        };
        if !config.is_object() {
            return Ok(frame.left("lint-staged", "its configuration is code, which gate does not run"));
        }
        let file = paths::join(&frame.folder, name);
        let mut nodes = Vec::new();
        for (glob, commands) in config.as_object().into_iter().flatten() {
            // `*.+(js|ts)` is another way to write `*.{js,ts}`.
            let plain = glob
                .replace("+(", "{")
                .replace("@(", "{")
                .replace("?(", "{,")
                .replace('(', "{")
                .replace('|', ",")
                .replace(')', "}");
            let frame = given(vec![plain], &frame.at(&file, self.line_with(&file, glob)));
            nodes.extend(files::strings(commands).into_iter().flat_map(|command| self.text(command, &frame)));
        }
        Ok(nodes)
    }
}
