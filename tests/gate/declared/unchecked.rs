//! What no step checked is said aloud.

use super::{with, workflow};
use crate::support::Repo;

const STEP: &str = "\n--- .gate/stack.toml\nextends = 'gate:stack'\nsteps.mine = { stage = 'tests', files = '*.txt', run = 'true' }\n--- a.txt";

#[test]
fn it_is_in_the_verdict_s_line_and_in_every_report_until_a_team_settles_it() {
    let job = workflow(&[]) + "      - { name: '<b>|c', run: sudo scan }\n      - uses: someone/mystery@v1\n";
    let repo = with(&[STEP, &job].concat());
    let shown = repo.gate("run");
    assert_eq!(shown.code, 0);
    has!(
        shown.stdout,
        "1 passed, 0 of 1 CI job reproduced, 1 not checked",
        "it needs sudo",
        ".github/workflows/ci.yml:3"
    );
    for format in ["json", "markdown", "html", "junit", "sarif", "gitlab", "github", "evidence"] {
        let report = repo.gate(&format!("report --format {format}")).stdout;
        has!(report, "it needs sudo");
        assert!(!matches!(format, "markdown" | "html" | "junit") || !report.contains("<b>|c"), "{report}");
    }
    let rule = "extends = 'quick'\n[rules.all]\nwhen = 'not_checked | length > 0'\nverdict = 'FAIL'\n";
    repo.write(".gate/p.toml", rule).run("p").is("FAIL");
    let settled = "settled.scans = { what = 'c*', reason = 'they need the office network' }\n";
    repo.write(".gate/p.toml", format!("{settled}{rule}")).run("p").is("PASS");
    has!(repo.edit(".gate/p.toml", "they need the office network", "").refused("run p"), "say why");
}

#[test]
fn a_changed_file_of_another_stack_blocks_and_one_with_no_check_is_named() {
    let repo = with(&[STEP, "\n--- app/app.csproj\n--- app/A.cs"].concat());
    repo.branch().write("tool.rb", "").run("").is("PASS");
    assert_eq!(repo.left(""), ["tool.rb <- tool.rb: no step checks it"]);
    let reasons = repo.write("app/A.cs", "class A {}").run("").is("BLOCKED").reasons();
    has!(reasons, "app/A.cs was not checked", "dotnet", "steps.NAME", "settled.NAME");
    repo.edit(".gate/stack.toml", "'*.txt'", "'*.cs'").run("").is("PASS");
}

#[test]
fn code_behind_a_tag_or_a_feature_blocks_unless_a_step_builds_it() {
    let go = with("\n--- go.mod\nmodule a\n--- a.go\npackage a");
    go.branch()
        .write("db.go", "//go:build linux && integration || never\n\npackage a\n")
        .write("b_windows.go", "package a\n");
    assert_eq!(
        go.left(""),
        [
            "db.go <- db.go: no step builds with the tag `integration`",
            "b_windows.go <- b_windows.go: it is built only for windows"
        ]
    );
    go.write(".gate/stack.toml", "extends = 'gate:stack'\nsteps.go-vet.args = ['-tags=integration']");
    assert_eq!(go.left("").len(), 1 + usize::from(cfg!(target_os = "macos")));

    let manifest = "\n--- Cargo.toml\npackage.name = 'a'\nfeatures = { default = ['usual'], usual = [], extra = [], full = ['extra'] }";
    let library = "\n--- src/lib.rs\n#[cfg(feature = \"extra\")]\npub mod extra;\n#[cfg(feature = \"usual\")]\nmod usual;";
    for (command, is_named) in
        [("cargo test", true), ("cargo test --features full", false), ("cargo check --all-features", false)]
    {
        let rust = with(&[manifest, library, &workflow(&[command])].concat());
        rust.branch().write("src/extra/deep.rs", "").write("src/usual.rs", "");
        let named = ["src/extra/deep.rs <- src/extra/deep.rs: no step builds with the feature `extra`"];
        assert_eq!(rust.left(""), named[..usize::from(is_named)], "{command}");
    }
}

#[test]
fn what_is_not_on_disk_blocks() {
    let repo = with(&[STEP, "\n--- here/a.txt\n--- away/a.txt"].concat());
    repo.branch().write("away/a.txt", "edited").commit().sh("git sparse-checkout set here .gate");
    has!(repo.run("").is("BLOCKED").reasons(), "away/a.txt", "sparse checkout");

    let repo = with(STEP);
    let point = |digit: &str| {
        format!(
            "mkdir -p lib; git update-index --add --cacheinfo 160000,{},lib; git commit -qm lib",
            digit.repeat(40)
        )
    };
    repo.commit().sh(&format!("{}; git checkout -qb change; {}", point("1"), point("2")));
    has!(repo.run("").is("BLOCKED").reasons(), "git submodule update --init");
}

#[test]
fn a_change_to_gate_s_own_files_runs_the_steps_that_it_changes() {
    let steps = "extends = 'gate:stack'\nsteps.a = { stage = 'lint', files = '*.txt', run = 'true' }\nsteps.b = { stage = 'lint', files = '*.txt', run = 'echo' }";
    let repo = Repo::new();
    repo.write(".gate/stack.toml", steps).write("a.txt", "").branch().edit(
        ".gate/stack.toml",
        "'true'",
        "'false'",
    );
    assert_eq!(repo.run("").is("FAIL").statuses(), ["a failed", "b out_of_scope"]);
}
