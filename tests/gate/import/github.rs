use serde_json::{Value, json};

use super::{imported, names, steps, with};
use crate::support::{Repo, text};

const FILE: &str = ".github/workflows/ci.yml";

fn jobs(workflow: &str) -> Value {
    imported(&with(&format!("\n--- {FILE}\n{}", workflow.trim_start())))["jobs"].take()
}

/// The one job of a workflow for pull requests, whose first step is at line 5.
fn job(steps: &str) -> Value {
    let steps: String = steps.trim().lines().map(|line| format!("      {line}\n")).collect();
    jobs(&format!("on: pull_request\njobs:\n  ci:\n    steps:\n{steps}"))["ci"].take()
}

#[test]
fn a_job_keeps_its_commands_folders_variables_and_services() {
    let jobs = jobs(
        r#"
on: pull_request
env: { OUTER: one, TOKEN: "${{ secrets.TOKEN }}" }
defaults: { run: { working-directory: api } }
jobs:
  test:
    name: Unit tests
    env: { LIB: "${{ github.workspace }}/lib" }
    services:
      db: { image: "postgres:16", env: { POSTGRES_USER: shop }, ports: ["5433:5432"], options: --health-cmd true }
    steps:
      - uses: actions/checkout@v4
      - { uses: actions/setup-python@v5, with: { python-version: "3.12", cache: pip } }
      - { run: "pytest --port ${{ job.services.db.ports[5432] }}", env: { INNER: "${{ env.OUTER }} two" }, timeout-minutes: 5 }
      - { run: mypy, shell: bash, working-directory: ., continue-on-error: true }
      - uses: actions/upload-artifact@v4
"#,
    );
    let expected = json!({
        "runner": "github", "origin": ".github/workflows/ci.yml:5", "description": "Unit tests",
        "toolchain": { "python": "3.12" },
        "services": [{ "image": "postgres:16", "port": 5433, "env": { "POSTGRES_USER": "shop" } }],
        "env": { "OUTER": "one", "TOKEN": "", "LIB": "{{ (root ~ '/lib') }}" },
        "steps": [
            { "origin": ".github/workflows/ci.yml:13", "timeout": "5m", "dir": "api", "env": { "INNER": "one two" },
              "run": "pytest --port 5433" },
            { "origin": ".github/workflows/ci.yml:14", "advisory": true, "run": "mypy",
              "shell": ["bash", "--noprofile", "--norc", "-eo", "pipefail", "{0}"] },
        ],
    });
    assert_eq!(jobs["test"], expected);
}

#[test]
fn triggers_become_conditions_and_path_filters() {
    for (on, expected) in [
        ("[push, pull_request]", json!({})),
        ("{ pull_request: { branches: [main] } }", json!({ "when": "target_branch == 'main'" })),
        ("{ pull_request: { paths: ['**.py', '!docs/**'] } }", json!({ "files": ["/**/*.py", "!/docs/**"] })),
        ("{ pull_request: { paths-ignore: ['*.md'] } }", json!({ "files": ["/**", "!/*.md"] })),
        (
            "{ push: { branches-ignore: ['wip/*'] } }",
            json!({ "when": "not (branch is matching('^wip/[^/]*$')) or branch == default_branch" }),
        ),
        (
            "{ push: { branches: [main], tags: [v*] } }",
            json!({ "when": "branch == 'main' or target_branch == 'main'", "only_if_checks": true }),
        ),
        (
            "{ push: { branches: [main, '*.x'] } }",
            json!({
                "when": "branch == 'main' or branch is matching('^[^/]*\\\\.x$') or target_branch == 'main' or target_branch is matching('^[^/]*\\\\.x$')",
                "only_if_checks": true,
            }),
        ),
        (
            "{ pull_request: { paths: [a] }, push: { branches: [main] } }",
            json!({ "when": "changed(['/a']) or branch == 'main'" }),
        ),
        (
            "pull_request_target",
            json!({ "left_to_ci": "it runs on pull_request_target, and does not check out the change" }),
        ),
        ("{ push: { tags: [v*] } }", Value::Null),
        ("{ pull_request: { types: [closed] } }", Value::Null),
        ("[schedule, workflow_dispatch, release]", Value::Null),
    ] {
        let mut job = jobs(&format!("on: {on}\njobs: {{ a: {{ steps: [run: make] }} }}"))["a"].take();
        if let Some(keys) = job.as_object_mut() {
            keys.retain(|key, _| !["runner", "origin", "steps"].contains(&key.as_str()));
        }
        assert_eq!(job, expected, "{on}");
    }
}

#[test]
fn a_job_runs_if_its_condition_may_hold_for_an_ordinary_change() {
    for (condition, when) in [
        ("github.actor != 'dependabot[bot]' && !github.event.pull_request.draft", Some(json!(null))),
        ("github.repository == 'a/b'", Some(json!(null))),
        ("vars.CHECK != 'off'", Some(json!(null))),
        ("github.ref == 'refs/heads/main'", Some(json!("branch == 'main'"))),
        ("startsWith(github.head_ref, 'fix/')", Some(json!("branch is startingwith('fix/')"))),
        ("startsWith(github.ref, 'refs/tags/')", None),
        ("contains(github.event.pull_request.labels.*.name, 'slow')", None),
        ("github.event_name == 'schedule' && vars.CHECK", None),
    ] {
        let jobs = jobs(&format!(
            "on: [push, pull_request]\njobs:\n  a:\n    if: {condition}\n    steps: [run: make]"
        ));
        assert_eq!(jobs.get("a").map(|job| job["when"].clone()), when, "{condition}");
    }
}

#[test]
fn a_matrix_collapses_only_over_systems_and_versions_in_any_order() {
    let workflow = r#"
on: pull_request
jobs:
  test:
    runs-on: ${{ matrix.image }}
    strategy:
      matrix:
        image: [windows-latest, ubuntu-latest]
        version: ["3.9", "3.12"]
        mode: [plain, strict, never]
        exclude: [mode: never]
        include: [{ image: macos-latest, version: "3.12", mode: mac }]
    steps:
      - { uses: actions/setup-python@v5, with: { python-version: "${{ matrix.version }}" } }
      - run: pytest --${{ matrix.mode }}
  after: { needs: test, steps: [run: make] }
"#;
    let all = jobs(workflow);
    assert_eq!(names(&all), ["after", "test-mac", "test-plain", "test-strict"]);
    assert_eq!(all["test-strict"]["toolchain"]["python"], "3.9 || 3.12");
    assert_eq!(steps(&all["test-strict"]), ["pytest --strict"]);
    assert_eq!(all["test-mac"]["left_to_ci"], "it runs on macos-latest");
    assert_eq!(all["after"]["needs"], json!(["test-plain", "test-strict"]));
    let reordered =
        workflow.replace("plain, strict", "strict, plain").replace(r#""3.9", "3.12""#, r#""3.12", "3.9""#);
    assert_eq!(jobs(&reordered), all);
}

#[test]
fn no_step_is_lost_where_steps_depend_on_the_version() {
    let all = jobs(
        r#"
on: pull_request
jobs:
  test:
    strategy: { matrix: { python: ["3.9", "3.10", "3.11", "3.12"] } }
    steps:
      - run: tox -e ${{ matrix.python }}
      - { if: matrix.python == '3.9', run: mypy }
      - { if: matrix.python == '3.11', run: ruff check }
"#,
    );
    assert_eq!(names(&all), ["test", "test-3.9"]);
    assert_eq!(steps(&all["test"]), ["tox -e 3.11", "ruff check"]);
    assert_eq!(steps(&all["test-3.9"]), ["tox -e 3.9", "mypy"]);
}

#[test]
fn conditions_on_earlier_steps_are_left_for_the_run() {
    let job = job(r#"
- { id: my-lint, run: ruff check, continue-on-error: true }
- { id: cache, uses: actions/cache@v4 }
- { if: steps.cache.outputs.cache-hit != 'true', run: npm ci }
- { if: steps.my-lint.outcome == 'failure', run: exit 1 }
- { if: "always() && steps.my-lint.outputs.more == 'yes'", run: make more }
- { if: failure(), run: cat log }
- { run: echo MODE=b >> $GITHUB_ENV, env: { MODE: a } }
- { if: env.MODE == 'b', run: make b }
"#);
    let conditions: Vec<Value> =
        job["steps"].as_array().unwrap().iter().map(|it| json!([it["when"], it["always"]])).collect();
    assert_eq!(job["steps"][0]["name"], "my_lint");
    assert_eq!(
        json!(conditions),
        json!([
            [null, null],
            [null, null],
            ["job.steps.my_lint.status == 'failed'", null],
            ["(job.steps.my_lint.outputs | get('more', '')) == 'yes'", true],
            [null, null],
            ["(job.env | get('MODE', '')) == 'b'", null],
        ])
    );
}

#[test]
fn a_branch_name_stays_text_wherever_it_stands() {
    let job = job(r#"
- run: printf '%s\n' ${{ github.head_ref }} "a ${{ github.head_ref }}" 'b ${{ github.head_ref }}' "$(echo ${{ github.head_ref }})"
- run: echo $(( ${{ github.head_ref }} ))
- { run: "print('${{ github.head_ref }}')", shell: python }
"#);
    let (step, name) = (&job["steps"][0], "$(touch made)';\"`x`");
    let mut repo = Repo::new();
    for (variable, template) in step["env"].as_object().unwrap() {
        assert_eq!(template, "{{ branch }}");
        repo = repo.env(variable, name);
    }
    assert_eq!(repo.sh(&text(&step["run"])), format!("{name}\na {name}\nb {name}\n{name}\n"));
    assert!(steps(&job)[1..].iter().all(|step| step.starts_with("gap: ")), "{job}");
}

#[test]
fn braces_in_a_command_reach_the_shell_unchanged() {
    let literal = "{{.Id}} {% endraw %} {# ${{ x";
    let job =
        job(&format!("- run: |\n    printf %s '{}' >\"$SEEN\"", literal.replace("${{", "${{ '${{' }}")));
    let repo = Repo::with(&format!("steps.a.run = {}", job["steps"][0]["run"]));
    let seen = repo.outside("seen");
    let repo = repo.env("SEEN", seen.to_str().unwrap());
    repo.run("p").is("PASS");
    assert_eq!(std::fs::read_to_string(seen).unwrap(), literal);
}

#[test]
fn path_filters_reach_the_jobs_that_need_them_and_idle_jobs_are_absent() {
    let all = jobs(
        r#"
on: pull_request
jobs:
  all-green: { if: always(), needs: [api], steps: [run: "test ${{ needs.api.result }} = success"] }
  api: { needs: changes, if: needs.changes.outputs.api == 'true', steps: [uses: actions/checkout@v4, run: pytest] }
  deploy: { if: github.event_name == 'release', steps: [run: make deploy] }
  after-deploy: { needs: deploy, steps: [uses: actions/checkout@v4, run: make smoke] }
  label: { steps: [uses: actions/labeler@v5, uses: actions/github-script@v7] }
  changes:
    outputs: { api: "${{ steps.filter.outputs.api }}" }
    steps:
      - { id: filter, uses: dorny/paths-filter@v3, with: { filters: "api: ['api/**', added|modified: '*.lock']" } }
"#,
    );
    assert_eq!(names(&all), ["api"]);
    assert_eq!(all["api"]["when"], "changed(['/api/**', '/*.lock'])");
    assert_eq!(all["api"]["needs"], Value::Null);
}

#[test]
fn local_actions_and_workflows_are_followed() {
    let repo = with(
        r#"
--- .nvmrc
v22
--- .github/workflows/ci.yml
on: pull_request
jobs:
  here: { uses: ./.github/workflows/shared.yml, with: { target: a.py } }
  there: { uses: other/repo/.github/workflows/scan.yml@v1 }
--- .github/workflows/shared.yml
on: { workflow_call: { inputs: { target: { type: string } } } }
jobs:
  lint:
    steps:
      - { id: types, uses: ./.github/types, with: { path: "${{ inputs.target }}" } }
      - parallel: [run: "echo ${{ steps.types.outputs.said }}"]
--- .github/types/action.yml
inputs: { path: {}, flags: { default: --strict } }
outputs: { said: { value: "${{ inputs.path }}" } }
runs:
  using: composite
  steps:
    - { uses: actions/setup-node@v4, with: { node-version-file: .nvmrc } }
    - { shell: bash, run: "mypy ${{ inputs.flags }} ${{ inputs.path }}" }
"#,
    );
    let all = &imported(&repo)["jobs"];
    assert_eq!(steps(&all["here-lint"]), ["mypy --strict a.py", "echo a.py"]);
    assert_eq!(all["here-lint"]["steps"][0]["origin"], ".github/types/action.yml:7");
    assert_eq!(all["here-lint"]["toolchain"]["node"], "22");
    has!(all["there"]["left_to_ci"], "a workflow of another repository");
}

#[test]
fn a_known_action_becomes_its_command_with_all_its_inputs() {
    let job = job(r#"
- { uses: astral-sh/ruff-action@v3, with: { args: format --check, src: lib, version: 0.5.0 } }
- { uses: golangci/golangci-lint-action@v6, with: { only-new-issues: true, working-directory: api } }
- { uses: nick-fields/retry@v3, with: { max_attempts: 2, timeout_minutes: 5, command: "echo start\nmake test" } }
- { uses: codespell-project/actions-codespell@v2, with: { ignore_words_list: "a,b c", check_hidden: true } }
- { uses: DavidAnson/markdownlint-cli2-action@v20, with: { globs: "**/*.md\n!old" } }
- { uses: pnpm/action-setup@v4, with: { version: 10 } }
- { uses: ruby/setup-ruby@v1, with: { bundler-cache: true } }
- { uses: pre-commit/action@v3.0.1 }
"#);
    assert_eq!(
        steps(&job),
        [
            "ruff format --check lib",
            "golangci-lint run",
            "echo start\nmake test",
            "codespell --check-hidden --skip=./.git --ignore-words-list='a,b c'",
            "markdownlint-cli2 '**/*.md' '!old'",
            "bundle install",
            "pre-commit run --all-files",
        ]
    );
    let steps = &job["steps"];
    assert_eq!(
        json!([steps[0]["packages"], steps[1]["new_only"], steps[1]["dir"], steps[2]["retries"]]),
        json!([["ruff@0.5.0"], true, "api", 1])
    );
}

#[test]
fn whatever_is_not_understood_is_a_gap() {
    for (step, expected) in [
        ("uses: someone/scanner@v1", "gate does not know this action"),
        ("uses: actions/download-artifact@v4", "it downloads the files of other jobs"),
        ("{ uses: psf/black@stable, with: { novel: 1 } }", "gate does not read the input `novel`"),
        ("{ uses: mikepenz/action-junit-report@v5, with: { fail_on_failure: true } }", "`fail_on_failure`"),
        ("{ run: make, novel: 1 }", "gate does not read the key `novel`"),
        ("run: make ${{ vars.TARGET }}", "set `import.vars.TARGET`"),
        ("{ run: make, env: { A: '${{ vars.A }}' } }", "set `import.vars.A`"),
        ("{ run: make, if: vars.ON }", "its condition reads vars.ON"),
        ("{ run: dir, shell: pwsh }", "the shell pwsh"),
        ("{ run: make, working-directory: ../other }", "outside the repository"),
        ("uses: ./absent", "has no file absent/action.yml"),
    ] {
        let first = &job(&format!("- {step}"))["steps"][0];
        has!(first["left_to_ci"], expected);
        assert_eq!(first["origin"], format!("{FILE}:5"));
    }
}

#[test]
fn a_file_that_cannot_be_read_is_reported_with_its_line() {
    for (content, line, expected) in [
        ("on: push\njobs:\n  a: b: c\n", 3, "not valid YAML"),
        ("name: a\non: Push\njobs: { a: { steps: [] } }\n", 2, "its `on` is missing"),
        ("on: push\njobs: 3\n", 2, "no table of `jobs`"),
        ("on: push\njobs:\n  a: { needs: a }\n", 3, "forms a cycle"),
        (
            "on: [push, workflow_call]\njobs:\n  a:\n    uses: ./.github/workflows/ci.yml\n",
            4,
            "limit of 12 parts",
        ),
        (
            "on: push\njobs:\n  a:\n    strategy: { matrix: { a: &n [1,2,3,4,5,6,7], b: *n, c: *n } }\n",
            4,
            "limit of 256",
        ),
    ] {
        let all = jobs(content);
        let job = &all[names(&all)[0]];
        has!(job["left_to_ci"], expected);
        assert_eq!(json!([job["runner"], job["origin"]]), json!(["unread", format!("{FILE}:{line}")]));
    }
}

#[test]
fn jobs_of_the_same_name_are_told_apart_by_their_files() {
    let workflow = "on: push\njobs: { test: { steps: [run: make] } }";
    let repo = with(&format!(
        "\n--- .github/workflows/api.yml\n{workflow}\n--- .github/workflows/e2e.yml\n{workflow}"
    ));
    let all = &imported(&repo)["jobs"];
    assert_eq!(names(all), ["api-test", "e2e-test"]);
    assert_eq!(json!([all["api-test"]["suite"], all["e2e-test"]["suite"]]), json!([null, true]));
}

#[test]
fn an_action_that_starts_a_server_is_a_service() {
    let job = job("
- uses: actions/checkout@v4
- { uses: supercharge/redis-github-action@1.8.0, with: { redis-version: 7, redis-port: 6380 } }
- { uses: ikalnytskyi/action-setup-postgres@v7, with: { username: shop } }
- run: pytest");
    let postgres = json!({ "image": "postgres", "env": { "POSTGRES_USER": "shop" } });
    assert_eq!(job["services"], json!([{ "image": "redis", "port": 6380 }, postgres]));
    assert_eq!(job["steps"].as_array().unwrap().len(), 1);
}

#[test]
fn a_job_that_never_sees_the_files_is_absent() {
    let repo = with(
        "
--- .github/workflows/ci.yml
on: pull_request
jobs: { test: { steps: [uses: actions/checkout@v4, run: pytest] } }
--- .github/workflows/labels.yml
on: pull_request
jobs:
  unlabelled: { if: join(github.event.pull_request.labels.*.name) == '', steps: [run: exit 1] }
  cloned: { if: \"!github.event.pull_request.labels[0]\", steps: [run: git -c a=b clone x ., run: pytest] }",
    );
    assert_eq!(names(&imported(&repo)["jobs"]), ["cloned", "test"]);
}

#[test]
fn a_version_file_may_be_named_from_the_workspace() {
    let step =
        "{ uses: actions/setup-node@v6, with: { node-version-file: '${{ github.workspace }}/.nvmrc' } }";
    let repo = with(&format!(
        "\n--- .nvmrc\n22\n--- {FILE}\non: pull_request\njobs: {{ ci: {{ steps: [{step}, run: jest] }} }}"
    ));
    let job = &imported(&repo)["jobs"]["ci"];
    assert_eq!(job["toolchain"]["node"], "22");
    assert_eq!(steps(job), ["jest"]);
}

#[test]
fn pnpm_s_setup_action_gives_node_and_installs() {
    let installing = job("- { uses: pnpm/setup@v3, with: { runtime: node@24 } }\n- run: pnpm test");
    assert_eq!(steps(&installing), ["pnpm install", "pnpm test"]);
    assert_eq!(installing["toolchain"]["node"], "24");
    assert_eq!(
        steps(&job("- { uses: pnpm/setup@v3, with: { install: false } }\n- run: pnpm ci")),
        ["pnpm ci"]
    );
}

#[test]
fn packages_that_setup_python_installs_become_a_step() {
    let job = job("- { uses: actions/setup-python@v6, with: { pip-install: -r dev.txt tox } }\n- run: tox");
    assert_eq!(steps(&job), ["pip install -r dev.txt tox", "tox"]);
}

#[test]
fn an_action_or_workflow_of_the_repository_may_start_with_a_dollar() {
    let repo = with(&format!(
        "
--- {FILE}
on: pull_request
jobs: {{ ci: {{ uses: $/.github/workflows/inner.yml }} }}
--- .github/workflows/inner.yml
on: workflow_call
jobs: {{ a: {{ steps: [{{ uses: actions/checkout@v6, with: {{ path: code }} }}, uses: $/prepare] }} }}
--- prepare/action.yml
runs: {{ using: composite, steps: [{{ run: make, shell: bash, working-directory: code }}] }}"
    ));
    let jobs = imported(&repo)["jobs"].take();
    assert_eq!(steps(&jobs[names(&jobs)[0].to_string()]), ["make"]);
}

#[test]
fn entries_that_differ_only_in_a_server_s_version_become_the_newest() {
    let jobs = jobs(
        r#"
on: pull_request
jobs:
  test:
    strategy: { matrix: { image: ["postgres:9.6", "postgres:16-alpine", "postgres:12", "mysql:8"] } }
    services: { db: { image: "${{ matrix.image }}" } }
    steps: [{ run: make test }]
"#,
    );
    assert_eq!(names(&jobs), ["test-mysql-8", "test-postgres-16-alpine"]);
}

#[test]
fn a_key_that_only_names_an_entry_does_not_keep_it_apart() {
    let mut entries =
        ["{ name: Python 3.11, python: '3.11', db: 16 }", "{ name: Python 3.9, python: '3.9', db: 13 }"];
    for _ in 0..2 {
        let jobs = jobs(&format!(
            "
on: pull_request
jobs:
  test:
    strategy: {{ matrix: {{ include: [{}] }} }}
    services: {{ db: {{ image: 'postgres:${{{{ matrix.db }}}}' }} }}
    steps: [{{ uses: actions/setup-python@v5, with: {{ python-version: '${{{{ matrix.python }}}}' }} }}, run: make test]",
            entries.join(", ")
        ));
        assert_eq!(names(&jobs), ["test"]);
        assert_eq!(jobs["test"]["toolchain"], json!({ "python": "3.9 || 3.11" }));
        has!(jobs["test"]["services"], "postgres:16");
        entries.reverse();
    }
    let by_toolchain = "
on: pull_request
jobs:
  tox:
    strategy: { matrix: { include: [{ name: lint, py: '3.10' }, { name: test, py: '3.11' }] } }
    steps: [{ uses: actions/setup-python@v5, with: { python-version: '${{ matrix.py }}' } }, run: tox]";
    assert_eq!(names(&jobs(by_toolchain)), ["tox-lint", "tox-test"]);
}

#[test]
fn a_step_that_only_installs_python_becomes_the_toolchain() {
    let job = job("- run: uv python install 3.12\n- run: make test");
    assert_eq!(
        (steps(&job), &job["toolchain"]),
        (vec!["make test".to_owned()], &json!({ "python": "3.12" }))
    );
}

#[test]
fn a_linter_s_action_gives_the_release_that_it_would_install() {
    for (step, packages) in [
        ("uses: psf/black@25.9.0", json!(["black@25.9.0"])),
        ("uses: psf/black@stable", json!(["black"])),
        ("{ uses: psf/black@stable, with: { version: '~= 23.0' } }", json!(["black~=23.0"])),
        ("{ uses: psf/black@stable, with: { use_pyproject: true } }", Value::Null),
    ] {
        assert_eq!(job(&format!("- {step}"))["steps"][0]["packages"], packages, "{step}");
    }
}

#[test]
fn only_another_machine_s_rust_target_is_a_gap() {
    for (target, count) in [("x86_64-unknown-linux-gnu", 1), ("wasm32-wasip1", 2)] {
        let setup = format!("- {{ uses: dtolnay/rust-toolchain@stable, with: {{ targets: {target} }} }}");
        assert_eq!(steps(&job(&format!("{setup}\n- run: cargo test"))).len(), count);
    }
}

#[test]
fn a_configuration_variable_comes_from_the_settings() {
    let workflow = "on: pull_request
env: { HOSTS: '${{ vars.HOSTS }}' }
jobs: { ci: { steps: [{ run: 'sh test.sh ${{ vars.Mode }}' }] } }";
    let repo = with(&format!("\n--- {FILE}\n{workflow}"));
    has!(repo.left("").concat(), "set `import.vars.HOSTS`");
    repo.write(
        ".gate/stack.toml",
        "extends = 'gate:stack'\nimport.vars = { HOSTS = 'localhost', MODE = 'fast' }",
    );
    let job = &imported(&repo)["jobs"]["ci"];
    assert_eq!(job["env"]["HOSTS"], "localhost");
    assert_eq!(steps(job), ["sh test.sh fast"]);
}
