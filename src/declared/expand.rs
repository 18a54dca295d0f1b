//! Follows a command through its launchers and scripts, down to the programs that it starts.

use super::node::{Frame, Kind, Node, Script};
use super::patterns::{self, program};
use super::reader::{Reader, SCRATCH};
use super::words::{SECRET, UNKNOWN, after_flags, shown, texts, without_own_target};
use crate::repo::paths;
use crate::shell::{self, Word};
use crate::text::{self, re};

const DEEPEST_SCRIPTS: usize = 16;
const MOST_FOLLOWED: usize = 20_000;
pub const CALLS_ITSELF: &str = "it calls itself";

impl Reader<'_> {
    /// The commands of some shell text, whose first line is the frame's.
    pub fn text(&self, source: &str, frame: &Frame) -> Vec<Node> {
        let at = |offset: u32| frame.at(&frame.origin.file, frame.origin.line + offset);
        let commands = match shell::read(source, &frame.variables) {
            Ok(commands) => commands,
            Err(fault) => {
                let line = source.lines().nth(fault.line() as usize).unwrap_or_default();
                return at(fault.line()).unread(&text::clip(line.trim(), 200), &fault.to_string());
            }
        };
        let mut nodes = Vec::new();
        for command in commands {
            let mut inner = at(command.line);
            inner.folder = self.folder(&frame.folder, &command.folder);
            if frame.is_in_file && inner.folder.contains('$') {
                inner.folder = self.likely_folder(&command.words, &frame.origin.file);
            }
            inner.may_fail |= command.may_fail;
            inner.is_entangled |= !command.stands_alone;
            command.env.into_iter().for_each(|(name, value)| inner.export(&name, value));
            nodes.extend(self.command(&command.words, &inner));
        }
        nodes
    }

    /// A file finds its own way, as by `cd "$ROOT"`. What it then starts lies beside it, or is named from the root.
    fn likely_folder(&self, words: &[Word], file: &str) -> String {
        let beside = paths::parent(file);
        let is_beside = words.iter().take(2).any(|word| self.is_listed(&paths::join(beside, &word.text)));
        if is_beside { beside.to_owned() } else { String::new() }
    }

    /// A folder that a command names, from the root.
    pub fn folder(&self, from: &str, named: &str) -> String {
        let (whole, root) = (paths::join(from, named), self.repo.root.to_string_lossy());
        if whole == root { String::new() } else { paths::within(&root, &whole).unwrap_or(&whole).to_owned() }
    }

    pub fn command(&self, words: &[Word], frame: &Frame) -> Vec<Node> {
        self.followed.set(self.followed.get() + 1);
        if words.is_empty() || self.followed.get() > MOST_FOLLOWED + 1 {
            return Vec::new();
        }
        if self.followed.get() > MOST_FOLLOWED {
            return frame.unread(
                &shown(words),
                &format!("the declarations are over the limit of {MOST_FOLLOWED} commands"),
            );
        }
        let (lists, words) = (self.lists, &without_own_target(words)[..]);
        if patterns::starts_as(&lists.harmless, words) {
            return Vec::new();
        }
        if let Some((reason, _)) = lists.elsewhere.iter().find(|(_, list)| patterns::starts_as(list, words)) {
            // `sudo apt-get update` prepares the machine, and is no check that is left out.
            let inner = after_flags(&words[1..], &[]);
            let prepares = |words: &[Word]| {
                patterns::holds(&lists.never, words) || patterns::starts_as(&lists.setup, words)
            };
            let only_installs = patterns::holds(&lists.never, words)
                || words[0].text == "sudo" && !inner.is_empty() && prepares(inner);
            return if only_installs {
                frame.node(Kind::Never(shown(words)))
            } else {
                let formatter = self.tool(words, frame).and_then(|nodes| self.as_formatter(nodes.first()?));
                formatter.unwrap_or_else(|| frame.left(&shown(words), reason))
            };
        }
        let nodes = (self.launched(words, frame))
            .or_else(|| self.wrapped(words, frame))
            .or_else(|| self.tool(words, frame))
            .or_else(|| self.by_module(words, frame))
            .or_else(|| self.own_file(words, frame));
        nodes.unwrap_or_else(|| self.other(words, frame))
    }

    pub(super) fn other(&self, words: &[Word], frame: &Frame) -> Vec<Node> {
        let lists = self.lists;
        if patterns::holds(&lists.never, words) || texts(words) == ["yarn"] {
            self.note_wants(words, frame);
            return frame.node(Kind::Never(shown(words)));
        }
        if patterns::starts_as(&lists.opaque, words) {
            return frame.unread(&shown(words), "gate cannot see which checks it starts");
        }
        if frame.is_fetched {
            return frame.left(&shown(words), "its launcher would download it");
        }
        if patterns::starts_as(&lists.setup, words) {
            return frame.node(Kind::Setup(words.to_vec()));
        }
        self.unknowable(words, frame).unwrap_or_else(|| frame.node(Kind::Unknown(words.to_vec())))
    }

    fn note_wants(&self, words: &[Word], frame: &Frame) {
        let is_known = |word: &&Word| !word.is_dynamic && !word.text.contains("__gate_");
        let known = |rest: &[Word]| rest.iter().filter(is_known).map(|word| word.text.clone()).collect();
        match texts(words)[..] {
            [first, "install", ..] if program(first) == "pip" => self.want(&frame.folder, known(&words[2..])),
            ["uv", "pip", "install", ..] => self.want(&frame.folder, known(&words[3..])),
            ["uv", "sync", ..] | ["poetry", "install", ..] => self.want(&frame.folder, known(&words[2..])),
            _ => {}
        }
    }

    /// Why a command cannot be started as it is declared, if it cannot.
    pub(super) fn unknowable(&self, words: &[Word], frame: &Frame) -> Option<Vec<Node>> {
        let may_check = words[0].is_dynamic
            || words[0].text.contains(UNKNOWN)
            || self.catalogue.recognise(words).is_some();
        let unsure = |reason| {
            if may_check { frame.unread(&shown(words), reason) } else { frame.left(&shown(words), reason) }
        };
        let mentions = |mark: &str| words.iter().any(|word| word.text.contains(mark));
        if mentions(SECRET) || frame.env.values().any(|value| value.text.contains(SECRET)) {
            return Some(frame.left(&shown(words), "it needs a secret"));
        }
        if mentions(UNKNOWN) || frame.folder.contains(UNKNOWN) {
            return Some(unsure("it needs a value that only CI has"));
        }
        if frame.folder.starts_with(['/', '$', '~']) || frame.folder.starts_with("..") {
            return Some(frame.left(&shown(words), "it runs outside the repository"));
        }
        for word in words.iter().filter(|word| word.is_dynamic) {
            let inner =
                self.text(&format!(": {}", word.source), &Frame { is_entangled: true, ..frame.clone() });
            if inner.iter().any(|node| node.hazard().is_some()) {
                return Some(
                    frame.left(&shown(words), "one of its words starts a command that gate does not"),
                );
            }
            let mut variables =
                re!(r"\$\{?([A-Za-z_][A-Za-z0-9_]*)\}?(?:[^:]|$)").captures_iter(&word.source);
            let is_usual =
                |name: &str| [SCRATCH, "PWD", "HOME", "PATH"].contains(&name) || frame.env.contains_key(name);
            if frame.within.is_empty() && variables.any(|found| !is_usual(&found[1])) {
                return Some(unsure("it needs a variable that only CI has"));
            }
        }
        None
    }

    /// A script with what `body` finds in it, unless it calls itself or lies too deep.
    pub fn script(&self, script: Script, frame: &Frame, body: impl FnOnce(&Frame) -> Vec<Node>) -> Vec<Node> {
        let key = format!(
            "{}\0{}\0{}\0{}",
            script.splits,
            frame.folder,
            script.name,
            script.whole.as_ref().map_or("", |words| &words[0].text)
        );
        let what = script.whole.as_deref().map_or_else(|| script.name.clone(), shown);
        if frame.within.contains(&key) {
            return if script.is_file { Vec::new() } else { frame.unread(&what, CALLS_ITSELF) };
        }
        if frame.within.len() >= DEEPEST_SCRIPTS {
            return frame.unread(
                &what,
                &format!("it is over the limit of {DEEPEST_SCRIPTS} scripts within each other"),
            );
        }
        if !script.is_file && patterns::meaning(&script.name, self.lists).is_forbidden {
            return frame.node(Kind::Never(what));
        }
        let mut inner = frame.clone();
        inner.within.push(key);
        frame.node(Kind::Script(Script { nodes: body(&inner), ..script }))
    }
}
