//! Trying a policy, tightening it, and seeing what was loosened.

use serde_json::json;

use crate::support::{Repo, text};

const FLOOR: &str = "
inputs.floor = { default = 60, stricter = 'higher' }
steps.audit = { run = 'cat covered', metrics = { covered = 'output', size = 1 } }
rules.low = { when = 'metrics.covered < inputs.floor', verdict = 'FAIL', because = 'under {{ inputs.floor }}' }
";
const FORMATS: [&str; 7] = ["text", "markdown", "html", "sarif", "junit", "gitlab", "github"];

fn covered(percent: &str, pipeline: &str) -> Repo {
    let repo = Repo::with(pipeline);
    repo.write("covered", percent).commit();
    repo
}

/// Commits `base.toml` in a repository beside this one, at a given time, and gives the commit.
fn publish(repo: &Repo, policy: &str, year: u32) -> String {
    repo.write("../central.git/base.toml", policy);
    let commit = repo.sh(&format!(
        "cd ../central.git; git init -qb main; git add .; GIT_COMMITTER_DATE={year}-01-01T00:00:00Z git commit -qm p; git rev-parse HEAD"
    ));
    commit.trim().to_owned()
}

#[test]
fn every_report_says_what_was_loosened_and_that_a_run_only_warns() {
    let repo = covered("10", FLOOR);
    for format in FORMATS {
        let output = repo.gate(&format!("run p --floor=13 --warn-only --format {format}"));
        assert_eq!(output.code, 0, "{}", output.all());
        has!(output.stdout.replace('\\', ""), "--floor=13", "warn-only");
    }
    let record = repo.gate("report --format json").json();
    assert_eq!((&record["verdict"]["name"], &record["verdict"]["exit"]), (&json!("FAIL"), &json!(1)));
    assert_eq!(record["policy"]["loosened"][0]["effect"], ".gate/p.toml:2 sets 60");
    assert_eq!(record["policy"]["thresholds"][0]["origin"], "the command line");
    assert_eq!(repo.gate("run p --warn-only --report json=covered/run.json").code, 3);
    has!(repo.refused("run p --warn-only --flor=1"), "unknown input");
}

#[test]
fn only_a_flag_that_may_make_a_pass_easier_loosens() {
    let repo = Repo::with(
        "steps.a.run = 'true {{ inputs.most }} {{ inputs.any }} {{ inputs.url }} {{ inputs.need }} {{ inputs.shown }}'
        [inputs]
        most = { default = 5, stricter = 'lower' }
        any.default = 5
        url.default = ''
        need = { default = ['a'], stricter = 'higher' }
        shown = { default = 5, stricter = 'neither' }",
    );
    let loosened = |flags: &str| repo.run(&format!("p {flags}")).record["policy"]["loosened"] != json!([]);
    assert!(!loosened("--most=4 --any=5.0 --url=x --need=a,b --shown=9 --strict"));
    for flags in ["--most=6", "--any=4", "--any=6", "--need=b", "--new-only", "--only a"] {
        assert!(loosened(flags), "{flags}");
    }
}

#[test]
fn ship_refuses_a_loosened_run() {
    let repo = covered(
        "50",
        &format!(
            "{FLOOR}\nreports.body.value = 'id'\nship = {{ rest = 'Add', body = 'body', body_path = 'body.md' }}"
        ),
    );
    repo.branch().write("new", "").run("p --floor=0").is("PASS");
    let refusal = repo.gate("ship p --dry-run");
    assert_eq!(refusal.code, 1);
    has!(refusal.stderr, "loosened by --floor=0");
    repo.write("covered", "90").run("p --floor=80").is("PASS");
    has!(repo.gate("ship p --dry-run").stdout, "would commit");
}

#[test]
fn a_locked_rule_or_step_warns_until_its_day_and_then_blocks() {
    let policy = |rule: u32, step: u32| {
        format!(
            "locked = ['rules.new', 'steps.new']
            rules.new = {{ when = 'true', verdict = 'FAIL', because = 'too new', warn_until = {rule}-01-01 }}
            steps.new = {{ run = 'false', warn_until = {step}-01-01 }}"
        )
    };
    let extending = |rule, step, own: &str| {
        let repo = Repo::with_pack(&policy(rule, step));
        repo.write(".gate/p.toml", format!("extends = ['acme:base']\n{own}"));
        repo
    };
    let run = extending(2099, 2099, "").run("p").is("PASS_WITH_WARNINGS");
    has!(run.reasons(), "too new (a warning until 2099-01-01, then FAIL)");
    assert_eq!((run.list("waivers").len(), run.findings().len()), (2, 1));
    extending(2020, 2099, "").run("p").is("FAIL");
    extending(2099, 2020, "").run("p").is("FAIL");
    for own in ["rules.new.warn_until = 2100-01-01", "steps.new.warn_until = 2100-01-01"] {
        has!(extending(2099, 2099, own).refused("run p"), "warn_until` cannot be changed");
    }
    has!(Repo::with("steps.a = { run = 'true', warn_until = 'soon' }").refused("run p"), "expected a date");
}

#[test]
fn a_trial_reports_a_broken_lock_and_does_not_block() {
    let repo = Repo::with_pack("locked = ['steps.audit']\nsteps.audit.run = 'false'");
    repo.write(".gate/p.toml", "steps.audit = { run = 'true', advisory = true }");
    has!(repo.refused("run p --policy acme:base"), "has locked `steps.audit`");
    let trial = repo.gate("run p --policy acme:base --warn-only");
    assert_eq!(trial.code, 0);
    has!(trial.stdout, "BLOCKED (warn-only)", "has locked `steps.audit`");
}

#[test]
fn a_policy_from_a_url_needs_no_lock_and_replaces_an_older_pin() {
    let repo = covered("70", "steps.own.run = 'true'");
    let locked = format!("locked = ['inputs.floor']{FLOOR}");
    let first = publish(&repo, &locked, 2020);
    let url = format!("file://{}", repo.outside("central.git").display());
    let run = repo.run(&format!("p --policy '{url}#main:base'")).is("PASS");
    assert_eq!((&run.record["policy"]["name"], repo.status().as_str()), (&json!("central:base"), ""));
    assert_eq!(run.record["provenance"]["packs"][0]["commit"], first);

    repo.sh(&format!("$GATE pack add acme {url}; echo 'extends = [\"acme:base\"]' >.gate/p.toml"));
    assert_eq!(repo.run("p --policy acme:base").record["policy"]["digest"], run.record["policy"]["digest"]);
    publish(&repo, &locked.replace("60", "80"), 2021);
    has!(repo.run(&format!("p --policy '{url}#main:base'")).is("FAIL").reasons(), "under 80");
    repo.run(&format!("p --policy '{url}#{first}:base'")).is("PASS");
    has!(repo.refused(&format!("run p --warn-only --policy '{url}#gone:base'")), "cannot be fetched");
    has!(repo.refused(&format!("run p --policy '{url}'")), "URL#REV:NAME");
}

#[test]
fn a_password_in_a_policys_url_reaches_no_record() {
    let repo = covered("1", "steps.own.run = 'false'");
    publish(&repo, FLOOR, 2020);
    let url = "https://ci:hunter2pw@example.invalid/central.git";
    let repo = repo.env("GIT_CONFIG_COUNT", "1").env("GIT_CONFIG_VALUE_0", url);
    let key = format!("url.{}.insteadOf", repo.outside("central.git").display());
    let output = repo
        .env("GIT_CONFIG_KEY_0", key)
        .gate(&format!("run p --policy '{url}#main:base' --shard 1/1 --format json"));
    has!(output.json()["rerun"], "https://example.invalid/central.git#main:base");
    assert!(!output.all().contains("hunter2pw"));
}

#[test]
fn the_overview_shows_policies_old_pins_and_what_a_threshold_would_block() {
    let repo = covered("70", "steps.own.run = 'true'");
    let policy = format!("file://{}#main:base", repo.outside("central.git").display());
    let collect = |name: &str, flags: &str| {
        repo.sh(&format!(
            "GITHUB_REPOSITORY=acme/{name} $GATE run p {flags} --report json=../records/{name}.json >/dev/null"
        ));
    };
    publish(&repo, FLOOR, 2020);
    collect("old", &format!("--policy '{policy}'"));
    publish(&repo, &FLOOR.replace("60", "65"), 2021);
    repo.write("covered", "90");
    collect("new", &format!("--policy '{policy}' --floor=1"));
    collect("none", "");

    let overview = repo.gate("report ../records --set floor=80 --format json").json();
    let facts = |name: &str| {
        let mut all = overview["repositories"].as_array().unwrap().iter();
        let one = all.find(|one| text(&one["repository"]).ends_with(name)).unwrap();
        json!([one["policy"]["name"], one["newer_packs"] != json!([]), one["forecast"]["effect"]])
    };
    assert_eq!(facts("old"), json!(["central:base", true, "would_block"]));
    assert_eq!(facts("new"), json!(["central:base", false, "would_pass"]));
    assert_eq!(facts("none"), json!([".gate/p.toml", false, "cannot_tell"]));
    has!(repo.refused("report ../records --set flor=1"), "did you mean `floor`");
    for format in ["text", "html"] {
        let shown = repo.gate(&format!("report ../records --set floor=80 --format {format}")).stdout;
        has!(shown, "an old version", "under 80", "--floor=1", "central:base");
    }
}

#[test]
fn init_uses_a_pinned_pack_that_the_base_lacks_yet() {
    let repo = Repo::new();
    repo.write("../pack/quick.toml", "steps.audit.run = 'true'").branch();
    repo.sh("$GATE pack add acme ../pack; $GATE init --ci github; $GATE init --ci gitlab");
    has!(repo.read(".gate/quick.toml"), r#"extends = ["acme:quick"]"#);
    for file in [".github/workflows/gate.yml", ".gitlab-ci.yml"] {
        has!(repo.read(file), "gate setup quick --policy acme:quick --yes", "gate setup release --yes");
    }
    has!(repo.read(".github/workflows/gate.yml"), "merge_group:", "gate run quick --policy acme:quick");
    assert_eq!(
        repo.commit().run("quick --policy acme:quick --policy-from main").is("PASS").status("audit"),
        "passed"
    );
}
