//! The words of a declared command.

use std::borrow::Cow;

use crate::shell::{self, Word};

/// Stand in a command for what only CI knows.
pub const UNKNOWN: &str = "__gate_unknown__";
pub const SECRET: &str = "__gate_secret__";

pub const NEEDS_SERVICE: &str = "it needs a service container";

pub fn texts(words: &[Word]) -> Vec<&str> {
    words.iter().map(|word| word.text.as_str()).collect()
}

pub fn literals(words: &[&str]) -> Vec<Word> {
    words.iter().map(|word| Word::literal(word)).collect()
}

/// Drops the flags at the start. `valued` are those that take the next word too.
pub fn after_flags<'w>(mut words: &'w [Word], valued: &[String]) -> &'w [Word] {
    while let Some(flag) = words.first().filter(|word| word.is_flag() || word.text.starts_with('+')) {
        let length = if valued.contains(&flag.text) { 2 } else { 1 };
        words = &words[length.min(words.len())..];
    }
    words
}

pub fn shown(words: &[Word]) -> String {
    shell::line(words).replace(UNKNOWN, "${{ … }}").replace(SECRET, "${{ secrets.… }}")
}

/// Cargo builds for this machine without being told to.
pub fn without_own_target(words: &[Word]) -> Cow<'_, [Word]> {
    if words[0].text != "cargo" {
        return words.into();
    }
    let system = if cfg!(target_os = "macos") { "apple-darwin" } else { "unknown-linux-gnu" };
    let own = format!("{}-{system}", std::env::consts::ARCH);
    let mut kept = words.to_vec();
    kept.retain(|word| word.text.strip_prefix("--target=") != Some(&own));
    if let Some(at) = kept.windows(2).position(|pair| pair[0].text == "--target" && pair[1].text == own) {
        kept.drain(at..at + 2);
    }
    kept.into()
}
