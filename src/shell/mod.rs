//! Reads shell text without running any of it.
//!
//! Nothing here interprets a script. [`plain`] accepts a list of literal commands and nothing else, and [`scan`]
//! lists the commands that a script mentions, which gate uses only as hints.

pub mod errexit;
mod limits;
mod plain;
mod scan;
mod shebang;
mod statements;
mod word;

use brush_parser::ast::Program;
use brush_parser::{Parser, ParserOptions};

pub use plain::{Joined, plain};
pub use scan::scan;
pub use shebang::{interpreter, interpreter_of};
pub use statements::statements;
pub use word::{Word, flag_items, flag_values};

#[derive(Clone, Debug, Default)]
pub struct Command {
    /// Never empty.
    pub words: Vec<Word>,
    /// The variables that the text sets for it.
    pub env: indexmap::IndexMap<String, String>,
    /// Where `cd` has led, from the folder in which the text starts.
    pub folder: String,
    /// It stands before `|| true` or the like.
    pub may_fail: bool,
}

/// The words as a shell must be given them.
pub fn line(words: &[Word]) -> String {
    words.iter().map(|word| word.source.as_str()).collect::<Vec<_>>().join(" ")
}

/// `None` for text that is not valid shell or is past the limits.
fn parse(source: &str) -> Option<Program> {
    if source.len() > limits::LONGEST_TEXT || limits::is_too_deep(source) {
        return None;
    }
    Parser::new(source.as_bytes(), &ParserOptions::default()).parse_program().ok()
}
