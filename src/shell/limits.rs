//! What is too much for the parser.

pub const LONGEST_TEXT: usize = 256 * 1024;
/// The parser works by recursion, and its time doubles with each level of some brackets.
const DEEPEST_BRACKETS: usize = 12;
const DEEPEST_BLOCKS: usize = 64;

pub fn is_too_deep(source: &str) -> bool {
    let mut depth: usize = 0;
    let brackets = source.bytes().any(|byte| {
        match byte {
            b'(' | b'{' => depth += 1,
            b')' | b'}' => depth = depth.saturating_sub(1),
            _ => {}
        }
        depth > DEEPEST_BRACKETS
    });
    depth = 0;
    let blocks = source.split(|c: char| c.is_whitespace() || c == ';').any(|word| {
        match word {
            "then" | "do" | "case" => depth += 1,
            "fi" | "elif" | "done" | "esac" => depth = depth.saturating_sub(1),
            _ => {}
        }
        depth > DEEPEST_BLOCKS
    });
    brackets || blocks
}
