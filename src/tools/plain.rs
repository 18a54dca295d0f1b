//! Reads a plain command into the tools that it calls. This is an allow-list: one unknown word, and it is not plain.

use super::call::{Call, Place};
use super::launchers::python_module;
use super::patterns::{self, program};
use super::reader::{CommandReader, Home};
use super::scripts::{Managed, Started};
use crate::pipeline::Tool;
use crate::shell::{self, Joined, Word};
use crate::tools::COMMANDS;

/// Stands for the files in a hook's command while that is read.
pub const FILES_WORD: &str = "GATE_HOOK_FILES";

/// What a plain command consists of.
#[derive(Clone, Debug)]
pub enum Plain {
    Tool(Box<Call>),
    /// A command that installs packages. gate does not run it in the working tree.
    Install,
    /// A command that gate has no need of, such as one that runs the hooks, which are imported by themselves.
    Omitted,
}

impl CommandReader<'_> {
    pub fn plain(&self, source: &str, joined: Joined, outer: &Place) -> Option<Vec<Plain>> {
        let mut all = Vec::new();
        for command in shell::plain(source, joined)? {
            let place = self.enter(&command, outer)?;
            if place.folder.starts_with('/') || place.folder.starts_with("..") {
                return None;
            }
            all.extend(self.plain_command(&command.words, &place)?);
        }
        Some(all)
    }

    /// A project's script with its `pre` and `post` scripts.
    pub fn plain_script(&self, home: &Home, name: &str) -> Option<Vec<Plain>> {
        self.plain_started(&Started { home, name: name.to_owned(), arguments: Vec::new() }, &Place::default())
    }

    fn plain_started(&self, script: &Started, outer: &Place) -> Option<Vec<Plain>> {
        let mut all = Vec::new();
        for (source, place) in script.parts(outer) {
            all.extend(self.plain(&source, Joined::ByAnd, &place)?);
        }
        Some(all)
    }

    fn plain_command(&self, words: &[Word], place: &Place) -> Option<Vec<Plain>> {
        if patterns::matches(&COMMANDS.idle, words) {
            return Some(Vec::new());
        }
        if COMMANDS.is_install(words) {
            return Some(vec![Plain::Install]);
        }
        if patterns::matches(&COMMANDS.omitted, words) {
            return Some(vec![Plain::Omitted]);
        }
        if let Some((rest, inner)) = self.launched(words, place) {
            return self.plain_command(&rest, &inner);
        }
        if let Some((flags, module)) = python_module(words) {
            let mut all = self.plain_command(module, place)?;
            if let [Plain::Tool(call)] = &mut all[..] {
                call.python_flags = Some(flags);
            }
            return Some(all);
        }
        if program(&words[0].text) == "python" {
            // Only a known script, such as Django's manage.py, gets past the catalogue.
            return self
                .plain_tool(words.get(1..).filter(|rest| rest.first().is_some_and(is_python_file))?, place);
        }
        match self.managed(words, &place.folder) {
            Some(Managed::Scripts(scripts)) => {
                let mut all = Vec::new();
                for script in &scripts {
                    all.extend(self.plain_started(script, place)?);
                }
                Some(all)
            }
            Some(Managed::Program(rest, folder)) => {
                self.plain_tool(&rest, &Place { folder, ..place.clone() })
            }
            None => self.plain_tool(words, place),
        }
    }

    fn plain_tool(&self, words: &[Word], place: &Place) -> Option<Vec<Plain>> {
        let (files, words): (Vec<Word>, Vec<Word>) =
            words.iter().cloned().partition(|word| word.text == FILES_WORD);
        let (tool, mut call) = self.catalogue.recognise(&words, place)?;
        if tool.wraps {
            return self.plain_wrapped(&words, place);
        }
        let hides_files = call.arguments.iter().any(|word| word.text.contains(FILES_WORD));
        if call.arguments == [Word::literal("--version")] {
            return Some(Vec::new());
        }
        // A built-in check has no program, and never writes.
        let may_write =
            !tool.check.is_empty() && call.arguments.iter().any(|word| self.may_write(tool, word));
        // A flag in a group cannot be left out, and may clash with gate's own.
        let may_clash = call.arguments.iter().any(|word| super::flags::groups(word, &tool.failing_flags()));
        if hides_files || may_write || may_clash || tool.bare_only && !call.arguments.is_empty() {
            return None;
        }
        call.takes_files = !files.is_empty();
        Some(vec![Plain::Tool(Box::new(call))])
    }

    /// Whether an argument that is left may still make a tool write, as `--update-all` or the `w` in `-lw` does.
    fn may_write(&self, tool: &Tool, word: &Word) -> bool {
        let name = word.text.split('=').next().unwrap_or_default();
        !name.starts_with("--no-") && crate::text::any_wildcard(&COMMANDS.writing_flags, name)
            || super::flags::groups(word, &tool.writes)
    }

    /// `c8 mocha`: the one tool that a coverage tool starts.
    fn plain_wrapped(&self, words: &[Word], place: &Place) -> Option<Vec<Plain>> {
        // Only a flag's value can stand between the two, so an unknown program is never taken for one.
        for start in 1..words.len() {
            if words[start].is_flag() {
                continue;
            }
            if let Some([Plain::Tool(call)]) = self.plain_command(&words[start..], place).as_deref() {
                let (_, wrap) = self.catalogue.recognise(&words[..start], place)?;
                let is_single = call.wrap.is_none();
                return is_single.then(|| {
                    vec![Plain::Tool(Box::new(Call { wrap: Some(Box::new(wrap)), ..(**call).clone() }))]
                });
            }
            if !words[start - 1].is_flag() || self.catalogue.recognise(&words[start..], place).is_some() {
                return None;
            }
        }
        None
    }

    /// The known tool that a process was seen to be, from its arguments.
    pub fn observed(&self, arguments: &[String], place: &Place) -> Option<Call> {
        let words = Word::literals(arguments);
        if let Some((flags, module)) = python_module(words.get(..).filter(|words| !words.is_empty())?) {
            let (_, call) = self.catalogue.recognise(module, place)?;
            return Some(Call { python_flags: Some(flags), ..call });
        }
        // A script with `#!` is seen behind its interpreter.
        let is_interpreter = COMMANDS.interpreters.iter().any(|known| known == program(&words[0].text));
        let direct = self.catalogue.recognise(&words, place);
        let (_, call) =
            direct.or_else(|| self.catalogue.recognise(words.get(1..).filter(|_| is_interpreter)?, place))?;
        Some(call)
    }
}

fn is_python_file(word: &Word) -> bool {
    word.text.ends_with(".py")
}
