use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::markdown::{self, Block, Kind, words};
use super::measured::{Checked, Measured};
use super::options::Options;
use crate::host::Host;
use crate::text::re;
use crate::unverified::Unverified;

/// The mean of some scores from 1 to 5. A score written by hand may fill a gap or lower a measured one.
/// Metric: `rubric_mean`. Output: each criterion's `id`, `title`, `score` and `basis`.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Rubric {
    /// The criteria by id, each with a `title`, a measured `score` (none where it does not apply) and its `basis`.
    criteria: IndexMap<String, Criterion>,
    /// Markdown with scores written by hand, each in a row, item or heading that starts with the criterion's id.
    file: String,
    /// Lets a written score raise a measured one.
    allow_raise: bool,
    /// Whether `file` was found by its name alone. Then a document of another kind is passed over.
    by_name: bool,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct Criterion {
    title: String,
    score: Option<f64>,
    basis: String,
}

/// The text that stands where the criterion's score belongs.
fn written(blocks: &[Block], at: usize) -> Option<&str> {
    let (block, label) = (&blocks[at], re!(r"\b(score|rating|grade)\b"));
    let is_score = |text: &&str| re!(r"^\W*[0-9]").is_match(text);
    let in_row = || {
        block
            .cell(label)
            .or_else(|| block.cells().iter().skip(1).map(|(_, cell)| cell.as_str()).find(is_score))
    };
    let inline = || {
        Some(
            re!(r"(?:[:=]|\s[-–—]\s)\W*?([0-9].*)$|\(([0-9.,]+\s*(?:/\s*[0-9]+)?)\)|\s([0-9.]+\s*(?:/\s*5)?)\s*$")
                .captures(&block.text)?
                .iter()
                .skip(1)
                .flatten()
                .next()?
                .as_str(),
        )
    };
    let below = blocks[at + 1..].iter().take_while(|next| {
        next.heading().is_none() && (block.heading().is_some() || next.depth > block.depth)
    });
    match block.kind {
        Kind::Row(_) => in_row(),
        _ => below.flat_map(|next| next.fields(label)).next().or_else(inline),
    }
}

impl Rubric {
    fn by_hand(&self, host: &Host) -> Result<IndexMap<&String, f64>, Unverified> {
        let file = host.resolve(&self.file);
        let (blocks, mut scores, mut named) = (markdown::read(&host.read(&file)?), IndexMap::new(), false);
        for (at, block) in blocks.iter().enumerate().filter(|(_, block)| block.kind != Kind::Code) {
            let start = words(&block.text) + " ";
            let Some(id) = self.criteria.keys().find(|id| {
                start.trim_start_matches(|c: char| !c.is_alphabetic()).starts_with(&(words(id) + " "))
            }) else {
                continue;
            };
            named = true;
            let Some(score) = written(&blocks, at).filter(|score| {
                !re!(r"^(n ?a|none|not applicable|tbd|)$").is_match(&words(&score.replace("/5", "")))
            }) else {
                continue;
            };
            let number = re!(r"^\W*?([0-9]+(?:[.,][0-9]+)?)\s*(?:/\s*([0-9]+))?")
                .captures(score)
                .filter(|found| found.get(2).is_none_or(|of| of.as_str() == "5"));
            let number = number
                .and_then(|found| found[1].replace(',', ".").parse::<f64>().ok())
                .filter(|number| (1.0..=5.0).contains(number));
            let number = number.ok_or_else(|| {
                Unverified::new(
                    format!("the score `{score}` at {file}:{} is not a number from 1 to 5", block.line),
                    "correct it, or leave it blank",
                )
            })?;
            scores.entry(id).and_modify(|lowest: &mut f64| *lowest = lowest.min(number)).or_insert(number);
        }
        if named || self.by_name && markdown::is_document(&blocks) {
            Ok(scores)
        } else {
            Err(Unverified::new(
                format!("{file} names no criterion of the rubric"),
                "start each score's row with its id, as in `| R1 | 4 |`",
            ))
        }
    }
}

impl Options for Rubric {
    const NAME: &str = "rubric";

    fn run(self, host: &Host) -> Checked {
        let by_hand = if self.file.is_empty() { IndexMap::new() } else { self.by_hand(host)? };
        let (mut rows, mut scores) = (Vec::new(), Vec::new());
        for (id, criterion) in &self.criteria {
            let (measured, basis) = (criterion.score.map(|score| score.clamp(1.0, 5.0)), &criterion.basis);
            let (score, basis) = match (measured, by_hand.get(id).copied()) {
                (None, None) => (None, "does not apply".to_owned()),
                (None, written) => (written, format!("written in {}", self.file)),
                (Some(measured), Some(written))
                    if written < measured || written > measured && self.allow_raise =>
                {
                    (Some(written), format!("written in {}; measured {measured}: {basis}", self.file))
                }
                (Some(measured), Some(written)) if written > measured => {
                    (Some(measured), format!("{basis}; the written {written} cannot raise it"))
                }
                _ => (measured, basis.clone()),
            };
            scores.extend(score);
            rows.push(json!({ "id": id, "title": criterion.title, "score": score.map(crate::record::Metric), "basis": basis }));
        }
        let measured = Measured::default().output(rows);
        Ok(if scores.is_empty() {
            measured.skip("no criterion applies")
        } else {
            // Summed as whole millionths, so that tenths which add up to a floor do not fall just short of it.
            let sum: f64 = scores.iter().map(|score| (score * 1e6).round()).sum();
            measured.metric("rubric_mean", sum / (1e6 * scores.len() as f64))
        })
    }
}
