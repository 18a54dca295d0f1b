//! What a step may say.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::{Ask, Condition, Many, Unverified};
use crate::expr::Escape;
use crate::expr::inspect::Form;
use crate::record::Category;
use crate::shapes::Short;

/// One check, or one computed value. It has exactly one action: `run`, `uses`, `ask` or `value`.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[schemars(transform = crate::checks::describe_options)]
#[serde(default, deny_unknown_fields)]
pub struct Step {
    /// What the step is for.
    pub description: Option<String>,
    /// A command for `bash -eo pipefail`. Every `{{ value }}` in it is quoted.
    pub run: Option<String>,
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
    pub stage: Option<String>,
    /// Steps or stages that must not have failed or gone unverified.
    pub needs: Many<String>,
    /// Steps or stages to wait for. `"*"` is every stage that does not follow this step.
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
    /// Also takes the files of nested projects that have no step of their own in this stage.
    pub adopts: bool,
    /// Runs in a project only after it has run in those that the project depends on.
    pub ordered: bool,
    /// Steps that do not apply where this one does. A stage's name means its `project` steps.
    pub replaces: Many<String>,
    /// The folder to run in, relative to the project's folder or else the root.
    pub dir: Option<String>,
    pub env: IndexMap<String, Value>,
    /// As `90s` or `2m`.
    pub timeout: Option<String>,
    pub unverified: Option<Unverified>,
    /// How to read what the command prints or writes.
    pub parse: Many<Short<ParseSpec>>,
    /// The kind of fault that it finds, where its format takes it for lint.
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
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Requirement {
    pub tool: String,
    /// Whether it is there, in place of a look on PATH.
    pub found: Option<Condition>,
    /// The stage whose results alone depend on it. The command runs without it.
    pub stage: Option<String>,
    /// What to say when it is absent, for something that is not a tool.
    pub reason: Option<String>,
    /// What to do then.
    pub fix: Option<String>,
    /// The command that installs it.
    pub install: Option<String>,
    /// For what a launcher starts: a regular expression for the output that says it is absent, in place of a look on PATH.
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

/// An expression or template, and the keys that lead to it.
pub struct Site<'a> {
    pub key: Vec<String>,
    pub source: &'a str,
    pub form: Form,
}

/// Collects the sites of one table.
#[derive(Default)]
pub(super) struct Sites<'a>(pub Vec<Site<'a>>);

impl<'a> Sites<'a> {
    pub fn add(&mut self, key: &[&str], source: Option<&'a str>, form: Form) {
        self.0.extend(source.map(|source| Site {
            key: key.iter().map(|part| (*part).to_owned()).collect(),
            source,
            form,
        }));
    }

    pub fn text(&mut self, key: &[&str], source: &'a Option<String>) {
        self.add(key, source.as_deref(), Form::Template(Escape::None));
    }

    pub fn words(&mut self, key: &[&str], sources: &'a [String]) {
        for (index, source) in sources.iter().enumerate() {
            self.add(&[key, &[&index.to_string()]].concat(), Some(source), Form::Template(Escape::None));
        }
    }

    pub fn condition(&mut self, key: &[&str], condition: &'a Option<Condition>) {
        self.add(key, condition.as_ref().and_then(Condition::source), Form::Expression);
    }

    pub fn unverified(&mut self, policy: Option<&'a Unverified>) {
        self.add(&["unverified", "warn_if"], policy.and_then(Unverified::source), Form::Expression);
    }

    /// A string is an expression, and the strings within anything else are templates.
    pub fn computed(&mut self, key: &[&str], data: Option<&'a Value>) {
        match data {
            Some(Value::String(source)) => self.add(key, Some(source), Form::Expression),
            Some(data) => self.filled(key, data),
            None => {}
        }
    }

    pub fn filled(&mut self, key: &[&str], data: &'a Value) {
        match data {
            Value::String(source) => self.add(key, Some(source), Form::Template(Escape::None)),
            Value::Array(items) => items
                .iter()
                .enumerate()
                .for_each(|(at, item)| self.filled(&[key, &[&at.to_string()]].concat(), item)),
            Value::Object(fields) => {
                fields.iter().for_each(|(name, field)| self.filled(&[key, &[name]].concat(), field))
            }
            _ => {}
        }
    }
}

impl Step {
    pub fn sites(&self) -> Vec<Site<'_>> {
        let mut sites = Sites::default();
        sites.add(&["run"], self.run.as_deref(), Form::Template(Escape::Shell));
        sites.add(&["rerun"], self.rerun.as_deref(), Form::Template(Escape::Shell));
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
        for (key, text) in
            [("skip_reason", &self.skip_reason), ("dir", &self.dir), ("timeout", &self.timeout)]
        {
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
        self.env.iter().for_each(|(name, value)| sites.filled(&["env", name], value));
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
        }
        for (index, need) in self.requires.iter().enumerate() {
            let index = index.to_string();
            sites.add(&["requires", &index, "tool"], Some(&need.tool), Form::Template(Escape::None));
            sites.text(&["requires", &index, "install"], &need.install);
            sites.text(&["requires", &index, "reason"], &need.reason);
            sites.text(&["requires", &index, "fix"], &need.fix);
            sites.condition(&["requires", &index, "when"], &need.when);
            sites.condition(&["requires", &index, "found"], &need.found);
        }
        for (index, parse) in self.parse.iter().enumerate() {
            sites.text(&["parse", &index.to_string(), "file"], &parse.file);
            sites.condition(&["parse", &index.to_string(), "when"], &parse.when);
            sites.words(&["parse", &index.to_string(), "sources"], &parse.sources);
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

    /// Whether its passing shows anything about the change.
    pub fn is_check(&self) -> bool {
        self.value.is_none() && self.service.is_none() && self.check != Some(false)
    }

    /// The other stages that its `parse` gives results for.
    pub fn part_stages(&self) -> Vec<&str> {
        let stages = self.parse.iter().filter_map(|parse| parse.stage.as_deref());
        let distinct: indexmap::IndexSet<&str> =
            stages.filter(|stage| Some(*stage) != self.stage.as_deref()).collect();
        distinct.into_iter().collect()
    }
}
