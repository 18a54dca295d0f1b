//! What `gate import` makes of CI and hook files.

mod github;
mod gitlab;
mod hooks;
pub mod hygiene;

use serde_json::Value;

pub use crate::declared::with;
use crate::support::{Repo, text};

/// The import of a repository, which must also be valid as `.gate/ci.toml`.
#[track_caller]
pub fn imported(repo: &Repo) -> Value {
    let source = repo.sh("$GATE import");
    repo.write(".gate/ci.toml", &source).sh("$GATE validate check; rm .gate/ci.toml");
    assert!(!source.contains("${{"), "{source}");
    toml::from_str(&source).unwrap()
}

pub fn names(table: &Value) -> Vec<&str> {
    let mut names: Vec<&str> =
        table.as_object().into_iter().flatten().map(|(name, _)| name.as_str()).collect();
    names.sort();
    names
}

/// Each step's command, or `gap: ` and why it is left to CI.
fn steps(job: &Value) -> Vec<String> {
    let line = |step: &Value| {
        step["left_to_ci"].as_str().map_or_else(|| text(&step["run"]), |why| format!("gap: {why}"))
    };
    job["steps"].as_array().into_iter().flatten().map(line).collect()
}

#[test]
fn another_ci_system_is_reported_as_unread() {
    let jobs = &imported(&with("\n--- .circleci/config.yml\n--- Jenkinsfile\n--- docs/Jenkinsfile"))["jobs"];
    assert_eq!(names(jobs), ["Jenkinsfile", "circleci-config.yml"]);
    assert_eq!(jobs["Jenkinsfile"]["runner"], "unread");
    has!(jobs["Jenkinsfile"]["left_to_ci"], "does not read this CI system");
}

#[test]
fn init_offers_to_keep_the_import_and_the_digest_follows_its_sources() {
    let repo = with(
        "\n--- .gitlab-ci.yml\nlint: { script: [make lint] }\n--- package.json\n{ \"lint-staged\": { \"*\": \"a\" } }",
    );
    has!(repo.sh("$GATE init"), "gate init --keep-import");
    assert!(!repo.exists(".gate/ci.toml"));
    let first = repo.sh("$GATE import");
    repo.sh("$GATE init --keep-import");
    assert_eq!(repo.read(".gate/ci.toml"), first);

    repo.resave(".gitlab-ci.yml").edit("package.json", "{ \"lint", "{ \"name\": \"a\", \"lint");
    assert_eq!(repo.sh("$GATE import"), first);
    let digest = imported(&repo)["import"]["digest"].clone();
    assert_ne!(imported(repo.edit(".gitlab-ci.yml", "make lint", "make check"))["import"]["digest"], digest);
}

#[test]
fn input_past_a_limit_is_refused_with_its_place() {
    let aliases: String = (1..40).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}]\n", n - 1)).collect();
    let references: String =
        (1..12).map(|n| format!(".a{n}: [{}]\n", format!("!reference [.a{}], ", n - 1).repeat(9))).collect();
    for (content, reason) in [
        (format!("a0: &a0 [x]\n{aliases}"), "over the limit of 200000 values"),
        (format!("a: {}{}", "[".repeat(100), "]".repeat(100)), "over the limit of 64 levels"),
        ("#".repeat(2 << 20), "over the limit of 1 MiB"),
        ("a: { extends: b }\nb: { extends: a }".to_owned(), "over the limit of 12 parts"),
        (
            format!(".a0: [x]\n{references}a: {{ script: !reference [.a11] }}"),
            "over the limit of 1000000 values",
        ),
    ] {
        let all = imported(Repo::new().write(".gitlab-ci.yml", content));
        let job = &all["jobs"][names(&all["jobs"])[0]];
        has!(job["left_to_ci"], reason);
        has!(job["origin"], ".gitlab-ci.yml:");
    }
}
