//! One command that installs.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::plan::Supply;
use crate::sandbox::toolchain::{self, Prefer};

/// They keep an install from asking, from changing git's hooks, and from putting an environment out of sight.
/// uv also compiles bytecode, as pip does, because gate's steps write none.
pub const INSTALL_VARIABLES: [(&str, &str); 6] = [
    ("CI", "true"),
    ("HUSKY", "0"),
    ("COREPACK_ENABLE_AUTO_PIN", "0"),
    ("POETRY_VIRTUALENVS_IN_PROJECT", "true"),
    ("PIP_DISABLE_PIP_VERSION_CHECK", "1"),
    ("UV_COMPILE_BYTECODE", "1"),
];

#[derive(Clone, Default)]
pub struct Job {
    /// From the root.
    pub folder: String,
    pub command: Vec<String>,
    /// Folders that go to the front of PATH.
    pub path: Vec<PathBuf>,
    /// The folder that it makes within its own.
    pub fills: Option<&'static str>,
    /// Commands that together do the same, so that one package which cannot be had does not keep out the others.
    pub parts: Vec<Vec<String>>,
    /// Only checks need it that do not block when they cannot run.
    pub is_optional: bool,
}

impl Job {
    pub fn new(start: &[&str], rest: impl IntoIterator<Item = String>) -> Self {
        Self { command: start.iter().map(|word| (*word).to_owned()).chain(rest).collect(), ..Self::default() }
    }

    /// Two with the same key do the same.
    pub fn key(&self) -> (String, Vec<String>) {
        (self.folder.clone(), self.command.clone())
    }
}

/// Makes a Python environment unless it is there, and installs into it. uv does both where it is on PATH, and
/// where it made the environment, which then has no pip.
pub fn pip(
    environment: &str,
    is_there: bool,
    is_uvs: bool,
    interpreter: Option<&Path>,
    arguments: Vec<String>,
) -> Vec<Job> {
    let python = format!("{environment}/bin/python");
    // Without a path, uv would take the version in a `.python-version`, or the newest that it has installed.
    // A shim would insist on that file's version too.
    let usual = which::which("python3").ok().filter(|program| !program.ends_with("shims/python3"));
    let usual = usual.unwrap_or("python3".into());
    let has_own_setuptools = interpreter.is_some_and(brings_setuptools);
    let interpreter = interpreter.unwrap_or(&usual).to_string_lossy();
    let wanted = arguments.chunk_by(|word, _| word == "-r" || word == "-e").map(<[String]>::to_vec);
    let (wanted, length) = (wanted.collect::<Vec<_>>(), arguments.len());
    let has_uv = is_uvs || which::which("uv").is_ok();
    let create = if has_uv && !has_own_setuptools {
        // The project's own scripts may expect pip in it.
        Job::new(
            &["uv", "venv", "--allow-existing", "--seed", environment],
            [format!("--python={interpreter}")],
        )
    } else {
        Job::new(&[&interpreter, "-m", "venv", environment], [])
    };
    let mut install = if has_uv {
        Job::new(&["uv", "pip", "install", "--python", &python], arguments)
    } else {
        Job::new(&[&python, "-m", "pip", "install"], arguments)
    };
    let start = &install.command[..install.command.len() - length];
    install.parts = wanted.iter().map(|one| [start, one].concat()).collect();
    if is_there { vec![install] } else { vec![create, install] }
}

/// Before 3.12, Python brings a setuptools, which CI then has. uv would take the newest, which lacks `pkg_resources`.
fn brings_setuptools(python: &Path) -> bool {
    let probe = Command::new(python)
        .args(["-Ic", "import ensurepip, sys; sys.exit(sys.version_info >= (3, 12))"])
        .output();
    probe.is_ok_and(|output| output.status.success())
}

/// Installs a tool into a folder of its own in gate's cache.
pub fn into_cache(supply: &Supply) -> Vec<Job> {
    let Some(((registry, _), folder)) = supply.package.as_ref().zip(supply.folder()) else {
        return Vec::new();
    };
    let (folder, wanted) =
        (folder.to_string_lossy(), supply.wanted().into_iter().filter(|package| !package.starts_with('-')));
    match registry.as_str() {
        "npm" => vec![Job::new(&["npm", "install", "--no-fund", "--no-audit", "--prefix", &folder], wanted)],
        "cargo" => vec![Job::new(&["cargo", "install", "--locked", "--root", &folder], wanted)],
        _ => {
            let python = supply
                .python
                .as_ref()
                .and_then(|range| toolchain::pick("python", range, "", Prefer::Own).program);
            let packages = wanted.map(|package| package.replace('@', "==")).collect();
            pip(&folder, false, false, python.as_deref(), packages)
        }
    }
}
