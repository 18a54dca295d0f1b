//! Reads the files that are imported, within limits, and remembers what was read.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;

use super::yaml::{self, Node};
use crate::ecosystem::Files;
use crate::pipeline::Importing;
use crate::repo::{Repo, paths};
use crate::text::{self, re};

const LARGEST_FILE: u64 = text::MIB;
/// For all files together, with their includes, templates and matrices expanded.
const MOST_VALUES: usize = 1_000_000;
/// Files that use or include each other, and jobs that extend each other.
const DEEPEST: usize = 12;

/// Something in a file that gate cannot translate.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{file}:{line}: {reason}")]
pub struct Unreadable {
    pub file: String,
    pub line: usize,
    pub reason: String,
}

impl Unreadable {
    pub fn new(file: &str, line: usize, reason: impl Into<String>) -> Self {
        Self { file: file.to_owned(), line: line.max(1), reason: reason.into() }
    }

    pub fn origin(&self) -> String {
        format!("{}:{}", self.file, self.line)
    }
}

pub struct Sources<'a> {
    repo: &'a Repo,
    pub settings: &'a Importing,
    read: RefCell<BTreeMap<String, String>>,
    expanded: Cell<usize>,
}

impl<'a> Sources<'a> {
    pub fn new(repo: &'a Repo, settings: &'a Importing) -> Self {
        Self { repo, settings, read: RefCell::default(), expanded: Cell::new(0) }
    }

    /// Sorted. A run reports a failure to list them by itself.
    pub fn files(&self) -> &'a [String] {
        self.repo.files().unwrap_or_default()
    }

    pub fn has(&self, file: &str) -> bool {
        paths::has(self.files(), file)
    }

    /// Reads a file of which only a part matters, which the caller then records.
    pub fn peek(&self, file: &str) -> Result<String, Unreadable> {
        let path = self.repo.root.join(file);
        if !self.has(file) || !path.is_file() {
            return Err(Unreadable::new(file, 1, format!("the repository has no file {file}")));
        }
        text::read(&path, LARGEST_FILE).map_err(|error| Unreadable::new(file, 1, error.to_string()))
    }

    pub fn record(&self, file: &str, content: &str) {
        self.read.borrow_mut().insert(file.to_owned(), content.to_owned());
    }

    pub fn text(&self, file: &str) -> Result<String, Unreadable> {
        let source = self.peek(file)?;
        self.record(file, &source);
        Ok(source)
    }

    /// A YAML, JSON or TOML file, by its ending.
    pub fn data(&self, file: &str) -> Result<Node, Unreadable> {
        let source = self.text(file)?;
        if !file.ends_with(".toml") && !file.ends_with(".jsonc") {
            return Ok(yaml::parse(file, &source)?.pop().unwrap_or_default());
        }
        match (Files { repo: self.repo, folder: "" }).data(file) {
            Ok(data) => Ok(Node::from_json(&data, file, 1)),
            Err(error) => Err(Unreadable::new(file, error.line as usize, error.cause)),
        }
    }

    /// The file that `user` names. If it is missing, that is the user's fault.
    pub fn used(&self, file: &str, user: &Node, depth: usize) -> Result<Node, Unreadable> {
        if !self.has(file) {
            return Err(user.unreadable(format!("the repository has no file {file}")));
        }
        let node = self.data(file)?;
        self.spend(user, node.size(), depth)?;
        Ok(node)
    }

    /// Counts the values that an expansion at this depth adds.
    pub fn spend(&self, at: &Node, values: usize, depth: usize) -> Result<(), Unreadable> {
        self.expanded.set(self.expanded.get() + values);
        if depth > DEEPEST {
            return Err(at.unreadable(format!("it is over the limit of {DEEPEST} parts that use each other")));
        }
        if self.expanded.get() > MOST_VALUES {
            return Err(
                at.unreadable(format!("the CI files expand to over the limit of {MOST_VALUES} values"))
            );
        }
        Ok(())
    }

    /// The version that a git ref names, or else the comment beside it, as in `# frozen: v1.2.0`.
    pub fn release(&self, reference: &str, at: &Node) -> Option<String> {
        let read = self.read.borrow();
        let line = read.get(at.file()).and_then(|source| source.lines().nth(at.line.saturating_sub(1)));
        let comment = line.and_then(|line| line.split_once(" #")?.1.split_whitespace().last());
        version(reference).or_else(|| version(comment?))
    }

    pub fn digest(&self) -> String {
        let read = self.read.borrow();
        text::digest(read.iter().chain(&self.settings.vars).flat_map(|(name, text)| [name.as_str(), text]))
    }
}

/// `1.2.0` for `v1.2.0`, and nothing for `v1`, `latest` or a commit.
pub fn version(word: &str) -> Option<String> {
    Some(re!(r"^v?(\d+\.\d[\w.+-]*)$").captures(word)?[1].to_owned())
}
