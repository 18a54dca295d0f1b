//! `gate setup`: shows what the plan lacks, and installs it.

use std::collections::HashSet;
use std::io::{BufRead, IsTerminal};
use std::process::Command;
use std::sync::Arc;

use indexmap::IndexSet;

use super::{Exit, print, print_wrapped};
use crate::pipeline::{Diagnostic, Diagnostics};
use crate::plan::{Plan, Purpose, Request, approval};
use crate::record::{ScopeKind, StepResult, store, unfinished};
use crate::repo::{Repo, paths};
use crate::report::progress::Progress;
use crate::setup::{self, Job, Lacking, SavedHooks};
use crate::text;

#[derive(clap::Args)]
pub struct Args {
    /// The pipeline whose tools to install
    #[arg(default_value = "stack")]
    pipeline: String,
    /// Also install what this policy needs, as `gate run --policy` names it
    #[arg(long, value_name = "POLICY")]
    policy: Vec<String>,
    /// Install without asking
    #[arg(short, long)]
    yes: bool,
}

fn shown(job: &Job) -> String {
    let place = if job.folder.is_empty() { String::new() } else { format!("  (in {})", job.folder) };
    text::inert(&format!("{}{place}", text::command_line(&job.command)))
}

fn agrees(question: &str) -> bool {
    eprint!("{question} [y/N] ");
    let answer = std::io::stdin().lock().lines().next().and_then(Result::ok).unwrap_or_default();
    matches!(answer.trim().to_lowercase().as_str(), "y" | "yes")
}

#[derive(Debug, thiserror::Error)]
enum InstallError {
    #[error("{0} is not installed")]
    Missing(String),
    #[error("it ended with {0}")]
    Failed(std::process::ExitStatus),
    #[error(transparent)]
    Path(#[from] std::env::JoinPathsError),
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

fn start(job: &Job, repo: &Repo) -> Result<(), InstallError> {
    let inherited = std::env::var_os("PATH").unwrap_or_default();
    let path = std::env::join_paths(job.path.iter().cloned().chain(std::env::split_paths(&inherited)))?;
    let folder = repo.root.join(&job.folder);
    let program = which::which_in(&job.command[0], Some(&path), &folder)
        .map_err(|_| InstallError::Missing(job.command[0].clone()))?;
    let mut command = Command::new(program);
    command
        .args(&job.command[1..])
        .current_dir(&folder)
        .env("PATH", path)
        .envs(setup::INSTALL_VARIABLES)
        // As `production`, it would keep out the packages for development.
        .env_remove("NODE_ENV")
        .stdin(std::process::Stdio::null());
    let filled = job.fills.map(|name| paths::join(&job.folder, name));
    let hooks = repo.has_git().then(|| SavedHooks::of(repo)).transpose()?;
    let status = command.status()?;
    if let Some(hooks) = hooks
        && hooks.restore()?
    {
        eprintln!("an install script changed git's hooks, and gate put yours back");
    }
    // What is installed must not show as a change.
    if let Some(filled) = filled.filter(|filled| repo.root.join(filled).is_dir())
        && !repo.ignores(&format!("{filled}/")).unwrap_or(true)
    {
        std::fs::write(repo.root.join(filled).join(".gitignore"), "*\n")?;
    }
    if status.success() { Ok(()) } else { Err(InstallError::Failed(status)) }
}

/// Gives a line for each command that failed.
fn carry_out(job: &Job, repo: &Repo) -> Result<Vec<String>, Diagnostics> {
    print(&format!("\n$ {}\n", shown(job)))?;
    let Err(why) = start(job, repo) else { return Ok(Vec::new()) };
    if job.parts.len() < 2 {
        return Ok(vec![format!("failed: {}: {}\n", shown(job), text::inert(&why.to_string()))]);
    }
    let mut failures = Vec::new();
    for command in job.parts.iter().cloned() {
        failures.extend(carry_out(&Job { command, parts: Vec::new(), ..job.clone() }, repo)?);
    }
    Ok(failures)
}

fn plan(args: &Args) -> Result<Plan, Diagnostics> {
    let repo = super::repo()?;
    let (scope, purpose) = (Some(ScopeKind::Full), Purpose::Installing);
    let request = Request {
        pipeline: args.pipeline.clone(),
        policy: args.policy.clone(),
        scope,
        purpose,
        ..Request::default()
    };
    Plan::new(&request.load(&repo)?, repo, request)
}

/// Shows some commands, and asks about them unless `--yes` was given.
fn is_agreed(args: &Args, listed: &str, question: &str) -> Result<bool, Diagnostics> {
    print_wrapped(listed)?;
    if !args.yes && !std::io::stdin().is_terminal() {
        let help = "pass `--yes` to agree to these commands".to_owned();
        return Err(Diagnostic::new("nothing was installed").help(help).into());
    }
    Ok(args.yes || agrees(question))
}

fn keep_unfinished(repo: &Repo, folders: &[String]) -> Result<(), Diagnostics> {
    unfinished::keep_folders(&repo.root, folders)
        .map_err(|error| format!("cannot write to {}: {error}", store::OUT).into())
}

/// Gives a line for each command that failed, unless no verdict depends on it.
fn install(jobs: &[Job], repo: &Repo) -> Result<Vec<String>, Diagnostics> {
    let before: HashSet<&String> = repo.status()?.uncommitted().collect();
    let (mut failures, mut incomplete) = (Vec::new(), unfinished::folders(&repo.root));
    // Half of the packages must not later be taken for all of them, even if gate is interrupted.
    let filling = Vec::from_iter(jobs.iter().filter(|job| job.fills.is_some()).map(|job| job.folder.clone()));
    incomplete.retain(|folder| !filling.contains(folder));
    keep_unfinished(repo, &[&incomplete[..], &filling].concat())?;
    for job in jobs {
        let failed = carry_out(job, repo)?;
        if job.fills.is_some() && !failed.is_empty() {
            incomplete.push(job.folder.clone());
        }
        if !job.is_optional {
            failures.extend(failed);
        } else if !failed.is_empty() {
            print_wrapped(&format!(
                "{}A run can pass without it, and reports what it could not check.\n",
                failed.concat()
            ))?;
        }
    }
    keep_unfinished(repo, &incomplete)?;
    let after = Repo::discover(&repo.root)?;
    let changed: Vec<&String> =
        after.status()?.unstaged.iter().filter(|file| !before.contains(*file)).collect();
    if !changed.is_empty() {
        failures.push(text::inert(&format!("an install script changed {}", text::some_of(&changed))) + "\n");
    }
    Ok(failures)
}

pub fn run(args: Args) -> Exit {
    let (mut tried, mut failures) = (HashSet::new(), Vec::new());
    let (mut is_stuck, repo) = (false, super::repo()?);
    let (mut incomplete, asking) = (unfinished::folders(&repo.root), unfinished::steps(&repo.root));
    if !asking.is_empty() {
        incomplete.extend(setup::incomplete_projects(&plan(&args)?, &asking));
    }
    // What is installed may show that more is needed, such as a browser for a test runner.
    let (plan, mut by_hand) = loop {
        let plan = plan(&args)?;
        let Lacking { toolchains, jobs, by_hand } = setup::lacking(&plan, &incomplete);
        let mut untried = |mut jobs: Vec<Job>| {
            jobs.retain(|job| tried.insert(job.key()));
            jobs
        };
        let toolchains = untried(toolchains);
        let is_toolchain = !toolchains.is_empty();
        let jobs = if is_toolchain { toolchains } else { untried(jobs) };
        if jobs.is_empty() || is_stuck {
            break (plan, by_hand);
        }
        let listed: String = jobs.iter().map(|job| format!("  {}\n", shown(job))).collect();
        if !is_agreed(&args, &listed, "Run these? They may run the install scripts of the packages.")? {
            return print("nothing was installed\n").map(|_| 1);
        }
        let failed = install(&jobs, &plan.repo)?;
        if !is_toolchain {
            (is_stuck, incomplete) = (!failed.is_empty(), Vec::new());
        }
        failures.extend(failed);
    };

    let pending: IndexSet<String> = approval::pending(&plan).into_iter().map(|(_, text)| text).collect();
    if !pending.is_empty() {
        let lines =
            pending.iter().flat_map(|text| text.lines()).map(|line| format!("  {}\n", text::inert(line)));
        let listed = format!(
            "gate cannot confine commands on this system, and would run these:\n{}",
            String::from_iter(lines)
        );
        if !is_agreed(
            &args,
            &listed,
            "Approve them? They run in a copy of the tree, but can reach all your files and servers.",
        )? {
            return print("nothing was approved\n").map(|_| 1);
        }
        for text in &pending {
            approval::approve(&plan, text).map_err(|error| format!("cannot keep the approval: {error}"))?;
        }
    }
    // The jobs install their own packages, so a failure above does not concern them.
    let warmed = setup::warm::workspaces(plan, Arc::new(Progress::new("", 0, false)))?;
    for line in warmed.failures {
        failures.push(format!("failed: {}\n", text::inert(&line)));
    }

    let was_idle = tried.is_empty() && pending.is_empty() && failures.is_empty() && !warmed.has_installed;
    if was_idle && by_hand.is_empty() {
        for StepResult { id, reason, .. } in asking {
            by_hand.push(format!("what {id} lacked when it last ran ({})", reason.unwrap_or_default()));
        }
    }
    let by_hand: String =
        by_hand.iter().map(|line| format!("to install yourself: {}\n", text::inert(line))).collect();
    if was_idle {
        return print_wrapped(if by_hand.is_empty() { "nothing is missing\n" } else { &by_hand });
    }
    let pipeline = if args.pipeline == "stack" { super::selection::DEFAULT } else { &args.pipeline };
    let next = Request { pipeline: pipeline.to_owned(), policy: args.policy.clone(), ..Request::default() };
    let words =
        [vec!["gate".to_owned(), "run".to_owned()], super::selection::words(&next.without_credentials())]
            .concat();
    let ending = if failures.is_empty() {
        format!("next: `{}`\n", text::inert(&text::command_line(&words)))
    } else {
        String::new()
    };
    print_wrapped(&format!("\n{}{by_hand}{ending}", failures.concat()))
        .map(|_| u8::from(!failures.is_empty()))
}
