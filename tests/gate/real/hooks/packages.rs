//! The packages that `scripts/package` makes of the binary under test.

use super::{PYTHON, project, tools};

#[test]
#[ignore = "needs pip, npm and Ruff"]
fn each_package_installs_a_gate_that_runs_without_rust() {
    let (repo, tools) = (project(PYTHON), tools());
    repo.write("a.py", "import os\n");
    // A debug build without its symbols is packed and unpacked in a fraction of the time.
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/package");
    repo.sh(&format!(
        "cd ..; strip -o gate \"$GATE\"; {script} gate --out packages --url \"file:$PWD/packages\""
    ));
    let repo = repo.env("PATH", format!("{tools}/node24/bin:{tools}/python/bin:/usr/bin:/bin"));
    let npm = "mkdir npm; npm install --prefix npm --offline --no-audit --no-fund --silent";
    let installs = [
        (
            "pip install --quiet --no-index --disable-pip-version-check --target pip packages/*.whl"
                .to_owned(),
            "pip/bin",
        ),
        (format!("{npm} ./packages/gate-cli-*-*-*.tgz"), "npm/node_modules/.bin"),
        (format!("rm -r npm; {npm} ./packages/gate-cli-[0-9]*.tgz"), "npm/node_modules/.bin"),
        ("cd packages; sha256sum --check *.sha256; tar -xzf gate-*.tar.gz gate".to_owned(), "packages"),
    ];
    for (install, folder) in installs {
        repo.sh(&format!("cd ..; {install}"));
        has!(repo.sh(&format!("../{folder}/gate run || echo exit $?")), "a.py:1", "F401", "exit 1");
    }
}
