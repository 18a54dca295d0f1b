//! Follows a command through its launchers and scripts, down to the programs that it starts.

use super::catalogue::{Entry, without};
use super::node::{Frame, Kind, Node, Script};
use super::patterns::{self, program};
use super::reader::{Reader, SCRATCH};
use crate::repo::paths;
use crate::shell::{self, Word};
use crate::text::{self, re};

const DEEPEST_SCRIPTS: usize = 16;
const MOST_FOLLOWED: usize = 20_000;
/// Stand in a command for what only CI knows.
pub const UNKNOWN: &str = "__gate_unknown__";
pub const CALLS_ITSELF: &str = "it calls itself";
pub const SECRET: &str = "__gate_secret__";
const SHELLS: [&str; 4] = ["sh", "bash", "zsh", "dash"];

pub fn texts(words: &[Word]) -> Vec<&str> {
    words.iter().map(|word| word.text.as_str()).collect()
}

pub fn literals(words: &[&str]) -> Vec<Word> {
    words.iter().map(|word| Word::literal(word)).collect()
}

/// Drops the flags at the start. `valued` are those that take the next word too.
pub fn after_flags<'w>(mut words: &'w [Word], valued: &[String]) -> &'w [Word] {
    while let Some(flag) = words.first().filter(|word| word.is_flag() || word.text.starts_with('+')) {
        let length = if valued.contains(&flag.text) { 2 } else { 1 };
        words = &words[length.min(words.len())..];
    }
    words
}

fn shown(words: &[Word]) -> String {
    shell::line(words).replace(UNKNOWN, "${{ … }}").replace(SECRET, "${{ secrets.… }}")
}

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
            inner.may_fail |= command.may_fail;
            inner.is_entangled |= !command.stands_alone;
            command.env.into_iter().for_each(|(name, value)| inner.export(&name, value));
            nodes.extend(self.command(&command.words, &inner));
        }
        nodes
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
        let lists = self.lists;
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
                frame.left(&shown(words), reason)
            };
        }
        let nodes = (self.launched(words, frame))
            .or_else(|| self.wrapped(words, frame))
            .or_else(|| self.tool(words, frame))
            .or_else(|| self.by_module(words, frame))
            .or_else(|| self.own_file(words, frame));
        nodes.unwrap_or_else(|| self.other(words, frame))
    }

    fn other(&self, words: &[Word], frame: &Frame) -> Vec<Node> {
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
    fn unknowable(&self, words: &[Word], frame: &Frame) -> Option<Vec<Node>> {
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

    /// `npx`, `uv run`, `env` and the like start the rest of their line.
    fn launched(&self, words: &[Word], frame: &Frame) -> Option<Vec<Node>> {
        let all = self
            .lists
            .launchers
            .iter()
            .map(|one| (one, false))
            .chain(self.lists.fetchers.iter().map(|one| (one, true)));
        let starts = |name: &str| {
            let parts: Vec<&str> = name.split(' ').collect();
            let own = words
                .iter()
                .enumerate()
                .map(|(at, word)| if at == 0 { program(&word.text) } else { &word.text });
            own.take(parts.len()).eq(parts.iter().copied()).then_some(parts.len())
        };
        let (length, name, valued, fetches) = all
            .filter_map(|((name, valued), fetches)| Some((starts(name)?, name, valued, fetches)))
            .max_by_key(|(length, ..)| *length)?;
        let mut rest = after_flags(&words[length..], valued);
        let flags = &words[length..words.len() - rest.len()];
        let mut inner = frame.clone();
        while let Some((name, value)) = rest.first().and_then(|word| {
            re!(r"(?s)^([A-Za-z_]\w*)=(.*)$")
                .captures(&word.text)
                .map(|found| (found[1].to_owned(), found[2].to_owned()))
        }) {
            let source = rest[0].source.split_once('=').map_or("", |(_, source)| source).to_owned();
            inner.export(
                &name,
                if rest[0].is_dynamic {
                    Word { text: value, source, is_dynamic: true }
                } else {
                    Word::literal(&value)
                },
            );
            rest = &rest[1..];
        }
        let mut rest = rest.to_vec();
        let pinned =
            rest.first().and_then(|first| first.text.rsplit_once('@').or(first.text.split_once("==")));
        if let Some((package, _)) = pinned.filter(|(package, _)| !package.is_empty()) {
            inner.pins = vec![rest[0].text.clone()];
            rest[0] = Word::literal(paths::name(package));
        }
        inner.is_fetched |= fetches || !inner.pins.is_empty();
        if name == "uv run" {
            self.want(&frame.folder, flags.iter().map(|word| word.text.clone()).collect());
        }
        if let Some(place) =
            flags.iter().position(|flag| flag.text == "--directory").and_then(|at| flags.get(at + 1))
        {
            inner.folder = self.folder(&frame.folder, &place.text);
        }
        if flags.iter().any(|flag| flag.text == "-m") {
            rest.splice(..0, literals(&["python", "-m"]));
        } else if rest.first().is_some_and(|first| first.text.ends_with(".py")) {
            rest.insert(0, Word::literal("python"));
        }
        let nodes = self.command(&rest, &inner);
        // What gate does not know keeps the launcher that finds it.
        Some(match &nodes[..] {
            [Node { kind: Kind::Unknown(_), .. }] => frame.node(Kind::Unknown(words.to_vec())),
            _ => nodes,
        })
    }

    fn tool(&self, words: &[Word], frame: &Frame) -> Option<Vec<Node>> {
        // Which release of the toolchain runs it is left to CI.
        let is_toolchain = |at: usize| at == 1 && words[0].text == "cargo" && words[1].text.starts_with('+');
        let words: &[Word] =
            &(0..words.len()).filter(|at| !is_toolchain(*at)).map(|at| words[at].clone()).collect::<Vec<_>>();
        let (entry, mut call) = self.catalogue.recognise(words)?;
        // Where CI keeps its coverage does not decide whether the tests pass.
        if let Some(coverage) = &entry.tool.coverage
            && call.arguments.iter().any(|word| word.text.contains(UNKNOWN))
        {
            call.arguments = without(&call.arguments, &coverage.drops);
        }
        if entry.tool.wraps {
            return Some(self.measured(entry, words, frame));
        }
        // The tool's own folders stand in for those of the declaration.
        let kept = [&call.program[..], &call.arguments].concat();
        let folder = if entry.tool.keeps.is_some() && frame.folder.starts_with(['/', '$', '.']) {
            ""
        } else {
            &frame.folder
        };
        let frame = frame.in_folder(folder);
        Some(self.unknowable(&kept, &frame).unwrap_or_else(|| frame.node(Kind::Tool(call))))
    }

    /// `c8 mocha`: the tool that a coverage tool starts, with that before it.
    fn measured(&self, entry: &Entry, words: &[Word], frame: &Frame) -> Vec<Node> {
        let is_program = |word: &Word| !word.is_flag() && !word.text.contains(['*', '=']);
        for start in (1..words.len()).filter(|start| is_program(&words[*start])) {
            let mut nodes = self.command(&words[start..], frame);
            if nodes.iter().any(|node| node.hazard().is_some()) {
                return nodes;
            }
            let mut inner = &mut nodes[..];
            loop {
                match inner {
                    [Node { kind: Kind::Tool(call), .. }] => {
                        call.wrap = Some(Box::new(entry.with(&words[1..start])));
                        return nodes;
                    }
                    [Node { kind: Kind::Script(script), .. }] => inner = &mut script.nodes[..],
                    _ => break,
                }
            }
        }
        self.other(words, frame)
    }

    fn by_module(&self, words: &[Word], frame: &Frame) -> Option<Vec<Node>> {
        if program(&words[0].text) != "python" {
            return None;
        }
        let rest = after_flags(&words[1..], &["-W".into(), "-X".into()]);
        let flags = &words[1..words.len() - rest.len()];
        if !flags.last().is_some_and(|flag| flag.text.ends_with('m') && !flag.text.starts_with("--")) {
            return self.tool(rest.get(..).filter(|rest| !rest.is_empty())?, frame);
        }
        let mut inner = Frame { by_module: true, ..frame.clone() };
        let joined =
            flags.iter().filter_map(|word| word.text.strip_prefix("-W")).find(|value| !value.is_empty());
        let apart = flags.iter().position(|word| word.text == "-W").and_then(|at| flags.get(at + 1));
        if let Some(warnings) = joined.or(apart.map(|word| word.text.as_str())) {
            inner.export("PYTHONWARNINGS", Word::literal(warnings));
        }
        let nodes = self.command(rest, &inner);
        (!matches!(&nodes[..], [Node { kind: Kind::Unknown(_), .. }])).then_some(nodes)
    }

    /// A file of the repository that is run, by itself or by an interpreter. Shell is read; of the rest only the name is.
    fn own_file(&self, words: &[Word], frame: &Frame) -> Option<Vec<Node>> {
        let first = program(&words[0].text);
        let is_shell = SHELLS.contains(&first) || first == "source" || first == ".";
        let is_interpreter = is_shell || self.lists.interpreters.iter().any(|known| known == first);
        let rest = if is_interpreter { after_flags(&words[1..], &["-o".into()]) } else { words };
        let named = rest.first().filter(|named| is_interpreter || named.text.contains('/'))?;
        let flags = &words[..words.len() - rest.len()];
        if is_shell && flags.last().is_some_and(|flag| flag.is_flag() && flag.text.ends_with('c')) {
            return Some(self.text(&named.text, frame));
        }
        // `"$(dirname "$0")/other.sh"` is beside the script that says it.
        let beside = named
            .is_dynamic
            .then(|| paths::join(paths::parent(&frame.origin.file), paths::name(&named.text)));
        let path = beside.unwrap_or_else(|| self.folder(&frame.folder, &named.text));
        if !self.is_listed(&path) {
            return None;
        }
        let source = self.files("").text(&path).ok().flatten().unwrap_or_default();
        let started_by = source.lines().next().and_then(|line| line.strip_prefix("#!"));
        let is_shell = is_shell
            || !is_interpreter
                && started_by.is_none_or(|line| line.split([' ', '/']).any(|word| SHELLS.contains(&word)));
        let script = Script {
            name: path.clone(),
            whole: Some(words.to_vec()),
            splits: false,
            is_packaged: false,
            is_file: true,
            nodes: Vec::new(),
        };
        let arguments =
            patterns::holds(&self.lists.never, words).then(|| frame.node(Kind::Never(shown(words))));
        Some(self.unknowable(words, frame).unwrap_or_else(|| {
            self.script(script, frame, |inner| match is_shell {
                true => [
                    arguments.unwrap_or_default(),
                    self.text(&source, &Frame { is_entangled: true, ..inner.at(&path, 1) }),
                ]
                .concat(),
                false => arguments.unwrap_or_else(|| inner.node(Kind::Unknown(words.to_vec()))),
            })
        }))
    }

    /// A script with what `body` finds in it, unless it calls itself or lies too deep.
    pub fn script(&self, script: Script, frame: &Frame, body: impl FnOnce(&Frame) -> Vec<Node>) -> Vec<Node> {
        let key = format!(
            "{}\0{}\0{}",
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

impl Node {
    /// Why it must not be started as it is written, if it must not.
    pub fn hazard(&self) -> Option<String> {
        match &self.kind {
            Kind::Never(what) => Some(format!("it runs `{what}`, which installs, publishes or deploys")),
            Kind::Left { what, reason, .. } => Some(format!("it runs `{what}`, and {reason}")),
            Kind::Tool(_) if self.frame.is_fetched => Some(format!("it would download `{}`", self.shown())),
            Kind::Script(script) if script.whole.is_none() => {
                Some(format!("`{}` would install packages", script.name))
            }
            Kind::Script(script) => script.nodes.iter().find_map(Self::hazard),
            Kind::Tool(_) | Kind::Unknown(_) | Kind::Setup(_) => None,
        }
    }
}
