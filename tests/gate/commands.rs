//! The commands besides `run`.

use crate::support::Repo;

fn staged() -> Repo {
    Repo::with(
        r#"
        description = "An example"
        stages = { lint = {}, tests = { needs = "lint" } }
        [steps]
        style = { stage = "lint", run = "touch ran" }
        docs = { stage = "lint", run = "true", when = "exists('docs')", skip_reason = "there are no docs" }
        unit = { stage = "tests", run = "unit {{ files }}", files = "*.toml" }
        late = { after = "unit", run = "true", when = "steps.unit.status == 'failed'" }"#,
    )
}

#[test]
fn plan_says_what_would_run_and_runs_nothing() {
    let repo = staged();
    insta::assert_snapshot!(
        ["text", "mermaid", "dot"]
            .map(|format| repo.gate(&format!("plan p --format {format}")).steady())
            .join("\n")
    );
    assert_eq!(repo.gate("plan p --format json").json()["steps"][1]["reason"], "there are no docs");
    assert!(!repo.exists("ran") && !repo.exists(".gate/out"));
}

#[test]
fn list_and_validate_know_the_repos_pipelines_and_the_shipped_ones() {
    let repo = staged();
    has!(repo.gate("list").stdout, "quick", "check", ".gate/p.toml  An example");
    let output = repo.gate("validate");
    assert_eq!(output.code, 0, "{}", output.all());
    has!(output.stdout, "p: valid, 4 steps", "quick: valid");
}

#[test]
fn what_show_prints_is_a_pipeline_of_the_same_meaning() {
    let repo = staged();
    repo.write(".gate/copy.toml", repo.gate("show p --all").stdout);
    let plan = |name: &str| repo.gate(&format!("plan {name} --format json")).json();
    let (copy, original) = (plan("copy"), plan("p"));
    for part in ["/steps", "/stages", "/policy/rules/0/when"] {
        assert_eq!(copy.pointer(part).unwrap(), original.pointer(part).unwrap());
    }
}

#[test]
fn report_finds_a_run_by_id_or_pipeline() {
    let repo = Repo::with("steps.a.run = 'true'");
    has!(repo.refused("report"), "there is no run");
    let id = repo.run("p").record["id"].clone();
    repo.run("check");
    for name in [id.as_str().unwrap(), "p"] {
        assert_eq!(repo.gate(&format!("report {name} --format json")).json()["id"], id);
    }
}

#[test]
fn completions_name_the_commands() {
    for shell in ["bash", "zsh", "fish"] {
        has!(Repo::plain().gate(&format!("completions {shell}")).stdout, "validate", "new-only");
    }
}
