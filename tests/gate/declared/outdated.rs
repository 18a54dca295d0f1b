//! A change to the dependencies, which the user's packages may not match.

use super::{PYTHON, with, workflow};
use crate::support::Repo;

const NODE: &str =
    "\n--- package.json\n{}\n--- package-lock.json\n{}\n--- a.test.js\n--- .gitignore\nnode_modules";

fn is_whole(repo: &Repo) -> bool {
    repo.planned("").iter().any(|line| line.starts_with("ci:"))
}

#[test]
fn a_job_gets_its_own_packages_if_the_change_edits_its_dependencies() {
    let python = [PYTHON, &workflow(&["pip install .", "pytest"])].concat();
    let tests = [NODE, &workflow(&["npm install", "npx vitest run"])].concat();
    let lints = [NODE, &workflow(&["npm install", "npx eslint ."])].concat();
    let unlocked = tests.replace("package-lock.json", "other.json");
    let frozen = tests.replace("npm install", "npm ci");
    for (files, file, expected) in [
        (&tests, "package-lock.json", true),
        (&tests, "yarn.lock", true),
        (&lints, "package-lock.json", true),
        (&unlocked, "package.json", true),
        (&tests, "package.json", true),
        (&frozen, "package.json", false),
        (&frozen, "package-lock.json", true),
        (&tests, "docs/requirements.txt", false),
        (&python, "requirements/base.txt", true),
        (&python, "constraints.txt", true),
        (&python, "poetry.lock", true),
        (&python, "setup.py", true),
    ] {
        let repo = with(files);
        assert!(!is_whole(repo.branch()), "{file}");
        assert_eq!(is_whole(repo.write(file, "{ }\n")), expected, "{file}");
    }
}

#[test]
fn a_removed_package_fails_the_tests_although_the_user_still_has_it() {
    let repo = with(&[NODE, &workflow(&["npm install", "npx vitest run"])].concat());
    repo.tool("npm", "mkdir -p node_modules").tool("npx", "test -d node_modules/ms");
    repo.branch().write("package-lock.json", "{ }").sh("mkdir -p node_modules/ms");
    let run = repo.run("").is("FAIL");
    has!(run.record["notes"], "package-lock.json has changed");
}

/// A change to the lock file, in a project whose CI runs these commands after its install.
fn with_changed_lock(commands: &[&str], settings: &str) -> Repo {
    let scripts = r#"{ "scripts": { "lint": "eslint a.js", "check": "npm run lint && vitest run" } }"#;
    let repo = with(&[NODE, &workflow(&[&["npm ci"], commands].concat())].concat());
    repo.write("package.json", scripts)
        .write(".gate/stack.toml", format!("extends = 'gate:stack'\n{settings}"));
    repo.branch().write("package-lock.json", "{ }");
    repo
}

#[test]
fn a_check_s_names_still_select_it_when_its_job_gets_its_own_packages() {
    let repo = with_changed_lock(&["npm run check"], "");
    for name in ["eslint", "node-lint", "lint"] {
        has!(repo.planned(&format!("--only {name}")).join("\n"), "ci:npm-run-check");
    }
    repo.edit("package.json", "eslint a.js", "sh lint.sh");
    has!(repo.planned("--only node-lint").join("\n"), "ci:npm-run-check");
}

#[test]
fn a_check_that_is_skipped_or_turned_off_stays_out_when_the_dependencies_change() {
    for (settings, arguments) in [
        ("", "--skip eslint"),
        ("", "--skip node-lint"),
        ("", "--skip lint"),
        ("steps.eslint.when = false", ""),
        ("steps.node-lint.run = 'true'", ""),
    ] {
        let repo = with_changed_lock(&["npm run lint", "npx vitest run"], settings);
        let planned = repo.planned(arguments).join("\n");
        assert!(
            !planned.contains("run lint") && !planned.contains("eslint"),
            "{settings}{arguments}: {planned}"
        );
        has!(planned, "ci:npx-vitest-run");
        has!(repo.gate(&format!("plan {arguments}")).stdout, "partly reproduced", "turned off");
    }
}

#[test]
fn setup_prepares_both_the_tree_and_the_job_that_gets_its_own_packages() {
    let repo = with_changed_lock(&["npm run check"], "").env("GATE_CONFINE", "0");
    repo.tool("npm", "mkdir -p node_modules").run("").is("BLOCKED");
    repo.gate("setup --yes");
    assert!(repo.exists("node_modules"));
    repo.run("--only ci:npm-ci --only ci:npm-run-check").is("PASS");
}
