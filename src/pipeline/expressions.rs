//! Checks every expression and template against the names that it will see.

use petgraph::graph::NodeIndex;

use super::habits::{foreign_name, workflow_expression};
use super::sites::{Site, Sites};
use super::validate::Validator;
use super::{Caching, Completeness, ImportSource, Job, Matrix, Step, step_name};
use crate::expr::inspect::{self, Form, Reference, Selection};
use crate::expr::{Escape, results};
use crate::record::{Finding, Severity, Status};
use crate::text::{self, re};

const EVERYWHERE: &[&str] = &[
    "inputs",
    "vars",
    "env",
    "scope",
    "root",
    "paths",
    "folders",
    "locked",
    "in_checkout",
    "branch",
    "default_branch",
];
const JOB_FIELDS: &[&str] =
    &["name", "failed", "steps", "env", "temp", "env_file", "path_file", "output_file"];
const RECORD: &[&str] = &[
    "run",
    "id",
    "pipeline",
    "partial",
    "started_at",
    "completed_at",
    "duration_ms",
    "folder",
    "verdict",
    "notes",
    "not_checked",
    "flaky",
    "since",
    "rerun",
    "projects",
    "inputs",
    "vars",
    "scope",
    "findings_shown",
    "digests",
    "provenance",
    "about",
    "waivers",
];
const PROJECT_FIELDS: &[&str] = &[
    "kind",
    "dir",
    "path",
    "parent",
    "children",
    "alone",
    "tested",
    "test_runner",
    "test_arguments",
    "test_command",
    "test_env",
    "test_setup",
    "test_sandbox",
];
/// The keys of a step that are settled when the run is planned.
const PLANNED: &[&str] = &["required", "files", "widen", "timeout", "lock", "unverified"];

#[derive(Clone, Default)]
struct Sight<'a> {
    names: Vec<&'a str>,
    /// Only results before this node are in sight. Without it, all are.
    node: Option<NodeIndex>,
    /// The kind of project whose `vars` are in `project`.
    project: Option<&'a str>,
    /// How many of the `vars` are known by now.
    vars: usize,
    /// What is in `matrix`.
    matrix: Option<&'a Matrix>,
    /// The steps that are in `job.steps`.
    earlier_steps: &'a [Step],
}

impl<'a> Sight<'a> {
    fn and(&self, names: &[&'a str]) -> Self {
        Self { names: [&self.names, names].concat(), ..self.clone() }
    }

    fn with_matrix(&self, matrix: &'a Matrix) -> Self {
        if matrix.is_empty() { self.clone() } else { Self { matrix: Some(matrix), ..self.and(&["matrix"]) } }
    }
}

pub(super) fn check(validator: &mut Validator) {
    let pipeline = validator.pipeline;
    let early = Sight { names: EVERYWHERE.to_vec(), vars: pipeline.vars.len(), ..Sight::default() };
    let late = early.and(results::NAMES);
    macro_rules! sites {
        ($path:expr, $sight:expr, |$sites:ident| $collect:expr) => {{
            let mut $sites = Sites::default();
            $collect;
            $sites.0.iter().for_each(|site| validator.site($path, site, $sight));
        }};
    }
    for (name, input) in &pipeline.inputs {
        let sight = Sight { names: vec!["env", "root"], ..Sight::default() };
        sites!(&["inputs", name], &sight, |s| s.add(
            &["default_from"],
            input.default_from.as_deref(),
            Form::Expression
        ));
    }
    for (index, (name, data)) in pipeline.vars.iter().enumerate() {
        sites!(&["vars"], &Sight { vars: index, ..early.clone() }, |s| s.computed(&[name], Some(data)));
    }
    for (name, kind) in &pipeline.projects {
        sites!(
            &["projects", name],
            &Sight { project: Some(name), ..early.and(&["project", "state", "no_cache"]) },
            |s| {
                s.condition(&["when"], &kind.when);
                s.words(&["exclude"], &kind.exclude);
                s.words(&["manifests"], &kind.manifests);
                s.computed(&["depends_on"], kind.depends_on.as_ref());
                kind.vars.iter().for_each(|(var, data)| s.computed(&["vars", var], Some(data)));
                kind.env
                    .iter()
                    .for_each(|(var, text)| s.add(&["env", var], Some(text), Form::Template(Escape::None)));
            }
        );
    }
    for (index, (name, stage)) in pipeline.stages.iter().enumerate() {
        sites!(
            &["stages", name],
            &Sight { node: Some(validator.dag.stages[index].0), ..late.clone() },
            |s| {
                s.condition(&["when"], &stage.when);
                s.text(&["skip_reason"], &stage.skip_reason);
            }
        );
        sites!(&["stages", name], &early, |s| {
            s.condition(&["required"], &stage.required);
            s.text(&["timeout"], &stage.timeout);
            s.unverified(stage.unverified.as_ref());
            s.text(&["skip_label"], &stage.skip_label);
        });
    }
    for (index, (id, step)) in pipeline.steps.iter().enumerate() {
        let sight = Sight {
            node: Some(NodeIndex::new(index)),
            project: step.project.as_deref(),
            ..early.with_matrix(&step.matrix)
        };
        validator.step_sites(&["steps", id], step, &sight);
    }
    for (name, job) in &pipeline.jobs {
        validator.job_sites(name, job, &early);
    }
    let in_command = early.and(&["state", "no_cache", "out"]);
    sites!(&[], &in_command, |s| s.variables(&pipeline.env));
    for (name, stage) in &pipeline.stages {
        sites!(&["stages", name], &in_command, |s| s.variables(&stage.env));
    }
    for (name, runner) in &pipeline.runners {
        sites!(&["runners", name], &in_command.and(&["job"]), |s| s.texts(&["env"], &runner.env));
    }
    for (name, hook) in &pipeline.hooks {
        sites!(&["hooks", name], &in_command.and(&["files", "whole"]), |s| {
            s.condition(&["when"], &hook.when);
            s.add(&["run"], hook.run.as_deref(), Form::Template(Escape::Shell));
            s.text(&["dir"], &hook.dir);
            s.words(&["files"], &hook.files);
            s.variables(&hook.env);
        });
    }
    for (index, verdict) in pipeline.verdicts.iter().enumerate() {
        sites!(&["verdicts", &index.to_string()], &early, |s| s.condition(&["when"], &verdict.when));
    }
    if let Some(ship) = &pipeline.ship {
        sites!(&["ship"], &Sight { names: [RECORD, results::NAMES].concat(), ..early.clone() }, |s| {
            s.add(&["commits"], ship.commits.as_deref(), Form::Expression)
        });
    }
    for (name, rule) in &pipeline.severity {
        sites!(&["severity", name], &early, |s| s.condition(&["when"], &rule.when));
    }
    sites!(&[], &late, |s| s.text(&["summary"], &pipeline.summary));
    for (name, rule) in &pipeline.rules {
        sites!(&["rules", name], &late.and(&["not_checked", "base"]), |s| {
            s.condition(&["when"], &rule.when);
            s.text(&["because"], &rule.because);
            s.text(&["fix"], &rule.fix);
        });
    }
    for (name, report) in &pipeline.reports {
        let existing = if report.update { &["existing"][..] } else { &[] };
        let sight = Sight { names: [RECORD, results::NAMES, existing].concat(), ..early.clone() };
        sites!(&["reports", name], &sight, |s| {
            s.add(&["template"], report.template.as_deref(), Form::Template(Escape::Terminal));
            s.computed(&["value"], report.value.as_ref());
            s.condition(&["when"], &report.when);
        });
        sites!(&["reports", name], &early, |s| s.text(&["path"], &report.path));
    }
    sites!(&[], &early, |s| s.computed(&["show_findings"], pipeline.show_findings.as_ref()));
    sites!(&[], &early, |s| s.unverified(Some(&pipeline.unverified)));
    sites!(&["asking"], &early, |s| {
        let asking = &pipeline.asking;
        for (key, source) in [
            ("concurrency", &asking.concurrency),
            ("max_calls", &asking.max_calls),
            ("max_tokens", &asking.max_tokens),
        ] {
            s.add(&[key], source.as_deref(), Form::Expression);
        }
    });
    sites!(&["flaky"], &early, |s| {
        s.text(&["registry"], &pipeline.flaky.registry);
        s.add(&["reruns"], pipeline.flaky.reruns.as_deref(), Form::Expression);
        s.condition(&["quarantine"], &pipeline.flaky.quarantine);
        s.condition(&["guard"], &pipeline.flaky.guard);
    });
}

/// What is wrong, and what to do.
type Mistake = (String, String);

fn among<T: AsRef<str>>(
    kind: &str,
    name: &str,
    known: impl IntoIterator<Item = T> + Clone,
) -> Result<(), Mistake> {
    match known.clone().into_iter().any(|choice| choice.as_ref() == name) {
        true => Ok(()),
        false => {
            let start = format!("{name}-");
            let hyphened = known.clone().into_iter().find(|choice| choice.as_ref().starts_with(&start));
            let help = hyphened.map(|choice| {
                format!("`-` subtracts, so write `['{}']` in place of the dot", choice.as_ref())
            });
            Err((format!("unknown {kind} `{name}`"), help.unwrap_or_else(|| text::suggest(name, known))))
        }
    }
}

/// Checks `job.steps.NAME` and the fields that follow it.
fn earlier_step(name: &str, fields: &[&str], found: &Reference, sight: &Sight) -> Result<(), Mistake> {
    among("earlier step", name, sight.earlier_steps.iter().filter_map(|step| step.name.as_ref()))?;
    match fields {
        [] => Ok(()),
        ["status"] => found
            .compared
            .iter()
            .try_for_each(|status| among("status", status, ["passed", "failed", "skipped"])),
        [field, ..] => among("field", field, ["status", "outputs"]),
    }
}

impl Validator<'_> {
    fn job_sites(&mut self, name: &str, job: &Job, early: &Sight) {
        let planned = early.with_matrix(&job.matrix);
        let first = self.dag.job(name).and_then(|all| self.dag.members(all).into_iter().min());
        let mut sites = Sites::default();
        sites.words(&["files"], &job.files);
        sites.text(&["timeout"], &job.timeout);
        sites.texts(&["toolchain"], &job.toolchain);
        for (index, service) in job.services.iter().enumerate() {
            sites.template(&["services", &index.to_string(), "image"], &service.image);
            sites.texts(&["services", &index.to_string(), "env"], &service.env);
        }
        for site in &sites.0 {
            self.site(&["jobs", name], site, &planned);
        }

        let running = Sight { node: first.map(NodeIndex::new), ..planned.and(&["job"]) };
        let mut sites = Sites::default();
        sites.condition(&["when"], &job.when);
        sites.text(&["dir"], &job.dir);
        sites.variables(&job.env);
        for site in &sites.0 {
            self.site(&["jobs", name], site, &running.and(results::NAMES).and(&["state", "no_cache", "out"]));
        }

        for (index, step) in job.steps.iter().enumerate() {
            let node = first.map(|first| NodeIndex::new(first + index));
            let sight = Sight { node, earlier_steps: &job.steps[..index], ..running.clone() };
            self.step_sites(&["jobs", name, "steps", &index.to_string()], step, &sight);
        }
    }

    fn step_sites(&mut self, path: &[&str], step: &Step, planned: &Sight) {
        let planned = planned.and(if step.project.is_some() {
            &["project", "state", "no_cache"]
        } else {
            &["state", "no_cache"]
        });
        let tool = self.tool_at(path);
        let mut sites = step.sites();
        sites.extend(tool.into_iter().flat_map(super::Tool::sites));
        for site in
            sites.iter().filter(|site| site.form == Form::Expression || crate::expr::is_template(site.source))
        {
            let key = site.key[0].as_str();
            let mut sight = planned.clone();
            if !PLANNED.contains(&key) {
                sight.names.extend(results::NAMES);
                sight.names.extend(["files", "whole", "related", "nested"]);
                let each = step.for_each.is_some() && !matches!(key, "for_each" | "concurrency");
                sight.names.extend(["item", "index"].iter().filter(|_| each));
            }
            sight.names.extend(match key {
                "findings" | "metrics" => &["out", "output", "exit_code"][..],
                "ask" if site.key[1] == "merge" => &["replies"],
                "ask" if site.key[1] == "reject" => &["reply", "seen"],
                "ask" if step.ask.as_ref().is_some_and(|ask| ask.split.is_some()) => &["part"],
                "rerun" => &["out", "on_base", "tests", "failures"],
                "tool" if site.key[1] == "rerun" => &["out", "on_base", "tests", "failures"],
                "tool" | "args" => &["out", "on_base", "item", "folder"],
                "run" | "fix" | "env" | "parse" | "dir" | "with" => &["out", "on_base"],
                _ => &[],
            });
            self.site(path, site, &sight);
        }
        let names_out = |key: &str| {
            sites
                .iter()
                .any(|site| site.key[0] == key && inspect::inspect(site.source, site.form).names("out"))
        };
        let own_files =
            step.parse.iter().filter(|parse| parse.stage.is_none()).filter_map(|parse| parse.file.as_ref());
        if own_files.into_iter().any(|file| inspect::inspect(file, Form::Template(Escape::None)).names("out"))
            && !names_out("run")
            && !names_out("env")
            && !step.is_composed(tool)
            && !self.has_enough()
        {
            let help =
                "tell the tool to write its report there, or read what it prints with `parse = \"auto\"`"
                    .to_owned();
            self.faults.push(
                self.loaded
                    .fault(
                        &[path, &["run"]].concat(),
                        "`parse` reads a file in `{{ out }}`, which this command never names",
                    )
                    .help(help),
            );
        }
    }

    fn site(&mut self, table: &[&str], site: &Site, sight: &Sight) {
        if self.has_enough() {
            return;
        }
        let path: Vec<String> =
            table.iter().map(|part| (*part).to_owned()).chain(site.key.iter().cloned()).collect();
        let uses = inspect::inspect(site.source, site.form);
        let references = uses
            .references
            .iter()
            .filter_map(|found| Some((self.reference(found, site.source, sight).err()?, found.span.clone())));
        let selections = uses
            .selections
            .iter()
            .filter_map(|found| Some((self.selection(found).err()?, found.list.span.clone())));
        let named = references.chain(selections).map(|((message, help), span)| (message, Some(help), span));
        // The first mistake in an expression often causes the rest.
        let flaws =
            uses.flaws.iter().map(|flaw| (flaw.message.clone(), flaw.help.clone(), flaw.span.clone()));
        let mut first = flaws.chain(named).next();
        if self.loaded.is_written_by_hand(&path) {
            let mixed = uses.equalities.iter().find_map(|equality| self.mixed_kinds(equality, sight.matrix));
            first = workflow_expression(&path, site.source).or(first).or(mixed);
        }
        if let Some((message, help, span)) = first {
            self.faults.push(self.loaded.fault_within(&path, site.source, span, message).help(help));
        }
    }

    fn reference(&self, found: &Reference, source: &str, sight: &Sight) -> Result<(), Mistake> {
        let pipeline = self.pipeline;
        let path: Vec<&str> = found.path.iter().map(String::as_str).collect();
        if !sight.names.contains(&path[0]) {
            let is_report = !sight.names.contains(&"root");
            return match path[0] {
                name if inspect::REPO_FUNCTIONS.contains(&name) && is_report => {
                    Err((format!("a report cannot call `{name}`"), "put the value in `vars`".into()))
                }
                name if inspect::is_global(name) => Ok(()),
                name if results::NAMES.contains(&name) => Err((
                    format!("`{name}` is not known yet"),
                    "this key is settled before anything runs".into(),
                )),
                "item" | "index" => Err((
                    format!("unknown name `{}`", path[0]),
                    "only the instances of a `for_each` step have it".into(),
                )),
                "matrix" => Err((
                    "there is no `matrix` here".into(),
                    "add `matrix = { NAME = [...] }` to the step or job".into(),
                )),
                "job" => {
                    Err(("there is no `job` here".into(), "only the steps of a `[jobs.NAME]` have it".into()))
                }
                "base" => Err(("there is no `base` here".into(), "only a `[rules.NAME]` can read it".into())),
                name => match foreign_name(name) {
                    Some(help) => Err((format!("unknown name `{name}`"), help)),
                    None => among("name", name, sight.names.iter().chain(inspect::REPO_FUNCTIONS)),
                },
            };
        }
        if let (Some(rest), [root @ ("steps" | "stages" | "inputs" | "vars" | "metrics"), start]) = (
            source
                .get(found.span.end..)
                .filter(|rest| rest.starts_with('-'))
                .and_then(|rest| re!(r"^(-\w+)+").find(rest)),
            &path[..],
        ) {
            let name = format!("{start}{}", rest.as_str());
            if !self.loaded.definition[root][&name].is_null() {
                return Err((
                    format!("`{root}.{name}` reads as a subtraction"),
                    format!("write `{root}['{name}']`"),
                ));
            }
        }
        match path[..] {
            ["inputs", name, ..] => among("input", name, pipeline.inputs.keys()),
            ["vars", name, ..]
                if pipeline.vars.get_index_of(name).is_some_and(|index| index >= sight.vars) =>
            {
                Err((format!("`vars.{name}` is not known yet"), "a var sees only those above it".into()))
            }
            ["vars", name, ..] => among("var", name, pipeline.vars.keys()),
            ["matrix", name, ..] => {
                among("matrix value", name, sight.matrix.into_iter().flat_map(Matrix::keys))
            }
            ["job", "steps", name, ref fields @ ..] => earlier_step(name, fields, found, sight),
            ["base", "metrics", name, ..] | ["metrics", name, ..] => self.metric(name),
            ["base", field, ..] => among("field", field, ["commit", "metrics"]),
            ["job", field, ..] => among("field", field, JOB_FIELDS),
            ["scope", field, ..] => among("field", field, ["kind", "base", "files", "widened"]),
            ["paths", field, ..] => {
                among("field", field, ["source", "tests", "docs", "config", "foreign", "reports", "private"])
            }
            ["verdict", field, ..] => among("field", field, ["name", "exit", "reasons"]),
            ["project", field, ..] => {
                let own = sight
                    .project
                    .and_then(|kind| pipeline.projects.get(kind))
                    .into_iter()
                    .flat_map(|kind| kind.vars.keys().map(String::as_str));
                let ecosystem = sight.project.and_then(|kind| pipeline.projects.get(kind)?.ecosystem);
                let read = ecosystem.map(|ecosystem| ecosystem.fields()).unwrap_or_default();
                among("field", field, own.chain(read).chain(PROJECT_FIELDS.iter().copied()))
            }
            [root @ ("steps" | "stages"), name, ref fields @ ..] => {
                self.result(root, name, fields, found, sight)
            }
            _ => Ok(()),
        }
    }

    fn result(
        &self,
        root: &str,
        name: &str,
        fields: &[&str],
        found: &Reference,
        sight: &Sight,
    ) -> Result<(), Mistake> {
        let (node, known) = match root {
            "steps" if self.is_step(name) => {
                (self.dag.step(name).or(self.dag.step(step_name(name))), results::STEP_FIELDS)
            }
            "steps" if sight.earlier_steps.iter().any(|step| step.name.as_deref() == Some(name)) => {
                let help = format!("write `job.steps.{name}.status` or `job.steps.{name}.outputs.KEY`");
                return Err((format!("`{name}` is a step of this job"), help));
            }
            "steps" if self.loaded.import.source == ImportSource::NotAsked => return Ok(()),
            "steps" => {
                return among("step", name, self.pipeline.steps.keys().chain(self.pipeline.jobs.keys()));
            }
            _ => (
                among("stage", name, self.pipeline.stages.keys()).map(|()| self.dag.target(name))?,
                results::STAGE_FIELDS,
            ),
        };
        if node.zip(sight.node).is_some_and(|(earlier, later)| !self.dag.precedes(earlier, later)) {
            return Err((
                format!("`{name}` may not have run by then"),
                format!("add `{name}` to `needs` or `after`"),
            ));
        }
        fields.iter().take(1).try_for_each(|field| among("field", field, known))?;
        match fields {
            ["status"] => found.compared.iter().try_for_each(|status| among("status", status, Status::NAMES)),
            ["out", ..] => self.out_folder(name, sight),
            ["tests", count, ..] => among("field", count, ["passed", "failed", "skipped"]),
            _ => Ok(()),
        }
    }

    fn metric(&self, name: &str) -> Result<(), Mistake> {
        match self.pipeline.metric_names() {
            (names, Completeness::All) if names.is_empty() && !name.starts_with("coverage_") => {
                let help = format!(
                    "give a step `metrics.{name} = \"output | float\"`; line coverage is `coverage_lines`"
                );
                Err((format!("no step gives the metric `{name}`"), help))
            }
            (names, Completeness::All) if !name.starts_with("coverage_") => among("metric", name, &names),
            _ => Ok(()),
        }
    }

    /// Checks `steps.NAME.out`.
    fn out_folder(&self, id: &str, sight: &Sight) -> Result<(), Mistake> {
        let (why, help) = match self.pipeline.any_step(step_name(id)) {
            _ if !sight.names.contains(&"whole") => ("is known only to steps", "read it in a step"),
            None => ("is not kept for a job", "put both steps into the job, where they share their files"),
            Some(step) if Caching::is_on(&step.cache) => {
                ("is empty when the step's result is reused", "set `cache = false` on that step")
            }
            Some(step) if !id.contains('[') && (step.for_each.is_some() || !step.matrix.is_empty()) => {
                ("stands for several folders", "name one instance, as in `steps['NAME[a]'].out`")
            }
            Some(_) => return Ok(()),
        };
        Err((format!("`steps.{id}.out` {why}"), help.to_owned()))
    }

    fn selection(&self, found: &Selection) -> Result<(), Mistake> {
        let path: Vec<&str> = found.list.path.iter().map(String::as_str).collect();
        let fields = match path[..] {
            ["findings"] | ["steps" | "stages", _, "findings"] => Finding::FIELDS,
            ["steps"] => results::STEP_FIELDS,
            ["stages"] => results::STAGE_FIELDS,
            _ => return Ok(()),
        };
        among("field", found.field.split('.').next().unwrap_or_default(), fields)?;
        found.values.iter().try_for_each(|value| match found.field.as_str() {
            "severity" => among("severity", value, Severity::ALL.map(Severity::name)),
            "level" => among("level", value, ["error", "warning", "note"]),
            "status" => among("status", value, Status::NAMES),
            "stage" => among("stage", value, self.pipeline.stages.keys()),
            "step" if !self.is_step(value) => among("step", value, self.pipeline.steps.keys()),
            _ => Ok(()),
        })
    }
}
