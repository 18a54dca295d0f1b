//! Names the jobs and hooks, and writes them as TOML for people to read and edit.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::fmt::Write;

use petgraph::graph::{DiGraph, NodeIndex};
use serde::Serialize;
use serde_json::Value;

use super::output::{Hook, Job};
use crate::repo::paths;
use crate::text::{self, re};

const HEADING: &str = "\
# The jobs and hooks of this repository, translated by `gate import`.
# As .gate/ci.toml, this file replaces the automatic import, and you can edit it.
";

pub fn pipeline(digest: &str, jobs: Vec<Job>, hooks: Vec<Hook>) -> String {
    let mut out = format!("{HEADING}\nimport.digest = \"{digest}\"\n");
    let names = job_names(&jobs);
    for ((job, name), needed) in jobs.iter().zip(&names).zip(needs(&jobs)) {
        table(&mut out, &format!("# From {}\n[jobs.{}]", text::inert(&job.origin), key(name)), job);
        let (givers, others): (Vec<usize>, _) =
            needed.into_iter().partition(|index| job.receives.contains(&jobs[*index].id));
        for (key, indexes) in [("needs", others), ("receives", givers)] {
            let names: BTreeSet<&String> = indexes.into_iter().map(|index| &names[index]).collect();
            pair(&mut out, key, &serde_json::json!(names));
        }
        for step in &job.steps {
            table(&mut out, &format!("[[jobs.{}.steps]]", key(name)), step);
        }
    }
    for (hook, name) in hooks.iter().zip(hook_names(&hooks)) {
        table(&mut out, &format!("# From {}\n[hooks.{}]", text::inert(&hook.origin), key(&name)), hook);
    }
    out
}

/// An edge leads from each job to those that it needs and that can run here.
pub fn needs_graph(jobs: &[Job]) -> DiGraph<(), ()> {
    let mut by_id: HashMap<(&str, &[String]), Vec<usize>> = HashMap::new();
    for (index, job) in jobs.iter().enumerate().filter(|(_, job)| job.left_to_ci.is_none()) {
        for length in 1..=job.id.len() {
            by_id.entry((&job.file, &job.id[..length])).or_default().push(index);
        }
    }
    let mut graph = DiGraph::<(), ()>::new();
    let nodes: Vec<NodeIndex> = jobs.iter().map(|_| graph.add_node(())).collect();
    for (index, job) in jobs.iter().enumerate() {
        for needed in
            job.needs.iter().filter_map(|id| by_id.get(&(job.file.as_str(), id.as_slice()))).flatten()
        {
            graph.add_edge(nodes[index], nodes[*needed], ());
        }
    }
    graph
}

/// For each job, those that it needs. A cycle, which CI would refuse, is left out.
fn needs(jobs: &[Job]) -> Vec<Vec<usize>> {
    let graph = needs_graph(jobs);
    let mut needs = vec![Vec::new(); jobs.len()];
    for group in petgraph::algo::tarjan_scc(&graph) {
        for node in &group {
            needs[node.index()] = graph
                .neighbors(*node)
                .filter(|needed| !group.contains(needed))
                .map(NodeIndex::index)
                .collect();
        }
    }
    needs
}

/// Only letters, digits, `-`, `_` and `.`.
pub fn slug(name: &str) -> String {
    let name = re!(r"[^A-Za-z0-9_.]+").replace_all(name, "-");
    let name = name[..name.len().min(80)].trim_matches(['-', '.']);
    if name.is_empty() { "unnamed".to_owned() } else { name.to_owned() }
}

fn job_names(jobs: &[Job]) -> Vec<String> {
    let mut choices = Vec::new();
    for job in jobs {
        let own = slug(&format!("{}-{}", job.id.join("-"), job.label));
        let file = paths::name(&job.file);
        let with_file = slug(&format!("{}-{own}", file.rsplit_once('.').map_or(file, |(stem, _)| stem)));
        let digest = text::digest([job.file.as_str(), &job.id.join("/"), &job.label]);
        choices.push([own.clone(), with_file, format!("{own}-{}", &digest[..6])]);
    }
    distinct(&choices)
}

fn hook_names(hooks: &[Hook]) -> Vec<String> {
    let mut choices = Vec::new();
    for hook in hooks {
        let own = slug(&hook.name);
        let identity = format!("{:?}", (&hook.run, &hook.dir, &hook.include, &hook.exclude, &hook.types));
        choices.push([own.clone(), format!("{own}-{}", &text::digest([identity.as_str()])[..6])]);
    }
    distinct(&choices)
}

/// For each entry, its first choice that no other entry has, so that their order does not matter.
fn distinct<const N: usize>(choices: &[[String; N]]) -> Vec<String> {
    let mut counts: HashMap<&String, usize> = HashMap::new();
    for name in choices.iter().flatten() {
        *counts.entry(name).or_default() += 1;
    }
    let (mut names, mut taken) = (Vec::new(), HashSet::new());
    for (index, own) in choices.iter().enumerate() {
        let name = own.iter().find(|name| counts[name] == 1).unwrap_or(&own[N - 1]);
        names.push(if taken.insert(name) { name.clone() } else { format!("{name}-{index}") });
    }
    names
}

fn table(out: &mut String, heading: &str, fields: &impl Serialize) {
    _ = writeln!(out, "\n{heading}");
    let Ok(Value::Object(fields)) = serde_json::to_value(fields) else { return };
    for (name, value) in &fields {
        match value {
            Value::Object(inner) => {
                // No system has a variable of such a name.
                for (inner_name, value) in
                    inner.iter().filter(|(it, _)| !it.is_empty() && !it.contains(['=', '\0']))
                {
                    pair(out, &format!("{name}.{}", key(inner_name)), value);
                }
            }
            _ => pair(out, name, value),
        }
    }
}

fn pair(out: &mut String, name: &str, value: &Value) {
    if let Some(value) = toml_value(value) {
        _ = writeln!(out, "{name} = {value}");
    }
}

/// `None` for what a pipeline has by default.
fn toml_value(value: &Value) -> Option<toml::Value> {
    match value {
        Value::Null | Value::Bool(false) => None,
        Value::Array(items) if items.is_empty() => None,
        Value::Object(fields) if fields.is_empty() => None,
        Value::Array(items) => Some(toml::Value::Array(items.iter().filter_map(toml_value).collect())),
        Value::Object(fields) => {
            let fields = fields.iter().filter_map(|(name, value)| Some((name.clone(), toml_value(value)?)));
            Some(toml::Value::Table(fields.collect()))
        }
        other => toml::Value::try_from(other).ok(),
    }
}

fn key(name: &str) -> String {
    match re!(r"^[A-Za-z0-9_-]+$").is_match(name) {
        true => name.to_owned(),
        // A JSON string is a TOML key too, except that JSON leaves DEL bare.
        false => Value::from(name).to_string().replace('\x7f', r"\u007f"),
    }
}
