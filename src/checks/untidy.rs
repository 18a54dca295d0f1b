//! Makes well-formed Markdown of what people meant as that, keeping track of the lines.

use crate::text::{self, re};

/// Tidy Markdown, and for each of its lines the number of the one that it came from.
#[derive(Default)]
pub struct Tidied {
    pub source: String,
    pub lines: Vec<u32>,
}

impl Tidied {
    fn push(&mut self, number: u32, line: &str) {
        self.source.push_str(line);
        self.source.push('\n');
        self.lines.push(number);
    }
}

/// The lines that a reader sees, without comments and the spaces and codes that pasted text brings.
pub fn visible_lines(source: &str) -> Vec<(u32, String)> {
    let source =
        text::plain(source).replace(['\u{a0}', '\u{202f}'], " ").replace(['\u{200b}', '\u{feff}'], "");
    // A comment's start within code is text, and one that is never closed hides nothing from gate.
    let source =
        re!(r"(?s)```.*?```|`[^`\n]*`|<!--.*?-->").replace_all(&source, |found: &regex::Captures| {
            if found[0].starts_with('`') {
                found[0].to_owned()
            } else {
                "\n".repeat(found[0].matches('\n').count())
            }
        });
    (1..).zip(source.lines().map(str::to_owned)).collect()
}

fn is_rule(line: &str) -> bool {
    line.contains('|') && re!(r"^[\s>|:=+–—-]*[-=–—][\s|:=+–—-]*$").is_match(line)
}

fn is_row(line: &str) -> bool {
    re!(r"^[\s>]*\|.*\|").is_match(line)
}

fn cells_in(row: &str) -> usize {
    row.replace(r"\|", "")
        .trim_start_matches([' ', '\t', '>'])
        .trim()
        .trim_start_matches('|')
        .trim_end_matches('|')
        .split('|')
        .count()
}

/// Writes rows as a table with a head and a rule that are as wide as its widest row. Gives the head.
fn push_table(tidied: &mut Tidied, rows: &[(u32, String)], earlier: Option<String>) -> String {
    let indent = re!(r"^[\s>]*").find(&rows[0].1).map_or("", |indent| indent.as_str());
    // A row that names a severity or a case is none's head. It goes on with the table above, or has no head.
    let has_head = rows.get(1).is_some_and(|(_, second)| is_rule(second))
        || earlier.is_none()
            && !re!(r"(?i)\|\W*(critical|high|medium|low|tc-?[0-9]+)\W*\||\[[ x]\]").is_match(&rows[0].1);
    let head = if has_head { rows[0].1.clone() } else { earlier.unwrap_or_else(|| format!("{indent}| |")) };
    let width = rows.iter().map(|(_, row)| cells_in(row)).max().unwrap_or(1).max(cells_in(&head));
    let closed =
        if head.trim_end().ends_with('|') { head.trim_end().to_owned() } else { format!("{head} |") };
    tidied.push(rows[0].0, indent);
    tidied.push(rows[0].0, &(closed + &" |".repeat(width - cells_in(&head))));
    tidied.push(rows[0].0, &format!("{indent}|{}", "-|".repeat(width)));
    for (number, row) in rows[usize::from(has_head)..].iter().filter(|(_, row)| !is_rule(row)) {
        tidied.push(*number, row);
    }
    tidied.push(rows[rows.len() - 1].0, indent);
    head
}

/// Opens fences that hold Markdown, and repairs what lies outside the others. Each line comes with whether it is code.
fn repaired(source: &str) -> Vec<(u32, String, bool)> {
    let (mut lines, mut fence, mut has_summary) = (Vec::new(), None::<String>, false);
    let mut wrapper = None::<String>;
    for (number, line) in visible_lines(source) {
        let marks = re!(r"^[\s>]*(`{3,}|~{3,})\s*([^`\s]*)[^`]*$").captures(&line);
        let closes = |open: &Option<String>| {
            marks
                .as_ref()
                .zip(open.as_ref())
                .is_some_and(|(marks, open)| marks[2].is_empty() && marks[1].starts_with(open))
        };
        if fence.is_some() {
            fence = fence.clone().filter(|_| !closes(&fence));
            lines.push((number, line, true));
        } else if closes(&wrapper) {
            wrapper = None;
            lines.push((number, String::new(), false));
        } else if let Some(marks) = &marks {
            let is_markdown = re!("^(?i:markdown|md)$").is_match(&marks[2]);
            *(if is_markdown { &mut wrapper } else { &mut fence }) = Some(marks[1].to_owned());
            lines.push((number, if is_markdown { String::new() } else { line.clone() }, !is_markdown));
        } else {
            lines.extend(
                fixed_line(&line, &mut has_summary).split('\n').map(|part| (number, part.to_owned(), false)),
            );
        }
    }
    lines
}

/// One line outside code, which may become several. `has_summary` is whether a `<details>` with a heading is open.
fn fixed_line(line: &str, has_summary: &mut bool) -> String {
    // Bullets from a word processor, a heading without its space and a box without its list are meant well.
    let line = re!(r"^([ \t>]*)[•●◦▪‣–][ \t]+").replace(line, "$1- ");
    let line = re!(r"^(#{2,6})([^#\s])").replace(&line, "$1 $2");
    let line = re!(r"^([ \t]*)(?:[-*+][ \t]*)?\[([ xX]?)\][ \t]")
        .replace(&line, "$1- [$2] ")
        .replace("- [] ", "- [ ] ");
    if !re!(r"(?i)^\s*</?(details|summary)\b|</(details|summary)>\s*$").is_match(&line) {
        return line;
    }
    let tags = re!(r"(?i)\s*(?:<summary[^>]*>(.*?)</summary>|</?(?:details|summary)\b[^>]*>)\s*");
    let opened = tags.replace_all(&line, |found: &regex::Captures| {
        match found.get(1).map(|summary| summary.as_str()) {
            // One that names a finding or a task heads what it folds away.
            Some(summary)
                if re!(r"(?i)\b(critical|high|medium|low)\b|\btask[\s_#-]*[0-9]").is_match(summary) =>
            {
                *has_summary = true;
                format!("\n\n###### {summary}\n\n")
            }
            Some(summary) => format!("\n\n{summary}\n\n"),
            None if found[0].to_lowercase().contains("</details") && std::mem::take(has_summary) => {
                "\n\n######\n\n".to_owned()
            }
            None => "\n\n".to_owned(),
        }
    });
    opened.into_owned()
}

pub fn tidy(source: &str) -> Tidied {
    let (lines, mut tidied) = (repaired(source), Tidied::default());
    // The head of the table above, as long as only blank lines follow it.
    let (mut at, mut head) = (0, None);
    while let Some((number, line, is_code)) = lines.get(at) {
        let has_bare_head = line.contains('|') && lines.get(at + 1).is_some_and(|(_, next, _)| is_rule(next));
        if *is_code || !is_row(line) && !has_bare_head {
            head = head.filter(|_| line.trim().is_empty());
            tidied.push(*number, line);
            at += 1;
            continue;
        }
        let is_more = |(_, next, is_code): &&(u32, String, bool)| {
            !is_code && next.contains('|') && !re!(r"^\s*(#+|[-*+]) [^|]").is_match(next)
        };
        let more = lines[at + 1..].iter().take_while(is_more).map(|(number, row, _)| (*number, row.clone()));
        let rows: Vec<(u32, String)> = [(*number, line.clone())].into_iter().chain(more).collect();
        head = Some(push_table(&mut tidied, &rows, head));
        at += rows.len();
    }
    tidied
}
