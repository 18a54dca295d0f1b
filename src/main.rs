//! gate answers "may this change go on?". A module imports only those listed above it.

mod text;

mod shapes;

mod os;

mod record;

mod repo;

mod shell;

mod ecosystem;

mod impact;

mod packs;

mod observe;

mod process;

mod expr;

mod formats;

mod http;

mod recorder;

mod unverified;

mod sandbox;

mod host;

mod checks;

mod model;

mod cache;

mod selection;

mod pipeline;

mod tools;

mod import;

mod plan;

mod provenance;

mod flaky;

mod tree;
mod verdict;

mod step;

mod schedule;

mod engine;

mod setup;

mod attest;
mod report;

mod cli;

use std::process::ExitCode;

/// Room for the deepest expression that the limits allow. Only what is used takes memory.
const STACK_BYTES: usize = 512 << 20;

fn main() -> ExitCode {
    observe::serve_if_supervisor();
    // SAFETY: no other thread has started.
    unsafe { cli::environment::prepare() };
    let thread = std::thread::Builder::new().stack_size(STACK_BYTES).spawn(cli::main);
    // If gate itself breaks, nothing was verified.
    thread.map_or_else(|_| cli::main(), |thread| thread.join().unwrap_or(3)).into()
}
