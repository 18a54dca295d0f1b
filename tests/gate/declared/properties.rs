//! What holds for any CI file, whatever its jobs and their order.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};

use super::{PYTHON, with};
use crate::support::{Repo, text};

fn check<S: Strategy>(cases: u32, strategy: S, holds: impl Fn(S::Value)) {
    let config = Config { cases, max_shrink_iters: 16, failure_persistence: None, ..Config::default() };
    let mut runner = TestRunner::new_with_rng(config, TestRng::deterministic_rng(RngAlgorithm::ChaCha));
    let outcome = runner.run(&strategy, |value| {
        holds(value);
        Ok(())
    });
    outcome.unwrap();
}

#[derive(Clone, Debug)]
struct Job {
    may_fail: bool,
    /// Each command has a marker: a word that the stand-ins fail on if it is `bad`.
    commands: Vec<(&'static str, &'static str)>,
}

fn jobs() -> impl Strategy<Value = Vec<Job>> {
    let program = prop::sample::select(vec!["flake8", "flake8", "mypy", "mystery", "sudo mystery"]);
    let marker = prop::sample::select(vec!["one", "two", "three", "bad"]);
    let job = (prop::bool::weighted(0.3), prop::collection::vec((program, marker), 1..3));
    prop::collection::vec(job.prop_map(|(may_fail, commands)| Job { may_fail, commands }), 1..5)
}

fn repo_with<'a>(jobs: impl Iterator<Item = (usize, &'a Job)>) -> Repo {
    let mut workflow = "\n--- .github/workflows/ci.yml\non: pull_request\njobs:\n".to_owned();
    for (number, job) in jobs {
        workflow += &format!(
            "  job{number}:\n    runs-on: ubuntu-latest\n    continue-on-error: {}\n    steps:\n",
            job.may_fail
        );
        for (program, marker) in &job.commands {
            workflow += &format!("      - run: {program} --config={marker}\n");
        }
    }
    let repo = with(&[PYTHON, &workflow].concat());
    for program in ["flake8", "mypy", "mystery"] {
        repo.tool(program, r#"case "$*" in *=bad*) exit 1; esac"#);
    }
    repo
}

#[test]
fn every_imported_command_runs_once_or_is_listed_as_not_checked() {
    check(24, jobs(), |jobs| {
        let repo = repo_with(jobs.iter().enumerate());
        let (planned, left) = (repo.planned(""), repo.left(""));
        for (number, job) in jobs.iter().enumerate() {
            let name = format!("job{number}");
            let entries = left.iter().filter(|entry| entry.starts_with(&name)).count();
            let has_gap = job.commands.iter().any(|(program, _)| program.starts_with("sudo"));
            assert_eq!(entries, usize::from(has_gap), "{name} in {left:#?}");
            for (program, marker) in job.commands.iter().filter(|(program, _)| !program.starts_with("sudo")) {
                let command = format!(": {program} --config={marker}");
                let as_tool = planned
                    .iter()
                    .filter(|step| step.contains(&command) && step.starts_with(program))
                    .count();
                let in_job = planned.iter().any(|step| step.contains(&command) && step.starts_with(&name));
                assert!(as_tool == 1 || as_tool == 0 && in_job, "{command} of {name} in {planned:#?}");
            }
        }
    });
}

#[test]
fn the_order_of_jobs_changes_no_verdict() {
    check(12, jobs(), |jobs| {
        let verdict = |repo: Repo| text(&repo.run("").record["verdict"]["name"]);
        assert_eq!(
            verdict(repo_with(jobs.iter().enumerate())),
            verdict(repo_with(jobs.iter().enumerate().rev()))
        );
    });
}

#[test]
fn the_order_of_hooks_and_of_matrix_entries_changes_no_verdict() {
    let markers = prop::collection::vec(prop::sample::select(vec!["one", "two", "bad"]), 2..4);
    check(6, markers, |markers| {
        let expected = if markers.contains(&"bad") { "FAIL" } else { "PASS" };
        for markers in [markers.clone(), markers.iter().rev().copied().collect()] {
            let job = "{ runs-on: ubuntu-latest, steps: [{ run: 'flake8 --config=${{ matrix.it }}' }], strategy: { matrix: { it:";
            let matrix = format!("on: push\njobs: {{ lint: {job} {markers:?} }} }} }} }}");
            repo_with([].into_iter()).write(".github/workflows/ci.yml", matrix).run("").is(expected);

            let hook = |marker: &&str| format!("  - {{ id: flake8, args: [--config={marker}] }}\n");
            let hooks =
                format!("repos:\n- repo: x\n  hooks:\n{}", markers.iter().map(hook).collect::<String>());
            let repo = repo_with([].into_iter());
            repo.write(
                ".github/workflows/ci.yml",
                "on: push\njobs: { lint: { steps: [{ run: pre-commit run -a }] } }",
            );
            repo.write(".pre-commit-config.yaml", hooks).run("").is(expected);
        }
    });
}

#[test]
fn a_command_keeps_its_arguments_but_for_those_that_write_or_set_the_format() {
    let kept =
        ["--select=F", "--preview", "src", "a.py", "--line-length=99", "--ignore=E501", "-v", "'a b.py'"];
    let dropped = ["--fix", "--output-format=github"];
    let words = prop::sample::subsequence([&kept[..], &dropped].concat(), 1..8).prop_shuffle();
    check(24, words, |words| {
        let repo = with(&[PYTHON, &super::workflow(&[&format!("ruff check {}", words.join(" "))])].concat());
        let planned = repo.planned("").concat();
        let given = planned.split_once(": ruff check").unwrap().1.trim();
        let expected: Vec<&str> = words.iter().copied().filter(|word| kept.contains(word)).collect();
        assert_eq!(given, if expected.is_empty() { ".".to_owned() } else { expected.join(" ") });
    });
}
