//! Reading tools' output: recorded runs, and reports that are odd or damaged.

use serde_json::{Value, json};

use crate::support::{Repo, Run, fixture, text};

/// Each recorded run's case, and the output that it names.
fn recorded() -> Vec<(String, Value, Vec<u8>)> {
    let case = |entry: std::fs::DirEntry| {
        let read = |name: &str| std::fs::read(entry.path().join(name)).unwrap();
        let case: Value = serde_json::from_slice(&read("case.json")).unwrap();
        // vitest prints its failures on one stream and its summary on the other.
        let output = match case["format"] == "vitest" {
            true => [read("stderr"), read("stdout")].concat(),
            false => read(case["input"].as_str().unwrap()),
        };
        (entry.file_name().into_string().unwrap(), case, output)
    };
    let cases: Vec<_> = std::fs::read_dir(fixture("output")).unwrap().flatten().map(case).collect();
    assert!(cases.len() > 40);
    cases
}

fn parse(repo: &Repo, case: &Value, output: &[u8]) -> crate::support::Output {
    repo.write("output", output).gate(&format!("parse {} output --root {}", case["format"], case["root"]))
}

#[test]
fn recorded_output_gives_what_was_planted() {
    let repo = Repo::plain();
    for (name, case, output) in recorded() {
        let (parsed, expect) = (parse(&repo, &case, &output), &case["expect"]);
        if case["exit_code"] != 0 && *expect == json!({ "findings": [] }) && parsed.code == 3 {
            continue;
        }
        let got = parsed.json();
        let findings = got["findings"].as_array().unwrap();
        let places = |list: &[Value]| {
            let place = |it: &Value| ["file", "line", "rule", "level"].map(|key| text(&it[key]));
            let mut places: Vec<_> = list.iter().filter(|it| it["level"] != "note").map(place).collect();
            places.sort();
            places
        };
        for (key, want) in expect.as_object().unwrap() {
            match key.as_str() {
                "findings" => assert_eq!(places(findings), places(want.as_array().unwrap()), "{name}"),
                "finding_count" | "cycles" => assert_eq!(findings.len(), *want, "{name}"),
                "tests" => want
                    .as_object()
                    .unwrap()
                    .iter()
                    .for_each(|(kind, n)| assert_eq!(got[key][kind], *n, "{name}")),
                "failed_tests" => {
                    want.as_array().unwrap().iter().for_each(|test| has!(got["findings"], &text(test)))
                }
                "coverage_lines" => {
                    assert!(
                        (got["metrics"][key].as_f64().unwrap() - want.as_f64().unwrap()).abs() < 0.06,
                        "{name}"
                    )
                }
                other => panic!("{name} expects {other}"),
            }
        }
    }
}

#[test]
fn auto_reads_recorded_output_as_its_own_format_does() {
    let repo = Repo::plain();
    // madge is known by what it prints on the other stream.
    let is_wanted = |case: &Value| {
        case["format"] != "auto" && matches!(text(&case["input"]).as_str(), "stdout" | "stderr")
    };
    for (name, case, output) in
        recorded().into_iter().filter(|(name, case, _)| is_wanted(case) && !name.starts_with("madge"))
    {
        let own = parse(&repo, &case, &output);
        if own.code != 0 || own.json()["findings"] == json!([]) {
            continue;
        }
        let auto = parse(&repo, &json!({ "format": "auto", "root": case["root"] }), &output);
        assert_eq!(auto.stdout, own.stdout, "{name}");
    }
}

#[test]
fn a_bom_and_crlf_change_nothing() {
    let repo = Repo::plain();
    for (name, case, output) in recorded() {
        let saved = format!("\u{feff}{}", String::from_utf8_lossy(&output).replace('\n', "\r\n"));
        assert_eq!(
            parse(&repo, &case, saved.as_bytes()).stdout,
            parse(&repo, &case, &output).stdout,
            "{name}"
        );
    }
}

#[test]
fn damaged_output_is_read_or_refused() {
    let repo = Repo::plain();
    for (name, case, output) in recorded() {
        let whole = String::from_utf8_lossy(&output);
        let backwards: Vec<&str> = whole.lines().rev().collect();
        let huge = whole.replace('1', "99999999999999999999999").replace(' ', " é");
        for damaged in [&output[..output.len() / 2], backwards.join("\n").as_bytes(), huge.as_bytes()] {
            let parsed = parse(&repo, &case, damaged);
            assert!(matches!(parsed.code, 0 | 3), "{name}: {}", parsed.all());
        }
    }
}

/// Runs a tool that writes this report and exits with 0.
fn reported(format: &str, report: &str) -> Run {
    let repo = Repo::with(&format!(
        "[steps.a]\nrun = 'cp given report'\nparse = {{ format = '{format}', file = 'report' }}"
    ));
    repo.write("given", report.replace("ROOT", repo.root.to_str().unwrap()))
        .write("src/a b.js", "")
        .write("src/a.js", "");
    repo.run("p")
}

const PASSING: &str = r#"<testsuite tests="1"><testcase name="t"/></testsuite>"#;

#[test]
fn a_report_that_is_missing_or_left_over_is_unverified() {
    let repo = Repo::with("[steps.a]\nrun = 'true'\nparse = { format = 'junit', file = 'report' }");
    has!(repo.run("p").is("BLOCKED").reasons(), "did not write it");
    has!(repo.write("report", PASSING).run("p").is("BLOCKED").reasons(), "left from before");
}

#[test]
fn a_report_that_is_empty_or_cut_short_is_unverified() {
    reported("junit", PASSING).is("PASS");
    for (format, report) in [
        ("junit", ""),
        ("junit", r#"<testsuite tests="2"><testcase name="t"/>"#),
        ("junit", "<html/>"),
        ("sarif", r#"{"runs": [{"results": ["#),
        ("eslint-json", r#"[{"filePath": "a.js", "messages": []},"#),
        ("checkstyle", "<checkstyle><file name='a'>"),
        ("tap", "1..3\nok 1\n"),
        ("lcov", "SF:src/a.js\nDA:1,1\n"),
        ("go-test-json", r#"{"Action":"run","Package":"p","Test":"TestA"}"#),
    ] {
        assert_ne!(reported(format, report).record["verdict"]["exit"], 0, "{format}: {report}");
    }
}

#[test]
fn a_report_that_disagrees_with_itself_does_not_pass() {
    for (format, report) in [
        ("junit", r#"<testsuite tests="1" failures="1"><testcase name="t"/></testsuite>"#),
        (
            "junit",
            r#"<testsuite tests="1" failures="0"><testcase name="t"><failure/></testcase></testsuite>"#,
        ),
        (
            "jest-json",
            r#"{"success": false, "numFailedTests": 0, "testResults": [{"name": "a", "status": "passed", "assertionResults": [{"title": "t", "status": "passed"}]}]}"#,
        ),
        ("eslint-json", r#"[{"filePath": "a.js", "messages": [], "errorCount": 1}]"#),
        ("tap", "1..1\nok 1\n# fail 1\n"),
        ("tap", "1..1\n    not ok 1 - inner\n    1..1\nok 1 - outer\n"),
        ("sarif", r#"{"runs": [{"results": [], "invocations": [{"executionSuccessful": false}]}]}"#),
    ] {
        assert_ne!(reported(format, report).record["verdict"]["exit"], 0, "{format}: {report}");
    }
}

#[test]
fn junit_is_read_in_all_its_shapes() {
    let cases = "<testsuite name='outer'><testsuite name='inner'>\
        <testcase name='twice'><failure message='\u{1b}[31mred&#27;[0m'/></testcase><testcase name='twice'/>\
        <testcase name='broke'><error>boom</error></testcase></testsuite><testcase name='off'><skipped/></testcase></testsuite>";
    for report in [cases.to_owned(), format!("<?xml version='1.0'?><testsuites>{cases}</testsuites>")] {
        let run = reported("junit", &report).is("FAIL");
        assert_eq!(run.step("a")["tests"], json!({ "passed": 1, "failed": 2, "skipped": 1 }));
        let said: Vec<_> =
            run.list("findings").iter().map(|it| [text(&it["test"]["name"]), text(&it["message"])]).collect();
        assert_eq!(said[..2], [["twice", "red"], ["broke", "boom"]]);
    }
}

#[test]
fn a_comment_before_the_root_is_a_comment() {
    reported("junit", &format!("<?xml version='1.0'?>\n<!-- one <testsuites> for each run -->\n{PASSING}"))
        .is("PASS");
}

#[test]
fn a_test_that_passed_on_its_runners_retry_is_named() {
    let report =
        "<testsuite><testcase name='wobbly'><flakyFailure message='timed out'/></testcase></testsuite>";
    let run = reported("junit", report);
    assert_eq!(run.record["verdict"]["exit"], 0);
    assert_eq!(run.step("a")["tests"], json!({ "passed": 1, "failed": 0, "skipped": 0 }));
    let finding = &run.list("findings")[0];
    assert_eq!([&finding["rule"], &finding["test"]["name"]], ["passed-on-retry", "wobbly"]);
}

#[test]
fn coberturas_methods_are_no_further_lines() {
    let report = "<coverage><class filename='src/a.js'>\
        <methods><method><lines><line number='9' hits='1'/><line number='2' hits='1'/></lines></method></methods>\
        <lines><line number='1' hits='1'/><line number='2' hits='0'/></lines></class></coverage>";
    let metrics = reported("cobertura", report).record["metrics"].clone();
    assert_eq!((&metrics["coverage_lines"], &metrics["coverage_lines_total"]), (&json!(50), &json!(2)));
}

#[test]
fn a_diff_names_the_file_however_its_headers_mark_it() {
    for (old, new) in [
        ("src/a.js:before\t2026-01-01", "src/a.js:after\t2026-01-01"),
        ("src/a.js.orig", "src/a.js"),
        ("a/src/a.js", "b/src/a.js"),
        ("src/a.js\t(original)", "src/a.js (reformatted)"),
        ("src/a.js", "/tmp/formatted"),
    ] {
        let diff =
            format!("--- {old}\n+++ {new}\n@@ -1,2 +1,2 @@\n one\n-two\n+++ two\n@@ -9 +9 @@\n-nine\n");
        assert_eq!(
            reported("diff", &diff).findings(),
            ["high a src/a.js:2 format", "high a src/a.js:9 format"],
            "{new}"
        );
    }
}

#[test]
fn a_tool_with_a_threshold_of_its_own_decides_by_its_exit_code() {
    for format in ["pylint", "auto"] {
        let findings = |code: u8| {
            let run = format!("echo 'a.py:1:0: W0611: Unused import os (unused-import)'; exit {code}");
            Repo::with(&format!("[steps.a]\nrun = \"{run}\"\nparse = '{format}'")).run("p").findings()
        };
        assert_eq!(findings(4), ["high a a.py:1 unused-import"]);
        assert_eq!(findings(0), ["low a a.py:1 unused-import"]);
    }
}

#[test]
fn a_task_runner_s_label_is_no_part_of_a_path() {
    for label in ["@shop/web:build:", ". check:types:"] {
        let report = format!("{label} src/a.js(3,1): error TS2322: Type 'string' is not assignable.\n");
        has!(reported("tsc", &report).findings().concat(), " a src/a.js:3");
    }
}

#[test]
fn another_tools_sentence_is_not_a_file() {
    assert!(reported("auto", "[warn] could not read settings.json\n").findings().is_empty());
    assert_eq!(reported("auto", "[warn] src/a b.js\n").findings(), ["high a src/a b.js prettier"]);
}

#[test]
fn artisans_tests_have_a_place_and_none_is_no_pass() {
    let failed = "   FAILED  Tests\\SumTest > sums   TypeError  \n  wrong\n\n  at src/a.js:1\n\n  Tests:    1 failed, 1 risky, 2 passed (3 assertions)\n";
    let run = reported("auto-tests", failed);
    assert_eq!(run.step("a")["tests"], json!({ "passed": 3, "failed": 1, "skipped": 0 }));
    let finding = &run.list("findings")[0];
    assert_eq!(
        [&finding["file"], &finding["test"]["name"], &finding["message"]],
        ["src/a.js", "sums", "wrong"]
    );
    has!(
        reported("auto-tests", "\n   INFO  No tests found.\n").is("BLOCKED").reasons(),
        "no tests were found"
    );
}

#[test]
fn tap_with_an_open_brace_is_cut_short() {
    reported("tap", "1..1\nok 1 - a.test.js # time=1ms {\n    1..2\n    ok 1 - first\n").is("BLOCKED");
}

#[test]
fn a_file_that_node_cannot_load_has_the_error_that_comes_before_it() {
    let file = |number: u8, error: &str| {
        let block = "  ---\n  exitCode: 1\n  error: 'test failed'\n  ...";
        format!(
            "# Error: handled\n# a.js:1\n# code\n# ^\n# {error}\n# Subtest: {number}.js\nnot ok {number} - {number}.js\n{block}\n"
        )
    };
    let errors = ["no config", "Error: Cannot find module 'a'", "DATABASE_URL is not set"];
    let exit = file(1, errors[0]).replace("# Error: handled\n# a.js:1\n# code\n# ^\n", "");
    let run = reported("tap", &format!("{exit}{}{}1..3\n", file(2, errors[1]), file(3, errors[2])));
    let messages: Vec<_> =
        run.record["findings"].as_array().unwrap().iter().map(|it| &it["message"]).collect();
    assert_eq!(messages, errors);
    assert!(!run.record["findings"].to_string().contains("handled"));
}

#[test]
fn tap_subtests_count_only_when_announced() {
    let subtests = "    ok 1 - a\n    ok 2 - b\n    1..2\nok 1 - outer\n1..1\n";
    assert_eq!(reported("tap", subtests).step("a")["tests"]["passed"], 1);
    assert_eq!(reported("tap", &format!("# Subtest: outer\n{subtests}")).step("a")["tests"]["passed"], 2);
}

#[test]
fn no_tests_and_no_lines_are_unverified_unless_allowed() {
    has!(reported("junit", "<testsuites/>").is("BLOCKED").reasons(), "no tests were found");
    has!(
        reported("junit", "<testsuite><testcase name='t'><skipped/></testcase></testsuite>")
            .is("BLOCKED")
            .reasons(),
        "all were skipped"
    );
    assert_eq!(
        reported("lcov", "SF:src/a.js\nLF:0\nLH:0\nend_of_record\n").is("BLOCKED").record["metrics"],
        json!({})
    );
    Repo::with("[steps.a]\nrun = 'echo 1..0'\nparse = 'tap'\nallow_empty = true").run("p").is("PASS");
}

#[test]
fn sarif_levels_suppressions_and_paths_are_resolved() {
    let at = |place: Value| json!([{ "physicalLocation": { "artifactLocation": place, "region": { "startLine": 1 } } }]);
    let result = |rule: &str, place: Value, suppressions: Value| json!({ "ruleId": rule, "message": { "text": "m" }, "locations": at(place), "suppressions": suppressions });
    let report = json!({ "version": "2.1.0", "runs": [{
        "tool": { "driver": { "name": "t", "rules": [{ "id": "grave", "defaultConfiguration": { "level": "error" } }] } },
        "originalUriBaseIds": { "TOP": { "uri": "file://ROOT/" }, "SRC": { "uri": "src/", "uriBaseId": "TOP" } },
        "results": [
            result("grave", json!({ "uri": "a%20b.js", "uriBaseId": "SRC" }), json!([])),
            result("plain", json!({ "uri": "file://ROOT/src/a.js" }), json!([{ "kind": "external", "status": "rejected" }])),
            result("gone", json!({ "uri": "src/a.js" }), json!([{ "kind": "inSource", "status": "accepted" }])),
        ],
    }] });
    assert_eq!(
        reported("sarif", &report.to_string()).findings(),
        ["high a src/a b.js:1 grave", "low a src/a.js:1 plain"]
    );
}

#[test]
fn lcov_lines_are_merged_and_counted_from_the_records() {
    let report = "TN:\nSF:src\\a.js\nVER:2\nFNL:0,1\nDA:1,1\nDA:2,0\nDA:3,0\nLF:90\nLH:90\nend_of_record\n\
        SF:C:\\build\\src\\a.js\nMCDC:1,2,t,1,0,x\nDA:2,5,checksum\nDA:4,0\nend_of_record\n";
    let metrics = reported("lcov", report).is("PASS").record["metrics"].clone();
    assert_eq!((&metrics["coverage_lines"], &metrics["coverage_lines_total"]), (&json!(50), &json!(4)));
}

#[test]
fn colour_and_a_banner_change_nothing() {
    let report = r#"[{"filePath": "src/a.js", "messages": [{"ruleId": "no-var", "severity": 2, "message": "m", "line": 3}]}]"#;
    for format in ["eslint-json", "auto"] {
        let noisy = format!(
            "\n> app@1.0.0 lint\n> eslint -f json [src]\n\n\u{1b}[32m{}\u{1b}[0m\nnpm error code 1\n",
            report.replace(": ", ":")
        );
        assert_eq!(reported(format, &noisy).findings(), ["high a src/a.js:3 no-var"], "{format}");
    }
}

#[test]
fn a_summary_that_a_test_prints_is_not_believed() {
    let output = "===== test session starts =====\ncollected 1 item\n\nt.py F\n\n===== FAILURES =====\n_____ test_a _____\n\nE   assert 0\n\nt.py:2: AssertionError\n\
        ----- Captured stdout call -----\n===== 9 passed in 0.01s =====\nTests:       9 passed, 9 total\n\
        ===== short test summary info =====\nFAILED t.py::test_a - assert 0\n===== 1 failed in 0.01s =====\n";
    for format in ["pytest", "auto-tests"] {
        assert_eq!(
            reported(format, output).is("FAIL").step("a")["tests"],
            json!({ "passed": 0, "failed": 1, "skipped": 0 })
        );
    }
}

#[test]
fn where_nothing_is_recognised_the_exit_code_decides() {
    Repo::with("[steps.a]\nrun = 'echo error: all is well'\nparse = 'auto'").run("p").is("PASS");
    Repo::with("[steps.a]\nrun = 'echo all is well; exit 1'\nparse = 'auto'").run("p").is("FAIL");
}

#[test]
fn a_pipeline_defines_a_line_format() {
    let repo = Repo::with(
        r#"
        [formats.mine]
        pattern = '^(?<level>\w+) (?<file>\S+) @(?<line>\d+) (?<message>.*)'
        levels = { meh = "warning" }
        rule = "mine"
        [steps.a]
        run = "cat said"
        parse = "mine""#,
    );
    repo.write("said", "noise\nmeh a.c @3 untidy\nBAD b.c @1 wrong\n");
    assert_eq!(repo.run("p").is("FAIL").findings(), ["high a b.c:1 mine", "low a a.c:3 mine"]);
    assert_eq!(repo.gate("parse mine said").json()["findings"][0]["message"], "untidy");
}

#[test]
fn every_format_takes_empty_and_binary_input() {
    let repo = Repo::plain();
    repo.write("empty", "").write("binary", (0..=255).cycle().take(4096).collect::<Vec<u8>>());
    let listed = repo.gate("list --formats").stdout;
    assert!(listed.lines().count() > 40);
    for format in listed.lines().filter_map(|line| line.split(' ').next()) {
        for file in ["empty", "binary"] {
            assert!(matches!(repo.gate(&format!("parse {format} {file}")).code, 0 | 3), "{format}");
        }
    }
}

#[test]
fn a_lint_warning_in_a_next_build_counts_once() {
    let repo = Repo::plain();
    let printed = "./src/a.tsx\n255:7  Warning: img elements must have an alt prop.  jsx-a11y/alt-text\n";
    repo.write("src/a.tsx", "").write("log", printed);
    let parsed: serde_json::Value =
        serde_json::from_str(&repo.gate("parse auto-warnings log").stdout).unwrap();
    assert_eq!(parsed["findings"].as_array().unwrap().len(), 1, "{parsed}");
    assert_eq!(parsed["findings"][0]["file"], "src/a.tsx");
}
