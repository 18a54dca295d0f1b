use super::{WORDS, with_quick};

#[test]
fn a_hook_stops_a_bad_commit_and_keeps_the_hook_that_was_there() {
    for theirs in [
        "#!/bin/sh\necho ran >>../theirs; exit 0\n",
        "#!/usr/bin/env -S awk -f\nBEGIN { print \"ran\" >>\"../theirs\" }\n",
    ] {
        let repo = with_quick(WORDS);
        repo.write("../hooks/pre-commit", theirs)
            .sh("chmod +x ../hooks/pre-commit; git config core.hooksPath ../hooks");
        repo.sh("gate hook install pre-commit; gate hook install pre-commit");
        repo.write("a.txt", "bad\n").sh("git add -A; echo good >a.txt; ! git commit -qm bad");
        repo.sh("git add -A; echo bad >a.txt; echo bad >scratch.txt; git commit -qm good");
        assert_eq!(repo.read("../theirs"), "ran\n");
        repo.sh("gate hook uninstall pre-commit");
        assert_eq!(
            (repo.read("../hooks/pre-commit"), repo.sh("ls ../hooks")),
            (theirs.into(), "pre-commit\n".into())
        );
    }
}

#[test]
fn a_hook_takes_flags_holds_no_path_and_finds_gate_without_one() {
    let repo = with_quick(&format!("{WORDS}[steps.never]\nrun = 'false'"));
    has!(repo.refused("hook install pre-commit --only wrods"), "no step or stage `wrods`");
    has!(repo.refused("hook install pre-push --fix"), "`--fix` is for the hook `pre-commit`");
    repo.sh(
        "rm ../bin/gate; git config core.hooksPath .githooks; $GATE hook install pre-commit --only words",
    );
    assert!(!repo.read(".githooks/pre-commit").contains(env!("CARGO_BIN_EXE_gate")));
    repo.write("a.txt", "good\n").commit().sh("echo bad >a.txt; ! git commit -qam bad");
}

#[test]
fn a_commit_that_changes_no_file_runs_nothing() {
    with_quick("steps.a.run = 'false'").sh("gate hook install pre-commit; git commit -q --amend -m reworded");
}

#[test]
fn a_global_hooks_path_is_left_alone() {
    let repo = with_quick(WORDS);
    repo.sh("mkdir ../hooks; git config --global core.hooksPath \"$PWD/../hooks\"");
    has!(
        repo.refused("hook install pre-commit"),
        "serves all your repositories",
        "git config core.hooksPath"
    );
    assert_eq!(repo.sh("ls ../hooks"), "");
}

#[test]
fn a_push_is_judged_by_the_commits_that_it_sends() {
    let repo = with_quick(WORDS);
    repo.script(".git/hooks/pre-push", "cut -d' ' -f1 >>../theirs");
    repo.sh("git init -q --bare ../remote; git remote add origin ../remote; gate hook install pre-push");
    repo.sh("git tag -am v1 v1; git push -q origin main; git checkout -qb bad");
    repo.write("b.txt", "bad\n").commit().write("b.txt", "good\n");
    has!(repo.sh("! git push -q origin bad 2>&1"), "b.txt:1");
    repo.sh("git checkout -qfb good main");
    repo.write("c.txt", "good\n").commit().write("c.txt", "bad\n");
    has!(repo.sh("! git push -q origin good bad 2>&1"), "PASS", "b.txt:1");
    repo.sh("git push -q origin good && git push -q origin v1 && git push -q origin :good");
    assert_eq!(repo.read("../theirs"), "refs/heads/main\nrefs/heads/good\nrefs/tags/v1\n(delete)\n");
    repo.sh("! PRE_COMMIT=1 PRE_COMMIT_TO_REF=bad gate hook run pre-push");
}

#[test]
fn a_message_must_match_the_pattern_or_pass_commitlint() {
    let repo = with_quick(WORDS);
    has!(repo.refused("hook install commit-msg"), "--pattern");
    has!(repo.refused("hook install commit-msg --pattern '('"), "not a regular expression");
    repo.sh("gate hook install commit-msg --pattern \"^(feat|fix): [^']+\\$\"");
    has!(repo.sh("! git commit -q --allow-empty -m wip 2>&1"), "does not match", "wip");
    repo.sh("git commit -q --allow-empty -m 'fix: it' -m body; git commit -q --allow-empty --fixup HEAD");

    repo.write(".commitlintrc.json", "{}").sh("gate hook install commit-msg");
    has!(repo.sh("! git commit -q --allow-empty -m wip 2>&1"), "commitlint cannot be started");
    repo.script("node_modules/.bin/commitlint", "grep -q good \"$2\"");
    repo.sh("git commit -q --allow-empty -m good; ! git commit -q --allow-empty -m wip");
}

#[test]
fn under_husky_the_hook_goes_into_its_own_file() {
    let repo = with_quick(WORDS);
    repo.write(".husky/_/h", "")
        .write(".husky/pre-commit", "npm test\n")
        .sh("git config core.hooksPath .husky/_");
    repo.sh("gate hook install pre-commit");
    has!(repo.read(".husky/pre-commit"), "hook run pre-commit </dev/null || exit # gate hook\nnpm test\n");
    repo.sh("gate hook uninstall pre-commit");
    assert_eq!((repo.read(".husky/pre-commit"), repo.sh("ls .husky/_")), ("npm test\n".into(), "h\n".into()));
}

#[test]
fn a_hook_waits_for_a_husky_that_is_not_installed_yet() {
    let repo = with_quick(WORDS);
    has!(
        repo.write(".husky/pre-push", "true\n").sh("gate hook install pre-commit"),
        ".husky/pre-commit runs",
        "npx husky"
    );
    assert!(!repo.exists(".git/hooks/pre-commit"));
}

#[test]
fn lefthooks_file_gets_a_command_and_keeps_its_lines() {
    let repo = with_quick(WORDS);
    let theirs = "# Ours\r\npre-commit:\r\n    parallel: true\r\n    commands:\r\n        lint:\r\n            run: lint\r\n";
    repo.write("lefthook.yml", theirs);
    has!(
        repo.sh("for hook in pre-commit pre-commit pre-push; do gate hook install $hook; done"),
        "lefthook install"
    );
    insta::assert_snapshot!(repo.read("lefthook.yml").replace("\r\n", "\n"));
    repo.sh("gate hook uninstall pre-commit; gate hook uninstall pre-push");
    assert_eq!(repo.read("lefthook.yml"), theirs);

    repo.write("lefthook.yml", "pre-commit: { commands: { a: { run: a } } }\n");
    has!(repo.refused("hook install pre-commit"), "cannot add itself", "run: \"gate hook run pre-commit");
}
