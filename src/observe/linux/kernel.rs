//! The calls to the kernel that the standard library lacks, apart from ptrace.

use std::ffi::CStr;
use std::io::{self, IoSlice, IoSliceMut, Read, Write};
use std::mem::MaybeUninit;
use std::net::IpAddr;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::Command;

use libc::{c_int, c_ulong, sock_filter};
use rustix::net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, recvmsg};
use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags, sendmsg};

use crate::observe::address::LocalNetwork;

pub fn checked(result: i64) -> io::Result<i64> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}

/// The low half of an argument, which is all of one that the kernel takes as an `int`.
pub fn int(argument: u64) -> c_int {
    argument as c_int
}

/// False where the kernel lacks them, or a container's own filter forbids them.
pub fn has_ptrace_and_seccomp() -> bool {
    let action = libc::SECCOMP_RET_TRACE;
    // SAFETY: the first call only reads the number, and the second names no process.
    unsafe {
        let has_seccomp = libc::syscall(libc::SYS_seccomp, libc::SECCOMP_GET_ACTION_AVAIL, 0, &action) == 0;
        let trial = checked(libc::syscall(libc::SYS_ptrace, libc::PTRACE_CONT as i64, 0, 0, 0));
        has_seccomp && trial.is_err_and(|error| error.raw_os_error() == Some(libc::ESRCH))
    }
}

/// What a new process does to come under the supervisor, before it starts its program.
pub struct Handshake {
    pub supervisor: u32,
    pub channel: UnixStream,
    pub filter: Vec<sock_filter>,
    /// A filter that is tried first, and the socket by which its listener goes to the supervisor.
    pub listening: Option<(Vec<sock_filter>, UnixStream)>,
    /// Whether it fails, or runs unobserved, if the supervisor cannot trace it.
    pub is_required: bool,
}

impl Handshake {
    pub fn add_to(self, command: &mut Command) {
        // SAFETY: `perform` only makes system calls. It allocates nothing and takes no lock.
        unsafe { command.pre_exec(move || self.perform()) };
    }

    fn perform(&self) -> io::Result<()> {
        // Yama lets only an ancestor trace a process unless it is told otherwise. Without Yama this fails.
        set_option(libc::PR_SET_PTRACER, self.supervisor.into()).ok();
        (&self.channel).write_all(&std::process::id().to_ne_bytes())?;
        let mut is_traced = [0];
        (&self.channel).read_exact(&mut is_traced)?;
        match is_traced {
            [0] if self.is_required => Err(io::Error::from_raw_os_error(libc::EPERM)),
            [0] => Ok(()),
            _ => self.install_filter(),
        }
    }

    fn install_filter(&self) -> io::Result<()> {
        set_option(libc::PR_SET_NO_NEW_PRIVS, 1)?;
        let flags = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;
        // This fails before Linux 5.19, and where something above gate has a listener already, as in WSL.
        if let Some((filter, socket)) = &self.listening
            && let Ok(listener) = add_filter(filter, flags)
        {
            // SAFETY: the kernel has just made the descriptor, which it closes when the program starts.
            return send_descriptor(socket, unsafe { BorrowedFd::borrow_raw(listener as RawFd) });
        }
        add_filter(&self.filter, 0).map(drop)
    }
}

fn set_option(option: c_int, value: c_ulong) -> io::Result<()> {
    let unused: c_ulong = 0;
    // SAFETY: the options that are set here take only numbers.
    checked(unsafe { libc::prctl(option, value, unused, unused, unused) }.into()).map(drop)
}

fn add_filter(filter: &[sock_filter], flags: c_ulong) -> io::Result<i64> {
    let program = libc::sock_fprog { len: filter.len() as u16, filter: filter.as_ptr().cast_mut() };
    let (mode, flags) =
        (c_ulong::from(libc::SECCOMP_SET_MODE_FILTER), flags | libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW);
    // SAFETY: the program outlives the call, which only reads it.
    checked(unsafe { libc::syscall(libc::SYS_seccomp, mode, flags, &program) })
}

pub fn send_descriptor(socket: impl AsFd, descriptor: BorrowedFd) -> io::Result<()> {
    let (mut space, descriptors) = ([MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))], [descriptor]);
    let mut control = SendAncillaryBuffer::new(&mut space);
    control.push(SendAncillaryMessage::ScmRights(&descriptors));
    sendmsg(socket, &[IoSlice::new(&[0])], &mut control, SendFlags::NOSIGNAL)?;
    Ok(())
}

/// `None` once the other end is closed.
pub fn receive_descriptor(socket: impl AsFd) -> Option<OwnedFd> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    recvmsg(socket, &mut [IoSliceMut::new(&mut [0])], &mut control, RecvFlags::empty()).ok()?;
    let RecvAncillaryMessage::ScmRights(mut descriptors) = control.drain().next()? else { return None };
    descriptors.next()
}

/// This machine's addresses. For an interface whose name starts with one of `bridges`, its whole network.
pub fn local_networks(bridges: &[String]) -> io::Result<Vec<LocalNetwork>> {
    let mut networks = Vec::new();
    let mut first = std::ptr::null_mut();
    // SAFETY: the list and all that it points to live until it is freed, and nothing of it is kept.
    unsafe {
        checked(libc::getifaddrs(&mut first).into())?;
        let mut next = first;
        while let Some(interface) = next.as_ref() {
            next = interface.ifa_next;
            let Some(address) = ip_address(interface.ifa_addr) else { continue };
            let name = CStr::from_ptr(interface.ifa_name).to_string_lossy();
            let is_bridge = bridges.iter().any(|start| name.starts_with(start));
            let prefix_bits = match ip_address(interface.ifa_netmask) {
                Some(IpAddr::V4(mask)) if is_bridge => mask.to_bits().count_ones(),
                Some(IpAddr::V6(mask)) if is_bridge => mask.to_bits().count_ones(),
                _ if address.is_ipv4() => 32,
                _ => 128,
            };
            networks.push(LocalNetwork { address, prefix_bits });
        }
        libc::freeifaddrs(first);
    }
    Ok(networks)
}

/// # Safety
/// `address` is null, or points to a whole address of the family that it names.
unsafe fn ip_address(address: *const libc::sockaddr) -> Option<IpAddr> {
    // SAFETY: the caller's promise.
    unsafe {
        match c_int::from(address.as_ref()?.sa_family) {
            libc::AF_INET => {
                Some((*address.cast::<libc::sockaddr_in>()).sin_addr.s_addr.to_ne_bytes().into())
            }
            libc::AF_INET6 => Some((*address.cast::<libc::sockaddr_in6>()).sin6_addr.s6_addr.into()),
            _ => None,
        }
    }
}

/// Negative if the process is gone, and 0 for one of the kernel's own.
pub fn process_group(process: i32) -> i32 {
    // SAFETY: the call takes only a number.
    unsafe { libc::getpgid(process) }
}
