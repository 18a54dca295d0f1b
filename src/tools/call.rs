//! A call of a known tool, and where it stands.

use std::fmt;

use indexmap::IndexMap;

use super::COMMANDS;
use crate::shell::{self, Word};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Origin {
    pub file: String,
    /// From 1, or 0 where it is not known.
    pub line: u32,
}

impl Origin {
    /// Reads `FILE:LINE` or `FILE`.
    pub fn parse(written: &str) -> Self {
        match written.rsplit_once(':').and_then(|(file, line)| Some((file, line.parse().ok()?))) {
            Some((file, line)) => Self { file: file.to_owned(), line },
            None => Self { file: written.to_owned(), line: 0 },
        }
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self.line {
            0 => formatter.write_str(&self.file),
            line => write!(formatter, "{}:{line}", self.file),
        }
    }
}

/// Where a command stands, and what it inherits from the job and the scripts around it.
#[derive(Clone, Debug, Default)]
pub struct Place {
    pub origin: Origin,
    /// From the root.
    pub folder: String,
    pub env: IndexMap<String, String>,
    /// The packages, with their versions, that it is declared to come from.
    pub packages: Vec<String>,
    /// The package scripts that it is part of, each as its folder and name, innermost first.
    pub scripts: Vec<(String, String)>,
}

#[derive(Clone, Debug, Default)]
pub struct Call {
    pub tool: String,
    /// The words that name the tool.
    pub program: Vec<Word>,
    /// The repository's arguments, without those that write files or change the output's format.
    pub arguments: Vec<Word>,
    /// It was written with no argument at all.
    pub is_bare: bool,
    /// As written, it fixes or only prints what it finds, and does not fail for that.
    pub is_lenient: bool,
    /// A hook hands it the changed files.
    pub takes_files: bool,
    /// For `python FLAGS -m TOOL`: those flags.
    pub python_flags: Option<Vec<Word>>,
    /// The coverage tool that starts it.
    pub wrap: Option<Box<Call>>,
    pub place: Place,
}

impl Call {
    pub fn shown(&self) -> String {
        shell::line(&[&self.program[..], &self.arguments].concat())
    }

    pub fn allows_no_tests(&self) -> bool {
        self.arguments.iter().any(|word| COMMANDS.no_tests_flags.contains(&word.text))
    }

    /// Whether two calls would start the same command, with the same variables, in the same folder.
    pub fn is_same(&self, other: &Self) -> bool {
        self.has_same_command(other) && self.place.env == other.place.env
    }

    /// The same, whatever their variables.
    pub fn has_same_command(&self, other: &Self) -> bool {
        let wraps_alike = match (&self.wrap, &other.wrap) {
            (Some(own), Some(its)) => own.tool == its.tool && own.arguments == its.arguments,
            (own, its) => own.is_none() && its.is_none(),
        };
        self.tool == other.tool
            && self.arguments == other.arguments
            && self.python_flags == other.python_flags
            && self.takes_files == other.takes_files
            && self.place.folder == other.place.folder
            && self.place.packages == other.place.packages
            && wraps_alike
    }
}
