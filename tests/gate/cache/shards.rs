use crate::support::{Repo, Run};

const PIPELINE: &str = r#"
inputs.floor.default = 60
rules.thin = { when = "metrics.coverage_lines < inputs.floor", verdict = "FAIL" }

[steps]
build.run = "echo $GATE_STEP >>../runs; touch made"
use = { needs = "build", run = "echo $GATE_STEP >>../runs; rm made; printf 'SF:a.c\\nDA:1,1\\nDA:2,0\\nend_of_record\\n'", parse = "lcov" }
other = { run = "echo $GATE_STEP >>../runs; printf 'SF:a.c\\nDA:1,0\\nDA:2,1\\nend_of_record\\n'", parse = "lcov" }
each = { for_each = [1, 2], run = "echo $GATE_STEP >>../runs; echo a.c:{{ item }}: warning: odd", parse = "gcc" }
last = { needs = ["use", "other", "each"], run = "echo $GATE_STEP {{ steps.each.output | length }} >>../runs" }
"#;

fn sharded(pipeline: &str, count: usize) -> Repo {
    let repo = Repo::with(pipeline);
    repo.write("a.c", "").commit();
    for number in 1..=count {
        assert_eq!(
            repo.run(&format!("p --shard {number}/{count} --report json=../{number}.json")).record["partial"],
            true
        );
    }
    repo
}

fn merged(repo: &Repo, records: &str) -> Run {
    let output = repo.gate(&format!("merge {records} --format json"));
    assert_eq!(output.json()["verdict"]["exit"], output.code, "{}", output.all());
    Run { record: output.json(), stderr: output.stderr }
}

#[test]
fn shards_run_each_step_once_and_their_merge_is_the_single_run() {
    for count in [1, 3, 5] {
        let repo = sharded(PIPELINE, count);
        assert!(count == 1 || !repo.read("../runs").contains("last"));
        let whole =
            merged(&repo, &(1..=count).map(|number| format!("../{number}.json ")).collect::<String>())
                .is("PASS_WITH_WARNINGS");
        assert_eq!(repo.sh("sort ../runs | xargs"), "build each[0] each[1] last 2 other use\n");
        let single = repo.run("p");
        assert_eq!(whole.statuses(), single.statuses());
        ["findings", "metrics", "verdict", "partial", "digests"]
            .iter()
            .for_each(|key| assert_eq!(whole.record[key], single.record[key], "{key}"));
    }
}

#[test]
fn a_failure_in_one_shard_is_that_of_the_run() {
    let repo = sharded(
        "mode = 'fail-fast'\nstages = { one = {}, two.after = 'one' }\nsteps.a = { stage = 'one', run = 'false' }\nsteps.b = { stage = 'two', run = 'true' }",
        2,
    );
    assert_eq!(merged(&repo, "../1.json ../2.json").is("FAIL").statuses(), repo.run("p").statuses());
}

#[test]
fn a_merge_never_passes_unless_the_records_are_one_whole_run_of_this_tree() {
    let repo = sharded(PIPELINE, 2);
    let blocked = |records: &str, why: &str| has!(merged(&repo, records).is("BLOCKED").reasons(), why);
    blocked("../1.json", "shard 2/2 is missing");
    blocked("../1.json ../1.json", "shard 2/2 is missing");
    for (flags, why) in [
        ("2/2 --floor=1", "another pipeline"),
        ("2/3", "another number of shards"),
        ("2/2 --skip other", "other flags"),
    ] {
        repo.run(&format!("p --shard {flags} --report json=../odd.json"));
        blocked("../1.json ../odd.json", why);
    }
    repo.sh("cp ../[12].json .");
    merged(&repo, "1.json 2.json").is("PASS_WITH_WARNINGS");
    repo.write("a.c", "edited").run("p --shard 2/2 --report json=../odd.json");
    blocked("../1.json ../odd.json", "odd.json judged another tree");
    blocked("1.json 2.json", "another tree than the one that is here");
    repo.run("p --report json=../whole.json");
    has!(repo.refused("merge ../whole.json"), "not the record of a run with --shard");
    has!(repo.refused("run p --shard 3/2"), "expected K/N");
}

#[test]
fn the_release_gate_can_be_spread_too() {
    let repo = sharded(
        "extends = ['release']\ninputs.coverage_file.default = 'lcov'\nsteps.t = { stage = 'tests', run = 'true' }",
        3,
    );
    let (whole, single) = (merged(&repo, "../1.json ../2.json ../3.json"), repo.run("p"));
    assert_eq!((whole.statuses(), whole.reasons()), (single.statuses(), single.reasons()));
}
