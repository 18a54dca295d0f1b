//! How commands start, end and are stopped.

use std::process::{Child, Stdio};

use rustix::process::{Pid, Signal, kill_process};

use crate::support::{Repo, eventually};

fn step(keys: &str) -> Repo {
    Repo::with(&format!("[steps.a]\n{keys}"))
}

/// Waits for the process whose id a step wrote to a file to be gone.
pub fn ends(repo: &Repo, file: &str) {
    let id = repo.read(file);
    eventually("the process ends", || {
        let state = repo.sh(&format!("ps -o stat= -p {} || true", id.trim()));
        state.trim().is_empty() || state.trim().starts_with('Z')
    });
}

/// Starts a run, and waits until a step has written `pid`.
pub fn started(repo: &Repo, arguments: &str) -> Child {
    let child = repo.gate_command(arguments).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    eventually("the step starts", || repo.exists("pid") && repo.read("pid").ends_with('\n'));
    child
}

pub fn signal(child: &Child, signal: Signal) {
    kill_process(Pid::from_child(child), signal).unwrap();
}

#[test]
fn a_crash_with_no_findings_fails_with_the_end_of_the_output() {
    let run = step("run = 'echo out of memory >&2; exit 2'\nparse = 'eslint-json'").run("p").is("FAIL");
    assert_eq!(run.findings(), ["critical a exit-code"]);
    has!(run.list("findings")[0]["message"], "out of memory");
}

#[test]
fn a_killed_tool_fails_even_when_its_findings_are_lowered() {
    let repo = step("run = 'echo a.c:1: error: x; kill -9 $$'\nparse = 'gcc'\n[severity.all]\nset = 'info'");
    assert_eq!(repo.run("p").is("FAIL").findings(), ["critical a killed", "info a a.c:1"]);
}

#[test]
fn a_time_out_is_unverified_whatever_the_exit_code() {
    let repo = step("run = \"trap 'exit 0' TERM; sleep 300 & echo $! > pid; wait\"\ntimeout = '1s'");
    has!(repo.run("p").is("BLOCKED").reasons(), "timed out after 1s");
    ends(&repo, "pid");
}

#[test]
fn a_missing_tool_is_unverified() {
    assert_eq!(step("run = 'no-such-tool --check'").run("p").is("BLOCKED").status("a"), "unverified");
    let repo = step("run = 'touch ran'\nrequires = [{ tool = 'no-such-tool', install = 'get it' }]");
    has!(repo.run("p").is("BLOCKED").reasons(), "no-such-tool is not installed", "get it");
    assert!(!repo.exists("ran"));
}

#[test]
fn an_interrupt_stops_every_process_and_writes_the_record() {
    for (sent, exit) in [(Signal::INT, 130), (Signal::TERM, 143)] {
        let repo = step("run = 'sleep 300 & echo $! > pid; wait'\n[steps.b]\nrun = 'touch b'\nafter = 'a'");
        let mut child = started(&repo, "run p");
        signal(&child, sent);
        assert_eq!(child.wait().unwrap().code(), Some(exit));
        ends(&repo, "pid");
        assert_eq!(repo.json(".gate/out/latest/run.json")["verdict"]["name"], "BLOCKED");
        assert!(!repo.exists("b"));
    }
}

#[test]
fn a_second_interrupt_kills_at_once() {
    let repo = step(
        "run = \"trap 'touch asked; sleep 2; touch late' TERM; echo $$ > pid; while :; do sleep 0.1 || :; done\"",
    );
    let mut child = started(&repo, "run p");
    signal(&child, Signal::INT);
    eventually("the step is asked to end", || repo.exists("asked"));
    signal(&child, Signal::INT);
    assert_eq!(child.wait().unwrap().code(), Some(130));
    ends(&repo, "pid");
    assert!(!repo.exists("late"));
}

#[test]
fn a_background_child_does_not_hold_the_step_open() {
    let repo = step("run = 'echo said; sleep 300 & echo $! > pid; exit 1'");
    assert_eq!(repo.run("p").is("FAIL").step("a")["output"], "said");
    ends(&repo, "pid");
}

#[test]
fn a_tool_gets_no_stdin() {
    let repo = step("run = 'cat'");
    assert_eq!(repo.sh("echo typed | $GATE run p --format json | grep -c typed || true"), "0\n");
}

#[test]
fn a_failure_within_a_pipe_or_a_list_counts() {
    step("run = 'false | cat'").run("p").is("FAIL");
    step("run = \"false\\ntrue\"").run("p").is("FAIL");
}

#[test]
fn seventy_thousand_paths_run_in_batches_with_one_result() {
    let repo = Repo::plain();
    repo.write(".gate/p.toml", "[steps.a]\nfiles = '*.js'\nrun = './tool {{ files }}'\nparse = 'gcc'");
    repo.script(
        "tool",
        r#"printf '%s\n' "$@" >> seen; case " $* " in *-00007.js*) echo "$1:1: error: bad"; exit 1; esac"#,
    );
    repo.sh("mkdir sources; cd sources; seq -f 'a-file-with-a-long-name-%05g.js' 70000 | xargs touch");
    let run = repo.run("p").is("FAIL");
    assert_eq!((run.statuses(), run.findings().len()), (vec!["a failed".to_owned()], 1));
    assert_eq!(
        repo.sh("wc -l < seen; sort -u seen | wc -l").split_whitespace().collect::<Vec<_>>(),
        ["70000"; 2]
    );
}

#[test]
fn odd_names_reach_the_tool_as_one_file_each() {
    let names =
        ["-x.js", "[id].tsx", "$route.ts", "a b.py", "é.ts", "it's.js", "q\".js", "a\nb.js", "$(touch x).js"];
    let repo = step("files = ['*.{js,ts,tsx,py}']\nrun = 'cat {{ files }}'");
    repo.branch();
    names.iter().for_each(|name| _ = repo.write(name, "+"));
    for scope in ["changed", "full"] {
        assert_eq!(
            repo.run(&format!("p --scope {scope}")).is("PASS").step("a")["output"],
            "+".repeat(names.len())
        );
    }
}

#[test]
fn hook_variables_serve_gate_and_not_its_steps() {
    let repo = step("files = '*.js'\nrun = 'test -z \"${GIT_DIR:-}${GIT_INDEX_FILE:-}\"; echo {{ files }}'");
    repo.write("a.js", "").write("b.js", "").commit().write("b.js", "edited");
    repo.sh("cp .git/index .git/other; GIT_INDEX_FILE=.git/other git add b.js");
    let repo = repo.env("GIT_DIR", ".git").env("GIT_INDEX_FILE", ".git/other");
    assert_eq!(repo.run("p --scope staged").is("PASS").step("a")["output"], "b.js");
}

#[test]
fn a_closed_stdout_leaves_the_exit_code_to_the_verdict() {
    for (command, exit) in [("seq 40000", "0\n"), ("seq 40000; false", "1\n")] {
        let repo = step(&format!("run = '{command}'"));
        assert_eq!(
            repo.sh("$GATE run p -v --format json 2>&1 | head -1 > /dev/null; echo ${PIPESTATUS[0]}"),
            exit
        );
    }
}

#[test]
fn the_log_has_all_the_output_and_the_record_its_start() {
    let repo = step("run = 'seq 500000; echo done >&2'");
    let run = repo.run("p").is("PASS");
    assert_eq!(repo.read(run.step("a")["log"].as_str().unwrap()).lines().count(), 500_001);
    assert_eq!(run.step("a")["output_cut"], true);
}

/// The stand-in says that it goes on after a failed `[[ ]]`, as bash 3.2 does, and keeps the script that it is then given.
#[test]
fn an_old_bash_gets_a_check_after_each_command_that_it_would_pass_over() {
    let command = "echo é '[[ (' >/dev/null; f() (exit 3); if [[ a = b ]]; then ((0)); fi; ! [[ a = b ]]; (f) || echo $?; ((0)); echo no";
    let repo = step(&format!("run = \"\"\"{command}\"\"\""));
    let bash = repo.sh("command -v bash");
    let old = format!(
        "#!{bash}[ \"$3\" != -ec ] || exit 0\necho \"${{@: -1}}\" >../script\nexec {} \"$@\"\n",
        bash.trim()
    );
    repo.tool("bash", "").write("../bin/bash", old);
    assert_eq!(repo.run("p").is("FAIL").step("a")["output"], "3");
    has!(
        repo.read("../script"),
        "'[[ (' >",
        "f() { (exit 3); gate_status $?; };",
        "{ ((0)); gate_status $?; }; echo no"
    );
}
