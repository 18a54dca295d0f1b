//! What a step may say.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::needs::{ParseSpec, Requirement};
use super::sites::{Site, Sites};
use super::{Ask, Condition, Many, Tool, UnverifiedPolicy};
use crate::expr::Escape;
use crate::expr::inspect::Form;
use crate::record::Category;
use crate::shapes::Short;

/// One check, or one computed value. It has one action: `run`, `uses`, `ask`, `value` or `script`, or it is a tool.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[schemars(transform = crate::checks::describe_options)]
#[serde(default, deny_unknown_fields)]
pub struct Step {
    /// What the step is for.
    pub description: Option<String>,
    /// A command for `bash -eo pipefail`. Every `{{ value }}` in it is quoted.
    pub run: Option<String>,
    /// What runs `run` in place of bash. It is given a file with the command, at `{0}` or else at the end.
    pub shell: Vec<String>,
    /// Runs in a copy of the tree, with a clean environment, and cannot change anything outside that copy.
    pub sandbox: Option<bool>,
    /// Names a job. The step runs in that job's sandbox, after its steps, with its servers and variables.
    /// A template may give no name, and the step then runs as usual.
    pub inside: Option<String>,
    /// One step runs for each combination of these values.
    pub matrix: super::Matrix,
    /// How many more times a command that fails is tried.
    pub retries: u32,
    /// Runs even after a failure or an interrupt.
    pub always: bool,
    /// Its failures are reported and never block.
    pub advisory: bool,
    /// The last day, in UTC, on which it is advisory, as `2027-03-31`.
    pub warn_until: Option<String>,
    /// In a job: its name in reports, and in `job.steps.NAME`.
    pub name: Option<String>,
    /// In a job: where it was imported from, as `FILE:LINE`.
    pub origin: Option<String>,
    /// In a job: why gate cannot run it. It is skipped, and the job is listed as partly reproduced.
    pub left_to_ci: Option<String>,
    /// In a job: the packages that its command comes from, each as `NAME@VERSION`.
    pub packages: Many<String>,
    /// In a job: only findings that the change introduced block.
    pub new_only: bool,
    /// Names of the project's own scripts. The step runs the first of them that the project has.
    pub script: Many<String>,
    /// If the script only calls one of these tools, with no arguments, the step gets that tool's name.
    pub as_tool: Many<String>,
    /// Further arguments for a tool.
    pub args: Vec<String>,
    /// Runs before the other checks of its project, as a build that they need.
    pub first: Option<bool>,
    /// An end-to-end suite: it runs where `vars.all_suites` is true, and is otherwise listed as not checked.
    pub suite: bool,
    /// A built-in check.
    pub uses: Option<String>,
    /// The check's options. One that is a single `{{ }}` keeps its type.
    pub with: serde_json::Map<String, Value>,
    /// A question for a model, whose reply is the output.
    pub ask: Option<Ask>,
    /// Whether its passing shows anything about the change. False for a step that only gathers or prepares.
    pub check: Option<bool>,
    /// Keeps `run` alive while the steps that need it run.
    pub service: Option<Service>,
    /// An expression over earlier steps. It never counts as a check.
    pub value: Option<Value>,
    /// The stage that it belongs to.
    pub stage: Option<String>,
    /// Steps or stages that must not have failed or gone unverified.
    pub needs: Many<String>,
    /// Steps or stages to wait for. `"*"` is every other step that does not follow this one.
    pub after: Many<String>,
    /// Whether the step applies. `false` turns it off.
    pub when: Option<Condition>,
    /// What to tell the user when it does not apply.
    pub skip_reason: Option<String>,
    /// When true, the step is unverified if it does not apply.
    pub required: Option<Condition>,
    /// Tools that must be there.
    pub requires: Many<Short<Requirement>>,
    /// Globs. The step is skipped when no file in scope matches; the matches that exist are `files`.
    pub files: Many<String>,
    /// Globs, such as the tool's configuration. A match, or a deleted file, makes `whole` true.
    pub widen: Many<String>,
    /// Names an `[imports]` table. The tests that reach `files` are `related`; a file with none makes `whole` true.
    pub related: Option<String>,
    /// Runs once for each project of this kind.
    pub project: Option<String>,
    /// Also checks the files of nested projects that have no step of their own in this stage.
    pub adopts: bool,
    /// Runs in a project only after it has run in those that the project depends on.
    pub ordered: bool,
    /// Steps that do not apply where this one does. A stage's name means its `project` steps.
    pub replaces: Many<String>,
    /// The folder to run in, relative to the project's folder or else the root.
    pub dir: Option<String>,
    /// Variables for its command. It also gets `GATE_STEP`, its id.
    pub env: IndexMap<String, Value>,
    /// As `90s` or `2m`.
    pub timeout: Option<String>,
    /// What it does to the verdict if it cannot run. With `{ warn_if = EXPRESSION }` it only warns where that is true.
    pub unverified: Option<UnverifiedPolicy>,
    /// How to read what the command prints or writes.
    pub parse: Many<Short<ParseSpec>>,
    /// The category of its findings, where its format would say `lint`.
    pub category: Option<Category>,
    /// Whether finding no tests is fine.
    pub allow_empty: Option<Condition>,
    /// Whether a failure keeps the rest of the command from running. Excusing it then leaves the step unverified.
    pub stops_early: Option<Condition>,
    /// Resources that one step holds at a time.
    pub lock: Many<String>,
    /// Runs with nothing else running.
    pub exclusive: bool,
    /// An expression or a list: one instance runs for each `item`.
    pub for_each: Option<Value>,
    /// How many instances may run at once: a number or an expression.
    pub concurrency: Option<Value>,
    /// An expression that turns `output` into a list of findings.
    pub findings: Option<String>,
    /// An expression that turns `output` into a table of numbers, or a table of such expressions.
    pub metrics: Option<Value>,
    /// A command that runs `{{ tests }}` again, to tell flaky tests from broken ones.
    pub rerun: Option<String>,
    /// A command that fixes what the step finds, for `gate fix`.
    pub fix: Option<String>,
    /// Reuses the result of a pass while nothing that it depends on has changed. For `ask`, on unless it is `false`.
    pub cache: Option<super::Caching>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Service {
    /// A URL that answers, a port that is open, or a regular expression for a line of its output.
    pub ready: Value,
    /// The port that must be free before it starts, where `ready` names none.
    pub port: Option<Value>,
    /// A port of 127.0.0.1 on which gate passes HTTP on to the service. The step's output is the file of the responses.
    pub record: Option<Value>,
}

impl Step {
    pub fn sites(&self) -> Vec<Site<'_>> {
        let mut sites = Sites::default();
        sites.add(&["run"], self.run.as_deref(), Form::Template(Escape::Shell));
        sites.add(&["rerun"], self.rerun.as_deref(), Form::Template(Escape::Shell));
        sites.add(&["fix"], self.fix.as_deref(), Form::Template(Escape::Shell));
        sites.unverified(self.unverified.as_ref());
        sites.add(&["findings"], self.findings.as_deref(), Form::Expression);
        for (key, condition) in [
            ("when", &self.when),
            ("required", &self.required),
            ("allow_empty", &self.allow_empty),
            ("stops_early", &self.stops_early),
        ] {
            sites.condition(&[key], condition);
        }
        for (key, text) in [
            ("skip_reason", &self.skip_reason),
            ("dir", &self.dir),
            ("timeout", &self.timeout),
            ("inside", &self.inside),
        ] {
            sites.text(&[key], text);
        }
        for (key, words) in [("files", &self.files), ("widen", &self.widen), ("lock", &self.lock)] {
            sites.words(&[key], words);
        }
        for (key, data) in
            [("value", &self.value), ("for_each", &self.for_each), ("concurrency", &self.concurrency)]
        {
            sites.computed(&[key], data.as_ref());
        }
        match &self.metrics {
            Some(Value::Object(each)) => {
                each.iter().for_each(|(name, data)| sites.computed(&["metrics", name], Some(data)))
            }
            other => sites.computed(&["metrics"], other.as_ref()),
        }
        sites.variables(&self.env);
        self.with.iter().for_each(|(name, value)| sites.filled(&["with", name], value));
        if let Some(ask) = &self.ask {
            sites.words(&["ask", "prompt"], &ask.prompt);
            sites.add(&["ask", "split"], ask.split.as_deref(), Form::Expression);
            sites.add(&["ask", "merge"], ask.merge.as_deref(), Form::Expression);
            sites.add(&["ask", "reject"], ask.reject.as_deref(), Form::Expression);
            for (key, text) in ask.browser.iter().flat_map(|browser| {
                [("url", &browser.url), ("start", &browser.start), ("timeout", &browser.timeout)]
            }) {
                sites.add(&["ask", "browser", key], Some(text), Form::Template(Escape::None));
            }
        }
        if let Some(service) = &self.service {
            sites.filled(&["service", "ready"], &service.ready);
            service.port.iter().for_each(|port| sites.filled(&["service", "port"], port));
            service.record.iter().for_each(|port| sites.filled(&["service", "record"], port));
        }
        sites.words(&["args"], &self.args);
        for (index, need) in self.requires.iter().enumerate() {
            need.add_sites(&["requires", &index.to_string()], &mut sites);
        }
        for (index, parse) in self.parse.iter().enumerate() {
            parse.add_sites(&["parse", &index.to_string()], &mut sites);
        }
        sites.0
    }

    /// The keys of the actions that it has.
    pub fn actions(&self) -> Vec<&'static str> {
        let all = [
            ("run", self.run.is_some()),
            ("uses", self.uses.is_some()),
            ("ask", self.ask.is_some()),
            ("value", self.value.is_some()),
        ];
        all.into_iter().filter(|(_, given)| *given).map(|(key, _)| key).collect()
    }

    /// Whether gate puts its command together, from the tool of its name or from a script.
    pub fn is_composed(&self, tool: Option<&Tool>) -> bool {
        let has_command = tool.is_some_and(|tool| !tool.check.is_empty());
        self.actions().is_empty() && (has_command || !self.script.is_empty())
    }

    /// Whether its passing shows anything about the change.
    pub fn is_check(&self) -> bool {
        self.value.is_none() && self.service.is_none() && self.check != Some(false)
    }

    /// The other stages that its `parse` gives results for, and that a tool could measure.
    pub fn part_stages(&self, tool: Option<&Tool>) -> Vec<&str> {
        let measured = tool.and_then(|tool| tool.coverage.as_ref()).map(|_| Tool::COVERAGE);
        let stages = self.parse.iter().filter_map(|parse| parse.stage.as_deref()).chain(measured);
        let distinct: indexmap::IndexSet<&str> =
            stages.filter(|stage| Some(*stage) != self.stage.as_deref()).collect();
        distinct.into_iter().collect()
    }
}
