//! Holds the trace of a step, which each of its commands adds to.

use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard};

use super::trace::{Access, Blind, Hindrance, Trace};

#[derive(Clone, Default)]
pub struct Tracer(Arc<Mutex<Trace>>);

impl Tracer {
    /// Observes at less cost. The caller must start the command again if [`Self::gives_up_listener`].
    pub fn with_listener() -> Self {
        let tracer = Self::default();
        tracer.trace().may_listen = cfg!(target_arch = "x86_64");
        tracer
    }

    /// Whether a command was ended because it needs the listener for itself. Later ones are then left to have it.
    pub fn gives_up_listener(&self) -> bool {
        let mut trace = self.trace();
        let is_needed = trace.hindrance.take_if(|why| *why == Hindrance::Listener).is_some();
        trace.may_listen &= !is_needed;
        trace.is_ended &= !is_needed;
        is_needed
    }

    /// Why the supervisor has ended a command, if it has.
    pub fn why_ended(&self) -> Option<Hindrance> {
        let trace = self.trace();
        trace.hindrance.clone().filter(|_| trace.is_ended)
    }

    pub fn trace(&self) -> MutexGuard<'_, Trace> {
        self.0.lock().unwrap_or_else(|poisoned| {
            let mut trace = poisoned.into_inner();
            trace.lose_sight(Blind::Unavailable);
            trace
        })
    }

    /// Notes a path that gate looked at for the command, as it does to find the program.
    pub fn note_look(&self, path: &Path) {
        self.note(path, Access::Look);
    }

    /// Notes a file that gate wrote for the command, which is therefore no input.
    pub fn note_own_file(&self, path: &Path) {
        self.note(path, Access::Replace);
    }

    fn note(&self, path: &Path, access: Access) {
        let mut trace = self.trace();
        match path.to_str() {
            Some(path) => _ = trace.note(path, true, access, None),
            None => trace.lose_sight(Blind::Garbled),
        }
    }
}
