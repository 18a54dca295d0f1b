//! Finds the secrets in a piece of text, and masks them.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::LazyLock;

use aho_corasick::AhoCorasick;
use regex::bytes::Regex;

use super::{known, shapes};

pub const MASK: &str = "[redacted]";
/// How far a private key without an end is taken to go on.
const KEY_BYTES: usize = 16 * 1024;

/// Follows a private key from its first line to its last, whatever a tool puts before each and however they arrive.
#[derive(Clone, Copy, Default)]
pub(super) struct Finder {
    /// How many more bytes may belong to a key that has begun.
    key_left: usize,
}

impl Finder {
    fn key_lines(&mut self, text: &[u8]) -> Vec<Range<usize>> {
        static SIGN: LazyLock<AhoCorasick> =
            LazyLock::new(|| AhoCorasick::new(["PRIVATE KEY"]).expect("a literal pattern"));
        static PART: LazyLock<Regex> = LazyLock::new(|| {
            let part = r"-----(?:BEGIN|END) [A-Z ]*PRIVATE KEY|\\[nrt]|[A-Za-z0-9+/]{16,}={0,2}";
            shapes::compile(part).expect("a literal pattern")
        });
        let mut spans = Vec::new();
        if self.key_left == 0 && !SIGN.is_match(text) {
            return spans;
        }
        let mut end = self.key_left;
        for part in PART.find_iter(text) {
            let bytes = part.as_bytes();
            if bytes.starts_with(b"-----") {
                end = if bytes.starts_with(b"-----BEGIN") { part.end() + KEY_BYTES } else { 0 };
            } else if part.start() < end
                && bytes.iter().filter(|byte| byte.is_ascii_uppercase()).count() * 5 >= bytes.len()
            {
                spans.push(part.range());
            }
        }
        self.key_left = end.saturating_sub(text.len());
        spans
    }

    /// Where the secrets are, in order and apart.
    pub fn spans(&mut self, text: &[u8]) -> Vec<Range<usize>> {
        let mut all = shapes::find(text);
        all.iter().for_each(|span| known::add_shaped(&text[span.clone()]));
        all.extend(known::values().find(text));
        all.extend(self.key_lines(text));
        all.sort_by_key(|span| span.start);
        all.dedup_by(|later, earlier| {
            let overlap = later.start <= earlier.end;
            if overlap {
                earlier.end = earlier.end.max(later.end);
            }
            overlap
        });
        all
    }

    /// The text without its secrets. Its lines keep their numbers.
    pub fn mask<'a>(&mut self, text: &'a [u8]) -> Cow<'a, [u8]> {
        let mut before = *self;
        let masked = replace(text, &self.spans(text));
        if !masked.contains(&0x1b) {
            return masked;
        }
        // Colour may start in the middle of a secret, and then the text has to do without.
        let plain = anstream::adapter::strip_bytes(&masked).into_vec();
        match before.spans(&plain).as_slice() {
            [] => masked,
            spans => replace(&plain, spans).into_owned().into(),
        }
    }
}

fn replace<'a>(text: &'a [u8], spans: &[Range<usize>]) -> Cow<'a, [u8]> {
    if spans.is_empty() {
        return text.into();
    }
    let (mut masked, mut done) = (Vec::with_capacity(text.len()), 0);
    for span in spans {
        masked.extend(&text[done..span.start]);
        masked.extend(MASK.as_bytes());
        masked.extend(text[span.clone()].iter().filter(|byte| **byte == b'\n'));
        done = span.end;
    }
    masked.extend(&text[done..]);
    masked.into()
}

/// The text without its secrets. Its lines keep their numbers.
pub fn mask(text: &str) -> Cow<'_, str> {
    match Finder::default().mask(text.as_bytes()) {
        Cow::Borrowed(_) => text.into(),
        Cow::Owned(masked) => String::from_utf8_lossy(&masked).into_owned().into(),
    }
}

pub fn holds_secret(bytes: &[u8]) -> bool {
    matches!(Finder::default().mask(bytes), Cow::Owned(_))
}
