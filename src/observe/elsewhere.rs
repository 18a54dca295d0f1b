//! A system on which nothing can be observed.

use super::trace::Blind;
use super::tracer::Tracer;

pub struct Session;

pub fn is_possible() -> bool {
    false
}

pub fn serve_if_keeper() {}

pub fn start<T>(tracer: &Tracer, spawn: impl FnOnce() -> T) -> (T, Option<Session>) {
    tracer.trace().lose_sight(Blind::Unavailable);
    (spawn(), None)
}
