use super::{Expect, Trial, project};

const MIXED: &str = r#"
--- package.json
{ "private": true, "scripts": { "test": "pnpm -r test" } }
--- pnpm-workspace.yaml
packages: ["packages/*", "apps/*"]
--- eslint.config.mjs
export default [{ rules: { "no-debugger": "error" } }];
--- packages/money/package.json
{ "name": "@shop/money", "type": "module", "main": "index.js", "scripts": { "test": "node --test" } }
--- packages/money/index.js
export const add = (a, b) => a + b;
--- packages/money/index.test.js
import { test } from "node:test";
test("loads", () => import("./index.js"));
--- apps/web/package.json
{ "name": "web", "type": "module", "scripts": { "test": "vitest run" }, "dependencies": { "@shop/money": "workspace:*" } }
--- apps/web/cart.test.js
import { expect, test } from "vitest";
import { add } from "@shop/money";
test("sums", () => expect(add(1, 2)).toBe(3));
--- services/api/pyproject.toml
[tool.ruff]
lint.select = ["F"]
--- services/api/api.py
PORT = 80
--- services/api/test_api.py
import api


def test_port():
    assert api.PORT == 80
--- tools/cli/go.mod
module example.com/cli
--- tools/cli/main.go
package main

const port = 80

func main() {}
--- tools/cli/main_test.go
package main

import "testing"

func TestPort(t *testing.T) {
	if port != 80 {
		t.Error("another port")
	}
}
"#;

#[test]
#[ignore = "needs real tools"]
fn each_stack_is_checked_in_its_own_folder_and_only_when_touched() {
    let repo = project(MIXED);
    repo.sh("pnpm install --offline --silent --no-lockfile");
    let repo = repo.with_node_modules();
    let node = ["eslint passed", "node-runner[packages/money] passed", "vitest[apps/web] passed"];
    let python = ["ruff[services/api] passed", "pytest[services/api] passed"];
    let go = ["gofmt[tools/cli] passed", "go-vet[tools/cli] passed", "go-test[tools/cli] passed"];
    repo.trial("check").is("PASS").ran(&[&node[..], &python, &go].concat());

    repo.edit("services/api/api.py", "80", "80  # HTTP").trial("check").ran(&python);
    repo.undo().edit("tools/cli/main.go", "80", "80 // HTTP").trial("check").ran(&go);
    repo.undo().edit("apps/web/cart.test.js", "sums", "adds").trial("check").ran(&[node[0], node[2]]);
    repo.undo().edit("packages/money/index.js", "a + b", "b + a").trial("check").ran(&node);

    repo.write("packages/money/index.js", "export const add = (a, b) => a - b;\ndebugger;\n");
    repo.write("services/api/api.py", "import os\nPORT = 81\n").edit("tools/cli/main.go", "80", " 81");
    repo.trial("check").finds(&[
        "high eslint packages/money/index.js:2 no-debugger",
        "critical vitest[apps/web] apps/web/cart.test.js:3",
        "high ruff[services/api] services/api/api.py:1 F401",
        "critical pytest[services/api] services/api/test_api.py:5",
        "high gofmt[tools/cli] tools/cli/main.go:3 format",
        "critical go-test[tools/cli] tools/cli/main_test.go:7",
    ]);
}

#[test]
#[ignore = "needs real tools"]
fn each_member_of_an_npm_workspace_is_tested_once() {
    for (runner, step, head) in [
        ("jest", "jest", ""),
        ("vitest", "vitest", "import { test } from 'vitest';"),
        ("node --test", "node-runner", "const { test } = require('node:test');"),
    ] {
        let repo = project(&format!(
            r#"
--- package.json
{{ "workspaces": ["packages/*"], "scripts": {{ "test": "{runner}" }} }}
--- root.test.js
{head} test("root", () => {{}});
--- packages/a/package.json
{{ "name": "a", "scripts": {{ "test": "{runner}" }} }}
--- packages/a/a.test.js
{head} test("a", () => {{ throw new Error("no"); }});
--- packages/b/package.json
{{ "name": "b" }}
--- packages/b/b.test.js
{head} test("b", () => {{ throw new Error("no"); }});
"#
        ));
        let run = repo.with_node_modules().trial("check");
        let found = run.findings();
        let places: Vec<_> = found.iter().map(|finding| finding.rsplit(' ').next().unwrap()).collect();
        assert_eq!(places.len(), 2, "{found:#?}");
        has!(places.join(" "), "packages/a/a.test.js:1", "packages/b/b.test.js:1");
        run.counts(&format!("{step}[packages/a]"), [0, 1, 0]);
    }
}

#[test]
#[ignore = "needs real tools"]
fn a_member_is_built_after_those_that_it_depends_on() {
    let repo = project(
        r#"
--- .gitignore
dist
--- package.json
{ "workspaces": ["apps/*", "packages/*"], "scripts": { "build": "npm run build --workspaces" } }
--- apps/web/package.json
{ "name": "web", "dependencies": { "money": "*" }, "scripts": { "build": "cp -R ../../packages/money/dist ." } }
--- packages/money/package.json
{ "name": "money", "scripts": { "build": "mkdir -p dist" } }
"#,
    );
    repo.trial("quick").is("PASS").ran(&["node-build[apps/web] passed", "node-build[packages/money] passed"]);
}

#[test]
#[ignore = "needs real tools"]
fn a_change_in_a_cargo_workspace_checks_the_dependents() {
    let repo = project(
        r#"
--- .gitignore
/target
--- Cargo.toml
[workspace]
members = ["crates/*"]
resolver = "2"
dependencies.money = { path = "crates/money" }
--- crates/money/Cargo.toml
package = { name = "money", edition = "2021" }
--- crates/money/src/lib.rs
pub const RATE: u8 = 1;
--- crates/cart/Cargo.toml
package = { name = "cart", edition = "2021" }
dependencies.money.workspace = true
--- crates/cart/src/lib.rs
#[test]
fn rate() {
    assert_eq!(money::RATE, 1);
}
--- crates/lone/Cargo.toml
package = { name = "lone", edition = "2021" }
--- crates/lone/src/lib.rs
pub const LONE: u8 = 1;
"#,
    );
    let run = repo.write("crates/money/src/lib.rs", "pub const RATE: u8 = 2;\nfn idle() {}\n").trial("check");
    assert_eq!(run.status("clippy[crates/lone]"), "out_of_scope");
    // Nothing has shown yet what its tests read.
    assert_eq!(run.status("cargo-test[crates/lone]"), "passed");
    run.finds(&[
        "low clippy[crates/money] crates/money/src/lib.rs:2 dead_code",
        "critical cargo-test[crates/cart] crates/cart/src/lib.rs:3",
    ]);
}

#[test]
#[ignore = "needs real tools"]
fn a_change_in_a_go_workspace_checks_the_dependents() {
    let repo = project(
        r#"
--- go.work
go 1.22

use (
	./cart
	./lone
	./money
)
--- money/go.mod
module example.com/money
--- money/rate/rate.go
package rate

const Rate = 1
--- cart/go.mod
module example.com/cart
--- cart/cart_test.go
package cart

import (
	"example.com/money/rate"
	"testing"
)

func TestRate(t *testing.T) {
	if rate.Rate != 1 {
		t.Error("another rate")
	}
}
--- lone/go.mod
module example.com/lone
--- lone/lone.go
package lone
"#,
    );
    repo.trial("quick").is("PASS");
    let run = repo.edit("money/rate/rate.go", "1", "2").trial("check");
    assert_eq!(run.status("go-vet[lone]"), "out_of_scope");
    run.finds(&["critical go-test[cart] cart/cart_test.go:10"]);
}
