//! What a step starts: shell text that somebody wrote, or a tool's list of arguments.

use crate::expr::inspect::{self, Form, Uses};
use crate::expr::{self, Context, Escape, ExprError};
use crate::pipeline::Step;
use crate::shell::Word;
use crate::text;

#[derive(Clone, Debug)]
pub enum Command {
    /// A template, in which each value is quoted.
    Shell(String),
    Tool(ToolCommand),
}

#[derive(Clone, Debug, Default)]
pub struct ToolCommand {
    /// The program, with what starts it and its flags.
    pub start: Arguments,
    /// What follows for the whole project.
    pub whole: Arguments,
    /// What follows that for each nested project, which is `folder`.
    pub leave_out: Arguments,
    /// What follows `start` instead where the step is limited to the change.
    pub narrowed: Option<Arguments>,
    /// It runs once for each, which is `item`. With none it runs once.
    pub items: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Arguments(Vec<Argument>);

#[derive(Clone, Debug, PartialEq)]
enum Argument {
    /// From a tool's file.
    Template(String),
    /// From the repository, so never a template.
    Word(Word),
}

#[derive(Clone, Debug, Default)]
pub struct Commands {
    pub run: Option<Command>,
    /// `run` without the flags that measure coverage, where it has some.
    pub unmeasured: Option<Command>,
    pub rerun: Option<Command>,
    pub fix: Option<Command>,
    /// The exit codes that mean findings. With any, another code but 0 is a crash.
    pub exit_codes: Vec<i32>,
    /// Whether those codes count as a pass.
    pub only_advises: bool,
}

impl Commands {
    /// Those that a step spells out.
    pub fn of(step: &Step) -> Self {
        let [run, rerun, fix] =
            [&step.run, &step.rerun, &step.fix].map(|text| text.clone().map(Command::Shell));
        Self { run, rerun, fix, ..Self::default() }
    }

    pub fn all(&self) -> impl Iterator<Item = &Command> {
        [&self.run, &self.rerun, &self.fix].into_iter().flatten()
    }
}

impl Arguments {
    pub fn templates(&mut self, words: &[impl AsRef<str>]) -> &mut Self {
        self.0.extend(words.iter().map(|word| Argument::Template(word.as_ref().to_owned())));
        self
    }

    pub fn literals(&mut self, words: &[impl AsRef<str>]) -> &mut Self {
        self.words(&Word::literals(words))
    }

    pub fn words(&mut self, words: &[Word]) -> &mut Self {
        self.0.extend(words.iter().cloned().map(Argument::Word));
        self
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Adds each word as a shell must be given it.
    fn write(&self, context: &Context, line: &mut Vec<String>) -> Result<(), ExprError> {
        for argument in &self.0 {
            match argument {
                Argument::Word(word) => line.push(word.source.clone()),
                Argument::Template(word) if !expr::is_template(word) => line.push(text::quote(word)),
                Argument::Template(template) => {
                    line.extend(Some(expr::argument(template, context)?).filter(|words| !words.is_empty()));
                }
            }
        }
        Ok(())
    }
}

impl ToolCommand {
    fn line(&self, context: &Context) -> Result<String, ExprError> {
        let mut line = Vec::new();
        self.start.write(context, &mut line)?;
        if let Some(narrowed) = &self.narrowed
            && !expr::eval("whole", context)?.is_true()
        {
            narrowed.write(context, &mut line)?;
            return Ok(line.join(" "));
        }
        self.whole.write(context, &mut line)?;
        if !self.leave_out.is_empty() {
            for folder in expr::strings(&expr::eval("nested", context)?)? {
                self.leave_out.write(&context.with([("folder", folder.into())]), &mut line)?;
            }
        }
        Ok(line.join(" "))
    }

    fn sources(&self) -> Vec<&str> {
        let mut sources = Vec::new();
        sources.extend(self.narrowed.as_ref().map(|_| "{{ whole }}"));
        sources.extend((!self.leave_out.is_empty()).then_some("{{ nested }}"));
        for list in [&self.start, &self.whole, &self.leave_out].into_iter().chain(&self.narrowed) {
            for argument in &list.0 {
                sources.extend(if let Argument::Template(word) = argument {
                    Some(word.as_str())
                } else {
                    None
                });
            }
        }
        sources
    }
}

impl Command {
    /// The command lines to run, one after another.
    pub fn lines(&self, context: &Context) -> Result<Vec<String>, ExprError> {
        match self {
            Self::Shell(template) => Ok(vec![expr::render(template, Escape::Shell, context)?]),
            Self::Tool(tool) if tool.items.is_empty() => Ok(vec![tool.line(context)?]),
            Self::Tool(tool) => {
                tool.items.iter().map(|item| tool.line(&context.with([("item", item.into())]))).collect()
            }
        }
    }

    /// For people. A command that reads earlier results cannot be filled in before the run.
    pub fn shown(&self, context: &Context) -> String {
        match (self.lines(context), self) {
            (Ok(lines), _) => lines.join("; ").trim().to_owned(),
            (Err(_), Self::Shell(template)) => template.trim().to_owned(),
            (Err(_), Self::Tool(tool)) => tool.sources().join(" "),
        }
    }

    /// What the templates of a tool's arguments read. Shell text is among the sites of its step.
    pub fn uses(&self) -> Vec<Uses> {
        let Self::Tool(tool) = self else { return Vec::new() };
        let templates = tool.sources().into_iter().filter(|source| expr::is_template(source));
        templates.map(|source| inspect::inspect(source, Form::Template(Escape::None))).collect()
    }

    /// The same without one of a tool's own flags, if it has that.
    pub fn without(&self, flag: &str) -> Option<Self> {
        let Self::Tool(tool) = self else { return None };
        let mut tool = tool.clone();
        let at =
            tool.start.0.iter().position(|word| matches!(word, Argument::Template(word) if word == flag))?;
        tool.start.0.remove(at);
        Some(Self::Tool(tool))
    }
}
