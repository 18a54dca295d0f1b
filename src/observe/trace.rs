//! Every path that a process tree touched, with what lay there before it did.
//!
//! Paths are resolved as the kernel resolves them, so each link on the way is noted under its own name.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::authorship::Authorship;
use super::found::{Found, Listing, list};
use super::policy::Refusal;

const MOST_PATHS: usize = 1_000_000;
const MOST_REFUSALS: usize = 100;
const MOST_PROGRAM_BYTES: usize = 16 << 20;
/// The kernel's own limit.
pub(super) const MOST_LINKS: usize = 40;
const TOP: usize = 0;

/// Why a trace may lack something that the command's result depends on.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, Serialize, Deserialize)]
pub enum Blind {
    #[error("it could not be observed")]
    Unavailable,
    #[error("it uses io_uring")]
    Ring,
    #[error("it changes what paths lead to")]
    Mounts,
    #[error("it starts a program for another processor")]
    Foreign,
    #[error("it touches over {MOST_PATHS} paths")]
    TooMany,
    #[error("it names a path that is not valid UTF-8")]
    Garbled,
    #[error("it intercepts its own system calls")]
    Intercepts,
}

/// A server that the command connected to and did not start. Of two, the greater counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Peer {
    OnThisMachine,
    Elsewhere,
}

/// Something that a command tried, and that cannot work while it is supervised.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, Serialize, Deserialize)]
pub enum Hindrance {
    #[error("it uses ptrace, as debuggers and leak sanitizers do")]
    Debugger,
    #[error("it starts {0}, which gains privileges")]
    Privileges(String),
    /// A process can have only one, so the supervisor must do without its own.
    #[error("it installs a seccomp listener")]
    Listener,
    #[error("it waits for a server on port {0}, which gate does not start")]
    AbsentServer(u16),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// Asks whether it is there, or for its size, time or mode.
    Look,
    Read,
    List,
    /// Gives it new content that owes nothing to the old.
    Replace,
    /// Changes it in place.
    Amend,
    SetTimes,
    /// Creates it, which fails if it is there.
    Make,
    Remove,
    /// Gives it another name.
    MoveAway,
}

/// What the command did to one path.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Uses {
    /// It looked at or read the path before any write of its own.
    pub has_looked: bool,
    /// It opened the content that was there before.
    pub has_read: bool,
    pub has_written: bool,
    /// It wrote more than the times.
    pub has_altered: bool,
    /// It created or replaced the whole of it.
    pub has_made: bool,
    pub has_moved: bool,
    /// How often it asked about the path without opening it.
    pub looks: usize,
    /// It asked for a path below this one, which is no folder.
    pub has_tried_as_folder: bool,
    /// The test files whose child processes touched it, and how often any other process opened it to read.
    pub tests: BTreeSet<String>,
    pub opens: usize,
}

#[derive(Serialize, Deserialize)]
struct Node {
    path: String,
    parent: usize,
    children: HashMap<String, usize>,
    before: Found,
    uses: Uses,
    /// Something was moved here, which may be a whole folder.
    is_replaced: bool,
    listing: Option<Listing>,
    /// It was a folder on the way to another path, and the command has not written it or a folder above it since.
    #[serde(skip)]
    is_known_folder: bool,
}

#[derive(Clone)]
pub struct Touched {
    /// Absolute, and with no link in it but perhaps its last part.
    pub path: String,
    /// What lay there when the command first came to it.
    pub before: Found,
    /// What the command left there, if that is its own work.
    pub left: Option<Found>,
    /// It was a file before, and nobody but the command can have changed it.
    pub is_sole_author: bool,
    pub uses: Uses,
    /// It lies in a folder that the command made.
    pub is_in_own: bool,
    /// What the folder held when the command first listed it.
    pub listing: Option<Listing>,
}

/// All that a command that has ended was seen to do.
#[derive(Default)]
pub struct Observation {
    /// A folder comes before what it holds.
    pub touched: Vec<Touched>,
    pub blind: Option<Blind>,
    pub hindrance: Option<Hindrance>,
    pub peer: Option<Peer>,
    pub refusals: Vec<Refusal>,
    pub programs: Vec<Program>,
}

impl Touched {
    /// It is a file that the command only tried as a folder and examined once, as pytest does to find the folders.
    pub fn was_only_walked(&self) -> bool {
        let Uses { has_tried_as_folder, looks, has_read, .. } = self.uses;
        has_tried_as_folder && looks <= 1 && !has_read && matches!(self.before, Found::File(_))
    }

    /// It is a file of which only the times changed, as in a test of a cache.
    pub fn has_only_new_times(&self) -> bool {
        self.is_sole_author
            && !self.uses.has_altered
            && !self.is_in_own
            && matches!(self.before, Found::File(_))
    }

    /// The command looked for it and found nothing. Of a longer path, this is the first part that is missing.
    pub fn was_missing(&self) -> bool {
        self.uses.has_looked && self.before == Found::Absent
    }
}

/// A program that the command started.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Program {
    /// As its parent gave them, so a script's interpreter is not among them.
    pub argv: Vec<String>,
    pub dir: PathBuf,
    pub env: Vec<(String, String)>,
}

#[derive(Serialize, Deserialize)]
pub struct Trace {
    nodes: Vec<Node>,
    authorship: Authorship,
    /// The supervisor may use a seccomp listener, which is faster than ptrace alone.
    pub(super) may_listen: bool,
    /// A server that the command expects may be absent, so it is ended if it only waits for one.
    pub may_lack_server: bool,
    pub blind: Option<Blind>,
    pub hindrance: Option<Hindrance>,
    /// The supervisor ends the command because of that hindrance.
    pub(super) is_ended: bool,
    pub peer: Option<Peer>,
    /// The first ones, each once, and without those that are routine.
    pub refusals: Vec<Refusal>,
    /// In the order in which they started.
    pub programs: Vec<Program>,
    /// More programs started than `programs` has room for.
    pub lacks_programs: bool,
    program_bytes: usize,
}

impl Default for Trace {
    fn default() -> Self {
        Self {
            nodes: vec![Node::new(String::new(), TOP, Found::Folder)],
            authorship: Authorship::default(),
            may_listen: false,
            may_lack_server: false,
            blind: None,
            hindrance: None,
            is_ended: false,
            peer: None,
            refusals: Vec::new(),
            programs: Vec::new(),
            lacks_programs: false,
            program_bytes: 0,
        }
    }
}

impl Node {
    fn new(path: String, parent: usize, before: Found) -> Self {
        Self {
            path,
            parent,
            children: HashMap::new(),
            before,
            uses: Uses::default(),
            is_replaced: false,
            listing: None,
            is_known_folder: false,
        }
    }

    fn place(&self) -> &Path {
        Path::new(if self.path.is_empty() { "/" } else { &self.path })
    }
}

/// Whether a path is one of the kernel's own, which hold no files.
pub(super) fn is_virtual(path: &str) -> bool {
    let is_in =
        |folder: &str| path.strip_prefix(folder).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'));
    is_in("/proc") || is_in("/sys") || is_in("/dev") && path != "/dev" && !is_in("/dev/shm")
}

impl Trace {
    pub fn lose_sight(&mut self, why: Blind) {
        self.blind.get_or_insert(why);
    }

    pub(super) fn add_refusal(&mut self, refusal: Refusal) {
        if self.refusals.len() < MOST_REFUSALS && !self.refusals.contains(&refusal) {
            self.refusals.push(refusal);
        }
    }

    pub(super) fn add_program(&mut self, program: Program) {
        self.program_bytes += program.argv.iter().map(String::len).sum::<usize>();
        self.program_bytes += program.env.iter().map(|(name, value)| name.len() + value.len()).sum::<usize>();
        self.lacks_programs |= self.program_bytes > MOST_PROGRAM_BYTES;
        if !self.lacks_programs {
            self.programs.push(program);
        }
    }

    /// Notes an access that is about to happen, and gives the path that it comes to with what lies there.
    /// `test` is the test file that started the process.
    pub(super) fn note(
        &mut self,
        path: &str,
        follows: bool,
        access: Access,
        test: Option<&str>,
    ) -> Option<(&str, Found)> {
        if self.nodes.len() > MOST_PATHS {
            self.lose_sight(Blind::TooMany);
            return None;
        }
        self.authorship.look();
        let (at, now) = self.resolve(TOP, path, follows, &mut 0)?;
        let node = &mut self.nodes[at];
        let access = match (access, &now) {
            (Access::Make | Access::Amend, Found::Absent) => Access::Make,
            // These fail, or leave what it holds as it is.
            (Access::Make, _)
            | (Access::Remove | Access::MoveAway | Access::SetTimes, Found::Absent)
            | (Access::Replace | Access::Amend | Access::SetTimes, Found::Folder) => Access::Look,
            (access, _) => access,
        };
        if access == Access::List && node.listing.is_none() {
            node.listing = Some(list(node.place()));
        }
        let is_write = !matches!(access, Access::Look | Access::Read | Access::List);
        if is_write && matches!(node.before, Found::File(_)) {
            self.authorship.expect_write(&node.path, &node.before, &now);
        }
        let uses = &mut node.uses;
        uses.has_altered |= is_write && access != Access::SetTimes;
        let is_untouched = !uses.has_made;
        uses.looks += usize::from(access == Access::Look);
        match test {
            Some(test) if !uses.tests.contains(test) => _ = uses.tests.insert(test.to_owned()),
            Some(_) => {}
            None => uses.opens += usize::from(access == Access::Read),
        }
        node.is_replaced |= access == Access::Replace;
        match access {
            Access::Look | Access::List => uses.has_looked |= !uses.has_written,
            Access::Read => {
                uses.has_looked |= !uses.has_written;
                uses.has_read |= is_untouched && matches!(now, Found::File(_));
            }
            Access::Replace | Access::Make => (uses.has_written, uses.has_made) = (true, true),
            Access::Amend | Access::SetTimes | Access::Remove => uses.has_written = true,
            Access::MoveAway => {
                uses.has_written = true;
                uses.has_moved |= is_untouched;
            }
        }
        if is_write {
            self.forget_folders(at);
        }
        Some((&self.nodes[at].path, now))
    }

    fn forget_folders(&mut self, top: usize) {
        let mut open = vec![top];
        while let Some(at) = open.pop() {
            if std::mem::take(&mut self.nodes[at].is_known_folder) {
                open.extend(self.nodes[at].children.values());
            }
        }
    }

    /// `None` where the way ends before the last part, which then fails the call.
    fn resolve(
        &mut self,
        from: usize,
        path: &str,
        follows: bool,
        links: &mut usize,
    ) -> Option<(usize, Found)> {
        let mut at = if path.starts_with('/') { TOP } else { from };
        let mut now = Found::Folder;
        let follows = follows || path.ends_with('/');
        let mut parts = path.split('/').filter(|part| !part.is_empty()).peekable();
        while let Some(part) = parts.next() {
            if now != Found::Folder {
                let uses = &mut self.nodes[at].uses;
                uses.has_looked |= !uses.has_written;
                uses.has_tried_as_folder = true;
                return None;
            }
            let folder = at;
            at = match part {
                "." => folder,
                ".." => self.nodes[folder].parent,
                name => self.child(folder, name)?,
            };
            now = if parts.peek().is_some() { self.now_on_the_way(at) } else { self.now_at(at) };
            if let Found::Link(target) = &now
                && (follows || parts.peek().is_some())
            {
                *links += 1;
                if *links > MOST_LINKS {
                    return None;
                }
                (at, now) = self.resolve(folder, &target.clone(), true, links)?;
            }
        }
        Some((at, now))
    }

    fn child(&mut self, folder: usize, name: &str) -> Option<usize> {
        if let Some(known) = self.nodes[folder].children.get(name) {
            return Some(*known);
        }
        let path = format!("{}/{name}", self.nodes[folder].path);
        if is_virtual(&path) {
            return None;
        }
        let (at, before) = (self.nodes.len(), Found::at(Path::new(&path)));
        self.nodes.push(Node::new(path, folder, before));
        self.nodes[folder].children.insert(name.to_owned(), at);
        Some(at)
    }

    /// The folders that a node lies in, the nearest first.
    fn above(&self, at: usize) -> impl Iterator<Item = &Node> {
        let parent = |at: &usize| (*at != TOP).then(|| self.nodes[*at].parent);
        std::iter::successors(parent(&at), parent).map(|at| &self.nodes[at])
    }

    /// What the command has not written is taken to be as it was. That is checked when it has ended.
    fn now_at(&self, at: usize) -> Found {
        let node = &self.nodes[at];
        match node.uses.has_written || self.above(at).any(|folder| folder.uses.has_written) {
            true => Found::at(node.place()),
            false => node.before.clone(),
        }
    }

    /// The same, without a system call for each folder of each path.
    fn now_on_the_way(&mut self, at: usize) -> Found {
        if self.nodes[at].is_known_folder {
            return Found::Folder;
        }
        let (now, parent) = (self.now_at(at), self.nodes[at].parent);
        self.nodes[at].is_known_folder =
            now == Found::Folder && (parent == TOP || self.nodes[parent].is_known_folder);
        now
    }

    /// What a folder holds that the command moved into place was never named under its new path.
    fn add_moved_files(&mut self) {
        let mut open: Vec<usize> = (0..self.nodes.len()).filter(|at| self.nodes[*at].is_replaced).collect();
        while let Some(at) = open.pop() {
            if Found::at(self.nodes[at].place()) == Found::Folder {
                open.extend(list(self.nodes[at].place()).iter().filter_map(|(name, _)| self.child(at, name)));
            }
        }
    }

    /// To be called when the command has ended.
    pub fn finish(mut self) -> Observation {
        self.add_moved_files();
        self.authorship.finish();
        let count = self.nodes.len();
        let describe = |at: usize| {
            let is_in_own = self.above(at).any(|folder| folder.uses.has_made);
            let node = &mut self.nodes[at];
            let after = (node.uses.has_written || is_in_own).then(|| Found::at(node.place()));
            let is_made_anew = node.uses.has_made && !matches!(node.before, Found::File(_) | Found::Link(_));
            Touched {
                path: node.place().to_string_lossy().into_owned(),
                is_sole_author: after
                    .as_ref()
                    .is_some_and(|now| self.authorship.is_sole_author(&node.path, now)),
                left: after.filter(|after| is_in_own || is_made_anew || *after != node.before),
                before: node.before.clone(),
                uses: node.uses.clone(),
                is_in_own,
                listing: node.listing.take(),
            }
        };
        let touched = (0..count).map(describe).collect();
        let Self { blind, hindrance, peer, refusals, programs, .. } = self;
        Observation { touched, blind, hindrance, peer, refusals, programs }
    }
}
