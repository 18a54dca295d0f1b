//! The `verify` pipeline, with a scripted model and stand-ins for the tools.

mod android;
mod kills;
mod mutants;
mod review;
mod worktrees;

use serde_json::{Value, json};

use crate::models::scripted::Scripted;
use crate::support::{Repo, Run};

const CODE: &str = "def is_adult(age):\n    return age >= 18\n";
const TEST: &str = "from shop import is_adult\n\ndef test_adult():\n    assert is_adult(18)\n";
/// Stand-ins for tests: one that notices any change to the code, and one that only loads it.
const THOROUGH: &str = "grep -qx '    return age >= 18' shop.py";
const WEAK: &str = "! grep -q 'not code' shop.py";

/// Puts a `pytest` on PATH whose one test passes if the script does. `$in_worktree` is `true` or `false`.
fn tests_are<'a>(repo: &'a Repo, script: &str) -> &'a Repo {
    let body = format!(
        r#"in_worktree=$([ -n "${{GATE_CHECKOUT-}}" ] && echo true || echo false)
        ({script}) || failure='<failure message="it is wrong"/>'
        for word; do case $word in --junitxml=*)
          echo "<testsuite><testcase classname='test_shop' name='test_adult' file='test_shop.py'>$failure</testcase></testsuite>" >"${{word#*=}}"
        esac; done
        [ -z "$failure" ]"#
    );
    repo.tool("pytest", &body)
}

/// An uncommitted change that adds a function and its test, in which no reviewer finds anything.
fn shop() -> Repo {
    let repo = Repo::new().with_model();
    let scratch = repo.outside("tmp");
    std::fs::create_dir(&scratch).unwrap();
    repo.write("pyproject.toml", "")
        .write("README.md", "A shop.\n")
        .write("CLAUDE.md", "Never hard-code an age.\n");
    repo.write("shop.py", "")
        .write("test_old.py", "")
        .branch()
        .write("shop.py", CODE)
        .write("test_shop.py", TEST);
    tests_are(&repo, THOROUGH).replies("skip-check", json!({"skip": false, "reason": "it is code"}));
    for reviewer in ["bug-review", "convention-review", "security-review"] {
        repo.replies(reviewer, json!({"issues": []}));
    }
    repo.replies("validate", json!({"valid": true, "confidence": "HIGH", "reason": "traced"}));
    repo.replies("audit", rows(&[(1, "KEEP")]));
    repo.env("TMPDIR", scratch.to_str().unwrap())
}

fn issue(title: &str, severity: &str) -> Value {
    json!({
        "file": "shop.py", "line": 2, "title": title, "severity": severity, "evidence": "return age >= 18",
        "explanation": "It is 21 in places", "rule_citation": null, "spec_reference": null,
    })
}

fn rows(all: &[(u32, &str)]) -> Value {
    let row = |(number, verdict): &(u32, &str)| json!({"number": number, "verdict": verdict, "trigger": null, "reason": "so it is"});
    json!({"rows": all.iter().map(row).collect::<Vec<_>>()})
}

fn verify(repo: &Repo, arguments: &str) -> Run {
    repo.run(&format!("verify --base=main --rerun_count=0 {arguments}"))
}

/// The last run's Markdown report.
fn report(repo: &Repo) -> String {
    let output = repo.gate("report --format markdown");
    assert_eq!(output.stderr, "");
    output.stdout
}

fn sections(report: &str) -> Vec<&str> {
    report.lines().filter_map(|line| line.strip_prefix("## ")).collect()
}

#[test]
fn a_sound_change_passes() {
    let repo = shop();
    let run = verify(&repo, "").is("PASS");
    assert_eq!(
        (&run.record["metrics"]["mutation_score"], &run.record["metrics"]["model_calls"]),
        (&json!(100), &json!(4))
    );
    assert_eq!(sections(&report(&repo)), ["Verdict", "Tests", "Mutation testing"]);
    has!(report(&repo), "- PASS pytest", "3 of 3 mutants killed; the cap is 100");
}

#[test]
fn a_bad_argument_is_named_in_the_notes() {
    let repo = shop();
    for (argument, named) in [
        ("--parallelism=0", "parallelism"),
        ("--parallelism=1.5", "1.5"),
        ("--paralelism=2", "paralelism"),
        ("--base=nowhere", "nowhere"),
    ] {
        let output = repo.gate(&format!("run verify --format markdown {argument}"));
        assert_eq!(
            (output.code, sections(&output.stdout)),
            (2, vec!["Verdict", "Notes"]),
            "{}",
            output.all()
        );
        has!(output.stdout, "INVALID_INVOCATION", named);
        assert!(!output.stdout.contains("Next: How"));
    }
    assert!(repo.prompts("skip-check").is_empty());
}

#[test]
fn an_empty_diff_is_skipped_with_no_call() {
    let repo = shop();
    repo.commit().sh("git branch -f main");
    verify(&repo, "").is("SKIPPED");
    assert!(repo.prompts("skip-check").is_empty());
    assert_eq!(sections(&report(&repo)), ["Verdict", "Notes"]);
}

#[test]
fn a_skipped_review_hides_no_failed_test_and_no_survivor() {
    let repo = shop();
    repo.replies("skip-check", json!({"skip": true, "reason": "only wording"}));
    assert_eq!(verify(&repo, "").is("SKIPPED").status("pytest"), "passed");
    verify(tests_are(&repo, WEAK), "").is("WEAK_TESTS");
    verify(tests_are(&repo, "false"), "").is("TESTS_FAILED");
    repo.sh("git rm -qf pyproject.toml; git add -A; git commit -qm more; git branch -f main; echo more >>README.md");
    has!(verify(&repo, "").is("SKIPPED").reasons(), "only wording");
    assert!(repo.prompts("bug-review").is_empty());
}

#[test]
fn the_worst_verdict_holds_and_the_audit_cuts_only_what_reviewers_found() {
    let repo = shop();
    let drifts = format!("if $in_worktree; then git tag -f stray >/dev/null; fi; {THOROUGH}");
    repo.replies("bug-review", json!({"issues": [issue("Wrong age", "MAJOR")]}));
    let run = verify(tests_are(&repo, WEAK), "").is("FIXES_REQUIRED");
    let about_findings = run.record["verdict"]["reasons"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|reason| reason["stage"] == "findings");
    assert_eq!(about_findings.map(|reason| &reason["verdict"]).collect::<Vec<_>>(), ["FIXES_REQUIRED"; 2]);
    verify(tests_are(&repo, "false"), "").is("TESTS_FAILED");
    has!(report(&repo), "- FAIL pytest", "test_adult", "it is wrong", "Wrong age");

    repo.replies("audit", rows(&[(0, "CUT"), (1, "CUT"), (2, "CUT"), (3, "CUT"), (4, "CUT")]));
    assert_eq!(verify(&repo, "").is("TESTS_FAILED").stage("mutation")["status"], "skipped");
    verify(tests_are(&repo, WEAK), "").is("WEAK_TESTS");
    has!(
        report(&repo),
        "changed the verdict from FIXES_REQUIRED to WEAK_TESTS",
        "| shop.py:2 | test_shop.py | a boundary is moved | `return age >= 18` | `return age > 18` | yes |"
    );
    verify(tests_are(&repo, &drifts), "").is("MUTATION_RESTORE_FAILED");
}

#[test]
fn with_no_model_it_is_blocked_unless_the_review_is_off() {
    let repo = shop().env("GATE_MODEL_COMMAND", "");
    has!(verify(&repo, "").is("BLOCKED").reasons(), "no model is configured");
    has!(report(&repo), "BLOCKED", "GATE_MODEL_COMMAND");
    verify(&repo, "--review=false").is("PASS");
    has!(report(&repo), "tests and mutation ran alone");
}

#[test]
fn a_step_of_the_team_that_fails_requires_fixes() {
    let repo = shop();
    repo.write(".gate/verify.toml", "extends = 'verify'\nsteps.licence.run = 'false'");
    verify(&repo, "--review=false --skip mutation").is("FIXES_REQUIRED");
    has!(report(&repo), "### Licence");
}
