//! Runs the steps' fixes in a workspace, and tells which findings they would fix.

use std::collections::BTreeMap;
use std::io;

use tokio::sync::watch;
use tokio::time::Instant;

use super::batches;
use super::setup::Setup;
use crate::plan::{Gate, Plan, Unit};
use crate::process::{self, Capture, Ending, Stop};
use crate::record::{Category, Finding, ScopeKind};
use crate::repo::files;
use crate::repo::fixes::Fix;
use crate::text;

/// The rule of a finding that a formatter's diff gives.
const FORMAT: &str = "format";
/// A shell's exit code for a program that it cannot start.
const CANNOT_START: i32 = 126;

/// A formatter that the repository does not ask for must not rewrite its files.
fn fixes(unit: &Unit) -> bool {
    let is_unasked = unit.is_advisory() && unit.check.is_none();
    unit.commands.fix.is_some()
        && unit.gate == Gate::Open
        && unit.part_of.is_none()
        && !unit.is_sandboxed()
        && !is_unasked
}

fn is_formatter(unit: &Unit) -> bool {
    unit.tool.as_ref().is_some_and(|tool| tool.formats)
}

/// Whether `gate fix` may change a file.
fn is_in_scope(plan: &Plan, file: &String) -> bool {
    let is_staging = plan.request.scope.unwrap_or(plan.pipeline.scope) == ScopeKind::Staged;
    plan.scope.kind == ScopeKind::Full && !is_staging || plan.scope.files.binary_search(file).is_ok()
}

/// The files that a step's fix may change. One that names no files may change any in scope.
fn targets(plan: &Plan, unit: &Unit) -> Vec<String> {
    let is_open = unit.step.files.is_empty() && unit.selection.files.is_empty();
    let own = if is_open { plan.repo.files().unwrap_or_default() } else { &unit.selection.files };
    own.iter().filter(|file| is_in_scope(plan, file)).cloned().collect()
}

fn all_targets(plan: &Plan) -> Vec<String> {
    let mut files: Vec<String> =
        plan.units.iter().filter(|unit| fixes(unit)).flat_map(|unit| targets(plan, unit)).collect();
    files.sort_unstable();
    files.dedup();
    files
}

/// A tool's output may say that it has a fix, which counts only if `gate fix` would run that on the file.
pub(super) fn mark(plan: &Plan, unit: &Unit, findings: &mut [Finding]) {
    for finding in findings {
        let is_layout = finding.category == Category::Lint
            && (is_formatter(unit) || finding.rule.as_deref() == Some(FORMAT));
        finding.fixable = (finding.fixable || is_layout)
            && fixes(unit)
            && finding.file.as_ref().is_some_and(|file| is_in_scope(plan, file));
    }
}

/// What the fixes came to.
#[derive(Default)]
pub struct Fixed {
    pub fixes: BTreeMap<String, Fix>,
    /// A line for each fix that broke down.
    pub faults: Vec<String>,
}

#[derive(Debug, thiserror::Error)]
enum Broken {
    #[error("{0}")]
    Unready(crate::unverified::Unverified),
    #[error("it timed out")]
    TimedOut,
    #[error("it was killed")]
    Killed,
    #[error("it exited with code {0}: {1}")]
    Exit(i32, String),
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// One step at a time, linters before formatters, since a linter's fix may need formatting.
pub async fn run(plan: &Plan) -> io::Result<Fixed> {
    let mut units: Vec<&Unit> = plan.units.iter().filter(|unit| fixes(unit)).collect();
    units.sort_by_key(|unit| is_formatter(unit));
    let root = &plan.repo.root;
    let read = |file: &str| files::read(root, file);
    // A tool may rewrite files that are not its to fix, so each gets its own as the last fix left them.
    let original: BTreeMap<String, Vec<u8>> =
        all_targets(plan).into_iter().filter_map(|file| Some((file.clone(), read(&file)?))).collect();
    let mut fixed = Fixed::default();
    for unit in units {
        let mut files = targets(plan, unit);
        files.retain(|file| original.contains_key(file));
        if files.is_empty() {
            continue;
        }
        let current = |fixed: &Fixed, file: &String| {
            fixed.fixes.get(file).map_or(&original[file], |fix| &fix.after).clone()
        };
        for file in &files {
            let content = current(&fixed, file);
            if read(file).as_ref() != Some(&content) {
                files::write(root, file, &content)?;
            }
        }
        if let Err(why) = attempt(plan, unit, &files).await {
            fixed.faults.push(format!("the fixes of {} were not taken: {why}", unit.id));
            continue;
        }
        for file in files {
            let Some(after) = read(&file).filter(|after| *after != current(&fixed, &file)) else { continue };
            let before = original[&file].clone();
            let fix = fixed.fixes.entry(file).or_insert(Fix { before, ..Fix::default() });
            fix.after = after;
            fix.steps.push(unit.id.clone());
        }
    }
    fixed.fixes.retain(|_, fix| fix.before != fix.after);
    Ok(fixed)
}

async fn attempt(plan: &Plan, unit: &Unit, files: &[String]) -> Result<(), Broken> {
    let scratch = tempfile::Builder::new().prefix("gate-fix-").tempdir()?;
    let (out, log) = (scratch.path().join("out"), scratch.path().join("log"));
    batches::prepare_out(unit, &out)?;
    let context = unit.context_with_files();
    let mut setup = Setup::at(plan, unit, &unit.id, &context, &plan.repo.root, out, String::new())
        .map_err(Broken::Unready)?;
    let Some(fix) = &unit.commands.fix else { return Ok(()) };
    let commands = batches::split(fix, &setup.context, files, &setup.folder, unit.reads.has("files"));
    let deadline = unit.timeout.map(|timeout| Instant::now() + timeout);
    let findings_codes = &unit.commands.exit_codes;
    let is_sound = |code: i32| {
        code == 0 || findings_codes.contains(&code) || findings_codes.is_empty() && code < CANNOT_START
    };
    // An interrupt ends gate itself, and the command with it.
    let (_sender, stop) = watch::channel(Stop::No);
    for command in commands.map_err(Broken::Unready)?.concat() {
        setup.launch.command = command;
        let mut capture = Capture::new(log.clone(), None, None);
        match process::run(&setup.launch, &mut capture, deadline, stop.clone()).await? {
            Ending::Exited(code) if is_sound(code) => {}
            Ending::Exited(code) => {
                let last_line = capture.ending().lines().last().map(|line| text::clip(line.trim(), 200));
                return Err(Broken::Exit(code, last_line.unwrap_or_default()));
            }
            Ending::TimedOut => return Err(Broken::TimedOut),
            Ending::Killed { .. } | Ending::Interrupted => return Err(Broken::Killed),
        }
    }
    Ok(())
}
