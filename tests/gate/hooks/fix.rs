use super::{WORDS, state, with_quick};
use crate::support::{Repo, eventually};

const SPACED: &str = "ugly\n2\n3\n4\n5\n";

#[test]
fn the_change_is_mended_and_then_judged() {
    let repo = with_quick(WORDS);
    repo.write("old.txt", "ugly\n").branch().write("b c.txt", "\u{feff}ugly\r\n").script("-x.txt", "ugly");
    let before = state(&repo);
    has!(repo.gate("fix --dry-run").stdout, "--- a/-x.txt\n+++ b/-x.txt\n", "-ugly\n+neat\n");
    assert_eq!(state(&repo), before);

    let output = repo.gate("fix");
    assert_eq!(output.code, 0, "{}", output.all());
    has!(output.stdout, "words fixed 2 files: -x.txt, b c.txt", "PASS");
    assert_eq!((repo.read("b c.txt"), repo.read("old.txt")), ("\u{feff}neat\r\n".into(), "ugly\n".into()));
    assert_eq!(repo.sh("test -x ./-x.txt; git status --porcelain"), "?? -x.txt\n?? \"b c.txt\"\n");
    assert_eq!(repo.write("d.txt", "ugly bad\n").gate("fix").code, 1);
}

#[test]
fn files_are_mended_without_git_too() {
    let repo = Repo::plain();
    repo.write(".gate/quick.toml", WORDS).write("a.txt", "ugly\n").sh("$GATE fix");
    assert_eq!(repo.read("a.txt"), "neat\n");
}

const TOOLS: &str = r#"
extends = ["gate:stack"]
[tools.tidy]
stage = "lint"
files = ["*.txt"]
check = ["tidy", "--check"]
fix = ["tidy"]
formats = true
parse = "gcc"
[tools.trim]
stage = "lint"
files = ["*.txt"]
check = ["trim", "--check"]
fix = ["trim"]
exit_codes = [1]
"#;

/// The formatter rewrites every file, whichever it is given.
fn with_tools(trim: &str) -> Repo {
    let repo = Repo::new();
    repo.tool("tidy", "[ \"$1\" != --check ] || { shift; ! grep -L tidy \"$@\" | sed 's/$/:1: error: untidy/' | grep .; exit; }\nfor file in *.txt; do echo tidy >>$file; done");
    repo.tool("trim", &format!("[ \"$1\" != --check ] || exit 0\n{trim}"));
    repo.write(".gate/stack.toml", TOOLS).write("old.txt", "old\n").branch().write("new.txt", "new\n");
    repo
}

#[test]
fn linters_go_before_formatters_and_only_the_scope_changes() {
    let repo = with_tools("echo trim >>$1; exit 1");
    let run = repo.run("");
    assert_eq!(run.list("findings")[0]["fixable"], true);
    has!(run.record["notes"], "`gate fix` would fix 1 finding");
    repo.sh("$GATE fix");
    assert_eq!((repo.read("new.txt"), repo.read("old.txt")), ("new\ntrim\ntidy\n".into(), "old\n".into()));
}

#[test]
fn what_a_fix_wrote_before_it_broke_down_is_dropped() {
    for (ending, why) in
        [("kill -9 $$", "it was killed"), ("echo no room; exit 2", "it exited with code 2: no room")]
    {
        let repo = with_tools(&format!(": >$1; {ending}"));
        has!(repo.gate("fix").stdout, &format!("the fixes of trim were not taken: {why}"));
        assert_eq!(repo.read("new.txt"), "new\ntidy\n");
    }
}

#[test]
fn staged_fixes_are_staged_and_unstaged_hunks_stay() {
    let repo = with_quick(WORDS);
    repo.write("apart.txt", SPACED).write("close.txt", SPACED).write("whole.txt", SPACED).sh("git add -A");
    repo.write("apart.txt", format!("{SPACED}ugly too\n"))
        .edit("close.txt", "ugly", "ugly still")
        .write("scratch.txt", "ugly\n");
    let output = repo.gate("fix --scope staged");
    has!(
        output.stdout,
        "fixed 2 files, now staged: apart.txt, whole.txt",
        "close.txt was left alone",
        "FAIL"
    );
    assert_eq!(repo.sh("git show :apart.txt :close.txt :whole.txt | grep '[a-z]'"), "neat\nugly\nneat\n");
    assert_eq!(
        repo.sh("grep -h '[a-z]' apart.txt close.txt whole.txt scratch.txt"),
        "neat\nugly too\nugly still\nneat\nugly\n"
    );
}

#[test]
fn with_nothing_staged_nothing_is_fixed() {
    let repo = with_quick(WORDS);
    repo.write("a.txt", "ugly\n").commit().gate("fix --scope staged");
    assert_eq!(repo.status(), "");
}

#[test]
fn a_hook_commits_its_fixes_however_the_commit_is_made() {
    let repo = with_quick(WORDS);
    repo.write(".gitattributes", "*.txt text eol=crlf\n").commit().sh("gate hook install pre-commit --fix");
    for (number, commit) in
        ["git add a.txt; git commit -qm x", "git commit -qam x", "git commit -qm x a.txt"].iter().enumerate()
    {
        repo.write("a.txt", format!("ugly {number}\r\n")).sh(commit);
        assert_eq!(
            repo.sh("git cat-file blob HEAD:a.txt; cat a.txt"),
            format!("neat {number}\nneat {number}\r\n")
        );
        assert_eq!(repo.status(), "", "{commit}");
    }
}

/// Its fix empties the file, and waits for `../go` before it writes the rest.
fn slow() -> Repo {
    let fix = "text=$(sed s/ugly/neat/ a.txt); : >a.txt; touch \"$SIDE/begun\"
               until [ -e \"$SIDE/go\" ]; do sleep 0.02; done; echo \"$text\" >a.txt";
    let repo = with_quick(&format!("steps.a = {{ files = '*.txt', run = 'true', fix = '''{fix}''' }}"));
    let side = repo.outside("").display().to_string();
    repo.write("a.txt", SPACED).sh("git add a.txt");
    repo.env("SIDE", side)
}

#[test]
fn a_kill_in_mid_fix_loses_nothing() {
    for signal in ["INT", "KILL"] {
        let repo = slow();
        let before = state(repo.write("a.txt", format!("{SPACED}unstaged\n")));
        let mut gate = repo.gate_command("fix --scope staged").spawn().unwrap();
        eventually("the fix begins", || repo.exists("../begun"));
        repo.sh(&format!("kill -{signal} {}", gate.id()));
        assert!(!gate.wait().unwrap().success());
        assert_eq!(state(&repo), before);
        repo.sh("touch ../go; gate fix --scope staged");
        assert_eq!(repo.read("a.txt"), "neat\n2\n3\n4\n5\nunstaged\n");
    }
}

#[test]
fn what_is_saved_or_staged_in_mid_fix_is_kept() {
    for (meanwhile, first_line) in
        [("echo saved >>a.txt", "neat"), ("echo saved >>a.txt; git add a.txt", "ugly")]
    {
        let repo = slow();
        let mut gate =
            repo.gate_command("fix --scope staged").stdout(std::process::Stdio::null()).spawn().unwrap();
        eventually("the fix begins", || repo.exists("../begun"));
        repo.sh(&format!("{meanwhile}; touch ../go"));
        gate.wait().unwrap();
        assert_eq!(repo.read("a.txt"), format!("{first_line}\n2\n3\n4\n5\nsaved\n"));
    }
}
