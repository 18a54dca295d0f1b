//! The seccomp programs by which the kernel decides at which calls a process waits for the supervisor.

use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_JSET, BPF_K, BPF_LD, BPF_RET, BPF_W, sock_filter};

use super::calls::{self, ATTRIBUTE_REQUESTS, Meaning};

/// The machine of an ELF file that runs natively.
pub const MACHINE: u16 = if cfg!(target_arch = "x86_64") { libc::EM_X86_64 } else { libc::EM_AARCH64 };
/// The kernel's name for it: 64 bits, little-endian.
const ARCHITECTURE: u32 = 0xC000_0000 | MACHINE as u32;

const fn statement(code: u32, value: u32) -> sock_filter {
    sock_filter { code: code as u16, jt: 0, jf: 0, k: value }
}

const ALLOW: sock_filter = statement(BPF_RET | BPF_K, libc::SECCOMP_RET_ALLOW);
const STOP: sock_filter = statement(BPF_RET | BPF_K, libc::SECCOMP_RET_TRACE);
const NOTIFY: sock_filter = statement(BPF_RET | BPF_K, libc::SECCOMP_RET_USER_NOTIF);
const LOAD_NUMBER: sock_filter = statement(BPF_LD | BPF_W | BPF_ABS, 0);
const LOAD_ARCHITECTURE: sock_filter = statement(BPF_LD | BPF_W | BPF_ABS, 4);

/// Loads the low half of an argument.
fn load_argument(index: u32) -> Vec<sock_filter> {
    vec![statement(BPF_LD | BPF_W | BPF_ABS, 16 + 8 * index)]
}

/// Runs `then` if the value that was loaded passes a test, and otherwise skips it.
fn when(test: u32, value: u32, then: &[sock_filter]) -> Vec<sock_filter> {
    let length = u8::try_from(then.len()).expect("a branch of the filter is short");
    let jump = sock_filter { jf: length, ..statement(BPF_JMP | test | BPF_K, value) };
    [&[jump], then].concat()
}

fn stop_if_flag(argument: u32, flag: u32) -> Vec<sock_filter> {
    [load_argument(argument), when(BPF_JSET, flag, &[STOP]), vec![ALLOW]].concat()
}

/// `on_file` is the action for a call about files.
fn decision(meaning: Meaning, on_file: sock_filter) -> Vec<sock_filter> {
    match meaning {
        // A question about an open file, which was seen when it was opened.
        Meaning::Stat(flags) => [
            load_argument(0),
            when(BPF_JEQ, libc::AT_FDCWD as u32, &[on_file]),
            load_argument(flags as u32),
            when(BPF_JSET, libc::AT_EMPTY_PATH as u32, &[ALLOW]),
            vec![on_file],
        ]
        .concat(),
        Meaning::Control => {
            let requests = ATTRIBUTE_REQUESTS.map(|request| when(BPF_JEQ, request, &[STOP])).concat();
            [load_argument(1), requests, vec![ALLOW]].concat()
        }
        // With an address of no length it sends on a connection, which was checked when it was made.
        Meaning::SendTo => [load_argument(5), when(BPF_JEQ, 0, &[ALLOW]), vec![STOP]].concat(),
        Meaning::Filter => stop_if_flag(1, libc::SECCOMP_FILTER_FLAG_NEW_LISTENER as u32),
        Meaning::Spawn => stop_if_flag(0, libc::CLONE_UNTRACED as u32),
        _ if meaning.is_about_files() => vec![on_file],
        _ => vec![STOP],
    }
}

/// Stops a process at every call that the supervisor must see.
pub fn stopping(is_confined: bool) -> Vec<sock_filter> {
    program(is_confined, STOP)
}

/// The same, except that calls about files go to the listener.
pub fn notifying(is_confined: bool) -> Vec<sock_filter> {
    program(is_confined, NOTIFY)
}

fn program(is_confined: bool, on_file: sock_filter) -> Vec<sock_filter> {
    // A program for another processor is noticed when it is started.
    let skip_if_native = sock_filter { jt: 1, ..statement(BPF_JMP | BPF_JEQ | BPF_K, ARCHITECTURE) };
    let mut program = vec![LOAD_ARCHITECTURE, skip_if_native, ALLOW, LOAD_NUMBER];
    for (number, meaning) in calls::all(is_confined) {
        program.extend(when(BPF_JEQ, number as u32, &decision(meaning, on_file)));
    }
    program.push(ALLOW);
    program
}
