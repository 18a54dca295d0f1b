//! Jobs with a step that gate does not run, and how each job is accounted for.

use super::{PYTHON, with, workflow};
use crate::support::{Repo, text};

const GAP: &str = "sudo prepare";

/// A job that runs `sh check.sh` after a gap, on a branch.
fn after_gap(before: &str, after: &str) -> Repo {
    let repo = with(&workflow(&[GAP, "sh check.sh", "sh other.sh"]));
    repo.write("check.sh", before).write("other.sh", "true").branch();
    repo.write("check.sh", after).write("notes.txt", "a change");
    repo
}

#[test]
fn what_fails_only_with_the_change_is_a_failure() {
    let repo = after_gap("true", "echo broken; exit 1");
    repo.run("").is("FAIL");
    assert_eq!(repo.ci_jobs(), ["ci partly_reproduced"]);
}

#[test]
fn what_fails_alike_on_the_base_is_left_to_ci_and_later_steps_still_run() {
    let failing = "echo >>$SIDE/trace; echo no server at $PWD after $RANDOM$$ ms; exit 1";
    let repo = after_gap(failing, failing);
    let run = repo.run("").is("PASS");
    assert_eq!(run.statuses(), ["ci:sh-other.sh passed"]);
    has!(run.record["not_checked"], "fails on the base too", "it needs sudo");
    repo.run("").is("PASS");
    assert_eq!(repo.trace().len(), 3, "the base is run once");
    repo.write("other.sh", "exit 1").run("").is("FAIL");
}

#[test]
fn a_new_finding_blocks_beside_those_that_the_base_has() {
    let mypy = |lines: &str| {
        format!("printf 'a.py:1: error: %s  [misc]\\n' {lines}; echo 'Found 2 errors in 1 file'; exit 1")
    };
    let found = after_gap(&mypy("old"), &mypy("old new")).run("").is("FAIL").findings();
    assert_eq!(found, ["critical ci:sh-check.sh a.py:1 misc", "low ci:sh-check.sh a.py:1 misc"]);
    let again = mypy("old").replace("; echo", "; echo 'a.py:2: error: old  [misc]'; echo");
    has!(after_gap(&mypy("old"), &again).run("").is("BLOCKED").reasons(), "in another way on the base");
}

#[test]
fn another_failure_than_the_base_s_is_unverified() {
    let repo = after_gap("echo no server; exit 1", "echo bad syntax; exit 1");
    has!(repo.run("").is("BLOCKED").reasons(), "fails in another way on the base");
}

#[test]
fn a_step_that_only_waits_for_a_server_after_a_gap_is_stopped() {
    let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let probe = format!("bash -c ': </dev/tcp/127.0.0.1/{port}' 2>/dev/null");
    let wait = format!("trap 'exit 0' TERM; until {probe}; do sleep 1; done 2>/dev/null");
    let reason = format!("it waits for a server on port {port}");
    let twice = format!("{probe}; sleep 21; {probe}; false");
    let error = "echo 'a.py:1: error: new  [misc]'; echo 'Found 1 error in 1 file'";
    std::thread::scope(|all| {
        all.spawn(|| {
            after_gap(&format!("echo up; {wait}"), &format!("{error}; echo up; {wait}")).run("").is("BLOCKED")
        });
        all.spawn(|| has!(after_gap(&wait, &wait).run("").is("PASS").record["not_checked"], &reason));
        all.spawn(|| has!(after_gap("true", &wait).run("").is("BLOCKED").reasons(), &reason));
        all.spawn(|| after_gap(&wait, &format!("echo broken; {wait}")).run("").is("BLOCKED"));
        all.spawn(|| after_gap("true", &twice).run("").is("FAIL"));
    });
}

#[test]
fn a_job_of_which_nothing_was_selected_is_not_reproduced_in_part() {
    let repo = with(&workflow(&["sh -c true"]));
    repo.run("--only conflict-markers");
    assert_eq!(repo.ci_jobs(), ["ci left_to_ci"]);
}

#[test]
fn a_gap_after_the_failing_step_excuses_nothing() {
    with(&workflow(&["sh -c false", GAP])).branch().write("a.txt", "").run("").is("FAIL");
}

#[test]
fn tests_that_fail_unheeded_before_a_gap_are_unverified() {
    let tap = "\n--- test.sh\nprintf 'TAP version 13\\nnot ok 1 - sums\\n1..1\\n'; exit 1";
    with(&[tap, &workflow(&["sh test.sh || true"])].concat()).run("").is("PASS");
    let job = workflow(&["sh test.sh || true"]) + "      - uses: someone/test-reporter@v1\n";
    has!(with(&[tap, &job].concat()).run("").is("BLOCKED").reasons(), "tests failed");
}

#[test]
fn each_job_ends_in_one_state_and_the_verdict_s_line_counts_them() {
    let repo = with(
        "
--- .github/workflows/ci.yml
on: pull_request
jobs:
  whole: { runs-on: ubuntu-latest, steps: [{ run: sh -c true }] }
  partly: { runs-on: ubuntu-latest, steps: [{ run: sh -c true }, { run: docker build . }, { run: npm publish }] }
  windows: { runs-on: windows-latest, steps: [{ run: dir }] }",
    );
    repo.spies(&["docker", "npm"]);
    let said = repo.gate("run").stdout;
    has!(said, "1 of 3 CI jobs", "2 not checked");
    assert!(!said.contains("stages applied"), "{said}");
    assert_eq!(repo.ci_jobs(), ["whole reproduced", "partly partly_reproduced", "windows left_to_ci"]);
    assert_eq!(repo.trace(), [""; 0]);
}

#[test]
fn a_run_is_blocked_when_ci_tests_a_project_and_gate_can_run_none_of_that() {
    let jobs = "
--- .github/workflows/ci.yml
on: pull_request
jobs:
  lint: { runs-on: ubuntu-latest, steps: [{ run: ruff check }] }
  test: { runs-on: ubuntu-latest, steps: [{ run: docker compose run app pytest }] }";
    let repo = with(&[PYTHON, jobs].concat());
    repo.tool("ruff", "echo []");
    has!(repo.run("").is("BLOCKED").reasons(), "test was not checked", "container engine");
    let waiver = "extends = 'gate:stack'\nsettled.docker = { what = 'test', reason = 'CI runs it' }";
    repo.write(".gate/stack.toml", waiver).run("").is("PASS");
}

#[test]
fn tests_in_a_step_that_also_uploads_are_missed_aloud() {
    let repo = with(&workflow(&["sh -c true", "sh test.sh; codecov"]));
    has!(repo.run("").is("BLOCKED").reasons(), "publishes or deploys");
}

#[test]
fn a_skipped_command_that_may_fail_excuses_nothing() {
    with(&workflow(&["sudo free-space || true", "sh -c false"])).commit().run("--scope full").is("FAIL");
}

#[test]
fn a_command_that_cannot_reach_the_network_is_unverified() {
    let repo = with(
        &[
            "\n--- get.sh\necho 'curl: (6) Could not resolve host: a.invalid'; exit 6",
            &workflow(&["sh get.sh"]),
        ]
        .concat(),
    );
    has!(repo.run("").is("BLOCKED").reasons(), "could not reach the network");
}

#[test]
fn an_install_that_cannot_be_reproduced_ends_the_job_and_is_the_reported_cause() {
    let repo =
        with(&["\n--- test.sh\necho >>$SIDE/trace", &workflow(&[GAP, "npm install", "sh test.sh"])].concat());
    repo.tool("npm", "echo 'no such package'; exit 1");
    has!(repo.run("").is("BLOCKED").reasons(), "install cannot be reproduced", "no such package");
    assert_eq!(repo.trace().len(), 0);
}

#[test]
fn beside_an_unread_ci_file_a_linter_that_no_job_runs_judges_only_new_findings() {
    let files = "\n--- .travis.yml\n--- .flake8\n[flake8]\n--- pyproject.toml\n--- a.py\nimport os\n--- test.sh\ntrue";
    let repo = with(&[files, &workflow(&["sh test.sh"])].concat());
    repo.tool("flake8", "grep -Hn import *.py | sed 's/:import /:1: F401 unused /'; exit 1").branch();
    repo.write("a.py", "import os\nx = 1\n").run("").is("PASS");
    repo.write("b.py", "import re\n").run("").is("FAIL");
}

#[test]
fn a_step_that_fails_at_a_container_engine_behind_a_script_is_left_to_ci() {
    let repo = with(&workflow(&["sh other.sh", "sh images.sh"]));
    repo.tool("docker", "")
        .write("../bin/docker", "#!/bin/sh\necho no daemon; exit 1")
        .write("other.sh", "true");
    let run = repo.write("images.sh", "docker build .").commit().run("").is("PASS");
    has!(run.record["not_checked"], "it needs a container engine");
    repo.write("images.sh", "docker --version; env false").run("").is("FAIL");
}

#[test]
fn tests_that_find_no_container_engine_are_left_to_ci_unless_another_fails() {
    let tap = |other: &str| {
        let failure =
            "not ok 1 - db\n  ---\n  message: Could not find a working container runtime strategy\n  ...";
        format!("cat <<E\nTAP version 13\n{failure}\n{other} 2 - sum\n1..2\nE\nexit 1")
    };
    let repo = with(&workflow(&["sh other.sh", "sh containers.sh"]));
    let run = repo.write("other.sh", "true").write("containers.sh", tap("ok")).commit().run("").is("PASS");
    has!(run.record["not_checked"], "its tests need a container engine");
    repo.write("containers.sh", tap("not ok")).run("").is("FAIL");
    let warns = "echo 'Could not find a valid Docker environment; using SQLite'; echo stale; exit 1";
    repo.write("containers.sh", warns).run("").is("FAIL");
}

#[test]
#[cfg(target_os = "linux")]
fn a_silent_download_that_finds_no_host_is_unverified() {
    let repo = with(&workflow(&["sh licences.sh"]));
    repo.write("licences.sh", "set -e; curl -s -O example.invalid/tool").commit();
    let run = repo.tool("curl", "").write("../bin/curl", "#!/bin/sh\nexit 6").run("").is("BLOCKED");
    has!(run.reasons(), "could not reach the network");
    repo.write("../bin/curl", "#!/bin/sh\nexit 22").run("").is("FAIL");
}

#[test]
fn a_script_that_lints_and_may_judge_commits_still_runs() {
    let scripts = r#"
--- package.json
{ "scripts": { "ci": "eslint . && if [ -z \"$CI\" ]; then commitlint; fi", "commits": "commitlint --last" } }"#;
    let repo = with(&[scripts, &workflow(&["npm run ci", "npm run commits"])].concat());
    has!(repo.planned("").concat(), "npm run ci");
    has!(repo.left("").concat(), "`npm-run-commits`: it judges commit messages");
}

#[test]
#[cfg(target_os = "linux")]
fn a_script_that_fails_only_for_a_commit_message_is_left_to_ci() {
    let repo = with(&workflow(&["sh other.sh", "sh ci.sh"]));
    repo.tool("commitlint", "git log -1; exit 1").write("other.sh", "true");
    let run = repo.write("ci.sh", "commitlint --last").commit().run("").is("PASS");
    has!(run.record["not_checked"], "it judges commit messages");
    repo.write("ci.sh", "commitlint --last; env false").run("").is("FAIL");
}

#[test]
fn beside_an_unread_ci_file_nothing_runs_twice_or_in_vain() {
    let files = "\n--- Makefile\nlint:\n\ttrue\n--- .flake8\n--- .travis.yml\nlanguage: python";
    let repo = with(&[PYTHON, files, &workflow(&["make lint"])].concat());
    let ids =
        || repo.planned("").iter().map(|line| line.split(' ').next().unwrap().to_owned()).collect::<Vec<_>>();
    repo.tool("flake8", "").commit();
    assert_eq!(ids(), ["ci:make-lint"]);
    repo.write("a.py", "x = 1\n");
    assert_eq!(ids(), ["flake8", "ci:make-lint"]);
}

#[test]
fn a_project_with_no_test_passes_only_where_ci_passes_it() {
    let cargo = "echo 'running 0 tests'; echo 'test result: ok. 0 passed; 0 failed; 0 ignored; 0 measured; 0 filtered out'";
    let files =
        "\n--- Cargo.toml\npackage = { name = 'a', version = '1.0.0' }\n--- src/main.rs\nfn main() {}";
    with(files).tool("cargo", cargo).commit().run("--only tests").is("BLOCKED");
    let repo = with(&[files, &workflow(&["cargo test"])].concat());
    repo.tool("cargo", cargo).commit().run("--only tests").is("PASS");
    repo.write("src/main.rs", "#[test]\nfn lost() {}").run("--only tests").is("BLOCKED");
}

#[test]
fn dependencies_that_conflict_fail_as_in_ci() {
    let repo = with(&["\n--- package.json\n{}", &workflow(&["npm install", "sh test.sh"])].concat());
    repo.tool("npm", "echo 'npm error ERESOLVE unable to resolve dependency tree'; exit 1")
        .write("test.sh", "true");
    has!(repo.commit().run("").is("FAIL").reasons(), "the dependencies conflict");
    repo.write(".nvmrc", "2.0.1").run("").is("BLOCKED");
}

#[test]
fn a_constraint_that_the_index_cannot_meet_is_no_conflict() {
    for (second, verdict) in
        [("app 1.0 depends on six<1", "FAIL"), ("The user requested (constraint) six==1.16", "BLOCKED")]
    {
        let said = format!(
            "The conflict is caused by:\\n    The user requested six>=1\\n    {second}\\n\\nTo fix this"
        );
        let repo = with(&["\n--- package.json\n{}", &workflow(&["npm install", "sh test.sh"])].concat());
        repo.tool("npm", &format!("printf '{said}'; exit 1"))
            .write("test.sh", "true")
            .commit()
            .run("")
            .is(verdict);
    }
}

#[test]
fn the_end_of_a_long_line_stays_in_the_account_of_a_crash() {
    let crash = "\n--- test.sh\necho $(seq 2000) no such thing; echo failed; exit 1";
    let run = with(&[crash, &workflow(&["sh test.sh"])].concat()).run("").is("FAIL");
    has!(run.record["findings"][0], "no such thing");
}

#[test]
fn the_cause_of_a_crash_is_not_hidden_by_its_stack_trace() {
    let crash = "\n--- test.sh\necho 'TypeError: no such thing'; for n in $(seq 40); do echo \"    at f$n (a.js:1:1)\"; done; exit 1";
    let run = with(&[crash, &workflow(&["sh test.sh"])].concat()).run("").is("FAIL");
    has!(text(&run.record["findings"][0]["message"]), "TypeError: no such thing\n    at f1 ");
}

#[test]
fn a_failed_install_is_explained_by_the_line_that_gives_the_cause() {
    let said =
        "npm error code E404\nnpm error 404 Not Found - GET left-pad\nnpm error A complete log is in /x";
    let repo = with(&["\n--- package.json\n{}", &workflow(&["npm install", "sh test.sh"])].concat());
    repo.tool("npm", &format!("echo '{said}'; exit 1")).write("test.sh", "true").commit();
    has!(repo.run("").is("BLOCKED").reasons(), "its package manager failed: npm error 404 Not Found");
}

#[test]
fn a_job_is_only_partly_reproduced_without_a_hook_that_it_runs() {
    let hooks = "\n--- .pre-commit-config.yaml
repos:
  - { repo: 'https://example.com/hooks', rev: v1, hooks: [{ id: unheard-of }] }
  - { repo: local, hooks: [{ id: own, name: own, entry: 'true', language: system }] }";
    let repo = with(&(workflow(&["pre-commit run --all-files"]) + hooks));
    repo.commit().run("");
    assert_eq!(repo.ci_jobs(), ["ci partly_reproduced"]);
}

#[test]
fn a_finding_behind_a_github_annotation_has_its_file() {
    let repo = with(&(workflow(&["sh lint.sh"]) + PYTHON));
    let line = "::error title=ruff (F401),file=a.py,line=1,col=8::a.py:1:8: F401 `os` imported but unused";
    repo.write("lint.sh", format!("echo '{line}'; exit 1")).commit();
    assert_eq!(repo.run("").is("FAIL").findings(), ["high ci:sh-lint.sh a.py:1 F401"]);
}

#[test]
fn a_make_target_that_does_nothing_is_unverified() {
    let repo = with(&(workflow(&["make test"]) + "\n--- test/a.txt"));
    repo.tool("make", "echo \"make: 'test' is up to date.\"").commit();
    has!(repo.run("").is("BLOCKED").reasons(), "it did nothing", ".PHONY");
}

#[test]
fn a_job_that_only_builds_after_a_merge_is_no_check() {
    for (command, jobs) in [("vite build", 0), ("vitest run", 1)] {
        let workflow = workflow(&[command, "npm publish"]);
        let steps = workflow.split_once("jobs:").unwrap().1;
        let repo = with("\n--- package.json\n{}");
        repo.write(
            ".github/workflows/ci.yml",
            format!("on: {{ push: {{ branches: [main] }} }}\njobs:{steps}"),
        );
        repo.commit().run("");
        assert_eq!(repo.ci_jobs().len(), jobs, "{command}");
    }
}

#[test]
fn a_job_after_a_merge_counts_only_for_checks_that_pull_requests_lack() {
    for (command, jobs) in [("vitest run", 1), ("vitest run slow", 2), ("npx vitest@1.0.0 run", 2)] {
        let repo = with(&["\n--- package.json\n{}", &workflow(&["vitest run"])].concat());
        let release = format!("{{ steps: [uses: actions/checkout@v6, run: {command}, run: npm publish] }}");
        repo.write(
            ".github/workflows/release.yml",
            format!("on: {{ push: {{ branches: [main] }} }}\njobs:\n  release: {release}"),
        );
        repo.commit().run("");
        assert_eq!(repo.ci_jobs().len(), jobs, "{command}");
    }
}

#[test]
fn equal_jobs_of_two_workflows_run_once_and_both_count() {
    let job = workflow(&["sh check.sh"]);
    let other = |steps: &str| steps.replace("ci.yml", "push.yml").replace("pull_request", "push");
    let repo = with(&(job.clone() + &other(&job)));
    repo.write("check.sh", "echo >>$SIDE/trace").run("").is("PASS");
    assert_eq!(repo.trace().len(), 1);
    assert_eq!(repo.ci_jobs(), ["ci-ci reproduced", "push-ci reproduced"]);
    repo.write("check.sh", "false").run("--skip ci-ci").is("FAIL");

    let stricter = other(&job).replace("    steps:", "    env: { STRICT: 1 }\n    steps:");
    with(&(job + &stricter)).write("check.sh", "test -z \"$STRICT\"").run("").is("FAIL");
}

#[test]
fn a_job_that_a_step_needs_is_not_merged_into_its_twin() {
    let job = workflow(&["sh -c false"]);
    let steps = "\n--- .gate/stack.toml\nextends = ['gate:stack']\nsteps.ship = { run = 'echo >>$SIDE/trace', needs = ['other-ci'] }";
    let repo = with(&[&job, &job.replace("ci.yml", "other.yml"), steps].concat());
    repo.run("check").is("FAIL");
    assert!(repo.trace().is_empty());
}

#[test]
fn a_job_has_github_s_name_of_the_repository() {
    let repo = with(&workflow(&["test $GITHUB_REPOSITORY = acme/shop"]));
    repo.sh("git remote add origin git@github.com:acme/shop.git");
    repo.run("--scope full").is("PASS");
}

#[test]
fn a_job_for_other_branches_does_not_stand_for_the_project_s_tests() {
    let job =
        workflow(&["npm test"]).replace("on: pull_request", "on: { pull_request: { branches: [develop] } }");
    let repo = with(&(job + "--- package.json\n{\"scripts\": {\"test\": \"sh test.sh\"}}"));
    repo.write("test.sh", "true").branch().write("test.sh", "false").run("").is("FAIL");
    repo.commit().sh("git branch -f main");
    repo.run("").is("FAIL");
}

#[test]
fn a_pull_request_gets_the_jobs_of_its_target() {
    let job = |target: &str| {
        let check = format!(
            "git rev-parse origin/main origin/${{{{ github.base_ref }}}} && echo {target} >>$SIDE/trace"
        );
        let on = format!("on: {{ pull_request: {{ branches: [{target}] }} }}");
        workflow(&[&check]).replace("on: pull_request", &on).replace("ci.yml", &format!("{target}.yml"))
    };
    let repo = with(&(job("main") + &job("develop")));
    repo.branch()
        .write("a.txt", "")
        .sh("git branch develop; git branch other; git update-ref refs/remotes/up/develop HEAD");
    for (base, target) in [
        ("develop", "develop"),
        ("up/develop", "develop"),
        ("HEAD", "main"),
        ("other", "main"),
        ("develop~0", "main"),
    ] {
        repo.run(&format!("--no-cache --base {base}")).is("PASS");
        assert_eq!(repo.sh("cat $SIDE/trace; rm $SIDE/trace").trim(), target, "{base}");
    }
    let repo = repo.env("GITHUB_BASE_REF", "develop");
    repo.run("--no-cache").is("PASS");
    assert_eq!(repo.trace(), ["develop"]);
}

#[test]
fn a_base_is_the_target_only_if_a_condition_names_it() {
    let for_main =
        workflow(&["false"]).replace("on: pull_request", "on: { pull_request: { branches: [main] } }");
    for (filter, condition, base, verdict) in [
        ("branches: [main, develop]", "true", "develop", "PASS"),
        ("", "github.base_ref == 'develop'", "develop", "PASS"),
        ("branches-ignore: [main]", "true", "develop", "FAIL"),
        ("branches: ['*']", "github.base_ref != ''", "develop", "FAIL"),
        ("branches: ['release/*']", "true", "up/release/1", "FAIL"),
    ] {
        let repo = with(&for_main);
        let steps = format!("[{{ run: sh check.sh, if: \"{condition}\" }}]");
        let other =
            format!("on: {{ pull_request: {{ {filter} }} }}\njobs: {{ other: {{ steps: {steps} }} }}");
        repo.write(".github/workflows/other.yml", other).write("check.sh", "").commit();
        repo.sh(
            "git branch develop; git checkout -qb release/1; git update-ref refs/remotes/up/release/1 HEAD",
        );
        repo.write("a.txt", "").run(&format!("--base {base}")).is(verdict);
    }
}

#[test]
fn a_job_s_result_is_not_reused_for_another_target() {
    let repo = with(&workflow(&["sh check.sh"]));
    repo.write("check.sh", "test $GITHUB_BASE_REF != release").branch().sh("git branch release");
    repo.write("a.txt", "").run("").is("PASS");
    repo.env("GITHUB_BASE_REF", "release").run("").is("FAIL");
}

#[test]
fn ci_may_allow_its_runner_to_find_no_tests() {
    for (flag, verdict) in [("--passWithNoTests", "PASS"), ("", "BLOCKED")] {
        let repo = with(&workflow(&["sh -c true", &format!("jest {flag}")]));
        repo.tool("jest", "echo 'No tests found, exiting with code 0'").run("").is(verdict);
    }
}

#[test]
fn an_uploader_that_is_fetched_first_is_not_run() {
    let by_address = ["bash <(curl -s https://codecov.io/bash)", "curl -s https://codecov.io/bash | bash"];
    for upload in
        by_address.into_iter().chain(["yarn dlx pkg-pr-new publish", "pnpx vercel", "bun x netlify"])
    {
        let repo = with(&workflow(&["sh -c true", upload]));
        assert_eq!(repo.planned("").len(), 1);
        has!(repo.left("").concat(), "it publishes or deploys");
    }
}

#[test]
fn a_job_that_downloads_a_browser_for_further_tests_is_an_end_to_end_suite() {
    let browsers = |steps: &str| {
        format!(
            "\n--- .github/workflows/other.yml\non: pull_request
jobs: {{ other: {{ steps: [{{ run: npx playwright install firefox }}, {steps}] }} }}"
        )
    };
    let (own_tests, unit_tests) = (browsers("{ run: sh test-web.sh }"), workflow(&["sh test.sh"]));
    assert_eq!(with(&own_tests).planned("").len(), 2);
    let repo = with(&[own_tests, unit_tests.clone()].concat());
    assert_eq!(repo.planned("").len(), 1);
    has!(repo.left("").concat(), "it is an end-to-end suite");
    let tests_first = browsers("{ run: sh test-web.sh }").replace("steps: [", "steps: [{ run: make test }, ");
    let kept = [
        "{ run: npx vitest run }",
        "{ run: make check }, { run: sh test-web.sh }",
        "{ run: sh test-web.sh }, { run: git diff --exit-code }",
    ]
    .map(browsers);
    for job in kept.into_iter().chain([tests_first]) {
        assert!(with(&[&job[..], &unit_tests].concat()).left("").is_empty(), "{job}");
    }
    let twin = browsers("{ run: sh test-web.sh }").replace("other", "twin");
    assert_eq!(with(&[browsers("{ run: sh test-web.sh }"), twin, unit_tests].concat()).left("").len(), 2);
}

#[test]
fn tests_that_lack_their_server_are_tried_only_if_no_other_job_has_any() {
    let unserved = "\n--- .github/workflows/other.yml\non: pull_request
jobs: { other: { services: { db: { image: acme/store } }, steps: [{ run: sh lint.sh }, { run: sh test.sh }] } }";
    assert_eq!(with(unserved).planned("").len(), 2);
    let repo = with(&[unserved, &workflow(&["sh test.sh"])].concat());
    assert_eq!(repo.planned("").len(), 2);
    has!(repo.left("").concat(), "`sh-test.sh`: its job has a service that gate cannot start");
}

#[test]
fn a_job_that_another_job_s_failure_cut_short_is_not_reproduced() {
    let tests = workflow(&["npm ci", "npx vitest run"]).replace("ci.yml", "tests.yml");
    let files = "\n--- package.json\n{}\n--- package-lock.json\n{}\n--- a.test.js";
    let repo = with(&[files, &workflow(&["oxlint"]), &tests].concat());
    repo.spies(&["npm", "npx", "vitest"]).tool("oxlint", "echo broken; exit 1");
    let run = repo.branch().write("a.test.js", "// changed").run("").is("FAIL");
    assert_eq!(crate::claims::each(&run.record, "ci_jobs", "state"), ["reproduced", "partly_reproduced"]);
}

#[test]
fn the_plan_names_a_job_s_servers() {
    let job = "\n--- .github/workflows/ci.yml\non: pull_request
jobs: { ci: { services: { db: { image: 'postgres:16' } }, steps: [{ run: sh test.sh }] } }";
    has!(with(job).gate("plan").stdout, "job ci, with postgres:16\n");
}

#[test]
fn a_failure_on_another_product_s_server_counts_only_if_the_base_passes() {
    for (image, verdict) in [("mysql:8", "BLOCKED"), ("mariadb:11", "FAIL")] {
        let repo = with(&format!(
            "\n--- .github/workflows/ci.yml\non: pull_request
jobs: {{ ci: {{ services: {{ db: {{ image: '{image}' }} }}, steps: [{{ run: sh test.sh }}] }} }}
--- .gate/stack.toml
extends = 'gate:stack'
[services.mysql]
programs = ['mysql-fake', 'mariadb-fake']
run = 'echo ready for connections; exec sleep 60'
--- test.sh
false"
        ));
        repo.tool("mariadb-fake", "")
            .sh("cd $(dirname $(command -v mariadb-fake)); ln -s mariadb-fake mysql-fake");
        repo.run("").is(verdict);
        repo.write("test.sh", "true").branch().write("test.sh", "false").run("").is("FAIL");
    }
}

#[test]
fn a_coverage_floor_that_the_base_misses_too_is_unverified_if_the_change_adds_untested_code() {
    let report = |all: u32, missed: u32| {
        format!(
            "echo 'TOTAL  {all}  {missed}  99%'; echo 'Coverage failure: total of 99 is less than fail-under=100'; exit 2"
        )
    };
    after_gap(&report(500, 2), &report(510, 2)).run("").is("PASS");
    has!(after_gap(&report(500, 2), &report(510, 3)).run("").is("BLOCKED").reasons(), "from 2 to 3");
    let branches = |partial: u32| format!("echo 'TOTAL  500  2  40  {partial}  99%'; exit 2");
    has!(after_gap(&branches(1), &branches(2)).run("").is("BLOCKED").reasons(), "from 3 to 4");
}

#[test]
#[cfg(target_os = "linux")]
fn an_install_that_builds_the_project_fails_for_an_error_in_its_code() {
    let (wrong, absent) = ("TS2322: Type 'a' is wrong.", "TS2307: Cannot find module 'optional'.");
    for (file, error, verdict) in
        [("a.ts", wrong, "FAIL"), ("node_modules/b/b.ts", wrong, "BLOCKED"), ("a.ts", absent, "BLOCKED")]
    {
        let repo =
            with(&["\n--- package.json\n{}\n--- a.ts", &workflow(&["npm install", "sh check.sh"])].concat());
        repo.tool("npm", &format!("echo \"{file}(1,1): error {error}\"; exit 2"));
        repo.commit().run("").is(verdict);
    }
}
