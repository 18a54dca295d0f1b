//! Markdown as people write it, reduced to its headings, items, rows and lines.

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

use super::untidy::{self, Tidied};
use crate::text::{self, re};

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Kind {
    Heading(usize),
    /// The first line of a list item, and whether its box is ticked if it has one.
    Item(Option<bool>),
    /// A table's row, as pairs of the column's `words` and the cell.
    Row(Vec<(String, String)>),
    #[default]
    Line,
    Code,
}

#[derive(Clone, Debug, Default)]
pub struct Block {
    pub kind: Kind,
    /// Without markup. Text that is struck out is left out.
    pub text: String,
    pub line: u32,
    /// How many lists it lies in.
    pub depth: usize,
}

impl Block {
    pub fn heading(&self) -> Option<usize> {
        if let Kind::Heading(level) = self.kind { Some(level) } else { None }
    }

    pub fn is_top_item(&self) -> bool {
        matches!(self.kind, Kind::Item(_)) && self.depth == 1
    }

    pub fn cells(&self) -> &[(String, String)] {
        if let Kind::Row(cells) = &self.kind { cells } else { &[] }
    }

    /// The cell in the first column whose name matches.
    pub fn cell(&self, column: &regex::Regex) -> Option<&str> {
        self.cells().iter().find(|(name, _)| column.is_match(name)).map(|(_, cell)| cell.as_str())
    }

    /// The values after `LABEL:` on this line, or beside a cell that holds just the label.
    pub fn fields(&self, label: &regex::Regex) -> Vec<&str> {
        if let [(_, name), (_, value)] = self.cells() {
            return label.is_match(&words(name)).then_some(value.as_str()).into_iter().collect();
        }
        // Several fields may share a line. What has no label of its own belongs to the field before it.
        let (mut parts, mut start) = (Vec::new(), 0);
        for next in re!(r"[|·;][^|·;:=：]*[:=：]").find_iter(&self.text) {
            parts.push(&self.text[start..next.start()]);
            start = next.start();
        }
        let parts = parts.into_iter().chain([&self.text[start..]]).filter(|_| self.kind != Kind::Code);
        let pairs = parts.filter_map(|part| re!(r"^(.*?)(?:[:=：]|\s[-–—]\s)(.*)$").captures(part));
        pairs
            .filter(|pair| label.is_match(&words(&pair[1])))
            .filter_map(|pair| Some(pair.get(2)?.as_str().trim()))
            .collect()
    }
}

/// Lower-case words with single spaces between them, so that case, emoji and punctuation do not matter.
pub fn words(source: &str) -> String {
    let lower = source.to_lowercase();
    re!(r"[0-9]+(?:\.[0-9]+)+|[\p{L}\p{N}][\p{L}\p{N}\p{Mc}]*")
        .find_iter(&lower)
        .map(|word| word.as_str())
        .collect::<Vec<_>>()
        .join(" ")
}

/// Text without the emoji and punctuation around it.
pub fn trimmed(source: &str) -> &str {
    source
        .trim_start_matches(|c: char| !c.is_alphanumeric())
        .trim_end_matches(|c: char| !c.is_alphanumeric() && !")]\"'".contains(c))
}

/// The blocks below the heading at `at`, up to the next one of its level or above.
pub fn section(blocks: &[Block], at: usize) -> &[Block] {
    let rest = &blocks[at + 1..];
    &rest[..rest
        .iter()
        .position(|block| block.heading().is_some() && block.heading() <= blocks[at].heading())
        .unwrap_or(rest.len())]
}

/// Whether bold text is really part of a path, as in `__tests__/a.js` and `__init__.py`.
fn is_in_path(source: &str, bold: &std::ops::Range<usize>) -> bool {
    source[bold.start..].starts_with("__")
        && (source[..bold.start].ends_with('/') || re!(r"^(/|\.\w)").is_match(&source[bold.end..]))
}

/// Whether this is a whole document, which may be about something else than its name suggests. A stub is not.
pub fn is_document(blocks: &[Block]) -> bool {
    blocks.iter().filter(|block| block.heading().is_some()).count() >= 2
}

/// The lines that a reader sees, in or outside code, without what is struck out.
pub fn lines(source: &str) -> impl Iterator<Item = (u32, String)> {
    let unstruck =
        |(number, line): (u32, String)| (number, re!("~~[^~]+~~").replace_all(&line, "").into_owned());
    untidy::visible_lines(source).into_iter().map(unstruck)
}

pub fn read(source: &str) -> Vec<Block> {
    let Tidied { source, lines } = untidy::tidy(source);
    let tidy_line_at = text::line_finder(&source);
    let line_at =
        |offset| lines.get(tidy_line_at(offset) as usize - 1).or(lines.last()).copied().unwrap_or(1);
    let (mut blocks, mut open) = (Vec::new(), Block::default());
    let (mut depth, mut struck) = (0, false);
    let (mut columns, mut cells) = (Vec::<String>::new(), Vec::new());
    let options = Options::ENABLE_TABLES
        | Options::ENABLE_TASKLISTS
        | Options::ENABLE_STRIKETHROUGH
        | Options::ENABLE_YAML_STYLE_METADATA_BLOCKS;
    // A block between two rules is front matter only at the very top.
    let options = if source.starts_with("---") {
        options
    } else {
        options - Options::ENABLE_YAML_STYLE_METADATA_BLOCKS
    };
    for (event, span) in Parser::new_ext(&source, options).into_offset_iter() {
        let mut begin = |kind: Kind, depth: usize, offset: usize| {
            let mut block = std::mem::replace(
                &mut open,
                Block { kind, depth, line: line_at(offset), text: String::new() },
            );
            block.text = block.text.trim().to_owned();
            blocks.extend((!block.text.is_empty() || block.heading().is_some()).then_some(block));
        };
        match event {
            Event::Start(Tag::Heading { level, .. }) => {
                begin(Kind::Heading(level as usize), depth, span.start)
            }
            Event::Start(Tag::Item) => begin(Kind::Item(None), depth, span.start),
            Event::Start(Tag::CodeBlock(_)) => begin(Kind::Code, depth, span.start),
            Event::Start(Tag::TableHead | Tag::TableRow) => begin(Kind::Line, depth, span.start),
            Event::SoftBreak | Event::HardBreak => begin(Kind::Line, depth, span.end),
            Event::End(
                TagEnd::Heading(_)
                | TagEnd::Paragraph
                | TagEnd::CodeBlock
                | TagEnd::Item
                | TagEnd::MetadataBlock(_),
            ) => begin(Kind::Line, depth, span.end),
            Event::Start(Tag::Paragraph) => (open.line, open.depth) = (line_at(span.start), depth),
            Event::Start(Tag::List(_)) => depth += 1,
            Event::End(TagEnd::List(_)) => depth -= 1,
            Event::Start(Tag::Strong) | Event::End(TagEnd::Strong)
                if !struck && is_in_path(&source, &span) =>
            {
                open.text += "__"
            }
            Event::Start(Tag::Strikethrough) => struck = true,
            Event::End(TagEnd::Strikethrough) => struck = false,
            Event::End(TagEnd::TableCell) => cells.push(std::mem::take(&mut open.text).trim().to_owned()),
            Event::End(TagEnd::TableHead) => columns = cells.drain(..).map(|name| words(&name)).collect(),
            Event::End(TagEnd::TableRow) if cells.iter().all(String::is_empty) => cells.clear(),
            Event::End(TagEnd::TableRow) => {
                open.text = cells.join(" | ");
                open.kind = Kind::Row(columns.iter().cloned().zip(cells.drain(..)).collect());
                blocks.push(std::mem::take(&mut open));
            }
            Event::TaskListMarker(ticked) => open.kind = Kind::Item(Some(ticked)),
            Event::Text(text) | Event::Code(text) if !struck => open.text += &text,
            Event::InlineHtml(tag) if tag.starts_with("<br") => open.text.push(' '),
            _ => {}
        }
    }
    blocks
}
