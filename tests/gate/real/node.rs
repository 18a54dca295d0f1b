use super::{Expect, Trial, project};
use crate::support::Repo;

const ESLINT: &str = r#"
--- eslint.config.mjs
export default [{ ignores: ["generated/**"] }, { rules: { "no-debugger": "error", "no-console": "warn" } }];
"#;

const TYPESCRIPT: &str = r#"
--- package.json
{ "name": "sample", "type": "module", "devDependencies": { "vitest": "*", "madge": "*" } }
--- tsconfig.json
{ "compilerOptions": { "strict": true, "module": "preserve", "types": [], "lib": ["es5"], "composite": true }, "include": ["src"] }
--- src/add.ts
export function add(a: number, b: number): number {
  return a + b;
}
--- src/twice.ts
import { add } from "./add";
export const twice = (a: number) => add(a, a);
--- src/lone.ts
export const lone = 1;
--- test/add.test.ts
import { describe, expect, test } from "vitest";
import { add } from "../src/add";
describe("add", () => {
  test("sums", () => {
    expect(add(1, 2)).toBe(3);
  });
});
--- test/other.test.ts
import { test } from "vitest";
test("other", () => {});
"#;

const JEST: &str = r#"
--- package.json
{ "scripts": { "test": "jest" } }
--- add.js
exports.add = (a, b) => a + b;
--- add.test.js
const { add } = require("./add");
test("sums", () => {
  expect(add(1, 2)).toBe(3);
});
--- other.test.js
test("other", () => {});
"#;

fn node(files: &str) -> Repo {
    project(files).with_node_modules()
}

/// A flaky test and its neighbour, after a line that brings in `describe`, `test` and `fs`.
fn flaky(head: &str) -> String {
    format!(
        r#"{head}
describe("a group", () => {{
  test("wobbles (a+b) [x]", () => {{
    if (fs.existsSync(process.env.FLAKE)) {{
      fs.rmSync(process.env.FLAKE);
      throw new Error("bad luck");
    }}
  }});
  test("wobbles not", () => fs.appendFileSync(process.env.FLAKE + ".other", "x"));
}});
"#
    )
}

#[test]
#[ignore = "needs real tools"]
fn typescript_faults_are_found_where_they_are() {
    let repo = node(&[TYPESCRIPT, ESLINT].concat());
    let all = ["eslint passed", "tsc passed", "vitest passed", "madge passed"];
    repo.trial("check").is("PASS").ran(&all).counts("vitest", [2, 0, 0]);

    repo.edit("src/add.ts", "a + b", "a - b").add(
        r#"
--- src/lone.ts
import "./loop";
export const lone: string = 1;
--- src/loop.ts
import "./lone";
--- tool.js
console.log(1);
debugger;
--- test/broken.test.ts
import "./absent";
--- test/later.test.ts
import { test } from "vitest";
test.skip("later", () => {});
test("leaks", () => {
  Promise.reject(new Error("nobody waits"));
});
"#,
    );
    let run = repo.trial("check").is("FAIL").finds(&[
        "low eslint tool.js:1 no-console",
        "high eslint tool.js:2 no-debugger",
        "critical tsc src/lone.ts:2 TS2322",
        "critical vitest test/add.test.ts:5",
        "critical vitest test/broken.test.ts suite-error",
        "critical vitest test/later.test.ts:4 suite-error",
        "info vitest test/later.test.ts skipped-test",
        "high madge src/lone.ts:1 circular-import",
    ]);
    let failure = run.list("findings").iter().find(|it| it["test"]["name"] == "add > sums").unwrap();
    assert_eq!([&failure["test"]["expected"], &failure["test"]["actual"]], ["3", "-1"]);
}

#[test]
#[ignore = "needs real tools"]
fn vitest_runs_all_tests_and_then_those_that_an_edit_concerns() {
    let repo = node(TYPESCRIPT);
    repo.edit("src/lone.ts", "1", "2").trial("quick --only vitest").is("PASS").counts("vitest", [2, 0, 0]);
    repo.edit("src/add.ts", "a + b", "b + a")
        .trial("quick --only vitest")
        .is("PASS")
        .counts("vitest", [1, 0, 0]);
}

#[test]
#[ignore = "needs real tools"]
fn eslint_gets_the_changed_files_less_those_that_it_ignores() {
    let repo = node(&[ESLINT, "--- package.json\n{}\n--- old.js\ndebugger;"].concat());
    repo.tool("eslint", "echo 'not the one that the project installed'; exit 2");
    repo.write("generated/a.js", "debugger;\n").write("unconfigured.ts", "let a: number;\n");
    repo.trial("quick").is("PASS").finds(&[]);

    let odd = ["a b.js", "-dash.js", "pages/[id].js", "it's $HOME.js", "naïve.js", "(group)/{a,b}.js"];
    odd.iter().for_each(|name| _ = repo.write(name, "debugger;\n"));
    let expected = odd.map(|name| format!("high eslint {name}:1 no-debugger"));
    repo.trial("quick").finds(&expected.each_ref().map(String::as_str));

    repo.undo().edit("eslint.config.mjs", "\"warn\"", "\"off\"");
    repo.trial("quick").finds(&["high eslint old.js:1 no-debugger"]);
    repo.write("eslint.config.mjs", "throw new Error('broken');\n");
    repo.trial("quick").is("FAIL").finds(&["critical eslint exit-code"]);
}

#[test]
#[ignore = "needs real tools"]
fn eslint_reads_an_eslintrc() {
    let repo = node("\n--- package.json\n{}\n--- .eslintrc.json\n{ \"rules\": { \"no-debugger\": 2 } }");
    repo.write("a.js", "\ndebugger;\n").trial("quick").finds(&["high eslint a.js:2 no-debugger"]);
}

#[test]
#[ignore = "needs real tools"]
fn old_eslint_findings_stay_old_when_their_lines_move() {
    let repo = node(&[ESLINT, "--- package.json\n{}\n--- a.js\nlet a;\ndebugger;"].concat());
    repo.write("a.js", "let b;\nlet c;\nlet a;\ndebugger;\n");
    repo.trial("quick --new-only").is("PASS").finds(&["info eslint a.js:4 no-debugger"]);
    repo.write("a.js", "debugger;\nlet b;\nlet a;\ndebugger;\n");
    repo.trial("quick --new-only")
        .finds(&["high eslint a.js:1 no-debugger", "info eslint a.js:4 no-debugger"]);
}

#[test]
#[ignore = "needs real tools"]
fn biome_lints_with_its_own_excludes() {
    let repo = node(
        r#"
--- package.json
{}
--- biome.json
{ "files": { "includes": ["**", "!generated"] } }
--- a.js
export const a = 1;
"#,
    );
    repo.trial("quick").is("PASS").ran(&["biome passed"]);
    repo.write("generated/a.js", "debugger;\n").trial("quick").is("PASS");
    repo.write("pages/[a b].js", "const unused = 1;\ndebugger;\n").write("b.js", "\nlet = = 1;\n");
    let found = repo.trial("quick").is("FAIL").findings().join("\n");
    has!(
        found,
        "low biome pages/[a b].js:1 lint/correctness/noUnusedVariables",
        "high biome pages/[a b].js:2 lint/suspicious/noDebugger",
        "high biome b.js:2 parse",
    );

    repo.undo().write("package.json", "{ \"scripts\": { \"lint\": \"biome check a.js\" } }\n");
    repo.write("a.js", "export const a   = 1;\ndebugger;\n");
    repo.trial("quick")
        .finds(&["high node-lint a.js:2 lint/suspicious/noDebugger", "high node-lint a.js format"]);
}

#[test]
#[ignore = "needs real tools"]
fn a_second_run_is_not_failed_by_the_records_of_the_first() {
    for (script, rule) in [("prettier --check .", "prettier"), ("biome check .", "format")] {
        let repo = node("\n--- biome.json\n{}\n--- a.js\nexport const a = 1;");
        repo.write("package.json", format!("{{ \"scripts\": {{ \"lint\": \"{script}\" }} }}\n"));
        repo.sh(&script.replace("--check", "--write").replace("check", "format --write"));
        repo.trial("quick").is("PASS");
        repo.trial("quick").is("PASS");
        repo.edit("a.js", "= 1", "=   1").trial("quick").finds(&[&format!("high node-lint a.js {rule}")]);
    }
}

#[test]
#[ignore = "needs real tools"]
fn an_error_from_within_the_runner_is_given_no_place() {
    let repo = node(
        r#"
--- package.json
{ "scripts": { "test": "vitest run --environment ./absent.js" } }
--- a.test.js
"#,
    );
    let run = repo.trial("quick").is("FAIL");
    assert!(run.list("findings").iter().all(|it| it["file"].is_null()), "{:?}", run.findings());
}

#[test]
#[ignore = "needs real tools"]
fn tsc_follows_a_configuration_that_only_refers_to_others() {
    let repo = node(
        r#"
--- package.json
{}
--- tsconfig.json
{ "files": [], "references": [{ "path": "./tsconfig.app.json" }, { "path": "./tsconfig.node.json" }] }
--- tsconfig.app.json
{ "compilerOptions": { "types": [], "lib": ["es5"] }, "include": ["app.ts"] }
--- tsconfig.node.json
{ "compilerOptions": { "types": [], "lib": ["es5"] }, "include": ["tool.ts"] }
--- app.ts
export const app: string = 1;
--- tool.ts
export const tool: string = 1;
"#,
    );
    repo.trial("quick").finds(&["critical tsc app.ts:1 TS2322", "critical tsc tool.ts:1 TS2322"]);
}

#[test]
#[ignore = "needs real tools"]
fn jest_runs_related_tests_and_names_failures() {
    let repo = node(JEST);
    repo.trial("quick").is("PASS").counts("jest", [2, 0, 0]);
    repo.edit("add.js", "a + b", "a - b");
    repo.trial("quick").finds(&["critical jest add.test.js:3"]).counts("jest", [0, 1, 0]);
    repo.write("broken.test.js", "\nrequire('./absent');\n");
    repo.edit("package.json", "\"jest\"", "\"jest --watchAll\"");
    repo.trial("quick")
        .finds(&["critical node-test add.test.js:3", "critical node-test broken.test.js:2 suite-error"]);
}

#[test]
#[ignore = "needs real tools"]
fn the_runner_of_node_itself_is_read() {
    let repo = project(
        r#"
--- package.json
{ "scripts": { "test": "echo \"Error: no test specified\" && exit 1" } }
--- a.test.js
const { test } = require("node:test");
test("sums", () => {
  require("node:assert").strictEqual(1 + 2, 3);
});
"#,
    );
    repo.trial("quick").is("PASS").counts("node-runner", [1, 0, 0]);
    repo.edit("a.test.js", "1 + 2", "1 - 2").trial("quick").finds(&["critical node-runner a.test.js:3"]);
    for reporter in ["tap", "spec"] {
        repo.write(
            "package.json",
            format!(r#"{{"scripts": {{"test": "node --test --test-reporter={reporter}"}}}}"#),
        );
        repo.trial("quick").finds(&["critical node-test a.test.js:3"]).counts("node-test", [0, 1, 0]);
    }
}

#[test]
#[ignore = "needs real tools"]
fn own_scripts_win_and_are_read_under_each_package_manager() {
    for (manager, lock) in
        [("npm", "package-lock.json"), ("pnpm", "pnpm-lock.yaml"), ("yarn", "yarn.lock"), ("bun", "bun.lock")]
    {
        let repo = node(&[TYPESCRIPT, ESLINT].concat());
        let scripts = r#""lint": "eslint .", "typecheck": "tsc --composite false --noEmit", "test": "vitest --watch add""#;
        repo.write(lock, "").write("package.json", format!(r#"{{ "scripts": {{ {scripts} }} }}"#));
        repo.write("tool.js", "\ndebugger;\n").write("src/lone.ts", "export const lone: string = 1;\n");
        let run = repo.edit("src/add.ts", "a + b", "a - b").trial("check").finds(&[
            "high node-lint tool.js:2 no-debugger",
            "critical node-types src/lone.ts:1 TS2322",
            "critical node-test test/add.test.ts:5",
        ]);
        assert!(run.command("node-lint").starts_with("eslint "), "{manager}");
    }
}

#[test]
#[ignore = "needs real tools"]
fn scripts_that_pnpm_runs_side_by_side_are_read_and_nothing_is_downloaded() {
    let repo = node(TYPESCRIPT).env("npm_config_offline", "true");
    let scripts = r#""test": "pnpm run '/^test:/'", "test:unit": "vitest run", "test:more": "echo fine""#;
    repo.write(
        "package.json",
        format!(r#"{{ "packageManager": "pnpm@10.0.0", "scripts": {{ {scripts} }} }}"#),
    );
    repo.trial("quick --only tests").is("PASS").counts("node-test", [2, 0, 0]);
    repo.edit("src/add.ts", "a + b", "a - b");
    repo.trial("quick --only tests").finds(&["critical node-test test/add.test.ts:5"]);
}

#[test]
#[ignore = "needs real tools"]
fn a_stack_file_changes_a_step_for_every_pipeline() {
    let repo = node(&[TYPESCRIPT, ESLINT].concat());
    repo.add(
        r#"
--- .gate/stack.toml
extends = ["gate:stack"]

[steps.eslint]
run = "eslint --format json --max-warnings 0 {{ '.' if whole else files }}"

[steps.madge]
when = false
"#,
    );
    repo.commit().sh("git branch -f main");
    repo.write("tool.js", "console.log(1);\n");
    assert_eq!(repo.trial("check").is("FAIL").status("madge"), "disabled");
    has!(repo.trial("quick").is("FAIL").command("eslint"), "--max-warnings 0 tool.js");
}

#[test]
#[ignore = "needs real tools"]
fn a_script_that_nothing_recognises_is_judged_by_its_exit_code() {
    let repo = project("\n--- package.json\n{ \"scripts\": { \"build\": \"node a.js\" } }\n--- a.js");
    repo.resave("package.json").trial("quick").is("PASS").ran(&["node-build passed"]);
    repo.write("a.js", "process.exit(4);\n").trial("quick").finds(&["critical node-build exit-code"]);
}

#[test]
#[ignore = "needs real tools"]
fn bun_runs_its_own_tests() {
    let repo = project("\n--- bun.lock\n--- package.json\n{ \"scripts\": { \"test\": \"bun test\" } }");
    let head = "import { describe, test } from 'bun:test'; import fs from 'node:fs';";
    repo.write("a.test.ts", flaky(head)).commit().sh("git branch -f main");
    repo.trip().trial("quick").finds(&["critical node-test a.test.ts:6"]).counts("node-test", [1, 1, 0]);
    repo.quarantines("node-test", "a.test.ts::a group > wobbles (a+b) [x]");
}

#[test]
#[ignore = "needs real tools"]
fn a_flaky_vitest_test_is_quarantined_and_guards_its_modules() {
    let head = "import { describe, test } from 'vitest'; import fs from 'node:fs'; import './dice.js';";
    let repo = node(&format!(
        "\n--- package.json\n{{ \"scripts\": {{ \"test\": \"vitest\" }} }}\n--- dice.js\nexport {{}};\n--- a.test.js\n{}",
        flaky(head)
    ));
    let test = "a.test.js::a group > wobbles (a+b) [x]";
    assert_eq!(repo.quarantines("vitest", test)["modules"], serde_json::json!(["a.test.js", "dice.js"]));
    repo.guards_until_cleared(test, "dice.js");
}

#[test]
#[ignore = "needs real tools"]
fn each_runner_reruns_one_test_by_name() {
    let jest = "const fs = require('fs');";
    let own = "const fs = require('fs'); const { describe, test } = require('node:test');";
    let vitest = "import { describe, test } from 'vitest'; import fs from 'node:fs';";
    let full = "a.test.js::a group > wobbles (a+b) [x]";
    for (script, head, step, test) in [
        ("jest", jest, "jest", full),
        ("jest --verbose", jest, "node-test", full),
        ("vitest run --silent", vitest, "node-test", full),
        ("node --test", own, "node-runner", "wobbles (a+b) [x]"),
    ] {
        let manifest = format!(r#"{{ "scripts": {{ "test": "{script}" }} }}"#);
        node(&format!("\n--- package.json\n{manifest}\n--- a.test.js\n{}", flaky(head)))
            .quarantines(step, test);
    }
}

#[test]
#[ignore = "needs real tools"]
fn a_jest_test_that_parses_the_command_line_does_not_see_gate_s_flags() {
    let repo = node(JEST);
    repo.edit("package.json", "\"jest\"", "\"jest --runInBand\"");
    repo.write(
        "cli.test.js",
        "test('argv', () => expect(process.argv.slice(2)).toEqual(['--runInBand']));\n",
    );
    repo.run("quick").is("PASS");
}

#[test]
#[ignore = "needs real tools"]
fn a_jest_test_may_mock_the_file_system() {
    let test = "test('mocks', () => {
  const binding = process.binding('fs'), usual = { ...binding };
  binding.writeString = binding.writeBuffer = () => { throw new Error('EBADF'); };
  try { require('fs').readFileSync('add.js'); } finally { binding.writeString = usual.writeString; binding.writeBuffer = usual.writeBuffer; }
});";
    let run = node(JEST).write("mock.test.js", test).run("quick").is("PASS");
    assert!(!run.record["notes"].to_string().contains("without gate's recorder"));
}

#[test]
#[ignore = "needs real tools"]
fn tests_that_fail_only_with_the_recorder_pass_and_a_real_failure_runs_once() {
    let repo = node(JEST);
    let test = "test('alone', () => expect(process.env.NODE_OPTIONS).toBeUndefined());";
    has!(
        repo.write("plain.test.js", test).run("quick").is("PASS").record["notes"],
        "without gate's recorder"
    );
    let test =
        "test('wrong', () => { require('fs').appendFileSync(process.env.FLAKE, 'x'); expect(1).toBe(2); });";
    repo.write("plain.test.js", test).run("quick --rerun_count=0").is("FAIL");
    assert_eq!(repo.read("../flake"), "x");
    let once = "test('once', () => { require('fs').unlinkSync(process.env.FLAKE); throw new Error('/gate-tests.cjs'); });";
    let test = format!("test('other', () => {{}});\nif (require('fs').existsSync(process.env.FLAKE)) {once}");
    repo.write("plain.test.js", test).run("quick --rerun_count=0").is("FAIL");
}
