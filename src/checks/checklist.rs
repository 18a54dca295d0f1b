use std::collections::HashSet;

use schemars::JsonSchema;
use serde::Deserialize;

use super::markdown::{self, Block, Kind, words};
use super::measured::{Checked, Measured};
use super::options::Options;
use crate::host::Host;
use crate::record::{Finding, Level};
use crate::shapes::Many;
use crate::text::re;
use crate::unverified::Unverified;

/// Each unticked item of a Markdown task list is an error, and a box that is in no item or row leaves the list unverified.
/// Metrics: `criteria_total`, `criteria_open`.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Checklist {
    /// The lists.
    files: Many<String>,
    /// An item with this tag in square brackets is only a note.
    optional_tag: String,
    /// Whether it was found by its name alone. Then a document of another kind is passed over.
    by_name: bool,
}

/// Whether an item that starts with some other box or sign is ticked. A mark such as `[~]` is not a tick.
fn drawn_box(item: &str) -> Option<bool> {
    let mark = re!(r"^(\[?[✅✔✓☑])|^\[\s*[^\]\s]?\s*\]|^[☐⬜◻□🔲❌✗✘⏳🚧⛔🔴⚠]").captures(item)?;
    Some(mark.get(1).is_some())
}

/// Whether the block has a box, and whether that is ticked.
fn box_of(block: &Block) -> Option<bool> {
    let in_cell = |(_, cell): &(String, String)| {
        re!(r"^(?:- )?(?:(\[[xX]\]|☑)|\[\s*[xX]?\s*\]|[☐⬜◻□🔲])")
            .captures(cell)
            .map(|mark| mark.get(1).is_some())
    };
    match &block.kind {
        Kind::Item(ticked) => ticked.or_else(|| drawn_box(&block.text)),
        Kind::Row(cells) => cells.iter().filter_map(in_cell).min(),
        _ => None,
    }
}

/// The first line with an empty box that is not one of those that were read.
fn stray_box(source: &str, read: &HashSet<u32>) -> Option<u32> {
    let has_box = |line: &str| {
        // A box in code within a sentence only shows how to write one.
        let line = re!("`[^`]+`").replace_all(line, "");
        let is_input =
            re!(r#"(?i)<input[^>]*type=["']?checkbox"#).is_match(&line) && !line.contains("checked");
        is_input || re!(r"(^|[\s|>*_-])\[\s+\]|^\s*[-*+] ?\[\]|[☐⬜◻□🔲]").is_match(&line)
    };
    markdown::lines(source)
        .find(|(number, line)| !read.contains(number) && has_box(line))
        .map(|(number, _)| number)
}

impl Checklist {
    fn unticked(&self, file: &str, block: &Block, below: &[Block]) -> Finding {
        let continued = below
            .iter()
            .take_while(|next| next.kind == Kind::Line && next.depth == block.depth && next.depth > 0);
        let mut tags =
            [block].into_iter().chain(continued).flat_map(|line| re!(r"\[[^\]]+\]").find_iter(&line.text));
        let is_optional =
            !self.optional_tag.is_empty() && tags.any(|tag| words(tag.as_str()) == words(&self.optional_tag));
        Finding::new(if is_optional { Level::Note } else { Level::Error }, format!("open: {}", block.text))
            .at(file, Some(block.line), None)
            .rule(Some("unticked"))
            .suggestion((!is_optional).then_some("do it, and tick the item"))
    }
}

impl Options for Checklist {
    const NAME: &str = "checklist";

    fn run(self, host: &Host) -> Checked {
        if self.files.is_empty() {
            return Err(Unverified::new("no list is given", "set `with.files`"));
        }
        let (mut findings, mut total, mut unverified, mut notes) = (Vec::new(), 0, None, Vec::new());
        for file in self.files.iter().map(|file| host.resolve(file)) {
            let source = host.read(&file)?;
            let (blocks, mut read) = (markdown::read(&source), HashSet::new());
            for (at, block) in blocks.iter().enumerate() {
                let Some(ticked) = box_of(block) else { continue };
                read.insert(block.line);
                findings.extend((!ticked).then(|| self.unticked(&file, block, &blocks[at + 1..])));
            }
            total += read.len();
            if let Some(line) = stray_box(&source, &read) {
                let reason =
                    format!("{file}:{line}: this looks like an unticked box, but is no item of a list");
                unverified.get_or_insert(Unverified::new(
                    reason,
                    "write it as `- [ ] text`, outside any code block",
                ));
            } else if read.is_empty() && self.by_name && markdown::is_document(&blocks) {
                notes.push(format!("{file} has no box to tick, so it was not judged"));
            } else if read.is_empty() {
                return Err(Unverified::new(
                    format!("{file} has no task list"),
                    "write each item as `- [ ] text`",
                ));
            }
        }
        if total == 0 && unverified.is_none() {
            return Ok(Measured { notes: notes.clone(), ..Measured::default() }.skip(notes.join("; ")));
        }
        let open = findings.iter().filter(|finding| finding.level == Level::Error).count();
        let measured = Measured { notes, ..Measured::of(findings) }.unverified(unverified);
        Ok(if total == 0 {
            measured
        } else {
            measured.count("criteria_total", total).count("criteria_open", open)
        })
    }
}
