//! Claims that go to a model.

use serde_json::{Value, json};

use super::{claiming, each, result};
use crate::models::scripted::{Scripted, in_turn};
use crate::release::server::free_port;

pub fn holds_by(quote: &str) -> Value {
    json!({"result": "true", "evidence": [{"file": "src/a.ts", "line": 3, "quote": quote}], "issue": null})
}

#[test]
fn claims_are_judged_one_at_a_time_in_order_and_a_false_one_gets_its_issue() {
    let repo =
        claiming("Promises are raced\nREADME.md exists\nAll is documented\nAll is typed\n").with_model();
    let issue = json!({
        "title": "No docs", "severity": "minor", "file": "tool.py", "line": 2, "symbol": null, "whats_wrong": "It has none",
        "why_it_matters": "Nobody can use it", "how_to_fix": ["Write some"], "acceptance_criteria": [], "suggested_test": null, "do_not_change": null,
    });
    let fails = |issue: Value| json!({"result": "false", "evidence": [], "issue": issue});
    repo.answers("judge", &in_turn(&[holds_by("Promise.any(many)"), fails(issue), fails(Value::Null)]));
    let result = result(&repo, "", 1);
    assert_eq!(each(&result, "claims", "result"), ["true", "true", "false", "false"]);
    let issues = ["id", "title", "file", "line"].map(|field| each(&result, "issues", field));
    assert_eq!(
        issues,
        [["V-001", "V-002"], ["No docs", "False: All is typed"], ["tool.py", "VERIFIERS.md"], ["2", "4"]]
    );
    let prompts = repo.prompts("judge");
    assert!(
        prompts.len() == 3 && prompts[0].contains("Promises are raced") && !prompts[0].contains("All is")
    );
}

#[test]
fn a_true_with_no_evidence_or_invented_evidence_is_unknown_and_later_claims_go_on() {
    let repo = claiming("Input is checked\nPromises are raced\n").with_model();
    let bare = json!({"result": "true", "evidence": [], "issue": null});
    for reply in [
        bare,
        holds_by("validate(input)"),
        holds_by("Input is checked"),
        holds_by("..."),
        holds_by("e ... e"),
    ] {
        repo.answers(
            "judge",
            &in_turn(&[reply.clone(), reply.clone(), reply, holds_by("Promise.any( many )")]),
        );
        let result = result(&repo, "--verifiers=./VERIFIERS.md", 3);
        assert_eq!(each(&result, "claims", "result"), ["unknown", "true"]);
        assert_eq!((&result["status"], &result["attempts"]), (&json!("blocked"), &json!(3)));
        has!(result["rejected"], "evidence");
    }
}

#[test]
fn with_no_model_a_false_claim_still_fails() {
    let result = result(&claiming("All is well\ngone.txt exists\n"), "", 1);
    assert_eq!(each(&result, "claims", "result"), ["unknown", "false"]);
    assert_eq!(result["status"], "blocked");
    has!(result["blocked_reason"], "no model is configured");
}

#[test]
fn the_judge_gets_the_rules_that_match_the_paths_of_the_claim() {
    let repo = claiming("Promises in src/ are raced\n").with_model();
    for (name, head) in [
        ("typed", "globs: src/**/*.{ts,tsx}"),
        ("snakes", "globs: [\"*.py\"]"),
        ("always", "globs:\nalwaysApply: true"),
    ] {
        repo.write(&format!(".cursor/rules/{name}.mdc"), format!("---\n{head}\n---\nThe rule {name}.\n"));
    }
    result(repo.replies("judge", holds_by("Promise.any")), "", 0);
    has!(repo.prompts("judge")[0], "The rule typed", "The rule always");
    assert!(!repo.prompts("judge")[0].contains("snakes"));
}

#[test]
fn an_app_that_does_not_start_is_tried_once() {
    let repo = claiming("The page greets\nPromises are raced\n").with_model();
    let open = json!({"tool": "browser_open", "input": {"path": "/"}, "reply": null});
    repo.answers("judge", &in_turn(&[open, holds_by("Promise.any")]));
    let result = result(
        &repo,
        &format!("--app='echo >>../starts; exit 1' --app_url=http://127.0.0.1:{}", free_port()),
        3,
    );
    assert_eq!(each(&result, "claims", "result"), ["unknown", "true"]);
    has!(result["blocked_reason"], "the app has exited");
    assert_eq!(repo.read("../starts"), "\n");
    assert_eq!(
        repo.prompts("judge").iter().map(|prompt| prompt.contains("browser_open")).collect::<Vec<_>>(),
        [true, false]
    );
}

#[test]
fn the_summary_counts_claims() {
    let repo =
        claiming("README.md exists\ntool.py exists\nLICENSE.txt exists\nPromises are raced\nAll is typed\n")
            .with_model();
    repo.answers("judge", &in_turn(&[holds_by("Promise.any(many)"), json!({})]));
    has!(repo.gate("run claims").stdout, "claims: 3 of 5 claims true, 1 false, 1 unknown, all files");
    has!(claiming("README.md exists\n").gate("run claims").stdout, "claims: 1 of 1 claim true, all files");
}

#[test]
fn a_false_claim_keeps_its_fingerprint_wherever_the_model_points() {
    let repo = claiming("All is documented\n").with_model();
    let fingerprint = |file: &str, words: &str| {
        let issue = json!({
            "title": words, "severity": "minor", "file": file, "line": 2, "symbol": null, "whats_wrong": words,
            "why_it_matters": "", "how_to_fix": [], "acceptance_criteria": [], "suggested_test": null, "do_not_change": null,
        });
        let run =
            repo.replies("judge", json!({"result": "false", "evidence": [], "issue": issue})).run("claims");
        run.is("FAIL").list("findings")[0]["fingerprint"].clone()
    };
    assert_eq!(fingerprint("tool.py", "No docs"), fingerprint("src/a.ts", "It lacks a comment"));
}
