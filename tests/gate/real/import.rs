//! The importers against the programs whose files they read.

use serde_json::Value;

use super::tools;
use crate::import::{hygiene, imported, names, with};
use crate::support::Repo;

/// A repository with these files, and with the hook managers and gitlab-ci-local on PATH.
fn repository(files: &str) -> Repo {
    let folders = ["daily/python/bin", "runners/node/node_modules/.bin", "node24/bin"];
    let folders = folders.map(|folder| format!("{}/{folder}", tools())).join(":");
    let repo = with(files);
    let home = repo.outside("home").display().to_string();
    repo.env("PATH", format!("{folders}:{}", std::env::var("PATH").unwrap())).env("HOME", home)
}

#[test]
#[ignore = "needs pre-commit-hooks"]
fn the_real_hooks_agree_with_the_cases_of_the_built_in_ones() {
    for (hook, _, argument, content, passes) in hygiene::cases() {
        let repo = repository("");
        let argument = if argument.is_empty() { String::new() } else { format!("'{argument}'") };
        let said = repo
            .write("a.txt", &content)
            .sh(&format!("git add .; {hook} {argument} a.txt >&2 && echo 0 || echo $?"));
        assert_eq!(said.trim(), if passes { "0" } else { "1" }, "{hook} {argument} {content:?}");
    }
}

const GITLAB: &str = r#"
--- Dockerfile
--- ci/more.yml
included: { script: x }
--- ci/tags.yaml
for-tags: { script: x }
--- .gitlab-ci.yml
include: [ci/*.yml, { local: ci/tags.yaml, rules: [if: $CI_COMMIT_TAG] }]
workflow: { rules: [when: always] }
variables: { MODE: strict, PATTERN: /^str/ }
.manual: { when: manual, script: x }
.rules: { never: [{ if: $MODE, when: never }] }
plain: { script: x }
manual: { extends: .manual }
request: { script: x, rules: [if: $CI_PIPELINE_SOURCE == "merge_request_event"] }
push: { script: x, rules: [if: $CI_PIPELINE_SOURCE == "push"] }
nightly: { script: x, rules: [if: $CI_PIPELINE_SOURCE == "schedule"] }
first-wins: { script: x, rules: [{ if: $MODE == "strict", when: never }, when: always] }
own-variable: { script: x, variables: { MODE: lax }, rules: [if: $MODE == "lax"] }
precedence: { script: x, rules: [if: $MODE || $UNSET && $UNSET] }
brackets: { script: x, rules: [if: ($MODE || $UNSET) && $UNSET] }
is-null: { script: x, rules: [if: $UNSET == null] }
is-empty: { script: x, rules: [if: $UNSET == ""] }
pattern: { script: x, rules: [if: $MODE =~ $PATTERN] }
no-match: { script: x, rules: [if: $MODE !~ /STRICT/i] }
has-file: { script: x, rules: [exists: [Dockerfile]] }
lacks-file: { script: x, rules: [exists: ["**/*.go"]] }
referenced: { script: x, rules: [!reference [.rules, never], when: always] }
"#;

#[test]
#[ignore = "needs gitlab-ci-local"]
fn gitlab_ci_local_starts_the_same_jobs() {
    let repo = repository(GITLAB);
    repo.branch();
    let mut expected = Vec::new();
    for source in ["push", "merge_request_event"] {
        let listed = repo.sh(&format!("gitlab-ci-local --list-json --variable CI_PIPELINE_SOURCE={source}"));
        for job in serde_json::from_str::<Vec<Value>>(&listed[listed.find("[\n").expect(&listed)..]).unwrap()
        {
            if job["when"] != "never" && job["when"] != "manual" {
                expected.push(job["name"].as_str().unwrap().to_owned());
            }
        }
    }
    expected.sort();
    expected.dedup();
    assert_eq!(names(&imported(&repo)["jobs"]), expected);
}

const FILES: [&str; 14] = [
    "a.py",
    "B.PY",
    "a b.md",
    "main.tf",
    "Dockerfile.dev",
    "src/a.js",
    "src/a.test.js",
    "src/.hidden.js",
    "src/deep/b.ts",
    "src/deep/c.js",
    "legacy/old.py",
    "web/a.js",
    "web/src/b.js",
    "pkg/a.js",
];

/// Asserts that a manager and gate give each hook the same files. A hook is `sh record NAME`.
fn gives_the_same_files(config: &str, manager: &str) {
    let repo = repository(config);
    std::fs::create_dir(repo.outside("logs")).unwrap();
    let log = repo.outside("logs/files").display().to_string();
    let script = format!(
        "name=$1; shift; for file; do echo \"$name $(git ls-files --full-name -- \"$file\")\"; done >>'{log}'"
    );
    for folder in [".", "web", "pkg"] {
        repo.write(&format!("{folder}/record"), &script);
    }
    repo.write(
        ".gate/stack.toml",
        format!("extends = 'gate:stack'\nsandbox.writable = '{}'", repo.outside("logs").display()),
    );
    repo.branch();
    for file in FILES {
        repo.write(file, "\n");
    }
    repo.script("tool", "").write("data.bin", [0, 1]).sh("git add -A");
    let recorded = format!("sort -u '{log}'; rm '{log}'");
    let expected = repo.sh(&format!("{manager} >&2; {recorded}"));
    assert!(expected.lines().count() > 10, "{expected}");
    assert_eq!(repo.sh(&format!("$GATE run check --scope changed >&2 || true; {recorded}")), expected);
}

#[test]
#[ignore = "needs pre-commit"]
fn pre_commit_chooses_the_same_files() {
    let filters = [
        "types: [python]",
        "types: [file, terraform]",
        "types_or: [dockerfile, markdown, ts]",
        "types: [shell, executable]",
        "types: [binary]",
        "types: [text], exclude_types: [javascript]",
        r"files: '^(?!src/deep).*\.js\Z'",
        r#"files: "(?x)^( src/ | web/ ) # folders""#,
    ];
    let hook = |(index, filter)| {
        format!("  - {{ id: h{index}, name: a, language: system, entry: sh record {index}, {filter} }}\n")
    };
    let hooks: String = filters.iter().enumerate().map(hook).collect();
    let config =
        format!("\n--- .pre-commit-config.yaml\nexclude: ^legacy/\nrepos:\n- repo: local\n  hooks:\n{hooks}");
    gives_the_same_files(&config, "pre-commit run");
}

#[test]
#[ignore = "needs lefthook"]
fn lefthook_chooses_the_same_files() {
    let filters = [
        "glob: '*.py'",
        "glob: 'src/*.js'",
        "glob: 'src/**/*.{js,ts}'",
        "glob: '**/*.py'",
        "glob: '*.js', exclude: ['*.test.js', 'web/*']",
        "glob: '*.py', exclude: 'legacy/*'",
        "glob: '*.js', root: web/",
        "glob: 'web/src/*', root: web/",
        "file_types: [executable]",
    ];
    let job = |(index, filter)| format!("  - {{ run: 'sh record {index} {{staged_files}}', {filter} }}\n");
    let jobs: String = filters.iter().enumerate().map(job).collect();
    gives_the_same_files(
        &format!("\n--- lefthook.yml\npre-commit:\n  jobs:\n{jobs}"),
        "lefthook run pre-commit --no-auto-install",
    );
}

#[test]
#[ignore = "needs lint-staged"]
fn lint_staged_chooses_the_same_files() {
    let globs = [
        "*.js",
        "src/*.js",
        "src/**/*.{js,ts}",
        "./*.py",
        "*.+(md|tf)",
        "!(*.test).js",
        "!*.js",
        "**/deep/*",
    ];
    let entries: String =
        globs.iter().enumerate().map(|(index, glob)| format!("'{glob}': sh record {index}\n")).collect();
    let nested = "\n--- web/package.json\n{ \"lint-staged\": { \"src/*.js\": \"sh record web\" } }\n--- pkg/package.json\n{}";
    gives_the_same_files(
        &format!("\n--- .lintstagedrc.yml\n{entries}{nested}"),
        "lint-staged --no-stash --concurrent false",
    );
}
