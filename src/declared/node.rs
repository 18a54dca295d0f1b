//! What a declaration comes to.

use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;

use crate::shell::{self, IndexedWords, Variables, Word};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Origin {
    pub file: String,
    pub line: u32,
}

impl Origin {
    pub fn new(file: &str, line: u32) -> Self {
        Self { file: file.to_owned(), line }
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}:{}", self.file, self.line)
    }
}

/// Where two call a tool in one project, the higher says how it is run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rank {
    Hook,
    #[default]
    Task,
    Ci,
}

/// The files that a hook hands to its command.
#[derive(Clone, Debug, Default)]
pub struct FileFilter {
    /// With none, those that the tool takes.
    pub globs: Vec<String>,
    /// Each must match the path from the root.
    pub include: Vec<Arc<fancy_regex::Regex>>,
    pub exclude: Vec<Arc<fancy_regex::Regex>>,
}

impl FileFilter {
    pub fn lets_through(&self, path: &str) -> bool {
        let matches = |pattern: &Arc<fancy_regex::Regex>| pattern.is_match(path).unwrap_or(false);
        self.include.iter().all(matches) && !self.exclude.iter().any(matches)
    }
}

/// Where a command stands, and what it has from those that start it.
#[derive(Clone, Debug, Default)]
pub struct Frame {
    pub origin: Origin,
    /// From the root.
    pub folder: String,
    pub env: IndexedWords,
    /// What is known of the variables, exported or not.
    pub variables: Variables,
    pub rank: Rank,
    pub may_fail: bool,
    /// Only what a change brings counts.
    pub judges_new: bool,
    /// It means little without the shell around it, as in a pipe or a branch.
    pub is_entangled: bool,
    /// It stands in a shell script that is a file.
    pub is_in_file: bool,
    /// For a hook that is given files.
    pub files: Option<FileFilter>,
    /// The packages, with their versions, that it is declared to come from.
    pub pins: Vec<String>,
    /// The version that is declared for a tool that gate cannot install.
    pub release: Option<String>,
    /// Its launcher would download it.
    pub is_fetched: bool,
    /// It is started as `python -m`, which puts its folder on the module path.
    pub by_module: bool,
    /// The scripts that it is part of, outermost first.
    pub within: Vec<String>,
}

/// A call of a tool that gate knows.
#[derive(Clone, Debug)]
pub struct Call {
    pub tool: String,
    /// The words that name the tool.
    pub program: Vec<Word>,
    /// The repository's arguments, less those that write or change the output.
    pub arguments: Vec<Word>,
    /// It was written with no argument at all.
    pub is_bare: bool,
    /// As written, it changes files.
    pub writes: bool,
    /// What starts it, as a coverage tool does.
    pub wrap: Option<Box<Call>>,
}

#[derive(Clone, Debug)]
pub struct Script {
    pub name: String,
    /// The command that runs all of it, if gate may start that.
    pub whole: Option<Vec<Word>>,
    /// Whether each of its commands can be started by itself.
    pub splits: bool,
    /// Whether it is one of a manifest's `scripts`.
    pub is_packaged: bool,
    /// Whether it is a file, whose name says less than a script's does.
    pub is_file: bool,
    pub nodes: Vec<Node>,
}

#[derive(Clone, Debug)]
pub enum Kind {
    Tool(Call),
    Script(Script),
    /// A command that gate knows nothing about.
    Unknown(Vec<Word>),
    /// It prepares for what follows, and checks nothing.
    Setup(Vec<Word>),
    /// It installs, publishes or deploys.
    Never(String),
    /// It is named, and not started.
    Left {
        what: String,
        reason: String,
        hides_checks: bool,
    },
}

#[derive(Clone, Debug)]
pub struct Node {
    pub kind: Kind,
    pub frame: Frame,
}

impl Frame {
    pub fn node(&self, kind: Kind) -> Vec<Node> {
        vec![Node { kind, frame: self.clone() }]
    }

    pub fn left(&self, what: &str, reason: &str) -> Vec<Node> {
        self.node(Kind::Left { what: what.to_owned(), reason: reason.to_owned(), hides_checks: false })
    }

    /// For what may hold any check.
    pub fn unread(&self, what: &str, reason: &str) -> Vec<Node> {
        self.node(Kind::Left { what: what.to_owned(), reason: reason.to_owned(), hides_checks: true })
    }

    pub fn at(&self, file: &str, line: u32) -> Self {
        Self { origin: Origin::new(file, line), ..self.clone() }
    }

    pub fn in_folder(&self, folder: &str) -> Self {
        Self { folder: folder.to_owned(), ..self.clone() }
    }

    pub fn export(&mut self, name: &str, value: Word) {
        match value.is_dynamic {
            true => _ = self.variables.shift_remove(name),
            false => _ = self.variables.insert(name.to_owned(), value.text.clone()),
        }
        self.env.insert(name.to_owned(), value);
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

    /// Itself if it is no script, else all that the script starts, at any depth.
    pub fn leaves(&self) -> Vec<&Self> {
        match &self.kind {
            Kind::Script(script) => script.nodes.iter().flat_map(Self::leaves).collect(),
            _ => vec![self],
        }
    }

    pub fn shown(&self) -> String {
        match &self.kind {
            Kind::Tool(call) => shell::line(&[&call.program[..], &call.arguments].concat()),
            Kind::Script(script) => script.whole.as_deref().map_or_else(|| script.name.clone(), shell::line),
            Kind::Unknown(words) | Kind::Setup(words) => shell::line(words),
            Kind::Never(what) | Kind::Left { what, .. } => what.clone(),
        }
    }
}

#[derive(Clone, Debug)]
pub enum Action {
    Tool(Call),
    /// Run as it is written, under a short name.
    Command {
        words: Vec<Word>,
        label: String,
        is_setup: bool,
    },
}

/// One thing to run.
#[derive(Clone, Debug)]
pub struct Check {
    pub action: Action,
    pub frame: Frame,
    pub stage: String,
    pub is_suite: bool,
    /// The scripts of manifests that it is part of, each with its folder, innermost first.
    pub scripts: Vec<(String, String)>,
    /// Earlier checks that it waits for.
    pub after: Vec<usize>,
    /// The builds that come before it where it is declared.
    pub builds: Vec<usize>,
    /// The tools that a command which runs whole starts, each with its folder.
    pub covers: Vec<(String, String)>,
    /// The arguments of those tools.
    pub inner_words: Vec<String>,
    /// Whether it holds several commands, so that one that fails keeps the rest from running.
    pub stops_early: bool,
}

impl Check {
    pub fn shown(&self) -> String {
        match &self.action {
            Action::Tool(call) => shell::line(&[&call.program[..], &call.arguments].concat()),
            Action::Command { words, .. } => shell::line(words),
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Leftover {
    pub what: String,
    pub origin: String,
    pub reason: String,
    /// If it is a call of a known tool: that tool.
    pub tool: Option<String>,
    /// If it is a script that a step names: the stage that is unverified unless something else checks it.
    pub stage: Option<String>,
}

/// What CI or tox installs for Python before it checks.
#[derive(Clone, Debug, PartialEq)]
pub struct Want {
    pub folder: String,
    /// Arguments of `pip install`, or flags of `uv sync`.
    pub arguments: Vec<String>,
}

#[derive(Debug, Default)]
pub struct Declared {
    pub checks: Vec<Check>,
    pub left: Vec<Leftover>,
    /// Tools that it calls in a way that gate cannot take over.
    pub asked: HashSet<String>,
    /// Scripts of manifests that only start those of other projects, each with its folder.
    pub fan_outs: HashSet<(String, String)>,
    /// Whether it has CI with checks.
    pub has_ci: bool,
    /// Whether it has, and gate could follow all of that.
    pub is_ci_known: bool,
    pub wants: Vec<Want>,
}

impl Declared {
    /// Takes in the checks of another reading, which then come last.
    pub fn add(&mut self, other: Self) {
        let start = self.checks.len();
        for mut check in other.checks {
            check.after.iter_mut().chain(&mut check.builds).for_each(|place| *place += start);
            self.checks.push(check);
        }
        self.asked.extend(other.asked);
        self.has_ci &= other.has_ci;
        self.is_ci_known &= other.is_ci_known;
    }
}
