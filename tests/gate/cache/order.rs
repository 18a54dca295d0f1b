use rustix::process::Signal;

use crate::processes::{ends, signal, started};
use crate::support::{Repo, eventually};

#[test]
fn the_second_run_starts_the_longest_chain_first() {
    let repo = Repo::with(
        "[steps]\nshort.run = 'echo short >>../order'\nfirst.run = 'echo first >>../order'\nlong = { needs = 'first', run = 'echo long >>../order; sleep 1.5' }",
    );
    assert_eq!(
        repo.sh("$GATE run p -j1 >&2; $GATE run p -j1 >&2; xargs <../order"),
        "short first long first long short\n"
    );
}

/// `early` ends only once `late` has started.
fn staged(early: &str, late: &str) -> Repo {
    Repo::with(&format!(
        "mode = 'fail-fast'\nstages = {{ one = {{}}, two.after = 'one' }}
        steps.early = {{ stage = 'one', timeout = '20s', run = 'until [ -s pid ]; do sleep 0.02; done; {early}' }}
        steps.late = {{ stage = 'two', run = 'echo $$ >pid; echo >>../runs; {late}' }}"
    ))
}

#[test]
fn a_later_stage_starts_early_runs_once_and_counts_in_its_turn() {
    let repo = staged("sleep 0.2", "exit 1");
    assert_eq!(repo.run("p --speculate -j2").is("FAIL").statuses(), ["early passed", "late failed"]);
    assert_eq!(repo.read("../runs"), "\n");
}

#[test]
fn a_failure_cancels_what_started_early_and_leaves_the_record_of_the_ordered_run() {
    for late in ["sleep 300", "exit 1"] {
        let repo = staged("sleep 0.2; exit 1", late);
        let early = repo.run("p --speculate -j2");
        ends(&repo, "pid");
        let ordered = repo.run("p");
        assert_eq!(
            (early.step("late"), early.findings(), early.reasons().split('(').next()),
            (ordered.step("late"), ordered.findings(), ordered.reasons().split('(').next())
        );
    }
}

#[test]
fn nothing_starts_early_without_an_idle_core_or_before_what_it_needs() {
    let steps = "steps.a = { stage = 'one', run = 'sleep 0.3; touch made' }\nsteps.b = { stage = 'two', run = 'rm made' }";
    Repo::with(&format!("stages = {{ one = {{}}, two.after = 'one' }}\n{steps}"))
        .run("p --speculate -j1")
        .is("PASS");
    Repo::with(&format!("stages = {{ one = {{}}, two.needs = 'one' }}\n{steps}"))
        .run("p --speculate -j2")
        .is("PASS");
}

#[test]
fn an_interrupt_stops_what_started_early() {
    let repo = staged("sleep 300", "sleep 300");
    let mut run = started(&repo, "run p --speculate -j2");
    signal(&run, Signal::INT);
    assert_eq!(run.wait().unwrap().code(), Some(130));
    ends(&repo, "pid");
}

#[test]
fn a_watch_reruns_what_a_saved_file_concerns() {
    let repo = Repo::with(
        "steps.a = { files = '*.a', run = 'cat {{ files }}; echo a >>../runs; echo 1 >pid' }\nsteps.b = { files = '*.b', after = 'a', run = 'cat {{ files }}; echo b >>../runs' }",
    );
    repo.write(".gitignore", "pid").write("x.a", "").write("x.b", "");
    let mut watch = started(&repo, "run p --watch --report json=last.json");
    let runs = |count: &str| {
        eventually("the run ends", || {
            repo.sh("ls .gate/out/runs/*/run.json 2>/dev/null | wc -l").trim() == count
        })
    };
    runs("1");
    repo.write("x.b", "saved");
    runs("2");
    repo.write("new/folder/y.a", "");
    runs("3");
    signal(&watch, Signal::TERM);
    assert_eq!((watch.wait().unwrap().code(), repo.read("../runs")), (Some(143), "a\nb\nb\na\n".into()));
}
