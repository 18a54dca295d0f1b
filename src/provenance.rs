//! Finds out what a run judges, and with which tools.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use indexmap::IndexMap;
use tokio::sync::watch;
use tokio::time::Instant;

use crate::ecosystem::installed;
use crate::expr;
use crate::pipeline::Tool;
use crate::plan::{Plan, Unit};
use crate::process::{self, Capture, Ending, Launch, Stop};
use crate::record::{Provenance, ScopeKind, StepResult};
use crate::repo::globs::Globs;
use crate::repo::{RepoError, paths};
use crate::text::{self, re};

/// How long a tool may take to say its version.
const PATIENCE: Duration = Duration::from_secs(20);

/// All but the tools. It must be asked before any step runs.
pub fn of_tree(plan: &Plan) -> Result<Provenance, RepoError> {
    let repo = &plan.repo;
    let (head, is_clean) = (repo.head()?, is_clean(plan)?);
    Ok(Provenance {
        repository: repo.name()?,
        clean: head.as_ref().map(|_| is_clean),
        branch: head.as_ref().and_then(|head| head.branch.clone()),
        tree: head.as_ref().map(|head| head.tree.clone()),
        commit: head.map(|head| head.commit),
        gate: Some(env!("CARGO_PKG_VERSION").to_owned()),
        packs: plan.packs.clone(),
        tools: IndexMap::new(),
    })
}

/// Reports are no part of the tree. An edit to a tracked file counts all the same, unless a shipped pipeline writes that file.
fn is_clean(plan: &Plan) -> Result<bool, RepoError> {
    let reports = Globs::new(&[&plan.pipeline.paths.reports[..], &plan.request.written].concat())?;
    let shipped = Globs::new(if plan.names_own_reports { &[] } else { &plan.pipeline.paths.reports })?;
    let status = plan.repo.status()?;
    Ok(status
        .uncommitted()
        .all(|file| shipped.matches(file) || reports.matches(file) && status.untracked.contains(file)))
}

fn launch(plan: &Plan, unit: &Unit) -> Launch {
    let path = unit.path(plan, unit.folder()).map(|path| ("PATH".to_owned(), path));
    Launch { dir: plan.repo.root.join(unit.folder()), env: path.into_iter().collect(), ..Launch::default() }
}

fn of_package(plan: &Plan, unit: &Unit, tool: &Tool) -> Option<String> {
    let supply = unit.supply.as_ref()?;
    let (registry, package) = supply.package.as_ref()?;
    let name = if supply.program.is_empty() { tool.check.first()? } else { &supply.program };
    let program = launch(plan, unit).which(name);
    let folders: Vec<PathBuf> =
        paths::upwards(unit.folder()).map(|above| plan.repo.root.join(above)).collect();
    let is_launched = unit.project.as_ref().is_some_and(|project| !project.manifest.launcher.is_empty());
    // A launcher such as `uv run` takes the project's own copy, whatever PATH holds.
    let program = program
        .filter(|program| !is_launched || program.starts_with(&plan.repo.root) || !supply.comes_with_project);
    installed::version(registry, package, program.as_deref(), &folders)
}

async fn ask(launch: &Launch, log: PathBuf) -> Option<String> {
    let (_never, stop) = watch::channel(Stop::No);
    let mut capture = Capture::new(log, None, None);
    let ending = process::run(launch, &mut capture, Some(Instant::now() + PATIENCE), stop).await;
    if !matches!(ending, Ok(Ending::Exited(0))) {
        return None;
    }
    version_in(&text::decode(&capture.head), launch.command.split(' ').next()?)
}

/// The first version in a program's answer. One that is joined to another program's name, as in `go1.26`, is not its own.
fn version_in(answer: &str, program: &str) -> Option<String> {
    for found in re!(r"([A-Za-z]*)(\d+(\.\d+)+(-[\w.]+)?)").captures_iter(answer) {
        if ["", "v", program].contains(&&found[1]) {
            return Some(found[2].to_owned());
        }
    }
    None
}

/// The answers so far, by the command and the program that it starts.
pub type Answers = HashMap<(String, Option<PathBuf>), Option<String>>;

/// The version of a step's tool: from its package or else, with a `log` for the answer, from the tool itself.
pub async fn of_tool(plan: &Plan, unit: &Unit, log: Option<&Path>, answers: &mut Answers) -> Option<String> {
    let tool = unit.tool.as_deref()?;
    if let Some(version) = of_package(plan, unit, tool) {
        return Some(version);
    }
    let words = expr::words(&tool.version, &unit.context).ok()?;
    let launch = Launch { command: text::command_line(&words), ..launch(plan, unit) };
    let question = (launch.command.clone(), launch.which(words.first()?));
    if !answers.contains_key(&question) {
        answers.insert(question.clone(), ask(&launch, log?.to_owned()).await);
    }
    answers[&question].clone()
}

/// The versions of the tools that gave a result. Their answers go to `log`.
pub async fn of_tools(plan: &Plan, steps: &[StepResult], log: PathBuf) -> IndexMap<String, Vec<String>> {
    let results: HashMap<&str, &StepResult> = steps.iter().map(|step| (step.id.as_str(), step)).collect();
    let mut answers = Answers::new();
    let mut versions: IndexMap<String, Vec<String>> = IndexMap::new();
    for unit in plan.units.iter().filter(|unit| unit.part_of.is_none()) {
        let Some(result) = results.get(unit.id.as_str()).filter(|result| result.status.ran()) else {
            continue;
        };
        let tool = unit.tool.as_deref();
        if tool.is_none_or(|tool| tool.check.is_empty()) {
            continue;
        }
        // A run on a change that reuses the result must not wait for the tool to start.
        let may_ask = !result.cached || plan.scope.kind == ScopeKind::Full;
        let version = of_tool(plan, unit, may_ask.then_some(&log), &mut answers).await;
        let known = versions.entry(unit.tool_name().to_owned()).or_default();
        known.extend(version.filter(|version| !known.contains(version)));
    }
    versions
}

#[cfg(test)]
mod tests {
    use super::version_in;

    #[test]
    fn a_compilers_version_is_not_the_tools() {
        assert_eq!(version_in("go version go1.26.2 linux/amd64", "go").as_deref(), Some("1.26.2"));
        assert_eq!(version_in("lint v2.1.0 built with go1.26.2", "lint").as_deref(), Some("2.1.0"));
        assert_eq!(version_in("lint has version (devel) built with go1.26.2", "lint"), None);
    }
}
