//! Cuts shell text between its top-level statements.

use brush_parser::ast::{AndOr, SourceLocation};

/// The statements of a script, each with the comments and here-documents that follow it. Those on one line stay
/// together. The last one is also cut at each `&&`, which there means the same as a line break under `bash -e`.
pub fn statements(source: &str) -> Option<Vec<String>> {
    let program = super::parse(source)?;
    let mut first_lines = Vec::new();
    for item in program.complete_commands.iter().flat_map(|list| &list.0) {
        first_lines.push(item.0.first.location()?.start.line - 1);
    }
    first_lines.dedup();
    let lines: Vec<&str> = source.lines().collect();
    first_lines.push(lines.len());
    let mut all = Vec::new();
    for range in first_lines.windows(2) {
        let statement = lines.get(range[0]..range[1])?.join("\n");
        // One statement may end on the line where the next one starts.
        super::parse(&statement)?;
        all.push(statement);
    }
    let last = all.pop()?;
    all.extend(links(&last).unwrap_or(vec![last]));
    Some(all)
}

/// The commands of `a && b`, if they are literal.
fn links(statement: &str) -> Option<Vec<String>> {
    super::plain(statement, super::Joined::ByAnd).filter(|commands| commands.len() > 1)?;
    let program = super::parse(statement)?;
    let chain = &program.complete_commands.first()?.0.first()?.0;
    let rest = chain.additional.iter().map(|(AndOr::And(next) | AndOr::Or(next))| next);
    Some(std::iter::once(&chain.first).chain(rest).map(ToString::to_string).collect())
}
