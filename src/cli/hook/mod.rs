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
    /// Have git or a coding agent run gate, beside any hook that is there
    Install(Box<install::Args>),
    /// Take gate out of a hook
    Uninstall { hook: kind::Hook },
    /// Do what an installed git hook does
    #[command(subcommand)]
    Run(Box<git::Command>),
    /// Answer a coding agent's stop hook: block with what must be fixed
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
