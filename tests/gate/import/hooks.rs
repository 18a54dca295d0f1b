use serde_json::{Value, json};

use super::{imported, names, with};

fn hooks(files: &str) -> Value {
    imported(&with(files))["hooks"].take()
}

const PRE_COMMIT: &str = r#"
--- .pre-commit-config.yaml
exclude: ^vendor/
repos:
  - repo: https://example.invalid/ruff
    rev: 0123abc  # frozen: v0.9.1
    hooks:
      - { id: ruff, args: [--select=F], files: ^src/, additional_dependencies: [extra==1] }
      - id: mystery
      - id: no-commit-to-branch
  - repo: local
    hooks:
      - { id: own, entry: "bin/check 'a b' *", language: script, pass_filenames: false, always_run: true }
      - { id: slow, entry: make slow, language: system, stages: [manual] }
      - { id: gate, entry: gate run, language: system }"#;

#[test]
fn a_pre_commit_hook_is_its_definition_with_the_repositorys_keys_on_top() {
    let all = hooks(PRE_COMMIT);
    assert_eq!(names(&all), ["mystery", "own", "ruff"]);
    let ruff = json!({
        "origin": ".pre-commit-config.yaml:6", "run": "ruff check --force-exclude --select=F {{ files }}",
        "packages": ["ruff@0.9.1", "extra==1"], "include": ["^src/"], "exclude": ["^vendor/"],
        "types_or": ["python", "pyi", "jupyter"],
    });
    assert_eq!(all["ruff"], ruff);
    assert_eq!(json!([all["own"]["run"], all["own"]["always"]]), json!(["./bin/check 'a b' '*'", true]));
    assert_eq!(all["mystery"]["left_to_ci"], "gate does not know this hook");
}

#[test]
fn ci_runs_the_hooks_that_its_command_selects() {
    for (step, expected) in [
        ("run: pre-commit run --all-files", "mystery own ruff"),
        ("run: uv run pre-commit run -a --color always ruff", "ruff"),
        ("run: 'SKIP=own,mystery python -m pre_commit run --hook-stage manual'", "ruff slow"),
        ("{ uses: pre-commit/action@v3.0.1, env: { SKIP: ruff } }", "mystery own"),
        ("{ run: pre-commit run, continue-on-error: true }", ""),
        ("run: pre-commit run || true", ""),
        ("run: pip install pre-commit", ""),
        ("run: pip install . && uvx --no-install pre-commit run own 2>&1 | tee log", "own"),
    ] {
        let workflow =
            format!("\n--- .github/workflows/ci.yml\non: push\njobs:\n  a:\n    steps:\n      - {step}");
        let all = hooks(&[PRE_COMMIT, &workflow].concat());
        let in_ci: Vec<&str> = names(&all).into_iter().filter(|name| all[name]["in_ci"] == true).collect();
        assert_eq!(in_ci.join(" "), expected, "{step}");
    }
    let all = hooks(&format!("{PRE_COMMIT}\nci: {{ skip: [own] }}"));
    assert_eq!(json!([all["ruff"]["in_ci"], all["own"]["in_ci"]]), json!([true, null]));
}

#[test]
fn a_pattern_that_cannot_be_read_is_reported() {
    let all = hooks(
        "\n--- .pre-commit-config.yaml\nrepos: [{ repo: local, hooks: [{ id: a, entry: a, files: '(' }] }]",
    );
    has!(all["a"]["left_to_ci"], "not a valid regular expression");
}

#[test]
fn lefthook_is_read_in_each_format() {
    for file in [
        "lefthook.yml\npre-commit: { commands: { lint: { root: web/, glob: '*.ts', run: 'eslint {staged_files}' } } }",
        ".config/lefthook.json\n{ \"pre-push\": { \"jobs\": [{ \"root\": \"web\", \"glob\": \"*.ts\", \"group\": { \"jobs\": [{ \"name\": \"lint\", \"run\": \"eslint '{push_files}'\" }] } }] } }",
        ".lefthook.toml\n[pre-commit.commands.lint]\nroot = 'web'\nglob = ['*.ts']\nrun = 'eslint {all_files}'",
    ] {
        let lint = &hooks(&format!("\n--- {file}"))["lint"];
        assert_eq!(
            json!([lint["run"], lint["dir"], lint["include"]]),
            json!(["eslint {{ files }}", "web", [r"(?i)^(?:.*\.ts)$", "^web/"]])
        );
    }
}

#[test]
fn a_husky_script_keeps_all_but_the_lines_that_start_other_managers() {
    let all = hooks(
        "\n--- .husky/pre-commit\n# staged files\nnpx --no-install lint-staged\n--- .husky/pre-push\npnpm lint-staged\nnpm test",
    );
    assert_eq!(
        all,
        json!({ "pre-push": { "origin": ".husky/pre-push:1", "run": "npm test", "always": true } })
    );
    let all = hooks("\n--- package.json\n{\n\t\"simple-git-hooks\": { \"pre-commit\": \"npm test\" }\n}");
    assert_eq!(all["pre-commit"]["origin"], "package.json:2");
}

#[test]
fn lint_staged_is_read_in_nested_packages_unless_it_is_code() {
    let all = hooks(
        r#"
--- package.json
{ "lint-staged": { "*.md": ["prettier --write", "git add", "git add NOTES.md"] } }
--- web/lint-staged.config.mjs
/** @type {import('lint-staged').Configuration} */
export default { '*.ts': 'eslint --fix', };
--- api/.lintstagedrc.js
module.exports = { '*.ts': () => 'tsc' };
"#,
    );
    assert_eq!(names(&all), ["eslint", "lintstagedrc.js", "prettier"]);
    assert_eq!(all["prettier"]["exclude"], json!(["^api/", "^web/"]));
    assert_eq!(
        json!([all["eslint"]["run"], all["eslint"]["dir"]]),
        json!(["eslint --fix {{ files }}", "web"])
    );
    has!(all["lintstagedrc.js"]["left_to_ci"], "its configuration is code");
}
