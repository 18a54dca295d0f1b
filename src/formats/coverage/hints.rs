//! The comments by which a source file keeps lines out of coverage.

use crate::record::Coverage;
use crate::text::re;

enum Reach {
    File,
    Start,
    Stop,
    /// The statement on its line, or else the next one.
    Statement,
    Lines(usize),
}

fn hint(line: &str) -> Option<Reach> {
    let comment = re!(r"(?ix) (?: //|/\*|\#|^\s*\* ) \s* (?:.*\s)?
          (?: pragma[:\s]?\s*no\s*cover | (?:istanbul|[cv]8)\s+ignore | node:coverage | coverage:ignore-? | @codeCoverageIgnore | LCOV_EXCL_ )
          \s*([a-z]*)\s*(?:next\s*)?(\d*)");
    let found = comment.captures(line)?;
    Some(match (found[1].to_lowercase().as_str(), found[2].parse()) {
        ("file", _) => Reach::File,
        ("start" | "disable", _) => Reach::Start,
        ("stop" | "end" | "enable", _) => Reach::Stop,
        (_, Ok(count)) => Reach::Lines(count),
        _ => Reach::Statement,
    })
}

fn indent(line: &str) -> usize {
    line.len() - line.trim_start().len()
}

/// The lines of code that they leave out, each with its number.
pub fn left_out(source: &str) -> Vec<(u32, &str)> {
    if !re!("(?i)pragma|ignore|node:coverage|LCOV_EXCL").is_match(source) {
        return Vec::new();
    }
    let mut code = Coverage::countable(source).peekable();
    let mut all = Vec::new();
    let (mut is_off, mut is_pending, mut until, mut block) = (false, false, 0, None);
    for (number, line) in (1_u32..).zip(source.lines()) {
        match hint(line) {
            Some(Reach::File) => {
                return Coverage::countable(source).map(|(number, line)| (number, line.trim())).collect();
            }
            Some(Reach::Start) => is_off = true,
            Some(Reach::Stop) => is_off = false,
            Some(Reach::Lines(count)) => until = count.saturating_add(number as usize),
            Some(Reach::Statement) => is_pending = true,
            None => {}
        }
        if code.next_if(|(counted, _)| *counted == number).is_none() {
            continue;
        }
        // A statement goes on while its lines are indented further, and past the bracket that ends its head.
        block.take_if(|depth| indent(line) <= *depth && !line.trim_start().starts_with(')'));
        if is_pending {
            block.get_or_insert(indent(line));
            is_pending = line.trim_start().starts_with('@');
        }
        if is_off || block.is_some() || number as usize <= until {
            all.push((number, line.trim()));
        }
    }
    all
}
