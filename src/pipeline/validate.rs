//! Finds the mistakes that the shape of a file does not show, before anything runs.

use std::collections::HashMap;

use petgraph::graph::NodeIndex;

use super::dag::{Dag, Member, Node};
use super::diagnostic::MOST_SHOWN;
use super::{
    BLOCKED, Combine, Condition, Diagnostic, ImportSource, Loaded, Pipeline, parse_duration, step_name,
};
use crate::expr;
use crate::repo::globs::Globs;
use crate::text;

pub(super) struct Validator<'a> {
    pub loaded: &'a Loaded,
    pub pipeline: &'a Pipeline,
    pub dag: Dag,
    pub faults: Vec<Diagnostic>,
}

impl Validator<'_> {
    pub fn has_enough(&self) -> bool {
        self.faults.len() > MOST_SHOWN
    }

    pub(super) fn fault(
        &mut self,
        path: &[&str],
        message: impl Into<String>,
        help: impl Into<Option<String>>,
    ) {
        if !self.has_enough() {
            self.faults.push(self.loaded.fault(path, message).help(help));
        }
    }

    pub(super) fn one_of<T: AsRef<str>>(
        &mut self,
        path: &[&str],
        kind: &str,
        name: &str,
        known: bool,
        choices: impl IntoIterator<Item = T>,
    ) {
        if !known && !self.has_enough() {
            self.fault(path, format!("unknown {kind} `{name}`"), text::suggest(name, choices));
        }
    }

    pub(super) fn stage_name(&mut self, path: &[&str], name: &str) {
        let stages = &self.pipeline.stages;
        match stages.is_empty() {
            true => self.fault(
                path,
                format!("unknown stage `{name}`"),
                format!(
                    "declare it with `[stages.{name}]`, or inherit gate's with `extends = [\"gate:stack\"]`"
                ),
            ),
            false => self.one_of(path, "stage", name, stages.contains_key(name), stages.keys()),
        }
    }

    /// Whether it names a step or a job.
    pub fn is_step(&self, id: &str) -> bool {
        let name = step_name(id);
        self.pipeline.any_step(name).is_some() || self.pipeline.jobs.contains_key(name)
    }

    pub(super) fn targets(&mut self, path: &[&str], key: &str, names: &[String]) {
        let pipeline = self.pipeline;
        for (index, name) in names.iter().enumerate() {
            let may_be_imported = self.loaded.import.source == ImportSource::NotAsked;
            let known = self.is_step(name)
                || pipeline.stages.contains_key(name)
                || key == "after" && name == "*"
                || may_be_imported;
            self.one_of(
                &[path, &[key, &index.to_string()]].concat(),
                "step or stage",
                name,
                known,
                pipeline.steps.keys().chain(pipeline.stages.keys()).chain(pipeline.jobs.keys()),
            );
        }
    }

    fn verdict_name(&mut self, path: &[&str], name: &str) {
        let names = self.pipeline.verdicts.iter().map(|verdict| verdict.name.as_str()).chain([BLOCKED]);
        self.one_of(path, "verdict", name, names.clone().any(|known| known == name), names);
    }

    pub(super) fn globs(&mut self, path: &[&str], patterns: &[String]) {
        if patterns.is_empty() || self.loaded.is_built_in(path) {
            return;
        }
        for (index, pattern) in patterns.iter().enumerate().filter(|(_, pattern)| !expr::is_template(pattern))
        {
            let kind = pattern.trim_start_matches('!').strip_prefix('@');
            if let Some(kind) = kind.filter(|kind| kind.chars().all(char::is_alphabetic)) {
                let (at, kinds) = (index.to_string(), &self.pipeline.kinds);
                self.one_of(
                    &[path, &[&at]].concat(),
                    "kind of file",
                    kind,
                    kinds.contains_key(kind),
                    kinds.keys(),
                );
            } else if let Err(mistake) = Globs::one(pattern) {
                self.fault(&[path, &[&index.to_string()]].concat(), mistake, None);
            }
        }
    }

    pub(super) fn regex(&mut self, path: &[&str], pattern: &str) {
        // Those that ship are compiled when used, and held by tests.
        if !self.loaded.is_built_in(path)
            && let Err(error) = regex::Regex::new(pattern)
        {
            self.fault(path, text::regex_fault(&error), None);
        }
    }

    pub(super) fn timeout(&mut self, path: &[&str], timeout: &Option<String>) {
        if let Some(Err(mistake)) =
            timeout.as_deref().filter(|text| !expr::is_template(text)).map(parse_duration)
        {
            self.fault(&[path, &["timeout"]].concat(), mistake.to_string(), None);
        }
    }

    /// The names in the `env` of the table at `path`.
    pub(super) fn variables<'n>(&mut self, path: &[&str], names: impl Iterator<Item = &'n String>) {
        for name in names.filter(|name| name.is_empty() || name.contains(['=', '\0'])) {
            self.fault(
                &[path, &["env", name]].concat(),
                format!("`{name}` cannot be a variable's name"),
                None,
            );
        }
    }

    pub(super) fn name(&mut self, path: &[&str], name: &str) {
        if name.is_empty() || name.contains(|c: char| !c.is_alphanumeric() && !"_-. /".contains(c)) {
            self.fault(
                path,
                format!("`{name}` cannot be a name"),
                "use letters, digits, `-`, `_`, `.` and `/`".to_owned(),
            );
        }
    }

    pub(super) fn verdicts(&mut self) {
        let pipeline = self.pipeline;
        for (index, verdict) in pipeline.verdicts.iter().enumerate() {
            let path = ["verdicts", &index.to_string()];
            if verdict.exit > 3 || verdict.name == BLOCKED && verdict.exit != 3 {
                self.fault(&path, "a verdict exits with 0, 1, 2 or 3, and BLOCKED with 3", None);
            }
            if pipeline.verdicts.iter().take(index.min(256)).any(|earlier| earlier.name == verdict.name) {
                self.fault(&path, format!("the verdict `{}` is listed twice", verdict.name), None);
            }
        }
        if pipeline.verdicts.iter().all(|verdict| verdict.exit != 1) {
            self.fault(
                &["verdicts"],
                "no verdict has `exit = 1`",
                "a run with a failed step needs one".to_owned(),
            );
        } else if pipeline.verdicts.last().is_some_and(|last| last.exit != 0) {
            self.fault(
                &["verdicts"],
                "the last verdict must have `exit = 0`",
                "list them worst first".to_owned(),
            );
        }
        let on = &pipeline.verdict_on;
        for (key, name) in
            [("invalid", &on.invalid), ("no_change", &on.no_change), ("no_steps", &on.no_steps)]
        {
            name.iter().for_each(|name| self.verdict_name(&["verdict_on", key], name));
        }
    }

    pub(super) fn stages(&mut self) {
        for (name, stage) in &self.pipeline.stages {
            let path = ["stages", name.as_str()];
            self.name(&path, name);
            self.targets(&path, "needs", &stage.needs);
            self.targets(&path, "after", &stage.after);
            self.timeout(&path, &stage.timeout);
            self.variables(&path, stage.env.keys());
        }
        for (index, name) in self.pipeline.use_stages.iter().flatten().enumerate() {
            self.stage_name(&["use_stages", &index.to_string()], name);
        }
    }

    pub(super) fn order(&mut self, members: &[Member]) {
        let Some(ring) = self.dag.cycle() else { return };
        let named = |node: &NodeIndex| match self.dag.graph[*node] {
            Node::Step(index) if members[index].job.is_some() => {
                Some(("jobs", members[index].name.to_owned()))
            }
            Node::Step(index) => Some(("steps", members[index].id.clone())),
            Node::Start(index) | Node::End(index) => {
                Some(("stages", self.pipeline.stages.get_index(index)?.0.clone()))
            }
            Node::Join => None,
        };
        let mut ring: Vec<(&str, String)> = ring.iter().rev().filter_map(named).collect();
        ring.dedup();
        ring.extend(ring.first().cloned().filter(|_| ring.len() == 1));
        let Some((table, first)) = ring.first().cloned() else { return };
        let names: Vec<&str> = ring.iter().map(|(_, name)| name.as_str()).collect();
        let key = ["needs", "after"]
            .into_iter()
            .find(|key| !self.loaded.definition[table][&first][key].is_null())
            .unwrap_or("stage");
        let help = "each waits for the next; a name that a stage shares means the stage".to_owned();
        self.fault(&[table, &first, key], format!("these form a cycle: {}", names.join(" → ")), help);
    }

    pub(super) fn date(&mut self, path: &[&str], day: &Option<String>) {
        if day.as_ref().is_some_and(|day| day.parse::<jiff::civil::Date>().is_err()) {
            self.fault(path, "expected a date such as 2027-03-31", None);
        }
    }

    pub(super) fn rules(&mut self) {
        let pipeline = self.pipeline;
        for (name, rule) in
            pipeline.rules.iter().filter(|(_, rule)| !Condition::is_off(&rule.when) || rule.verdict.is_none())
        {
            self.date(&["rules", name, "warn_until"], &rule.warn_until);
            rule.stage.iter().for_each(|stage| self.stage_name(&["rules", name, "stage"], stage));
            rule.verdict.iter().for_each(|verdict| self.verdict_name(&["rules", name, "verdict"], verdict));
            if rule.when.is_none() || rule.verdict.is_none() && (rule.label.is_none() || rule.stage.is_none())
            {
                let others = pipeline.rules.keys().filter(|other| *other != name);
                let nearest = text::did_you_mean(name, others);
                self.fault(
                    &["rules", name],
                    format!("the rule `{name}` needs `when` and `verdict`"),
                    nearest,
                );
            }
        }
        for (name, rule) in &pipeline.severity {
            let at = |key: &'static str| ["severity", name.as_str(), "match", key];
            rule.matcher.stage.iter().for_each(|stage| self.stage_name(&at("stage"), stage));
            for step in rule.matcher.step.iter() {
                self.one_of(&at("step"), "step", step, self.is_step(step), pipeline.steps.keys());
            }
            self.globs(&at("file"), &rule.matcher.file);
            self.globs(&at("rule"), &rule.matcher.rule);
            if rule.set.is_none() {
                self.fault(&["severity", name], format!("the severity rule `{name}` needs `set`"), None);
            }
            self.date(&["severity", name, "until"], &rule.until);
        }
    }

    pub(super) fn metrics(&mut self) {
        let pipeline = self.pipeline;
        for (name, metric) in &pipeline.metrics {
            if (metric.combine == Combine::Ratio)
                != (metric.numerator.is_some() && metric.denominator.is_some())
            {
                self.fault(
                    &["metrics", name],
                    "`combine = \"ratio\"` goes with `numerator` and `denominator`",
                    None,
                );
            }
        }
        let mut givers: HashMap<&str, &str> = HashMap::new();
        for (id, step) in pipeline.declared_steps().filter(|(_, step)| step.when.is_none()) {
            let names =
                step.metrics.iter().filter_map(|table| table.as_object()).flat_map(|table| table.keys());
            for name in names.filter(|name| !pipeline.combines(name)) {
                if let Some(other) = givers.insert(name, id) {
                    let help = format!("say how they combine: `[metrics.{name}]` with `combine = \"sum\"`");
                    self.fault(
                        &["steps", id, "metrics", name],
                        format!("both `{other}` and `{id}` give the metric `{name}`"),
                        help,
                    );
                }
            }
        }
    }

    pub(super) fn tables(&mut self) {
        let pipeline = self.pipeline;
        self.variables(&[], pipeline.env.keys());
        for (name, input) in &pipeline.inputs {
            if input.default.is_null() {
                let nearest = text::did_you_mean(name, pipeline.inputs.keys().filter(|other| *other != name));
                self.fault(&["inputs", name], format!("the input `{name}` has no `default`"), nearest);
            } else if let Err(mistake) = input.check(&input.default) {
                self.fault(&["inputs", name, "default"], mistake.to_string(), None);
            }
        }
        for (name, kind) in &pipeline.projects {
            if kind.marker.is_empty() {
                self.fault(
                    &["projects", name],
                    format!("the kind of project `{name}` has no `marker`"),
                    None,
                );
            }
            self.globs(&["projects", name, "marker"], &kind.marker);
            self.globs(&["projects", name, "exclude"], &kind.exclude);
        }
        for (name, format) in &pipeline.formats {
            if let Err(mistake) = format.compile() {
                self.fault(&["formats", name, "pattern"], mistake.to_string(), mistake.help());
            }
        }
        for (name, report) in &pipeline.reports {
            if report.template.is_some() == report.value.is_some() {
                self.fault(
                    &["reports", name],
                    format!("the report `{name}` needs either `template` or `value`"),
                    None,
                );
            }
        }
        if let Some(body) = pipeline.ship.as_ref().map(|ship| &ship.body) {
            self.one_of(
                &["ship", "body"],
                "report",
                body,
                pipeline.reports.contains_key(body),
                pipeline.reports.keys(),
            );
        }
        for (name, _) in pipeline.reports.iter().filter(|(_, report)| report.update && report.value.is_none())
        {
            self.fault(&["reports", name, "update"], "`update` goes with `value`", None);
        }
        for (name, (key, mistake)) in
            pipeline.models.iter().filter_map(|(name, model)| Some((name, model.mistake()?)))
        {
            self.fault(&["models", name, key], mistake, None);
        }
        for (name, rules) in &pipeline.imports {
            self.globs(&["imports", name, "files"], &rules.files);
            rules.patterns.iter().enumerate().for_each(|(at, pattern)| {
                self.regex(&["imports", name, "patterns", &at.to_string()], pattern)
            });
        }
        pipeline
            .flaky
            .causes
            .iter()
            .for_each(|(cause, pattern)| self.regex(&["flaky", "causes", cause], pattern));
        let paths = &pipeline.paths;
        for (key, patterns) in [
            ("source", &paths.source),
            ("tests", &paths.tests),
            ("docs", &paths.docs),
            ("config", &paths.config),
            ("foreign", &paths.foreign),
            ("reports", &paths.reports),
            ("private", &paths.private),
        ] {
            self.globs(&["paths", key], patterns);
        }
    }
}
