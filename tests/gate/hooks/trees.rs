use super::{WORDS, state, with_quick};
use crate::support::{Repo, text};

/// A repository whose one step runs this, with an unstaged edit that keeps it from running in place.
pub(super) fn running(command: &str) -> Repo {
    let repo = with_quick(&format!("read_only = true\nsteps.a.run = '''{command}'''"));
    repo.write("staged", "").sh("git add staged");
    repo.write("scratch", "");
    repo
}

pub(super) fn printed(repo: &Repo) -> String {
    text(&repo.run("--scope staged").is("PASS").step("a")["output"])
}

#[test]
fn the_index_is_judged_and_nothing_of_the_users_is_touched() {
    let repo = with_quick(WORDS);
    repo.write("a.txt", "fine\nbad\n").sh("git add a.txt");
    repo.write("a.txt", "mended\n").write("scratch.txt", "bad\n");
    let before = state(&repo);
    let run = repo.run("--scope staged").is("FAIL");
    assert_eq!(run.findings(), ["high words a.txt:2"]);
    assert_eq!(run.list("findings")[0]["source"], "bad");
    has!(repo.read(&text(&run.step("words")["log"])), "a.txt:2");
    has!(repo.gate("report").stdout, "a.txt:2", "1 staged file");
    assert_eq!(state(&repo), before);

    repo.sh("git add a.txt; echo bad >a.txt; git add --intent-to-add scratch.txt");
    repo.run("--scope staged").is("PASS");
}

#[test]
fn a_forgotten_file_is_missing_and_a_removed_one_is_gone() {
    let repo = running("ls; echo litter >litter.out");
    assert_eq!(printed(&repo), "a.txt\nstaged");
    repo.sh("git rm -q --cached a.txt");
    assert_eq!(printed(&repo), "staged");
    assert!(!repo.exists("litter.out"));
}

#[test]
fn a_clean_tree_is_judged_in_place() {
    let repo = running("pwd");
    assert_ne!(printed(&repo), repo.root.to_str().unwrap());
    repo.sh("rm scratch");
    assert_eq!(printed(&repo), repo.root.to_str().unwrap());
}

#[test]
fn the_index_is_judged_before_the_first_commit_and_in_a_linked_worktree() {
    let repo = Repo::new();
    repo.write(".gate/quick.toml", WORDS).write("a.txt", "bad\n").sh("git add a.txt; echo fine >a.txt");
    repo.run("--scope staged").is("FAIL");
    repo.commit().sh("git worktree add -q ../linked");
    let linked = repo.outside("linked");
    let repo = repo.at(linked);
    repo.write("b.txt", "bad\n").sh("git add b.txt; rm b.txt");
    assert_eq!(repo.run("--scope staged").is("FAIL").findings(), ["high words b.txt:1"]);
}

#[test]
fn the_pipeline_is_the_trees_own_unless_git_does_not_hold_it() {
    let repo = with_quick(WORDS);
    repo.write("a.txt", "bad\n").sh("git add a.txt");
    repo.write(".gate/quick.toml", "steps =").run("--scope staged").is("FAIL");
    repo.write(".gate/mine.toml", "scope = 'staged'\nsteps.a.run = 'grep bad a.txt'")
        .write("a.txt", "fine\n");
    repo.run("mine").is("PASS");
    repo.write("ours.toml", "steps.a.run = 'false'").sh("git add ours.toml");
    repo.write("ours.toml", "steps.a.run = 'true'").run("ours.toml --scope staged").is("FAIL");
}

#[test]
fn a_commit_is_judged_from_any_branch() {
    let repo = with_quick(WORDS);
    repo.branch().write("b.txt", "bad\n").commit().sh("git checkout -q main");
    let run = repo.run("--commit change").is("FAIL");
    let id = repo.sh("git rev-parse change");
    assert_eq!(
        (run.findings(), text(&run.record["scope"]["commit"])),
        (vec!["high words b.txt:1".into()], id.trim().into())
    );
    has!(run.record["rerun"], &format!("--commit {}", id.trim()));
    repo.run("--commit change --base HEAD").is("FAIL");
    has!(repo.refused("run --commit nothing"), "`nothing` is not a commit");
}

#[test]
fn conflicts_are_named() {
    let repo = with_quick(WORDS);
    repo.branch().write("a.txt", "ours\n").commit().sh("git checkout -q main");
    repo.write("a.txt", "theirs\n").commit().sh("! git merge -q change");
    has!(repo.refused("run --scope staged"), "conflicts in a.txt");
}

#[test]
fn ignored_files_come_along_and_a_build_writes_only_its_own() {
    let repo = running("cat .env dist/* | tr -d \"\\n\"; echo built >dist/a; echo more >dist/c");
    repo.write(".gitignore", "dist/\n.env\n").sh("git add .gitignore");
    repo.write(".env", "A=1\n").write("dist/a", "a\n").write("dist/b", "b\n");
    assert_eq!(printed(&repo), "A=1ab");
    repo.write("dist/a", "z\n").sh("rm dist/b");
    assert_eq!(printed(&repo), "A=1z");
    assert_eq!(repo.sh("cat dist/*"), "z\n");
}

#[test]
fn a_workspaces_members_lead_into_the_checkout() {
    let repo = running(
        "cat node_modules/{coverage,@us/near,far}/index node_modules/.bin/near \"$LIBRARY/index\" | tr -d \"\\n\"",
    );
    repo.write(".gitignore", "node_modules/\n")
        .write("near/index", "staged,\n")
        .sh("git add .gitignore near");
    repo.write("near/index", "unstaged,\n").write("node_modules/coverage/index", "package,\n");
    repo.sh("cd node_modules; mkdir @us .bin; ln -s ../../near @us/near; ln -s \"$PWD/../near\" far; ln -s ../@us/near/index .bin/near");
    let library = repo.root.join("near").display().to_string();
    assert_eq!(printed(&repo.env("LIBRARY", library)), "package,staged,staged,staged,staged,");
}

#[test]
fn a_submodule_is_as_the_index_pins_it() {
    let repo = running("cat sub/file ../other/file");
    repo.sh("git init -q ../other; cd ../other; echo pinned >file; git add .; git commit -qm one");
    repo.sh(
        "git -c protocol.file.allow=always submodule add -q \"$PWD/../other\" sub; echo edited >sub/file",
    );
    assert_eq!(printed(&repo), "pinned\npinned");
    assert_eq!(repo.read("sub/file"), "edited\n");
    repo.sh("git rm -qf --cached sub");
    repo.run("--scope staged").is("FAIL");
}

#[test]
fn a_sparse_checkout_and_reftable_are_kept_to() {
    let repo = running("ls; git log --format=%s -1");
    repo.write("far/file", "").sh(
        "git add far; git commit -qm far; git sparse-checkout set .gate; echo more >staged; git add staged",
    );
    assert_eq!(printed(&repo), "a.txt\nstaged\nfar");
    repo.sh("git sparse-checkout disable");
    assert_eq!(printed(&repo), "a.txt\nfar\nstaged\nfar");
    // Only git 2.46 and later can migrate. An older one has no such repository either.
    repo.sh("rm -r .git/logs; git refs migrate --ref-format=reftable || test \"$(git refs -h 2>&1 | grep -c migrate)\" = 0");
    assert_eq!(printed(&repo), "a.txt\nfar\nstaged\nfar");
}

#[test]
fn results_that_rest_on_packages_are_shared_both_ways_until_those_change() {
    let run = "test -d .git; ls . node_modules >/dev/null; cat a.txt node_modules/tool/index";
    let repo = with_quick(&format!("steps.a = {{ run = '{run}', cache = true }}"));
    repo.write(".gitignore", "node_modules/\n").write("node_modules/tool/index", "1").commit();
    let is_cached = |flags: &str| repo.run(flags).is("PASS").step("a")["cached"] == true;
    repo.write("a.txt", "one").sh("git add a.txt");
    assert!(!is_cached(""));
    repo.write("a.txt", "two");
    assert!(is_cached("--scope staged"));

    repo.sh("git add a.txt; echo three >a.txt");
    assert!(!is_cached("--scope staged"));
    repo.sh("git checkout -q a.txt");
    assert!(is_cached(""));

    repo.write("node_modules/tool/index", "2").write("a.txt", "four");
    assert!(!is_cached("--scope staged"));
}

#[test]
fn a_hook_shares_its_results_with_a_run() {
    let repo =
        with_quick("steps.a = { files = '*.txt', run = 'cat a.txt; echo ran >>\"$TRACE\"', cache = true }");
    let trace = repo.outside("trace").display().to_string();
    let repo = repo.env("TRACE", trace);
    repo.write("a.txt", "new\n").sh("gate hook install pre-commit; git add a.txt; CLAUDECODE=1 gate run");
    repo.write("a.txt", "newer\n").sh("PATH=node_modules/.bin:$PATH git commit -qm new");
    assert_eq!(repo.read("../trace"), "ran\n");
}
