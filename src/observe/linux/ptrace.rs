//! A traced thread: its stops, its registers and its memory.

use std::io;
use std::mem::{size_of, zeroed};

use libc::{c_int, c_void};

use super::kernel::checked;

/// The bytes below the stack pointer that a function may use without moving it.
const RED_ZONE: u64 = 128;
/// A signal's number at the start or the end of a system call, with `PTRACE_O_TRACESYSGOOD`.
const EDGE_OF_CALL: c_int = libc::SIGTRAP | 0x80;
/// The kernel's own error by which it starts a call again once it has dealt with a signal.
pub const RESTART: c_int = 513;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Thread(pub i32);

/// Why a thread has stopped.
pub enum Stop {
    /// It is about to make a call that the filter lists.
    BeforeCall,
    /// It enters or leaves a call, and was resumed to stop there.
    EdgeOfCall,
    /// It has started another program, and taken over the id of its process.
    Executed,
    /// This signal is about to be delivered.
    Signal(c_int),
    /// Job control has suspended it.
    Suspended,
    /// It is new, has started a thread or a process, or was continued.
    Other,
    /// It is about to end, and makes no more calls.
    Ending,
    Ended,
}

/// Waits for a thread that the calling one traces. `None` once there is none left.
pub fn next_stop() -> Option<(Thread, Stop)> {
    let mut status = 0;
    loop {
        // SAFETY: the call only writes the status.
        match checked(unsafe { libc::waitpid(-1, &mut status, libc::__WALL | libc::__WNOTHREAD) }.into()) {
            Ok(id) => return Some((Thread(id as i32), stop_of(status))),
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(_) => return None,
        }
    }
}

fn stop_of(status: c_int) -> Stop {
    if !libc::WIFSTOPPED(status) {
        return Stop::Ended;
    }
    match (status >> 16, libc::WSTOPSIG(status)) {
        (libc::PTRACE_EVENT_SECCOMP, _) => Stop::BeforeCall,
        (libc::PTRACE_EVENT_EXEC, _) => Stop::Executed,
        (libc::PTRACE_EVENT_EXIT, _) => Stop::Ending,
        (libc::PTRACE_EVENT_STOP, signal) if signal != libc::SIGTRAP => Stop::Suspended,
        (0, EDGE_OF_CALL) => Stop::EdgeOfCall,
        (0, signal) => Stop::Signal(signal),
        _ => Stop::Other,
    }
}

impl Thread {
    /// # Safety
    /// `data` must be what the request expects, which for some is a pointer.
    unsafe fn request(self, request: i64, address: usize, data: usize) -> io::Result<()> {
        // SAFETY: the caller's promise.
        checked(unsafe { libc::syscall(libc::SYS_ptrace, request, i64::from(self.0), address, data) })
            .map(drop)
    }

    /// Traces it and all that it starts. They are killed if the calling thread ends first.
    pub fn seize(self) -> io::Result<()> {
        let options = libc::PTRACE_O_TRACESECCOMP
            | libc::PTRACE_O_TRACESYSGOOD
            | libc::PTRACE_O_TRACEEXEC
            | libc::PTRACE_O_TRACEEXIT
            | libc::PTRACE_O_TRACEFORK
            | libc::PTRACE_O_TRACEVFORK
            | libc::PTRACE_O_TRACECLONE
            | libc::PTRACE_O_EXITKILL;
        // SAFETY: the request takes a number.
        unsafe { self.request(libc::PTRACE_SEIZE.into(), 0, options as usize) }
    }

    /// Lets it go on, with a signal unless that is 0. This and the next two fail only if it was killed.
    pub fn resume(self, signal: c_int) {
        // SAFETY: the request takes a number.
        unsafe { self.request(libc::PTRACE_CONT.into(), 0, signal as usize).ok() };
    }

    pub fn resume_until_edge_of_call(self) {
        // SAFETY: the request takes a number.
        unsafe { self.request(libc::PTRACE_SYSCALL.into(), 0, 0).ok() };
    }

    /// Leaves it suspended until it gets SIGCONT, as it would be without a tracer.
    pub fn leave_suspended(self) {
        // SAFETY: the request takes nothing.
        unsafe { self.request(libc::PTRACE_LISTEN.into(), 0, 0).ok() };
    }

    /// Stops tracing it.
    pub fn release(self) {
        // SAFETY: the request takes a number.
        unsafe { self.request(libc::PTRACE_DETACH.into(), 0, 0).ok() };
    }

    /// At [`Stop::Executed`]: the thread that made the call.
    pub fn former_self(self) -> io::Result<Self> {
        let mut id: libc::c_ulong = 0;
        // SAFETY: the request writes one such number.
        unsafe { self.request(libc::PTRACE_GETEVENTMSG.into(), 0, &raw mut id as usize)? };
        Ok(Self(id as i32))
    }

    /// Has it stop for its tracer. Unlike a request of ptrace, this works from any thread of the supervisor.
    /// The kernel then drops a SIGCONT that is pending.
    pub fn ask_to_stop(self) -> io::Result<()> {
        // SAFETY: the call takes only numbers.
        checked(unsafe { libc::syscall(libc::SYS_tkill, self.0, libc::SIGSTOP) }).map(drop)
    }

    /// At a stop for SIGSTOP: whether that came from [`Self::ask_to_stop`].
    pub fn was_asked_to_stop(self) -> bool {
        // SAFETY: the structure is plain numbers, the request fills one, and a signal from `tkill` names its sender.
        unsafe {
            let mut signal: libc::siginfo_t = zeroed();
            self.request(libc::PTRACE_GETSIGINFO.into(), 0, &raw mut signal as usize).is_ok()
                && signal.si_code == libc::SI_TKILL
                // The sender has no id in a namespace of the thread's own.
                && [std::process::id() as i32, 0].contains(&signal.si_pid())
        }
    }

    /// Sends a signal if this is the first thread of its process, and says whether it is.
    pub fn signal_if_leader(self, signal: c_int) -> bool {
        // SAFETY: the calls take only numbers.
        unsafe { libc::syscall(libc::SYS_tgkill, self.0, self.0, 0) == 0 && libc::kill(self.0, signal) == 0 }
    }

    /// Reads or writes one set of registers.
    fn transfer<T: Copy>(self, request: i64, set: c_int, value: &mut T) -> io::Result<()> {
        let mut place = libc::iovec { iov_base: (&raw mut *value).cast(), iov_len: size_of::<T>() };
        // SAFETY: the kernel keeps within the length given, and registers are plain numbers.
        unsafe { self.request(request, set as usize, &raw mut place as usize) }
    }

    pub fn registers(self) -> io::Result<Registers> {
        // SAFETY: the structure is plain numbers.
        let mut registers = Registers(unsafe { zeroed() });
        self.transfer(libc::PTRACE_GETREGSET.into(), libc::NT_PRSTATUS, &mut registers)?;
        Ok(registers)
    }

    pub fn set_registers(self, mut registers: Registers) -> io::Result<()> {
        self.transfer(libc::PTRACE_SETREGSET.into(), libc::NT_PRSTATUS, &mut registers)
    }

    /// Fills `buffer` from its memory.
    pub fn read(self, address: u64, buffer: &mut [u8]) -> io::Result<()> {
        let own = libc::iovec { iov_base: buffer.as_mut_ptr().cast(), iov_len: buffer.len() };
        let theirs = libc::iovec { iov_base: address as *mut c_void, iov_len: buffer.len() };
        // SAFETY: only `buffer` is written, and the kernel checks the other address.
        whole(unsafe { libc::process_vm_readv(self.0, &own, 1, &theirs, 1, 0) }, buffer.len())
    }

    pub fn write(self, address: u64, bytes: &[u8]) -> io::Result<()> {
        let own = libc::iovec { iov_base: bytes.as_ptr().cast_mut().cast(), iov_len: bytes.len() };
        let theirs = libc::iovec { iov_base: address as *mut c_void, iov_len: bytes.len() };
        // SAFETY: `bytes` is only read, and the kernel checks the other address.
        whole(unsafe { libc::process_vm_writev(self.0, &own, 1, &theirs, 1, 0) }, bytes.len())
    }
}

fn whole(transferred: isize, wanted: usize) -> io::Result<()> {
    if checked(transferred as i64)? as usize == wanted {
        Ok(())
    } else {
        Err(io::Error::from_raw_os_error(libc::EFAULT))
    }
}

#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Registers(libc::user_regs_struct);

impl Registers {
    pub fn argument(mut self, index: usize) -> u64 {
        *self.argument_mut(index)
    }

    /// The stack below this address is not in use.
    pub fn free_stack(self) -> u64 {
        self.stack_pointer().wrapping_sub(RED_ZONE)
    }
}

#[cfg(target_arch = "x86_64")]
mod processor {
    use super::{RESTART, Registers, Thread, c_int, io};

    /// Has the kernel start the call again, unless a signal's handler runs.
    const RESTART_UNLESS_HANDLED: i64 = -514;
    /// The same, except that a handler with `SA_RESTART` lets it start again too.
    const RESTART_IF_ALLOWED: i64 = -512;

    impl Registers {
        pub fn number(self) -> i64 {
            self.0.orig_rax as i64
        }

        pub fn argument_mut(&mut self, index: usize) -> &mut u64 {
            let all = &mut self.0;
            [&mut all.rdi, &mut all.rsi, &mut all.rdx, &mut all.r10, &mut all.r8, &mut all.r9][index]
        }

        pub(super) fn stack_pointer(self) -> u64 {
            self.0.rsp
        }
    }

    impl Thread {
        /// Has the call that it is about to make fail without being made.
        pub fn fail_call(self, mut registers: Registers, error: c_int) -> io::Result<()> {
            registers.0.orig_rax = u64::MAX;
            registers.0.rax = i64::from(-error) as u64;
            self.set_registers(registers)
        }

        /// After a call: puts back the arguments that were replaced for it.
        pub fn restore_arguments(self, mut before: Registers) -> io::Result<()> {
            before.0.rax = self.registers()?.0.rax;
            self.set_registers(before)
        }

        /// A signal that a process ignores still wakes it while it is traced. Most calls then start again by
        /// themselves, but `epoll_wait` and a few others would fail.
        ///
        /// Any signal also ends a wait for the listener. `only_awaited_listener` tells that from a wait of the call's own.
        pub fn undo_needless_interruption(
            self,
            only_awaited_listener: impl FnOnce(Registers) -> bool,
        ) -> io::Result<()> {
            let mut registers = self.registers()?;
            let can_restart = !matches!(registers.number(), -1 | libc::SYS_close | libc::SYS_connect);
            let result = match registers.0.rax as i64 {
                error if can_restart && error == -i64::from(libc::EINTR) => RESTART_UNLESS_HANDLED,
                RESTART_IF_ALLOWED if only_awaited_listener(registers) => -i64::from(RESTART),
                _ => return Ok(()),
            };
            registers.0.rax = result as u64;
            self.set_registers(registers)
        }
    }
}

#[cfg(target_arch = "aarch64")]
mod processor {
    use super::{Registers, Thread, c_int, io};

    const NT_ARM_SYSTEM_CALL: c_int = 0x404;

    impl Registers {
        pub fn number(self) -> i64 {
            self.0.regs[8] as i64
        }

        pub fn argument_mut(&mut self, index: usize) -> &mut u64 {
            &mut self.0.regs[index]
        }

        pub(super) fn stack_pointer(self) -> u64 {
            self.0.sp
        }
    }

    impl Thread {
        /// Has the call that it is about to make fail without being made.
        pub fn fail_call(self, mut registers: Registers, error: c_int) -> io::Result<()> {
            registers.0.regs[0] = i64::from(-error) as u64;
            self.set_registers(registers)?;
            self.transfer(libc::PTRACE_SETREGSET.into(), NT_ARM_SYSTEM_CALL, &mut -1_i32)
        }

        /// After a call: puts back the arguments that were replaced for it. The first now holds the result.
        pub fn restore_arguments(self, before: Registers) -> io::Result<()> {
            let mut registers = self.registers()?;
            registers.0.regs[1..6].copy_from_slice(&before.0.regs[1..6]);
            self.set_registers(registers)
        }

        /// On this processor the kernel has overwritten the call's first argument by the time a tracer sees
        /// the signal, so the call cannot be started again. That is also why no listener is used here.
        pub fn undo_needless_interruption(self, _: impl FnOnce(Registers) -> bool) -> io::Result<()> {
            Ok(())
        }
    }
}
