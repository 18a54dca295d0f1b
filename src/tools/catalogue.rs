//! Tells which known tool a command calls, and with which of its arguments.

use super::call::{Call, Place};
use super::flags;
use super::patterns::program;
use crate::pipeline::{Pipeline, Tool};
use crate::shell::Word;

struct Entry<'a> {
    name: &'a str,
    tool: &'a Tool,
    spellings: Vec<Vec<&'a str>>,
}

pub struct Catalogue<'a>(Vec<Entry<'a>>);

impl<'a> Catalogue<'a> {
    pub fn of(pipeline: &'a Pipeline) -> Self {
        let mut entries = Vec::new();
        for (name, step) in pipeline.all_steps() {
            let Some(tool) = pipeline.tool(name) else { continue };
            let mut spellings = tool.spellings();
            // A built-in check has no program, so hooks call it by its name.
            if step.uses.is_some() {
                spellings.push(vec![name]);
            }
            entries.push(Entry { name, tool, spellings });
        }
        Self(entries)
    }

    /// The longest spelling wins, and of equal ones the first.
    pub fn recognise(&self, words: &[Word], place: &Place) -> Option<(&'a Tool, Call)> {
        let mut best: Option<(&Entry, Vec<usize>)> = None;
        for entry in &self.0 {
            for positions in entry.spellings.iter().filter_map(|spelling| positions(spelling, words)) {
                if best.as_ref().is_none_or(|(_, known)| positions.len() > known.len()) {
                    best = Some((entry, positions));
                }
            }
        }
        let (entry, positions) = best?;
        let (mut program, mut written) = (Vec::new(), Vec::new());
        for (index, word) in words.iter().enumerate() {
            if positions.contains(&index) { &mut program } else { &mut written }.push(word.clone());
        }
        Some((entry.tool, entry.call(program, &written, place)))
    }
}

/// The positions of the words that spell a tool. A flag may stand anywhere.
fn positions(spelling: &[&str], words: &[Word]) -> Option<Vec<usize>> {
    let (first, rest) = spelling.split_first()?;
    if program(first) != program(&words.first()?.text) {
        return None;
    }
    let mut positions = vec![0];
    for part in rest {
        let next = positions.iter().max()? + 1;
        let position = match part.starts_with('-') {
            true => words.iter().position(|word| word.text == *part)?,
            false => next + words.get(next..)?.iter().position(|word| !word.is_flag())?,
        };
        if program(&words[position].text) != program(part) {
            return None;
        }
        positions.push(position);
    }
    Some(positions)
}

impl Entry<'_> {
    fn call(&self, program: Vec<Word>, written: &[Word], place: &Place) -> Call {
        let tool = self.tool;
        let (own, failing) = (flags::clashing(tool.flags()), tool.failing_flags());
        let arguments = flags::without(written, &[&own[..], &tool.writes, &failing, &tool.drops].concat());
        let has = |wanted: &[String]| !flags::only(written, wanted).is_empty();
        Call {
            tool: self.name.to_owned(),
            program,
            arguments,
            is_bare: written.is_empty(),
            is_lenient: has(&tool.writes) || !failing.is_empty() && !has(&failing),
            place: place.clone(),
            ..Call::default()
        }
    }
}
