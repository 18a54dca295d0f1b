//! A result depends on what its step was seen to touch, and being observed changes nothing for the step.

use std::io::Write;
use std::net::TcpListener;
use std::sync::LazyLock;

use rustix::process::Signal;

use super::reuses;
use crate::processes::{ends, signal, started};
use crate::support::{Repo, eventually, fixture, text};

static TRICK: LazyLock<String> = LazyLock::new(|| {
    let program = format!("{}/trick", env!("CARGO_TARGET_TMPDIR"));
    let source = fixture("observe/trick.rs");
    Repo::plain().sh(&format!("rustc --edition=2024 -o '{program}' '{}'", source.display()));
    program
});

/// A cached step with these keys that runs a script, and notes each run beside the repository.
fn step_with(keys: &str, script: &str) -> Repo {
    let repo = Repo::with(&format!("[steps.a]\nrun = 'check'\n{keys}"));
    repo.tool("check", &format!("set -e; echo >>\"$(dirname \"$0\")/../runs\"\n{script}"));
    repo.write("data", "one").write("unread", "one").write(".gitignore", "dist\nlib\n*.db\n").commit();
    repo
}

fn step(script: &str) -> Repo {
    step_with("cache = true", script)
}

fn build(script: &str) -> Repo {
    step_with("category = 'build'\ncache.only_observed = true", script)
}

fn trick(name: &str) -> Repo {
    step(&format!("'{}' {name}", *TRICK))
}

#[test]
fn each_way_to_depend_on_a_path_counts_and_nothing_else_does() {
    for (before, script, change) in [
        ("", "cat data", "echo two >data"),
        ("", "test -f data", "echo two >data"),
        ("", "test -e later || true", "touch later"),
        ("", "cat no/such/file || true", "mkdir -p no/such"),
        ("mkdir d", "ls d", "touch d/new"),
        ("mkdir -p d/e; echo 1 >d/e/f", "find d -type f -size +0", "echo 2 >d/e/f"),
        ("mkdir d; echo 1 >d/f", "cd d; cat f", "echo 2 >d/f"),
        ("echo 1 >../far", "cat ../far", "echo 2 >../far"),
        ("mkdir lib; echo 1 >lib/f", "cat lib/f", "echo 2 >lib/f"),
        ("ln -s data link; cp data same", "cat link", "ln -sf same link"),
        ("mkdir -p ../x/y; echo 1 >../x/f; ln -s ../x/y link", "cat link/../f", "echo 2 >../x/f"),
        ("", "stat -f later >/dev/null 2>&1 || true", "touch later"),
        ("", "cat /proc/self/cwd/data", "echo two >data"),
        ("cp /bin/sh ../sh; echo '#!../sh' >s; chmod +x s", "./s", "echo >>../sh"),
        ("", "cat /dev/null", "printf '#!/bin/sh\\n' >../bin/cat; chmod +x ../bin/cat"),
        ("", "git rev-parse HEAD", "git commit -q --allow-empty -m more"),
        ("", "cp data ../copy; cat ../copy; rm ../copy", "echo two >data"),
        ("mkdir d; echo 1 >d/f", "rmdir d 2>/dev/null || cat d/f", "echo 2 >d/f"),
        ("", "mkdir -p lib; echo made >lib/f", "rm lib/f"),
    ] {
        let repo = step(script);
        repo.sh(before);
        assert!(!reuses(&repo, "") && reuses(repo.write("unread", "two"), ""), "{script}");
        repo.sh(change);
        assert!(!reuses(&repo, ""), "{script}; {change}");
    }
}

#[test]
fn a_folder_that_the_step_replaces_with_a_link_is_followed() {
    let made = "mkdir -p ../made/in; test ! -e ../made/in/data; rm -r ../made";
    let repo = step(&format!(
        "{made}; mkdir ../other; ln -s \"$PWD\" ../other/in; mv ../other ../made; cat ../made/in/data; rm -r ../made"
    ));
    assert_eq!(
        [reuses(&repo, ""), reuses(&repo, ""), reuses(repo.write("data", "two"), "")],
        [false, true, false]
    );
}

#[test]
fn a_call_that_goes_round_the_c_library_is_seen() {
    let repo = trick("raw");
    assert!(!reuses(&repo, "") && reuses(repo.write("unread", "two"), ""));
    has!(repo.write("data", "two").sh("$GATE plan p"), "changed: data");
}

#[test]
fn a_search_for_folders_is_no_read_where_the_step_says_that_it_walks() {
    let repo = step_with(
        "cache.walks = true",
        "for f in data unread; do test -e $f/x || test -f $f; done; test -s data",
    );
    assert!(!reuses(&repo, "") && reuses(repo.write("unread", "two"), ""));
    assert!(!reuses(repo.write("data", "two"), ""));
    repo.sh("rm unread; mkdir unread; touch unread/x");
    assert!(!reuses(&repo, ""));
}

#[test]
fn an_earlier_state_finds_its_result_again() {
    let repo = step("cat \"$(cat choice)\"");
    assert!(!reuses(repo.write("choice", "data"), "") && !reuses(repo.write("choice", "unread"), ""));
    assert!(reuses(repo.write("choice", "data"), ""));
}

#[test]
fn a_tools_cache_is_no_input_and_other_state_keeps_a_step_from_being_cached() {
    let repo = step("mkdir -p .mypy_cache; cat .mypy_cache/n || true; echo $$ >.mypy_cache/n; ls -a");
    assert!(!reuses(&repo, ""));
    repo.sh("rm -r .mypy_cache");
    assert!(reuses(&repo, ""));

    let repo = step("n=$(cat count.db); echo $((n + 1)) >count.db");
    assert!(!reuses(repo.write("count.db", "0"), "") && !reuses(&repo, ""));
    has!(repo.sh("$GATE plan p"), "it reads count.db and then changes it");
}

#[test]
fn what_a_build_wrote_comes_back_and_the_users_files_are_not_overwritten() {
    let repo = build(
        "rm -rf dist; mkdir -p ../stage/x lib; cp data ../stage/x/app; mv ../stage dist; cp data lib/own",
    );
    assert!(!reuses(&repo, ""));
    for (damage, is_reused) in [("rm -r dist lib", true), ("echo other >dist/x/app", false)] {
        repo.sh(damage);
        assert_eq!(reuses(&repo, ""), is_reused, "{damage}");
        assert_eq!([repo.read("dist/x/app"), repo.read("lib/own")], ["one", "one"]);
    }
    assert!(!reuses(repo.write("lib/own", "mine"), ""), "only the build itself may overwrite this");
    assert!(!reuses(repo.write("dist/stale", ""), "") && !repo.exists("dist/stale"));
}

#[test]
fn an_incremental_build_is_not_put_back_in_part() {
    let repo = build("mkdir -p dist; for f in data unread; do cmp -s $f dist/$f || cp $f dist/$f; done");
    for (data, unread) in [("1", "1"), ("2", "1"), ("2", "2"), ("2", "1"), ("1", "1"), ("1", "2")] {
        repo.write("data", data).write("unread", unread).run("p").is("PASS");
        assert_eq!([repo.read("dist/data"), repo.read("dist/unread")], [data, unread]);
    }
}

#[test]
fn a_build_that_is_not_observed_runs_each_time() {
    let repo = build("mkdir -p dist; cp data dist").env("GATE_OBSERVE", "0");
    assert!(!reuses(&repo, "") && !reuses(&repo, ""));
}

#[test]
fn another_clone_shares_a_result_unless_its_surroundings_differ() {
    for (script, surroundings, is_shared) in [
        ("cat data; ls; test -e ../settings || true", "", true),
        ("test -e ../settings || true", "touch settings", false),
        ("cat ../sibling/f || true", "", false),
        ("cat ../sibling/f", "mkdir sibling; echo 1 >sibling/f", true),
        ("mkdir -p dist; cp data dist", "", true),
        ("mkdir -p dist; pwd >dist/where", "", false),
    ] {
        let repo = build(script);
        let earlier_folder = repo.outside("sibling").display().to_string();
        let repo = repo.env("OLDPWD", earlier_folder);
        assert!(!reuses(repo.write("../sibling/f", "1\n"), ""));
        repo.sh(&format!(
            "mkdir -p ../far/away; git clone -q . ../far/away/clone; cd ../far/away; {surroundings}"
        ));
        let clone = repo.outside("far/away/clone");
        assert_eq!(repo.at(clone).run("p").step("a")["cached"], is_shared, "{script}");
    }
}

#[test]
fn a_run_in_gates_own_checkout_reuses_its_results() {
    let repo = Repo::with("steps.a = { run = 'ls {{ out }}; cat data', cache = true }");
    repo.write("data", "one").commit().write("data", "staged").sh("git add data; echo other >data");
    assert_eq!([0, 1].map(|_| repo.run("p --scope staged").step("a")["cached"] == true), [false, true]);
    repo.sh("git add data; echo third >data");
    assert_eq!(repo.run("p --scope staged").step("a")["output"], "other");
}

#[test]
fn work_that_cannot_be_seen_makes_every_file_count() {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let asking = trick(&format!("ask {}", server.local_addr().unwrap()));
    std::thread::spawn(move || {
        server.incoming().for_each(|asker| asker.unwrap().write_all(b"fine").unwrap())
    });
    assert_eq!([reuses(&asking, ""), reuses(&asking, "")], [false, false]);
    for repo in [trick("ring"), trick("listener"), step_with("cache.observe = false", "true")] {
        assert_eq!([reuses(&repo, ""), reuses(&repo, "")], [false, true]);
        assert!(!reuses(repo.write("unread", "two"), "") && !reuses(repo.write("lib/ignored", ""), ""));
    }
    let repo = trick("own-servers");
    assert!(!reuses(&repo, "") && reuses(repo.write("unread", "two"), ""));
}

#[test]
fn what_cannot_work_under_observation_runs_without_it_and_the_report_says_so() {
    let privileged = step("../privileged; grep NoNewPrivs /proc/self/status");
    privileged.sh("cp /bin/true ../privileged; chmod u+s ../privileged");
    let unobserved = privileged.sh("grep NoNewPrivs /proc/self/status");
    for (repo, output, why) in
        [(privileged, unobserved.trim(), "gains privileges"), (trick("debugger"), "", "ptrace")]
    {
        let first = repo.run("p").is("PASS");
        assert_eq!(text(&first.step("a")["output"]), output);
        has!(text(&first.list("notes")[0]), "a was stopped and started again unobserved");
        has!(text(&first.list("notes")[0]), why);
        assert!(reuses(&repo, ""));
        let later = repo.write("../runs", "").write("unread", "two").run("p").is("PASS");
        assert_eq!((repo.read("../runs").as_str(), later.list("notes").len()), ("\n", 0));
    }
}

#[test]
fn a_signal_never_fails_a_call() {
    for name in ["signals", "ignored-signal", "signals-amid-writes ../made"] {
        let repo = trick(name);
        repo.run("p").is("PASS");
        assert_eq!(repo.read("../runs"), "\n", "{name}");
    }
}

#[test]
fn a_signal_still_ends_the_wait_for_a_named_pipe() {
    step_with("cache = true\ntimeout = '20s'", &format!("'{}' signal-at-pipe ../pipe", *TRICK))
        .run("p")
        .is("PASS");
}

/// A step in the sandbox that does a trick.
fn sandboxed_trick(words: &str) -> Repo {
    let repo = Repo::with(&format!(
        "[steps.a]\nrun = './trick {words}'\ncache = true\nsandbox = true\ntimeout = '60s'"
    ));
    repo.sh(&format!("cp '{}' trick", *TRICK));
    repo
}

#[test]
fn signals_work_as_usual_where_the_sandbox_gives_a_path_another_place() {
    for name in ["signals-amid-writes", "signal-at-pipe"] {
        let path = format!("/tmp/gate-test-{}-{name}", std::process::id());
        sandboxed_trick(&format!("{name} {path}")).run("p").is("PASS");
        assert!(!std::path::Path::new(&path).exists());
    }
}

#[test]
fn a_command_can_have_a_seccomp_listener_of_its_own() {
    for repo in [trick("listener"), sandboxed_trick("listener")] {
        let run = repo.run("p").is("PASS");
        if cfg!(target_arch = "x86_64") {
            has!(text(&run.list("notes")[0]), "a was stopped and started again");
        }
        assert_eq!(
            repo.write("unread", "three").run("p").is("PASS").list("notes"),
            [] as [serde_json::Value; 0]
        );
    }
}

#[test]
fn a_script_with_background_jobs_sees_every_file() {
    sees_every_file("sh -c 'for f in t/*; do [ -f $f ] && echo $f; grep -q ok $f & done; wait' | wc -l");
}

/// Observes a script that must print how many of the 300 files in `t` it found. `GATE_ROUNDS` says how often.
pub fn sees_every_file(script: &str) {
    let repo = step(&format!("cat round >/dev/null; {script}"));
    for number in 0..300 {
        repo.write(&format!("t/{number}"), "ok\n");
    }
    let rounds = std::env::var("GATE_ROUNDS").map_or(3, |rounds| rounds.parse().unwrap());
    for round in 0..rounds {
        let run = repo.write("round", round.to_string()).run("p").is("PASS");
        assert_eq!(text(&run.step("a")["output"]), "300", "round {round}");
    }
    assert_eq!(repo.read("../runs").len(), rounds, "each round starts the script once");
    assert!(reuses(repo.write("unread", "two"), ""), "the script was observed");
}

#[test]
fn a_step_that_fails_amid_signals_is_not_run_again() {
    let repo = step(
        "sh -c 'for n in $(seq 200); do [ -f data ]; true & done; wait'; [ -e made.db ] || { touch made.db; exit 1; }",
    );
    repo.run("p").is("FAIL");
    assert_eq!(repo.read("../runs"), "\n");
}

#[test]
fn a_suspended_process_stays_suspended_until_it_is_continued() {
    let repo = step(
        "sh -c 'kill -STOP $$; touch ../went-on' & until grep -qi 'State:.T' /proc/$!/status; do sleep 0.01; done
         sleep 0.2; test ! -e ../went-on; kill -CONT $!; wait; test -e ../went-on",
    );
    repo.run("p").is("PASS");
}

#[test]
fn gate_within_gate_runs_once_and_is_seen_from_outside() {
    let repo = step("cd ../inner; \"$GATE\" run p.toml");
    repo.write("../inner/p.toml", "steps.b = { run = 'cat f', cache = true }").write("../inner/f", "1");
    repo.run("p").is("PASS");
    assert_eq!(repo.read("../runs"), "\n");
    assert!(!reuses(repo.write("../inner/f", "2"), ""));
}

#[test]
fn a_daemon_works_on_after_its_step_and_after_gate() {
    let repo = step(
        "setsid bash -c 'echo $$ >../daemon; until [ -e ../go ] || [ ! -e data ]; do sleep 0.05; done; cp data ../copy' >/dev/null 2>&1 &
         until [ -s ../daemon ]; do sleep 0.01; done",
    );
    repo.run("p").is("PASS");
    repo.write("../go", "");
    ends(&repo, "../daemon");
    assert_eq!(repo.read("../copy"), "one");
}

#[test]
fn a_step_can_clean_up_when_it_is_interrupted_or_gate_is_killed() {
    for sent in [Signal::INT, Signal::KILL] {
        let repo = step("trap 'cp data ../cleaned; exit' TERM; sleep 300 & echo $! >pid; wait");
        let mut child = started(&repo, "run p");
        signal(&child, sent);
        child.wait().unwrap();
        ends(&repo, "pid");
        eventually("the step cleans up", || repo.exists("../cleaned"));
    }
}

#[test]
fn an_observed_step_times_out_and_leaves_no_process() {
    let repo = step_with("cache = true\ntimeout = '1s'", "sleep 300 & echo $! >pid; wait");
    has!(repo.run("p").is("BLOCKED").reasons(), "timed out");
    ends(&repo, "pid");
}

#[test]
fn a_file_that_a_step_rewrites_in_a_read_only_pipeline_is_put_back() {
    let repo = step("sed -i s/one/fixed/ data; echo fixed >new.js; rm unread");
    repo.write(".gate/p.toml", format!("read_only = true\n{}", repo.read(".gate/p.toml"))).commit();
    let run = repo.write("new.js", "mine\n").run("p").is("FAIL");
    assert_eq!(["data", "new.js", "unread"].map(|file| repo.read(file)), ["one", "mine\n", "one"]);
    assert_eq!((run.findings().len(), repo.status().as_str()), (3, "?? new.js\n"));
    has!(run.list("findings")[1]["message"], "a changed new.js");
    has!(text(&run.list("findings")[1]["suggestion"]), "-mine\n+fixed");
}

#[test]
fn an_edit_that_gate_did_not_see_a_step_make_stays() {
    let repo = Repo::with(
        "read_only = true\nsteps.a = { run = 'echo fixed >a.js', cache = true }\nsteps.user = { run = 'echo mine >>a.js', after = 'a' }",
    );
    repo.write("a.js", "old\n").commit().run("p").is("FAIL");
    assert_eq!(repo.read("a.js"), "fixed\nmine\n");
}

#[test]
fn a_file_of_which_a_step_only_sets_the_times_is_an_input() {
    let repo = step("cat data; touch -c data");
    assert_eq!([reuses(&repo, ""), reuses(&repo, "")], [false, true]);
    assert!(!reuses(repo.write("data", "two"), ""));
}
