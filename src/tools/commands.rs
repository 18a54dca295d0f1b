//! What gate knows about the commands in a repository's CI, hooks and scripts, from `presets/commands.toml`.

use std::sync::LazyLock;

use indexmap::IndexMap;
use serde::Deserialize;

use super::patterns;
use crate::shapes::Many;
use crate::shell::Word;

pub static COMMANDS: LazyLock<Commands> =
    LazyLock::new(|| toml::from_str(include_str!("../../presets/commands.toml")).expect("a valid preset"));

/// A pattern for a command is its first words, in which `*` stands for any text. A flag may stand anywhere.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Commands {
    /// The programs whose targets may have those names.
    pub task_runners: IndexMap<String, TaskRunner>,
    /// Words in the name of an end-to-end suite.
    pub suites: Many<String>,
    /// Commands that only print something. A plain script may hold them.
    pub idle: Many<String>,
    /// Commands that install packages or toolchains.
    pub installs: Many<String>,
    /// Those that install only a package manager.
    pub manager_installs: Many<String>,
    /// Those that add the packages which they name to the project's.
    pub adds_packages: Many<String>,
    /// A regular expression for such a name that comes with a version or an address.
    pub names_version: String,
    /// Installs that choose other versions than usual by a flag.
    pub other_versions: Many<String>,
    /// Variables that do the same.
    pub version_variables: Many<String>,
    /// Words in the name of a target or script that installs packages in a way that gate cannot see.
    pub install_names: Many<String>,
    /// Programs that installs may use. If PATH leads to another one of them, a job installs its packages again.
    pub toolchain_programs: Many<String>,
    /// Commands that a step may have beside those, and still only install.
    pub beside_installs: Many<String>,
    /// Commands that install system packages. They are skipped and reported.
    pub system_installs: Many<String>,
    /// Commands that download a browser. A job with one may be an end-to-end suite.
    pub browser_installs: Many<String>,
    /// The system installs that ask for the Debian packages after their second word. They leave no gap where those are installed.
    pub debian_installs: Many<String>,
    /// Globs for the packages that also start a server.
    pub server_packages: Many<String>,
    /// Commands that install into Python's own environment. A job with one gets a virtual environment.
    pub python_installs: Many<String>,
    /// Their flags that take no value, and do not change which packages are asked for.
    pub plain_pip_flags: Many<String>,
    /// Commands that gate has no need of: those that run the hooks, and those that set up the usual toolchain.
    pub omitted: Many<String>,
    /// Commands that cannot start a test or a build.
    pub basic: Many<String>,
    /// Commands that start the rest of their line, each with the flags that it may have. One that ends in `=` takes a value.
    pub launchers: IndexMap<String, Many<String>>,
    /// Programs that run the file that follows them.
    pub interpreters: Many<String>,
    /// Commands that run a script in each project below their folder.
    pub fan_out: Many<String>,
    /// The flags by which such a command leaves out some members.
    pub member_filters: Many<String>,
    /// Commands that run the project's own scripts by name or pattern.
    pub script_runners: Many<String>,
    /// By the reason, other commands whose step is skipped and reported.
    pub elsewhere: IndexMap<String, Many<String>>,
    /// Commands that judge commit messages. Their step is skipped and reported, unless it may check something else too.
    pub commit_checks: Many<String>,
    /// Commands that start gate. A job or hook with one is left out.
    pub own: Many<String>,
    /// Toolchain versions that no other can stand in for. A job that needs one which is not installed is left to CI.
    pub exact_toolchains: Many<String>,
    /// How each package manager's lock file is checked against its manifests.
    pub lock_files: IndexMap<String, LockFile>,
    /// Programs that jobs may call and that `gate setup` can install, each as `pip:PACKAGE` or `npm:PACKAGE`.
    pub programs: IndexMap<String, String>,
    /// Variables of CI that concern only its own machines, and that no step gets.
    pub idle_variables: Many<String>,
    /// Variables of CI that steer its installs, and that a tool in the working tree does not get.
    pub install_variables: Many<String>,
    /// Python packages that CI installs and that `gate setup` has no use for.
    pub idle_packages: Many<String>,
    /// A regular expression for what a shell or a launcher prints when a command does not exist.
    pub missing: String,
    /// A regular expression for what a program prints when it cannot reach the network.
    pub offline: String,
    /// A regular expression for what a package manager prints when the versions that are asked for exclude each other.
    pub conflict: String,
    /// By program, the exit code which says that it could not resolve a host name.
    pub offline_exits: IndexMap<String, i32>,
    /// A regular expression for what a library such as Testcontainers says when it finds no container engine.
    pub no_engine: String,
    /// A regular expression for an import that fails, with the package's `name`.
    pub missing_import: String,
    /// What the name of a Python package may have before or after that of its module.
    pub package_affixes: Many<String>,
    /// A regular expression for the total of a coverage report, whose groups count missed statements and branches.
    pub missed_statements: String,
    /// A regular expression for all that a task runner prints when it has run no command.
    pub did_nothing: String,
    /// Flags that suggest a write. A call with one that its tool does not list in `writes` or `drops` is not plain.
    pub writing_flags: Many<String>,
    /// Flags by which a project allows a test runner to find no test.
    pub no_tests_flags: Many<String>,
    /// By the kind of project, globs for the files that say which packages to install.
    pub dependencies: IndexMap<String, Vec<String>>,
    /// Fails if a build has changed a committed file.
    pub compares_build: String,
    /// Flags by which an install names its folder.
    pub folder_flags: Many<String>,
}

impl Commands {
    /// Whether a command installs packages, here or as in `pnpm --dir web install`.
    pub fn is_install(&self, words: &[Word]) -> bool {
        patterns::matches(&self.installs, &super::flags::without(words, &self.folder_flags))
    }

    /// Why gate leaves a command to CI, if it does.
    pub fn why_elsewhere(&self, words: &[Word]) -> Option<&str> {
        let listed = self.elsewhere.iter().find(|(_, list)| patterns::matches(list, words));
        let of_system =
            patterns::matches(&self.system_installs, words).then_some("it installs system packages");
        listed.map(|(reason, _)| reason.as_str()).or(of_system)
    }
}

/// A program that runs named targets, such as make.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct TaskRunner {
    /// The names of its file.
    pub files: Many<String>,
    /// A regular expression for the line that defines a target. Its first group is the target's name.
    pub target: Option<String>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct LockFile {
    /// The commands that refuse a lock file which does not match the manifests.
    pub installs: Many<String>,
    /// The names of its lock file.
    pub locks: Vec<String>,
    /// The names of the files that the lock file is made from.
    pub manifests: Vec<String>,
    /// Files that show that this package manager is in use, where its lock file does not.
    marker: Option<Vec<String>>,
    /// A command that compares them. It runs in the sandbox.
    pub check: String,
    /// Variables for that command.
    pub env: IndexMap<String, serde_json::Value>,
    /// The flags of an install that change what the lock file must say. They are passed on to `check`.
    pub keeps: Vec<String>,
    /// A regular expression for what the package manager prints when they do not match.
    pub stale: String,
}

impl LockFile {
    /// One of these lies in a command's folder, or above it, where this package manager is in use.
    pub fn markers(&self) -> &[String] {
        self.marker.as_ref().unwrap_or(&self.locks)
    }
}
