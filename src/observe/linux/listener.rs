//! Receives calls that name a path as seccomp notifications, in place of ptrace stops.
//!
//! From Linux 6.6 the kernel hands a notification to the supervisor on the caller's own processor. A ptrace stop wakes
//! another processor twice, which in a virtual machine takes about five times as long.

use std::io::{self, PipeReader};
use std::mem::zeroed;
use std::os::fd::{AsRawFd, OwnedFd};

use libc::c_int;
use rustix::event::{PollFd, PollFlags, poll};

use super::decode::Call;
use super::kernel::checked;
use super::ptrace::{RESTART, Thread};

/// `SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP`, which the libc crate lacks.
const WAKE_ON_SAME_PROCESSOR: usize = 1;

pub struct Listener {
    descriptor: OwnedFd,
    /// Its other end is closed when the command has no process left.
    end: PipeReader,
}

pub enum Answer {
    Allow,
    Fail(c_int),
    /// The call needs other arguments, which only ptrace can give it. The thread stops, and then makes the call again.
    Stop,
}

impl Listener {
    pub fn new(descriptor: OwnedFd, end: PipeReader) -> Self {
        let listener = Self { descriptor, end };
        // SAFETY: the request takes a number. An older kernel refuses it, and is only slower.
        unsafe { listener.request(libc::SECCOMP_IOCTL_NOTIF_SET_FLAGS, WAKE_ON_SAME_PROCESSOR).ok() };
        listener
    }

    /// Answers each call until the command has no process left.
    pub fn serve(&self, mut answer: impl FnMut(&Call) -> Answer) {
        while self.wait() {
            // SAFETY: the structure is plain numbers.
            let mut notice: libc::seccomp_notif = unsafe { zeroed() };
            // SAFETY: the request fills one such structure. It fails if a signal has taken the thread out of the call.
            if unsafe { self.request(libc::SECCOMP_IOCTL_NOTIF_RECV, &raw mut notice as usize) }.is_err() {
                continue;
            }
            let thread = Thread(notice.pid as i32);
            let call = Call { thread, number: notice.data.nr.into(), arguments: notice.data.args };
            let error = match answer(&call) {
                Answer::Allow => 0,
                Answer::Fail(error) => error,
                Answer::Stop if thread.ask_to_stop().is_ok() => RESTART,
                Answer::Stop => libc::EPERM,
            };
            self.reply(notice.id, error);
        }
    }

    fn wait(&self) -> bool {
        let mut both = [PollFd::new(&self.descriptor, PollFlags::IN), PollFd::new(&self.end, PollFlags::IN)];
        while poll(&mut both, None) == Err(rustix::io::Errno::INTR) {}
        both[1].revents().is_empty() && !both[0].revents().contains(PollFlags::HUP)
    }

    fn reply(&self, id: u64, error: c_int) {
        let flags = if error == 0 { libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32 } else { 0 };
        let mut reply = libc::seccomp_notif_resp { id, val: 0, error: -error, flags };
        // SAFETY: the request reads one such structure. It fails only if the thread has been killed.
        unsafe { self.request(libc::SECCOMP_IOCTL_NOTIF_SEND, &raw mut reply as usize).ok() };
    }

    /// # Safety
    /// `data` must be what the request expects, which for some is a pointer.
    unsafe fn request(&self, request: libc::Ioctl, data: usize) -> io::Result<()> {
        // SAFETY: the caller's promise.
        checked(unsafe { libc::ioctl(self.descriptor.as_raw_fd(), request, data) }.into()).map(drop)
    }
}
