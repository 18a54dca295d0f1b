//! What a release run writes.

use serde_json::json;

use super::{HANDOFF, cover, project};

#[test]
fn the_handoff_keeps_its_keys_and_has_null_for_what_was_not_measured() {
    let repo = project();
    cover(&repo, 13, 20);
    repo.write(
        HANDOFF,
        "{\n\"project\": {\"name\": \"é\"},\n\"version\": 5,\n\"perf_verdict\": \"PERF_PASS\"\n}",
    )
    .resave(HANDOFF);
    repo.run("release").is("CONDITIONAL");
    let expected = json!({
        "project": {"name": "é"}, "version": 6, "ship_verdict": "CONDITIONAL", "spec_compliance_pct": null,
        "tc_pass_rate": 1.0, "coverage_pct": 65, "coverage_verdict": "COVERAGE_LOW", "contract_verdict": null,
        "runtime_contract_testing": null, "perf_verdict": "PERF_SKIP",
        "perf_report_path": "artifacts/verification/PERF_REPORT.md", "visual_baseline_path": null,
        "design_contract_score": null, "accessibility_violations": null, "container_verification": null,
        "verification_report_path": "artifacts/verification/VERIFICATION_REPORT.md",
        "conditional_notes": ["the tests cover 13 of 20 lines, which is under 70%"],
    });
    assert_eq!(repo.json(HANDOFF), expected);
    repo.write(HANDOFF, r#"{"version": 7}"#).run("release");
    assert_eq!(repo.json(HANDOFF)["version"], 7);
}

#[test]
fn a_handoff_that_is_no_json_is_left_with_an_error_and_a_partial_run_writes_none() {
    let repo = project();
    repo.run("release --skip lint").is("SHIP");
    assert!(!repo.exists(HANDOFF));
    let output = repo.write(HANDOFF, "{ oops").gate("run release");
    has!(output.all(), "HANDOFF.json", "left as it is");
    assert_ne!(output.code, 0);
    assert_eq!(repo.read(HANDOFF), "{ oops");
}

#[test]
fn the_record_names_the_tree_and_the_pipeline_by_digest() {
    let repo = project();
    let digests = |arguments: &str| repo.run(arguments).record["digests"].clone();
    let first = digests("release");
    assert!(first["tree"].is_string() && first["pipeline"].is_string());
    repo.commit();
    assert_eq!(digests("release"), first, "neither gate's reports nor a commit change the tree");
    let stricter = digests("release --coverage_floor=65");
    assert!(stricter["tree"] == first["tree"] && stricter["pipeline"] != first["pipeline"]);
    repo.write("new.txt", "");
    let changed = digests("release");
    assert!(changed["tree"] != first["tree"] && changed["pipeline"] == first["pipeline"]);
    crate::schemas::holds("run", &repo.json(".gate/out/latest/run.json"));
}
