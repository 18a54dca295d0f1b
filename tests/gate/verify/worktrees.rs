//! Where mutants are tried, and what is left afterwards.

use std::process::{Child, Stdio};

use rustix::process::Signal;

use super::{THOROUGH, WEAK, report, shop, tests_are, verify};
use crate::processes::{ends, signal};
use crate::support::{Repo, Run, eventually, text};

fn mutate(repo: &Repo) -> Run {
    verify(repo, "--review=false")
}

/// With a stash, a staged change and a deleted file besides.
fn busy_shop() -> Repo {
    let repo = shop();
    repo.sh("echo aside >>README.md; git stash -q -- README.md; git tag v1; git add shop.py; rm CLAUDE.md");
    repo
}

fn state(repo: &Repo) -> String {
    repo.sh("git status --porcelain -uall; git diff; git diff --cached; git for-each-ref; git stash list; git worktree list
        cat test_shop.py; ls ../tmp .git/worktrees 2>/dev/null | grep tree || true")
}

/// Starts a run, and waits until its tests hang on a mutant.
fn hanging(repo: &Repo) -> Child {
    let pid = repo.outside("pid");
    tests_are(repo, &format!("{THOROUGH} || {{ echo $BASHPID >{}; exec sleep 300; }}", pid.display()));
    let mut command = repo.gate_command("run verify --review=false --parallelism=1");
    let child = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    eventually("a mutant is tried", || pid.exists() && repo.read("../pid").ends_with('\n'));
    child
}

#[test]
fn nothing_is_left_after_a_pass_a_failure_or_an_interrupt() {
    let repo = busy_shop();
    let before = state(&repo);
    mutate(&repo).is("PASS");
    assert_eq!(state(&repo), before);
    mutate(tests_are(&repo, WEAK)).is("WEAK_TESTS");
    assert_eq!(state(&repo), before);
    let mut child = hanging(&repo);
    signal(&child, Signal::INT);
    assert_eq!((child.wait().unwrap().code(), state(&repo)), (Some(130), before));
    ends(&repo, "../pid");
}

#[test]
fn the_next_run_clears_what_a_killed_one_left() {
    let repo = busy_shop();
    let (before, mut child) = (state(&repo), hanging(&repo));
    signal(&child, Signal::KILL);
    child.wait().unwrap();
    assert_eq!(state(&repo), before);
    mutate(tests_are(&repo, THOROUGH)).is("PASS");
    assert_eq!(state(&repo), before);
    ends(&repo, "../pid");
}

#[test]
fn drift_is_named_and_the_worktrees_are_kept() {
    for (deed, named) in [
        ("git branch -f stray", "refs/heads/stray"),
        ("echo more >>README.md", "README.md"),
        ("git commit -q --allow-empty -m more", "HEAD"),
    ] {
        let repo = shop();
        tests_are(&repo, &format!("if $in_worktree; then {deed}; fi; {THOROUGH}"));
        let run = verify(&repo, "--review=false --parallelism=1").is("MUTATION_RESTORE_FAILED");
        has!(run.list("findings")[0]["message"], named);
        has!(report(&repo), "cache/workspaces/");
        mutate(tests_are(&repo, THOROUGH)).is("PASS");
        assert!(repo.exists(&text(&run.list("findings")[0]["data"]["worktrees"][0])));
    }
}

#[test]
fn each_worker_has_a_worktree_with_the_uncommitted_work_and_the_submodules() {
    let repo = shop();
    repo.sh("git init -q ../library; cd ../library; touch data; git add .; git commit -qm data; cd ../repo
        git -c protocol.file.allow=always submodule -q add ../library library; echo local.properties >.gitignore; touch local.properties");
    let script = format!(
        "pwd >>{}; test -f local.properties -a -f test_shop.py -a -f library/data && {THOROUGH}",
        repo.outside("places").display()
    );
    verify(tests_are(&repo, &script), "--review=false --parallelism=2").is("PASS");
    assert_eq!(repo.sh("grep cache/workspaces ../places | sort -u | wc -l").trim(), "2");
    assert!(repo.exists("library/data"));
}

#[test]
fn tests_that_cannot_tell_leave_the_step_unverified() {
    let repo = shop();
    for (script, said) in [
        ("! $in_worktree".to_owned(), "the tests fail in a copy"),
        ("true".to_owned(), "do not load the workspace's copy of shop.py"),
        (format!("{THOROUGH} || {{ echo 'E   SyntaxError'; false; }}"), "none compiles"),
    ] {
        let run = mutate(tests_are(&repo, &script)).is("BLOCKED");
        has!(run.reasons(), said);
        assert!(run.findings().is_empty());
    }
}

#[test]
fn a_file_that_is_not_loaded_hides_no_survivor_of_another() {
    let repo = shop();
    repo.write("mail.py", "def send():\n    return 1\n")
        .write("test_shop.py", format!("import mail\n{}", super::TEST));
    let run = mutate(tests_are(&repo, WEAK)).is("WEAK_TESTS");
    assert_eq!(run.findings(), ["high mutate-python shop.py:2 survived-mutation"; 3]);
}
