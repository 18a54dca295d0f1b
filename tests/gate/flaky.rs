//! Reruns and quarantine, with a test that follows a script of passes and failures.

use std::process::Stdio;

use serde_json::json;

use crate::support::Repo;

const REGISTRY: &str = ".gate/flaky.json";
const PIPELINE: &str = r#"
    read_only = true
    imports.js = { files = ["*.js"], patterns = ['import "(?<path>.+)"'] }
    [steps.unit]
    run = "./runner steady wobbly"
    rerun = "./runner {{ tests }}"
    parse = "junit""#;

/// Each run of `wobbly` takes the next letter of `results`: F fails, X does not run, and any other passes.
const RUNNER: &str = r#"echo '<testsuite>'
for name; do
  result=P
  if [ "$name" != steady ]; then all=$(cat ../results); result=${all:0:1}; echo "${all:1}" > ../results; echo >> ../runs; fi
  case $result in
    F) echo "<testcase name='$name' file='a.test.js'><failure message='too slow'/></testcase>"; code=1;;
    X) ;;
    *) echo "<testcase name='$name' file='a.test.js'/>";;
  esac
done
echo '</testsuite>'; exit ${code:-0}"#;

fn wobbly(results: &str) -> Repo {
    let repo = Repo::with(PIPELINE);
    repo.script("runner", RUNNER)
        .write("a.test.js", "import \"./a\"\nwobbly: setTimeout\n")
        .write("a.js", "")
        .write("b.js", "");
    repo.branch().write("../results", results);
    repo
}

fn quarantined() -> Repo {
    let repo = wobbly("FPFP");
    repo.run("p").is("PASS");
    repo.commit();
    repo
}

#[test]
fn a_test_that_fails_every_rerun_stays_a_failure() {
    let repo = wobbly("FFFF");
    repo.run("p").is("FAIL");
    assert_eq!((repo.read("../runs").len(), repo.exists(REGISTRY)), (4, false));
}

#[test]
fn a_rerun_that_ran_no_test_proves_nothing() {
    assert_eq!(wobbly("FXXX").run("p").is("FAIL").list("flaky").len(), 0);
}

#[test]
fn nothing_is_rerun_after_more_than_ten_failures() {
    let repo = wobbly(&"F".repeat(11));
    repo.edit(".gate/p.toml", "steady wobbly", "t{1..11}").run("p").is("FAIL");
    assert_eq!(repo.read("../runs").len(), 11);
}

#[test]
fn a_flaky_test_is_quarantined_with_its_evidence() {
    let repo = wobbly("FPFP");
    repo.run("p").is("PASS");
    assert_eq!(repo.status(), format!("?? {REGISTRY}\n"));
    let registry = repo.json(REGISTRY);
    crate::schemas::holds("flaky", &registry);
    let entry = &registry["entries"][0];
    assert_eq!(
        [&registry["schema_version"], &entry["test_id"], &entry["status"]],
        ["1.0.0", "wobbly", "quarantined"]
    );
    assert_eq!(entry["evidence"], json!({ "reruns": 3, "passes": 2, "failures": 1 }));
    assert_eq!(
        [&entry["suspected_causes"], &entry["modules"]],
        [&json!(["timing"]), &json!(["a.test.js", "a.js"])]
    );
    has!(repo.gate("flaky list").stdout, "quarantined  wobbly");
}

#[test]
fn a_test_that_passes_only_alone_is_not_quarantined() {
    for results in ["FPPPF", "FFPFF", "FPPPX"] {
        let repo = wobbly(results);
        has!(repo.gate("run p").stdout, "FAIL", "but not when the whole command was repeated");
        assert!(!repo.exists(REGISTRY));
        has!(repo.refused("flaky decide wobbly flaky"), "there is no undecided test");
    }
}

#[test]
fn a_change_to_anything_that_a_test_loads_opens_the_decision() {
    for (change, reached) in [
        ("echo >> a.js", "a.js"),
        ("echo >> deep.js", "deep.js"),
        ("rm deep.js", "deep.js"),
        ("echo >> helper.js", "helper.js"),
        ("echo >> src/aliased.js", "src/aliased.js"),
        ("echo >> data/rates.csv", "data/rates.csv"),
        ("echo {} > package-lock.json", "package-lock.json"),
    ] {
        let repo = wobbly("FPPP");
        repo.write("a.js", "import \"./deep\"").write("helper.js", "");
        repo.write("deep.js", "import \"@lib/aliased\"\nread('data/rates.csv')");
        repo.write("src/aliased.js", "").write("data/rates.csv", "");
        repo.write("test.setup.js", "import \"./helper\"").commit().sh("git branch -f main");
        repo.sh(change);
        let run = repo.run("p").is("FAIL");
        assert_eq!((&run.list("flaky")[0]["state"], repo.exists(REGISTRY)), (&json!("undecided"), false));
        has!(run.list("flaky")[0]["message"], &format!("This change touches {reached}"));
        assert_eq!(repo.gate("flaky decide wobbly flaky").code, 0);
        repo.write("../results", "FPP").run("p").is("PASS");
    }
    wobbly("FPPP").write("b.js", "edited").run("p").is("PASS");
}

#[test]
fn where_the_imports_or_the_base_are_unknown_any_change_to_code_opens_the_decision() {
    let repo = wobbly("FPPP");
    repo.edit(".gate/p.toml", "*.js", "*.ts").write("b.js", "edited").run("p").is("FAIL");
    let repo = wobbly("FPPP");
    repo.sh("git branch -D main");
    has!(repo.run("p").is("FAIL").list("flaky")[0]["message"], "no base was found");
}

#[test]
fn a_quarantined_test_runs_is_named_and_counts_for_nothing() {
    let repo = quarantined();
    for result in ["F", "P"] {
        assert_eq!(repo.write("../results", result).run("p").is("PASS").step("unit")["tests"]["passed"], 1);
        has!(repo.gate("report").stdout, "wobbly is quarantined");
    }
}

#[test]
fn a_quarantined_test_blocks_unless_it_passes_again() {
    let repo = quarantined();
    for (results, verdict, runs) in
        [("FP", "PASS", 2), ("FFFP", "PASS", 4), ("FFFF", "FAIL", 4), ("FXXXX", "FAIL", 5)]
    {
        repo.write("../results", results).write("../runs", "").run("p").is(verdict);
        assert_eq!(repo.read("../runs").len(), runs, "{results}");
    }
    repo.write("../results", "FF").run("p --rerun_count=0").is("FAIL");
    has!(repo.gate("report").stdout, "wobbly is quarantined, but passed on no rerun");
}

#[test]
fn a_quarantined_test_that_the_change_reaches_must_pass_among_the_others() {
    let repo = quarantined();
    repo.write("a.js", "edited").write("../results", "FPFP").run("p").is("PASS");
    repo.write("../results", "FPFFF").run("p").is("FAIL");
    has!(repo.gate("report").stdout, "passed only without the other tests");
}

#[test]
fn a_test_that_fails_only_in_its_suite_is_not_cleared() {
    let repo = quarantined();
    repo.edit(
        "runner",
        "  case $result",
        "  if [ $# = 2 -a $name = wobbly ]; then result=F; fi\n  case $result",
    );
    let cleared = repo.gate("flaky clear wobbly");
    assert_eq!((cleared.code, &repo.json(REGISTRY)["entries"][0]["status"]), (1, &json!("quarantined")));
}

#[test]
fn a_change_to_its_modules_fails_on_the_slower_lanes() {
    let repo = quarantined();
    repo.write("b.js", "edited").run("p --lane=full").is("PASS");
    repo.write("a.js", "edited").run("p").is("PASS");
    for lane in ["graduated", "full"] {
        assert_eq!(
            repo.run(&format!("p --lane={lane}")).is("FAIL").findings(),
            ["critical quarantine a.js quarantined-module"]
        );
    }
}

#[test]
fn only_ten_passes_clear_it() {
    let repo = quarantined();
    for (results, exit, status) in
        [("PPPPPPPPPF", 1, "quarantined"), ("PPX", 3, "quarantined"), ("PPPPPPPPPP", 0, "cleared")]
    {
        assert_eq!(repo.write("../results", results).gate("flaky clear wobbly").code, exit);
        assert_eq!(repo.json(REGISTRY)["entries"][0]["status"], status);
    }
    repo.write("../results", "FFFF").run("p").is("FAIL");
}

#[test]
fn one_pass_opens_a_decision_whose_answer_serves_the_same_cause() {
    for (answer, verdict) in [("flaky", "PASS"), ("real", "FAIL")] {
        let repo = wobbly("FFPF");
        has!(repo.gate("run p").stdout, "FAIL", "test.flaky_judgement", "gate flaky decide wobbly flaky");
        assert_eq!(repo.gate(&format!("flaky decide wobbly {answer}")).code, 0);
        repo.edit(".gate/p.toml", "steady wobbly", "steady other").write("../results", "FFPF");
        assert_ne!(repo.run("p").is(verdict).list("flaky")[0]["state"], "undecided");
    }
}

#[test]
fn a_test_that_the_change_edits_is_not_quarantined() {
    let repo = wobbly("FPPP");
    repo.write("a.test.js", "wobbly: edited").run("p").is("FAIL");
    assert!(!repo.exists(REGISTRY));
}

#[test]
fn in_ci_a_new_flake_blocks_and_its_entry_is_printed() {
    let repo = wobbly("FPPP").env("CI", "true");
    has!(repo.gate("run p").stdout, "FAIL", r#"{"test_id":"wobbly","suite":"unit","status":"quarantined""#);
    assert!(!repo.exists(REGISTRY));
}

#[test]
fn a_paqad_repo_has_its_own_registry_and_rerun_count() {
    let repo = wobbly("FFFFPP");
    repo.write(".paqad/project-profile.yaml", "custom:\n  flaky:\n    rerun_count: 5\n")
        .resave(".paqad/project-profile.yaml");
    repo.run("p").is("PASS");
    assert_eq!(repo.json(".paqad/flaky-tests/registry.json")["entries"][0]["evidence"]["reruns"], 5);
}

#[test]
fn a_damaged_registry_is_an_error_and_is_left_alone() {
    let repo = quarantined();
    repo.resave(REGISTRY).write("../results", "F").run("p").is("PASS");
    for damaged in ["", "{\"schema_version\": \"1.0.0\", \"entr", "[]"] {
        repo.write(REGISTRY, damaged);
        has!(repo.refused("run p"), "is damaged");
        has!(repo.refused("flaky list"), "is damaged");
        assert_eq!(repo.read(REGISTRY), damaged);
    }
}

#[test]
fn runs_at_once_keep_each_others_entries_and_a_reader_never_meets_half_a_file() {
    let repo = wobbly("");
    let case = |inner: &str| {
        format!("echo \"<testsuite><testcase name='$NAME' file='a.test.js'>{inner}</testcase></testsuite>\"")
    };
    repo.script(
        "runner",
        &format!("if mkdir ../$NAME 2>&-; then {}; else {}; fi", case("<failure/>"), case("")),
    )
    .commit();
    let start = |n: usize| {
        repo.gate_command("run p")
            .env("NAME", format!("t{n}"))
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap()
    };
    let mut runs: Vec<_> = (0..8).map(start).collect();
    while runs.iter_mut().any(|run| run.try_wait().unwrap().is_none()) {
        assert!(!repo.exists(REGISTRY) || repo.json(REGISTRY)["entries"].is_array());
        std::thread::yield_now();
    }
    assert_eq!(repo.json(REGISTRY)["entries"].as_array().unwrap().len(), 8);
}
