//! What counts as a kill, and what is reused, with stand-ins for the tests.

use serde_json::json;

use super::{THOROUGH, WEAK, report, shop, tests_are, verify};
use crate::support::{Repo, Run, text};

const PASSES: &str = "echo '1 passed in 0.01s'";
const FAILS: &str = "printf '%s\\n' '=== short test summary info ===' 'FAILED test_shop.py::test_adult - assert False' '1 failed in 0.01s'; false";

fn mutate(repo: &Repo) -> Run {
    verify(repo, "--review=false --parallelism=1")
}

fn each(run: &Run, step: &str, field: &str) -> Vec<String> {
    run.step(step)["output"]["mutants"]
        .as_array()
        .unwrap()
        .iter()
        .map(|mutant| text(&mutant[field]))
        .collect()
}

#[test]
fn the_report_the_log_and_the_progress_name_each_kill() {
    let repo = shop();
    let run = mutate(tests_are(&repo, &format!("if {THOROUGH}; then {PASSES}; else {FAILS}; fi"))).is("PASS");
    assert_eq!(each(&run, "mutate-python", "killed_by"), ["test_shop.py::test_adult"; 3]);
    has!(report(&repo), "| Killed by |", "adult | 3 |");
    let log = repo.read(&text(&run.step("mutate-python")["log"]));
    has!(log, "shop.py:2 `return age > 18` killed by test_shop.py::test_adult");
    has!(run.stderr, "[mutate-python] trying 3 mutants");
}

#[test]
fn what_a_test_leaves_in_the_tree_kills_nothing() {
    let repo = shop();
    repo.write(".gitignore", "*.db\nlocal.properties\n").write("local.properties", "");
    let leaves =
        "mkdir made.db && touch made.db/a && [ ! -s local.properties ] && echo used >local.properties";
    let run =
        mutate(tests_are(&repo, &format!("if $in_worktree; then {leaves}; fi && {WEAK}"))).is("WEAK_TESTS");
    assert_eq!(run.record["metrics"]["mutants_killed"], 0);
}

#[test]
fn tests_that_fail_when_they_run_again_kill_nothing() {
    // After the first kill, and only after the last.
    for spoils in ["! grep -q 'age >= 18' shop.py", "grep -q 'age > 18' shop.py"] {
        let repo = shop();
        let spoilt = repo.outside("spoilt").display().to_string();
        let script = format!("if {spoils}; then touch {spoilt}; fi; [ ! -e {spoilt} ] && {THOROUGH}");
        let run = mutate(tests_are(&repo, &script)).is("BLOCKED");
        has!(run.reasons(), "with no mutant, the tests fail when they run again");
        assert!(run.record["metrics"]["mutation_score"].is_null());
    }
}

#[test]
fn a_command_that_fails_while_no_test_does_kills_nothing() {
    let repo = shop();
    let run = mutate(tests_are(&repo, &format!("{PASSES}; {THOROUGH}"))).is("BLOCKED");
    has!(run.reasons(), "3 mutants failed the test command and no test");
    // This one names no test, and minds any change to the text.
    let lints = "[ \"$(wc -l <shop.py)\" = 2 ]";
    let run = mutate(tests_are(&repo, &format!("{lints} && {THOROUGH}"))).is("BLOCKED");
    has!(run.reasons(), "only reads differently");
}

#[test]
fn time_outs_are_counted_apart_and_prove_nothing_when_they_are_most_of_the_kills() {
    let repo = shop();
    repo.write(".gate/verify.toml", "extends = 'verify'\nsteps.mutate-python.with.grace_seconds = 2");
    let hangs = format!("if grep -q 'age > 18' shop.py; then sleep 300; fi; {THOROUGH}");
    let run = mutate(tests_are(&repo, &hangs)).is("PASS");
    assert_eq!(run.record["metrics"]["mutants_timed_out"], 1);
    has!(report(&repo), "3 of 3 mutants killed, 1 of them by a time-out");
    let run = verify(tests_are(&repo, &format!("{THOROUGH} || sleep 300")), "--review=false").is("BLOCKED");
    has!(run.reasons(), "most of the kills are time-outs: 3 of 3");
}

#[test]
fn a_fate_is_reused_while_nothing_that_it_depends_on_changes() {
    let repo = Repo::with(
        "extends = 'stack'\nuse_stages = []\nscope = 'changed'\n[steps.a]\nuses = 'mutation'\ncache = true\nwith.test = ['check']",
    );
    repo.tool("check", THOROUGH).write("shop.py", super::CODE).write("rates.csv", "1").branch();
    repo.write("test_shop.py", super::TEST);
    let reused =
        |repo: &Repo, flags: &str| repo.run(&format!("p {flags}")).step("a")["output"]["reused"].clone();
    assert_eq!(
        [reused(&repo, ""), reused(&repo, ""), reused(&repo, "--no-cache")],
        [json!(0), json!(3), json!(0)]
    );
    for file in ["test_shop.py", "rates.csv", "shop.py", "../bin/check"] {
        repo.write(file, repo.read(file) + "\n# more\n");
        assert_eq!([reused(&repo, ""), reused(&repo, "")], [json!(0), json!(3)], "{file}");
    }
    assert_eq!(reused(&repo.env("RATE", "2"), ""), 0);
}

/// A Node project whose `test` script is this, with stand-ins for its programs.
fn scripted(script: &str, runner: &str) -> Repo {
    let repo = Repo::new();
    repo.write("package.json", json!({"scripts": {"test": script}}).to_string())
        .write(".gitignore", "dist\n");
    repo.write("age.js", "export const isAdult = (age) => age >= 18;\n").branch();
    repo.write("age.test.js", "import { isAdult } from './age.js';\ntest('adult', () => isAdult(18));\n");
    repo.tool("own-build", "mkdir -p dist; cp age.js dist")
        .tool("own-runner", runner)
        .tool("npm", script)
        .tool("node", "true");
    repo
}

#[test]
fn a_test_script_that_is_not_plain_runs_whole_and_confined() {
    let runner = "echo mutant >$SIDE/../notes; grep -q 'age >= 18' dist/age.js";
    let built = scripted("own-build && own-runner", runner);
    built.write("../notes", "mine");
    assert_eq!(each(&mutate(&built).is("PASS"), "mutate-node", "fate"), ["killed"; 3]);
    assert_eq!(built.read("../notes"), "mine");
}

#[test]
fn a_formatter_in_a_whole_test_script_kills_no_mutant() {
    let repo = scripted("own-formatter && own-runner", "true");
    repo.tool("own-formatter", "git diff --quiet -- age.js");
    has!(mutate(&repo).is("BLOCKED").reasons(), "no linter or formatter");
}

#[test]
fn a_test_that_waits_for_the_lock_file_of_its_last_run_is_unverified() {
    let repo = shop();
    let lock = repo.outside("side/lock").display().to_string();
    let locks = format!("if $in_worktree; then while [ -e {lock} ]; do sleep 1; done; touch {lock}; fi");
    let run = mutate(tests_are(&repo, &format!("{locks}; {THOROUGH}"))).is("BLOCKED");
    has!(run.reasons(), "with no mutant, the tests time out when they run again");
}
