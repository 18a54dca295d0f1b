//! One word of a command, with the variables that are known put in.

use brush_parser::ParserOptions;
use brush_parser::word::{self, Parameter, ParameterExpr, WordPiece, WordPieceWithSource};
use indexmap::IndexMap;

use crate::text;

pub type Variables = IndexMap<String, String>;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Word {
    /// Without its quotes.
    pub text: String,
    /// As a shell must be given it, so that a glob stays one.
    pub source: String,
    /// Whether only a shell can tell what it comes to.
    pub is_dynamic: bool,
}

impl Word {
    pub fn literal(text: &str) -> Self {
        Self { text: text.to_owned(), source: text::quote(text), is_dynamic: false }
    }

    pub fn is_flag(&self) -> bool {
        self.text.starts_with('-')
    }

    fn add(&mut self, text: &str, source: &str) {
        self.text += text;
        self.source += source;
    }

    fn add_literal(&mut self, text: &str) {
        self.add(text, &text::quote(text));
    }
}

/// What one written word comes to.
#[derive(Default)]
pub(super) struct Expansion {
    pub words: Vec<Word>,
    /// The commands whose output it holds.
    pub commands: Vec<String>,
    current: Word,
}

impl Expansion {
    /// `splits` is false for the value of an assignment.
    pub fn of(written: &str, variables: &Variables, splits: bool) -> Self {
        let mut expansion = Self::default();
        let is_plain = !written.contains(['$', '`', '\'', '"', '\\', '~']);
        match is_plain {
            true => expansion.current.add(written, written),
            false => match word::parse(written, &ParserOptions::default()) {
                Ok(pieces) => expansion.read(&pieces, written, variables, false, splits),
                Err(_) => expansion.unknown(written, false),
            },
        }
        expansion.end_word();
        expansion
    }

    fn end_word(&mut self) {
        let mut word = std::mem::take(&mut self.current);
        let is_pattern = word.is_dynamic || word.text.contains(['*', '?', '[', '{']);
        if !word.source.is_empty() {
            if !is_pattern {
                word.source = text::quote(&word.text);
            }
            self.words.push(word);
        }
    }

    fn unknown(&mut self, written: &str, is_quoted: bool) {
        let source = if is_quoted { format!("\"{written}\"") } else { written.to_owned() };
        self.current.add(written, &source);
        self.current.is_dynamic = true;
    }

    fn read(
        &mut self,
        pieces: &[WordPieceWithSource],
        whole: &str,
        variables: &Variables,
        is_quoted: bool,
        splits: bool,
    ) {
        for WordPieceWithSource { piece, start_index, end_index } in pieces {
            let written = whole.get(*start_index..*end_index).unwrap_or(whole);
            match piece {
                WordPiece::Text(text) if !is_quoted => self.current.add(text, text),
                WordPiece::Text(text) | WordPiece::SingleQuotedText(text) => self.current.add_literal(text),
                WordPiece::EscapeSequence(text) => {
                    self.current.add_literal(text.strip_prefix('\\').unwrap_or(text))
                }
                WordPiece::DoubleQuotedSequence(inner) if inner.is_empty() => self.current.add_literal(""),
                WordPiece::DoubleQuotedSequence(inner) => self.read(inner, whole, variables, true, splits),
                WordPiece::ParameterExpansion(expression) => match value_of(expression, variables) {
                    Some(value) if is_quoted || !splits => self.current.add_literal(&value),
                    Some(value) => self.split(&value),
                    None => self.unknown(written, is_quoted),
                },
                WordPiece::CommandSubstitution(command)
                | WordPiece::BackquotedCommandSubstitution(command) => {
                    self.commands.push(command.clone());
                    self.unknown(written, is_quoted);
                }
                _ => self.unknown(written, is_quoted),
            }
        }
    }

    fn split(&mut self, value: &str) {
        for (index, part) in value.split(char::is_whitespace).enumerate() {
            if index > 0 {
                self.end_word();
            }
            if !part.is_empty() {
                self.current.add_literal(part);
            }
        }
    }
}

fn value_of(expression: &ParameterExpr, variables: &Variables) -> Option<String> {
    match expression {
        ParameterExpr::Parameter { parameter: Parameter::Named(name), indirect: false } => {
            variables.get(name).cloned()
        }
        ParameterExpr::UseDefaultValues { parameter: Parameter::Named(name), indirect: false, .. } => {
            variables.get(name).filter(|value| !value.is_empty()).cloned()
        }
        _ => None,
    }
}
