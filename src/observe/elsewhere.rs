//! A system on which nothing can be observed or confined.

use std::io;
use std::process::Command;

use super::policy::{Policy, Refusal};
use super::tracer::Tracer;

pub fn can_trace() -> bool {
    false
}

pub fn can_confine() -> bool {
    false
}

pub fn serve_if_supervisor() {}

pub enum Session {}

impl Session {
    pub fn open(_: &mut Command, _: Option<&Tracer>, _: Option<&Confinement>) -> io::Result<Self> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn finish(self) {}
}

pub enum Confinement {}

impl Confinement {
    pub fn new(_: Policy) -> io::Result<Self> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn start<T>(&self, _: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
        match *self {}
    }

    pub fn refusals(&self) -> io::Result<Vec<Refusal>> {
        match *self {}
    }

    pub fn stop_all(&self) {}
}
