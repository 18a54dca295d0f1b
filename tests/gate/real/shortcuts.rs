//! Coverage and the runners that stay loaded must give each mutant the fate that a fresh process gives it.

use super::{Trial, project};
use crate::support::{Repo, Run, text};

fn verify(repo: &Repo, arguments: &str) -> Run {
    repo.sh("rm -f test.db");
    repo.run(&format!("verify --review=false --parallelism=1 --rerun_count=0 --only mutation {arguments}"))
}

fn log(repo: &Repo, run: &Run, step: &str) -> String {
    repo.read(&text(&run.step(step)["log"]))
}

/// `LINE FATE`, for each mutant.
fn fates(run: &Run, step: &str) -> Vec<String> {
    let mutants =
        run.step(step)["output"]["mutants"].as_array().unwrap_or_else(|| panic!("{}", run.reasons()));
    mutants.iter().map(|mutant| format!("{} {}", mutant["line"], text(&mutant["fate"]))).collect()
}

/// The files go on top of a first commit. Each runner's configuration adds a byte to `$FLAKE` when it is loaded.
fn changed(base: &str, change: &str) -> Repo {
    let repo = project(base);
    repo.add(change);
    repo
}

#[test]
#[ignore = "needs real tools"]
fn pytest_sees_mutants_at_import_in_fixtures_behind_caches_and_in_other_processes() {
    let repo = changed(
        "\n--- .gitignore\n*.db\n.pytest_cache\n--- pyproject.toml\n[tool.pytest.ini_options]\npythonpath = ['.']
--- conftest.py\nimport os\nopen(os.environ['FLAKE'], 'a').write('.')",
        r#"
--- shop.py
"""A shop."""
from __future__ import annotations
import functools
LIMIT = 2 + 3
@functools.cache
def rate():
    return 1
def stock():
    return 2
def shown():
    return 3
def loose():
    return 4
def unused():
    return 5
--- test_shop.py
import sqlite3, subprocess, sys, pytest, shop
@pytest.fixture(scope="module")
def stock():
    return shop.stock()
def test_first(stock):
    sqlite3.connect("test.db").execute("create table t (a)")
    shop.rate(), shop.loose()
def test_rate():
    assert shop.rate() == 1
def test_stock(stock):
    assert stock == 2
def test_limit():
    assert shop.LIMIT == 5
def test_shown():
    subprocess.run([sys.executable, "-c", "import shop; assert shop.shown() == 3"], check=True)
"#,
    );
    let run = verify(&repo, "");
    let expected = ["4 killed", "7 killed", "9 killed", "11 killed", "13 survived", "15 survived"];
    assert_eq!(fates(&run, "mutate-python"), expected);
    let log = log(&repo, &run, "mutate-python");
    has!(
        log,
        "by test_shop.py::test_limit",
        "::test_rate",
        "::test_stock",
        "::test_shown",
        "no test reaches it"
    );
    // The tests' own step, the survey, the loaded runner, and three fresh processes for the mutant at import.
    assert_eq!(repo.read("../flake").len(), 6, "{log}");
    assert_eq!(fates(&verify(&repo, "--mutation_shortcuts=false"), "mutate-python"), expected);

    // A new test of a survivor leaves the kills by other files as they are.
    repo.write("test_more.py", "import shop\ndef test_loose():\n    assert shop.loose() == 4\n");
    let run = verify(&repo, "");
    assert_eq!(run.step("mutate-python")["output"]["reused"], 3);
    assert_eq!(fates(&run, "mutate-python")[4], "13 killed");
}

#[test]
#[ignore = "needs real tools"]
fn pytest_with_a_test_that_needs_an_earlier_one_kills_nothing() {
    let repo = changed(
        "\n--- pyproject.toml\n[tool.pytest.ini_options]\npythonpath = ['.']\n--- .gitignore\n.pytest_cache",
        "\n--- shop.py\ndef loose():\n    return 4
--- test_shop.py\nimport shop\nseen = []\ndef test_a():\n    seen.append(1)\ndef test_b():\n    shop.loose()\n    assert seen",
    );
    assert_eq!(fates(&verify(&repo, ""), "mutate-python"), ["2 survived"]);
}

const SHOP: &str = "function register() {
  globalThis.registered = true;
}
function start() {
  register();
}
const rate = () => 1;
function loose() {
  return 4;
}
function unused() {
  return 5;
}";
const TESTS: &str = "test('starts', () => {
  shop.start();
  shop.loose();
  expect(globalThis.registered).toBe(true);
});
test('has a rate', () => expect(shop.rate()).toBe(1));";

/// The first mutant shows only where no earlier run has left its global behind.
fn stays_loaded(repo: &Repo, test: &str) {
    let run = verify(repo, "");
    let log = log(repo, &run, "mutate-node");
    assert_eq!(
        fates(&run, "mutate-node"),
        ["1 killed", "6 killed", "8 killed", "10 survived", "13 survived"]
    );
    has!(log, &format!("killed by {test} > starts"), &format!("{test} > has a rate"), "no test reaches it");
    assert_eq!(log.lines().count(), 5, "{log}");
    assert_eq!(repo.read("../flake").len(), 2, "starts of the runner");
}

#[test]
#[ignore = "needs real tools"]
fn vitest_stays_loaded() {
    let repo = changed(
        r#"
--- package.json
{"type": "module", "scripts": {"test": "vitest run --globals"}}
--- vitest.config.js
import { appendFileSync } from "node:fs";
appendFileSync(process.env.FLAKE, ".");
export default {};"#,
        &format!(
            "\n--- shop.ts\nconst name = () => 'shop';\n{SHOP}\nexport {{ name, start, rate, loose, unused }};
--- shop.test.ts\nimport * as shop from './shop';\n{TESTS}\ntest('is named', () => expect(shop.name()).toBe('shop'));"
        ),
    );
    stays_loaded(&repo.with_node_modules(), "shop.test.ts");
}

#[test]
#[ignore = "needs real tools"]
fn jest_stays_loaded() {
    let repo = changed(
        r#"
--- package.json
{"scripts": {"test": "jest"}}
--- jest.config.js
require("fs").appendFileSync(process.env.FLAKE, ".");
module.exports = {};"#,
        &format!(
            "\n--- shop.js\nconst name = () => 'shop';\n{SHOP}\nmodule.exports = {{ name, start, rate, loose, unused }};
--- shop.test.js\nconst shop = require('./shop');\n{TESTS}\ntest('is named', () => expect(shop.name()).toBe('shop'));"
        ),
    );
    stays_loaded(&repo.with_node_modules(), "shop.test.js");
}

#[test]
#[ignore = "needs real tools"]
fn a_formatter_before_nodes_runner_kills_nothing() {
    let repo = changed(
        "\n--- package.json\n{ \"type\": \"module\", \"scripts\": { \"test\": \"prettier -c . && node --test\" } }\n--- .prettierignore\n.gate",
        r#"
--- guard.js
export function guard(bad) {
  if (bad) {
    throw new Error("bad");
  }
}
--- guard.test.js
import test from "node:test";
import { guard } from "./guard.js";
test("lets good input by", () => guard(false));
"#,
    )
    .with_node_modules();
    let run = verify(&repo, "");
    assert_eq!(fates(&run, "mutate-node"), ["2 killed", "3 survived"]);
    has!(log(&repo, &run, "mutate-node"), "lets good input by", "no test reaches it");
}
