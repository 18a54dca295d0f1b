use serde_json::{Value, json};

use crate::support::Repo;

#[test]
fn a_record_names_what_it_judged() {
    let repo = Repo::with_pack("steps.a.run = 'true'");
    repo.write(".gate/p.toml", "extends = ['acme:base']");
    assert_eq!(repo.run("p").record["provenance"]["clean"], Value::Null);
    repo.commit().sh("git remote add upstream git@example.com:acme/shop.git");
    let [commit, pack] =
        [".", "../pack"].map(|at| repo.sh(&format!("git -C {at} rev-parse HEAD")).trim().to_owned());
    let said = repo.run("p").record["provenance"].take();
    assert_eq!(
        json!([
            said["repository"],
            said["commit"],
            said["branch"],
            said["clean"],
            said["gate"],
            said["packs"][0]["commit"]
        ]),
        json!(["example.com/acme/shop", commit, "main", true, env!("CARGO_PKG_VERSION"), pack])
    );
    repo.write("new.txt", "").run("p");
    for format in ["markdown", "html"] {
        let report = repo.sh(&format!("$GATE report --format {format}"));
        has!(report, &commit, &pack, "has uncommitted changes", env!("CARGO_PKG_VERSION"));
    }
}

#[test]
fn a_tools_version_comes_from_its_package_or_its_own_word() {
    let repo = Repo::with(
        "tools.asked = { check = ['asked'], version = ['asked', '--version'] }
        tools.silent.check = ['silent']
        tools.scripted = { check = ['scripted'], package = 'npm:@acme/scripted', default = true }
        tools.snake = { check = ['snake'], package = 'pip:Snake-Lint', default = true }",
    );
    repo.tool("asked", "echo asked v3.1.4-beta.1 built 2020")
        .tool("silent", "")
        .tool("scripted", "")
        .tool("snake", "");
    repo.write(
        "node_modules/@acme/scripted/package.json",
        r#"{ "name": "@acme/scripted", "version": "2.0.1" }"#,
    );
    repo.write("../lib/python3.12/site-packages/snake_lint-0.7.dist-info/METADATA", "");
    assert_eq!(
        repo.run("p").is("PASS").record["provenance"]["tools"],
        json!({ "asked": ["3.1.4-beta.1"], "silent": [], "scripted": ["2.0.1"], "snake": ["0.7"] })
    );
}

#[test]
fn a_partial_run_makes_no_finding_new() {
    let repo = Repo::with("steps.a.run = 'true'\nsteps.b = { run = 'cat log', parse = 'gcc' }");
    repo.write("log", "a.c:1:1: warning: one\n");
    let since = |arguments: &str| {
        let since = repo.run(arguments).record["since"].take();
        ["new", "still", "fixed"].map(|key| since[key].as_array().map_or(0, Vec::len))
    };
    since("p --only a");
    since("p --only a");
    assert_eq!(since("p"), [0, 0, 0]);
    since("p --only a");
    since("p --skip b");
    assert_eq!(since("p"), [0, 1, 0]);
    since("p --only a");
    repo.write("log", "a.c:1:1: warning: two\n");
    assert_eq!(since("p"), [1, 0, 1]);
}
