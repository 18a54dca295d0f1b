//! Before 4.1, `bash -e` goes on after a failed `[[ ]]`, `(( ))` or `( )`. macOS has 3.2.

use brush_parser::ast::{AndOr, Command, CompoundCommand, CompoundList};
use brush_parser::{Parser, ParserOptions, SourceSpan};

const DEFINITION: &str = "gate_status() { return $1; }; ";
const OPENING: &str = "{ ";
/// A simple command that fails as the one before it did. Where a failure is tested, as after `if`, it ends nothing.
const CLOSING: &str = "; gate_status $?; }";

/// Whether a script may hold one of those commands.
pub fn may_need_guards(script: &str) -> bool {
    script.contains("[[") || script.contains('(')
}

/// The script with a guard around each. `None` if it cannot be read.
pub fn guarded(script: &str) -> Option<String> {
    if super::limits::is_too_deep(script) {
        return None;
    }
    let program = Parser::new(script.as_bytes(), &ParserOptions::default()).parse_program().ok()?;
    let mut marks = Marks::default();
    program.complete_commands.iter().for_each(|list| marks.list(list));
    marks.0.sort_by_key(|(at, _)| *at);

    let mut result = DEFINITION.to_owned();
    let mut marks = marks.0.into_iter().peekable();
    for (at, letter) in script.chars().chain(['\n']).enumerate() {
        while let Some((_, text)) = marks.next_if(|(place, _)| *place == at) {
            result += text;
        }
        result.push(letter);
    }
    Some(result)
}

/// What goes before which character.
#[derive(Default)]
struct Marks(Vec<(usize, &'static str)>);

impl Marks {
    fn guard(&mut self, span: &SourceSpan) {
        self.0.extend([(span.start.index, OPENING), (span.end.index, CLOSING)]);
    }

    fn list(&mut self, list: &CompoundList) {
        for item in &list.0 {
            let rest = item.0.additional.iter().map(|(AndOr::And(next) | AndOr::Or(next))| next);
            for command in [&item.0.first].into_iter().chain(rest).flat_map(|pipeline| &pipeline.seq) {
                match command {
                    Command::Simple(_) => {}
                    Command::ExtendedTest(test, _) => self.guard(&test.loc),
                    Command::Compound(compound, _) => self.compound(compound),
                    Command::Function(function) => self.compound(&function.body.0),
                }
            }
        }
    }

    fn compound(&mut self, compound: &CompoundCommand) {
        match compound {
            CompoundCommand::Arithmetic(sum) => self.guard(&sum.loc),
            CompoundCommand::Subshell(shell) => {
                self.list(&shell.list);
                self.guard(&shell.loc);
            }
            CompoundCommand::BraceGroup(group) => self.list(&group.list),
            CompoundCommand::ForClause(clause) => self.list(&clause.body.list),
            CompoundCommand::ArithmeticForClause(clause) => self.list(&clause.body.list),
            CompoundCommand::WhileClause(clause) | CompoundCommand::UntilClause(clause) => {
                self.list(&clause.1.list)
            }
            CompoundCommand::CaseClause(clause) => {
                clause.cases.iter().filter_map(|case| case.cmd.as_ref()).for_each(|body| self.list(body));
            }
            CompoundCommand::IfClause(clause) => {
                self.list(&clause.then);
                clause.elses.iter().flatten().for_each(|other| self.list(&other.body));
            }
            CompoundCommand::Coprocess(_) => {}
        }
    }
}
