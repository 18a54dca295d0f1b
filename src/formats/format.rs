//! A format that Rust reads.

use super::parsed::Reading;
use super::source::Source;

pub struct Format {
    pub name: &'static str,
    pub about: &'static str,
    read: fn(&Source) -> Reading,
    /// A document is read from stdout alone, and anything else from both streams.
    pub document: bool,
    /// A pattern for a line that only this tool prints, by which `auto` knows it. Empty for none.
    pub sign: &'static str,
    /// Whether it reports on tests.
    pub tests: bool,
    /// The exit codes by which the tool says "I found something". Empty for any.
    pub exits: &'static [i32],
    /// Whether its errors are warnings where the tool exits with 0.
    exit_decides: bool,
}

impl Format {
    pub const fn new(name: &'static str, about: &'static str, read: fn(&Source) -> Reading) -> Self {
        Self { name, about, read, document: false, sign: "", tests: false, exits: &[], exit_decides: false }
    }

    pub const fn document(self) -> Self {
        Self { document: true, ..self }
    }

    pub const fn sign(self, sign: &'static str) -> Self {
        Self { sign, ..self }
    }

    pub const fn tests(self) -> Self {
        Self { tests: true, ..self }
    }

    pub const fn exits(self, exits: &'static [i32]) -> Self {
        Self { exits, ..self }
    }

    pub const fn exit_decides(self) -> Self {
        Self { exit_decides: true, ..self }
    }

    pub fn apply(&self, source: &Source) -> Reading {
        let parsed = (self.read)(source)?;
        Ok(if self.exit_decides && source.passed { parsed.tolerated() } else { parsed })
    }
}
