use crate::support::Repo;

#[test]
fn init_says_what_it_found_writes_valid_files_and_overwrites_nothing() {
    let repo = Repo::new();
    repo.write("go.mod", "module a")
        .write("a.go", "package a")
        .write(".gate/quick.toml", "extends = ['gate:check']");
    insta::assert_snapshot!(repo.sh("$GATE init --ci github"), @r"
    found go in .: go-vet, gofmt, go-test, go-build
    wrote .gate/stack.toml
    kept  .gate/quick.toml, which is there already
    wrote .gate/release.toml
    wrote .github/workflows/gate.yml
    wrote .gate/pipeline.schema.json
    set the CI variable GATE_SOURCE to the git URL of gate, or write it in with `--source`
    next: `gate setup` installs what is missing, `gate plan` shows what would run, and `gate run` runs it
    ");
    assert_eq!(repo.read(".gate/quick.toml"), "extends = ['gate:check']");
    has!(
        repo.read(".github/workflows/gate.yml"),
        r#"gate run quick ${POLICY_FROM:+--policy-from "$POLICY_FROM"}"#,
        "gate run release"
    );
    assert!(!repo.sh("$GATE validate >&2; $GATE init --ci github").contains("wrote"));
}

#[test]
fn each_example_in_the_files_works_once_it_is_uncommented() {
    let repo = Repo::new();
    repo.write("go.mod", "module a").write("a.go", "package a");
    repo.sh(r"$GATE init; sed -i.old -E 's/^# (\[|[a-z_.]+ = )/\1/' .gate/*.toml; $GATE validate");
    has!(repo.sh("$GATE show release"), "default = 80", "[tools.mylint]");
}

#[test]
fn a_gitlab_file_that_is_there_stays_and_shards_get_a_merge() {
    let repo = Repo::new();
    has!(
        repo.write(".gitlab-ci.yml", "mine: {}").sh("$GATE init --ci gitlab --shards 3"),
        "add `include: .gate/gitlab-ci.yml`"
    );
    let jobs: serde_json::Value = serde_saphyr::from_str(&repo.read(".gate/gitlab-ci.yml")).unwrap();
    assert_eq!(
        (&jobs["gate-quick-shard"]["parallel"], repo.read(".gitlab-ci.yml")),
        (&3.into(), "mine: {}".into())
    );
    has!(jobs["gate-release"]["script"][1], "gate merge");
}
