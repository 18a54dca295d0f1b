//! GitLab CI: the jobs that run for a merge request or a push to a branch.

mod config;
mod expression;
mod job;
mod rules;
mod variables;

use std::collections::HashSet;

use indexmap::IndexMap;

use super::artifacts::Transfer;
use super::condition::{ALWAYS, Condition, NEVER};
use super::output::{Job, Step};
use super::sources::{Sources, Unreadable};
use super::value::Value;
use super::variants::{self, Variant, is_suite};
use super::yaml::{self, Node};
use config::{Config, FILE};
use variables::{Source, Variables};

const KEYWORDS: &str =
    "default include stages variables workflow image services cache before_script after_script spec";
/// The keys that a job takes from `default` and that gate reads.
const DEFAULTS: [&str; 6] = ["image", "services", "before_script", "tags", "retry", "artifacts"];

pub fn jobs(sources: &Sources) -> Vec<Job> {
    if !sources.has(FILE) {
        return Vec::new();
    }
    let mut found = Found::default();
    for source in [Source::MergeRequest, Source::Push, Source::PushToTopic] {
        if source == Source::PushToTopic
            && found.variants.keys().all(|name| found.before_merge.contains(name))
        {
            break;
        }
        if let Err(problem) = read(sources, source, &mut found) {
            return vec![Job::unread(problem)];
        }
    }
    let mut variants = Vec::new();
    for (name, own) in found.variants {
        let is_after_merge = !found.before_merge.contains(&name);
        for (mut variant, when) in own {
            variant.job.when = when.written();
            variant.job.only_if_checks = is_after_merge;
            variants.push(variant);
        }
    }
    let unread = found
        .unread
        .into_values()
        .map(|problem| Job { label: problem.line.to_string(), ..Job::unread(problem) });
    unread.chain(variants::collapse(variants)).collect()
}

/// The jobs of all the pipelines that a change starts.
#[derive(Default)]
struct Found {
    /// By name, each form that a job takes, and when.
    variants: IndexMap<String, Vec<(Variant, Condition)>>,
    before_merge: HashSet<String>,
    unread: IndexMap<String, Unreadable>,
}

impl Found {
    fn add(&mut self, name: &str, mut variant: Variant, when: Condition) {
        let known = self.variants.entry(name.to_owned()).or_default();
        if let Some((_, earlier)) = known.iter_mut().find(|(known, _)| known.job == variant.job) {
            *earlier = earlier.clone().or(when);
            return;
        }
        // Another rule or pipeline has given the same entry other settings.
        let others = known.iter().filter(|(known, _)| known.values.starts_with(&variant.values)).count();
        variant.values.extend((others > 0).then(|| ("rule".to_owned(), format!("rule {}", others + 1))));
        known.push((variant, when));
    }
}

fn read(sources: &Sources, source: Source, found: &mut Found) -> Result<(), Unreadable> {
    let config = Config::load(sources, source)?;
    found.unread.extend(config.unread.iter().map(|problem| (problem.to_string(), problem.clone())));
    let (workflow, globals) = (config.resolved("workflow")?, config.resolved("variables")?);
    let mut variables = Variables::new(source);
    variables.define(globals.entries());
    let starting = rules::starting(sources, &workflow, &variables)?;
    let Some((_, first_rule)) = starting.first() else { return Ok(()) };
    let mut pipeline = Pipeline {
        sources,
        source,
        when: Condition::any(starting.iter().map(|(condition, _)| condition.clone())),
        has_workflow_rules: workflow["rules"].exists(),
        globals: globals.entries().chain(first_rule["variables"].entries()).collect(),
        config: &config,
        jobs: IndexMap::new(),
    };
    let mut problems = Vec::new();
    for (name, _) in config.all.entries() {
        if !name.starts_with('.') && !KEYWORDS.split(' ').any(|keyword| keyword == name) {
            match with_defaults(&config, name) {
                Ok(node) => drop(pipeline.jobs.insert(name, node)),
                Err(problem) => problems.push((name, problem)),
            }
        }
    }
    for (name, node) in &pipeline.jobs {
        if source == Source::PushToTopic
            && (found.before_merge.contains(*name) || !found.variants.contains_key(*name))
        {
            continue;
        }
        problems.extend(pipeline.add(name, node, found).err().map(|problem| (*name, problem)));
    }
    for (name, problem) in problems {
        let job = Job { file: FILE.to_owned(), id: vec![name.to_owned()], ..Job::unread(problem) };
        found.before_merge.insert(name.to_owned());
        found.add(name, Variant { job, values: Vec::new(), machine: Vec::new() }, ALWAYS);
    }
    Ok(())
}

/// Whether `inherit` lets a job take a default or a variable.
fn inherits(setting: &Node, name: &str) -> bool {
    if setting.is_list() { setting.texts().contains(&name) } else { setting.flag() != Some(false) }
}

fn with_defaults(config: &Config, name: &str) -> Result<Node, Unreadable> {
    let (mut job, defaults) = (config.resolved(name)?, config.resolved("default")?);
    for key in DEFAULTS {
        if job.get(key).is_none() && inherits(&job["inherit"]["default"], key) {
            // Before there was `default`, these stood at the top level.
            let is_old = !defaults[key].exists() && KEYWORDS.split(' ').any(|keyword| keyword == key);
            let value = if is_old { config.resolved(key)? } else { defaults[key].clone() };
            if let yaml::Value::Table(table) = &mut job.value {
                table.insert(key.to_owned(), value);
            }
        }
    }
    Ok(job)
}

struct Pipeline<'a> {
    sources: &'a Sources<'a>,
    source: Source,
    config: &'a Config<'a>,
    when: Condition,
    has_workflow_rules: bool,
    globals: job::Entry<'a>,
    jobs: IndexMap<&'a str, Node>,
}

impl Pipeline<'_> {
    fn add(&self, name: &str, node: &Node, found: &mut Found) -> Result<(), Unreadable> {
        let globals =
            self.globals.iter().copied().filter(|(name, _)| inherits(&node["inherit"]["variables"], name));
        let own: job::Entry = globals.chain(node["variables"].entries()).collect();
        for entry in job::matrix(&node["parallel"])? {
            self.sources.spend(node, node.size() + own.len(), 0)?;
            let variables = self.variables(node, own.iter().chain(&entry).copied());
            let older_keys = rules::only_and_except(node, self.has_workflow_rules, &variables)?;
            let shared =
                Condition::all([self.when.clone(), self.config.conditions[name].clone(), older_keys]);
            for (condition, rule) in rules::starting(self.sources, node, &variables)? {
                let when = shared.clone().and(condition);
                if when != NEVER && self.source != Source::Push {
                    found.before_merge.insert(name.to_owned());
                }
                if when != NEVER && self.source != Source::PushToTopic {
                    let all = own.iter().chain(&entry).copied().chain(rule["variables"].entries());
                    let with_rule = rule["variables"].exists().then(|| self.variables(node, all));
                    let variables = with_rule.as_ref().unwrap_or(&variables);
                    found.add(name, self.variant(name, node, rule, variables, &entry), when);
                }
            }
        }
        Ok(())
    }

    fn variables<'n>(&self, job: &Node, entries: impl Iterator<Item = (&'n str, &'n Node)>) -> Variables {
        let mut variables = Variables::new(self.source);
        // One run does the work that `parallel: N` spreads over N machines.
        if job["parallel"].text().is_some() {
            variables
                .own
                .extend(["CI_NODE_INDEX", "CI_NODE_TOTAL"].map(|name| (name.to_owned(), Value::text("1"))));
        }
        variables.define(entries);
        variables
    }

    fn variant(
        &self,
        name: &str,
        node: &Node,
        rule: &Node,
        variables: &Variables,
        entry: &job::Entry,
    ) -> Variant {
        let needs = rule["needs"].or(&node["needs"]);
        let mut job = Job {
            file: FILE.to_owned(),
            id: vec![name.to_owned()],
            runner: "gitlab",
            origin: node.origin(),
            description: Some(name.to_owned()).filter(|name| super::write::slug(name) != *name),
            suite: is_suite(&[name]),
            needs: needs
                .flattened()
                .into_iter()
                .map(|need| vec![need["job"].or(need).str().to_owned()])
                .collect(),
            ..Job::default()
        };
        for producer in self.artifacts_from(node, needs) {
            job.steps.push(Step {
                name: Some("artifacts".to_owned()),
                origin: node.origin(),
                left_to_ci: Some(format!("CI gives it the artifacts of {producer}")),
                transfer: Some(Transfer::gitlab_download(producer)),
                ..Step::default()
            });
        }
        let machine = job::translate(node, rule, variables, &mut job);
        job.steps.extend(upload(name, node));
        let values = entry.iter().map(|(name, value)| (name.to_string(), value.str().to_owned())).collect();
        Variant { job, values, machine }
    }

    /// The jobs whose files this one receives: those that it names, or else all of earlier stages.
    fn artifacts_from(&self, job: &Node, needs: &Node) -> Vec<&str> {
        let stages = match self.config.all["stages"].texts() {
            stages if stages.is_empty() => vec!["build", "test", "deploy"],
            stages => stages,
        };
        let stages = [&[".pre"], &stages[..], &[".post"]].concat();
        let position =
            |job: &Node| stages.iter().position(|stage| *stage == job["stage"].text().unwrap_or("test"));
        let named = job["dependencies"].or(needs);
        let wanted: Vec<&Node> =
            named.flattened().into_iter().filter(|need| need["artifacts"].flag() != Some(false)).collect();
        let mut producers = Vec::new();
        for (name, other) in &self.jobs {
            let has_files = other["artifacts"]["paths"].or(&other["artifacts"]["reports"]["dotenv"]).exists()
                && other["artifacts"]["when"].str() != "on_failure";
            let is_received = || match named.exists() {
                true => wanted.iter().any(|need| need["job"].or(need).str() == *name),
                false => position(other) < position(job),
            };
            if has_files && is_received() {
                producers.push(*name);
            }
        }
        producers.sort_unstable();
        producers
    }
}

/// `None` where `paths` is not what later jobs get, or gate would run only some of the jobs that make the files.
fn upload(name: &str, job: &Node) -> Option<Step> {
    let artifacts = &job["artifacts"];
    let others =
        [&artifacts["reports"]["dotenv"], &artifacts["untracked"], &artifacts["exclude"], &job["parallel"]];
    if others.iter().any(|key| key.exists()) {
        return None;
    }
    let transfer = Some(Transfer::gitlab_upload(name, &artifacts["paths"].texts())?);
    Some(Step { name: Some("upload".to_owned()), origin: artifacts.origin(), transfer, ..Step::default() })
}
