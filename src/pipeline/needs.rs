//! What a command needs before it runs, and how its output is read afterwards.

use schemars::JsonSchema;
use serde::Deserialize;

use super::sites::Sites;
use super::{Condition, Many};

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Requirement {
    /// A program that must be on PATH.
    pub tool: String,
    /// An expression for whether it is there. gate then does not search PATH.
    pub found: Option<Condition>,
    /// Only this stage's results need it. If it is missing, the command still runs.
    pub stage: Option<String>,
    /// What to say when it is absent, for something that is not a tool.
    pub reason: Option<String>,
    /// What to do then.
    pub fix: Option<String>,
    /// The command that installs it.
    pub install: Option<String>,
    /// A regular expression for the output that shows that the tool is missing. gate then does not search PATH.
    pub missing: Option<String>,
    /// Whether it is needed.
    pub when: Option<Condition>,
}

impl From<String> for Requirement {
    fn from(tool: String) -> Self {
        Self { tool, ..Self::default() }
    }
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ParseSpec {
    /// One of `gate list --formats`, or a `[formats]` table.
    pub format: String,
    /// A path or glob for what the step writes. Without it, what the step prints.
    pub file: Option<String>,
    /// Whether to read it.
    pub when: Option<Condition>,
    /// The stage that these results, and their absence, count for.
    pub stage: Option<String>,
    /// For coverage: globs for the project's files that count.
    #[serde(default)]
    pub sources: Many<String>,
    /// For a tool that reports only what was loaded: the `sources` that it lacks count as uncovered.
    #[serde(default)]
    pub add_unloaded: bool,
}

impl From<String> for ParseSpec {
    fn from(format: String) -> Self {
        Self { format, ..Self::default() }
    }
}

impl Requirement {
    pub(super) fn add_sites<'a>(&'a self, place: &[&str], sites: &mut Sites<'a>) {
        let at = |key| [place, &[key]].concat();
        sites.template(&at("tool"), &self.tool);
        sites.text(&at("install"), &self.install);
        sites.text(&at("reason"), &self.reason);
        sites.text(&at("fix"), &self.fix);
        sites.condition(&at("when"), &self.when);
        sites.condition(&at("found"), &self.found);
    }
}

impl ParseSpec {
    pub(super) fn add_sites<'a>(&'a self, place: &[&str], sites: &mut Sites<'a>) {
        let at = |key| [place, &[key]].concat();
        sites.text(&at("file"), &self.file);
        sites.condition(&at("when"), &self.when);
        sites.words(&at("sources"), &self.sources);
    }
}
