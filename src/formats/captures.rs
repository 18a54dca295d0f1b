//! The parts of a line that a pattern matched.

/// A group of a match, or nothing if it took no part.
pub fn group<'a>(found: &regex::Captures<'a>, index: usize) -> &'a str {
    found.get(index).map_or("", |part| part.as_str())
}

pub fn number(found: &regex::Captures, index: usize) -> Option<u32> {
    group(found, index).parse().ok()
}
