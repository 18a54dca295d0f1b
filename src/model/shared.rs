use std::sync::atomic::{AtomicBool, AtomicU64};

/// What all the `ask` steps of a run share.
#[derive(Default)]
pub struct Shared {
    pub(super) calls: AtomicU64,
    pub(super) tokens: AtomicU64,
    /// Set once the app or the browser has failed.
    pub(super) browser_ended: AtomicBool,
}
