//! tox, make, just and poe.

use super::{PYTHON, with, workflow};

#[test]
fn tox_s_environments_are_read_in_both_forms() {
    let ini = r#"
--- tox.ini
[tox]
envlist = py{311,312}, lint
[base]
targets = a.py
[testenv]
setenv = MODE = fast
commands =
    !lint: pytest --basetemp={envtmpdir} {posargs:-q}
[testenv:lint]
commands =
    mypy \
      {[base]targets}
    - flake8 a.py
[testenv:fix]
commands = ruff check --fix"#;
    assert_eq!(
        with(&[PYTHON, ini].concat()).planned(""),
        [
            "flake8 <- tox.ini:13: flake8 a.py (advises)",
            "mypy <- tox.ini:11: mypy a.py",
            "pytest <- tox.ini:8: pytest -q"
        ]
    );
    assert_eq!(
        with(&[PYTHON, ini, &workflow(&["tox -e py312 -- -k one"])].concat()).planned(""),
        ["pytest <- tox.ini:8: pytest -k one"]
    );

    let toml = "\n--- a.py\n--- pyproject.toml\n[tool.tox]\nenv_list = ['types']\n[tool.tox.env.types]\ncommands = [['mypy', 'a.py']]";
    assert_eq!(with(toml).planned(""), ["mypy <- pyproject.toml:4: mypy a.py"]);
    let odd = toml.replace(
        "'mypy', 'a.py'",
        "'pytest', '--cov', '{env_site_packages_dir}', '-k', 'f({env_name}) \"$a'",
    );
    assert_eq!(with(&odd).planned(""), ["pytest <- pyproject.toml:4: pytest -k 'f(types) \"$a'"]);
}

#[test]
fn make_s_targets_are_followed_and_one_that_gate_cannot_take_apart_runs_whole() {
    let makefile = "
--- Makefile
FLAGS ?= --strict
SOURCES := a.py
ci: types spelling
types:
\t@mypy $(FLAGS) $(SOURCES)
spelling:
\t./tools/words $(wildcard *.md)
setup:
\tpip install mypy";
    assert_eq!(
        with(&[PYTHON, makefile, &workflow(&["make setup ci FLAGS=--lax"])].concat()).planned(""),
        [
            "mypy <- Makefile:5: mypy --lax a.py",
            "script:make-spelling <- ci.yml:6: make FLAGS=--lax spelling"
        ]
    );
}

#[test]
fn a_recipe_s_lines_run_apart_unless_only_make_can_give_them_their_setting() {
    let makefile = "\n--- Makefile\ncheck:\n\truff check\n\tstubtest a";
    assert_eq!(
        with(&[PYTHON, makefile].concat()).planned(""),
        ["ruff <- Makefile:2: ruff check .", "script:stubtest <- Makefile:3: stubtest a"]
    );
    for more in ["\n.ONESHELL:", "\ncheck: export A = 1", "\ncheck: made.txt"] {
        let planned = with(&[PYTHON, makefile, more].concat()).planned("");
        assert!(planned.len() == 1 && planned[0].ends_with(": make check"), "{more}: {planned:?}");
    }
}

#[test]
fn without_ci_the_usual_targets_and_recipes_are_taken() {
    let justfile = "\n--- justfile\nstrict := \"--strict\"\n\ncheck path='a.py': style\n    mypy {{ strict }} {{ path }}\n\nstyle:\n    @ruff check\n\nserve:\n    pylint a.py";
    assert_eq!(
        with(&[PYTHON, justfile].concat()).planned(""),
        ["mypy <- justfile:4: mypy --strict a.py", "ruff <- justfile:7: ruff check ."]
    );
    assert_eq!(
        with(&[PYTHON, "\n--- Makefile\nlint:\n\truff check\nother:\n\tmypy a.py"].concat()).planned(""),
        ["ruff <- Makefile:2: ruff check ."]
    );
}

#[test]
fn poe_s_tasks_are_read_and_nox_is_named() {
    let files = "\n--- a.py\n--- pyproject.toml\n[tool.poe.tasks]\nlint = 'ruff check --fix ${PWD}'\nall = [{ ref = 'lint' }]";
    let repo = with(&[files, &workflow(&["uv run poe all", "nox -s docs"])].concat());
    assert_eq!(repo.planned(""), ["ruff <- pyproject.toml:2: ruff check ."]);
    assert_eq!(repo.left(""), ["nox -s docs <- ci.yml:7: gate cannot see which checks it starts"]);
}

#[test]
fn a_pattern_rule_serves_a_goal_and_the_usual_test_target_does_not_repeat_ci_s_tests() {
    let makefile = "\n--- Makefile\ntest:\n\tmystery\nlint-%: Makefile\n\tflake8 a.py $(O)";
    let repo =
        with(&[super::PYTHON, makefile, &super::workflow(&["make lint-all", "pytest", "nox"])].concat());
    let planned = repo.planned("").join("\n");
    has!(planned, "flake8 <- Makefile:4: flake8 a.py");
    assert!(!planned.contains("make test"), "{planned}");
}

#[test]
fn a_tox_environment_may_have_the_name_of_what_it_starts() {
    let files = "\n--- tox.ini\n[testenv:pre-commit]\ncommands = pre-commit run -a\n--- .pre-commit-config.yaml\nrepos: [{ repo: a, hooks: [{ id: flake8 }] }]";
    let repo = with(&[super::PYTHON, files, &super::workflow(&["tox -e pre-commit"])].concat());
    assert_eq!(repo.left(""), [""; 0]);
    assert_eq!(repo.planned("--scope full"), ["flake8 <- .pre-commit-config.yaml:1: flake8 -- a.py"]);
}

#[test]
fn the_scripts_of_hatch_and_pdm_are_read() {
    let files = r#"
--- a.py
--- pyproject.toml
[tool.hatch.envs.default]
env-vars.MODE = "strict"
scripts.mypy = "mypy {args:a.py}"
[tool.hatch.envs.style]
dependencies = ["flake8-bugbear"]
scripts.check = ["mypy", "- flake8 a.py"]
[tool.pdm.scripts]
unit.cmd = ["pytest", "-x", "-m", "not slow"]
all.composite = ["unit", "git push"]"#;
    let commands = [
        "hatch run +py=3.12 style:check",
        "pdm run all",
        "hatch run gone:test",
        "tox exec -e py -- black a.py",
    ];
    let repo = with(&[files, &workflow(&commands)].concat());
    let planned = repo.planned("").join("\n");
    has!(planned, ": mypy a.py\n", ": flake8 a.py (advises)", "-m 'not slow'", "black <- ci.yml:9");
    assert_eq!(repo.left(""), ["hatch run gone:test <- ci.yml:8: gate finds no such environment"]);
    has!(repo.refused("setup"), "flake8-bugbear");
}
