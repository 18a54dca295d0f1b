//! What a killed gate leaves behind, and a watch that has to go on or come to rest.

use std::net::TcpListener;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use rustix::process::Signal;

use crate::processes::{ends, signal, started};
use crate::release::server::free_port;
use crate::support::{Repo, eventually};

fn kill(mut gate: Child) {
    signal(&gate, Signal::KILL);
    gate.wait().unwrap();
}

#[test]
fn the_commands_of_a_killed_gate_end() {
    let mut commands = vec!["sleep 300", "(trap '' TERM; exec sleep 300)", "env -i sleep 300"];
    if cfg!(target_os = "linux") {
        commands.push("setsid sleep 300");
    }
    for command in commands {
        let repo = Repo::with(&format!("steps.a.run = \"{command} & sleep 0.2; echo $! >pid; wait\""));
        kill(started(&repo, "run p"));
        ends(&repo, "pid");
    }
}

#[test]
fn a_service_of_a_killed_gate_does_not_block_the_next_run() {
    let port = free_port();
    let repo = Repo::with(&format!(
        "[steps.app]\nrun = \"trap '' TERM; echo $$ >service; sleep 300\"\nservice.ready = {port}\n\
        [steps.user]\nneeds = 'app'\nrun = 'test -e pid || {{ sleep 0.2; echo $$ >pid; sleep 300; }}'"
    ));
    // The test holds the port for as long as the service lives.
    let listen_after = |earlier: &str| {
        eventually("the service starts", || {
            repo.exists("service") && !["", earlier].contains(&repo.read("service").as_str())
        });
        (TcpListener::bind(("127.0.0.1", port)).unwrap(), repo.read("service"))
    };
    std::thread::scope(|threads| {
        let killed = threads.spawn(|| kill(started(&repo, "run p")));
        let (listener, first) = listen_after("");
        killed.join().unwrap();
        let next = threads.spawn(|| repo.run("p"));
        ends(&repo, "service");
        drop(listener);
        let _listener = listen_after(&first);
        next.join().unwrap().is("PASS");
    });
}

#[test]
fn a_killed_gate_ends_nothing_else() {
    let repo = Repo::with("steps.a.run = 'sleep 0.2; echo $$ >pid; sleep 300'");
    let other = Repo::with("steps.a.run = 'echo $$ >pid; until test -e go; do sleep 0.05; done'");
    let mut bystander = started(&other, "run p");
    kill(started(&repo, "run p"));
    ends(&repo, "pid");
    other.write("go", "");
    assert!(bystander.wait().unwrap().success());
}

#[test]
fn the_watchdog_signals_nothing_without_a_whole_marker() {
    let (script, digits) = (include_str!("../../src/process/watchdog.sh"), "0123456789ABCDEF".repeat(2));
    let starred = format!("GATE_TREE_{}*", &digits[1..]);
    for marker in ["", "1", "GATE_TREE_", "GATE_TREE_1", &starred, &format!("0123456789{digits}")] {
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", script, "watchdog", marker]).stdin(Stdio::null()).process_group(0);
        assert_eq!(shell.status().unwrap().code(), Some(2), "{marker}");
    }
}

#[test]
fn the_out_folder_repairs_the_files_that_hide_it() {
    let repo = Repo::with("steps.a.run = 'echo hello'");
    repo.commit().run("p");
    for damage in [": >.gitignore", "echo logs >.gitignore", "rm .gitignore", "rm biome.json"] {
        repo.sh(&format!("cd .gate/out; {damage}"));
        repo.run("p");
        assert_eq!((repo.status().as_str(), repo.exists(".gate/out/biome.json")), ("", true), "{damage}");
    }
}

/// A watch of a pipeline whose one step runs this command.
struct Watch {
    repo: Repo,
    gate: Child,
}

impl Watch {
    fn of(repo: Repo, keys: &str, command: &str) -> Self {
        repo.write(".gate/p.toml", format!("steps.a.run = 'echo run >>../runs; {command}'\n{keys}"));
        let said = std::fs::File::create(repo.outside("said")).unwrap();
        let gate = repo.gate_command("run p --watch").stdout(Stdio::null()).stderr(said).spawn().unwrap();
        Self { repo, gate }
    }

    /// Waits for it to come to rest once more, and gives the number of runs so far.
    fn rests(&self, times: usize) -> usize {
        eventually("it rests", || self.repo.read("../said").matches("watching for changes").count() >= times);
        self.repo.read("../runs").lines().count()
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        signal(&self.gate, Signal::TERM);
        self.gate.wait().unwrap();
    }
}

#[test]
fn a_watch_comes_to_rest_when_a_step_writes_a_file() {
    for (command, runs_for_an_edit) in [("echo $$ >report.txt", 1), ("touch report-$$.txt", 3)] {
        let watch = Watch::of(Repo::new(), "steps.a.cache = false", command);
        assert_eq!(watch.rests(1), 3);
        has!(watch.repo.read("../said"), "not running again for report");
        watch.repo.write("a.txt", "saved");
        assert_eq!(watch.rests(2), 3 + runs_for_an_edit);
    }
}

#[test]
fn a_file_that_is_saved_during_a_run_gets_another() {
    let repo = Repo::new();
    repo.write("a.txt", "old");
    let watch =
        Watch::of(repo, "", "cat a.txt >../seen; touch ../in; until test -e ../go; do sleep 0.02; done");
    eventually("the step starts", || watch.repo.exists("../in"));
    watch.repo.write("a.txt", "new").write("../go", "");
    assert_eq!((watch.rests(1), watch.repo.read("../seen")), (2, "new".into()));
}

#[test]
fn a_watch_outlives_folders_that_come_and_go() {
    for repo in [Repo::new(), Repo::plain()] {
        let watch = Watch::of(repo, "", "cat gen/a/b/c >../seen || true");
        watch.rests(1);
        watch.repo.sh("for _ in $(seq 60); do mkdir -p gen/d{1..40}; touch gen/d{1..40}/a; rm -r gen; done");
        watch.repo.sh("mkdir -p gen/a/b; sleep 2; echo last >gen/a/b/c");
        eventually("it runs again", || watch.repo.read("../seen") == "last\n");
    }
}
