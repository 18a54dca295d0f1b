//! Notes in a command's trace what its processes are about to do.

use std::collections::{HashMap, HashSet};
use std::io;
use std::path::{Path, PathBuf};

use super::calls::Effect;
use super::decode::{Action, Address, Call};
use super::kernel::int;
use super::programs::{self, Format};
use super::ptrace::Thread;
use super::registry::Supervised;
use super::resolve::resolve;
use super::sockets::{self, Endpoint, OwnServers, Server};
use crate::observe::found::Found;
use crate::observe::trace::{Blind, Hindrance, is_virtual};

/// The kernel's own limit on scripts that interpret scripts.
const MOST_INTERPRETERS: usize = 4;
/// The sockets of the system's services for names and logs, which read no files for their callers.
const SYSTEM_SOCKETS: [&str; 4] = ["/run/nscd/", "/var/run/nscd/", "/run/systemd/", "/var/lib/sss/"];
/// Name servers, and the ports that resolvers connect to only to learn a route.
const RESOLVER_PORTS: [u16; 4] = [53, 0, 9, 65535];

pub struct Recorder<'a> {
    command: &'a Supervised,
    servers: OwnServers,
    socket_files: HashSet<PathBuf>,
    /// The arguments of the programs that threads are about to start.
    starting: HashMap<Thread, Vec<String>>,
}

impl<'a> Recorder<'a> {
    pub fn new(command: &'a Supervised) -> Self {
        Self {
            command,
            servers: OwnServers::default(),
            socket_files: HashSet::new(),
            starting: HashMap::new(),
        }
    }

    /// Gives the path that the call comes to, if it names one that exists.
    pub fn record(&mut self, call: &Call, action: &Action) -> io::Result<Option<PathBuf>> {
        match action {
            Action::Touch(uses) => {
                let mut reached = None;
                for one in uses {
                    reached = self.note(call, &one.path, one.follows, one.effect);
                }
                return Ok(reached.filter(|(_, found)| *found != Found::Absent).map(|(path, _)| path));
            }
            Action::Execute(program, arguments) => return self.execute(call, &program.path, *arguments),
            Action::SymbolicLink { link, .. } => _ = self.note(call, &link.path, false, Effect::Make),
            Action::Bind(path) => {
                if let Some((path, Found::Absent)) = self.note(call, path, false, Effect::Make) {
                    self.socket_files.insert(path);
                }
            }
            Action::Connect(address) if self.hands_off(call, address) => self.lose_sight(Blind::HandsOff),
            Action::Ring if !is_event_loops_ring(call)? => self.lose_sight(Blind::Ring),
            Action::Debug => self.command.hinder(Hindrance::Debugger),
            Action::Obscure(why) => self.lose_sight(why.clone()),
            Action::Connect(_) | Action::Ring | Action::Send(_) | Action::Signal(_) => {}
        }
        Ok(None)
    }

    /// `former` is the id that the thread had when it made the call.
    pub fn record_start(&mut self, thread: Thread, former: Thread) {
        if let Some(argv) = self.starting.remove(&former)
            && let Ok(program) = programs::started(thread, argv)
        {
            self.command.trace().add_program(program);
        }
    }

    pub fn lose_sight(&self, why: Blind) {
        self.command.trace().lose_sight(why);
    }

    fn note(&self, call: &Call, path: &Path, follows: bool, effect: Effect) -> Option<(PathBuf, Found)> {
        // A path such as /proc/self/cwd/a leads back to ordinary files.
        let real;
        let path = if path.to_str().is_some_and(is_virtual) {
            real = resolve(call.thread, path, follows)?.path;
            &real
        } else {
            path
        };
        let Some(path) = path.to_str() else {
            self.lose_sight(Blind::Garbled);
            return None;
        };
        let mut trace = self.command.trace();
        let mut reached = None;
        for access in effect.accesses() {
            reached = trace.note(path, follows, *access).map(|(path, found)| (path.into(), found));
        }
        reached
    }

    fn execute(&mut self, call: &Call, program: &Path, arguments: u64) -> io::Result<Option<PathBuf>> {
        let Some((program, Found::File(_))) = self.note(call, program, true, Effect::Read) else {
            return Ok(None);
        };
        self.starting.insert(call.thread, call.program_arguments(arguments)?);
        // The kernel opens a script's interpreter with no call of the process.
        let mut file = program.clone();
        for _ in 0..=MOST_INTERPRETERS {
            if programs::gains_privileges(&file) {
                self.command.hinder(Hindrance::Privileges(file.to_string_lossy().into_owned()));
            }
            match programs::format(&file)? {
                Format::Script(interpreter, _) => {
                    let interpreter = call.absolute(libc::AT_FDCWD, interpreter.into())?;
                    let Some((next, Found::File(_))) = self.note(call, &interpreter, true, Effect::Read)
                    else {
                        break;
                    };
                    file = next;
                }
                Format::Foreign => {
                    self.lose_sight(Blind::Foreign);
                    break;
                }
                Format::Other => break,
            }
        }
        Ok(Some(program))
    }

    /// Whether the other end may read files that the trace will lack.
    fn hands_off(&mut self, call: &Call, address: &Address) -> bool {
        let endpoint = match address {
            Address::Internet(target) if RESOLVER_PORTS.contains(&target.port()) => return false,
            Address::Internet(target) => {
                let protocol = sockets::protocol(call.thread, int(call.argument(0)));
                // Connecting such a socket sends nothing. The resolver does it to sort a host's addresses.
                if protocol == sockets::Protocol::Udp {
                    return false;
                }
                let address = target.ip().to_canonical();
                if !address.is_loopback() && !address.is_unspecified() {
                    return true;
                }
                Endpoint::Internet(protocol, *target)
            }
            Address::Abstract(name) => Endpoint::Abstract(name.clone()),
            Address::Path(path) if SYSTEM_SOCKETS.iter().any(|folder| path.starts_with(folder)) => {
                return false;
            }
            Address::Path(path) => {
                return match self.note(call, path, true, Effect::Look) {
                    Some((socket, Found::Other)) => !self.socket_files.contains(&socket),
                    _ => false,
                };
            }
        };
        // Once the trace is incomplete, the search for the server would be wasted.
        let is_blind = self.command.trace().blind.is_some();
        is_blind || self.servers.server_at(endpoint, || self.command.processes()) != Server::Own
    }
}

/// Node's event loop sets up a ring of this shape only to batch its calls to `epoll_ctl`.
/// The one that it may use for files is polled by the kernel.
fn is_event_loops_ring(call: &Call) -> io::Result<bool> {
    const ENTRIES: i32 = 256;
    const POLLED_BY_KERNEL: i32 = 2;
    let flags = int(call.word(call.argument(1).wrapping_add(8))?);
    let is_node =
        call.own_link("exe")?.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"node"));
    Ok(is_node && int(call.argument(0)) == ENTRIES && flags & POLLED_BY_KERNEL == 0)
}
