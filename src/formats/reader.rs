//! Finds a format by its name.

use indexmap::IndexMap;

use super::format::Format;
use super::known::KNOWN;
use super::line::{self, LineFormat};
use super::parsed::Reading;
use super::source::Source;
use super::{auto, warnings};

/// The formats that read the output of any tool.
static GENERAL: &[Format] = &[auto::ANY, auto::TESTS, warnings::ALONE, warnings::WITH_AUTO];

fn built_in() -> impl Iterator<Item = &'static Format> {
    GENERAL.iter().chain(KNOWN)
}

/// A format that is ready to read.
#[derive(Clone)]
pub enum Reader {
    BuiltIn(&'static Format),
    Line(Box<LineFormat>),
}

impl Reader {
    /// A pipeline's own formats win over gate's.
    pub fn find(name: &str, own: &IndexMap<String, LineFormat>) -> Option<Self> {
        let by_line = |format: &LineFormat| Self::Line(Box::new(format.clone()));
        (own.get(name).map(by_line))
            .or_else(|| built_in().find(|format| format.name == name).map(Self::BuiltIn))
            .or_else(|| line::PRESETS.get(name).map(by_line))
    }

    /// Each format's name, and what it reads.
    pub fn catalogue(own: &IndexMap<String, LineFormat>) -> Vec<(&str, &str)> {
        let by_line = line::PRESETS
            .iter()
            .chain(own)
            .map(|(name, format)| (name.as_str(), format.description.as_str()));
        let mut all: Vec<_> = built_in().map(|format| (format.name, format.about)).chain(by_line).collect();
        all.sort_unstable();
        all
    }

    pub fn reads_stdout_alone(&self) -> bool {
        matches!(self, Self::BuiltIn(format) if format.document)
    }

    pub fn reads_tests(&self) -> bool {
        matches!(self, Self::BuiltIn(format) if format.tests)
    }

    /// Whether the tool exits like this when it works and finds something.
    pub fn expects_exit(&self, code: i32) -> bool {
        let exits = match self {
            Self::BuiltIn(format) => format.exits,
            Self::Line(format) => &format.exit_codes,
        };
        exits.is_empty() || exits.contains(&code)
    }

    pub fn read(&self, source: &Source) -> Reading {
        let mut parsed = match self {
            Self::BuiltIn(format) => format.apply(source)?,
            Self::Line(format) => format.read(source)?,
        };
        parsed.drop_repeats();
        Ok(parsed)
    }
}
