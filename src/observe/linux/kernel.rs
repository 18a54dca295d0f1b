//! The calls to the kernel that the standard library lacks. All of the observer's `unsafe` is here.

use std::io;
use std::mem::{size_of, zeroed};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};

use libc::{c_int, c_ulong, c_void};

/// Passed as an argument that `seccomp` ignores. By it an outer gate knows a request that may well be refused.
pub const OWN_REQUEST: u64 = 0x6761_7465;
/// Has the kernel hand the processor straight from a caller to the listener and back.
const SYNC_WAKE_UP: c_ulong = 1;

fn checked(result: i64) -> io::Result<i64> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}

/// Where the calls that a filter holds arrive.
pub struct Listener(pub OwnedFd);

/// A call that waits. It goes on when this is dropped.
pub struct Call<'a> {
    listener: &'a Listener,
    /// Each call's is one more than the last.
    pub id: u64,
    pub thread: u32,
    pub number: i64,
    pub arguments: [u64; 6],
}

impl Listener {
    /// Puts the calling thread, and all that it starts, under a filter for good. It takes Linux 5.19.
    pub fn install(program: &[libc::sock_filter]) -> io::Result<Self> {
        let program = libc::sock_fprog { len: program.len() as u16, filter: program.as_ptr().cast_mut() };
        let flags = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER
            | libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW
            | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;
        let [on, unused]: [c_ulong; 2] = [1, 0];
        // SAFETY: the program outlives the call, which only reads it and gives a new descriptor.
        unsafe {
            checked(libc::prctl(libc::PR_SET_NO_NEW_PRIVS, on, unused, unused, unused).into())?;
            let mode = c_ulong::from(libc::SECCOMP_SET_MODE_FILTER);
            let listener = checked(libc::syscall(libc::SYS_seccomp, mode, flags, &program, OWN_REQUEST))?;
            // Before Linux 6.6 this fails, and each call takes longer.
            libc::ioctl(listener as RawFd, libc::SECCOMP_IOCTL_NOTIF_SET_FLAGS, SYNC_WAKE_UP);
            Ok(Self(OwnedFd::from_raw_fd(listener as RawFd)))
        }
    }

    /// Waits for a call. False once `stop` is closed, or no process is left under the filter.
    pub fn wait(&self, stop: Option<BorrowedFd>) -> bool {
        let watch = |fd| libc::pollfd { fd, events: libc::POLLIN, revents: 0 };
        let mut both = [watch(self.0.as_raw_fd()), watch(stop.map_or(-1, |stop| stop.as_raw_fd()))];
        // SAFETY: the array has the length given. After a failure no event is set, and the loop asks again.
        while unsafe { libc::poll(both.as_mut_ptr(), 2, -1) } < 1 {}
        both[0].revents & libc::POLLIN != 0 && both[1].revents == 0
    }

    /// `None` if a signal has taken the caller out of its call meanwhile.
    pub fn receive(&self) -> Option<Call<'_>> {
        // SAFETY: the structure is plain numbers, and is the one that this request fills.
        let notice = unsafe {
            let mut notice: libc::seccomp_notif = zeroed();
            checked(libc::ioctl(self.0.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_RECV, &mut notice).into())
                .ok()?;
            notice
        };
        let (number, arguments) = (notice.data.nr.into(), notice.data.args);
        Some(Call { listener: self, id: notice.id, thread: notice.pid, number, arguments })
    }
}

impl Call<'_> {
    /// False if the caller has been killed.
    pub fn still_waits(&self) -> bool {
        // SAFETY: the request only reads the number.
        unsafe { libc::ioctl(self.listener.0.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_ID_VALID, &self.id) == 0 }
    }

    /// Fills `buffer` from the caller's memory.
    pub fn read(&self, address: u64, buffer: &mut [u8]) -> io::Result<()> {
        let own = libc::iovec { iov_base: buffer.as_mut_ptr().cast(), iov_len: buffer.len() };
        let theirs = libc::iovec { iov_base: address as *mut c_void, iov_len: buffer.len() };
        // SAFETY: only `buffer` is written, and the kernel checks the other address.
        let read = unsafe { libc::process_vm_readv(self.thread as i32, &own, 1, &theirs, 1, 0) };
        match checked(read as i64)? as usize == buffer.len() {
            true => Ok(()),
            false => Err(io::Error::from_raw_os_error(libc::EFAULT)),
        }
    }
}

impl Drop for Call<'_> {
    fn drop(&mut self) {
        let flags = libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32;
        let answer = libc::seccomp_notif_resp { id: self.id, val: 0, error: 0, flags };
        // SAFETY: the request only reads the structure.
        let send =
            || unsafe { libc::ioctl(self.listener.0.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SEND, &answer) };
        // Any other failure means that the caller is dead.
        while checked(send().into()).is_err_and(|error| error.kind() == io::ErrorKind::Interrupted) {}
    }
}

type Pair = [RawFd; 2];

/// Calls `transfer` with a message of one byte that has room for two descriptors.
fn with_message<T>(transfer: impl FnOnce(&mut libc::msghdr) -> T) -> T {
    let (mut byte, mut control) = (0u8, [0u64; 4]);
    let mut data = libc::iovec { iov_base: (&raw mut byte).cast(), iov_len: 1 };
    // SAFETY: the header is plain numbers and pointers, and the macro only computes a size.
    let (mut message, room): (libc::msghdr, _) =
        unsafe { (zeroed(), libc::CMSG_SPACE(size_of::<Pair>() as u32)) };
    (message.msg_iov, message.msg_iovlen) = (&mut data, 1);
    (message.msg_control, message.msg_controllen) = (control.as_mut_ptr().cast(), room as _);
    transfer(&mut message)
}

pub fn send_pair(socket: impl AsFd, pair: [BorrowedFd; 2]) -> io::Result<()> {
    // SAFETY: the message has room for one header and the pair.
    with_message(|message| unsafe {
        let header = libc::CMSG_FIRSTHDR(message);
        ((*header).cmsg_level, (*header).cmsg_type) = (libc::SOL_SOCKET, libc::SCM_RIGHTS);
        (*header).cmsg_len = libc::CMSG_LEN(size_of::<Pair>() as u32) as _;
        libc::CMSG_DATA(header).cast::<Pair>().write_unaligned(pair.map(|fd| fd.as_raw_fd()));
        checked(libc::sendmsg(socket.as_fd().as_raw_fd(), message, libc::MSG_NOSIGNAL) as i64).map(drop)
    })
}

/// `None` once the other end is closed.
pub fn receive_pair(socket: impl AsFd) -> Option<[OwnedFd; 2]> {
    // SAFETY: the pair is read only from a header of just its length, and nothing else owns those descriptors.
    with_message(|message| unsafe {
        let length = libc::recvmsg(socket.as_fd().as_raw_fd(), message, 0);
        let header = libc::CMSG_FIRSTHDR(message).as_ref().filter(|_| length == 1)?;
        let is_pair = header.cmsg_type == libc::SCM_RIGHTS
            && header.cmsg_len as u64 == u64::from(libc::CMSG_LEN(size_of::<Pair>() as u32));
        let pair = is_pair.then(|| libc::CMSG_DATA(header).cast::<Pair>().read_unaligned())?;
        Some(pair.map(|fd| OwnedFd::from_raw_fd(fd)))
    })
}

/// The low half of an argument, which is all of one that the kernel takes as an `int`.
pub fn int(argument: u64) -> c_int {
    argument as c_int
}
