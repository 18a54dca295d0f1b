//! A job runs alike whether its commands stand in one step or in several.

use super::{with, workflow};
use crate::support::Repo;

/// A job whose only step has these lines.
fn one_step(lines: &[&str]) -> Repo {
    let script: String = lines.iter().map(|line| format!("\n          {line}")).collect();
    let repo = with(&workflow(&[&format!("|{script}")]));
    repo.spies(&["sudo", "npm", "codecov", "docker"]);
    repo
}

fn commands(repo: &Repo) -> Vec<String> {
    repo.planned("").iter().map(|line| line.split_once(": ").unwrap().1.to_owned()).collect()
}

#[test]
fn a_line_that_needs_sudo_does_not_take_the_checks_with_it() {
    let repo = one_step(&[
        "sudo apt-get update && sudo apt-get install -y no-such-package",
        "npm install",
        "sh test.sh",
    ]);
    repo.write("test.sh", "true").branch().write("notes.txt", "a change");
    repo.run("").is("PASS");
    assert_eq!(repo.trace(), ["npm install"]);
    assert_eq!(repo.ci_jobs(), ["ci partly_reproduced"]);
    repo.write("test.sh", "exit 1").run("").is("FAIL");
}

#[test]
fn later_lines_keep_the_shell_s_state() {
    let repo = one_step(&["export MODE=strict", "cd app", "sudo prepare", "sh test.sh", "sh other.sh"]);
    repo.write("app/test.sh", "test $MODE = strict").write("app/other.sh", "true");
    assert_eq!(repo.run("").is("PASS").statuses(), ["ci:export-MODE-strict passed"]);
}

#[test]
fn an_upload_after_the_tests_is_skipped_and_excuses_nothing() {
    let repo = one_step(&["sh test.sh", "npm install -g codecov", "codecov"]);
    repo.write("test.sh", "exit 1").run("").is("FAIL");
    has!(repo.left("").concat(), "`codecov`: it publishes or deploys");
    assert_eq!(commands(&repo), ["sh test.sh"]);
}

#[test]
fn lines_after_a_skipped_one_still_run_and_in_their_order() {
    let repo = one_step(&["sh test.sh", "codecov", "git diff --exit-code"]);
    assert_eq!(commands(&repo), ["sh test.sh", "git diff --exit-code"]);
    one_step(&["sh test.sh", "docker build .", "sh lint.sh"]).write("test.sh", "exit 1").run("").is("FAIL");
}

#[test]
fn installs_at_the_start_become_a_step_that_is_not_repeated() {
    for lines in [&["npm install && sh test.sh"][..], &["npm install", "sh test.sh"]] {
        let repo = one_step(lines);
        assert_eq!(commands(&repo), ["npm install", "sh test.sh"]);
    }
}

#[test]
fn a_step_stays_whole_where_its_lines_cannot_be_told_apart() {
    let whole = [
        &["cd app && npm install", "sh test.sh"][..],
        &["npm install && sh first.sh", "sh test.sh"],
        &["if true; then", "  npm install", "fi; sh test.sh"],
        &["npm install", "if [ -f more.txt ]; then npm install more; fi"],
        &["export MODE=strict", "npm install", "sh test.sh"],
        &["cat <<END", "sudo is only text here", "END", "sh test.sh"],
    ];
    for lines in whole {
        assert_eq!(commands(&one_step(lines)).len(), 1, "{lines:?}");
    }
}

#[test]
fn a_step_is_skipped_whole_where_the_rest_of_it_would_mislead() {
    let skipped = [
        &["curl -O https://example.invalid/tool.tgz", "sudo tar -xf tool.tgz"][..],
        &["sh test.sh || status=$?", "docker compose down", "exit ${status:-0}"],
        &["cd app && sudo apt-get install no-such-package", "sh test.sh"],
        &["npm install", "docker compose run app ./run.sh"],
        &["npm install", "sh migrate.sh", "kubectl apply -f k8s"],
    ];
    for lines in skipped {
        assert_eq!(commands(&one_step(lines)), [""; 0], "{lines:?}");
    }
}

#[test]
fn an_uploader_that_only_skipped_steps_use_is_not_installed() {
    let repo = with(&workflow(&["sh test.sh", "npm install -g codecov", "codecov"]));
    assert_eq!(commands(&repo), ["sh test.sh"]);
    let repo = with(&workflow(&["sh test.sh", "npm install ./package", "codecov"]));
    assert_eq!(commands(&repo), ["sh test.sh", "npm install ./package"]);
}

#[test]
fn a_system_install_that_opens_a_step_does_not_take_the_rest_with_it() {
    let rest = ["sh extract.sh", "if [ -f left.txt ]; then exit 1; fi"];
    let repo = one_step(&[&["sudo apt install no-such-package"], &rest[..]].concat());
    repo.write("extract.sh", "true").branch().write("extract.sh", "touch left.txt").run("").is("FAIL");
    assert!(commands(&one_step(&["sh add-key.sh", "sudo apt install no-such-package"])).is_empty());
}
