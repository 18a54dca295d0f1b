//! A build that checks need runs before them.

use super::{with, workflow};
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
    for (manifest, more) in
        [(r#""main": "dist/a.js","#, entry), ("", &workflow(&["npm run build", "npm test"])), ("", team)]
    {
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
fn turbo_s_graph_builds_what_a_member_depends_on_even_if_that_has_not_changed() {
    let repo = with(
        r#"
--- package.json
{ "workspaces": ["*"], "scripts": { "test": "turbo test" } }
--- turbo.json
{ "tasks": { /* upstream first */ "test": { "dependsOn": ["^build"] } } }
--- lib/package.json
{ "name": "lib", "scripts": { "build": "make-lib" } }
--- app/package.json
{ "name": "app", "dependencies": { "lib": "*" }, "scripts": { "test": "try-app" } }"#,
    );
    repo.spies(&["npm"]).branch().write("app/a.js", "").run("check").is("PASS");
    assert_eq!(repo.trace(), ["npm run build", "npm run test"]);
}

#[test]
fn cmake_builds_in_gate_s_own_folder_with_the_declared_options() {
    let job = workflow(&["mkdir build && cd build && cmake -DUTILS=ON .. && make && ctest"]);
    let repo = with(&["\n--- CMakeLists.txt\nenable_testing()", &job].concat());
    repo.spies(&["cmake", "ctest"]).run("--only tests");
    let trace: Vec<String> = repo.trace().into_iter().filter(|line| !line.ends_with("--version")).collect();
    assert!(
        trace.len() == 3 && trace[0].ends_with("-DUTILS=ON") && trace[2].starts_with("ctest"),
        "{trace:?}"
    );
}

#[test]
fn a_build_that_several_jobs_repeat_runs_once_and_may_end_with_a_tool_that_waits_for_builds() {
    let scripts = r#"{ "scripts": { "build": "gulp clear && bun ./build.ts", "postbuild": "publint", "test": "jest" } }"#;
    let jobs = workflow(&["npm run build", "MODE=old npm run build", "npm test"]);
    let repo = with(&["\n--- build.ts\n--- package.json\n", scripts, &jobs].concat());
    let planned = repo.planned("").join("\n");
    has!(planned, ": publint");
    assert_eq!(planned.matches(": bun ./build.ts").count(), 1, "{planned}");
}

#[test]
fn a_task_s_arguments_do_not_reach_the_build_before_it() {
    let files = r#"
--- package.json
{ "workspaces": ["a"] }
--- turbo.json
{ "tasks": { "lint": { "dependsOn": ["build"] } } }
--- a/package.json
{ "name": "a", "scripts": { "lint": "mystery", "build": "maker" } }"#;
    let planned =
        with(&[files, &workflow(&["npx turbo run lint -- --quick"])].concat()).planned("").join("\n");
    assert_eq!(planned.matches("--quick").count(), 1, "{planned}");
}
