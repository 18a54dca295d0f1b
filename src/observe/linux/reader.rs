//! Reads a held call's arguments out of its process, and notes in the trace what it is about to do.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::io::{self, Read};
use std::net::TcpListener;
use std::os::unix::fs::MetadataExt;

use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open};

use super::calls::{self, Links, Meaning, Place};
use super::filter::MACHINE;
use super::kernel::{Call, OWN_REQUEST, int};
use crate::observe::found::Found;
use crate::observe::trace::{Access, Blind, is_virtual};
use crate::observe::tracer::Tracer;
use crate::text::re;

const LONGEST_PATH: usize = libc::PATH_MAX as usize;
/// Memory is read in aligned pieces of this size, so that none reaches into a page that is not there.
const PIECE: usize = 256;
/// The kernel's own limit on scripts that interpret scripts.
const MOST_INTERPRETERS: usize = 4;
/// The sockets of the system's services for names and logs, which read no files for their callers.
const SYSTEM_SOCKETS: [&str; 4] = ["/run/nscd/", "/var/run/nscd/", "/run/systemd/", "/var/lib/sss/"];
/// Name servers, and the ports that resolvers connect to only to learn a route.
const RESOLVER_PORTS: [u16; 4] = [53, 0, 9, 65535];

enum Fault {
    /// The call's own arguments are wrong, so it will fail.
    Invalid,
    Blind(Blind),
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        match error.raw_os_error() {
            Some(libc::EFAULT | libc::ENOENT | libc::EBADF) => Self::Invalid,
            _ => Self::Blind(Blind::Unavailable),
        }
    }
}

impl From<rustix::io::Errno> for Fault {
    fn from(error: rustix::io::Errno) -> Self {
        io::Error::from(error).into()
    }
}

type Reading<T = ()> = Result<T, Fault>;

#[derive(PartialEq, Eq, Hash)]
enum Address {
    Port(u16),
    Path(String),
    Abstract(Vec<u8>),
}

pub struct Reader {
    tracer: Tracer,
    meanings: HashMap<i64, Meaning>,
    last_id: Option<u64>,
    /// Where the command's own processes take connections.
    served: HashSet<Address>,
}

impl Reader {
    pub fn new(tracer: Tracer) -> Self {
        Self { tracer, meanings: calls::all().collect(), last_id: None, served: HashSet::new() }
    }

    pub fn read(&mut self, call: Call) {
        if self.last_id.replace(call.id).is_some_and(|last| call.id != last.wrapping_add(1)) {
            self.tracer.trace().has_lost_a_call = true;
        }
        let Some(meaning) = self.meanings.get(&call.number).copied() else { return };
        if let Err(Fault::Blind(why)) = self.interpret(&call, meaning)
            && call.still_waits()
        {
            self.tracer.trace().lose_sight(why);
        }
    }

    fn interpret(&mut self, call: &Call, meaning: Meaning) -> Reading {
        let argument = |index: usize| call.arguments[index];
        match meaning {
            Meaning::Touch(place, links, access) => self.touch(call, place, links, &[access]),
            Meaning::Stat(flags) => self.touch(call, Place::At(0), Links::ByFlag(flags), &[Access::Look]),
            Meaning::Open(place @ Place::Plain(path)) => self.open(call, place, int(argument(path + 1))),
            Meaning::Open(place @ Place::At(folder)) => self.open(call, place, int(argument(folder + 2))),
            Meaning::OpenHow => self.open(call, Place::At(0), int(word(call, argument(2))?)),
            Meaning::Execute(place) => self.execute(call, path(call, place)?),
            Meaning::ListOpenFolder => {
                self.note(&opened(call, int(argument(0)))?, true, Access::List);
                Ok(())
            }
            Meaning::Rename(from, to) => {
                self.touch(call, from, Links::Kept, &[Access::Read, Access::MoveAway])?;
                self.touch(call, to, Links::Kept, &[Access::Replace])
            }
            Meaning::HardLink(from, to) => {
                self.touch(call, to, Links::Kept, &[Access::Make])?;
                self.touch(call, from, Links::Kept, &[Access::Read])
            }
            Meaning::Bind => self.bind(call),
            Meaning::Listen => self.listen(call),
            Meaning::Connect => self.connect(call),
            Meaning::Ring if is_event_loops_ring(call)? => Ok(()),
            Meaning::Ring => Err(Fault::Blind(Blind::Ring)),
            Meaning::Mount => Err(Fault::Blind(Blind::Mounts)),
            Meaning::Filter => {
                let wants_listener = int(argument(0)) == libc::SECCOMP_SET_MODE_FILTER as i32
                    && argument(1) & libc::SECCOMP_FILTER_FLAG_NEW_LISTENER != 0
                    && argument(2) != 0;
                // A process has one listener at most.
                if wants_listener && argument(3) != OWN_REQUEST {
                    self.tracer.hinder();
                }
                Ok(())
            }
            Meaning::SignalHandler => {
                let (handler, flags) = (word(call, argument(1))?, word(call, argument(1) + 8)?);
                let is_bare = handler > libc::SIG_IGN as u64 && int(flags) & libc::SA_RESTART == 0;
                self.tracer.trace().has_bare_handler |= is_bare;
                Ok(())
            }
        }
    }

    fn note(&self, path: &str, follows: bool, access: Access) -> Option<(String, Found)> {
        self.tracer.trace().note(path, follows, access).map(|(path, found)| (path.to_owned(), found))
    }

    fn touch(&self, call: &Call, place: Place, links: Links, accesses: &[Access]) -> Reading {
        let follows = match links {
            Links::Followed => true,
            Links::Kept => false,
            Links::ByFlag(flags) => int(call.arguments[flags]) & libc::AT_SYMLINK_NOFOLLOW == 0,
        };
        let path = path(call, place)?;
        let mut trace = self.tracer.trace();
        for access in accesses {
            trace.note(&path, follows, *access);
        }
        Ok(())
    }

    fn open(&self, call: &Call, place: Place, flags: i32) -> Reading {
        let has = |wanted: i32| flags & wanted == wanted;
        let is_new = has(libc::O_CREAT | libc::O_EXCL);
        let accesses: &[Access] = match flags & libc::O_ACCMODE {
            _ if has(libc::O_PATH) => &[Access::Look],
            _ if is_new => &[Access::Make],
            _ if has(libc::O_TRUNC) => &[Access::Replace],
            libc::O_RDONLY if !has(libc::O_CREAT) => &[Access::Read],
            libc::O_WRONLY => &[Access::Amend],
            _ => &[Access::Read, Access::Amend],
        };
        let links = if is_new || has(libc::O_NOFOLLOW) { Links::Kept } else { Links::Followed };
        self.touch(call, place, links, accesses)
    }

    /// The kernel opens a script's interpreter with no call of the process.
    fn execute(&self, call: &Call, mut program: String) -> Reading {
        for _ in 0..=MOST_INTERPRETERS {
            let Some((file, Found::File(_))) = self.note(&program, true, Access::Read) else { break };
            if gains_privileges(&file) {
                self.tracer.hinder();
            }
            let mut start = Vec::new();
            File::open(&file)?.take(256).read_to_end(&mut start)?;
            if start.starts_with(b"\x7fELF") && start.get(18..20) != Some(&MACHINE.to_le_bytes()) {
                return Err(Fault::Blind(Blind::Foreign));
            }
            let start = String::from_utf8_lossy(&start);
            let Some(line) = start.strip_prefix("#!").and_then(|rest| rest.lines().next()) else { break };
            let Some(interpreter) = line.split_ascii_whitespace().next() else { break };
            program = absolute(call, libc::AT_FDCWD, interpreter)?;
        }
        Ok(())
    }

    fn bind(&mut self, call: &Call) -> Reading {
        let own = match address(call)? {
            Address::Path(path) => self.note(&path, false, Access::Make).map(|(path, _)| Address::Path(path)),
            other => Some(other),
        };
        self.served.extend(own);
        Ok(())
    }

    /// A port that the kernel chose is known only from the socket itself.
    fn listen(&mut self, call: &Call) -> Reading {
        let status = fs::read_to_string(format!("/proc/{}/status", call.thread))?;
        let process = status.lines().find_map(|line| line.strip_prefix("Tgid:")?.trim().parse().ok());
        let process =
            pidfd_open(process.and_then(Pid::from_raw).ok_or(Fault::Invalid)?, PidfdFlags::empty())?;
        let socket = pidfd_getfd(process, int(call.arguments[0]), PidfdGetfdFlags::empty())?;
        self.served.extend(TcpListener::from(socket).local_addr().map(|own| Address::Port(own.port())));
        Ok(())
    }

    fn connect(&self, call: &Call) -> Reading {
        let address = match address(call)? {
            Address::Port(port) if RESOLVER_PORTS.contains(&port) => return Ok(()),
            Address::Path(path) if SYSTEM_SOCKETS.iter().any(|folder| path.starts_with(folder)) => {
                return Ok(());
            }
            Address::Path(path) => match self.note(&path, true, Access::Look) {
                Some((path, Found::Other)) => Address::Path(path),
                _ => return Ok(()),
            },
            other => other,
        };
        if self.served.contains(&address) { Ok(()) } else { Err(Fault::Blind(Blind::HandsOff)) }
    }
}

fn word(call: &Call, address: u64) -> Reading<u64> {
    let mut bytes = [0; 8];
    call.read(address, &mut bytes)?;
    Ok(u64::from_ne_bytes(bytes))
}

fn utf8(bytes: &[u8]) -> Reading<&str> {
    str::from_utf8(bytes).map_err(|_| Fault::Blind(Blind::Garbled))
}

/// The absolute path that some arguments name.
fn path(call: &Call, place: Place) -> Reading<String> {
    let (folder, start) = match place {
        Place::Plain(path) => (libc::AT_FDCWD, call.arguments[path]),
        Place::At(folder) => (int(call.arguments[folder]), call.arguments[folder + 1]),
    };
    let (mut bytes, mut length) = ([0; LONGEST_PATH + PIECE], 0);
    while length < LONGEST_PATH {
        let next = start.wrapping_add(length as u64);
        let piece = &mut bytes[length..length + PIECE - next as usize % PIECE];
        call.read(next, piece)?;
        match piece.iter().position(|byte| *byte == 0) {
            Some(end) => return absolute(call, folder, utf8(&bytes[..length + end])?),
            None => length += piece.len(),
        }
    }
    Err(Fault::Invalid)
}

fn absolute(call: &Call, folder: i32, path: &str) -> Reading<String> {
    if !path.starts_with('/') {
        let folder = opened(call, folder)?;
        return Ok(if path.is_empty() { folder } else { format!("{folder}/{path}") });
    }
    if !is_virtual(path) {
        return Ok(path.to_owned());
    }
    // Nothing is allocated for the others: the caller may be gate's own thread, in the midst of allocating.
    if !path.contains("/cwd/") && !path.contains("/root/") && !path.contains("/fd/") {
        return Err(Fault::Invalid);
    }
    let through =
        re!(r"^/(?:proc/[\w-]+|dev)/(cwd|root|fd/\d+)/(.*)").captures(path).ok_or(Fault::Invalid)?;
    Ok(format!("{}/{}", own_link(call, &through[1])?, &through[2]))
}

/// The path of a descriptor, or of the current folder.
fn opened(call: &Call, descriptor: i32) -> Reading<String> {
    match descriptor {
        libc::AT_FDCWD => own_link(call, "cwd"),
        _ => own_link(call, &format!("fd/{descriptor}")),
    }
}

fn own_link(call: &Call, name: &str) -> Reading<String> {
    let target = fs::read_link(format!("/proc/{}/{name}", call.thread))?;
    let target = utf8(target.as_os_str().as_encoded_bytes())?;
    // A pipe or a socket has no path.
    if target.starts_with('/') { Ok(target.to_owned()) } else { Err(Fault::Invalid) }
}

/// What `bind` or `connect` is given.
fn address(call: &Call) -> Reading<Address> {
    let mut bytes = vec![0; (int(call.arguments[2]) as usize).min(size_of::<libc::sockaddr_storage>())];
    call.read(call.arguments[1], &mut bytes)?;
    let (family, rest) = bytes.split_first_chunk::<2>().ok_or(Fault::Invalid)?;
    match (i32::from(u16::from_ne_bytes(*family)), rest) {
        (libc::AF_INET | libc::AF_INET6, [high, low, ..]) => {
            Ok(Address::Port(u16::from_be_bytes([*high, *low])))
        }
        (libc::AF_UNIX, [0, name @ ..]) => Ok(Address::Abstract(name.to_vec())),
        (libc::AF_UNIX, [_, ..]) => {
            let path = rest.split(|byte| *byte == 0).next().unwrap_or_default();
            Ok(Address::Path(absolute(call, libc::AT_FDCWD, utf8(path)?)?))
        }
        _ => Err(Fault::Invalid),
    }
}

/// Node's event loop sets up a ring of this shape only to batch its calls to `epoll_ctl`.
/// The one that it may use for files is polled by the kernel.
fn is_event_loops_ring(call: &Call) -> Reading<bool> {
    const ENTRIES: i32 = 256;
    const POLLED_BY_KERNEL: i32 = 2;
    let flags = int(word(call, call.arguments[1].wrapping_add(8))?);
    let is_node = own_link(call, "exe")?.rsplit('/').next().is_some_and(|name| name.starts_with("node"));
    Ok(is_node && int(call.arguments[0]) == ENTRIES && flags & POLLED_BY_KERNEL == 0)
}

/// Under a filter, such a program starts without its privileges.
fn gains_privileges(program: &str) -> bool {
    let changes_user =
        fs::metadata(program).is_ok_and(|facts| facts.mode() & (libc::S_ISUID | libc::S_ISGID) != 0);
    changes_user || rustix::fs::getxattr(program, "security.capability", &mut [0u8; 64][..]).is_ok()
}
