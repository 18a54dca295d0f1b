//! Finds every expression and template, and works out which names it will see.

mod names;

use petgraph::graph::NodeIndex;

use super::habits::workflow_expression;
use super::sites::{Site, Sites};
use super::validate::Validator;
use super::{Job, Matrix, Step};
use crate::expr::inspect::{self, Form};
use crate::expr::{Escape, results};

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
    "target_branch",
    "repository",
];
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
    "policy",
    "qualifier",
    "caveats",
    "about",
    "waivers",
];
/// The keys of a step that are evaluated when the run is planned.
const PLANNED: &[&str] = &["required", "files", "widen", "timeout", "lock", "unverified", "inside"];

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

impl Validator<'_> {
    fn job_sites(&mut self, name: &str, job: &Job, early: &Sight) {
        let planned = early.with_matrix(&job.matrix);
        let first = self.dag.job(name).and_then(|all| self.dag.members(all).into_iter().min());
        let mut sites = Sites::default();
        sites.words(&["files"], &job.files);
        sites.words(&["pass_env"], &job.pass_env);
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
        let planned = if step.inside.is_some() { planned.and(&["job"]) } else { planned };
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
                "allow_empty" => &["in_ci"],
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
}
