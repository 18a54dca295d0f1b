//! Gives a call other arguments than the program passed. They lie on the unused part of its stack.

use std::ffi::OsStr;
use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::Path;

use super::ptrace::{Registers, Thread};

const LONGEST_SOCKET_PATH: usize = 107;

/// The default one changes nothing, and only tells whether the call would need other arguments.
#[derive(Default)]
pub struct Substitution {
    stopped: Option<(Thread, Registers)>,
    /// The stack below this address is still free.
    free: u64,
    pub is_used: bool,
}

impl Substitution {
    pub fn of(thread: Thread, registers: Registers) -> Self {
        Self { stopped: Some((thread, registers)), free: registers.free_stack(), is_used: false }
    }

    pub fn needs_stop(&self) -> bool {
        self.is_used && self.stopped.is_none()
    }

    /// Gives the address at which the bytes now lie.
    fn push(&mut self, bytes: &[u8]) -> io::Result<u64> {
        self.free = self.free.wrapping_sub(bytes.len() as u64) & !7;
        if let Some((thread, _)) = self.stopped {
            thread.write(self.free, bytes)?;
        }
        Ok(self.free)
    }

    pub fn push_text(&mut self, text: impl AsRef<OsStr>) -> io::Result<u64> {
        self.push(&[text.as_ref().as_encoded_bytes(), b"\0"].concat())
    }

    fn set(&mut self, argument: usize, value: u64) {
        if let Some((_, registers)) = &mut self.stopped {
            *registers.argument_mut(argument) = value;
        }
        self.is_used = true;
    }

    pub fn set_path(&mut self, argument: usize, path: &Path) -> io::Result<()> {
        let address = self.push_text(path)?;
        self.set(argument, address);
        Ok(())
    }

    pub fn set_list(&mut self, argument: usize, pointers: &[u64]) -> io::Result<()> {
        let bytes: Vec<u8> = pointers.iter().chain(&[0]).flat_map(|pointer| pointer.to_ne_bytes()).collect();
        let address = self.push(&bytes)?;
        self.set(argument, address);
        Ok(())
    }

    /// For `bind` and `connect`.
    fn set_address(&mut self, family: i32, parts: &[&[u8]]) -> io::Result<()> {
        let bytes = [&(family as u16).to_ne_bytes()[..], &parts.concat()].concat();
        let address = self.push(&bytes)?;
        self.set(1, address);
        self.set(2, bytes.len() as u64);
        Ok(())
    }

    pub fn set_socket_path(&mut self, path: &Path) -> io::Result<()> {
        let path = path.as_os_str().as_encoded_bytes();
        if path.len() > LONGEST_SOCKET_PATH {
            return Err(io::Error::from_raw_os_error(libc::ENAMETOOLONG));
        }
        self.set_address(libc::AF_UNIX, &[path, b"\0"])
    }

    /// Connects to a port of `127.0.0.1`, in the family of the address that was asked for.
    pub fn set_loopback_port(&mut self, asked: SocketAddr, port: u16) -> io::Result<()> {
        let (port, loopback) = (port.to_be_bytes(), Ipv4Addr::LOCALHOST);
        if asked.is_ipv4() {
            self.set_address(libc::AF_INET, &[&port, &loopback.octets(), &[0; 8]])
        } else {
            self.set_address(libc::AF_INET6, &[&port, &[0; 4], &loopback.to_ipv6_mapped().octets(), &[0; 4]])
        }
    }

    pub fn apply(self) -> io::Result<()> {
        self.stopped.map_or(Ok(()), |(thread, registers)| thread.set_registers(registers))
    }
}
