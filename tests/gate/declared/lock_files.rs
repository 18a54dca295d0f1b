//! Where CI installs from a frozen lock file, a manifest that it does not match fails.

use super::{with, workflow};

const FILES: &str = "\n--- package.json\n{}\n--- package-lock.json\n{}\n--- a.js";
const STALE: &str =
    "echo 'npm error `npm ci` can only install packages when your package.json and package-lock.json agree'";

#[test]
fn a_stale_lock_file_fails_in_a_plain_job_and_in_a_whole_one() {
    for (check, step) in [("oxlint", "lock-file"), ("sh -c true", "ci:npm-ci")] {
        let repo = with(&[FILES, &workflow(&["npm ci", check])].concat());
        repo.spies(&["oxlint", "npm"]).run("").is("PASS");
        repo.tool("npm", &format!("{STALE}; exit 1"));
        let found = repo.run("--no-cache --only lock-file").is("FAIL").findings();
        assert_eq!(found, [format!("critical {step} package-lock.json stale-lock-file")]);
    }
}

#[test]
fn an_install_that_fails_for_another_reason_is_no_fault_of_the_change() {
    for (check, verdict) in [("oxlint", "PASS"), ("sh -c true", "BLOCKED")] {
        let repo = with(&[FILES, &workflow(&["npm ci", check])].concat());
        repo.spies(&["oxlint"]).tool("npm", "echo 'npm error network timeout'; exit 1");
        has!(repo.run("").is(verdict).record["steps"], "network timeout");
    }
}

#[test]
fn an_install_that_is_not_frozen_checks_no_lock_file() {
    let planned = with(&[FILES, &workflow(&["npm install", "oxlint"])].concat()).planned("");
    assert_eq!(planned, ["oxlint <- ci.yml:7: oxlint ."]);
}

#[test]
fn the_flags_of_an_install_say_whether_and_where_it_is_frozen() {
    let files = "\n--- pnpm-lock.yaml\n--- package.json\n{}\n--- a.js\n--- web/package.json\n{}\n--- web/package-lock.json\n{}";
    for (install, is_checked) in [
        ("pnpm --dir . install", true),
        ("pnpm install", true),
        ("nci", true),
        ("ni --no-frozen-lockfile", false),
        ("pnpm install --no-frozen-lockfile", false),
        ("npm ci --prefix web", true),
    ] {
        let planned = with(&[files, &workflow(&[install, "oxlint"])].concat()).planned("");
        assert_eq!(
            planned.iter().any(|step| step.starts_with("lock-file")),
            is_checked,
            "{install}: {planned:?}"
        );
    }
}

#[test]
fn the_check_keeps_the_flags_that_change_what_a_lock_file_must_say() {
    let planned =
        with(&[FILES, &workflow(&["npm ci --silent --legacy-peer-deps", "oxlint"])].concat()).planned("");
    has!(planned.join("\n"), "npm ci --dry-run --ignore-scripts --no-audit --legacy-peer-deps");
}

#[test]
fn where_ci_is_unread_a_lock_file_or_a_built_file_that_the_change_leaves_stale_fails() {
    let files = r#"
--- .circleci/config.yml
--- package.json
{ "scripts": { "build": "sh build.sh" } }
--- package-lock.json
{}
--- a.js
one
--- dist/a.js
one"#;
    let repo = with(files);
    let npm = format!(
        "[ $1 = ci ] || exec cp a.js dist; ! grep -q dependencies package.json || {{ {STALE}; exit 1; }}"
    );
    repo.tool("npm", &npm).branch();
    let stale = repo.write("a.js", "two\n").run("").is("FAIL").findings();
    has!(stale[0], "generated-files");
    repo.sh("git tag v1 main");
    repo.run("--no-cache").is("FAIL");
    repo.write("dist/a.js", "two\n").run("").is("PASS");
    repo.edit("package.json", "{ \"scripts", "{ \"dependencies\": {}, \"scripts");
    has!(repo.run("").is("FAIL").findings()[0], "stale-lock-file");

    repo.write("a.js", "three\n").commit().sh("git branch -f main");
    repo.write("a.js", "four\n").run("").is("PASS");
}

#[test]
fn a_built_file_is_exempt_only_if_its_own_last_three_commits_are_releases() {
    let repo =
        with("\n--- .circleci/config.yml\n--- package.json\n{ \"scripts\": { \"build\": \"sh build.sh\" } }");
    repo.tool("npm", "cp a.js dist.js; cp b.js schema.js")
        .write("b.js", "0")
        .write("schema.js", "0")
        .commit();
    for release in ["1", "2", "3"] {
        repo.write("a.js", release).write("dist.js", release).commit().sh(&format!("git tag v{release}"));
    }
    repo.sh("git checkout -qb work");
    repo.write("a.js", "4").run("").is("PASS");
    has!(repo.write("b.js", "4").run("").is("FAIL").record["findings"], "The build changes schema.js");
}
