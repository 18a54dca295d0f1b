//! Decides whether a confined process may make a call, and reports what it refuses.
//!
//! Landlock enforces the rules for writes and reads a second time. It does not cover a file's attributes or
//! connections, and it tells nobody what it refused.

use std::fs;
use std::net::{SocketAddr, ToSocketAddrs};
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use globset::{GlobSet, GlobSetBuilder};
use libc::c_int;

use super::calls::Effect;
use super::decode::{Action, Address, Call, PathUse};
use super::kernel::{self, int};
use super::ptrace::Thread;
use super::registry::{self, SandboxId, Supervised};
use super::resolve::{Resolved, resolve};
use super::sockets::{self, Endpoint, OwnServers, Protocol, Server};
use super::stall::Stall;
use super::substitute::Substitution;
use crate::observe::address::{self, LocalNetwork, Route};
use crate::observe::policy::{Policy, Refusal};
use crate::observe::trace::Hindrance;
use crate::repo::globs;

/// The error with which a call fails.
pub struct Denied(pub c_int);

pub struct Guard<'a> {
    pub policy: &'a Policy,
    sandbox: SandboxId,
    command: &'a Supervised,
    servers: OwnServers,
    stall: Stall,
    local_networks: OnceLock<Vec<LocalNetwork>>,
    routine_writes: OnceLock<GlobSet>,
    routine_reads: OnceLock<GlobSet>,
    routine_connections: OnceLock<GlobSet>,
}

impl<'a> Guard<'a> {
    pub fn new(policy: &'a Policy, sandbox: SandboxId, command: &'a Supervised) -> Self {
        Self {
            policy,
            sandbox,
            command,
            servers: OwnServers::default(),
            stall: Stall::default(),
            local_networks: OnceLock::new(),
            routine_writes: OnceLock::new(),
            routine_reads: OnceLock::new(),
            routine_connections: OnceLock::new(),
        }
    }

    /// Checks all but reads.
    pub fn check(
        &mut self,
        call: &Call,
        action: &Action,
        substitution: &mut Substitution,
    ) -> Result<(), Denied> {
        match action {
            Action::Touch(uses) if uses.iter().any(|one| one.effect == Effect::AskToWrite) => {
                self.check_question(call.thread, &uses[0])
            }
            Action::Touch(uses) => self.check_changes(call.thread, uses),
            Action::SymbolicLink { link, .. } => self.check_changes(call.thread, std::slice::from_ref(link)),
            Action::Bind(path) => self.check_bind(call.thread, path),
            Action::Connect(address) => self.check_address(call, address, Some(substitution)),
            Action::Send(addresses) => {
                for address in addresses {
                    self.check_address(call, address, None)?;
                }
                Ok(())
            }
            Action::Signal(target) => self.check_signal(*target),
            // A ring makes connections without a system call. Programs do without, as they must in Docker.
            Action::Ring => Err(Denied(libc::ENOSYS)),
            Action::Execute(..) | Action::Debug | Action::Obscure(_) => Ok(()),
        }
    }

    /// A hidden file looks absent. Tools search the folders above them for settings, and many give up at a file
    /// that is there but unreadable.
    pub fn check_read(&self, thread: Thread, one: &PathUse) -> Result<(), Denied> {
        let files = &self.policy.files;
        let Some(Resolved { path, kind: Some(kind) }) = resolve(thread, &one.path, one.follows) else {
            return Ok(());
        };
        // A link may lead to a toolchain, and `realpath` looks at each one on its way.
        if kind.is_symlink() || !files.hides(&path) {
            return Ok(());
        }
        let is_search =
            one.effect == Effect::Look && path.parent().is_some_and(|folder| files.own.starts_with(folder));
        if !is_search && !matches_any(&self.routine_reads, &self.policy.routine.read, &path) {
            self.command.report(Refusal::Read(printable(&path)));
        }
        Err(Denied(libc::ENOENT))
    }

    /// Landlock leaves `access` alone. A tool that is told the truth picks another folder, or gives up at once.
    fn check_question(&self, thread: Thread, one: &PathUse) -> Result<(), Denied> {
        let files = &self.policy.files;
        let Some(Resolved { path, .. }) = resolve(thread, &one.path, one.follows) else { return Ok(()) };
        let is_writable = files.writable_root(&path).is_some()
            || files.is_device(&path)
            || files.system_temp.contains(&path);
        if is_writable || rustix::fs::access(&path, rustix::fs::Access::WRITE_OK).is_err() {
            return Ok(());
        }
        self.report_write(&path);
        Err(Denied(libc::EACCES))
    }

    fn check_changes(&self, thread: Thread, uses: &[PathUse]) -> Result<(), Denied> {
        let files = &self.policy.files;
        let mut previous_root = None;
        for one in uses.iter().filter(|one| !one.effect.changes_nothing()) {
            // Removing or making an entry never follows a link, even with a slash at the end.
            let entry: PathBuf = one.path.components().collect();
            let named = if matches!(one.effect, Effect::Make | Effect::Remove) { &entry } else { &one.path };
            let Some(target) = resolve(thread, named, one.follows) else { continue };
            if !takes_effect(one.effect, &target) {
                // The kernel fails the whole call, with the error that the program expects.
                return Ok(());
            }
            if matches!(one.effect, Effect::Write(_)) && files.is_device(&target.path) {
                continue;
            }
            let root = files.writable_root(&target.path);
            if one.effect == Effect::LinkFrom && root != previous_root {
                // A write through the new name would change a shared file. Tools copy after this error.
                if root.is_none() {
                    self.report_write(&target.path);
                }
                return Err(Denied(libc::EXDEV));
            }
            let moves_root =
                root == Some(&target.path) && matches!(one.effect, Effect::Remove | Effect::MoveAway);
            if root.is_none() || moves_root {
                self.report_write(&target.path);
                return Err(Denied(libc::EACCES));
            }
            previous_root = root;
        }
        Ok(())
    }

    fn report_write(&self, path: &Path) {
        if !matches_any(&self.routine_writes, &self.policy.routine.write, path) {
            self.command.report(Refusal::Write(printable(path)));
        }
    }

    fn check_bind(&self, thread: Thread, path: &Path) -> Result<(), Denied> {
        let Some(Resolved { path, kind: None }) = resolve(thread, path, false) else { return Ok(()) };
        if self.policy.files.writable_root(&path).is_none() {
            self.report_write(&path);
            return Err(Denied(libc::EACCES));
        }
        self.command.socket_files().insert(path);
        Ok(())
    }

    /// Only a connection can be redirected, and so comes with a `substitution`.
    fn check_address(
        &mut self,
        call: &Call,
        address: &Address,
        substitution: Option<&mut Substitution>,
    ) -> Result<(), Denied> {
        match address {
            Address::Internet(target) => self.check_internet(call, *target, substitution),
            Address::Path(path) => self.check_socket_file(call.thread, path),
            Address::Abstract(name) => match self.server_at(Endpoint::Abstract(name.clone())) {
                Server::Foreign => self.refuse_connection(sockets::abstract_name(name)),
                Server::Own | Server::Nobody => Ok(()),
            },
        }
    }

    fn check_internet(
        &mut self,
        call: &Call,
        target: SocketAddr,
        substitution: Option<&mut Substitution>,
    ) -> Result<(), Denied> {
        let network = &self.policy.network;
        let local =
            self.local_networks.get_or_init(|| kernel::local_networks(&network.bridges).unwrap_or_default());
        let route = address::route(target, network, local);
        let protocol = sockets::protocol(call.thread, int(call.argument(0)));
        let shown = SocketAddr::new(target.ip().to_canonical(), target.port());
        let verdict = match (route, substitution) {
            (Route::Allowed, _) => Ok(()),
            (Route::Redirected(port), Some(substitution)) if protocol == Protocol::Tcp => substitution
                .set_loopback_port(target, port)
                .or_else(|_| self.refuse_connection(shown.to_string())),
            _ if self.is_configured_server(shown) => Ok(()),
            (Route::RefusedOverTcp, _) if protocol != Protocol::Tcp => Ok(()),
            (Route::Refused | Route::RefusedOverTcp, _) => self.refuse_connection(shown.to_string()),
            _ => match self.server_at(Endpoint::Internet(protocol, target)) {
                Server::Own => Ok(()),
                Server::Nobody if protocol == Protocol::Udp => Ok(()),
                Server::Nobody if self.policy.network.is_database_port(target.port()) => {
                    self.refuse_connection(shown.to_string())
                }
                // The kernel would say the same, unless a firewall rule leads the port to a container.
                Server::Nobody => {
                    self.end_if_stalled(shown);
                    Err(Denied(libc::ECONNREFUSED))
                }
                Server::Foreign => self.refuse_connection(shown.to_string()),
            },
        };
        if verdict.is_ok() && protocol == Protocol::Tcp {
            self.stall.note_answer();
        }
        verdict
    }

    fn end_if_stalled(&mut self, target: SocketAddr) {
        let (sandbox, may_lack_server) = (self.sandbox, self.command.trace().may_lack_server);
        if may_lack_server
            && !self.is_routine(&target.to_string())
            && self.stall.note_refusal(target.port(), || processes_in(sandbox))
        {
            self.command.hinder(Hindrance::AbsentServer(target.port()));
        }
    }

    fn is_configured_server(&self, target: SocketAddr) -> bool {
        for (host, port) in self.policy.network.servers.iter().filter(|(_, port)| *port == target.port()) {
            let mut addresses = (host.as_str(), *port).to_socket_addrs().into_iter().flatten();
            if addresses.any(|address| address.ip().to_canonical() == target.ip()) {
                return true;
            }
        }
        false
    }

    fn check_socket_file(&self, thread: Thread, path: &Path) -> Result<(), Denied> {
        // PostgreSQL's socket is named after its port.
        let port = path.extension().and_then(|ending| ending.to_str()?.parse().ok());
        if port.is_some_and(|port| self.policy.network.is_database_port(port)) && !path.exists() {
            self.command.report(Refusal::Connect(path.to_string_lossy().into_owned()));
        }
        let Some(Resolved { path, kind: Some(kind) }) = resolve(thread, path, true) else { return Ok(()) };
        let is_allowed = !kind.is_socket()
            || path.starts_with(&self.policy.files.own)
            || self.policy.network.sockets.iter().any(|allowed| path.starts_with(allowed))
            || registry::in_sandbox(self.sandbox)
                .iter()
                .any(|command| command.socket_files().contains(&path));
        if is_allowed { Ok(()) } else { self.refuse_connection(path.to_string_lossy().into_owned()) }
    }

    fn server_at(&mut self, endpoint: Endpoint) -> Server {
        let sandbox = self.sandbox;
        self.servers.server_at(endpoint, || processes_in(sandbox))
    }

    fn is_routine(&self, address: &str) -> bool {
        matches_any(&self.routine_connections, &self.policy.routine.connect, Path::new(address))
    }

    fn refuse_connection(&self, address: String) -> Result<(), Denied> {
        if !self.is_routine(&address) {
            self.command.report(Refusal::Connect(address));
        }
        Err(Denied(libc::ECONNREFUSED))
    }

    /// Landlock covers signals only from Linux 6.12 on.
    fn check_signal(&self, target: i32) -> Result<(), Denied> {
        let is_allowed = match target {
            // The caller's own group.
            0 => true,
            -1 => false,
            1.. => self.may_signal(target),
            group => members_of(group.saturating_neg()).into_iter().all(|member| self.may_signal(member)),
        };
        if is_allowed { Ok(()) } else { Err(Denied(libc::EPERM)) }
    }

    fn may_signal(&self, process: i32) -> bool {
        let commands = registry::in_sandbox(self.sandbox);
        if commands.iter().any(|command| command.owns(Thread(process))) {
            return true;
        }
        // One that has ended is no longer traced, and one that is new has not had its first stop yet.
        let Ok(status) = fs::read_to_string(format!("/proc/{process}/status")) else { return true };
        let is_new = status_field(&status, "TracerPid:")
            .is_some_and(|tracer| commands.iter().any(|command| command.tracer.to_string() == tracer));
        is_new || status_field(&status, "State:").is_some_and(|state| state.starts_with(['Z', 'X']))
    }
}

/// A line of `/proc/ID/status`.
pub fn status_field<'a>(status: &'a str, name: &str) -> Option<&'a str> {
    status.lines().find_map(|line| line.strip_prefix(name)).map(str::trim)
}

fn processes_in(sandbox: SandboxId) -> Vec<Thread> {
    registry::in_sandbox(sandbox).iter().flat_map(|command| command.processes()).collect()
}

fn members_of(group: i32) -> Vec<i32> {
    let mut members = Vec::new();
    for entry in fs::read_dir("/proc").into_iter().flatten().flatten() {
        let Ok(process) = entry.file_name().to_string_lossy().parse() else { continue };
        if kernel::process_group(process) == group {
            members.push(process);
        }
    }
    members
}

/// False for a call that fails wherever it is made, as `mkdir` of a folder that is there.
fn takes_effect(effect: Effect, target: &Resolved) -> bool {
    match (effect, target.kind) {
        (Effect::Make, kind) => kind.is_none(),
        (Effect::MoveOnto, _) => true,
        (Effect::Write(flags), None) => flags & libc::O_CREAT != 0,
        (Effect::Write(_), Some(kind)) => !kind.is_dir(),
        (_, kind) => kind.is_some(),
    }
}

/// The globs are compiled at the first refusal, since most commands have none.
fn matches_any(compiled: &OnceLock<GlobSet>, patterns: &[String], path: &Path) -> bool {
    compiled.get_or_init(|| compile(patterns)).is_match(path)
}

fn compile(patterns: &[String]) -> GlobSet {
    let mut set = GlobSetBuilder::new();
    for glob in patterns.iter().flat_map(|pattern| globs::anchored(pattern)) {
        set.add(glob);
    }
    set.build().unwrap_or_default()
}

/// A trace holds only valid UTF-8.
fn printable(path: &Path) -> PathBuf {
    path.to_string_lossy().into_owned().into()
}
