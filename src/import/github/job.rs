//! One entry of a job that has steps: when and where it runs, and its services.

use super::expression::Scope;
use super::steps::{self, Frame, Steps};
use super::{Caller, Outputs, model};
use crate::import::condition::Condition;
use crate::import::output::{Job, Service, verbatim};
use crate::import::sources::{Sources, Unreadable};
use crate::import::toolchain;
use crate::import::value::{Value, text_of};
use crate::import::variants::{Variant, is_suite};
use crate::import::yaml::Node;
use crate::repo::paths;
use crate::text::re;

/// The keys that say which job it is and when it runs.
pub fn heading(node: &Node, place: &Caller, scope: &Scope) -> Job {
    let events = &scope.events;
    let (files, when) = match events.iter().all(|event| event.files == events[0].files) {
        true => (events[0].files.clone(), Condition::any(events.iter().map(|event| event.condition.clone()))),
        false => (Vec::new(), Condition::any(events.iter().map(|event| event.with_files()))),
    };
    let description = node["name"].text().filter(|name| !name.contains("${{")).map(str::to_owned);
    Job {
        file: place.file.to_owned(),
        id: place.id.clone(),
        needs: place.needs.clone(),
        runner: "github",
        origin: node.origin(),
        when: when.written(),
        files,
        only_if_checks: events.iter().all(|event| event.is_after_merge),
        suite: is_suite(&[paths::name(place.file), &place.id.join(" ")]),
        advisory: scope.is_true(&node["continue-on-error"]),
        description,
        ..Job::default()
    }
}

pub fn translate(
    sources: &Sources,
    workflow: &model::Workflow,
    node: &Node,
    place: Caller,
    mut scope: Scope,
) -> Result<(Vec<Variant>, Outputs), Unreadable> {
    let model = model::Job::new(node);
    if !model.steps.is_list() {
        return Err(node.unreadable("it has no list of `steps`"));
    }
    let mut job = heading(node, &place, &scope);
    let mut machine = runner_labels(model.runs_on, &scope);
    job.unread_keys(&workflow.unread);
    job.unread_keys(&model.unread);
    if model.environment.exists() {
        job.gap("environment", model.environment.unreadable("only CI has the settings of its environment"));
    }
    let container = model::Container::new(model.container);
    let image = container.image.or(model.container);
    let image_name = scope.text(image).unwrap_or_else(|| image.str().to_owned());
    if !image_name.is_empty() {
        toolchain::use_image(&mut job, &image_name, image);
        machine.push(image_name.clone());
    }
    for table in [container.env, workflow.env, model.env] {
        let variables = steps::variables(table, &mut scope, &mut job);
        job.env.extend(variables);
    }
    for (name, service) in model.services.entries() {
        add_service(name, service, !image_name.is_empty(), &mut scope, &mut job);
    }

    let default = |key: &str| model.defaults["run"][key].or(&workflow.defaults["run"][key]).clone();
    let mut frame = Frame::new(scope, default("shell"), default("working-directory"));
    let mut steps = Steps::new(sources, job, node);
    steps.list(model.steps, &mut frame)?;
    let Steps { mut job, has_work, checks_out_head, text, .. } = steps;
    job.has_matrix = !place.values.is_empty();
    if frame.scope.events.iter().all(|event| event.name == "pull_request_target") && !checks_out_head {
        job.left_to_ci = Some("it runs on pull_request_target, and does not check out the change".to_owned());
    }

    frame.scope.leave_job();
    let outputs =
        model.outputs.entries().map(|(name, value)| (name.to_owned(), frame.scope.value(value))).collect();
    let is_idle = !has_work || only_reports(node, &text, workflow.jobs);
    Ok((Vec::from_iter((!is_idle).then_some(Variant { job, values: place.values, machine })), outputs))
}

fn runner_labels(runs_on: &Node, scope: &Scope) -> Vec<String> {
    let mut labels = Vec::new();
    for label in runs_on["labels"].or(&runs_on["group"]).or(runs_on).items() {
        match scope.value(label) {
            Value::Known(serde_json::Value::Array(items)) => labels.extend(items.iter().map(text_of)),
            other => labels.extend(other.known_text()),
        }
    }
    labels
}

/// Whether a job never sees the repository's files, as one that sums up the results of others or asks for a label.
fn only_reports(job: &Node, text: &str, all: &Node) -> bool {
    let gets_files =
        re!(r#"actions/(checkout|download-artifact|cache)|\bclone\b|\bgit .*\b(fetch|pull)\b|"uses":"[.$]/"#);
    if gets_files.is_match(text) {
        return false;
    }
    let has_only_scripts = job["steps"].items().iter().all(|step| step["run"].exists());
    let mut others = all.entries().flat_map(|(_, other)| other["steps"].items());
    re!(r"needs\.[\w*-]+\.result|tojson\(needs\)").is_match(text)
        || has_only_scripts && re!(r"pull_request\.labels").is_match(job["if"].str())
        || has_only_scripts && others.any(|step| step["uses"].str().starts_with("actions/checkout@"))
}

fn add_service(name: &str, node: &Node, is_beside_container: bool, scope: &mut Scope, job: &mut Job) {
    let model = model::Container::new(node);
    let image = model.image.or(node);
    let mut service = Service {
        image: verbatim(&scope.text(image).unwrap_or_else(|| image.str().to_owned())),
        ..Service::default()
    };
    if service.image.is_empty() {
        return;
    }
    job.unread_keys(&model.unread);
    for (variable, value) in model.env.entries() {
        match scope.text(value) {
            Some(text) => drop(service.env.insert(variable.to_owned(), verbatim(&text))),
            None => job.gap(variable, value.unreadable(format!("only CI has the value of {variable}"))),
        }
    }
    for port in model.ports.items() {
        let Some(mapping) = scope.text(port) else { continue };
        let mut ports = mapping.trim_end_matches("/tcp").rsplit(':');
        let inner = ports.next().unwrap_or_default();
        let outer = ports.next().filter(|port| *port != "0").unwrap_or(inner);
        scope.set(&format!("job.services.{name}.ports.{inner}"), Value::text(outer));
        service.port = service.port.or(outer.parse().ok().filter(|_| !is_beside_container));
    }
    service.host = is_beside_container.then(|| name.to_owned());
    job.services.push(service);
}
