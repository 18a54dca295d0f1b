//! Gives a job the programs that it may change on a CI machine: a Python to install into, and Corepack.

use std::path::{Path, PathBuf};

use crate::process::Launch;
use crate::repo::files;
use crate::sandbox::{PREFIX, Sandbox};
use crate::text;
use crate::unverified::Unverified;

/// The folder in `Workspace::kept` for the job's own Python.
pub(super) const PYTHON: &str = "python";
/// The folder in the job's prefix for Corepack and the package managers that it enables.
pub(super) const COREPACK: &str = "corepack";
const MAKE_STANDALONE: &str = include_str!("../../../presets/checkout/job_python.py");

/// Where Python cannot stand alone, as in a macOS framework, the job has a virtual environment.
pub(super) fn make_python(sandbox: &Sandbox, python: &Path) -> Result<(), Unverified> {
    let folder = sandbox.workspace.kept().join(PYTHON);
    if folder.join("bin/pip").exists() && folder.join("bin/python").exists() {
        return Ok(());
    }
    // Making one takes seconds, and a job whose packages cannot be reused needs one on each run. So a spare is kept for a week.
    let recipe = text::digest([MAKE_STANDALONE]);
    let [python, folder, script] =
        [&python.to_string_lossy(), &folder.to_string_lossy(), MAKE_STANDALONE].map(text::quote);
    let launch = Launch {
        // Debian's Python comes without the module that installs pip. CI's has a recent pip, if the network allows.
        command: format!(
            "create() {{
              {python} -m venv --clear {folder} || uv venv --clear --seed --python {python} {folder} || exit
              {folder}/bin/python -m pip install --quiet --no-compile --retries 0 --timeout 5 --upgrade pip || true
            }}
            rm -rf {folder}
            spare={folder}.{recipe}.$({python} -c 'import sys; print(sys.executable, sys.version)' | cksum | tr -d ' ')
            find \"$spare\" -maxdepth 0 -mtime -7 | grep -q . && cp -a \"$spare\" {folder} && exit
            create
            {folder}/bin/python -c {script} || {{ rm -rf {folder}; create; }}
            rm -rf {folder}.*
            cp -a {folder} {folder}.part && mv {folder}.part \"$spare\" || true"
        ),
        dir: sandbox.workspace.temp(),
        isolation: Some(sandbox.isolation.clone()),
        ..Launch::default()
    };
    let failure = || {
        Unverified::new(
            format!("{python} cannot make a virtual environment for the job"),
            "install Python's `venv` module, or uv",
        )
    };
    launch.output().map(drop).ok_or_else(failure)
}

/// `corepack enable` writes beside the `corepack` that it finds on PATH, so the job finds one in a folder of its own.
pub(super) fn link_corepack(sandbox: &Sandbox, toolchain: &[PathBuf]) -> std::io::Result<()> {
    let inherited = std::env::var_os("PATH").unwrap_or_default();
    let mut folders = toolchain.iter().cloned().chain(std::env::split_paths(&inherited));
    let Some(found) = folders.find(|folder| folder.is_absolute() && folder.join("corepack").exists()) else {
        return Ok(());
    };
    let own = files::make_folder(&sandbox.workspace.kept(), Path::new(PREFIX).join(COREPACK))?;
    files::point(&own.join("corepack"), &found.join("corepack"))
}
