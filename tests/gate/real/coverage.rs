//! Coverage, quality and further suites, as the release gate asks of each stack.

use super::{Expect, Trial, project, tools};
use crate::support::{Repo, Run, text};

const MEASURE: &str = "release --only tests,coverage";

trait Measure {
    /// Asserts that these tests passed, and how many of the repository's lines are covered.
    fn covers(self, step: &str, lines: [u32; 2]) -> Self;
}

impl Measure for Run {
    #[track_caller]
    fn covers(self, step: &str, lines: [u32; 2]) -> Self {
        let statuses = [step, &format!("{step}:coverage")].map(|id| self.status(id));
        assert_eq!(statuses, ["passed"; 2], "{}\n{}", self.reasons(), self.record["findings"]);
        let metric = |name| self.record["metrics"][name].as_f64().unwrap() as u32;
        assert_eq!(["coverage_lines_covered", "coverage_lines_total"].map(metric), lines);
        self
    }
}

const NODE: &str = r#"
--- src/money.js
// Sums.
exports.add = (a, b) => {
  return a + b;
};

exports.sub = (a, b) => {
  return a - b;
};
--- src/unloaded.js
exports.one = () => {
  return 1;
};
--- vendor/other.js
exports.two = 2;
--- money.test.js
test("adds", () => { require("./src/money.js").add(1, 2); });
"#;

fn node(test: &str) -> Repo {
    let repo = project(NODE).with_node_modules();
    repo.write("package.json", format!(r#"{{"scripts": {{"test": "{test}"}}}}"#));
    repo
}

#[test]
#[ignore = "needs real tools"]
fn jest_and_bun_measure_past_the_projects_own_settings() {
    let repo = node("jest");
    let settings = r#"{coverageThreshold: {global: {lines: 99}}, collectCoverageFrom: ["src/money.js"]}"#;
    repo.write("jest.config.js", format!("module.exports = {settings}"));
    repo.trial(MEASURE).covers("jest", [3, 6]);
    assert!(!repo.trial("quick").command("jest").contains("coverage"));
    repo.edit("package.json", "jest", "jest --coverage").trial(MEASURE).covers("node-test", [3, 6]);

    repo.write("bunfig.toml", "[test]\ncoverageThreshold = 0.99\ncoverageDir = \"report\"\n");
    repo.edit("package.json", "jest --coverage", "bun test").trial(MEASURE).covers("node-test", [3, 6]);

    // This script runs whole, and gate repeats the runner's call that it saw.
    repo.edit("package.json", "bun test", "bun test | cat").trial(MEASURE).covers("node-test", [3, 6]);
}

#[test]
#[ignore = "needs real tools"]
fn vitest_measures_where_it_has_a_provider() {
    let repo = node("vitest");
    let settings = r#"{globals: true, coverage: {thresholds: {autoUpdate: true, "src/**": {lines: 99}}}}"#;
    repo.write("vitest.config.mjs", format!("export default {{test: {settings}}}"));
    repo.write("src/types.ts", "export interface Price {\n  cents: number;\n}\n");
    repo.trial(MEASURE).covers("vitest", [3, 6]);

    repo.sh("rm node_modules/@vitest");
    let run = repo.trial(MEASURE).is("BLOCKED").counts("vitest", [1, 0, 0]);
    assert_eq!(text(&run.step("vitest:coverage")["fix"]), "run `npm install -D @vitest/coverage-v8@4.1.12`");
}

#[test]
#[ignore = "needs real tools"]
fn node_measures_by_itself_and_through_source_maps() {
    let repo = node("node --test");
    repo.edit("money.test.js", "test(", r#"require("node:test")("#);
    repo.trial(MEASURE).covers("node-runner", [3, 6]);

    let build = "tsc --allowJs --noCheck --removeComments --outDir dist money.test.js src/money.js";
    repo.write(".gitignore", "dist\n");
    repo.edit("package.json", "node --test", &format!("{build} --sourceMap && node --test dist"));
    repo.trial(MEASURE).covers("node-test", [3, 6]);
    has!(repo.edit("package.json", " --sourceMap", "").trial(MEASURE).is("BLOCKED").reasons(), "source maps");
}

#[test]
#[ignore = "needs real tools"]
fn nothing_to_cover_is_no_pass() {
    let repo = project("\n--- package.json\n{}\n--- a.test.js\nrequire('node:test')('runs', () => {});");
    assert_eq!(repo.trial(MEASURE).status("node-runner:coverage"), "unverified");
}

const PYTHON: &str = r#"
--- api/pyproject.toml
[tool.pytest.ini_options]
pythonpath = ["."]
filterwarnings = ["error"]
addopts = "--cov=money --cov-fail-under=99 --cov-report=html"
[tool.ruff.lint.mccabe]
max-complexity = 1
[tool.vulture]
--- api/money.py
def add(a, b):
    return a + b

def sub(a, b):
    if b:
        return a - b
--- api/jobs/unloaded.py
"""Runs
nightly."""
print(1)
--- api/tests/test_money.py
import money

def test_adds():
    money.add(1, 2)
--- web/package.json
{"devDependencies": {"knip": "*"}, "main": "index.js"}
--- web/index.js
console.log(1);
--- web/old.js
console.log(2);
"#;

#[test]
#[ignore = "needs real tools"]
fn python_is_merged_with_a_project_that_has_no_tests() {
    let repo = project(PYTHON);
    repo.trial(MEASURE).covers("pytest[api]", [3, 8]);

    repo.script("api/.venv/bin/pytest", &format!(r#"exec '{}/python/bin/pytest' --no-cov "$@""#, tools()));
    let run = repo.trial(MEASURE).counts("pytest[api]", [1, 0, 0]);
    assert_eq!(text(&run.step("pytest[api]:coverage")["fix"]), "run `pip install coverage`");
}

#[test]
#[ignore = "needs real tools"]
fn dead_code_and_complexity_warn_but_a_crash_fails() {
    let repo = project(PYTHON).with_node_modules();
    let run = repo.trial("release --only quality").finds(&[
        "low knip[web] web/old.js files",
        "low ruff-complexity[api] api/money.py:4 C901",
        "low vulture[api] api/money.py:4 dead-code",
    ]);
    assert_eq!(run.stage("quality")["status"], "passed");
    let run = repo.write("web/knip.json", "{").write("api/bad.py", "def (\n").trial("release --only quality");
    assert_eq!(["knip[web]", "vulture[api]"].map(|id| run.status(id)), ["failed"; 2]);
}

const GO: &str = r#"
--- go.mod
module example.com/shop
go 1.22
--- money/money.go
package money
func Add(a, b int) int { return a + b }
func Sub(a, b int) int { return a - b }
--- unloaded/one.go
package unloaded
func One() int { return 1 }
--- shop_test.go
package shop
import ("testing"; "example.com/shop/money")
func TestAdds(t *testing.T) { money.Add(1, 2) }
"#;

#[test]
#[ignore = "needs real tools"]
fn go_measures_across_packages() {
    project(GO).trial(MEASURE).covers("go-test", [1, 3]);
}

const RUST: &str = r#"
--- Cargo.toml
[package]
name = "shop"
version = "0.1.0"
edition = "2021"
colour = "red"
--- clippy.toml
cognitive-complexity-threshold = 1
--- src/lib.rs
/// ```
/// shop::one();
/// ```
pub fn one() -> u8 {
    1
}

pub fn pick(first: bool, spare: u8) -> u8 {
    if first { 1 } else { 2 }
}

#[cfg(test)]
mod tests {
    #[test]
    fn is_one() {
        super::one();
    }
}
"#;

#[test]
#[ignore = "needs real tools"]
fn rust_leaves_out_its_inline_tests() {
    let llvm = |name| format!("{}/llvm/bin/llvm-{name}", tools());
    let repo = project(RUST).env("LLVM_COV", llvm("cov")).env("LLVM_PROFDATA", llvm("profdata"));
    let run = repo.trial("release --only tests,coverage,quality,build").covers("cargo-test", [3, 6]);
    run.counts("cargo-test", [2, 0, 0]).finds(&[
        "low clippy-complexity src/lib.rs:8 clippy::cognitive_complexity",
        "low cargo-build src/lib.rs:8 unused_variables",
        "low cargo-build",
    ]);
}

#[test]
#[ignore = "needs real tools"]
fn gradle_counts_what_one_module_tests_in_another() {
    let repo = super::jvm::gradle();
    // Debian has this version alone.
    repo.edit("cart/build.gradle", "id 'java' }", "id 'java'; id 'jacoco' }\njacoco.toolVersion = '0.8.6'");
    repo.write("cart/src/main/java/shop/Cart.java", "package shop;\nclass Cart {}\n");
    repo.edit(super::jvm::MONEY, "a + b", "a + new Integer(b)");
    let run = repo.trial("release --only tests,coverage,build").covers("gradle-test[cart]", [1, 3]);
    run.finds(&[&format!("low gradle-build[money] {}:3 removal", super::jvm::MONEY)]);
}

#[test]
#[ignore = "needs real tools"]
fn maven_shows_the_warnings_of_what_its_tests_compiled() {
    let repo = super::jvm::maven();
    let run = repo.edit(super::jvm::MONEY, "a + b", "a + new Integer(b)").trial("release --only tests,build");
    assert_eq!(run.findings().iter().filter(|it| it.starts_with("low maven-build money/")).count(), 1);
}

const SUITES: &str = r#"
--- package.json
{"workspaces": ["web"], "scripts": {"test": "jest"}}
--- web/package.json
{"scripts": {"test:integration": "node --test checks/db.js"}}
--- web/unit.test.js
test("is run by the root", () => {});
--- web/checks/db.js
require("node:test")("connects", () => {});
--- web/playwright.config.js
module.exports = { testMatch: "*.e2e.js" };
--- web/shop.e2e.js
const { test, expect } = require("@playwright/test");
test("opens", () => {});
test("pays", () => { expect(1).toBe(2); });
"#;

#[test]
#[ignore = "needs real tools"]
fn further_suites_are_steps_of_their_own() {
    let repo = project(SUITES).with_node_modules();
    repo.trial("quick --scope full").ran(&["jest passed"]);
    let run = repo.trial("release --only tests").finds(&["critical playwright[web] web/shop.e2e.js:3"]);
    run.counts("jest", [1, 0, 0])
        .counts("node-integration[web]", [1, 0, 0])
        .counts("playwright[web]", [1, 1, 0]);

    repo.edit(
        "web/package.json",
        r#""test:"#,
        r#""test:e2e": "npm run pw", "pw": "playwright test", "test:"#,
    );
    let run = repo.write(".gitignore", "test-results\n").trial("release --only tests");
    let statuses = run.counts("node-e2e[web]", [1, 1, 0]).statuses();
    assert!(!statuses.iter().any(|step| step.starts_with("playwright")), "{statuses:?}");
}

const BUILD: &str = r#"
--- .gitignore
dist
--- src/index.js
console.log({ a: 1, a: 2 });
console.log({ a: 1, a: 2 });
--- build.sh
esbuild src/index.js --bundle --outdir=dist
webpack
echo 'warning: the logo is large'; echo 'warning: the logo is large'; echo 'WARN no favicon'
echo '0 warnings'; echo 'Warnings: 0'; echo 'warning: 2 warnings emitted'
--- package.json
{"scripts": {"build": "sh build.sh"}}
"#;

#[test]
#[ignore = "needs real tools"]
fn each_warning_of_a_build_counts_once() {
    let repo = project(BUILD).with_node_modules();
    repo.trial("quick --scope full").is("PASS").finds(&[]);
    let unplaced = "low node-build";
    let placed = ["low node-build src/index.js:1", "low node-build src/index.js:2"];
    repo.trial("release --only build").finds(&[placed[0], placed[1], unplaced, unplaced, unplaced]);
}

#[test]
#[ignore = "needs real tools"]
fn unittest_and_django_are_measured() {
    const FILES: &str = "
--- requirements.txt
--- calc.py
def one():
    return 1


def two():
    return 2
--- test_calc.py
import unittest
import calc


class One(unittest.TestCase):
    def test_one(self):
        self.assertEqual(calc.one(), 1)";
    let repo = project(FILES);
    repo.write(".gitlab-ci.yml", "test: { script: python -m unittest discover }").commit();
    repo.trial(MEASURE).covers("unittest", [3, 4]);
    let manage = "import django.conf, django.core.management as m\ndjango.conf.settings.configure()\nm.execute_from_command_line()\n";
    repo.write("manage.py", manage)
        .write(".gitlab-ci.yml", "test: { script: python manage.py test }")
        .commit();
    repo.trial(MEASURE).covers("django", [3, 4]);
}

#[test]
#[ignore = "needs real tools"]
fn an_old_vitest_measures_too() {
    let repo = project(
        r#"
--- .gitignore
node_modules
--- package.json
{"type": "module", "scripts": {"test": "vitest"}}
--- one.js
export const one = () => 1;
--- one.test.js
import { test } from "vitest";
import { one } from "./one.js";
test("one", () => { one(); });"#,
    );
    repo.sh(&format!("cp -a '{}/old-vitest/node_modules' .", tools()));
    repo.trial(MEASURE).covers("vitest", [1, 1]);
}
