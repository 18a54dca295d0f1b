//! The text report, and those that a pipeline defines.

use crate::support::Repo;

const HOSTILE: &str = "::error::a|b <i>*x*</i> \u{1b}]0;title\u{7}\n::stop-commands::x";

fn hostile(reports: &str) -> Repo {
    let repo = Repo::with(&format!("steps.a = {{ run = 'true', findings = \"[read('said')]\" }}\n{reports}"));
    repo.write("said", HOSTILE);
    repo
}

#[test]
fn the_text_report_has_steps_findings_and_the_verdict() {
    let repo = Repo::with(
        r#"
        [steps]
        lint = { run = "echo 'a.c:2:5: error: x is unused [unused]'; echo 'a.c:1: warning: untidy'; exit 1", parse = "gcc" }
        tests = { run = "echo ok 1; echo 1..1", parse = "tap" }
        types = { run = "mypie", requires = { tool = "mypie", install = "pip install mypie" } }
        build = { run = "true", needs = "lint" }"#,
    );
    insta::assert_snapshot!(repo.write("a.c", "int\nint x;\n").gate("run p -j 1").steady());
}

#[test]
fn colour_is_used_only_where_it_is_wanted() {
    let repo = Repo::with("steps.a.run = 'false'").env("CLICOLOR_FORCE", "1");
    has!(repo.gate("run p").stdout, "\u{1b}[");
    assert!(!repo.env("NO_COLOR", "1").gate("run p").all().contains('\u{1b}'));
}

#[test]
fn verbose_streams_the_output_as_text() {
    let output = Repo::with("steps.a.run = 'echo ::error::said; echo too >&2'").gate("run p -v");
    has!(output.stderr, "[a] ::error::said", "[a] too");
}

#[test]
fn users_text_stays_text_in_each_kind_of_report() {
    let template = |format: &str| {
        format!("reports.{format}2 = {{ format = '{format}', template = '{{{{ findings[0].message }}}}' }}\n")
    };
    let repo = hostile(&["markdown", "html", "json", "yaml"].map(template).concat());
    let text = repo.gate("run p").all();
    assert!(
        !text.contains('\u{1b}') && text.lines().all(|line| !line.trim_start().starts_with("::")),
        "{text}"
    );
    has!(repo.gate("report --format markdown2").stdout, r"a\|b &lt;i>\*x\*");
    has!(repo.gate("report --format html2").stdout, "&lt;i&gt;");
    assert_eq!(repo.gate("report --format json2").json(), HOSTILE);
    assert_eq!(
        serde_saphyr::from_str::<String>(&repo.gate("report --format yaml2").stdout).unwrap(),
        HOSTILE
    );
}

#[test]
fn reports_go_to_their_paths_and_can_be_made_again_from_the_record() {
    let repo = Repo::with(
        r#"
        steps.a.run = "true"
        reports.note = { template = "note.md", path = "out/note.md" }
        reports.data.value = { verdict = "{{ verdict.name }}", exit = "{{ verdict.exit }}" }"#,
    );
    repo.write(".gate/note.md", "It is {{ verdict.name }}.\n")
        .gate("run p --report data=data.json --report json=run.json");
    assert_eq!(repo.read("out/note.md"), "It is PASS.\n");
    assert_eq!(repo.json("data.json"), serde_json::json!({ "verdict": "PASS", "exit": 0 }));
    repo.sh("rm -r .gate");
    assert_eq!(repo.gate("report run.json --format note").stdout, "It is PASS.\n");
}

#[test]
fn a_report_that_cannot_be_written_is_no_pass() {
    let repo = Repo::with("steps.a.run = 'true'");
    repo.write("file", "").run("p --report json=file/run.json").is("BLOCKED");
    has!(repo.refused("run p --format jsno"), "did you mean `json`");
}

#[test]
fn a_finding_that_is_reported_again_is_shown_once() {
    let repo = Repo::new();
    let step = "run = 'yes a.c:1:1: error: too long | head -n 2'\nparse = 'gcc'";
    repo.write("a.c", "x").write("p.toml", format!("[steps.one]\n{step}\n[steps.two]\n{step}"));
    let ran = repo.gate("run p.toml");
    assert_eq!((ran.code, ran.stdout.matches("a.c:1:1: high").count()), (1, 1), "{}", ran.stdout);
}
