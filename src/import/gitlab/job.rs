//! One job of a pipeline: its image, services, variables and script.

use super::variables::Variables;
use crate::import::facts::FACTS;
use crate::import::output::{Job, Service, Step, verbatim};
use crate::import::sources::Unreadable;
use crate::import::toolchain;
use crate::import::yaml::{Node, model};
use crate::text::any_wildcard;
use crate::text::re;

/// GitLab's own limit.
const MOST_ENTRIES: usize = 200;

model! {
    Definition {
        script: "script", before_script: "before_script", image: "image", services: "services", tags: "tags",
        allow_failure: "allow_failure", retry: "retry", environment: "environment", trigger: "trigger",
    }
    ignores "extends rules only except when variables inherit parallel stage needs dependencies artifacts cache \
        after_script coverage interruptible timeout resource_group secrets id_tokens start_in pages publish \
        manual_confirmation"
}

pub type Entry<'a> = Vec<(&'a str, &'a Node)>;

/// The variables of each entry of `parallel:matrix`.
pub fn matrix(parallel: &Node) -> Result<Vec<Entry<'_>>, Unreadable> {
    let mut all = Vec::new();
    for group in parallel["matrix"].flattened() {
        let mut entries = vec![Entry::new()];
        for (name, values) in group.entries() {
            if all.len() + entries.len() * values.items().len() > MOST_ENTRIES {
                return Err(
                    parallel.unreadable(format!("its matrix is over the limit of {MOST_ENTRIES} entries"))
                );
            }
            for entry in std::mem::take(&mut entries) {
                entries.extend(values.items().iter().map(|value| [&entry[..], &[(name, value)]].concat()));
            }
        }
        all.extend(entries);
    }
    Ok(if all.is_empty() { vec![Entry::new()] } else { all })
}

/// Fills in a job, and gives the labels of the machine that it runs on.
pub fn translate(node: &Node, rule: &Node, variables: &Variables, job: &mut Job) -> Vec<String> {
    let definition = Definition::new(node);
    let mut machine: Vec<String> =
        definition.tags.flattened().into_iter().map(|tag| variables.text(tag)).collect();
    if definition.trigger.exists() {
        job.left_to_ci = Some("it starts another pipeline".to_owned());
        return machine;
    }
    if !definition.script.exists() {
        (job.runner, job.left_to_ci) = ("unread", Some("it has no `script` that gate can read".to_owned()));
    }
    let image = definition.image["name"].or(definition.image);
    if image.exists() {
        toolchain::use_image(job, &variables.text(image), image);
        machine.push(variables.text(image));
    }
    job.unread_keys(&definition.unread);
    if definition.environment.exists() {
        job.gap(
            "environment",
            definition.environment.unreadable("only CI has the settings of its environment"),
        );
    }
    let allowed = rule["allow_failure"].or(definition.allow_failure);
    job.advisory = allowed.flag() == Some(true);
    job.unread_keys(&allowed.keys_other_than(&[], ""));
    for service in definition.services.flattened() {
        add_service(service, variables, job);
    }
    let lines = [definition.before_script.flattened(), definition.script.flattened()].concat();
    for (name, value) in variables.own.iter().filter(|(name, _)| !name.starts_with("GIT_")) {
        let is_used =
            lines.iter().any(|line| line.str().contains(name)) && !any_wildcard(&FACTS.idle_variables, name);
        match value.template() {
            Ok(template) => drop(job.env.insert(name.clone(), template)),
            Err(unknown) if is_used => job.gap(name, node.unreadable(unknown.to_string())),
            Err(_) => {}
        }
    }
    add_steps(&lines, definition.retry, job);
    machine
}

fn add_service(node: &Node, outer: &Variables, job: &mut Job) {
    job.unread_keys(&node.keys_other_than(&["name", "alias", "variables"], "pull_policy"));
    let mut variables = outer.clone();
    variables.define(node["variables"].entries());
    let image = variables.text(node["name"].or(node));
    let usual_host = image.split([':', '@']).next().unwrap_or_default().replace('/', "-");
    let host = node["alias"].str().split([',', ' ']).next().filter(|alias| !alias.is_empty());
    let env = variables
        .own
        .iter()
        .filter_map(|(name, value)| Some((name.clone(), verbatim(&value.known_text()?))))
        .collect();
    job.services.push(Service {
        host: Some(host.map_or(usual_host, str::to_owned)),
        image: verbatim(&image),
        port: None,
        env,
    });
}

/// The items share one shell, so from the first that may change its state they stay together.
fn add_steps(lines: &[&Node], retry: &Node, job: &mut Job) {
    let changes_state = re!(r"(?mx) (^|[;&|({]|\b(then|do|else)\s) \s* (
            (cd|pushd|popd|export|source|\.|set|unset|shopt|eval|alias|trap|umask|ulimit|declare|readonly|read|exec
              |exit|for|function|hash|nvm|rvm|sdk|conda|module) (\s|;|$)
            | \w+\+?= | [\w-]+\s*\(\)
          ) | (^|[^&>])&\s*($|[^&>])");
    let reasons = retry["when"].texts();
    let retries_scripts =
        reasons.is_empty() || reasons.contains(&"always") || reasons.contains(&"script_failure");
    let retries = retry["max"].or(retry).str().parse().ok().filter(|count| retries_scripts && *count > 0);
    let first_shared =
        lines.iter().position(|line| changes_state.is_match(line.str())).unwrap_or(lines.len());
    for group in lines[..first_shared].chunks(1).chain([&lines[first_shared..]]) {
        if let Some(other) = group.iter().find(|line| line.text().is_none()) {
            job.gap("script", other.unreadable("an item of its script is not a text"));
        }
        let script = group.iter().map(|line| line.str().trim_end()).collect::<Vec<_>>().join("\n");
        if !script.trim().is_empty() {
            job.steps.push(Step {
                origin: group[0].origin(),
                retries,
                run: Some(verbatim(&script)),
                ..Step::default()
            });
        }
    }
}
