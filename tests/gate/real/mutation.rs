//! `verify --review=false` with real test runners: a weak test is found out, and a thorough one passes.

use super::{Trial, project, tools};
use crate::support::{Repo, text};

/// Adds the test, whose `weak` assertion must leave survivors in `file` and whose `thorough` one must leave none.
#[track_caller]
fn tells_apart(repo: &Repo, file: &str, (test, code): (&str, &str), weak: &str, thorough: &str) {
    let verify = |assertion: &str| {
        repo.write(test, code.replace("ASSERT", assertion)).trial("verify --review=false --parallelism=1")
    };
    let run = verify(weak).is("WEAK_TESTS");
    assert!(
        run.list("findings")
            .iter()
            .all(|finding| text(&finding["file"]) == file && finding["rule"] == "survived-mutation"),
        "{:?}",
        run.findings()
    );
    let run = verify(thorough).is("PASS");
    assert_eq!(run.record["metrics"]["mutation_score"], 100);
    let mutants = run.list("steps").iter().filter_map(|step| step["output"]["mutants"].as_array()).flatten();
    for mutant in mutants.filter(|mutant| mutant["fate"] == "killed") {
        let killer = text(&mutant["killed_by"]).to_lowercase();
        assert!(killer.contains("adult") || killer.contains("sums"), "{mutant}");
    }
    assert_eq!(repo.sh("git worktree list").lines().count(), 1);
}

const PYTHON: &str = "def is_adult(age):\n    return age >= 18";

fn with_pytest(repo: &Repo, file: &str) {
    let test =
        ("tests/test_age.py", "from shop.age import is_adult\n\ndef test_adult():\n    assert ASSERT\n");
    tells_apart(repo, file, test, "is_adult(40)", "is_adult(18) and not is_adult(17)");
}

#[test]
#[ignore = "needs real tools"]
fn pytest() {
    let files = format!(
        "\n--- .gitignore\n.pytest_cache\n--- pyproject.toml\n[tool.pytest.ini_options]\npythonpath = ['.']\n--- shop/__init__.py\n--- shop/age.py\n{PYTHON}"
    );
    with_pytest(&project(&files), "shop/age.py");
}

#[test]
#[ignore = "needs real tools"]
fn pytest_in_a_src_layout_installed_as_editable() {
    let manifest = "[project]\nname = 'shop'\nversion = '1'\n[build-system]\nrequires = ['uv_build']\nbuild-backend = 'uv_build'";
    let repo = project(&format!(
        "\n--- .gitignore\n.venv\n--- pyproject.toml\n{manifest}\n--- src/shop/__init__.py\n--- src/shop/age.py\n{PYTHON}"
    ));
    // The environment borrows pytest from the installed tools.
    repo.sh(&format!(
        "uv venv -q --python '{0}/python/bin/python' .venv; uv pip install -q --python .venv --editable .
         echo '{0}'/python/lib/*/site-packages >\"$(echo .venv/lib/*/site-packages)/tools.pth\"",
        tools()
    ));
    repo.script(".venv/bin/pytest", r#"exec "$(dirname "$0")/python" -P -m pytest "$@""#);
    has!(repo.sh(".venv/bin/python -B -c 'import shop; print(shop.__file__)'"), "repo/src/shop");
    with_pytest(&repo, "src/shop/age.py");
}

const SCRIPT: &str = "export const isAdult = (age: number): boolean => age >= 18;";
const VITEST: &str = r#"{"name": "app", "type": "module", "scripts": {"test": "vitest run"}, "dependencies": {"@shop/ages": "*"}}"#;

fn with_vitest(repo: &Repo, file: &str, test: &str, import: &str) {
    let code = format!(
        "import {{ expect, test }} from 'vitest';\nimport {{ isAdult }} from '{import}';\ntest('adult', () => expect(ASSERT).toBe(true));\n"
    );
    tells_apart(repo, file, (test, &code), "isAdult(40)", "isAdult(18) && !isAdult(17)");
}

#[test]
#[ignore = "needs real tools"]
fn vitest() {
    let repo =
        project(&format!("\n--- package.json\n{VITEST}\n--- src/age.ts\n{SCRIPT}")).with_node_modules();
    with_vitest(&repo, "src/age.ts", "src/age.test.ts", "./age.js");
}

#[test]
#[ignore = "needs real tools"]
fn vitest_through_a_workspace_link() {
    let repo = project(&format!(
        r#"
--- package.json
{{"workspaces": ["packages/*"]}}
--- packages/app/package.json
{VITEST}
--- packages/ages/package.json
{{"name": "@shop/ages", "type": "module", "main": "src/index.ts"}}
--- packages/ages/src/index.ts
export * from './adult';
--- packages/ages/src/adult.ts
{SCRIPT}"#
    ));
    let repo = repo.with_node_modules();
    repo.sh("mkdir node_modules/@shop; ln -s ../../packages/ages node_modules/@shop/ages");
    with_vitest(&repo, "packages/ages/src/adult.ts", "packages/app/age.test.ts", "@shop/ages");
}

#[test]
#[ignore = "needs real tools"]
fn jest() {
    let files = "\n--- package.json\n{\"scripts\": {\"test\": \"jest\"}}\n--- age.js\nexports.isAdult = (age) => age >= 18;";
    let test = "const { isAdult } = require('./age');\ntest('adult', () => expect(ASSERT).toBe(true));\n";
    tells_apart(
        &project(files).with_node_modules(),
        "age.js",
        ("age.test.js", test),
        "isAdult(40)",
        "isAdult(18) && !isAdult(17)",
    );
}

#[test]
#[ignore = "needs real tools"]
fn go() {
    let repo = project(
        "\n--- go.mod\nmodule shop\n\ngo 1.21\n--- age/age.go\npackage age\n\nfunc IsAdult(age int) bool { return age >= 18 }",
    );
    let test = "package age\n\nimport \"testing\"\n\nfunc TestAdult(t *testing.T) {\n\tif !(ASSERT) {\n\t\tt.Fail()\n\t}\n}\n";
    tells_apart(&repo, "age/age.go", ("age/age_test.go", test), "IsAdult(40)", "IsAdult(18) && !IsAdult(17)");
}

#[test]
#[ignore = "needs real tools"]
fn cargo() {
    let code = "pub fn is_adult(age: u32) -> bool {\n    age >= 18\n}\n";
    let repo = project(&format!(
        "\n--- .gitignore\ntarget\n--- Cargo.toml\n[package]\nname = 'shop'\nedition = '2021'\n--- src/lib.rs\n{code}"
    ));
    let inline = format!(
        "{code}\n#[cfg(test)]\nmod tests {{\n    use super::*;\n\n    #[test]\n    fn adult() {{\n        assert!(ASSERT);\n    }}\n}}\n"
    );
    tells_apart(
        &repo,
        "src/lib.rs",
        ("src/lib.rs", &inline),
        "is_adult(40)",
        "is_adult(18) && !is_adult(17)",
    );
}

#[test]
#[ignore = "needs real tools"]
fn gradle_with_two_modules() {
    let repo = super::jvm::gradle();
    // Each worker must have the home that gate gives it, and its daemon keeps the build warm.
    repo.script("gradlew", r#"exec gradle --offline "$@""#).edit(
        "gradle.properties",
        "daemon=false",
        "daemon.idletimeout=20000",
    );
    repo.sh("git rm -qr cart/src; git commit -qam home; git branch -f main");
    let home = repo.outside("gradle-home");
    let repo = repo.env("GRADLE_USER_HOME", home.to_str().unwrap());
    let test = "package shop;\nimport org.junit.jupiter.api.*;\nclass SumTest {\n    @Test void sums() { Assertions.assertTrue(ASSERT); }\n}\n";
    tells_apart(
        &repo,
        super::jvm::MONEY,
        ("cart/src/test/java/shop/SumTest.java", test),
        "Money.add(1, 0) == 1",
        "Money.add(1, 2) == 3",
    );
    repo.sh("gradle --stop");
}

#[test]
#[ignore = "needs real tools"]
fn maven_with_two_modules() {
    let repo = super::jvm::maven();
    repo.sh("git rm -qr cart/src; git commit -qm untested; git branch -f main");
    let test = "package shop;\nimport org.junit.*;\npublic class SumTest {\n    @Test public void sums() { Assert.assertTrue(ASSERT); }\n}\n";
    tells_apart(
        &repo,
        super::jvm::MONEY,
        ("cart/src/test/java/shop/SumTest.java", test),
        "Money.add(1, 0) == 1",
        "Money.add(1, 2) == 3",
    );
}
