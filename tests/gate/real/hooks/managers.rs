//! One working day under each hook manager.

use std::os::unix::process::CommandExt;
use std::process::Stdio;

use super::{PYTHON, equipped, project};
use crate::support::{Repo, eventually};

/// Stands for tests, which need every module that is imported. Its fix waits while `$SIDE/hold` is there.
const STACK: &str = r#"
--- .gate/stack.toml
extends = ["gate:stack"]
[steps.imports-exist]
stage = "tests"
files = ["*.py"]
run = "python3 -B main.py"
fix = 'while [ -e "$SIDE/hold" ]; do : >main.py; touch "$SIDE/begun"; sleep 0.05; done'
--- main.py
A = 1
"#;
const LONG: &str = "A   = 2\nB = 2\nC = 3\nD = 4\nE = 5\nF = 6\n";

/// `prepare` sets the manager up, with a hook of the team's own that adds a line to `$SIDE/theirs`.
fn day(files: &str, prepare: &str) {
    let repo = equipped(project(&format!("{PYTHON}{STACK}{files}")));
    let side = repo.outside("").display().to_string();
    let repo = repo.env("SIDE", side);
    repo.sh(&format!("{prepare}; gate hook install pre-commit --fix; gate hook install pre-push; {prepare}"));
    repo.sh("git add -A; git commit -q --allow-empty --no-verify -m hooks; git branch -f main
             git init -q --bare ../remote; git remote add origin \"$SIDE/remote\"; git push -q --no-verify origin main; git push -qu --no-verify origin change");

    a_partly_staged_file(&repo);
    an_interrupt_in_mid_fix(&repo);
    a_forgotten_file(&repo);
    a_merge_and_a_rebase(&repo);
    a_push_of_another_branch(&repo);
    // husky keeps its scripts in the working tree.
    a_linked_worktree(&repo, if prepare == "husky" { prepare } else { ":" });
}

fn a_partly_staged_file(repo: &Repo) {
    repo.write("main.py", LONG)
        .sh("git add main.py; echo 'unstaged = (' >>main.py; echo '(' >scratch.py; git commit -qm partly");
    let fixed = LONG.replace("A   =", "A =");
    assert_eq!(
        (repo.sh("git show HEAD:main.py"), repo.read("main.py")),
        (fixed.clone(), fixed + "unstaged = (\n")
    );
    assert!(repo.exists("../theirs"));
    repo.sh("rm scratch.py; git checkout -q main.py");
}

fn an_interrupt_in_mid_fix(repo: &Repo) {
    let staged = LONG.replace("A   = 2", "A   = 3");
    repo.write("main.py", &staged).sh("git add main.py; echo 'G = 7' >>main.py; touch ../hold");
    let mut git = repo
        .command("git")
        .args(["commit", "-qm", "cut"])
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .process_group(0)
        .spawn()
        .unwrap();
    eventually("the fix begins", || repo.exists("../begun"));
    repo.sh(&format!("kill -INT -- -{}", git.id()));
    assert!(!git.wait().unwrap().success());
    // A manager may still be putting back what it hid, and git removes a file before it writes it.
    eventually("the file is whole", || repo.sh("cat main.py || true") == format!("{staged}G = 7\n"));
    eventually("the hook has ended", || {
        repo.sh(&format!("kill -0 -- -{} 2>/dev/null || echo gone", git.id())) == "gone\n"
    });
    assert_eq!(repo.sh("git show :main.py"), staged);
    repo.sh("rm ../hold; git reset -q --hard");
}

fn a_forgotten_file(repo: &Repo) {
    repo.write("main.py", "import other\n\nprint(other)\n").write("other.py", "").sh("git add main.py");
    has!(repo.sh("! git commit -qm forgotten 2>&1"), "No module named 'other'");
    repo.sh("git add other.py; git commit -qm remembered");
    repo.sh("git rm -q other.py; ! git commit -qm deleted; git reset -q --hard");
}

fn a_merge_and_a_rebase(repo: &Repo) {
    repo.sh("git checkout -qb side; echo 'S = 1' >other.py; git commit -q --no-verify -am side
             git checkout -q change; echo 'C = 1' >other.py; git commit -q --no-verify -am change; git branch again");
    repo.sh("! git merge -q side; echo 'M  = 1' >other.py; git add other.py; touch scratch; git commit -q --no-edit");
    assert_eq!(repo.sh("git show HEAD:other.py HEAD^2:other.py"), "M = 1\nS = 1\n");
    repo.sh("git checkout -q again; ! git rebase -q side; echo 'R = (' >other.py; git add other.py; ! git commit -qm broken
             echo 'R  = 1' >other.py; git add other.py; git commit -qm rebased; git rebase --continue; rm scratch");
    assert_eq!(repo.sh("git show again:other.py again^:other.py"), "R = 1\nS = 1\n");
}

fn a_push_of_another_branch(repo: &Repo) {
    repo.sh("git checkout -qb bad; git rm -q other.py; git commit -q --no-verify -m bad; git checkout -q change; git push -q --no-verify");
    has!(repo.sh("! git push -q origin bad 2>&1"), "No module named 'other'");
    repo.sh("echo '(' >main.py; git push -q origin again; git checkout -q main.py");
}

fn a_linked_worktree(repo: &Repo, prepare: &str) {
    repo.sh(&format!("git worktree add -q ../linked; cd ../linked; {prepare}
             echo 'L = (' >other.py; git add other.py; echo 'L  = 1' >other.py; ! git commit -qm broken; git commit -qam linked"));
    assert_eq!(
        repo.sh("git show linked:other.py; git status --porcelain; git -C ../linked status --porcelain"),
        "L = 1\n"
    );
}

#[test]
#[ignore = "needs husky and Ruff"]
fn husky() {
    day("--- .husky/pre-commit\necho ran >>\"$SIDE/theirs\"", "husky");
}

#[test]
#[ignore = "needs lefthook and Ruff"]
fn lefthook() {
    day("--- lefthook.yml\npre-commit:\n  jobs:\n    - run: echo ran >>\"$SIDE/theirs\"", "lefthook install");
}

const FRAMEWORK: &str = r#"--- .pre-commit-config.yaml
repos:
  - repo: local
    hooks:
      - { id: theirs, name: theirs, language: system, entry: sh -c 'echo ran >>"$SIDE/theirs"', pass_filenames: false }"#;

#[test]
#[ignore = "needs pre-commit and Ruff"]
fn pre_commit() {
    day(FRAMEWORK, "pre-commit install -t pre-commit -t pre-push");
}

#[test]
#[ignore = "needs prek and Ruff"]
fn prek() {
    day(FRAMEWORK, "prek install -t pre-commit -t pre-push");
}

#[test]
#[ignore = "needs pre-commit and Ruff"]
fn the_hooks_that_gate_offers_the_framework() {
    let offered =
        include_str!("../../../../.pre-commit-hooks.yaml").replace("language: rust", "language: system");
    let hooks: String = offered.lines().map(|line| format!("\n      {line}")).collect();
    let repo = equipped(project(&format!(
        "{PYTHON}{STACK}--- .pre-commit-config.yaml\nrepos:\n  - repo: local\n    hooks:{hooks}"
    )));
    repo.sh("git init -q --bare ../remote; git remote add origin ../remote; git push -q origin main; pre-commit install -t pre-commit -t pre-push");
    a_forgotten_file(&repo);
    repo.sh("git branch again; git push -qu --no-verify origin main:change; git branch -qu origin/change");
    a_push_of_another_branch(&repo);
}
