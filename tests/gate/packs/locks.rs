use crate::support::Repo;

const BASE: &str = r#"
locked = ["inputs.floor", "steps.audit"]
verdicts = [{ name = "STOP", exit = 1 }, { name = "LOW", exit = 1 }, { name = "GO", exit = 0 }]
inputs.floor.default = 70
inputs.free.default = 1
vars.tool = "'true'"
stages = { security = {}, coverage = {} }
steps.audit = { stage = "security", run = "{{ vars.tool }}", files = ["**"] }
steps.cover = { stage = "coverage", run = "echo 80", metrics.covered = "output" }
steps.other.run = "true"
rules.low = { stage = "coverage", when = "metrics.covered < inputs.floor", verdict = "LOW" }
"#;

fn extending(own: &str) -> Repo {
    let repo = Repo::with_pack(BASE);
    repo.write(".gate/p.toml", format!("extends = ['acme:base']\n{own}"));
    repo
}

#[test]
fn no_later_file_changes_what_is_locked_directly_or_through_what_it_rests_on() {
    let repo = extending("");
    let floor = [
        "inputs.floor.default = 0",
        "inputs.floor.default_from = '0'",
        "rules.low.when = false",
        "rules.low.verdict = 'GO'",
        "stages.coverage.when = false",
        "use_stages = ['security']",
        "metrics.covered.combine = 'max'",
        "unverified = 'warn'",
        "stages.coverage.unverified = 'warn'",
        "steps.mine = { stage = 'coverage', run = 'absent', unverified = 'warn' }",
        "verdicts = [{ name = 'STOP', exit = 1 }, { name = 'LOW', exit = 0 }, { name = 'GO', exit = 0 }]",
    ];
    let audit = [
        "steps.audit.run = 'true'",
        "steps.audit.when = false",
        "steps.audit.files = ['none']",
        "steps.audit.unverified = 'warn'",
        "steps.mine = { run = 'true', replaces = 'audit' }",
        "vars.tool = \"':'\"",
        "stages.security.when = '1 == 2'",
        "stages.security.unverified = 'warn'",
        "use_stages = ['coverage']",
        "severity.all.set = 'info'",
        "severity.some = { match = { stage = 'security', rule = 'x' }, set = 'low' }",
        "fail_on = 'critical'",
        "scope = 'changed'",
        "locked = []\nsteps.audit.when = false",
    ];
    for (entry, attempts) in [("inputs.floor", &floor[..]), ("steps.audit", &audit[..])] {
        for attempt in attempts {
            let output =
                repo.write(".gate/p.toml", format!("extends = ['acme:base']\n{attempt}")).gate("run p");
            assert_eq!(output.code, 2, "{attempt}");
            has!(output.stderr, &format!("acme:base.toml has locked `{entry}`"), "--> .gate/p.toml:");
        }
    }
}

#[test]
fn what_loosens_nothing_is_allowed() {
    let own = "inputs.floor.default = 70\nsteps.mine.run = 'true'\nsteps.cover.run = 'echo 71'\nsteps.other.when = false
        severity.mine = { match.step = 'mine', set = 'info' }\nseverity.strict.set = 'critical'\nfail_on = 'low'";
    extending(own).run("p --free=2 --skip mine").is("GO");
}

#[test]
fn no_flag_changes_or_leaves_out_what_is_locked() {
    let repo = extending("");
    for flags in
        ["--floor=0", "--set floor=0", "--skip audit", "--skip security", "--skip coverage", "--skip cover"]
    {
        has!(repo.refused(&format!("run p {flags}")), "acme:base.toml has locked");
    }
    assert_eq!(repo.run("p --only other").statuses(), ["audit passed", "cover passed", "other passed"]);
}

#[test]
fn a_file_of_the_repository_that_merges_before_the_pack_cannot_get_round_it() {
    let repo = Repo::with_pack(&format!("extends = ['early']\n{BASE}"));
    repo.write(".gate/early.toml", "steps.audit.when = false");
    has!(repo.refused("run acme:base"), "has locked `steps.audit`", ".gate/early.toml:1");
}

#[test]
fn a_locked_stage_whose_steps_are_all_switched_off_is_blocked() {
    let repo = Repo::with_pack(
        "locked = ['stages.s']\nstages.s = {}\nsteps.a = { stage = 's', run = 'false' }\nsteps.b.run = 'true'",
    );
    for off in ["false", "'1 == 2'"] {
        let run = repo
            .write(".gate/p.toml", format!("extends = ['acme:base']\nsteps.a.when = {off}"))
            .run("p")
            .is("BLOCKED");
        has!(run.reasons(), "the stage s could not be checked");
    }
    extending("steps.cover.when = false").run("p").is("BLOCKED");
}

#[test]
fn locks_accumulate_and_a_misspelt_one_is_a_mistake() {
    let repo = extending("locked = ['steps.other']");
    assert_eq!(
        repo.run("p").record["definition"]["locked"],
        serde_json::json!(["inputs.floor", "steps.audit", "steps.other"])
    );
    has!(repo.refused("run p --skip other"), ".gate/p.toml has locked `steps.other`");
    has!(extending("locked = ['steps.audti']").refused("run p"), "did you mean `audit`");
}

#[test]
fn a_policy_applies_last_and_the_report_lists_what_the_repository_overrides() {
    let repo =
        Repo::with_pack("inputs.floor.default = 90\nsteps.audit.run = 'true'\nlocked = ['steps.audit']");
    let own = "inputs.floor.default = 10\nsteps.a.run = 'test 50 -gt {{ inputs.floor }}'\n";
    repo.write(".gate/p.toml", own).run("p").is("PASS");
    for extends in ["", "extends = ['acme:base']\n"] {
        let run =
            repo.write(".gate/p.toml", format!("{extends}{own}")).run("p --policy acme:base").is("FAIL");
        assert_eq!(run.status("audit"), "passed");
        assert_eq!(
            run.list("notes"),
            [".gate/p.toml overrides inputs.floor.default with 10; the policy's 90 holds"]
        );
    }
    has!(
        repo.write(".gate/p.toml", format!("{own}steps.audit.when = false"))
            .refused("run p --policy acme:base"),
        "has locked"
    );
}

#[test]
fn a_change_is_judged_by_the_pipelines_scripts_and_packs_that_it_found() {
    let repo = Repo::with_pack("steps.a.run = 'false'");
    repo.write(".gate/p.toml", "extends = ['acme:base']\nsteps.b.run = '{{ here }}/check'")
        .script(".gate/check", "exit 1")
        .branch();
    repo.publish(&[("base.toml", "steps.a.run = 'true'")])
        .script(".gate/check", "exit 0")
        .sh("$GATE pack update");
    repo.commit().run("p").is("PASS");
    for name in ["p", "p.toml", ".gate/p.toml"] {
        assert_eq!(repo.run(&format!("{name} --policy-from main")).statuses(), ["a failed", "b failed"]);
    }
    has!(
        repo.write(".gate/new.toml", "steps.a.run = 'true'").refused("run new --policy-from main"),
        "no pipeline `new`"
    );
    has!(repo.refused("run p --policy-from nowhere"), "`nowhere` is not a commit");
}

#[test]
fn a_change_cannot_quarantine_its_own_failing_test() {
    let repo = Repo::with(
        "steps.t = { run = 'printf \"1..1\\nnot ok 1 - adds\\n\"', parse = 'tap', rerun = 'echo 1..1; echo ok 1 - adds' }",
    );
    let entry = r#"{"schema_version": "1.0.0", "entries": [{"test_id": "adds", "suite": "t", "status": "quarantined"}]}"#;
    assert_eq!(repo.branch().write(".gate/flaky.json", entry).gate("run p").code, 0);
    repo.run("p --policy-from main").is("FAIL");
}

#[test]
fn under_a_locked_floor_excluded_lines_count_as_far_as_the_pack_allows() {
    let pack = |more: &str| {
        let repo = Repo::with_pack(&format!(
            "extends = ['gate:release']\n{more}
            steps.measure = {{ stage = 'coverage', run = 'cat lcov', parse = {{ format = 'lcov', sources = '*.js' }} }}"
        ));
        repo.write(".gate/p.toml", "extends = ['acme:base']")
            .write("lcov", "SF:a.js\nDA:1,1\nend_of_record\n");
        repo.write("a.js", "one();\n/* istanbul ignore next */\nfunction extra() {\n  a();\n  b();\n}\n")
            .commit();
        repo
    };
    let label = |repo: &Repo| repo.run("p").stage("coverage")["label"].clone();
    assert_eq!(label(&pack("")), "COVERAGE_PASS");
    let locked = pack("locked = ['inputs.coverage_floor']");
    has!(locked.run("p").is("NO-SHIP").reasons(), "leaves 3 lines out of coverage");
    locked
        .write("b.js", "// @generated\nb();\n")
        .write("lcov", locked.read("lcov") + "SF:b.js\nDA:2,0\nend_of_record\n");
    has!(locked.run("p").reasons(), "leaves 4 lines out of coverage");
    locked.write(".gate/p.toml", "extends = ['acme:base']\nvars.coverage_exclusions = 75");
    has!(locked.refused("run p"), "`vars.coverage_exclusions` cannot be changed");
    assert_eq!(
        label(&pack("locked = ['inputs.coverage_floor']\nvars.coverage_exclusions = 75")),
        "COVERAGE_PASS"
    );
}
