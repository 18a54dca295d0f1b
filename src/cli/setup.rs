//! `gate setup`: shows what the plan lacks, and installs it.

use std::io::{BufRead, IsTerminal};
use std::process::Command;

use super::{Exit, print};
use crate::pipeline::{Diagnostic, Diagnostics};
use crate::plan::{Plan, Request};
use crate::record::ScopeKind;
use crate::repo::{Repo, paths};
use crate::setup::{self, Job};
use crate::text;

#[derive(clap::Args)]
pub struct Args {
    /// The pipeline whose tools to install
    #[arg(default_value = "stack")]
    pipeline: String,
    /// Install without asking
    #[arg(short, long)]
    yes: bool,
}

fn shown(job: &Job) -> String {
    let place = if job.folder.is_empty() { String::new() } else { format!("  (in {})", job.folder) };
    text::inert(&format!("{}{place}", text::command_line(&job.command)))
}

fn agrees() -> bool {
    eprint!("Run these? They may run the install scripts of the packages. [y/N] ");
    let answer = std::io::stdin().lock().lines().next().and_then(Result::ok).unwrap_or_default();
    matches!(answer.trim().to_lowercase().as_str(), "y" | "yes")
}

fn start(job: &Job, repo: &Repo) -> Result<(), String> {
    let inherited = std::env::var_os("PATH").unwrap_or_default();
    let path = std::env::join_paths(job.path.iter().cloned().chain(std::env::split_paths(&inherited)))
        .map_err(|error| error.to_string())?;
    let folder = repo.root.join(&job.folder);
    let program = which::which_in(&job.command[0], Some(&path), &folder)
        .map_err(|_| format!("{} is not installed", job.command[0]))?;
    let mut command = Command::new(program);
    command
        .args(&job.command[1..])
        .current_dir(&folder)
        .env("PATH", path)
        .envs(setup::QUIET_VARIABLES)
        .stdin(std::process::Stdio::null());
    let status = command.status().map_err(|error| error.to_string())?;
    // What is installed must not show as a change.
    for name in ["node_modules", ".venv", "vendor"]
        .into_iter()
        .filter(|name| job.fills == Some(*name) && folder.join(name).is_dir())
    {
        if !repo.ignores(&(paths::join(&job.folder, name) + "/")).unwrap_or(true) {
            std::fs::write(folder.join(name).join(".gitignore"), "*\n").map_err(|error| error.to_string())?;
        }
    }
    if status.success() { Ok(()) } else { Err(format!("it ended with {status}")) }
}

/// Gives a line for each command that failed.
fn carry_out(job: &Job, repo: &Repo) -> Result<Vec<String>, Diagnostics> {
    print(&format!("\n$ {}\n", shown(job)))?;
    let Err(why) = start(job, repo) else { return Ok(Vec::new()) };
    if job.parts.len() < 2 {
        return Ok(vec![format!("failed: {}: {}\n", shown(job), text::inert(&why))]);
    }
    let mut failures = Vec::new();
    for command in job.parts.iter().cloned() {
        failures.extend(carry_out(&Job { command, parts: Vec::new(), ..job.clone() }, repo)?);
    }
    Ok(failures)
}

pub fn run(args: Args) -> Exit {
    let repo = super::repo()?;
    let request = Request { pipeline: args.pipeline, scope: Some(ScopeKind::Full), ..Request::default() };
    let plan = Plan::new(&request.load(&repo)?, repo.clone(), request)?;
    let lacking = setup::lacking(&plan);
    let by_hand: String =
        lacking.by_hand.iter().map(|line| format!("to install yourself: {}\n", text::inert(line))).collect();
    if lacking.jobs.is_empty() {
        return print(&if by_hand.is_empty() { "nothing is missing\n".to_owned() } else { by_hand });
    }
    print(&lacking.jobs.iter().map(|job| format!("  {}\n", shown(job))).collect::<String>())?;
    if !args.yes && !std::io::stdin().is_terminal() {
        return Err(Diagnostic::new("nothing was installed")
            .help("pass `--yes` to run these commands".to_owned())
            .into());
    }
    if !args.yes && !agrees() {
        return print("nothing was installed\n").map(|_| 1);
    }
    let before = repo.status()?.uncommitted().cloned().collect::<std::collections::BTreeSet<_>>();
    let mut failures = Vec::new();
    for job in &lacking.jobs {
        failures.extend(carry_out(job, &repo)?);
    }
    let after = Repo::discover(&repo.root)?;
    let changed: Vec<&String> =
        after.status()?.unstaged.iter().filter(|file| !before.contains(*file)).collect();
    failures.extend(
        (!changed.is_empty())
            .then(|| text::inert(&format!("an install script changed {}", text::some_of(&changed))) + "\n"),
    );
    let ending = if failures.is_empty() { "next: `gate run`\n" } else { "" };
    print(&format!("\n{}{by_hand}{ending}", failures.concat())).map(|_| u8::from(!failures.is_empty()))
}
