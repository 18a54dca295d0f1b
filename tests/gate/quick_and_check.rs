//! `quick` and `check`, on a stack of stand-in tools.

use serde_json::{Value, json};

use crate::schemas::holds;
use crate::support::{Repo, steady};

const FAILED_TEST: &str = "TAP version 13\nok 1 - adds\nnot ok 2 - AC-3.1 divides\n  ---\n  location: 'a.c:2:1'\n  error: 'not: equal'\n  expected: 2\n  actual: 3\n  ...\n1..2\n";

/// Each step prints the file of its name, beside the repository.
fn stack() -> Repo {
    let repo = Repo::new();
    let step = |name: &str| {
        let format = if name == "tests" { "tap" } else { "gcc" };
        repo.write(&format!("../{name}"), if name == "tests" { "ok 1\n1..1\n" } else { "" });
        format!("[steps.my-{name}]\nstage = '{name}'\nrun = 'cat ../{name}'\nparse = '{format}'\n")
    };
    repo.write(
        ".gate/stack.toml",
        format!(
            "extends = 'gate:stack'\n{}",
            ["lint", "types", "tests", "build", "imports"].map(step).concat()
        ),
    );
    repo.write("a.c", "one\ntwo\n").commit();
    repo
}

fn result(repo: &Repo, arguments: &str) -> (Value, Value) {
    let all: Value =
        serde_saphyr::from_str(&repo.gate(&format!("run check --format result {arguments}")).stdout).unwrap();
    (all["VERIFICATION_RESULT"].clone(), all["STATUS"].clone())
}

#[test]
fn quick_stops_after_a_failed_stage_and_leaves_its_evidence() {
    let repo = stack();
    let run = repo.write("../tests", FAILED_TEST).run("").is("FAIL");
    assert_eq!(run.statuses(), ["my-lint passed", "my-types passed", "my-tests failed", "my-build upstream"]);
    holds("run", &run.record);
    let evidence = repo.json(".gate/out/verification-evidence.json");
    holds("evidence", &evidence);
    assert_eq!(repo.gate("report --format evidence").json(), evidence);
    assert_eq!(
        [&evidence["overall_status"], &evidence["first_failure_gate"], &evidence["gates"][3]["status"]],
        ["fail", "test", "skipped"]
    );
    let failure = &evidence["gates"][2]["failures"][0];
    assert_eq!(
        ["category", "file", "ac_id", "expected", "actual"].map(|key| &failure[key]),
        ["test-failure", "a.c", "AC-3.1", "2", "3"]
    );
    insta::assert_snapshot!(steady(&repo.gate("report --format markdown").stdout));
    assert_eq!(repo.status(), "");
}

#[test]
fn quick_writes_evidence_when_it_passes_and_when_it_is_blocked() {
    let repo = stack();
    repo.write(".paqad/keep", "");
    for (tests, verdict, status) in [("ok 1\n1..1\n", "PASS", "pass"), ("1..0\n", "BLOCKED", "error")] {
        repo.write("../tests", tests).run("").is(verdict);
        let evidence = repo.json(".paqad/session/verification-evidence.json");
        holds("evidence", &evidence);
        assert_eq!(evidence["overall_status"], status);
        assert_eq!(evidence["gates"][2]["skipped_reason"].is_string(), verdict == "BLOCKED");
    }
}

#[test]
fn check_runs_everything_and_weighs_each_kind_of_fault() {
    let repo = stack();
    repo.write("../lint", "a.c:1: error: no: \"x\" # y [no-x]\na.c:2: warning: w")
        .write("../types", "a.c:1: error: t");
    let run = repo
        .write("../tests", FAILED_TEST)
        .write("../imports", "a.c:1: error: cycle")
        .run("check")
        .is("FAIL");
    let severities: Vec<_> =
        run.findings().iter().map(|finding| finding.split(" a.c").next().unwrap().to_owned()).collect();
    assert_eq!(
        severities,
        ["critical my-types", "critical my-tests", "high my-lint", "high my-imports", "low my-lint"]
    );
    insta::assert_snapshot!(repo.gate("report --format result").stdout);
    let (shown, status) = result(&repo, "--max_findings_reported=2");
    assert_eq!(
        (shown["findings"].as_array().unwrap().len(), &shown["findings_not_shown"], status),
        (2, &json!(3), json!("DONE"))
    );
    assert_eq!(result(&repo, "--fix_iteration=2").1, "BLOCKED");
    assert_eq!(repo.run("check --include_circular=false").stage("imports")["status"], "skipped");
}

#[test]
fn check_passes_cleanly_only_with_no_finding_at_all() {
    let repo = stack();
    for (lint, gate, status) in [
        ("", "PASS", "DONE"),
        ("a.c:1: note: n", "PASS_WITH_WARNINGS", "DONE"),
        ("a.c:1: warning: w", "PASS_WITH_WARNINGS", "DONE_WITH_CONCERNS"),
    ] {
        let (shown, said) = result(repo.write("../lint", lint), "");
        assert_eq!([&shown["gate"], &said], [gate, status]);
    }
    repo.run("check --fail_on_warnings").is("FAIL");
}

#[test]
fn in_check_whatever_did_not_run_blocks_unless_an_input_says_otherwise() {
    let repo = stack();
    repo.edit(".gate/stack.toml", "cat ../lint", "no-such-tool").edit(
        ".gate/stack.toml",
        "cat ../types",
        "sleep 300",
    );
    has!(repo.run("check --timeout=2s").is("BLOCKED").reasons(), "my-lint could not", "pass `--timeout=4s`");
    assert_eq!(
        repo.run("check --timeout=2s --require_checks=false").is("PASS_WITH_WARNINGS").findings(),
        ["medium my-lint unverified", "medium my-types unverified"]
    );
    repo.edit(".gate/stack.toml", "sleep 300", "true").edit(
        ".gate/stack.toml",
        "cat ../tests",
        "no-such-tool",
    );
    repo.run("check --require_checks=false").is("BLOCKED");
    repo.run("check --require_tests=false").is("BLOCKED");
    repo.run("check --require_checks=false --require_tests=false").is("PASS_WITH_WARNINGS");
}

#[test]
fn in_check_a_step_may_still_say_that_it_only_warns() {
    let repo = stack();
    repo.edit(".gate/stack.toml", "'cat ../lint'", "'no-such-tool'\nunverified = 'warn'");
    repo.run("check").is("PASS_WITH_WARNINGS");
}

#[test]
fn a_lock_holds_the_input_that_would_let_its_step_go_unchecked() {
    let repo = stack();
    repo.write(".gate/p.toml", "extends = 'check'\nlocked = 'steps.my-lint'");
    has!(repo.refused("run p --require_checks=false"), "has locked `steps.my-lint`");
}

#[test]
fn a_step_that_times_out_names_the_key_that_gives_it_longer() {
    let repo = Repo::with("[steps.slow]\nrun = 'sleep 300'\ntimeout = '1s'");
    has!(repo.run("p").is("BLOCKED").reasons(), "set `timeout = \"2s\"` under `[steps.slow]`");
}

#[test]
fn no_earlier_evidence_outlives_a_run_that_is_killed_or_cannot_start() {
    for (folder, evidence) in [
        ("docs", ".gate/out/verification-evidence.json"),
        (".paqad", ".paqad/session/verification-evidence.json"),
    ] {
        let repo = stack();
        repo.write(&format!("{folder}/keep"), "").commit();
        for spoiler in [
            "$GATE run --base nowhere",
            "$GATE run --no_such_input=1",
            "$GATE run quick --scope wrong",
            "$GATE run --scope wrong",
            "echo '[' >> .gate/stack.toml; $GATE run",
            "sed -i 's|cat ../lint|kill -9 $PPID|' .gate/stack.toml; $GATE run",
            "rm -r .gate/out/standing; sed -i 's|cat ../lint|kill -9 $PPID|' .gate/stack.toml; $GATE run",
        ] {
            assert_eq!(repo.run("").is("PASS").record["scope"]["kind"], "full");
            assert_eq!(repo.json(evidence)["overall_status"], "pass");
            repo.sh(&format!("if {spoiler}; then exit 1; fi; git checkout -q ."));
            assert!(!repo.exists(evidence), "{spoiler}");
        }
    }
}

#[test]
fn with_nothing_to_check_gate_says_where_it_looked_and_for_what() {
    let repo = Repo::new();
    has!(repo.run("check").is("BLOCKED").reasons(), repo.root.to_str().unwrap(), "package.json", "go.mod");
    let (shown, status) = result(&repo, "");
    assert_eq!([&shown["gate"], &status], [&Value::Null, &json!("BLOCKED")]);
}
