//! Finds out whose server listens at an address of this machine, from the kernel's tables under `/proc`.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};
use std::net::{IpAddr, SocketAddr};
use std::path::{Path, PathBuf};

use super::ptrace::Thread;

/// The state of a TCP socket that listens, as the tables write it.
const LISTENING: &str = "0A";

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Protocol {
    Tcp,
    Udp,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Endpoint {
    Internet(Protocol, SocketAddr),
    Abstract(Vec<u8>),
}

#[derive(PartialEq, Eq)]
pub enum Server {
    Nobody,
    Own,
    Foreign,
}

/// Every socket that does not say it is UDP is held to the rule for TCP.
pub fn protocol(thread: Thread, descriptor: i32) -> Protocol {
    let mut name = [0u8; 32];
    let socket = format!("/proc/{}/fd/{descriptor}", thread.0);
    rustix::fs::getxattr(socket, "system.sockprotoname", &mut name[..]).ok();
    if name.starts_with(b"UDP") { Protocol::Udp } else { Protocol::Tcp }
}

/// The servers of a group of processes that have been found so far.
#[derive(Default)]
pub struct OwnServers(HashMap<Endpoint, OpenSocket>);

struct OpenSocket {
    /// Its link under `/proc`, and where that leads.
    descriptor: PathBuf,
    name: PathBuf,
}

impl OwnServers {
    /// The answer goes by who holds the socket, so an attempt to bind a port that is taken gives no right to it.
    pub fn server_at(&mut self, endpoint: Endpoint, processes: impl FnOnce() -> Vec<Thread>) -> Server {
        if self.0.get(&endpoint).is_some_and(|known| leads_to(&known.descriptor, &known.name)) {
            return Server::Own;
        }
        let Ok(inodes) = listeners(&endpoint) else { return Server::Foreign };
        if inodes.is_empty() {
            return Server::Nobody;
        }
        let processes = processes();
        let mut own = None;
        for inode in &inodes {
            own = find_socket(&processes, inode);
            if own.is_none() {
                // It may have been closed meanwhile.
                let is_gone = listeners(&endpoint).is_ok_and(|now| now.is_empty());
                return if is_gone { Server::Nobody } else { Server::Foreign };
            }
        }
        self.0.extend(own.map(|socket| (endpoint, socket)));
        Server::Own
    }
}

fn leads_to(link: &Path, target: &Path) -> bool {
    fs::read_link(link).is_ok_and(|found| found == target)
}

fn find_socket(processes: &[Thread], inode: &str) -> Option<OpenSocket> {
    let name = PathBuf::from(format!("socket:[{inode}]"));
    for process in processes {
        for entry in fs::read_dir(format!("/proc/{}/fd", process.0)).into_iter().flatten().flatten() {
            if leads_to(&entry.path(), &name) {
                return Some(OpenSocket { descriptor: entry.path(), name });
            }
        }
    }
    None
}

/// The inodes of the sockets that could answer.
fn listeners(endpoint: &Endpoint) -> io::Result<Vec<String>> {
    match endpoint {
        Endpoint::Abstract(name) => abstract_listeners(name),
        Endpoint::Internet(protocol, target) => {
            let table = if *protocol == Protocol::Tcp { "/proc/net/tcp" } else { "/proc/net/udp" };
            let mut bound = bound_to_port(table, *protocol, target.port())?;
            // A kernel without IPv6 has no such table.
            bound.extend(bound_to_port(&format!("{table}6"), *protocol, target.port()).unwrap_or_default());
            Ok(best_matches(&bound, target.ip().to_canonical()))
        }
    }
}

/// The kernel prefers a socket with the very address, then a wildcard of its family, then the IPv6 wildcard.
fn best_matches(bound: &[(IpAddr, String)], target: IpAddr) -> Vec<String> {
    let [any_v4, any_v6] = [IpAddr::from([0u8; 4]), IpAddr::from([0u8; 16])];
    let preferred = match target {
        _ if target == any_v4 => [std::net::Ipv4Addr::LOCALHOST.into(), any_v4, any_v6],
        _ if target == any_v6 => [std::net::Ipv6Addr::LOCALHOST.into(), any_v6, any_v6],
        IpAddr::V4(_) => [target, any_v4, any_v6],
        IpAddr::V6(_) => [target, any_v6, any_v6],
    };
    for wanted in preferred {
        let matching = bound.iter().filter(|(address, _)| *address == wanted);
        let inodes: Vec<String> = matching.map(|(_, inode)| inode.clone()).collect();
        if !inodes.is_empty() {
            return inodes;
        }
    }
    Vec::new()
}

fn bound_to_port(table: &str, protocol: Protocol, port: u16) -> io::Result<Vec<(IpAddr, String)>> {
    let ending = format!(":{port:04X}");
    let mut bound = Vec::new();
    for line in BufReader::with_capacity(512, File::open(table)?).lines().skip(1) {
        let line = line?;
        let fields: Vec<&str> = line.split_ascii_whitespace().collect();
        let [_, local, _, state, _, _, _, _, _, inode, ..] = fields[..] else { continue };
        // Listeners come first, and the rest of the table can be long.
        if protocol == Protocol::Tcp && state != LISTENING {
            break;
        }
        if let Some(address) = local.strip_suffix(&ending).and_then(parse_address) {
            bound.push((address, inode.to_owned()));
        }
    }
    Ok(bound)
}

/// The tables write an address as 32-bit words in the processor's byte order.
fn parse_address(digits: &str) -> Option<IpAddr> {
    let mut bytes = Vec::new();
    for start in (0..digits.len()).step_by(8) {
        bytes.extend(u32::from_str_radix(digits.get(start..start + 8)?, 16).ok()?.to_ne_bytes());
    }
    match <[u8; 4]>::try_from(bytes) {
        Ok(short) => Some(short.into()),
        Err(bytes) => Some(IpAddr::from(<[u8; 16]>::try_from(bytes).ok()?).to_canonical()),
    }
}

/// An abstract socket's name as tools show it.
pub fn abstract_name(name: &[u8]) -> String {
    format!("@{}", String::from_utf8_lossy(name).replace('\0', "@"))
}

fn abstract_listeners(name: &[u8]) -> io::Result<Vec<String>> {
    const CONNECTED: &str = "03";
    let ending = format!(" {}", abstract_name(name));
    let mut inodes = Vec::new();
    for line in String::from_utf8_lossy(&fs::read("/proc/net/unix")?).lines() {
        let Some(rest) = line.strip_suffix(&ending) else { continue };
        let fields: Vec<&str> = rest.split_ascii_whitespace().collect();
        if let [_, _, _, _, _, state, inode] = fields[..]
            && state != CONNECTED
            && inode != "0"
        {
            inodes.push(inode.to_owned());
        }
    }
    Ok(inodes)
}
