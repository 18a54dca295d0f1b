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
    for (files, file, expected) in [
        (&tests, "package-lock.json", true),
        (&tests, "yarn.lock", true),
        (&lints, "package-lock.json", true),
        (&unlocked, "package.json", true),
        (&tests, "package.json", false),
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
