//! Test selection and shards, with pytest, Vitest and Jest.

use super::{Trial, project};
use crate::support::{Repo, Run, text};

const PYTHON: &str = "
--- .gitignore
__pycache__
.coverage
--- pyproject.toml
[project]
name = 'shop'
--- shop.py
import functools

LIMIT = 1
_TABLE = {}


def cart():
    return 1


def till():
    return 1


def rate():
    return 1


@functools.cache
def cached_rate():
    return rate()


def fee():
    return 1


class Prices:
    _fee = None

    def fee(self):
        if self._fee is None:
            self._fee = fee()
        return self._fee

    _toll = None

    def toll(self):
        if self._toll is None:
            self.load()
        return self._toll

    def load(self):
        self._toll = road()


def road():
    return 1


def tax():
    return 1


def table():
    if 'tax' not in _TABLE:
        _TABLE['tax'] = tax()
    return _TABLE['tax']


def start():
    return 1


def seed():
    return 1


PRICES = Prices()
START = start()
--- script.py
print(1)
--- data.txt
1
--- conftest.py
import pytest
import shop


@pytest.fixture(scope='session')
def seeded():
    return shop.seed()
--- test_a.py
import shop


def test_first(seeded):
    shop.cached_rate(), shop.PRICES.fee(), shop.PRICES.toll(), shop.table()
    assert shop.cart() == 1
--- test_b.py
import shop


def test_later(seeded):
    assert [shop.cached_rate(), shop.PRICES.fee(), shop.table(), seeded] == [1] * 4
    assert shop.LIMIT == shop.START == shop.till() == shop.PRICES.toll() == 1
--- test_c.py
import subprocess
import sys


def test_outside():
    assert subprocess.check_output([sys.executable, 'script.py']) == b'1\\n'
    assert open('data.txt').read() == '1\\n'";

/// A repository whose whole suite has passed once.
fn recorded(repo: Repo) -> Repo {
    repo.trial("check --scope full").is("PASS");
    repo
}

/// How many tests passed, and how many were reused.
fn counts(run: &Run) -> [u64; 2] {
    let sum =
        |pointer: &str| run.list("steps").iter().filter_map(|step| step.pointer(pointer)?.as_u64()).sum();
    [sum("/tests/passed"), sum("/reused_tests")]
}

fn body(function: &str, value: &str) -> String {
    format!("def {function}():\n    return {value}")
}

#[test]
#[ignore = "needs real tools"]
fn pytest_runs_the_files_that_an_edit_can_affect() {
    let repo = recorded(project(PYTHON));
    repo.edit("shop.py", &body("till", "1"), &body("till", "2 - 1"));
    has!(repo.gate("plan check").stdout, "test_b.py runs: `till` in shop.py changed", "2 tests reused");
    assert_eq!(counts(&repo.trial("check").is("PASS")), [1, 2]);
    assert_eq!(repo.trial("check").step("pytest")["cached"], true);
    for whole in ["check --scope full", "check --no-cache"] {
        assert_eq!(counts(&repo.trial(whole).is("PASS")), [3, 0], "{whole}");
    }

    repo.edit("shop.py", "def cart", "def unused():\n    return 5\n\n\n# A comment.\ndef cart");
    assert_eq!(counts(&repo.trial("check").is("PASS")), [0, 3]);
    assert_eq!(counts(&repo.write("script.py", "print(2 - 1)\n").trial("check").is("PASS")), [1, 2]);
    assert_eq!(
        counts(&repo.write("test_d.py", "def test_new():\n    pass\n").trial("check").is("PASS")),
        [1, 3]
    );
    // What the reused tests read is still an input of the cached result.
    repo.write("data.txt", "2\n").trial("check").is("FAIL");
}

#[test]
#[ignore = "needs real tools"]
fn pytest_misses_no_value_that_one_test_file_leaves_for_another() {
    let repo = recorded(project(PYTHON));
    for function in ["rate", "fee", "road", "tax", "start", "seed"] {
        repo.undo().edit("shop.py", &body(function, "1"), &body(function, "2"));
        has!(repo.trial("check").is("FAIL").findings().join("\n"), "test_b.py");
    }
    repo.undo().edit("shop.py", "LIMIT = 1", "LIMIT = 2").trial("check").is("FAIL");
    repo.undo().write("shop.py", repo.read("shop.py") + &body("till", "2")).trial("check").is("FAIL");
    repo.undo().write("script.py", "print(2)\n").trial("check").is("FAIL");
    // Only the first file runs `cart`, which now changes what the second one reads.
    repo.undo().edit("shop.py", &body("cart", "1"), "def cart():\n    _TABLE['tax'] = 2\n    return 1");
    has!(repo.trial("check").is("FAIL").record["notes"], "may now serve other tests");
}

#[test]
#[ignore = "needs real tools"]
fn pytest_runs_all_tests_for_a_new_hook_in_a_conftest_that_a_test_imports() {
    let repo = project(PYTHON);
    repo.edit("test_a.py", "import shop", "import conftest\nimport shop");
    let repo = recorded(repo);
    repo.write(
        "conftest.py",
        repo.read("conftest.py") + "\n\ndef pytest_runtest_setup(item):\n    assert False\n",
    );
    repo.trial("check").is("FAIL");
}

#[test]
#[ignore = "needs real tools"]
fn pytest_runs_a_test_that_looks_at_definitions_without_naming_them() {
    let repo = project(PYTHON);
    repo.write(
        "test_d.py",
        "import shop\n\n\ndef test_names():\n    assert len([n for n in dir(shop) if n.islower()]) < 20\n",
    );
    let repo = recorded(repo);
    let more: String = (0..9).map(|at| format!("\n\ndef more{at}():\n    pass\n")).collect();
    has!(
        repo.write("shop.py", repo.read("shop.py") + &more).trial("check").is("FAIL").findings()[0],
        "test_d.py"
    );
}

const CONSTANTS: &str = r#"
--- .gitignore
__pycache__
--- pyproject.toml
[project]
name = 'shop'
--- shop/__init__.py
__version__ = '1'
--- shop/limits.py
BASE = 1
LOW = BASE
TAKEN = 1
--- shop/base.py
PASSED_ON = 1
--- shop/settings.py
from shop.base import *

DIRECT = 1
--- shop/cart.py
from typing import TYPE_CHECKING

from shop import limits, settings
from shop.limits import TAKEN

if TYPE_CHECKING:
    from shop.limits import LOW


def low():
    return limits.LOW


def taken():
    return TAKEN


def name():
    return str(b'a', encoding='ascii')
--- test_a.py
from shop import cart


def test_low():
    assert cart.low() == 1
--- test_b.py
from shop import cart


def test_taken():
    assert cart.taken() == 1 and cart.name() == 'a'
--- test_c.py
import pkgutil


def test_settings():
    assert [pkgutil.resolve_name(name.strip()) for name in open('names.txt')] == [1, 1]
--- names.txt
shop.settings:DIRECT
shop.settings:PASSED_ON"#;

#[test]
#[ignore = "needs real tools"]
fn pytest_reuses_tests_after_edits_that_they_cannot_see() {
    let repo = recorded(project(CONSTANTS));
    for (file, from, to, reused) in [
        ("shop/__init__.py", "'1'", "'2'", 2),
        ("shop/limits.py", "BASE = 1", "BASE = 2 - 1", 2),
        ("shop/cart.py", "import LOW", "import LOW, TAKEN", 2),
        ("shop/cart.py", "'ascii'", "'utf-8'", 2),
    ] {
        assert_eq!(counts(&repo.edit(file, from, to).trial("check").is("PASS"))[1], reused, "{to}");
    }
}

#[test]
#[ignore = "needs real tools"]
fn pytest_misses_no_reader_of_a_constant() {
    let repo = recorded(project(CONSTANTS));
    for (file, name, test) in [
        ("shop/limits.py", "BASE", "test_a.py"),
        ("shop/limits.py", "TAKEN", "test_b.py"),
        ("shop/settings.py", "DIRECT", "test_c.py"),
        ("shop/base.py", "PASSED_ON", "test_c.py"),
    ] {
        repo.undo().edit(file, &format!("{name} = 1"), &format!("{name} = 2"));
        has!(repo.trial("check").is("FAIL").findings().join("\n"), test);
    }
}

#[test]
#[ignore = "needs real tools"]
fn a_coverage_floor_gets_all_tests() {
    let repo = project(PYTHON);
    let repo = recorded({
        repo.write("pytest.ini", "[pytest]\naddopts = --cov=shop --cov-fail-under=100\n");
        repo
    });
    repo.edit("shop.py", &body("till", "1"), &body("till", "2 - 1"));
    let run = repo.trial("check").is("PASS");
    assert_eq!(counts(&run), [3, 0]);
    has!(run.record["notes"], "the project's coverage check needs them all");
    repo.edit("shop.py", "def cart", "def unused():\n    return 5\n\n\ndef cart").trial("check").is("FAIL");
}

#[test]
#[ignore = "needs real tools"]
fn tests_are_selected_behind_a_script_in_a_job() {
    let repo = project(PYTHON);
    repo.write("test.sh", "python3 -m pytest \"$@\"\n").write("NOTES.md", "one\n");
    repo.write(".github/workflows/ci.yml", "on: push\njobs:\n  ci:\n    steps:\n      - run: bash test.sh\n")
        .commit();
    let repo = recorded(repo);
    repo.sh("git checkout -q -b another");
    assert_eq!(repo.write("NOTES.md", "two\n").trial("check").step("ci:bash-test.sh")["cached"], true);
    repo.edit("shop.py", &body("till", "1"), &body("till", "2 - 1"));
    assert_eq!(counts(&repo.trial("check").is("PASS")), [1, 2]);
    repo.write("data.txt", "2\n").trial("check").is("FAIL");
}

#[test]
#[ignore = "needs real tools"]
fn quick_stops_after_the_first_failing_file_and_starts_with_it_next_time() {
    let repo = project(PYTHON);
    repo.edit("shop.py", &body("till", "1"), &body("till", "2"));
    let run = repo.trial("quick").is("FAIL");
    assert_eq!((counts(&run), &run.step("pytest")["stopped_early"]), ([1, 0], &true.into()));
    assert_eq!(counts(&repo.trial("quick").is("FAIL")), [0, 0]);

    // An excused failure must not hide one in a file that was left out.
    repo.write(
        ".gate/quick.toml",
        "extends = ['gate:quick']\n[severity.known]\nmatch = { file = 'test_b.py' }\nset = 'low'\n",
    );
    has!(repo.write("data.txt", "2\n").trial("quick").is("FAIL").findings()[0], "test_c.py");
}

#[test]
#[ignore = "needs real tools"]
fn shards_split_a_suite_and_the_merge_wants_every_file() {
    let repo = project(PYTHON);
    let shard =
        |number: u8| {
            counts(&repo.run(&format!(
                "release --only tests,coverage --shard {number}/2 --report json=../{number}.json"
            )))[0]
        };
    let each = [shard(1), shard(2)];
    assert!(each.iter().sum::<u64>() == 3 && !each.contains(&0), "{each:?}");
    let merge = || repo.gate("merge ../1.json ../2.json --format json").json();
    let (merged, whole) = (merge(), repo.run("release --only tests,coverage"));
    assert_eq!(
        (&merged["verdict"]["name"], &merged["metrics"]),
        (&whole.record["verdict"]["name"], &whole.record["metrics"])
    );

    let mut second = repo.json("../2.json");
    second["shard"]["split"]["pytest"]["ran"] = serde_json::json!({});
    repo.write("../2.json", second.to_string());
    has!(text(&merge()["verdict"]), "BLOCKED", "no shard ran test_");
}

const NODE: &str = "
--- shop.js
const LIMIT = 1;
export function cart() {
  return 1;
}
export const till = () => LIMIT;
export const trace = () => new Error().stack;
--- data.txt
1
--- cart.test.js
import { cart } from './shop.js';
test('cart', () => expect(cart()).toBe(1));
--- till.test.js
import { till, trace } from './shop.js';
test('till', () => expect(trace() && till()).toBe(1));
--- data.test.js
import { readFileSync } from 'node:fs';
test('data', () => expect(readFileSync('data.txt', 'utf8').trim()).toBe('1'));";

fn selects_by_function(repo: Repo, step: &str) {
    let repo = recorded(repo);
    assert_eq!(counts(&repo.edit("shop.js", "return 1", "return 2 - 1").trial("check").is("PASS")), [1, 2]);
    assert_eq!(counts(&repo.write("data.txt", "1\n\n").trial("check").is("PASS")), [1, 2]);
    repo.commit();
    for (file, from, to) in
        [("shop.js", "LIMIT = 1", "LIMIT = 2"), ("shop.js", "2 - 1", "2"), ("data.txt", "1", "2")]
    {
        let run = repo.undo().edit(file, from, to).trial("quick").is("FAIL");
        assert_eq!(run.step(step)["tests"]["failed"], 1, "{to}");
    }
    let shard = |number: u8| {
        counts(&repo.undo().run(&format!("check --shard {number}/2 --report json=../{number}.json")))[0]
    };
    assert_eq!(shard(1) + shard(2), 3);
    assert_eq!(repo.gate("merge ../1.json ../2.json").code, 0);
}

#[test]
#[ignore = "needs real tools"]
fn vitest_runs_the_files_that_an_edit_can_affect() {
    let settings =
        "\n--- package.json\n{}\n--- vitest.config.mjs\nexport default { test: { globals: true } };";
    selects_by_function(project(&format!("{NODE}{settings}")).with_node_modules(), "vitest");
}

#[test]
#[ignore = "needs real tools"]
fn vitest_keeps_its_recording_beside_type_tests() {
    let settings = r#"
--- package.json
{}
--- tsconfig.json
{"compilerOptions": {"allowJs": true, "skipLibCheck": true, "types": []}, "include": ["shop.js", "*.ts"]}
--- a.test-d.ts
declare const test: (name: string, body: () => void) => void;
test("types", () => {});
export {};
--- vitest.config.mjs
export default { test: { globals: true, typecheck: { enabled: true } } };"#;
    let repo = recorded(project(&format!("{NODE}{settings}")).with_node_modules());
    for (from, to) in [("return 1", "return 2 - 1"), ("2 - 1", "3 - 2"), ("3 - 2", "4 - 3")] {
        assert_eq!(
            counts(&repo.edit("shop.js", from, to).trial("check --only tests").is("PASS"))[1],
            2,
            "{to}"
        );
    }
}

#[test]
#[ignore = "needs real tools"]
fn jest_runs_the_files_that_an_edit_can_affect() {
    let files = NODE
        .replace("import ", "const ")
        .replace(" from ", " = require(")
        .replace("';\n", "');\n")
        .replace("export ", "");
    let files = files.replace(".stack;", ".stack;\nmodule.exports = { cart, till, trace };");
    selects_by_function(
        project(&format!("{files}\n--- package.json\n{{\"jest\": {{}}}}")).with_node_modules(),
        "jest",
    );
}

#[test]
#[ignore = "needs real tools"]
fn jest_credits_a_function_to_every_test_file_that_runs_it_in_one_process() {
    let mut files = "
--- package.json
{ \"jest\": { \"maxWorkers\": 1 } }
--- shop.js
function cart() {
  return 1;
}
require('path').first ??= cart;
exports.till = () => 0;"
        .to_owned();
    for (name, call) in [("a", "path.first"), ("b", "path.first"), ("c", "shop.till")] {
        files += &format!(
            "\n--- {name}.test.js\nconst [shop, path] = [require('./shop.js'), require('path')];
test('{name}', () => expect({call}()).toBeLessThan(2));"
        );
    }
    let repo = recorded(project(&files).with_node_modules());
    assert_eq!(counts(&repo.edit("shop.js", "return 1", "return 2 - 1").trial("check").is("PASS")), [2, 1]);
}

#[test]
#[ignore = "needs real tools"]
fn a_type_check_of_no_file_and_a_test_file_that_nothing_ran_are_unverified() {
    let repo = project(
        r#"
--- package.json
{"scripts": {"typecheck": "tsc --noEmit", "test": "node --test tests/**/*.test.js"}}
--- tsconfig.json
{"files": [], "references": [{"path": "tsconfig.app.json"}]}
--- tsconfig.app.json
{"compilerOptions": {"composite": true}, "include": ["*.ts"]}
--- tests/unit/a.test.js
require("node:test")("fine", () => {});"#,
    );
    let repo = repo.with_node_modules();
    let run =
        repo.write("tests/b.test.js", "throw new Error();\n").write("a.ts", "").trial("check").is("BLOCKED");
    has!(run.reasons(), "it read its configuration and no source file");
    has!(run.step("new-tests")["reason"], "no test runner read tests/b.test.js");
}

#[test]
#[ignore = "needs real tools"]
fn knip_does_not_meet_the_helpers() {
    let repo = project(
        r#"
--- package.json
{"type": "module", "scripts": {"test": "vitest run", "lint": "knip --include files"}, "devDependencies": {"vitest": "*"}}
--- a.test.js
import { test } from "vitest";
test("fine", () => {});"#,
    );
    let repo = recorded(repo.with_node_modules());
    assert_eq!(repo.trial("check --scope full --no-cache").is("PASS").findings(), [""; 0]);
}
