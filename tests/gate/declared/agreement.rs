//! What the repository's own CI lets pass, gate lets pass.

use super::{PYTHON, with, workflow};

#[test]
fn a_configured_tool_that_ci_does_not_run_blocks_only_what_a_change_brings() {
    let repo = with(&[PYTHON, "\nold\n--- mypy.ini\n[mypy]", &workflow(&["ruff check"])].concat());
    repo.tool("ruff", "echo []")
        .tool("mypy", r"grep -Hn . *.py | sed 's/\(:[0-9]*\):/\1: error: /' | grep . && exit 1");
    assert_eq!(repo.commit().run("--scope full").is("PASS").status("mypy"), "not_applicable");
    repo.branch().write("b.py", "new\n");
    for scope in ["changed", "full"] {
        let found = repo.run(&format!("--scope {scope}")).is("FAIL").findings();
        assert_eq!(found, ["critical mypy b.py:1", "low mypy a.py:1"]);
    }
    repo.sh("rm -r b.py .github");
    repo.run("--scope full").is("FAIL");
}

#[test]
fn a_linter_s_finding_in_a_file_that_git_ignores_does_not_block() {
    let repo = with(&[PYTHON, "\n--- .gitignore\ndist\n--- dist/a.py", &workflow(&["flake8 ."])].concat());
    repo.tool("flake8", "echo 'dist/a.py:1:1: E1 a fault'; echo 'dist/a.py:2:1: E2 another'; exit 1");
    assert_eq!(repo.run("").is("PASS").findings(), ["low flake8 dist/a.py:1 E1"]);
    repo.write(".gitignore", "").run("").is("FAIL");
}

#[test]
fn a_flag_of_gate_s_that_an_older_release_refuses_is_left_out() {
    let repo = with("\n--- package.json\n{ \"scripts\": { \"lint\": \"oxlint src\" } }\n--- src/a.js");
    let refusal = r#"case "$*" in *unmatched*) echo 'Error: `--no-error-on-unmatched-pattern` is not expected'; exit 1; esac"#;
    repo.tool("oxlint", refusal);
    assert_eq!(repo.run("").is("PASS").step("node-lint")["command"], "oxlint --format=default src");
    repo.tool("oxlint", &format!("{refusal}; exit 1")).run("").is("FAIL");
}

#[test]
fn a_script_that_lacks_its_packages_is_unverified() {
    let manifest = r#"{ "scripts": { "test": "node t.js" }, "devDependencies": { "tape": "*" } }"#;
    let repo = with(&format!("\n--- package.json\n{manifest}\n--- t.js"));
    repo.tool("npm", "echo \"Error: Cannot find module 'tape'\"; exit 1");
    has!(repo.run("").is("BLOCKED").reasons(), "gate setup");
    has!(repo.write("node_modules/a/b.js", "").run("").is("BLOCKED").reasons(), "tape is in the manifest");
    repo.write("node_modules/tape/index.js", "").run("").is("FAIL");
}

#[test]
fn a_checkout_into_a_folder_is_still_the_root() {
    let job = "
--- .github/workflows/ci.yml
on: push
jobs:
  one:
    defaults: { run: { working-directory: 'src/shop' } }
    steps:
      - { uses: actions/checkout@v4, with: { path: 'src/shop' } }
      - run: mypy a.py";
    assert_eq!(with(&[PYTHON, job].concat()).planned(""), ["mypy <- ci.yml:7: mypy a.py"]);
}

#[test]
fn a_script_that_ci_does_not_run_blocks_only_if_the_change_broke_it() {
    let manifest = "\n--- package.json\n{ \"scripts\": { \"lint\": \"own\" } }\n--- a.js";
    for (before, verdict) in [("bad", "PASS"), ("good", "FAIL")] {
        let repo = with(&[manifest, &workflow(&["tsc"])].concat());
        repo.spies(&["tsc"]).tool("npm", "grep -q good a.js").write("a.js", before);
        repo.branch().write("a.js", "worse").run("").is(verdict);
    }
}

#[test]
fn tests_of_a_project_that_ci_passes_over_block_only_with_a_change() {
    let projects = "\n--- a/pyproject.toml\n--- a/test_a.py\n--- b/pyproject.toml\n--- b/test_b.py";
    let repo = with(&[projects, &workflow(&["cd a && pytest"])].concat());
    let report =
        r#"<testsuite><testcase name="t">$([ -e test_b.py ] && echo '<failure/>')</testcase></testsuite>"#;
    let write = format!(
        "for word; do case $word in --junitxml=*) cat >\"${{word#*=}}\" <<END\n{report}\nEND\nesac; done"
    );
    repo.tool("pytest", &format!("{write}; [ ! -e test_b.py ]")).commit().run("--scope full").is("PASS");
    repo.branch().write("b/b.py", "").run("").is("FAIL");
}

#[test]
fn a_manual_that_sphinx_cannot_reach_is_no_fault() {
    let repo = with(&[PYTHON, &workflow(&["sphinx-build -W docs out"])].concat());
    let offline =
        "echo \"intersphinx inventory 'https://a.example/' not fetchable due to <class 'ConnectionError'>\"";
    repo.tool("sphinx-build", &format!("{offline}; exit 1")).run("").is("PASS");
    repo.tool("sphinx-build", &format!("{offline}; echo 'a.py:1: WARNING: bad'; exit 1")).run("").is("FAIL");
}

#[test]
fn a_build_may_write_next_s_declarations_anew() {
    let repo = with(
        "\n--- package.json\n{ \"scripts\": { \"build\": \"next build\" } }\n--- next-env.d.ts\n--- a.d.ts",
    );
    repo.tool("next", "echo new >next-env.d.ts").commit().run("--scope full").is("PASS");
    repo.tool("next", "echo new >a.d.ts").run("--scope full --no-cache").is("FAIL");
}

#[test]
fn old_findings_of_another_release_than_ci_names_do_not_block() {
    let job =
        super::workflow(&[]) + "      - { uses: golangci/golangci-lint-action@v8, with: { version: v1.53 } }";
    let repo = super::with(&["\n--- go.mod\nmodule a\n--- a.go\npackage a", &job].concat());
    repo.commit();
    for (release, verdict) in [("1.53.3", "FAIL"), ("2.4.0", "PASS")] {
        let said = format!(
            "[ $1 != --version ] || exec echo has version {release}; echo 'a.go:1:1: old (govet)'; exit 1"
        );
        repo.tool("golangci-lint", &said).run("--only golangci-lint").is(verdict);
    }
    repo.write("a.go", "package b\n").run("--only golangci-lint").is("FAIL");
}

#[test]
fn a_script_that_ci_gives_arguments_does_not_also_run_without() {
    let files = "\n--- package.json\n{ \"scripts\": { \"test\": \"mystery\" } }";
    let repo = super::with(&[files, &super::workflow(&["npm test -- -c"])].concat());
    assert_eq!(repo.planned(""), ["ci:npm-test-c <- ci.yml:6: npm test -- -c"]);
}

#[test]
fn tests_with_other_versions_than_the_project_s_get_their_own_packages() {
    let ids = |install: &str, tool: &str| {
        let job = format!(
            "\n--- .github/workflows/ci.yml\non: pull_request
jobs: {{ ci: {{ strategy: {{ matrix: {{ v: [4, 5] }} }}, steps: [{{ run: '{install}' }}, {{ run: {tool} }}] }} }}"
        );
        let planned = with(&[PYTHON, &job].concat()).planned("");
        let ids = planned.iter().filter_map(|line| line.split(' ').next()).filter(|id| id.ends_with(tool));
        ids.collect::<Vec<_>>().join(" ")
    };
    assert_eq!(ids("pip install . django~=${{ matrix.v }}.0", "pytest"), "ci-4:pytest ci-5:pytest");
    assert_eq!(ids("pip install -r django${{ matrix.v }}.txt", "pytest"), "ci-4:pytest ci-5:pytest");
    assert_eq!(ids("uv sync --resolution lowest", "pytest"), "ci:pytest");
    assert_eq!(ids("pip install . django==4.2", "mypy"), "ci:mypy");
    assert_eq!(ids("pip install mypy==1.8.0", "mypy"), "mypy");
    assert_eq!(ids("pip install . pip==24.0 pytest", "pytest"), "pytest");
    assert_eq!(ids("pip install . django==4.2", "flake8"), "flake8");
    assert_eq!(ids("UV_RESOLUTION=lowest uv sync", "pytest"), "ci:pytest");
    assert_eq!(ids("pip install . --extra-index-url https://example.org", "pytest"), "pytest");
}

#[test]
fn two_jobs_that_test_with_different_packages_are_not_merged() {
    let planned = |install: &str, arguments: &str| {
        let other = workflow(&[install, "pytest"]).replace("ci", "oldest");
        let repo = with(&[PYTHON, &workflow(&["pip install .", "pytest"]), &other].concat());
        repo.planned(arguments).iter().filter(|line| line.contains("pytest")).count()
    };
    assert_eq!(planned("pip install -U pip && pip install .", ""), 1);
    assert_eq!(planned("pip install -c oldest.txt .", ""), 2);
    assert_eq!(planned("pip install -c oldest.txt .", "--only pytest"), 2);
}

#[test]
fn a_default_linter_that_ci_does_not_run_waits_for_a_change() {
    let files = "\n--- Cargo.toml\n[package]\nname = 'a'\n--- src/lib.rs";
    let repo = with(&[files, &workflow(&["cargo test"])].concat());
    let has_clippy =
        |repo: &crate::support::Repo| repo.planned("").iter().any(|line| line.starts_with("clippy"));
    assert!(!has_clippy(repo.branch()));
    has!(repo.planned("--only clippy").concat(), "clippy");
    assert!(has_clippy(repo.write("src/lib.rs", "// new")));
}
