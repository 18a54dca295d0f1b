//! GitHub workflows: the jobs that run for a pull request or a push to a branch.

mod expression;
mod matrix;
mod steps;

use std::collections::HashSet;

use serde_json::{Value, json};

use super::node::{Frame, Node};
use super::patterns;
use super::reader::{Reader, SCRATCH, or_named};
use super::words::NEEDS_SERVICE;
use super::yaml::Yaml;
use crate::repo::paths;
use crate::shell::Word;
use expression::Contexts;
use steps::{Context, Planned};

const FOLDER: &str = ".github/workflows";

/// The events of a workflow that a change meets, each with a ref that it may have.
fn events(on: &Yaml) -> Vec<(&'static str, &'static str)> {
    let has = |event: &str| {
        on.texts().iter().any(|named| named == event) || on.entries().any(|(named, _)| named == event)
    };
    let (push, any) = (&on["push"], |keys: [&str; 2]| keys.iter().any(|key| on["push"][*key].is_there()));
    let is_for_tags =
        push.is_table() && any(["tags", "tags-ignore"]) && !any(["branches", "branches-ignore"]);
    let mut events = Vec::new();
    if has("pull_request") && !on["pull_request"]["types"].texts().iter().eq(["closed"].iter()) {
        events.push(("pull_request", "refs/pull/1/merge"));
    }
    if has("push") && !is_for_tags {
        events.push(("push", "refs/heads/main"));
    }
    if has("merge_group") && events.is_empty() {
        events.push(("merge_group", "refs/heads/gh-readonly-queue/main"));
    }
    events
}

fn names_events(on: &Yaml) -> bool {
    let names: Vec<String> =
        on.texts().into_iter().chain(on.entries().map(|(name, _)| name.clone())).collect();
    !names.is_empty() && names.iter().all(|name| name.chars().all(|c| c.is_ascii_lowercase() || c == '_'))
}

impl Reader<'_> {
    /// One list of commands for each job.
    pub fn workflows(&self, frame: &Frame) -> Vec<Vec<Node>> {
        let files = self.files("");
        let is_workflow =
            |name: &&str| !name.contains('/') && (name.ends_with(".yml") || name.ends_with(".yaml"));
        let (mut jobs, mut seen) = (Vec::new(), HashSet::new());
        for file in files.at(FOLDER).listed().filter(is_workflow).map(|name| paths::join(FOLDER, name)) {
            let workflow: Yaml = match files.yaml(&file) {
                Ok(workflow) => workflow.unwrap_or_default(),
                Err(fault) => {
                    jobs.push(or_named(Err(fault), frame));
                    continue;
                }
            };
            if !workflow["jobs"].is_table() && workflow.is_there() {
                jobs.push(frame.at(&file, workflow.line).unread(&file, "it has no table of `jobs`"));
            }
            if workflow["jobs"].is_table() && !names_events(&workflow["on"]) {
                let line = workflow["on"].or(&workflow).line;
                jobs.push(
                    frame.at(&file, line).unread(&file, "its `on` is missing, or holds what is no event"),
                );
            }
            let mut planned = Vec::new();
            for (event, reference) in events(&workflow["on"]) {
                let github = json!({ "event_name": event, "ref": reference, "workspace": self.repo.root });
                let runner = json!({ "os": "Linux", "temp": format!("${SCRATCH}") });
                let contexts = Contexts { spare_secrets: &self.lists.spare_secrets, ..Contexts::default() };
                let contexts =
                    contexts.with("github", github).with("runner", runner).with("inputs", json!({}));
                self.workflow(
                    &workflow,
                    &Context { file: &file, contexts, frame: frame.clone(), depth: 0 },
                    &mut planned,
                );
            }
            // Most entries of a matrix differ in nothing that gate follows.
            planned.retain(|job| seen.insert(job.iter().map(Planned::key).collect::<Vec<_>>()));
            jobs.extend(planned.iter().map(|job| self.follow(job)));
        }
        jobs
    }

    fn workflow(&self, workflow: &Yaml, context: &Context, planned: &mut Vec<Vec<Planned>>) {
        let mut context = context.with_env(&workflow["env"]);
        // A secret that every job is handed is not one that each needs.
        context.frame.env.retain(|_, value| !value.text.contains(super::words::SECRET));
        context.frame.variables.insert("GITHUB_WORKSPACE".into(), self.repo.root.to_string_lossy().into());
        context.frame.variables.insert("CI".into(), "true".into());
        for (id, job) in workflow["jobs"].entries() {
            let meaning = patterns::meaning(id, self.lists);
            let deploys = job["environment"].is_there() || meaning.is_forbidden && meaning.stage.is_none();
            if deploys || job["if"].text().is_some_and(|condition| !context.contexts.may_hold(&condition)) {
                continue;
            }
            let frame = context.frame.at(context.file, job.line);
            let what = format!("the job {id}");
            let entries = match matrix::entries(&job["strategy"]["matrix"].json(), &context.contexts) {
                Ok(Some(entries)) => {
                    entries.into_iter().map(|entry| context.contexts.with("matrix", entry.into())).collect()
                }
                Ok(None) => vec![context.contexts.clone()],
                Err(fault) => {
                    planned.push(vec![Planned::Nodes(frame.unread(&what, &fault.to_string()))]);
                    continue;
                }
            };
            let systems = |contexts: &Contexts| {
                contexts.fill(&job["runs-on"].json().to_string(), |_| true).to_lowercase()
            };
            let (here, others): (Vec<_>, Vec<_>) = entries.into_iter().partition(|contexts| {
                !["windows", "macos"].iter().any(|other| systems(contexts).contains(other))
            });
            let mut obstacle = job["services"].is_there().then_some(NEEDS_SERVICE);
            let mut entries = here;
            if entries.is_empty() {
                obstacle = Some("it runs only on another system");
                entries.extend(others.into_iter().take(1));
            }
            for contexts in entries {
                let inner =
                    Context { contexts, frame: frame.clone(), ..context }.with_env(&job["env"]).allowing(job);
                match job["uses"].text() {
                    Some(uses) => self.reused(&uses, job, &inner, planned),
                    None => {
                        let mut steps = Vec::new();
                        let defaults = [&job["defaults"]["run"], &workflow["defaults"]["run"]];
                        self.steps(&job["steps"], &defaults, &inner, &mut steps);
                        if !job["steps"].is_list() {
                            steps.push(Planned::Nodes(frame.unread(&what, "it has no list of `steps`")));
                        }
                        steps.extend(obstacle.map(|reason| Planned::Obstacle(reason.to_owned())));
                        planned.push(steps);
                    }
                }
            }
        }
    }

    fn reused(&self, uses: &str, job: &Yaml, context: &Context, planned: &mut Vec<Vec<Planned>>) {
        let frame = context.frame.at(context.file, job["uses"].line);
        let Some(file) = uses.strip_prefix("./") else {
            let name = uses.split('@').next().unwrap_or(uses);
            if !patterns::meaning(paths::name(name), self.lists).is_no_check {
                planned
                    .push(vec![Planned::Nodes(frame.unread(name, "it is a workflow of another repository"))]);
            }
            return;
        };
        match self.included(file, context) {
            Ok(workflow) => {
                let inputs = context.inputs(&workflow["on"]["workflow_call"]["inputs"], &job["with"]);
                let contexts = context.contexts.with("inputs", inputs).with("env", Value::Null);
                self.workflow(
                    &workflow,
                    &Context { file, contexts, frame, depth: context.depth + 1 },
                    planned,
                );
            }
            Err(nodes) => planned.push(vec![Planned::Nodes(nodes)]),
        }
    }
}

impl<'a> Context<'a> {
    fn with_env(&self, table: &Yaml) -> Self {
        let mut inner = self.clone();
        let mut known =
            self.contexts.known.get("env").and_then(Value::as_object).cloned().unwrap_or_default();
        for (name, value) in table.entries() {
            let value = self.contexts.fill(&value.text().unwrap_or_default(), |_| true);
            known.insert(name.clone(), value.as_str().into());
            if !value.contains(super::words::UNKNOWN) {
                inner.frame.export(name, Word::literal(&value));
            }
        }
        inner.contexts = inner.contexts.with("env", known.into());
        inner
    }

    /// For a job or a step that may fail.
    fn allowing(mut self, table: &Yaml) -> Self {
        let allowed = table["continue-on-error"].text().and_then(|source| self.contexts.typed(&source).ok());
        self.frame.may_fail |= allowed.is_some_and(|allowed| expression::text_of(&allowed) == "true");
        self
    }

    fn inputs(&self, declared: &Yaml, given: &Yaml) -> Value {
        let defaults = declared.entries().map(|(name, input)| (name, &input["default"]));
        let value = |value: &Yaml| match value.json() {
            Value::String(source) => {
                self.contexts.typed(&source).unwrap_or_else(|_| self.contexts.fill(&source, |_| true).into())
            }
            other => other,
        };
        defaults.chain(given.entries()).map(|(name, given)| (name.clone(), value(given))).collect()
    }
}
