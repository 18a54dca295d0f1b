//! A job's results are reused together, and its installs while nothing that they read has changed.

use crate::declared::{with, workflow};
use crate::support::Repo;

/// Its install reads `list.txt` and generates a file. Its test reads that, the package and `a.txt`.
fn project() -> Repo {
    let test = "\n--- test.sh\necho test >>$SIDE/trace; cat generated.txt node_modules/package; test -d data || exit; grep -q good a.txt";
    let files = "\n--- .gitignore\nnode_modules\n--- list.txt\none\n--- a.txt\ngood\n--- b.txt";
    let repo = with(&[test, files, &workflow(&["npm install", "sh test.sh"])].concat());
    repo.tool("npm", "echo install >>$SIDE/trace; mkdir -p data node_modules/lib; cp list.txt node_modules/package; echo made >generated.txt");
    repo
}

/// What has run since this was last asked.
fn ran(repo: &Repo, arguments: &str, verdict: &str) -> String {
    repo.run(&format!("--scope full {arguments}")).is(verdict);
    let trace = repo.trace().join(" ");
    repo.write("../side/trace", "");
    trace
}

#[test]
fn a_job_costs_what_changed() {
    let repo = project();
    assert_eq!(ran(&repo, "", "PASS"), "install test");
    assert_eq!(ran(repo.write("b.txt", "unread"), "", "PASS"), "");
    assert_eq!(ran(repo.write("a.txt", "bad"), "", "FAIL"), "test");
    assert_eq!(ran(repo.write("a.txt", "good again"), "", "PASS"), "test");
    assert_eq!(ran(repo.write("list.txt", "two"), "", "PASS"), "install test");
    assert_eq!(ran(&repo, "--no-cache", "PASS"), "install test");
}

#[test]
fn a_file_that_git_starts_to_ignore_or_that_appears_counts() {
    let repo = project();
    assert_eq!(ran(repo.edit("test.sh", "grep", "test ! -e stop && grep"), "", "PASS"), "install test");
    assert_eq!(ran(repo.write("stop", ""), "", "FAIL"), "test");
    assert_eq!(ran(repo.write(".gitignore", "node_modules\nstop\n"), "", "PASS"), "");
    assert_eq!(ran(repo.write(".gitignore", "node_modules\nstop\na.txt\n"), "", "BLOCKED"), "test");
}

#[test]
fn an_install_that_alters_a_tracked_file_does_not_put_an_old_one_back() {
    for alter in ["chmod +x a.txt", "echo more >>a.txt"] {
        let repo = project();
        repo.tool("npm", &format!("mkdir -p data node_modules; {alter}"));
        assert_eq!(ran(&repo, "", "PASS"), "test");
        assert_eq!(ran(repo.write("a.txt", "bad"), "", "FAIL"), "test");
    }
}

#[test]
fn what_an_install_wrote_is_put_back_in_its_turn() {
    let steps = workflow(&[
        "npm install",
        "echo early >made.txt",
        "npm install --prefix b",
        "grep late made.txt a.txt -c; grep late made.txt",
    ]);
    let repo = with(&["\n--- a.txt\nlate", &steps].concat());
    repo.tool("npm", "echo install >>$SIDE/trace; [ -z \"$2\" ] || echo late >made.txt");
    assert_eq!(ran(&repo, "", "PASS"), "install install");
    assert_eq!(ran(repo.write("a.txt", "later"), "", "PASS"), "");
}

#[test]
fn packages_that_a_later_step_changed_are_installed_again() {
    for file in ["package", "lib/generated.js"] {
        let repo = project();
        repo.edit("test.sh", "grep", &format!("echo other >node_modules/{file}; grep"));
        assert_eq!(ran(&repo, "", "PASS"), "install test");
        assert_eq!(ran(repo.write("a.txt", "good too"), "", "PASS"), "install test");
    }
}

#[test]
fn a_tool_s_cache_of_compiled_code_is_no_change_to_the_packages() {
    let repo = project();
    repo.edit("test.sh", "grep", "echo other >node_modules/cli.js.cache; grep");
    assert_eq!(ran(&repo, "", "PASS"), "install test");
    assert_eq!(ran(repo.write("a.txt", "good too"), "", "PASS"), "test");
}

#[test]
fn a_step_that_reads_git_s_history_runs_again_after_a_commit() {
    let repo = with(&workflow(&["echo test >>$SIDE/trace; git log -1 --format=%s | grep -qv wip"]));
    assert_eq!(ran(repo.commit(), "", "PASS"), "test");
    assert_eq!(ran(&repo, "", "PASS"), "");
    repo.sh("git commit -q --allow-empty -m wip");
    assert_eq!(ran(&repo, "", "FAIL"), "test");
}

#[test]
fn setup_warms_the_workspace_and_installs_nothing_in_the_tree() {
    let repo = project();
    has!(repo.sh("$GATE setup"), "next: `gate run`");
    has!(repo.sh("$GATE setup"), "nothing is missing");
    assert!(!repo.exists("node_modules") && !repo.exists("generated.txt"));
    assert_eq!(ran(&repo, "", "PASS"), "install test");
}

#[test]
fn setup_warms_a_workspace_that_was_deleted() {
    let repo = project();
    repo.sh("$GATE setup; rm -r \"$GATE_CACHE_DIR/workspaces\"; $GATE setup");
    assert_eq!(repo.trace(), ["install", "install"]);
    assert_eq!(ran(repo.write("../side/trace", ""), "", "PASS"), "test");
}

#[test]
fn another_path_repeats_the_installs_only_if_it_has_another_package_manager() {
    let repo = project();
    let run_with = |folder: &str| {
        repo.write("../side/trace", "").sh(&format!("PATH=$PWD/../{folder}:$PATH $GATE run --scope full"));
        repo.trace().join(" ")
    };
    repo.sh("mkdir ../empty ../other; cp $(command -v npm) ../other");
    assert_eq!(ran(&repo, "", "PASS"), "install test");
    assert_eq!([run_with("empty"), run_with("other")], ["test", "install test"]);
}

#[test]
fn a_script_gets_a_copy_of_the_user_s_packages_and_runs_again_when_they_change() {
    let repo = with(
        "\n--- package.json\n{ \"scripts\": { \"lint\": \"own\" } }\n--- .gitignore\nnode_modules\n--- node_modules/a/b\ngood",
    );
    repo.tool("npm", "echo lint >>$SIDE/trace; grep -q good node_modules/a/b");
    assert_eq!(ran(&repo, "", "PASS"), "lint");
    assert_eq!(ran(&repo, "", "PASS"), "");
    assert_eq!(ran(repo.write("node_modules/a/b", "bad"), "", "FAIL"), "lint");
}

#[test]
fn a_job_that_installs_by_a_script_starts_without_the_user_s_packages() {
    let files = "\n--- .gitignore\nnode_modules\n--- package.json\n{}\n--- node_modules/a/b\nthe user's";
    for (script, listed) in [("install-all.sh", "none"), ("check.sh", "b"), ("test-deps.sh", "b")] {
        let list = format!("\n--- {script}\n{{ ls node_modules/a || echo none; }} >>$SIDE/trace");
        let repo = with(&[files, &list, &workflow(&[&format!("sh {script}")])].concat());
        assert_eq!(ran(&repo, "", "PASS"), listed);
    }
}

#[test]
fn a_package_that_is_no_longer_asked_for_is_gone() {
    let repo = project();
    repo.tool("npm", "echo install >>$SIDE/trace; mkdir -p node_modules; touch node_modules/$(cat list.txt)");
    assert_eq!(ran(repo.write("test.sh", "cat node_modules/one"), "", "PASS"), "install");
    assert_eq!(ran(repo.write("list.txt", "two"), "", "FAIL"), "install");
    assert_eq!(ran(repo.write("test.sh", "touch node_modules/extra"), "", "PASS"), "");
    assert_eq!(ran(repo.write("test.sh", "cat node_modules/extra"), "", "FAIL"), "install");
}

#[test]
fn a_list_of_packages_among_the_docs_counts_too() {
    let repo = project();
    let install =
        "echo install >>$SIDE/trace; mkdir -p node_modules; touch node_modules/$(cat docs/requirements.txt)";
    repo.tool("npm", install).write("docs/requirements.txt", "one");
    assert_eq!(ran(repo.write("test.sh", "cat node_modules/one"), "", "PASS"), "install");
    assert_eq!(ran(repo.write("docs/requirements.txt", "two"), "", "FAIL"), "install");
}

#[test]
fn a_package_that_is_a_copy_of_the_project_s_code_follows_that_code() {
    let repo = project();
    repo.tool("npm", "mkdir -p node_modules; test -e node_modules/lib.js || cp lib.js node_modules");
    repo.write("test.sh", "grep good node_modules/lib.js").write("lib.js", "good").run("").is("PASS");
    repo.write("lib.js", "bad").run("").is("FAIL");
}

#[test]
fn a_program_that_an_install_downloaded_into_the_home_is_there_when_the_install_is_passed_over() {
    let repo = project();
    repo.tool(
        "npm",
        "echo install >>$SIDE/trace; mkdir -p ~/.cache/browser; echo 1 >~/.cache/browser/program",
    );
    for (round, expected) in ["install", "", ""].into_iter().enumerate() {
        assert_eq!(
            ran(repo.write("test.sh", format!("cat ~/.cache/browser/program # {round}")), "", "PASS"),
            expected
        );
    }
    // What a later step adds to it is not there in CI's next run.
    repo.write("test.sh", "echo 1 >~/.cache/browser/other").run("").is("PASS");
    repo.write("test.sh", "cat ~/.cache/browser/other").run("").is("FAIL");
}

#[test]
fn a_task_runner_s_cache_does_not_outlive_a_run() {
    let repo = Repo::with("jobs.j.steps = [{ run = 'npm install' }, { run = 'sh check.sh' }]");
    let script = "for cache in .turbo .nx/cache .cache/turbo node_modules/.cache/turbo node_modules/.cache/prettier .next/cache/eslint; do
  mkdir -p $(dirname $cache) && mkdir $cache || exit 1
done
echo run >>node_modules/.cache/babel
test $(wc -l <node_modules/.cache/babel) = $(cat runs)";
    repo.tool("npm", "mkdir -p node_modules").write("check.sh", script);
    repo.write("runs", "1").commit().run("p").is("PASS");
    repo.write("runs", "2").run("p").is("PASS");
}

#[test]
fn an_install_script_always_runs_and_finds_its_packages_while_they_are_current() {
    let workflow = "on: pull_request
jobs:
  ci:
    steps:
      - { uses: actions/setup-node@v4, with: { node-version: '*' } }
      - run: sh install.sh
      - run: sh test.sh";
    for (more, second) in [
        ("", "kept"),
        ("echo made >generated.js", "fresh"),
        ("echo A=1 >>$GITHUB_ENV", "fresh"),
        ("touch $RUNNER_TEMP/a", "fresh"),
    ] {
        let repo = Repo::new();
        let install = format!(
            "if [ -d node_modules ]; then echo kept; else echo fresh; mkdir node_modules; cp version node_modules; {more}\nfi"
        );
        repo.write(".github/workflows/ci.yml", workflow).write("install.sh", install).write("version", "1");
        repo.write("package.json", "{}").write("test.sh", "grep 1 node_modules/version").commit();
        let said = || repo.sh("cat $(ls -d .gate/out/runs/*/ | tail -n 1)logs/ci-sh-install*");
        repo.run("").is("PASS");
        has!(said(), "fresh");
        repo.write("test.sh", "grep -q 1 node_modules/version").run("").is("PASS");
        has!(said(), second);
        repo.write("version", "2").run("").is("FAIL");
    }
}

#[test]
fn an_install_script_that_cannot_run_over_its_packages_starts_without_them() {
    let steps =
        "[{ uses: actions/setup-node@v4, with: { node-version: '*' } }, run: sh install.sh, run: sh test.sh]";
    let repo = Repo::new();
    repo.write(".github/workflows/ci.yml", format!("on: pull_request\njobs: {{ ci: {{ steps: {steps} }} }}"));
    repo.write(
        "install.sh",
        "mkdir -p ~/.cache && mkdir node_modules ~/.cache/sdk ~/.sdk && touch ~/.sdk/tool",
    )
    .write("package.json", "{}")
    .commit();
    for round in 0..3 {
        repo.write("test.sh", format!("test -d node_modules # {round}")).run("").is("PASS");
    }
}

#[test]
fn an_install_runs_again_after_a_step_that_removes_the_packages() {
    for first in ["{ run = 'npm install --production' }, ", ""] {
        let repo = Repo::with(&format!(
            "jobs.j.steps = [{first}{{ run = 'rm -rf node_modules' }}, {{ run = 'npm install' }}, {{ run = 'cat node_modules/a' }}]"
        ));
        repo.tool("npm", "mkdir -p node_modules && touch node_modules/a").commit();
        for _ in 0..3 {
            repo.run("p").is("PASS");
        }
    }
}
