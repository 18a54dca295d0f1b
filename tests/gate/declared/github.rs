use super::{PYTHON, with, workflow};

#[test]
fn a_check_keeps_its_arguments_folder_and_variables() {
    let repo = with(
        r#"
--- api/pyproject.toml
--- api/src/a.py
--- .github/workflows/ci.yml
on: [push]
env:
  OUTER: one
jobs:
  types:
    runs-on: ubuntu-latest
    defaults: { run: { working-directory: api } }
    steps:
      - uses: actions/checkout@v4
      - env: { INNER: "${{ env.OUTER }} two" }
        run: |
          pip install mypy
          export THIRD=3
          python -m mypy --strict src
"#,
    );
    assert_eq!(repo.planned(""), ["mypy[api] <- ci.yml:14: mypy --strict src"]);
    repo.tool("mypy", r#"echo "src/a.py:1: error: ${PWD##*/} $OUTER $INNER $THIRD  [misc]"; exit 1"#);
    let run = repo.run("").is("FAIL");
    assert_eq!(run.findings(), ["critical mypy[api] api/src/a.py:1 misc"]);
    assert_eq!(run.list("findings")[0]["message"], "api one one two 3");
    assert_eq!(run.step("mypy[api]")["origin"], ".github/workflows/ci.yml:14");
    let clean = repo.planned("");
    assert_eq!(repo.resave(".github/workflows/ci.yml").planned(""), clean);
}

#[test]
fn of_a_matrix_the_entries_that_can_run_here_are_taken_once() {
    let repo = with(
        r#"
--- Cargo.toml
package.name = "a"
--- Cargo.lock
--- src/lib.rs
--- .github/workflows/ci.yml
on: pull_request
jobs:
  test:
    runs-on: ${{ matrix.os }}
    strategy:
      matrix:
        os: [ubuntu-latest, windows-latest]
        rust: [stable, beta, nightly]
        features: ["", "--features a,b", "--features c"]
        exclude: [{ features: --features c }]
        include: [{ os: macos-latest, features: --features mac }]
    steps:
      - uses: dtolnay/rust-toolchain@master
        with: { toolchain: "${{ matrix.rust }}" }
      - run: cargo test ${{ matrix.features }}
      - if: matrix.rust == 'nightly'
        run: cargo test --features unstable
      - if: runner.os == 'Windows' || startsWith(github.ref, 'refs/tags/')
        run: cargo test --features never
"#,
    );
    assert_eq!(
        repo.planned("quick --only tests"),
        ["cargo-test <- ci.yml:15: cargo test", "cargo-test:2 <- ci.yml:15: cargo test --features a,b"]
    );
    assert_eq!(repo.left(""), ["cargo test --features unstable <- ci.yml:17: it needs a nightly toolchain"]);
}

#[test]
fn only_what_a_change_meets_is_taken() {
    for (on, is_taken) in [
        ("pull_request", true),
        ("{ push: { branches: [main], tags: [v*] } }", true),
        ("{ push: { tags: [v*] } }", false),
        ("[schedule, workflow_dispatch, release]", false),
    ] {
        let repo = with(&[PYTHON, &workflow(&["ruff check"]).replace("pull_request", on)].concat());
        assert_eq!(repo.planned("").len(), usize::from(is_taken), "{on}");
    }
}

#[test]
fn local_actions_and_workflows_are_followed_and_linter_actions_known() {
    let repo = with(
        &[
            PYTHON,
            r#"
--- .github/workflows/ci.yml
on: pull_request
jobs:
  here: { uses: ./.github/workflows/shared.yml, with: { target: a.py } }
  there: { uses: other/repo/.github/workflows/scan.yml@v1 }
--- .github/workflows/shared.yml
on: { workflow_call: { inputs: { target: { type: string } } } }
jobs:
  lint:
    runs-on: ubuntu-latest
    steps:
      - uses: ./.github/types
        with: { path: "${{ inputs.target }}" }
      - uses: astral-sh/ruff-action@v3
        with: { args: format --check }
      - uses: someone/scanner@v1
--- .github/types/action.yml
inputs: { path: {}, flags: { default: --strict } }
runs:
  using: composite
  steps:
    - { shell: bash, run: "mypy ${{ inputs.flags }} ${{ inputs.path }}" }
"#,
        ]
        .concat(),
    );
    assert_eq!(
        repo.planned(""),
        [
            "mypy <- .github/types/action.yml:5: mypy --strict a.py",
            "ruff-format <- shared.yml:8: ruff format --diff ."
        ]
    );
    assert_eq!(
        repo.left(""),
        [
            "someone/scanner <- shared.yml:10: gate does not know this action",
            "other/repo/.github/workflows/scan.yml <- ci.yml:4: it is a workflow of another repository"
        ]
    );
}

#[test]
fn a_job_that_may_fail_and_a_tool_that_nothing_asks_for_only_advise() {
    let repo = with(
        &[
            "\n--- go.mod\nmodule a\n--- a.go\npackage a",
            &workflow(&["go test -race ./...", "staticcheck ./... || true"]),
        ]
        .concat(),
    );
    repo.tool("go", r#"[ $1 != test ] || printf '{"Action":"pass","Package":"a"%s}\n' ',"Test":"TestA"' ''"#);
    repo.tool("gofmt", "echo 'a.go:1:1: expected more' >&2; exit 2");
    repo.tool("staticcheck", "echo 'a.go:1:1: a fault (S1000)'; exit 1");
    let run = repo.run("").is("PASS");
    assert!(
        run.findings().len() == 2 && run.findings().iter().all(|it| it.starts_with("low ")),
        "{:?}",
        run.findings()
    );
    has!(run.step("go-test")["command"], "-race");

    repo.write(".gate/stack.toml", "extends = 'gate:stack'\nsteps.gofmt.timeout = '1m'").run("").is("FAIL");
    repo.sh("rm -r .gate/stack.toml .github");
    repo.run("").is("FAIL");
}

#[test]
fn what_cannot_be_read_is_named_with_its_line() {
    for (content, expected) in [
        ("on: push\njobs:\n  a: [\n", "ci.yml:3"),
        ("name: a\non: Push\njobs: { a: { steps: [] } }\n", "ci.yml:2: its `on` is missing"),
        ("on: push\njobs: 3\n", "ci.yml:1: it has no table of `jobs`"),
        (
            "on: push\njobs:\n  a:\n    steps:\n      - run: |\n          true\n          if then fi\n",
            "ci.yml:7: it is not valid shell",
        ),
        ("on: push\njobs:\n  a:\n    steps:\n      - uses: ./absent\n", "ci.yml:5: there is no such file"),
        (
            "on: [push, workflow_call]\njobs:\n  a:\n    uses: ./.github/workflows/ci.yml\n",
            "over the limit of 8 files",
        ),
        (
            "on: push\njobs:\n  a:\n    strategy: { matrix: { a: &n [1,2,3,4,5,6,7,8], b: *n, c: *n, d: *n } }\n    steps: []\n",
            "over the limit of 256 entries",
        ),
    ] {
        let repo = with(PYTHON);
        has!(repo.write(".github/workflows/ci.yml", content).left("").join("\n"), expected);
    }
    let deep = format!("ruff check {}a{}", "$(".repeat(40), ")".repeat(40));
    has!(with(&[PYTHON, &workflow(&[&deep])].concat()).left("").join("\n"), "12 levels of brackets");
}

#[test]
fn what_the_policy_s_commit_declared_still_applies() {
    let repo = with(&[PYTHON, &workflow(&["mypy --strict a.py"])].concat());
    repo.branch()
        .edit(".github/workflows/ci.yml", "mypy --strict a.py", "ruff check")
        .write("a.py", "A = 1\n");
    assert_eq!(repo.planned(""), ["ruff <- ci.yml:6: ruff check ."]);
    assert_eq!(
        repo.planned("--policy-from main"),
        ["mypy <- ci.yml:6: mypy --strict a.py", "ruff <- ci.yml:6: ruff check ."]
    );
}

#[test]
fn gitlab_s_jobs_are_read_through_includes_extends_and_references() {
    let repo = with(
        &[
            PYTHON,
            r#"
--- ci/base.yml
.base:
  variables: { FLAGS: --strict }
  before_script: [pip install mypy]
.lint:
  script:
    - ruff check
--- .gitlab-ci.yml
include: [{ local: /ci/base.yml }, { template: Security/SAST.gitlab-ci.yml }]
types:
  extends: .base
  allow_failure: true
  script:
    - echo checking
    - mypy $FLAGS a.py
lint:
  script:
    - !reference [.lint, script]
database:
  services: [postgres]
  script: [pytest -m db]
nightly:
  rules: [{ if: '$CI_PIPELINE_SOURCE == "schedule"' }]
  script: [pylint a.py]
"#,
        ]
        .concat(),
    );
    let planned = repo.planned("");
    assert_eq!(planned[0], "mypy <- .gitlab-ci.yml:7: mypy --strict a.py (advises)");
    assert!(planned.len() == 2 && planned[1].ends_with(": ruff check ."), "{planned:?}");
    assert_eq!(
        repo.left(""),
        [
            "Security/SAST.gitlab-ci.yml <- .gitlab-ci.yml:1: it is included from elsewhere",
            "pytest -m db <- .gitlab-ci.yml:13: it needs a service container"
        ]
    );
}

#[test]
fn a_job_that_an_ordinary_change_does_not_meet_is_not_run() {
    for (condition, runs) in [
        ("contains(github.head_ref, 'downstream')", false),
        ("contains(github.event.pull_request.labels.*.name, 'slow')", false),
        ("github.actor == 'dependabot[bot]'", false),
        ("github.actor != 'dependabot[bot]' && !github.event.pull_request.draft", true),
        ("github.event.pull_request.head.repo.fork", true),
    ] {
        let job = workflow(&["flake8"]).replace("    steps:", &format!("    if: {condition}\n    steps:"));
        assert_eq!(
            with(&[PYTHON, &job].concat()).planned("").join("\n").contains("flake8"),
            runs,
            "{condition}"
        );
    }
}

#[test]
fn a_linter_needs_no_service_and_a_formatter_no_nightly_toolchain() {
    let job = workflow(&["flake8", "pytest"])
        .replace("    steps:", "    services: { db: { image: a } }\n    steps:");
    let repo = with(&[PYTHON, &job].concat());
    has!(repo.planned("").join("\n"), "flake8 <- ci.yml:7");
    assert_eq!(repo.left(""), ["pytest <- ci.yml:8: it needs a service container"]);

    let files = "\n--- Cargo.toml\n[package]\nname = 'a'\n--- src/lib.rs";
    let repo = with(&[files, &workflow(&["cargo +nightly fmt --check", "cargo +nightly clippy"])].concat());
    has!(repo.planned("").join("\n"), "cargo-fmt <- ci.yml:6: cargo fmt --check");
    assert_eq!(repo.left(""), ["cargo +nightly clippy <- ci.yml:7: it needs a nightly toolchain"]);
}

#[test]
fn scripts_of_one_job_keep_their_order() {
    let files = "\n--- test.sh\nsleep 0.3; touch \"$HOME/data\"\n--- coverage.sh\ngrep -c '' \"$HOME/data\" /etc/passwd";
    with(&[files, &workflow(&["sh test.sh", "sh coverage.sh"])].concat()).run("-j2").is("PASS");
}

#[test]
fn this_machine_s_target_is_no_other_system() {
    let system = if cfg!(target_os = "macos") { "apple-darwin" } else { "unknown-linux-gnu" };
    let command = format!("cargo test --target {}-{system} --all-features", std::env::consts::ARCH);
    let repo =
        with(&["\n--- Cargo.toml\n[package]\nname = 'a'\n--- src/lib.rs", &workflow(&[&command])].concat());
    has!(repo.planned("").concat(), " cargo test --all-features");
}

#[test]
fn the_checks_of_another_repository_that_a_job_checks_out_are_not_ours() {
    let checkouts = "    steps:\n      - { uses: actions/checkout@v4, with: { repository: a/b } }\n      - { uses: actions/checkout@v4, with: { path: own } }";
    let repo = with(&[PYTHON, &workflow(&["flake8 theirs"]).replace("    steps:", checkouts)].concat());
    has!(repo.left("").concat(), "flake8 theirs (in ..) <- ci.yml:8: it runs outside the repository");
}

#[test]
fn a_default_linter_blocks_only_with_what_is_new_where_ci_is_partly_unread() {
    let repo = with(
        &[
            "\n--- Cargo.toml\n[package]\nname = 'a'\n--- src/lib.rs",
            &workflow(&["cargo test", "cargo xtask"]),
        ]
        .concat(),
    );
    let plan = repo.gate("plan --format json").json();
    let clippy = plan["steps"].as_array().unwrap().iter().find(|step| step["id"] == "clippy").unwrap();
    assert_eq!(clippy["only_new"], true);
}

#[test]
fn a_shell_may_come_from_the_matrix_and_a_build_for_codeql_is_no_check() {
    let matrix = "    strategy: { matrix: { shell: [bash] } }\n    defaults: { run: { shell: '${{ matrix.shell }}' } }\n    steps:";
    has!(
        with(&[PYTHON, &workflow(&["flake8"]).replace("    steps:", matrix)].concat()).planned("").concat(),
        "flake8 <- ci.yml:8"
    );
    let scan = workflow(&["cmake -DTESTS=OFF ."])
        .replace("    steps:", "    steps:\n      - uses: github/codeql-action/init@v3");
    assert_eq!(with(&scan).left(""), ["cmake -DTESTS=OFF <- ci.yml:7: it is part of a CodeQL analysis"]);
}
