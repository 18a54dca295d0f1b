//! make, tox, nox, just and turbo run whole, and gate still sees the tests behind them.

use super::{Trial, project, tools};
use crate::declared::workflow;
use crate::support::Repo;

const PYTHON: &str = "
--- .gitignore
__pycache__
--- pyproject.toml
--- shop.py
def add(a, b):
    return a + b


def unused():
    return 0
--- test_shop.py
from shop import add


def test_add():
    assert add(1, 2) == 3";

const MAKE: &str = "\n--- Makefile\ntest:\n\trm -f shop.txt\n\tMODE=ci pytest --strict-markers";

fn with_runners(files: &str, command: &str) -> Repo {
    let bins =
        ["conda/bin", "node/node_modules/.bin", "python/bin"].map(|bin| format!("{}/runners/{bin}", tools()));
    let path = format!("{}:{}", std::env::var("PATH").unwrap(), bins.join(":"));
    project(&[files, &workflow(&[command])].concat()).env("PATH", path)
}

#[test]
#[ignore = "needs real tools"]
fn a_failed_test_has_its_place_behind_each_task_runner() {
    let tox =
        "\n--- tox.ini\n[testenv]\nskip_install = true\nallowlist_externals = pytest\ncommands = pytest";
    let nox = "\n--- noxfile.py\nimport nox\n\n\n@nox.session(python=False)\ndef tests(session):\n    session.run('pytest')";
    let just = "\n--- justfile\ntest:\n  pytest";
    for (file, command) in [(MAKE, "make test"), (tox, "tox -e py"), (nox, "nox"), (just, "just test")] {
        let repo = with_runners(&[PYTHON, file].concat(), command);
        let id = format!("ci:{}", command.replace(" -", " ").replace(' ', "-"));
        assert_eq!(repo.trial("check --scope full").is("PASS").step(&id)["tests"]["passed"], 1, "{command}");
        let found = repo.edit("shop.py", "a + b", "a - b").trial("check").is("FAIL").findings();
        has!(found[0], &format!("{id} test_shop.py:5"));
    }
}

#[test]
#[ignore = "needs real tools"]
fn turbo_builds_what_a_member_needs_and_nothing_reaches_the_tree() {
    let files = r#"
--- .gitignore
dist
.turbo
--- package.json
{ "name": "top", "workspaces": ["lib", "app"], "packageManager": "npm@10.0.0" }
--- turbo.json
{ "tasks": { "build": { "outputs": ["dist/**"] }, "test": { "dependsOn": ["^build"] } } }
--- lib/package.json
{ "name": "lib", "version": "1.0.0", "scripts": { "build": "mkdir -p dist && cp one.js dist" } }
--- lib/one.js
module.exports = 1;
--- app/package.json
{ "name": "app", "dependencies": { "lib": "*" }, "scripts": { "test": "node --test" } }
--- app/a.test.js
require("node:test")("one", () => require("node:assert").equal(require("../lib/dist/one.js"), 1));"#;
    let repo = with_runners(files, "turbo run test");
    repo.trial("--scope full").is("PASS");
    repo.write("lib/one.js", "module.exports = 2;\n").trial("").is("FAIL");
    assert!(!repo.exists("lib/dist") && !repo.exists(".turbo"));
}

#[test]
#[ignore = "needs real tools"]
fn coverage_repeats_the_call_that_make_made() {
    let strict = "\n--- conftest.py\nimport os\n\nassert os.environ['MODE'] == 'ci'";
    let run =
        with_runners(&[PYTHON, MAKE, strict].concat(), "make test").run("release --only tests,coverage");
    assert_eq!(run.status("ci:make-test:coverage"), "passed");
    assert_eq!(run.record["metrics"]["coverage_lines"], 75);
}

#[test]
#[ignore = "needs real tools"]
fn a_flaky_test_behind_make_is_rerun_alone_and_quarantined() {
    let flaky = "
--- test_dice.py
import os


def test_wobbles():
    assert os.environ['MODE'] == 'ci'
    if os.path.exists(os.environ['SIDE'] + '/flake'):
        os.remove(os.environ['SIDE'] + '/flake')
        assert False";
    let repo = with_runners(&[PYTHON, MAKE, flaky].concat(), "make test");
    repo.write("../side/flake", "").run("check --scope full --rerun_count=2").is("PASS_WITH_WARNINGS");
    has!(repo.read(".gate/flaky.json"), "test_wobbles", "ci:make-test");
}

#[test]
#[ignore = "needs real tools"]
fn a_flaky_test_of_mocha_behind_make_is_rerun_too() {
    let files = "
--- Makefile
test:
\tnyc mocha dice.cjs
--- package.json
{}
--- dice.cjs
const fs = require('fs');
describe('a die', () => describe('when thrown', () => it('wobbles if a > b', () => {
  const flake = process.env.SIDE + '/flake';
  if (fs.existsSync(flake)) { fs.rmSync(flake); throw new Error('no'); }
})));";
    let repo = with_runners(files, "make test");
    repo.write("../side/flake", "").run("check --scope full --rerun_count=2").is("PASS_WITH_WARNINGS");
    has!(repo.read(".gate/flaky.json"), "wobbles");
}

#[test]
#[ignore = "needs real tools"]
fn gate_s_helpers_do_not_count_in_the_project_s_own_coverage() {
    let floor = "\n--- .coveragerc\n[report]\nfail_under = 100\n--- pyproject.toml\n--- test_a.py\ndef test_a():\n    pass";
    for command in ["pytest --cov", "coverage run -m pytest && coverage report", "sh -c 'pytest --cov'"] {
        let repo =
            project(&["\n--- .gitignore\n__pycache__\n.coverage", floor, &workflow(&[command])].concat());
        repo.trial("check --scope full").is("PASS");
        let run = repo.write("test_b.py", "def never():\n    pass\n").trial("check --scope full").is("FAIL");
        has!(run.reasons(), "Coverage failure: total of 75");
    }
}
