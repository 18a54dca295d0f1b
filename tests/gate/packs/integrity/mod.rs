//! Each case is a folder of one repository, with one edit, so that a single run judges many.

mod settings;
mod tests;

use crate::support::{Repo, text};

const PIPELINE: &str = "extends = ['gate:integrity']\nsteps.a.run = 'true'";

enum Change {
    /// In a file, from one text to another.
    Edit(&'static str, &'static str, &'static str),
    Write(&'static str, &'static str),
    Shell(&'static str),
}

/// Holds each change, made to its own copy of the files, to the rule that it must trip, or to none.
#[track_caller]
fn judge(files: &[(&str, &str)], cases: &[(&str, Change)]) {
    let repo = Repo::with(PIPELINE);
    // What one case loses and another gains would count as moved.
    let own = |content: &str, case: usize| {
        content.replace("tax(", &format!("tax{case}(")).replace("_N", &format!("_{case}"))
    };
    for case in 0..cases.len() {
        files
            .iter()
            .for_each(|(name, content)| _ = repo.write(&format!("c{case}/{name}"), own(content, case)));
    }
    repo.branch();
    for (case, (_, change)) in cases.iter().enumerate() {
        match change {
            Change::Edit(file, from, to) => {
                _ = repo.edit(&format!("c{case}/{file}"), &own(from, case), &own(to, case))
            }
            Change::Write(file, content) => _ = repo.write(&format!("c{case}/{file}"), own(content, case)),
            Change::Shell(script) => _ = repo.sh(&format!("cd c{case}; {}", own(script, case))),
        }
    }
    let run = repo.run("p");
    assert_eq!(run.status("integrity"), "passed", "{}", run.reasons());
    let mut wrong = Vec::new();
    for (case, (rule, _)) in cases.iter().enumerate() {
        let found =
            run.list("findings").iter().filter(|one| text(&one["file"]).starts_with(&format!("c{case}/")));
        let (mut rules, messages): (Vec<_>, Vec<_>) =
            found.map(|one| (text(&one["rule"]), text(&one["message"]))).unzip();
        rules.dedup();
        if rules.join(" ") != *rule {
            let (Change::Edit(_, _, what) | Change::Write(_, what) | Change::Shell(what)) = cases[case].1;
            wrong.push(format!("case {case}, {what:?}: expected {rule:?}, found {rules:?} {messages:?}"));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

fn project() -> Repo {
    let repo = Repo::with(PIPELINE);
    repo.write("a.py", "x = 1  # noqa\ny = 2  # noqa: E501, F401\n")
        .write("test_a.py", "def test_one():\n    pass\ndef test_two():\n    assert f() == 2\n");
    repo.write("a.test.js", "it('adds', () => {});\nit('sums', () => {});\n")
        .write("package.json", "{\n\"version\": \"1\",\n\"scripts\": {\n\"test\": \"jest\"\n}}\n")
        .branch();
    repo
}

#[test]
fn each_way_to_dodge_a_check_is_reported_at_its_place() {
    let repo = project();
    repo.write("b.ts", "let a;\n// @ts-ignore\n/* istanbul ignore next */\nif (a) {\n  b();\n}\nc();\n")
        .write("c.rs", "#[allow(dead_code)]\n")
        .write("test_a.py", "@pytest.mark.skip\ndef test_one():\n    pass\n");
    repo.edit("a.test.js", "it('adds'", "it.only('adds'")
        .edit("a.py", "E501, F401", "E501, F821")
        .edit("package.json", "jest", "true")
        .write("ruff.toml", "[lint]\nignore = ['F821']\n")
        .write(".gate/quick.toml", "steps.pytest.when = 'none'");
    repo.run("p").is("PASS_WITH_WARNINGS");
    let report = repo.sh("$GATE report");
    insta::assert_snapshot!(
        report.lines().filter(|line| line.contains("[integrity")).collect::<Vec<_>>().join("\n")
    );
    repo.run("p --integrity_blocks").is("FAIL");
}

#[test]
fn what_only_moves_or_was_there_is_not_reported() {
    let repo = project();
    repo.sh("git mv test_a.py test_b.py; git mv a.py b.py");
    repo.edit("package.json", "\"1\"", "\"2\"")
        .edit("b.py", "x = 1", "x = 3")
        .edit("b.py", "E501, F401", "E501")
        .edit(".gate/p.toml", "steps", "# Why\nlocked = ['steps.a']\nsteps")
        .write("notes.md", "// eslint-disable")
        .resave("a.test.js")
        .run("p")
        .is("PASS");
}

#[test]
fn a_changed_expectation_is_shown_and_does_not_block() {
    let repo = project();
    let run = repo.edit("test_a.py", "== 2", "== 3").run("p --integrity_blocks").is("PASS");
    assert_eq!(run.findings(), ["info integrity test_a.py:4 changed-assertion"]);
}

#[test]
fn odd_files_are_no_crash() {
    let repo = project();
    repo.write("b.test.js", format!("it('a', () => {}", "[".repeat(20_000)))
        .write("eslint.config.js", format!("export default {}{}", "[".repeat(5000), "]".repeat(5000)))
        .write("test_b.py", b"\xff\xfe\x00")
        .write("pyproject.toml", "[tool.ruff")
        .write("vite.config.js", "const a = { x: a, y: a }; export default a;")
        .write(".flake8", "[flake8\n= =")
        .write("tsconfig.json", "[1]");
    assert_eq!(repo.run("p").status("integrity"), "passed");
}

#[test]
fn without_a_base_it_cannot_tell() {
    let repo = project();
    has!(
        repo.sh("git branch -m main old") + &repo.run("p").is("BLOCKED").reasons(),
        "the change cannot be told"
    );
}
