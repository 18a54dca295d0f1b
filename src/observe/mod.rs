//! Supervises a process tree: sees which paths it touches and, in a sandbox, refuses what it may not do.

// Where nothing can be supervised, nothing fills a trace or applies a policy.
#![cfg_attr(not(target_os = "linux"), allow(dead_code))]

#[cfg(not(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64"))))]
#[path = "elsewhere.rs"]
mod system;
#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
#[path = "linux/mod.rs"]
mod system;

mod address;
mod authorship;
mod found;
mod policy;
mod trace;
mod tracer;

use std::sync::LazyLock;

pub use found::{Found, Listing, list};
pub use policy::{FilePolicy, NetworkPolicy, Policy, PortRedirect, Refusal, RoutineRefusals};
pub use system::{Confinement, Session, serve_if_supervisor};
pub use trace::{Blind, Hindrance, Observation, Peer, Program, Touched};
pub use tracer::Tracer;

/// Whether commands can be observed here, and the user has not turned that off.
pub fn is_on() -> bool {
    static IS_ON: LazyLock<bool> = LazyLock::new(|| !is_turned_off("GATE_OBSERVE") && system::can_trace());
    *IS_ON
}

/// Whether commands can be confined here, and the user has not turned that off.
pub fn can_confine() -> bool {
    static CAN_CONFINE: LazyLock<bool> =
        LazyLock::new(|| !is_turned_off("GATE_CONFINE") && system::can_confine());
    *CAN_CONFINE
}

fn is_turned_off(variable: &str) -> bool {
    std::env::var_os(variable).is_some_and(|value| value == "0")
}
