//! Runs a server that is installed on this machine.

use std::io;
use std::os::unix::fs::{MetadataExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::watchdog::{self, Watchdog};
use super::{ServiceSpec, ServiceUse};
use crate::repo::paths;
use crate::sandbox::programs;

/// The user and group `nobody`, for servers that refuse to run as root.
const NOBODY: u32 = 65534;

/// Whether the program is the image's own, as `mariadbd` is for `mariadb`. MariaDB also installs a link called `mysqld`.
pub(super) fn is_named_after(program: &Path, image: &str) -> bool {
    let Ok(real) = program.canonicalize() else { return false };
    let (own, name) = (real.file_name().unwrap_or_default().to_string_lossy(), paths::name(image));
    own.starts_with(name) || name.starts_with(own.trim_end_matches('d'))
}

pub(super) fn find_server(spec: &ServiceSpec, image: &str) -> Option<PathBuf> {
    let mut folders = programs::path_folders();
    for pattern in spec.folders.iter() {
        // The newest version sorts last.
        folders.extend(programs::matching_folders(pattern).into_iter().rev());
    }
    let places = spec.programs.iter().flat_map(|name| folders.iter().map(move |folder| folder.join(name)));
    places.filter(|path| programs::is_program(path)).min_by_key(|path| !is_named_after(path, image))
}

pub(super) fn start(
    spec: &ServiceSpec,
    wanted: &ServiceUse,
    server: &Path,
    port: u16,
) -> io::Result<Watchdog> {
    let folder = watchdog::new_folder()?;
    let stop_signal = spec.stop_signal.as_deref().unwrap_or("TERM");
    let mut command = Watchdog::command(folder.path(), stop_signal, "")?;

    // The server's helpers lie beside the real program, which may not be on PATH.
    let real = server.canonicalize()?;
    let mut path: Vec<PathBuf> = real.parent().map(Path::to_owned).into_iter().collect();
    path.extend(programs::path_folders());
    // Variables such as PGDATA or MYSQL_HOME would lead it to the developer's own server.
    command.env_clear().envs(wanted.env.iter().filter(|(name, _)| spec.settings.contains(name)));
    command.env("PATH", std::env::join_paths(path).map_err(io::Error::other)?);
    command.env("SERVER", server).env("PORT", port.to_string());
    for name in ["DATA", "HOME", "TMPDIR"] {
        command.env(name, folder.path());
    }
    if rustix::process::geteuid().is_root() {
        chown(folder.path(), Some(NOBODY), Some(NOBODY))?;
        drop_root(&mut command, &[&real, server, folder.path()]);
    }
    command.arg(watchdog::bash()?).args(["--noprofile", "--norc", "-eo", "pipefail", "-c", &spec.run]);
    Watchdog::start(command, folder)
}

/// Makes the server run as `nobody`. It must still be able to reach the `needed` paths.
fn drop_root(command: &mut Command, needed: &[&Path]) {
    let mut folders = needed.iter().flat_map(|path| path.ancestors().skip(1));
    if folders.all(|folder| folder.metadata().is_ok_and(|folder| folder.mode() & 0o001 != 0)) {
        command.uid(NOBODY).gid(NOBODY);
        return;
    }
    // A server in root's home is out of reach, unless it keeps the right to pass through any folder.
    let capability = if may_keep_read_access() { "dac_read_search" } else { "dac_override" };
    command.args(["setpriv", "--clear-groups", "--securebits=+no_setuid_fixup"]);
    command.args([format!("--reuid={NOBODY}"), format!("--regid={NOBODY}")]);
    command.args([format!("--inh-caps=+{capability}"), format!("--ambient-caps=+{capability}")]);
}

/// Whether gate has CAP_DAC_READ_SEARCH. In a default Docker container it has only the wider CAP_DAC_OVERRIDE.
fn may_keep_read_access() -> bool {
    const DAC_READ_SEARCH: u64 = 1 << 2;
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let effective = status.lines().find_map(|line| line.strip_prefix("CapEff:")).unwrap_or_default();
    u64::from_str_radix(effective.trim(), 16).is_ok_and(|bits| bits & DAC_READ_SEARCH != 0)
}
