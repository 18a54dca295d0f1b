//! Tells which known tool a command calls, and with which of its arguments.

use super::node::{Call, Frame};
use super::patterns::{program, wildcard};
use crate::pipeline::{Pipeline, Step, Tool};
use crate::shell::Word;

pub struct Entry<'a> {
    pub name: &'a str,
    pub step: &'a Step,
    pub tool: &'a Tool,
    spellings: Vec<Vec<&'a str>>,
}

pub struct Catalogue<'a>(Vec<Entry<'a>>);

/// The places of the words that spell a tool. A flag may stand anywhere.
fn spelt(spelling: &[&str], words: &[Word]) -> Option<Vec<usize>> {
    let (first, rest) = spelling.split_first()?;
    if program(first) != program(&words[0].text) {
        return None;
    }
    let mut places = vec![0];
    for part in rest {
        let next = places.iter().max()? + 1;
        let place = match part.starts_with('-') {
            true => words.iter().position(|word| word.text == *part)?,
            false => next + words[next.min(words.len())..].iter().position(|word| !word.is_flag())?,
        };
        places.push(Some(place).filter(|place| program(&words[*place].text) == program(part))?);
    }
    Some(places)
}

/// The flags of a list that the repository's own would clash with. One that ends in `=` takes a value.
fn clashing(flags: &[String]) -> Vec<String> {
    let mut clashing = Vec::new();
    for (index, flag) in flags.iter().enumerate().filter(|(_, flag)| flag.starts_with('-') && *flag != "--") {
        let value_follows =
            flags.get(index + 1).is_some_and(|next| !next.starts_with('-') && !next.starts_with("{{ '-"));
        match flag.split_once('=') {
            Some((name, _)) => clashing.push(format!("{name}=")),
            // A short flag with a value, as `-p`, may be given several times.
            None if value_follows => clashing.extend(flag.starts_with("--").then(|| format!("{flag}="))),
            None => clashing.push(flag.clone()),
        }
    }
    clashing
}

/// The arguments less some flags, up to a `--`.
pub fn without(arguments: &[Word], flags: &[String]) -> Vec<Word> {
    let mut kept = Vec::new();
    let mut rest = arguments.iter().peekable();
    while let Some(word) = rest.next() {
        if word.text == "--" {
            kept.extend([word].into_iter().chain(rest).cloned());
            break;
        }
        let (name, has_value) =
            word.text.split_once('=').map_or((word.text.as_str(), false), |(name, _)| (name, true));
        match flags.iter().find(|flag| wildcard(flag.trim_end_matches('='), name)) {
            Some(flag) if flag.ends_with('=') && !has_value => _ = rest.next_if(|value| !value.is_flag()),
            Some(_) => {}
            None => kept.push(word.clone()),
        }
    }
    kept
}

impl Call {
    /// Its arguments, less those that other flags take the place of.
    pub fn arguments_beside(&self, flags: &[String], drops: &[String]) -> Vec<Word> {
        without(&self.arguments, &[&clashing(flags), drops].concat())
    }
}

impl Entry<'_> {
    pub fn call(&self, program: Vec<Word>, written: &[Word]) -> Call {
        let tool = self.tool;
        let own = clashing(tool.flags());
        let has_writing_flag = without(written, &tool.writes).len() < written.len();
        // A formatter writes unless it is told only to check.
        let fixes_unasked = !tool.fix.is_empty() && !tool.fix.iter().any(|word| tool.writes.contains(word));
        let mut arguments = without(written, &[&own[..], &tool.writes, &tool.drops].concat());
        let is_told_to_check =
            arguments.len() < written.len() || written.iter().any(|word| own.contains(&word.text));
        if let Some(keeps) = &tool.keeps {
            arguments.retain(|word| keeps.iter().any(|pattern| wildcard(pattern, &word.text)));
        }
        Call {
            tool: self.name.to_owned(),
            program,
            arguments,
            is_bare: written.is_empty(),
            writes: has_writing_flag || fixes_unasked && !is_told_to_check,
            wrap: None,
        }
    }

    /// Notes the version that an action or a hook names.
    pub fn pin(&self, version: Option<String>, frame: &mut Frame) {
        match (self.tool.package.first(), version) {
            (Some(package), Some(version)) => {
                frame.pins = vec![format!("{}@{version}", package.rsplit(':').next().unwrap_or(package))];
            }
            (_, version) => frame.release = version,
        }
    }

    /// A call with just these arguments.
    pub fn with(&self, arguments: &[Word]) -> Call {
        let program = self.spellings.first().map_or(vec![self.name], Clone::clone);
        self.call(program.into_iter().map(Word::literal).collect(), arguments)
    }
}

impl<'a> Catalogue<'a> {
    pub fn of(pipeline: &'a Pipeline) -> Self {
        let entry = |(name, step): (&'a String, &'a std::sync::Arc<Step>)| {
            let tool = step.tool.as_deref()?;
            Some(Entry { name, step, tool, spellings: tool.spellings() })
        };
        Self(pipeline.all_steps().filter_map(entry).collect())
    }

    pub fn get(&self, name: &str) -> Option<&Entry<'a>> {
        self.0.iter().find(|entry| entry.name == name)
    }

    pub fn by_hook(&self, id: &str) -> Option<&Entry<'a>> {
        self.0.iter().find(|entry| entry.tool.hooks.iter().any(|hook| hook == id))
    }

    pub fn by_action(&self, name: &str) -> Option<&Entry<'a>> {
        self.0.iter().find(|entry| entry.tool.actions.iter().any(|action| action.eq_ignore_ascii_case(name)))
    }

    /// The longest spelling wins, and of equal ones the first.
    pub fn recognise(&self, words: &[Word]) -> Option<(&Entry<'a>, Call)> {
        let spellings =
            self.0.iter().flat_map(|entry| entry.spellings.iter().map(move |spelling| (entry, spelling)));
        let matches = spellings.filter_map(|(entry, spelling)| Some((entry, spelt(spelling, words)?)));
        let (entry, places) = matches.rev().max_by_key(|(_, places)| places.len())?;
        let arguments: Vec<Word> =
            (0..words.len()).filter(|at| !places.contains(at)).map(|at| words[at].clone()).collect();
        Some((entry, entry.call(places.iter().map(|at| words[*at].clone()).collect(), &arguments)))
    }
}
