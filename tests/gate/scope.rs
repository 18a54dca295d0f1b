//! Which files a run is about, in every state that a repository can be in.

use serde_json::json;

use crate::support::{Repo, Run, text};

const PIPELINE: &str = "scope = 'changed'\n[steps.a]\nfiles = 'src/**/*.ts'\nrun = 'echo {{ files }}; ! grep -l BUG {{ files }} /dev/null'";

/// Two files on `main`, and a branch whose one commit edits the second.
fn changed() -> Repo {
    let repo = Repo::with(PIPELINE);
    repo.write("src/a.ts", "a\n").write("src/b.ts", "b\n").branch().write("src/b.ts", "edited\n").commit();
    repo
}

fn seen(run: &Run) -> String {
    text(&run.step("a")["output"])
}

#[track_caller]
fn widens(repo: &Repo, because: &str) {
    let run = repo.run("p").is("PASS");
    assert_eq!((&run.record["scope"]["kind"], seen(&run).as_str()), (&json!("full"), "src/a.ts src/b.ts"));
    has!(repo.gate("report").stdout, "scope: full, because", because);
}

fn cloned(repo: Repo, options: &str) -> Repo {
    repo.sh(&format!("git clone -q {options} file://$PWD ../clone"));
    let clone = repo.outside("clone");
    repo.at(clone)
}

#[test]
fn the_change_is_what_is_committed_staged_unstaged_and_untracked() {
    let repo = changed();
    repo.sh(
        "git checkout -q main; echo > src/later.ts; git add .; git commit -qm later; git checkout -q change",
    );
    repo.write("src/staged.ts", "").sh("git add src/staged.ts");
    repo.write("src/a.ts", "unstaged")
        .write("src/new.ts", "")
        .write(".gitignore", "ignored.ts")
        .write("src/ignored.ts", "");
    let run = repo.run("p").is("PASS");
    assert_eq!(seen(&run), "src/a.ts src/b.ts src/new.ts src/staged.ts");
    assert_eq!(run.record["scope"]["base"], "main");
}

#[test]
fn a_failure_of_git_is_an_error() {
    let repo = changed();
    repo.write(".git/index", "damaged");
    has!(repo.refused("run p"), "`git ", "failed");
}

#[test]
fn a_base_that_does_not_resolve_is_an_error() {
    has!(changed().refused("run p --base mian"), "the base `mian` is not a commit");
}

#[test]
fn a_shallow_clone_without_a_merge_base_is_checked_whole() {
    widens(&cloned(changed(), "--depth 1 --no-single-branch").env("GITHUB_BASE_REF", "main"), "shallow");
}

#[test]
fn an_unfetched_base_is_checked_whole() {
    widens(&cloned(changed(), "--depth 1").env("GITHUB_BASE_REF", "main"), "not fetched");
    widens(&changed().env("CI_MERGE_REQUEST_DIFF_BASE_SHA", "1".repeat(40)), "not fetched");
}

#[test]
fn a_base_of_zeros_is_checked_whole() {
    widens(&changed().env("CI_COMMIT_BEFORE_SHA", "0".repeat(40)), "all zeros");
    let repo = changed().env("GITHUB_EVENT_PATH", "../event.json");
    repo.write("../event.json", json!({ "before": "0".repeat(40) }).to_string());
    widens(&repo, "all zeros");
}

#[test]
fn unrelated_history_is_checked_whole() {
    let repo = changed();
    repo.sh("git checkout -q --orphan other; git commit -qm root");
    widens(&repo, "unrelated");
}

#[test]
fn a_clean_default_branch_is_checked_whole() {
    let repo = changed();
    repo.sh("git checkout -q main");
    widens(&repo, "nothing differs from main");
}

#[test]
fn without_a_commit_or_git_every_file_is_in_scope() {
    for (repo, because) in [(Repo::new(), "no commit yet"), (Repo::plain(), "not a git repository")] {
        repo.write(".gate/p.toml", PIPELINE).write("src/a.ts", "").write("src/b.ts", "");
        widens(&repo, because);
    }
}

#[test]
fn ci_names_the_base() {
    let released = || {
        let repo = changed();
        repo.sh("git branch release");
        repo.write("src/a.ts", "later").commit();
        let commit = repo.sh("git rev-parse release").trim().to_owned();
        repo.write("../push.json", json!({ "before": commit }).to_string());
        repo.write("../queue.json", json!({ "merge_group": { "base_sha": commit } }).to_string());
        (repo, commit)
    };
    for (name, value) in [
        ("GITHUB_BASE_REF", "release"),
        ("GITHUB_EVENT_PATH", "../push.json"),
        ("GITHUB_EVENT_PATH", "../queue.json"),
        ("CI_MERGE_REQUEST_TARGET_BRANCH_NAME", "release"),
        ("CI_MERGE_REQUEST_DIFF_BASE_SHA", "COMMIT"),
        ("CI_COMMIT_BEFORE_SHA", "COMMIT"),
    ] {
        let (repo, commit) = released();
        assert_eq!(seen(&repo.env(name, value.replace("COMMIT", &commit)).run("p")), "src/a.ts", "{name}");
    }
}

#[test]
fn a_second_push_to_a_branch_does_not_hide_the_first() {
    let repo = changed();
    repo.write("src/b.ts", "BUG").commit();
    let before = repo.sh("git rev-parse HEAD");
    repo.write("README.md", "").commit();
    let repo = repo.env("CI_COMMIT_BEFORE_SHA", before.trim()).env("CI_COMMIT_BRANCH", "change");
    repo.env("CI_DEFAULT_BRANCH", "main").run("p").is("FAIL");
}

#[test]
fn the_remotes_default_branch_is_the_base() {
    let repo = changed();
    repo.sh("git branch -m main trunk; git checkout -q trunk");
    let repo = cloned(repo, "");
    repo.sh("git checkout -q change");
    let run = repo.run("p");
    assert_eq!((seen(&run).as_str(), &run.record["scope"]["base"]), ("src/b.ts", &json!("origin/trunk")));
}

#[test]
fn a_deleted_or_moved_file_triggers_steps_and_is_no_argument() {
    let repo = changed();
    repo.sh("git reset -q --hard main; git rm -q src/a.ts");
    assert_eq!(seen(&repo.run("p").is("PASS")), "");
    repo.sh("git reset -q --hard main; mkdir lib; git mv src/a.ts lib/a.ts; git commit -qm move");
    let run = repo.run("p");
    assert_eq!(
        (run.status("a"), &run.record["scope"]["files"]),
        ("passed", &json!(["lib/a.ts", "src/a.ts"]))
    );
}

#[test]
fn a_change_that_concerns_no_step_passes_and_says_that_nothing_ran() {
    let repo = changed();
    repo.sh("git reset -q --hard main; echo > README.md");
    assert_eq!(repo.run("p").is("PASS").status("a"), "out_of_scope");
    has!(repo.gate("report").stdout, "nothing ran");
}

#[test]
fn a_linked_worktree_works() {
    let repo = changed();
    repo.sh("git worktree add -q -b second ../linked");
    let linked = repo.outside("linked");
    let repo = repo.at(linked);
    assert_eq!(seen(&repo.run("p -C src")), "src/b.ts");
    assert_eq!(repo.status(), "");
}

#[test]
fn edits_in_a_submodule_count() {
    let repo = Repo::with(PIPELINE);
    repo.sh("git init -q ../lib; cd ../lib; touch x.ts y.ts; git add .; git commit -qm lib");
    repo.sh("git -c protocol.file.allow=always submodule -q add ../lib src/lib");
    repo.branch().sh("git config diff.ignoreSubmodules all");
    repo.write("src/lib/x.ts", "BUG");
    has!(seen(&repo.run("p").is("FAIL")), "src/lib/x.ts");
    repo.sh("git -C src/lib commit -qam bug");
    assert_eq!(seen(&repo.run("p").is("FAIL")).lines().next(), Some("src/lib/x.ts"));
}

#[test]
fn a_double_star_matches_no_folder_and_hidden_ones() {
    let repo = Repo::with(PIPELINE);
    repo.branch().write("src/a.ts", "").write("src/.x/a.ts", "").write("other/src/a.ts", "");
    assert_eq!(seen(&repo.run("p")), "src/.x/a.ts src/a.ts");
}

#[test]
fn a_staged_bug_with_an_unstaged_fix_does_not_pass() {
    let repo = changed();
    repo.write("src/a.ts", "BUG").sh("git add src/a.ts");
    repo.run("p --scope staged").is("FAIL");
    repo.write("src/a.ts", "fixed");
    repo.run("p --scope staged").is("FAIL");
    assert_eq!((repo.read("src/a.ts").as_str(), repo.sh("git stash list").as_str()), ("fixed", ""));
    repo.write("src/b.ts", "BUG").sh("git add src/a.ts");
    assert_eq!(seen(&repo.run("p --scope staged").is("PASS")), "src/a.ts");
}

#[test]
fn the_users_git_configuration_changes_nothing() {
    let repo = changed();
    repo.write("src/é new.ts", "").write("../ignore", "*.ts").sh("git mv src/a.ts src/moved.ts");
    repo.write("src/b.ts", "hidden").sh("git update-index --assume-unchanged src/b.ts");
    let before = repo.run("p").record["scope"].clone();
    for setting in [
        "status.showUntrackedFiles no",
        "status.renames copies",
        "status.branch true",
        "diff.renames true",
        "diff.relative true",
        "diff.noprefix true",
        "diff.external false",
        "color.ui always",
        "core.quotePath true",
        "core.excludesFile $PWD/../ignore",
    ] {
        repo.sh(&format!("git config --global {setting}"));
    }
    assert_eq!(repo.run("p -C src").record["scope"], before);
    assert_eq!(before["files"], json!(["src/a.ts", "src/b.ts", "src/moved.ts", "src/é new.ts"]));
}

#[test]
fn a_change_to_the_configuration_widens_a_step() {
    let repo = Repo::with(
        "scope = 'changed'\n[steps.a]\nfiles = '*.ts'\nwiden = 'lint.json'\nrun = 'echo {{ whole }} {{ files }}'",
    );
    repo.write("a.ts", "").write("b.ts", "").branch().write("b.ts", "edited");
    assert_eq!(seen(&repo.run("p")), "false b.ts");
    repo.write("lint.json", "{}");
    assert_eq!(seen(&repo.run("p")), "true a.ts b.ts");
}

#[test]
fn in_ci_the_default_branch_is_checked_whole_whatever_was_pushed_or_lies_about() {
    let pushed = || {
        let repo = changed();
        repo.sh("git checkout -q main");
        let before = repo.sh("git rev-parse HEAD").trim().to_owned();
        repo.write("README.md", "").commit().write("install.log", "");
        let event =
            json!({ "before": before, "ref": "refs/heads/main", "repository": { "default_branch": "main" } });
        repo.write("../event.json", event.to_string());
        (repo, before)
    };
    widens(&pushed().0.env("GITHUB_EVENT_PATH", "../event.json"), "the default branch");
    let (repo, before) = pushed();
    let repo = repo
        .env("CI_COMMIT_BEFORE_SHA", &before)
        .env("CI_COMMIT_BRANCH", "main")
        .env("CI_DEFAULT_BRANCH", "main");
    widens(&repo, "the default branch");
    assert_eq!(repo.run(&format!("p --base {before}")).status("a"), "out_of_scope");

    let repo = pushed().0;
    assert_eq!(repo.run("p").status("a"), "out_of_scope");
    let repo = repo.env("CI", "true");
    widens(&repo, "the default branch");
    repo.sh("git checkout -q --detach");
    widens(&repo, "a commit that main holds");
    assert_eq!(seen(&changed().env("CI", "true").run("p")), "src/b.ts");
}
