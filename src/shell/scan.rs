//! Lists the commands that shell text mentions, whether or not they would run.

use brush_parser::ast::{self, AndOr, CommandPrefixOrSuffixItem as Item, CompoundCommand, CompoundList};

use super::{Command, Word};
use crate::repo::paths;

const MOST_COMMANDS: usize = 1_000;

/// A word that only a shell can expand is kept as it is written. Text that cannot be read mentions nothing.
pub fn scan(source: &str) -> Vec<Command> {
    let mut scan = Scan::default();
    for list in super::parse(source).iter().flat_map(|program| &program.complete_commands) {
        scan.list(list);
    }
    scan.commands
}

#[derive(Default)]
struct Scan {
    commands: Vec<Command>,
    folder: String,
}

impl Scan {
    fn list(&mut self, list: &CompoundList) {
        for ast::CompoundListItem(chain, _) in &list.0 {
            let start = self.commands.len();
            let rest = chain.additional.iter().map(|(AndOr::And(next) | AndOr::Or(next))| next);
            for command in std::iter::once(&chain.first).chain(rest).flat_map(|pipeline| &pipeline.seq) {
                match command {
                    ast::Command::Simple(simple) => self.simple(simple),
                    ast::Command::Compound(compound, _) => self.compound(compound),
                    ast::Command::Function(function) => self.compound(&function.body.0),
                    ast::Command::ExtendedTest(..) => {}
                }
            }
            if matches!(chain.additional.last(), Some(AndOr::Or(last)) if always_passes(&last.to_string())) {
                self.commands[start..].iter_mut().for_each(|command| command.may_fail = true);
            }
        }
    }

    fn compound(&mut self, compound: &CompoundCommand) {
        let mut lists = Vec::new();
        match compound {
            CompoundCommand::BraceGroup(group) => lists.push(&group.list),
            CompoundCommand::Subshell(shell) => lists.push(&shell.list),
            CompoundCommand::ForClause(clause) => lists.push(&clause.body.list),
            CompoundCommand::ArithmeticForClause(clause) => lists.push(&clause.body.list),
            CompoundCommand::WhileClause(clause) | CompoundCommand::UntilClause(clause) => {
                lists.extend([&clause.0, &clause.1.list]);
            }
            CompoundCommand::CaseClause(clause) => {
                lists.extend(clause.cases.iter().filter_map(|case| case.cmd.as_ref()));
            }
            CompoundCommand::IfClause(clause) => {
                lists.extend([&clause.condition, &clause.then]);
                for other in clause.elses.iter().flatten() {
                    lists.extend(other.condition.iter().chain([&other.body]));
                }
            }
            CompoundCommand::Coprocess(_) | CompoundCommand::Arithmetic(_) => {}
        }
        let outer = self.folder.clone();
        for list in lists {
            self.list(list);
        }
        self.folder = outer;
    }

    fn simple(&mut self, simple: &ast::SimpleCommand) {
        let Some(name) = simple.word_or_name.as_ref().filter(|_| self.commands.len() < MOST_COMMANDS) else {
            return;
        };
        let mut words = vec![as_written(name)];
        for item in simple.suffix.iter().flat_map(|suffix| &suffix.0) {
            match item {
                Item::Word(word) | Item::AssignmentWord(_, word) => words.push(as_written(word)),
                Item::ProcessSubstitution(_, inner) => {
                    self.compound(&CompoundCommand::Subshell(inner.clone()))
                }
                Item::IoRedirect(_) => {}
            }
        }
        let prefix = simple.prefix.as_ref().and_then(|prefix| super::plain::assignments(&prefix.0));
        let env = prefix.into_iter().flatten().collect();
        match &words[..] {
            [cd, folder] if cd.text == "cd" => self.folder = paths::join(&self.folder, &folder.text),
            _ => self.commands.push(Command { words, env, folder: self.folder.clone(), may_fail: false }),
        }
    }
}

fn always_passes(command: &str) -> bool {
    ["true", ":", "exit 0"].contains(&command) || command.starts_with("echo ")
}

fn as_written(word: &ast::Word) -> Word {
    Word::read(&word.value).unwrap_or_else(|| Word { text: word.value.clone(), source: word.value.clone() })
}
