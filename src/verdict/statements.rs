//! Most coverage reports name only the first line of a statement. This finds the others.

use std::collections::{BTreeMap, HashMap};

use crate::text::{self, re};

/// For each line that goes on with a statement of the report, the line on which that starts.
pub(super) fn starts(file: &str, source: &str, reported: &BTreeMap<u32, bool>) -> HashMap<u32, u32> {
    let mut starts = HashMap::new();
    // The statement so far, whether each of its open brackets holds data, and whether its last line ends in an operator.
    let (mut start, mut open, mut dangles) = (None, Vec::new(), false);
    let is_python = file.ends_with(".py");
    for (number, line) in text::code_lines(source) {
        let code = re!(r#""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|`[^`]*`"#).replace_all(line, "x");
        let code = code.split(if is_python { "#" } else { "//" }).next().unwrap_or_default().trim();
        let goes_on =
            open.last().copied().unwrap_or(dangles || re!(r"^(\??\.\w|&&|\|\||[?:] )").is_match(code));
        if reported.contains_key(&number) {
            (start, open) = (Some(number), Vec::new());
        } else if goes_on {
            starts.extend(start.map(|start| (number, start)));
        } else if open.is_empty() {
            start = None;
        }
        for (at, bracket) in code.match_indices(['(', '[', '{', ')', ']', '}']) {
            match bracket {
                "(" | "[" => open.push(true),
                // Elsewhere a brace may open a block, whose statements have lines of their own.
                "{" => {
                    let before = code[..at].trim_end();
                    open.push(
                        is_python
                            || before.ends_with(['=', '(', '[', ',', ':'])
                            || before.ends_with("return"),
                    );
                }
                _ => _ = open.pop(),
            }
        }
        dangles =
            code.ends_with(['\\', '=', '+', '-', '&', '|', '.']) && !re!(r"(\+\+|--|\.\.\.)$").is_match(code);
    }
    starts
}
