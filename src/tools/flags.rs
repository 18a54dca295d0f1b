//! The one parser of a command's flags. In a list of flags, one that ends in `=` takes a value.

use crate::shell::Word;
use crate::text::{re, wildcard};

/// A flag with its value, or a word that is no flag.
pub struct Argument<'a> {
    /// The entry of the list that it matches.
    pub known: Option<&'a str>,
    pub value: Option<&'a str>,
    /// The one or two words that it is written in.
    pub words: &'a [Word],
}

/// Reads the argument at the start of `words`.
pub fn first<'a>(words: &'a [Word], known: &'a [impl AsRef<str>]) -> Option<Argument<'a>> {
    let word = words.first()?;
    let (name, attached) = match word.text.split_once('=') {
        Some((name, value)) => (name, Some(value)),
        None => (word.text.as_str(), None),
    };
    let known = known.iter().map(AsRef::as_ref).find(|flag| wildcard(flag.trim_end_matches('='), name));
    let wants_value = attached.is_none() && known.is_some_and(|flag| flag.ends_with('='));
    match words.get(1).filter(|next| wants_value && !next.is_flag()) {
        Some(next) => Some(Argument { known, value: Some(&next.text), words: &words[..2] }),
        None => Some(Argument { known, value: attached, words: &words[..1] }),
    }
}

/// The flags at the start of `words`, and the words after them. `None` if one of those flags is not known.
pub fn leading<'a>(
    mut words: &'a [Word],
    known: &'a [impl AsRef<str>],
) -> Option<(Vec<Argument<'a>>, &'a [Word])> {
    let mut flags = Vec::new();
    while words.first().is_some_and(Word::is_flag) {
        if words[0].text == "--" {
            return Some((flags, &words[1..]));
        }
        let flag = first(words, known).filter(|flag| flag.known.is_some())?;
        words = &words[flag.words.len()..];
        flags.push(flag);
    }
    Some((flags, words))
}

/// The arguments without some flags. What follows `--` is kept.
pub fn without(mut words: &[Word], flags: &[String]) -> Vec<Word> {
    let mut kept = Vec::new();
    while let Some(argument) = first(words, flags).filter(|_| words[0].text != "--") {
        if argument.known.is_none() {
            kept.extend_from_slice(argument.words);
        }
        words = &words[argument.words.len()..];
    }
    kept.extend_from_slice(words);
    kept
}

/// Some flags among the arguments, with their values.
pub fn only(words: &[Word], flags: &[String]) -> Vec<Word> {
    let given = (0..words.len()).filter_map(|at| first(&words[at..], flags));
    given.filter(|argument| argument.known.is_some()).flat_map(|argument| argument.words.to_vec()).collect()
}

/// Whether a word is a group of short flags that has one of these, as `-lw` has `-w`.
pub fn groups(word: &Word, flags: &[String]) -> bool {
    let Some(group) = re!("^-([A-Za-z]{2,3})($|[0-9=])").captures(&word.text) else { return false };
    flags.iter().any(|flag| flag.len() == 2 && group[1].contains(&flag[1..]))
}

/// The arguments without some flags, and the value of the first of those.
pub fn take_value<'a>(words: &'a [Word], flags: &'a [String]) -> (Vec<Word>, Option<&'a str>) {
    let mut given = (0..words.len()).filter_map(|at| first(&words[at..], flags));
    (
        without(words, flags),
        given.find(|argument| argument.known.is_some()).and_then(|argument| argument.value),
    )
}

/// The flags in a list of gate's own arguments that the repository's would clash with.
pub fn clashing(own: &[String]) -> Vec<String> {
    let mut clashing = Vec::new();
    for (index, flag) in own.iter().enumerate() {
        if !flag.starts_with('-') || flag == "--" {
            continue;
        }
        let value_follows =
            own.get(index + 1).is_some_and(|next| !next.starts_with('-') && !next.starts_with("{{ '-"));
        match flag.split_once('=') {
            Some((name, _)) => clashing.push(format!("{name}=")),
            None if value_follows && flag.starts_with("--") => clashing.push(format!("{flag}=")),
            // A short flag with a value, such as `-p`, may be given several times.
            None if value_follows => {}
            None => clashing.push(flag.clone()),
        }
    }
    clashing
}
