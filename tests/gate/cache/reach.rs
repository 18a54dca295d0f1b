//! The `changed` scope leaves out only what the change cannot reach.

use serde_json::Value;

use crate::support::{Repo, text};

/// Commits these files, and gives each step of the plan for a change to one file.
fn planned(files: &[(&str, &str)], changed: &str) -> impl Fn(&str) -> Value + use<> {
    let repo = Repo::new();
    for (name, content) in files {
        match content.strip_prefix("-> ") {
            Some(target) => _ = repo.sh(&format!("mkdir -p $(dirname {name}); ln -s {target} {name}")),
            None => _ = repo.write(name, content),
        }
    }
    repo.branch().sh(&format!("mkdir -p $(dirname {changed}); echo >>{changed}"));
    let plan = repo.gate("plan --format json").json();
    move |id| plan["steps"].as_array().unwrap().iter().find(|step| step["id"] == id).cloned().expect(id)
}

#[test]
fn a_member_is_built_for_a_change_to_what_it_imports_links_or_names() {
    let alias = r#"{"compilerOptions": {"paths": {"@org/*": ["./p/*/index.js"]}}}"#;
    for (own, changed, is_run) in [
        (&[][..], "p/a/index.js", false),
        (&[], "shared/n.js", false),
        (&[], "README.md", false),
        (&[], "shared/rates.json", true),
        (&[], "p/b/README.md", true),
        (&[("p/b/src/x.js", "require('..'); join(__dirname, '..', 'src')")], "p/a/index.js", false),
        (&[("p/b/x.js", "require('../a')")], "p/a/index.js", true),
        (&[("p/b/x.js", "require('a/index.js')")], "p/a/index.js", true),
        (&[("p/b/x.js", "import '@org/a'"), ("tsconfig.base.json", alias)], "p/a/index.js", true),
        (
            &[
                ("p/b/tsconfig.json", r#"{"extends": "../../tsconfig.base.json"}"#),
                ("tsconfig.base.json", alias),
            ],
            "p/a/index.js",
            false,
        ),
        (&[("p/b/x.js", "require('../../shared/n')")], "shared/n.js", true),
        (
            &[("p/b/x.js", "require('../../shared/m')"), ("shared/m.js", "require('../p/a')")],
            "p/a/index.js",
            true,
        ),
        (&[("p/b/x.js", "-> ../a/index.js")], "p/a/index.js", true),
        (&[("p/b/t/x.js", "read(join(__dirname, '..', '..', 'a', name))")], "p/a/index.js", true),
        (&[("p/b/t/x.js", "read('../a/index.js')")], "p/a/index.js", true),
        (&[("p/b/x.js", "read(`${top}/p/a/index.js`)")], "p/a/index.js", true),
        (&[("p/b/x.js", "read('../../README.md')")], "README.md", true),
        (&[("p/b/t/x.py", "Path(__file__).parents[2] / name")], "p/a/index.js", true),
    ] {
        let workspace = [
            ("package.json", r#"{"workspaces": ["p/*"]}"#),
            ("p/a/package.json", r#"{"name": "a"}"#),
            ("p/b/package.json", r#"{"name": "b", "scripts": {"build": "./build"}}"#),
            ("p/a/index.js", ""),
            ("shared/n.js", ""),
        ];
        let step = planned(&[&workspace, own].concat(), changed)("node-build[p/b]");
        assert_eq!(step["action"] == "run", is_run, "{own:?}, {changed}");
    }
}

#[test]
fn a_python_project_is_type_checked_for_a_module_that_it_imports_and_tested_until_its_reads_are_known() {
    let files = [
        ("api/pyproject.toml", "[tool.mypy]"),
        ("api/test_a.py", "from rates import vat"),
        ("lib/pyproject.toml", ""),
        ("lib/src/rates/__init__.py", ""),
        ("other/pyproject.toml", ""),
    ];
    for (changed, action) in [("lib/src/rates/vat.py", "run"), ("rates.md", "skip"), ("other/a.py", "skip")] {
        let step = planned(&files, changed);
        assert_eq!(
            [&step("mypy[api]")["action"], &step("pytest[api]")["action"]],
            [action, "run"],
            "{changed}"
        );
    }
}

const RELATED: &str = r#"
extends = ["gate:stack"]
[tools.jest]
imports = "js"
related = ["--findRelatedTests", "{{ (files + related) | unique }}"]
widen = ["{{ vars.anything }}", "!@javascript"]
"#;

#[test]
fn related_tests_take_in_setup_files_and_all_that_gate_cannot_follow() {
    let setup = r#"{"scripts": {"test": "jest"}, "jest": {"setupFiles": ["<rootDir>/boot"]}}"#;
    for (more, changed, expected) in [
        (&[("b.test.js", "require('node:path')")][..], "add.js", "add.js a.test.js"),
        (&[("b.test.js", "require('node:fs')")], "add.js", "add.js a.test.js b.test.js"),
        (
            &[("b.test.js", "require('./run')"), ("run.js", "require('child_process')")],
            "add.js",
            "add.js a.test.js b.test.js",
        ),
        (&[("b.test.js", "import(`./${name}`)")], "add.js", "add.js a.test.js b.test.js"),
        (&[("b.test.js", "require('./' + name)")], "add.js", "add.js a.test.js b.test.js"),
        (&[("b.test.js", "import 'unknown-alias'")], "add.js", "add.js a.test.js b.test.js"),
        (
            &[("b.test.js", "require('./link')"), ("link.js", "-> add.js")],
            "add.js",
            "add.js a.test.js b.test.js",
        ),
        (&[("boot.js", "require('./add')"), ("package.json", setup)], "add.js", "all"),
        (&[("boot.js", ""), ("package.json", setup)], "add.js", "add.js a.test.js"),
        (
            &[("boot.js", "require('./add')"), ("jest.config.js", "setupFiles: ['./boot.js']")],
            "add.js",
            "all",
        ),
        (&[], "README.md", "none"),
        (&[("b.test.js", "require('fs')")], "README.md", "b.test.js"),
        (&[], "data.csv", "all"),
    ] {
        let files = [
            ("package.json", r#"{"scripts": {"test": "jest"}}"#),
            (".gate/stack.toml", RELATED),
            ("add.js", ""),
            ("a.test.js", "require('./add')"),
        ];
        let step = planned(&[&files, more].concat(), changed)("jest");
        let command = text(&step["command"]);
        let related = command.split_once("--findRelatedTests ").map_or("all", |(_, files)| files);
        assert_eq!(if step["action"] == "skip" { "none" } else { related }, expected, "{more:?}, {changed}");
    }
}

#[test]
fn a_document_that_go_embeds_is_tested() {
    for (source, action) in
        [("package a\n\nimport _ \"embed\"\n\n//go:embed t.md", "run"), ("package a", "skip")]
    {
        let step = planned(&[("go.mod", "module a"), ("a.go", source), ("a_test.go", "package a")], "t.md")(
            "go-test",
        );
        assert_eq!(step["action"], action);
    }
}

#[test]
fn a_linter_that_reads_across_files_gets_the_importers() {
    let files = [
        ("package.json", "{}"),
        ("eslint.config.js", ""),
        (".prettierrc", "{}"),
        ("save.ts", ""),
        ("index.ts", "export * from './save.js'"),
        ("use.ts", "import '.'"),
        ("other.ts", ""),
    ];
    let step = planned(&files, "save.ts");
    assert!(
        text(&step("eslint")["command"]).ends_with("pattern index.ts save.ts use.ts"),
        "{}",
        step("eslint")
    );
    assert!(text(&step("prettier")["command"]).ends_with("unknown save.ts"), "{}", step("prettier"));
}

#[test]
fn a_step_comes_into_scope_when_a_package_that_its_last_pass_rested_on_is_edited() {
    for observes in ["1", "0"] {
        let repo = Repo::with(
            "scope = 'changed'\nsteps.a = { files = '*.js', run = 'grep -q good node_modules/a/index.js', cache = true }",
        );
        let repo = repo.env("GATE_OBSERVE", observes);
        repo.write(".gitignore", "node_modules")
            .write("a.js", "")
            .write("node_modules/a/index.js", "good")
            .branch();
        repo.run("p").is("PASS");
        assert_eq!(repo.write("notes.txt", "").run("p").status("a"), "out_of_scope");
        repo.write("node_modules/a/index.js", "bad");
        (0..2).for_each(|_| _ = repo.run("p").is("FAIL"));
    }
}

#[test]
fn no_cache_turns_off_the_caches_of_tools() {
    let repo = Repo::new();
    repo.tool("ruff", "echo []; echo ${RUFF_NO_CACHE-unset} >>../said")
        .write("pyproject.toml", "[tool.ruff]")
        .write("a.py", "");
    repo.sh("$GATE run --only ruff; $GATE run --only ruff --no-cache");
    assert_eq!(repo.read("../said"), "unset\ntrue\n");
}
