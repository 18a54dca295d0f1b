//! The sandbox in which jobs and unknown commands run: a workspace, an environment and limits on what they reach.

mod boundary;
mod environment;
mod programs;
pub mod servers;
pub mod services;
mod settings;
pub mod toolchain;
pub mod workspace;

use std::ffi::OsStr;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use boundary::{Boundary, PortRedirect, isolate};
pub use settings::SandboxSettings;
pub use workspace::{Carrying, Packages, TEMP, Tree, Workspace};

use crate::os;
use crate::process::Isolation;
use crate::repo::{Repo, paths};

/// The folder in `Workspace::kept` for what a job installs globally.
pub const PREFIX: &str = "prefix";

/// Its fields are dropped in order, so its processes end before the workspace is given up.
pub struct Sandbox {
    pub isolation: Arc<Isolation>,
    boundary: Boundary,
    pub workspace: Workspace,
}

/// What a sandbox's commands may reach beyond the defaults.
pub struct Reach<'a> {
    pub settings: &'a SandboxSettings,
    /// Folders with programs that go on PATH.
    pub programs: &'a [PathBuf],
    pub redirects: Vec<PortRedirect>,
    /// Globs for further variables.
    pub pass_env: &'a [String],
    /// See [`crate::observe::NetworkPolicy::database_ports`].
    pub database_ports: Option<Vec<u16>>,
}

impl Sandbox {
    pub fn new(workspace: Workspace, reach: Reach) -> io::Result<Self> {
        let boundary = boundary_of(&workspace, reach);
        Ok(Self { isolation: Arc::new(isolate(boundary.clone())?), boundary, workspace })
    }

    /// The folders in the workspace with the tools of the project in `folder`, and of those above it.
    pub fn project_tools(&self, folder: &str, tool_folders: &[&str]) -> Vec<PathBuf> {
        let mut folders = Vec::new();
        for above in paths::upwards(folder) {
            let environments =
                self.workspace.virtual_environments().into_iter().filter(|(its, _)| its == above);
            folders.extend(environments.map(|(_, copy)| copy.join("bin")));
            folders.extend(tool_folders.iter().map(|tools| self.workspace.root().join(above).join(tools)));
        }
        folders
    }

    /// The entries of a PATH, less those that lead into the tree which the workspace is a copy of.
    pub fn machine_tools(&self, path: &OsStr, source: &Repo) -> Vec<PathBuf> {
        let is_users = |entry: &PathBuf| {
            (entry.starts_with(&source.root) || entry.starts_with(&source.home))
                && !entry.starts_with(self.workspace.folder())
        };
        std::env::split_paths(path).filter(|entry| !is_users(entry)).collect()
    }

    /// For a command that also needs the servers which other steps of the run have started on these ports.
    pub fn isolation_reaching(&self, ports: &[u16]) -> io::Result<Arc<Isolation>> {
        let mut boundary = self.boundary.clone();
        boundary.connect.extend(ports.iter().map(u16::to_string));
        Ok(Arc::new(isolate(boundary)?))
    }
}

fn boundary_of(workspace: &Workspace, reach: Reach) -> Boundary {
    let working_tree = workspace.repo().home.clone();
    let on_disk = |written: &String| match written.strip_prefix("~/").zip(std::env::home_dir()) {
        Some((inner, home)) => home.join(inner),
        None => working_tree.join(written),
    };
    let mut readable = workspace.readable();
    readable.extend(reach.settings.readable.iter().map(on_disk));
    readable.extend(os::cache_folder().map(|cache| cache.join("tools")));
    readable.extend(reach.programs.iter().filter_map(|bin| bin.parent().map(Path::to_owned)));
    Boundary {
        folder: workspace.folder().to_owned(),
        home: workspace.home(),
        temp: workspace.temp(),
        prefix: workspace.kept().join(PREFIX),
        writable: reach.settings.writable.iter().map(on_disk).collect(),
        pass_env: [&reach.settings.env[..], reach.pass_env].concat(),
        database_ports: reach.database_ports,
        connect: reach.settings.connect.to_vec(),
        redirects: reach.redirects,
        readable,
        working_tree,
    }
}
