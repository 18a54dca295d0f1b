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
fn what_gate_does_not_know_runs_in_its_place_in_the_chain_or_whole() {
    for (script, expected) in [
        ("node t.js", &["node-test: npm run test"][..]),
        (
            "mkdir -p tmp && node gen.js && vitest run",
            &["node-test:mkdir: mkdir -p tmp", "node-test:gen.js: node gen.js", "node-test: vitest"],
        ),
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
    for script in [
        "turbo run test",
        "pnpm -r test",
        "npm test --workspaces",
        "nx run-many -t test",
        "yarn workspaces foreach -A run test",
    ] {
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
    assert_eq!(repo.planned(""), ["node-lint <- package.json:1: prettier --check README.md"]);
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
fn cargo_fmt_at_the_top_judges_a_member_and_no_script_fetches_a_toolchain() {
    let files = "
--- Cargo.toml
package.name = 'top'
workspace.members = ['b']
--- src/lib.rs
--- b/Cargo.toml
package.name = 'b'
--- b/src/lib.rs
--- test.sh
cargo +1.60 test";
    let repo = with(&[files, &super::workflow(&["cargo fmt --check", "sh test.sh"])].concat());
    let planned = repo.branch().write("b/src/lib.rs", "//\n").planned("").join("\n");
    has!(planned, "cargo-fmt <- ci.yml:6: cargo fmt --check\n");
    assert!(!planned.contains("cargo-fmt[b]"), "{planned}");
    has!(repo.left("").concat(), "it would download `cargo test`");
}

#[test]
fn a_command_that_is_taken_out_of_a_script_gets_npm_s_variables() {
    let repo = with(
        "\n--- a.js\n--- package.json\n{ \"name\": \"a\", \"version\": \"1.2.0\", \"scripts\": { \"lint\": \"one && two\" } }",
    );
    repo.spies(&["one"]).tool("two", r#"[ "$npm_package_name $npm_package_version $npm_lifecycle_event" = "a 1.2.0 lint" ] && [ -f "$npm_config_local_prefix/a.js" ]"#);
    assert_eq!(repo.run("").status("node-lint"), "passed");
    assert_eq!(repo.trace(), ["one"]);
}
