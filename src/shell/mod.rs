//! Reads shell text into the commands that it starts, without running any.

pub mod errexit;
mod limits;
mod word;

use brush_parser::ast::{self, AndOr, CommandPrefixOrSuffixItem as Item, CompoundCommand, CompoundList};
use brush_parser::{ParseError, Parser, ParserOptions};

use limits::{DEEPEST_BRACKETS, is_too_deep};
use word::Expansion;
pub use word::{Variables, Word};

const LONGEST_TEXT: usize = 256 * 1024;
const MOST_COMMANDS: usize = 5_000;

#[derive(Clone, Debug, Default)]
pub struct Command {
    /// Never empty.
    pub words: Vec<Word>,
    /// What the text exports to it.
    pub env: IndexedWords,
    /// Where `cd` has led, from the folder in which the text starts.
    pub folder: String,
    /// From 0.
    pub line: u32,
    /// Whether it surely runs, with nothing but its exit code counting. Otherwise it means little without the rest.
    pub stands_alone: bool,
    /// As before `|| true`.
    pub may_fail: bool,
}

pub type IndexedWords = indexmap::IndexMap<String, Word>;

#[derive(Clone, Debug, thiserror::Error)]
pub enum ShellError {
    #[error("it is not valid shell")]
    Syntax { line: u32 },
    #[error(
        "it is over the limit of 256 KiB, {MOST_COMMANDS} commands or {DEEPEST_BRACKETS} levels of brackets"
    )]
    TooLarge,
}

impl ShellError {
    /// From 0.
    pub fn line(&self) -> u32 {
        match self {
            Self::Syntax { line } => *line,
            Self::TooLarge => 0,
        }
    }
}

/// The commands of a text, in order. `variables` are those known at its start.
pub fn read(source: &str, variables: &Variables) -> Result<Vec<Command>, ShellError> {
    let mut walk = Walk::default();
    let mut state = State { variables: variables.clone(), stands_alone: true, ..State::default() };
    walk.text(source, &mut state);
    walk.fault.map_or(Ok(walk.commands), Err)
}

/// The words as a shell must be given them.
pub fn line(words: &[Word]) -> String {
    words.iter().map(|word| word.source.as_str()).collect::<Vec<_>>().join(" ")
}

#[derive(Clone, Default)]
struct State {
    variables: Variables,
    exported: IndexedWords,
    folder: String,
    stands_alone: bool,
    may_fail: bool,
    /// The line of the command whose word holds this text.
    line: Option<u32>,
}

impl State {
    fn doubtful(&self) -> Self {
        Self { stands_alone: false, ..self.clone() }
    }

    fn assign(&mut self, name: &str, value: Word, exports: bool) {
        match value.is_dynamic {
            true => _ = self.variables.shift_remove(name),
            false => _ = self.variables.insert(name.to_owned(), value.text.clone()),
        }
        if exports || self.exported.contains_key(name) {
            self.exported.insert(name.to_owned(), value);
        }
    }

    /// After a branch that may or may not have run, what it changed is unknown.
    fn forget(&mut self, branch: &Self) {
        self.variables.retain(|name, value| branch.variables.get(name) == Some(value));
        self.stands_alone &= branch.folder == self.folder;
    }
}

#[derive(Default)]
struct Walk {
    commands: Vec<Command>,
    steps: usize,
    fault: Option<ShellError>,
}

impl Walk {
    fn text(&mut self, source: &str, state: &mut State) {
        if source.len() > LONGEST_TEXT || is_too_deep(source) {
            self.fault = Some(ShellError::TooLarge);
            return;
        }
        match Parser::new(source.as_bytes(), &ParserOptions::default()).parse_program() {
            Ok(program) => program.complete_commands.iter().for_each(|list| self.list(list, state)),
            Err(ParseError::ParsingNear(place) | ParseError::Tokenizing { position: Some(place), .. }) => {
                let last = source.lines().count().max(1);
                self.fault = Some(ShellError::Syntax {
                    line: state.line.unwrap_or(place.line.clamp(1, last) as u32 - 1),
                });
            }
            Err(_) => self.fault = Some(ShellError::Syntax { line: state.line.unwrap_or(0) }),
        }
    }

    fn maybe(&mut self, state: &mut State, walk: impl FnOnce(&mut Self, &mut State)) {
        let mut branch = state.doubtful();
        walk(self, &mut branch);
        state.forget(&branch);
    }

    fn list(&mut self, list: &CompoundList, state: &mut State) {
        for ast::CompoundListItem(chain, separator) in &list.0 {
            match separator {
                ast::SeparatorOperator::Async => self.maybe(state, |walk, state| walk.chain(chain, state)),
                ast::SeparatorOperator::Sequence => self.chain(chain, state),
            }
        }
    }

    fn chain(&mut self, chain: &ast::AndOrList, state: &mut State) {
        let mut links = vec![&chain.first];
        let mut fallbacks = Vec::new();
        for link in &chain.additional {
            match link {
                AndOr::And(next) if fallbacks.is_empty() => links.push(next),
                AndOr::And(next) | AndOr::Or(next) => fallbacks.push(next),
            }
        }
        let fallback = fallbacks.iter().map(ToString::to_string).collect::<Vec<_>>().join("\n");
        let excuses = matches!(fallback.as_str(), "true" | ":" | "exit 0")
            || fallback.starts_with("echo") && !fallback.contains("exit");
        let is_retry = fallback.contains(&chain.first.to_string());
        let fails_too = fallback.contains("exit") || fallback == "false" || is_retry;
        let is_condition =
            matches!(first_word(&chain.first).as_str(), "[" | "[[" | "test" | "command" | "which" | "type");
        if is_condition && !chain.additional.is_empty() || !fallbacks.is_empty() && !excuses && !fails_too {
            return self.maybe(state, |walk, state| {
                links.iter().chain(&fallbacks).for_each(|link| walk.pipeline(link, state))
            });
        }
        let outer = state.may_fail;
        state.may_fail |= excuses;
        links.iter().for_each(|link| self.pipeline(link, state));
        state.may_fail = outer;
        let own_start = self.commands.len();
        fallbacks.iter().for_each(|link| self.pipeline(link, &mut state.doubtful()));
        // What only reports the failure adds nothing.
        let only_reports = |command: &Command| {
            matches!(command.words[0].text.as_str(), "true" | ":" | "false" | "echo" | "exit")
        };
        let fallen: Vec<Command> = self.commands.drain(own_start..).collect();
        let is_repeat =
            |command: &Command| self.commands.iter().any(|earlier| earlier.words == command.words);
        let rest: Vec<Command> = fallen
            .into_iter()
            .filter(|command| !(only_reports(command) || is_retry && is_repeat(command)))
            .collect();
        self.commands.extend(rest);
    }

    fn pipeline(&mut self, pipeline: &ast::Pipeline, state: &mut State) {
        let only_copies = pipeline.seq.iter().skip(1).all(|command| command.to_string().starts_with("tee "));
        match &pipeline.seq[..] {
            [first, ..] if only_copies && !pipeline.bang => self.command(first, state),
            all => all.iter().for_each(|command| self.command(command, &mut state.doubtful())),
        }
    }

    fn command(&mut self, command: &ast::Command, state: &mut State) {
        self.steps += 1;
        if self.steps > MOST_COMMANDS {
            self.fault = Some(ShellError::TooLarge);
            return;
        }
        match command {
            ast::Command::Simple(simple) => self.simple(simple, state),
            ast::Command::Compound(compound, None) => self.compound(compound, state),
            ast::Command::Compound(compound, Some(_)) => {
                self.maybe(state, |walk, state| walk.compound(compound, state))
            }
            ast::Command::Function(function) => self.compound(&function.body.0, &mut state.doubtful()),
            ast::Command::ExtendedTest(test, _) => {
                // Read as `test` would be, for the commands within its words.
                let words = test.expr.to_string();
                for command in Expansion::of(&words, &state.variables, false).commands {
                    self.text(
                        &command,
                        &mut State { line: Some(test.loc.start.line as u32 - 1), ..state.doubtful() },
                    );
                }
            }
        }
    }

    fn compound(&mut self, compound: &CompoundCommand, state: &mut State) {
        match compound {
            CompoundCommand::BraceGroup(group) => self.list(&group.list, state),
            CompoundCommand::Subshell(shell) => self.list(&shell.list, &mut state.clone()),
            CompoundCommand::IfClause(clause) => self.branches(clause, state),
            CompoundCommand::ForClause(clause) => {
                let values = clause
                    .values
                    .iter()
                    .flatten()
                    .flat_map(|value| self.expand(value, state, true))
                    .collect::<Vec<_>>();
                let is_known = |value: &Word| !value.is_dynamic && !value.text.contains(['*', '?', '[', '{']);
                if clause.values.is_none() || !values.iter().all(is_known) {
                    state.variables.shift_remove(&clause.variable_name);
                    return self.maybe(state, |walk, state| walk.list(&clause.body.list, state));
                }
                for value in values {
                    state.assign(&clause.variable_name, value, false);
                    self.list(&clause.body.list, state);
                }
            }
            CompoundCommand::CaseClause(clause) => {
                for body in clause.cases.iter().filter_map(|case| case.cmd.as_ref()) {
                    self.maybe(state, |walk, state| walk.list(body, state));
                }
            }
            CompoundCommand::WhileClause(clause) | CompoundCommand::UntilClause(clause) => {
                self.maybe(state, |walk, state| {
                    [&clause.0, &clause.1.list].into_iter().for_each(|list| walk.list(list, state))
                });
            }
            CompoundCommand::ArithmeticForClause(clause) => {
                self.maybe(state, |walk, state| walk.list(&clause.body.list, state))
            }
            CompoundCommand::Coprocess(process) => self.command(&process.body, &mut state.doubtful()),
            CompoundCommand::Arithmetic(_) => {}
        }
    }

    fn branches(&mut self, clause: &ast::IfClauseCommand, state: &mut State) {
        let others = clause.elses.iter().flatten().map(|other| (other.condition.as_ref(), &other.body));
        let mut is_sure = true;
        for (condition, body) in [(Some(&clause.condition), &clause.then)].into_iter().chain(others) {
            match condition.map_or(Some(true), |condition| holds(condition, &state.variables)) {
                Some(false) => {}
                Some(true) if is_sure => return self.list(body, state),
                _ => {
                    is_sure = false;
                    self.maybe(state, |walk, state| {
                        condition.into_iter().chain([body]).for_each(|list| walk.list(list, state))
                    });
                }
            }
        }
    }

    fn expand(&mut self, word: &ast::Word, state: &State, splits: bool) -> Vec<Word> {
        let expansion = Expansion::of(&word.value, &state.variables, splits);
        for command in &expansion.commands {
            self.text(command, &mut State { line: Some(line_of(word, state)), ..state.doubtful() });
        }
        expansion.words
    }

    fn simple(&mut self, simple: &ast::SimpleCommand, state: &mut State) {
        let (mut words, mut assigned, mut stands_alone) = (Vec::new(), Vec::new(), state.stands_alone);
        let name = simple.word_or_name.as_ref();
        let declares = name
            .is_none_or(|name| matches!(name.value.as_str(), "export" | "local" | "readonly" | "declare"));
        let before = simple.prefix.iter().flat_map(|prefix| &prefix.0).map(|item| (item, true));
        let after = simple.suffix.iter().flat_map(|suffix| &suffix.0).map(|item| (item, declares));
        words.extend(name.into_iter().flat_map(|name| self.expand(name, state, true)));
        for (item, assigns) in before.chain(after) {
            match item {
                Item::AssignmentWord(assignment, whole) if assigns => {
                    let value = whole.value.split_once('=').map_or("", |(_, value)| value);
                    let value = self.expand(
                        &ast::Word { value: value.to_owned(), loc: whole.loc.clone() },
                        state,
                        false,
                    );
                    let mut value = value.into_iter().next().unwrap_or_else(|| Word::literal(""));
                    value.is_dynamic |=
                        assignment.append || matches!(assignment.value, ast::AssignmentValue::Array(_));
                    assigned.push((assignment.name.to_string(), value));
                }
                Item::Word(word) | Item::AssignmentWord(_, word) => {
                    words.extend(self.expand(word, state, true))
                }
                Item::IoRedirect(redirect) => {
                    let written = redirect.to_string();
                    stands_alone &= written.contains(">&") || written.ends_with("/dev/null");
                }
                Item::ProcessSubstitution(_, shell) => {
                    stands_alone = false;
                    self.list(&shell.list, &mut state.doubtful());
                }
            }
        }
        if declares || words.is_empty() {
            let exports = name.is_some_and(|name| name.value == "export");
            return assigned.into_iter().for_each(|(name, value)| state.assign(&name, value, exports));
        }
        if let ["cd" | "pushd", folder] = words.iter().map(|word| word.text.as_str()).collect::<Vec<_>>()[..]
        {
            state.stands_alone &= !words[1].is_dynamic && folder != "-";
            state.folder = crate::repo::paths::join(&state.folder, folder);
            return;
        }
        state.stands_alone &= words[0].text != "popd";
        self.commands.push(Command {
            words,
            env: state.exported.clone().into_iter().chain(assigned).collect(),
            folder: state.folder.clone(),
            line: name.map_or(0, |name| line_of(name, state)),
            stands_alone,
            may_fail: state.may_fail,
        });
    }
}

fn line_of(word: &ast::Word, state: &State) -> u32 {
    state.line.or(word.loc.as_ref().map(|place| place.start.line.saturating_sub(1) as u32)).unwrap_or(0)
}

fn first_word(pipeline: &ast::Pipeline) -> String {
    pipeline.to_string().split_whitespace().next().unwrap_or_default().to_owned()
}

/// The outcome of a comparison of words that are known.
fn holds(condition: &CompoundList, variables: &Variables) -> Option<bool> {
    let [ast::CompoundListItem(chain, _)] = &condition.0[..] else { return None };
    let [command] = &chain.first.seq[..] else { return None };
    let written: Vec<String> = match command {
        _ if !chain.additional.is_empty() || chain.first.bang => return None,
        ast::Command::Simple(simple)
            if matches!(simple.word_or_name.as_ref()?.value.as_str(), "[" | "test") =>
        {
            simple.suffix.as_ref()?.0.iter().map(ToString::to_string).filter(|word| word != "]").collect()
        }
        ast::Command::ExtendedTest(test, _) => match &test.expr {
            ast::ExtendedTestExpr::BinaryTest(how, left, right) if !right.value.contains(['*', '?']) => {
                vec![left.value.clone(), how.to_string(), right.value.clone()]
            }
            ast::ExtendedTestExpr::UnaryTest(how, word) => vec![how.to_string(), word.value.clone()],
            _ => return None,
        },
        _ => return None,
    };
    let words: Vec<Word> =
        written.iter().flat_map(|word| Expansion::of(word, variables, false).words).collect();
    if words.iter().any(|word| word.is_dynamic) {
        return None;
    }
    match words.iter().map(|word| word.text.as_str()).collect::<Vec<_>>()[..] {
        [left, "=" | "==", right] => Some(left == right),
        [left, "!=", right] => Some(left != right),
        ["-z", word] => Some(word.is_empty()),
        ["-n", word] => Some(!word.is_empty()),
        _ => None,
    }
}
