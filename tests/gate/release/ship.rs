//! `gate ship`.

use super::{cover, project};
use crate::support::Repo;

const TASKS: &str = "### TASK-002: The API\n**Status:** DONE\n**output_files:**\n- src/api/\n- `src/[id].js`\n- src/app.js\n\n\
    ### TASK-001: The page\n**Status:** DONE\n**output_files:** src/*.css, src/api/a.js\n\n\
    ### TASK-003: Done before\n**Status:** DONE\n**output_files:** README.md\n";

fn with_work() -> Repo {
    let repo = project();
    repo.write(".agent/TASK-GRAPH.md", TASKS).branch();
    ["src/api/a.js", "src/[id].js", "src/i.js", "src/a b.css"]
        .iter()
        .for_each(|file| _ = repo.write(file, ""));
    repo.sh("git add src/i.js; rm src/app.js");
    repo
}

#[track_caller]
fn refuses(repo: &Repo, why: &str) {
    let before = (repo.status(), repo.sh("git rev-parse HEAD"));
    let output = repo.gate("ship");
    assert_eq!(
        (output.code, (repo.status(), repo.sh("git rev-parse HEAD"))),
        (1, before),
        "{}",
        output.all()
    );
    has!(output.stderr, why);
}

#[test]
fn each_task_gets_a_commit_and_nothing_is_pushed() {
    let repo = with_work();
    repo.sh("git init -q --bare ../remote; git remote add origin ../remote");
    repo.run("release").is("SHIP");
    let before = repo.status();
    has!(repo.gate("ship --dry-run").stdout, "would commit TASK-002: The API\n  src/[id].js\n");
    assert_eq!(repo.status(), before);

    let output = repo.gate("ship");
    has!(
        output.all(),
        "git push --set-upstream origin change",
        "gh pr create",
        "artifacts/verification/PR_BODY.md"
    );
    let log = repo
        .sh("git log --reverse --format=%s --name-only --no-renames main.. | grep -v '^artifacts/' | grep .");
    let expected = "TASK-002: The API\nsrc/[id].js\nsrc/api/a.js\nsrc/app.js\nTASK-001: The page\nsrc/a b.css\n\
        Add what belongs to no task\nsrc/i.js\n";
    assert_eq!(
        (log.as_str(), repo.status(), repo.sh("git ls-remote origin")),
        (expected, String::new(), String::new())
    );
    has!(repo.read("artifacts/verification/PR_BODY.md"), "SHIP", "TASK-001: The page", "2 passed, 0 failed");

    let again = repo.gate("ship");
    assert!(again.code == 0 && !again.stdout.contains("committed"), "{}", again.all());
}

#[test]
fn only_a_whole_run_that_said_ship_of_this_tree_will_do() {
    let repo = with_work();
    refuses(&repo, "has not run here");
    repo.run("release").is("SHIP");
    repo.write("src/i.js", "edited");
    refuses(&repo, "the tree has changed");
    repo.run("release --skip lint").is("SHIP");
    refuses(&repo, "partial");
    repo.run("release --update=performance");
    refuses(&repo, "said BLOCKED");
    cover(&repo, 1, 10);
    repo.run("release");
    refuses(&repo, "said NO-SHIP");
    assert_eq!(repo.gate("ship --allow-conditional").code, 1);
    cover(&repo, 6, 10);
    repo.run("release");
    repo.run("quick");
    refuses(&repo, "--allow-conditional");
    assert_eq!(repo.gate("ship --allow-conditional").code, 0);
    has!(repo.read("artifacts/verification/PR_BODY.md"), "CONDITIONAL", "under 70%");
}

#[test]
fn a_hook_that_refuses_or_edits_stops_it() {
    let repo = with_work();
    repo.run("release").is("SHIP");
    let output = repo.script(".git/hooks/pre-commit", "echo not today; exit 1").gate("ship");
    assert!(
        output.code != 0 && output.stderr.contains("not today") && !output.stdout.contains("git push"),
        "{}",
        output.all()
    );
    let output = repo.script(".git/hooks/pre-commit", "echo unjudged >> src/i.js").gate("ship");
    assert!(
        output.code == 1 && output.stderr.contains("hook") && !output.stdout.contains("git push"),
        "{}",
        output.all()
    );
}

#[test]
fn a_new_private_file_is_never_committed() {
    for (file, staging) in [(".env", "true"), ("deploy/Site.PEM", "git add deploy")] {
        let repo = with_work();
        repo.write(file, "DEBUG=1\n").sh(staging);
        repo.run("release").is("SHIP");
        refuses(&repo, &format!("may hold credentials: {file}"));
        assert_eq!(repo.gate("ship --dry-run").code, 1);
    }
}

#[test]
fn a_private_file_that_is_tracked_may_change_or_stop_being_tracked() {
    let repo = with_work();
    repo.write(".npmrc", "a=1\n").write(".env", "A=1\n").commit().write(".npmrc", "a=2\n");
    repo.write(".gitignore", ".env\n").sh("git rm -q --cached .env");
    repo.run("release").is("SHIP");
    repo.sh("$GATE ship");
    assert_eq!(
        (repo.sh("git show HEAD:.npmrc; git ls-files .env"), repo.exists(".env")),
        ("a=2\n".into(), true)
    );
}

#[test]
fn what_was_judged_and_would_be_left_out_stops_it() {
    let library = "git init -q ../lib; git -C ../lib commit -q --allow-empty -m a; \
        git -c protocol.file.allow=always submodule add -q ../lib lib";
    for (setup, why) in [
        (
            "echo '*.sql' >../ignore; git config --global core.excludesFile $PWD/../ignore; touch a.sql",
            "list would leave out: a.sql",
        ),
        ("git update-index --assume-unchanged README.md; echo more >>README.md", "not to see: README.md"),
        ("git update-index --skip-worktree README.md; echo more >>README.md", "not to see: README.md"),
        (&format!("{library}; touch lib/conf"), "not committed: lib/conf"),
        ("git init -q inner; touch inner/a", "would be left out: inner/"),
    ] {
        let repo = with_work();
        repo.sh(setup);
        repo.run("release").is("SHIP");
        refuses(&repo, why);
    }
    let repo = with_work();
    repo.sh(library);
    repo.run("release").is("SHIP");
    has!(repo.sh("$GATE ship >/dev/null; git status --porcelain; git ls-tree HEAD lib"), "160000 commit");
}

#[test]
fn commits_that_a_hook_spoils_or_cuts_short_are_taken_back() {
    for hook in [
        "git update-index --cacheinfo 100644,$(echo unjudged | git hash-object -w --stdin),README.md",
        "git add --force .env",
        "! git diff --cached --name-only | grep -q css",
    ] {
        let repo = with_work();
        repo.write(".git/info/exclude", ".env\nartifacts/\n")
            .write(".env", "A=1\n")
            .run("release")
            .is("SHIP");
        let state = || (repo.status(), repo.sh("git rev-parse HEAD"));
        let before = state();
        let output = repo.script(".git/hooks/pre-commit", hook).gate("ship");
        assert_eq!((output.code != 0, state()), (true, before), "{}", output.all());
    }
}

#[test]
fn a_clean_default_branch_gets_no_commit_of_reports() {
    let repo = project();
    repo.run("release").is("SHIP");
    let (head, output) = (repo.sh("git rev-parse HEAD"), repo.gate("ship"));
    has!(output.stdout, "Nothing to ship");
    assert_eq!((output.code, repo.sh("git rev-parse HEAD")), (0, head));
}
