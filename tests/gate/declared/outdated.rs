//! A change to the dependencies that the user has not installed.

use super::{PYTHON, with, workflow};
use crate::support::Repo;

const NODE: &str =
    "\n--- package.json\n{}\n--- package-lock.json\n{}\n--- a.test.js\n--- .gitignore\nnode_modules";

fn is_whole(repo: &Repo) -> bool {
    repo.planned("").iter().any(|line| line.starts_with("ci:"))
}

#[test]
fn tests_get_their_own_packages_until_the_user_has_installed_the_changed_ones() {
    let python = [PYTHON, "\n--- .gitignore\n.venv", &workflow(&["pip install .", "pytest"])].concat();
    let node = [NODE, &workflow(&["npm install", "npx vitest run"])].concat();
    let in_environment = ".venv/lib/python3.12/site-packages/six-1.0.dist-info";
    for (files, file, package) in [
        (&node, "package-lock.json", "node_modules/ms"),
        (&node, "yarn.lock", "node_modules/@acme"),
        (&python, "requirements/base.txt", in_environment),
        (&python, "constraints.txt", in_environment),
        (&python, "poetry.lock", in_environment),
    ] {
        let repo = with(files);
        assert!(!is_whole(repo.branch()), "{file}");
        assert!(is_whole(repo.write(file, "{ }\n")), "{file}");
        repo.sh(&format!("mkdir -p {package} node_modules/.cache && touch -t 202001010000 {package}"));
        assert!(is_whole(&repo), "{file}");
        repo.sh(&format!("touch {package}"));
        assert!(!is_whole(&repo), "{file}");
    }
}

#[test]
fn a_removed_package_fails_the_tests_although_the_user_still_has_it() {
    let repo = with(&[NODE, &workflow(&["npm install", "npx vitest run"])].concat());
    repo.tool("npm", "mkdir -p node_modules").tool("npx", "test -d node_modules/ms");
    repo.sh("mkdir -p node_modules/ms && touch -t 202001010000 node_modules/ms");
    let run = repo.branch().write("package-lock.json", "{ }").run("").is("FAIL");
    has!(run.record["notes"], "package-lock.json is newer than your installed packages");
}

#[test]
fn a_job_that_only_lints_stays_in_the_tree() {
    let repo = with(&[NODE, &workflow(&["npm install", "oxlint"])].concat());
    assert!(!is_whole(repo.branch().write("package-lock.json", "{ }")));
}
