use schemars::JsonSchema;
use serde::Deserialize;

use super::markdown::{self, Kind, words};
use super::measured::{Checked, Measured};
use super::options::Options;
use crate::doubt::Doubt;
use crate::host::Host;
use crate::record::{Finding, Level};
use crate::shapes::Many;
use crate::text::re;

/// Each unticked item of a Markdown task list is an error. Metrics: `criteria_total`, `criteria_open`.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Checklist {
    /// The lists.
    files: Many<String>,
    /// An item with this tag in square brackets is only a note.
    optional_tag: String,
}

/// Whether an item that starts with some other box or sign is ticked. A mark such as `[~]` is not a tick.
fn drawn_box(item: &str) -> Option<bool> {
    let mark = re!(r"^(\[?[✅✔✓☑])|^\[[^\]]\]|^[☐⬜◻□🔲❌✗✘⏳🚧⛔🔴⚠]").captures(item)?;
    Some(mark.get(1).is_some())
}

impl Options for Checklist {
    const NAME: &str = "checklist";

    fn run(self, host: &Host) -> Checked {
        let (mut findings, mut total) = (Vec::new(), 0);
        for file in self.files.iter().map(|file| host.resolve(file)) {
            let (blocks, before) = (markdown::read(&host.read(&file)?), total);
            for (at, block) in blocks.iter().enumerate() {
                let Kind::Item(ticked) = block.kind else { continue };
                let Some(ticked) = ticked.or_else(|| drawn_box(&block.text)) else { continue };
                let continued = blocks[at + 1..]
                    .iter()
                    .take_while(|next| next.kind == Kind::Line && next.depth == block.depth);
                let mut tags = [block]
                    .into_iter()
                    .chain(continued)
                    .flat_map(|line| re!(r"\[[^\]]+\]").find_iter(&line.text));
                let optional = tags.any(|tag| {
                    !self.optional_tag.is_empty() && words(tag.as_str()) == words(&self.optional_tag)
                });
                total += 1;
                findings.extend((!ticked).then(|| {
                    Finding::new(
                        if optional { Level::Note } else { Level::Error },
                        format!("open: {}", block.text),
                    )
                    .at(&file, Some(block.line), None)
                    .rule(Some("unticked"))
                    .suggestion((!optional).then_some("do it, and tick the item"))
                }));
            }
            if total == before {
                return Err(Doubt::new(
                    format!("{file} has no task list"),
                    "write each item as `- [ ] text`",
                ));
            }
        }
        if total == 0 {
            return Err(Doubt::new("no list is given", "set `with.files`"));
        }
        let open = findings.iter().filter(|finding| finding.level == Level::Error).count();
        Ok(Measured::of(findings).count("criteria_total", total).count("criteria_open", open))
    }
}
