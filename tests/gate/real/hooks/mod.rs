//! The daily loop with real hook managers, tools, installers and the official MCP client.

mod managers;
mod packages;

use serde_json::Value;

use super::{Trial, project, tools};
use crate::support::Repo;

/// With gate, the hook managers and a new Node on PATH.
fn equipped(repo: Repo) -> Repo {
    let (tools, own) = (tools(), repo.outside("bin").display().to_string());
    repo.sh("mkdir -p ../bin; ln -s \"$GATE\" ../bin/gate");
    for program in [
        "python/bin/pre-commit",
        "python/bin/lefthook",
        "python/bin/prek",
        "node/node_modules/.bin/husky",
        "node/node_modules/.bin/commitlint",
    ] {
        repo.sh(&format!("ln -s '{tools}/daily/{program}' ../bin"));
    }
    let home = repo.outside("home").display().to_string();
    let path = format!("{own}:{tools}/node24/bin:{}", std::env::var("PATH").unwrap());
    repo.env("PATH", path).env("GATE_TOOLS", tools).env("PRE_COMMIT_HOME", &home).env("PREK_HOME", home)
}

const PYTHON: &str = "
--- pyproject.toml
[project]
name = 'shop'
version = '1'
[tool.ruff.lint]
select = ['F']
[tool.ruff.format]
";

#[test]
#[ignore = "needs the MCP client and Ruff"]
fn the_official_client_drives_a_failing_run_a_fix_and_a_passing_run() {
    let repo = equipped(project(PYTHON));
    repo.write("a.py", "import os\nA   = 1\n").write("../client.mjs", include_str!("client.mjs"));
    let answers: Value = serde_json::from_str(&repo.sh("node ../client.mjs")).unwrap();
    has!(answers["tools"], "run", "fix", "plan", "findings", "log");
    has!(answers["texts"][0], "says FAIL", "a.py:1", "F401", "[ruff-format, format]", "would fix 2 findings");
    has!(answers["texts"][1], "says PASS", "ruff, ruff-format fixed 1 file");
    has!(answers["texts"][2], "says PASS");
    has!(answers["progress"], "[ruff] failed", "[ruff] passed");
    assert_eq!(repo.read("a.py"), "A = 1\n");
}

#[test]
#[ignore = "needs ESLint and Prettier"]
fn eslint_fixes_before_prettier_and_within_the_scripts_folder() {
    let files = r#"
--- package.json
{ "scripts": { "lint": "eslint src && prettier --check src" } }
--- eslint.config.mjs
export default [{ rules: { "prefer-const": "error", curly: "error" } }];
"#;
    let repo = project(files).with_node_modules();
    let source = "let a = 1;\nif (a) console.log(a);\n";
    repo.write("src/a.js", source).write("other/b.js", source);
    has!(repo.run("").is("FAIL").record["notes"], "would fix 2 findings");
    repo.sh("$GATE fix");
    assert_eq!(repo.read("src/a.js"), "const a = 1;\nif (a) {\n  console.log(a);\n}\n");
    assert_eq!(repo.read("other/b.js"), source);
}

#[test]
#[ignore = "needs Clippy and rustfmt"]
fn cargo_fixes_only_the_changed_files() {
    let files = "
--- Cargo.toml
[package]
name = 'shop'
edition = '2024'
--- .gitignore
target
Cargo.lock
--- src/lib.rs
pub   mod new;
--- src/new.rs
";
    let repo = project(files);
    repo.write("src/new.rs", "pub fn one()->u8 {\n    return 1;\n}\n").gate("fix --only lint");
    assert_eq!(repo.read("src/new.rs"), "pub fn one() -> u8 {\n    1\n}\n");
    assert_eq!(repo.status(), " M src/new.rs\n");
}

#[test]
#[ignore = "needs Python and pytest"]
fn an_editable_install_leads_into_the_checkout() {
    let files = "
--- pyproject.toml
[project]
name = 'shop'
version = '1'
--- .gitignore
.venv/
--- src/shop.py
--- tests/test_shop.py
import shop
def test_it(): pass
";
    let repo = project(files);
    repo.sh(&format!(
        r#"python3 -m venv --without-pip .venv; packages=$(echo .venv/lib/*/site-packages)
           (echo "$PWD/src"; echo '{}'/python/lib/*/site-packages) >"$packages/shop.pth"
           printf '#!%s\nimport pytest\nraise SystemExit(pytest.console_main())\n' "$PWD/.venv/bin/python" >.venv/bin/pytest
           chmod +x .venv/bin/pytest"#,
        tools()
    ));
    repo.write("src/shop.py", "import forgotten\n").write("src/forgotten.py", "").sh("git add src/shop.py");
    repo.trial("").is("PASS");
    has!(repo.trial("--scope staged").is("FAIL").record["findings"], "forgotten");
    repo.sh("git add src; echo 'raise SystemExit' >src/forgotten.py");
    repo.trial("--scope staged").is("PASS");
}

#[test]
#[ignore = "needs commitlint"]
fn commitlint_judges_the_message() {
    let repo =
        equipped(project("\n--- .commitlintrc.json\n{ \"rules\": { \"type-empty\": [2, \"never\"] } }"));
    repo.sh("gate hook install commit-msg; git commit -q --allow-empty -m 'fix: it'");
    has!(repo.sh("! git commit -q --allow-empty -m wip 2>&1"), "type-empty");
}
