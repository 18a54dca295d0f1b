//! The members of a JavaScript workspace, and the tasks that turbo, nx and lerna run in them.

use std::collections::HashSet;

use serde_json::Value;

use super::{parted, passed_on, values};
use crate::declared::node::{Frame, Node};
use crate::declared::patterns::{program, wildcard};
use crate::declared::reader::{Home, Reader, or_named};
use crate::declared::words::texts;
use crate::ecosystem::{Ecosystem, Unreadable, files};
use crate::repo::globs::Globs;
use crate::repo::paths;
use crate::shell::{self, Word};

/// The tasks that one run of turbo or nx starts, each after those that it depends on.
struct Graph<'a> {
    /// By a task's name, its settings.
    tasks: Value,
    members: Vec<&'a Home>,
    seen: HashSet<(&'a str, String)>,
    order: Vec<(&'a Home, String)>,
}

fn is_used_by(other: &Home, home: &Home) -> bool {
    other.manifest.name.as_ref().is_some_and(|name| home.manifest.packages.contains(name))
}

fn selects(selector: &str, home: &Home, root: &str) -> bool {
    // `...` takes in what a package depends on or is used by, and `[main]` what has changed. Both are gate's to work out.
    let plain =
        selector.trim_matches(['.', '^']).split('[').next().unwrap_or_default().trim_matches(['{', '}']);
    let plain = plain.trim_start_matches("./").trim_matches('/');
    let names = [
        home.manifest.name.as_deref(),
        home.manifest.name.as_deref().map(paths::name),
        paths::within(root, &home.folder),
    ];
    plain.is_empty() || names.into_iter().flatten().any(|name| wildcard(plain, name))
}

impl<'a> Graph<'a> {
    fn add(&mut self, home: &'a Home, task: &str) {
        if !self.seen.insert((&home.folder, task.to_owned())) {
            return;
        }
        let own = format!("{}#{task}", home.manifest.name.as_deref().unwrap_or_default());
        let settings = self.tasks.get(own).or(self.tasks.get(task)).cloned().unwrap_or_default();
        for earlier in settings["dependsOn"].as_array().into_iter().flatten() {
            let name = earlier.as_str().or(earlier["target"].as_str()).unwrap_or_default();
            let is_upstream = name.starts_with('^')
                || earlier["dependencies"] == true
                || earlier["projects"] == "dependencies";
            let (package, name) =
                name.trim_start_matches('^').split_once('#').unwrap_or(("", name.trim_start_matches('^')));
            for other in self.members.clone() {
                let is_meant = match package {
                    "" if is_upstream => is_used_by(other, home),
                    "" => other.folder == home.folder,
                    package => other.manifest.name.as_deref() == Some(package),
                };
                if is_meant {
                    self.add(other, name);
                }
            }
        }
        if home.manifest.scripts.contains_key(task) {
            self.order.push((home, task.to_owned()));
        }
    }
}

impl<'a> Reader<'a> {
    /// Each after those that it depends on.
    pub(super) fn members(&self, folder: &str, selectors: &[String]) -> Vec<&'a Home> {
        let root = self.home(Ecosystem::Node, folder).map_or("", |home| &home.folder);
        let files = self.files(root);
        let listed = [
            files.data("pnpm-workspace.yaml").unwrap_or_default()["packages"].take(),
            files.json("package.json").unwrap_or_default()["workspaces"].take(),
        ];
        let anchored = |glob: &str| match glob.strip_prefix('!') {
            Some(glob) => format!("!/{}", glob.trim_start_matches("./").trim_end_matches('/')),
            None => format!("/{}", glob.trim_start_matches("./").trim_end_matches('/')),
        };
        let patterns: Vec<String> = listed.iter().flat_map(files::strings).map(anchored).collect();
        let globs = Globs::new(&patterns).ok().filter(|_| !patterns.is_empty());
        let is_member = |home: &&Home| {
            let inner = paths::within(root, &home.folder).filter(|inner| !inner.is_empty());
            home.ecosystem == Ecosystem::Node
                && inner.is_some_and(|inner| globs.as_ref().is_none_or(|globs| globs.matches(inner)))
        };
        let (out, within): (Vec<&String>, Vec<&String>) =
            selectors.iter().partition(|selector| selector.starts_with('!'));
        let is_selected = |home: &&Home| {
            (within.is_empty() || within.iter().any(|selector| selects(selector, home, root)))
                && !out.iter().any(|selector| selects(&selector[1..], home, root))
        };
        let mut open: Vec<&Home> = self.homes.iter().filter(is_member).filter(is_selected).collect();
        let mut sorted = Vec::new();
        while !open.is_empty() {
            let names: HashSet<&String> =
                open.iter().filter_map(|home| home.manifest.name.as_ref()).collect();
            let (ready, waiting): (Vec<&Home>, Vec<&Home>) =
                open.iter().partition(|home| !home.manifest.packages.iter().any(|name| names.contains(name)));
            let is_cycle = ready.is_empty();
            sorted.extend(ready);
            open = waiting;
            if is_cycle {
                sorted.append(&mut open);
            }
        }
        sorted
    }

    pub(super) fn task_graph(&self, words: &[Word], frame: &Frame) -> Option<Vec<Node>> {
        let filters = ["--filter", "-F", "--scope", "--projects", "-p"];
        let targets = ["-t", "--target", "--targets"];
        let others = [
            "--base",
            "--head",
            "--parallel",
            "--concurrency",
            "--exclude",
            "--cache-dir",
            "-c",
            "--configuration",
        ];
        let (flags, operands) = parted(&words[1..], &[&filters[..], &targets, &others].concat());
        let listed = |names: &[&str]| {
            values(&flags, names)
                .into_iter()
                .flat_map(|list| list.split(','))
                .map(str::to_owned)
                .collect::<Vec<_>>()
        };
        let mut selectors = listed(&filters);
        selectors.extend(listed(&["--exclude"]).into_iter().map(|name| format!("!{name}")));
        let mut tasks = listed(&targets);
        match (program(&words[0].text), &texts(&operands)[..]) {
            ("nx", ["run-many" | "affected", more @ ..])
            | ("turbo" | "lerna", ["run", more @ ..])
            | ("turbo", more) => {
                tasks.extend(more.iter().map(|task| (*task).to_owned()));
            }
            ("nx", ["run", both]) => {
                let (project, task) = both.split_once(':')?;
                (selectors, tasks) = (vec![project.to_owned()], vec![task.to_owned()]);
            }
            ("nx", [task, project]) => {
                (selectors, tasks) = (vec![(*project).to_owned()], vec![(*task).to_owned()])
            }
            _ => return None,
        }
        Some(or_named(self.tasks_in_members(words, &tasks, &selectors, frame), frame))
    }

    fn tasks_in_members(
        &self,
        words: &[Word],
        tasks: &[String],
        selectors: &[String],
        frame: &Frame,
    ) -> Result<Vec<Node>, Unreadable> {
        let root = self.home(Ecosystem::Node, &frame.folder);
        let files = self.files(root.map_or("", |home| &home.folder));
        let (mut turbo, mut nx) = (files.jsonc("turbo.json")?, files.jsonc("nx.json")?);
        let is_turbo = program(&words[0].text) == "turbo";
        let settings = match is_turbo {
            true if turbo["tasks"].is_null() => turbo["pipeline"].take(),
            true => turbo["tasks"].take(),
            false => nx["targetDefaults"].take(),
        };
        let mut graph = Graph {
            tasks: settings,
            members: self.members(&frame.folder, &[]),
            seen: HashSet::new(),
            order: Vec::new(),
        };
        let of_root = files.json("package.json")?["nx"]["includedScripts"].take();
        let mut nodes = Vec::new();
        for task in tasks {
            let (package, name) = task.split_once('#').unwrap_or(("", task));
            let selectors = if package.is_empty() { selectors.to_vec() } else { vec![package.to_owned()] };
            self.members(&frame.folder, &selectors)
                .into_iter()
                .filter(|_| package != "//")
                .for_each(|home| graph.add(home, name));
            let has_root = package == "//"
                || graph.tasks.get(format!("//#{name}")).is_some()
                || !is_turbo && files::strings(&of_root).contains(&name);
            if let Some(root) = root.filter(|_| has_root) {
                graph.add(root, name);
            }
            if !is_turbo && graph.order.iter().all(|(_, known)| known != name) {
                nodes.extend(frame.unread(
                    &format!("{} {name}", shell::line(&words[..1])),
                    "no package has a script of this name",
                ));
            }
        }
        for (home, task) in &graph.order {
            // The tasks that those named depend on get none of their arguments.
            let is_named = tasks.iter().any(|named| named.rsplit('#').next() == Some(task));
            nodes.extend(self.package_script(
                home,
                task,
                if is_named { passed_on(words) } else { &[] },
                frame,
            ));
        }
        Ok(nodes)
    }
}
