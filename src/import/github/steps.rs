//! The steps of a job, with those of the local actions that it uses.

use std::collections::HashSet;

use serde_json::json;

use super::expression::{Scope, checks_status};
use super::{model, script};
use crate::import::condition::{ALWAYS, Condition, NEVER};
use crate::import::facts::FACTS;
use crate::import::output::{Job, Step, Variables};
use crate::import::sources::{Sources, Unreadable};
use crate::import::toolchain;
use crate::import::value::Value;
use crate::import::write::slug;
use crate::import::yaml::Node;
use crate::repo::paths;
use crate::text::any_wildcard;
use crate::text::re;

/// What a step takes from the job, action or step around it.
#[derive(Clone)]
pub struct Frame {
    pub scope: Scope,
    shell: Node,
    dir: Node,
    when: Condition,
    /// The keys that are known so far.
    pub step: Step,
    depth: usize,
}

impl Frame {
    pub fn new(scope: Scope, shell: Node, dir: Node) -> Self {
        Self { scope, shell, dir, when: ALWAYS, step: Step::default(), depth: 0 }
    }

    /// Whether gate has all the values that its condition reads.
    pub fn is_decidable(&self) -> bool {
        self.when.unknown().is_none()
    }
}

/// What later steps can read of a step, by its path below `steps.ID`.
pub type Results = Vec<(String, Value)>;

pub struct Steps<'a> {
    pub sources: &'a Sources<'a>,
    pub job: Job,
    /// Whether any step runs a command or an action that may check something.
    pub has_work: bool,
    pub checks_out_head: bool,
    /// The folder of CI's workspace that holds the repository.
    pub checkout: String,
    /// The job and its local actions as written, in lower case, to tell what they mention.
    pub text: String,
    names: HashSet<String>,
}

/// The variables of an `env` table, as templates. They also become readable as `env.NAME`.
pub fn variables(table: &Node, scope: &mut Scope, job: &mut Job) -> Variables {
    let mut values: Vec<_> =
        table.entries().map(|(name, node)| (name.to_owned(), node, scope.value(node))).collect();
    match table.text().map(|_| scope.value(table)) {
        Some(Value::Known(serde_json::Value::Object(computed))) => {
            values.extend(computed.into_iter().map(|(name, value)| (name, table, Value::Known(value))));
        }
        Some(_) => job.gap("env", table.unreadable("only CI has these variables")),
        None => {}
    }
    let mut variables = Variables::new();
    for (name, node, value) in values {
        match value.template() {
            Ok(template) => drop(variables.insert(name.clone(), template)),
            Err(_) if any_wildcard(&FACTS.idle_variables, &name) => {}
            Err(unknown) => job.gap(&name, node.unreadable(unknown.to_string())),
        }
        scope.set(&format!("env.{name}"), value.into_text());
    }
    variables
}

/// The `inputs` of a called workflow or action, by their paths. A later one replaces an earlier one.
pub fn inputs(declared: &Node, given: &Node, scope: &Scope) -> Results {
    let defaults = declared.entries().map(|(name, input)| (name, &input["default"]));
    defaults
        .chain(given.entries())
        .map(|(name, node)| (format!("inputs.{name}"), scope.value(node)))
        .collect()
}

fn searchable(node: &Node) -> String {
    node.json().to_string().to_lowercase().replace("['", ".").replace("']", "")
}

fn ended(outcome: &str) -> Results {
    ["outcome", "conclusion"].map(|key| (key.to_owned(), Value::text(outcome))).into()
}

/// Whether a step runs for any of the events. What holds for only some of them comes with their filters.
fn condition(source: &Node, scope: &Scope, has_failed: bool) -> Condition {
    let each: Vec<Condition> =
        scope.events.iter().map(|event| scope.condition(source, event, has_failed)).collect();
    if each.iter().all(|other| *other == each[0]) || each[0] == ALWAYS && scope.events[0].name != "push" {
        return each[0].clone();
    }
    Condition::any(scope.events.iter().zip(each).map(|(event, own)| event.with_files().and(own)))
}

impl<'a> Steps<'a> {
    pub fn new(sources: &'a Sources<'a>, job: Job, node: &Node) -> Self {
        Self {
            sources,
            job,
            text: searchable(node),
            has_work: false,
            checks_out_head: false,
            checkout: String::new(),
            names: HashSet::new(),
        }
    }

    pub fn list(&mut self, steps: &Node, frame: &mut Frame) -> Result<(), Unreadable> {
        for node in steps.items() {
            let step = model::Step::new(node);
            let results = match self.enter(node, &step, frame) {
                None => [ended("skipped"), vec![("outputs".to_owned(), Value::Known(json!({})))]].concat(),
                Some(mut inner) if step.parallel.exists() => {
                    self.list(step.parallel, &mut inner)?;
                    Results::new()
                }
                Some(inner) => self.step(&step, inner)?,
            };
            if let Some(id) = step.id.text() {
                frame.scope.set(&format!("steps.{id}"), Value::Unknown(format!("steps.{id}")));
                for (path, value) in results {
                    frame.scope.set(&format!("steps.{id}.{path}"), value);
                }
            }
            if step.run.exists() || model::own_path(step.uses.str()).is_some() {
                frame.scope.allow_exports(step.run.str());
            }
        }
        Ok(())
    }

    /// The frame within a step, unless the step cannot change the job's result.
    fn enter(&mut self, node: &Node, step: &model::Step, outer: &Frame) -> Option<Frame> {
        let mut frame = outer.clone();
        // A step's own variables are visible to its condition.
        let mut gaps = Job::default();
        let own = variables(step.env, &mut frame.scope, &mut gaps);
        let mut when = condition(step.condition, &frame.scope, false);
        if when == NEVER {
            return None;
        }
        let after_failure =
            if checks_status(step.condition) { condition(step.condition, &frame.scope, true) } else { NEVER };
        if after_failure != NEVER && frame.depth == 0 {
            frame.step.always = true;
            if after_failure != when {
                let failed = Condition::Test("job.failed".to_owned());
                when = failed.clone().negated().and(when).or(failed.and(after_failure));
            }
        }
        frame.when = frame.when.and(when);
        frame.scope.events.retain(|event| outer.scope.condition(step.condition, event, false) != NEVER);
        if frame.scope.events.is_empty() {
            frame.scope.events.clone_from(&outer.scope.events);
        }
        // A script that names a variable does not work without it.
        if let Some(gap) =
            gaps.steps.iter().find(|gap| gap.name.as_ref().is_some_and(|name| step.run.str().contains(name)))
        {
            frame.step.left_to_ci.clone_from(&gap.left_to_ci);
            gaps.steps.clear();
        }
        gaps.unread_keys(&step.unread);
        if !self.is_idle(step.uses.str()) {
            self.job
                .steps
                .extend(gaps.steps.into_iter().map(|gap| Step { when: frame.when.written(), ..gap }));
        }
        frame.step.env.extend(own);
        frame.step.origin = step.run.or(step.uses).or(node).origin();
        frame.step.name = frame.scope.text(step.name).filter(|name| !name.is_empty());
        frame.step.advisory |= frame.scope.is_true(step.continue_on_error);
        let minutes = frame.scope.text(step.timeout_minutes).and_then(|text| text.parse::<u16>().ok());
        frame.step.timeout = minutes.filter(|minutes| *minutes > 0).map(|minutes| format!("{minutes}m"));
        Some(frame)
    }

    fn step(&mut self, step: &model::Step, mut frame: Frame) -> Result<Results, Unreadable> {
        let count = self.job.steps.len();
        let mut results = ended("success");
        if let Some(source) = step.run.text() {
            self.set_shell(step.shell.or(&frame.shell.clone()), &mut frame);
            self.set_dir(step.working_directory.or(&frame.dir.clone()), &mut frame);
            script::set_run(&mut frame.step, &frame.scope.parts(source));
            if re!(r"\$\{?GITHUB_EVENT_PATH").is_match(source) {
                frame.step.left_to_ci = Some("it reads the event, which only CI has".to_owned());
            }
            self.sources.spend(step.run, frame.step.run.as_ref().map_or(0, String::len) / 64, 0)?;
            if frame.when != ALWAYS || !toolchain::use_command(&mut self.job, &frame.step) {
                self.push(frame);
            }
        } else if let Some(folder) = model::own_path(step.uses.str()) {
            return match self.local_action(folder, step, frame.clone()) {
                Ok(outputs) => Ok(outputs),
                Err(problem) => {
                    self.sources.spend(step.uses, 1, 0)?;
                    frame.step.origin = problem.origin();
                    self.leave(step.uses.str(), problem.reason, frame);
                    Ok(results)
                }
            };
        } else if step.uses.exists() {
            results.extend(self.action(step, frame));
        } else {
            self.leave("step", "it has neither `run` nor `uses`".to_owned(), frame);
        }
        if let Some(id) =
            step.id.text().filter(|id| self.text.contains(&format!("steps.{}.", id.to_lowercase())))
        {
            results.extend(self.name_last(id, count));
        }
        Ok(results)
    }

    /// Names the step that was just added after its `id`, so that later steps can read its results.
    fn name_last(&mut self, id: &str, earlier: usize) -> Results {
        let Some(last) = self.job.steps[earlier..].last_mut().filter(|last| last.will_run()) else {
            return Results::new();
        };
        let mut name = slug(id).replace(['-', '.'], "_");
        while !self.names.insert(name.clone()) || name.starts_with(|first: char| first.is_ascii_digit()) {
            name = format!("step{}_{name}", self.names.len());
        }
        let status = Value::Status(format!("job.steps.{name}.status"));
        let outputs = Value::Table(format!("job.steps.{name}.outputs"));
        let conclusion = if last.advisory { Value::text("success") } else { status.clone() };
        (last.name, last.is_read_later) = (Some(name), true);
        vec![("outcome".into(), status), ("conclusion".into(), conclusion), ("outputs".into(), outputs)]
    }

    pub fn push(&mut self, frame: Frame) {
        let mut step = frame.step;
        if let Some(unknown) = frame.when.unknown() {
            step.left_to_ci.get_or_insert(format!("its condition reads {unknown}, which only CI has"));
        }
        step.when = frame.when.written();
        if step.left_to_ci.is_some() && step.name.is_none() {
            let program = re!(r"[\w./-]+").find(step.run.as_deref().unwrap_or_default());
            step.name = Some(program.map_or("step", |program| program.as_str()).to_owned());
        }
        if step.run.is_some() || step.left_to_ci.is_some() {
            self.has_work = true;
            self.job.steps.push(step);
        } else if step.transfer.is_some() {
            self.job.steps.push(step);
        }
    }

    /// Adds a step that only CI can run.
    pub fn leave(&mut self, name: &str, reason: String, mut frame: Frame) {
        let Step { origin, advisory, .. } = frame.step;
        frame.step = Step {
            name: Some(name.to_owned()),
            origin,
            advisory,
            left_to_ci: Some(reason),
            ..Step::default()
        };
        self.push(frame);
    }

    fn set_shell(&self, shell: &Node, frame: &mut Frame) {
        let name = frame.scope.text(shell).unwrap_or_else(|| shell.str().to_owned());
        match (FACTS.shells.get(&name), shlex::split(&name)) {
            (Some(words), _) => frame.step.shell.clone_from(words),
            (None, Some(words)) if name.is_empty() || name.contains("{0}") && !name.contains("{{") => {
                frame.step.shell = words
            }
            _ => frame.step.left_to_ci = Some(format!("it is written for the shell {name}")),
        }
    }

    /// The value of a key that holds a path, from the runner's workspace.
    pub fn path(&self, node: &Node, frame: &Frame) -> Value {
        let mut scope = frame.scope.clone();
        scope.set("github.workspace", Value::text("."));
        scope
            .set("github.action_path", Value::text(&paths::join(&self.checkout, paths::parent(node.file()))));
        scope.value(node)
    }

    pub fn set_dir(&self, dir: &Node, frame: &mut Frame) {
        let value = self.path(dir, frame);
        let Some(written) = value.known_text() else {
            return match value.template() {
                Ok(template) => frame.step.dir = Some(template),
                Err(unknown) => frame.step.left_to_ci = Some(unknown.to_string()),
            };
        };
        let folder = paths::relative(&self.checkout, &paths::join("", &written));
        if folder.starts_with('/') || folder.split('/').next() == Some("..") {
            frame.step.left_to_ci = Some("it runs outside the repository".to_owned());
        } else if folder != "." {
            frame.step.dir = Value::text(&folder).template().ok();
        }
    }

    fn local_action(
        &mut self,
        folder: &str,
        step: &model::Step,
        mut frame: Frame,
    ) -> Result<Results, Unreadable> {
        let mut folder = paths::join("", folder);
        // `./` starts at the runner's workspace, and `$/` at the repository, wherever that is checked out.
        if step.uses.str().starts_with('.') {
            folder = paths::join("", &paths::relative(&self.checkout, &folder));
        }
        let [usual, other] = ["action.yml", "action.yaml"].map(|name| paths::join(&folder, name));
        let action = self.sources.used(
            if self.sources.has(&other) { &other } else { &usual },
            step.uses,
            frame.depth,
        )?;
        if action["runs"]["using"].str() != "composite" {
            return Err(step.uses.unreadable("it is a program that only CI can start"));
        }
        let inputs = inputs(&action["inputs"], step.with, &frame.scope);
        frame.scope.forget("inputs");
        frame.scope.forget("steps");
        for (path, value) in inputs {
            frame.scope.set(&path, value.into_text());
        }
        let path = Value::concat(&[Value::word("root"), Value::text(&format!("/{folder}"))]);
        frame.scope.set("github.action_path", path.clone());
        let text = searchable(&action);
        self.text += &text;
        if text.contains("github_action_path") {
            frame.step.env.extend(path.template().map(|path| ("GITHUB_ACTION_PATH".to_owned(), path)));
        }
        let mut frame =
            Frame { shell: Node::default(), dir: Node::default(), depth: frame.depth + 1, ..frame };
        self.list(&action["runs"]["steps"], &mut frame)?;
        let mut results = if frame.step.advisory { Results::new() } else { ended("success") };
        for (name, output) in action["outputs"].entries() {
            // A flag could outlive the job, whose steps it may read.
            let value = Value::concat(&[frame.scope.value(&output["value"])]);
            results.push((format!("outputs.{name}"), value));
        }
        Ok(results)
    }
}
