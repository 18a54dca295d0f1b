use super::Change::{Edit, Shell, Write};
use super::{PIPELINE, judge};
use crate::support::{Repo, text};

const LOOSER: &str = "tool-settings";

#[test]
fn pythons_tools() {
    const F: &str = "pyproject.toml";
    let manifest = "[project]\nname = 'a_N'\nversion = '1'\n\
        [tool.pytest.ini_options]\naddopts = [\n  '-q',\n]\n\
        [tool.ruff.lint]\nselect = ['E501', 'F']\nignore = [\n  'F401',\n]\n\
        [tool.mypy]\nstrict = true\n\
        [tool.coverage.report]\nfail_under = 80\n";
    judge(
        &[
            (F, manifest),
            ("shop/a.py", ""),
            ("shop/test_b.py", ""),
            ("tests/test_a.py", ""),
            ("setup.cfg", "[flake8]\nignore = E1,E2\n"),
            (".gitignore", ""),
        ],
        &[
            ("", Edit(F, "version = '1'", "version = '2'\ndependencies = ['a']")),
            ("", Edit(F, "['E501', 'F']", "[\n  \"F\", # all\n  'E', 'B',\n]")),
            ("", Edit(F, "  'F401',\n", "")),
            ("", Edit(F, "'-q',", "'-v', '--strict-markers',")),
            ("", Edit(F, "= 80", "= 90")),
            ("", Edit(F, "addopts", "testpaths = ['tests', 'shop']\naddopts")),
            ("", Edit(F, "strict = true", "strict = true\nwarn_unreachable = true")),
            ("", Edit("setup.cfg", "E1,E2", "\n  E2")),
            ("", Shell("git mv setup.cfg .flake8")),
            ("", Write(".gitignore", "build/\n*.log\n")),
            (LOOSER, Write(".gitignore", "shop/\n")),
            (LOOSER, Edit(F, "'-q',", "'-q',\n  '--deselect=tests/test_a.py',")),
            (LOOSER, Edit(F, "'-q',", "'-q', '-k', 'not tax',")),
            (LOOSER, Edit(F, "'-q',", "'-q', '--collect-only',")),
            (LOOSER, Edit(F, "addopts", "testpaths = ['shop/test_b.py']\naddopts")),
            (LOOSER, Edit(F, "addopts", "python_functions = 'check_*'\naddopts")),
            (LOOSER, Edit(F, "'F401',", "'F401',\n  'F821',")),
            (LOOSER, Edit(F, "'F401',", "'F',")),
            (LOOSER, Edit(F, ", 'F']", "]")),
            (LOOSER, Edit(F, "select", "per-file-ignores.'shop/a.py' = ['F821']\nselect")),
            (LOOSER, Edit(F, "strict = true", "strict = false")),
            (LOOSER, Edit(F, "strict = true", "strict = true\nexclude = ['^shop/']")),
            (
                LOOSER,
                Edit(
                    F,
                    "strict = true",
                    "strict = true\noverrides = [{ module = 'shop.*', ignore_errors = true }]",
                ),
            ),
            (LOOSER, Edit(F, "[tool.mypy]\nstrict = true\n", "")),
            (LOOSER, Edit(F, "= 80", "= 8")),
            (LOOSER, Edit(F, "= 80", "= 80\nexclude_also = ['def extra']")),
            (LOOSER, Edit(F, "= 80", "= 80\nomit = ['shop/*']")),
            (LOOSER, Edit("setup.cfg", "E1,E2", "E1,E2,\n  F821")),
            (LOOSER, Write("ruff.toml", "")),
            (LOOSER, Write("shop/ruff.toml", "lint.select = []")),
            (LOOSER, Write("mypy.ini", "[mypy]\n")),
            ("coverage-exclusion", Write("shop/a.py", "def a_N():  # pragma: no cover\n    return 1\n")),
        ],
    );
}

#[test]
fn the_tools_of_javascript_go_and_rust() {
    const E: &str = "eslint.config.js";
    const T: &str = "tsconfig.json";
    const V: &str = "vite.config.ts";
    judge(
        &[
            (
                E,
                "import js from 'js';\nexport default [js.configs.recommended, { rules: { eqeqeq: 'error', curly: 'off' } }];\n",
            ),
            (T, "{ \"compilerOptions\": { \"strict\": true }, \"include\": [\"src\"] }"),
            (
                V,
                "export default defineConfig({ base: '/', test: { coverage: { thresholds: { lines: 80 } } } });",
            ),
            ("Cargo.toml", "[lints.clippy]\nunwrap_used = 'deny'\n"),
            (".golangci.yml", "linters:\n  enable: [errcheck]\n"),
            ("src/a.ts", ""),
            ("src/b.test.ts", ""),
        ],
        &[
            (
                "",
                Edit(
                    E,
                    "curly: 'off'",
                    "\"curly\": \"warn\",\n 'no-eval': ['error', { allowIndirect: true }]",
                ),
            ),
            ("", Edit(E, "[js", "[{ ignores: ['dist/'] }, js")),
            ("", Edit(T, "true }", "true, \"noUnusedLocals\": true, /* newer */ \"target\": \"es2024\" }")),
            ("", Edit(T, "\"src\"", "\"src\", \"scripts\"")),
            ("", Edit(V, "'/'", "'/shop'")),
            ("", Edit("Cargo.toml", "'deny'", "'forbid'\npedantic = 'warn'")),
            ("", Edit(".golangci.yml", "errcheck", "errcheck, gosec")),
            (LOOSER, Edit(E, "'error'", "'warn'")),
            (LOOSER, Edit(E, "curly", "'no-undef': 0, curly")),
            (LOOSER, Edit(E, "js.configs.recommended, ", "")),
            (LOOSER, Edit(E, "[js", "[globalIgnores(['src/a.ts']), js")),
            (LOOSER, Shell("rm eslint.config.js")),
            (LOOSER, Write(".eslintignore", "src\n")),
            (LOOSER, Edit(T, "true }", "true, \"strictNullChecks\": false }")),
            (LOOSER, Edit(T, "true }", "true, \"noCheck\": true }")),
            (LOOSER, Edit(T, "\"src\"", "\"src/b.test.ts\"")),
            (LOOSER, Edit(T, "\"include", "\"exclude\": [\"src/a.ts\"], \"include")),
            (
                "",
                Write(
                    V,
                    "const test = { coverage: { thresholds: { lines: 80 } } };\nexport default defineConfig({ test });",
                ),
            ),
            (
                LOOSER,
                Write(
                    V,
                    "const old = ['**/b.test.ts'];\nexport default { test: { exclude: old, coverage: { thresholds: { lines: 80 } } } };",
                ),
            ),
            (LOOSER, Edit(V, "80", "70")),
            (LOOSER, Edit(V, "coverage", "exclude: [...configDefaults.exclude, '**/b.test.ts'], coverage")),
            (LOOSER, Edit(V, "coverage", "testNamePattern: /^(?!tax)/, coverage")),
            (LOOSER, Edit("Cargo.toml", "'deny'", "'allow'")),
            (LOOSER, Edit("Cargo.toml", "[lints", "[lib]\ntest = false\n[lints")),
            (LOOSER, Edit(".golangci.yml", "enable", "disable")),
        ],
    );
}

#[test]
fn declared_checks() {
    const W: &str = ".github/workflows/ci.yml";
    let workflow = "on: pull_request\njobs:\n  a:\n    runs-on: ubuntu-latest\n    steps:\n      - uses: actions/checkout@v4\n\
        \x20     - run: mypy --strict shop\n      - run: pytest\n      - run: npm run lint\n";
    let repo = Repo::with(PIPELINE);
    repo.write(W, workflow)
        .write("pyproject.toml", "[project]\nname = 'a'")
        .write("shop/a.py", "")
        .write("tests/test_a.py", "");
    repo.write("package.json", r#"{ "scripts": { "lint": "eslint --max-warnings 0 ." } }"#).branch();
    for (file, from, to, said) in [
        (W, "@v4", "@v5\n      - run: ruff check", ""),
        (W, "--strict shop", "shop tests --strict", ""),
        (W, "--strict ", "", "`strict` loses `true`"),
        (W, "run: pytest", "run: pytest -k 'not tax'", "`k` gains `not tax`"),
        (
            W,
            "run: pytest",
            "run: pytest\n        env: { PYTEST_ADDOPTS: --deselect=tests }",
            "`deselect` gains",
        ),
        (W, "run: pytest", "run: pytest\n        continue-on-error: true", "`pytest` may now fail"),
        (W, "run: pytest", "run: pytest || true", "`pytest` "),
        (W, "run: pytest", "run: pytest\n        if: false", "`pytest` is no longer"),
        (W, "on: pull_request", "on: workflow_dispatch", "`pytest` is no longer"),
        ("package.json", "warnings 0", "warnings 9", "goes from `0` to `9`"),
        ("package.json", "eslint --max-warnings 0 .", "echo ok", "is no longer"),
    ] {
        let run = repo.edit(file, from, to).run("p");
        let found: String = run.list("findings").iter().map(|one| text(&one["message"]) + "\n").collect();
        assert!(found.contains(said) && found.is_empty() == said.is_empty(), "{to}: {found}");
        repo.sh("git checkout -q .");
    }
}

#[test]
fn a_first_declaration_must_not_run_fewer_tests_than_gate_did() {
    let repo = Repo::with(PIPELINE);
    repo.write("go.mod", "module a\n").write("a_test.go", "package a\n").branch();
    repo.write("Makefile", "test:\n\tgo test -race ./...\n").run("p").is("PASS");
    let run = repo.write("Makefile", "test:\n\tgo test -run Zero ./...\n").run("p");
    assert_eq!(run.findings(), ["medium integrity Makefile:2 declared-check"]);
}
