//! The program by which the kernel decides which calls to hold.

use std::sync::LazyLock;

use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_JSET, BPF_K, BPF_LD, BPF_RET, BPF_W, sock_filter};

use super::calls::{self, Meaning};

/// The machine of an ELF file that runs natively.
pub const MACHINE: u16 = if cfg!(target_arch = "x86_64") { libc::EM_X86_64 } else { libc::EM_AARCH64 };
/// The kernel's name for it: 64 bits, little-endian.
const ARCHITECTURE: u32 = 0xC000_0000 | MACHINE as u32;

/// The signals that come to a process in the course of its work.
const EVERYDAY_SIGNALS: [i32; 7] =
    [libc::SIGCHLD, libc::SIGALRM, libc::SIGVTALRM, libc::SIGPROF, libc::SIGUSR1, libc::SIGUSR2, libc::SIGIO];

const fn statement(code: u32, value: u32) -> sock_filter {
    sock_filter { code: code as u16, jt: 0, jf: 0, k: value }
}

const ALLOW: sock_filter = statement(BPF_RET | BPF_K, libc::SECCOMP_RET_ALLOW);
const HOLD: sock_filter = statement(BPF_RET | BPF_K, libc::SECCOMP_RET_USER_NOTIF);
const LOAD_NUMBER: sock_filter = statement(BPF_LD | BPF_W | BPF_ABS, 0);
const LOAD_ARCHITECTURE: sock_filter = statement(BPF_LD | BPF_W | BPF_ABS, 4);

fn load_argument(index: usize) -> sock_filter {
    statement(BPF_LD | BPF_W | BPF_ABS, 16 + 8 * index as u32)
}

/// Runs `then` if the value that was loaded passes a test, and otherwise skips it.
fn when(test: u32, value: u32, then: &[sock_filter]) -> Vec<sock_filter> {
    let jump = sock_filter { jf: then.len() as u8, ..statement(BPF_JMP | test | BPF_K, value) };
    [&[jump], then].concat()
}

fn decision(meaning: Meaning) -> Vec<sock_filter> {
    match meaning {
        // A question about an open file, which was seen when it was opened.
        Meaning::Stat(flags) => [
            vec![load_argument(0)],
            when(BPF_JEQ, libc::AT_FDCWD as u32, &[HOLD]),
            vec![load_argument(flags)],
            when(BPF_JSET, libc::AT_EMPTY_PATH as u32, &[ALLOW]),
            vec![HOLD],
        ]
        .concat(),
        Meaning::SignalHandler => {
            let each = EVERYDAY_SIGNALS.map(|signal| when(BPF_JEQ, signal as u32, &[HOLD])).concat();
            [vec![load_argument(0)], each, vec![ALLOW]].concat()
        }
        _ => vec![HOLD],
    }
}

pub static PROGRAM: LazyLock<Vec<sock_filter>> = LazyLock::new(|| {
    let mut native = vec![LOAD_NUMBER];
    for (number, meaning) in calls::all() {
        native.extend(when(BPF_JEQ, number as u32, &decision(meaning)));
    }
    // A program for another processor is noticed when it is started.
    [vec![LOAD_ARCHITECTURE], when(BPF_JEQ, ARCHITECTURE, &native), vec![ALLOW]].concat()
});

pub const NOTHING: [sock_filter; 1] = [ALLOW];
