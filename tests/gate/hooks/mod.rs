//! Commits, pushes, fixes and coding agents.

mod agents;
mod fix;
mod git;
mod losses;
mod mcp;
mod trees;
mod workspaces;

use crate::support::Repo;

/// Finds `bad` and `ugly` in text files, and fixes `ugly`.
const WORDS: &str = r#"
read_only = true
scope = "changed"

[steps.words]
files = ["*.txt"]
run = "! grep -HnE 'bad|ugly' -- {{ files }} | sed 's/:\\([0-9]*\\):/:\\1: error: /' | grep ."
parse = "gcc"
fix = "sed -i.gate~ s/ugly/neat/ {{ files }}"
"#;

/// A repository with this `quick` committed, and gate on PATH.
fn with_quick(pipeline: &str) -> Repo {
    let repo = Repo::new();
    repo.sh("mkdir ../bin; ln -s \"$GATE\" ../bin/gate");
    repo.write(".gate/quick.toml", pipeline).write("a.txt", "fine\n").commit();
    repo
}

/// All that gate must leave as it is.
fn state(repo: &Repo) -> String {
    repo.sh("cksum .git/index; git stash list; git worktree list; git for-each-ref
             find . -path ./.git -prune -o -path ./.gate/out -prune -o -type f -exec cksum {} + | sort")
}
