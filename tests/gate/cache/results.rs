use super::reuses;
use crate::support::Repo;

/// A step that notes each of its runs beside the repository.
fn cached(keys: &str) -> Repo {
    let repo = Repo::with(&format!("[steps.a]\nrun = 'check'\n{keys}\n"));
    repo.tool("check", "echo >>\"$(dirname \"$0\")/../runs\"; cat src/a.txt")
        .write("src/a.txt", "one\n")
        .write("README.md", "")
        .commit();
    repo
}

#[test]
fn without_observation_all_that_a_step_could_read_is_a_miss_that_the_plan_names() {
    let repo = cached("cache = true\nfiles = ['src/**']").env("GATE_OBSERVE", "0");
    assert_eq!([reuses(&repo, ""), reuses(&repo, ""), reuses(&repo, "--no-cache")], [false, true, false]);
    has!(repo.sh("$GATE plan p"), "cached a");
    let changes = [
        ("echo two >src/a.txt", "src/a.txt"),
        ("touch src/b.txt", "src/b.txt"),
        ("chmod +x src/b.txt", "src/b.txt"),
        ("echo 1 >README.md", "README.md"),
        ("printf '.env\\nnode_modules' >.git/info/exclude; echo A=1 >.env", "a file that git ignores"),
        ("mkdir -p node_modules/a ../linked; ln -s ../../linked node_modules/b", "a file that git ignores"),
        ("echo 1 >node_modules/a/index.js", "a file that git ignores"),
        ("echo 1 >../linked/index.js", "a file that git ignores"),
        ("echo >>../bin/check", "/"),
        ("echo \"env.A = '1'\" >>.gate/p.toml", "the variable A"),
        ("sed -i.old 's/check/check -v/' .gate/p.toml; rm .gate/*.old", "the command"),
    ];
    for (change, named) in changes {
        has!(repo.sh(&format!("{change}; $GATE plan p")), &format!("changed: {named}"));
        assert_eq!([reuses(&repo, ""), reuses(&repo, "")], [false, true], "{change}");
    }
    let repo = repo.env("TERM_SESSION_ID", "another");
    assert!(reuses(&repo, ""));
    assert!(!reuses(&repo.env("SOME_FLAG", "1"), ""));
}

#[test]
fn an_edit_that_keeps_size_and_time_is_a_miss_whatever_git_believes() {
    let repo = cached("cache = true");
    // Only a file that has been still for a while is remembered by its stamp.
    repo.sh("git update-index --assume-unchanged src/a.txt; sleep 3.1");
    assert_eq!([reuses(&repo, ""), reuses(&repo, "")], [false, true]);
    repo.sh("cp -p src/a.txt ../old; echo two >src/a.txt; touch -r ../old src/a.txt");
    assert_eq!(repo.run("p").step("a")["output"], "two");
}

#[test]
fn a_large_tree_has_one_digest_whether_its_files_are_read_or_remembered() {
    let repo = cached("cache.observe = false");
    for n in 0..1500 {
        repo.write(&format!("src/d{}/f{}.txt", n / 50, n % 50), n.to_string());
    }
    repo.sh("sleep 3.1");
    let tree = || repo.run("p").record["digests"]["tree"].as_str().unwrap().to_owned();
    let first = tree();
    assert_eq!(tree(), first);
    for file in ["src/d0/f0.txt", "src/d17/f49.txt", "src/d9/f9.txt"] {
        repo.sh(&format!("cp -p {file} ../old; tr 0-9 a-j <../old >{file}; touch -r ../old {file}"));
        assert!(!reuses(&repo, ""), "{file}");
        repo.sh(&format!("cp ../old {file}"));
        assert_eq!(tree(), first);
    }
}

#[test]
fn a_plan_a_failure_a_kill_and_a_file_that_changes_meanwhile_store_nothing() {
    let repo = cached("cache = true");
    repo.sh("$GATE plan p; test ! -e ../cache -a ! -e .gate/out");
    for body in
        ["exit 1", "kill -9 $$", "kill -INT $PPID; sleep 5", "echo other >src/a.txt; echo one >src/a.txt"]
    {
        repo.tool("check", body).gate("run p");
        // `unkept` is only the reason, for `gate plan`.
        assert_eq!(repo.sh("find ../cache -type f ! -path '*/runs/*' ! -name 'unkept-*'"), "", "{body}");
    }
}

#[test]
fn the_plan_names_the_file_that_changed_meanwhile() {
    let repo = cached("cache = true");
    repo.tool("check", "cat src/a.txt; echo other >src/a.txt").gate("run p");
    has!(repo.gate("plan p").stdout, "src/a.txt changed while it last ran");
}

#[test]
fn a_file_that_an_earlier_step_writes_counts_as_the_step_saw_it() {
    let repo = cached(
        "cache = true\nafter = 'write'\n[steps.write]\nrun = 'cp ../next src/new.txt'\n[steps.b]\nafter = 'write'\ncache = true\nrun = 'grep -r good src'",
    );
    repo.write("../next", "good").run("p").is("PASS");
    repo.write("../next", "bad").run("p").is("FAIL");
}

#[test]
fn outputs_are_put_back() {
    let repo = Repo::with(
        "steps.a = { run = 'echo >>../runs; mkdir -p dist/x; cp main dist/x/app', cache.outputs = ['dist'] }",
    );
    repo.script("main", "echo built");
    assert_eq!([reuses(&repo, ""), reuses(&repo, "")], [false, true]);
    // Only the step itself may replace an edit.
    for (damage, is_reused) in [("rm -r dist", true), ("echo exit >dist/x/app", false)] {
        repo.sh(damage);
        assert_eq!(reuses(&repo, ""), is_reused);
        assert_eq!(repo.sh("dist/x/app"), "built\n");
    }
}

#[test]
fn a_reused_result_is_judged_anew_with_its_findings_metrics_and_log() {
    let repo = cached(
        "cache = true\nparse = 'gcc'\nmetrics.length = 'output | length'\n[inputs.most]\ndefault = 99\n[rules.long]\nwhen = 'metrics.length > inputs.most'\nverdict = 'FAIL'\n",
    );
    repo.write("src/a.txt", "a.c:1: warning: odd").run("p").is("PASS_WITH_WARNINGS");
    let run = repo.run("p --most=5").is("FAIL");
    assert_eq!(repo.read(run.step("a")["log"].as_str().unwrap()), "a.c:1: warning: odd");
    let run = repo
        .write(".gate/p.toml", repo.read(".gate/p.toml") + "[severity.all]\nset = 'high'")
        .run("p")
        .is("FAIL");
    assert_eq!((run.findings(), repo.read("../runs")), (vec!["high a a.c:1".into()], "\n".into()));
}

#[test]
fn a_probe_and_what_git_ignores_can_count() {
    let repo = cached("cache = { probe = 'cat ../version', ignored_except = ['*.log'], observe = false }");
    repo.write("../version", "1").write(".gitignore", "made\n*.log");
    assert_eq!([reuses(&repo, ""), reuses(repo.write("a.log", "x"), "")], [false, true]);
    assert!(
        !reuses(repo.write("../version", "2"), "")
            && !reuses(repo.write("made/a.js", ""), "")
            && reuses(&repo, "")
    );
}

#[test]
fn worktrees_and_runs_at_once_share_it_and_a_damaged_entry_is_a_miss() {
    let repo = cached("cache = true");
    repo.sh("for n in 1 2 3 4; do $GATE run p & all+=($!); done; for id in ${all[@]}; do wait $id; done; git worktree add -q ../other");
    let other = repo.outside("other");
    let repo = repo.at(other);
    assert!(reuses(&repo, ""));
    for damage in ["sed -i.old s/one/two/ $entry", ": >$entry"] {
        repo.sh(&format!("for entry in ../cache/results-3/*; do LC_ALL=C {damage}; done"));
        assert!(!reuses(&repo, "") && reuses(&repo, ""));
    }
}

#[test]
fn it_stays_within_its_size() {
    let repo =
        Repo::with("steps.a = { run = 'cat input; head -c 300000 /dev/zero >out', cache.outputs = 'out' }")
            .env("GATE_CACHE_MB", "1");
    (0..6).for_each(|n| _ = repo.write("input", n.to_string()).run("p"));
    assert!(repo.sh("cat ../cache/results-3/* | wc -c").trim().parse::<usize>().unwrap() < 1 << 20);
    assert_eq!(repo.run("p").step("a")["cached"], true);
}

#[test]
fn an_unreachable_store_is_a_warning_and_a_miss() {
    let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let repo = cached("cache = true")
        .env("GATE_CACHE_URL", "s3://bucket/gate")
        .env("AWS_ACCESS_KEY_ID", "test")
        .env("AWS_SECRET_ACCESS_KEY", "test")
        .env("AWS_CONFIG_FILE", "/dev/null")
        .env("AWS_SHARED_CREDENTIALS_FILE", "/dev/null")
        .env("AWS_ENDPOINT", format!("http://{closed}"));
    has!(
        repo.run("p").is("PASS").list("notes")[0],
        "warning: the shared cache s3://bucket/gate could not be read"
    );
}

#[test]
fn a_reply_is_reused_for_the_same_question_about_the_same_tree() {
    let repo = Repo::with(
        "inputs.word.default = 'a'\nsteps.a.ask = { prompt = 'Say {{ inputs.word }}', schema.type = 'object' }",
    );
    let repo = repo.env("GATE_MODEL_COMMAND", "echo >>../runs; echo {}").env("GATE_NO_CACHE", "0");
    assert_eq!(
        [reuses(&repo, ""), reuses(&repo, ""), reuses(&repo, "--word=b"), reuses(repo.write("a", ""), "")],
        [false, true, false, false]
    );
}

#[test]
fn release_reuses_what_quick_has_proved_and_keeps_no_secret() {
    let repo = Repo::new();
    repo.tool("python3", "true")
        .tool("ruff", "echo []; cat note >&2")
        .write("pyproject.toml", "[tool.ruff]")
        .write("a.py", "")
        .write("note", "");
    repo.run("quick").is("PASS");
    assert_eq!(repo.run("release").step("ruff")["cached"], true);
    let token = ["ghp", "u8Kd02mZq7Lx4Vb9Ne1Rt6Yw3Hs5Jc0PaGfT"].join("_");
    repo.write("note", &token).run("release").is("NO-SHIP");
    repo.sh(&format!("! grep -rq {token} ../cache"));
}

#[test]
fn only_variables_that_are_known_not_to_matter_are_left_out_of_the_key() {
    let repo = Repo::with("[steps.a]\ncache = true\nrun = 'echo ${GITHUB_SHA-}'");
    repo.commit().run("p");
    let is_cached = |name: &str| {
        let record = repo.sh(&format!("{name}=other $GATE run p --format json"));
        serde_json::from_str::<serde_json::Value>(&record).unwrap()["steps"][0]["cached"] == true
    };
    for name in
        ["TERM", "TMUX_PANE", "GITHUB_RUN_ID", "CI_JOB_ID", "CI_MERGE_REQUEST_IID", "AWS_SECRET_ACCESS_KEY"]
    {
        assert!(is_cached(name), "{name}");
    }
    for name in [
        "TERMS_URL",
        "SSH_HOST",
        "CI_DATABASE",
        "GITHUB_CLIENT_ID",
        "RUNNER_MODE",
        "AWS_REGION",
        "GITHUB_SHA",
    ] {
        assert!(!is_cached(name), "{name}");
    }
}
