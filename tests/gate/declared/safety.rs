//! Nothing that is no check is ever started.

use super::{PYTHON, with, workflow};

#[test]
fn nothing_that_installs_or_publishes_is_started_however_deep_it_lies() {
    let scripts = r#"
--- package.json
{ "scripts": {
  "check:links": "links", "check:deep": "bash scripts/check.sh", "check:mixed": "npm ci && links --mixed && git push",
  "deploy": "links --deploy", "check:fetch": "pnpm dlx something", "check:word": "eslint $(npm publish)"
} }
--- a.js
--- scripts/check.sh
links --deep
if [ -n "$RELEASE" ]; then "$(dirname "$0")/more.sh"; fi
--- scripts/more.sh
make -C docs check
--- docs/Makefile
check: pages
pages:
	git -C .. push origin pages
--- upload.sh
links --upload"#;
    let commands = [
        "npm run check:links",
        "npm run check:deep",
        "npm run check:mixed",
        "npm run check:fetch",
        "npm run check:word",
        "npm run deploy",
        "bash upload.sh",
        "sudo links --root",
        "git tag shipped",
    ];
    let repo = with(&[scripts, &workflow(&commands)].concat());
    repo.tool("npm", r#"[ "$*" != "run check:links" ] || exec links; links "npm $*""#);
    repo.spies(&["links", "sudo", "make", "pnpm", "eslint"]).commit().run("check").is("PASS");
    let mut trace = repo.trace();
    trace.sort();
    assert_eq!(
        (trace, repo.sh("git tag")),
        (vec!["links".to_owned(), "links --mixed".to_owned()], String::new())
    );
    has!(
        repo.left("").join("\n"),
        "git -C .. push origin pages",
        "would download",
        "bash upload.sh",
        "it needs sudo",
        "eslint $(npm publish)"
    );
}

#[test]
fn a_workflow_s_values_never_become_shell() {
    let repo = with(
        &[
            PYTHON,
            r#"
--- .github/workflows/ci.yml
on: pull_request
jobs:
  ci:
    runs-on: ubuntu-latest
    strategy: { matrix: { odd: ["a.py; touch made", "$(touch made)"] } }
    steps:
      - run: ruff check ${{ matrix.odd }}
      - run: ruff check "${{ github.event.pull_request.title }}"
      - run: flake8 a.py
        env: { TOKEN: "${{ secrets.API_KEY }}" }
      - run: mypy "$ODD" '{{ 1 + 1 }}'
        env: { ODD: "${{ matrix.odd }}", TOKEN: "${{ secrets.GITHUB_TOKEN }}" }
"#,
        ]
        .concat(),
    );
    repo.spies(&["ruff", "mypy", "flake8"]).run("check --jobs 1");
    assert!(!repo.exists("made"));
    let endings: Vec<String> =
        repo.trace().iter().map(|line| line.split("--show-error-codes ").last().unwrap().into()).collect();
    assert_eq!(endings, ["a.py; touch made {{ 1 + 1 }}", "$(touch made) {{ 1 + 1 }}"]);
    has!(
        repo.left("").join("\n"),
        "ruff check ${{ … }} <- ci.yml:7: it needs a value that only CI has",
        "flake8 a.py <- ci.yml:9: it needs a secret"
    );
}

#[test]
fn scripts_that_call_each_other_end() {
    let repo = with(
        "\n--- package.json\n{ \"scripts\": { \"lint\": \"npm run more\", \"more\": \"npm run lint\" } }",
    );
    has!(repo.left("").join("\n"), "npm run lint <- package.json:1: it calls itself");

    let scripts: Vec<String> = (0..15)
        .map(|n| format!(r#""check:{n}": "{}""#, vec![format!("npm run check:{}", n + 1); 8].join(" && ")))
        .collect();
    let repo = with(&format!("\n--- package.json\n{{ \"scripts\": {{ {} }} }}", scripts.join(",")));
    has!(repo.left("").join("\n"), "over the limit of 20000 commands");
}

#[test]
fn a_script_that_hides_a_push_is_not_started_and_its_tests_are_then_unverified() {
    let files = "
--- package.json
{ \"scripts\": { \"test\": \"sh a.sh\", \"lint\": \"xo\" } }
--- a.js
--- Makefile
V := $(shell pip install a)
all:
\twork
--- b/Makefile
all: a.o
%.o:
\tgit push";
    for (script, runs) in [
        ("trap 'git push' EXIT", false),
        ("eval 'git push'", false),
        ("eval \"$next\"", false),
        ("sh <<END\ngit push\nEND", false),
        ("for s in *.sh; do sh \"$s\"; done", false),
        ("for s in *.sh; do \"./$s\"; done", false),
        ("work | xargs -n 1 curl", false),
        ("make all", false),
        ("make -C b", false),
        ("trap 'rm -r \"$dir\"' EXIT; command -v work; \"$CC\" a.c; \"$dir/work\"", true),
    ] {
        let repo = with(&format!("{files}\n--- a.sh\n{script}"));
        let plan = repo.gate("plan --format json").json();
        assert_eq!(plan["not_checked"][0]["blocks"] != true, runs, "{script}: {}", plan["not_checked"]);
        assert_eq!(plan["steps"].to_string().contains("npm run test"), runs, "{script}");
    }
}

#[test]
fn a_declaration_that_a_change_breaks_blocks() {
    let repo = with(&[PYTHON, "\n--- Makefile\nlint:\n\truff check", &workflow(&["make lint"])].concat());
    repo.branch().edit("Makefile", "\t", "    ");
    has!(repo.run("").is("BLOCKED").reasons(), "a recipe must start with a tab");
    has!(repo.left("")[0], "Makefile:2");
}

#[test]
fn neither_a_file_s_ending_nor_its_folder_makes_it_a_check() {
    let files = "\n--- scripts/use_other.py\n--- ci/notify.py\n--- docs/render.js\n--- tests/smoke.py\n--- check_names.py\n--- Makefile\nproto-py:\n\tprotoc a";
    let commands = [
        "python scripts/use_other.py",
        "python ci/notify.py",
        "node docs/render.js",
        "make proto-py",
        "python tests/smoke.py",
        "python check_names.py",
    ];
    let repo = with(&[files, &workflow(&commands)].concat());
    let planned: Vec<String> =
        repo.planned("").iter().map(|line| line.rsplit(' ').next().unwrap().into()).collect();
    assert_eq!(planned, ["tests/smoke.py", "check_names.py"]);
    assert_eq!(repo.left("").iter().filter(|line| line.contains("its name does not say")).count(), 4);
}

#[test]
fn a_script_that_installs_behind_a_prefix_or_fails_on_uncommitted_work_is_named() {
    for (line, why) in [
        ("${PREFIX}pip install a && ${PREFIX}mystery", "installs"),
        ("go generate && git diff --exit-code", "uncommitted work"),
        ("[ -z \"$(git status --porcelain)\" ]", "uncommitted work"),
    ] {
        let repo = with(&["\n--- check.sh\n", line, &workflow(&["sh check.sh"])].concat());
        assert_eq!(repo.planned(""), [""; 0]);
        has!(repo.left("").concat(), why);
    }
}

#[test]
fn a_file_that_computes_its_folder_runs_and_is_still_followed() {
    let files = "\n--- ci/test.sh\ncd \"$(git rev-parse --show-toplevel)\"\nmystery\n--- ci/lint.sh\ncd \"$HERE\"\nmystery\n./other.sh\n--- ci/other.sh\ngit push";
    let repo = with(&[files, &workflow(&["sh ci/test.sh", "sh ci/lint.sh"])].concat());
    assert_eq!(repo.planned(""), ["script:ci/test.sh <- ci.yml:6: sh ci/test.sh"]);
    has!(repo.left("").concat(), "sh ci/lint.sh <- ci.yml:7: it runs `git push`");
}

#[test]
fn a_function_of_make_hides_no_push() {
    for recipe in [
        "$(foreach d,a b,(cd $(d) && git push) &&) true",
        "$(if $(A),git push,true)",
        "$(call SEND,a)",
        "$(LOOP)",
    ] {
        let makefile = format!(
            "\n--- Makefile\nSEND = git push $(1)\nLOOP = $(foreach d,a,git push;)\nlint:\n\t{recipe}"
        );
        let repo = with(&[makefile, workflow(&["make lint"])].concat());
        assert_eq!(repo.planned(""), [""; 0], "{recipe}");
    }
}

#[test]
fn a_file_that_checks_what_gate_did_not_build_is_named() {
    let repo = with(&["\n--- check_wheel.py", &workflow(&["uv build", "python check_wheel.py"])].concat());
    has!(
        repo.left("").concat(),
        "python check_wheel.py <- ci.yml:7: it follows `uv build`, which gate does not run"
    );
}

#[test]
fn a_script_neither_publishes_a_manual_nor_tells_npx_to_download() {
    for command in ["mkdocs gh-deploy", "npx -y mystery", "npm exec --yes -- mystery"] {
        let files = format!("\n--- package.json\n{{ \"scripts\": {{ \"lint\": \"{command}\" }} }}");
        assert_eq!(with(&files).planned(""), [""; 0], "{command}");
    }
}
