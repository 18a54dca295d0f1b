//! Old findings, expiring excuses, coverage of changed lines, and what changed since the last run.

use crate::support::Repo;

/// A linter that objects to each `var`, and a type checker to each call of a function that `lib.js` lacks.
fn indebted(more: &str) -> Repo {
    let repo = Repo::with(&format!(
        r#"
        stages.types.category = "type"
        steps.lint = {{ run = "./lint", parse = "gcc" }}
        steps.types = {{ stage = "types", run = "./types", parse = "gcc" }}
        {more}"#
    ));
    repo.script("lint", r#"! grep -Hn var *.js | sed 's/: *var.*/: error: no var [no-var]/' | grep ."#);
    repo.script("types", "grep -q helper lib.js || { echo 'old.js:2: error: no helper'; exit 1; }");
    repo.write("lib.js", "helper\n").write("old.js", "var a\nhelper()\n").branch();
    repo
}

#[test]
fn new_only_lowers_old_findings_even_where_lines_moved() {
    let repo = indebted("");
    repo.write("old.js", "// one\n// two\nvar a\nhelper()\n").run("p").is("FAIL");
    assert_eq!(repo.run("p --new-only").is("PASS").findings(), ["info lint old.js:3 no-var"]);
    repo.sh("git mv old.js moved.js");
    assert_eq!(repo.run("p --new-only").is("PASS").findings(), ["info lint moved.js:3 no-var"]);
    repo.write("moved.js", "var a\nvar a\nhelper()\n");
    assert_eq!(
        repo.run("p --new-only").is("FAIL").findings(),
        ["high lint moved.js:2 no-var", "info lint moved.js:1 no-var"]
    );
}

#[test]
fn the_new_matcher_tells_the_same() {
    let repo = indebted("severity.old = { match = { new = false }, set = 'low' }");
    assert_eq!(
        repo.write("lib.js", "helper\nvar b\n").run("p").findings(),
        ["high lint lib.js:2 no-var", "low lint old.js:1 no-var"]
    );
}

#[test]
fn a_type_error_in_an_untouched_caller_counts() {
    let repo = indebted("severity.old = { match = { new = false }, set = 'info' }");
    assert_eq!(
        repo.write("lib.js", "renamed\n").run("p --new-only").is("FAIL").findings()[0],
        "high types old.js:2"
    );
}

#[test]
fn a_test_failure_a_crash_and_a_finding_with_no_place_count() {
    for step in [
        "{ run = 'echo not ok 1; echo 1..1', parse = 'tap' }",
        "{ run = 'false' }",
        "{ run = 'true', findings = \"['somewhere']\" }",
    ] {
        let repo = indebted(&format!("steps.other = {step}"));
        assert_eq!(repo.write("new.js", "").run("p --new-only").is("FAIL").status("other"), "failed");
    }
}

#[test]
fn a_lint_finding_that_the_change_causes_on_an_old_line_is_new() {
    let repo = Repo::with(
        "steps.lint = { run = 'grep -q use a.js || echo a.js:1: error: unused import', parse = 'gcc' }",
    );
    repo.write("a.js", "import x\nuse(x)\n")
        .branch()
        .write("a.js", "import x\n")
        .run("p --new-only")
        .is("FAIL");
}

#[test]
fn an_excuse_gives_its_reason_and_expires() {
    let excuse = |day: &str| {
        format!(
            "severity.old = {{ match = {{ rule = 'no-var' }}, set = 'info', reason = 'being ported', until = {day} }}"
        )
    };
    assert_eq!(
        indebted(&excuse("2999-01-01")).run("p").is("PASS").list("findings")[0]["reason"],
        "being ported, until 2999-01-01"
    );
    has!(
        indebted(&excuse("2020-01-01")).gate("run p").stdout,
        "FAIL",
        "`old` (being ported) expired after 2020-01-01"
    );
}

#[test]
fn a_changed_source_file_that_the_report_lacks_is_uncovered() {
    let repo = Repo::with("steps.t = { run = 'cat report', parse = 'lcov' }");
    repo.write("report", "SF:a.js\nDA:1,0\nDA:2,1\nDA:4,1\nend_of_record\n").write("a.js", "old\n").branch();
    repo.write("a.js", "old\nnew\n// comment\nnewer\n")
        .write("a.test.js", "test\n")
        .write("notes.md", "text\n");
    assert_eq!(repo.run("p").record["metrics"]["coverage_changed_lines"], 100);
    assert_eq!(repo.write("b.js", "one\ntwo\n").run("p").record["metrics"]["coverage_changed_lines"], 50);
}

#[test]
fn a_run_says_what_is_fixed_new_and_still_there_and_how_to_rerun_it() {
    let repo = indebted("");
    repo.write("one.js", "var one\n").run("p");
    repo.write("one.js", "").write("two.js", "var two\n").write("old.js", "\nvar a\n");
    has!(
        repo.gate("run p").stdout,
        "1 fixed, 1 new, 1 still there",
        "fixed one.js",
        "rerun: gate run p --only lint"
    );
    has!(repo.gate("run p --skip lint").stdout, "0 fixed", "2 not checked again");
}

#[test]
fn many_old_findings_that_do_not_block_are_only_counted() {
    let repo = indebted("severity.old = { match = { new = false }, set = 'low' }");
    repo.write("old.js", "var a\n".repeat(11)).commit().sh("git branch -f main");
    let report = repo.write("lib.js", "helper\nvar b\n").gate("run p").stdout;
    has!(report, "lib.js:2", "11 more findings (11 low)");
    assert!(!report.contains("old.js"), "{report}");
}
