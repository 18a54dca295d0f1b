//! The scripts of `package.json` and `composer.json`, and the commands that start them.

use super::call::{Origin, Place};
use super::flags::{self, Argument};
use super::patterns::program;
use super::reader::{CommandReader, Home};
use crate::ecosystem::{Ecosystem, Own};
use crate::repo::{globs, paths};
use crate::shell::{self, Word};

const FOLDER_FLAGS: [&str; 4] = ["--prefix=", "-C=", "--dir=", "--cwd="];
const MEMBER_FLAGS: [&str; 3] = ["--filter=", "-F=", "--workspace="];
const EVERY_MEMBER_FLAGS: [&str; 4] = ["-r", "--recursive", "--workspaces", "-ws"];
const IF_PRESENT: &str = "--if-present";
const OUTPUT_FLAGS: [&str; 5] = ["--silent", "-s", "--stream", "--parallel", "--aggregate-output"];
/// What a package manager does itself, even where a script has that name.
const OWN_COMMANDS: [&str; 13] = [
    "install", "i", "ci", "add", "publish", "pack", "audit", "dedupe", "link", "update", "version", "config",
    "exec",
];

/// One script of one project, with the arguments that it is given.
pub(super) struct Started<'a> {
    pub home: &'a Home,
    pub name: String,
    pub arguments: Vec<Word>,
}

impl Started<'_> {
    /// The shell text of the script, and of those that run before and after it, each with its place.
    pub fn parts(&self, outer: &Place) -> Vec<(String, Place)> {
        let mut parts = Vec::new();
        let prefixes: &[&str] =
            if self.home.ecosystem == Ecosystem::Node { &["pre", "", "post"] } else { &[""] };
        for prefix in prefixes {
            let Some(script) = self.home.manifest.scripts.get(&format!("{prefix}{}", self.name)) else {
                continue;
            };
            let mut place = outer.clone();
            place.origin = Origin { file: script.file.clone(), line: script.line };
            place.folder.clone_from(&self.home.folder);
            place.scripts.insert(0, (self.home.folder.clone(), self.name.clone()));
            let arguments = if prefix.is_empty() { shell::line(&self.arguments) } else { String::new() };
            parts.push((format!("{} {arguments}", script.text), place));
        }
        parts
    }
}

/// What a package manager's command comes to.
pub(super) enum Managed<'a> {
    Scripts(Vec<Started<'a>>),
    /// An installed program, as in `yarn eslint`, and the folder that it runs in.
    Program(Vec<Word>, String),
}

/// A package manager's command, taken apart.
struct Line<'w> {
    flags: Vec<Argument<'w>>,
    /// As in `yarn workspace NAME`.
    member: Option<&'w str>,
    /// It says `run`, so the name can only be a script's.
    says_run: bool,
    name: &'w Word,
    arguments: &'w [Word],
}

impl<'w> Line<'w> {
    fn read(manager: &str, words: &'w [Word], known: &'w [&'w str]) -> Option<Self> {
        let (mut flags, mut rest) = flags::leading(words, known)?;
        let mut member = None;
        if manager == "yarn" && rest.first()?.text == "workspace" {
            (member, rest) = (Some(rest.get(1)?.text.as_str()), &rest[2..]);
        }
        let says_run = ["run", "run-script"].contains(&rest.first()?.text.as_str());
        if says_run {
            let (more, after) = flags::leading(&rest[1..], known)?;
            flags.extend(more);
            rest = after;
        }
        let (name, mut arguments) = rest.split_first()?;
        // npm keeps every flag for itself up to a `--`. The others hand on all that follows the name.
        if manager == "npm" {
            let (more, after) = flags::leading(arguments, known)?;
            flags.extend(more);
            arguments = after;
        } else if arguments.first().is_some_and(|word| word.text == "--") {
            arguments = &arguments[1..];
        }
        Some(Self { flags, member, says_run, name, arguments })
    }

    fn values(&self, names: &[&str]) -> Vec<&'w str> {
        let named = self.flags.iter().filter(|flag| flag.known.is_some_and(|known| names.contains(&known)));
        named.map(|flag| flag.value.unwrap_or_default()).collect()
    }
}

impl<'a> CommandReader<'a> {
    /// `None` if the command is not a package manager's, or does more than start scripts or a program.
    pub(super) fn managed(&self, words: &[Word], folder: &str) -> Option<Managed<'a>> {
        match program(&words[0].text) {
            manager @ ("npm" | "pnpm" | "yarn" | "bun") => self.of_node(manager, &words[1..], folder),
            "node" if words.get(1)?.text == "--run" => {
                self.of_node("npm", &[&[Word::literal("run")], &words[2..]].concat(), folder)
            }
            "composer" => {
                let line = Line::read("composer", &words[1..], &[])?;
                let home = self.home(Ecosystem::Php, folder)?;
                Some(Managed::Scripts(vec![started(home, &line.name.text, line.arguments)?]))
            }
            _ => None,
        }
    }

    fn of_node(&self, manager: &str, words: &[Word], folder: &str) -> Option<Managed<'a>> {
        let mut known =
            [&FOLDER_FLAGS[..], &MEMBER_FLAGS, &EVERY_MEMBER_FLAGS, &OUTPUT_FLAGS, &[IF_PRESENT]].concat();
        known.extend((manager == "npm").then_some("-w="));
        let line = Line::read(manager, words, &known)?;
        let mut name = line.name.text.as_str();
        if !line.says_run {
            let is_own =
                OWN_COMMANDS.contains(&name) || manager == "bun" && ["test", "build"].contains(&name);
            if is_own || manager == "npm" && !["test", "t"].contains(&name) {
                return None;
            }
            name = if name == "t" { "test" } else { name };
        }
        let folder = paths::join(folder, line.values(&FOLDER_FLAGS).first().copied().unwrap_or_default());
        let home = self.home(Ecosystem::Node, &folder)?;
        let mut selectors = line.values(&[&MEMBER_FLAGS[..], &["-w="]].concat());
        selectors.extend(line.member);

        let mut scripts = Vec::new();
        if !selectors.is_empty() {
            let mut members: Vec<&Home> =
                selectors.iter().map(|it| self.member(home, it)).collect::<Option<_>>()?;
            if manager != "npm" {
                members
                    .sort_by_cached_key(|member| self.homes.iter().position(|it| std::ptr::eq(it, *member)));
            }
            for member in members {
                scripts.push(started(member, name, line.arguments)?);
            }
        } else if !line.values(&EVERY_MEMBER_FLAGS).is_empty() {
            let mut members: Vec<&Home> = self.members(home).collect();
            if manager == "npm" {
                members.sort_by_cached_key(|member| {
                    (place_in_workspaces(home, member).unwrap_or(usize::MAX), &member.folder)
                });
            }
            scripts.extend(members.into_iter().filter_map(|member| started(member, name, line.arguments)));
        } else if let Some(script) = started(home, name, line.arguments) {
            scripts.push(script);
        } else if line.values(&[IF_PRESENT]).is_empty() {
            let program = [std::slice::from_ref(line.name), line.arguments].concat();
            return (manager != "npm").then_some(Managed::Program(program, folder));
        }
        Some(Managed::Scripts(scripts))
    }

    /// The other projects that are installed together with a workspace's root.
    pub(super) fn members(&self, root: &'a Home) -> impl Iterator<Item = &'a Home> {
        self.homes.iter().filter(move |home| {
            home.ecosystem == Ecosystem::Node
                && home.folder != root.folder
                && home.manifest.install.as_ref().is_some_and(|install| install.folder == root.folder)
        })
    }

    /// The member with just this name or folder.
    fn member(&self, root: &'a Home, selector: &str) -> Option<&'a Home> {
        let folder = paths::join(&root.folder, selector);
        self.members(root)
            .find(|home| home.manifest.name.as_deref() == Some(selector) || home.folder == folder)
    }

    /// Whether all that a script does is to start the script of the same name in other projects, as `pnpm -r test` does.
    pub fn only_starts_members(&self, home: &Home, name: &str) -> bool {
        let parts = Started { home, name: name.to_owned(), arguments: Vec::new() }.parts(&Place::default());
        let [(source, _)] = &parts[..] else { return false };
        let Some([command]) =
            shell::plain(source, shell::Joined::ByAnd).and_then(|all| <[_; 1]>::try_from(all).ok())
        else {
            return false;
        };
        let Some(Managed::Scripts(scripts)) = self.managed(&command.words, &home.folder) else {
            return false;
        };
        let is_members = |script: &Started| {
            script.name == name && script.home.folder != home.folder && script.arguments.is_empty()
        };
        command.env.is_empty() && !scripts.is_empty() && scripts.iter().all(is_members)
    }
}

/// npm goes by the list in the root's manifest, where the other package managers go by the members' dependencies.
fn place_in_workspaces(root: &Home, member: &Home) -> Option<usize> {
    let Own::Node(facts) = &root.manifest.own else { return None };
    let folder = paths::relative(&root.folder, &member.folder);
    facts
        .workspaces
        .iter()
        .position(|glob| globs::anchored(glob).is_ok_and(|it| it.compile_matcher().is_match(&folder)))
}

fn started<'a>(home: &'a Home, name: &str, arguments: &[Word]) -> Option<Started<'a>> {
    let is_there = home.manifest.scripts.contains_key(name);
    is_there.then(|| Started { home, name: name.to_owned(), arguments: arguments.to_vec() })
}
