//! What git's hooks do.

use std::io::IsTerminal;
use std::path::PathBuf;

use indexmap::IndexSet;

use super::message;
use crate::cli::run::{self, Output};
use crate::cli::selection::{self, Selection};
use crate::cli::{self, Exit, child, fix};
use crate::pipeline::Diagnostics;
use crate::plan::Request;
use crate::record::ScopeKind;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Check what is staged
    PreCommit {
        #[command(flatten)]
        selection: Selection,
        /// Apply the safe fixes and stage them
        #[arg(long)]
        fix: bool,
    },
    /// Check each commit that is being pushed
    PrePush(Selection),
    /// Check a commit message
    CommitMsg {
        /// What the first line must match [default: the repository's commitlint decides]
        #[arg(long, value_name = "REGEX")]
        pattern: Option<String>,
        file: PathBuf,
    },
}

pub fn run(command: Command) -> Exit {
    match command {
        Command::PreCommit { selection, fix } => commit(selection.into(), fix),
        Command::PrePush(selection) => push(selection.into()),
        Command::CommitMsg { pattern, file } => {
            let repo = cli::repo()?;
            message::Rule::of(&repo, pattern.as_deref())?.judge(&repo, &file)
        }
    }
}

fn commit(request: Request, fixes: bool) -> Exit {
    let home = cli::repo()?;
    // Such a commit changes no file, as when only a message is amended.
    if home.has_git() && home.status()?.staged.is_empty() {
        return Ok(0);
    }
    let (request, output) = (Request { scope: Some(ScopeKind::Staged), ..request }, Output::plain());
    if fixes {
        fix::and_judge(home, request, &output, None)
    } else {
        run::judge(home, request, &output, None)
    }
}

/// The names of what is pushed.
fn pushed() -> Result<Vec<String>, Diagnostics> {
    // The framework has read git's lines. It names no commit for a branch that starts at the root.
    let of_framework =
        ["PRE_COMMIT_TO_REF", "PRE_COMMIT_LOCAL_BRANCH"].iter().find_map(|name| std::env::var(name).ok());
    if of_framework.is_some() || std::env::var_os("PRE_COMMIT").is_some() || std::io::stdin().is_terminal() {
        return Ok(vec![of_framework.unwrap_or("HEAD".into())]);
    }
    let lines = std::io::read_to_string(std::io::stdin())
        .map_err(|error| format!("cannot read what is pushed: {error}"))?;
    Ok(lines.lines().filter_map(|line| line.trim_end().rsplit(' ').nth(2)).map(str::to_owned).collect())
}

fn push(request: Request) -> Exit {
    let repo = cli::repo()?;
    let mut commits = IndexSet::new();
    for name in pushed()? {
        // A deletion names no commit.
        commits.extend(repo.commit_named(&name)?);
    }
    for commit in commits {
        if repo.is_on_a_remote(&commit)? {
            continue;
        }
        let scope = request.scope.or(Some(ScopeKind::Changed));
        let words = selection::words(&Request { commit: Some(commit), scope, ..request.clone() });
        let exit = child::in_view("run", &words).map_err(|error| format!("cannot start gate: {error}"))?;
        if exit != 0 {
            return Ok(exit);
        }
    }
    Ok(0)
}
