//! The ways in which CI's jobs install into the machine's own Python and Node all work in the sandbox.

use super::{project, tools};
use crate::declared::workflow;

const PYTHON: &str = "
--- pyproject.toml
[project]
name = 'a'
version = '1'
requires-python = '>=3.9'
dependencies = ['cowsay==6.1']
[tool.poetry]
package-mode = false";
const IMPORTS: &str = "python -c 'import cowsay'";
const CHILD_IMPORTS: &str = "python -c 'import subprocess, sys; subprocess.run([sys.executable, \"-c\", \"import cowsay\"], check=True)'";
const IS_QUIET: &str = "test -z \"$(python -c pass 2>&1)\"";

#[test]
#[ignore = "needs real tools"]
fn a_job_installs_into_a_python_of_its_own() {
    let installs: [&[&str]; 3] = [
        &["python -m pip install --user cowsay==6.1", "pip install greenlet==3.2.4"],
        &["uv pip install --system cowsay==6.1"],
        &["pip install poetry==2.5.3", "poetry config virtualenvs.create false", "poetry install"],
    ];
    for install in installs {
        let repo =
            project(&[PYTHON, &workflow(&[install, &[IMPORTS, CHILD_IMPORTS, IS_QUIET]].concat())].concat())
                .env("UV_OFFLINE", "0");
        repo.run("").is("PASS");
        repo.sh(&format!("! {IMPORTS}"));
    }
}

#[test]
#[ignore = "needs real tools"]
fn coverage_does_not_measure_the_standard_library_of_a_job_s_python() {
    let steps =
        ["pip install coverage==7.10.0", "coverage run script.py", "coverage report --fail-under=100"];
    let script = "\n--- script.py\nimport colorsys, wsgiref.util";
    project(&[PYTHON, script, &workflow(&steps)].concat()).run("").is("PASS");
}

#[test]
#[ignore = "needs real tools"]
fn setup_uv_activates_the_project_s_environment() {
    let setup =
        "    steps:\n      - uses: astral-sh/setup-uv@v7\n        with: { activate-environment: true }\n";
    let job = workflow(&["uv sync", IMPORTS]).replace("    steps:\n", setup);
    project(&[PYTHON, &job].concat()).env("UV_OFFLINE", "0").run("").is("PASS");
}

#[test]
#[ignore = "needs real tools"]
fn corepack_enables_package_managers_for_the_job_alone() {
    let job = workflow(&["corepack enable", "readlink -f $(command -v pnpm) | grep corepack"]);
    let path = format!("{}/node24/bin:{}", tools(), std::env::var("PATH").unwrap());
    project(&job).env("PATH", path).run("").is("PASS");
    assert!(!std::path::Path::new(&tools()).join("node24/bin/pnpm").exists());
}

#[test]
#[ignore = "needs real tools"]
fn a_hook_that_is_no_known_tool_comes_from_its_package() {
    let hooks = "\n--- .pre-commit-config.yaml\nci: {}
repos: [{ repo: https://github.com/asottile/pyupgrade, rev: v3.19.1, hooks: [{ id: pyupgrade }] }]";
    let repo = project(hooks).env("UV_OFFLINE", "0");
    repo.write("a.py", "A = set()\n").sh("$GATE setup --yes");
    repo.run("").is("PASS");
    repo.write("a.py", "A = set([])\n").run("").is("FAIL");
    assert_eq!(repo.read("a.py"), "A = set([])\n");
}

#[test]
#[ignore = "needs Debian's packages"]
fn system_packages_that_are_installed_leave_no_gap() {
    for (packages, verdict) in [("bash libc6", "FAIL"), ("bash no-such-package", "BLOCKED")] {
        let install = format!("sudo apt-get update && sudo apt-get install -y {packages}");
        project(&workflow(&[&install, "sh -c false test"])).commit().run("").is(verdict);
    }
    let repo = project(&[PYTHON, &workflow(&["sudo apt-get install bash", "pytest"])].concat());
    assert_eq!(repo.planned(""), ["ci:pytest <- ci.yml:7: pytest"]);
}

#[test]
#[ignore = "needs real tools"]
fn a_job_that_installs_again_starts_from_a_python_without_its_earlier_packages() {
    let lacks = format!("if {IMPORTS}; then exit 1; fi");
    let repo =
        project(&[PYTHON, &workflow(&[&lacks, "pip install cowsay==6.1", IMPORTS, IS_QUIET])].concat());
    for _ in 0..2 {
        repo.run("--no-cache").is("PASS");
    }
}
