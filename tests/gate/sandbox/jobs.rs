//! What a job's steps share, and what they cannot touch.

use super::job;
use crate::support::Repo;

#[test]
fn steps_share_a_copy_of_the_tree_and_leave_the_user_s_alone() {
    let repo = job(
        "",
        &[
            "{ name = 'edit', run = 'grep -x edited a.txt; test ! -e .env; echo job >a.txt; echo job >.env; rm b.txt' }",
            "{ name = 'look', run = 'test \"$(git status --porcelain)\" = \"$(printf \" M a.txt\\n D b.txt\")\"' }",
        ],
    );
    repo.write(".gitignore", ".env\n").write("a.txt", "first\n").write("b.txt", "").commit();
    repo.write("a.txt", "edited\n").write(".env", "mine");
    for _ in 0..2 {
        assert_eq!(repo.run("p").is("PASS").statuses(), ["j:edit passed", "j:look passed"]);
    }
    assert_eq!(
        (repo.read("a.txt"), repo.read(".env"), repo.status()),
        ("edited\n".into(), "mine".into(), " M a.txt\n".into())
    );
}

#[test]
fn a_step_passes_variables_outputs_and_programs_to_later_ones() {
    let first = r#"{ name = "first", run = '''
        printf 'A=1\nB<<END\ntwo\nlines\nEND\n' >>"$GATE_ENV"; echo 'word=a; b' >>"$GATE_OUTPUT"
        mkdir own; echo 'echo mine' >own/greet; chmod +x own/greet; echo "$PWD/own" >>"$GATE_PATH"''' }"#;
    let second = r#"{ name = "second", env.A = "own", run = 'echo $A $B {{ job.steps.first.outputs.word }} $(greet) $C' }"#;
    let never = r#"{ name = "never", when = "job.steps.first.outputs.word == 'other'", run = "false" }"#;
    for keys in ["env.C = 'job'", "env.C = 'job'\nsandbox = false"] {
        let run = job(keys, &[first, second, never]).run("p").is("PASS");
        assert_eq!(run.step("j:second")["output"], "own two lines a; b mine job");
    }
}

#[test]
fn a_failure_stops_the_job_but_not_its_clean_up() {
    let steps = [
        "{ name = 'hint', run = 'false', advisory = true }",
        "{ name = 'test', run = 'touch made; false' }",
        "{ name = 'later', run = 'true' }",
        "{ name = 'clean', run = 'rm made', always = true, when = \"job.failed and job.steps.hint.status == 'failed'\" }",
    ];
    let run = job("", &steps).run("p").is("FAIL");
    assert_eq!(run.statuses(), ["j:hint passed", "j:test failed", "j:later upstream", "j:clean passed"]);
}

#[test]
fn choosing_a_step_brings_in_the_earlier_ones() {
    let repo = job(
        "",
        &[
            "{ name = 'a', run = 'touch made' }",
            "{ name = 'b', run = 'rm made' }",
            "{ name = 'c', run = 'false' }",
        ],
    );
    let run = repo.run("p --only j:b").is("PASS");
    assert_eq!((run.status("j:a"), run.status("j:b")), ("passed", "passed"));
}

#[test]
fn each_entry_of_a_matrix_has_its_own_sandbox() {
    let repo = job(
        "matrix.word = ['a', 'b']",
        &["{ name = 'only', run = 'set -C; echo {{ matrix.word }} >made; grep a made' }"],
    );
    assert_eq!(repo.run("p").is("FAIL").statuses(), ["j[a]:only passed", "j[b]:only failed"]);
}

#[test]
fn a_server_that_a_step_leaves_running_ends_with_the_job() {
    let repo = job(
        "",
        &[
            "{ run = 'sleep 600 >/dev/null 2>&1 & echo $! >$SIDE/pid' }",
            "{ run = 'kill -0 $(cat $SIDE/pid)' }",
        ],
    );
    repo.run("p").is("PASS");
    repo.sh("! grep -qs sleep /proc/$(cat $SIDE/pid)/cmdline");
}

#[test]
fn a_pass_after_a_retry_is_reported_and_not_reused() {
    let repo = Repo::with(
        "[steps.t]\nretries = 2\ncache = true\nrun = 'echo >>$SIDE/trace; echo try; [ $(wc -l <$SIDE/trace) = 2 ]'",
    );
    assert_eq!(repo.run("p").is("PASS_WITH_WARNINGS").findings(), ["low t passed-on-retry"]);
    repo.run("p").is("FAIL");
    assert_eq!(repo.trace().len(), 5);
}

#[test]
fn findings_of_a_whole_command_have_their_place_in_the_user_s_tree() {
    let repo = job("", &["{ name = 'types', run = 'echo \"$PWD/a.py:1: error: wrong  [misc]\"; exit 1' }"]);
    assert_eq!(repo.write("a.py", "a = 1\n").run("p").is("FAIL").findings(), ["high j:types a.py:1 misc"]);
}

#[test]
fn a_pipeline_that_extends_nothing_finds_the_project_s_tools() {
    for keys in ["", "sandbox = true"] {
        let repo = Repo::with(&format!("[steps.t]\nrun = 'from-node'\n{keys}"));
        repo.write(".gitignore", "node_modules\n")
            .script("node_modules/.bin/from-node", "true")
            .run("p")
            .is("PASS");
    }
}

#[test]
fn where_gate_cannot_confine_the_user_approves_each_text_once() {
    let repo = crate::declared::with(&crate::declared::workflow(&["mystery one"])).env("GATE_CONFINE", "0");
    has!(repo.spies(&["mystery"]).run("").is("BLOCKED").reasons(), "gate setup");
    has!(repo.refused("setup"), "mystery one");
    assert_eq!(repo.trace(), [""; 0]);
    assert_eq!(repo.gate("setup --yes").code, 0);
    repo.run("").is("PASS");
    repo.edit(".github/workflows/ci.yml", "one", "two").run("").is("BLOCKED");
    assert_eq!(repo.trace(), ["mystery one"]);
    let repo = repo.env("CI", "true");
    repo.run("--scope full").is("BLOCKED");
    repo.env("GITHUB_ACTIONS", "true").run("--scope full").is("PASS");
}

#[test]
fn a_clean_up_that_fails_after_an_unverified_step_is_no_fault() {
    let run = job(
        "",
        &["{ name = 'a', run = 'no-such-program' }", "{ name = 'b', run = 'rm made', always = true }"],
    )
    .run("p");
    assert_eq!(run.is("BLOCKED").statuses(), ["j:a unverified", "j:b unverified"]);
}

#[test]
fn a_job_sees_the_tags_and_the_base_branch_and_cannot_change_the_user_s_repository() {
    let script = "git describe --tags --abbrev=0; git diff --name-only origin/main HEAD; git remote; git tag -d v1 >/dev/null; git branch -qD main";
    let repo = job("", &[&format!("{{ name = 'git', run = '{script}' }}")]);
    repo.commit().sh("git tag v1");
    repo.branch().write("a.txt", "").commit().write("b.txt", "");
    let before = repo.sh("git for-each-ref");
    for scope in ["changed", "full"] {
        assert_eq!(
            repo.run(&format!("p --scope {scope}")).is("PASS").step("j:git")["output"],
            "v1\na.txt\nb.txt"
        );
    }
    assert_eq!(repo.sh("git for-each-ref"), before);
}

#[test]
fn a_step_finds_the_start_of_the_change_also_on_the_default_branch() {
    let job = crate::declared::workflow(&[
        "git diff --name-only ${{ github.event.pull_request.base.sha }} HEAD >$SIDE/trace",
    ]);
    let repo = crate::declared::with(&job);
    repo.commit().run("--scope full").is("PASS");
    assert_eq!(repo.trace(), [""; 0]);
    repo.write("a.txt", "").run("").is("PASS");
    assert_eq!(repo.trace(), ["a.txt"]);
}

#[test]
fn a_script_that_walks_the_tree_does_not_meet_the_users_environment() {
    let files = "\n--- .gitignore\n.venv\n--- pyproject.toml\n--- lint.sh\n! find . -name other.py | grep .";
    let repo = crate::declared::with(&[files, &crate::declared::workflow(&["sh lint.sh"])].concat());
    repo.write(".venv/lib/other.py", "").run("--scope full").is("PASS");
}

#[test]
fn origin_names_the_repository_and_takes_no_push() {
    let repo =
        job("", &["{ name = 'git', run = 'git remote get-url origin; ! git push --quiet origin HEAD' }"]);
    repo.commit().sh("git remote add origin ssh://deploy:hunter2@git.invalid/acme/shop.git");
    assert_eq!(repo.run("p").is("PASS").step("j:git")["output"], "https://git.invalid/acme/shop");
}

#[test]
fn a_job_that_judges_the_title_is_left_to_ci_and_a_condition_on_the_title_is_not() {
    let repo = Repo::new();
    let workflow = "on: pull_request
jobs:
  title:
    runs-on: ubuntu-latest
    steps: [{ run: ./check-title, env: { TITLE: '${{ github.event.pull_request.title }}' } }]
  tests:
    if: ${{ !contains(github.event.pull_request.title, 'WIP') }}
    runs-on: ubuntu-latest
    steps: [{ name: suite, run: ./suite }]
";
    repo.write(".github/workflows/ci.yml", workflow).script("check-title", "[[ $TITLE == feat:* ]]");
    let run =
        repo.script("suite", "test $GITHUB_ACTIONS = true").commit().run("check --scope full").is("PASS");
    assert_eq!(run.status("tests:suite"), "passed", "{:?}", run.statuses());
    has!(run.record["not_checked"].to_string(), "title");
}
