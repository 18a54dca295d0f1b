//! Tells a sandboxed command's own failure from one that the sandbox or this machine caused.

use petgraph::graph::NodeIndex;
use regex::Regex;

use super::reads::{self, Looks, Namer};
use crate::observe::{Hindrance, Observation, Refusal};
use crate::plan::{Action, Plan, Source, Unit};
use crate::process::Launch;
use crate::record::{Category, Finding, Fix, Level, Outcome};
use crate::repo::globs::Globs;
use crate::repo::paths;
use crate::shell::Word;
use crate::step::attempt::Attempt;
use crate::step::job::{Invocation, Job};
use crate::step::setup::Setup;
use crate::text;
use crate::tools::{COMMANDS, JUDGES_COMMITS, patterns};
use crate::unverified::Unverified;

/// How much of a log's end is searched for a known message.
const SEARCHED_BYTES: u64 = 64 * 1024;

/// A test may print a network error on purpose, so only one near the end is taken for the cause.
const LAST_LINES: usize = 20;

/// The exit code of a command that the supervisor has stopped, as a shell gives it for SIGTERM.
const STOPPED: i32 = 143;

pub struct Seen<'a> {
    pub observed: &'a Observation,
    pub namer: &'a Namer<'a>,
}

/// For a command that did not pass: notes in the attempt what kept it from showing anything about the change.
pub(super) fn find(job: &Job, seen: &Seen, attempt: &mut Attempt) {
    let log = end_of_log(job, &job.tag);
    if let Some(why @ Hindrance::AbsentServer(_)) = &seen.observed.hindrance {
        attempt.exit_code = Some(STOPPED);
        attempt.obstacle = Some(absent_server(why, &log));
        return;
    }
    if let Some(finding) = stale_lock_file(job, &log).or_else(|| conflict(job, &log)) {
        return attempt.explain(finding);
    }
    attempt.left_to_ci = only_for_ci(job, seen, attempt).filter(|_| !attempt.has_errors());
    let missing = missing_command(&log).filter(|_| !attempt.has_errors());
    let obstacle = missing
        .or_else(|| silently_offline(seen, attempt))
        .or_else(|| cause(job, seen, &log, attempt.findings()));
    attempt.obstacle = obstacle.filter(|_| !job.is_stopping());
}

/// The last line of output is part of the reason, so that a comparison with the base covers it.
fn absent_server(why: &Hindrance, log: &str) -> Unverified {
    let last = log.lines().map(str::trim).rfind(|line| !line.is_empty());
    let said = last.map(|line| format!(": {}", text::clip(line, 200))).unwrap_or_default();
    Unverified::new(
        format!("{why}{said}"),
        "describe that server under `[services]` and give it to the job, or waive the job",
    )
}

/// For a sandboxed service that ended or never got ready.
pub fn obstacle_of_service(job: &Job, observed: &Observation) -> Option<Unverified> {
    let (plan, sandbox) = (job.plan(), job.opened()?.sandbox.as_ref()?);
    let placement = job.unit().placement.filter(|placement| placement.is_confined)?;
    let namer = Namer::new(plan, &plan.groups[placement.group], &sandbox.workspace, Looks::Ignored);
    let log = end_of_log(job, &job.tag);
    missing_command(&log).or_else(|| cause(job, &Seen { observed, namer: &namer }, &log, &[]))
}

/// A step that fails against a service which could not reach its database shows nothing about the change.
pub fn blame_service(job: &Job, outcome: &mut Outcome) {
    if !outcome.findings.iter().any(|finding| job.is_blocking(finding)) {
        return;
    }
    let plan = job.plan();
    let is_needed =
        |service: usize| plan.dag.graph.contains_edge(NodeIndex::new(service), NodeIndex::new(job.unit));
    let Some((service, refusal)) = job.runner.served.refused_connection(is_needed) else { return };
    let service = &plan.units[service];
    outcome.findings.iter_mut().for_each(|finding| finding.excuse("the step could not be checked"));
    let reason = format!("it failed after the sandbox refused `{}` {refusal}", service.id);
    Unverified::new(reason, how_to_allow(plan, service, &refusal)).mark(outcome);
}

pub(super) fn end_of_log(job: &Job, tag: &str) -> String {
    let log = text::ending(&job.plan().repo.root.join(job.log_name(tag)), SEARCHED_BYTES);
    text::plain(&log.unwrap_or_default()).into_owned()
}

fn cause(job: &Job, seen: &Seen, log: &str, findings: &[Finding]) -> Option<Unverified> {
    let (plan, unit) = (job.plan(), job.unit());
    if let Some(refusal) = seen.observed.refusals.iter().min_by_key(|it| matches!(it, Refusal::Read(_))) {
        let reason = format!("it failed after the sandbox refused {refusal}");
        return Some(Unverified::new(reason, how_to_allow(plan, unit, refusal)));
    }
    if let Some(why) = &seen.observed.hindrance {
        return Some(Unverified::new(
            format!("it cannot work in the sandbox: {why}"),
            "give it a step of your own",
        ));
    }
    // An install may build the project, as npm's `prepare` does. A package may be missing because only CI can fetch it.
    let lacks_package =
        |said: &str| Regex::new(&COMMANDS.missing_import).is_ok_and(|sign| sign.is_match(said));
    let is_in_source = |finding: &Finding| {
        let file = finding.file.as_ref().filter(|_| finding.level == Level::Error && finding.line.is_some());
        file.is_some_and(|file| plan.repo.files().is_ok_and(|all| paths::has(all, file)))
            && !lacks_package(&finding.message)
    };
    offline(log)
        .or_else(|| missing_settings(job, seen))
        .or_else(|| failed_install(unit, log).filter(|_| !findings.iter().any(is_in_source)))
        .or_else(|| ignored_file(job, seen))
        .or_else(|| skipped_preparation(plan, unit))
}

fn is_settings_file(file: &str) -> bool {
    paths::name(file).starts_with(".env")
}

/// An app that nobody has given any settings looked for its `.env`, of which the repository has only a sample.
fn missing_settings(job: &Job, seen: &Seen) -> Option<Unverified> {
    let plan = job.plan();
    let group =
        Some(&plan.groups[job.unit().placement?.group]).filter(|group| group.hosts_steps && group.is_bare)?;
    let files = plan.repo.files().ok()?;
    let has_sample = |file: &str| {
        files.iter().any(|other| other.strip_prefix(file).is_some_and(|rest| rest.starts_with('.')))
    };
    let missing =
        seen.observed.touched.iter().filter(|one| one.was_missing()).filter_map(|one| seen.namer.inner(one));
    let file = missing
        .filter(|file| is_settings_file(file))
        .find(|file| has_sample(file) || plan.repo.home.join(file).exists())?;
    Some(Unverified::new(
        format!("it failed after looking for {file}, which the sandbox does not have"),
        format!(
            "give the app its settings in `env` under `[jobs.{}]`, and a database in `services` there",
            group.name
        ),
    ))
}

fn skipped_preparation(plan: &Plan, unit: &Unit) -> Option<Unverified> {
    let group = &plan.groups[unit.placement?.group];
    Some(Unverified::new(
        format!("it failed after gate skipped the step {}", group.gap.as_ref()?),
        format!(
            "see its log; if that step is needed, set `like = []` and your own `steps` under `[jobs.{}]`",
            group.name
        ),
    ))
}

/// Why gate would have skipped a step of CI, had its text shown the last program that it started, as `docker` behind `make`.
fn only_for_ci(job: &Job, seen: &Seen, attempt: &Attempt) -> Option<String> {
    let (plan, unit) = (job.plan(), job.unit());
    unit.in_job.as_ref().and(unit.placement).filter(|placement| plan.groups[placement.group].is_found)?;
    if attempt.lacks_engine {
        return Some("its tests need a container engine".to_owned());
    }
    if ends_with_commit_check(seen) {
        return Some(JUDGES_COMMITS.to_owned());
    }
    let words = Word::literals(&seen.observed.programs.last()?.argv);
    COMMANDS.why_elsewhere(&words).map(str::to_owned)
}

/// Such a check asks git for the messages, and may stand behind its interpreter.
fn ends_with_commit_check(seen: &Seen) -> bool {
    let mut programs = seen.observed.programs.iter().map(|program| Word::literals(&program.argv));
    let is_git = |words: &Vec<Word>| words.first().is_none_or(|first| paths::name(&first.text) == "git");
    let Some(words) = programs.rfind(|words| !is_git(words)) else { return false };
    let start = usize::from(patterns::matches(&COMMANDS.interpreters, &words));
    patterns::matches(&COMMANDS.commit_checks, &words[start..])
}

fn matches(pattern: &str, log: &str) -> bool {
    Regex::new(pattern).is_ok_and(|pattern| pattern.is_match(log))
}

/// The entries of `COMMANDS.lock_files` that a step installs from or compares.
fn lock_files(unit: &Unit) -> &[String] {
    match (unit.check.as_ref().map(|check| &check.action), &unit.in_job) {
        (Some(Action::LockFile(manager, ..)), _) => std::slice::from_ref(manager),
        (_, Some(step)) => &step.lock_files,
        _ => &[],
    }
}

fn stale_lock_file(job: &Job, log: &str) -> Option<Finding> {
    let (plan, unit) = (job.plan(), job.unit());
    let mut kinds = lock_files(unit).iter().map(|name| &COMMANDS.lock_files[name]);
    let kind = kinds.find(|kind| matches(&kind.stale, log))?;
    let folder = paths::join(unit.folder(), unit.step.dir.as_deref().unwrap_or_default());
    let mut candidates =
        paths::upwards(&folder).flat_map(|above| kind.locks.iter().map(move |name| paths::join(above, name)));
    let file = candidates.find(|file| plan.repo.root.join(file).is_file()).unwrap_or_default();
    let finding =
        Finding::new(Level::Error, "the lock file does not match the manifests, so CI's install fails")
            .at(&file, None, None)
            .category(Category::Build)
            .rule(Some("stale-lock-file"))
            .suggestion(Some("update it with your package manager, and commit it"));
    Some(finding)
}

/// With another version of a toolchain than CI has, other versions of the packages may be on offer.
fn conflict(job: &Job, log: &str) -> Option<Finding> {
    let is_install = job.unit().in_job.as_ref().is_some_and(|step| step.only_installs);
    if !is_install || !job.plan().missing_toolchains.is_empty() {
        return None;
    }
    let sign = Regex::new(&COMMANDS.conflict).ok()?;
    let said = Vec::from_iter(sign.find(log)?.as_str().split_whitespace()).join(" ");
    let message = format!("the dependencies conflict, so CI's install fails: {}", text::clip(&said, 300));
    Some(Finding::new(Level::Error, message).category(Category::Build).rule(Some("dependency-conflict")))
}

fn missing_command(log: &str) -> Option<Unverified> {
    let sign = Regex::new(&COMMANDS.missing).ok()?;
    let line = log.lines().rfind(|line| sign.is_match(line))?;
    Some(Unverified::new(format!("a command is missing: {}", text::clip(line.trim(), 200)), Fix::Setup))
}

fn offline(log: &str) -> Option<Unverified> {
    let sign = Regex::new(&COMMANDS.offline).ok()?;
    let line = log.lines().rev().take(LAST_LINES).find(|line| sign.is_match(line))?;
    Some(no_network(&text::clip(line.trim(), 200)))
}

fn no_network(cause: &str) -> Unverified {
    Unverified::new(format!("it could not reach the network: {cause}"), "run it where it can")
}

/// A download such as `curl --silent` tells the cause only by its exit code.
fn silently_offline(seen: &Seen, attempt: &Attempt) -> Option<Unverified> {
    let program = paths::name(seen.observed.programs.last()?.argv.first()?);
    let is_offline = Some(*COMMANDS.offline_exits.get(program)?) == attempt.exit_code;
    is_offline.then(|| no_network(&format!("{program} could not resolve a host name")))
}

fn allowing(key: &str, value: &str) -> String {
    format!("if that is safe, allow it in .gate/stack.toml: `sandbox.{key} = [{}]`", toml::Value::from(value))
}

fn how_to_allow(plan: &Plan, unit: &Unit, refusal: &Refusal) -> String {
    let address = match refusal {
        Refusal::Write(path) => {
            return allowing("writable", &path.parent().unwrap_or(path).to_string_lossy());
        }
        Refusal::Read(path) => return allowing("readable", &path.to_string_lossy()),
        Refusal::Connect(address) => address,
    };
    let port = address.rsplit([':', '.']).next().unwrap_or(address);
    let server = plan.pipeline.services.iter().find(|(_, spec)| spec.port.to_string() == port);
    if let Some(((server, _), job)) = server.zip(host_job(plan, unit)) {
        return format!(
            "give it a throwaway server with `services = [\"{server}\"]` under `[jobs.{job}]`, and point it to localhost:{port} in `env` there"
        );
    }
    allowing("connect", if address.starts_with(['/', '@']) { address } else { port })
}

/// The name of its job, if other steps run inside that.
fn host_job<'a>(plan: &'a Plan, unit: &Unit) -> Option<&'a str> {
    let group = &plan.groups[unit.placement?.group];
    group.hosts_steps.then_some(&group.name)
}

fn failed_install(unit: &Unit, log: &str) -> Option<Unverified> {
    let is_install = match &unit.in_job {
        Some(step) => step.excuses_failed_install,
        None => !lock_files(unit).is_empty(),
    };
    // npm's first such line is only a code, and its last names a log.
    let is_telling = |line: &&str| {
        text::re!(r"(?i)^\W*(npm )?err(or|_|!)").is_match(line) && line.split_whitespace().count() > 4
    };
    let said = log.lines().find(is_telling).or(log.lines().last()).unwrap_or_default();
    let reason = format!("its package manager failed: {}", text::clip(said.trim(), 200));
    is_install.then_some(Unverified { reason, fix: None })
}

/// A file that git ignores, that the user has, and that the command looked for in vain.
fn ignored_file(job: &Job, seen: &Seen) -> Option<Unverified> {
    let (repo, pipeline) = (&job.plan().repo, &job.plan().pipeline);
    let leftovers = Globs::new(
        &[&pipeline.paths.leftovers[..], &pipeline.cache.ignored_except, &pipeline.paths.regenerated]
            .concat(),
    )
    .ok()?;
    let scratch = reads::scratch(job.plan());
    let (scratch, files) = (scratch.compile(repo).ok()?, repo.files().ok()?);
    for one in seen.observed.touched.iter().filter(|one| one.was_missing() && one.left.is_none()) {
        let Some(inner) = seen.namer.inner(one) else { continue };
        let is_of_tree = paths::has(files, inner) || !paths::below(files, inner).is_empty();
        let is_made =
            leftovers.matches(inner) || leftovers.matches(&format!("{inner}/any")) || scratch.matches(inner);
        let users = repo.home.join(inner);
        // An app looks for its `.env` even where its job has given it every variable.
        let is_replaced = is_settings_file(inner) && host_job(job.plan(), job.unit()).is_some();
        if is_of_tree
            || is_replaced
            || is_made
            || seen.namer.is_package(inner)
            || paths::within(".git", inner).is_some()
            || !users.exists()
        {
            continue;
        }
        let glob = format!("/{}{}", globset::escape(inner), if users.is_dir() { "/**" } else { "" });
        let reason =
            format!("it failed after looking for {inner}, which git ignores, so the sandbox has no copy");
        let mut fix = allowing("copy", &glob);
        if let Some(name) = host_job(job.plan(), job.unit()) {
            fix = format!("give it what it needs in `env` or `steps` under `[jobs.{name}]`; or, {fix}");
        }
        return Some(Unverified::new(reason, fix));
    }
    None
}

/// The pre-commit framework fails a hook that changes a file. The change is undone for the next hook.
pub(super) fn check_hook(job: &Job, attempt: &mut Attempt) {
    let Some(Source::Hook { in_ci, .. }) = job.unit().check.as_ref().map(|check| &check.source) else {
        return;
    };
    let Ok(setup) = Setup::new(job, &Invocation::first(job)) else { return };
    let command = "git diff --name-only -z && git checkout --quiet -- :/".to_owned();
    let changed = Launch { command, shell: Vec::new(), ..setup.launch }.output().unwrap_or_default();
    for file in changed.split('\0').filter(|file| *in_ci && !file.is_empty()) {
        let finding = Finding::new(Level::Error, "the hook changes this file")
            .at(file, None, None)
            .rule(Some("modified"));
        attempt.explain(finding.suggestion(Some("run the hook, and commit what it changes")));
    }
}

/// Applies what a command's exit says about its findings, once they have their severities.
pub fn judge_exit(job: &Job, attempt: &mut Attempt, outcome: &mut Outcome) {
    let unit = job.unit();
    if let Some(obstacle) = attempt.obstacle.take() {
        outcome.findings.retain(|finding| finding.category != Category::Crash);
        outcome.findings.iter_mut().for_each(|finding| finding.excuse("the step could not be checked"));
        outcome.step.reason = None;
        return obstacle.mark(outcome);
    }
    if !unit.exit_decides || !attempt.is_clean() {
        return;
    }
    let is_own = |finding: &&mut Finding| finding.rule.as_deref() != Some("modified");
    for finding in outcome.findings.iter_mut().filter(is_own) {
        finding.excuse("the command passed, and CI goes by its exit code");
    }
    if outcome.step.tests.failed > 0 && unit.in_job.as_ref().is_some_and(|step| step.precedes_gap) {
        outcome.mark_unverified("tests failed, and a later step that gate does not run may be the one that fails the job for that");
    }
}
