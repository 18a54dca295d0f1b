//! Sees which paths a process tree reads and writes.

// Where nothing can be observed, nothing fills a trace.
#![cfg_attr(not(target_os = "linux"), allow(dead_code))]

#[cfg(not(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64"))))]
#[path = "elsewhere.rs"]
mod system;
#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
#[path = "linux/mod.rs"]
mod system;

mod found;
mod trace;
mod tracer;

use std::sync::LazyLock;

pub use found::{Found, Listing, list};
pub use system::{Session, serve_if_keeper, start};
pub use trace::{Blind, Touched, Uses};
pub use tracer::Tracer;

/// Whether commands can be observed here, and the user has not turned that off.
pub fn is_on() -> bool {
    static IS_ON: LazyLock<bool> = LazyLock::new(|| {
        std::env::var_os("GATE_OBSERVE").is_none_or(|value| value != "0") && system::is_possible()
    });
    *IS_ON
}
