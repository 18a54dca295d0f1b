//! A change that pins another version of a package than the user has installed.

use super::{PYTHON, with, workflow};
use crate::support::Repo;

const NODE: &str = r#"
--- .gitignore
node_modules
--- package.json
{ "scripts": { "test": "true" }, "devDependencies": { "@acme/a": "*" } }
--- node_modules/@acme/a/package.json
{ "name": "@acme/a", "version": "1.0.0" }"#;

const INSTALLED: &str =
    "\n--- .gitignore\n.venv\n--- .venv/lib/python3.12/site-packages/my_lib-1.0.0.dist-info/METADATA";

fn python(more: &str) -> Repo {
    let repo = with(&[PYTHON, INSTALLED, more, &workflow(&["pytest"])].concat());
    repo.write("pyproject.toml", "project = { name = 'app', dependencies = ['My_Lib'] }\n");
    repo
}

#[test]
fn each_lock_file_shows_which_packages_are_out_of_date() {
    for (file, entry) in [
        ("package-lock.json", "{ \"packages\": { \"node_modules/@acme/a\": {\n \"version\": \"V\" } } }"),
        ("pnpm-lock.yaml", "packages:\n\n  '@acme/a@V':\n    resolution: {}"),
        ("pnpm-lock.yaml", "packages:\n\n  /@acme/a@V(b@2.0.0):\n    resolution: {}"),
        ("yarn.lock", "\"@acme/a@*\", \"@acme/a@^1\":\r\n  version \"V\"\r\n"),
        ("yarn.lock", "\"@acme/a@npm:*\":\n  version: V\n"),
        ("bun.lock", "{ \"packages\": { \"@acme/a\": [\"@acme/a@V\", \"\", {}] } }"),
        ("uv.lock", "[[package]]\nname = \"my-lib\"\nversion = \"V\"\n"),
        ("poetry.lock", "[[package]]\r\nname = \"my-lib\"\r\nversion = \"V\"\r\n"),
        ("requirements.txt", "My.Lib[extra]==V  # why\n"),
    ] {
        let is_node = entry.contains("@acme");
        let repo = if is_node { with(NODE) } else { python("") };
        let pin = |version: &str| repo.write(file, entry.replace('V', version));
        pin("0.9.0").branch();
        let installed = if is_node { "@acme/a 1.0.0" } else { "my-lib 1.0.0" };
        let entry = format!("{file} <- {file}: it now pins other versions than are installed ({installed})");
        assert_eq!(pin("1.1.0").left(""), [entry]);
        assert_eq!(pin("1.0.0").left(""), [""; 0], "{file}");
    }
}

#[test]
fn tests_with_outdated_packages_are_no_pass_until_setup_has_run() {
    let lock = |version: &str| {
        format!(r#"{{ "packages": {{ "node_modules/@acme/a": {{ "version": "{version}" }} }} }}"#)
    };
    let repo = with(NODE);
    repo.tool("npm", "[ $1 != ci ] || sed -i.old s/1.0.0/1.1.0/ node_modules/@acme/a/package.json");
    repo.write("package-lock.json", lock("1.0.0")).branch().write("package-lock.json", lock("1.1.0"));
    has!(repo.run("").is("BLOCKED").reasons(), "@acme/a 1.0.0");
    has!(repo.gate("setup --yes").stdout, "$ npm ci");
    repo.run("").is("PASS");
}

#[test]
fn setup_installs_changed_requirements_into_the_environment_that_is_there() {
    let repo = python("\n--- requirements/base.txt\nmy-lib==0.9");
    repo.tool("pytest", "true").branch();
    assert_eq!(repo.write("requirements/base.txt", "my-lib==1.0\n").left(""), [""; 0]);
    has!(repo.write("requirements/base.txt", "my-lib==2.0\n").refused("setup"), " -r requirements/base.txt");
}

#[test]
fn a_job_that_installs_its_own_packages_is_never_out_of_date() {
    let job = workflow(&["pip install -r requirements.txt", "sh test.sh"]);
    let repo = with(&[PYTHON, INSTALLED, "\n--- requirements.txt\nmy-lib==1.0.0", &job].concat());
    assert_eq!(repo.branch().write("requirements.txt", "my-lib==2.0.0\n").left(""), [""; 0]);
}

#[test]
fn a_job_gets_its_own_packages_while_a_removed_one_is_still_installed() {
    let job = workflow(&["pip install -r requirements.txt", "pytest"]);
    let repo = with(&[PYTHON, INSTALLED, "\n--- requirements.txt\nMy_Lib>=1\nabsent", &job].concat());
    let is_whole = |repo: &Repo| repo.planned("").iter().any(|line| line.starts_with("ci:pytest"));
    assert!(is_whole(repo.branch().write("requirements.txt", "absent\n")));
    assert!(!is_whole(repo.write("requirements.txt", "my-lib\n")));
}
