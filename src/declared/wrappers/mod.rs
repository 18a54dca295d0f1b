//! Programs that run what a file of the repository says.

mod cargo_hack;
mod just;
mod make;
mod packages;
mod poe;
mod python_scripts;
mod tox;
mod workspaces;

use super::node::{Frame, Kind, Node, Script};
use super::patterns::{self, program};
use super::reader::{Reader, or_named};
use super::words::NEEDS_SERVICE;
use super::words::{literals, texts};
use crate::shell::Word;

/// A target of make, just or the like, which can be run only as a whole.
fn target(name: &str, whole: Option<Vec<Word>>) -> Script {
    Script {
        name: name.to_owned(),
        whole,
        splits: false,
        is_packaged: false,
        is_file: false,
        nodes: Vec::new(),
    }
}

/// The values of some flags, as in `-e a,b` and `--filter=c`, and the words that are no flags.
fn parted(words: &[Word], valued: &[&str]) -> (Vec<(String, String)>, Vec<Word>) {
    let (mut flags, mut operands) = (Vec::new(), Vec::new());
    let mut rest = words.iter();
    while let Some(word) = rest.next() {
        match word.text.split_once('=') {
            _ if word.text == "--" => break,
            _ if !word.is_flag() => operands.push(word.clone()),
            Some((name, value)) => flags.push((name.to_owned(), value.to_owned())),
            None if valued.contains(&word.text.as_str()) => {
                flags.push((
                    word.text.clone(),
                    rest.next().map(|value| value.text.clone()).unwrap_or_default(),
                ));
            }
            None => flags.push((word.text.clone(), String::new())),
        }
    }
    (flags, operands)
}

fn values<'a>(flags: &'a [(String, String)], names: &[&str]) -> Vec<&'a str> {
    flags.iter().filter(|(name, _)| names.contains(&name.as_str())).map(|(_, value)| value.as_str()).collect()
}

/// What follows `--`.
fn passed_on(words: &[Word]) -> &[Word] {
    words.iter().position(|word| word.text == "--").map_or(&[], |at| &words[at + 1..])
}

impl Reader<'_> {
    pub fn wrapped(&self, words: &[Word], frame: &Frame) -> Option<Vec<Node>> {
        let rest = &words[1..];
        let read = match (program(&words[0].text), &texts(rest)[..]) {
            ("npm" | "pnpm" | "yarn" | "bun", _) => return self.package_manager(words, frame),
            ("node", ["--run", ..]) => {
                return self.package_manager(&[&literals(&["npm", "run"]), &rest[1..]].concat(), frame);
            }
            ("cargo", ["hack", ..]) => return Some(self.cargo_hack(&rest[1..], frame)),
            ("cargo", [toolchain, "hack", ..]) if toolchain.starts_with('+') => {
                return Some(self.cargo_hack(&rest[2..], frame));
            }
            ("composer", _) => return self.composer(rest, frame),
            ("npm-run-all" | "npm-run-all2" | "run-s" | "run-p", _) => return self.run_all(rest, frame),
            ("concurrently", _) => return self.concurrently(rest, frame),
            ("turbo" | "nx" | "lerna", _) => return self.task_graph(words, frame),
            ("make" | "gmake", _) => self.make(rest, frame).transpose()?,
            ("just", _) => self.just(rest, frame).transpose()?,
            ("tox", ["exec" | "e", ..]) => return Some(self.command(passed_on(rest), frame)),
            ("tox", ["list" | "l" | "config" | "c" | "depends" | "devenv", ..]) => return Some(Vec::new()),
            ("hatch", ["run", ..]) => self.hatch(&rest[1..], frame),
            ("pdm", ["run", ..]) => self.pdm(&rest[1..], frame),
            ("tox", _) => self.tox(rest, frame),
            ("poe", _) => self.poe(rest, frame).transpose()?,
            ("lint-staged", _) => self.lint_staged(frame),
            ("lefthook", ["run", hook, ..]) => self.lefthook(&[hook], frame),
            ("pre-commit" | "prek", ["run", ..]) => {
                let (_, ids) = parted(
                    &rest[1..],
                    &["--hook-stage", "--color", "--from-ref", "--to-ref", "--files", "-c", "--config"],
                );
                let hooks = self.pre_commit(ids.first().map(|id| id.text.as_str()), frame);
                hooks.map(|hooks| self.script(target("pre-commit", None), frame, |_| hooks))
            }
            _ => return None,
        };
        Some(or_named(read, frame))
    }

    /// The scripts and targets with a usual name, each as one job.
    pub fn tasks(&self, is_usual: &dyn Fn(&str) -> bool, frame: &Frame) -> Vec<Vec<Node>> {
        let mut jobs = Vec::new();
        for home in self.homes {
            let names = home.manifest.scripts.keys().filter(|name| is_usual(name));
            jobs.extend(names.map(|name| self.package_script(home, name, &[], frame)));
        }
        let mut folders: Vec<&str> = self.homes.iter().map(|home| home.folder.as_str()).chain([""]).collect();
        folders.sort_unstable();
        folders.dedup();
        for frame in folders.into_iter().map(|folder| frame.in_folder(folder)) {
            jobs.push(or_named(self.tox(&[], &frame), &frame));
            jobs.push(or_named(self.usual_targets(is_usual, &frame), &frame));
            jobs.push(or_named(self.usual_recipes(is_usual, &frame), &frame));
        }
        jobs
    }

    /// The commands of a job or, where something keeps it from running here, the names of its checks.
    pub fn unless(&self, obstacle: Option<&str>, nodes: Vec<Node>) -> Vec<Node> {
        let changes_toolchain = |node: &Node| matches!(&node.kind, Kind::Never(what) if what.starts_with("rustup") && what.contains(" nightly") && (what.contains("default") || what.contains("override")));
        let obstacle =
            obstacle.or(nodes.iter().any(changes_toolchain).then_some("it needs a nightly toolchain"));
        let Some(reason) = obstacle else { return nodes };
        let is_check = |node: &&Node| match &node.kind {
            Kind::Script(script) => !patterns::meaning_of(script, self.lists).is_no_check,
            Kind::Tool(_) | Kind::Unknown(_) | Kind::Left { .. } => true,
            Kind::Setup(_) | Kind::Never(_) => false,
        };
        let each = |node: &Node| {
            let unhindered =
                (reason == NEEDS_SERVICE && self.only_reads_code(node)).then(|| vec![node.clone()]);
            unhindered
                .or_else(|| self.as_formatter(node))
                .unwrap_or_else(|| node.frame.left(&node.shown(), reason))
        };
        nodes.iter().filter(is_check).flat_map(each).collect()
    }

    /// Whether all that it starts are linters and type checkers.
    fn only_reads_code(&self, node: &Node) -> bool {
        let reads = |leaf: &&Node| {
            let Kind::Tool(call) = &leaf.kind else { return false };
            let stage = self.catalogue.get(&call.tool).and_then(|entry| entry.step.stage.as_ref());
            stage.is_some_and(|stage| self.lists.advising.contains(stage))
        };
        let leaves = node.leaves();
        !leaves.is_empty() && leaves.iter().all(reads)
    }

    /// A formatter says much the same on any system and toolchain, so here it judges what a change brings.
    pub(super) fn as_formatter(&self, node: &Node) -> Option<Vec<Node>> {
        let Kind::Tool(call) = &node.kind else { return None };
        let is_stable = !call.arguments.iter().any(|word| word.text.contains("unstable"));
        (is_stable && self.catalogue.get(&call.tool)?.tool.formats)
            .then(|| Frame { judges_new: true, ..node.frame.clone() }.node(node.kind.clone()))
    }
}
