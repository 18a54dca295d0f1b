//! `gate plan` and `gate show` say what will judge a run.

use crate::support::Repo;

fn strict_release() -> Repo {
    let repo = Repo::new();
    repo.write(
        ".gate/org.toml",
        "extends = 'gate:release'\ninputs.coverage_floor.default = 83.25\nlocked = 'inputs.coverage_floor'",
    );
    repo.write(
        ".gate/release.toml",
        "extends = 'org.toml'
        steps.a.run = 'true'
        rules.noisy = { when = 'findings | length > 9', verdict = 'CONDITIONAL' }",
    );
    repo
}

#[test]
fn the_plan_shows_thresholds_rules_and_locks_with_their_places() {
    let repo = strict_release();
    let plan = repo.gate("plan release --coverage_target=90").stdout;
    has!(
        plan.split_whitespace().collect::<Vec<_>>().join(" "),
        "run a blocks true",
        "coverage_floor = 83.25 .gate/org.toml:2, locked by .gate/org.toml",
        "coverage_target = 90 the command line",
        "noisy: CONDITIONAL when findings | length > 9 .gate/release.toml:3",
        "locked inputs.coverage_floor .gate/org.toml",
    );
    let policy = &repo.gate("plan release --format json").json()["policy"];
    assert_eq!(policy["locks"][0]["entry"], "inputs.coverage_floor");
}

#[test]
fn show_starts_with_what_the_team_set_and_leaves_out_the_presets() {
    let repo = strict_release();
    let shown = repo.gate("show release").stdout;
    shown.parse::<toml::Table>().unwrap();
    assert!(shown.find("83.25").unwrap() < shown.find("[rules.coverage-fail]").unwrap());
    assert!(!shown.contains("[tools.eslint]"));
    has!(repo.gate("show release --all").stdout, "[tools.eslint]");
}

fn steps_that_run(repo: &Repo, pipeline: &str) -> Vec<serde_json::Value> {
    let plan = repo.gate(&format!("plan {pipeline} --format json")).json();
    plan["steps"].as_array().unwrap().iter().filter(|step| step["action"] != "skip").cloned().collect()
}

#[test]
fn each_shipped_pipeline_works_when_copied() {
    let repo = Repo::new();
    repo.sh(&format!("mkdir .gate; cp '{}'/pipelines/*.toml .gate/", env!("CARGO_MANIFEST_DIR")));
    repo.commit();
    for name in ["quick", "check", "release", "verify", "claims"] {
        assert_eq!(steps_that_run(&repo, name), steps_that_run(&repo, &format!("gate:{name}")));
    }
}

#[test]
fn a_lock_on_a_step_holds_the_variables_that_it_inherits() {
    let repo = Repo::with("extends = 'org.toml'\nenv.PATH = 'fakes'");
    repo.write(".gate/org.toml", "steps.audit.run = 'audit'\nlocked = 'steps.audit'");
    has!(repo.refused("validate p"), "`env.PATH` cannot be changed");
}
