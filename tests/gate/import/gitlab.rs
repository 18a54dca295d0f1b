use serde_json::{Value, json};

use super::{imported, names, steps, with};

fn jobs(files: &str) -> Value {
    imported(&with(&format!("\n--- .gitlab-ci.yml\n{}", files.trim_start())))["jobs"].take()
}

#[test]
fn includes_inputs_extends_and_references_are_resolved() {
    let all = jobs(
        r#"
include:
  - ci/*.yml
  - { local: /other/lint.yml, inputs: { rules: F } }
  - { local: other/tags.yml, rules: [if: $CI_COMMIT_TAG] }
  - template: Security/SAST.gitlab-ci.yml
default: { image: "python:3.12-slim", before_script: [pip install .] }
types:
  extends: .base
  variables: { FLAGS: --strict }
  script: [!reference [.base, script], mypy $FLAGS]
codespell: { inherit: { default: false }, script: [codespell] }
--- ci/base.yml
.base: { variables: { FLAGS: --lax, LIB: $CI_PROJECT_DIR/$NAME, NAME: lib }, script: [make stubs] }
--- other/lint.yml
spec: { inputs: { rules: , name: { default: lint } } }
---
"$[[ inputs.name ]]": { script: ["ruff check --select $[[ inputs.rules ]]"] }
--- other/tags.yml
lint: { script: [echo done] }
"#,
    );
    assert_eq!(names(&all), ["codespell", "gitlab-ci.yml-5", "lint", "types"]);
    has!(all["gitlab-ci.yml-5"]["left_to_ci"], "Security/SAST");
    assert_eq!(steps(&all["codespell"]), ["codespell"]);
    assert_eq!(steps(&all["lint"]), ["pip install .", "ruff check --select F"]);
    assert_eq!(steps(&all["types"]), ["pip install .", "make stubs", "mypy $FLAGS"]);
    assert_eq!(all["types"]["steps"][1]["origin"], "ci/base.yml:1");
    assert_eq!(all["types"]["toolchain"], json!({ "python": "3.12" }));
    assert_eq!(
        all["types"]["env"],
        json!({ "FLAGS": "--strict", "NAME": "lib", "LIB": "{{ (root ~ '/' ~ 'lib') }}" })
    );
}

#[test]
fn the_first_rule_that_matches_decides() {
    for (keys, expected) in [
        (r#"rules: [if: $CI_PIPELINE_SOURCE == "merge_request_event"]"#, json!({})),
        (r#"rules: [{ if: $CI_PIPELINE_SOURCE != "schedule", when: never }, when: on_success]"#, Value::Null),
        (
            r#"rules: [{ if: $CI_PIPELINE_SOURCE != "schedule", when: manual }, when: on_success]"#,
            Value::Null,
        ),
        ("rules: [if: $CI_COMMIT_TAG]", Value::Null),
        ("rules: [exists: [Dockerfile]]", Value::Null),
        ("rules: [changes: ['api/**/*']]", json!({ "when": "changed(['/api/**/*'])" })),
        ("rules: [{ changes: [docs/*], when: never }, when: always]", json!({})),
        (
            "rules: [if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH]",
            json!({ "when": "branch == default_branch", "only_if_checks": true }),
        ),
        (
            "rules: [if: '$CI_COMMIT_REF_NAME !~ /^wip/i && ($UNSET == null || $UNSET)']",
            json!({ "when": "not (branch is matching('(?i)^wip'))" }),
        ),
        ("allow_failure: true, rules: [{ if: $CI, allow_failure: false }]", json!({})),
        ("allow_failure: true", json!({ "advisory": true })),
        ("only: [tags, schedules]", Value::Null),
        ("only: [merge_requests]", json!({})),
        ("except: [main]", json!({ "when": "not (branch == 'main')" })),
        ("when: manual", Value::Null),
        ("rules: [if: $A = 1]", json!({ "left_to_ci": "gate cannot read this condition" })),
    ] {
        let mut job = jobs(&format!("a: {{ script: make, {keys} }}"))["a"].take();
        if let Some(keys) = job.as_object_mut() {
            keys.retain(|key, _| !["runner", "origin", "steps"].contains(&key.as_str()));
        }
        assert_eq!(job, expected, "{keys}");
    }
}

#[test]
fn a_script_stays_together_from_the_first_item_that_may_change_the_shell() {
    let all = jobs(
        "a: { script: [npm ci, npm run lint && npm test 2>&1, cd web, npm test], after_script: [rm log] }",
    );
    assert_eq!(steps(&all["a"]), ["npm ci", "npm run lint && npm test 2>&1", "cd web\nnpm test"]);
}

#[test]
fn a_cycle_of_needs_leaves_the_pipeline_valid() {
    let all = jobs("a: { script: x, needs: [b, c] }\nb: { script: x, needs: [a, b] }\nc: { script: x }");
    assert_eq!(json!([all["a"]["needs"], all["b"]["needs"]]), json!([["c"], null]));
}

#[test]
fn an_image_that_holds_only_a_toolchain_gives_its_version_and_is_no_gap() {
    for (image, toolchain) in [
        ("golang:1.25", json!({ "go": "1.25" })),
        ("ghcr.io/astral-sh/uv:0.9-python3.13-trixie-slim", json!({ "python": "3.13" })),
        ("ghcr.io/astral-sh/uv:0.9-debian", json!(null)),
        ("cimg/node:22.1", json!({ "node": "22.1" })),
    ] {
        let job = &jobs(&format!("a: {{ image: '{image}', script: [make] }}"))["a"];
        assert_eq!((&job["toolchain"], steps(job)), (&toolchain, vec!["make".into()]), "{image}");
    }
}

#[test]
fn matrices_services_images_and_artifacts() {
    let all = jobs(
        r#"
build: { stage: build, image: "example/builder", script: [make], artifacts: { paths: [dist] } }
lint: { needs: [], script: [make lint], novel: 1 }
test:
  image: python:$PYTHON
  services: [{ name: "postgres:16", alias: db }]
  variables: { POSTGRES_DB: shop }
  parallel: { matrix: [{ PYTHON: ["3.11", "3.12"], MODE: [plain, strict] }] }
  script: [pytest]
"#,
    );
    assert_eq!(names(&all), ["build", "lint", "test-plain", "test-strict"]);
    let archive = "\"$GATE_ARTIFACTS/build-f49f6a.tar\"";
    let upload = format!("(shopt -s globstar; cd ./ && tar --exclude=.git -cf {archive} -- dist) || true");
    assert_eq!(steps(&all["build"]), ["gap: CI runs the job in the image example/builder", "make", &upload]);
    assert_eq!(steps(&all["lint"]), ["gap: gate does not read the key `novel`", "make lint"]);
    let test = &all["test-strict"];
    assert_eq!(test["receives"], json!(["build"]));
    assert_eq!(steps(test), [&format!("[ ! -e {archive} ] || tar -xf {archive}"), "pytest"]);
    let service = &test["services"][0];
    assert_eq!(
        json!([
            test["env"]["MODE"],
            test["toolchain"]["python"],
            service["host"],
            service["env"]["POSTGRES_DB"]
        ]),
        json!(["strict", "3.12", "db", "shop"])
    );
}
