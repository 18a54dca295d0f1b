//! The supervisor's list of commands, which its threads share.

use std::collections::{HashSet, VecDeque};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use super::ptrace::Thread;
use crate::observe::policy::Refusal;
use crate::observe::trace::{Hindrance, Trace};
use crate::os::locked;

/// How many of the threads that ended last are remembered.
const LAST_ENDED: usize = 256;
/// How long processes have to clean up before they are killed.
const GRACE: Duration = Duration::from_secs(1);
/// How long to wait for killed processes. One that is stuck in the kernel may take longer.
const PATIENCE: Duration = Duration::from_secs(3);
const POLL: Duration = Duration::from_millis(1);

/// In the order in which they started. A command stays until the last of its processes has ended.
static COMMANDS: Mutex<Vec<Arc<Supervised>>> = Mutex::new(Vec::new());

/// Tells the sandboxes of one gate process apart.
pub type SandboxId = u64;

/// One command and all that it started.
pub struct Supervised {
    sandbox: Option<SandboxId>,
    /// The id of the supervisor's thread that traces it.
    pub tracer: i32,
    trace: Mutex<Trace>,
    threads: Mutex<HashSet<Thread>>,
    /// These are no longer traced, but may not be gone yet.
    ended: Mutex<VecDeque<Thread>>,
    /// The socket files that it made.
    socket_files: Mutex<HashSet<PathBuf>>,
    /// gate still waits for its trace.
    is_running: AtomicBool,
}

/// To be called by the thread that traces the command.
pub fn add(sandbox: Option<SandboxId>, trace: Trace, first: Thread) -> Arc<Supervised> {
    let command = Arc::new(Supervised {
        sandbox,
        tracer: rustix::thread::gettid().as_raw_pid(),
        trace: Mutex::new(trace),
        threads: Mutex::new(HashSet::from([first])),
        ended: Mutex::default(),
        socket_files: Mutex::default(),
        is_running: AtomicBool::new(true),
    });
    locked(&COMMANDS).push(command.clone());
    command
}

pub fn remove(command: &Arc<Supervised>) {
    locked(&command.threads).clear();
    locked(&COMMANDS).retain(|other| !Arc::ptr_eq(other, command));
}

pub fn in_sandbox(sandbox: SandboxId) -> Vec<Arc<Supervised>> {
    locked(&COMMANDS).iter().filter(|command| command.sandbox == Some(sandbox)).cloned().collect()
}

pub fn in_any_sandbox() -> Vec<Arc<Supervised>> {
    locked(&COMMANDS).iter().filter(|command| command.sandbox.is_some()).cloned().collect()
}

/// Asks all their processes to end, and kills those that do not.
pub fn terminate(commands: &[Arc<Supervised>]) {
    for command in commands {
        command.signal(libc::SIGTERM);
        // A suspended process acts on a signal only once it continues.
        command.signal(libc::SIGCONT);
    }
    let deadline = Instant::now() + GRACE;
    while Instant::now() < deadline && commands.iter().any(|command| command.has_processes()) {
        std::thread::sleep(POLL);
    }
    kill(commands);
}

/// Kills again until none is left, since a process may just have started another.
pub fn kill(commands: &[Arc<Supervised>]) {
    let deadline = Instant::now() + PATIENCE;
    while Instant::now() < deadline && commands.iter().any(|command| command.has_processes()) {
        for command in commands {
            command.signal(libc::SIGKILL);
        }
        std::thread::sleep(POLL);
    }
}

impl Supervised {
    pub fn trace(&self) -> MutexGuard<'_, Trace> {
        locked(&self.trace)
    }

    pub fn threads(&self) -> MutexGuard<'_, HashSet<Thread>> {
        locked(&self.threads)
    }

    pub fn socket_files(&self) -> MutexGuard<'_, HashSet<PathBuf>> {
        locked(&self.socket_files)
    }

    pub fn is_running(&self) -> bool {
        self.is_running.load(Ordering::Relaxed)
    }

    /// Hands over the trace. What the command left running is still served.
    pub fn finish(&self) -> Trace {
        self.is_running.store(false, Ordering::Relaxed);
        std::mem::take(&mut self.trace())
    }

    pub fn note_end(&self, thread: Thread) {
        let mut ended = locked(&self.ended);
        ended.truncate(LAST_ENDED);
        ended.push_front(thread);
        self.threads().remove(&thread);
    }

    pub fn owns(&self, thread: Thread) -> bool {
        let is_traced = self.threads().contains(&thread);
        is_traced || locked(&self.ended).contains(&thread)
    }

    /// The first thread of each of its processes.
    pub fn processes(&self) -> Vec<Thread> {
        self.threads().iter().copied().filter(|thread| thread.signal_if_leader(0)).collect()
    }

    /// A new process may be on its way to its first stop when its parent ends, so an empty set of threads proves
    /// nothing. The command leaves the list only when the kernel has no tracee left.
    fn has_processes(&self) -> bool {
        locked(&COMMANDS).iter().any(|command| std::ptr::eq(&**command, self))
    }

    pub fn signal(&self, signal: i32) {
        for thread in self.threads().iter() {
            thread.signal_if_leader(signal);
        }
    }

    /// A command that the supervisor itself hinders is ended so that it can start again without it, but not in a sandbox.
    pub fn hinder(&self, hindrance: Hindrance) {
        let ends = match hindrance {
            Hindrance::Debugger | Hindrance::Privileges(_) => self.sandbox.is_none(),
            Hindrance::Listener | Hindrance::AbsentServer(_) => true,
        };
        let mut trace = self.trace();
        if self.is_running() && !trace.is_ended && (ends || trace.hindrance.is_none()) {
            (trace.hindrance, trace.is_ended) = (Some(hindrance), ends);
        }
    }

    pub fn is_being_ended(&self) -> bool {
        self.trace().is_ended
    }

    /// What a server from an earlier command is refused counts for the command that is running now.
    pub fn report(&self, refusal: Refusal) {
        if self.is_running() {
            return self.trace().add_refusal(refusal);
        }
        let others = self.sandbox.map(in_sandbox).unwrap_or_default();
        if let Some(running) = others.iter().rfind(|command| command.is_running()) {
            running.trace().add_refusal(refusal);
        }
    }
}
