//! Accepts shell text that is only a list of literal commands.

use brush_parser::ast::{self, AndOr, CommandPrefixOrSuffixItem as Item};
use indexmap::IndexMap;

use super::{Command, Word};
use crate::repo::paths;

const MOST_COMMANDS: usize = 200;
const MOST_VARIABLES: usize = 100;

/// What may stand between the commands.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Joined {
    /// Only `&&`, since the shell that runs the text goes on after a line that fails.
    ByAnd,
    /// Also line breaks and `;`, since the shell stops at the first failure.
    ByLines,
}

/// The commands of a text, or `None` if it has a pipe, a branch, a loop, a redirection or an expansion.
pub fn plain(source: &str, joined: Joined) -> Option<Vec<Command>> {
    let program = super::parse(source)?;
    let items: Vec<&ast::CompoundListItem> =
        program.complete_commands.iter().flat_map(|list| &list.0).collect();
    if items.len() > 1 && joined == Joined::ByAnd {
        return None;
    }
    let mut list = List::default();
    for ast::CompoundListItem(chain, separator) in items {
        if matches!(separator, ast::SeparatorOperator::Async) {
            return None;
        }
        list.add(&chain.first)?;
        for link in &chain.additional {
            let AndOr::And(next) = link else { return None };
            list.add(next)?;
        }
    }
    Some(list.commands)
}

#[derive(Default)]
struct List {
    commands: Vec<Command>,
    exported: IndexMap<String, String>,
    folder: String,
}

impl List {
    fn add(&mut self, pipeline: &ast::Pipeline) -> Option<()> {
        let [ast::Command::Simple(command)] = &pipeline.seq[..] else { return None };
        if pipeline.bang || self.commands.len() >= MOST_COMMANDS || self.exported.len() >= MOST_VARIABLES {
            return None;
        }
        let name = command.word_or_name.as_ref()?;
        let prefix = command.prefix.as_ref().map_or(&[][..], |prefix| &prefix.0);
        let suffix = command.suffix.as_ref().map_or(&[][..], |suffix| &suffix.0);
        if name.value == "export" && prefix.is_empty() {
            self.exported.extend(assignments(suffix)?);
            return Some(());
        }
        let mut words = vec![Word::read(&name.value)?];
        for item in suffix {
            let (Item::Word(word) | Item::AssignmentWord(_, word)) = item else { return None };
            words.push(Word::read(&word.value)?);
        }
        if words[0].text == "cd" {
            let [_, folder] = &words[..] else { return None };
            self.folder = paths::join(&self.folder, &folder.text);
            return (!folder.is_flag()).then_some(());
        }
        let mut env = self.exported.clone();
        env.extend(assignments(prefix)?);
        self.commands.push(Command { words, env, folder: self.folder.clone(), may_fail: false });
        Some(())
    }
}

pub(super) fn assignments(items: &[Item]) -> Option<Vec<(String, String)>> {
    let mut all = Vec::new();
    for item in items {
        let Item::AssignmentWord(assignment, whole) = item else { return None };
        if assignment.append || matches!(assignment.value, ast::AssignmentValue::Array(_)) {
            return None;
        }
        let (name, value) = whole.value.split_once('=')?;
        all.push((name.to_owned(), Word::read(value)?.text));
    }
    Some(all)
}
