//! The scripts of `package.json`.

use super::{with, workflow};
use crate::support::Repo;

fn package(scripts: &str) -> Repo {
    with(&format!("\n--- package.json\n{{ \"scripts\": {{ {scripts} }} }}\n--- src/a.js\n--- a.test.js"))
}

#[test]
fn a_chain_is_read_into_its_tools_and_one_failure_hides_no_other() {
    let repo = package(
        r#""lint": "eslint --fix -f stylish src && cross-env A=1 npm run pretty", "pretty": "npx prettier --write .""#,
    );
    repo.tool("eslint", r#"echo '[{"filePath":"src/a.js","messages":[{"ruleId":"no","severity":2,"message":"m","line":1}]}]'; exit 1"#);
    repo.tool("prettier", r#"[ "$A $1" = "1 --check" ] && echo '[warn] src/a.js'; exit 1"#);
    assert_eq!(
        repo.planned(""),
        [
            "node-lint <- package.json:1: eslint src",
            "node-lint:prettier <- package.json:1: prettier --check ."
        ]
    );
    let found = repo.run("").is("FAIL").findings();
    assert_eq!(found[0], "high node-lint src/a.js:1 no");
    assert!(found.len() == 2 && found[1].starts_with("high node-lint:prettier src/a.js"), "{found:?}");
    assert_eq!(repo.run("quick --only node-lint").findings().len(), 2);
    has!(repo.gate("run").stdout, "--only 'node-lint[.],node-lint:prettier'");
}

#[test]
fn a_script_with_a_word_that_gate_does_not_know_runs_whole() {
    for (script, expected) in [
        ("node t.js", &["node-test: npm run test"][..]),
        ("mkdir -p tmp && node gen.js && vitest run", &["node-test: npm run test"]),
        ("vitest run | grep -v noise", &["node-test: npm run test"]),
        ("vitest run", &["vitest: vitest"]),
        (
            "NODE_ENV=test vitest --watch --coverage.provider v8 unit",
            &["node-test: vitest --coverage.provider v8 unit"],
        ),
    ] {
        let planned = package(&format!(r#""test": "{script}""#)).planned("");
        assert_eq!(
            planned.iter().map(|line| line.replace(" <- package.json:1", "")).collect::<Vec<_>>(),
            expected,
            "{script}"
        );
    }
}

#[test]
fn ci_says_how_a_tool_runs_and_the_script_s_step_still_reaches_it() {
    let repo = package(r#""lint": "eslint .", "lint:strict": "eslint --max-warnings=0 src""#);
    let (path, content) = workflow(&["yarn lint:strict"])
        .trim_start_matches("\n--- ")
        .split_once('\n')
        .map(|(a, b)| (a.to_owned(), b.to_owned()))
        .unwrap();
    assert_eq!(
        repo.write(&path, content).planned(""),
        ["node-lint <- package.json:1: eslint --max-warnings=0 src"]
    );
    repo.write(".gate/stack.toml", "extends = 'gate:stack'\nsteps.node-lint.args = ['--quiet']");
    has!(repo.planned("")[0], "eslint --quiet --max-warnings=0 src");
    repo.write(".gate/stack.toml", "extends = 'gate:stack'\nsteps.node-lint.run = 'mine'");
    assert!(repo.planned("").contains(&"node-lint: mine".to_owned()));
}

#[test]
fn a_root_that_fans_out_leaves_the_checks_to_the_members() {
    for script in ["pnpm -r test", "npm test --workspaces"] {
        let repo = with(&format!(
            r#"
--- package.json
{{ "workspaces": ["a"], "packageManager": "pnpm@10.0.0", "scripts": {{ "test": "{script}" }}, "devDependencies": {{ "vitest": "*" }} }}
--- package-lock.json
--- test/page.test.js
--- a/package.json
{{ "name": "a", "scripts": {{ "test": "node t.js", "test:e2e": "node e.js" }} }}"#
        ));
        assert_eq!(repo.planned(""), ["node-test[a] <- a/package.json:1: pnpm run test"], "{script}");
        assert_eq!(
            repo.left(""),
            ["pnpm run test:e2e <- a/package.json:1: it is an end-to-end suite, which runs in `release`"]
        );
        has!(
            repo.planned("release --only tests").join("\n"),
            "node-e2e[a] <- a/package.json:1: pnpm run test:e2e"
        );
    }
}

#[test]
fn a_lint_script_is_concerned_by_documents() {
    let repo = package(r#""lint": "prettier --check README.md", "test": "vitest""#);
    repo.write("README.md", "").branch().write("README.md", "# A\n");
    assert_eq!(repo.planned("--only lint"), ["node-lint <- package.json:1: prettier --check README.md"]);
}

#[test]
fn a_manifest_that_cannot_be_read_is_unverified_with_its_line() {
    for (file, content) in [
        ("package.json", "{\n\"name\": "),
        ("pyproject.toml", "[project]\nname = "),
        ("Cargo.toml", "\n[package"),
    ] {
        let repo = Repo::new();
        has!(
            repo.write(file, content).run("check").is("BLOCKED").reasons(),
            &format!("cannot read {file}"),
            "line 2"
        );
    }
}

#[test]
fn cargo_fmt_at_the_top_judges_a_member() {
    let files = "
--- Cargo.toml
package.name = 'top'
workspace.members = ['b']
--- src/lib.rs
--- b/Cargo.toml
package.name = 'b'
--- b/src/lib.rs";
    let repo = with(&[files, &super::workflow(&["cargo fmt --check"])].concat());
    let planned = repo.branch().write("b/src/lib.rs", "//\n").planned("").join("\n");
    has!(planned, "cargo-fmt <- ci.yml:6: cargo fmt --check\n");
    assert!(!planned.contains("cargo-fmt[b]"), "{planned}");
}

#[test]
fn a_tool_of_a_plain_script_gets_npm_s_variables() {
    let repo = with(
        "\n--- a.js\n--- package.json\n{ \"name\": \"a\", \"version\": \"1.2.0\", \"scripts\": { \"lint\": \"oxlint\" } }",
    );
    repo.tool(
        "oxlint",
        r#"[ "$npm_package_name $npm_package_version $npm_lifecycle_event" = "a 1.2.0 lint" ]"#,
    );
    assert_eq!(repo.run("").status("node-lint"), "passed");
}

#[test]
fn a_pre_script_that_is_not_plain_makes_the_script_run_whole() {
    let repo = package(r#""pretest": "rm -rf data", "test": "vitest""#);
    assert_eq!(repo.planned(""), ["node-test <- package.json:1: npm run test"]);
}

#[test]
fn usual_targets_run_through_their_own_program_where_there_is_no_ci() {
    let repo = with(
        "\n--- Makefile\nOUT := x\nlint test: a\nlint:\n\trm -rf $(OUT)/*\ndeploy:\n\tship\n--- justfile\ntest:\n  try",
    );
    assert_eq!(
        repo.planned(""),
        ["script:make-lint <- Makefile:3: make lint", "script:just-test <- justfile:1: just test"]
    );
}

#[test]
fn a_root_script_that_starts_turbo_or_nx_runs_whole_and_stands_for_the_members() {
    for script in ["turbo run test", "nx run-many -t test", "yarn workspaces foreach -A run test"] {
        let repo = with(&format!(
            "\n--- package.json\n{{ \"workspaces\": [\"a\"], \"scripts\": {{ \"test\": \"{script}\" }} }}
--- a/package.json\n{{ \"name\": \"a\", \"scripts\": {{ \"test\": \"node t.js\" }} }}"
        ));
        assert_eq!(repo.planned(""), ["node-test <- package.json:1: npm run test"]);
    }
}

#[test]
fn a_tool_of_a_plain_script_gets_yarn_s_variables() {
    let repo = with("\n--- a.js\n--- yarn.lock\n--- package.json\n{ \"scripts\": { \"lint\": \"oxlint\" } }");
    assert_eq!(repo.tool("oxlint", "[ $YARN_WRAP_OUTPUT = false ]").run("").status("node-lint"), "passed");
}

#[test]
fn a_recursive_script_starts_with_the_members_that_others_depend_on() {
    let files = r#"
--- package.json
{ "private": true }
--- pnpm-workspace.yaml
packages: [app, lib]
--- pnpm-lock.yaml
--- app/package.json
{ "name": "app", "scripts": { "build": "tsc" }, "dependencies": { "lib": "workspace:*" } }
--- app/tsconfig.json
{}
--- lib/package.json
{ "name": "lib", "scripts": { "build": "tsc" } }
--- lib/tsconfig.json
{}
--- .github/workflows/release.yml
on: { push: { branches: [main] } }
jobs: { release: { env: { FORCE_COLOR: 1 }, steps: [{ run: pnpm -r build }] } }"#;
    let repo = with(&[files, &workflow(&["pnpm -r build"])].concat());
    repo.tool("tsc", "case $PWD in */lib) sleep 0.2; touch ../../built ;; *) test -e ../../built ;; esac");
    assert_eq!(repo.planned("").iter().filter(|line| line.contains("]:tsc")).count(), 2);
    repo.run("").is("PASS");
}

#[test]
fn each_package_manager_starts_the_members_in_its_own_order() {
    let members = r#"
--- app/package.json
{ "name": "app", "scripts": { "build": "tsc" }, "dependencies": { "lib": "*" } }
--- app/tsconfig.json
{}
--- lib/package.json
{ "name": "lib", "scripts": { "build": "tsc" } }
--- lib/tsconfig.json
{}"#;
    for (command, listed, verdict) in [
        ("npm run build --workspaces", r#"["lib", "app"]"#, "PASS"),
        ("npm run build --workspaces", r#"["./app", "l*"]"#, "FAIL"),
        ("npm run build --workspaces", r#"["lib", "{app,web}"]"#, "PASS"),
        ("pnpm --filter app --filter lib build", r#"["app", "lib"]"#, "PASS"),
    ] {
        let repo = with(&[members, &workflow(&[command])].concat());
        repo.tool(
            "tsc",
            "case $PWD in */lib) sleep 0.2; touch ../../built ;; *) test -e ../../built ;; esac",
        );
        repo.write("package.json", format!(r#"{{ "workspaces": {listed} }}"#)).commit().run("").is(verdict);
    }
}

#[test]
fn a_script_that_a_task_runner_starts_in_every_member_is_not_run_again() {
    let files = r#"
--- package.json
{ "workspaces": ["web"] }
--- web/package.json
{ "name": "web", "scripts": { "lint": "oxlint src" }, "devDependencies": { "oxlint": "*" } }
--- web/src/a.js"#;
    for (command, is_repeated) in [
        ("npx turbo run lint", false),
        ("npx nx run-many --targets=test,lint", false),
        ("npx turbo run lint --filter=api", true),
        ("npx turbo run test", true),
    ] {
        let planned = with(&[files, &workflow(&[command])].concat()).planned("");
        assert_eq!(planned.iter().any(|line| line.contains("oxlint")), is_repeated, "{command}: {planned:?}");
    }
}

#[test]
fn a_script_that_a_script_runner_starts_is_not_run_again() {
    let files = r#"
--- package.json
{ "scripts": { "lint:js": "oxlint src" }, "devDependencies": { "oxlint": "*" } }
--- .oxlintrc.json
{}
--- src/a.js"#;
    for (command, is_repeated) in
        [("npx run-p 'lint:*'", false), ("npx concurrently npm:lint:js", false), ("npx run-s test", true)]
    {
        let planned = with(&[files, &workflow(&[command])].concat()).planned("");
        assert_eq!(planned.iter().any(|line| line.contains("oxlint")), is_repeated, "{command}: {planned:?}");
    }
}
