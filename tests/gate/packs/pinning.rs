use crate::support::Repo;

const EXTENDS: &str = "extends = ['acme:base']\n";

#[test]
fn a_run_uses_what_is_pinned_until_an_update_shows_the_change() {
    let repo = Repo::with_pack("steps.a.run = 'true'");
    repo.write(".gate/p.toml", EXTENDS).commit().publish(&[("base.toml", "steps.a.run = 'false'")]);
    repo.run("p").is("PASS");
    has!(
        repo.sh("$GATE pack update --dry-run"),
        "p:\n  - steps.a.run = \"true\"\n  + steps.a.run = \"false\""
    );
    assert_eq!(repo.status(), "");
    repo.sh("$GATE pack update acme");
    assert_eq!(repo.sh("git diff --numstat"), "2\t2\t.gate/packs.lock\n");
    repo.run("p").is("FAIL");
    has!(
        repo.sh("$GATE pack update; $GATE pack list"),
        "acme is up to date",
        &repo.sh("git -C ../pack rev-parse HEAD")[..12]
    );
}

#[test]
fn a_tag_or_a_commit_can_be_pinned_and_is_fetched_again_on_another_machine() {
    let repo = Repo::with("extends = ['tag:base', 'id:base']");
    repo.publish(&[("base.toml", "steps.a.run = 'true'")]).sh("git -C ../pack tag -a v1 -m v1");
    repo.publish(&[("base.toml", "steps.a.run = 'false'")]);
    repo.sh(r#"$GATE pack add tag "file://$PWD/../pack" --rev v1; $GATE pack add id ../pack --rev "$(git -C ../pack rev-parse --short HEAD~)"; rm -r ../cache"#);
    repo.resave(".gate/packs.lock").run("p").is("PASS");
}

#[test]
fn a_cached_pack_needs_no_source_and_one_that_cannot_be_fetched_is_an_error() {
    let repo = Repo::with_pack("steps.a.run = 'true'");
    repo.write(".gate/p.toml", format!("{EXTENDS}steps.b.run = 'true'")).sh("rm -rf ../pack");
    repo.run("p").is("PASS");
    repo.sh("rm -r ../cache");
    has!(repo.refused("run p"), "the pack `acme` cannot be fetched");
    has!(repo.refused("pack add other ../nowhere"), "cannot be fetched");
}

#[test]
fn a_pack_that_was_edited_in_the_cache_is_not_believed() {
    let repo = Repo::with_pack("steps.a.run = 'false'");
    repo.write(".gate/p.toml", EXTENDS).sh(r#"echo "steps.a.run = 'true'" | tee ../cache/packs/*/base.toml"#);
    repo.run("p").is("FAIL");
}

#[test]
fn a_folder_is_pinned_by_its_content() {
    let repo = Repo::with(EXTENDS);
    repo.write("policy/base.toml", "steps.a.run = 'false'").sh("$GATE pack add acme policy");
    repo.write("policy/base.toml", "steps.a.run = 'true'").run("p").is("FAIL");
    repo.sh("rm -r ../cache");
    has!(repo.refused("run p"), "is not what .gate/packs.lock pins", "gate pack update acme");
}

#[test]
fn an_update_names_the_scripts_that_change() {
    let repo = Repo::with_pack("steps.a.run = '{{ here }}/check'");
    repo.publish(&[("check", "exit 0")]);
    has!(repo.sh("$GATE pack update"), "files that differ: check");
}

#[test]
fn a_packs_files_scripts_and_templates_are_relative_to_it_and_one_field_can_be_overridden() {
    let repo = Repo::with(&format!("{EXTENDS}steps.a.env.WORD = 'mine'"));
    repo.script("../pack/parts/say", "echo $WORD $OTHER").write("parts/a.toml", "steps.a.run = 'false'");
    let part = "steps.a = { run = '{{ here }}/say', env = { WORD = 'theirs', OTHER = 'kept' } }\nreports.r.template = 'r.j2'";
    repo.publish(&[
        ("base.toml", "extends = ['parts/a.toml']"),
        ("parts/a.toml", part),
        ("parts/r.j2", "{{ steps.a.output }}"),
    ]);
    assert_eq!(repo.sh("$GATE pack add acme ../pack >/dev/null; $GATE run p --format r"), "mine kept\n");
}

#[test]
fn what_cannot_be_a_pack_is_refused() {
    let repo = Repo::new();
    repo.publish(&[("pack.toml", "min_gate = '99.0'\nlater_key = 1")]);
    has!(repo.refused("pack add acme ../pack"), "needs gate 99.0 or later");
    has!(repo.refused("pack add acme https://user:word@localhost/pack"), "holds a credential");
    has!(repo.refused("pack add gate ../pack"), "cannot be a pack's name");
    repo.sh("mkdir linked; ln -s ../README linked/base.toml");
    has!(repo.refused("pack add acme linked"), "base.toml is a link");
    assert!(!repo.exists(".gate/packs.lock"));
    has!(
        repo.write(".gate/packs.lock", "version = 1\n<<<<<<< HEAD").refused("pack list"),
        ".gate/packs.lock:2"
    );
    has!(repo.write(".gate/packs.lock", "version = 2\nnew = 1").refused("pack list"), "a newer gate");
}

#[test]
fn the_example_pack_passes_its_cases_and_a_wrong_one_fails() {
    let repo = Repo::new();
    repo.sh(&format!("cp -R '{}/examples/pack' .", env!("CARGO_MANIFEST_DIR")));
    has!(repo.resave("pack/tests/release.toml").sh("$GATE pack test pack"), "3 passed, 0 failed");
    let output = repo.edit("pack/release.toml", "default = 75", "default = 70").gate("pack test pack");
    assert_eq!(output.code, 1);
    has!(
        output.stdout,
        "FAILED  tests/release.toml: coverage under the floor blocks: expected NO-SHIP, got CONDITIONAL"
    );
    has!(
        repo.edit("pack/tests/release.toml", "steps.pytest ", "steps.pytset ").refused("pack test pack"),
        "did you mean `pytest`"
    );
}

#[test]
fn the_example_packs_floor_holds_in_a_repository_that_adds_a_step() {
    let repo = Repo::new();
    repo.sh(&format!("$GATE pack add acme '{}/examples/pack'", env!("CARGO_MANIFEST_DIR")));
    let own = "extends = ['acme:release']\n[steps.mine]\nstage = 'tests'\nrun = 'true'\n";
    repo.write(".gate/release.toml", own)
        .write("a.c", "")
        .write("lcov.info", "SF:a.c\nDA:1,1\nDA:2,1\nDA:3,0\nend_of_record\n");
    has!(repo.run("release --coverage_file=lcov.info").is("NO-SHIP").reasons(), "under 75%");
    has!(
        repo.refused("run release --coverage_floor=1"),
        "acme:release.toml has locked `inputs.coverage_floor`"
    );
    for dodge in [
        "[inputs.coverage_floor]\ndefault = 1",
        "[rules.coverage-fail]\nwhen = false",
        "[stages.coverage]\nwhen = false",
        "[stages.tests]\nunverified = 'warn'",
        "[steps.pytest]\nunverified = 'warn'",
        "[vars]\nnot_covered = \"['!a.py']\"",
        "[vars]\npy_sources = \"['b.py']\"",
    ] {
        has!(
            repo.write(".gate/release.toml", format!("{own}{dodge}")).refused("run release"),
            "has locked `inputs.coverage_floor`"
        );
    }
    repo.write(
        ".gate/release.toml",
        format!("{own}[steps.coverage-file]\nwhen = false\n[vars]\ncoverage = false"),
    );
    assert_ne!(repo.gate("run release --coverage_file=lcov.info").code, 0);
}
