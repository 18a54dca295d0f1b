//! What a `[tools.NAME]` table may say beyond a step's keys.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use super::needs::{ParseSpec, Requirement};
use super::sites::{Site, Sites};
use super::{Condition, Many};
use crate::shapes::Short;

/// Knowledge about one program. Each word of an argument list may be a template, and one that is
/// a single `{{ }}` may give several words or none.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Tool {
    /// Files in the project's folder that turn it on: a name with `*`, or `FILE#KEY` for a part of one. A change to one checks everything.
    pub config: Many<String>,
    /// The package that has it, which turns it on where the project depends on it. `pip:` or `npm:` names the registry.
    pub package: Many<String>,
    /// The dependency alone does not turn it on. It needs a `config` file too.
    pub needs_config: bool,
    /// Editors read its configuration too, so that file does not show that the repository wants it enforced.
    pub editors: bool,
    /// Whether it applies although nothing asks for it. True for a tool with no `config` and no `package`.
    pub default: Option<Condition>,
    /// A condition for running it where nothing in the repository calls it.
    pub only_if: Option<Condition>,
    /// The command that checks: the program, any subcommand, and then the flags that make its output readable.
    pub check: Vec<String>,
    /// The arguments to add to `check` where nothing in the repository calls the tool.
    pub usual: Vec<String>,
    /// Whether a step of its name with a `run` of its own keeps the other keys. Otherwise that step starts afresh.
    pub inherit: bool,
    /// What starts the program, in place of the project's own launcher.
    pub launcher: Option<Vec<String>>,
    /// Whether the files in scope follow `check`. True by default in the stage `lint`.
    pub takes_files: Option<bool>,
    /// The arguments that check the whole project, where the repository gives no arguments. By default all its files, if it takes files.
    pub whole: Option<Vec<String>>,
    /// Whether it walks into a virtual environment. If the project has one, a call for the whole folder runs in the sandbox.
    pub walks_packages: bool,
    /// The arguments that exclude a nested project, whose path is `{{ folder }}`.
    pub leave_out: Vec<String>,
    /// An expression or a list: where nothing calls the tool, the command runs for each `item`.
    pub each: Option<serde_json::Value>,
    /// The command that applies its safe fixes. It replaces `check` in `gate fix`.
    pub fix: Vec<String>,
    /// Whether it is a formatter, whose fix corrects all that it finds and runs after those of the linters.
    pub formats: bool,
    /// The `[imports]` table by which the tests that reach the changed files are found. A linter with one also gets their importers.
    pub imports: Option<String>,
    /// The arguments that run just the `{{ related }}` tests.
    pub related: Vec<String>,
    /// The arguments that run `{{ tests }}` again.
    pub rerun: Vec<String>,
    /// Whether `rerun` only filters by name, so that the runner still needs the files of the repository's own call.
    pub rerun_keeps_files: bool,
    /// Whether gate can select its test files, as it can for pytest, Vitest and Jest.
    pub selects: bool,
    /// What marks a test as the only one of its file to run, where the runner lets that pass.
    pub focus: Many<String>,
    /// What is added where coverage is measured.
    pub coverage: Option<Measuring>,
    /// Flags of `check` that older releases lack. Where it refuses one, it runs again without that.
    pub newer: Vec<String>,
    /// The exit codes that mean that it found something. Any other but 0 is a crash.
    pub exit_codes: Vec<i32>,
    /// Where nothing calls the tool, those exit codes do not fail the step. Only the severities of its findings count.
    pub advises: bool,
    /// Files beside this one, which are written into `{{ out }}` under their own names.
    pub helpers: Many<Short<Helper>>,
    /// Folders that go to the front of variables such as `PYTHONPATH`.
    pub prepend: IndexMap<String, String>,
    /// A file that it cannot run without writing. Where git would show it as new, it is removed afterwards.
    pub leaves: Option<String>,
    /// Tools that must run first in the same project.
    pub follows: Many<String>,
    /// How scripts call it, such as `"node --test"`, where that is not just as `check` starts.
    pub called: Option<Many<String>>,
    /// Flags that change files, which are left out where the repository passes them.
    pub writes: Many<String>,
    /// For a formatter: the flags of which a call needs one to fail on its findings. If CI passes none, only new findings block.
    /// Without `writes`, they are by default the flags that `check` has and `fix` lacks.
    pub fails_with: Option<Many<String>>,
    /// Other flags to leave out, beside those that `check` sets. One that ends in `=` takes a value.
    pub drops: Many<String>,
    /// Only a call with no arguments is plain, and gate then runs the tool in its own way in each project.
    pub bare_only: bool,
    /// Whether it starts another command, as a coverage tool does.
    pub wraps: bool,
    /// Whether what follows it in a script may read what it writes.
    pub prepares: bool,
    /// The command that installs it, where no package does.
    pub install: Option<String>,
    /// The command that prints its version for the record, where no package of npm or pip tells it.
    pub version: Vec<String>,
    /// The release of the real program that its examples are tested with.
    pub tested: Option<String>,
    /// Small projects that `gate pack test` runs it on.
    pub examples: IndexMap<String, Example>,
}

/// What is added where `vars.coverage` is true.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Measuring {
    /// What goes before the command.
    pub wrap: Vec<String>,
    /// Arguments to add to `check`.
    pub args: Vec<String>,
    /// The repository's flags to leave out, beside those that `args` sets.
    pub drops: Many<String>,
    /// Variables for the command.
    pub env: IndexMap<String, String>,
    /// What measuring needs. Without it the tests still run, and their coverage is unverified.
    pub requires: Many<Short<Requirement>>,
    /// How to read the report.
    pub parse: Many<Short<ParseSpec>>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Helper {
    /// The file's name in `{{ out }}`.
    pub name: String,
    /// Its content.
    pub text: String,
}

impl From<String> for Helper {
    fn from(name: String) -> Self {
        Self { name, text: String::new() }
    }
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Example {
    /// The project, by path. A manifest is added if it has none.
    pub files: IndexMap<String, String>,
    /// Findings that must be among those of the step. With none, the step must pass.
    pub finds: Many<Expected>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Expected {
    /// The finding's file.
    pub file: Option<String>,
    /// Its line.
    pub line: Option<u32>,
    /// The tool's rule.
    pub rule: Option<String>,
}

impl Tool {
    /// The stage that its coverage counts for, and the var that turns measuring on.
    pub const COVERAGE: &str = "coverage";
    /// The keys that belong to the tool as a list, and otherwise to its step.
    pub const LIST_KEYS: &[&str] = &["check", "fix", "related", "rerun"];

    /// The keys that a `[tools.NAME]` table may have beside those of a step.
    pub fn keys() -> &'static [&'static str] {
        serde_aux::serde_introspection::serde_introspect::<Self>()
    }

    /// The start of `check`: the program and any subcommand.
    pub fn command(&self) -> &[String] {
        let is_argument = |word: &String| word.starts_with(['-', '{']);
        let subcommands = self.check.iter().skip(1).take_while(|word| !is_argument(word)).count();
        &self.check[..self.check.len().min(1 + subcommands)]
    }

    /// The rest of `check`.
    pub fn flags(&self) -> &[String] {
        &self.check[self.command().len()..]
    }

    /// `fails_with`, or its default.
    pub fn failing_flags(&self) -> Vec<String> {
        let is_own = |flag: &&String| self.formats && self.writes.is_empty() && !self.fix.contains(flag);
        let usual = || self.flags().iter().filter(is_own).cloned().collect();
        self.fails_with.as_ref().map_or_else(usual, |flags| flags.to_vec())
    }

    /// Each way in which a script may call it.
    pub fn spellings(&self) -> Vec<Vec<&str>> {
        match &self.called {
            Some(called) => called.iter().map(|spelling| spelling.split(' ').collect()).collect(),
            None if self.check.is_empty() => Vec::new(),
            None => vec![self.command().iter().map(String::as_str).collect()],
        }
    }

    pub(super) fn sites(&self) -> Vec<Site<'_>> {
        let mut sites = Sites::default();
        sites.condition(&["tool", "default"], &self.default);
        sites.condition(&["tool", "only_if"], &self.only_if);
        sites.computed(&["tool", "each"], self.each.as_ref());
        sites.text(&["tool", "leaves"], &self.leaves);
        for (key, words) in [
            ("check", &self.check[..]),
            ("launcher", self.launcher.as_deref().unwrap_or_default()),
            ("whole", self.whole.as_deref().unwrap_or_default()),
            ("leave_out", &self.leave_out),
            ("usual", &self.usual),
            ("fix", &self.fix),
            ("version", &self.version),
            ("related", &self.related),
            ("rerun", &self.rerun),
        ] {
            sites.words(&["tool", key], words);
        }
        for (name, folder) in &self.prepend {
            sites.template(&["tool", "prepend", name], folder);
        }
        let Some(coverage) = &self.coverage else { return sites.0 };
        sites.words(&["tool", "coverage", "wrap"], &coverage.wrap);
        sites.words(&["tool", "coverage", "args"], &coverage.args);
        for (name, value) in &coverage.env {
            sites.template(&["tool", "coverage", "env", name], value);
        }
        for (index, need) in coverage.requires.iter().enumerate() {
            need.add_sites(&["tool", "coverage", "requires", &index.to_string()], &mut sites);
        }
        for (index, parse) in coverage.parse.iter().enumerate() {
            parse.add_sites(&["tool", "coverage", "parse", &index.to_string()], &mut sites);
        }
        sites.0
    }
}
