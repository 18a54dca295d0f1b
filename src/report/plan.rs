//! Shows a plan: what would run, and why the rest would not.

mod policy;

use petgraph::Direction::Incoming;
use petgraph::graph::NodeIndex;
use petgraph::visit::EdgeRef;
use serde::Serialize;

use policy::Policy;

use super::style::{BOLD, DIM, GREEN, YELLOW, paint};
use crate::pipeline::dag::{Edge, Node};
use crate::pipeline::{Caching, Condition, Loaded, ServiceUse};
use crate::plan::{Enforcement, Gate, Plan, Unit};
use crate::record::{ScopeKind, SkipKind, Status};
use crate::text;

#[derive(Clone, Copy, Debug, Default, clap::ValueEnum)]
pub enum Format {
    #[default]
    Text,
    Json,
    Mermaid,
    Dot,
}

#[derive(Serialize)]
struct Entry<'a> {
    id: &'a str,
    stage: Option<&'a str>,
    /// `run`, `cached`, `maybe`, `skip` or `unverified`.
    action: &'static str,
    reason: Option<String>,
    skip_kind: Option<SkipKind>,
    command: Option<String>,
    /// Where the repository declares it, or the file that turns it on.
    origin: Option<&'a str>,
    #[serde(flatten)]
    terms: Terms,
    whole: bool,
    /// Where a recording says which test files would run.
    #[serde(skip_serializing_if = "Option::is_none")]
    tests: Option<Tests>,
    needs: &'a [String],
    after: &'a [String],
    #[serde(skip)]
    quiet: bool,
    #[serde(skip)]
    job: Option<&'a str>,
    #[serde(skip)]
    services: &'a [ServiceUse],
}

impl Entry<'_> {
    /// Its job with that job's servers, or else its stage.
    fn heading(&self) -> Option<String> {
        let Some(job) = self.job else { return self.stage.map(str::to_owned) };
        let images: Vec<&str> = self.services.iter().map(|service| service.image.as_str()).collect();
        let servers =
            if images.is_empty() { String::new() } else { format!(", with {}", images.join(" and ")) };
        Some(text::inert(&format!("job {job}{servers}")))
    }
}

#[derive(Serialize)]
struct Tests {
    /// Why all of them would run.
    all: Option<String>,
    /// The test files that would run, each with the reason. So would any new one.
    run: std::collections::BTreeMap<String, String>,
    /// How many tests would be reused.
    reused: u64,
}

impl Tests {
    fn of(choice: crate::selection::Choice) -> Self {
        Self {
            all: choice.all_tests,
            run: choice.due,
            reused: choice.reused.values().map(|file| file.passes).sum(),
        }
    }

    fn lines(&self, verbose: bool) -> Vec<String> {
        const LISTED: usize = 10;
        if let Some(why) = &self.all {
            return vec![format!("all tests run: {why}")];
        }
        let listed = if verbose { self.run.len() } else { LISTED };
        let mut lines: Vec<String> =
            self.run.iter().take(listed).map(|(file, why)| format!("{file} runs: {why}")).collect();
        lines.extend(
            (self.run.len() > listed)
                .then(|| format!("… and {} more; -v lists them", self.run.len() - listed)),
        );
        lines.push(format!("{} reused", text::count(self.reused as usize, "test")));
        lines
    }
}

/// How much of what a step finds would block, and where it would run.
#[derive(Serialize)]
struct Terms {
    /// Why its findings would not block.
    advisory: Option<&'static str>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    only_new: bool,
    sandbox: bool,
}

impl Terms {
    fn of(unit: &Unit) -> Self {
        Self {
            advisory: if let Enforcement::Advisory(why) = unit.enforcement { Some(why) } else { None },
            only_new: unit.blocks_only_new(),
            sandbox: unit.is_sandboxed(),
        }
    }

    fn word(&self) -> &'static str {
        match (self.advisory, self.only_new) {
            (Some(_), _) => "advisory",
            (None, true) => "new only",
            (None, false) => "blocks",
        }
    }
}

/// `again` says why a step with `cache` would run, or `None` if it would not.
fn entry<'a>(plan: &'a Plan, unit: &'a Unit, again: impl FnOnce() -> Option<String>) -> Entry<'a> {
    let stopped = unit.stopped_by(&unit.gate).map(|outcome| outcome.step);
    let condition = unit.step.when.as_ref().and_then(Condition::source).filter(|_| unit.gate == Gate::Later);
    let context = unit.context_with_files().with([("out", "OUT".into())]);
    let command = unit.commands.run.as_ref().filter(|_| stopped.is_none() && unit.part_of.is_none());
    let command = command.map(|command| command.shown(&context));
    let command = command.or_else(|| {
        unit.step.uses.as_ref().filter(|_| stopped.is_none()).map(|check| format!("uses {check}"))
    });
    let command = command.or_else(|| {
        unit.step
            .ask
            .as_ref()
            .filter(|_| stopped.is_none())
            .map(|ask| format!("ask {}", ask.model.as_deref().unwrap_or("default")))
    });
    let (action, reason) = match &stopped {
        Some(step) => {
            (if step.status == Status::Skipped { "skip" } else { "unverified" }, step.reason.clone())
        }
        None if condition.is_none()
            && unit.commands.run.is_some()
            && unit.part_of.is_none()
            && Caching::is_on(&unit.step.cache) =>
        {
            again().map_or(("cached", None), |why| ("run", Some(why)))
        }
        None if condition.is_some() => {
            let why = if unit.reads.results() {
                "it depends on what earlier steps find"
            } else {
                "decided when its turn comes"
            };
            ("maybe", Some(why.to_owned()))
        }
        None => ("run", None),
    };
    let (skip_kind, quiet) = stopped.map_or((None, false), |step| (step.skip_kind, step.quiet));
    let (id, stage, whole) = (&unit.id, unit.stage.as_deref(), unit.selection.whole);
    Entry {
        id,
        stage,
        action,
        reason,
        skip_kind,
        command,
        origin: unit.origin.as_deref(),
        terms: Terms::of(unit),
        whole,
        tests: None,
        needs: &unit.step.needs,
        after: &unit.step.after,
        quiet,
        job: unit.in_job.as_ref().map(|step| step.job_id.as_str()),
        services: unit.placement.map_or(&[], |placement| &plan.groups[placement.group].services),
    }
}

pub fn render(loaded: &Loaded, plan: &Plan, format: Format, verbose: bool) -> String {
    let reuse = crate::step::Reuse::open(plan);
    let again =
        |index| reuse.as_ref().map_or(Some("the cache is off".into()), |reuse| reuse.why_again(plan, index));
    let entries = || {
        plan.units.iter().enumerate().filter(|(_, unit)| unit.is_listed(verbose)).map(|(index, unit)| {
            let entry = entry(plan, unit, || again(index));
            let due = reuse
                .as_ref()
                .filter(|_| entry.action == "run")
                .and_then(|reuse| reuse.tests_due(plan, index));
            Entry { tests: due.map(Tests::of), ..entry }
        })
    };
    match format {
        Format::Text => {
            listing(plan, entries().collect(), verbose) + &Policy::of(loaded, plan).listing(verbose)
        }
        Format::Json => {
            let projects: Vec<_> = plan.projects.iter().map(|project| project.info(&plan.pipeline)).collect();
            let stages: Vec<_> = plan
                .pipeline
                .live_stages()
                .map(
                    |(id, stage)| serde_json::json!({ "id": id, "needs": stage.needs, "after": stage.after }),
                )
                .collect();
            let steps: Vec<_> = entries().collect();
            format!(
                "{:#}\n",
                serde_json::json!({ "pipeline": plan.name, "scope": plan.scope, "inputs": plan.inputs, "projects": projects, "stages": stages, "steps": steps, "not_checked": plan.not_checked, "policy": Policy::of(loaded, plan) })
            )
        }
        Format::Mermaid | Format::Dot => picture(plan, matches!(format, Format::Dot)),
    }
}

fn on_one_line(command: &str) -> String {
    let joined = command.replace("\\\n", " ");
    let lines = joined.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" "));
    lines.filter(|line| !line.is_empty()).collect::<Vec<_>>().join(" ⏎ ")
}

fn listing(plan: &Plan, mut entries: Vec<Entry>, verbose: bool) -> String {
    let scope = match (&plan.scope.widened, plan.scope.kind) {
        (Some(why), _) => format!("all files, because {why}"),
        (None, ScopeKind::Full) => "all files".to_owned(),
        _ => format!(
            "{} changed from {}",
            text::count(plan.scope.files.len(), "file"),
            plan.scope.base.as_deref().unwrap_or("nothing")
        ),
    };
    let mut lines = vec![format!("{}: {}", paint(BOLD, &plan.name), text::inert(&scope))];
    let projects: Vec<String> = plan
        .projects
        .iter()
        .map(|project| format!("{} in {}", project.kind, crate::repo::paths::shown(&project.dir)))
        .collect();
    if !projects.is_empty() {
        let listed = if verbose { projects.join(", ") } else { text::some_of(&projects) };
        lines.push(text::inert(&format!("projects: {listed}")));
    }
    let all = entries.len();
    if !verbose && entries.iter().any(|entry| !entry.quiet) {
        entries.retain(|entry| !entry.quiet);
    }
    // A job's steps stay in their order, after the stages.
    entries.sort_by_key(|entry| {
        let stage = entry.stage.and_then(|stage| plan.pipeline.stages.get_index_of(stage));
        (entry.job.is_some(), stage.filter(|_| entry.job.is_none()).unwrap_or(usize::MAX))
    });
    let width = entries.iter().map(|entry| entry.id.chars().count()).max().unwrap_or(0).min(40);
    for group in
        entries.chunk_by(|one, next| one.job == next.job && (one.job.is_some() || one.stage == next.stage))
    {
        lines.push(String::new());
        lines.extend(group[0].heading().map(|heading| paint(BOLD, heading)));
        for entry in group {
            let colour = match entry.action {
                "run" => GREEN,
                "skip" | "cached" => DIM,
                _ => YELLOW,
            };
            let command = entry
                .command
                .as_ref()
                .map(|command| text::clip(&on_one_line(command), if verbose { 4096 } else { 200 }));
            let (detail, reason) = match command {
                Some(command) => (command, entry.reason.clone()),
                None => (entry.reason.clone().unwrap_or_default(), None),
            };
            let blocks =
                if entry.action == "skip" { String::new() } else { format!("{:8}  ", entry.terms.word()) };
            lines.push(format!(
                "  {} {:width$}  {blocks}{}",
                paint(colour, format!("{:6}", entry.action)),
                text::inert(entry.id),
                paint(DIM, detail)
            ));
            let about = [
                reason,
                entry.origin.map(|origin| format!("from {origin}")),
                entry.terms.sandbox.then(|| "in the sandbox".to_owned()),
                entry.terms.advisory.map(|why| format!("it only advises: {why}")),
            ];
            let about: Vec<String> = about.into_iter().flatten().collect();
            let about = (!about.is_empty() && entry.action != "skip").then(|| about.join("; "));
            for line in about.into_iter().chain(entry.tests.iter().flat_map(|tests| tests.lines(verbose))) {
                lines.push(format!("           {}", paint(DIM, line)));
            }
        }
    }
    lines.extend((!plan.not_checked.is_empty()).then(String::new));
    lines.extend(super::text::not_checked(&plan.not_checked, verbose));
    if all > entries.len() {
        lines.push(format!(
            "\n{}",
            paint(
                DIM,
                format!(
                    "{} for tools that this repository does not use; `gate plan -v` lists them",
                    text::count(all - entries.len(), "more step")
                )
            )
        ));
    }
    lines.join("\n") + "\n"
}

/// Stages are boxes. A dashed arrow is order only, and a dashed step would not run.
fn picture(plan: &Plan, dot: bool) -> String {
    let graph = &plan.dag.graph;
    let label = |name: &str| match dot {
        true => format!("\"{}\"", text::inert(name).replace('\\', "\\\\").replace('"', "\\\"")),
        false => format!(
            "\"{}\"",
            name.chars()
                .map(|c| if c.is_alphanumeric() || " -_./:[]".contains(c) {
                    c.to_string()
                } else {
                    format!("#{};", u32::from(c))
                })
                .collect::<String>()
        ),
    };
    let shown = |unit: &Unit| unit.stopped_by(&unit.gate).is_none_or(|outcome| !outcome.step.quiet);
    let step = |(index, unit): (usize, &Unit)| match (dot, unit.gate.may_run()) {
        (true, runs) => {
            format!("  n{index} [label={}{}];", label(&unit.id), if runs { "" } else { ", style=dashed" })
        }
        (false, runs) => format!("  n{index}[{}]{}", label(&unit.id), if runs { "" } else { ":::skipped" }),
    };
    let steps_of = |stage: Option<&str>| {
        plan.units
            .iter()
            .enumerate()
            .filter(|(_, unit)| unit.stage.as_deref() == stage && shown(unit))
            .map(step)
            .collect::<Vec<_>>()
    };
    let mut lines = vec![
        if dot {
            "digraph gate {\n  rankdir=LR; compound=true; node [shape=box];"
        } else {
            "flowchart LR\n  classDef skipped stroke-dasharray: 4"
        }
        .to_owned(),
    ];
    lines.extend(steps_of(None));
    for (index, (id, _)) in plan.pipeline.stages.iter().enumerate().filter(|(_, (_, stage))| !stage.dropped) {
        lines.push(if dot {
            format!(
                "  subgraph cluster_s{index} {{\n  label={}; s{index} [shape=point, style=invis];",
                label(id)
            )
        } else {
            format!("  subgraph s{index}[{}]", label(id))
        });
        lines.extend(steps_of(Some(id)));
        lines.push(if dot { "  }" } else { "  end" }.to_owned());
    }
    let name = |node: NodeIndex| match graph[node] {
        Node::Step(index) => shown(&plan.units[index]).then(|| format!("n{index}")),
        Node::Start(index) | Node::End(index) => {
            (!plan.pipeline.stages[index].dropped).then(|| format!("s{index}"))
        }
        Node::Join => None,
    };
    let mut arrows = indexmap::IndexSet::new();
    for (to, target) in graph
        .node_indices()
        .filter(|node| !matches!(graph[*node], Node::End(_)))
        .filter_map(|node| Some((node, name(node)?)))
    {
        // An arrow goes through what is not drawn.
        let mut open: Vec<_> = graph
            .edges_directed(to, Incoming)
            .filter(|edge| !matches!(graph[edge.source()], Node::Start(_)))
            .map(|edge| (edge.source(), *edge.weight()))
            .collect();
        let mut seen = std::collections::HashSet::new();
        while let Some((from, kind)) = open.pop() {
            match name(from) {
                Some(source) => _ = arrows.insert((source, target.clone(), kind == Edge::Needs)),
                None if seen.insert(from) => {
                    open.extend(graph.edges_directed(from, Incoming).map(|edge| (edge.source(), kind)))
                }
                None => {}
            }
        }
    }
    lines.extend(arrows.into_iter().map(|(from, to, needs)| {
        let clip = |key: &str, end: &str| {
            if end.starts_with('s') { format!(", {key}=cluster_{end}") } else { String::new() }
        };
        match dot {
            true => format!(
                "  {from} -> {to} [style={}{}{}];",
                if needs { "solid" } else { "dashed" },
                clip("ltail", &from),
                clip("lhead", &to)
            ),
            false => format!("  {from} {} {to}", if needs { "-->" } else { "-.->" }),
        }
    }));
    lines.join("\n") + if dot { "\n}\n" } else { "\n" }
}
