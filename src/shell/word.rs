//! One word of a command.

use brush_parser::ParserOptions;
use brush_parser::word::{self, WordPiece, WordPieceWithSource};

use crate::text;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Word {
    /// Without its quotes.
    pub text: String,
    /// As a shell must be given it, so that a glob stays one.
    pub source: String,
}

impl Word {
    pub fn literal(text: &str) -> Self {
        Self { text: text.to_owned(), source: text::quote(text) }
    }

    pub fn literals(texts: &[impl AsRef<str>]) -> Vec<Self> {
        texts.iter().map(|text| Self::literal(text.as_ref())).collect()
    }

    /// `None` if the word holds a variable, a command or anything else that only a shell can expand.
    pub(super) fn read(written: &str) -> Option<Self> {
        let mut text = String::new();
        unquote(&word::parse(written, &ParserOptions::default()).ok()?, &mut text)?;
        if text.contains(['*', '?', '[', '{']) {
            return Some(Self { text, source: written.to_owned() });
        }
        Some(Self::literal(&text))
    }

    pub fn is_flag(&self) -> bool {
        self.text.starts_with('-')
    }
}

fn unquote(pieces: &[WordPieceWithSource], text: &mut String) -> Option<()> {
    for WordPieceWithSource { piece, .. } in pieces {
        match piece {
            WordPiece::Text(part) | WordPiece::SingleQuotedText(part) => *text += part,
            WordPiece::EscapeSequence(part) => *text += part.strip_prefix('\\').unwrap_or(part),
            WordPiece::DoubleQuotedSequence(inner) => unquote(inner, text)?,
            _ => return None,
        }
    }
    Some(())
}

/// The values of a flag, as in `-p a` and `--package=a`.
pub fn flag_values<'a>(arguments: &'a [String], flags: &[&str]) -> Vec<&'a str> {
    let mut values = Vec::new();
    for (index, word) in arguments.iter().enumerate() {
        values.extend(match word.split_once('=') {
            Some((flag, value)) if flags.contains(&flag) => Some(value),
            _ => arguments.get(index + 1).map(String::as_str).filter(|_| flags.contains(&word.as_str())),
        });
    }
    values
}

/// The same for a flag that takes a list, as in `--features "a b,c"`.
pub fn flag_items<'a>(arguments: &'a [String], flags: &[&str]) -> Vec<&'a str> {
    flag_values(arguments, flags).into_iter().flat_map(|value| value.split([',', ' '])).collect()
}
