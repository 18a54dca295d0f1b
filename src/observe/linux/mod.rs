//! Observes by a seccomp filter with user notification: the kernel holds each call that names a path until
//! gate has noted it, and then carries it out as it is.
//!
//! A filter belongs to a thread and to all that this starts, so each command is started by a thread of its own.

mod calls;
mod filter;
mod keeper;
mod kernel;
mod reader;

use std::io::{self, PipeReader, PipeWriter};
use std::os::fd::AsFd;
use std::sync::mpsc::{self, Sender};
use std::thread::{Builder, JoinHandle};

pub use keeper::serve_if_keeper;

use super::trace::Blind;
use super::tracer::Tracer;
use kernel::Listener;
use reader::Reader;

type Work = Box<dyn FnOnce() + Send>;

/// Lasts while a command is observed. What outlives it is served by the keeper.
pub struct Session {
    starter: Option<Starter>,
    stop: Option<PipeWriter>,
    listening: Option<JoinHandle<()>>,
}

/// A thread under the filter. It lives as long as the command, which may have asked to die with its parent.
struct Starter {
    work: Sender<Work>,
    thread: JoinHandle<()>,
}

impl Starter {
    fn new() -> io::Result<(Self, Listener)> {
        let (work, tasks) = mpsc::channel::<Work>();
        let (answer, installed) = mpsc::channel();
        let thread = Builder::new().spawn(move || {
            answer.send(Listener::install(&filter::PROGRAM)).ok();
            tasks.into_iter().for_each(|task| task());
        })?;
        let listener = installed.recv().map_err(io::Error::other)??;
        Ok((Self { work, thread }, listener))
    }
}

pub fn is_possible() -> bool {
    let tries = || Listener::install(&filter::NOTHING).is_ok();
    Builder::new().spawn(tries).is_ok_and(|thread| thread.join().unwrap_or(false))
}

/// Calls `spawn` so that the processes which it starts are observed. If they cannot be, the trace says so.
pub fn start<T: Send + 'static>(
    tracer: &Tracer,
    spawn: impl FnOnce() -> T + Send + 'static,
) -> (T, Option<Session>) {
    let Ok(session) = Session::open(tracer) else {
        tracer.trace().lose_sight(Blind::Unavailable);
        return (spawn(), None);
    };
    let (answer, spawned) = mpsc::channel();
    session.run(Box::new(move || _ = answer.send(spawn())));
    (spawned.recv().expect("the thread that starts a command has panicked"), Some(session))
}

impl Session {
    fn open(tracer: &Tracer) -> io::Result<Self> {
        let (starter, listener) = Starter::new()?;
        let relief = keeper::hold(&listener)?;
        let (stopped, stop) = io::pipe()?;
        let reader = Reader::new(tracer.clone());
        let listening = Builder::new().spawn(move || {
            listen(&listener, &stopped, reader);
            drop(relief);
        })?;
        Ok(Self { starter: Some(starter), stop: Some(stop), listening: Some(listening) })
    }

    fn run(&self, work: Work) {
        if let Some(starter) = &self.starter {
            starter.work.send(work).ok();
        }
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        // A lost call shows only by the number of the next one.
        self.run(Box::new(|| _ = std::fs::symlink_metadata("/proc")));
        if let Some(Starter { work, thread }) = self.starter.take() {
            drop(work);
            thread.join().ok();
        }
        self.stop = None;
        self.listening.take().map(JoinHandle::join);
    }
}

fn listen(listener: &Listener, stopped: &PipeReader, mut reader: Reader) {
    while listener.wait(Some(stopped.as_fd())) {
        if let Some(call) = listener.receive() {
            reader.read(call);
        }
    }
}
