//! Files that one job of CI uploads and another downloads.

use super::with;
use crate::support::Repo;

/// `measure` writes out/sub/value from the tracked file `value`, and `floor` runs a check on what it downloads.
fn passing(uploaded: &str, folder: &str, check: &str) -> Repo {
    with(&format!(
        "
--- .github/workflows/ci.yml
on: pull_request
jobs:
  floor:
    runs-on: ubuntu-latest
    needs: measure
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with: {{ name: numbers, path: '{folder}' }}
      - run: {check}
  measure:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - run: mkdir -p out/sub && mv value out/sub && touch out/other && echo LEAK=1 >> $GITHUB_ENV
      - uses: actions/upload-artifact@v4
        with: {{ name: numbers, path: \"{uploaded}\" }}
--- value
91"
    ))
}

#[test]
fn a_floor_in_a_later_job_is_enforced_each_time() {
    let repo = passing("out/sub/value", "got", "grep -q 9 got/value");
    repo.branch();
    for (value, verdict) in [("95", "PASS"), ("86", "FAIL"), ("95", "PASS")] {
        repo.write("value", value).run("").is(verdict);
    }
    assert_eq!(repo.ci_jobs(), ["measure reproduced", "floor reproduced"]);
    repo.write("value", "86").run("--only floor").is("FAIL");
    has!(repo.run("--skip measure").is("BLOCKED").reasons(), "needs the files of measure");
}

#[test]
fn files_lie_where_github_puts_them() {
    for (uploaded, expected) in [
        ("out/", "sub/value"),
        ("out/sub/*", "value"),
        ("out/**/value", "sub/value"),
        (r"out/sub\nout/other", "sub/value"),
    ] {
        passing(uploaded, "got", &format!("test -f got/{expected}")).run("--scope full").is("PASS");
    }
}

#[test]
fn nothing_else_of_the_earlier_job_reaches_the_later_one() {
    passing("out/other", "", "test -f other -a -f value -a ! -e out -a -z \"$LEAK\"")
        .run("--scope full")
        .is("PASS");
}

#[test]
fn a_download_from_a_matrix_is_left_to_ci() {
    let repo = passing("out", "got", "test -d got");
    repo.edit(
        ".github/workflows/ci.yml",
        "  measure:\n",
        "  measure:\n    strategy: { matrix: { node: [22, 24] } }\n",
    );
    has!(
        repo.commit().run("--scope full").is("PASS").record["not_checked"],
        "downloads the files of another job"
    );
}

#[test]
fn each_job_of_a_later_gitlab_stage_gets_the_artifacts() {
    let repo = with(
        "
--- .gitlab-ci.yml
advice: { stage: test, script: [rm out/value], allow_failure: true }
floor: { stage: test, script: [grep -q 9 out/value] }
measure: { stage: build, script: [mkdir out, cp value out], artifacts: { paths: [out/] } }
--- value
91",
    );
    repo.branch().write("value", "95").run("").is("PASS");
    repo.write("value", "86").run("").is("FAIL");
}

#[test]
fn after_a_gap_the_base_is_compared_with_its_own_artifacts() {
    let repo = passing("out/sub", "got", "grep -q 9 got/value");
    repo.edit(
        ".github/workflows/ci.yml",
        "      - run: mkdir",
        "      - run: sudo prepare\n      - run: mkdir",
    );
    repo.branch().write("value", "86").run("").is("FAIL");
    has!(
        repo.commit().write("value", "85").run("--base HEAD").is("PASS").record["not_checked"],
        "on the base too"
    );
}

#[test]
fn a_gitlab_job_goes_on_without_the_artifacts_of_one_that_does_not_run() {
    let repo = with(
        "
--- .gitlab-ci.yml
pack: { stage: build, script: [mkdir out], artifacts: { paths: [out] }, only: [main] }
unit: { stage: test, script: [sh check.sh] }
--- check.sh
true",
    );
    repo.branch().write("a.txt", "").run("").is("PASS");
    repo.write("check.sh", "false").run("").is("FAIL");
}

#[test]
fn a_download_by_pattern_gets_the_files_of_the_matrix_entries_that_run() {
    let files = "
--- .github/workflows/ci.yml
on: { pull_request: { branches: [main] } }
jobs:
  test:
    strategy: { matrix: { suite: [api, web] } }
    steps:
      - run: mkdir .cov && cp ${{ matrix.suite }} .cov
      - uses: actions/upload-artifact@v4
        with: { name: 'cov-${{ matrix.suite }}', path: '${{ github.workspace }}/.cov/*' }
  floor:
    needs: test
    if: github.head_ref != 'docs'
    steps:
      - { uses: actions/download-artifact@v4, with: { pattern: '{cov,junit}-*', path: all, merge-multiple: true } }
      - { uses: actions/download-artifact@v4, with: { path: each } }
      - run: grep 100 all/api && grep 100 each/cov-web/web
--- api
100
--- web
100";
    let repo = with(files);
    repo.branch().write("api", "100 lines").run("").is("PASS");
    has!(repo.left("").concat(), "gate may run only some");
    repo.write("web", "99").run("").is("FAIL");
}
