//! Jobs that have only installs and known tools, which run as tool steps in the working tree.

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
    assert_eq!(repo.planned(""), ["mypy[api] <- ci.yml:11: mypy --strict src"]);
    repo.tool("mypy", r#"echo "src/a.py:1: error: ${PWD##*/} $OUTER $INNER $THIRD  [misc]"; exit 1"#);
    let run = repo.run("").is("FAIL");
    assert_eq!(run.findings(), ["critical mypy[api] api/src/a.py:1 misc"]);
    assert_eq!(run.list("findings")[0]["message"], "api one one two 3");
    assert_eq!(run.step("mypy[api]")["origin"], ".github/workflows/ci.yml:11");
    let clean = repo.planned("");
    assert_eq!(repo.resave(".github/workflows/ci.yml").planned(""), clean);
}

#[test]
fn a_linter_that_is_given_the_whole_folder_does_not_meet_the_virtual_environment() {
    let files = "\n--- pyproject.toml\n--- .gitignore\n.venv\n--- .venv/pyvenv.cfg\n--- .venv/b.py\n--- a.py
--- lib/pyproject.toml\n--- lib/c.py";
    for call in ["flake8 .", "flake8 --count"] {
        let repo = with(&[files, &workflow(&[call])].concat());
        repo.tool("flake8", "find . -name '*.py' | sort | xargs >>$SIDE/trace").run("").is("PASS");
        assert_eq!(repo.trace(), ["./a.py ./lib/c.py"], "{call}");
    }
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
        rust: [stable, beta, nightly-2020-01-01]
        features: ["", "--features a,b", "--features c"]
        exclude: [{ features: --features c }]
        include: [{ os: macos-latest, features: --features mac }]
    steps:
      - uses: dtolnay/rust-toolchain@master
        with: { toolchain: "${{ matrix.rust }}" }
      - run: cargo test ${{ matrix.features }}
      - if: matrix.rust == 'nightly-2020-01-01'
        run: cargo test --features unstable
      - if: runner.os == 'Windows' || startsWith(github.ref, 'refs/tags/')
        run: cargo test --features never
"#,
    );
    assert_eq!(
        repo.planned("quick --only tests"),
        ["cargo-test <- ci.yml:15: cargo test", "cargo-test:2 <- ci.yml:15: cargo test --features a,b"]
    );
    has!(repo.left("").concat(), "it needs rust nightly-2020-01-01, which is not installed");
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
            "here-lint <- shared.yml:3: partly reproduced, without `someone/scanner`: gate does not know this action",
            "there <- ci.yml:4: it calls other/repo/.github/workflows/scan.yml, a workflow of another repository"
        ]
    );
}

#[test]
fn a_job_that_may_fail_and_a_tool_that_nothing_asks_for_only_advise() {
    let repo = with(
        &[
            "\n--- go.mod\nmodule a\n--- a.go\npackage a",
            &workflow(&["go test -race ./...", "staticcheck ./...\n        continue-on-error: true"]),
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
fn one_unknown_word_sends_the_whole_job_to_the_sandbox() {
    for (command, is_plain) in [
        ("ruff check", true),
        ("pip install ruff && ruff check", true),
        ("MODE=strict ruff check", true),
        ("ruff check && mystery", false),
        ("ruff check || true", false),
        ("ruff check | tee log", false),
        ("ruff check $FILES", false),
        ("ruff check $(cat list)", false),
        ("timeout 9 ruff check", false),
        ("ruff check --update-everything", false),
    ] {
        let planned = with(&[PYTHON, &workflow(&[command])].concat()).planned("");
        assert_eq!(planned.len(), 1, "{planned:?}");
        assert_eq!(planned[0].starts_with("ruff <-"), is_plain, "{planned:?}");
        assert!(is_plain || planned[0].ends_with(command), "{planned:?}");
    }
}

#[test]
fn a_job_that_calls_gate_is_not_imported() {
    let repo = with(&[PYTHON, &workflow(&["ruff check", "gate run release"])].concat());
    assert_eq!((repo.planned(""), repo.left("")), (vec![], vec![]));
}

#[test]
fn the_kept_import_gives_the_same_plan_and_a_run_says_when_it_is_old() {
    let repo = with(&[PYTHON, &workflow(&["ruff check --select=F"])].concat());
    repo.tool("ruff", "echo []");
    let before = repo.planned("");
    repo.write(".gate/ci.toml", repo.gate("import").stdout);
    assert_eq!(repo.planned(""), before);
    assert_eq!(repo.run("").is("PASS").list("notes").len(), 0);
    repo.edit(".github/workflows/ci.yml", "--select=F", "--select=E");
    has!(repo.run("").step("ruff")["command"], "--select=F");
    has!(repo.run("").record["notes"], "have changed since .gate/ci.toml");
}

#[test]
fn a_flag_that_may_write_and_that_gate_cannot_take_out_sends_a_tool_to_the_sandbox() {
    for command in [
        "eslint --suppress-all",
        "prettier -lw .",
        "tsc -b --clean",
        "go test -update",
        "vite build --outDir public",
    ] {
        let planned = with(&["\n--- package.json\n{}\n--- a.js", &workflow(&[command])].concat()).planned("");
        assert!(planned.len() == 1 && planned[0].starts_with("ci:"), "{planned:?}");
    }
}

#[test]
fn a_command_that_only_resembles_an_install_or_an_upload_still_runs() {
    for command in ["corepack pnpm test", "./cli --version", "mkdir -p upload; sh test.sh"] {
        let planned = with(&workflow(&[command])).planned("");
        assert!(planned.len() == 1 && planned[0].ends_with(command), "{planned:?}");
    }
}

#[test]
fn a_call_of_ci_takes_in_the_nested_projects() {
    let files = "\n--- pyproject.toml\n--- src/requirements.txt\n--- src/a.py\n--- src/a_test.py";
    let repo = with(&[files, &workflow(&["pytest"])].concat());
    assert_eq!(repo.planned(""), ["pytest <- ci.yml:6: pytest"]);
    repo.write("test_root.py", "").branch().write("src/a.py", "A = 1");
    assert_eq!(repo.planned(""), ["pytest <- ci.yml:6: pytest"]);
}

#[test]
fn a_formatter_blocks_on_old_findings_only_if_it_fails_ci() {
    let files = "\n--- Cargo.toml\n[package]\nname = 'a'\n--- src/main.rs\n--- pyproject.toml\n--- a.py\n--- package.json\n{}";
    for (tool, command, only_new) in [
        ("cargo-fmt", "cargo fmt --all -- --check", false),
        ("cargo-fmt", "cargo fmt --check", false),
        ("cargo-fmt", "cargo fmt --all", true),
        ("black", "black --diff --check .", false),
        ("black", "black --diff .", true),
        ("black", "black -q .", true),
        ("isort", "isort -c .", false),
        ("isort", "isort --diff --color .", true),
        ("prettier", "npx prettier -l .", false),
        ("prettier", "npx prettier .", true),
        ("ruff-format", "ruff format --diff", false),
        ("pyproject-fmt", "pyproject-fmt pyproject.toml", false),
    ] {
        let plan = with(&[files, &workflow(&[command])].concat()).gate("plan --format json").json();
        let step = plan["steps"].as_array().unwrap().iter().find(|step| step["id"] == tool).unwrap();
        assert_eq!(step["only_new"] == true, only_new, "{command}");
    }
}

#[test]
fn a_call_with_a_group_of_flags_that_gate_would_change_runs_as_written() {
    for call in ["prettier -lu .", "codespell -wq3", "codespell -wL=foo", "jest -ut=unit"] {
        let planned = with(&workflow(&[call])).commit().planned("");
        assert!(planned[0].starts_with("ci:") && planned[0].ends_with(call), "{planned:?}");
    }
}

#[test]
fn a_workflow_for_every_other_branch_also_checks_a_change_on_the_default_one() {
    let ci = workflow(&["sh check.sh"])
        .replace("on: pull_request", "on: { push: { branches-ignore: [main, wip] } }");
    let repo = with(&ci);
    assert_eq!(repo.commit().planned(""), ["ci:sh-check.sh <- ci.yml:6: sh check.sh"]);
    repo.sh("git checkout -qb wip");
    assert_eq!(repo.planned(""), [""; 0]);
}

#[test]
fn a_rust_test_may_end_its_process_with_success_if_it_leaves_no_other_test_out() {
    for (results, passes) in [("test a ... ok", true), ("test a ... ignored", true), ("", false)] {
        let repo = with(
            &["\n--- Cargo.toml\n[package]\nname = 'a'\n--- src/main.rs", &workflow(&["cargo test"])]
                .concat(),
        );
        repo.tool("cargo", &format!("echo 'running 2 tests'; echo '{results}'")).commit();
        assert_eq!(repo.gate("run").code == 0, passes, "{results}");
    }
}
