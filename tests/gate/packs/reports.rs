use crate::support::{Repo, steady};

fn faulty() -> Repo {
    let repo = Repo::with(
        "steps.lint = { run = 'cat faults', parse = 'gcc' }\nsteps.gone.run = 'no-such-tool'\nsteps.off = { run = 'true', when = false }",
    );
    repo.write("faults", "src/a b,c.c:3:7: error: 100% | <b>bad</b> [rule]\nsrc/é.c:1: warning: odd\n");
    repo
}

fn in_actions(repo: Repo) -> Repo {
    let summary = repo.outside("summary").display().to_string();
    repo.env("GITHUB_ACTIONS", "true").env("GITHUB_STEP_SUMMARY", summary)
}

#[test]
fn each_report_has_every_finding_as_text() {
    let repo = faulty();
    repo.run("p").is("FAIL");
    let report = |name: &str| repo.gate(&format!("report --format {name}"));
    insta::assert_snapshot!(report("github").stdout, @r"
    ::error file=src/a b%2Cc.c,line=3,col=7,title=lint/rule::100%25 | <b>bad</b>
    ::warning file=src/é.c,line=1,title=lint::odd
    ");
    has!(
        steady(&report("markdown").stdout),
        "## p: FAIL",
        r"| high | src/a b,c.c:3 | 100% \| &lt;b>bad&lt;/b> | lint, rule |"
    );
    let sarif = report("sarif").json();
    assert_eq!(
        sarif["runs"][0]["results"][0]["locations"][0]["physicalLocation"]["artifactLocation"]["uri"],
        "src/a%20b%2Cc.c"
    );
    repo.write("out.sarif", sarif.to_string());
    assert_eq!(repo.gate("parse sarif out.sarif").json()["findings"][2]["file"], "src/é.c");
    let quality = report("gitlab").json();
    assert_eq!(
        (&quality[0]["severity"], &quality[1]["location"]["lines"]["begin"]),
        (&"major".into(), &1.into())
    );
    has!(report("junit").stdout, r#"tests="4" "#, r#"failures="2""#, r#"errors="1""#, "&lt;b&gt;bad");
    let page = report("html").stdout;
    assert!(!page.contains("<b>bad") && !page.contains("http://") && !page.contains("https://"));
}

#[test]
fn every_entry_for_gitlab_has_the_fields_that_it_requires() {
    let repo = faulty();
    for (only, count) in [("lint", 3), ("gone", 2)] {
        let entries = repo.gate(&format!("run p --only {only} --format gitlab")).json();
        assert_eq!(entries.as_array().unwrap().len(), count, "{entries}");
        for entry in entries.as_array().unwrap() {
            let texts = ["/description", "/fingerprint", "/severity", "/location/path"];
            assert!(texts.iter().all(|field| entry.pointer(field).unwrap().is_string()), "{entry}");
            assert!(entry["location"]["lines"]["begin"].is_u64(), "{entry}");
        }
    }
}

#[test]
fn a_run_that_did_not_pass_is_clean_in_no_report() {
    let repo = Repo::with("steps.gone.run = 'no-such-tool'");
    repo.run("p").is("BLOCKED");
    for name in ["github", "gitlab", "junit", "sarif", "markdown", "html"] {
        has!(repo.sh(&format!("$GATE report --format {name}")), "could not be checked");
    }
}

#[test]
fn five_thousand_findings_fit_githubs_limits_worst_first_with_no_token() {
    let repo = in_actions(faulty());
    let lines = (1..=5000)
        .map(|n| format!("a.c:{n}: {}: {}\n", if n > 4990 { "error" } else { "warning" }, "x".repeat(900)));
    let output = repo.write("faults", lines.collect::<String>()).gate("run p --skip gone");
    let commands: Vec<&str> = output.stdout.lines().filter(|line| line.starts_with("::")).collect();
    assert_eq!((output.code, commands.len()), (1, 21));
    has!(commands[0], "::error file=a.c,line=4991,");
    let summary = repo.read("../summary");
    assert!(summary.len() < 1 << 20 && summary.find("a.c:4991 ") < summary.find("a.c:1 "));
    has!(summary, "5000 findings");
    repo.write("../summary", "x".repeat(990_000)).gate("run p");
    assert!(repo.read("../summary").len() < 1 << 20);
}

#[test]
fn a_tools_workflow_commands_stay_text_and_json_stays_json() {
    let repo = in_actions(Repo::with(
        "steps.a.run = 'cat said; exit 1'\nsteps.b = { value = '1', findings = \"[{'file': '::error::x', 'message': 'a\\\\n::notice::b'}]\" }",
    ));
    repo.write("said", "::stop-commands::x\n  ::error::planted\nsee ##[error]planted\n");
    for format in ["text", "json", "markdown"] {
        let all = repo.gate(&format!("run p -v --format {format}")).all();
        let commands: Vec<&str> = all.lines().filter(|line| line.trim_start().starts_with("::")).collect();
        assert!(
            commands.len() == 2
                && commands.iter().all(|line| line.starts_with("::error "))
                && !all.contains("##["),
            "{all}"
        );
    }
    has!(repo.run("p").step("a")["output"], "##[error]");
}
