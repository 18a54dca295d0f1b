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
use crate::observe::trace::{Blind, Hindrance, Peer, is_virtual};

/// The kernel's own limit on scripts that interpret scripts.
const MOST_INTERPRETERS: usize = 4;
/// The sockets of the system's services for names and logs, which read no files for their callers.
const SYSTEM_SOCKETS: [&str; 4] = ["/run/nscd/", "/var/run/nscd/", "/run/systemd/", "/var/lib/sss/"];
/// Name servers, and the ports that resolvers connect to only to learn a route.
const RESOLVER_PORTS: [u16; 4] = [53, 0, 9, 65535];
/// Ports on which no developer's server is expected. Tests connect to them to see a connection fail.
const UNUSUAL_PORTS: [std::ops::Range<u32>; 2] = [1..22, 32768..65536];
/// How a test runner's helper names the test file to the programs that it starts.
const TEST_VARIABLE: &str = "GATE_TEST=";

pub struct Recorder<'a> {
    command: &'a Supervised,
    servers: OwnServers,
    socket_files: HashSet<PathBuf>,
    /// The arguments of the programs that threads are about to start.
    starting: HashMap<Thread, Vec<String>>,
    /// For each thread, the test file that started its program. It is empty until a test file has started any.
    tests: Option<HashMap<Thread, Option<String>>>,
}

impl<'a> Recorder<'a> {
    pub fn new(command: &'a Supervised) -> Self {
        Self {
            command,
            servers: OwnServers::default(),
            socket_files: HashSet::new(),
            starting: HashMap::new(),
            tests: None,
        }
    }

    /// Gives the path that the call comes to, if it names one that exists.
    pub fn record(&mut self, call: &Call, action: &Action) -> io::Result<Option<PathBuf>> {
        if let Some(tests) = &mut self.tests {
            tests.entry(call.thread).or_insert_with(|| test_of(call.thread));
        }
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
            Action::Connect(address) => {
                let peer = self.peer_at(call, address);
                let mut trace = self.command.trace();
                trace.peer = trace.peer.max(peer);
            }
            Action::Ring if !is_event_loops_ring(call)? => self.lose_sight(Blind::Ring),
            Action::Debug => self.command.hinder(Hindrance::Debugger),
            Action::Obscure(why) => self.lose_sight(why.clone()),
            Action::Ring | Action::Send(_) | Action::Signal(_) => {}
        }
        Ok(None)
    }

    /// `former` is the id that the thread had when it made the call.
    pub fn record_start(&mut self, thread: Thread, former: Thread) {
        if let Some(argv) = self.starting.remove(&former)
            && let Ok(program) = programs::started(thread, argv)
        {
            if program
                .env
                .iter()
                .any(|(name, test)| TEST_VARIABLE.strip_suffix('=') == Some(name) && !test.is_empty())
            {
                self.tests.get_or_insert_default();
            }
            self.command.trace().add_program(program);
        }
        self.forget(thread);
    }

    /// For a thread that has ended, or has started another program.
    pub fn forget(&mut self, thread: Thread) {
        self.tests.iter_mut().for_each(|tests| _ = tests.remove(&thread));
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
        let test = self.tests.as_ref().and_then(|tests| tests.get(&call.thread)?.as_deref());
        let mut reached = None;
        for access in effect.accesses() {
            reached = trace.note(path, follows, *access, test).map(|(path, found)| (path.into(), found));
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

    /// The server at the other end, unless the command started it or it is one of the system's.
    fn peer_at(&mut self, call: &Call, address: &Address) -> Option<Peer> {
        let endpoint = match address {
            Address::Internet(target) if RESOLVER_PORTS.contains(&target.port()) => return None,
            Address::Internet(target) => {
                let protocol = sockets::protocol(call.thread, int(call.argument(0)));
                // Connecting such a socket sends nothing. The resolver does it to sort a host's addresses.
                if protocol == sockets::Protocol::Udp {
                    return None;
                }
                let address = target.ip().to_canonical();
                if !address.is_loopback() && !address.is_unspecified() {
                    return Some(Peer::Elsewhere);
                }
                Endpoint::Internet(protocol, *target)
            }
            Address::Abstract(name) => Endpoint::Abstract(name.clone()),
            Address::Path(path) if SYSTEM_SOCKETS.iter().any(|folder| path.starts_with(folder)) => {
                return None;
            }
            Address::Path(path) => {
                let (socket, found) = self.note(call, path, true, Effect::Look)?;
                return (found == Found::Other && !self.socket_files.contains(&socket))
                    .then_some(Peer::OnThisMachine);
            }
        };
        // Once one server is known, the search for another would be wasted.
        if self.command.trace().peer.is_some() {
            return None;
        }
        // A test that is skipped while no database answers must run once one does.
        let is_expected = |port: u16| !UNUSUAL_PORTS.iter().any(|ports| ports.contains(&port.into()));
        let may_come = matches!(address, Address::Internet(target) if is_expected(target.port()));
        match self.servers.server_at(endpoint, || self.command.processes()) {
            Server::Own => None,
            Server::Nobody => may_come.then_some(Peer::OnThisMachine),
            Server::Foreign => Some(Peer::OnThisMachine),
        }
    }
}

fn test_of(thread: Thread) -> Option<String> {
    let environment = std::fs::read(format!("/proc/{}/environ", thread.0)).ok()?;
    let environment = String::from_utf8_lossy(&environment);
    let test = environment.split('\0').find_map(|pair| pair.strip_prefix(TEST_VARIABLE))?;
    (!test.is_empty()).then(|| test.to_owned())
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
