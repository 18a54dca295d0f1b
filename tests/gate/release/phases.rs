//! One planted fault for each blocker and condition of the phases that need no running app.

use serde_json::json;

use super::{HANDOFF, Judged, cover, png, project, token};
use crate::support::{Repo, text};

fn plan(repo: &Repo, features: u32, done: u32) -> &Repo {
    let listed: String = (1..=features).map(|n| format!("- F-{n:02}: Thing {n}\n")).collect();
    let tasks: String =
        (1..=done).map(|n| format!("### TASK-{n:03}: Make F-{n:02}\n**Status:** DONE\n\n")).collect();
    repo.write("feature-spec.md", format!("## Features\n\n{listed}")).write("docs/TASK-GRAPH.md", tasks)
}

#[test]
fn five_percent_of_the_features_may_be_missing_and_no_more() {
    let repo = project();
    plan(&repo, 20, 20).run("release").is("SHIP");
    plan(&repo, 20, 19).run("release").because(
        "CONDITIONAL",
        "spec",
        &["F-20 Thing 20 has no task", "names its id F-20"],
    );
    assert_eq!(repo.json(HANDOFF)["spec_compliance_pct"], 95);
    plan(&repo, 19, 18).run("release").because(
        "NO-SHIP",
        "spec",
        &["1 of 19 features", "docs/TASK-GRAPH.md"],
    );
    plan(&repo, 1, 1).edit("docs/TASK-GRAPH.md", "DONE", "IN-PROGRESS");
    repo.run("release").because("NO-SHIP", "spec", &["TASK-001 is IN-PROGRESS", "finish the task"]);
}

#[test]
fn a_spec_without_tasks_or_features_does_not_pass() {
    let repo = project();
    repo.write("feature-spec.md", "## Features\n- Search\n").run("release").because(
        "NO-SHIP",
        "spec",
        &["has no task"],
    );
    repo.write("feature-spec.md", "To be written.").run("release").because(
        "BLOCKED",
        "spec",
        &["no feature was found"],
    );
}

#[test]
fn lint_type_and_build_errors_block_and_dead_code_only_warns() {
    for (tool, stage) in [("lint", "lint"), ("types", "types"), ("build", "build")] {
        let repo = project();
        repo.write(&format!("said/{tool}"), "src/app.js:1:1: error: wrong\n");
        repo.run("release").because("NO-SHIP", stage, &["wrong", "src/app.js:1"]);
    }
    let run = project().write("said/quality", "src/app.js:1:1: error: unused\n").run("release").is("SHIP");
    has!(run.findings().join("\n"), "low dead-code src/app.js:1");
}

#[test]
fn a_failed_test_and_a_missing_contract_test_block() {
    let repo = project();
    repo.edit("said/tests", "ok 2", "not ok 2");
    repo.run("release --rerun_count=0").because("NO-SHIP", "tests", &["1 failed test"]);
    assert_eq!(repo.json(HANDOFF)["tc_pass_rate"], 0.5);

    let repo = project();
    repo.write(
        "TASK-GRAPH.md",
        "### Task 1: Add\n\n| ID | Test file |\n|---|---|\n| TC-1 | `test/add.js` |\n",
    );
    repo.run("release").because(
        "NO-SHIP",
        "tests",
        &["TC-1 of Task 1 names test/add.js", "write test/add.js"],
    );
    repo.write("test/add.js", "").run("release").is("SHIP");
}

#[test]
fn with_no_test_run_nothing_ships() {
    let repo = project();
    repo.edit(".gate/stack.toml", "[steps.unit]", "[steps.unit]\nwhen = false");
    repo.write("TASK-GRAPH.md", "### Task 1: Add\n\n| ID | Test file |\n|---|---|\n| TC-1 | src/app.js |\n");
    has!(repo.run("release").is("BLOCKED").reasons(), "no test ran");
    has!(Repo::new().write("README.md", "").run("release").is("BLOCKED").reasons(), "no test ran");
}

#[test]
fn coverage_is_judged_unrounded_at_sixty_and_seventy() {
    let repo = project();
    for (covered, verdict, label) in [
        (11_999, "NO-SHIP", "COVERAGE_FAIL"),
        (12_000, "CONDITIONAL", "COVERAGE_LOW"),
        (13_999, "CONDITIONAL", "COVERAGE_LOW"),
        (14_000, "SHIP", "COVERAGE_PASS"),
    ] {
        cover(&repo, covered, 20_000);
        let fix: &[&str] = if covered % 2 == 1 { &["test 1 more line)"] } else { &[] };
        assert_eq!(repo.run("release").because(verdict, "coverage", fix).label("coverage"), label);
        assert_eq!(repo.json(HANDOFF)["coverage_verdict"], label);
    }
}

#[test]
fn coverage_that_was_not_measured_is_unverified() {
    let repo = project();
    repo.edit(".gate/stack.toml", "cp said/lcov {{ out }}; ", "");
    repo.run("release").because("BLOCKED", "coverage", &[]);
    assert_eq!(repo.json(HANDOFF)["coverage_pct"], json!(null));
    repo.edit(
        ".gate/stack.toml",
        r#", { format = "lcov", file = "{{ out }}/lcov", stage = "coverage" }"#,
        "",
    );
    repo.run("release").because("BLOCKED", "coverage", &["coverage_file"]);
    repo.run("release --coverage_file=said/lcov").is("SHIP");
    repo.run("release --coverage_file=gone.info").because("BLOCKED", "coverage", &["no file at gone.info"]);
    repo.run("release --coverage_file=README.md").because("BLOCKED", "coverage", &["README.md"]);
    repo.write("empty.info", "").run("release --coverage_file=empty.info").because(
        "BLOCKED",
        "coverage",
        &[],
    );
}

#[test]
fn the_coverage_of_some_of_the_tests_is_not_that_of_the_whole() {
    let repo = project();
    cover(&repo, 1, 10);
    repo.run("release --only tests,coverage").because("NO-SHIP", "coverage", &[]);
    let other = "[steps.other]\nstage = 'tests'\nrun = 'cat said/tests'\nparse = ['tap'";
    let part = ", { format = 'lcov', file = 'gone', stage = 'coverage' }";
    for (covered, part) in [(1, part), (9, "")] {
        cover(&repo, covered, 10);
        repo.write(".gate/stack.toml", format!("{}{other}{part}]", super::STACK));
        repo.run("release").because("BLOCKED", "coverage", &[]);
        assert!(["coverage_pct", "coverage_verdict"].iter().all(|key| repo.json(HANDOFF)[key].is_null()));
    }
}

#[test]
fn a_secret_blocks_and_an_undocumented_variable_is_a_condition() {
    let repo = project();
    repo.write("src/app.js", "fetch(process.env.BASE_URL, import.meta.env.MODE);\n");
    let run = repo.run("release").because("CONDITIONAL", "environment", &["BASE_URL", ".env.example"]);
    assert_eq!(run.findings()[0], "medium variables src/app.js:1 undocumented-variable");
    // The first run's report names the variable, and is no document of it.
    repo.run("release --allow_conditional=false").because("NO-SHIP", "environment", &["BASE_URL"]);
    repo.write(".env.example", "BASE_URL=\n").run("release").is("SHIP");
    repo.write("src/key.js", format!("\nconst key = '{}';\n", token()));
    repo.run("release").because("NO-SHIP", "environment", &["a GitHub token", "src/key.js:2: revoke it"]);
}

#[test]
fn a_deviation_from_the_design_is_a_condition() {
    let repo = project();
    repo.write("design-tokens.css", ":root { --brand: #ff0000; --space-m: 1rem; --font-body: Inter, serif }");
    repo.write("src/Button.jsx", "export default () => <button />;");
    let good = "a { color: rgb(255 0 0); margin: 0 16px; font-family: 'Inter'; background: var(--brand) }";
    repo.write("src/a.css", good).run("release").is("SHIP");
    repo.write("src/a.css", "a {\n color: #00f;\n padding: 3px;\n font: 12px Arial\n}");
    repo.write("src/Page.jsx", "<button style={{ color: 'red' }} />");
    let run = repo.run("release").because("CONDITIONAL", "design", &["4 deviations", "use <Button>"]);
    has!(
        run.findings().join("\n"),
        "a.css:2 colour",
        "a.css:3 spacing",
        "a.css:4 font",
        "Page.jsx:1 raw-element"
    );
    assert_eq!(repo.json(HANDOFF)["design_contract_score"], 20);
}

#[test]
fn each_unmet_requirement_of_a_platform_blocks() {
    let gradle = "plugins { id 'com.android.application' }\napplicationId 'org.gate.app'\nversionCode 1\n\
        versionName '1.0'\nsigningConfig signingConfigs.release\n";
    let xcode = "SDKROOT = iphoneos;\nPRODUCT_BUNDLE_IDENTIFIER = org.gate.app;\nMARKETING_VERSION = 1.0;\n\
        DEVELOPMENT_TEAM = AB12;\n";
    let electron = r#"{"version": "1.0.0", "devDependencies": {"electron": "^30"},
        "build": {"appId": "org.gate.app", "mac": {"identity": "Gate"}}}"#;
    let tauri = r#"{"identifier": "org.gate.app", "version": "1.0.0", "signingIdentity": "Gate"}"#;
    let store = [
        ("res/mipmap-xxxhdpi/ic_launcher.png", 192, 192),
        ("store/icon.png", 512, 512),
        ("store/featureGraphic.png", 1024, 500),
        ("store/screenshot-1.png", 320, 640),
        ("store/screenshot-2.png", 320, 640),
    ];
    for (file, settings, signing, images) in [
        ("app/build.gradle", gradle, ["signingConfigs.release", "signingConfigs.debug"], &store[..]),
        ("A.xcodeproj/project.pbxproj", xcode, ["AB12", "\"\""], &[("AppIcon.appiconset/a.png", 1024, 1024)]),
        ("package.json", electron, ["\"Gate\"", "null"], &[("build/icon.png", 256, 256)]),
        (
            "tauri.conf.json",
            tauri,
            ["\"Gate\"", "null"],
            &[("icons/32x32.png", 32, 32), ("icons/128x128.png", 128, 128)],
        ),
    ] {
        let (repo, only) = (project(), "release --only platform");
        images.iter().for_each(|(image, width, height)| _ = repo.write(image, png(*width, *height, 0)));
        assert_eq!(repo.write(file, settings).run(only).is("SHIP").label("platform"), "passed");
        repo.edit(file, signing[0], signing[1]).run(only).because("NO-SHIP", "platform", &["sign"]);
        repo.write(file, settings.replace("org.gate", "com.example")).write(images[0].0, png(16, 16, 0));
        has!(repo.run(only).because("NO-SHIP", "platform", &[]).messages(), "of its own", "it is 16×16");
    }
}

#[test]
fn a_critical_risk_blocks_and_a_high_or_accepted_one_is_a_condition() {
    let repo = project();
    for (row, verdict) in [
        ("CRITICAL | Open", "NO-SHIP"),
        ("CRITICAL | Accepted", "NO-SHIP"),
        ("HIGH | Not fixed", "CONDITIONAL"),
        ("HIGH | Accepted", "CONDITIONAL"),
        ("LOW | Accepted risk", "CONDITIONAL"),
        ("MEDIUM | Open", "SHIP"),
        ("CRITICAL | Resolved", "SHIP"),
    ] {
        repo.write(
            "SECURITY_REPORT.md",
            format!("| Finding | Severity | Status |\n|-|-|-|\n| Injection | {row} |"),
        );
        repo.run("release").because(
            verdict,
            "security",
            if verdict == "SHIP" { &[] } else { &["Injection"] },
        );
    }
}

#[test]
fn a_scanner_is_weighed_by_its_security_severity() {
    let repo = project();
    for (level, rating, verdict) in [
        ("warning", "9.0", "NO-SHIP"),
        ("note", "9.8", "NO-SHIP"),
        ("error", "8.9", "CONDITIONAL"),
        ("warning", "7.0", "CONDITIONAL"),
        ("warning", "6.9", "SHIP"),
    ] {
        let rules = json!([{"id": "sqli", "properties": {"security-severity": rating}}]);
        let results = json!([{"ruleId": "sqli", "level": level, "message": {"text": "Injection"}}]);
        let runs = json!([{"tool": {"driver": {"name": "scan", "rules": rules}}, "results": results}]);
        repo.write("scan.sarif", json!({"version": "2.1.0", "runs": runs}).to_string());
        let said: &[&str] = if verdict == "SHIP" { &[] } else { &["Injection"] };
        repo.run("release --sarif=scan.sarif").because(verdict, "security", said);
    }
    repo.write("scan.sarif", "{").run("release --sarif=scan.sarif").because(
        "BLOCKED",
        "security",
        &["scan.sarif"],
    );
}

#[test]
fn the_rubric_needs_a_mean_of_three_and_every_required_criterion() {
    let repo = project();
    let scored = |last: &str| {
        repo.write("REVIEW_RUBRIC.md", format!("- R2: 3.3\n- R3: 2.9\n- R5: 2.9\n- R10: {last}\n"))
            .run("release")
    };
    assert_eq!(scored("2.9").is("SHIP").record["metrics"]["rubric_mean"], 3);
    scored("2.89").because("NO-SHIP", "rubric", &["mean is 2.99", "start with R10 Documentation"]);
    scored("30").because("BLOCKED", "rubric", &["`30`", "REVIEW_RUBRIC.md:4"]);
    repo.write("REVIEW_RUBRIC.md", "- R5: 5\n- R7: 2\n");
    let scores =
        |arguments: &str| [4, 6].map(|at| text(&repo.run(arguments).step("scores")["output"][at]["score"]));
    assert_eq!([scores("release"), scores("release --rubric_override=true")], [["4", "2"], ["5", "2"]]);

    repo.write("DONE_CRITERIA.md", "- [x] Built\n- [ ] Translated [IF_APPLICABLE]\n")
        .run("release")
        .is("SHIP");
    repo.edit("DONE_CRITERIA.md", "[x]", "[ ]").run("release").because(
        "NO-SHIP",
        "rubric",
        &["Built", "DONE_CRITERIA.md:1"],
    );
}

#[test]
fn no_failure_hides_another() {
    let repo = project();
    repo.write("said/lint", "src/app.js:1:1: error: a\n").write("said/build", "src/app.js:1:1: error: b\n");
    repo.edit("said/tests", "ok 2", "not ok 2").write("SECURITY_REPORT.md", "## Critical\n- Injection\n");
    cover(plan(&repo, 2, 1), 1, 10);
    let run = repo.run("release --rerun_count=0").is("NO-SHIP");
    let failed = run.list("stages").iter().filter(|stage| stage["status"] == "failed");
    let failed: Vec<String> = failed.map(|stage| text(&stage["id"])).collect();
    assert_eq!(failed, ["spec", "lint", "tests", "coverage", "build", "security"]);
    let report = repo.read("artifacts/verification/VERIFICATION_REPORT.md");
    has!(report, "NO-SHIP", "| 1 Spec |", "| 2 Lint |", "| 3A Coverage |", "| 4 Build |", "| 11 Security |");
}

#[test]
fn a_required_phase_may_not_be_skipped() {
    let run = project().run("release --require=spec,api,container").is("BLOCKED");
    has!(run.reasons(), "feature-spec.md", "openapi.yaml", "Dockerfile");
}

#[test]
fn a_plain_python_library_ships_and_learns_what_did_not_apply() {
    let repo = Repo::new();
    repo.write("pyproject.toml", "[project]\nname = 'lib'\n")
        .write("README.md", "# lib\n\n```\nimport lib\n```\n");
    repo.write("lib.py", "x = 1\n").write("test_lib.py", "def test_x(): pass\n");
    repo.write("lcov.info", "SF:lib.py\nDA:1,1\nend_of_record\n").commit();
    let report = "<testsuite><testcase classname='test_lib' name='test_x'/></testsuite>";
    repo.tool(
        "pytest",
        &format!(r#"for a; do case $a in --junitxml=*) echo "{report}" > "${{a#*=}}"; esac; done"#),
    );
    let output = repo.gate("run release --coverage_file=lcov.info");
    assert_eq!((output.code, repo.status()), (0, String::new()), "{}", output.all());
    has!(output.stdout, "SHIP", "4 of 16 phases applied", "not applicable: Spec, Lint,");
    has!(
        repo.gate("report --format markdown").stdout,
        "write feature-spec.md and TASK-GRAPH.md to turn it on"
    );
    let run = repo.run("release --coverage_file=lcov.info").is("SHIP");
    for stage in run.list("stages").iter().filter(|stage| stage["status"] == "skipped") {
        has!(stage["reason"], " it on");
    }
    has!(repo.read(".gate/out/verification/VERIFICATION_REPORT.md"), "add a Dockerfile to turn it on");
}

#[test]
fn the_manual_shows_a_teams_own_policy_in_ten_lines() {
    let manual = include_str!("../../../docs/guides/release.md");
    let policy = manual.split("```toml\n").nth(1).unwrap().split("```").next().unwrap();
    assert!(policy.lines().count() <= 10);
    let repo = project();
    repo.write(".gate/release.toml", policy).write("design-tokens.json", "{").write("README.md", "# Shop\n");
    let run = repo.run("release.toml").is("SHIP");
    assert_eq!([run.label("readme"), run.label("design")], ["passed", "skipped"]);
    cover(&repo, 79, 100);
    repo.run("release.toml").because("CONDITIONAL", "coverage", &["under 80%"]);
    repo.write("README.md", "").run("release.toml").because("NO-SHIP", "readme", &[]);
}

#[test]
fn the_rubric_follows_the_floor_and_repeats_no_blocker() {
    let repo = project();
    super::cover(&repo, 45, 100);
    let score = |run: &crate::support::Run| run.step("coverage-score")["output"].as_f64();
    assert_eq!(score(&repo.run("release --coverage_floor=40").is("CONDITIONAL")), Some(3.0));
    assert!(!repo.run("release --rubric_floor=5").is("NO-SHIP").reasons().contains("rubric-low"));
}

#[test]
fn the_bundle_of_each_project_is_weighed_and_not_a_servers_build() {
    let repo = project();
    repo.write(".gitignore", "dist").write(".agent/PERF_BUDGET.json", r#"{"bundle_total_kb": 100}"#);
    has!(repo.run("release --only performance").is("BLOCKED").reasons(), "nothing measured bundle_total_kb");
    for (folder, kb) in [("web", 120), ("admin", 50), ("server", 900)] {
        repo.write(&format!("{folder}/package.json"), "{}")
            .write(&format!("{folder}/dist/a.js"), "x".repeat(kb * 1024));
    }
    repo.write("web/dist/index.html", "").write("admin/dist/index.html", "");
    assert_eq!(
        repo.run("release --only performance").is("NO-SHIP").record["metrics"]["bundle_total_kb"],
        120
    );
}

#[test]
fn a_registry_that_cannot_be_reached_leaves_the_image_unverified() {
    let repo = super::check("container", "test = 'true'");
    let engine = |said: &str| format!("[ $1 = build ] || exit 0; echo '{said}'; exit 1");
    repo.write("Dockerfile", "FROM base:1")
        .tool("docker", &engine("dial tcp: lookup registry.invalid: no such host"));
    has!(repo.run("p").is("BLOCKED").reasons(), "could not reach a registry");
    repo.tool("docker", &engine("COPY failed: no such file")).run("p").is("FAIL");
}

#[test]
fn a_box_with_stray_spaces_is_open() {
    let repo = super::check("checklist", "files = 'list.md'");
    repo.write("list.md", "- [x] one\n- [  ] two\n- [ x] three\n");
    assert_eq!(repo.run("p").is("FAIL").record["metrics"]["criteria_open"], 2);
}

#[test]
fn a_runner_that_refuses_the_flags_for_coverage_still_passes_its_tests() {
    let repo = crate::support::Repo::new();
    let tool = "[tools.runner]\nstage = 'tests'\ncheck = ['runner']\nparse = 'tap'\n\
        coverage = { args = ['--cover'], parse = { format = 'lcov', file = '{{ out }}/lcov' } }";
    repo.write(".gate/tools/runner.toml", tool).tool("runner", "test $# = 0 || exit 2; echo 1..1; echo ok 1");
    let run = repo.commit().run("release --only tests,coverage").is("BLOCKED");
    assert_eq!([run.status("runner"), run.status("runner:coverage")], ["passed", "unverified"]);
    has!(run.reasons(), "passes without them");
}
