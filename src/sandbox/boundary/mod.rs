//! Turns what a sandbox may reach into an environment and a policy.

mod network;
mod toolchains;

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use super::environment::preset::{Machine, PRESET, Places};
use super::environment::{self, packages};
pub use crate::observe::PortRedirect;
use crate::observe::{Confinement, FilePolicy, Policy};
use crate::os;
use crate::process::{self, Isolation};
use crate::repo::files;

#[derive(Clone, Debug, Default)]
pub struct Boundary {
    /// The user's. It is never writable, and unreadable except for the toolchains on PATH.
    pub working_tree: PathBuf,
    /// The sandbox's own folder, all of which is writable. It holds the tree, `home` and `temp`.
    pub folder: PathBuf,
    pub home: PathBuf,
    pub temp: PathBuf,
    /// For global installs.
    pub prefix: PathBuf,
    pub readable: Vec<PathBuf>,
    pub writable: Vec<PathBuf>,
    /// Globs for the names of further variables.
    pub pass_env: Vec<String>,
    /// Ports, or paths of sockets.
    pub connect: Vec<String>,
    pub redirects: Vec<PortRedirect>,
    /// See [`crate::observe::NetworkPolicy::database_ports`].
    pub database_ports: Option<Vec<u16>>,
}

/// Where gate cannot confine, the isolation still gives the environment.
pub fn isolate(boundary: Boundary) -> io::Result<Isolation> {
    let machine = Machine { variables: std::env::vars_os().collect(), homes: os::home_folders() };
    let packages = os::cache_folder().map_err(io::Error::other)?.join("packages");
    let scripts = boundary.folder.join("scripts");
    let Boundary { folder, home, temp, prefix, .. } = &boundary;
    for needed in [home, temp, &scripts, prefix, &prefix.join("bin"), &prefix.join("lib")] {
        files::make_folder(folder, needed.strip_prefix(folder).map_err(io::Error::other)?)?;
    }
    let lock = packages::open(&packages, &machine)?;
    let places = Places { folder, home, temp, prefix, packages: &packages };
    let environment = environment::prepare(&machine, &places, &boundary.pass_env)?;
    let mut confinement = None;
    if process::can_confine() {
        let policy = Policy {
            files: file_policy(&machine, &boundary, &packages, &environment.mentions.paths)?,
            network: network::policy(&boundary, environment.mentions.servers)?,
            routine: PRESET.routine.clone(),
        };
        confinement = Some(Confinement::new(policy)?);
    }
    Ok(Isolation::new(environment.variables, scripts, confinement, lock))
}

/// `mentioned` are the paths that the sandbox's variables and settings name.
fn file_policy(
    machine: &Machine,
    boundary: &Boundary,
    packages: &Path,
    mentioned: &[PathBuf],
) -> io::Result<FilePolicy> {
    let working_tree = boundary.working_tree.canonicalize()?;
    let mut writable = [&PRESET.files.writable[..], &boundary.writable].concat();
    writable.extend(machine.variable("GATE_SANDBOX_WRITABLE").into_iter().flat_map(std::env::split_paths));
    let mut hidden =
        [machine.homes.clone(), canonical(&machine.existing(&PRESET.files.credentials))].concat();
    hidden.push(working_tree.clone());
    let mut readable = toolchains::readable(machine, &working_tree, mentioned);
    readable.extend(with_targets(&boundary.readable));

    let mut policy = FilePolicy {
        own: boundary.folder.canonicalize()?,
        writable: canonical(&writable),
        devices: canonical(&PRESET.files.devices),
        hidden,
        readable,
        system_temp: PRESET.files.system_temp.clone(),
        temp: boundary.temp.canonicalize()?,
        hosts: network::write_hosts(boundary)?,
    };
    policy.protect(&working_tree);
    // These are gate's own, even where its cache lies in the repository.
    let own =
        [&boundary.folder, &boundary.home, &boundary.temp, &boundary.prefix, packages].map(Path::to_owned);
    policy.writable.splice(0..0, canonical(&own));
    Ok(policy)
}

/// Leaves out those that do not exist.
fn canonical(paths: &[PathBuf]) -> Vec<PathBuf> {
    paths.iter().flat_map(fs::canonicalize).collect()
}

/// A path that leads through links is needed both ways: a command must pass the folders on the way to the link.
fn with_targets(paths: &[PathBuf]) -> Vec<PathBuf> {
    let mut both = Vec::new();
    for path in paths {
        let Ok(target) = path.canonicalize() else { continue };
        if *path != target {
            both.push(path.clone());
        }
        both.push(target);
    }
    both
}
