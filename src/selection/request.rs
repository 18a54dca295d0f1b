//! What gate asks of pytest, Vitest and Jest, and how its helpers get into them without a change to the command.

use std::ffi::OsString;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use serde::Serialize;

use crate::process::{Launch, SITECUSTOMIZE, write_helper};

const REQUEST: &str = "request.json";
const NODE_HELPER: &str = "gate-tests.cjs";
/// The names of the probes in Python's code start with this.
const PROBE: &str = "__gate_";
const HELPERS: [(&str, &str); 5] = [
    ("site/sitecustomize.py", SITECUSTOMIZE),
    ("gate_tests.py", include_str!("../../presets/selection/gate_tests.py")),
    ("gate_recorder.py", include_str!("../../presets/selection/gate_recorder.py")),
    (NODE_HELPER, include_str!("../../presets/selection/gate-tests.cjs")),
    ("gate-vitest-setup.mjs", include_str!("../../presets/selection/gate-vitest-setup.mjs")),
];

/// What becomes of coverage, if the command measures it.
#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum CoverageUse {
    /// Only a threshold of the runner's own can read it.
    Unread,
    /// A later command may read it, so it must be whole.
    Read,
    /// gate measures it, and joins that of the shards.
    Joined,
}

/// Paths are absolute.
#[derive(Clone, Serialize)]
pub struct Request {
    pub root: PathBuf,
    /// The test files to leave out, and those to run first.
    pub skip: Vec<PathBuf>,
    pub first: Vec<PathBuf>,
    /// Whether pytest imports the files that it leaves out, to show that they still load.
    pub imports_all: bool,
    pub records: bool,
    /// Where Python's code is kept with its probes, from one run to the next.
    pub bytecode: Option<PathBuf>,
    /// Whether to stop after the first test file that fails.
    pub stops: bool,
    pub coverage: CoverageUse,
}

impl Request {
    pub fn trail(folder: &Path) -> PathBuf {
        folder.join("trail")
    }

    /// Whether a runner's output names a helper or a probe.
    pub fn shows_in(output: &str) -> bool {
        output.contains(PROBE) || HELPERS.iter().any(|(name, _)| output.contains(&format!("/{name}")))
    }

    /// Makes the folder anew.
    pub fn write(&self, folder: &Path) -> io::Result<()> {
        fs::remove_dir_all(folder).ok();
        fs::create_dir_all(folder.join("site"))?;
        self.bytecode.iter().try_for_each(fs::create_dir_all)?;
        for (name, source) in HELPERS {
            write_helper(folder, name, source)?;
        }
        fs::write(folder.join(REQUEST), serde_json::to_vec(self)?)
    }

    /// The helpers do nothing from now on. They stay, since a call of the runner may be repeated with its variables.
    pub fn withdraw(folder: &Path) {
        fs::remove_file(folder.join(REQUEST)).ok();
    }

    pub fn add_to(launch: &mut Launch, folder: &Path) {
        let present = |name: &str| {
            let own = launch.env.iter().rfind(|(key, _)| key == name).map(|(_, value)| value.clone());
            own.or_else(|| std::env::var_os(name).filter(|_| launch.isolation.is_none()))
                .filter(|value| !value.is_empty())
        };
        let mut python_path = vec![folder.join("site").into_os_string(), folder.into()];
        python_path.extend(present("PYTHONPATH"));
        let helper = serde_json::Value::from(folder.join(NODE_HELPER).to_string_lossy());
        let mut node_options = Vec::from_iter(present("NODE_OPTIONS"));
        node_options.push(format!("--require {helper}").into());
        launch.env.extend([
            ("PYTHONPATH".to_owned(), python_path.join(":".as_ref())),
            ("NODE_OPTIONS".to_owned(), node_options.join(" ".as_ref())),
            ("GATE_TESTS".to_owned(), folder.into()),
            // gate may itself run in a test.
            ("GATE_TEST".to_owned(), OsString::new()),
        ]);
    }
}
