//! GitHub Actions: the jobs that run for a pull request or a push to a branch.

mod actions;
mod expression;
mod job;
mod matrix;
mod model;
mod script;
mod steps;
mod triggers;

use std::collections::HashMap;

use serde_json::json;

use super::condition::{Condition, NEVER};
use super::output::Job;
use super::sources::{Sources, Unreadable};
use super::value::Value;
use super::variants::{self, Variant};
use super::yaml::Node;
use crate::repo::paths;
use expression::{Scope, checks_status};
use triggers::Event;

const FOLDER: &str = ".github/workflows";

pub fn jobs(sources: &Sources) -> Vec<Job> {
    let mut jobs = Vec::new();
    for file in paths::below(sources.files(), FOLDER) {
        if paths::parent(file) == FOLDER && (file.ends_with(".yml") || file.ends_with(".yaml")) {
            jobs.extend(jobs_of(sources, file).unwrap_or_else(|problem| vec![Job::unread(problem)]));
        }
    }
    jobs
}

fn jobs_of(sources: &Sources, file: &str) -> Result<Vec<Job>, Unreadable> {
    let node = sources.data(file)?;
    if !node.exists() {
        return Ok(Vec::new());
    }
    let events = triggers::events(node.get("on").unwrap_or(&Node::from_json(&json!(null), file, 1)))?;
    if events.is_empty() {
        return Ok(Vec::new());
    }
    let caller = Caller { file, id: Vec::new(), needs: Vec::new(), values: Vec::new() };
    let (variants, _) = Translator::run(sources, &node, caller, Scope::new(events, sources.settings))?;
    Ok(variants::collapse(variants))
}

/// What the jobs of a reusable workflow take from the job that calls it.
#[derive(Clone)]
struct Caller<'a> {
    file: &'a str,
    id: Vec<String>,
    needs: Vec<Vec<String>>,
    values: Vec<(String, String)>,
}

type Outputs = Vec<(String, Value)>;

/// What a job leaves for those that need it.
#[derive(Default)]
struct Finished {
    events: Vec<Event>,
    outputs: Outputs,
}

/// Translates the jobs of one workflow file.
struct Translator<'a> {
    sources: &'a Sources<'a>,
    workflow: model::Workflow<'a>,
    caller: Caller<'a>,
    scope: Scope,
    finished: HashMap<&'a str, Finished>,
    variants: Vec<Variant>,
}

impl<'a> Translator<'a> {
    fn run(
        sources: &'a Sources<'a>,
        node: &'a Node,
        caller: Caller<'a>,
        scope: Scope,
    ) -> Result<(Vec<Variant>, Outputs), Unreadable> {
        let workflow = model::Workflow::new(node);
        let jobs = workflow.jobs;
        if !jobs.is_table() {
            return Err(jobs.or(node).unreadable("it has no table of `jobs`"));
        }
        let mut this =
            Self { sources, workflow, caller, scope, finished: HashMap::new(), variants: Vec::new() };
        let mut waiting: Vec<(&str, &Node)> = jobs.entries().collect();
        while !waiting.is_empty() {
            let is_ready = |job: &Node| job["needs"].texts().iter().all(|id| this.finished.contains_key(id));
            let Some(next) = waiting.iter().position(|(_, job)| is_ready(job)) else {
                return Err(
                    waiting[0].1["needs"].unreadable("its `needs` names a missing job, or forms a cycle")
                );
            };
            let (id, job) = waiting.remove(next);
            let finished = this.job(id, job);
            this.finished.insert(id, finished);
        }
        for (id, finished) in &this.finished {
            for (name, value) in &finished.outputs {
                this.scope.set(&format!("jobs.{id}.outputs.{name}"), value.clone());
            }
        }
        let declared = this.workflow.on["workflow_call"]["outputs"].entries();
        let outputs = declared.map(|(name, output)| (name.to_owned(), this.scope.value(&output["value"])));
        let outputs = outputs.collect();
        Ok((this.variants, outputs))
    }

    fn job(&mut self, id: &str, node: &'a Node) -> Finished {
        let job = model::Job::new(node);
        let mut scope = self.scope_after(&job.needs.texts());
        scope.events = self.events_of(&job, &scope);
        let mut finished = Finished { events: scope.events.clone(), outputs: Vec::new() };
        if scope.events.is_empty() {
            return finished;
        }
        let mut place = self.caller.clone();
        place.id.push(id.to_owned());
        if !checks_status(job.condition) {
            place
                .needs
                .extend(job.needs.texts().iter().map(|id| [&self.caller.id[..], &[id.to_string()]].concat()));
        }
        match self.entries(node, &job, &place, &scope) {
            Ok(outputs) => finished.outputs = outputs,
            Err(problem) => {
                let mut unread = job::heading(node, &place, &scope);
                (unread.origin, unread.left_to_ci) = (problem.origin(), Some(problem.reason));
                unread.runner = "unread";
                self.variants.push(Variant { job: unread, values: Vec::new(), machine: Vec::new() });
            }
        }
        finished
    }

    fn scope_after(&self, needs: &[&str]) -> Scope {
        let (mut scope, mut results) = (self.scope.clone(), serde_json::Map::new());
        for id in needs {
            let finished = &self.finished[id];
            let has_run = !finished.events.is_empty();
            results.insert(id.to_string(), json!({ "result": if has_run { "success" } else { "skipped" } }));
            if has_run {
                scope.set(&format!("needs.{id}.outputs"), Value::Unknown(format!("needs.{id}.outputs")));
            }
            for (name, value) in &finished.outputs {
                scope.set(&format!("needs.{id}.outputs.{name}"), value.clone());
            }
        }
        scope.set("needs", Value::Known(results.into()));
        scope
    }

    /// The events for which a job runs. It is skipped with the jobs that it needs.
    fn events_of(&self, job: &model::Job, scope: &Scope) -> Vec<Event> {
        let mut events = Vec::new();
        for mut event in scope.events.iter().cloned() {
            let mut conditions = vec![event.condition.clone(), scope.condition(job.condition, &event, false)];
            for id in job.needs.texts().into_iter().filter(|_| !checks_status(job.condition)) {
                let earlier = self.finished[id].events.iter().find(|earlier| earlier.name == event.name);
                conditions.push(earlier.map_or(NEVER, |earlier| earlier.condition.clone()));
                event.is_after_merge |= earlier.is_some_and(|earlier| earlier.is_after_merge);
            }
            let on_a_topic = Event { branch: Value::text("topic"), ..event.clone() };
            event.is_after_merge |=
                event.name == "push" && scope.condition(job.condition, &on_a_topic, false) == NEVER;
            event.condition = Condition::all(conditions);
            if event.condition != NEVER {
                events.push(event);
            }
        }
        events
    }

    fn entries(
        &mut self,
        node: &Node,
        job: &model::Job,
        place: &Caller,
        scope: &Scope,
    ) -> Result<Outputs, Unreadable> {
        let (mut variants, mut outputs) = (Vec::new(), Vec::new());
        for (scope, values) in matrix::expand(&job.strategy["matrix"], scope)? {
            self.sources.spend(node, node.size(), 0)?;
            let place = Caller { values: [place.values.clone(), values].concat(), ..place.clone() };
            let (more, last) = match job.uses.text() {
                Some(uses) => self.reusable(uses, job, place, &scope)?,
                None => job::translate(self.sources, &self.workflow, node, place, scope)?,
            };
            variants.extend(more);
            outputs = last;
        }
        self.variants.extend(variants);
        Ok(outputs)
    }

    fn reusable(
        &self,
        uses: &str,
        job: &model::Job,
        place: Caller,
        scope: &Scope,
    ) -> Result<(Vec<Variant>, Outputs), Unreadable> {
        let Some(file) = model::own_path(uses) else {
            let name = uses.split('@').next().unwrap_or(uses);
            if crate::text::any_wildcard(&self.sources.settings.idle_actions, &name.to_lowercase()) {
                return Ok((Vec::new(), Vec::new()));
            }
            return Err(job.uses.unreadable(format!("it calls {name}, a workflow of another repository")));
        };
        let called = self.sources.used(file, job.uses, place.id.len())?;
        let mut inner = Scope::new(scope.events.clone(), self.sources.settings);
        for (path, value) in steps::inputs(&called["on"]["workflow_call"]["inputs"], job.with, scope) {
            inner.set(&path, value);
        }
        let (mut variants, outputs) = Translator::run(self.sources, &called, place, inner)?;
        for variant in &mut variants {
            variant.job.unread_keys(&job.unread);
        }
        Ok((variants, outputs))
    }
}
