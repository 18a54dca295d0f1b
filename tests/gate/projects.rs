//! One preset for every project of a monorepo.

use crate::support::Repo;

fn monorepo(more: &str) -> Repo {
    let repo = Repo::with(&format!(
        r#"
        scope = "changed"
        projects.pkg = {{ marker = "pkg.json", exclude = "old/**", path = "bin", depends_on = "json('pkg.json').uses", vars.name = "json('pkg.json').name" }}
        steps.lint = {{ project = "pkg", files = "*.c", run = "for f in {{{{ files }}}}; do echo $f:1: note: seen; done", parse = "gcc" }}
        {more}"#
    ));
    for (folder, uses) in [
        ("lib", ""),
        ("app", "\"lib\""),
        ("app/inner", "\"app\""),
        ("tool", ""),
        ("old/x", ""),
        ("vendor/x", ""),
        ("tests/fixtures/x", ""),
        ("built", ""),
    ] {
        repo.write(&format!("{folder}/pkg.json"), format!(r#"{{"name": "{folder}", "uses": [{uses}]}}"#))
            .write(&format!("{folder}/a.c"), "");
    }
    repo.write(".gitignore", "built").branch();
    repo
}

#[test]
fn each_project_runs_once_in_its_folder_with_its_own_files() {
    let expected = [
        "info lint[app] app/a.c:1",
        "info lint[app/inner] app/inner/a.c:1",
        "info lint[lib] lib/a.c:1",
        "info lint[tool] tool/a.c:1",
    ];
    assert_eq!(monorepo("").run("p --scope full").findings(), expected);
}

#[test]
fn a_change_checks_its_project_and_those_that_depend_on_it() {
    let repo = monorepo("");
    let statuses = repo.write("app/a.c", "edited").run("p").statuses();
    assert_eq!(
        statuses,
        ["lint[app] passed", "lint[app/inner] passed", "lint[lib] out_of_scope", "lint[tool] out_of_scope"]
    );
    repo.sh("git checkout -q app; echo edited > lib/a.c");
    assert_eq!(
        repo.run("p").statuses()[..3],
        ["lint[app] passed", "lint[app/inner] passed", "lint[lib] passed"]
    );
}

#[test]
fn overrides_and_flags_take_a_projects_id() {
    let repo = monorepo(r#"steps."lint[tool]".run = "own-tool""#);
    repo.script("tool/bin/own-tool", "exit 1");
    assert_eq!(
        repo.run("p --scope full").is("FAIL").record["rerun"],
        "gate run p --only 'lint[tool]' --scope full"
    );
    repo.run("p --scope full --skip lint[tool]").is("PASS");
    assert_eq!(repo.run("p --scope full --only lint[lib]").findings(), ["info lint[lib] lib/a.c:1"]);
    has!(monorepo(r#"steps."lint[tol]".run = "true""#).refused("run p"), "did you mean `lint[tool]`");
}

#[test]
fn a_broken_manifest_is_unverified_and_a_resaved_one_is_not() {
    let repo = monorepo("");
    repo.resave("lib/pkg.json").run("p").is("PASS");
    has!(
        repo.write("lib/pkg.json", "{\n\"name\": ").run("p").is("BLOCKED").reasons(),
        "lib/pkg.json",
        "line 2"
    );
}

#[test]
fn a_warning_belongs_to_the_project_of_its_file() {
    let repo = monorepo(
        r#"steps."lint[app]".run = "echo ../lib/a.c:2: warning: theirs; echo ../lib/a.c:3: error: breaks ours""#,
    );
    assert_eq!(repo.run("p --scope full --only lint[app]").findings(), ["high lint[app] lib/a.c:3"]);
}

#[test]
fn a_file_that_a_configuration_takes_in_concerns_the_step() {
    let ruff = [("pyproject.toml", "[tool.ruff]\nextend = \"conf/base.toml\""), ("a.py", "")];
    let eslint = [("package.json", "{}"), ("eslint.config.js", "import rules from './conf/rules.json';")];
    let biome = [("package.json", "{}"), ("biome.json", "{\n  \"extends\": [\"./conf/base.json\"]\n}")];
    for (files, step, taken, other) in [
        (ruff, "ruff", "conf/base.toml", "conf/other.toml"),
        (eslint, "eslint", "conf/rules.json", "conf/other.json"),
        (biome, "biome", "conf/base.json", "conf/other.json"),
    ] {
        let repo = Repo::new();
        files.iter().for_each(|(name, content)| _ = repo.write(name, content));
        for tool in ["ruff", "eslint", "biome"] {
            repo.tool(tool, "");
        }
        let is_whole = |file| {
            let run = repo.write(file, "{}").run(&format!("check --only {step}"));
            run.status(step) != "out_of_scope" && run.step(step)["whole"] == true
        };
        repo.branch();
        assert_eq!([is_whole(other), is_whole(taken)], [false, true], "{step}, {taken}");
    }
}

#[test]
fn text_in_a_python_manifest_that_is_no_requirement_is_passed_over() {
    let setup =
        "setup(packages=find_packages(exclude=['tests.*', 'a-', 'b_']), install_requires=['Py_Test >= 1'])";
    let repo = Repo::new();
    repo.write("setup.py", setup).write("requirements.txt", "tests.\n");
    assert_eq!(repo.gate("plan --format json").json()["projects"][0]["kind"], "python");
}

#[test]
fn a_module_called_setup_is_no_project() {
    let repo = Repo::new();
    repo.write("pyproject.toml", "").write("config/logging/setup.py", "from log import setup_logging");
    repo.write("old/setup.py", "from distutils.core import Extension, setup");
    repo.write("plugin/setup.py", "from setuptools import setup")
        .write("tool/requirements.txt", "")
        .write("tool/a.py", "");
    let plan = repo.gate("plan --format json").json();
    let folders: Vec<_> =
        plan["projects"].as_array().unwrap().iter().map(|project| &project["dir"]).collect();
    assert_eq!(folders, [".", "old", "plugin", "tool"]);
}
