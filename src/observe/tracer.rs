//! A trace that a listening thread fills while the step waits.

use std::sync::{Arc, Mutex, MutexGuard};

use tokio::sync::watch;

use super::trace::{Blind, Trace};

#[derive(Clone, Default)]
pub struct Tracer {
    trace: Arc<Mutex<Trace>>,
    is_hindered: watch::Sender<bool>,
}

impl Tracer {
    pub fn trace(&self) -> MutexGuard<'_, Trace> {
        self.trace.lock().unwrap_or_else(|poisoned| {
            let mut trace = poisoned.into_inner();
            trace.lose_sight(Blind::Unavailable);
            trace
        })
    }

    /// Notes that the command does something that does not work under observation.
    pub(super) fn hinder(&self) {
        self.is_hindered.send_replace(true);
    }

    pub fn is_hindered(&self) -> bool {
        *self.is_hindered.borrow()
    }

    pub async fn until_hindered(&self) {
        self.is_hindered.subscribe().wait_for(|is_hindered| *is_hindered).await.ok();
    }
}
