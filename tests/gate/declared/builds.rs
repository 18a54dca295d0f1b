//! A build that checks need runs before them.

use super::{PYTHON, with, workflow};
use crate::support::Repo;

/// Its build copies `src.txt`, and its test wants that to hold `good`.
fn package(manifest: &str, more: &str) -> Repo {
    let repo = with(&format!(
        "\n--- package.json\n{{ {manifest} \"scripts\": {{ \"build\": \"copy\", \"test\": \"compare\" }} }}\n--- .gitignore\ndist\n--- src.txt\ngood{more}"
    ));
    repo.tool(
        "npm",
        "case $2 in build) mkdir -p dist; cp src.txt dist/a.js;; test) grep good dist/a.js;; esac",
    );
    repo
}

#[test]
fn a_fresh_build_comes_first_wherever_the_repository_shows_that_it_must() {
    let entry = "\n--- a.test.js\nrequire('./dist/a.js')";
    let team = "\n--- .gate/stack.toml\nextends = 'gate:stack'\nsteps.node-build.first = true";
    for (manifest, more) in [(r#""main": "dist/a.js","#, entry), ("", team)] {
        for pipeline in ["quick", "check"] {
            let repo = package(manifest, more);
            let run = repo.branch().run(pipeline).is("PASS");
            assert_eq!(
                (run.status("node-build"), &run.step("node-build")["stage"]),
                ("passed", &"build".into())
            );
            repo.write("src.txt", "bad").run(&format!("{pipeline} --only tests")).is("FAIL");
        }
    }
}

#[test]
fn a_build_that_nothing_needs_stays_in_its_stage() {
    let repo = package(r#""main": "dist/a.js","#, "\n--- a.test.js\nrequire('./src.txt')");
    assert_eq!(repo.run("").statuses(), ["node-test failed", "node-build upstream"]);
    assert_eq!(repo.run("check").statuses(), ["node-test failed"]);
}

#[test]
fn a_check_that_needs_a_sandboxed_build_never_sees_the_user_s_old_output() {
    let repo = package(r#""main": "dist/a.js","#, "\n--- a.test.js\nrequire('./dist/a.js')");
    repo.write("dist/a.js", "good but old").write("src.txt", "bad").run("").is("FAIL");
    assert_eq!(repo.read("dist/a.js"), "good but old");
}

#[test]
fn a_known_builder_runs_before_the_tools_that_follow_it_in_a_job() {
    let repo =
        with(&["\n--- package.json\n{}\n--- a.js", &workflow(&["npx vite build", "npx oxlint ."])].concat());
    repo.spies(&["oxlint", "vite"]).run("check").is("PASS");
    assert!(repo.trace()[0] == "vite build" && repo.trace()[1].starts_with("oxlint"), "{:?}", repo.trace());
}

#[test]
fn a_go_build_that_names_its_output_runs_as_it_is_written() {
    let repo = with(&["\n--- go.mod\nmodule a\n--- a.go", &workflow(&["go build -o app ."])].concat());
    assert_eq!(repo.planned("--only ci"), ["ci:go-build-o-app-. <- ci.yml:6: go build -o app ."]);
}

#[test]
fn tests_find_the_program_that_cargo_built_before_them_in_their_job() {
    let files = "\n--- Cargo.toml\n[package]\nname = 'a'\n--- src/main.rs\n--- .gitignore\ntarget";
    let repo = with(&[files, &workflow(&["cargo build", "cargo test --lib"])].concat());
    let built = r#"echo '{"reason":"build-finished","success":true}'"#;
    repo.tool("cargo", &format!("case $1 in build|test) echo $1 >>$SIDE/trace; {built} ;; esac")).run("");
    assert_eq!(repo.trace(), ["build", "test"]);
}

#[test]
#[cfg(target_os = "linux")]
fn a_build_of_ci_may_generate_a_tracked_file_anew() {
    let repo =
        with(&["\n--- package.json\n{}\n--- components.d.ts\nold", &workflow(&["vite build"])].concat());
    repo.tool("vite", "echo new >components.d.ts").commit();
    has!(repo.run("").is("PASS").record["notes"], "vite-build changed components.d.ts");
    assert_eq!(repo.read("components.d.ts"), "old\n");

    // In CI, another job would read the file as it is committed.
    let other = "on: pull_request\njobs: { types: { steps: [{ run: tsc --noEmit }] } }";
    repo.tool("tsc", "true").write(".github/workflows/types.yml", other).commit().run("").is("FAIL");
}

#[test]
#[cfg(target_os = "linux")]
fn a_data_file_that_the_tests_of_ci_rewrite_is_put_back_after_reruns_too() {
    let other = "\n--- .github/workflows/lint.yml\non: pull_request\njobs: { lint: { steps: [{ run: ruff check }] } }";
    let repo = with(&[PYTHON, "\n--- site.toml\nold", other, &workflow(&["pytest"])].concat());
    let pytest = |case: &str, code: u8| {
        let report = format!(
            "<testsuite><testcase classname='a' name='test_a' file='a.py'>{case}</testcase></testsuite>"
        );
        format!(
            "echo $$ >site.toml; for word; do case $word in --junitxml=*) echo \"{report}\" >\"${{word#*=}}\";; esac; done; exit {code}"
        )
    };
    repo.tool("ruff", "echo []").tool("pytest", &pytest("", 0)).commit();
    has!(repo.run("").is("PASS").record["notes"], "pytest changed site.toml");
    assert_eq!(repo.read("site.toml"), "old\n");

    let run = repo.tool("pytest", &pytest("<failure message='no'/>", 1)).run("");
    has!(run.is("FAIL").record["notes"], "pytest changed site.toml");
    assert_eq!(repo.read("site.toml"), "old\n");

    repo.tool("ruff", "cat site.toml >/dev/null; echo []").tool("pytest", &pytest("", 0));
    has!(repo.run("").is("FAIL").reasons(), "pytest changed site.toml during the run");
}

#[test]
fn a_type_check_that_ci_does_not_run_is_skipped_while_a_package_that_it_imports_is_not_built() {
    let files = r#"
--- package.json
{ "workspaces": ["lib"], "devDependencies": { "lib": "*", "typescript": "*" } }
--- tsconfig.json
{}
--- lib/package.json
{ "name": "lib", "main": "./dist/a.js" }
--- .gitignore
dist
node_modules
--- node_modules/a
--- build.sh"#;
    let repo = with(&[files, &workflow(&["sh build.sh"])].concat());
    repo.tool("tsc", "test ! -e a.ts || { echo 'a.ts(1,1): error TS2307: Cannot find module.'; exit 2; }");
    let run = repo.branch().write("a.ts", "import 'lib'").run("").is("PASS");
    has!(run.record["steps"], "needs the build of lib");
    repo.write("lib/dist/a.js", "").run("").is("FAIL");
}

#[test]
fn a_first_step_goes_before_the_checks_of_a_team_s_own_stages_that_it_does_not_wait_for() {
    let repo = crate::support::Repo::with(
        "stages.style = {}
         steps.fetch = { stage = 'style', run = 'true' }
         steps.generate = { run = 'sleep 0.3; touch $SIDE/made', first = true, needs = 'fetch' }
         steps.read = { stage = 'style', run = 'test -e $SIDE/made' }",
    );
    repo.run("p").is("PASS");
}
