//! The command line: one file for each command.

mod attest;
mod child;
mod console;
pub mod environment;
mod examples;
mod fix;
mod flaky;
mod hook;
mod import;
mod init;
mod list;
mod mcp;
mod measure_base;
mod merge;
mod pack;
mod pack_test;
mod parse;
mod plan;
mod reference;
mod report;
mod run;
mod schema;
mod selection;
mod setup;
mod ship;
mod show;
mod standing;
mod subject;
mod validate;
mod watch;

use std::path::PathBuf;

use clap::{CommandFactory, Parser, Subcommand};

use crate::repo::Repo;
use console::{Exit, audience, complain, print, print_as, print_wrapped, repo};

/// May this change go on?
///
/// gate runs a team's checks side by side, reads what the tools print into findings, and reduces
/// those to a verdict. What could not be checked is never reported as passed.
#[derive(Parser)]
#[command(
    name = "gate",
    version,
    after_help = "Exit codes: 0 may go on, 1 may not, 2 bad invocation or pipeline, 3 could not verify."
)]
struct Cli {
    /// Start in this folder
    #[arg(short = 'C', value_name = "DIR", global = true, value_hint = clap::ValueHint::DirPath)]
    folder: Option<PathBuf>,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run a pipeline and give its verdict
    Run(run::Args),
    /// Apply the tools' safe fixes to the files in scope, and then run
    Fix(fix::Args),
    /// Show what would run, and why the rest would not
    Plan(plan::Args),
    /// Install the packages and tools that the checks need
    Setup(setup::Args),
    /// Find the mistakes in pipelines without running them
    Validate(validate::Args),
    /// List the pipelines, or the tools, formats, checks, keys or commands
    List(list::Args),
    /// Print the settings and rules of a pipeline, with the origin of each value
    Show(show::Args),
    /// Print what gate reads from a tool's output
    Parse(parse::Args),
    /// Print a report of an earlier run
    Report(report::Args),
    /// Give the verdict of a run from the records of its shards
    Merge(merge::Args),
    /// Write short pipelines for this repository, and a CI workflow
    Init(init::Args),
    /// Print the repository's CI jobs and hooks as a pipeline
    Import,
    /// Add, update, list and test packs of shared presets
    #[command(subcommand)]
    Pack(pack::Command),
    /// Run gate from git's hooks, or a coding agent's
    #[command(subcommand)]
    Hook(hook::Command),
    /// Start a Model Context Protocol server on stdio, for a coding agent
    Mcp,
    /// Commit the work that the latest run passed, and print the commands that open its pull request
    Ship(ship::Args),
    /// Sign that a commit passed a policy, and verify that
    #[command(subcommand)]
    Attest(attest::Command),
    /// List, decide and clear flaky tests
    #[command(subcommand)]
    Flaky(flaky::Command),
    /// Print the JSON Schema of one of gate's files
    Schema(schema::Args),
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
    #[command(hide = true)]
    MeasureBase,
}

pub fn main() -> u8 {
    let args = selection::inputs_as_flags(std::env::args_os().collect(), Cli::command);
    // To a coding agent, 2 from its stop hook means "go on working".
    let is_stop_hook = args.windows(2).any(|pair| pair[0] == "hook" && pair[1] == "agent");
    let bad_invocation = if is_stop_hook { 1 } else { 2 };
    let cli = match Cli::try_parse_from(&args) {
        Ok(cli) => cli,
        Err(error) => {
            error.print().ok();
            if !error.use_stderr() {
                return 0;
            }
            withdraw_reports(&args);
            return bad_invocation;
        }
    };
    dispatch(cli).unwrap_or_else(|faults| {
        complain(&faults);
        bad_invocation
    })
}

/// A run with a bad flag cannot start either, and must not leave the last one's reports standing.
fn withdraw_reports(args: &[std::ffi::OsString]) -> Option<()> {
    let read = Cli::command().ignore_errors(true).try_get_matches_from(args).ok()?;
    let pipeline =
        read.subcommand_matches("run")?.get_one::<String>("pipeline").map_or("quick", String::as_str);
    let folder =
        std::env::current_dir().ok()?.join(read.get_one::<PathBuf>("folder").cloned().unwrap_or_default());
    standing::withdraw_last(&Repo::discover(&folder).ok()?.root, pipeline);
    Some(())
}

fn dispatch(cli: Cli) -> Exit {
    let started_in = std::env::current_dir().unwrap_or_default();
    if let Some(folder) = &cli.folder {
        std::env::set_current_dir(folder)
            .map_err(|error| format!("cannot go to {}: {error}", folder.display()))?;
    }
    match cli.command {
        Command::Run(args) => run::run(args, cli.folder, started_in),
        Command::Fix(args) => fix::run(args, cli.folder),
        Command::Plan(args) => plan::run(args),
        Command::Validate(args) => validate::run(args),
        Command::List(args) => list::run(args),
        Command::Show(args) => show::run(args),
        Command::Parse(args) => parse::run(args),
        Command::Report(args) => report::run(args),
        Command::Merge(args) => merge::run(args),
        Command::Setup(args) => setup::run(args),
        Command::Init(args) => init::run(args),
        Command::Import => import::run(),
        Command::Pack(command) => pack::run(command),
        Command::Hook(command) => hook::run(command),
        Command::MeasureBase => measure_base::run(),
        Command::Mcp => mcp::run(),
        Command::Ship(args) => ship::run(args),
        Command::Attest(command) => attest::run(command),
        Command::Flaky(command) => flaky::run(command),
        Command::Schema(args) => schema::run(args),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "gate", &mut script);
            print(&String::from_utf8_lossy(&script))
        }
    }
}
