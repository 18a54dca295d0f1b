//! Severities, metrics, rules and the floor beneath them.

use serde_json::json;

use crate::support::Repo;

const VERDICTS: &str = r#"verdicts = [{ name = "NEVER", exit = 1 }, { name = "STOP", exit = 1 }, { name = "CAUTION", exit = 0 }, { name = "GO", exit = 0 }]"#;

fn judged(rest: &str) -> Repo {
    Repo::with(&format!("{VERDICTS}\n{rest}"))
}

fn with_rule(when: &str) -> Repo {
    judged(&format!(
        "[steps.a]\nrun = 'echo 80'\nmetrics = {{ n = 'output' }}\n[rules.r]\nwhen = \"{when}\"\nverdict = 'STOP'"
    ))
}

#[test]
fn the_worst_rule_wins_and_each_is_a_reason() {
    let repo = judged(
        r#"
        inputs.n.default = 0
        stages.s = {}
        steps.a = { stage = "s", run = "true" }
        [rules]
        low = { stage = "s", when = "inputs.n > 0", verdict = "CAUTION", label = "LOW", because = "n is {{ inputs.n }}", fix = "lower it" }
        unsure = { when = "inputs.n > 1", verdict = "BLOCKED" }
        high = { stage = "s", when = "inputs.n > 2", verdict = "NEVER" }"#,
    );
    repo.run("p").is("GO");
    let run = repo.run("p --n=1").is("CAUTION");
    assert_eq!(run.reasons(), "low: n is 1 (lower it)");
    assert_eq!([&run.stage("s")["label"], &run.stage("s")["status"]], ["LOW", "passed"]);
    assert_eq!(repo.run("p --n=2").is("BLOCKED").record["verdict"]["exit"], 3);
    let run = repo.run("p --n=3").is("NEVER");
    assert_eq!((run.reasons().lines().count(), &run.stage("s")["status"]), (3, &json!("failed")));
}

#[test]
fn a_rule_of_a_skipped_stage_is_off() {
    judged("stages.s.when = '1 > 2'\nsteps.a.run = 'true'\nrules.r = { stage = 's', when = 'true', verdict = 'STOP' }").run("p").is("GO");
}

#[test]
fn a_failed_step_gives_the_mildest_verdict_that_stops() {
    let run = judged("steps.a.run = 'false'\nsteps.b.run = 'no-such-tool'").run("p").is("STOP");
    assert!(
        run.record["verdict"]["reasons"].as_array().unwrap().iter().all(|reason| reason["fix"].is_string())
    );
}

#[test]
fn a_rule_that_cannot_be_evaluated_blocks() {
    with_rule("metrics.n > 79").run("p").is("STOP");
    with_rule("metrics.n > 80").run("p").is("GO");
    for when in [
        "metrics.coverage_lines > 1",
        "metrics.coverage_lines",
        "metrics.n",
        "steps.a.output > 90",
        "steps.a.reason < 5",
        "[{'a': 1}] | selectattr('b') | list | length > 0",
    ] {
        has!(with_rule(when).run("p").is("BLOCKED").reasons(), "the rule `r` cannot be evaluated");
    }
}

#[test]
fn a_run_in_which_no_check_applies_blocks() {
    for steps in [
        "",
        "steps.a.value = '1'",
        "steps.a = { run = 'true', when = false }",
        "steps.a = { run = 'true', files = '*.x' }",
    ] {
        has!(judged(steps).run("p").is("BLOCKED").reasons(), "no check applies");
    }
    judged("verdict_on.no_steps = 'CAUTION'").run("p").is("CAUTION");
}

#[test]
fn warn_holds_only_while_some_step_ran_and_not_under_strict() {
    let repo = Repo::with("unverified = 'warn'\nsteps.gone.run = 'no-such-tool'\nsteps.fine.run = 'true'");
    assert_eq!(repo.run("p").is("PASS_WITH_WARNINGS").findings(), ["medium gone unverified"]);
    repo.run("p --strict").is("BLOCKED");
    repo.run("p --only gone").is("BLOCKED");
}

#[test]
fn what_is_required_and_does_not_apply_is_unverified() {
    let repo = judged(
        "steps.a.run = 'true'\nsteps.b = { run = 'true', when = '1 > 2', required = true, skip_reason = 'add tests' }",
    );
    has!(repo.run("p").is("BLOCKED").reasons(), "it is required and did not run: add tests");
    judged("steps.a.run = 'true'\nstages.s.required = true").run("p").is("BLOCKED");
}

#[test]
fn a_reason_points_to_a_log_only_if_that_holds_something() {
    let reasons =
        judged("steps.a.run = 'false'\nsteps.b.run = 'echo no; false'").run("p").is("STOP").reasons();
    has!(reasons, "printed nothing (run its command by hand)", "with code 1 (see .gate/", "/logs/b.log)");
}

#[test]
fn verdicts_can_stand_for_a_bad_argument_and_an_empty_change() {
    let repo = judged(
        "scope = 'changed'\nverdict_on = { invalid = 'NEVER', no_change = 'CAUTION' }\nsteps.a.run = 'false'",
    );
    repo.commit().run("p").is("CAUTION");
    assert_eq!(repo.run("p --base nowhere").is("NEVER").record["verdict"]["exit"], 2);
}

#[test]
fn the_last_matching_severity_rule_wins() {
    let repo = Repo::with(
        r#"
        steps.a = { run = "cat said; exit 1", parse = "gcc" }
        severity.legacy = { match = { file = "legacy/**", level = "error" }, set = "low" }
        severity.grave = { match = { rule = "sec-*", step = "a" }, set = "critical" }"#,
    );
    repo.write("said", "legacy/a.c:1: error: x\na.c:1: note: y\n");
    assert_eq!(repo.run("p").is("PASS_WITH_WARNINGS").findings(), ["low a legacy/a.c:1", "info a a.c:1"]);
    repo.write("said", "legacy/a.c:1: error: x [sec-1]\n");
    assert_eq!(repo.run("p").is("FAIL").findings(), ["critical a legacy/a.c:1 sec-1"]);
}

#[test]
fn fail_on_sets_the_bar() {
    let steps = "steps.a = { run = 'echo a.c:1: warning: x', parse = 'gcc' }";
    Repo::with(steps).run("p").is("PASS_WITH_WARNINGS");
    Repo::with(&format!("fail_on = 'low'\n{steps}")).run("p").is("FAIL");
}

#[test]
fn a_failed_exit_with_only_warnings_is_high() {
    let run =
        Repo::with("steps.a = { run = 'echo a.c:1: warning: x; exit 1', parse = 'gcc' }").run("p").is("FAIL");
    assert_eq!(run.findings(), ["high a exit-with-warnings", "low a a.c:1"]);
}

#[test]
fn lowering_a_tools_findings_never_hides_its_crash() {
    let lowered = "severity.all = { match = { step = 'a' }, set = 'info' }";
    Repo::with(&format!("steps.a.run = 'false'\n{lowered}")).run("p").is("FAIL");
    let repo = Repo::with(&format!("steps.a = {{ run = 'cat said; exit 2', parse = 'mypy' }}\n{lowered}"));
    repo.write("said", "a.py:1: error: x  [misc]\n").run("p").is("FAIL");
    Repo::with("steps.a.run = 'false'\nseverity.advisory = { match = { rule = 'exit-code' }, set = 'low' }")
        .run("p")
        .is("PASS_WITH_WARNINGS");
}

#[test]
fn metrics_combine_as_declared() {
    let steps = "steps.a = { for_each = [1, 3], run = 'true', metrics = { n = 'item', of = '4' } }";
    has!(Repo::with(steps).run("p").is("BLOCKED").reasons(), "several steps give the metric `n`");
    let ratio = "metrics.share = { combine = 'ratio', numerator = 'n', denominator = 'of', scale = 100 }";
    assert_eq!(
        Repo::with(&format!("{steps}\n{ratio}")).run("p").record["metrics"],
        json!({ "n": 4, "of": 8, "share": 50 })
    );
    let extremes = "metrics.n.combine = 'max'\nmetrics.of.combine = 'mean'";
    assert_eq!(
        Repo::with(&format!("{steps}\n{extremes}")).run("p").record["metrics"],
        json!({ "n": 3, "of": 4 })
    );
}

#[test]
fn coverage_combines_by_lines() {
    let repo = Repo::with("steps.a = { for_each = ['one', 'two'], run = 'cat {{ item }}', parse = 'lcov' }");
    repo.write("one", "SF:a\nDA:1,1\nDA:2,0\nend_of_record\n");
    repo.write("two", "SF:a\nDA:2,1\nend_of_record\nSF:b\nDA:1,0\nDA:2,1\nend_of_record\n");
    assert_eq!(repo.run("p").record["metrics"]["coverage_lines"], 75);
}
