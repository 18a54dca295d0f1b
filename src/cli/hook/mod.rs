//! `gate hook`: git's hooks, and the stop hooks of coding agents.

mod agents;
mod git;
mod install;
mod kind;
mod lefthook;
mod message;
mod script;
mod stop;

use super::Exit;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Install a hook for git or a coding agent, and keep any existing hook
    Install(Box<install::Args>),
    /// Remove gate from a hook
    Uninstall { hook: kind::Hook },
    /// Run a git hook's checks. Installed hooks call this
    #[command(subcommand)]
    Run(Box<git::Command>),
    /// Run as a coding agent's stop hook, and send the agent back if a check fails
    Agent(Box<stop::Args>),
    #[command(hide = true)]
    Pushed,
}

pub fn run(command: Command) -> Exit {
    match command {
        Command::Install(args) => install::add(*args),
        Command::Uninstall { hook } => install::remove(hook),
        Command::Run(command) => git::run(*command),
        Command::Agent(args) => stop::run(*args),
        Command::Pushed => {
            Err("an earlier gate wrote this hook; run `gate hook install pre-push` again".to_owned().into())
        }
    }
}
