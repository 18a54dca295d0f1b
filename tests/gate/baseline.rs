//! Rules that compare a metric with its value on the base.

use std::process::Stdio;

use rustix::process::Signal;

use crate::processes::{ends, signal};
use crate::support::{Repo, eventually};

const RULE: &str = "rules.fell = { when = 'metrics.score < base.metrics.score', verdict = 'FAIL' }";

/// A change on top of a base whose score is 80. The pipeline comes with the change.
fn scored(command: &str) -> Repo {
    let repo = Repo::new();
    repo.write("score", "80").branch();
    let steps = format!(
        "steps.measure = {{ run = '{command}', metrics.score = 'output | float' }}
        steps.other.run = 'echo other >> $LOG'"
    );
    repo.write(".gate/p.toml", format!("{steps}\n{RULE}")).commit();
    let log = repo.outside("log").display().to_string();
    repo.env("LOG", log)
}

#[test]
fn a_metric_may_not_fall_and_the_base_is_measured_once() {
    let repo = scored("tee -a $LOG < score; echo >> $LOG");
    let run = repo.write("score", "79").run("p").is("FAIL");
    has!(run.record["notes"], "on the base, score is 80");
    repo.write("score", "81").run("p").is("PASS");
    let mut log: Vec<String> =
        repo.read("../log").replace("other", " other ").split_whitespace().map(str::to_owned).collect();
    log.sort();
    assert_eq!(log, ["79", "80", "81", "other", "other"]);
    assert_eq!(repo.sh("ls .gate/out/runs | wc -l").trim(), "2");
    assert_eq!(repo.status(), " M score\n");
}

#[test]
fn an_unchanged_metric_has_not_fallen_in_its_last_digit() {
    let repo = scored("cat score");
    repo.edit(".gate/p.toml", "output | float", "(output | float) / 87 * 100");
    repo.run("p").is("PASS");
    repo.run("p").is("PASS");
}

#[test]
fn a_base_that_cannot_be_measured_blocks_even_behind_a_guard() {
    let repo = scored("cat new");
    repo.write("new", "1").edit(".gate/p.toml", "when = '", "when = 'base.metrics.score is defined and ");
    has!(repo.run("p").is("BLOCKED").reasons(), "cannot be measured on the base: measure fails there");
}

#[test]
fn a_metric_that_the_base_lacks_can_be_guarded() {
    let repo = scored("cat new");
    repo.write("new", "1").edit(".gate/p.toml", "run = 'cat", "when = \"exists('new')\", run = 'cat");
    repo.run("p").is("BLOCKED");
    repo.edit(".gate/p.toml", "when = 'metrics", "when = 'base.metrics.score is defined and metrics");
    repo.run("p").is("PASS");
}

#[test]
fn a_measure_of_only_the_changed_files_is_not_compared() {
    let repo = scored("cat {{ files }}");
    repo.write("score", "81").edit(".gate/p.toml", "run = 'cat", "files = 'score', run = 'cat").commit();
    repo.sh("git checkout -q main; git checkout change -- .gate; git commit -qm p; git checkout -q change; git merge -q main");
    has!(repo.run("p --scope changed").is("BLOCKED").reasons(), "measured only the changed files");
}

#[test]
fn measuring_the_base_ends_with_the_gate_that_asked() {
    for (sent, exit) in [(Signal::INT, Some(130)), (Signal::KILL, None)] {
        let repo = scored("if grep -q 80 score; then echo $$ > $LOG; sleep 300; fi; cat score");
        repo.write("score", "81");
        let mut child =
            repo.gate_command("run p").stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        eventually("the base is measured", || {
            repo.exists("../log") && repo.read("../log").lines().any(|line| line != "other")
        });
        signal(&child, sent);
        assert_eq!(child.wait().unwrap().code(), exit);
        ends(&repo, "../log");
    }
}

/// A release whose tests write this lcov report for `a.js`, which has a line for each entry.
fn covered(repo: &Repo, hits: &[u8]) {
    let lines: String = (1..).zip(hits).map(|(line, hit)| format!("DA:{line},{hit}\n")).collect();
    repo.write("lcov", format!("SF:a.js\n{lines}end_of_record\n"));
    repo.write("a.js", (0..hits.len()).map(|line| format!("f({line});\n")).collect::<String>());
}

#[test]
fn release_can_hold_coverage_to_the_base_and_the_changed_lines_to_a_floor() {
    let repo = Repo::new();
    repo.write(
        ".gate/release.toml",
        "extends = 'gate:release'
        stages.rubric.when = false
        [steps.suite]
        stage = 'tests'
        run = 'cp lcov {{ out }}/lcov'
        parse = { format = 'lcov', file = '{{ out }}/lcov', stage = 'coverage' }",
    );
    covered(&repo, &[1, 1, 1, 1, 1, 1]);
    covered(repo.branch(), &[1, 1, 1, 1, 1, 1, 1, 0]);
    repo.run("release").is("SHIP");
    has!(
        repo.run("release --coverage_may_not_fall").is("NO-SHIP").reasons(),
        "fell from 100",
        "test 1 more line"
    );
    has!(
        repo.run("release --changed_coverage_floor=60").is("NO-SHIP").reasons(),
        "50",
        "of the changed lines"
    );
    repo.run("release --changed_coverage_floor=50").is("SHIP");

    repo.sh("git branch -D main");
    has!(repo.run("release --changed_coverage_floor=50").is("BLOCKED").reasons(), "no base to compare with");
}

#[test]
fn a_metric_of_a_jobs_step_is_measured_with_the_steps_before_it() {
    let repo = Repo::new();
    repo.write("score", "80").branch();
    let job = "[jobs.j]
        matrix.n = [1, 2]
        steps = [{ run = 'cp score copy' }, { run = 'cat copy', metrics.score = 'output | float' }]";
    repo.write(".gate/p.toml", format!("{RULE}\nmetrics.score.combine = 'sum'\n{job}"));
    has!(repo.write("score", "79").run("p").is("FAIL").record["notes"], "on the base, score is 160");
    repo.write("score", "80.5").run("p").is("PASS");
}
