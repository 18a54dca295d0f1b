//! Makefiles.

use std::collections::HashSet;

use indexmap::IndexMap;
use makefile_lossless::Makefile;

use super::{parted, target, values};
use crate::declared::node::{Frame, Kind, Node, Script};
use crate::declared::patterns::wildcard;
use crate::declared::reader::Reader;
use crate::declared::words::literals;
use crate::ecosystem::Unreadable;
use crate::repo::paths;
use crate::shell::Word;
use crate::text::re;

const NAMES: [&str; 3] = ["GNUmakefile", "makefile", "Makefile"];
const DEEPEST_VARIABLES: usize = 8;
const MOST_CALLS: usize = 64;
const LONGEST_VALUE: usize = 64 * 1024;

struct Line {
    text: String,
    file: String,
    number: u32,
    may_fail: bool,
    is_conditional: bool,
}

#[derive(Default)]
struct Rule {
    prerequisites: Vec<String>,
    recipe: Vec<Line>,
}

#[derive(Default)]
struct Rules {
    variables: IndexMap<String, String>,
    exported: Vec<String>,
    rules: IndexMap<String, Rule>,
    files: Vec<String>,
    /// Its recipes get another shell or other variables than gate would give them.
    has_own_shell: bool,
    /// What make may run whatever the goal: `$(shell …)` outside a recipe.
    unasked: Vec<Line>,
    /// The first line that make itself would refuse.
    fault: Option<Unreadable>,
}

impl Rules {
    fn is_phony(&self, name: &str) -> bool {
        self.rules.get(".PHONY").is_some_and(|rule| rule.prerequisites.iter().any(|phony| phony == name))
    }

    /// A goal's own rule, else the first pattern with a recipe that fits it.
    fn rule_for(&self, goal: &str) -> Option<&Rule> {
        let fits = |pattern: &str| pattern.contains('%') && wildcard(&pattern.replace('%', "*"), goal);
        let by_pattern = || self.rules.iter().find(|(name, rule)| fits(name) && !rule.recipe.is_empty());
        self.rules.get(goal).or_else(|| Some(by_pattern()?.1))
    }

    /// The text as the shell gets it. What only make can work out becomes a variable that nothing sets.
    fn expanded(&self, text: &str, goal: &str, depth: usize) -> String {
        let (mut whole, mut rest) = (String::new(), text);
        while let Some((before, after)) = rest.split_once('$').filter(|_| whole.len() < LONGEST_VALUE) {
            whole += before;
            let (name, length) = reference(after);
            rest = &after[length..];
            whole += &match (name, self.variables.get(name)) {
                ("$", _) => "$".to_owned(),
                ("@", _) => goal.to_owned(),
                ("MAKE", _) => "make".to_owned(),
                ("CURDIR" | "PWD", None) => "${PWD}".to_owned(),
                (_, Some(value)) if depth < DEEPEST_VARIABLES => self.expanded(value, goal, depth + 1),
                (call, _) if call.starts_with("shell ") => {
                    format!("$({})", self.expanded(&call[6..], goal, depth + 1))
                }
                (name, None)
                    if name.starts_with(char::is_alphabetic)
                        && name.chars().all(|c| c.is_alphanumeric() || c == '_')
                        && !["CC", "CXX", "RM"].contains(&name) =>
                {
                    String::new()
                }
                _ => "${GATE_MAKE}".to_owned(),
            };
        }
        whole + rest
    }

    /// The arguments of the functions that a text calls, as `$(foreach …)`. Any of them may be a command.
    fn arguments_in<'a>(&'a self, text: &'a str, seen: &mut HashSet<&'a str>, found: &mut Vec<&'a str>) {
        for (at, _) in text.match_indices("$(").chain(text.match_indices("${")).take(MOST_CALLS) {
            let inner = reference(&text[at + 1..]).0;
            let (function, arguments) = inner.split_once(' ').unwrap_or((inner, ""));
            let called = arguments.split(',').next().filter(|_| function == "call").map(str::trim);
            if let Some((name, value)) = self.variables.get_key_value(called.unwrap_or(inner))
                && seen.insert(name)
            {
                found.extend(called.map(|_| value.as_str()));
                self.arguments_in(value, seen, found);
            }
            match function {
                "foreach" => found.extend(arguments.splitn(3, ',').nth(2)),
                "if" | "or" | "and" | "call" => found.extend(arguments.split(',').skip(1)),
                _ => {}
            }
        }
    }
}

/// The first line that follows a rule's head, is indented by spaces, and is nothing that make knows.
fn lacks_tab(source: &str) -> Option<usize> {
    let is_head = |line: &str| re!(r"^[\w.-][^=#]*:([^=]*[^=\\])?$").is_match(line);
    let is_stray = |line: &str| {
        re!(r"^ +[^\s#$][^=:]*$").is_match(line)
            && !re!(r"^ +(-?include|if|else|endif|define|endef|export)").is_match(line)
    };
    let has_other_rules = source.contains(".RECIPEPREFIX") || source.contains("define ");
    let found =
        source.lines().zip(source.lines().skip(1)).position(|(head, next)| is_head(head) && is_stray(next));
    found.filter(|_| !has_other_rules).map(|index| index + 2)
}

/// What a `$` stands before, and how many bytes that takes.
fn reference(text: &str) -> (&str, usize) {
    let Some(first) = text.chars().next() else { return ("$", 0) };
    let mut depth = 0;
    for (at, letter) in text.char_indices().filter(|_| first == '(' || first == '{') {
        depth += i32::from(letter == first) - i32::from(letter == if first == '(' { ')' } else { '}' });
        if depth == 0 {
            return (&text[1..at], at + 1);
        }
    }
    (&text[..first.len_utf8()], first.len_utf8())
}

impl Reader<'_> {
    fn gather_rules(&self, file: &str, folder: &str, all: &mut Rules) -> Result<(), Unreadable> {
        if all.files.iter().any(|known| known == file) {
            return Ok(());
        }
        all.files.push(file.to_owned());
        let source = self.files("").text(file)?.unwrap_or_default();
        let (makefile, _) = Makefile::from_str_relaxed(&source);
        all.has_own_shell |= source.contains(".ONESHELL")
            || source.contains(".EXPORT_ALL_VARIABLES")
            || source.lines().any(|line| line.trim_end() == "export")
            || makefile.variable_definitions().any(|variable| {
                variable.is_target_specific() || variable.name().is_some_and(|name| name == "PATH")
            });
        let lines = || (1..).zip(source.lines()).filter(|(_, line)| !line.starts_with(['\t', '#']));
        for (number, line) in lines() {
            all.unasked.extend(line.match_indices("$(shell ").take(DEEPEST_VARIABLES).map(|(at, _)| Line {
                text: reference(&line[at + 1..]).0.trim_start_matches("shell ").to_owned(),
                file: file.to_owned(),
                number,
                may_fail: false,
                is_conditional: true,
            }));
        }
        all.fault = all.fault.take().or_else(|| {
            lacks_tab(&source).map(|line| self.files("").fault(file, line, "a recipe must start with a tab"))
        });
        for variable in makefile.variable_definitions().filter(|variable| !variable.is_target_specific()) {
            let Some(name) = variable.name() else { continue };
            let value = variable.raw_value().unwrap_or_default().replace("\\\n", " ").trim().to_owned();
            all.exported.extend(variable.is_export().then(|| name.clone()));
            let is_conditional = !variable.enclosing_branches().is_empty();
            match variable.assignment_operator().as_deref() {
                None => {}
                Some("?=") => _ = all.variables.entry(name).or_insert(value),
                _ if is_conditional => _ = all.variables.insert(name, "$(unknown value)".into()),
                Some("+=") => *all.variables.entry(name).or_default() += &format!(" {value}"),
                Some("!=") => _ = all.variables.insert(name, format!("$(shell {value})")),
                Some(_) => _ = all.variables.insert(name, value),
            }
        }
        for rule in makefile.rules() {
            for name in rule.targets().map(|name| all.expanded(&name, "", 0)).collect::<Vec<_>>() {
                let known = all.rules.entry(name).or_default();
                known.prerequisites.extend(rule.prerequisites());
                known.recipe.extend(rule.recipe_nodes().map(|line| Line {
                    text: line.shell_text(),
                    file: file.to_owned(),
                    number: line.line() as u32 + 1,
                    may_fail: line.is_ignore_errors(),
                    is_conditional: !line.enclosing_branches().is_empty(),
                }));
            }
        }
        for included in makefile
            .included_files()
            .map(|name| paths::join(folder, &all.expanded(&name, "", 0)))
            .collect::<Vec<_>>()
        {
            if self.is_listed(&included) {
                self.gather_rules(&included, folder, all)?;
            }
        }
        Ok(())
    }

    fn makefile(&self, folder: &str, named: Option<&str>) -> Result<Option<Rules>, Unreadable> {
        let mut candidates = named.into_iter().chain(NAMES).map(|name| paths::join(folder, name));
        let Some(file) = candidates.find(|file| self.is_listed(file)) else { return Ok(None) };
        let mut rules = Rules::default();
        self.gather_rules(&file, folder, &mut rules)?;
        rules.fault.take().map_or(Ok(Some(rules)), Err)
    }

    /// `None` where there is no Makefile to read, as in a folder that CMake writes.
    pub(super) fn make(&self, words: &[Word], frame: &Frame) -> Result<Option<Vec<Node>>, Unreadable> {
        let (flags, operands) = parted(words, &["-C", "--directory", "-f", "--file"]);
        let folder = values(&flags, &["-C", "--directory"])
            .iter()
            .fold(frame.folder.clone(), |from, named| self.folder(&from, named));
        let file = values(&flags, &["-f", "--file"]).first().copied();
        let Some(mut rules) = self.makefile(&folder, file)? else { return Ok(None) };
        let (settings, goals): (Vec<Word>, Vec<Word>) =
            operands.into_iter().partition(|word| word.text.contains('='));
        if settings.iter().any(|word| word.text.contains("__gate_")) {
            return Ok(Some(frame.unread(
                &format!("make {}", crate::shell::line(&goals)),
                "it needs a value that only CI has",
            )));
        }
        for (name, value) in &frame.variables {
            rules.variables.entry(name.clone()).or_insert_with(|| value.clone());
        }
        rules.variables.extend(
            settings
                .iter()
                .filter_map(|word| word.text.split_once('='))
                .map(|(name, value)| (name.into(), value.into())),
        );
        let mut goals: Vec<String> =
            goals.into_iter().map(|goal| goal.text).filter(|goal| goal.parse::<u32>().is_err()).collect();
        if goals.is_empty() {
            let first = rules.rules.keys().find(|name| !name.starts_with('.') && !name.contains('%'));
            goals.extend(rules.variables.get(".DEFAULT_GOAL").or(first).cloned());
        }
        let start =
            [literals(&["make"]), file.map(|file| literals(&["-f", file])).unwrap_or_default(), settings]
                .concat();
        let mut seen = HashSet::new();
        let frame = frame.in_folder(&folder);
        let each = |goal: &String| match rules.rule_for(goal).is_some() {
            true => self.goal(&rules, goal, &start, &frame, &mut seen),
            false => frame.unread(&format!("make {goal}"), "gate finds no rule for it"),
        };
        Ok(Some(goals.iter().flat_map(each).collect()))
    }

    fn goal(
        &self,
        rules: &Rules,
        goal: &str,
        start: &[Word],
        frame: &Frame,
        seen: &mut HashSet<String>,
    ) -> Vec<Node> {
        let Some(rule) = rules.rule_for(goal).filter(|_| seen.insert(goal.to_owned())) else {
            return Vec::new();
        };
        let whole = [start, &[Word::literal(goal)]].concat();
        let earlier = rules.expanded(&rule.prerequisites.join(" "), goal, 0);
        // A rule that names the Makefile only wants to run again after an edit to that.
        let is_needed = |name: &&str| *name != "|" && !NAMES.contains(name);
        let earlier: Vec<&str> = earlier.split_whitespace().filter(is_needed).collect();
        let is_known =
            |name: &str| rules.rules.contains_key(name) || self.is_listed(&paths::join(&frame.folder, name));
        // Only make can tell whether a file is out of date, so a target that needs one stays whole.
        let splits = !rules.has_own_shell && earlier.iter().all(|name| rules.is_phony(name));
        self.script(Script { splits, ..target(goal, Some(whole.clone())) }, frame, |inner| {
            let patterns = rules
                .rules
                .iter()
                .filter(|(name, _)| name.contains('%') && !earlier.iter().all(|name| is_known(name)));
            let unasked = rules.unasked.iter().chain(patterns.flat_map(|(_, rule)| &rule.recipe));
            let read = |line: &Line| {
                let source = rules.expanded(&line.text, goal, 0);
                self.text(source.trim_start_matches(['@', '-', '+', ' ']), &inner.at(&line.file, line.number))
            };
            let is_forbidden =
                |node: &Node| node.leaves().iter().any(|leaf| matches!(leaf.kind, Kind::Never(_)));
            let mut nodes: Vec<Node> = unasked.flat_map(read).filter(is_forbidden).collect();
            for name in earlier {
                nodes.extend(match is_known(name) {
                    true => self.goal(rules, name, start, inner, seen),
                    // A pattern rule makes it, which only make can follow.
                    false => inner.node(Kind::Unknown(whole.clone())),
                });
            }
            for line in &rule.recipe {
                let mut frame = inner.at(&line.file, line.number);
                frame.may_fail |= line.may_fail;
                let source = rules.expanded(&line.text, goal, 0);
                frame.is_entangled |= line.is_conditional || source.contains("${GATE_MAKE}");
                for name in rules.exported.iter().filter(|name| rules.variables.contains_key(*name)) {
                    let value = rules.expanded(&rules.variables[name], goal, 0);
                    frame.is_entangled |= value.contains('$');
                    frame.export(name, Word::literal(&value));
                }
                nodes.extend(self.text(source.trim_start_matches(['@', '-', '+', ' ']), &frame));
                let mut hidden = Vec::new();
                rules.arguments_in(&line.text, &mut HashSet::new(), &mut hidden);
                for argument in hidden {
                    // Each turn of a loop may end with the operator that joins it to the next.
                    let source = rules.expanded(argument, goal, 0) + " true";
                    let source = source.replace(") true", ")");
                    let found = self.text(source.trim_start_matches(['@', '-', '+', ' ']), &frame);
                    nodes.extend(found.into_iter().filter(is_forbidden));
                }
            }
            nodes
        })
    }

    pub(super) fn usual_targets(
        &self,
        is_usual: &dyn Fn(&str) -> bool,
        frame: &Frame,
    ) -> Result<Vec<Node>, Unreadable> {
        let Some(rules) = self.makefile(&frame.folder, None)? else { return Ok(Vec::new()) };
        let (mut nodes, mut seen) = (Vec::new(), HashSet::new());
        for (name, rule) in rules.rules.iter().filter(|(name, _)| is_usual(name)) {
            let frame = frame.at(&rules.files[0], rule.recipe.first().map_or(1, |line| line.number));
            nodes.extend(self.goal(&rules, name, &literals(&["make"]), &frame, &mut seen));
        }
        Ok(nodes)
    }
}
