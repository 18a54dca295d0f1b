//! The verdict is about one tree, and nothing uncommitted is lost.

use crate::support::{Repo, Run, text};

/// A read-only pipeline whose one step stands for whatever happens in mid-run.
fn during(command: &str) -> Repo {
    let repo = Repo::with("read_only = true\n[steps.a]\nrun = 'bash -e ../command'");
    repo.write("../command", command).write("a.js", "old\n").write("data.txt", "old\n").commit();
    repo
}

#[track_caller]
fn spoils(repo: &Repo, file: &str) -> Run {
    let run = repo.run("p").is("FAIL");
    assert_eq!(run.findings(), [format!("critical read_only {file} read-only")]);
    run
}

/// The content of the copy that some words name.
#[track_caller]
fn kept(repo: &Repo, words: &serde_json::Value) -> String {
    let words = text(words);
    let copy = regex::Regex::new(r"\.gate/out/originals/.*?\.orig\b").unwrap().find(&words);
    repo.read(copy.unwrap_or_else(|| panic!("no copy is named: {words}")).as_str())
}

#[test]
fn any_change_to_a_tracked_file_fails_and_names_it() {
    for command in ["echo fixed >> a.js", "rm a.js", "chmod +x a.js", "echo new > a.js; git commit -qam edit"]
    {
        spoils(&during(command), "a.js");
    }
}

#[test]
fn an_edit_to_a_new_file_fails_and_so_does_code_that_appears() {
    for file in ["new.py", "new.json", "src/build/new.py"] {
        let repo = during(&format!("echo edited > {file}"));
        spoils(repo.write("src/build/old.py", "").commit().write(file, "mine"), file);
    }
    spoils(&during("echo 'A = (' > new.py"), "new.py");
}

#[test]
fn a_checkout_that_changes_a_file_fails_even_if_it_is_undone() {
    for (command, file) in [
        ("git checkout -q other", "data.txt"),
        ("git checkout -q other", "more.txt"),
        ("git checkout -q other; git checkout -q main", "data.txt"),
    ] {
        let repo = during(&format!("sleep 0.1; {command}"));
        repo.sh(&format!(
            "git checkout -qb other; echo new > {file}; git add .; git commit -qm b; git checkout -q main"
        ));
        spoils(&repo, file);
    }
}

#[test]
fn an_edit_that_is_undone_fails() {
    spoils(&during("echo new > a.js; sleep 4; echo old > a.js"), "a.js");
}

#[test]
fn what_leaves_each_file_as_it_was_passes() {
    for command in ["touch a.js", "rm a.js; echo old > a.js", "git add -A; git commit -qm work"] {
        let repo = during(command);
        repo.write("data.txt", "mine").write("new.js", "mine").run("p").is("PASS");
        assert_eq!(repo.sh("find .gate/out -name '*.orig'"), "");
    }
}

#[test]
fn what_tools_write_beside_the_code_passes_on_every_run() {
    let repo = during(
        "mkdir -p dist __pycache__; for f in dist/a.js __pycache__/a.pyc junit.xml; do echo $$ > $f; done",
    );
    has!(repo.run("p").is("PASS").record["notes"], "new since the run began, and not checked: junit.xml.");
    assert_eq!(repo.run("p").is("PASS").list("notes").len(), 0);
    repo.sh("$GATE run p -v > said.txt 2>&1");
}

#[test]
fn every_shipped_pipeline_notices_an_edit() {
    for pipeline in ["quick", "check", "verify --review=false", "claims", "release"] {
        let name = pipeline.split(' ').next().unwrap();
        let repo =
            Repo::with(&format!("extends = 'gate:{name}'\n[steps.edit]\nrun = 'echo edited > new.py'"));
        repo.branch().write("new.py", "mine");
        let run = repo.run(&pipeline.replacen(name, "p", 1));
        assert_eq!(run.record["verdict"]["exit"], 1, "{name}");
        has!(run.findings().join("\n"), "critical read_only new.py read-only");
    }
}

#[test]
fn uncommitted_content_that_a_step_overwrites_is_kept_and_named() {
    for (command, file) in
        [("echo fixed > a.js", "a.js"), ("rm 'é b/new.js'", "é b/new.js"), ("git checkout .", "a.js")]
    {
        let repo = during(command);
        repo.write("other.js", "spared").write(file, b"\xef\xbb\xbfmine\r\n");
        let run = spoils(&repo, file);
        assert_eq!(kept(&repo, &run.list("findings")[0]["suggestion"]), "\u{feff}mine\r\n");
        assert_eq!(repo.sh("find .gate/out -name '*.orig'").lines().count(), 1);
    }
}

#[test]
fn a_pipeline_that_may_write_keeps_it_too_with_git_or_without() {
    for repo in [Repo::new(), Repo::plain()] {
        repo.write(".gate/p.toml", "[steps.a]\nrun = 'echo fixed > a.js'").write("a.js", "mine");
        assert_eq!(kept(&repo, &repo.run("p").is("PASS").list("notes")[0]), "mine");
    }
}

#[test]
fn the_copy_outlives_a_killed_run_and_the_runs_after_it() {
    let repo = Repo::with("[steps.a]\nrun = 'if mkdir ../once; then echo fixed > a.js; kill -9 $PPID; fi'");
    repo.write("a.js", "mine").gate("run p");
    repo.run("p").is("PASS");
    assert_eq!(repo.sh("cat .gate/out/originals/*/a.js.orig"), "mine");
}

#[test]
fn a_file_over_the_limit_is_said_to_have_no_copy() {
    let repo = during("echo fixed > a.js; echo gone > large.bin");
    repo.write("a.js", "mine").sh("truncate -s 257M large.bin");
    let run = repo.run("p").is("FAIL");
    assert_eq!(kept(&repo, &run.list("findings")[0]["suggestion"]), "mine");
    has!(run.list("findings")[1]["suggestion"], "no copy of it was kept", "256 MiB");
}

#[test]
fn an_ignored_env_file_that_a_step_overwrites_is_kept() {
    let repo = during("if grep -r hunter2 .gate/out; then exit 1; fi; echo KEY=sample > .env");
    repo.write(".gitignore", ".env*\n")
        .commit()
        .write(".env", "KEY=hunter2")
        .write(".env.local", "KEY=other");
    let run = repo.run("p").is("PASS");
    assert_eq!(kept(&repo, &run.record["notes"]), "KEY=hunter2");
    assert_eq!(repo.sh("cd .gate/out/originals/*; find . -type f -perm 600"), "./.env.orig\n");
}
