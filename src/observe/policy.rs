//! What the commands of one sandbox may do. Every path in it is absolute and has no link in it.

use std::fmt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Policy {
    pub files: FilePolicy,
    pub network: NetworkPolicy,
    pub routine: RoutineRefusals,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct FilePolicy {
    /// The sandbox's own folder.
    pub own: PathBuf,
    /// Anything in these may be read and changed.
    pub writable: Vec<PathBuf>,
    /// These may be opened for writing, but not removed or given another mode.
    pub devices: Vec<PathBuf>,
    /// What lies in these looks absent, unless a nearer entry of `readable` or `writable` holds it.
    pub hidden: Vec<PathBuf>,
    pub readable: Vec<PathBuf>,
    /// Folders such as `/tmp`. A new entry that a command makes in one of them goes to `temp`.
    pub system_temp: Vec<PathBuf>,
    pub temp: PathBuf,
    /// Is read in place of `/etc/hosts`.
    pub hosts: Option<PathBuf>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct NetworkPolicy {
    /// Ports of this machine that may be reached, whoever listens there.
    pub ports: Vec<u16>,
    pub allows_every_port: bool,
    pub sockets: Vec<PathBuf>,
    /// Name servers, proxies and registries, by host and port. They may be reached wherever they are.
    pub servers: Vec<(String, u16)>,
    /// How the names of the network interfaces start behind which this machine's containers lie.
    pub bridges: Vec<String>,
    pub redirects: Vec<PortRedirect>,
    /// Set for the sandbox of an app, whose settings may name a real database. Other hosts are then reachable only on the web's
    /// ports and on `ports`. A connection to one of these ports that nobody answers is reported, since the app lacks that server.
    pub database_ports: Option<Vec<u16>>,
}

impl NetworkPolicy {
    pub fn is_database_port(&self, port: u16) -> bool {
        self.database_ports.iter().flatten().any(|known| *known == port)
    }
}

/// A connection to `port` on loopback goes to `127.0.0.1:to`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PortRedirect {
    pub port: u16,
    pub to: u16,
    /// A name that resolves to loopback in the sandbox.
    pub host: Option<String>,
}

/// Globs for refusals that programs expect and get over. These are not reported.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RoutineRefusals {
    pub write: Vec<String>,
    pub read: Vec<String>,
    pub connect: Vec<String>,
}

/// Something that a command tried and the sandbox did not allow.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Refusal {
    Write(PathBuf),
    Read(PathBuf),
    /// An address with its port, or the path of a socket.
    Connect(String),
}

impl fmt::Display for Refusal {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Write(path) => write!(out, "a write to {}", path.display()),
            Self::Read(path) => write!(out, "a read of {}", path.display()),
            Self::Connect(address) => write!(out, "a connection to {address}"),
        }
    }
}

impl FilePolicy {
    /// The entry of `writable` that holds a path.
    pub fn writable_root(&self, path: &Path) -> Option<&Path> {
        self.writable.iter().map(PathBuf::as_path).find(|root| path.starts_with(root))
    }

    /// Whether a folder holds something that the policy speaks of.
    pub fn names_any_in(&self, folder: &Path) -> bool {
        let mut named = self.writable.iter().chain(&self.readable).chain(&self.hidden);
        named.any(|path| path.starts_with(folder))
    }

    pub fn is_device(&self, path: &Path) -> bool {
        self.devices.iter().any(|device| path.starts_with(device))
    }

    /// The folders on the way to something that may be read are not hidden.
    pub fn hides(&self, path: &Path) -> bool {
        let holders = self.hidden.iter().filter(|hidden| path.starts_with(hidden));
        let Some(nearest) = holders.max_by_key(|hidden| hidden.as_os_str().len()) else { return false };
        for shown in self.writable.iter().chain(&self.readable) {
            if shown.starts_with(path) || (path.starts_with(shown) && shown.starts_with(nearest)) {
                return false;
            }
        }
        true
    }

    /// Replaces each writable folder that holds `protected` with the entries that lie around that.
    pub fn protect(&mut self, protected: &Path) {
        let mut writable = Vec::new();
        for root in &self.writable {
            if !root.starts_with(protected) {
                add_around(root, &[protected], &mut writable);
            }
        }
        self.writable = writable;
    }

    /// Files and folders that together hold all that may be read, and nothing that is hidden.
    pub fn readable_roots(&self) -> Vec<PathBuf> {
        let mut roots = Vec::new();
        for shown in self.readable.iter().map(PathBuf::as_path).chain([Path::new("/")]) {
            let hidden = self.hidden.iter().map(PathBuf::as_path);
            let inside: Vec<&Path> =
                hidden.filter(|path| path.starts_with(shown) && *path != shown).collect();
            add_around(shown, &inside, &mut roots);
        }
        roots
    }
}

/// Landlock can only allow a whole folder, so one with an exception is allowed entry by entry.
fn add_around(path: &Path, exceptions: &[&Path], roots: &mut Vec<PathBuf>) {
    if exceptions.contains(&path) {
        return;
    }
    if !exceptions.iter().any(|exception| exception.starts_with(path)) {
        roots.push(path.to_owned());
        return;
    }
    for entry in path.read_dir().into_iter().flatten().flatten() {
        // A rule for a link would apply to its target.
        if entry.file_type().is_ok_and(|kind| !kind.is_symlink()) {
            add_around(&entry.path(), exceptions, roots);
        }
    }
}
