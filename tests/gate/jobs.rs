//! Jobs, imports, `always` and the names that conditions from CI need.

use std::process::Stdio;

use rustix::process::{Pid, Signal, kill_process};

use crate::support::{Repo, eventually};

const STACK: &str = "extends = 'gate:stack'\n";

fn with_saved_import(stack: &str) -> Repo {
    let repo = Repo::new();
    repo.write(".gate/ci.toml", "[jobs.lint]\nenv.A = 'ci'\nsteps = [{ run = 'echo imported' }]\n");
    repo.write(".gate/stack.toml", format!("{STACK}{stack}"));
    repo
}

#[test]
fn the_teams_files_change_an_imported_job() {
    let repo = with_saved_import("[jobs.lint]\nenv.B = 'team'\nextend-steps = [{ run = 'echo added' }]\n");
    has!(
        repo.gate("show quick --all").stdout,
        "env.A = \"ci\"",
        "env.B = \"team\"",
        "echo imported",
        "echo added"
    );
    assert!(!repo.gate("list").stdout.contains("ci.toml"));
    assert_eq!(repo.gate("validate").code, 0);
}

#[test]
fn a_misspelt_change_to_an_imported_job_is_refused() {
    let message = with_saved_import("jobs.lnit.when = false\n").refused("validate");
    has!(message, "the job `lnit` has no steps", "did you mean `lint`?", ".gate/stack.toml:2");
}

#[test]
fn the_saved_import_is_validated() {
    let repo = with_saved_import("");
    repo.edit(".gate/ci.toml", "run =", "rnu =");
    has!(repo.refused("validate"), ".gate/ci.toml:3", "did you mean `run`?");
    has!(repo.refused("validate ci"), ".gate/ci.toml:3");
}

#[test]
fn a_pipeline_called_ci_is_still_a_pipeline() {
    let repo = Repo::new();
    repo.write(".gate/ci.toml", "steps.a.run = 'true'\n");
    has!(repo.gate("list").stdout, ".gate/ci.toml");
    assert_eq!(repo.gate("validate").code, 0);
    repo.run("ci").is("PASS");
}

#[test]
fn each_mistake_in_a_job_says_what_to_write() {
    for (mistake, expected) in [
        ("steps = [{ run = 'echo {{ matrix.pyhton }}' }]\nmatrix.python = ['3']", "did you mean `python`?"),
        ("steps = [{ run = 'true' }]\nmatrix.python = []", "nothing would run"),
        ("steps = [{ run = 'true' }]\nservices = ['postgress']", "did you mean `postgres`?"),
        ("steps = [{ run = 'true' }]\ntoolchain.nodejs = '22'", "did you mean `node`?"),
        ("steps = [{ run = 'true' }]\nrunner = 'github'", "unknown runner"),
        ("steps = [{ run = 'true' }]\nneeds = 'j'", "cycle"),
        ("steps = [{ run = 'true', when = 'job.faild' }]", "did you mean `failed`?"),
        (
            "steps = [{ run = 'echo {{ job.steps.b.status }}' }, { name = 'b', run = 'true' }]",
            "unknown earlier step",
        ),
        ("steps = [{ name = 'a' }]", "has no action"),
        ("steps = [{ run = 'true', matrix.a = [1] }]", "put it on the job"),
        ("steps = [{ run = 'true' }]\n[steps.j]\nrun = 'true'", "already the name of a step"),
        ("steps = [{ run = 'true' }]\n[steps.s]\nrun = 'true'\nnew_only = true", "only on a job's step"),
        ("steps = [{ run = 'true' }]\n[steps.s]\nrun = 'echo {{ job.temp }}'", "no `job` here"),
    ] {
        has!(Repo::with(&format!("[jobs.j]\n{mistake}\n")).refused("validate p"), expected, ".gate/p.toml:");
    }
}

#[test]
fn a_clean_up_runs_after_a_failure_and_passes_the_failure_on() {
    for mode in ["run-all", "fail-fast"] {
        let repo = Repo::with(&format!(
            "mode = '{mode}'
            steps.work.run = 'false'
            steps.tidy = {{ needs = 'work', always = true, run = 'true' }}
            steps.next = {{ needs = 'tidy', run = 'true' }}"
        ));
        assert_eq!(repo.run("p").is("FAIL").statuses(), ["work failed", "tidy passed", "next upstream"]);
    }
}

#[test]
fn a_clean_up_does_not_run_if_nothing_before_it_started() {
    let repo = Repo::with(
        "mode = 'fail-fast'
        steps.first = { run = 'false', exclusive = true }
        steps.work.run = 'true'
        steps.tidy = { after = 'work', always = true, run = 'true' }",
    );
    assert_eq!(repo.run("p -j 1").statuses(), ["first failed", "work upstream", "tidy upstream"]);
}

#[test]
fn a_clean_up_runs_after_one_interrupt_and_a_second_ends_it() {
    let repo = Repo::with(
        "steps.work.run = 'touch working; sleep 300'
        steps.tidy = { after = '*', always = true, run = 'touch tidying; sleep 300' }",
    );
    let mut child = repo.gate_command("run p").stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    for file in ["working", "tidying"] {
        eventually(file, || repo.exists(file));
        kill_process(Pid::from_child(&child), Signal::INT).unwrap();
    }
    assert_eq!(child.wait().unwrap().code(), Some(130));
}

#[test]
fn conditions_see_the_branch_and_the_change() {
    let repo = Repo::with(
        "scope = 'changed'
        steps.names.value = \"branch ~ ' ' ~ default_branch\"
        steps.code = { run = 'true', when = \"changed('src/**', '!*.md')\" }
        steps.any.run = 'true'",
    );
    repo.branch().write("src/notes.md", "");
    let run = repo.run("p");
    assert_eq!(run.step("names")["output"], "change main");
    assert_eq!(run.status("code"), "not_applicable");
    assert_eq!(repo.run("p --scope full").status("code"), "passed");
    assert_eq!(repo.write("src/a.py", "").run("p").status("code"), "passed");

    repo.sh("git checkout -q --detach");
    assert_eq!(repo.env("GITHUB_HEAD_REF", "feature").run("p").step("names")["output"], "feature main");
}

#[test]
fn every_pipeline_takes_a_timeout() {
    let repo = Repo::with("steps.slow.run = 'sleep 300'\nsteps.own = { run = 'sleep 0.5', timeout = '5m' }");
    assert_eq!(repo.run("p --timeout 100ms").is("BLOCKED").statuses(), ["slow unverified", "own passed"]);
    has!(repo.refused("run p --timeout=soon"), "not a length of time");
}

#[test]
fn a_failed_instance_is_reported_with_its_item() {
    let repo = Repo::with("steps.t = { for_each = ['api', 'shop'], run = 'test {{ item }} = api' }");
    has!(repo.gate("run p").stdout, "t[1] (shop) failed");
}

#[test]
fn a_step_reads_the_files_that_an_earlier_one_wrote() {
    let repo = Repo::with(
        "steps.Make.run = 'echo made > {{ out }}/file'
        steps.read = { needs = 'Make', run = 'cat {{ steps.Make.out }}/file' }",
    );
    assert_eq!(repo.run("p").is("PASS").step("read")["output"], "made");
}
