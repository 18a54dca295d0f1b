//! What a command that is not plain mentions. These are hints for reports and for `gate setup`, and are never run.

use super::call::{Call, Place};
use super::launchers::python_module;
use super::patterns;
use super::reader::{CommandReader, Home};
use super::scripts::{Managed, Started};
use crate::ecosystem::Ecosystem;
use crate::pipeline::Declaring;
use crate::repo::paths;
use crate::shell::{self, Word};
use crate::text::any_wildcard;
use crate::tools::COMMANDS;

/// How many launchers may stand before one program.
const MOST_LAUNCHERS: usize = 8;

const PUBLISHES: &str = "it publishes or deploys";
pub const JUDGES_COMMITS: &str = "it judges commit messages";

/// One command of a text, or of a package script that the text starts.
#[derive(Clone, Debug)]
pub struct Mention {
    pub words: Vec<Word>,
    pub place: Place,
    /// The known tool that it seems to call.
    pub call: Option<Call>,
    /// It only starts other commands, which are mentions of their own.
    pub is_launcher: bool,
    /// Its failure is ignored, as before `|| true`.
    pub may_fail: bool,
}

impl Mention {
    /// Whether it is a program that gate knows nothing about, and so could start any check.
    pub fn is_opaque(&self, lists: &Declaring) -> bool {
        !self.is_launcher && !self.is_known() && !self.publishes(lists)
    }

    pub fn installs(&self) -> bool {
        COMMANDS.is_install(&self.words)
    }

    /// For an install: whether it names only packages that no check imports, such as pip itself or an uploader.
    pub fn installs_only_helpers(&self) -> bool {
        let mut packages = self.packages().peekable();
        packages.peek().is_some() && packages.all(|name| any_wildcard(&COMMANDS.idle_packages, name))
    }

    /// Whether it is a script or a target whose name says that it installs, as `make deps` and `sh bootstrap.sh` do.
    pub fn is_install_script(&self, lists: &Declaring) -> bool {
        let program = patterns::program(&self.words[0].text);
        let takes_name = COMMANDS.task_runners.contains_key(program)
            || patterns::matches(&COMMANDS.interpreters, &self.words);
        let mut names = self.words.iter().skip(usize::from(takes_name)).filter(|word| !word.is_flag());
        let Some(name) = names.next().map(|word| paths::name(&word.text)) else { return false };
        self.is_opaque(lists)
            && name != "setup.py"
            && patterns::is_install_name(name)
            && patterns::stage_of_name(name, lists).is_none()
    }

    fn is_known(&self) -> bool {
        let known = [&COMMANDS.idle, &COMMANDS.basic, &COMMANDS.omitted];
        self.call.is_some()
            || self.installs()
            || known.iter().any(|list| patterns::matches(list, &self.words))
    }

    /// A pattern for any program, such as `* upload`, is not about one that gate knows, as in `mkdir upload`.
    fn publishes(&self, lists: &Declaring) -> bool {
        let applies = |pattern: &&String| !pattern.starts_with('*') || !self.is_known();
        lists
            .publishes
            .iter()
            .filter(applies)
            .any(|pattern| patterns::matches(std::slice::from_ref(pattern), &self.words))
    }
}

/// Why gate does not start a command, even in the sandbox.
#[derive(Clone, Debug)]
pub struct Obstacle {
    pub reason: String,
    /// Whether later commands may depend on what it would have done.
    pub may_prepare: bool,
}

impl CommandReader<'_> {
    pub fn mentions(&self, source: &str, outer: &Place) -> Vec<Mention> {
        let mut all = Vec::new();
        for command in shell::scan(source) {
            let Some(place) = self.enter(&command, outer) else { break };
            let start = all.len();
            self.add_mentions(command.words, place, &mut all);
            all[start..].iter_mut().for_each(|mention| mention.may_fail |= command.may_fail);
        }
        all
    }

    pub fn script_mentions(&self, home: &Home, name: &str) -> Vec<Mention> {
        let script = Started { home, name: name.to_owned(), arguments: Vec::new() };
        script
            .parts(&Place::default())
            .iter()
            .flat_map(|(source, place)| self.mentions(source, place))
            .collect()
    }

    /// What the scripts mention that a task runner starts, as in `turbo run lint` and `run-p lint:*`.
    pub fn behind_runner(&self, mention: &Mention) -> Vec<Mention> {
        let words = mention.words[1..].iter().flat_map(|word| word.text.split(['=', ',']));
        let names: Vec<String> = words.map(|name| name.trim_start_matches("npm:").to_owned()).collect();
        let mut all = Vec::new();
        for home in self.homes_of_runner(mention) {
            for name in home.manifest.scripts.keys().filter(|name| any_wildcard(&names, name)) {
                all.extend(self.script_mentions(home, name));
            }
        }
        all
    }

    /// The projects whose scripts a command is sure to start.
    fn homes_of_runner(&self, mention: &Mention) -> Vec<&Home> {
        let Some(home) = self.home(Ecosystem::Node, &mention.place.folder).filter(|_| !mention.is_launcher)
        else {
            return Vec::new();
        };
        let is_filtered = mention.words.iter().any(|word| any_wildcard(&COMMANDS.member_filters, &word.text));
        if patterns::matches(&COMMANDS.script_runners, &mention.words) {
            vec![home]
        } else if patterns::matches(&COMMANDS.fan_out, &mention.words) && !is_filtered {
            self.members(home).collect()
        } else {
            Vec::new()
        }
    }

    fn add_mentions(&self, mut words: Vec<Word>, mut place: Place, all: &mut Vec<Mention>) {
        for _ in 0..MOST_LAUNCHERS {
            let inner = match self.managed(&words, &place.folder) {
                Some(Managed::Scripts(scripts)) => {
                    let is_new = |script: &&Started| {
                        !place.scripts.contains(&(script.home.folder.clone(), script.name.clone()))
                    };
                    let parts: Vec<_> =
                        scripts.iter().filter(is_new).flat_map(|script| script.parts(&place)).collect();
                    all.push(Mention { words, place, call: None, is_launcher: true, may_fail: false });
                    return all.extend(parts.iter().flat_map(|(source, place)| self.mentions(source, place)));
                }
                Some(Managed::Program(rest, folder)) if self.launched(&words, &place).is_none() => {
                    Some((rest, Place { folder, ..place.clone() }))
                }
                _ => self.launched(&words, &place),
            };
            let module = || python_module(&words).map(|(_, module)| (module.to_vec(), place.clone()));
            let Some((rest, inner)) = inner.or_else(module) else { break };
            all.push(Mention { words, place, call: None, is_launcher: true, may_fail: false });
            (words, place) = (rest, inner);
        }
        let call = self.likely_call(&words, &place);
        all.push(Mention { words, place, call, is_launcher: false, may_fail: false });
    }

    /// A tool's name may follow a program that gate does not know, as in `timeout 60 pytest`.
    fn likely_call(&self, words: &[Word], place: &Place) -> Option<Call> {
        if patterns::matches(&COMMANDS.idle, words) || COMMANDS.is_install(words) {
            return None;
        }
        let starts = 0..words.len().min(MOST_LAUNCHERS);
        let mut calls = starts.filter_map(|start| self.catalogue.recognise(&words[start..], place));
        let call = calls.find(|(tool, _)| !tool.wraps).map(|(_, call)| call);
        call.filter(|call| call.arguments != [Word::literal("--version")])
    }

    /// The obstacle that weighs most among some mentions.
    pub fn obstacle(&self, mentions: &[Mention]) -> Option<Obstacle> {
        let lists = self.lists;
        let mut found: Option<Obstacle> = None;
        for one in mentions {
            let Some(reason) = COMMANDS.why_elsewhere(&one.words) else { continue };
            // Nothing can depend on a command that is allowed to fail.
            found.get_or_insert(Obstacle { reason: reason.to_owned(), may_prepare: false }).may_prepare |=
                !one.may_fail;
        }
        let harmless = |reason: &str| Obstacle { reason: reason.into(), may_prepare: false };
        found
            .or_else(|| mentions.iter().any(|one| one.publishes(lists)).then(|| harmless(PUBLISHES)))
            .or_else(|| self.only_judges_commits(mentions).then(|| harmless(JUDGES_COMMITS)))
    }

    fn only_judges_commits(&self, mentions: &[Mention]) -> bool {
        let (judging, others): (Vec<&Mention>, Vec<&Mention>) =
            mentions.iter().partition(|one| patterns::matches(&COMMANDS.commit_checks, &one.words));
        !judging.is_empty() && !others.iter().any(|one| one.call.is_some() || one.is_opaque(self.lists))
    }
}
