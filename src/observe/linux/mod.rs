//! Supervises with ptrace and a seccomp filter: a process stops at each call that names a path or an address, and
//! goes on when the supervisor has looked at it.
//!
//! The supervisor is a process of its own, so a command stays gate's child and tokio waits for it as usual.

// In gate's process.
mod confinement;
mod filter;
mod session;

// In both.
mod calls;
mod kernel;
mod protocol;

// In the supervisor's process.
mod decode;
mod guard;
mod listener;
mod programs;
mod ptrace;
mod recorder;
mod registry;
mod relocate;
mod resolve;
mod sockets;
mod stall;
mod substitute;
mod supervisor;
mod tracing;

use std::fs;

pub use confinement::Confinement;
pub use session::Session;
pub use supervisor::serve_if_supervisor;

pub fn can_trace() -> bool {
    // A process has one tracer at most, so a gate that runs under another gate or a debugger has to do without.
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let is_untraced = guard::status_field(&status, "TracerPid:") == Some("0");
    is_untraced && yama_allows_tracing() && kernel::has_ptrace_and_seccomp()
}

pub fn can_confine() -> bool {
    can_trace() && confinement::has_landlock()
}

fn yama_allows_tracing() -> bool {
    match fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").unwrap_or_default().trim() {
        "2" => rustix::process::geteuid().is_root(),
        "3" => false,
        _ => true,
    }
}
