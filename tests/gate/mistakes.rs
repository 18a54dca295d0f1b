//! Mistakes in a pipeline are shown with their source, before anything runs.

use crate::support::Repo;

#[test]
fn each_mistake_is_shown_where_it_stands() {
    let mut shown = String::new();
    for mistake in [
        "run = 'true",
        "nedds = ['first']",
        "needs = ['frist']",
        "needs = 'a'",
        "stage = 'lnit'\n[stages.lint]",
        "timeout = 'soon'",
        "parse = 'eslint-jsno'",
        "exclusive = 'yes'",
        "files = 'src/{a'",
        "value = '1'",
        "when = 'inptus.x'",
        "when = '{{ true }}'",
        "when = \"steps.first.status == 'passed'\"",
        "after = 'first'\nwhen = \"steps.first.status == 'pased'\"",
        "after = 'unit-test'\nwhen = \"steps.unit-test.status == 'passed'\"\n[steps.unit-test]\nrun = 'true'",
        "[steps.b]\nrun = 'echo \"{{ root }}\"'",
        "[steps.b]\nrun = 'echo {{ root | uper }}'",
        "[steps.frst]\nwhen = false",
        "[rules.r]\nwhen = 'true'\nverdict = 'FIAL'",
        "[rules.r]\nwhen = \"findings | selectattr('severty') | list | length > 0\"\nverdict = 'FAIL'",
        "[severity.s]\nset = 'hihg'",
        "[severity.s]\nset = 'low'\nuntil = 'next week'",
        "[formats.f]\npattern = '(?<fiel>.*)'",
        "[reports.r]\ntemplate = 'gone.md'",
    ] {
        let repo =
            Repo::with(&format!("[steps.first]\nrun = 'touch ran'\n[steps.a]\nrun = 'true'\n{mistake}\n"));
        let message = repo.refused("run p");
        assert!(!repo.exists("ran"));
        assert_eq!(repo.resave(".gate/p.toml").refused("validate p"), message);
        shown += &(message + "\n");
    }
    insta::assert_snapshot!(shown);
}

#[test]
fn a_cycle_is_shown_whole() {
    let repo = Repo::with(
        "[steps]\na = { run = 'true', needs = 'b' }\nb = { run = 'true', after = 'c' }\nc = { run = 'true', needs = 'a' }",
    );
    has!(repo.refused("run p"), "a → b → c → a", ".gate/p.toml:2");
    repo.write(".gate/p.toml", "extends = 'q'").write(".gate/q.toml", "extends = 'p'");
    has!(repo.refused("run p"), ".gate/p.toml → .gate/q.toml → .gate/p.toml");
}

#[test]
fn a_mistake_in_an_extended_file_names_that_file() {
    let repo = Repo::with("extends = 'base.toml'");
    has!(repo.write(".gate/base.toml", "\n\nmode = 'fast'").refused("validate"), ".gate/base.toml:3");
}

#[test]
fn a_newer_format_is_refused() {
    has!(Repo::with("version = 2\nnovelty = 1").refused("run p"), "upgrade gate");
}

#[test]
fn no_damaged_pipeline_makes_gate_panic() {
    let source = include_str!("../../pipelines/check.toml");
    let repo = Repo::new();
    let junk = ["", "\"", "é{{", "[", "\0", "}}", " = 1e999\n", "'''"];
    for (round, at) in (0..source.len()).step_by(53).enumerate() {
        repo.write(
            ".gate/p.toml",
            [&source[..at], junk[round % junk.len()], &source[(at + round % 7).min(source.len())..]].concat(),
        );
        assert!(matches!(repo.gate("plan p").code, 0 | 2));
    }
}

#[test]
fn a_habit_from_ci_that_would_do_nothing_in_a_job_is_refused() {
    for (step, help) in [
        ("run = 'echo A=1 >>$GITHUB_ENV'", "$GATE_ENV"),
        ("run = 'ls $CI_PROJECT_DIR'", "{{ root }}"),
        ("run = 'true && sudo make'", "does not work in the sandbox"),
        ("run = 'true', env.PATH = 'bin:$PATH'", "$GATE_PATH"),
        ("run = 'true', env.DATA = '$HOME/data'", "{{ job.temp }}"),
        ("run = 'true', when = 'job.failed'", "always = true"),
        ("run = 'true', when = 'on_failure'", "always = true"),
        ("run = 'true', when = \"branch == 'refs/heads/main'\"", "short name"),
        ("run = 'echo {{ matrix.python-version }}'", "['python-version']"),
    ] {
        let job = format!("[jobs.j]\nmatrix.python-version = ['3']\nsteps = [{{ {step} }}]");
        has!(Repo::with(&job).refused("validate p"), ".gate/p.toml:3", help);
    }
    has!(Repo::with("[unit]\nscript = 'true'").refused("validate p"), "[jobs.unit]");
    has!(Repo::new().write(".gate/p.yml", "jobs: {}").refused("run p"), ".gate/p.toml");
}
