//! Nothing that runs in a workspace reaches the user's files, and nothing of gate's is judged in theirs.

use super::trees::{printed, running};
use super::{WORDS, state, with_quick};
use crate::support::{Repo, text};

fn ignoring(repo: &Repo, patterns: &str) {
    repo.write(".gitignore", patterns).sh("git add .gitignore");
}

fn workspace_count(repo: &Repo) -> String {
    repo.sh("find ../cache/workspaces -maxdepth 2 -name lock | wc -l").trim().to_owned()
}

#[test]
fn no_write_reaches_the_users_settings_packages_neighbours_or_git_folder() {
    let repo = running(
        "for file in .env shared.env dev.db node_modules/tool/index .venv/lib/a.py ../library/index; do
           cat $file; echo spoilt >$file
         done
         git tag stray; git config stray.key 1; echo more >>a.txt; git commit -qam stray",
    );
    repo.edit(".gate/quick.toml", "read_only = true", "").sh("git add .gate");
    ignoring(&repo, "*.env\n*.db\nnode_modules/\n.venv/\n");
    for file in
        [".env", "../elsewhere", "dev.db", "node_modules/tool/index", ".venv/lib/a.py", "../library/index"]
    {
        repo.write(file, "mine\n");
    }
    repo.write(".venv/pyvenv.cfg", "").sh("ln -s ../elsewhere shared.env");
    let all = || state(&repo) + &repo.sh("find .git ../library ../elsewhere -type f -exec cksum {} + | sort");
    let before = all();
    for _ in 0..2 {
        assert_eq!(printed(&repo), ["mine"; 6].join("\n"));
        assert_eq!(all(), before);
    }
}

#[test]
fn the_copy_of_the_packages_follows_the_users() {
    let repo = running("cat node_modules/*/index");
    ignoring(&repo, "node_modules/\n");
    repo.write("node_modules/a/index", "one\n");
    assert_eq!(printed(&repo), "one");
    repo.write("node_modules/a/index", "two\n").write("node_modules/b/index", "new\n");
    assert_eq!(printed(&repo), "two\nnew");
    repo.sh("rm -r node_modules/a");
    assert_eq!(printed(&repo), "new");
}

#[test]
fn a_virtual_environments_paths_lead_into_the_workspace() {
    let repo = running("cat \"$(cat .venv/lib/site-packages/shop.pth)/shop.py\"; find . -name pyvenv.cfg");
    ignoring(&repo, ".venv/\n");
    repo.write("src/shop.py", "staged").sh("git add src; echo unstaged >src/shop.py");
    repo.write(".venv/pyvenv.cfg", "");
    repo.write(".venv/lib/site-packages/shop.pth", format!("{}/src\n", repo.root.display()));
    assert_eq!(printed(&repo), "staged");
}

#[test]
fn links_and_modes_that_a_step_left_are_not_trusted() {
    let repo = running(
        "cat src/file; mv src gone; ln -s \"$VICTIM\" src; chmod 0 gone; rm -rf .git; ln -s \"$VICTIM\" .git",
    );
    repo.edit(".gate/quick.toml", "read_only = true", "");
    repo.write("src/file", "staged").write("../victim/file", "theirs").sh("git add .gate src");
    let victim = repo.outside("victim").display().to_string();
    let repo = repo.env("VICTIM", victim);
    assert_eq!([printed(&repo), printed(&repo)], ["staged", "staged"]);
    assert_eq!(repo.sh("cd ../victim; ls -A; cat file"), "file\ntheirs");
}

#[test]
fn caches_and_the_times_of_unchanged_sources_survive_but_builds_do_not() {
    let repo = running(
        "ls -d dist target 2>/dev/null || :; find a.txt staged -newer target/mark 2>/dev/null || :
         mkdir -p dist/__pycache__ target; touch target/mark",
    );
    ignoring(&repo, "dist/\ntarget/\n");
    assert_eq!(printed(&repo), "");
    repo.write("staged", "edited").sh("git add staged; touch a.txt");
    assert_eq!(printed(&repo), "target\nstaged");
}

#[test]
fn a_filter_finds_its_key_and_line_endings_are_the_users() {
    let repo = running("cat secret.txt; git status --porcelain secret.txt lines.txt; tr '\\r' R <lines.txt");
    repo.sh(r#"touch .git/key; git config core.autocrlf true; git config filter.vault.required true
        git config filter.vault.clean 'tr a-y b-z'
        git config filter.vault.smudge 'test -e "$(git rev-parse --git-dir)/key" && tr b-z a-y'
        echo 'secret.txt filter=vault -text' >.gitattributes; echo plain >secret.txt; printf 'a\r\n' >lines.txt
        git add .gitattributes secret.txt lines.txt; git commit -qm secret"#);
    assert_eq!(printed(&repo), "plain\naR");
    repo.write("secret.txt", "edited\n").write("lines.txt", "b\r\n");
    assert_eq!(printed(&repo), "plain\naR");
}

#[test]
fn a_fix_is_staged_through_the_users_filter() {
    let repo = with_quick(WORDS);
    repo.sh("git config filter.vault.clean 'tr a-y b-z'; git config filter.vault.smudge 'tr b-z a-y'
        echo 'b.txt filter=vault' >.gitattributes; echo ugly >b.txt; git add .");
    repo.gate("fix --scope staged");
    assert_eq!(repo.sh("cat b.txt; git cat-file blob :b.txt"), "neat\nofbu\n");
}

#[test]
fn a_shallow_clone_works() {
    let repo = with_quick("steps.a.run = 'git log --format=%s'");
    repo.commit().sh("git clone -q --depth 1 \"file://$PWD\" ../shallow; touch ../shallow/scratch");
    let shallow = repo.outside("shallow");
    assert_eq!(printed(&repo.at(shallow)), "change");
}

#[test]
fn a_run_does_not_wait_for_another_and_the_pool_keeps_to_its_size() {
    let repo = running(
        "pwd; [ -n \"${INNER-}\" ] || (cd \"$GATE_WORKING_TREE\"; INNER=1 gate run --scope staged >/dev/null)",
    );
    repo.run("--scope staged").is("PASS");
    assert_eq!(workspace_count(&repo), "2");
    let repo = repo.env("GATE_WORKSPACES_MB", "0").env("INNER", "1");
    repo.sh("rm ../cache/workspaces/*-0/size");
    repo.run("--scope staged").is("PASS");
    assert_eq!(workspace_count(&repo), "1");
}

#[test]
#[cfg(target_os = "linux")]
fn reading_a_source_that_git_ignores_is_reported() {
    let repo = with_quick("steps.a = { run = 'cat lib/shop.py .env', cache = true }");
    repo.write(".gitignore", "lib/\n.env\n")
        .write("lib/shop.py", "")
        .write(".env", "")
        .commit()
        .write("scratch", "");
    // The second run takes place in the working tree.
    for tidy in ["true", "rm scratch"] {
        repo.sh(tidy);
        let run = repo.run("--commit HEAD").is("PASS");
        assert_eq!(run.findings(), ["info a lib/shop.py ignored-source"]);
        has!(run.record["notes"], "a read lib/shop.py, which git ignores");
    }
}

#[test]
fn a_linter_that_walks_the_tree_meets_no_file_of_a_run() {
    let step = "touch {{ out }}/helper.py; find . -name run.json -o -name helper.py";
    let repo = with_quick(&format!("steps.a.run = '{step}'"));
    for _ in 0..2 {
        assert_eq!(text(&repo.run("").is("PASS").step("a")["output"]), "");
    }
    let repo = repo.env("CI", "true");
    for count in ["3", "4"] {
        assert_eq!(text(&repo.run("").is("PASS").step("a")["output"]), "");
        assert_eq!(repo.sh("find .gate/out/runs -name run.json | wc -l").trim(), count);
    }
}

#[test]
fn a_cached_output_replaces_only_what_the_step_made() {
    let run = "mkdir -p dist; cp a.txt dist/a; [ -e dist/config ] || echo default >dist/config";
    let repo = with_quick(&format!("steps.a = {{ run = '{run}', cache.outputs = ['dist'] }}"));
    repo.write(".gitignore", "dist/\n");
    let is_cached = || repo.run("").is("PASS").step("a")["cached"] == true;
    assert!(!is_cached());
    repo.write("a.txt", "other\n");
    assert!(!is_cached());
    repo.write("a.txt", "fine\n");
    assert!(is_cached());
    repo.write("dist/config", "mine\n");
    for source in ["fine\n", "other\n", "fine\n"] {
        repo.write("a.txt", source).run("").is("PASS");
        assert_eq!([repo.read("dist/a"), repo.read("dist/config")], [source, "mine\n"]);
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_steps_rewrite_is_put_back_but_not_an_edit_that_is_saved_after_it() {
    let run = "echo step >a.txt; echo step >b.txt; touch ../on; until [ -e ../saved ]; do sleep 0.05; done";
    let repo = with_quick(&format!("read_only = true\nsteps.a = {{ run = '{run}', cache = true }}"));
    repo.write("b.txt", "fine\n").commit();
    repo.sh("gate run >/dev/null & until [ -e ../on ]; do sleep 0.05; done; echo mine >a.txt; touch ../saved; ! wait $!");
    assert_eq!([repo.read("a.txt"), repo.read("b.txt")], ["mine\n", "fine\n"]);
}

#[test]
fn a_plan_starts_no_probe() {
    let repo = with_quick("steps.a = { run = 'true', cache.probe = 'echo ran >>../trace' }");
    repo.gate("plan");
    assert!(!repo.exists("../trace"));
    repo.run("").is("PASS");
    repo.gate("plan");
    assert_eq!(repo.read("../trace"), "ran\n");
}
