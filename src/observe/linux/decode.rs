//! Reads what a waiting thread is about to do from its call's arguments and its memory.

use std::ffi::OsString;
use std::fs;
use std::io;
use std::mem::offset_of;
use std::net::{IpAddr, SocketAddr};
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

use super::calls::{Effect, Links, Meaning, Place};
use super::kernel::int;
use super::ptrace::{Registers, Thread};
use crate::observe::trace::Blind;

const LONGEST_PATH: usize = libc::PATH_MAX as usize;
/// The kernel's own limits.
const LONGEST_ARGUMENT: usize = 128 * 1024;
const MOST_MESSAGES: u64 = 1024;
/// Memory is read in pieces. None reaches into the next page, which may not be there.
const PIECE: usize = 256;
const SMALLEST_PAGE: usize = 4096;

/// A call that is about to be made.
pub struct Call {
    pub thread: Thread,
    pub number: i64,
    pub arguments: [u64; 6],
}

pub struct PathUse {
    /// Absolute, with its links not yet resolved.
    pub path: PathBuf,
    pub follows: bool,
    pub effect: Effect,
    /// The argument that points to its text, unless a descriptor names it.
    pub argument: Option<usize>,
}

pub enum Address {
    Internet(SocketAddr),
    Path(PathBuf),
    Abstract(Vec<u8>),
}

pub enum Action {
    Touch(Vec<PathUse>),
    /// With where the list of its arguments lies.
    Execute(PathUse, u64),
    SymbolicLink {
        target: PathBuf,
        link: PathUse,
    },
    Bind(PathBuf),
    Connect(Address),
    /// Sends without a connection. The addresses lie within the messages.
    Send(Vec<Address>),
    /// To a process, or with a negative id to a group.
    Signal(i32),
    Ring,
    Debug,
    Obscure(Blind),
}

/// Whether a call that could not be read will fail anyway, or concerns no file.
pub fn is_harmless(error: &io::Error) -> bool {
    matches!(error.raw_os_error(), Some(libc::EFAULT | libc::ENOENT | libc::EBADF | libc::ESRCH))
}

fn invalid() -> io::Error {
    io::Error::from_raw_os_error(libc::EFAULT)
}

impl Call {
    pub fn of(thread: Thread, registers: Registers) -> Self {
        Self {
            thread,
            number: registers.number(),
            arguments: std::array::from_fn(|index| registers.argument(index)),
        }
    }

    pub fn argument(&self, index: usize) -> u64 {
        self.arguments[index]
    }

    pub fn decode(&self, meaning: Meaning) -> io::Result<Action> {
        match meaning {
            Meaning::Touch(place, links, effect) => self.touch(place, links, effect),
            Meaning::Stat(flags) => self.touch(Place::At(0), Links::ByFlag(flags), Effect::Look),
            Meaning::Ask(place, links, rights) => {
                let asks_to_write = int(self.argument(rights)) & libc::W_OK != 0;
                self.touch(place, links, if asks_to_write { Effect::AskToWrite } else { Effect::Look })
            }
            Meaning::Open(place, flags) => self.open(place, int(self.argument(flags))),
            Meaning::OpenHow => self.open(Place::At(0), int(self.word(self.argument(2))?)),
            Meaning::Control => self.touch(Place::Descriptor(0), Links::Kept, Effect::SetAttributes),
            Meaning::Execute(place, list) => {
                Ok(Action::Execute(self.path_use(place, Links::Followed, Effect::Read)?, self.argument(list)))
            }
            Meaning::Rename(from, to) => self.rename(from, to, 0),
            Meaning::RenameWithFlags => self.rename(Place::At(0), Place::At(2), self.argument(4) as u32),
            Meaning::HardLink(from, links, to) => Ok(Action::Touch(vec![
                self.path_use(to, Links::Kept, Effect::Make)?,
                self.path_use(from, links, Effect::LinkFrom)?,
            ])),
            Meaning::SymbolicLink(place) => Ok(Action::SymbolicLink {
                target: self.text(self.argument(0), LONGEST_PATH)?.into(),
                link: self.path_use(place, Links::Kept, Effect::Make)?,
            }),
            Meaning::Bind => match self.address(self.argument(1), self.argument(2))? {
                Address::Path(path) => Ok(Action::Bind(path)),
                _ => Ok(Action::Touch(Vec::new())),
            },
            Meaning::Connect => Ok(Action::Connect(self.address(self.argument(1), self.argument(2))?)),
            Meaning::SendTo => Ok(Action::Send(vec![self.address(self.argument(4), self.argument(5))?])),
            Meaning::SendMessage => self.send(1),
            Meaning::SendMessages => self.send(self.argument(2).min(MOST_MESSAGES)),
            Meaning::Signal => Ok(Action::Signal(int(self.argument(0)))),
            Meaning::Ring => Ok(Action::Ring),
            Meaning::Mount => Ok(Action::Obscure(Blind::Mounts)),
            // A listener gets a call before the supervisor does. Without a program, the call is only a probe.
            Meaning::Filter if self.argument(2) == 0 => Err(invalid()),
            Meaning::Filter => Ok(Action::Obscure(Blind::Intercepts)),
            // Every other request fails unless one of these came first.
            Meaning::Debug if !self.starts_tracing() => Err(invalid()),
            Meaning::Debug | Meaning::Spawn => Ok(Action::Debug),
        }
    }

    fn starts_tracing(&self) -> bool {
        let requests = [libc::PTRACE_TRACEME, libc::PTRACE_ATTACH, libc::PTRACE_SEIZE];
        requests.map(i64::from).contains(&(self.argument(0) as i64))
    }

    fn touch(&self, place: Place, links: Links, effect: Effect) -> io::Result<Action> {
        Ok(Action::Touch(vec![self.path_use(place, links, effect)?]))
    }

    fn open(&self, place: Place, flags: i32) -> io::Result<Action> {
        let effect = Effect::of_open(flags);
        let keeps_link = effect == Effect::Make || flags & libc::O_NOFOLLOW != 0;
        self.touch(place, if keeps_link { Links::Kept } else { Links::Followed }, effect)
    }

    fn rename(&self, from: Place, to: Place, flags: u32) -> io::Result<Action> {
        let mut effects = vec![(from, Effect::MoveAway), (to, Effect::MoveOnto)];
        if flags & libc::RENAME_EXCHANGE != 0 {
            effects.insert(1, (to, Effect::MoveAway));
            effects.push((from, Effect::MoveOnto));
        }
        let mut uses = Vec::new();
        for (place, effect) in effects {
            uses.push(self.path_use(place, Links::Kept, effect)?);
        }
        Ok(Action::Touch(uses))
    }

    fn send(&self, messages: u64) -> io::Result<Action> {
        let mut addresses = Vec::new();
        for index in 0..messages {
            let header = self.argument(1).wrapping_add(index * size_of::<libc::mmsghdr>() as u64);
            let start = self.word(header)?;
            if start != 0 {
                let length = self.word(header + offset_of!(libc::msghdr, msg_namelen) as u64)?;
                addresses.push(self.address(start, length)?);
            }
        }
        Ok(Action::Send(addresses))
    }

    fn path_use(&self, place: Place, links: Links, effect: Effect) -> io::Result<PathUse> {
        let follows = match links {
            Links::Followed => true,
            Links::Kept => false,
            Links::ByFlag(flags) => int(self.argument(flags)) & libc::AT_SYMLINK_NOFOLLOW == 0,
            Links::OnRequest(flags) => int(self.argument(flags)) & libc::AT_SYMLINK_FOLLOW != 0,
        };
        let (folder, argument) = match place {
            Place::Plain(path) => (libc::AT_FDCWD, Some(path)),
            // With no path, `utimensat` and its like work on the descriptor itself.
            Place::At(folder) if self.argument(folder + 1) == 0 => (int(self.argument(folder)), None),
            Place::At(folder) => (int(self.argument(folder)), Some(folder + 1)),
            Place::Descriptor(file) => (int(self.argument(file)), None),
        };
        let text = match argument {
            Some(argument) => self.text(self.argument(argument), LONGEST_PATH)?,
            None => OsString::new(),
        };
        Ok(PathUse { path: self.absolute(folder, text.into())?, follows, effect, argument })
    }

    pub fn absolute(&self, folder: i32, path: PathBuf) -> io::Result<PathBuf> {
        if path.is_absolute() {
            return Ok(path);
        }
        let folder = match folder {
            libc::AT_FDCWD => self.own_link("cwd")?,
            descriptor => self.own_link(&format!("fd/{descriptor}"))?,
        };
        // A pipe or a socket has no path.
        if folder.is_relative() {
            return Err(invalid());
        }
        Ok(if path.as_os_str().is_empty() { folder } else { folder.join(path) })
    }

    pub fn own_link(&self, name: &str) -> io::Result<PathBuf> {
        fs::read_link(format!("/proc/{}/{name}", self.thread.0))
    }

    pub fn word(&self, address: u64) -> io::Result<u64> {
        let mut bytes = [0; 8];
        self.thread.read(address, &mut bytes)?;
        Ok(u64::from_ne_bytes(bytes))
    }

    fn text(&self, start: u64, limit: usize) -> io::Result<OsString> {
        let mut text = Vec::new();
        let mut buffer = [0; PIECE];
        while text.len() < limit {
            let next = start.wrapping_add(text.len() as u64);
            let piece = &mut buffer[..PIECE.min(SMALLEST_PAGE - next as usize % SMALLEST_PAGE)];
            self.thread.read(next, piece)?;
            let end = piece.iter().position(|byte| *byte == 0);
            text.extend_from_slice(&piece[..end.unwrap_or(piece.len())]);
            if end.is_some() {
                return Ok(OsString::from_vec(text));
            }
        }
        Err(invalid())
    }

    /// The entries of a list of pointers that ends with a null one.
    pub fn pointers(&self, list: u64) -> io::Result<Vec<u64>> {
        let mut pointers = Vec::new();
        loop {
            match self.word(list.wrapping_add(8 * pointers.len() as u64))? {
                0 => return Ok(pointers),
                pointer => pointers.push(pointer),
            }
        }
    }

    pub fn program_arguments(&self, list: u64) -> io::Result<Vec<String>> {
        let mut words = Vec::new();
        for pointer in self.pointers(list)? {
            words.push(self.text(pointer, LONGEST_ARGUMENT)?.to_string_lossy().into_owned());
        }
        Ok(words)
    }

    fn address(&self, start: u64, length: u64) -> io::Result<Address> {
        let mut bytes = vec![0; (length as u32 as usize).min(size_of::<libc::sockaddr_storage>())];
        self.thread.read(start, &mut bytes)?;
        let (family, rest) = bytes.split_first_chunk::<2>().ok_or_else(invalid)?;
        match (i32::from(u16::from_ne_bytes(*family)), rest) {
            (libc::AF_INET, [high, low, address @ ..]) => internet::<4>([*high, *low], address),
            // The flow label lies between the port and the address.
            (libc::AF_INET6, [high, low, _, _, _, _, address @ ..]) => internet::<16>([*high, *low], address),
            (libc::AF_UNIX, [0, name @ ..]) => Ok(Address::Abstract(name.to_vec())),
            (libc::AF_UNIX, [_, ..]) => {
                let path = rest.split(|byte| *byte == 0).next().unwrap_or_default();
                Ok(Address::Path(self.absolute(libc::AT_FDCWD, OsString::from_vec(path.to_vec()).into())?))
            }
            _ => Err(invalid()),
        }
    }
}

fn internet<const LENGTH: usize>(port: [u8; 2], bytes: &[u8]) -> io::Result<Address>
where
    IpAddr: From<[u8; LENGTH]>,
{
    let address = IpAddr::from(*bytes.first_chunk::<LENGTH>().ok_or_else(invalid)?);
    Ok(Address::Internet(SocketAddr::new(address, u16::from_be_bytes(port))))
}
