//! Tools as data: the catalogue, tools of a team's own, and overrides.

use std::fs;
use std::path::Path;

use crate::declared::with;
use crate::support::Repo;

const MYLINT: &str = r#"
--- .gate/tools/mylint.toml
[tools.mylint]
stage = "lint"
files = ["*.sql"]
config = [".mylintrc"]
check = ["mylint", "--plain"]
writes = ["--fix"]
parse = "gcc"

[tools.mylint.examples.bad]
files = { ".mylintrc" = "", "a.sql" = "fine\nbad\n" }
finds = { file = "a.sql", line = 2 }
--- a.sql
bad"#;

fn with_mylint(repo: Repo) -> Repo {
    repo.tool("mylint", r#"shift; ! grep -Hn bad "$@" | sed 's/:bad/: error: no/' | grep ."#);
    repo
}

fn stack(repo: &Repo, text: &str) {
    repo.write(".gate/stack.toml", format!("extends = 'gate:stack'\n{text}"));
}

#[test]
fn a_tool_of_the_team_s_applies_where_it_is_configured_or_called() {
    let repo = with_mylint(with(MYLINT));
    assert!(repo.planned("").is_empty());
    assert_eq!(repo.write(".mylintrc", "").run("").findings(), ["high mylint a.sql:1"]);
    repo.write(".gitlab-ci.yml", "lint: { script: mylint --fix b.sql }\n").write("b.sql", "");
    assert_eq!(repo.planned(""), ["mylint <- .gitlab-ci.yml:1: mylint --plain b.sql"]);
    has!(repo.gate("list --tools").stdout, "| mylint | lint | any | `.mylintrc` |");
}

#[test]
fn pack_test_runs_the_examples_with_the_real_program() {
    let repo = with_mylint(with(&MYLINT.replace(".gate/tools", "pack/tools")));
    let passed = repo.gate("pack test pack");
    assert_eq!(
        (passed.code, passed.stdout.as_str()),
        (0, "ok      tools/mylint.toml: mylint.bad\n1 passed, 0 failed\n")
    );
    let failed = repo.edit("pack/tools/mylint.toml", "line = 2", "line = 1").gate("pack test pack");
    assert_eq!(failed.code, 1);
    has!(failed.stdout, "expected a.sql:1, got a.sql:2");
}

#[test]
fn a_list_is_added_to_and_a_tool_s_configuration_always_widens_it() {
    let repo = with("\n--- package.json\n{}\n--- eslint.config.js\n--- rules.json\n--- a.js\n--- b.mine");
    stack(&repo, "[tools.eslint]\nwiden = ['rules.json']\nextend-files = ['*.mine']\nargs = ['--quiet']");
    repo.branch().write("a.js", "1").write("b.mine", "1");
    assert_eq!(repo.planned(""), ["eslint <- eslint.config.js: eslint --quiet a.js b.mine"]);
    for file in ["rules.json", "eslint.config.js"] {
        repo.sh(&format!("git checkout -q .; echo 1 >{file}"));
        assert_eq!(repo.planned(""), ["eslint <- eslint.config.js: eslint --quiet ."]);
    }
    stack(&repo, "vars.extend-not_covered = ['!gen/**']\npaths.extend-tests = ['*.note']");
    let vars = &repo.gate("run --format json").json()["vars"];
    has!(vars["not_covered"], "!gen/**", "!*.config.*", "!*.note", "!conftest.py");
}

#[test]
fn a_step_with_the_name_of_a_newer_tool_stays_the_team_s_own() {
    let repo = with("\n--- a.txt\n--- .gitlab-ci.yml\nlint: { script: prettier --check . }");
    stack(&repo, "[steps.prettier]\nrun = 'mine'");
    repo.script("node_modules/.bin/mine", "echo not prettier; exit 0").write(".gitignore", "node_modules");
    assert_eq!(repo.run("").is("PASS").statuses(), ["prettier passed"]);
}

#[test]
fn a_setting_that_can_have_no_effect_is_an_error() {
    for (text, expected) in [
        ("vars.coverge = true", "did you mean `coverage`?"),
        ("vars.coverage = true", "extend-use_stages"),
        ("vars.extend-nothing = ['a']", "there is no var `nothing`"),
        ("tools.eslnt.args = ['a']", "did you mean `eslint`?"),
        ("tools.eslint.confg = ['a']", "did you mean `config`?"),
        ("steps.eslint.config = ['a']", "write it under `[tools.NAME]`"),
        ("steps.eslint = { run = 'a', args = ['b'] }", "write the arguments into `run`"),
        ("tools.eslint.files = ['@javascrpt']", "did you mean `javascript`?"),
    ] {
        has!(
            Repo::with(&format!("extends = 'check'\n{text}")).refused("validate p"),
            expected,
            ".gate/p.toml:2"
        );
    }
    let repo = Repo::with("extends = 'check'\nvars.coverage = true\nextend-use_stages = ['coverage']");
    has!(repo.write("go.mod", "module a").write("a.go", "").planned("p").join("\n"), "go-test:coverage");
}

#[test]
fn a_lock_reaches_a_tool_and_a_var_however_they_are_spelt() {
    let rule = |read: &str| {
        format!(
            "locked = ['rules.floor']\nvars.limit = 80\nsteps.a.run = 'true'\nrules.floor = {{ when = \"{read} > 50\", verdict = 'FAIL' }}"
        )
    };
    let org = |text: &str| format!("extends = 'gate:stack'\n{text}");
    for (policy, attempt) in [
        (rule("vars|get('limit')"), "vars.limit = 10"),
        (rule("vars [ 'limit' ]"), "vars.limit = 10"),
        (org("locked = ['steps.eslint']"), "tools.eslint.extend-check = ['--quiet']"),
        (org("locked = ['tools.eslint']"), "steps.eslint.args = ['--quiet']"),
        (org("locked = ['steps.node-lint']"), "steps.eslint.when = false"),
        (org("locked = ['steps.node-lint']"), "settled.all = { what = '*', reason = 'no' }"),
    ] {
        let repo = Repo::with(&format!("extends = 'org'\n{attempt}"));
        has!(repo.write(".gate/org.toml", policy).refused("run p"), "has locked");
    }
}

#[test]
fn the_plan_speaks_in_sentences_and_only_of_what_concerns_the_repository() {
    let plan = with("\n--- pyproject.toml\n--- test_a.py").gate("plan -v").stdout;
    has!(plan, "mypy", "it is not configured");
    assert!(
        !plan.contains("eslint")
            && !plan.contains("clippy")
            && !plan.contains("does not hold")
            && !plan.contains("maybe"),
        "{plan}"
    );
}

#[test]
fn a_link_is_no_argument() {
    let repo = Repo::with("scope = 'changed'\nsteps.a = { files = '*.js', run = 'echo {{ files }}' }");
    repo.write("a.js", "").branch().write("b.js", "").sh("ln -s a.js link.js");
    assert_eq!(repo.run("p").step("a")["output"], "b.js");
}

#[test]
fn the_manual_s_table_is_the_catalogue() {
    let table = Repo::new().gate("list --tools").stdout;
    assert!(table.lines().filter(|row| !row.ends_with("built in |")).count() - 2 >= 70);
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("docs/reference/tools.md");
    let page = fs::read_to_string(path).unwrap();
    assert!(page.ends_with(&table), "end docs/reference/tools.md with the output of `gate list --tools`");
}

#[test]
fn only_examples_follow_a_tool_s_first_example() {
    for file in glob::glob(concat!(env!("CARGO_MANIFEST_DIR"), "/presets/**/*.toml")).unwrap().flatten() {
        let text = fs::read_to_string(&file).unwrap();
        let Some(start) = text.find(".examples.") else { continue };
        let rest: toml::Table = text[text[..start].rfind('\n').unwrap()..].parse().unwrap();
        let mut keys =
            rest["tools"].as_table().unwrap().values().flat_map(|tool| tool.as_table().unwrap().keys());
        assert!(rest.len() == 1 && keys.all(|key| key == "examples"), "{file:?}");
    }
}

#[test]
fn a_team_s_format_may_span_lines_and_is_read_within_a_script() {
    let tool = MYLINT.replace(
        "parse = \"gcc\"",
        "parse = 'two'\n[formats.two]\npattern = '^(?<file>[^:\\n]+):(?<line>\\d+)\\n +(?<rule>\\w+)'",
    );
    let repo = with(
        &[&tool, "\n--- .gitlab-ci.yml\nlint: { script: sh lint.sh }\n--- lint.sh\nmylint a.sql"].concat(),
    );
    repo.tool("mylint", r"printf 'a.sql:1\n  D1\nother\na.sql:2\n  D2\n'; exit 1");
    assert_eq!(
        repo.run("").findings(),
        ["high lint:sh-lint.sh a.sql:1 D1", "high lint:sh-lint.sh a.sql:2 D2"]
    );
}

#[test]
fn a_team_s_flag_takes_the_place_of_a_script_s() {
    let repo = with(
        "\n--- package.json\n{ \"scripts\": { \"test\": \"vitest --pool threads unit\" } }\n--- a.test.js",
    );
    stack(&repo, "tools.vitest.args = ['--pool=forks']");
    assert_eq!(repo.planned(""), ["node-test <- package.json:1: vitest --pool=forks unit"]);
}

#[test]
fn presets_stay_readable() {
    let read = |folder: &str| {
        let pattern = format!("{}/{folder}/**/*.toml", env!("CARGO_MANIFEST_DIR"));
        glob::glob(&pattern)
            .unwrap()
            .map(|file| fs::read_to_string(file.unwrap()).unwrap())
            .collect::<String>()
    };
    let count = |text: &str, pattern: &str| regex::Regex::new(pattern).unwrap().find_iter(text).count();
    let stacks = read("presets/stacks") + &read("presets/tools");
    let expressions = count(
        &stacks,
        r#"find_all|regex_replace|is (not )?matching|'matching'|search\((\[[^\]]*\]|'[^']*'), "#,
    );
    let long = count(&(read("presets") + &read("pipelines")), r"(?m)^.{141,}$");
    let blocks = count(&stacks, r"\{% *(if|for|set|with)");
    assert!(
        expressions <= 10 && blocks <= 10 && long <= 10,
        "{expressions} expressions, {blocks} blocks, {long} long lines"
    );
}

#[test]
fn a_linter_with_a_team_s_command_still_gets_only_the_change() {
    let repo = with("\n--- package.json\n{}\n--- eslint.config.js\n--- a.js");
    stack(&repo, "steps.eslint.run = \"eslint {{ '.' if whole else files }}\"");
    assert_eq!(repo.branch().write("b.js", "").planned(""), ["eslint <- eslint.config.js: eslint b.js"]);
}

#[test]
fn a_stack_file_that_lacks_extends_is_named_as_the_cause() {
    for line in
        ["sandbox.copy = ['/.env']", "steps.mypy.when = false", "settled.a = { what = 'a', reason = 'b' }"]
    {
        let repo = Repo::new();
        has!(repo.write(".gate/stack.toml", line).refused("run"), "start it with `extends = \"gate:stack\"`");
    }
}
