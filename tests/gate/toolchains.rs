//! A job's toolchains and servers, with stand-ins for what is installed.

use crate::support::Repo;

/// A job that prints Node's version. PATH has Node 18, and nvm has 20 and 22.
fn with_nodes(keys: &str) -> Repo {
    let repo = Repo::with(&format!("[jobs.j]\n{keys}\nsteps = [{{ name = 'v', run = 'node --version' }}]"));
    repo.tool("node", "echo v18.1.0");
    for version in ["v20.3.0", "v20.11.1", "v22.2.0"] {
        repo.script(&format!("../nvm/versions/node/{version}/bin/node"), &format!("echo {version}"));
    }
    repo.commit().sh("mkdir ../home");
    let [nvm, home] = ["nvm", "home"].map(|name| repo.outside(name).display().to_string());
    repo.env("NVM_DIR", nvm).env("HOME", home)
}

#[test]
fn a_job_gets_the_newest_installed_version_that_matches() {
    for (wanted, used) in [("20.x", "v20.11.1"), ("lts/*", "v22.2.0"), (">=18", "v22.2.0"), ("18", "v18.1.0")]
    {
        let run = with_nodes(&format!("toolchain.node = '{wanted}'")).run("p").is("PASS");
        assert_eq!(run.step("j:v")["output"], used, "{wanted}");
    }
}

#[test]
fn the_repositorys_files_name_the_version() {
    for (file, content) in [
        (".nvmrc", "\u{feff}v20.3.0\r\n"),
        (".tool-versions", "# tools\nnodejs 20.3.0 22\n"),
        ("mise.toml", "[tools]\nnode = { version = '20.3' }\n"),
    ] {
        assert_eq!(with_nodes("").write(file, content).run("p").step("j:v")["output"], "v20.3.0", "{file}");
    }
}

#[test]
fn another_version_is_reported() {
    let run = with_nodes("").write(".nvmrc", "20.5.0").run("p").is("PASS");
    assert_eq!(run.step("j:v")["output"], "v20.11.1");
    has!(run.record["notes"], ".nvmrc asks for node 20.5.0", "v20.11.1 was used");
}

#[test]
fn a_job_that_names_no_python_gets_one_that_its_project_allows() {
    let repo = Repo::with("jobs.j.steps = [{ name = 'v', run = 'python3 --version' }]");
    repo.tool("python3", "echo Python 3.11.2")
        .script("../pyenv/versions/3.99.1/bin/python3", "echo Python 3.99.1");
    repo.write("pyproject.toml", "[project]\nrequires-python = '==3.99.*'\n").commit();
    let pyenv = repo.outside("pyenv").display().to_string();
    assert_eq!(repo.env("PYENV_ROOT", pyenv).run("p").is("PASS").step("j:v")["output"], "Python 3.99.1");
}

const CONTAINER_JOB: &str = "
    [services.queue]
    images = 'acme/queue'
    port = 7777
    container.ready = 'queue-ping'
    [jobs.j]
    services = [{ image = 'acme/queue:2', env = { MODE = 'a b' } }]
    steps = [{ run = 'true' }]";

#[test]
fn without_a_native_server_a_container_is_started_and_removed() {
    let repo = Repo::with(CONTAINER_JOB);
    let log = repo.outside("log").display().to_string();
    let engine = format!(
        "case $1 in run) echo \"$*\" >> {log}; exec sleep 300 ;; exec) test -s {log} ;; rm) echo \"$*\" >> {log} ;; esac"
    );
    repo.tool("docker", &engine).commit().run("p").is("PASS");
    let calls = repo.read("../log");
    has!(calls, "--publish 127.0.0.1:", ":7777 --env MODE=a b -- docker.io/acme/queue:2");
    has!(calls.lines().last().unwrap(), "rm --force --volumes gate-service-");
}

#[test]
fn a_server_that_does_not_start_leaves_the_job_unverified() {
    let repo = Repo::with(CONTAINER_JOB);
    let run = repo.tool("docker", "echo no daemon; exit 1").commit().run("p").is("BLOCKED");
    has!(run.reasons(), "acme/queue:2 did not start: no daemon");
}

#[test]
fn of_a_matrix_whose_steps_name_the_version_an_installed_one_runs() {
    let workflow = "on: pull_request
jobs:
  test:
    strategy: { matrix: { node: [14, 20, 22, 98] } }
    steps:
      - { uses: actions/setup-node@v4, with: { node-version: '${{ matrix.node }}' } }
      - { run: npm install -g npm@7, if: matrix.node == 14 }
      - run: sh test.sh ${{ matrix.node }}
";
    let planned = with_nodes("").write(".github/workflows/ci.yml", workflow).planned("").concat();
    has!(planned, "sh test.sh 22");
    assert_eq!(planned.matches("sh test.sh").count(), 1, "{planned}");
}

#[test]
fn entries_that_install_different_packages_all_run() {
    let workflow = "on: pull_request
jobs:
  test:
    strategy: { matrix: { node: [20, 22] } }
    steps:
      - { uses: actions/setup-node@v4, with: { node-version: '${{ matrix.node }}' } }
      - { run: npm install ms@1, if: matrix.node == 20 }
      - { run: npm install ms@2, if: matrix.node == 22 }
      - run: sh test.sh
";
    let planned = with_nodes("").write(".github/workflows/ci.yml", workflow).planned("").concat();
    assert_eq!(planned.matches("sh test.sh").count(), 2, "{planned}");
}
