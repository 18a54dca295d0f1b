//! Hooks, and the checks of files as such.

use super::{PYTHON, with};

const CONFIG: &str = r#"
--- .pre-commit-config.yaml
exclude: ^(?!src/|a\.py|data/)
repos:
  - repo: https://example.invalid/ruff
    rev: v0.9.1
    hooks:
      - id: ruff
        args: [--fix, --select=F]
      - id: mystery
      - id: mypy
        stages: [manual]"#;

#[test]
fn a_hook_gets_the_changed_files_that_its_patterns_let_through() {
    let repo = with(&[PYTHON, CONFIG].concat());
    repo.branch().write("src/b.py", "").write("other/c.py", "");
    assert_eq!(repo.planned(""), ["ruff <- .pre-commit-config.yaml:6: ruff check --select=F src/b.py"]);
    has!(repo.left("").join("\n"), "mystery <- .pre-commit-config.yaml:8: gate does not know this hook");
}

#[test]
fn lefthook_husky_and_lint_staged_are_read() {
    let lefthook = "\n--- lefthook.yml\npre-commit:\n  commands:\n    lint:\n      glob: '*.ts'\n      run: npx eslint --fix {staged_files}";
    let husky = "\n--- .husky/pre-commit\nnpx lint-staged\n--- .lintstagedrc\n{ \"*.+(ts|tsx)\": [\"eslint --fix\", \"git add\"] }";
    for (files, origin) in [(lefthook, "lefthook.yml:5"), (husky, ".lintstagedrc:1")] {
        let repo = with(&["\n--- package.json\n{}", files].concat());
        repo.branch().write("a.ts", "").write("b.js", "");
        assert_eq!(repo.planned(""), [format!("eslint <- {origin}: eslint a.ts")]);
    }
}

#[test]
fn the_usual_checks_of_files_run_where_declared_and_verify_nothing_alone() {
    let ids = "check-yaml check-json check-toml check-xml check-added-large-files trailing-whitespace end-of-file-fixer mixed-line-ending check-case-conflict";
    let hooks: String = ids.split(' ').map(|id| format!("      - id: {id}\n")).collect();
    let repo = with(&format!("\n--- .pre-commit-config.yaml\nrepos:\n  - repo: hooks\n    hooks:\n{hooks}"));
    repo.write("old.bin", vec![0; 600 * 1024])
        .write("fine.yaml", "a: 1\n")
        .write("fine.json", "\u{feff}{}\r\n");
    has!(repo.branch().run("check").is("BLOCKED").reasons(), "no check applies");

    repo.write("a.yaml", "a: 1\nb: [\n")
        .write("a.json", "{\n,}\n")
        .write("a.toml", "\na =\n")
        .write("a.xml", "<a>\n</b>\n");
    repo.write("new.bin", vec![0; 600 * 1024])
        .write("a.txt", "one \ntwo")
        .write("b.txt", "one\r\ntwo\n")
        .write("FINE.json", "{}\n");
    let mut found = repo.run("check").is("FAIL").findings();
    found.sort();
    assert_eq!(
        found,
        [
            "high check-added-large-files new.bin large-file",
            "high check-case-conflict FINE.json letter-case",
            "high check-json a.json:2 syntax",
            "high check-toml a.toml:2 syntax",
            "high check-xml a.xml:2 syntax",
            "high check-yaml a.yaml:2 syntax",
            "high end-of-file-fixer a.txt:2 final-newline",
            "high mixed-line-ending b.txt line-endings",
            "high trailing-whitespace a.txt:1 trailing-space",
        ]
    );
}

#[test]
fn conflict_markers_that_a_change_adds_fail_in_any_repository() {
    let conflict = format!("{} ours\none\n{}\ntwo\n{} theirs\n", "<".repeat(7), "=".repeat(7), ">".repeat(7));
    let repo = with(
        "\n--- .gate/stack.toml\nextends = 'gate:stack'\nsteps.mine = { stage = 'tests', run = 'true' }",
    );
    repo.write("old.md", &conflict)
        .branch()
        .write("old.md", format!("{conflict}more\n"))
        .write("title.rst", "Heading\n=======\n");
    repo.run("").is("PASS");
    let run = repo.write("README.md", format!("# A\n\n{conflict}")).resave("README.md").run("").is("FAIL");
    assert_eq!(run.findings(), ["high conflict-markers README.md:3 conflict-markers"]);
}

#[test]
fn a_debugger_that_is_left_in_python_is_found() {
    let hook =
        "\n--- .pre-commit-config.yaml\nrepos: [{ repo: a, rev: v5.0.0, hooks: [{ id: debug-statements }] }]";
    let code = "\n--- a.py\n'''\nimport pdb\n'''\nimport pdbx\nimport pdb; pdb.set_trace()\n  breakpoint()";
    let found = with(&[hook, code].concat()).run("").findings();
    assert_eq!(found, [5, 6].map(|line| format!("high debug-statements a.py:{line} debug-statements")));
}

#[test]
fn a_hook_that_rewrites_a_file_fails_where_ci_runs_it_and_leaves_the_file_alone() {
    let hooks = "\n--- .pre-commit-config.yaml
repos: [{ repo: local, hooks: [{ id: upper, name: upper, entry: sed -i s/a/A/, language: system, files: txt$ }] }]
--- a.txt\na";
    let repo = with(&[hooks, &super::workflow(&["pre-commit run --all-files"])].concat());
    assert_eq!(repo.run("").is("FAIL").findings(), ["high script:upper a.txt modified"]);
    assert_eq!(repo.read("a.txt"), "a\n");
    repo.write("a.txt", "A\n").run("").is("PASS");
}

#[test]
fn a_built_in_hook_takes_the_flag_that_names_its_fix() {
    let repo = with(
        "\n--- .pre-commit-config.yaml\nci: {}
repos: [{ repo: https://github.com/pre-commit/pre-commit-hooks, rev: v6.0.0, hooks: [{ id: mixed-line-ending, args: [--fix=lf] }] }]",
    );
    let run = repo.write("a.txt", "one\r\ntwo\r\n").run("").is("FAIL");
    assert_eq!(run.status("mixed-line-ending"), "failed");
    assert_eq!(repo.read("a.txt"), "one\r\ntwo\r\n");
}
