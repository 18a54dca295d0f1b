use super::{Expect, Trial, project, tools};

const SAMPLE: &str = r#"
--- pyproject.toml
[project]
name = "shop"
version = "1"
[tool.ruff]
extend-exclude = ["generated"]
fix = true
lint.select = ["F"]
[tool.mypy]
[tool.pytest.ini_options]
pythonpath = ["src"]
--- src/shop/__init__.py
--- src/shop/money.py
def add(a: int, b: int) -> int:
    return a + b
--- tests/test_money.py
from shop.money import add


class TestAdd:
    def test_sums(self):
        assert add(1, 2) == 3
"#;

const FLAKY: &str = r#"
--- dice.py
SIDES = 6
--- test_dice.py
import os

import dice
import pytest


@pytest.mark.parametrize("case", ["a b.c"])
def test_wobbles(case):
    if os.path.exists(os.environ["FLAKE"]):
        os.remove(os.environ["FLAKE"])
        assert dice.SIDES == 7


def test_wobbles_not():
    with open(os.environ["FLAKE"] + ".other", "a") as other:
        other.write("x")
"#;

#[test]
#[ignore = "needs real tools"]
fn faults_are_found_where_they_are() {
    let repo = project(SAMPLE);
    let all = ["ruff passed", "mypy passed", "pytest passed"];
    repo.trial("quick").is("PASS").ran(&all);
    repo.edit("src/shop/money.py", "a + b", "a - b").add(
        r#"
--- src/shop/extra.py
import os

name: str = 1
--- tests/test_broken.py
import pytest

raise RuntimeError(pytest)
--- tests/test_later.py
import pytest


@pytest.mark.skip(reason="later")
def test_later():
    pass
"#,
    );
    let run = repo.trial("check").is("FAIL").finds(&[
        "high ruff src/shop/extra.py:1 F401",
        "critical mypy src/shop/extra.py:3 assignment",
        "critical pytest tests/test_money.py:6",
        "critical pytest tests/test_broken.py:3 suite-error",
        "info pytest tests/test_later.py:4 skipped-test",
    ]);
    let name = "tests/test_money.py::TestAdd::test_sums";
    let failure = run.list("findings").iter().find(|it| it["test"]["name"] == name).unwrap();
    assert_eq!([&failure["test"]["expected"], &failure["test"]["actual"]], ["3", "-1"]);
    has!(repo.read("src/shop/extra.py"), "import os");
}

#[test]
#[ignore = "needs real tools"]
fn ruff_gets_the_changed_files_less_those_that_it_excludes() {
    let repo = project(&[SAMPLE, "--- old.py\nimport os"].concat());
    repo.write("generated/a.py", "import os\n").trial("quick --only ruff").is("PASS");
    let odd = ["a b.py", "-dash.py", "[id].py", "it's $HOME.py", "naïve.py", "@list.py"];
    odd.iter().for_each(|name| _ = repo.write(name, "import os\n"));
    let expected = odd.map(|name| format!("high ruff {name}:1 F401"));
    repo.trial("quick --only ruff").finds(&expected.each_ref().map(String::as_str));
    repo.undo().edit("pyproject.toml", "\"1\"", "\"2\"");
    repo.trial("quick --only ruff").finds(&["high ruff old.py:1 F401"]);
}

#[test]
#[ignore = "needs real tools"]
fn old_ruff_findings_stay_old_when_their_lines_move() {
    let repo = project(&[SAMPLE, "--- a.py\nimport os\nimport re\nprint(re)"].concat());
    repo.write("a.py", "# One\n# Two\nimport os\nimport re\n");
    // The second is on a line that the change did not write, yet the change brought it.
    repo.trial("quick --only ruff --new-only").finds(&["info ruff a.py:3 F401", "high ruff a.py:4 F401"]);
}

#[test]
#[ignore = "needs real tools"]
fn mypy_checks_what_the_project_names_and_not_what_was_built() {
    let repo = project(&[SAMPLE, "--- .gitignore\nbuild\nvenv\n--- script.py\nname: str = 1"].concat());
    repo.sh("mkdir -p build/lib && cp -R src/shop build/lib");
    repo.trial("check --only mypy").finds(&["critical mypy script.py:1 assignment"]);
    repo.edit("pyproject.toml", "[tool.mypy]", "[tool.mypy]\nfiles = [\"src\"]");
    repo.trial("check --only mypy").is("PASS");
}

#[test]
#[ignore = "needs real tools"]
fn a_nested_project_is_left_to_itself_and_no_more_than_that() {
    let repo = project(
        r#"
--- pyproject.toml
[tool.ruff]
lint.select = ["F"]
[tool.mypy]
exclude = ["^legacy/"]
--- legacy/old.py
name: str = 1
--- api_client.py
import os
name: str = 1
--- lib/api/calls.py
import os
--- api/pyproject.toml
[tool.ruff]
lint.select = ["F"]
[tool.mypy]
--- api/server.py
import os
name: str = 1
"#,
    );
    repo.trial("check").finds(&[
        "high ruff api_client.py:1 F401",
        "high ruff lib/api/calls.py:1 F401",
        "critical mypy api_client.py:2 assignment",
        "high ruff[api] api/server.py:1 F401",
        "critical mypy[api] api/server.py:2 assignment",
    ]);
}

#[test]
#[ignore = "needs real tools"]
fn a_project_with_no_tests_or_a_broken_conftest_does_not_pass() {
    let repo = project("\n--- requirements.txt\npytest\n--- a.py\nA = 1");
    repo.resave("requirements.txt").trial("quick").is("BLOCKED").ran(&["pytest unverified"]);
    repo.write("conftest.py", "import absent\n").trial("quick").is("FAIL");
}

#[test]
#[ignore = "needs real tools"]
fn tools_come_from_the_environment_of_uv_or_poetry() {
    let files = r#"
--- pyproject.toml
[project]
name = "shop"
version = "1"
requires-python = ">=3.8"
dependencies = []
[tool.poetry]
package-mode = false
--- test_where.py
import sys


def test_where():
    assert "its-own" in sys.prefix or sys.prefix.endswith(".venv")
"#;
    for (create, variable, command) in [
        ("uv lock; uv venv -q; env=.venv", "UNUSED", "pytest "),
        ("uv lock; env=$UV_PROJECT_ENVIRONMENT; uv venv -q \"$env\"", "UV_PROJECT_ENVIRONMENT", "uv run "),
        ("poetry lock; env=$(poetry env info --path)", "POETRY_VIRTUALENVS_PATH", "poetry run "),
    ] {
        let repo = project(files);
        let elsewhere = repo.outside("its-own").display().to_string();
        let repo = repo.env(variable, elsewhere).env("POETRY_VIRTUALENVS_OPTIONS_NO_PIP", "true");
        // The installed pytest is lent to the new environment, so that nothing is downloaded.
        repo.sh(&format!(
            r##"{create}; env=$(cd "$env" && pwd)
               echo '{0}'/python/lib/python*/site-packages >"$(echo "$env"/lib/python*/site-packages)/lent.pth"
               {{ echo "#!$env/bin/python"; tail -n +2 '{0}/python/bin/pytest'; }} >"$env/bin/pytest"
               chmod +x "$env/bin/pytest""##,
            tools()
        ));
        let run = repo.trial("quick").is("PASS").counts("pytest", [1, 0, 0]);
        assert!(run.command("pytest").starts_with(command), "{}", run.command("pytest"));
    }
}

#[test]
#[ignore = "needs real tools"]
fn a_flaky_test_is_quarantined_and_guards_its_modules() {
    let repo = project(&["\n--- requirements.txt", FLAKY].concat());
    let test = "test_dice.py::test_wobbles[a b.c]";
    assert_eq!(repo.quarantines("pytest", test)["modules"], serde_json::json!(["test_dice.py", "dice.py"]));
    repo.guards_until_cleared(test, "dice.py");
}

#[test]
#[ignore = "needs real tools"]
fn state_that_leaks_between_tests_is_no_flake() {
    let repo = project(
        "
--- requirements.txt
--- test_basket.py
ITEMS = []
def test_a(): ITEMS.append(1)
def test_b(): assert not ITEMS",
    );
    has!(repo.run("quick").is("FAIL").reasons(), "not when the whole command was repeated");
    assert!(!repo.exists(".gate/flaky.json"));
}

#[test]
#[ignore = "needs real tools"]
fn a_change_that_a_test_loads_through_a_package_or_a_fixture_is_no_flake() {
    let files = "
--- requirements.txt
--- conftest.py
import seeds
--- seeds.py
--- other.py
--- shop/__init__.py
--- shop/rates.py
--- shop/tax.py
from . import rates
--- test_tax.py
import os, shop.tax
def test_tax():
    if os.path.exists(os.environ['FLAKE']):
        os.remove(os.environ['FLAKE'])
        assert False";
    for (edited, verdict) in
        [("shop/__init__.py", "FAIL"), ("shop/rates.py", "FAIL"), ("seeds.py", "FAIL"), ("other.py", "PASS")]
    {
        let repo = project(files);
        repo.write(edited, "A = 1\n").trip().run("quick").is(verdict);
        assert_eq!(repo.exists(".gate/flaky.json"), verdict == "PASS", "{edited}");
    }
}

#[test]
#[ignore = "needs real tools"]
fn the_commands_of_a_paqad_profile_win() {
    let profile = r#"
--- requirements.txt
ruff
--- .paqad/project-profile.yaml
commands:
  lint: ruff check --select F .
  test: python -B -m pytest
  test_single: python -B -m pytest "<pattern>"
  build: test -f dice.py
"#;
    let repo = project(&[profile, FLAKY].concat());
    repo.resave(".paqad/project-profile.yaml").commit();
    let run = repo.trip().run("quick").is("PASS");
    run.ran(&["paqad-lint passed", "paqad-test passed", "paqad-build passed"]);
    let registry = repo.json(".paqad/flaky-tests/registry.json");
    assert_eq!(registry["entries"][0]["test_id"], "test_dice.py::test_wobbles[a b.c]");
    repo.write("a.py", "\nimport os\n").write("test_a.py", "def test_a():\n    assert 1 == 2\n");
    repo.trial("check").finds(&["high paqad-lint a.py:2 F401", "critical paqad-test test_a.py:2"]);
}

#[test]
#[ignore = "needs real tools"]
fn a_listed_package_that_is_not_installed_is_unverified_and_any_other_import_fails() {
    let repo = project(
        "\n--- pyproject.toml\n[project]\nname = 'shop'\ndependencies = ['Left-Out']\n--- test_a.py\nimport left_out",
    );
    has!(
        repo.trial("quick").is("BLOCKED").reasons(),
        "the package left-out is in the manifest, and is not installed"
    );
    repo.write("test_a.py", "import never_listed\n").trial("quick").is("FAIL");
}

#[test]
#[ignore = "needs real tools"]
fn a_test_that_parses_the_command_line_does_not_see_gate_s_flags() {
    let test = "import argparse\ndef test_main(): argparse.ArgumentParser().parse_args()";
    project(&format!("\n--- requirements.txt\n--- test_cli.py\n{test}")).run("quick").is("PASS");
}
