//! The options of the check.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use super::mutants::Operator;
use super::probes::Probing;
use crate::checks::syntax::Language;
use crate::shapes::Many;

/// Mutates the files that the changed unit tests cover, in workspaces, and reports each mutant that the tests let
/// pass under the rule `survived-mutation`: as an error on a changed line or in a function that a changed test calls, else as a
/// note. A change to a workspace, branch, tag or stash is an error under `mutation-drift`. In the full scope every test counts as
/// changed. Metrics: `mutation_score`, `mutants_tried`, `mutants_killed` and, among those, `mutants_timed_out`. Output: each
/// mutant with its `fate` and the test that it was `killed_by`, and how many fates were `reused`.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Mutation {
    /// The words of a command that runs tests and stops at the first failure. A word with `@file`, `@folder` or `@stem` is
    /// repeated for each test file that covers the mutant.
    pub(super) test: Vec<String>,
    /// The words of a command that keeps the runner loaded between mutants, through one of gate's files in `@helpers`.
    pub(super) resident: Vec<String>,
    /// Commands such as a build, which go before each run if the tests fail without them. One that makes no file is left out.
    pub(super) setup: Vec<String>,
    /// Whether the commands are confined, as is right for those that gate found and does not know.
    pub(super) sandbox: bool,
    /// A glob for the JUnit reports that name the failed test, where the command's output does not.
    pub(super) reports: String,
    /// Whether coverage, a loaded runner and earlier results are used. If not, each mutant gets a fresh process with all its tests.
    pub(super) shortcuts: bool,
    /// Globs for the files of unit tests.
    pub(super) tests: Many<String>,
    /// Globs for files that are not mutated.
    pub(super) exclude: Many<String>,
    /// A pattern for the command's output when a mutant does not compile.
    pub(super) broken: String,
    /// The project's own name in imports, where they have one.
    pub(super) module: String,
    /// Variables for the command. `@project` is the step's folder in the workspace, and `@own` a folder of the worker's own.
    pub(super) env: IndexMap<String, String>,
    /// The variables that the repository sets for its tests. Those of `env` win.
    pub(super) declared_env: IndexMap<String, String>,
    /// Folders for the front of variables such as `PYTHONPATH`.
    pub(super) prepend: IndexMap<String, String>,
    /// Links to make in `@own`, each with its target.
    pub(super) links: IndexMap<String, String>,
    /// Globs for the ignored files that a workspace needs.
    pub(super) copy: Many<String>,
    /// Names of further folders of installed packages, which are copied.
    pub(super) installed: Many<String>,
    /// Names of folders that stay from one mutant to the next, as a build's do. Whatever else the tests make is removed.
    pub(super) keep: Many<String>,
    /// How many workspaces try mutants at once.
    pub(super) workers: usize,
    /// The most mutants to try.
    pub(super) cap: usize,
    /// A mutant times out once the tests take three times as long as without it, and so many seconds more.
    pub(super) grace_seconds: u64,
    /// How long the tests took outside the copy, or 0 if that is not known. Tests that take far longer in it are unverified.
    pub(super) usual_seconds: f64,
    /// For each language, by name: a `description`; the `kind` of node, the kind that it lies `within` and its `field` there; and
    /// either a table to `swap` its text by, or a pattern for its `text` and what that turns `to`. Those of `all` hold for each.
    pub(super) operators: IndexMap<String, IndexMap<String, Operator>>,
    /// For each language, by name: the code by which gate sees which tests reach a mutant.
    pub(super) probes: IndexMap<String, Probing>,
    /// A pattern for statements that are left alone, such as logging.
    pub(super) spare: String,
    /// A pattern for the comment that marks the mutants of its line as equivalent.
    pub(super) equivalent: String,
}

impl Mutation {
    /// The options that can change a mutant's fate.
    pub(super) fn how_tests_run(&self) -> String {
        let Self {
            test,
            resident,
            setup,
            reports,
            broken,
            env,
            declared_env,
            prepend,
            links,
            grace_seconds,
            ..
        } = self;
        let files = [&self.copy, &self.installed, &self.keep];
        format!(
            "{:?}",
            (
                test,
                resident,
                setup,
                reports,
                broken,
                [env, declared_env, prepend, links],
                files,
                grace_seconds
            )
        )
    }
}

/// The entries of a table whose keys are `all`, or names of languages.
pub fn for_language<'a, T>(
    table: &'a IndexMap<String, T>,
    language: &Language,
) -> impl Iterator<Item = &'a T> {
    let applies = |names: &str| names == "all" || names.split(' ').any(|name| name == language.names[0]);
    table.iter().filter(move |(names, _)| applies(names)).map(|(_, entry)| entry)
}
