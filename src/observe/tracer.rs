//! Holds the trace of a step, which each of its commands adds to.

use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard};

use super::trace::{Access, Blind, Trace};

#[derive(Clone, Default)]
pub struct Tracer(Arc<Mutex<Trace>>);

impl Tracer {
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
