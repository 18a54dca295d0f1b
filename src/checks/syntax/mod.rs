//! Code as syntax trees, in which a comment or a string is no code.

mod aliases;
mod language;
mod search;

use schemars::JsonSchema;
use serde::Deserialize;

pub use language::{Language, Node, Tree};
pub use search::{Found, Wanted};

use super::measured::{Checked, Measured};
use super::options::Options;
use crate::host::Host;
use crate::record::{Finding, Level};
use crate::shapes::Many;
use crate::unverified::Unverified;

/// Looks for a syntax pattern in JavaScript, TypeScript, Python, Go, Rust, Java and Kotlin. A file that may hold it and cannot
/// be parsed leaves the step unverified. Output: the matches, each with `file`, `line` and `text`.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Syntax {
    /// An ast-grep pattern, such as `console.log($$$)`.
    pattern: String,
    /// In place of a pattern: a name, call or keyword, such as `eval()` or `any`, whose every use or import matches.
    name: String,
    /// Globs for the files to search.
    files: Many<String>,
    /// Globs for files to leave out.
    exclude: Many<String>,
    /// Whether there must be a match. Otherwise each match is an error.
    present: bool,
    /// What its findings say.
    message: String,
}

impl Options for Syntax {
    const NAME: &str = "syntax";

    fn run(self, host: &Host) -> Checked {
        let wanted = match (self.pattern.as_str(), self.name.as_str()) {
            (pattern, "") if !pattern.is_empty() => Wanted::Pattern(pattern),
            ("", name) if !name.is_empty() => Wanted::Use(name),
            _ => return Err(Unverified::new("it needs either `pattern` or `name`", "set one under `with`")),
        };
        let files = host.files(&self.files, &self.exclude)?;
        if files.is_empty() {
            return Ok(Measured::default().skip("no file matches"));
        }
        let (Found { matches, unsure }, written) =
            (wanted.search(host, &files)?, self.pattern.clone() + &self.name);
        let finding = |usual: String| {
            Finding::new(Level::Error, if self.message.is_empty() { usual } else { self.message.clone() })
                .rule(Some("syntax"))
        };
        let findings = match self.present {
            true => (matches.is_empty() && unsure.is_none())
                .then(|| finding(format!("`{written}` is nowhere in {}", self.files.join(", "))))
                .into_iter()
                .collect(),
            false => matches
                .iter()
                .map(|found| {
                    finding(format!("`{written}` is not allowed")).at(
                        &found.file,
                        Some(found.line),
                        Some(found.column),
                    )
                })
                .collect(),
        };
        Ok(Measured::of(findings)
            .unverified(unsure.filter(|_| !self.present || matches.is_empty()).map(Unverified::from))
            .output(matches))
    }
}
