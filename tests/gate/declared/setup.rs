use super::{PYTHON, with, workflow};

#[test]
fn a_template_s_manifests_are_no_projects() {
    let template = "\n--- {{ cookiecutter.name }}/pyproject.toml\n--- {{cookiecutter.web}}/package.json\n{}";
    let plan = with(&[PYTHON, template].concat()).gate("plan").stdout;
    has!(plan, "projects: python in .\n");
}

#[test]
fn each_project_is_installed_by_its_own_manager_and_lock_file() {
    for (lock, more, expected) in [
        ("package-lock.json", "", "npm ci"),
        ("none", "", "npm install --no-package-lock"),
        ("pnpm-lock.yaml", "", "pnpm install --frozen-lockfile"),
        ("yarn.lock", "", "yarn install --frozen-lockfile"),
        (
            "yarn.lock",
            r#""packageManager": "yarn@4.5.0+sha512.a","#,
            "@yarnpkg/cli-dist@4.5.0\n  yarn install --immutable",
        ),
        ("bun.lock", "", "bun install --frozen-lockfile"),
    ] {
        let manifest = format!(
            r#"{{ {more} "scripts": {{ "test": "vitest" }}, "devDependencies": {{ "vitest": "*" }} }}"#
        );
        let repo = with(&format!("\n--- web/package.json\n{manifest}\n--- web/a.test.js\n--- web/{lock}"));
        has!(
            repo.spies(&["npm", "pnpm", "yarn", "bun"]).refused("setup"),
            &format!("{expected}  (in web)"),
            "--yes"
        );
        assert_eq!(repo.trace(), [""; 0]);
    }
}

#[test]
fn pnpm_comes_in_the_release_that_the_repository_is_made_for() {
    let project = "\n--- package.json\n{ \"scripts\": { \"test\": \"a\" }, \"devDependencies\": { \"a\": \"*\" } }\n--- pnpm-lock.yaml\nlockfileVersion: '6.0'";
    has!(with(project).refused("setup"), " pnpm@8\n");
    let action = "\n      - { uses: pnpm/action-setup@v4, with: { version: 9 } }";
    has!(with(&[project, workflow(&["true"]).trim_end(), action].concat()).refused("setup"), " pnpm@9\n");
}

#[test]
fn a_blocked_run_ends_with_setup_which_then_lets_it_pass_and_changes_nothing() {
    let repo = with(
        "\n--- package.json\n{ \"scripts\": { \"lint\": \"oxlint\" }, \"devDependencies\": { \"oxlint\": \"*\" } }\n--- a.js",
    );
    repo.tool("npm", "mkdir -p node_modules/.bin; printf '#!/bin/sh\\n' >node_modules/.bin/oxlint; chmod +x node_modules/.bin/*").commit();
    let blocked = repo.gate("run");
    assert!(
        blocked.code == 3 && blocked.stdout.ends_with("next: gate setup\n") && !repo.exists("node_modules"),
        "{}",
        blocked.all()
    );
    assert_eq!(repo.gate("setup --yes").code, 0);
    repo.run("").is("PASS");
    assert_eq!((repo.status().as_str(), repo.gate("setup").stdout.as_str()), ("", "nothing is missing\n"));
}

#[test]
fn setup_puts_back_the_user_s_git_hooks_and_deletes_nothing() {
    let manifest = r#"{ "scripts": { "lint": "oxlint" }, "devDependencies": { "oxlint": "*" } }"#;
    let state = "cd .git/hooks; ls -lL pre-commit pre-push | cut -c1-10; cat pre-commit pre-push; readlink pre-push; \
        cd ../..; grep -r . .githooks ../dotfile; git config core.hooksPath || true";
    for (prepare, kept) in [
        ("rm .git/hooks/pre-push; echo theirs >.git/hooks/pre-commit", Some("pre-commit.replaced")),
        ("echo theirs >.git/hooks/pre-push", Some("pre-push.replaced")),
        ("echo theirs >.git/hooks/commit-msg; git config core.hooksPath .githooks", Some("commit-msg")),
        ("rm -rf .git/hooks; ln -s ../.githooks .git/hooks", None),
    ] {
        let repo = with(&format!("\n--- package.json\n{manifest}\n--- a.js\n--- .githooks/pre-commit"));
        repo.tool("npm", &format!("mkdir node_modules; {prepare}")).commit();
        repo.write(".githooks/pre-commit", "uncommitted").write("../dotfile", "linked");
        repo.script(".git/hooks/pre-commit", "mine").sh("ln -s ../../../dotfile .git/hooks/pre-push");
        let before = repo.sh(state);
        has!(repo.gate("setup --yes").all(), "gate put yours back");
        assert_eq!(repo.sh(state), before, "{prepare}");
        assert!(kept.is_none_or(|name| repo.read(&format!(".git/hooks/{name}")) == "theirs\n"), "{prepare}");
    }
}

#[test]
fn setup_puts_back_the_hooks_and_their_helpers_in_a_folder_outside_the_tree() {
    let manifest = r#"{ "scripts": { "lint": "oxlint" }, "devDependencies": { "oxlint": "*" } }"#;
    for setting in ["git config core.hooksPath ../mine", "rm -rf .git/hooks; ln -s ../../mine .git/hooks"] {
        let repo = with(&format!("\n--- package.json\n{manifest}\n--- a.js"));
        repo.tool("npm", "mkdir node_modules; echo theirs >../mine/pre-push; rm ../mine/checks.sh").commit();
        repo.write("../mine/pre-push", "mine").write("../mine/checks.sh", "helper").sh(setting);
        repo.gate("setup --yes");
        assert_eq!([repo.read("../mine/pre-push"), repo.read("../mine/checks.sh")], ["mine", "helper"]);
    }
}

#[test]
fn setup_keeps_edits_in_a_folder_of_hooks_in_the_tree() {
    let manifest = r#"{ "scripts": { "lint": "oxlint" }, "devDependencies": { "oxlint": "*" } }"#;
    let repo = with(&format!("\n--- package.json\n{manifest}\n--- a.js\n--- .githooks/pre-push"));
    repo.tool("npm", "mkdir node_modules; echo edited >.githooks/pre-push").commit();
    repo.sh("git config core.hooksPath .githooks");
    repo.gate("setup --yes");
    assert_eq!(repo.read(".githooks/pre-push"), "edited\n");
}

#[test]
fn a_hook_s_tool_goes_into_the_cache_at_its_version_and_wins_there() {
    let repo = with(
        "\n--- a.yaml\n--- .pre-commit-config.yaml\nrepos: [{ repo: x, rev: v1.35.1, hooks: [{ id: yamllint }] }]",
    );
    repo.tool("yamllint", "exit 9");
    repo.tool("uv", r#"[ $1 = pip ] || exit 0; bin=${4%/*}; mkdir -p "$bin"; printf '#!/bin/sh\n' >"$bin/yamllint"; chmod +x "$bin/yamllint""#);
    repo.run("").is("FAIL");
    has!(repo.gate("setup --yes").stdout, "yamllint==1.35.1", repo.outside("cache/tools").to_str().unwrap());
    repo.run("").is("PASS");
}

#[test]
fn a_python_environment_gets_what_ci_installs() {
    let files = "\n--- pyproject.toml\n[project]\nname = 'a'\n--- a.py\n--- dev.txt";
    let commands = [
        "python -m pip install -U pip tox flake8-bugbear==24.1 -r dev.txt",
        "pip install -e '.[test]'",
        "flake8",
    ];
    let repo = with(&[files, &workflow(&commands)].concat());
    // The interpreter's folder differs between machines.
    let folder = regex::Regex::new(r"--python=/\S*/").unwrap();
    has!(
        folder.replace(&repo.spies(&["uv"]).refused("setup"), "--python=").into_owned(),
        "uv venv --allow-existing --seed .venv --python=python3\n  uv pip install --python .venv/bin/python -r dev.txt -e '.[test]' flake8-bugbear==24.1 flake8\n"
    );
    let locked = with(
        &[
            "\n--- pyproject.toml\ndependency-groups.lint = ['ruff']\n--- uv.lock\n--- a.py",
            &workflow(&["uv run --group lint ruff check"]),
        ]
        .concat(),
    );
    assert!(
        locked
            .spies(&["uv"])
            .gate("setup")
            .stdout
            .ends_with("  uv sync --frozen --all-packages --group=lint\n")
    );
}

#[test]
fn without_a_lock_file_uv_s_flags_still_choose_the_extras_and_groups() {
    let manifest = "\n--- a.py\n--- pyproject.toml
project = { name = 'a', optional-dependencies = { fast = ['x'], sql = ['y'] } }
dependency-groups = { dev = ['ruff'], docs = ['sphinx'] }";
    for (flags, installed) in [
        ("--all-extras", "python ruff -e '.[fast,sql]'"),
        ("--extra sql", "python ruff -e '.[sql]'"),
        ("--extra sql --no-dev", "python -e '.[sql]' ruff"),
        ("--all-groups", "python sphinx ruff -e ."),
    ] {
        let repo = with(&[manifest, &workflow(&[&format!("uv sync {flags}"), "uv run ruff check"])].concat());
        has!(repo.spies(&["uv"]).refused("setup"), installed);
    }
    let older = manifest.replace("dependency-groups = {", "tool.uv.dev-dependencies = ['six'] # ");
    for install in ["uv sync", "uv sync --dev --all-extras", "uv sync --all-groups"] {
        let repo = with(&[&older[..], &workflow(&[install, "uv run ruff check"])].concat());
        has!(repo.spies(&["uv"]).refused("setup"), "python six -e");
    }
}

#[test]
fn a_job_that_installs_only_named_packages_runs_its_tool_in_that_release() {
    let plan = |install: &str| {
        let repo = with(&[super::PYTHON, "\n--- dev.txt", &workflow(&[install, "flake8 ."])].concat());
        repo.spies(&["uv"]).refused("setup")
    };
    let own = regex::Regex::new(r"tools/flake8-\w+/bin/python flake8==7.1.1 flake8-bugbear\n").unwrap();
    assert!(own.is_match(&plan("python -m pip install -U pip flake8-bugbear flake8==7.1.1")));
    assert!(own.is_match(&plan("pip install flake8==6.0.0 && pip install flake8==7.1.1 flake8-bugbear")));
    assert!(!plan("pip install uv flake8==7.1.1 && uv run ruff check").contains("tools/flake8-"));
    for shared in
        ["pip install -r dev.txt flake8==7.1.1", "pip install . flake8==7.1.1", "pip install flake8"]
    {
        assert!(!plan(shared).contains("tools/flake8-"), "{shared}");
    }
}

#[test]
fn one_package_that_cannot_be_had_does_not_keep_out_the_others() {
    let repo = with(&[super::PYTHON, &workflow(&["pip install gone mypy", "mypy a.py"])].concat());
    let trace = repo.outside("side/trace");
    repo.tool("uv", &format!(r#"case "$*" in *gone*) exit 1; esac; echo "$@" >>'{}'"#, trace.display()));
    let output = repo.gate("setup --yes");
    assert_eq!(output.code, 1);
    has!(output.stdout, "failed: uv pip install --python .venv/bin/python gone:");
    assert_eq!(repo.trace().last().unwrap(), "pip install --python .venv/bin/python mypy");
}

#[test]
fn a_failed_install_fails_setup_only_if_a_verdict_depends_on_it() {
    let project = "\n--- web/package.json\n{ \"scripts\": { \"lint\": \"oxlint\" }, \"devDependencies\": { \"oxlint\": \"*\" } }\n--- web/a.js";
    for (command, code) in [("shellcheck a.sh", 0), ("npm --prefix web run lint", 1)] {
        let repo = with(&[project, "\n--- a.sh", &workflow(&[command])].concat());
        let setup = repo.tool("shellcheck", "true").tool("npm", "exit 1").commit().gate("setup --yes");
        has!(setup.stdout, "failed: npm install --no-package-lock  (in web)");
        assert_eq!(setup.code, code, "{}", setup.all());
    }
}

#[test]
fn a_hook_that_is_frozen_at_a_commit_has_the_version_in_its_comment() {
    let hooks = "repos:\n- repo: x\n  rev: 0a09c78  # frozen: v7.3.0\n  hooks: [{ id: flake8, additional_dependencies: [flake8-bugbear] }]";
    let repo = with(&[super::PYTHON, "\n--- .pre-commit-config.yaml\n", hooks].concat());
    has!(repo.refused("setup"), " flake8==7.3.0 flake8-bugbear\n");
    has!(
        repo.edit(".pre-commit-config.yaml", "# frozen: v7.3.0", "").refused("setup"),
        " flake8 flake8-bugbear\n"
    );
}

#[test]
fn what_a_lock_file_of_uv_lacks_is_installed_by_uv() {
    let repo = with(&[super::PYTHON, "\n--- uv.lock", &workflow(&["flake8"])].concat());
    has!(repo.refused("setup"), "uv pip install --python .venv/bin/python flake8");
}

#[test]
fn an_extra_that_the_project_lacks_is_not_passed_on_to_uv() {
    let files = "\n--- pyproject.toml\nproject.optional-dependencies.sql_db = []\n--- uv.lock\n--- a.py";
    let repo = with(&[files, &workflow(&["pip install '.[dev,sql-db]'", "flake8"])].concat());
    has!(repo.refused("setup"), "uv sync --frozen --all-packages --extra=sql-db\n");
}

#[test]
fn an_install_that_did_not_finish_blocks_and_is_tried_again() {
    for (file, install) in [("uv.lock", "uv sync"), ("requirements.txt", "-r requirements.txt")] {
        let repo = with(&[super::PYTHON, "\n--- test_a.py\n--- ", file, &workflow(&["pytest"])].concat());
        repo.tool("pytest", "echo \"No module named 'yaml'\"; exit 2");
        repo.tool("uv", "mkdir -p .venv/bin; [ $1 = venv ]").commit().gate("setup --yes");
        has!(repo.gate("setup --yes").stdout, "failed: ", install);
        has!(repo.run("").is("BLOCKED").reasons(), "the last install did not finish");
        repo.write(".venv/lib/python3/site-packages/__pycache__/a.pyc", "").run("").is("BLOCKED");
        repo.write(".venv/lib/python3/site-packages/by_hand-1.dist-info/METADATA", "").run("").is("FAIL");
        has!(repo.tool("uv", "true").gate("setup --yes").stdout, install, "next: `gate run`");
        assert_eq!(repo.gate("setup --yes").stdout, "nothing is missing\n");
    }
}

#[test]
fn setup_installs_again_the_packages_of_which_a_run_missed_one() {
    let manifest = r#"{ "scripts": { "test": "vitest" }, "dependencies": { "ms": "2" } }"#;
    let repo = with(&format!("\n--- package.json\n{manifest}\n--- a.test.js\n--- .gitignore\nnode_modules"));
    repo.tool("vitest", "echo \"Cannot find package 'ms'\"; exit 1").tool("npm", "true");
    assert_eq!(repo.write("node_modules/other", "").gate("setup").stdout, "nothing is missing\n");
    has!(repo.run("").is("BLOCKED").reasons(), "run `gate setup`");
    repo.write("package-lock.json", "{}").gate("run --only conflict-markers");
    repo.write("../linked/index.js", "").sh("ln -s ../../linked node_modules/linked");
    let by_hand = repo.gate("setup --yes").stdout;
    assert!(
        by_hand.starts_with("to install yourself") && by_hand.contains("node_modules/linked"),
        "{by_hand}"
    );
    repo.sh("rm node_modules/linked");
    has!(repo.gate("setup --yes").stdout, "$ npm install --no-save");
    assert_eq!(repo.gate("setup").stdout, "nothing is missing\n");
}

#[test]
fn only_a_link_that_the_user_made_keeps_setup_from_installing() {
    let manifest = r#"{ "workspaces": ["a"], "scripts": { "test": "vitest" }, "dependencies": { "ms": "2", "near": "file:../near" } }"#;
    for (lock, link, target, installs) in [
        ("package-lock.json", "node_modules/near", "near", true),
        ("pnpm-lock.yaml", "node_modules/b", "store/node_modules/b", true),
        ("package-lock.json", "node_modules/b", "app/node_modules/b", false),
        ("package-lock.json", "a/node_modules/b", "near", false),
    ] {
        let repo = with(&format!(
            "\n--- package.json\n{manifest}\n--- a/package.json\n{{}}\n--- a.test.js\n--- .gitignore\nnode_modules"
        ));
        repo.tool("vitest", "echo \"Cannot find package 'ms'\"; exit 1").tool("npm", "true");
        repo.tool("pnpm", "true").write(lock, "{}");
        repo.sh(&format!("mkdir -p node_modules a/node_modules ../{target}; ln -s $PWD/../{target} {link}"));
        repo.run("").is("BLOCKED");
        assert_eq!(repo.gate("setup --yes").stdout.contains("npm install"), installs, "{link}");
    }
}

#[test]
fn a_missing_tool_that_is_not_the_project_s_is_no_reason_to_install_its_packages_again() {
    let manifest = r#"{ "scripts": { "lint": "oxlint" }, "dependencies": { "ms": "2" } }"#;
    let repo = with(&format!("\n--- package.json\n{manifest}\n--- a.js\n--- .gitignore\nnode_modules"));
    has!(
        repo.tool("npm", "true").write("node_modules/ms/a", "").run("").is("BLOCKED").reasons(),
        "gate setup"
    );
    let listed = repo.gate("setup").stdout;
    assert!(listed.contains("oxlint") && listed.lines().count() == 1, "{listed}");
}

#[test]
fn setup_keeps_the_mode_of_a_folder_of_hooks() {
    let manifest = r#"{ "scripts": { "lint": "oxlint" }, "devDependencies": { "oxlint": "*" } }"#;
    let repo = with(&format!("\n--- package.json\n{manifest}\n--- a.js"));
    repo.tool("npm", "mkdir node_modules").commit().write("../mine/pre-push", "mine");
    repo.sh("git config core.hooksPath ../mine; chmod 555 ../mine");
    has!(repo.gate("setup --yes").stdout, "$ npm");
    has!(repo.sh("ls -ld ../mine; chmod 755 ../mine"), "dr-xr-xr-x");
}

#[test]
#[cfg(target_os = "linux")]
fn setup_names_what_a_run_asked_for_and_it_cannot_install() {
    let repo = with(&workflow(&["no-such-linter ."]));
    has!(repo.commit().run("").is("BLOCKED").reasons(), "run `gate setup`");
    has!(repo.gate("setup").stdout, "to install yourself", "no-such-linter: command not found");
}

#[test]
fn a_project_with_no_check_gets_no_environment() {
    let repo = with(
        &[super::PYTHON, "\n--- tools/requirements.txt\nrich\n--- tools/a.py", &workflow(&["flake8 a.py"])]
            .concat(),
    );
    assert!(!repo.refused("setup").contains("(in tools)"));
}

#[test]
fn a_job_for_old_versions_does_not_overrule_the_lock_file() {
    let files = "\n--- pyproject.toml\nproject.dependencies = ['click']\n--- uv.lock\n--- a.py";
    let repo = with(&[files, &workflow(&["uv pip install click==7.0", "flake8"])].concat());
    has!(repo.refused("setup"), "uv pip install --python .venv/bin/python flake8\n");
}

#[test]
fn a_submodule_that_is_not_there_is_checked_out() {
    let repo = with("\n--- a.txt");
    repo.commit().sh("git update-index --add --cacheinfo 160000,$(git rev-parse HEAD),inner; mkdir inner");
    has!(repo.refused("setup"), "git submodule update --init");
}

#[test]
fn a_tool_that_only_npx_names_is_installed_in_the_same_go_as_the_project() {
    let files = "\n--- package.json\n{ \"devDependencies\": { \"a\": \"1\" } }";
    has!(
        with(&[files, &workflow(&["npx -y publint"])].concat()).refused("setup"),
        "npm install --no-package-lock",
        " publint\n"
    );
}

#[test]
fn a_toolchain_that_cannot_be_installed_does_not_stop_the_rest() {
    let repo = with("\n--- .python-version\n3.2.99\n--- requirements.txt\npytest\n--- test_a.py");
    repo.tool("uv", "echo $1 >>$SIDE/trace; [ $1 != python ]").commit();
    let setup = repo.gate("setup --yes");
    has!(setup.stdout, "failed: uv python install 3.2.99");
    assert_eq!((setup.code, repo.trace().last().unwrap().as_str()), (0, "pip"));
}

#[test]
fn a_python_that_brings_its_own_setuptools_makes_the_environment_itself() {
    for (exit, expected) in [(0, "python3.2 -m venv .venv"), (1, "uv venv")] {
        let repo = with("\n--- .python-version\n3.2\n--- requirements.txt\npytest\n--- test_a.py");
        repo.tool("python3.2", &format!("case $* in *ensurepip*) exit {exit} ;; esac; echo Python 3.2.1"));
        has!(repo.spies(&["uv"]).commit().refused("setup"), expected);
    }
}

#[test]
fn setup_for_a_release_adds_what_measures_coverage() {
    let repo =
        with("\n--- requirements.txt\npytest\n--- test_a.py\n--- .venv/pyvenv.cfg\n--- .gitignore\n.venv");
    repo.script(".venv/bin/python", "exit 1").script(".venv/bin/pytest", "true").spies(&["uv"]);
    has!(repo.refused("setup release"), "uv pip install --python .venv/bin/python coverage\n");
    assert_eq!(repo.gate("setup").stdout, "nothing is missing\n");
}

#[test]
fn a_tool_that_breaks_down_without_the_project_s_packages_is_unverified() {
    let repo = with(
        "\n--- package.json\n{ \"devDependencies\": { \"eslint\": \"8\" } }\n--- eslint.config.js\n--- a.js",
    );
    repo.tool("eslint", "echo 'cannot read the configuration'; exit 2");
    has!(repo.run("").is("BLOCKED").reasons(), "own packages are not installed");
}

#[test]
fn tests_that_cannot_load_without_the_project_s_packages_are_unverified() {
    let manifest = r#"{ "scripts": { "test": "node --test" }, "dependencies": { "ms": "2" } }"#;
    let repo = with(&format!("\n--- package.json\n{manifest}\n--- a.test.js\n--- .gitignore\nnode_modules"));
    repo.write("../side/report", "TAP version 13\nnot ok 1 - a.test.js\n  ---\n  exitCode: 1\n  ...\n1..1\n");
    repo.tool("node", "cat $SIDE/report; exit 1");
    has!(repo.run("").is("BLOCKED").reasons(), "own packages are not installed");
    repo.write("node_modules/ms/index.js", "").run("").is("FAIL");
}

#[test]
fn a_module_is_missing_if_a_listed_package_of_a_longer_name_is_not_installed() {
    let repo =
        with("\n--- requirements.txt\nPyYAML\n--- test_a.py\n--- .gitignore\n.venv\n--- .venv/pyvenv.cfg");
    repo.script(".venv/bin/python3", "true")
        .script(".venv/bin/pytest", "echo \"No module named 'yaml'\"; exit 2");
    has!(repo.run("").is("BLOCKED").reasons(), "the package pyyaml is in the manifest");
    repo.write(".venv/lib/python3/site-packages/PyYAML-6.dist-info/METADATA", "").run("").is("FAIL");
    for (package, module) in
        [("djangorestframework", "rest_framework"), ("GitPython", "git"), ("psycopg2-binary", "psycopg2")]
    {
        repo.script(".venv/bin/pytest", &format!("echo \"No module named '{module}'\"; exit 2"));
        repo.write("requirements.txt", package).run("").is("BLOCKED");
    }
    repo.write("requirements.txt", "configparser");
    repo.script(".venv/bin/pytest", "echo \"No module named 'config'\"; exit 2").run("").is("FAIL");
}
