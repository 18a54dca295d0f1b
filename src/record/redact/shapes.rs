//! Secrets that can be told by their looks.

use std::ops::Range;
use std::sync::{LazyLock, OnceLock};

use indexmap::IndexMap;
use regex::bytes::{Regex, RegexBuilder};
use serde::Deserialize;

use crate::text::re;

const PRESET: &str = include_str!("../../../presets/secrets.toml");

/// A pattern over bytes and lines. An empty one matches nothing.
pub fn compile(pattern: &str) -> Result<Regex, regex::Error> {
    let pattern = if pattern.is_empty() { "[a&&b]" } else { pattern };
    RegexBuilder::new(pattern).unicode(false).multi_line(true).dfa_size_limit(16 << 20).build()
}

/// One pattern that matches wherever one of these does.
pub fn union<'a>(patterns: impl Iterator<Item = &'a str>) -> String {
    let unnamed = |pattern| format!("(?:{})", re!(r"\(\?P?<[a-zA-Z0-9_]+>").replace_all(pattern, "(?:"));
    patterns.map(unnamed).collect::<Vec<_>>().join("|")
}

/// In bits a character.
pub fn entropy(value: &[u8]) -> f64 {
    let mut counts = [0.0; 256];
    value.iter().for_each(|byte| counts[usize::from(*byte)] += 1.0);
    let shares = counts.iter().map(|count| count / value.len() as f64).filter(|share| *share > 0.0);
    shares.map(|share| -share * share.log2()).sum()
}

/// A pattern of the preset. Most are never needed, and are never compiled.
#[derive(Default, Deserialize)]
#[serde(transparent)]
struct Pattern {
    written: String,
    #[serde(skip)]
    compiled: OnceLock<Regex>,
}

impl Pattern {
    /// A leading `\b` is left to [`starts_word`].
    fn source(&self) -> &str {
        self.written.trim_start_matches(r"\b")
    }

    fn regex(&self) -> &Regex {
        self.compiled.get_or_init(|| compile(self.source()).expect("a valid preset"))
    }
}

#[derive(Deserialize)]
struct Rule {
    pattern: Pattern,
    #[serde(default)]
    entropy: f64,
    #[serde(default)]
    harmless: Pattern,
}

#[derive(Deserialize)]
struct Shapes {
    rules: IndexMap<String, Rule>,
    harmless: Pattern,
}

static SHAPES: LazyLock<Shapes> = LazyLock::new(|| {
    #[derive(Deserialize)]
    struct Preset {
        secrets: Shapes,
    }
    toml::from_str::<Preset>(PRESET).expect("a valid preset").secrets
});

/// All the rules as one, which clears most text in a single pass.
static ANY: LazyLock<Regex> = LazyLock::new(|| {
    compile(&union(SHAPES.rules.values().map(|rule| rule.pattern.source()))).expect("a valid preset")
});

/// Compiles in the background what the first search needs.
pub fn prepare() {
    std::thread::spawn(|| _ = LazyLock::force(&ANY));
}

/// Whether a word can start after this text. In a tool's output, a line break may be written as `\n`.
fn starts_word(before: &[u8]) -> bool {
    match before {
        [] | [.., b'\\', b'n' | b'r' | b't'] | [.., b'%', _, _] => true,
        [.., last] => !last.is_ascii_alphanumeric(),
    }
}

/// Where the text holds something shaped like a secret.
pub(super) fn find(text: &[u8]) -> Vec<Range<usize>> {
    let mut spans = Vec::new();
    if !ANY.is_match(text) {
        return spans;
    }
    for rule in SHAPES.rules.values() {
        let is_word = rule.pattern.written.starts_with(r"\b");
        for found in rule.pattern.regex().captures_iter(text) {
            let secret = found.name("secret").unwrap_or(found.get_match());
            let value = secret.as_bytes();
            let is_false_alarm = is_word && !starts_word(&text[..found.get_match().start()])
                || entropy(value) < rule.entropy
                || SHAPES.harmless.regex().is_match(value)
                || rule.harmless.regex().is_match(value);
            if !is_false_alarm {
                spans.push(secret.range());
            }
        }
    }
    spans
}
